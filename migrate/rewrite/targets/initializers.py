"""Sees to it that sessions initialize an iterator which holds a table or a variable."""

import ast

from migrate.analysis.facts import sessions
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.rewrite.context import Context
from migrate.semantic import arguments, scopes, tree

_COLLECTION = "iterator_initializers"
_WHY = "a table or variable needs an initializable iterator"
_BY_HAND = "Use make_initializable_iterator by hand, and run its initializer in each session."


def registration(context: Context, iterator: str, node: ast.AST) -> str:
    v1 = context.spelling(node).v1
    key = f"{v1}.GraphKeys.TABLE_INITIALIZERS" if context.managed_sessions else f'"{_COLLECTION}"'
    return f"{v1}.add_to_collection({key}, {iterator}.initializer)"


def write(context: Context) -> None:
    """Managed sessions run the table initializers. Others run ours where they started the runners."""
    node = context.cluster.pipelines[0].node
    starts = sessions.runner_starts(context.origins, node)
    if context.managed_sessions:
        _check_all_managed(context, starts)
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
    keywords = [each for call in context.managed_sessions for each in call.keywords]
    custom = [each.value for each in keywords if each.arg in ("local_init_op", "scaffold")]
    if others := [*starts, *custom]:
        raise Declined(others[0], f"{_WHY}, and sessions here start up in different ways", _BY_HAND)


def _run_before(context: Context, start: ast.Call, starts: list[ast.Call]) -> None:
    session, statement = arguments.argument(start, 0, "sess"), tree.statement_of(start)
    has_no_place = not tree.runs_with_statement(start) or isinstance(session, ast.Call)
    if has_no_place or _repeats(start, session) or _starts_again(start, session, starts):
        raise Declined(start, f"{_WHY}, and initializing it here could rewind it", _BY_HAND)
    code = context.operand(session) if session else f"{context.spelling(start).v1}.get_default_session()"
    line = f'{code}.run({code}.graph.get_collection("{_COLLECTION}"))'
    context.draft(start, shared=True).above(statement, context.line(line, statement))


def _repeats(start: ast.Call, session: ast.expr | None) -> bool:
    """Whether it stands in a loop that does not make the session."""
    names = [each for each in ast.walk(session or start) if isinstance(each, ast.Name)]
    made = [binding.node for each in names for binding in scopes.bindings_of(each)]
    return any(not any(tree.contains(loop, each) for each in made) for loop in tree.loops_around(start))


def _starts_again(start: ast.Call, session: ast.expr | None, starts: list[ast.Call]) -> bool:
    own = scopes.bindings_of(session) if isinstance(session, ast.Name) else frozenset()
    rivals = [each for each in starts if each is not start and not tree.exclusive(each, start)]
    others = [arguments.argument(each, 0, "sess") for each in rivals]
    return any(isinstance(each, ast.Name) and own & scopes.bindings_of(each) for each in others)
