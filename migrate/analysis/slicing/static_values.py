"""Shapes that depend on constants from outside a map.

The graph knew the value of such a constant. A map does not, so the static shape would be lost.
"""

import ast
import re
from collections.abc import Iterator

from migrate.analysis.messages.changes import change
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf.value_info import folding
from migrate.analysis.tf.value_info.definitions import computation, is_call_of
from migrate.analysis.tf.value_info.structures import Structure, structures_among
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import ANY, Origins
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import Part

# The result of these has the same shape whatever the values of the arguments are.
_SHAPE_IS_FIXED = re.compile(
    r".*\.(add|subtract|multiply|divide|div|truediv|floordiv|mod|floormod|pow|maximum|minimum|clip_by_value"
    r"|(not_)?equal|(less|greater)(_equal)?|where|cond|case|cast|matmul|py_func|py_function|numpy_function"
    r"|Print|print|Assert|assert_\w+|decode_csv|adjust_\w+|random_(brightness|contrast|hue|saturation)|gather\w*)"
)
_FIRST_IS_SHAPE = re.compile(r".*\.(fill|zeros|ones|eye|range|(random_|truncated_)?(uniform|normal))")
_INTEGER_OPS = re.compile(
    r"stack|pack|concat|cast|to_int32|to_int64|identity|list|tuple|add|subtract|multiply|div"
    r"|floordiv|maximum|minimum"
)
_SPELL_IT = "Make it a Python value or a plain tf.constant, then run fix again."
_PYTHON_VALUE = "Make it a Python value, then run fix again."


def _deciding_shapes(mapped: MappedCode) -> list[ast.expr]:
    """Return the variables and subscripts in the mapped code whose values may decide a shape."""
    origins, inside = mapped.origins, [*mapped.code, *mapped.scan.functions, *mapped.scan.lambdas]
    calls = [
        node
        for root in inside
        for node in tree.walk_scope(root, mapped.sources)
        if isinstance(node, ast.Call)
    ]
    sizes = [size for call in calls for size in _sizes(origins, call)]
    cuts = [
        node
        for root in inside
        for node in tree.walk_scope(root, mapped.sources)
        if isinstance(node, ast.Slice)
    ]
    sizes += [bound for cut in cuts for bound in (cut.lower, cut.upper, cut.step) if bound]
    reads = reachable(sizes, lambda size: _ingredients(mapped, size, inside))
    return [read for read in reads if isinstance(read, scopes.Variable | ast.Subscript)]


def constants_in_shapes(mapped: MappedCode) -> tuple[ast.expr, ...]:
    """Return the reads of constant tensors from outside the map that may decide a shape.

    Decline where the rewrite could not give the map such a tensor's value.
    """
    origins, found = mapped.origins, []
    for read in (read for read in _deciding_shapes(mapped) if _is_outer_tensor(mapped, read)):
        values = origins.of(read)
        if all(folding.holds_floats_or_text(origins, value) for value in values):
            continue
        # A default is evaluated outside the map, and what a dataset carries has no value until it runs.
        is_at_hand = not isinstance(tree.parent(read), ast.arguments) and not _is_carried(mapped, read)
        if not is_at_hand or not all(folding.is_constant_tensor(origins, value) for value in values):
            reason = f"{tree.brief(read)} may give the examples their shape, and a map cannot see its value"
            raise Declined(read, reason, _SPELL_IT if is_at_hand else _PYTHON_VALUE)
        found.append(read)
    for read in (read for node in mapped.code for read in scopes.reads_in(node)):
        if any(_is_sparse_constant(mapped, value) for value in origins.of(read)):
            reason = f"the sparse tensor {tree.brief(read)} is made outside, and a map cannot see its shape"
            raise Declined(read, reason, "Make it next to the code that uses it, then run fix again.")
    return tuple(sorted(found, key=tree.order))


def _is_sparse_constant(mapped: MappedCode, value: object) -> bool:
    """Whether the value is a SparseTensor that is made from constants, outside the map."""
    return (
        isinstance(value, ast.Call)
        and mapped.origins.external(value.func).endswith(".SparseTensor")
        and not tree.within(value, [*mapped.code, *mapped.scan.functions])
        and all(
            folding.are_all_folded(mapped.origins, argument) for argument in arguments.every_argument(value)
        )
    )


