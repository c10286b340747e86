"""What a verification found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from migrate.sandbox.protection import Protection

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
class GraphPart:
    """An op, a constant or a stage in words, with the file and the line that make it."""

    what: str
    place: tuple[Path, int] | None
    # In a notebook, the line counts within this cell.
    cell: int | None = None


@dataclass(frozen=True)
class GraphDifference:
    """The first place where the graphs part."""

    old: GraphPart
    new: GraphPart
    remark: str = ""


@dataclass(frozen=True)
class Speed:
    examples_per_second: float | None
    seconds_to_first_batch: float


@dataclass(frozen=True)
class Picture:
    """A small copy of one example's image: a byte for each of red, green and blue, row by row."""

    width: int
    height: int
    pixels: bytes


@dataclass(frozen=True)
class Gallery:
    """Examples of one image field, from the same batch of each side."""

    field: str
    batch: int
    # The position in the batch of the first picture, from 1.
    first: int
    # How chance was taken out.
    setting: str
    old: tuple[Picture, ...]
    new: tuple[Picture, ...]
    # For each pair, whether the values differ. The copies can hide that.
    differs: tuple[bool, ...]


@dataclass(frozen=True)
class SyntheticSetup:
    """How a pipeline was reached without the user's help."""

    # A script, or a function's call.
    entry: str
    # By name, as Python text.
    values: Mapping[str, str]
    # The statements that failed on both sides, none of which builds the pipeline.
    passed_over: tuple[str, ...] = ()
    # The rewritten lines that ran, in the new code.
    lines_run: frozenset[tuple[Path, int]] = frozenset()
    # A line for the settings that may settle an undecided pipeline.
    needs: str | None = None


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
    galleries: tuple[Gallery, ...] = ()
    # Whether queues were compared with tf.data. Like against like proves no migration.
    migrates: bool = False
    # The lines of the old code that were seen to build the pipeline.
    built_at: frozenset[tuple[Path, int]] = frozenset()
    staging: SyntheticSetup | None = None
    # In a notebook, the line counts within this cell.
    cell: int | None = None
    # None is "could not tell".
    same_graph: bool | None = None
    graph_difference: GraphDifference | None = None


@dataclass(frozen=True)
class Unreached:
    path: Path
    line: int
    cell: int | None = None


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
    # None if none of the user's code ran.
    protection: Protection | None = None
    # The version that ran the new code.
    new_tensorflow: str | None = None
    # The interpreter that was taken, and why, unless the user gave its path.
    interpreter: str | None = None
    # The sides, of "old" and "new", that ran on TensorFlow 2 with `compat.v1` in place of `tensorflow`.
    through_compat: tuple[str, ...] = ()

    @property
    def versions(self) -> str:
        sides = {"old": self.tensorflow, "new": self.new_tensorflow}
        names = [
            f"{version} through compat.v1" if side in self.through_compat else version
            for side, version in sides.items()
            if version
        ]
        return " to ".join(dict.fromkeys(names))


class CheckFailure(Exception):
    """Raised by a check that cannot call a pipeline equivalent. The message says why."""

    verdict: Verdict


class Different(CheckFailure):
    verdict = "different"

    def __init__(self, detail: str, difference: Difference | None = None, by_chance: bool = False) -> None:
        super().__init__(detail)
        self.difference = difference
        # Whether it rests on a statistical test.
        self.by_chance = by_chance


class DifferentEnd(Different):
    """One input ends where the other goes on."""


class Undecided(CheckFailure):
    verdict = "undecided"


class NeedsSample(Undecided):
    """The graphs do not settle it, or the short sample casts doubt, so the verdict takes the full passes."""


class Unexercised(Undecided):
    """The graphs differ, and nothing shows that the samples reached the difference."""


class NeedsDepth(Undecided):
    """Equal seeds gave other values, so the verdict takes the longer passes for random ops."""
