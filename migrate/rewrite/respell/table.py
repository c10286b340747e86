"""Reads `names.toml`."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Twin:
    """A function of TensorFlow 2 that gives the same values for these arguments, under other names."""

    new: str
    first: str
    more: str
    example: str

    @property
    def keywords(self) -> dict[str, str]:
        """The new name of each keyword that a call may have."""
        pairs = (keyword.partition(">") for keyword in f"{self.first} {self.more}".split())
        return {old: new or old for old, _, new in pairs}


@dataclass(frozen=True)
class Rebuilt:
    """A call that is gone, and the code that gives the same values."""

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
    of_keras_2: frozenset[str]
    moved: Mapping[str, str]
    from_contrib: Mapping[str, str]
    twins: Mapping[str, Twin]
    rebuilt: tuple[Rebuilt, ...]


@cache
def table() -> Table:
    """Load the table of names."""
    found = tomllib.loads(files(__package__).joinpath("names.toml").read_text("utf-8"))
    return Table(
        **{
            key: frozenset(found[key].split())
            for key in ("same", "alike", "unlike", "changed", "gone", "of_keras_2")
        },
        moved=found["moved"],
        from_contrib=found["from_contrib"],
        twins={old: Twin(**twin) for old, twin in found["twins"].items()},
        rebuilt=tuple(Rebuilt(**entry) for entry in found["rebuilt"]),
    )


def prefix_in(names: Collection[str], name: str) -> str:
    """Return the entry that the dotted name is, or lies below; or ""."""
    parts = name.split(".")
    return next((prefix for n in range(len(parts), 0, -1) if (prefix := ".".join(parts[:n])) in names), "")
