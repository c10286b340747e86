"""How a run was kept from real files, and what it tried to do to them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Mechanism = Literal["copy-on-write", "read-only", "none"]
# Strongest first.
MECHANISMS: tuple[Mechanism, ...] = ("copy-on-write", "read-only", "none")
Action = Literal["created", "changed", "deleted"]
SETTING = "TFDATA_MIGRATE_PROTECTION"


class Unavailable(Exception):
    """A mechanism does not work on this system. The message names the cause and its cure."""


@dataclass(frozen=True)
class Write:
    """A path that the program created, changed or deleted."""

    path: Path
    action: Action


@dataclass(frozen=True)
class RefusedWrite:
    """A write to remote storage, and the line of the user's code that asked for it."""

    url: str
    path: Path | None
    line: int | None


@dataclass(frozen=True)
class Protection:
    """The mechanism that protected a run, and what became of its writes."""

    mechanism: Mechanism
    discarded: tuple[Write, ...] = ()
    kept: tuple[Write, ...] = ()
    refused: tuple[RefusedWrite, ...] = ()
    # Changes in allowed places that were not kept, because keeping them could have lost a file.
    withheld: tuple[Write, ...] = ()
    # What the program tried that works outside the sandbox but not inside, as in "start ./tool".
    blocked: tuple[str, ...] = ()

    def joined(self, other: "Protection") -> "Protection":
        """Return the record of two runs together."""
        return Protection(
            max(self.mechanism, other.mechanism, key=MECHANISMS.index),
            tuple(dict.fromkeys(self.discarded + other.discarded)),
            tuple({write.path: write for write in other.kept + self.kept}.values()),
            tuple({write.url: write for write in other.refused + self.refused}.values()),
            tuple(dict.fromkeys(self.withheld + other.withheld)),
            tuple(dict.fromkeys(self.blocked + other.blocked)),
        )

    @property
    def interference(self) -> str | None:
        """Return a sentence on how the sandbox got in the program's way, or None if it did not."""
        return f"the sandbox did not let the program {self.blocked[0]}" if self.blocked else None
