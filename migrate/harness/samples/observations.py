"""What the probe saw of one side, as typed data."""

import base64
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from migrate.harness.results import NO_REASON, Cause, Reason
from migrate.probe.protocol import EntryReport, Pass

Array = NDArray[Any]
Frame = tuple[Path, int]
# How TensorFlow, the driver and NVIDIA's libraries report a card that has no room.
_GPU_FULL = re.compile(
    r"^ResourceExhaustedError.*(GPU|OOM)|CUDA_ERROR_OUT_OF_MEMORY|(?i:cuda.*out of memory)"
    r"|_STATUS_ALLOC_FAILED|Failed to create session|Dst tensor is not initialized|Blas \w+ launch failed"
    r"|Failed to get convolution algorithm"
)


@dataclass(frozen=True)
class Runtime:
    """An interpreter's versions and devices."""

    version: str
    # The kinds of device that it sees.
    kinds: list[str]
    python: int
    jpeg: str | None
    has_cuda: bool
    # Whether the old code uses names that this TensorFlow has only under `compat.v1`.
    needs_compat: bool = False

    @property
    def major(self) -> int:
        """TensorFlow's major version."""
        return int(self.version.partition(".")[0])


@dataclass(frozen=True)
class ProgramError:
    """An error that the user's program or one of its pipelines raised."""

    type: str
    message: str
    frames: tuple[Frame, ...] = ()
    causes: frozenset[Cause] = frozenset()

    @staticmethod
    def from_dict(described: dict[str, Any]) -> "ProgramError":
        """Build the error from what `describe` in `probe/journal.py` made of it."""
        frames, causes = as_frames(described.get("frames", [])), map(Cause, described.get("causes", ()))
        return ProgramError(described["type"], described["message"], frames, frozenset(causes))

    @property
    def reason(self) -> Reason:
        """The reason of a message that quotes this error."""
        return Reason(self.causes, str(self))

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type

    @property
    def is_gpu_full(self) -> bool:
        """Whether the error says that a GPU has run out of memory."""
        return bool(_GPU_FULL.search(str(self)))

    def where(self, folder: Path) -> str:
        """Return " at FILE:LINE" for the innermost line of the user's code, if any, relative to a folder."""
        return "".join(f" at {os.path.relpath(path, folder)}:{line}" for path, line in self.frames[-1:])


@dataclass(frozen=True)
class Field:
    """A tensor that was sampled at a tap."""

    # "raw" is an output of the tap; "used" is what the script makes of those before the model.
    role: Literal["raw", "used"]
    label: str
    dtype: str
    shape: list[int | None] | None
    sparse: bool
    needed: bool
    # For a raw field, the types of the ops that the script applies to it.
    later_ops: list[str]
    # The functions that return it, each with its position in the result. An attribute's is negative.
    returned_by: list[tuple[str, int]]


def indices_with_role(fields: Sequence[Field], role: str) -> list[int]:
    """Return the positions of the "raw" or of the "used" fields."""
    return [at for at, field in enumerate(fields) if field.role == role]


@dataclass(frozen=True)
class Shuffle:
    """A step that reorders files, examples or batches."""

    level: Literal["files", "examples", "batches"]
    # How many items it chooses from, at the least. None if the graph does not tell.
    pool: int | None
    # How many it may hold.
    room: int | None
    # Whether it covers all of its source, gives a new order in each epoch, and mixes one epoch with the next.
    whole: bool
    fresh: bool
    spans_epochs: bool
    seed: list[int | None] | None


