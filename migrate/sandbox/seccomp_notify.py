"""The kernel's notices of system calls that wait for our answer. See seccomp_unotify(2)."""

import contextlib
import errno
import fcntl
import os
import struct
from typing import NamedTuple

from migrate.sandbox.overlay_fs import failure

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_NOTICE = struct.Struct("QIIiIQ6Q")
_CONTINUE = _SAME_CORE = 1
PATH_MAX = 4096


class Notice(NamedTuple):
    listener: int
    id: int
    # The calling thread.
    pid: int
    number: int
    arguments: tuple[int, ...]

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None
        finally:
            os.close(memory)

    def text(self, address: int) -> str:
        return os.fsdecode(self.read(address, PATH_MAX).partition(b"\0")[0]) if address else ""

    def write(self, address: int, data: bytes) -> None:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_WRONLY)
        try:
            os.pwrite(memory, data, address)
        finally:
            os.close(memory)

    def hand_over(self, descriptor: int, flags: int) -> int:
        """Moves an open file into the caller, and returns its number there."""
        request = bytearray(struct.pack("QIIII", self.id, 0, descriptor, 0, flags & os.O_CLOEXEC))
        try:
            return int(fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, request))
        finally:
            os.close(descriptor)

    def answer(self, result: int | None) -> None:
        """A negative result is an error number. With None, the kernel does the call itself."""
        value = result or 0
        reply = struct.pack("QqiI", self.id, max(value, 0), min(value, 0), _CONTINUE * (result is None))
        with contextlib.suppress(FileNotFoundError):  # The caller was killed meanwhile.
            fcntl.ioctl(self.listener, _SEND, reply)


def hasten(listener: int) -> None:
    """Since Linux 6.6 the caller and we can take turns on one core."""
    with contextlib.suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _SAME_CORE)


def receive(listener: int) -> Notice | None:
    buffer = bytearray(_NOTICE.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, buffer)
    except (FileNotFoundError, InterruptedError):
        return None
    identity, pid, _, number, _, _, *arguments = _NOTICE.unpack(buffer)
    return Notice(listener, identity, pid, number, tuple(arguments))
