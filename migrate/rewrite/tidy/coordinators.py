"""Removes a coordinator that had nothing to coordinate but the queue runners.

Runners asked it to stop only after an error, which `sess.run` now raises itself. So without them it never
says "stop" before the program does, and its `join` has neither a thread to wait for nor an error to raise.
"""

import ast

from migrate.editing.draft import Draft
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.origins import Origins


def is_coordinator(origins: Origins, node: object) -> bool:
    return isinstance(node, ast.Call) and origins.external(node.func).endswith(".Coordinator")


def makers(origins: Origins, start: ast.Call) -> set[ast.Call]:
    values = [each for given in every_argument(start) for each in origins.of(given)]
    return {each for each in values if isinstance(each, ast.Call) and is_coordinator(origins, each)}


def remove_idle(origins: Origins, draft: Draft, start: ast.Call, joins: list[ast.Call]) -> list[ast.stmt]:
    """Rewrites the tests that ask it, and returns the statements that can go."""
    if len(found := makers(origins, start)) != 1:
        return []
    made = found.pop()
    trail = destinations.follow(origins, made)
    uses = [each for each in (*trail.uses, *trail.escapes) if not tree.contains(start, each)]
    calls: dict[str, list[ast.Call]] = {"should_stop": [], "request_stop": [], "join": []}
    for use in uses:
        method, call = tree.method_call_on(use) or ("", None)
        if not call or method not in calls or origins.of(use) != {made}:
            return []
        if every_argument(call) and call not in joins:  # An error for `join` to raise, or other threads.
            return []
        calls[method].append(call)
    waits, stops = (_statements(draft, calls[each]) for each in ("join", "request_stop"))
    asks = calls["should_stop"]
    are_all = len(waits) + len(stops) == len(calls["join"]) + len(calls["request_stop"])
    if not are_all or not all(_is_never_told(made, ask, stops) and _can_answer(draft, ask) for ask in asks):
        return _sparing_finally(waits)
    gone = [*waits, *stops]
    if _sparing_finally(gone) != gone:
        return _sparing_finally(waits)
    gone += [statement for ask in asks if (statement := _answer(draft, ask))]
    target = tree.assigned_to(made)
    if isinstance(target, ast.Name) and tree.source_of(made) is draft.source:
        reads = destinations.all_reads(origins, scopes.binding_at(target))
        gone += [tree.statement_of(made)] * all(each in uses or tree.contains(start, each) for each in reads)
    return gone


def _statements(draft: Draft, calls: list[ast.Call]) -> list[ast.stmt]:
    found = [tree.parent(each) for each in calls if tree.source_of(each) is draft.source]
    return [each for each in found if isinstance(each, ast.Expr)]


def _is_never_told(made: ast.Call, ask: ast.Call, stops: list[ast.stmt]) -> bool:
    """Whether no request to stop can come before the question."""
    loops = [each for each in tree.loops_around(ask) if not tree.contains(each, made)]
    return tree.scope_of(ask) is tree.scope_of(made) and all(
        tree.scope_of(each) is tree.scope_of(ask)
        and tree.start(each) > tree.start(ask)
        and not tree.within(each, loops)
        for each in stops
    )


def _can_answer(draft: Draft, ask: ast.Call) -> bool:
    return bool(_going_on(ask) or _leaving(ask)) and tree.source_of(ask) is draft.source


def _going_on(ask: ast.Call) -> ast.expr | None:
    """The `not coord.should_stop()` that is the test of a `while`, or one of the things that it asks."""
    negation = tree.parent(ask)
    if not isinstance(negation, ast.UnaryOp) or not isinstance(negation.op, ast.Not):
        return None
    outer = tree.parent(negation)
    is_part = isinstance(outer, ast.BoolOp) and isinstance(outer.op, ast.And) and len(outer.values) == 2
    return negation if isinstance(tree.parent(outer) if is_part else outer, ast.While) else None


def _leaving(ask: ast.Call) -> ast.If | None:
    """`if coord.should_stop(): break`"""
    match outer := tree.parent(ask):
        case ast.If(body=[ast.Break()], orelse=[]) if not tree.is_elif(outer):
            return outer if len(tree.block_of(outer)) > 1 else None
    return None


def _answer(draft: Draft, ask: ast.Call) -> ast.stmt | None:
    if not (negation := _going_on(ask)):
        return _leaving(ask)
    if isinstance(both := tree.parent(negation), ast.BoolOp):
        [other] = [each for each in both.values if each is not negation]
        code = draft.text(other)
        draft.replace(both, f"({code})" if "\n" in code or isinstance(other, ast.NamedExpr) else code)
    else:
        draft.replace(negation, "True")
    return None


def _sparing_finally(statements: list[ast.stmt]) -> list[ast.stmt]:
    """A `try` with nothing but a `finally` cannot lose that."""

    def empties(statement: ast.stmt) -> bool:
        owner, block = tree.parent(statement), tree.block_of(statement)
        is_only_clause = isinstance(owner, ast.Try) and block is owner.finalbody and not owner.handlers
        return is_only_clause and all(each in statements for each in block)

    return [each for each in statements if not empties(each)]