@dataclass(frozen=True)
class GraphSummary:
    """What a pipeline does, by its graph. `probe/graph/graph_summary.py` works it out."""

    # Whether it reads through queues, gives batches, and pads them.
    queues: bool
    batched: bool
    padded: bool
    # Set only where a map behind the batcher may hide the size.
    batch_size: int | None
    # Whether it has these ops, whose results depend on TensorFlow's version.
    jpeg: bool
    standardizes_integers: bool
    # None if the graph does not tell.
    endless: bool | None
    epochs: int | None
    # Whether several enqueue ops fill one queue, and whether each of them first waits for a whole batch.
    joined: bool
    merges_batches: bool
    joined_readers: int
    interleaved: bool
    # The most threads that run one enqueue op.
    threads: int
    shuffles: list[Shuffle]
    # The most orders that meet in one example. With more than one, its fields are paired by chance.
    orders: int
    # Whether a parallel stage may reorder examples.
    sloppy: bool
    # The kinds of the random ops that change values, the seeds among them, and which ops share a seed.
    draws: list[str]
    draw_seeds: list[str]
    seed_groups: list[int]
    # For each random choice, the chance of its rarer outcome.
    branch_probabilities: list[float]
    # Whether ops that share a seed run in parallel, a cache replays draws, and each example has its own.
    parallel_seeds: bool
    cached_draws: bool
    draws_per_example: bool
    # Whether it calls Python, and whether in parallel.
    python: bool
    parallel_python: bool
    # For each queue that Python fills: how its recording ends, and its length. See `feed_replay.py`.
    fed: list[tuple[str, int]]
    # Whether a generator has drawn random numbers.
    feeder_draws: bool
    # The steps that may leave examples out, such as "Take".
    dropping_steps: list[str]
    # The files that the graph names, each with how often.
    files: dict[str, int]
    # What is odd about a file that a record dataset would read otherwise than this pipeline's reader.
    odd_file: str | None
    # The length and a digest of each large array.
    tables: list[tuple[int, str]]

    @property
    def random(self) -> bool:
        """Whether its values may depend on chance."""
        return bool(self.draws) or self.python

    @property
    def shares_seeds(self) -> bool:
        """Whether two of its random ops have one seed."""
        return len(set(self.seed_groups)) < len(self.seed_groups)


@dataclass(frozen=True)
class Batches:
    """The batches of one pass. Lists that go by field follow `Tap.fields`."""

    # "repeats": endless, and all of it was seen. "cut": the pass had enough.
    end: Literal["ended", "repeats", "cut", "stalled", "error"]
    error: ProgramError | None
    sizes: list[int]
    # The first batches in full: batch, field, part (a sparse field has three).
    values: list[list[list[Array]]]
    # For each field: whether it has a row for each example, and each example's exact key and rough sketch.
    by_row: list[bool]
    keys: list[Array]
    sketches: list[Array]
    first_seconds: float
    later_seconds: float
    placed: list[str] = field(default_factory=list)
    # At the end of a queue: how many examples were too few for a batch, and a batch that holds them.
    dropped: int | None = None
    remainder: "Batches | None" = None

    @property
    def rows(self) -> int:
        """How many examples the pass holds."""
        return sum(self.sizes)

    @property
    def covered(self) -> bool:
        """Whether the pass has seen all of the data."""
        return self.end in ("ended", "repeats")

    def batch_of(self, row: int) -> int:
        """Return the index of the batch that holds an example."""
        return int(np.searchsorted(np.cumsum(self.sizes), row, side="right"))

    def select(self, fields: Sequence[int]) -> "Batches":
        """Return the pass with only the fields at these positions."""
        return replace(
            self,
            values=[[batch[index] for index in fields] for batch in self.values],
            by_row=[self.by_row[index] for index in fields],
            keys=[self.keys[index] for index in fields],
            sketches=[self.sketches[index] for index in fields],
            remainder=self.remainder and self.remainder.select(fields),
        )


