"""Runs the passes that sample a pipeline. `Pass` in `protocol.py` says what each one is."""

from __future__ import absolute_import

import contextlib
import os
import random
import time
from functools import partial

import numpy as np
from tensorflow.python.ops import script_ops

from ..protocol import EventKind, Pass
from . import gpus, graph_edits
from .eager.loop import EagerRun
from .isolated_run import SERIAL, THREADS, TURNS, IsolatedRun
from .recording import Recording
from .synthetic.redirect import HEAD_LINES, FileHeads, FileRedirect

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

    from ..graph.graphdef import Graph
    from ..journal import Journal
    from ..pipeline import Pipeline
    from ..protocol import Job
    from .synthetic.synthetic_files import SyntheticFiles

    Edits = list[Callable[[Graph], None]]
    StopRule = Callable[[Recording], "str | None"]

MOST_ROWS = 10000
MOST_SECONDS = 5.0
FEWEST_BATCHES = 8
BRIEF_SECONDS = 0.5
BRIEF_ROWS = 24
BRIEF_REPEAT_SECONDS = {Pass.SHUFFLED: 0.5, Pass.RESEEDED: 4.0}
# A run with no target waits no longer than this for a shuffle to fill.
BRIEF_FILL_SECONDS = 0.7
# How many batches of each pass are kept in full, space permitting.
WHOLE_BATCHES = {
    Pass.SEEDED: MOST_ROWS,
    Pass.FROZEN: MOST_ROWS,
    Pass.ON_DEVICE: MOST_ROWS,
    Pass.FROZEN_AT_POINTS: 4,
    Pass.SHUFFLED: 1,
}
# The points of their ranges at which random ops are frozen.
MIDDLE = 0.5
POINTS = (0.13, 0.37, 0.63, 0.87)
MOST_FLIPPED = 6


