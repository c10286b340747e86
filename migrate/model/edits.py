"""Changes to source text."""

from dataclasses import dataclass
from pathlib import Path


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


@dataclass(frozen=True)
class ChangeSet:
    """Edits that are applied whole or not at all."""

    edits: tuple[Edit, ...]
    changes: tuple[str, ...]
