"""Forms that give each of several workers its own examples, or a listed change where none does.

They come with `--distribute`.
"""

from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info import structures
from migrate.model.dataset import Call, DatasetPlan, Keyword, Step
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind, Trait
from migrate.rewrite.context import Context
from migrate.semantic import call_counts, tree

_READS = ("flat_map", "interleave")
_BY_DATA = "Give each shuffle a seed, and set `auto_shard_policy` to DATA."


def for_workers(context: Context, plan: DatasetPlan) -> DatasetPlan:
    """Return the plan in the form that suits several workers, and list what no form mends."""
    if not context.distributes:
        return plan
    plan = replace(plan, steps=tuple(map(_in_parallel, _repeating_records(plan.steps))))
    if why := _flaw(context, plan):
        _list(context, why)
    return plan if _reads_records(context) else _seeded(context, plan)


def finish(context: Context) -> None:
    """List what keeps the whole cluster from being dealt out to several workers."""
    if not context.distributes:
        return
    names = [call.first for call in context.cluster.calls.values() if call.has(Trait.FILE_NAMES)]
    if _reads_records(context) and any(structures.length(context.origins, files) == 1 for files in names):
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
    """Whether the cluster reads record files. Auto-sharding then deals out files, and otherwise turns."""
    cluster = context.cluster
    return bool(cluster.reader_classes) or any(
        e.kind is Kind.READER and e.api.dataset for e in cluster.calls.values()
    )


def _repeating_records(steps: tuple[Step, ...]) -> list[Step]:
    """Move `repeat` behind the reading. Names that are dealt out after it reach every worker."""
    found = list(steps)
    for n in range(1, len(found)):
        if found[n].method in _READS and found[n - 1].method == "repeat" and not found[n - 1].condition:
            found[n - 1], found[n] = found[n], found[n - 1]
    return found


def _keyword(step: Step | Call, name: str) -> Keyword | None:
    return next(
        (argument for argument in step.arguments if isinstance(argument, Keyword) and argument.name == name),
        None,
    )


def _in_parallel(step: Step) -> Step:
    """Give an `interleave` its `num_parallel_calls`.

    Without it, each worker of the service reads all files.
    """
    cycle = _keyword(step, "cycle_length")
    if not cycle or _keyword(step, "num_parallel_calls"):
        return step
    return replace(step, arguments=(*step.arguments, Keyword("num_parallel_calls", cycle.value)))


def _flaw(context: Context, plan: DatasetPlan) -> str:
    """Return why the plan cannot be dealt out to several workers, or ""."""
    if not isinstance(source := plan.source, Call):
        return ""
    maker, methods = source.function.rpartition(".")[2], [step.method for step in plan.steps]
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
    """Give each shuffle a seed. Workers that keep their turns of one stream have to see it in one order."""
    if not any(e.method == "shuffle" and not _keyword(e, "seed") for e in plan.steps):
        return plan
    functions = [
        e
        for call in context.cluster.calls.values()
        if isinstance(e := tree.scope_of(call.node), tree.Function)
    ]
    if any(
        call_counts.runs_repeatedly(context.origins, function, on_one_object=False) for function in functions
    ):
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
    """Return another seed for each shuffle of a file, or two pipelines of one length would be in step."""
    context.seeds += 1
    return Keyword("seed", str(context.cluster.pipelines[0].node.lineno * 10 + context.seeds))
