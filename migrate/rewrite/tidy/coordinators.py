"""Removes a coordinator that had nothing to coordinate but the queue runners.

Runners asked it to stop only after an error, which `sess.run` now raises itself. So without them it never
says "stop" before the program does, and its `join` has neither a thread to wait for nor an error to raise.
"""

import ast
import re

from migrate.editing.draft import Draft
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.origins import Origins

_IS_PLAIN = re.compile(r"[\w.]+\.train\.Coordinator\(\)")


def is_coordinator(origins: Origins, node: object) -> bool:
    return isinstance(node, ast.Call) and origins.external(node.func).endswith(".Coordinator")


def makers(origins: Origins, start: ast.Call) -> set[ast.Call]:
    """Return the calls that made the coordinator which `start_queue_runners` is given."""
    values = [value for given in every_argument(start) for value in origins.of(given)]
    return {value for value in values if isinstance(value, ast.Call) and is_coordinator(origins, value)}


def remove_idle(origins: Origins, draft: Draft, start: ast.Call, joins: list[ast.Call]) -> list[ast.stmt]:
    """Rewrite the tests that ask an idle coordinator, and return its statements that can go."""
    if len(found := makers(origins, start)) != 1:
        return []
    made = found.pop()
    trail = destinations.follow(origins, made)
    uses = [use for use in (*trail.uses, *trail.escapes) if not tree.contains(start, use)]
    if not (calls := _calls_by_method(origins, made, uses, joins)):
        return []
    waits, stops = (_statements(draft, calls[method]) for method in ("join", "request_stop"))
    asks, relays = calls["should_stop"], [call for call in calls["request_stop"] if every_argument(call)]
    handlers = [handler for call in relays if (handler := _relaying_handler(call, waits, stops))]
    if len(handlers) < len(relays) or (relays and not _IS_PLAIN.fullmatch(tree.text_of(made))):
        return []
    # A coordinator that stays has to raise the error that it was given.
    without_rest = [] if relays else _sparing_finally(waits)
    are_all = len(waits) + len(stops) == len(calls["join"]) + len(calls["request_stop"])
    if not are_all or not all(_is_never_told(made, ask, stops) and _can_answer(draft, ask) for ask in asks):
        return without_rest
    gone = [*waits, *(stop for stop in stops if not tree.within(stop, handlers))]
    if _sparing_finally(gone) != gone:
        return without_rest
    for handler in handlers:
        _catch_only_the_end(draft, handler, made)
    gone += [statement for ask in asks if (statement := _answer(draft, ask))]
    target = tree.assigned_to(made)
    if isinstance(target, ast.Name) and tree.source_of(made) is draft.source:
        reads = destinations.all_reads(origins, scopes.binding_at(target))
        if all(read in uses or tree.contains(start, read) for read in reads):
            gone.append(tree.statement_of(made))
    return gone


def _calls_by_method(
    origins: Origins, made: ast.Call, uses: list[ast.expr], joins: list[ast.Call]
) -> dict[str, list[ast.Call]]:
    """Sort the coordinator's uses by method. Return nothing if it also serves something else."""
    calls: dict[str, list[ast.Call]] = {"should_stop": [], "request_stop": [], "join": []}
    for use in uses:
        method, call = tree.method_call_on(use) or ("", None)
        if not call or method not in calls or origins.of(use) != {made}:
            return {}
        if every_argument(call) and method != "request_stop" and call not in joins:  # Other threads.
            return {}
        calls[method].append(call)
    return calls


def _relaying_handler(
    call: ast.Call, waits: list[ast.stmt], stops: list[ast.stmt]
) -> ast.ExceptHandler | None:
    """Return the `except Exception as e: coord.request_stop(e)` whose error a `join` raises at once."""
    handler = tree.parent(tree.parent(call))
    match handler, call.args, tree.parent(handler):
        case ast.ExceptHandler(ast.Name("Exception"), name, [_]), [ast.Name(given)], ast.Try(
            handlers=[_]
        ) as attempt:
            block = tree.block_of(attempt)
            following = [*attempt.finalbody, *block[block.index(attempt) + 1 :]]
            first = next((statement for statement in following if statement not in stops), None)
            assert isinstance(handler, ast.ExceptHandler)
            return handler if name == given and first in waits and call.lineno > handler.lineno else None
    return None


