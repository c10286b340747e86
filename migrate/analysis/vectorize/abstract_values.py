"""The abstract values on which the interpreter runs per-example code."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace


class NotProven(Exception):
    """Raised where the proof fails. The code then stays per example."""


@dataclass(frozen=True)
class Rows:
    """A tensor of one example. On a batch it has one more axis, in front."""

    rank: int
    # It is a record, and all records are equally long.
    is_fixed: bool = False
    # The graph knows its shape.
    is_static: bool = True
    # `decode_raw` takes a batch only if its strings are equally long. These are the calls that lead here,
    # those whose every element is still here, and those whose length a later shape has shown to be fixed.
    decoded: frozenset[ast.Call] = frozenset()
    whole: frozenset[ast.Call] = frozenset()
    sized: frozenset[ast.Call] = frozenset()

    def with_size_known(self) -> "Rows":
        """Return the tensor after a shape has fixed its size, and with that its records' length."""
        return replace(self, is_static=True, sized=self.sized | self.whole)


@dataclass(frozen=True)
class Columns:
    """A list of any length whose items are all alike."""

    item: Rows


@dataclass(frozen=True)
class Record:
    """An object of a class without code. Its attributes other than these are the same for every example."""

    fields: Mapping[str, Rows]


@dataclass(frozen=True)
class Plain:
    """A value that is the same for every example."""


PLAIN = Plain()
Value = Rows | Columns | Record | Plain | tuple["Value", ...] | Mapping[object, "Value"]


def rows(value: Value) -> Rows:
    """Return the value if it is a tensor of the example, or raise NotProven."""
    if not isinstance(value, Rows):
        raise NotProven
    return value


def computed(rank: int, *parts: Rows) -> Rows:
    """Return a tensor of the given rank that is computed from the parts."""
    decoded = frozenset(call for part in parts for call in part.decoded)
    sized = frozenset(call for part in parts for call in part.sized)
    return Rows(
        rank, is_static=not rank or all(part.is_static for part in parts), decoded=decoded, sized=sized
    )


def tensors_of(value: Value) -> list[Rows]:
    """Return the tensors of a flat list, tuple or dictionary, or raise NotProven."""
    if isinstance(value, Columns):
        return [value.item]
    if isinstance(value, Rows | Record | Plain):
        raise NotProven
    return [rows(item) for item in (value if isinstance(value, tuple) else value.values())]


def require(condition: object) -> None:
    """Raise NotProven unless the condition holds."""
    if not condition:
        raise NotProven
