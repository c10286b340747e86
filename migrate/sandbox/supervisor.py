"""Starts a program whose file calls come to us, and answers them."""

import errno
import os
import platform
import select
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable
from functools import partial

from migrate.sandbox import restrictions, seccomp_notify, syscall_table
from migrate.sandbox.overlay_fs import Layer
from migrate.sandbox.protection import Unavailable
from migrate.sandbox.syscalls import Calls, respond

# The layouts of the kernel's structures are those of these machines.
MACHINES = ("x86_64", "aarch64")


class Supervisor:
    def __init__(self, scratch: str, offline: bool, keeps_changes: bool) -> None:
        """Raise `Unavailable` if this system cannot send a program's calls to us."""
        if platform.machine() not in MACHINES:
            raise Unavailable(f"it is not built for {platform.machine()} processors")
        self._keeps_changes = keeps_changes
        self._scratch = scratch
        self._offline = offline
        self._numbers = restrictions.numbers()
        self._handlers = {number: syscall_table.ANSWERED[name] for name, number in self._numbers.items()}
        self._store = ""
        # Held while a call is answered.
        self.lock = threading.Lock()
        self.renew()
        self._try_out()

    def renew(self) -> Layer:
        """Forgets all changes."""
        if self._store:
            shutil.rmtree(self._store, ignore_errors=True)
        self._store = tempfile.mkdtemp(prefix="layer-", dir=self._scratch)
        self.layer = Layer(self._scratch, self._store)
        self._calls = Calls(self.layer, self._numbers["newfstatat"], self._keeps_changes)
        return self.layer

    def start(self, program: Callable[[], object]) -> tuple[int, int | None]:
        """Runs `program` in a fork. Returns its id, and the descriptor to `serve` if there is one."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            if (pid := os.fork()) == 0:
                try:
                    listener = restrictions.intercept(self._offline)
                    socket.send_fds(theirs, [b"."], [listener])
                    os.close(listener)
                    program()
                except OSError as error:
                    os._exit(error.errno or 127)
                finally:
                    os._exit(127)
            theirs.close()
            return pid, next(iter(socket.recv_fds(ours, 1, 1)[1]), None)

    def serve(self, listener: int, until: int | None = None) -> None:
        """Ends when no process is left, or when the descriptor `until` can be read."""
        seccomp_notify.hasten(listener)
        poll = select.poll()
        for descriptor in filter(None, (listener, until)):
            poll.register(descriptor, select.POLLIN)
        while poll.poll() == [(listener, select.POLLIN)]:
            if call := seccomp_notify.receive(listener):
                with self.lock:
                    respond(call, partial(self._handlers[call.number], self._calls, call, call.arguments))

    def _try_out(self) -> None:
        """Raise unless a trial program sees the layer. Kernels and containers each forbid other parts."""
        path = os.path.join(self._scratch, "trial")
        self.layer.give(path, b"seen")
        ended, alive = os.pipe()

        def trial() -> None:
            os._exit(os.read(os.open(path, os.O_RDONLY), 9) != b"seen" or os.stat(path).st_size != 4)

        pid, listener = self.start(trial)
        os.close(alive)
        if listener is not None:
            self.serve(listener, ended)
            os.close(listener)
        os.close(ended)
        self.renew()
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if status == errno.EBUSY:
            raise Unavailable(
                "another seccomp listener is in the way; on WSL2, turn mirrored networking off in .wslconfig"
            )
        if status:
            raise Unavailable(
                "the kernel does not let us answer a program's file calls; that takes Linux 5.9 or later, "
                "outside gVisor and processor emulation"
            )
