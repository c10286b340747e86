"""What to verify: the target, the two versions of the code, and the limits."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from migrate.launch.target import Target
from migrate.model.findings import Change, ChangeKind
from migrate.sandbox.mirror import Overlay

DEVICES = ("cpu", "gpu", "all")
DEFAULT_TIMEOUT = 280.0
MOST_WORKERS = 16
# How much is sampled: a few batches, the passes that compare all of the data, or also those for random ops.
Depth = Literal["short", "full", "deep"]


@dataclass(frozen=True)
class Span:
    """A range of lines in a file."""

    path: Path
    first_line: int
    last_line: int
    # In a notebook, lines count within this cell.
    cell: int | None = None

    def holds(self, frames: Iterable[tuple[Path, int]]) -> bool:
        """Whether any of the frames lies within the span."""
        return any(path == self.path and self.first_line <= line <= self.last_line for path, line in frames)


@dataclass(frozen=True)
class ExpectedPipeline:
    """What the codemod says about one legacy pipeline. It labels results and never decides a comparison."""

    place: Span
    stages: tuple[Span, ...] = ()
    changes: tuple[Change, ...] = ()
    # Why the pipeline was left as it is, if it was.
    declined: str | None = None
    # Where it ends in other branches than that of `place`.
    branches: tuple[Span, ...] = ()

    def ends_at(self, frames: Collection[tuple[Path, int]]) -> bool:
        """Whether any of the frames lies in a call that ends the pipeline."""
        return any(span.holds(frames) for span in (self.place, *self.branches))

    @property
    def spans(self) -> tuple[Span, ...]:
        """The places of all the pipeline's legacy calls, with the last one first."""
        return self.place, *self.stages

    @property
    def new_signatures(self) -> set[tuple[Path, str]]:
        """The file and name of each function whose parameters or result the rewrite changes."""
        return {
            (change.place.path, change.name) for change in self.changes if change.kind is ChangeKind.SIGNATURE
        }


@dataclass(frozen=True)
class Request:
    """Everything that one run of `verify` is asked to do."""

    # None stands for every pipeline of the project.
    target: Target | None
    root: Path
    cwd: Path
    old: Overlay = field(default_factory=dict)
    new: Overlay = field(default_factory=dict)
    # None for a migration done by hand.
    claims: tuple[ExpectedPipeline, ...] | None = None
    # The old code's pipelines, for a run that must find its own way to them.
    pipelines: tuple[ExpectedPipeline, ...] = ()
    # What the user says that names hold in such a run, as Python text.
    values: Mapping[str, str] = field(default_factory=dict)
    # What `old` was made from, for the command that reproduces a difference.
    before: str | None = None
    arguments: tuple[str, ...] = ()
    python: str | None = None
    batches: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    # With no target, the seconds for all pipelines together. None is a default by their number.
    budget: float | None = None
    device: str = "all"
    synthetic: bool = False
    # Whether the result may hold pictures of the data.
    samples: bool = False
    # Where what the program writes is kept: paths from `cwd`, or remote prefixes.
    allow_write: tuple[str, ...] = ()
    # The options with which `new` was made, for the same command.
    vectorize: bool = False
    cache: bool = False
    cache_folder: str | None = None
    # Tests name "XLA_CPU" here, to run the device leg on a machine without a GPU.
    accelerator: str = "GPU"
    # Of the shuffles and draws in the samples. It is fixed, so that a rerun gives the same verdict; the
    # benchmark varies it to count false alarms.
    seed: int = 0
    # The new code is what `fix --tf2` writes, or like it: its input functions return datasets.
    tf2: bool = False
    distribute: bool = False
    # The interpreter of the new side, if that is another.
    new_python: str | None = None
    # Into how many shards each new dataset is to be split, if at all.
    workers: int | None = None

    @property
    def compares_datasets(self) -> bool:
        """Whether the new side is judged by its datasets. A script that still runs whole is not."""
        runs_whole = self.target and self.target.script and not (self.new_python or self.before)
        return self.tf2 and not runs_whole
