"""Runs either side of a request under the probe."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Literal

from migrate.harness.checks.targeted_data import Aim
from migrate.harness.request import DEFAULT_TIMEOUT, Depth, Request
from migrate.harness.samples import dataset_pairing
from migrate.harness.samples.observations import Runtime, Side
from migrate.harness.samples.transcript import read_runtime, read_side
from migrate.harness.sides.budget import Budget, OutOfTime
from migrate.launch.process import IMPORT_SECONDS, Event, Probe
from migrate.launch.spellings import tensorflow_names
from migrate.launch.target import Target
from migrate.model.findings import UserError
from migrate.probe.protocol import EntryPlan, EventKind, Job, Task
from migrate.sandbox.client import View
from migrate.sandbox.protection import Protection
from migrate.source import files

Progress = Callable[[str], None]
# After its latest new pipeline, the old script may run this long to reach another.
SCRIPT_SECONDS = 10
# On made-up data, a pipeline gets this long for a batch.
BRIEF_PATIENCE = 30
BRIEF_TIMEOUT = 90.0


class GpuFull(Exception):
    """A run found no room on the GPU, which says nothing about the code."""


class Runs:
    """The interpreters of one request, and the settings that all of its runs share."""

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
        self.fast_forwards = False
        # A short sample is enough after a match of the graphs, unless the user asks for a number of batches.
        self.first_depth: Depth = "full" if request.batches else "short"
        self._aim: Aim = {}
        self._subject = ""
        self._entry: EntryPlan | None = None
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
        """Ask each interpreter about its TensorFlow, and decide which sides run through `compat.v1`."""
        self._progress("importing TensorFlow")
        probes = set(self._probes.values())
        self.start()
        found = {probe: self._runtime(probe, is_compared=len(probes) > 1) for probe in probes}
        self.runtimes = {name: found[probe] for name, probe in self._probes.items()}
        if self.runtimes["old"].needs_compat:
            # New code that is meant for TensorFlow 2 must run there as it stands.
            is_ported = self._request.compares_datasets or self._request.new_python
            self.through_compat = ("old",) if is_ported else ("old", "new")

    def follow(self, first: "Runs") -> None:
        """Take over what other runs of the same request have found out."""
        self.runtimes, self.through_compat = first.runtimes, first.through_compat
        self.device, self.hides_gpus = first.device, first.hides_gpus

    def wait_until_ready(self, is_needless: Callable[[], bool]) -> bool:
        """Wait for the import of TensorFlow, and return whether it ended in time to be of use."""
        job = Job(task=Task.IMPORT, hides_gpus=True).as_dict()
        return not any(
            probe.run(job, IMPORT_SECONDS, is_cancelled=is_needless).timed_out
            for probe in set(self._probes.values())
        )

    def note_protection(self, protection: Protection) -> None:
        """Add what the sandbox did in one run to what it did in the earlier ones."""
        self.protection = protection.joined(self.protection or protection)

    @cached_property
    def _code(self) -> list[bytes]:
        """The old text of the files that concern the pipelines."""
        return pipeline_code(self._request)

    def _runtime(self, probe: Probe, is_compared: bool) -> Runtime:
        """Return an interpreter's versions and devices.

        If listing the GPUs kills it, hide them and try again.
        """
        job = Job(
            task=Task.SURVEY,
            hides_gpus=self.hides_gpus,
            tensorflow_names=tensorflow_names(self._code),
            tries_jpeg=is_compared,
        )
        transcript = probe.run(job.as_dict(), IMPORT_SECONDS)
        if transcript.events:
            return read_runtime(transcript.events[0])
        failure = f"TensorFlow cannot list its devices: {transcript.death or 'no answer'}"
        if self.hides_gpus:
            raise UserError(failure)
        self.hides_gpus, self.listing_failure = True, failure
        return self._runtime(probe, is_compared)

    @property
    def timeout(self) -> float:
        """The seconds that one run may take. Unless the user sets it, an entry gets less than a target."""
        is_brief = self._entry and self._request.timeout == DEFAULT_TIMEOUT
        return BRIEF_TIMEOUT if is_brief else self._request.timeout

    @property
    def has_entry(self) -> bool:
        """Whether the runs go through an entry that was found for them, in place of the user's target."""
        return self._entry is not None

    def announce(self, subject: str) -> None:
        """Name what the next runs are about, in the messages of progress."""
        self._subject = f"{subject}: "

    def enter(self, plan: EntryPlan) -> Side:
        """Run the old side from an entry, on fresh data. Later runs take the same way."""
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
        """Run one side under the probe, and return what that saw.

        With `old`, the script goes as far as it went there. A `worker` takes its share of each dataset.
        """
        if self.budget.is_spent():
            raise OutOfTime
        request = self._request
        target = Target(self._entry.path, self._entry.path) if self._entry else request.target
        assert target
        code = {*request.old, *request.new, target.file(request.cwd)}
        job = self._job(name, depth, target, old, worker).replace(
            preload=_slow_imports(code, self.runtimes.get(name))
        )
        view = View(request.root, request.cwd, request.old if name == "old" else request.new, code)

        def say(text: str) -> None:
            share = "" if worker is None else f", worker {worker + 1}"
            self._progress(f"{self.headline()}{self._subject}{name} code{share}{text}")

        def listen(event: Event) -> None:
            if event["event"] == EventKind.PROGRESS:
                state = f"{event['batches']} batches" if event["batches"] else "waiting for the first batch"
                say(f", pipeline {event['pipeline'] + 1}: {state}")
            elif event["event"] == EventKind.TAP:
                say(": running on")

        say(": looking for a way in" if self._entry and not old else f": starting {target.text}")
        transcript = self._probes[name].run(job.as_dict(), self.timeout, listen, view, self.budget.is_spent)
        self.note_protection(transcript.protection)
        if transcript.timed_out and self.budget.is_spent():
            raise OutOfTime
        side = read_side(transcript)
        if self.device and side.met_full_gpu:
            raise GpuFull
        return side

    def _job(self, name: str, depth: Depth, target: Target, old: Side | None, worker: int | None) -> Job:
        """Return the probe's job for one run. The arguments are those of `run`."""
        request, is_new = self._request, name == "new"
        job = Job(
            task=Task.WATCH,
            side=name,
            script=target.script,
            module=target.module,
            call=target.call,
            arguments=list(request.arguments),
            entry=self._entry,
            through_compat=name in self.through_compat,
            hides_gpus=self.hides_gpus,
            depth=depth,
            batches=request.batches,
            seed=2 * request.seed + (1 if is_new else 0),
            device=self.device,
            patience=min(request.timeout / 2, BRIEF_PATIENCE) if self._entry else request.timeout / 2,
            synthetic_folder=self._synthetic,
            aim=self._aim,
            script_seconds=SCRIPT_SECONDS,
            fast_forwards=self.fast_forwards,
            starts_runners=not is_new,
            tracks_returns=not is_new and request.compares_datasets,
            workers=request.workers or 0,
            worker_index=worker,
        )
        if old:
            job.script_seconds = 4 * SCRIPT_SECONDS
            job.most_steps = old.steps if old.outcome == "stopped" else None
            job.entry = job.entry and job.entry.replace(seconds=self.timeout)
        if old and is_new:
            job.entry = job.entry and _for_new_side(job.entry, old)
            # A tap without a summary may be fed by several threads, whose generators no sample may use up.
            job.records_generators = any(not tap.summary or tap.summary.fed for tap in old.taps)
            if request.compares_datasets or worker is not None:
                job.expected_datasets = _batched(old, request)
        return job


