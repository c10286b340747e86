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
        """Whether both change the same text. Equal edits do not count: two change sets may ask for one."""
        return self != other and self.path == other.path and self.start < other.end and other.start < self.end

    def around(self, others: "Iterable[Edit]") -> "list[Edit]":
        """Return the edit in pieces, cut where the others insert text, so that all can be applied."""
        inside = {other.start for other in others if self.start < other.start == other.end < self.end}
        cuts = [self.start, *sorted(inside), self.end]
        return [Edit(self.path, a, b, self.text if b == self.end else "") for a, b in pairwise(cuts)]


@dataclass(frozen=True)
class ChangeSet:
    """Edits that are applied whole or not at all."""

    edits: tuple[Edit, ...]
    changes: tuple[Change, ...]
    # For each pipeline of the cluster, what it has become.
    steps: tuple[tuple[PrintedStep, ...], ...]
