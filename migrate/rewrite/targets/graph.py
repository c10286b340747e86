"""Edits outside the streams: running iterator initializers, and a `merge_all()` that would become None."""

import ast
import re

from migrate.analysis.facts import effects, sessions
from migrate.analysis.facts.captures import captures
from migrate.analysis.facts.effects import Effect
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind
from migrate.rewrite.context import Context
from migrate.rewrite.targets import iterators
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.tree import where

_BY_HAND = "Use make_initializable_iterator by hand, and run its initializer in each session."
_SUMMARIES = ("scalar", "image", "histogram", "audio", "text", "tensor_summary")


def write_initializers(context: Context) -> None:
    """Managed sessions run the table initializers. Others run ours where they started the runners."""
    node = context.cluster.pipelines[0].node
    starts, why = (
        sessions.runner_starts(context.origins, node),
        "a table or variable needs an initializable iterator",
    )
    if context.has_managed_session:
        custom = [
            k
            for call in sessions.managed_sessions(context.origins, node)
            for k in call.keywords
            if k.arg in ("local_init_op", "scaffold")
        ]
        if starts or custom:
            raise Declined(
                starts[0] if starts else custom[0].value,
                f"{why}, and sessions here start up in different ways",
                _BY_HAND,
            )
        context.list_change(
            ChangeKind.START_UP,
            node,
            "The iterator is initialized with the tables: running tables_initializer() again rewinds it.",
        )
        return
    if not starts:
        raise Declined(node, f"{why}, and no place can be found where a session starts its input", _BY_HAND)
    for start in starts:
        session = arguments.argument(start, 0, "sess")
        code = context.operand(session) if session else f"{context.spelling(start).v1}.get_default_session()"
        made = [
            b.node
            for each in ast.walk(session or start)
            if isinstance(each, ast.Name)
            for b in scopes.bindings_of(each)
        ]
        is_repeated = any(
            not any(tree.contains(loop, each) for each in made) for loop in tree.loops_around(start)
        )
        is_again = any(
            o is not start and session and _same_session(session, o) and not tree.exclusive(o, start)
            for o in starts
        )
        if is_repeated or is_again or not tree.runs_with_statement(start) or isinstance(session, ast.Call):
            raise Declined(start, f"{why}, and initializing it here could rewind it", _BY_HAND)
        statement = tree.statement_of(start)
        line = f'{code}.run({code}.graph.get_collection("{iterators.INITIALIZERS}"))'
        context.draft(start, shared=True).above(statement, context.line(line, statement))
    places = ", ".join(map(where, starts))
    context.list_change(
        ChangeKind.START_UP,
        starts[0],
        f'Each session has to run the collection "{iterators.INITIALIZERS}"; this is now done at {places}.',
    )


def _same_session(session: ast.expr, start: ast.Call) -> bool:
    other = arguments.argument(start, 0, "sess")
    return (
        isinstance(session, ast.Name)
        and isinstance(other, ast.Name)
        and bool(scopes.bindings_of(session) & scopes.bindings_of(other))
    )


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
