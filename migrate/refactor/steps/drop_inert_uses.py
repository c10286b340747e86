"""Drops code that has no effect: an op on a queue that is never run, and a list that is never read."""

import ast
from collections.abc import Iterator

from migrate.model.legacy import Kind
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.origins import Origins


def apply(work: Refactoring) -> bool:
    """Remove the inert statements that touch the cluster's queues, or stand in a loop of its joins."""
    inert = dict.fromkeys([*_ops_never_run(work), *_lists_never_read(work)])
    for statement in inert:
        work.drop(statement)
    return bool(inert)


def _ops_never_run(work: Refactoring) -> Iterator[ast.stmt]:
    """Yield each `queue.close()` that is a statement. It makes an op, and nothing can run that."""
    for queue in work.calls(Kind.PRODUCER):
        for use in destinations.follow(work.origins, queue.node).uses:
            method, call = tree.method_call_on(use) or ("", None)
            is_sure = work.origins.of(use) <= {*work.cluster.calls} or _is_a_queue(work.origins, use)
            if call and method == "close" and is_sure and isinstance(tree.parent(call), ast.Expr):
                yield tree.statement_of(call)


def _is_a_queue(origins: Origins, node: ast.expr) -> bool:
    """Whether every value of the node comes from a call of TensorFlow."""
    return all(
        isinstance(value, ast.Call) and origins.external(value.func).startswith("tf.")
        for value in origins.of(node)
    )


def _lists_never_read(work: Refactoring) -> Iterator[ast.stmt]:
    """Yield the statements that make and fill a list which nothing reads, beside a join's own list."""
    if not isinstance(work.node, ast.Name):
        return
    for loop in (loop for made in scopes.bindings_of(work.node) for loop in tree.loops_around(made.node)):
        for statement in getattr(loop, "body", ()):
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name() as holder, "append"), [ast.Name()])):
                    if start := _empty_list_only_filled_by(work.origins, holder):
                        yield from (start, statement)


def _empty_list_only_filled_by(origins: Origins, holder: ast.Name) -> ast.stmt | None:
    """Return the `holder = []` of a list whose only use is this `append`."""
    bindings = scopes.bindings_of(holder)
    starts = {tree.statement_of(binding.node) for binding in bindings if binding.node is not holder}
    reads = {read for binding in bindings for read in destinations.all_reads(origins, binding)}
    match [*starts]:
        case [ast.Assign([ast.Name()], ast.List([])) as start] if reads == {holder}:
            return start
    return None
