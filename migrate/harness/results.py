"""What a verification found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Literal

from migrate.probe.protocol import StubCause
from migrate.sandbox.protection import Protection

Verdict = Literal["equivalent", "different", "undecided"]
Status = Literal["passed", "failed", "skipped"]
Evidence = Literal["exact", "statistical", "none"]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the weightiest verdict: "different", then "undecided", then "equivalent".

    With no verdict, return "undecided".
    """
    ranking: list[Verdict] = ["equivalent", "undecided", "different"]
    return max(verdicts, key=ranking.index, default="undecided")


class Cause(Enum):
    """Why something failed, where a later step depends on that."""

    # The probe finds these: see `StubCause`.
    MISSING_MODULE_CALLED = StubCause.MISSING_MODULE_CALLED
    MISSING_MODULE_AS_VALUE = StubCause.MISSING_MODULE_AS_VALUE
    MADE_UP_OBJECT_AS_VALUE = StubCause.MADE_UP_OBJECT_AS_VALUE
    MADE_UP_OBJECT_AS_TEXT = StubCause.MADE_UP_OBJECT_AS_TEXT
    ONLY_IN_TF1 = StubCause.ONLY_IN_TF1
    # A value differs, and the detail is that first difference.
    VALUE_DIFFERS = "value differs"
    # The probe could not copy or run the pipeline.
    CANNOT_SAMPLE = "cannot sample"
    # The new input code uses what its TensorFlow lacks.
    NOT_PORTED = "not ported"
    # The sides differ, but so do their versions, or what was skipped in them.
    UNEQUAL_CONDITIONS = "unequal conditions"


@dataclass(frozen=True)
class Reason:
    """What a message reports, in a form that code can act on. No code reads the message itself."""

    causes: frozenset[Cause] = frozenset()
    # What Python or TensorFlow said, as far as the message quotes it.
    error_text: str = ""
    # Whether the lines that the message names are those of the new code.
    is_of_new_code: bool = False

    def has(self, *causes: Cause) -> bool:
        """Whether any of these is among the causes."""
        return not self.causes.isdisjoint(causes)

    def plus(self, cause: Cause) -> "Reason":
        """Return the reason with one more cause."""
        return replace(self, causes=self.causes | {cause})

    def on_side(self, side: str) -> "Reason":
        """Return the reason as one that is about the "old" or the "new" code."""
        return replace(self, is_of_new_code=side == "new")


NO_REASON = Reason()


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
    """How fast a pipeline delivered in a short sample."""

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
    # The names of the values that the entry shows as its arguments.
    arguments: frozenset[str] = frozenset()


@dataclass(frozen=True)
class PipelineResult:
    """The verdict and the evidence for one place in the old code that builds a pipeline."""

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
    setup: SyntheticSetup | None = None
    # In a notebook, the line counts within this cell.
    cell: int | None = None
    # None is "could not tell".
    same_graph: bool | None = None
    graph_difference: GraphDifference | None = None
    # What `detail` reports.
    reason: Reason = NO_REASON


@dataclass(frozen=True)
class Unreached:
    """A place that builds a pipeline, and that the run did not get to."""

    path: Path
    line: int
    cell: int | None = None


@dataclass(frozen=True)
class Verification:
    """The result of one run of `verify`."""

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
    # What `detail` reports.
    reason: Reason = NO_REASON

    @property
    def versions(self) -> str:
        """The TensorFlow version of both sides as text, or "OLD to NEW" if they differ."""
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

    def __init__(self, detail: str, reason: Reason = NO_REASON) -> None:
        super().__init__(detail)
        self.reason = reason


class Different(CheckFailure):
    """The check has shown that the two sides differ."""

    verdict = "different"

    def __init__(
        self,
        detail: str,
        difference: Difference | None = None,
        by_chance: bool = False,
        reason: Reason = NO_REASON,
    ) -> None:
        super().__init__(detail, reason)
        self.difference = difference
        # Whether it rests on a statistical test.
        self.by_chance = by_chance


class DifferentEnd(Different):
    """One input ends where the other goes on."""


class Undecided(CheckFailure):
    """The check cannot tell whether the two sides differ."""

    verdict = "undecided"


class NeedsSample(Undecided):
    """The graphs do not settle it, or the short sample casts doubt, so the verdict takes the full passes."""


class Unexercised(Undecided):
    """The graphs differ, and nothing shows that the samples reached the difference."""


class NeedsDepth(Undecided):
    """Equal seeds gave other values, so the verdict takes the longer passes for random ops."""
