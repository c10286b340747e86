"""What the program around the streams loses with its queues: their summaries, their names and their seeds."""

import ast

from migrate.analysis.messages.changes import tag_renumbered
from migrate.analysis.tf import effects, graph_names, sessions
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.sparse import sparse
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.rewrite.context import Context
from migrate.rewrite.targets.held_values import large_arrays, unseen_inputs
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import where

_SUMMARIES = ("scalar", "image", "histogram", "audio", "text", "tensor_summary")


def guard_merge_all(context: Context) -> None:
    """Keep `merge_all()` from becoming None where the queues made the only summaries."""
    origins, node = context.origins, context.cluster.pipelines[0].node
    merges = sessions.calls_near(origins, node, "merge_all", "merge_all_summaries")
    names = (*_SUMMARIES, *(f"{kind}_summary" for kind in _SUMMARIES))
    found = sessions.calls_near(origins, node, *names) if merges else []
    gauges = [gauge for runner in context.cluster.runners.values() for gauge in runner.gauges]
    summaries = [
        summary
        for summary in found
        if Effect.SUMMARY in effects.effects_of_call(origins, summary) and not tree.within(summary, gauges)
    ]
    _check_merges_of_collection(origins, node, gauges)
    for merge in merges:
        if not any(_surely_before(origins, summary, merge) for summary in summaries) and not _is_guarded(
            merge
        ):
            _guard(context, merge)


def _guard(context: Context, merge: ast.Call) -> None:
    """Put an empty summary in the place of a None from `merge_all()`, if its result is used."""
    empty, target = (
        f"{context.spelling(merge).tf}.constant({context.string('', merge)})",
        tree.assigned_to(merge),
    )
    if isinstance(tree.parent(merge), ast.Expr):
        return
    if not target or isinstance(target, ast.Tuple):
        if _is_hook(merge):
            return
        reason = "the queues make the only summaries, so this would become None"
        raise Declined(merge, reason, "Assign merge_all() to a variable first, then run fix again.")
    if scopes.name_of(target) and not destinations.all_reads(context.origins, scopes.binding_at(target)):
        return
    name = context.text(target)
    lines = [
        f"if {name} is None:  # The input queues made the only summaries.",
        *context.nested([f"{name} = {empty}"], merge),
    ]
    context.draft(merge, shared=True).after(tree.statement_of(merge), lines)


def _check_merges_of_collection(origins: Origins, node: ast.AST, gauges: list[ast.stmt]) -> None:
    """Decline a `merge` of the summary collection, if that would now be empty."""
    if not any(tree.last_name(key) == "SUMMARIES" for key in sessions.collections_read(origins, node)):
        return
    names = (*_SUMMARIES, *(f"{kind}_summary" for kind in _SUMMARIES))
    if all(tree.within(summary, gauges) for summary in sessions.calls_near(origins, node, *names)):
        for merge in sessions.calls_near(origins, node, "merge", "merge_summary"):
            reason = "the queues make the only summaries, so this would have none to merge"
            raise Declined(merge, reason, "Use merge_all(), assigned to a variable, then run fix again.")


def _surely_before(origins: Origins, summary: ast.Call, merge: ast.Call) -> bool:
    """Whether the summary is made before `merge_all()` runs, as far as can be seen."""
    if (home := tree.scope_of(summary)) is not tree.scope_of(merge):
        is_function = isinstance(home, tree.Function) and not scopes.self_name(home)
        return not (is_function and isinstance(home, tree.Function) and not origins.calls.references(home))
    conditions = [outer for outer in tree.enclosing(summary) if isinstance(outer, ast.If)]
    return tree.start(summary) < tree.start(merge) and all(
        tree.contains(condition, merge) for condition in conditions
    )


def _is_guarded(merge: ast.Call) -> bool:
    """Whether the next statement already tests the merged summary for None."""
    statement, target = tree.statement_of(merge), tree.assigned_to(merge)
    block = tree.block_of(statement)
    following = block[block.index(statement) + 1 :][:1]
    return bool(target) and any(
        isinstance(e, ast.If) and tree.text_of(e.test) == f"{tree.text_of(target or e.test)} is None"
        for e in following
    )


def _is_hook(merge: ast.Call) -> bool:
    """Whether the merged summary goes to Supervisor or slim, which take None for "no summaries"."""
    keyword = tree.parent(merge)
    call = tree.parent(keyword)
    return (
        isinstance(keyword, ast.keyword)
        and isinstance(call, ast.Call)
        and "Hook" not in tree.last_name(call.func)
    )


