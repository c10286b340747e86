"""Forms that give each of several workers its own examples, or a listed change where none does.

`--tf2` writes those that change no value. Seeds and advice come with `--distribute`.
"""

from dataclasses import replace

from migrate.analysis.tf import effects, structures
from migrate.analysis.tf.effects import Effect
from migrate.model.dataset import Call, DatasetPlan, Keyword, Step
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind, Trait
from migrate.rewrite.context import Context
from migrate.semantic import destinations, tree

_READS = ("flat_map", "interleave")
_BY_DATA = "Give each shuffle a seed, and set `auto_shard_policy` to DATA."


def for_workers(context: Context, plan: DatasetPlan) -> DatasetPlan:
    if not context.tf2:
        return plan
    plan = replace(plan, steps=tuple(map(_in_parallel, _repeating_records(plan.steps))))
    if not context.distributes:
        return plan
    if why := _flaw(context, plan):
        _list(context, why)
    return plan if _reads_records(context) else _seeded(context, plan)


def finish(context: Context) -> None:
    if not context.distributes:
        return
    names = [each.first for each in context.cluster.calls.values() if each.has(Trait.FILE_NAMES)]
    if _reads_records(context) and any(structures.length(context.origins, each) == 1 for each in names):
        _list(context, f"reads one file, which auto-sharding cannot deal out to several workers. {_BY_DATA}")
    # The service sends its workers the graph, and no Python.
    code = [node for stream in context.cluster.streams for node in stream.code]
    if effects.scan(context.origins, code).has(Effect.PY_FUNC):
        _list(
            context, "runs a Python function, which workers of the tf.data service in other processes cannot."
        )


def _list(context: Context, text: str, kind: ChangeKind = ChangeKind.WORKERS) -> None:
    node = context.cluster.pipelines[0].node
    context.list_change(kind, node, f"The pipeline ({tree.where(node)}) {text}")


def _reads_records(context: Context) -> bool:
    """Auto-sharding then deals out the files. Otherwise each worker reads all, and keeps its turns."""
    cluster = context.cluster
    return bool(cluster.reader_classes) or any(
        e.kind is Kind.READER and e.api.dataset for e in cluster.calls.values()
    )


def _repeating_records(steps: tuple[Step, ...]) -> list[Step]:
    """Names that are dealt out after `repeat` reach every worker in the end."""
    found = list(steps)
    for n in range(1, len(found)):
        if found[n].method in _READS and found[n - 1].method == "repeat" and not found[n - 1].condition:
            found[n - 1], found[n] = found[n], found[n - 1]
    return found


def _keyword(step: Step | Call, name: str) -> Keyword | None:
    return next((each for each in step.arguments if isinstance(each, Keyword) and each.name == name), None)


def _in_parallel(step: Step) -> Step:
    """Without `num_parallel_calls`, the service gives each worker of an `interleave` all the files."""
    cycle = _keyword(step, "cycle_length")
    if not cycle or _keyword(step, "num_parallel_calls"):
        return step
    return replace(step, arguments=(*step.arguments, Keyword("num_parallel_calls", cycle.value)))


def _flaw(context: Context, plan: DatasetPlan) -> str:
    if not isinstance(source := plan.source, Call):
        return ""
    maker, methods = source.function.rpartition(".")[2], [each.method for each in plan.steps]
    if maker == "zip":
        return (
            "zips several sources. With several workers their pairs may cross: put them in one source first."
        )
    if maker == "sample_from_datasets":
        return "joins several sources, which cannot be dealt out to several workers: give each its own files."
    if not _reads_records(context):
        return ""
    if maker == "from_tensor_slices" and "repeat" in methods and not {*methods} & {*_READS}:
        return "repeats its file names, so workers may get the same files: move `repeat` after the reading."
    return ""


def _seeded(context: Context, plan: DatasetPlan) -> DatasetPlan:
    """Workers that keep their turns of one stream have to see it in one order."""
    if not any(e.method == "shuffle" and not _keyword(e, "seed") for e in plan.steps):
        return plan
    functions = [
        e
        for call in context.cluster.calls.values()
        if isinstance(e := tree.scope_of(call.node), tree.Function)
    ]
    if any(destinations.runs_repeatedly(context.origins, each, on_one_object=False) for each in functions):
        # With one seed, the datasets of all its calls would be in step.
        _list(
            context,
            "shuffles without a seed, so auto-sharding loses examples: set one seed on all workers.",
        )
        return plan
    _list(
        context,
        "now shuffles with a seed, so that workers agree. Each run has the same order.",
        ChangeKind.RANDOM_VALUES,
    )
    steps = [
        replace(e, arguments=(*e.arguments, _seed(context)), remark="the same order for all workers")
        if e.method == "shuffle" and not _keyword(e, "seed")
        else e
        for e in plan.steps
    ]
    return replace(plan, steps=tuple(steps))


def _seed(context: Context) -> Keyword:
    """Another for each shuffle of a file, or two pipelines of one length would be in step."""
    context.seeds += 1
    return Keyword("seed", str(context.cluster.pipelines[0].node.lineno * 10 + context.seeds))
