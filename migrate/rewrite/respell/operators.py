"""Keeps the meaning of Python's operators on tensors and shapes, which TensorFlow 2 changed."""

import ast
from collections.abc import Iterable, Iterator

from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.rewrite.file_style import Drafting
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins

NOTICE = (
    "On 1.15 this compares a tensor by identity, so it never looks at the value, and `fix` keeps it so. "
    "If the value was meant, use tf.equal and tf.cond."
)
_DATASET_STEPS = ("map", "filter", "flat_map", "interleave")


def keep_comparison(drafting: Drafting, node: ast.Compare) -> bool:
    """Guard `==`, `!=` or `in` if an operand may be a tensor. Return whether that was needed."""
    operator, left, right = node.ops[0], node.left, node.comparators[0]
    is_membership = isinstance(operator, ast.In | ast.NotIn)
    if len(node.ops) > 1 or not (is_membership or isinstance(operator, ast.Eq | ast.NotEq)):
        return False
    if _is_guarded(node):
        return False
    if tree.is_constant(right, None) or tree.is_constant(left, None):
        return False
    tensors = [
        side
        for side in ([left] if is_membership else [left, right])
        if _may_be_tensor(drafting.origins, side)
    ]
    if not tensors:
        return False
    is_negated, comparison = isinstance(operator, ast.NotEq | ast.NotIn), drafting.text(node)
    test = f"{drafting.spelling(node).tf}.is_tensor({drafting.text(tensors[0])})"
    if len(tensors) == 2:
        identity = f"{drafting.operand(left)} {'is not' if is_negated else 'is'} {drafting.operand(right)}"
        code = f"{identity} if {test} else {comparison}"
    else:
        code = f"{test} or {comparison}" if is_negated else f"not {test} and {comparison}"
    stands_alone = isinstance(tree.parent(node), ast.stmt | ast.Call | ast.keyword)
    drafting.draft(node).replace(node, code if stands_alone else f"({code})")
    return True


def _is_guarded(comparison: ast.Compare) -> bool:
    """Whether the comparison stands beside a test for a tensor already."""
    outer = tree.parent(comparison)
    return isinstance(outer, ast.BoolOp | ast.IfExp) and ".is_tensor(" in tree.text_of(outer)


def _may_be_tensor(origins: Origins, node: ast.expr) -> bool:
    """Whether TensorFlow makes it, or it comes from what a dataset gives to a mapped function."""
    kinds = structures_of(origins, node)
    if Structure.UNKNOWN not in kinds:
        return Structure.TENSOR in kinds
    steps = reachable([node], lambda value: _taken_from(origins, value))
    return Structure.TENSOR in kinds or any(_is_element(origins, value) for value in steps)


def _taken_from(origins: Origins, node: ast.expr) -> Iterator[ast.expr]:
    """Yield the expressions that the value is a copy, an item or a sum of."""
    match node:
        case ast.Subscript(value=whole) | ast.UnaryOp(operand=whole):
            yield whole
        case ast.BinOp(left, _, right):
            yield from (left, right)
        case ast.Name():
            for binding in scopes.bindings_of(node):
                home = scopes.owner_of(binding)
                if isinstance(binding.node, ast.arg) and isinstance(home, tree.Function):
                    given = (
                        callee.argument(call, binding.node) for call, callee in origins.calls.callers(home)
                    )
                    yield from filter(None, given)
                elif isinstance(binding.node, ast.Name) and isinstance(
                    statement := tree.statement_of(binding.node), ast.Assign
                ):
                    yield statement.value


def _is_element(origins: Origins, node: ast.expr) -> bool:
    """Whether it is a parameter of a function that a step of a dataset runs."""
    for binding in scopes.bindings_of(node) if isinstance(node, ast.Name) else ():
        if isinstance(binding.node, ast.arg):
            function = tree.parent(tree.parent(binding.node))
            mentions: Iterable[ast.AST] = (
                origins.calls.references(function) if isinstance(function, tree.Function) else [function]
            )
            calls = filter(None, map(arguments.call_given, mentions))
            if any(
                tree.last_name(call.func) in _DATASET_STEPS and isinstance(call.func, ast.Attribute)
                for call in calls
            ):
                return True
    return False
