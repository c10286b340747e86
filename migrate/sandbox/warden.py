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

from migrate.sandbox.keeping import Changes, settle
from migrate.sandbox.protection import Mechanism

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


class Warden:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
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
        orders, is_fenced = self._orders, False
        if sys.platform == "linux" and orders.best != "none":
            from migrate.sandbox import fence, supervisor

            if orders.best == "copy-on-write":
                self._supervisor = supervisor.available(orders.scratch, orders.offline)
            # Semaphores are files in /dev/shm.
            direct = [] if self._supervisor else [*orders.allowed, "/dev/shm"]
            is_fenced = fence.deny_writes([orders.scratch, *direct], orders.offline)
        if self._supervisor:
            self._program, listener = self._supervisor.start(self._execute)
            return "copy-on-write", listener
        self._program = os.fork() or self._execute()
        return "read-only" if is_fenced else "none", None

    def _execute(self) -> int:
        command = self._orders.command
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

    def end(self, everyone: bool) -> tuple[Changes, Changes]:
        """Ends what a job left running, or `everyone`, and then forgets its changes."""
        self.kill(everyone)
        if not self._supervisor:
            return [], []
        with self._supervisor.lock:
            try:
                return settle(self._supervisor.layer, self._orders.allowed)
            finally:
                self._supervisor.renew()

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
    warden = Warden(orders)
    try:
        connection.send(warden.start())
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
