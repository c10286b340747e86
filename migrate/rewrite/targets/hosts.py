"""What the program around the streams loses with its queues: their summaries, their names and their seeds."""

import ast
import re

from migrate.analysis.facts import effects, sessions
from migrate.analysis.facts.captures import captures
from migrate.analysis.facts.effects import Effect
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind
from migrate.rewrite.context import Context
from migrate.semantic import tree
from migrate.semantic.tree import where

_SUMMARIES = ("scalar", "image", "histogram", "audio", "text", "tensor_summary")


def guard_merge_all(context: Context) -> None:
    """Queues add summaries of their own, so `merge_all()` was never None."""
    origins, node = context.origins, context.cluster.pipelines[0].node
    merges = sessions.calls_near(origins, node, "merge_all", "merge_all_summaries")
    names = (*_SUMMARIES, *(f"{each}_summary" for each in _SUMMARIES))
    found = sessions.calls_near(origins, node, *names) if merges else []
    gauges = [each for runner in context.cluster.runners.values() for each in runner.gauges]
    summaries = [
        each
        for each in found
        if Effect.SUMMARY in effects.effects_of_call(origins, each) and not tree.within(each, gauges)
    ]
    for merge in merges:
        if any(_surely_before(each, merge) for each in summaries) or _is_guarded(merge):
            continue
        empty, statement, target = (
            f'{context.spelling(merge).tf}.constant("")',
            tree.statement_of(merge),
            tree.assigned_to(merge),
        )
        if isinstance(tree.parent(merge), ast.Expr):
            continue
        if not target or isinstance(target, ast.Tuple):
            if not _is_hook(merge):
                reason = "the queues make the only summaries, so this would become None"
                raise Declined(merge, reason, "Assign merge_all() to a variable first, then run fix again.")
            continue
        name = context.text(target)
        lines = [
            f"if {name} is None:  # The input queues made the only summaries.",
            *context.nested([f"{name} = {empty}"], merge),
        ]
        context.draft(merge, shared=True).after(statement, lines)


def _surely_before(summary: ast.Call, merge: ast.Call) -> bool:
    if tree.scope_of(summary) is not tree.scope_of(merge):
        return True
    conditions = [each for each in tree.enclosing(summary) if isinstance(each, ast.If)]
    return tree.start(summary) < tree.start(merge) and all(tree.contains(each, merge) for each in conditions)


def _is_guarded(merge: ast.Call) -> bool:
    statement, target = tree.statement_of(merge), tree.assigned_to(merge)
    block = tree.block_of(statement)
    following = block[block.index(statement) + 1 :][:1]
    return bool(target) and any(
        isinstance(e, ast.If) and tree.text_of(e.test) == f"{tree.text_of(target or e.test)} is None"
        for e in following
    )


def _is_hook(merge: ast.Call) -> bool:
    """Supervisor and slim take None to mean "no summaries"."""
    keyword = tree.parent(merge)
    call = tree.parent(keyword)
    return (
        isinstance(keyword, ast.keyword)
        and isinstance(call, ast.Call)
        and "Hook" not in tree.last_name(call.func)
    )


def check_tensor_names(context: Context) -> None:
    """The batch is no longer called "shuffle_batch:0"."""
    for call in context.cluster.calls.values():
        given = call.get("name")
        name = given.value if isinstance(given, ast.Constant) else call.name
        if call.kind is Kind.BATCHER and isinstance(name, str):
            pattern = rf"""["'/]{re.escape(name)}(_\d+)?:\d"""
            for module in context.origins.program.mentioning(pattern, near=call.node, is_pattern=True):
                for node in ast.walk(module.source.tree):
                    if isinstance(node, ast.Constant) and re.search(pattern, f'"{node.value!s}'):
                        reason = f"the batch is looked up by its name, {node.value!r}, which would change"
                        raise Declined(
                            node,
                            reason,
                            "Name the batch with tf.identity and look that up, then run fix again.",
                        )


def list_general_changes(context: Context) -> None:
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
    if sessions.sets_graph_seed(origins, cluster.pipelines[0].node):
        context.list_change(
            ChangeKind.RANDOM_VALUES,
            cluster.pipelines[0].node,
            "A graph seed is set. Runs stay repeatable, but the order of examples and later random values,"
            " such as initial weights, differ from those before.",
        )
    if sessions.calls_near(origins, cluster.pipelines[0].node, "import_meta_graph"):
        context.list_change(
            ChangeKind.START_UP,
            cluster.pipelines[0].node,
            "Meta graphs that were saved before still hold queues, so start_queue_runners stays.",
        )
