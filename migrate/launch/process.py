"""Starts the probe in the project's interpreter, gives it jobs, and leaves no process behind."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from migrate.model.findings import UserError

Event = dict[str, Any]
BOOT = Path(__file__).parents[1] / "probe" / "boot.py"
# Importing TensorFlow is not the target's doing, so `--timeout` does not limit it.
IMPORT_SECONDS = 300


@dataclass(frozen=True)
class Transcript:
    events: list[Event]
    timed_out: bool
    # Set if the process died without a word, as from a signal.
    death: str | None


class Probe:
    """One import of TensorFlow serves every job."""

    def __init__(self, python: str | None, scratch: Path, cwd: Path, package: str = "verify") -> None:
        """`package` is the one whose probe does the jobs: "verify" or "doctor"."""
        found = shutil.which(os.path.expanduser(python)) if python else sys.executable
        if not found:
            raise UserError(f"--python: {python} is not an executable file or a command")
        self._python = os.path.abspath(found)
        self._scratch = scratch
        self._cwd = cwd
        self._package = package
        self._log = scratch / "probe.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._jobs = 0

    def run(self, job: dict[str, Any], timeout: float, listen: Callable[[Event], None]) -> Transcript:
        self._jobs += 1
        folder = self._scratch / f"job-{self._jobs}"
        folder.mkdir()
        (folder / "job.json").write_text(json.dumps({**job, "folder": str(folder)}))
        (folder / "events.jsonl").touch()
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):  # The missing reply tells of it below.
            process.stdin.write(json.dumps(str(folder / "job.json")).encode() + b"\n")
        deadline = time.monotonic() + timeout
        events: list[Event] = []
        reply = None
        with (folder / "events.jsonl").open("rb") as journal:
            while reply is None and time.monotonic() < deadline:
                if select.select([process.stdout], [], [], 0.1)[0]:
                    reply = process.stdout.readline()
                for event in _complete_lines(journal):
                    listen(event)
                    events.append(event)
        if reply is None:
            self.close()
            return Transcript(events, timed_out=True, death=None)
        if not reply.strip().isdigit():
            self.close()
            if self._jobs == 1:
                raise UserError(
                    f"{self._python} cannot import TensorFlow ({_last_line(self._log)}); "
                    "name the project's interpreter with --python"
                )
            return Transcript(events, timed_out=False, death="it killed its process group")
        return Transcript(events, timed_out=False, death=_death(int(reply), folder / "output.txt"))

    def _start(self) -> subprocess.Popen[bytes]:
        # The hash seed keeps the order of sets the same on both sides.
        environment = {"TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONHASHSEED": "0", **os.environ}
        try:
            with self._log.open("wb") as log:
                return subprocess.Popen(
                    [self._python, str(BOOT), self._package],
                    bufsize=0,
                    cwd=self._cwd,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            raise UserError(f"--python: cannot start {self._python}: {error.strerror}") from None

    def close(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError), self._process:
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process = None


def _complete_lines(journal: Any) -> Iterator[Event]:
    while line := journal.readline():
        if not line.endswith(b"\n"):
            journal.seek(-len(line), os.SEEK_CUR)
            return
        yield json.loads(line)


def _death(status: int, output: Path) -> str | None:
    code = os.waitstatus_to_exitcode(status)
    if code == 0:
        return None
    cause = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
    return f"{cause}; its last output was: {_last_line(output)}"


def _last_line(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1].strip()[:300] if lines else "nothing"
