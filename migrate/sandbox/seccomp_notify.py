"""Receives and answers the kernel's notifications of system calls that wait. See seccomp_unotify(2)."""

import contextlib
import errno
import fcntl
import os
import struct
from typing import NamedTuple

from migrate.sandbox.overlay_fs import failure

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_CONTINUE = _SAME_CORE = 1
PATH_MAX = 4096


class Notification(NamedTuple):
    """One system call of the program, which waits until it is answered."""

    listener: int
    id: int
    # The calling thread.
    pid: int
    number: int
    arguments: tuple[int, ...]

    def read(self, address: int, size: int) -> bytes:
        """Return bytes from the caller's memory."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None
        finally:
            os.close(memory)

    def text(self, address: int) -> str:
        """Return the C string at an address in the caller's memory, or "" for a null pointer."""
        return os.fsdecode(self.read(address, PATH_MAX).partition(b"\0")[0]) if address else ""

    def write(self, address: int, data: bytes) -> None:
        """Write bytes into the caller's memory."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_WRONLY)
        try:
            os.pwrite(memory, data, address)
        finally:
            os.close(memory)

    def hand_over(self, descriptor: int, flags: int) -> int:
        """Move an open file into the caller, and return its descriptor there."""
        request = bytearray(struct.pack("QIIII", self.id, 0, descriptor, 0, flags & os.O_CLOEXEC))
        try:
            return int(fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, request))
        finally:
            os.close(descriptor)

    def answer(self, result: int | None) -> None:
        """Let the call return.

        A negative result is an error number, and with None, the kernel does the call.
        """
        value = result or 0
        reply = struct.pack("QqiI", self.id, max(value, 0), min(value, 0), _CONTINUE if result is None else 0)
        with contextlib.suppress(FileNotFoundError):  # The caller was killed meanwhile.
            fcntl.ioctl(self.listener, _SEND, reply)


def enable_sync_wakeup(listener: int) -> None:
    """Let the caller and this process take turns on one core, which is faster. It takes Linux 6.6."""
    with contextlib.suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _SAME_CORE)


def receive(listener: int) -> Notification | None:
    """Return the next notification, or None if its caller has gone or a signal came first."""
    buffer = bytearray(_NOTIFICATION.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, buffer)
    except (FileNotFoundError, InterruptedError):
        return None
    identity, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(buffer)
    return Notification(listener, identity, pid, number, tuple(arguments))
