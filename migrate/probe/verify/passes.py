"""The passes that sample a pipeline. Each runs a copy of it with some kinds of chance taken out.

pinned    no shuffle, one thread, random ops seeded by their order of creation
ordered   the same with random ops frozen; `again` repeats it, and `serial` drains a join branch by branch
shuffled  random ops frozen, shuffles at work
levels    like `ordered`, frozen at other points of the ops' ranges
mirrored  like `levels`, with one op at the opposite end of its range
varied    like `pinned`, with other seeds on each side
live      as written; `timed` is the same with the accelerator in use
heads     like `ordered`, on the first lines of each text file
device    like `ordered`, with the program's device scopes and a consumer on the accelerator
"""

from __future__ import absolute_import

import contextlib
import os
import random
import time
from functools import partial

import numpy as np
from tensorflow.python.ops import script_ops

from . import gpus, graph_edits
from .eager.loop import Loop
from .isolated_run import SERIAL, THREADS, TURNS, Replica
from .recording import Recording
from .synthetic.redirect import HEAD_LINES, Heads, Substitutes

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

    from ..graph.graphdef import Graph
    from ..journal import Journal
    from ..pipeline import Pipeline
    from .synthetic.synthetic_files import SyntheticFiles

    Edits = list[Callable[[Graph], None]]
    Rule = Callable[[Recording], "str | None"]

MOST_ROWS = 10000
MOST_SECONDS = 5.0
FEWEST_BATCHES = 8
BRIEF_SECONDS = 0.5
BRIEF_ROWS = 24
BRIEF_REPEAT_SECONDS = {"shuffled": 0.5, "varied": 4.0}
# A brief look waits no longer than this for a shuffle to fill.
BRIEF_FILL_SECONDS = 0.7
# How many batches of a pass are kept in full, space permitting.
WHOLE_BATCHES = {"pinned": MOST_ROWS, "ordered": MOST_ROWS, "device": MOST_ROWS, "levels": 4, "shuffled": 1}
MIDDLE = 0.5
LEVELS = (0.13, 0.37, 0.63, 0.87)
MOST_MIRRORED = 6


