"""Starts a program that cannot change real files, and gives it a fresh view of them for each job."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from multiprocessing import Pipe
from pathlib import Path
from typing import IO, Any

from migrate.model.findings import UserError
from migrate.sandbox import mirror
from migrate.sandbox.commit import Changes
from migrate.sandbox.mirror import Overlay
from migrate.sandbox.protection import MECHANISMS, SETTING, Mechanism, Protection, Unavailable, Write
from migrate.sandbox.reaper import LaunchSpec

_START_REAPER = "import sys; sys.path += sys.argv[1:-1]; from migrate.sandbox.reaper import main; main()"
# Programs write here without meaning to.
_NOISE = ("/dev/shm/", "/__pycache__", "/.nv")
# NVIDIA's driver keeps compiled kernels here. Without them each job may compile for many minutes.
_KERNEL_CACHE = Path("~/.nv/ComputeCache")
_NVIDIA_DRIVER = Path("/proc/driver/nvidia")


@dataclass(frozen=True)
class View:
    """The files as a job is to see them."""

    root: Path
    cwd: Path
    overlay: Overlay = field(default_factory=dict)
    # Files that any job replaces, and scripts. A mirror holds copies of them.
    code: Collection[Path] = ()


class Sandbox:
    """Runs one long-lived program whose writes are set aside, and resets its files between jobs."""

    def __init__(self, scratch: Path, allowed: Sequence[Path], offline: bool) -> None:
        self._scratch = scratch
        self._allowed = [path.resolve() for path in allowed]
        if _NVIDIA_DRIVER.exists():
            self._allowed.append(_KERNEL_CACHE.expanduser().resolve())
        self._offline = offline
        self._tree = scratch / "tree"
        self._mirrored: mirror.Contents = {}
        self.mechanism: Mechanism = "none"
        self.temporary = scratch / "tmp"

    def start(
        self, command: list[str], cwd: Path, environment: dict[str, str], log: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        """Start the command under the strongest available mechanism, and return the reaper's process.

        Its standard input and output are the program's. Raise `UserError` if no mechanism works.
        """
        best = os.environ.get(SETTING) or MECHANISMS[0]
        if best not in MECHANISMS:
            raise UserError(f"{SETTING} must be one of {', '.join(MECHANISMS)}, not {best!r}")
        self._connection, reaper_end = Pipe()
        with reaper_end:
            # With -P and -E, no module of the project can take the place of one of ours.
            last_resorts = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
            self._reaper = subprocess.Popen(
                [sys.executable, "-P", "-E", "-c", _START_REAPER, *last_resorts, str(reaper_end.fileno())],
                bufsize=0,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                pass_fds=[reaper_end.fileno()],
            )
        allowed = list(map(str, self._allowed))
        answer = self._ask(LaunchSpec(command, environment, str(self._scratch), allowed, self._offline, best))
        if isinstance(answer, Unavailable):
            self.close()
            raise UserError(
                f"nothing was run, because this system cannot stop your program from changing or deleting "
                f"real files. {answer} To run it unprotected, as in a container that you will throw away, "
                f"set {SETTING}=none."
            )
        self.mechanism = answer
        return self._reaper

    def _ask(self, request: object) -> Any:
        """Send a request to the reaper, and return its answer."""
        try:
            self._connection.send(request)
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            raise UserError("the process that guards your files has died, so the run was stopped") from None
        if isinstance(answer, OSError):
            raise UserError(f"cannot keep or set aside what the program writes: {answer}")
        return answer

    def begin(self, view: View) -> str:
        """Set up a job's view of the files. Return the prefix that turns a real path into the job's path."""
        # Every job gets the same paths, since paths can end up in batches.
        for folder in (self._tree, self.temporary):
            shutil.rmtree(folder, ignore_errors=True)
        self.temporary.mkdir(exist_ok=True)
        if self.mechanism != "copy-on-write":
            mirror.build(self._tree, view.root, view.cwd, view.overlay, view.code)
            self._mirrored = mirror.contents(self._tree)
            return str(self._tree)
        # Python 2 would run stale bytecode, and either Python might within the same second.
        stale = [
            bytecode
            for path in view.overlay
            for bytecode in (f"{path}c", importlib.util.cache_from_source(path))
        ]
        files = {str(path): content for path, content in view.overlay.items()}
        self._ask(("begin", dict.fromkeys(filter(os.path.exists, stale)) | files))
        return ""

    def end(self, everyone: bool) -> Protection:
        """Stop what the job left running, or `everyone`. Return what became of its changes."""
        result = self._ask(("end", everyone))
        if self.mechanism != "copy-on-write":
            result = mirror.commit_changes(self._tree, self._mirrored, self._allowed)
        return Protection(
            self.mechanism,
            _writes(result.discarded),
            _writes(result.kept),
            withheld=_writes(result.withheld),
            blocked=tuple(dict.fromkeys(result.blocked)),
        )

    def exit_code(self) -> int:
        """Wait for the program to end. A negative code is the signal that ended it."""
        return int(self._ask(("exit_code",)))

    def close(self) -> None:
        """Tell the reaper to end the program, and wait for it."""
        with self._reaper, self._connection, contextlib.suppress(ConnectionError):
            self._connection.send(None)


def _writes(changes: Changes) -> tuple[Write, ...]:
    """Return the changes as `Write` records, without those that programs make unintentionally."""
    return tuple(
        Write(Path(path), action) for path, action in changes if not any(noise in path for noise in _NOISE)
    )
