"""The walk from an expression back to its definitions, and the memo for the answers drawn from those."""

import ast
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from migrate.semantic import arguments, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins
from migrate.semantic.values import External, Mutation, Part, Value

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate[Origins, P], T | None]

# Attributes and methods that describe a tensor, and do not evaluate it.
_STATIC_PARTS = {"shape", "get_shape", "dtype", "name"}


def memoized(query: Query[P, T]) -> Query[P, T]:
    """Cache a query's answers in `origins.memo`. A query that leads back to itself gets None there."""

    @wraps(query)
    def cached(origins: Origins, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        key = (query, *args, *kwargs.items())
        return next(iter(origins.memo(key, lambda: [query(origins, *args, **kwargs)])), None)

    return cached


def agreed(answers: Iterable[T | None]) -> T | None:
    """Return the answer that all definitions give, or None if they differ or there are none."""
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else None


def sole_definition(origins: Origins, node: ast.expr | None) -> Value | None:
    """Return the one value that the expression always is, or None if it has several or is mutated."""
    return agreed(origins.with_mutations(node)) if node else None


def constant(origins: Origins, node: ast.expr | None) -> ast.Constant | External | None:
    """Return the literal or library constant that the expression always is, or None."""
    value = sole_definition(origins, node)
    return value if isinstance(value, ast.Constant | External) else None


def listed_items(origins: Origins, node: ast.expr | None) -> list[ast.expr] | None:
    """Return the items of the literal list or tuple that the expression always is, or None."""
    value = sole_definition(origins, node)
    return value.elts if isinstance(value, ast.List | ast.Tuple) else None


def is_call_of(origins: Origins, value: object, *names: str) -> bool:
    """Whether the value is a call of one of the named library functions."""
    return isinstance(value, ast.Call) and origins.external(value.func) in names


def computation(value: Value) -> ast.AST | None:
    """Return the node that computes the value, or None for an object, a function or a static shape."""
    if isinstance(value, Part):
        return None if _STATIC_PARTS & set(value.steps) else value.of
    return value.node if isinstance(value, Mutation) else value if isinstance(value, ast.expr) else None


def computations(origins: Origins, node: ast.expr) -> list[ast.AST]:
    """Return the nodes that may compute or mutate the expression's value."""
    return [computed for value in origins.with_mutations(node) if (computed := computation(value))]


def computations_behind(
    origins: Origins, node: ast.expr, stops_at: Callable[[ast.Call], bool]
) -> list[ast.AST]:
    """Return all nodes that the expression is computed from, nearest first.

    A call that `stops_at` accepts is listed, and its operands are not followed.
    """

    def inputs(computed: ast.AST) -> list[ast.AST]:
        if isinstance(computed, ast.Call) and stops_at(computed):
            return []
        return [found for operand in operands(origins, computed) for found in computations(origins, operand)]

    return reachable(computations(origins, node), inputs)


def operands(origins: Origins, node: ast.AST) -> Iterator[ast.expr]:
    """Yield the expressions that the node's value is computed from, control dependencies included."""
    if isinstance(node, ast.Call):
        is_method = origins.external(node.func) != "tf.shape"
        if is_method and tree.last_name(node.func) in (*_STATIC_PARTS, "set_shape"):
            return
        yield from (node.func, *arguments.every_argument(node))
        for outer in tree.enclosing(node):
            for item in outer.items if isinstance(outer, ast.With) else ():
                opened = item.context_expr
                if (
                    isinstance(opened, ast.Call)
                    and origins.external(opened.func) == "tf.control_dependencies"
                ):
                    yield from opened.args
    elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
        if isinstance(statement := tree.statement_of(node), ast.Assign | ast.AugAssign):
            yield statement.value
    elif isinstance(node, ast.AugAssign):
        yield node.value
    else:
        yield from (child for child in tree.children(node) if isinstance(child, ast.expr))
