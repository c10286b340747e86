"""Sees to it that sessions initialize an iterator which holds a table or a variable."""

import ast

from migrate.analysis.tf import sessions
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.effects import Effect
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind
from migrate.rewrite.context import Context
from migrate.semantic import arguments, tree

_COLLECTION = "iterator_initializers"
_WHY = "a table or variable needs an initializable iterator"
_BY_HAND = "Use make_initializable_iterator by hand, and run its initializer in each session."


def registration(context: Context, iterator: str, node: ast.AST) -> str:
    """Return the statement that adds the iterator's initializer to the collection that sessions run."""
    v1 = context.spelling(node).v1
    key = (
        f"{v1}.GraphKeys.TABLE_INITIALIZERS"
        if context.managed_sessions
        else context.string(_COLLECTION, node)
    )
    return f"{v1}.add_to_collection({key}, {iterator}.initializer)"


def write(context: Context) -> None:
    """Have sessions run the initializers: managed ones with their tables, others where they started the
    runners.
    """
    node = context.cluster.pipelines[0].node
    starts = sessions.runner_starts(context.origins, node)
    _check_devices(context)
    if context.managed_sessions:
        _check_all_managed(context, starts)
        _check_no_local_variable(context)
        text = "The iterator is initialized with the tables: running tables_initializer() again rewinds it."
        context.list_change(ChangeKind.START_UP, node, text)
        return
    if not starts:
        raise Declined(node, f"{_WHY}, and no place can be found where a session starts its input", _BY_HAND)
    for start in starts:
        _run_before(context, start, starts)
    places = ", ".join(map(tree.where, starts))
    text = f'Each session has to run the collection "{_COLLECTION}"; this is now done at {places}.'
    context.list_change(ChangeKind.START_UP, starts[0], text)


def _check_all_managed(context: Context, starts: list[ast.Call]) -> None:
    """Decline if some sessions are not managed, or bring their own initializers."""
    keywords = [keyword for call in context.managed_sessions for keyword in call.keywords]
    custom = [keyword.value for keyword in keywords if keyword.arg in ("local_init_op", "scaffold")]
    if others := [*starts, *custom]:
        raise Declined(others[0], f"{_WHY}, and sessions here start up in different ways", _BY_HAND)


def _check_devices(context: Context) -> None:
    """Decline under a GPU scope, where TensorFlow 1.15 parts such an iterator from its dataset."""
    for pipeline in context.cluster.pipelines:
        for block in sessions.blocks_around(context.origins, pipeline.node, "device")[-1:]:
            if "gpu" in tree.text_of(block).lower():
                reason = f"{_WHY}, which under this device would not be placed with its dataset"
                raise Declined(
                    block, reason, 'Build the input under tf.device("/cpu:0"), then run fix again.'
                )


def _check_no_local_variable(context: Context) -> None:
    """Decline a local variable as a source: a managed session may initialize it after the iterator."""
    sources = [call for call in context.cluster.calls.values() if call.kind in (Kind.PRODUCER, Kind.SOURCE)]
    for capture in (found for source in sources for found in captures(context.origins, source.first)):
        if capture.effect is Effect.VARIABLE and "local" in tree.text_of(capture.maker).lower():
            reason = f"{_WHY}, which a managed session may initialize before this local variable"
            raise Declined(capture.maker, reason, "Make it a global variable, then run fix again.")


def _run_before(context: Context, start: ast.Call, starts: list[ast.Call]) -> None:
    """Run the initializers above a call of `start_queue_runners`."""
    session, statement = arguments.argument(start, 0, "sess"), tree.statement_of(start)
    has_no_place = not tree.runs_with_statement(start) or isinstance(session, ast.Call)
    if has_no_place or sessions.is_restarted(context.origins, start, starts):
        raise Declined(start, f"{_WHY}, and initializing it here could rewind it", _BY_HAND)
    code = context.operand(session) if session else f"{context.spelling(start).v1}.get_default_session()"
    line = f"{code}.run({code}.graph.get_collection({context.string(_COLLECTION, start)}))"
    context.draft(start, shared=True).above(statement, context.line(line, statement))
