"""How a run was kept from real files, and what it tried to do to them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Mechanism = Literal["copy-on-write", "read-only", "none"]
# Strongest first.
MECHANISMS: tuple[Mechanism, ...] = ("copy-on-write", "read-only", "none")
Action = Literal["created", "changed", "deleted"]

AT_RISK = (
    "real files are at risk: this system cannot stop your program from changing or deleting them. "
    "Only new files near the project are kept apart. Press Ctrl-C unless you have a backup."
)


@dataclass(frozen=True)
class Write:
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
    mechanism: Mechanism
    discarded: tuple[Write, ...] = ()
    kept: tuple[Write, ...] = ()
    refused: tuple[RefusedWrite, ...] = ()

    def joined(self, other: "Protection") -> "Protection":
        """Of two runs together."""
        return Protection(
            max(self.mechanism, other.mechanism, key=MECHANISMS.index),
            tuple(dict.fromkeys(self.discarded + other.discarded)),
            tuple({each.path: each for each in other.kept + self.kept}.values()),
            tuple({each.url: each for each in other.refused + self.refused}.values()),
        )