def _catch_only_the_end(draft: Draft, handler: ast.ExceptHandler, made: ast.Call) -> None:
    """Let errors pass as `join` raised them. It took the end of the input for none."""
    assert handler.type
    source, [relay] = draft.source, handler.body
    tf = tree.text_of(made.func).removesuffix(".train.Coordinator")
    start, statement = source.start(handler.type), tree.statement_of(tree.parent(handler))
    draft.replace_span(start, source.skeleton.index(":", start), f"{tf}.errors.OutOfRangeError", statement)
    draft.replace_span(source.start(relay), source.end(relay), "pass", relay)


def _statements(draft: Draft, calls: list[ast.Call]) -> list[ast.stmt]:
    """Return the statements of the draft's file that consist of one of the calls."""
    found = [tree.parent(call) for call in calls if tree.source_of(call) is draft.source]
    return [parent for parent in found if isinstance(parent, ast.Expr)]


def _is_never_told(made: ast.Call, ask: ast.Call, stops: list[ast.stmt]) -> bool:
    """Whether no request to stop can come before the question."""
    loops = [loop for loop in tree.loops_around(ask) if not tree.contains(loop, made)]
    return tree.scope_of(ask) is tree.scope_of(made) and all(
        tree.scope_of(stop) is tree.scope_of(ask)
        and tree.start(stop) > tree.start(ask)
        and not tree.within(stop, loops)
        for stop in stops
    )


def _can_answer(draft: Draft, ask: ast.Call) -> bool:
    """Whether the question stands in a test that can be rewritten for "no"."""
    return bool(_going_on(ask) or _leaving(ask)) and tree.source_of(ask) is draft.source


def _going_on(ask: ast.Call) -> ast.expr | None:
    """Return the `not coord.should_stop()` that is the test of a `while`, or one half of it."""
    negation = tree.parent(ask)
    if not isinstance(negation, ast.UnaryOp) or not isinstance(negation.op, ast.Not):
        return None
    outer = tree.parent(negation)
    is_part = isinstance(outer, ast.BoolOp) and isinstance(outer.op, ast.And) and len(outer.values) == 2
    return negation if isinstance(tree.parent(outer) if is_part else outer, ast.While) else None


def _leaving(ask: ast.Call) -> ast.If | None:
    """Return the `if coord.should_stop(): break` around the question."""
    match outer := tree.parent(ask):
        case ast.If(body=[ast.Break()], orelse=[]) if not tree.is_elif(outer):
            return outer if len(tree.block_of(outer)) > 1 else None
    return None


def _answer(draft: Draft, ask: ast.Call) -> ast.stmt | None:
    """Rewrite the test around the question for "no". Return the `if` that can go, if there is one."""
    if not (negation := _going_on(ask)):
        return _leaving(ask)
    if isinstance(both := tree.parent(negation), ast.BoolOp):
        [other] = [operand for operand in both.values if operand is not negation]
        code = draft.text(other)
        draft.replace(both, f"({code})" if "\n" in code or isinstance(other, ast.NamedExpr) else code)
    else:
        draft.replace(negation, "True")
    return None


def _sparing_finally(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Leave out the statements that fill the only clause of a `try`, which cannot be empty."""

    def empties(statement: ast.stmt) -> bool:
        owner, block = tree.parent(statement), tree.block_of(statement)
        is_only_clause = isinstance(owner, ast.Try) and block is owner.finalbody and not owner.handlers
        return is_only_clause and all(other in statements for other in block)

    return [statement for statement in statements if not empties(statement)]