def pipeline_code(request: Request) -> list[bytes]:
    """Return the old text of the target, of the files that build pipelines, and of those that change."""
    pipelines = (*request.pipelines, *(request.claims or ()))
    paths = [request.target.file(request.cwd)] if request.target else []
    paths += [span.path for pipeline in pipelines if not pipeline.declined for span in pipeline.spans]
    distinct = dict.fromkeys([*paths, *request.new, *request.old])
    saved = {path: path.read_bytes() for path in distinct if path.is_file()}
    return [raw for path, raw in {**saved, **request.old}.items() if raw and path.suffix in files.SUFFIXES]


def _batched(old: Side, request: Request) -> list[bool]:
    """Return for each old pipeline that is to have a dataset whether it gives batches.

    The list is never empty.
    """
    return [
        bool(tap.summary and tap.summary.batched)
        for tap in dataset_pairing.expected_taps(old, request.claims)
    ] or [False]


def _for_new_side(plan: EntryPlan, old: Side) -> EntryPlan:
    """Return the plan under which the new side may skip what the old side skipped, and nothing else."""
    return plan.replace(
        pipeline_spans=None,
        essential_lines={},
        may_fail=list(old.entry.skipped),
        tensor_names=old.entry.tensor_names or plan.tensor_names,
        final_failure=old.entry.final_failure,
        early_reads=old.entry.early_reads,
    )


def _slow_imports(code: set[Path], runtime: Runtime | None) -> list[str]:
    """Return `tf.contrib` or its successor if the code uses it, to be imported once for all runs.

    It takes as long to import as all the rest.
    """
    uses_contrib = any(
        re.search(rb"\bcontrib\b|\bslim\b", path.read_bytes()) for path in code if path.is_file()
    )
    if not uses_contrib:
        return []
    return ["tf_slim"] if runtime and runtime.major > 1 else ["tensorflow.contrib"]