def _is_carried(mapped: MappedCode, read: ast.expr) -> bool:
    """Whether the read takes its value from the dataset's element."""
    name = read.value if isinstance(read, ast.Subscript) else read
    return isinstance(name, ast.Name) and bool(scopes.bindings_of(name) & mapped.region.entering)


def changes(mapped: MappedCode) -> Iterator[Change]:
    """Yield a change if a shape depends on a size that an earlier map measured.

    The code does not show whether the graph knew that size.
    """
    origins = mapped.origins
    for read in (read for read in _deciding_shapes(mapped) if _is_carried(mapped, read)):
        if any(
            folding.measures_a_tensor(origins, value.of if isinstance(value, Part) else value)
            for value in origins.of(read)
        ):
            text = f"Shapes that come from {tree.brief(read)} ({tree.where(read)}) are no longer static."
            yield change(ChangeKind.SHAPES, read, text)
            return


def _sizes(origins: Origins, call: ast.Call) -> list[ast.expr]:
    """Return the arguments of a TensorFlow call whose values may decide the shape of its result."""
    name = origins.external(call.func)
    if not name.startswith("tf."):
        return []
    if _SHAPE_IS_FIXED.fullmatch(name):
        return [*filter(None, [arguments.argument(call, 4, "axis")])] if name == "tf.gather" else []
    given = arguments.every_argument(call)
    if _FIRST_IS_SHAPE.fullmatch(name):
        return given if name.endswith("range") else [*filter(None, [arguments.argument(call, 0, "shape")])]
    return given[1:] if call.args else given


def _ingredients(mapped: MappedCode, node: ast.expr, inside: list[ast.AST]) -> Iterator[ast.expr]:
    """Yield the expressions within the map that a size is directly computed from."""
    origins = mapped.origins
    if isinstance(node, ast.Name):
        for binding in scopes.bindings_of(node):
            home, statement = scopes.owner_of(binding), tree.statement_of(binding.node)
            if isinstance(binding.node, ast.arg) and isinstance(home, Function) and home in inside:
                for call, callee in origins.calls.callers(home):
                    given = callee.argument(call, binding.node) if tree.within(call, inside) else None
                    yield from filter(None, [given or callee.default(binding.node)])
            elif isinstance(statement, ast.Assign) and tree.within(statement, inside):
                yield statement.value
    elif isinstance(node, ast.Call):
        if _INTEGER_OPS.fullmatch(tree.last_name(node.func)):
            yield from node.args
        for callee in origins.calls.callees(node):
            yield from tree.results_of(callee.function)
    elif isinstance(node, ast.List | ast.Tuple | ast.BinOp | ast.UnaryOp | ast.Subscript | ast.IfExp):
        yield from (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))


def _is_outer_tensor(mapped: MappedCode, read: ast.expr) -> bool:
    """Whether the read is a tensor from outside the map whose value the graph knew, or a list with one."""
    origins, inside = mapped.origins, [*mapped.code, *mapped.scan.functions]
    if isinstance(read, ast.Subscript) and not all(
        folding.is_constant_tensor(origins, value) for value in origins.of(read)
    ):
        return False
    if isinstance(read, scopes.Variable) and _is_assigned_in(read, inside):
        return False
    lists = [value for value in origins.of(read) if isinstance(value, ast.List | ast.Tuple)]
    values = origins.of(read) | origins.item(frozenset(lists), ANY)
    tensors = [value for value in values if Structure.TENSOR in structures_among(origins, [value])]
    outer = [tensor for tensor in tensors if (made := computation(tensor)) and not tree.within(made, inside)]
    if _is_carried(mapped, read):
        return bool(outer) and all(folding.is_constant_tensor(origins, value) for value in values)
    # Ops read a whole `tf.shape` inside a map too.
    return any(
        folding.is_folded(origins, tensor) for tensor in outer if not is_call_of(origins, tensor, "tf.shape")
    )


def _is_assigned_in(read: scopes.Variable, code: list[ast.AST]) -> bool:
    """Whether a binding inside the code reaches the read."""
    seen = scopes.bindings_of(read) if scopes.name_of(read) else frozenset()
    return any(
        binding.kind is not BindingKind.OUTSIDE and tree.within(binding.node, code) for binding in seen
    )