def names_to_keep(context: Context) -> dict[ast.AST, str]:
    """Return the batchers whose names something relies on, with those names. `get_next()` takes them over."""
    origins = context.origins
    kept: dict[ast.AST, str] = {}
    for call in context.cluster.calls.values():
        names = graph_names.claimed_by(origins, call.node) if call.get("name") else {call.default_name}
        looks = [
            (node, parts) for node, parts in graph_names.looked_up(origins, call.node) if names & {*parts}
        ]
        variables = [*graph_names.variables_named(origins, names, call.node, [call.node])]
        can_keep = len(names) == 1 and _gives_plain_outputs(context, call)
        if not looks and not variables:
            kept |= {call.node: min(names)} if _shows_its_name(context, call, names, can_keep) else {}
            continue
        lost = [node for node, parts in looks if not can_keep or parts[-1] not in names]
        for node in lost if can_keep else lost + variables:
            reason = f"{tree.brief(node)} relies on the name of {call.name} in the graph, which would change"
            raise Declined(
                node, reason, "Name the batch with tf.identity and look that up, then run fix again."
            )
        kept[call.node] = min(names)
    return kept


def _shows_its_name(context: Context, call: LegacyCall, names: set[str], can_keep: bool) -> bool:
    """Whether a tag or the program's text shows the batcher's name, and it can be kept. Lists it if not."""
    if call.kind is not Kind.BATCHER:
        return False
    summaries = [*graph_names.summaries_named(context.origins, names, call.node, [call.node])]
    reads = [*graph_names.name_reads(context.origins, call.node)]
    if not can_keep:
        context.changes += map(tag_renumbered, summaries[:1])
        for read in reads[:1]:
            context.list_change(
                ChangeKind.NAMES, read, f"The batch has another name in the graph at {where(read)}."
            )
    return can_keep and bool(summaries or reads)


def _gives_plain_outputs(context: Context, call: LegacyCall) -> bool:
    """Whether the batcher is a last stage, and none of its outputs is a packed sparse tensor."""
    streams, tensors = context.cluster.streams, call.get("tensors")
    feeds_stage = any(named.entry.node is call.node for stream in streams for named in stream.named_entries)
    is_alone = any(
        [(e.node, e.towers) for b in stream.branches for e in b.exits] == [(call.node, None)]
        for stream in streams
    )
    if (
        call.kind is not Kind.BATCHER
        or call.has(Trait.BUCKETS | Trait.STRATIFIES)
        or feeds_stage
        or not is_alone
        or not tensors
    ):
        return False
    rows = structures.items(context.origins, tensors)
    return bool(rows) and not any(sparse(context.origins, item) for row in rows or () for item in row)


def list_general_changes(context: Context) -> None:
    """List the changes that come from assertions, large arrays, graph seeds and meta graphs."""
    origins, cluster = context.origins, context.cluster
    for call in cluster.calls.values():
        if call.kind in (Kind.PRODUCER, Kind.SOURCE) and call.node not in context.guarded:
            for capture in captures(origins, call.first):
                if capture.effect is Effect.ASSERT:
                    context.list_change(
                        ChangeKind.ASSERTION_LOST,
                        capture.maker,
                        f"The assertion at {where(capture.maker)} no longer guards the input.",
                    )
    for array in [] if context.needs_initializer else large_arrays(origins, cluster)[:1]:
        text = f"The arrays of {where(array)} are now stored twice in the graph, whose limit is 2 GB."
        context.list_change(
            ChangeKind.MEMORY, array, f"{text} If they are large, feed them to an initializable iterator."
        )
    for array in large_arrays(origins, cluster)[:1]:
        slicing = [call for call in cluster.calls.values() if call.has(Trait.COLUMNS) and call.first is array]
        if any(not tree.is_constant(call.get("shuffle"), False) for call in slicing):
            text = f"The shuffle at {where(array)} holds a copy of all rows. The queue held indices."
            context.list_change(ChangeKind.MEMORY, array, text)
    for maker in unseen_inputs(origins, cluster)[:1] if context.needs_initializer else ():
        text = (
            f"A tensor from {tree.brief(maker)} ({where(maker)}), which cannot be followed, is computed once."
        )
        context.list_change(ChangeKind.RUNS_ONCE, maker, text)
    keeps_seed = not any(stream.drops_graph_seed for stream in cluster.streams)
    if keeps_seed and sessions.sets_graph_seed(origins, cluster.pipelines[0].node):
        context.list_change(
            ChangeKind.RANDOM_VALUES,
            cluster.pipelines[0].node,
            "The program sets a graph seed. Runs stay repeatable, but the order of examples and later random"
            " values, such as initial weights, differ from those before.",
        )
    if sessions.calls_near(origins, cluster.pipelines[0].node, "import_meta_graph"):
        context.list_change(
            ChangeKind.START_UP,
            cluster.pipelines[0].node,
            "Meta graphs that were saved before still hold queues, so start_queue_runners stays.",
        )