class Sampler(object):
    def __init__(self, pipeline, facts, number, job, journal, synthetic):
        # type: (Pipeline, dict[str, Any], int, dict[str, Any], Journal, SyntheticFiles | None) -> None
        self._pipeline = pipeline
        self._facts = facts
        self._number = number
        self._job = job
        self._journal = journal
        self._files = synthetic  # type: Substitutes | None
        self._random = bool(facts["draws"] or facts["python"])
        self._patience = job["patience"]  # type: float
        self._salt = 100 * (job["seed"] + 1)  # type: int
        self._told = 0.0
        # A proof of every pipeline takes a shorter look at each.
        self._is_brief = bool(job["entry"])
        self._seconds = BRIEF_SECONDS if self._is_brief else MOST_SECONDS
        # Whether the script chose cards among which the device to be tried is not.
        self.is_device_hidden = False
        self.streams = {}  # type: dict[str, list[str]]

    def sample_all(self, config):
        # type: (Any) -> None
        """`config` is that of the script's session."""
        device = self._job["device"]
        if device and device not in gpus.visible_kinds():
            self.is_device_hidden, device = True, None
        if self._job["depth"] == "short":
            self._sample_briefly(device, config)
            return
        if self._random:
            # This comes first because Python functions can hold state, which later passes have moved on.
            pinned = self._run(
                "pinned",
                self._seeded(1),
                self._until(rows=100 if self._is_brief else 300, batches=self._job["batches"]),
            )
            if pinned["end"] in ("error", "stalled") and not pinned["sizes"]:
                return
            # A loop or a filter may wait for a draw that a frozen op never gives.
            self._patience = min(self._patience, 10 + 10 * pinned["first_seconds"])
        ordered = self._run("ordered", self._frozen(MIDDLE), self._to_cover, level=MIDDLE)
        steps = len(ordered["sizes"])
        if steps and ordered["end"] != "stalled":
            self._beside(ordered)
            if device:
                rule = self._until(batches=min(steps, FEWEST_BATCHES))
                self._run("device", self._frozen(MIDDLE), rule, TURNS, MIDDLE, device, config)
        self._patience = self._job["patience"]
        if steps or self._random:
            self._sample_live(device, config)

    def _sample_briefly(self, device, config):
        # type: (str | None, Any) -> None
        """Take the few batches that follow a match of the graphs."""
        first = self._run("pinned" if self._random else "ordered", self._seeded(1), self._until())
        if not first["sizes"] or first["end"] == "stalled":
            return
        if self._random:
            self._patience = min(self._patience, 10 + 10 * first["first_seconds"])
            self._run("ordered", self._frozen(MIDDLE), self._until(), level=MIDDLE)
        if self._facts["python"]:
            self._run("again", self._frozen(MIDDLE), self._until(), level=MIDDLE)
        if device:
            self._run("device", self._frozen(MIDDLE), self._until(), TURNS, MIDDLE, device, config)
        self._patience = self._job["patience"]
        self._sample_live(device, config)

    def _sample_live(self, device, config):
        # type: (str | None, Any) -> None
        # Only a pipeline without chance can be compared live. For the others this pass just times them.
        is_telling = not (self._is_brief and (self._facts["shuffles"] or self._facts["draws"]))
        if is_telling:
            self._run("live", [], self._until(rows=100 if self._is_brief else 1000, seconds=0.5), THREADS)
            if device:
                self._run("timed", [], self._until(rows=1000, seconds=0.5), THREADS, config=config)

    def sample_use(self):
        # type: () -> None
        """A short look at a further use of a pipeline that was sampled before."""
        self._patience = min(self._patience, 20)
        self._run("ordered", self._frozen(MIDDLE), self._until(batches=FEWEST_BATCHES), level=MIDDLE)

    def _beside(self, ordered):
        # type: (dict[str, Any]) -> None
        """The passes that are read against the ordered one."""
        facts = self._facts
        steps, rows = len(ordered["sizes"]), sum(ordered["sizes"])
        covered = ordered["end"] in ("ended", "repeats")
        # Frozen ops repeat themselves, so a brief look spares this pass where no Python runs.
        if facts["python"] or (self._random and not self._is_brief):
            self._run(
                "again",
                self._frozen(MIDDLE),
                self._until(batches=min(steps, 3 if self._is_brief else FEWEST_BATCHES)),
                level=MIDDLE,
            )
        if not covered and not self._files and len(facts["files"]) > 1 and Heads.fits(self._pipeline.copy()):
            self._files = Heads(os.path.join(self._job["temporary"], "heads"))
            self._run("heads", self._frozen(MIDDLE), self._until(rows=3 * HEAD_LINES), level=MIDDLE)
            self._files = None
        if facts["joined"] and not facts["merges_batches"]:
            self._run(
                "serial", self._frozen(MIDDLE), self._to_cover if covered else self._until(), SERIAL, MIDDLE
            )
        if facts["shuffles"] and covered and self._can_fill(ordered):
            self._repeat(
                "shuffled", partial(self._shuffled, batch_size=ordered["sizes"][0]), max(1500, rows), MIDDLE
            )
        if self._random and (self._job["depth"] == "deep" or facts["joined"]):
            self._at_depth(ordered, covered)

    def _at_depth(self, ordered, covered):
        # type: (dict[str, Any], bool) -> None
        """The passes that compare random ops which draw other numbers."""
        facts, rows = self._facts, sum(ordered["sizes"])
        for level in LEVELS:
            rule = self._to_cover if covered else self._until(rows=min(rows, 500))
            self._run("levels", self._frozen(level), rule, level=level)
        for odd_one in range(len(facts["draws"]) if 1 < len(facts["draws"]) <= MOST_MIRRORED else 0):
            if self._job["side"] == "new":
                self._run("mirrored", self._frozen(LEVELS[0], odd_one), self._until(), level=LEVELS[0])
        wanted = 1000 if facts["draws_per_example"] else max(1000, 300 * ordered["sizes"][0])
        self._repeat("varied", lambda run: self._seeded(self._salt + run), wanted, None, rows)

    def _can_fill(self, ordered):
        # type: (dict[str, Any]) -> bool
        """A shuffle of 10,000 images would take minutes and gigabytes. The graph tells its size anyway."""
        pool = sum(each["pool"] or 0 for each in self._facts["shuffles"] if not each["whole"])
        rows = max(sum(ordered["sizes"][1:]), 1)
        return not self._is_brief or bool(pool * ordered["later_seconds"] / rows < BRIEF_FILL_SECONDS)

    def _repeat(self, name, edits_for, rows, level, rows_each=None):
        # type: (str, Callable[[int], Edits], int, float | None, int | None) -> None
        """Samples enough rows for statistics, in several sessions if the input is short."""
        deadline = time.time() + (BRIEF_REPEAT_SECONDS[name] if self._is_brief else 2 * MOST_SECONDS)
        for run in range(24):
            rule = self._until(rows=min(rows, rows_each or rows), batches=1, seconds=deadline - time.time())
            stream = self._run(name, edits_for(run), rule, level=level, salt=self._salt + run)
            rows -= sum(stream["sizes"])
            if stream["end"] not in ("ended", "cut") or rows <= 0 or time.time() > deadline:
                return

    def _to_cover(self, recording):
        # type: (Recording) -> str | None
        """Goes on until the input ends, or is endless and shows nothing new."""
        asked = self._job["batches"]
        if asked:
            spent = len(recording.sizes) >= asked
        else:
            spent = len(recording.sizes) >= self._fewest(recording) and (
                recording.rows >= MOST_ROWS or recording.seconds > self._seconds
            )
        quiet = recording.rows_since_new
        if spent:
            return (
                "repeats"
                if quiet >= max(2 * recording.distinct if self._is_brief else 32, recording.distinct)
                else "cut"
            )
        settled = quiet >= max(3 * recording.distinct, 200) // (2 if self._is_brief else 1) and len(
            recording.sizes
        ) >= self._fewest(recording)
        return "repeats" if settled and self._facts["endless"] and not asked else None

    def _until(self, rows=0, batches=None, seconds=None):
        # type: (int, int | None, float | None) -> Rule
        limit = self._seconds if seconds is None else seconds

        def rule(recording):
            # type: (Recording) -> str | None
            steps = len(recording.sizes)
            enough = recording.rows >= rows and steps >= (batches or self._fewest(recording))
            return (
                "cut" if enough or (steps >= self._fewest(recording) and recording.seconds > limit) else None
            )

        return rule

    def _fewest(self, recording):
        # type: (Recording) -> int
        # A join is compared in any order, which takes more examples.
        is_slow = recording.seconds > BRIEF_SECONDS and not self._facts["joined"]
        if self._is_brief and (recording.rows >= BRIEF_ROWS or is_slow):
            return 3
        return BRIEF_ROWS if self._is_brief and self._facts["joined"] else FEWEST_BATCHES

    def _seeded(self, salt):
        # type: (int) -> Edits
        return [graph_edits.serialize, graph_edits.pin_order, partial(graph_edits.seed_draws, salt=salt)]

    def _frozen(self, level, mirrored=None):
        # type: (float, int | None) -> Edits
        return [
            graph_edits.serialize,
            graph_edits.pin_order,
            partial(graph_edits.freeze_draws, point=level, mirrored=mirrored),
        ]

    def _shuffled(self, run, batch_size):
        # type: (int, int) -> Edits
        order = partial(
            graph_edits.seed_order,
            salt=7919 * (self._salt + run),
            own_salt=self._number,
            batch_size=batch_size,
        )
        return [graph_edits.serialize, order, partial(graph_edits.freeze_draws, point=MIDDLE)]

    def _run(self, name, edits, rule, drive=TURNS, level=None, device=None, config=None, salt=0):
        # type: (str, Edits, Rule, str, float | None, str | None, Any, int) -> dict[str, Any]
        graph = self._pipeline.copy()
        for edit in edits:
            edit(graph)
        graph_edits.place(graph, keep_scopes=config is not None)
        if self._files:
            self._files.redirect(graph)
        is_eager = self._pipeline.eager_spec is not None and config is None
        replica = (
            Loop(self._pipeline, graph) if is_eager else Replica(self._pipeline, graph, drive, device, config)
        )
        recording = self._recording(WHOLE_BATCHES.get(name, 0))

        def take(batch):
            # type: (list[list[Any]]) -> str | None
            recording.add(batch)
            return rule(recording)

        def tick():
            # type: () -> None
            if time.time() - self._told > 0.2:
                self._told = time.time()
                self._journal.tell(
                    "progress", pipeline=self._number, stage=name, batches=len(recording.sizes)
                )

        tick()
        with python_randomness(level, salt):
            stream = recording.result(*replica.sample(take, self._patience, tick))
        stream.update(placed=replica.placed, dropped=replica.dropped)
        if replica.remainder:
            remainder = self._recording(0)
            remainder.add(replica.remainder)
            stream["remainder"] = remainder.result("ended", None)
        self.streams.setdefault(name, []).append(self._journal.save(stream))
        return stream

    def _recording(self, whole_batches):
        # type: (int) -> Recording
        prefix = self._files.prefix if self._files else b""
        return Recording(
            self._pipeline.fields,
            self._facts["batched"],
            self._facts["padded"],
            whole_batches,
            prefix,
            self._is_brief,
            self._facts["batch_size"],
        )


@contextlib.contextmanager
def python_randomness(level, salt):
    # type: (float | None, int) -> Iterator[None]
    """Seeds what a `py_func` draws: once, or before every call when random ops are frozen at a level."""
    states = random.getstate(), np.random.get_state()
    original = script_ops.FuncRegistry.__call__

    def seed(value):
        # type: (int) -> None
        random.seed(value)
        np.random.seed(value)

    def frozen_call(*arguments):
        # type: (Any) -> Any
        seed(int(100 * (level or 0)))
        return original(*arguments)

    seed(salt)
    if level is not None:
        script_ops.FuncRegistry.__call__ = frozen_call
    try:
        yield
    finally:
        script_ops.FuncRegistry.__call__ = original
        random.setstate(states[0])
        np.random.set_state(states[1])
