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
from migrate.sandbox.overlay_fs import OverlayFS
from migrate.sandbox.protection import Unavailable
from migrate.sandbox.syscalls import SyscallHandlers, respond

# The layouts of the kernel's structures are those of these machines.
MACHINES = ("x86_64", "aarch64")


class Supervisor:
    """Owns the overlay, and answers the file calls of the programs that it starts."""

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
        self.reset()
        self._self_test()

    def reset(self) -> OverlayFS:
        """Discard all changes, and return a new, empty overlay."""
        if self._store:
            shutil.rmtree(self._store, ignore_errors=True)
        self._store = tempfile.mkdtemp(prefix="layer-", dir=self._scratch)
        self.overlay = OverlayFS(self._scratch, self._store)
        self._calls = SyscallHandlers(self.overlay, self._numbers["newfstatat"], self._keeps_changes)
        return self.overlay

    def start(self, program: Callable[[], object]) -> tuple[int, int | None]:
        """Run `program` in a fork whose file calls wait for us.

        Return its id, and the descriptor to `serve`.
        """
        parent_end, child_end = socket.socketpair()
        with parent_end, child_end:
            if (pid := os.fork()) == 0:
                try:
                    listener = restrictions.intercept(self._offline)
                    socket.send_fds(child_end, [b"."], [listener])
                    os.close(listener)
                    program()
                except OSError as error:
                    os._exit(error.errno or 127)
                finally:
                    os._exit(127)
            child_end.close()
            return pid, next(iter(socket.recv_fds(parent_end, 1, 1)[1]), None)

    def serve(self, listener: int, until: int | None = None) -> None:
        """Answer calls until no process is left, or until the descriptor `until` can be read."""
        seccomp_notify.enable_sync_wakeup(listener)
        poll = select.poll()
        for descriptor in filter(None, (listener, until)):
            poll.register(descriptor, select.POLLIN)
        while poll.poll() == [(listener, select.POLLIN)]:
            if call := seccomp_notify.receive(listener):
                with self.lock:
                    respond(call, partial(self._handlers[call.number], self._calls, call, call.arguments))

    def _self_test(self) -> None:
        """Raise unless a trial program sees the overlay. Kernels and containers each forbid other parts."""
        path = os.path.join(self._scratch, "trial")
        self.overlay.preload(path, b"seen")
        ended, alive = os.pipe()

        def trial() -> None:
            os._exit(os.read(os.open(path, os.O_RDONLY), 9) != b"seen" or os.stat(path).st_size != 4)

        pid, listener = self.start(trial)
        os.close(alive)
        if listener is not None:
            self.serve(listener, ended)
            os.close(listener)
        os.close(ended)
        self.reset()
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
