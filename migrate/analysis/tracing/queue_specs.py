"""Code that tells a hand-made queue the types and shapes of its tensors. A dataset knows them by itself."""

import ast
from collections.abc import Iterator

from migrate.model.legacy import LegacyCall
from migrate.semantic import invariance, scopes, tree


def are_copied(shapes: ast.expr | None, enqueued: ast.expr) -> bool:
    """Whether the queue's shapes are just those that the enqueued tensors have."""
    shapes = _spelled(shapes) if shapes else None
    if isinstance(shapes, ast.ListComp):
        [clause, *more] = shapes.generators
        is_plain = not more and not clause.ifs and _are_same(_container(clause.iter), enqueued)
        return is_plain and scopes.name_of(_measured(shapes.elt) or shapes) == scopes.name_of(clause.target)
    pairs = _pairs(shapes, enqueued) if shapes else []
    return bool(pairs) and all(_are_same(_measured(shape), tensor) for shape, tensor in pairs)


def spec_statements(maker: LegacyCall, with_shapes: bool) -> Iterator[ast.stmt]:
    """Yield the statements that only read the tensors' dtypes, or also their shapes, for the queue.

    These are the queue's own statement, and the assignments that serve only that.
    """
    given = [maker.get("dtypes"), maker.get("shapes") if with_shapes else None]
    for argument in filter(None, given):
        if any(
            tree.last_name(node) in ("dtype", "shape", "get_shape") for node in ast.walk(_spelled(argument))
        ):
            yield tree.statement_of(maker.node)
            if (found := scopes.definition(argument)) and _is_only_use(argument):
                yield found[1]


def shape_restorations(dequeue: ast.Call | None, enqueued: ast.expr) -> Iterator[ast.stmt]:
    """Yield the statements right after a `dequeue()` that give each tensor the shape it went in with."""
    target = tree.assigned_to(dequeue) if dequeue and tree.last_name(dequeue.func) == "dequeue" else None
    if not target:
        return
    statement, pairs = tree.statement_of(target), _pairs(target, enqueued)
    block = tree.block_of(statement)
    for following in block[block.index(statement) + 1 :]:
        if not _restores_all(following, target, enqueued) and not any(
            _restores(following, *pair) for pair in pairs
        ):
            return
        yield following


def _restores_all(statement: ast.stmt, dequeued: ast.expr, enqueued: ast.expr) -> bool:
    """Whether the statement is a loop that gives each dequeued tensor the shape of the enqueued one."""
    match statement:
        case ast.For(ast.Tuple([one, other]), ast.Call(ast.Name("zip"), [first, second]), [only], []):
            if _are_same(second, enqueued) and scopes.name_of(first) == scopes.name_of(dequeued):
                return _restores(only, one, other)
            is_swapped = _are_same(first, enqueued) and scopes.name_of(second) == scopes.name_of(dequeued)
            return is_swapped and _restores(only, other, one)
    return False


def _restores(statement: ast.stmt, after: ast.expr, before: ast.expr) -> bool:
    """Whether the statement is `after.set_shape(before.shape)`."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "set_shape"), [shape])):
            measured = _measured(shape)
            is_turn = isinstance(getattr(before, "ctx", None), ast.Store)
            is_source = (
                measured and scopes.name_of(measured) == scopes.name_of(before)
                if is_turn
                else _are_same(measured, before)
            )
            return name == scopes.name_of(after) and bool(is_source)
    return False


def _container(items: ast.expr) -> ast.expr:
    """Return the `x` of `x.values()`, or else the node itself."""
    match items:
        case ast.Call(ast.Attribute(container, "values"), []):
            return container
    return items


def _measured(shape: ast.expr) -> ast.expr | None:
    """Return the `x` of `x.shape` and of `x.get_shape()`, or None."""
    match shape:
        case ast.Attribute(tensor, "shape") | ast.Call(ast.Attribute(tensor, "get_shape"), []):
            return tensor
    return None


def _pairs(one: ast.expr, other: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """Pair up the items of two literal lists, or two single values. Empty if their lengths differ."""
    rows = [side.elts if isinstance(side, ast.List | ast.Tuple) else [side] for side in (one, other)]
    return list(zip(rows[0], rows[1], strict=True)) if len(rows[0]) == len(rows[1]) else []


def _are_same(one: ast.expr | None, other: ast.expr) -> bool:
    """Whether both nodes read the same variable, reached by the same bindings."""
    return isinstance(one, ast.Name) and invariance.are_alike(one, other)


def _spelled(node: ast.expr) -> ast.expr:
    """Return the value that a name is assigned if there is only one, else the node itself."""
    return found[0] if (found := scopes.definition(node)) else node


def _is_only_use(node: ast.expr) -> bool:
    """Whether the node is the only read of its variable."""
    return isinstance(node, ast.Name) and all(
        scopes.uses_of(binding) == [node] for binding in scopes.bindings_of(node)
    )
