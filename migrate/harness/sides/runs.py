"""Runs either side of a request under the probe."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from migrate.harness.request import Request
from migrate.harness.samples.observations import Side, read_side
from migrate.launch.process import IMPORT_SECONDS, Event, Probe
from migrate.model.findings import UserError
from migrate.sandbox.client import View
from migrate.sandbox.protection import Protection

Progress = Callable[[str], None]
# After its latest new pipeline, the old script may run this long to reach another.
SCRIPT_SECONDS = 10


class Runs:
    def __init__(self, request: Request, probe: Probe, scratch: Path, progress: Progress) -> None:
        self._request = request
        self._probe = probe
        self._scratch = scratch
        self._progress = progress
        self._synthetic = tempfile.mkdtemp(prefix="synthetic-", dir=scratch) if request.synthetic else None
        # The accelerator's kind, if that leg is to run.
        self.device: str | None = None
        self.protection: Protection | None = None

    def survey(self) -> tuple[str, list[str]]:
        """TensorFlow's version, and the kinds of device that it sees."""
        self._progress("importing TensorFlow")
        transcript = self._probe.run({"task": "devices"}, IMPORT_SECONDS)
        if not transcript.events:
            raise UserError(f"TensorFlow cannot list its devices: {transcript.death or 'no answer'}")
        return transcript.events[0]["version"], transcript.events[0]["kinds"]

    def run(self, name: Literal["old", "new"], deep: bool, old: Side | None = None) -> Side:
        """With `old`, the script goes as far as it went there."""
        request = self._request
        overlay = request.old if name == "old" else request.new
        script = request.target.script
        entry = [(request.cwd / script).resolve()] if script else []
        view = View(request.root, request.cwd, overlay, {*request.old, *request.new, *entry})
        job = {
            "task": "watch",
            "side": name,
            "seed": 2 * request.seed + (name == "new"),
            "script": script,
            "module": request.target.module,
            "call": request.target.call,
            "arguments": request.arguments,
            "synthetic": self._synthetic,
            "batches": request.batches,
            "deep": deep,
            "device": self.device,
            "patience": request.timeout / 2,
            "start_runners": name == "old",
            "steps": old.steps if old and old.outcome == "stopped" else None,
            "seconds": SCRIPT_SECONDS * (4 if old else 1),
        }

        def listen(event: Event) -> None:
            if event["event"] == "progress":
                state = f"{event['batches']} batches" if event["batches"] else "waiting for the first batch"
                self._progress(
                    f"{name} code, pipeline {event['pipeline'] + 1}, {event['stage']} pass: {state}"
                )
            elif event["event"] == "tap":
                self._progress(f"{name} code: running on")

        self._progress(f"{name} code: starting {request.target.text}")
        transcript = self._probe.run(job, request.timeout, listen, view)
        self.protection = transcript.protection.joined(self.protection or transcript.protection)
        return read_side(transcript)
