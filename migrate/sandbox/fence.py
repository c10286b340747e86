"""Asks Linux to hold a thread, and all that it starts, within limits. Neither can be undone."""

import contextlib
import errno
import os
import socket
from collections.abc import Iterable

from migrate.sandbox import table
from migrate.sandbox.calls import EMPTY_PATH

_WAIT_KILLABLE = 10
_SET_FILE_FLAGS = 0x40086602


def deny_writes(writable: Iterable[str], offline: bool) -> bool:
    """Landlock lets only these paths and devices be changed. False if the system lacks it."""
    try:
        from py_landlock import AccessFs, Landlock, LandlockError, Scope
    except ImportError:
        return False
    reading = AccessFs.EXECUTE | AccessFs.READ_FILE | AccessFs.READ_DIR
    in_place = AccessFs.WRITE_FILE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV
    try:
        # Signals stay inside, so a `pkill python` spares the user's other jobs.
        rules = Landlock(strict=False).allow_scope(Scope.ABSTRACT_UNIX_SOCKET)
        rules.add_path_rule("/", access=reading)
        # The first version forbids moves between folders everywhere, and allows truncation everywhere.
        if rules.abi_version < 2:
            return False
        rules.add_path_rule(*filter(os.path.isdir, ["/dev", "/proc"]), access=in_place)
        for path in filter(os.path.exists, writable):
            rules.add_path_rule(path, access=~AccessFs(0) if os.path.isdir(path) else in_place)
        (rules if offline else rules.allow_all_network()).apply()
    except (LandlockError, OSError):
        return False
    return True


def numbers() -> dict[str, int]:
    """Of the calls that we answer. Raises if libseccomp is missing."""
    import pyseccomp as seccomp

    found = {name: seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) for name in table.ANSWERED}
    return {name: number for name, number in found.items() if number >= 0}


def intercept(offline: bool) -> int:
    """From now on file calls wait for an answer. Returns the descriptor on which they are announced."""
    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    for name, number in numbers().items():
        flags = table.ABOUT_OPEN_FILES.get(name)
        conditions = [] if flags is None else [seccomp.Arg(flags, seccomp.MASKED_EQ, EMPTY_PATH, 0)]
        rules.add_rule(seccomp.NOTIFY, number, *conditions)
    for name, error in table.REFUSED.items():
        rules.add_rule(seccomp.ERRNO(error), name)
    for number in range(table.FIRST_UNKNOWN, 512):
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), number)
    rules.add_rule(seccomp.ERRNO(errno.EPERM), "ioctl", seccomp.Arg(1, seccomp.EQ, _SET_FILE_FLAGS))
    for family in (socket.AF_INET, socket.AF_INET6) if offline else ():
        rules.add_rule(seccomp.ERRNO(errno.ENETUNREACH), "socket", seccomp.Arg(0, seccomp.EQ, family))
    with contextlib.suppress(OSError):  # Where it exists, a signal cannot make us do a call twice.
        rules.set_attr(_WAIT_KILLABLE, 1)
    # The library does not tell the descriptor, but the kernel always takes the lowest free one.
    os.close(listener := os.open(os.devnull, os.O_RDONLY))
    rules.load()
    return listener
