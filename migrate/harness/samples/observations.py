"""What the probe saw of one side, as typed data."""

import base64
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from migrate.launch.process import Event
from migrate.launch.process import Transcript

Array = NDArray[Any]
Frame = tuple[Path, int]
# How TensorFlow, the driver and NVIDIA's libraries report a card that has no room.
_GPU_FULL = re.compile(
    r"^ResourceExhaustedError.*(GPU|OOM)|CUDA_ERROR_OUT_OF_MEMORY|(?i:cuda.*out of memory)|_STATUS_ALLOC_FAILED"
    r"|Failed to create session|Dst tensor is not initialized|Blas \w+ launch failed"
    r"|Failed to get convolution algorithm"
)


@dataclass(frozen=True)
class Runtime:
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
        return int(self.version.partition(".")[0])


@dataclass(frozen=True)
class Failure:
    type: str
    message: str
    frames: tuple[Frame, ...] = ()

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type

    @property
    def is_gpu_full(self) -> bool:
        return bool(_GPU_FULL.search(str(self)))

    def where(self, folder: Path) -> str:
        return "".join(f" at {os.path.relpath(path, folder)}:{line}" for path, line in self.frames[-1:])


@dataclass(frozen=True)
class Field:
    # "raw" is an output of the tap; "used" is what the script makes of those before the model.
    role: Literal["raw", "used"]
    label: str
    dtype: str
    shape: list[int | None] | None
    sparse: bool
    needed: bool
    # For a raw field, the types of the ops that the script applies to it.
    tail: list[str]
    # The functions that give it back, each with its position in the result. An attribute's is negative.
    exits: list[tuple[str, int]]


@dataclass(frozen=True)
class Shuffle:
    level: Literal["files", "examples", "batches"]
    # How many items it chooses from, at the least. None if the graph does not tell.
    pool: int | None
    # How many it may hold.
    room: int | None
    whole: bool
    fresh: bool
    spans_epochs: bool
    seed: list[int | None] | None


@dataclass(frozen=True)
class Facts:
    """See `probe/graph/graph_summary.py`."""

    queues: bool
    batched: bool
    batch_size: int | None
    jpeg: bool
    standardizes_integers: bool
    padded: bool
    endless: bool | None
    epochs: int | None
    joined: bool
    merges_batches: bool
    interleaved: bool
    joined_readers: int
    threads: int
    shuffles: list[Shuffle]
    orders: int
    draws: list[str]
    chances: list[float]
    draw_seeds: list[str]
    seed_groups: list[int]
    parallel_seeds: bool
    parallel_python: bool
    cached_draws: bool
    draws_per_example: bool
    sloppy: bool
    python: bool
    # For each queue that Python fills: how its tape ends, and how long it is. See `probe/verify/feed_replay.py`.
    fed: list[tuple[str, int]]
    feeder_draws: bool
    sieves: list[str]
    files: dict[str, int]
    # What is odd about a file that a record dataset would read otherwise than this pipeline's reader.
    odd_file: str | None
    tables: list[tuple[int, str]]

    @property
    def random(self) -> bool:
        return bool(self.draws) or self.python

    @property
    def shares_seeds(self) -> bool:
        return len(set(self.seed_groups)) < len(self.seed_groups)


@dataclass(frozen=True)
class Stream:
    """The batches of one pass. Lists that go by field follow `Tap.fields`."""

    # "repeats": endless, and all of it was seen. "cut": the pass had enough.
    end: Literal["ended", "repeats", "cut", "stalled", "error"]
    error: Failure | None
    sizes: list[int]
    # The first batches in full: batch, field, part (a sparse field has three).
    values: list[list[list[Array]]]
    by_row: list[bool]
    keys: list[Array]
    sketches: list[Array]
    first_seconds: float
    later_seconds: float
    placed: list[str] = field(default_factory=list)
    # At the end of a queue: how many examples were too few for a batch, and a batch that holds them.
    dropped: int | None = None
    remainder: "Stream | None" = None

    @property
    def rows(self) -> int:
        return sum(self.sizes)

    @property
    def covered(self) -> bool:
        return self.end in ("ended", "repeats")

    def batch_of(self, row: int) -> int:
        return int(np.searchsorted(np.cumsum(self.sizes), row, side="right"))

    def select(self, fields: Sequence[int]) -> "Stream":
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
    tail: list[str]
    step: int
    stages: frozenset[Frame] = frozenset()
    # Taps that one run reads first form a group, in which `rank` orders them by consumer.
    group: int = 0
    rank: int = 0
    # Equal for taps on one queue or iterator.
    source: int = 0
    graph: int = 0
    reached: Literal["run", "returned", "built"] = "run"
    queue: bool = False
    facts: Facts | None = None
    problem: str | None = None
    # Of the dictionaries in which the script takes the batch.
    keys: list[str] = field(default_factory=list)
    synthetic: list[str] = field(default_factory=list)
    stream_files: dict[str, list[str]] = field(default_factory=dict)
    # Later runs that take something else from the same pipeline.
    uses: list["Tap"] = field(default_factory=list)
    # Orders the pipelines by when they were built.
    created: list[int] = field(default_factory=list)
    # The functions that were running when the old code built it, and when the new code took its dataset.
    calls: list[str] = field(default_factory=list)
    reader: list[str] | None = None
    # What one worker of several got: see `probe/verify/sharding.py`.
    spread: dict[str, Any] = field(default_factory=dict)
    # Whether the script's own choice of cards left out the device to be tried.
    hides_device: bool = False
    # What became of the script's own reads.
    failed: Failure | None = None
    unstarted: bool = False
    # For each time that its iterator was initialized again: the steps before, and whether the input had ended.
    rewinds: list[tuple[int, bool]] = field(default_factory=list)
    # How often the script read it to its end, and whether the script itself then ended.
    ends: int = 0
    is_final: bool = False
    # The file that holds its graph: see `harness/graphs/exported.py`.
    exported: str | None = None

    @cached_property
    def streams(self) -> dict[str, list[Stream]]:
        return {
            name: [_stream(json.loads(Path(path).read_text())) for path in paths]
            for name, paths in self.stream_files.items()
        }


