"""Reads `names.toml`."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Twin:
    new: str
    first: str
    more: str
    example: str

    @property
    def keywords(self) -> dict[str, str]:
        """The new name of each that a call may have."""
        pairs = (each.partition(">") for each in f"{self.first} {self.more}".split())
        return {old: new or old for old, _, new in pairs}


@dataclass(frozen=True)
class Rebuilt:
    old: str
    takes: str
    new: str
    example: str
    defaults: Mapping[str, str] = field(default_factory=dict)
    # An argument that has to be a number above zero.
    positive: str = ""


@dataclass(frozen=True)
class Table:
    same: frozenset[str]
    alike: frozenset[str]
    unlike: frozenset[str]
    changed: frozenset[str]
    gone: frozenset[str]
    moved: Mapping[str, str]
    twins: Mapping[str, Twin]
    rebuilt: tuple[Rebuilt, ...]


@cache
def table() -> Table:
    found = tomllib.loads(files(__package__).joinpath("names.toml").read_text("utf-8"))
    return Table(
        **{each: frozenset(found[each].split()) for each in ("same", "alike", "unlike", "changed", "gone")},
        moved=found["moved"],
        twins={old: Twin(**each) for old, each in found["twins"].items()},
        rebuilt=tuple(Rebuilt(**each) for each in found["rebuilt"]),
    )


def prefix_in(names: Collection[str], name: str) -> str:
    """The entry that the dotted name is, or lies below."""
    parts = name.split(".")
    return next((each for n in range(len(parts), 0, -1) if (each := ".".join(parts[:n])) in names), "")
