"""The shapes, ranks and sizes of tensors, as far as the code shows."""

import ast
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from migrate.analysis.tf.value_info.definitions import listed_items, memoized
from migrate.analysis.tf.value_info.numbers import value_of
from migrate.semantic import arguments
from migrate.semantic.origins import Origins
from migrate.semantic.values import Value

_KEEPS_SIZE = re.compile(
    r"tf\.(identity|clip_by_value|image\.(\w*flip_\w+|per_image_\w+"
    r"|(random|adjust)_(brightness|contrast|hue|saturation)))"
)
# The op, and the name of its second parameter.
_SETS_SHAPE = {"tf.reshape": "shape", "tf.random_crop": "size", "tf.image.random_crop": "size"}
_CROPS_OR_PADS = ("tf.image.resize_image_with_crop_or_pad", "tf.image.resize_with_crop_or_pad")
_NUMBER = re.compile(r"builtins\.(int|float|len)|math\.(sqrt|log|exp|pow)|numpy\.(float|u?int)\d+")
_AS_GIVEN = ("tf.constant", "tf.convert_to_tensor", "numpy.array", "numpy.asarray")
# A rank that lies behind more definitions than these is unknown.
_MOST_DEFINITIONS = 20
# A size is estimated from no more values than these.
_MOST_VALUES = 30


def listed_shape(origins: Origins, node: ast.expr | None) -> list[float | None] | None:
    """Return the numbers in a literal shape, with None for an unknown one. None if it is no literal."""
    items = listed_items(origins, node)
    return None if items is None else [value_of(origins, item) for item in items]


def is_size(origins: Origins, node: ast.expr) -> bool:
    """Whether an entry of a shape is a size, rather than -1 or None."""
    values = origins.of(node)
    return not any(isinstance(value, ast.UnaryOp) or getattr(value, "value", 0) is None for value in values)


@memoized
def max_rank(origins: Origins, node: ast.expr, depth: int = 0) -> int | None:
    """Return the most axes that a constant expression may have, or None."""
    if depth >= _MOST_DEFINITIONS:
        return None
    reflection = r"__dict__|(globals|vars|setattr)(?=\()"  # These can set a variable without naming it.
    if isinstance(node, ast.Name | ast.Attribute) and any(origins.program.mentioning(reflection, node, True)):
        return None
    return _highest(_rank(origins, value, depth + 1) for value in origins.with_mutations(node) or [node])


def _rank(origins: Origins, value: Value, depth: int) -> int | None:
    """Return the most axes that one definition of a constant may have, or None."""
    match value:
        case ast.Constant(value=int() | float() | str() | bytes()):
            return 0
        case ast.UnaryOp(operand=operand):
            return max_rank(origins, operand, depth)
        case ast.BinOp(left=left, right=right):
            return _highest(max_rank(origins, operand, depth) for operand in (left, right))
        case ast.List(elts=[_, *_] as items) | ast.Tuple(elts=[_, *_] as items):
            inner = _highest(max_rank(origins, item, depth) for item in items)
            return None if inner is None else inner + 1
        case ast.Call(func=function, args=[first, *rest]):
            name = origins.external(function)
            only_dtype = len(rest) < 2 and all(keyword.arg in ("dtype", "name") for keyword in value.keywords)
            if name in _AS_GIVEN and only_dtype:
                return max_rank(origins, first, depth)
            if _NUMBER.fullmatch(name):
                return max_rank(origins, first, depth) if name.startswith("numpy") else 0
    return None


def _highest(ranks: Iterable[int | None]) -> int | None:
    """Return the highest of the ranks, or None as soon as one is unknown."""
    highest = 0
    for rank in ranks:
        if rank is None:
            return None
        highest = max(highest, rank)
    return highest


class _Size(NamedTuple):
    """A lower bound for a tensor's shape and for the width of its dtype."""

    shape: tuple[float, ...] = ()
    # Bytes for each value.
    width: int = 1

    @property
    def total(self) -> float:
        """Return the size in bytes."""
        return math.prod(self.shape) * self.width


def least_bytes(origins: Origins, tensor: ast.expr) -> float:
    """Return a lower bound for the tensor's size in bytes. What cannot be followed counts as one byte."""
    return _Sizes(origins).of(tensor).total


class _Sizes:
    """Estimates the size of one tensor.

    All steps share one budget of values, so a step's answer depends on the start and cannot go in the memo.
    """

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._known: dict[Value, _Size] = {}

    def of(self, node: ast.expr) -> _Size:
        """Return the least size among the expression's values."""
        values = self._origins.of(node)
        for value in values:
            if value not in self._known:
                self._known[value] = _Size()  # A loop leads back here.
                self._known[value] = self._made(value) if len(self._known) < _MOST_VALUES else _Size()
        return min(
            (self._known[value] for value in values), key=lambda size: (size.total, size), default=_Size()
        )

    def _made(self, value: Value) -> _Size:
        """Return the least size of what an operator or a TensorFlow op makes."""
        if isinstance(value, ast.BinOp):
            return max(self.of(value.left), self.of(value.right), key=lambda size: size.total)
        if not isinstance(value, ast.Call) or not value.args or arguments.unpacks(value):
            return _Size()
        name = self._origins.external(value.func)
        if not name.startswith("tf."):
            return _Size()
        given = self.of(value.args[0])
        if name == "tf.cast" and (dtype := arguments.argument(value, 1, "dtype")):
            bits = re.search(r"\d+$", self._origins.external(dtype))
            return given._replace(width=int(bits[0]) // 8 if bits else 1)
        if name in _SETS_SHAPE:
            return given._replace(shape=self._listed(arguments.argument(value, 1, _SETS_SHAPE[name])))
        if name in _CROPS_OR_PADS:
            return given._replace(shape=(*map(self._length, value.args[1:]), *given.shape[2:][-1:]))
        if name == "tf.transpose":
            order = self._listed(arguments.argument(value, 1, "perm"), least=0)
            is_known = sorted(order) == [*range(len(given.shape))]
            return given._replace(shape=tuple(given.shape[int(axis)] for axis in order) if is_known else ())
        return given if _KEEPS_SIZE.fullmatch(name) else _Size()

    def _listed(self, node: ast.expr | None, least: int = 1) -> tuple[float, ...]:
        """Return the numbers in a literal shape, each raised to `least` if it is lower or unknown."""
        return tuple(max(length or 0, least) for length in listed_shape(self._origins, node) or ())

    def _length(self, node: ast.expr) -> float:
        """Return the length of one axis, or 1 if that is unknown."""
        return max(value_of(self._origins, node) or 0, 1)
