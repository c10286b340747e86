"""Changes to source text."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from migrate.model.findings import Change, PrintedStep


@dataclass(frozen=True, order=True)
class Edit:
    """Replaces `start:end` of a file's text, counted in characters with every line ending in a line feed."""

    path: Path
    start: int
    end: int
    text: str

    def overlaps(self, other: "Edit") -> bool:
        """Equal edits do not overlap: two change sets may ask for the same one."""
        return self != other and self.path == other.path and self.start < other.end and other.start < self.end

    def around(self, others: "Iterable[Edit]") -> "list[Edit]":
        """The same change, cut where others insert text, so that both can be applied."""
        inside = {each.start for each in others if self.start < each.start == each.end < self.end}
        cuts = [self.start, *sorted(inside), self.end]
        return [Edit(self.path, a, b, self.text if b == self.end else "") for a, b in pairwise(cuts)]


@dataclass(frozen=True)
class MadeIterator:
    """One that an edit makes, and what its text does not show."""

    path: Path
    # Of the code that it replaces.
    position: tuple[int, int]
    dataset: str
    is_tuple: bool
    # It serves code beside the pipeline, or its elements have a structure that only the program knows.
    is_aside: bool = False
    is_unknown: bool = False
    # It stands in a caller of the function that made the batches.
    is_callers: bool = False
    change_set: int = 0
    # How many fields an element has, if that is known.
    size: int | None = None


@dataclass(frozen=True)
class ChangeSet:
    """Edits that are applied whole or not at all."""

    edits: tuple[Edit, ...]
    changes: tuple[Change, ...]
    # For each pipeline of the cluster, what it has become.
    steps: tuple[tuple[PrintedStep, ...], ...]
    iterators: tuple[MadeIterator, ...] = ()
    # The queues were spelled with `compat.v1`.
    is_upgraded: bool = False
