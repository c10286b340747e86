"""What can be known of the values that are the same for every example."""

import ast
import re

from migrate.analysis.tf import structures
from migrate.analysis.vectorize.abstract_values import NotProven, require
from migrate.semantic import arguments
from migrate.semantic.origins import Origins, key_of
from migrate.semantic.values import Value

_NUMBER = re.compile(r"builtins\.(int|float|len)|math\.(sqrt|log|exp|pow)|numpy\.(float|u?int)\d+")
_AS_GIVEN = ("tf.constant", "tf.convert_to_tensor", "numpy.array", "numpy.asarray")
_FURTHEST = 20


def rank(origins: Origins, node: ast.expr, depth: int = 0) -> int:
    """The most axes that it may have."""
    require(depth < _FURTHEST)
    if isinstance(node, ast.Name | ast.Attribute):  # These can set a variable without naming it.
        require(not any(origins.program.mentioning(r"__dict__|(globals|vars|setattr)(?=\()", node, True)))
    return max(_rank(origins, value, depth + 1) for value in origins.with_mutations(node) or [node])


def _rank(origins: Origins, value: Value, depth: int) -> int:
    match value:
        case ast.Constant(value=int() | float() | str() | bytes()):
            return 0
        case ast.UnaryOp(operand=operand):
            return rank(origins, operand, depth)
        case ast.BinOp(left=left, right=right):
            return max(rank(origins, left, depth), rank(origins, right, depth))
        case ast.List(elts=[_, *_] as items) | ast.Tuple(elts=[_, *_] as items):
            return 1 + max(rank(origins, item, depth) for item in items)
        case ast.Call(func=function, args=[first, *rest]):
            name = origins.external(function)
            only_dtype = len(rest) < 2 and all(keyword.arg in ("dtype", "name") for keyword in value.keywords)
            if name in _AS_GIVEN and only_dtype:
                return rank(origins, first, depth)
            if _NUMBER.fullmatch(name):
                return rank(origins, first, depth) if name.startswith("numpy") else 0
    raise NotProven


def sole(origins: Origins, node: ast.expr | None) -> Value:
    """The one expression that makes the value, which nothing changes afterwards."""
    values = origins.with_mutations(node) if node else ()
    require(len(values) == 1)
    return next(iter(values))


def key(origins: Origins, node: ast.expr | None) -> object:
    """The one literal that a dictionary's key always is."""
    found = structures.constant(origins, node) if node else None
    if not isinstance(found, ast.Constant):
        raise NotProven
    return found.value


def listed(origins: Origins, node: ast.expr | None) -> list[ast.expr]:
    value = sole(origins, node)
    if not isinstance(value, ast.List | ast.Tuple) or any(
        isinstance(item, ast.Starred) for item in value.elts
    ):
        raise NotProven
    return value.elts


def integer(node: ast.expr) -> int:
    """Spelled as a number, so that it can be spelled as another."""
    value = key_of(node)
    if type(value) is not int:
        raise NotProven
    return value


def is_size(origins: Origins, node: ast.expr) -> bool:
    """Whether an entry of a shape is a size, rather than -1 or None."""
    values = origins.of(node)
    return not any(isinstance(value, ast.UnaryOp) or getattr(value, "value", 0) is None for value in values)


def feature_ranks(origins: Origins, features: ast.expr | None) -> dict[object, int]:
    """Sparse and padded features come out in another form from a batch."""
    spec = sole(origins, features)
    found: dict[object, int] = {}
    if not isinstance(spec, ast.Dict):
        raise NotProven
    for name, feature in zip(spec.keys, spec.values, strict=True):
        if not isinstance(made := sole(origins, feature), ast.Call):
            raise NotProven
        require(re.fullmatch(r"tf\.(io\.)?FixedLenFeature", origins.external(made.func)))
        found[key(origins, name)] = len(listed(origins, arguments.argument(made, 0, "shape")))
    return found
