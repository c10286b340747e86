"""What the proof knows about a value."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace


class NotProven(Exception):
    """The code stays per example."""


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
        return replace(self, is_static=True, sized=self.sized | self.whole)


@dataclass(frozen=True)
class Columns:
    """A list of any length whose items are all alike."""

    item: Rows


@dataclass(frozen=True)
class Plain:
    """The same for every example."""


PLAIN = Plain()
Value = Rows | Columns | Plain | tuple["Value", ...] | Mapping[object, "Value"]


def rows(value: Value) -> Rows:
    if not isinstance(value, Rows):
        raise NotProven
    return value


def computed(rank: int, *parts: Rows) -> Rows:
    decoded = frozenset(each for part in parts for each in part.decoded)
    sized = frozenset(each for part in parts for each in part.sized)
    return Rows(
        rank, is_static=not rank or all(each.is_static for each in parts), decoded=decoded, sized=sized
    )


def items_of(value: Value) -> list[Rows]:
    """The tensors of a flat list, tuple or dictionary."""
    if isinstance(value, Columns):
        return [value.item]
    if isinstance(value, Rows | Plain):
        raise NotProven
    return [rows(each) for each in (value if isinstance(value, tuple) else value.values())]


def require(condition: object) -> None:
    if not condition:
        raise NotProven