@dataclass
class Tap:
    """One place where the script takes batches from a pipeline."""

    number: int
    frames: tuple[Frame, ...]
    fields: list[Field]
    # The types of the ops between the raw fields and the used ones.
    later_ops: list[str]
    step: int
    stages: frozenset[Frame] = frozenset()
    # Taps that one run reads first form a group, in which `rank` orders them by consumer.
    group: int = 0
    rank: int = 0
    # Equal for taps on one queue or iterator.
    source: int = 0
    graph: int = 0
    reached: Literal["run", "returned", "built"] = "run"
    summary: GraphSummary | None = None
    # Why it could not be sampled, and the error behind that, if any.
    problem: str | None = None
    error: ProgramError | None = None
    # Of the dictionaries in which the script takes the batch.
    keys: list[str] = field(default_factory=list)
    synthetic: list[str] = field(default_factory=list)
    pass_files: dict[str, list[str]] = field(default_factory=dict)
    # Later runs that take something else from the same pipeline.
    uses: list["Tap"] = field(default_factory=list)
    # Orders the pipelines by when they were built.
    created: list[int] = field(default_factory=list)
    # The functions that were running when the old code built it, and when the new code took its dataset.
    built_within: list[str] = field(default_factory=list)
    taken_within: list[str] | None = None
    # What one worker of several got: see `probe/verify/sharding.py`.
    worker_epochs: dict[str, Any] = field(default_factory=dict)
    # Whether the script's own choice of cards left out the device to be tried.
    hides_device: bool = False
    # What became of the script's own reads.
    failed: ProgramError | None = None
    unstarted: bool = False
    # Each time that its iterator was initialized again: the steps before, and whether the input had ended.
    rewinds: list[tuple[int, bool]] = field(default_factory=list)
    # How often the script read it to its end, and whether the script itself then ended.
    ends: int = 0
    is_final: bool = False
    # The file that holds its graph: see `harness/graphs/exported.py`.
    exported: str | None = None
    # What its cache will hold: see `probe/verify/cache_size.py`.
    cache_size: dict[str, int] | None = None

    @property
    def problem_reason(self) -> Reason:
        """The reason of a message that quotes `problem`."""
        return self.error.reason if self.error else NO_REASON

    @cached_property
    def passes(self) -> dict[str, list[Batches]]:
        """For each kind of pass, the batches of each of its runs.

        They are read from their files on first use.
        """
        return {
            name: [_read_batches(json.loads(Path(path).read_text())) for path in paths]
            for name, paths in self.pass_files.items()
        }


@dataclass(frozen=True)
class PortingGap:
    """A place where the new code does not run as it stands, on the way to its datasets."""

    # An import or another statement failed, or a name had to be taken from `compat.v1`.
    kind: Literal["import", "failed", "moved"]
    error: ProgramError
    # The functions that were running.
    within: list[str]


@dataclass(frozen=True)
class Side:
    """What one run of the old or the new code showed."""

    # "stopped": the probe had seen enough. "hung" and "died" come from outside the process.
    outcome: Literal["ended", "stopped", "crashed", "hung", "died"]
    taps: list[Tap]
    error: ProgramError | None = None
    steps: int = 0
    # For each graph, its summaries and the sizes of its collections.
    graphs: list[dict[str, Any]] = field(default_factory=list)
    # Replaced files that the program loaded from their real place all the same.
    escaped: list[str] = field(default_factory=list)
    # Where the script was when it was stopped.
    stack: tuple[Frame, ...] = ()
    # For a run that made up its way to a pipeline: what happened on that way.
    entry: EntryReport = field(default_factory=EntryReport)
    porting_gaps: tuple[PortingGap, ...] = ()

    @property
    def ran_out_of_time(self) -> bool:
        """Whether the script, or a pass over one of its pipelines, was given up because it took too long."""
        ends = (batches.end for tap in self.taps for runs in tap.passes.values() for batches in runs)
        is_slow = self.outcome == "hung" or bool(self.entry.slow_statement)
        return is_slow or "stalled" in ends

    @property
    def met_full_gpu(self) -> bool:
        """Whether the script or a pass on the GPU failed for lack of memory there."""
        failures = [self.error]
        for tap in self.taps:
            failures += [tap.failed, tap.error]
            for name in (Pass.ON_DEVICE, Pass.LIVE_ON_DEVICE):
                failures += [batches.error for batches in tap.passes.get(name, ())]
        return any(failure.is_gpu_full for failure in failures if failure)


def as_frames(frames: Iterable[Sequence[Any]]) -> tuple[Frame, ...]:
    """Return the probe's pairs of a file name and a line as frames."""
    return tuple((Path(path), line) for path, line in frames)


def _read_batches(data: dict[str, Any]) -> Batches:
    """Return a pass from the data that `probe/verify/recording.py` has saved."""
    data["remainder"] = _read_batches(data["remainder"]) if "remainder" in data else None
    data["error"] = data["error"] and ProgramError.from_dict(data["error"])
    data["values"] = [[[_array(part) for part in parts] for parts in batch] for batch in data["values"]]
    for name in ("keys", "sketches"):
        data[name] = [_array(encoded) for encoded in data[name]]
    return Batches(**data)


def _array(encoded: dict[str, Any]) -> Array:
    """Decode an array that the probe has encoded for JSON."""
    if encoded["dtype"] == "bytes":
        return np.array([item.encode("latin-1") for item in encoded["data"]], object).reshape(
            encoded["shape"]
        )
    return np.frombuffer(base64.b64decode(encoded["data"]), encoded["dtype"]).reshape(encoded["shape"])
