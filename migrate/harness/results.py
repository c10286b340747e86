"""What a verification found."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Verdict = Literal["equivalent", "different", "undecided"]
Status = Literal["passed", "failed", "skipped"]
Evidence = Literal["exact", "statistical", "none"]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    ranking: list[Verdict] = ["equivalent", "undecided", "different"]
    return max(verdicts, key=ranking.index, default="undecided")


@dataclass(frozen=True)
class Difference:
    """The first place where the values part. Batches count from 1."""

    batch: int
    field: str
    old: str
    new: str


@dataclass(frozen=True)
class Speed:
    examples_per_second: float | None
    seconds_to_first_batch: float


@dataclass(frozen=True)
class PipelineResult:
    path: Path
    line: int
    verdict: Verdict
    detail: str
    evidence: Evidence = "none"
    batches: int = 0
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    difference: Difference | None = None
    old_speed: Speed | None = None
    new_speed: Speed | None = None


@dataclass(frozen=True)
class Unreached:
    path: Path
    line: int


@dataclass(frozen=True)
class Verification:
    verdict: Verdict
    # What concerns the target as a whole, such as a crash. Empty if the pipelines tell everything.
    detail: str = ""
    pipelines: tuple[PipelineResult, ...] = ()
    not_reached: tuple[Unreached, ...] = ()
    devices: dict[str, Status] = field(default_factory=lambda: {"cpu": "skipped", "gpu": "skipped"})
    # Why a device was skipped.
    device_notes: dict[str, str] = field(default_factory=dict)
    tensorflow: str | None = None
    reproduce: str | None = None


class Objection(Exception):
    """Raised by a check that cannot call a pipeline equivalent. The message says why."""

    verdict: Verdict


class Different(Objection):
    verdict = "different"

    def __init__(self, detail: str, difference: Difference | None = None, by_chance: bool = False) -> None:
        super().__init__(detail)
        self.difference = difference
        # Whether it rests on a statistical test.
        self.by_chance = by_chance


class DifferentEnd(Different):
    """One input ends where the other goes on."""


class Undecided(Objection):
    verdict = "undecided"


class NeedsDepth(Undecided):
    """Equal seeds gave other values, so the verdict takes the longer passes for random ops."""