class PassRunner(object):
    """Chooses and runs the passes for one pipeline, and saves the batches of each."""

    def __init__(self, pipeline, summary, number, job, journal, synthetic):
        # type: (Pipeline, dict[str, Any], int, Job, Journal, SyntheticFiles | None) -> None
        self._pipeline = pipeline
        self._summary = summary
        self._number = number
        self._job = job
        self._journal = journal
        self._files = synthetic  # type: FileRedirect | None
        self._is_random = bool(summary["draws"] or summary["python"])
        self._patience = job.patience
        self._salt = 100 * (job.seed + 1)
        self._last_progress = 0.0
        # A run with no target has many pipelines, and takes a shorter look at each.
        self._is_brief = bool(job.entry)
        self._seconds = BRIEF_SECONDS if self._is_brief else MOST_SECONDS
        # Whether the script chose cards among which the device to be tried is not.
        self.is_device_hidden = False
        # For each pass, the files that hold the batches of its runs.
        self.pass_files = {}  # type: dict[str, list[str]]

    def sample_all(self, config):
        # type: (Any) -> None
        """Run the passes that the job's depth asks for. `config` is that of the script's session."""
        device = self._job.device
        if device and device not in gpus.visible_kinds():
            self.is_device_hidden, device = True, None
        if self._job.depth == "short":
            self._sample_short(device, config)
            return
        if self._is_random:
            # This comes first because Python functions can hold state, which later passes have moved on.
            seeded = self._run_pass(
                Pass.SEEDED,
                self._seeded_edits(1),
                self._until(rows=100 if self._is_brief else 300, batches=self._job.batches),
            )
            if seeded["end"] in ("error", "stalled") and not seeded["sizes"]:
                return
            # A loop or a filter may wait for a draw that a frozen op never gives.
            self._patience = min(self._patience, 10 + 10 * seeded["first_seconds"])
        frozen = self._run_pass(Pass.FROZEN, self._frozen_edits(MIDDLE), self._until_covered, point=MIDDLE)
        steps = len(frozen["sizes"])
        if steps and frozen["end"] != "stalled":
            self._sample_further(frozen)
            if device:
                rule = self._until(batches=min(steps, FEWEST_BATCHES))
                self._run_pass(
                    Pass.ON_DEVICE, self._frozen_edits(MIDDLE), rule, TURNS, MIDDLE, device, config
                )
        self._patience = self._job.patience
        if steps or self._is_random:
            self._sample_live(device, config)

    def _sample_short(self, device, config):
        # type: (str | None, Any) -> None
        """Take the few batches that follow a match of the graphs."""
        first = self._run_pass(
            Pass.SEEDED if self._is_random else Pass.FROZEN, self._seeded_edits(1), self._until()
        )
        if not first["sizes"] or first["end"] == "stalled":
            return
        if self._is_random:
            self._patience = min(self._patience, 10 + 10 * first["first_seconds"])
            self._run_pass(Pass.FROZEN, self._frozen_edits(MIDDLE), self._until(), point=MIDDLE)
        if self._summary["python"]:
            self._run_pass(Pass.FROZEN_AGAIN, self._frozen_edits(MIDDLE), self._until(), point=MIDDLE)
        if device:
            self._run_pass(
                Pass.ON_DEVICE, self._frozen_edits(MIDDLE), self._until(), TURNS, MIDDLE, device, config
            )
        self._patience = self._job.patience
        self._sample_live(device, config)

    def _sample_live(self, device, config):
        # type: (str | None, Any) -> None
        """Sample the pipeline as it is written, with and without the accelerator."""
        # Only a pipeline without chance can be compared live. For the others this pass just times them.
        is_telling = not (self._is_brief and (self._summary["shuffles"] or self._summary["draws"]))
        if is_telling:
            self._run_pass(
                Pass.LIVE, [], self._until(rows=100 if self._is_brief else 1000, seconds=0.5), THREADS
            )
            if device:
                self._run_pass(
                    Pass.LIVE_ON_DEVICE, [], self._until(rows=1000, seconds=0.5), THREADS, config=config
                )

    def sample_use(self):
        # type: () -> None
        """Take a few frozen batches for a later use of a pipeline that was sampled before."""
        self._patience = min(self._patience, 20)
        self._run_pass(
            Pass.FROZEN, self._frozen_edits(MIDDLE), self._until(batches=FEWEST_BATCHES), point=MIDDLE
        )

    def _sample_further(self, frozen):
        # type: (dict[str, Any]) -> None
        """Run those further passes that apply, whose batches are read against the frozen pass."""
        summary = self._summary
        steps, rows = len(frozen["sizes"]), sum(frozen["sizes"])
        covered = frozen["end"] in ("ended", "repeats")
        # Frozen ops repeat themselves, so a run with no target spares this pass where no Python runs.
        if summary["python"] or (self._is_random and not self._is_brief):
            self._run_pass(
                Pass.FROZEN_AGAIN,
                self._frozen_edits(MIDDLE),
                self._until(batches=min(steps, 3 if self._is_brief else FEWEST_BATCHES)),
                point=MIDDLE,
            )
        if (
            not covered
            and not self._files
            and len(summary["files"]) > 1
            and FileHeads.fits(self._pipeline.copy())
        ):
            self._files = FileHeads(os.path.join(self._job.temporary, "heads"))
            self._run_pass(
                Pass.FILE_BOUNDARIES,
                self._frozen_edits(MIDDLE),
                self._until(rows=3 * HEAD_LINES),
                point=MIDDLE,
            )
            self._files = None
        if summary["joined"] and not summary["merges_batches"]:
            self._run_pass(
                Pass.BRANCH_BY_BRANCH,
                self._frozen_edits(MIDDLE),
                self._until_covered if covered else self._until(),
                SERIAL,
                MIDDLE,
            )
        if summary["shuffles"] and covered and self._can_fill(frozen):
            self._repeat(
                Pass.SHUFFLED,
                partial(self._shuffled_edits, batch_size=frozen["sizes"][0]),
                max(1500, rows),
                MIDDLE,
            )
        if self._is_random and (self._job.depth == "deep" or summary["joined"]):
            self._sample_random_ops(frozen, covered)

    def _sample_random_ops(self, frozen, covered):
        # type: (dict[str, Any], bool) -> None
        """Run the passes that can compare random ops which draw other numbers on the two sides."""
        summary, rows = self._summary, sum(frozen["sizes"])
        for point in POINTS:
            rule = self._until_covered if covered else self._until(rows=min(rows, 500))
            self._run_pass(Pass.FROZEN_AT_POINTS, self._frozen_edits(point), rule, point=point)
        for flipped in range(len(summary["draws"]) if 1 < len(summary["draws"]) <= MOST_FLIPPED else 0):
            if self._job.side == "new":
                self._run_pass(
                    Pass.ONE_OP_FLIPPED,
                    self._frozen_edits(POINTS[0], flipped),
                    self._until(),
                    point=POINTS[0],
                )
        wanted = 1000 if summary["draws_per_example"] else max(1000, 300 * frozen["sizes"][0])
        self._repeat(Pass.RESEEDED, lambda run: self._seeded_edits(self._salt + run), wanted, None, rows)

    def _can_fill(self, frozen):
        # type: (dict[str, Any]) -> bool
        """Whether there is time to fill the shuffle buffers.

        One of 10,000 images would take minutes and gigabytes.
        """
        pool = sum(shuffle["pool"] or 0 for shuffle in self._summary["shuffles"] if not shuffle["whole"])
        rows = max(sum(frozen["sizes"][1:]), 1)
        return not self._is_brief or bool(pool * frozen["later_seconds"] / rows < BRIEF_FILL_SECONDS)

    def _repeat(self, name, edits_for, rows, point, rows_per_run=None):
        # type: (str, Callable[[int], Edits], int, float | None, int | None) -> None
        """Run a pass until it has enough rows for statistics, in several sessions if the input is short."""
        deadline = time.time() + (BRIEF_REPEAT_SECONDS[name] if self._is_brief else 2 * MOST_SECONDS)
        for run in range(24):
            rule = self._until(
                rows=min(rows, rows_per_run or rows), batches=1, seconds=deadline - time.time()
            )
            result = self._run_pass(name, edits_for(run), rule, point=point, salt=self._salt + run)
            rows -= sum(result["sizes"])
            if result["end"] not in ("ended", "cut") or rows <= 0 or time.time() > deadline:
                return

    def _until_covered(self, recording):
        # type: (Recording) -> str | None
        """Return how the pass ends, or None to go on: until the time is up, or endless input shows nothing
        new.
        """
        asked, distinct, quiet = self._job.batches, recording.distinct, recording.rows_since_new
        has_fewest = len(recording.sizes) >= self._fewest_batches(recording)
        if asked:
            is_spent = len(recording.sizes) >= asked
        else:
            is_spent = has_fewest and (recording.rows >= MOST_ROWS or recording.seconds > self._seconds)
        if is_spent:
            return "repeats" if quiet >= max(2 * distinct if self._is_brief else 32, distinct) else "cut"
        is_settled = has_fewest and quiet >= max(3 * distinct, 200) // (2 if self._is_brief else 1)
        return "repeats" if is_settled and self._summary["endless"] and not asked else None

    def _until(self, rows=0, batches=None, seconds=None):
        # type: (int, int | None, float | None) -> StopRule
        """Return a stop rule that ends a pass after so many rows and batches, or when its time is up."""
        limit = self._seconds if seconds is None else seconds

        def rule(recording):
            # type: (Recording) -> str | None
            steps = len(recording.sizes)
            enough = recording.rows >= rows and steps >= (batches or self._fewest_batches(recording))
            return (
                "cut"
                if enough or (steps >= self._fewest_batches(recording) and recording.seconds > limit)
                else None
            )

        return rule

    def _fewest_batches(self, recording):
        # type: (Recording) -> int
        """Return how many batches a pass takes at the least, however slow they are."""
        # A join is compared in any order, which takes more examples.
        is_slow = recording.seconds > BRIEF_SECONDS and not self._summary["joined"]
        if self._is_brief and (recording.rows >= BRIEF_ROWS or is_slow):
            return 3
        return BRIEF_ROWS if self._is_brief and self._summary["joined"] else FEWEST_BATCHES

    def _seeded_edits(self, salt):
        # type: (int) -> Edits
        """Return the edits for one thread, no shuffle, and seeded random ops."""
        return [graph_edits.serialize, graph_edits.pin_order, partial(graph_edits.seed_draws, salt=salt)]

    def _frozen_edits(self, point, flipped=None):
        # type: (float, int | None) -> Edits
        """Return the edits for one thread, no shuffle, and random ops frozen at a point."""
        return [
            graph_edits.serialize,
            graph_edits.pin_order,
            partial(graph_edits.freeze_draws, point=point, flipped=flipped),
        ]

    def _shuffled_edits(self, run, batch_size):
        # type: (int, int) -> Edits
        """Return the edits for one thread, seeded shuffles, and frozen random ops."""
        order = partial(
            graph_edits.seed_order,
            salt=7919 * (self._salt + run),
            own_salt=self._number,
            batch_size=batch_size,
        )
        return [graph_edits.serialize, order, partial(graph_edits.freeze_draws, point=MIDDLE)]

    def _run_pass(self, name, edits, rule, drive=TURNS, point=None, device=None, config=None, salt=0):
        # type: (str, Edits, StopRule, str, float | None, str | None, Any, int) -> dict[str, Any]
        """Sample an edited copy of the pipeline until the rule ends it. Save the result, and return it."""
        graph = self._pipeline.copy()
        for edit in edits:
            edit(graph)
        graph_edits.place(graph, keep_scopes=config is not None)
        if self._files:
            self._files.redirect(graph)
        is_eager = self._pipeline.eager_spec is not None and config is None
        copy = (
            EagerRun(self._pipeline, graph)
            if is_eager
            else IsolatedRun(self._pipeline, graph, drive, device, config)
        )
        recording = self._recording(WHOLE_BATCHES.get(name, 0))

        def take(batch):
            # type: (list[list[Any]]) -> str | None
            recording.add(batch)
            return rule(recording)

        def tick():
            # type: () -> None
            if time.time() - self._last_progress > 0.2:
                self._last_progress = time.time()
                self._journal.tell(EventKind.PROGRESS, pipeline=self._number, batches=len(recording.sizes))

        tick()
        with python_randomness(point, salt):
            result = recording.result(*copy.sample(take, self._patience, tick))
        result.update(placed=copy.placed, dropped=copy.dropped)
        if copy.remainder:
            remainder = self._recording(0)
            remainder.add(copy.remainder)
            result["remainder"] = remainder.result("ended", None)
        self.pass_files.setdefault(name, []).append(self._journal.save(result))
        return result

    def _recording(self, whole_batches):
        # type: (int) -> Recording
        """Return an empty recording that keeps so many batches in full."""
        prefix = self._files.prefix if self._files else b""
        return Recording(
            self._pipeline.fields,
            self._summary["batched"],
            self._summary["padded"],
            whole_batches,
            prefix,
            self._is_brief,
            self._summary["batch_size"],
        )


@contextlib.contextmanager
def python_randomness(point, salt):
    # type: (float | None, int) -> Iterator[None]
    """Within this context, seed what a `py_func` draws: once, or before every call if ops are frozen at a
    point.
    """
    states = random.getstate(), np.random.get_state()
    original = script_ops.FuncRegistry.__call__

    def seed(value):
        # type: (int) -> None
        random.seed(value)
        np.random.seed(value)

    def frozen_call(*arguments):
        # type: (Any) -> Any
        seed(int(100 * (point or 0)))
        return original(*arguments)

    seed(salt)
    if point is not None:
        script_ops.FuncRegistry.__call__ = frozen_call
    try:
        yield
    finally:
        script_ops.FuncRegistry.__call__ = original
        random.setstate(states[0])
        np.random.set_state(states[1])
