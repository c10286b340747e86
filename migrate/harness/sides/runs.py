"""Runs either side of a request under the probe."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from migrate.harness.checks.targeted_data import Aim
from migrate.harness.request import DEFAULT_TIMEOUT, Depth, Request
from migrate.harness.samples import dataset_pairing
from migrate.harness.samples.observations import Runtime, Side, read_side
from migrate.harness.sides.budget import Budget, OutOfTime
from migrate.harness.sides.outline import pipeline_code
from migrate.launch.process import IMPORT_SECONDS, Event, Probe
from migrate.launch.spellings import tensorflow_names
from migrate.launch.target import Target
from migrate.model.findings import UserError
from migrate.sandbox.client import View
from migrate.sandbox.protection import Protection

Progress = Callable[[str], None]
# After its latest new pipeline, the old script may run this long to reach another.
SCRIPT_SECONDS = 10
# On made-up data, a pipeline gets this long for a batch.
BRIEF_PATIENCE = 30
BRIEF_TIMEOUT = 90.0


class GpuFull(Exception):
    """A run found no room on the GPU, which says nothing about the code."""


class Runs:
    def __init__(
        self,
        request: Request,
        probe: Probe,
        scratch: Path,
        progress: Progress,
        new_probe: Probe | None = None,
    ) -> None:
        self._request = request
        self._probes = {"old": probe, "new": new_probe or probe}
        self.runtimes: dict[str, Runtime] = {}
        self._scratch = scratch
        self._progress = progress
        self._synthetic = tempfile.mkdtemp(prefix="synthetic-", dir=scratch) if request.synthetic else None
        # The accelerator's kind, if that leg is to run.
        self.device: str | None = None
        self.hides_gpus = request.device == "cpu"
        # How TensorFlow died when it looked for GPUs, if it did.
        self.listing_failure: str | None = None
        # Whether scripts are hurried through their loops, to reach later pipelines.
        self.coast = False
        # A short sample is enough after a match of the graphs, unless the user asks for a number of batches.
        self.first_depth: Depth = "full" if request.batches else "short"
        self._aim: Aim = {}
        self._subject = ""
        self._entry: dict[str, Any] | None = None
        self.protection: Protection | None = None
        self.budget = Budget()
        # Gives what stands before each message of progress.
        self.headline: Callable[[], str] = lambda: ""
        # The sides that run on TensorFlow 2 with `compat.v1` in place of `tensorflow`.
        self.through_compat: tuple[str, ...] = ()

    def start(self) -> None:
        """Begin to import TensorFlow."""
        for probe in self._probes.values():
            probe.start()

    def survey(self) -> None:
        """Asks each interpreter about its TensorFlow."""
        self._progress("importing TensorFlow")
        probes = set(self._probes.values())
        self.start()
        found = {probe: self._runtime(probe, is_compared=len(probes) > 1) for probe in probes}
        self.runtimes = {name: found[probe] for name, probe in self._probes.items()}
        if self.runtimes["old"].needs_compat:
            # New code that is meant for TensorFlow 2 must run there as it stands.
            is_ported = self._request.hands_over or self._request.new_python
            self.through_compat = ("old",) if is_ported else ("old", "new")

    def follow(self, first: "Runs") -> None:
        """Take over what other runs of the same request have found out."""
        self.runtimes, self.through_compat = first.runtimes, first.through_compat
        self.device, self.hides_gpus = first.device, first.hides_gpus

    def wait_until_ready(self, is_needless: Callable[[], bool]) -> bool:
        """Wait for the import of TensorFlow, and return whether it ended in time to be of use."""
        job = {"task": "import", "hides_gpus": True}
        return not any(
            probe.run(job, IMPORT_SECONDS, is_cancelled=is_needless).timed_out
            for probe in set(self._probes.values())
        )

    def note_protection(self, protection: Protection) -> None:
        self.protection = protection.joined(self.protection or protection)

    @cached_property
    def _code(self) -> list[bytes]:
        return pipeline_code(self._request)

    def _runtime(self, probe: Probe, is_compared: bool) -> Runtime:
        job = {
            "task": "devices",
            "jpeg": is_compared,
            "hides_gpus": self.hides_gpus,
            "names": tensorflow_names(self._code),
        }
        transcript = probe.run(job, IMPORT_SECONDS)
        if transcript.events:
            told = transcript.events[0]
            return Runtime(
                told["version"],
                told["kinds"],
                told["python"],
                told["jpeg"],
                told["has_cuda"],
                told["needs_compat"],
            )
        failure = f"TensorFlow cannot list its devices: {transcript.death or 'no answer'}"
        if self.hides_gpus:
            raise UserError(failure)
        self.hides_gpus, self.listing_failure = True, failure
        return self._runtime(probe, is_compared)

    @property
    def timeout(self) -> float:
        """A project has many pipelines, so unless the user says otherwise each gets less than a script."""
        is_brief = self._entry and self._request.timeout == DEFAULT_TIMEOUT
        return BRIEF_TIMEOUT if is_brief else self._request.timeout

    def announce(self, subject: str) -> None:
        """Names what the next runs are about."""
        self._subject = f"{subject}: "

    def enter(self, plan: dict[str, Any]) -> Side:
        """Runs the old side from an entry, on fresh data. Later runs take the same way."""
        self._entry = plan
        self.aim({})
        return self.run("old", self.first_depth)

    def aim(self, aim: Aim) -> None:
        """Have the next run of the old side make up fresh data, with these choices."""
        self._aim = aim
        if self._synthetic:
            shutil.rmtree(self._synthetic, ignore_errors=True)
            os.mkdir(self._synthetic)

    def run(
        self, name: Literal["old", "new"], depth: Depth, old: Side | None = None, worker: int | None = None
    ) -> Side:
        """With `old`, the script goes as far as it went there. A `worker` takes its share of each dataset."""
        if self.budget.is_spent():
            raise OutOfTime
        request = self._request
        hands_over = name == "new" and (request.hands_over or worker is not None)
        target = Target(self._entry["path"], self._entry["path"]) if self._entry else request.target
        assert target
        overlay = request.old if name == "old" else request.new
        code = {*request.old, *request.new, target.file(request.cwd)}
        job = {
            "task": "watch",
            "preload": _slow_imports(code, self.runtimes.get(name)),
            "through_compat": name in self.through_compat,
            "side": name,
            "seed": 2 * request.seed + (name == "new"),
            "script": target.script,
            "module": target.module,
            "call": target.call,
            "entry": self._entry
            and self._entry | _following(name, old) | ({"seconds": self.timeout} if old else {}),
            "arguments": request.arguments,
            "synthetic": self._synthetic,
            "batches": request.batches,
            "depth": depth,
            "aim": self._aim,
            "coast": self.coast,
            "device": self.device,
            "hides_gpus": self.hides_gpus,
            "patience": min(request.timeout / 2, BRIEF_PATIENCE) if self._entry else request.timeout / 2,
            "start_runners": name == "old",
            "steps": old.steps if old and old.outcome == "stopped" else None,
            "tapes": name == "new" and old and any(tap.facts and tap.facts.fed for tap in old.taps),
            "exits": name == "old" and request.hands_over,
            "datasets": _batched(old, request) if old and hands_over else None,
            "workers": None if worker is None else [request.workers, worker],
            "seconds": SCRIPT_SECONDS * (4 if old else 1),
        }

        def say(text: str) -> None:
            share = "" if worker is None else f", worker {worker + 1}"
            self._progress(f"{self.headline()}{self._subject}{name} code{share}{text}")

        def listen(event: Event) -> None:
            if event["event"] == "progress":
                state = f"{event['batches']} batches" if event["batches"] else "waiting for the first batch"
                say(f", pipeline {event['pipeline'] + 1}: {state}")
            elif event["event"] == "tap":
                say(": running on")

        say(": looking for a way in" if self._entry and not old else f": starting {target.text}")
        transcript = self._probes[name].run(
            job, self.timeout, listen, View(request.root, request.cwd, overlay, code), self.budget.is_spent
        )
        self.note_protection(transcript.protection)
        if transcript.timed_out and self.budget.is_spent():
            raise OutOfTime
        side = read_side(transcript)
        if self.device and side.met_full_gpu:
            raise GpuFull
        return side


def _batched(old: Side, request: Request) -> list[bool]:
    return [
        bool(tap.facts and tap.facts.batched) for tap in dataset_pairing.expected(old, request.claims)
    ] or [False]


def _following(name: str, old: Side | None) -> dict[str, Any]:
    """The new side is forgiven what the old one was, and nothing else."""
    if name == "old" or not old:
        return {"forgiven": None, "other_reads": 0}
    return {
        "wanted": None,
        "fixed": {},
        "forgiven": list(old.visit["forgiven"]),
        **({"names": old.visit["names"]} if old.visit["names"] else {}),
        "halt": old.visit.get("halt"),
        "other_reads": old.visit["other_reads"],
    }


def _slow_imports(code: set[Path], runtime: Runtime | None) -> list[str]:
    """`tf.contrib` takes as long to import as all the rest, so not every run should."""
    uses_contrib = any(
        re.search(rb"\bcontrib\b|\bslim\b", path.read_bytes()) for path in code if path.is_file()
    )
    if not uses_contrib:
        return []
    return ["tf_slim"] if runtime and runtime.major > 1 else ["tensorflow.contrib"]
