"""Which tensors TensorFlow may compute while it builds the graph, so that their values can decide shapes."""

import ast
import re

from migrate.analysis.tf.effects import effects_of_call
from migrate.analysis.tf.value_info.definitions import is_call_of
from migrate.analysis.tf.value_info.structures import Structure, structures_among, structures_of
from migrate.semantic import arguments, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Part, Value

_OF_FLOATS = re.compile(r"to_float|to_double|sqrt|exp|log|sin|cos|linspace|lin_space|truediv|matrix_inverse")
_CONSTANTS = ("tf.constant", "tf.convert_to_tensor")
# Operands are followed through no more ops than these.
_MOST_OPS = 6


def is_constant_tensor(origins: Origins, value: object) -> bool:
    """Whether the value is a `tf.constant` or `tf.convert_to_tensor` of something that is no tensor."""
    if not isinstance(value, ast.Call) or origins.external(value.func) not in _CONSTANTS:
        return False
    return Structure.TENSOR not in structures_of(origins, arguments.every_argument(value)[0])


def measures_a_tensor(origins: Origins, value: object) -> bool:
    """Whether the value is a call of `tf.shape`, `tf.size` or `tf.rank`."""
    return is_call_of(origins, value, "tf.shape", "tf.size", "tf.rank")


def are_all_folded(origins: Origins, node: ast.expr, depth: int = 0) -> bool:
    """Whether TensorFlow may have computed every value of the expression while it built the graph."""
    return all(is_folded(origins, value, depth) for value in origins.of(node))


def is_folded(origins: Origins, value: Value, depth: int = 0) -> bool:
    """Whether TensorFlow may have computed the value while it built the graph."""
    if is_constant_tensor(origins, value) or measures_a_tensor(origins, value):
        return True
    if isinstance(value, ast.List | ast.Tuple | ast.BinOp | ast.UnaryOp):
        parts = [child for child in ast.iter_child_nodes(value) if isinstance(child, ast.expr)]
    elif Structure.TENSOR not in structures_among(origins, [value]):
        return depth > 0
    elif isinstance(value, Part | ast.Subscript):
        parts = [value.of if isinstance(value, Part) else value.value]
    elif isinstance(value, ast.Call) and _is_pure_op(origins, value):
        parts = arguments.every_argument(value)
    else:
        return False
    return depth >= _MOST_OPS or all(are_all_folded(origins, part, depth + 1) for part in parts)


def _is_pure_op(origins: Origins, call: ast.Call) -> bool:
    """Whether the call is a TensorFlow op without side effects that neither reads, parses nor decodes."""
    name = origins.external(call.func)
    return (
        name.startswith("tf.")
        and not effects_of_call(origins, call)
        and not re.search("read_|parse_|decode_", name)
    )


def holds_floats_or_text(origins: Origins, value: Value, depth: int = 0) -> bool:
    """Whether the value is seen to hold floats or text, and so cannot be a size."""
    if isinstance(value, ast.Constant):
        return isinstance(value.value, float | str | bytes)
    parts = [value.of] if isinstance(value, Part) else []
    if isinstance(value, ast.Call):
        name, types = (
            tree.last_name(value.func),
            [tree.last_name(argument) for argument in arguments.every_argument(value)],
        )
        if measures_a_tensor(origins, value) or any(
            re.match(r"(to_)?int\d", word) for word in (name, *types)
        ):
            return False
        if name in ("zeros", "ones", "eye") or _OF_FLOATS.fullmatch(name) or "float" in " ".join(types):
            return True
        parts = value.args[:1]
    elif isinstance(value, ast.List | ast.Tuple | ast.BinOp | ast.UnaryOp | ast.Subscript):
        parts = [child for child in ast.iter_child_nodes(value) if isinstance(child, ast.expr)]
    return depth < _MOST_OPS and any(
        holds_floats_or_text(origins, inner, depth + 1) for part in parts for inner in origins.of(part)
    )
