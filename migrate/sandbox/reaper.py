"""The process that outlives a sandboxed program, whoever is killed, and clears up after it.

It talks with `client.py` over a connection. Its standard input and output are passed on to the program.
"""

import contextlib
import ctypes
import os
import queue
import shutil
import signal
import sys
import threading
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

import psutil

from migrate.sandbox import seatbelt
from migrate.sandbox.commit import CommitResult, commit_changes
from migrate.sandbox.protection import Mechanism, Unavailable

if TYPE_CHECKING:
    from migrate.sandbox.supervisor import Supervisor

_ADOPT_ORPHANS = 36


@dataclass(frozen=True)
class LaunchSpec:
    """The program that the reaper is to start, and its limits."""

    command: list[str]
    environment: dict[str, str]
    scratch: str
    allowed: list[str]
    offline: bool
    # The strongest mechanism to try.
    best: Mechanism


class Reaper:
    """Starts the sandboxed program, serves the client, and kills what the program leaves behind."""

    def __init__(self, spec: LaunchSpec) -> None:
        self._spec = spec
        self._command = spec.command
        self._program = 0
        self._supervisor: Supervisor | None = None

    def start(self) -> Mechanism:
        """Start the program from a restricted thread, and return the mechanism that protects the files."""
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
        started: queue.Queue[Mechanism | Exception] = queue.Queue()
        # Landlock binds one thread. This one stays free, to keep what is allowed and to clear up.
        threading.Thread(target=self._launch_and_serve, args=(started,), daemon=True).start()
        if isinstance(outcome := started.get(), Exception):
            raise outcome
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1):
            os.dup2(null, descriptor)
        return outcome

    def _launch_and_serve(self, started: "queue.Queue[Mechanism | Exception]") -> None:
        """Start the program, put the mechanism or the error on `started`, and answer its file calls."""
        try:
            mechanism, listener = self._launch()
        except Exception as error:
            started.put(error)
            return
        started.put(mechanism)
        if self._supervisor and listener is not None:
            self._supervisor.serve(listener)

    def _launch(self) -> tuple[Mechanism, int | None]:
        """Start the program under the strongest mechanism. Use none only if the user chose that."""
        causes = []
        if self._spec.best == "copy-on-write" and sys.platform == "linux":
            try:
                return "copy-on-write", self._launch_supervised()
            except Unavailable as cause:
                causes.append(f"No copy-on-write: {cause}.")
        if self._spec.best != "none":
            try:
                self._make_read_only()
            except Unavailable as cause:
                raise Unavailable(" ".join([*causes, f"No read-only: {cause}."])) from None
        self._program = os.fork() or self._execute()
        return "none" if self._spec.best == "none" else "read-only", None

    def _launch_supervised(self) -> int | None:
        """Start the program with copy-on-write. Return the descriptor on which its calls arrive."""
        from migrate.sandbox import restrictions, supervisor

        spec = self._spec
        self._supervisor = supervisor.Supervisor(spec.scratch, spec.offline, bool(spec.allowed))
        # Landlock is only a second line here. Its first version would forbid the overlay's own moves.
        if restrictions.landlock_version() >= restrictions.LANDLOCK_MOVES:
            with contextlib.suppress(Unavailable):
                restrictions.deny_writes([spec.scratch], [], spec.offline)
        self._program, listener = self._supervisor.start(self._execute)
        return listener

    def _make_read_only(self) -> None:
        """Arrange that the program cannot write to real files, or raise `Unavailable`."""
        spec = self._spec
        if sys.platform == "linux":
            from migrate.sandbox import restrictions

            restrictions.make_read_only(spec.scratch, spec.allowed, spec.offline)
        elif sys.platform == "darwin":
            prefix = seatbelt.command_prefix(spec.scratch, spec.allowed, spec.offline)
            self._command = [*prefix, *spec.command]
        else:
            raise Unavailable(f"there is none for {sys.platform}; use Linux or macOS")

    def _execute(self) -> int:
        """Replace this forked process by the program. It never returns."""
        command = self._command
        try:
            os.setsid()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which is inherited.
                signal.signal(number, signal.SIG_DFL)
            os.execve(command[0], command, self._spec.environment)
        except OSError as error:
            print(f"cannot start it: {error.strerror}", file=sys.stderr, flush=True)
        finally:
            os._exit(127)

    def begin(self, files: dict[str, bytes | None]) -> None:
        """Put a job's files into the overlay, if there is one. None hides a file."""
        if self._supervisor:
            with self._supervisor.lock:
                for path, content in files.items():
                    self._supervisor.overlay.preload(path, content)

    def end(self, everyone: bool) -> CommitResult:
        """Kill what a job left running, or `everyone`. Commit the allowed changes, and reset the overlay."""
        self.kill(everyone)
        if not self._supervisor:
            return CommitResult()
        with self._supervisor.lock:
            try:
                return commit_changes(self._supervisor.overlay, self._spec.allowed)
            finally:
                self._supervisor.reset()

    def exit_code(self) -> int:
        """Wait for the program to end. A negative code is the signal that ended it."""
        program, self._program = self._program, 0
        return os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])

    def kill(self, everyone: bool) -> None:
        """Kill every child of this process but the program, and with `everyone`, the program too."""
        if everyone and self._program:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._program, signal.SIGKILL)
            self._program = 0
        # The children of each one that dies become ours.
        while strays := [child.pid for child in psutil.Process().children() if child.pid != self._program]:
            for pid in strays:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def main() -> None:
    """Serve the client on the connection that the last argument names, and kill the program at the end."""
    descriptor = int(sys.argv[-1])
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    spec: LaunchSpec = connection.recv()
    reaper = Reaper(spec)
    try:
        try:
            connection.send(reaper.start())
        except Unavailable as unavailable:
            connection.send(unavailable)
        while request := connection.recv():
            try:
                connection.send(getattr(reaper, request[0])(*request[1:]))
            except OSError as error:
                connection.send(error)
    except (EOFError, ConnectionError):
        # Our parent was killed, so nobody else will clear up.
        reaper.kill(everyone=True)
        shutil.rmtree(spec.scratch, ignore_errors=True)
    finally:
        reaper.kill(everyone=True)
