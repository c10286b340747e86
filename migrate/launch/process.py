"""Starts the probe in the project's interpreter, gives it jobs, and leaves no process behind."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from migrate.launch import failed_import
from migrate.model.findings import UserError
from migrate.sandbox.client import Sandbox, View
from migrate.sandbox.protection import Protection, RefusedWrite

Event = dict[str, Any]
BOOT = Path(__file__).parents[1] / "probe" / "boot.py"
# Importing TensorFlow is not the target's doing, so `--timeout` does not limit it.
IMPORT_SECONDS = 300


@dataclass(frozen=True)
class Transcript:
    """What one job reported, and how it ended."""

    events: list[Event]
    timed_out: bool
    # Set if the process died without a word, as from a signal.
    death: str | None
    protection: Protection


_LEAST_ROOM = 4 << 20


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder, which is deleted afterwards."""
    check_room()
    with tempfile.TemporaryDirectory(prefix="tfdata-migrate-", ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


def check_room() -> None:
    """Raise `UserError` if the disk of the temporary folder is full, which makes any run fail."""
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < _LEAST_ROOM:
        raise UserError(
            f"the disk of the temporary folder {folder} is full; free it, or set TMPDIR to another"
        )


class Probe:
    """A sandboxed interpreter that imports TensorFlow once, and forks for each job."""

    def __init__(
        self,
        python: str,
        scratch: Path,
        cwd: Path,
        package: str = "verify",
        allow_write: Sequence[str] = (),
        offline: bool = False,
        flag: str = "--python",
    ) -> None:
        """`package` is the probe that does the jobs: "verify" or "doctor". `flag` names the interpreter."""
        self._python = python
        self._flag = flag
        self._cwd = cwd
        self._package = package
        self._limits = {"remote": [place for place in allow_write if "://" in place], "offline": offline}
        local = [cwd / os.path.expanduser(place) for place in allow_write if "://" not in place]
        self._sandbox = Sandbox(scratch, local, offline)
        # Two probes may share the scratch folder, so that their programs see the same paths.
        self._home = Path(tempfile.mkdtemp(prefix="probe-", dir=scratch))
        self._log = self._home / "probe.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._jobs = 0

    def run(
        self,
        job: dict[str, Any],
        timeout: float,
        listen: Callable[[Event], None] = lambda event: None,
        view: View | None = None,
        is_cancelled: Callable[[], bool] = lambda: False,
    ) -> Transcript:
        """Run one job, passing each event to `listen`, and return its transcript.

        A job that runs the user's code has a `view` of the files. A cancelled job counts as timed out.
        """
        self._jobs += 1
        process = self.start()
        folder = self._home / f"job-{self._jobs}"
        folder.mkdir()
        prefix = self._sandbox.begin(view) if view else ""
        environment = self._job_environment(view, prefix) if view else {}
        (folder / "job.json").write_text(json.dumps({**job, **environment, "folder": str(folder)}))
        deadline = time.monotonic() + timeout
        events, reply = _exchange(
            process, folder, prefix, lambda: time.monotonic() >= deadline or is_cancelled(), listen
        )
        is_alive = reply is not None and reply.strip().isdigit()
        if reply is not None and not is_alive and self._jobs == 1 and not view:
            self._refuse_interpreter(has_ended=not reply)
        protection = self._sandbox.end(everyone=not is_alive) if view else Protection(self._sandbox.mechanism)
        refused = tuple(_refused_write(event) for event in events if event["event"] == "refused")
        protection = replace(protection, refused=refused)
        if reply and is_alive:
            return Transcript(events, False, _describe_death(int(reply), folder / "output.txt"), protection)
        self.close()
        death = None if reply is None else "it killed its process group"
        return Transcript(events, reply is None, death, protection)

    def _refuse_interpreter(self, has_ended: bool) -> NoReturn:
        """Raise with the reason why the probe ended before its first job."""
        code = self._sandbox.exit_code() if has_ended else 0
        self.close()
        log = self._log.read_text(errors="replace")
        raise UserError(f"{self._python} {failed_import.explain(log, code, self._flag)}")

    def _job_environment(self, view: View, prefix: str) -> dict[str, Any]:
        """Return the fields of a job that say where it runs and what it may reach."""
        return {
            "root": str(view.root),
            "cwd": prefix + str(view.cwd),
            "mirror": prefix,
            "temporary": str(self._sandbox.temporary),
            # Only beside a mirror can the real version of a file still be reached.
            "replaced": [str(path) for path in view.overlay if prefix],
            "confines_ports": self._sandbox.mechanism == "copy-on-write",
            **self._limits,
        }

    def start(self) -> subprocess.Popen[bytes]:
        """Start the interpreter unless it is running, and return its process at once."""
        self._process = self._process or self._start()
        return self._process

    def _start(self) -> subprocess.Popen[bytes]:
        # The hash seed keeps the order of sets the same on both sides.
        environment = {"TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONHASHSEED": "0", **os.environ}
        environment.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin.
        # A session would otherwise take nearly all the memory of every card.
        environment.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        # On macOS, a fork would otherwise abort when it first uses a class of Objective-C.
        environment["OBJC_DISABLE_INITIALIZE_FORK_SAFETY"] = "YES"
        environment |= {"PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": str(self._sandbox.temporary)}
        self._sandbox.temporary.mkdir(exist_ok=True)
        with self._log.open("wb") as log:
            command = [self._python, str(BOOT), self._package]
            return self._sandbox.start(command, self._cwd, environment, log)

    def close(self) -> None:
        """End the interpreter and all that it has started."""
        if self._process:
            self._sandbox.close()
            self._process = None


def _exchange(
    process: subprocess.Popen[bytes],
    folder: Path,
    prefix: str,
    is_over: Callable[[], bool],
    listen: Callable[[Event], None],
) -> tuple[list[Event], bytes | None]:
    """Send a job to the fork server. Return its events, and the server's reply or None if time ran out."""
    assert process.stdin and process.stdout
    (folder / "events.jsonl").touch()
    with contextlib.suppress(BrokenPipeError):  # The missing reply tells of it.
        process.stdin.write(json.dumps(str(folder / "job.json")).encode() + b"\n")
    events: list[Event] = []
    reply = None
    with (folder / "events.jsonl").open("rb") as journal:
        while reply is None and not is_over():
            if select.select([process.stdout], [], [], 0.05)[0]:
                reply = process.stdout.readline()
            for line in _complete_lines(journal):
                # Places and messages speak of the real files, not of a mirror.
                events.append(json.loads(line.replace(json.dumps(prefix)[1:-1].encode(), b"")))
                listen(events[-1])
    return events, reply


def _refused_write(event: Event) -> RefusedWrite:
    path, line = event["frames"][-1] if event["frames"] else (None, None)
    return RefusedWrite(event["url"], Path(path) if path else None, line)


def _complete_lines(journal: Any) -> Iterator[bytes]:
    """Yield the file's new lines, leaving a half-written last line for the next call."""
    while line := journal.readline():
        if not line.endswith(b"\n"):
            journal.seek(-len(line), os.SEEK_CUR)
            return
        yield line


def _describe_death(status: int, output: Path) -> str | None:
    """Return the signal or status that a job died of, with its last output, or None if it exited 0."""
    code = os.waitstatus_to_exitcode(status)
    if code == 0:
        return None
    cause = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"
    return f"{cause}; its last output was: {_last_line(output)}"


def _last_line(path: Path) -> str:
    """Return the end of a log as one short line, or "nothing"."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1].strip()[:300] if lines else "nothing"
