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
from migrate.sandbox.commit import Settlement, settle
from migrate.sandbox.protection import Mechanism, Unavailable

if TYPE_CHECKING:
    from migrate.sandbox.supervisor import Supervisor

_ADOPT_ORPHANS = 36


@dataclass(frozen=True)
class Orders:
    command: list[str]
    environment: dict[str, str]
    scratch: str
    allowed: list[str]
    offline: bool
    # The strongest mechanism to try.
    best: Mechanism


class Reaper:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._command = orders.command
        self._program = 0
        self._supervisor: Supervisor | None = None

    def start(self) -> Mechanism:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
        started: queue.Queue[Mechanism | Exception] = queue.Queue()
        # Landlock binds one thread. This one stays free, to keep what is allowed and to clear up.
        threading.Thread(target=self._fenced, args=(started,), daemon=True).start()
        if isinstance(outcome := started.get(), Exception):
            raise outcome
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1):
            os.dup2(null, descriptor)
        return outcome

    def _fenced(self, started: "queue.Queue[Mechanism | Exception]") -> None:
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
        if self._orders.best == "copy-on-write" and sys.platform == "linux":
            try:
                return "copy-on-write", self._launch_supervised()
            except Unavailable as cause:
                causes.append(f"No copy-on-write: {cause}.")
        if self._orders.best != "none":
            try:
                self._make_read_only()
            except Unavailable as cause:
                raise Unavailable(" ".join([*causes, f"No read-only: {cause}."])) from None
        self._program = os.fork() or self._execute()
        return "none" if self._orders.best == "none" else "read-only", None

    def _launch_supervised(self) -> int | None:
        from migrate.sandbox import restrictions, supervisor

        orders = self._orders
        self._supervisor = supervisor.Supervisor(orders.scratch, orders.offline, bool(orders.allowed))
        # Landlock is only a second line here. Its first version would forbid the layer's own moves.
        if restrictions.landlock_version() >= restrictions.LANDLOCK_MOVES:
            with contextlib.suppress(Unavailable):
                restrictions.deny_writes([orders.scratch], [], orders.offline)
        self._program, listener = self._supervisor.start(self._execute)
        return listener

    def _make_read_only(self) -> None:
        orders = self._orders
        if sys.platform == "linux":
            from migrate.sandbox import restrictions

            restrictions.make_read_only(orders.scratch, orders.allowed, orders.offline)
        elif sys.platform == "darwin":
            prefix = seatbelt.command_prefix(orders.scratch, orders.allowed, orders.offline)
            self._command = [*prefix, *orders.command]
        else:
            raise Unavailable(f"there is none for {sys.platform}; use Linux or macOS")

    def _execute(self) -> int:
        command = self._command
        try:
            os.setsid()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which is inherited.
                signal.signal(number, signal.SIG_DFL)
            os.execve(command[0], command, self._orders.environment)
        except OSError as error:
            print(f"cannot start it: {error.strerror}", file=sys.stderr, flush=True)
        finally:
            os._exit(127)

    def begin(self, files: dict[str, bytes | None]) -> None:
        if self._supervisor:
            with self._supervisor.lock:
                for path, content in files.items():
                    self._supervisor.layer.give(path, content)

    def end(self, everyone: bool) -> Settlement:
        """Ends what a job left running, or `everyone`, and then forgets its changes."""
        self.kill(everyone)
        if not self._supervisor:
            return Settlement()
        with self._supervisor.lock:
            try:
                return settle(self._supervisor.layer, self._orders.allowed)
            finally:
                self._supervisor.renew()

    def exit_code(self) -> int:
        """Wait for the program to end. A negative code is the signal that ended it."""
        program, self._program = self._program, 0
        return os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])

    def kill(self, everyone: bool) -> None:
        if everyone and self._program:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._program, signal.SIGKILL)
            self._program = 0
        # The children of each one that dies become ours.
        while strays := [each.pid for each in psutil.Process().children() if each.pid != self._program]:
            for pid in strays:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def main() -> None:
    descriptor = int(sys.argv[-1])
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    orders: Orders = connection.recv()
    warden = Reaper(orders)
    try:
        try:
            connection.send(warden.start())
        except Unavailable as unavailable:
            connection.send(unavailable)
        while request := connection.recv():
            try:
                connection.send(getattr(warden, request[0])(*request[1:]))
            except OSError as error:
                connection.send(error)
    except (EOFError, ConnectionError):
        # Our parent was killed, so nobody else will clear up.
        warden.kill(everyone=True)
        shutil.rmtree(orders.scratch, ignore_errors=True)
    finally:
        warden.kill(everyone=True)
