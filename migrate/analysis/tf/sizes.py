"""How much memory a tensor takes at the least. What cannot be followed counts as one byte."""

import ast
import math
import re
from typing import NamedTuple

from migrate.analysis.tf.numbers import value_of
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
_FURTHEST = 30


class _Size(NamedTuple):
    shape: tuple[float, ...] = ()
    # Bytes for each value.
    width: int = 1

    @property
    def total(self) -> float:
        return math.prod(self.shape) * self.width


def least_bytes(origins: Origins, tensor: ast.expr) -> float:
    """Return a lower bound for the tensor's size in bytes."""
    return _Sizes(origins).of(tensor).total


class _Sizes:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._known: dict[Value, _Size] = {}

    def of(self, node: ast.expr) -> _Size:
        values = self._origins.of(node)
        for value in values:
            if value not in self._known:
                self._known[value] = _Size()  # A loop leads back here.
                self._known[value] = self._made(value) if len(self._known) < _FURTHEST else _Size()
        return min((self._known[value] for value in values), key=lambda e: (e.total, e), default=_Size())

    def _made(self, value: Value) -> _Size:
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
        match [*self._origins.with_mutations(node)] if node else None:
            case [ast.List(elts=items) | ast.Tuple(elts=items)]:
                return tuple(self._length(item, least) for item in items)
        return ()

    def _length(self, node: ast.expr, least: int = 1) -> float:
        return max(value_of(self._origins, node) or 0, least)