@dataclass(frozen=True)
class Lack:
    """A place where the new code does not run as it stands, on the way to its datasets."""

    kind: Literal["import", "failed", "lent"]
    error: Failure
    # The functions that were running.
    calls: list[str]


@dataclass(frozen=True)
class Side:
    # "stopped": the probe had seen enough. "hung" and "died" come from outside the process.
    outcome: Literal["ended", "stopped", "crashed", "hung", "died"]
    taps: list[Tap]
    error: Failure | None = None
    steps: int = 0
    # For each graph, its summaries and the sizes of its collections.
    graphs: list[dict[str, Any]] = field(default_factory=list)
    # Replaced files that the program loaded from their real place all the same.
    escaped: list[str] = field(default_factory=list)
    # Where the script was when it was stopped.
    stack: tuple[Frame, ...] = ()
    # For a run that made up its way to a pipeline: see `probe/verify/entry/entry_run.py`.
    visit: dict[str, Any] = field(default_factory=dict)
    lacks: tuple[Lack, ...] = ()

    @property
    def ran_out_of_time(self) -> bool:
        """Whether the script, or a pass over one of its pipelines, was given up because it took too long."""
        passes = (stream for tap in self.taps for streams in tap.streams.values() for stream in streams)
        is_slow = self.outcome == "hung" or bool(self.visit.get("slow"))
        return is_slow or any(stream.end == "stalled" for stream in passes)

    @property
    def met_full_gpu(self) -> bool:
        """Whether the script or a pass on the GPU failed for lack of memory there."""
        failures = [self.error]
        for tap in self.taps:
            failures += [tap.failed, Failure(tap.problem or "", "")]
            failures += [stream.error for name in ("device", "timed") for stream in tap.streams.get(name, ())]
        return any(failure.is_gpu_full for failure in failures if failure)


def read_side(transcript: Transcript) -> Side:
    taps: dict[int, Tap] = {}
    for event in transcript.events:
        match event["event"]:
            case "tap":
                taps[event["pipeline"]] = _tap(event)
            case "use":
                taps[event["pipeline"]].uses.append(_tap(event))
            case "failed":
                taps[event["pipeline"]].failed = _failure(event["error"])
            case "unstarted":
                taps[event["pipeline"]].unstarted = True
            case "rewound":
                taps[event["pipeline"]].rewinds.append((event["steps"], event["ended"]))
            case "exhausted":
                taps[event["pipeline"]].ends += 1
            case "end":
                error = _failure(event["error"])
                for tap in taps.values():
                    tap.is_final = event["outcome"] == "ended"
                return Side(
                    event["outcome"],
                    [*taps.values()],
                    error,
                    event["steps"],
                    event["graphs"],
                    event["escaped"],
                    _frames(event.get("stack", [])),
                    event["visit"] or {},
                    tuple(map(_lack, event.get("lacks", ()))),
                )
    if transcript.timed_out:
        return Side("hung", [*taps.values()])
    if transcript.death:
        return Side("died", [*taps.values()], Failure(transcript.death, ""))
    # The script left through os._exit(0).
    return Side("ended", [*taps.values()])


def _frames(frames: list[list[Any]]) -> tuple[Frame, ...]:
    return tuple((Path(path), line) for path, line in frames)


def _failure(error: Event | None) -> Failure | None:
    return Failure(error["type"], error["message"], _frames(error.get("frames", []))) if error else None


def _lack(lack: Event) -> Lack:
    error = _failure(lack["error"])
    assert error
    return Lack(lack["kind"], error, lack["calls"])


def _tap(event: Event) -> Tap:
    plain = (
        "tail", "step", "group", "rank", "source", "graph", "reached", "queue", "problem", "synthetic", "keys",
        "created", "calls", "reader", "spread", "hides_device", "exported",
    )  # fmt: skip
    return Tap(
        number=event["pipeline"],
        frames=_frames(event["frames"]),
        fields=[Field(**each) for each in event["fields"]],
        stages=frozenset(_frames(event.get("stages", []))),
        facts=_facts(event["facts"]) if "facts" in event else None,
        stream_files=event.get("streams", {}),
        **{name: event[name] for name in plain if name in event},
    )


def _facts(facts: Event) -> Facts:
    shuffles = [Shuffle(**each) for each in facts["shuffles"]]
    tables = [tuple(each) for each in facts["tables"]]
    return Facts(**{**facts, "shuffles": shuffles, "files": dict(facts["files"]), "tables": tables})


def _stream(data: Event) -> Stream:
    data["remainder"] = _stream(data["remainder"]) if "remainder" in data else None
    data["error"] = _failure(data["error"])
    data["values"] = [[[_array(part) for part in parts] for parts in batch] for batch in data["values"]]
    for name in ("keys", "sketches"):
        data[name] = [_array(each) for each in data[name]]
    return Stream(**data)


def _array(encoded: Event) -> Array:
    if encoded["dtype"] == "bytes":
        return np.array([item.encode("latin-1") for item in encoded["data"]], object).reshape(
            encoded["shape"]
        )
    return np.frombuffer(base64.b64decode(encoded["data"]), encoded["dtype"]).reshape(encoded["shape"])
