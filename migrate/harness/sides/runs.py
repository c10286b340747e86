"""Runs either side of a request under the probe."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from migrate.harness.request import Request
from migrate.harness.samples.observations import Side, read_side
from migrate.launch.process import IMPORT_SECONDS, Event, Probe
from migrate.launch.target import Target
from migrate.model.findings import UserError
from migrate.sandbox.client import View
from migrate.sandbox.protection import Protection

Progress = Callable[[str], None]
# After its latest new pipeline, the old script may run this long to reach another.
SCRIPT_SECONDS = 10
# On made-up data, a pipeline gets this long for a batch.
BRIEF_PATIENCE = 30


class Runs:
    def __init__(self, request: Request, probe: Probe, scratch: Path, progress: Progress) -> None:
        self._request = request
        self._probe = probe
        self._scratch = scratch
        self._progress = progress
        self._synthetic = tempfile.mkdtemp(prefix="synthetic-", dir=scratch) if request.synthetic else None
        # The accelerator's kind, if that leg is to run.
        self.device: str | None = None
        # Whether scripts are hurried through their loops, to reach later pipelines.
        self.coast = False
        self._subject = ""
        self._entry: dict[str, Any] | None = None
        self.protection: Protection | None = None

    def survey(self) -> tuple[str, list[str]]:
        """TensorFlow's version, and the kinds of device that it sees."""
        self._progress("importing TensorFlow")
        transcript = self._probe.run({"task": "devices"}, IMPORT_SECONDS)
        if not transcript.events:
            raise UserError(f"TensorFlow cannot list its devices: {transcript.death or 'no answer'}")
        return transcript.events[0]["version"], transcript.events[0]["kinds"]

    def announce(self, subject: str) -> None:
        """Names what the next runs are about."""
        self._subject = f"{subject}: "

    def enter(self, plan: dict[str, Any]) -> Side:
        """Runs the old side from an entry, on fresh data. Later runs take the same way."""
        self._entry = plan
        if self._synthetic:
            shutil.rmtree(self._synthetic, ignore_errors=True)
            os.mkdir(self._synthetic)
        return self.run("old", deep=False)

    def run(self, name: Literal["old", "new"], deep: bool, old: Side | None = None) -> Side:
        """With `old`, the script goes as far as it went there."""
        request = self._request
        target = Target(self._entry["path"], self._entry["path"]) if self._entry else request.target
        assert target
        overlay = request.old if name == "old" else request.new
        code = {*request.old, *request.new, target.file(request.cwd)}
        job = {
            "task": "watch",
            "preload": _slow_imports(code),
            "side": name,
            "seed": 2 * request.seed + (name == "new"),
            "script": target.script,
            "module": target.module,
            "call": target.call,
            "entry": self._entry and self._entry | _following(name, old),
            "arguments": request.arguments,
            "synthetic": self._synthetic,
            "batches": request.batches,
            "deep": deep,
            "coast": self.coast,
            "device": self.device,
            "patience": min(request.timeout / 2, BRIEF_PATIENCE) if self._entry else request.timeout / 2,
            "start_runners": name == "old",
            "steps": old.steps if old and old.outcome == "stopped" else None,
            "seconds": SCRIPT_SECONDS * (4 if old else 1),
        }

        def say(text: str) -> None:
            self._progress(f"{self._subject}{name} code{text}")

        def listen(event: Event) -> None:
            if event["event"] == "progress":
                state = f"{event['batches']} batches" if event["batches"] else "waiting for the first batch"
                say(f", pipeline {event['pipeline'] + 1}, {event['stage']} pass: {state}")
            elif event["event"] == "tap":
                say(": running on")

        say(": looking for a way in" if self._entry and not old else f": starting {target.text}")
        transcript = self._probe.run(
            job, request.timeout, listen, View(request.root, request.cwd, overlay, code)
        )
        self.protection = transcript.protection.joined(self.protection or transcript.protection)
        return read_side(transcript)


def _following(name: str, old: Side | None) -> dict[str, Any]:
    """The new side is forgiven what the old one was, and nothing else."""
    if name == "old" or not old:
        return {"forgiven": None, "other_reads": 0}
    return {
        "wanted": None,
        "fixed": {},
        "forgiven": list(old.visit["forgiven"]),
        "names": old.visit["names"] or None,
        "halt": old.visit.get("halt"),
        "other_reads": old.visit["other_reads"],
    }


def _slow_imports(code: set[Path]) -> list[str]:
    """`tf.contrib` takes as long to import as all the rest, so not every run should."""
    uses_contrib = any(
        re.search(rb"\bcontrib\b|\bslim\b", path.read_bytes()) for path in code if path.is_file()
    )
    return ["tensorflow.contrib"] * uses_contrib
