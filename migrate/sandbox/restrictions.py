"""Asks Linux to hold a thread, and all that it starts, within limits. Neither can be undone."""

import errno
import os
import socket
from collections.abc import Iterable
from typing import Any

from py_landlock import AccessFs, Landlock, LandlockError, Scope

from migrate.sandbox import syscall_table
from migrate.sandbox.protection import Unavailable
from migrate.sandbox.syscalls import EMPTY_PATH

# The first version of Landlock that can allow a move between folders, and the first that forbids truncation.
LANDLOCK_MOVES, LANDLOCK_TRUNCATION = 2, 3
# The filter's attribute by which a signal cannot make us do a call twice, and libseccomp's level for it.
_WAIT_KILLABLE, _WAIT_KILLABLE_LEVEL = 10, 7
# FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR, which change a file that is open only for reading.
_SET_FILE_FLAGS = (0x40086602, 0x401C5820)
_READING = AccessFs.EXECUTE | AccessFs.READ_FILE | AccessFs.READ_DIR
_IN_PLACE = AccessFs.WRITE_FILE | AccessFs.TRUNCATE | AccessFs.IOCTL_DEV
_ADDING = _IN_PLACE | AccessFs.MAKE_REG | AccessFs.MAKE_DIR | AccessFs.MAKE_SYM


def landlock_version() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none."""
    try:
        return int(Landlock(strict=False).abi_version)
    except (LandlockError, OSError):
        return 0


def deny_writes(writable: Iterable[str], allowed: Iterable[str], offline: bool) -> None:
    """Let only devices and `writable` be changed.

    In `allowed`, files can be written but not moved or deleted.
    """
    # Signals stay inside, so a `pkill python` spares the user's other jobs.
    rules = Landlock(strict=False).allow_scope(Scope.ABSTRACT_UNIX_SOCKET)
    try:
        rules.add_path_rule("/", access=_READING)
        rules.add_path_rule(*filter(os.path.isdir, ["/dev", "/proc"]), access=_IN_PLACE)
        rules.add_path_rule(*filter(os.path.isdir, writable), access=~AccessFs(0))
        for path in filter(os.path.exists, allowed):
            rules.add_path_rule(path, access=_ADDING if os.path.isdir(path) else _IN_PLACE)
        (rules if offline else rules.allow_all_network()).apply()
    except (LandlockError, OSError) as error:
        raise Unavailable(f"Landlock refuses the rules ({error})") from None


def make_read_only(scratch: str, allowed: Iterable[str], offline: bool) -> None:
    """Forbid writes by Landlock, and close the gaps of its early versions with a filter."""
    version = landlock_version()
    if not version:
        raise Unavailable("the kernel has no Landlock, which takes Linux 5.13 or later with it switched on")
    try:
        _deny_what_landlock_misses(version, offline)
    except (Unavailable, OSError) as error:
        if version < LANDLOCK_TRUNCATION:
            raise Unavailable(f"before Linux 6.2, Landlock needs a seccomp filter too ({error})") from None
    # Semaphores are files in /dev/shm.
    deny_writes([scratch, "/dev/shm"], allowed, offline)


def _deny_what_landlock_misses(version: int, offline: bool) -> None:
    """Load a seccomp filter against file flags, truncation on early Landlock, and if `offline`, sockets."""
    seccomp = _seccomp()
    rules, denied = _filter(offline), seccomp.ERRNO(errno.EACCES)
    if version < LANDLOCK_TRUNCATION:
        rules.add_rule(denied, "truncate")
        for name, position in (("open", 1), ("openat", 2)):
            reads_and_truncates = seccomp.Arg(
                position, seccomp.MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC
            )
            rules.add_rule(denied, name, reads_and_truncates)
    rules.load()


def _seccomp() -> Any:
    """Return the module `pyseccomp`, or raise `Unavailable`."""
    try:
        import pyseccomp
    except (ImportError, OSError, RuntimeError):
        raise Unavailable("libseccomp is missing; install the package libseccomp2 or libseccomp") from None
    return pyseccomp


def _filter(offline: bool) -> Any:
    """Return a seccomp filter with the rules that both mechanisms need."""
    seccomp = _seccomp()
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    for request in _SET_FILE_FLAGS:
        rules.add_rule(seccomp.ERRNO(errno.EPERM), "ioctl", seccomp.Arg(1, seccomp.EQ, request))
    for family in (socket.AF_INET, socket.AF_INET6) if offline else ():
        rules.add_rule(seccomp.ERRNO(errno.ENETUNREACH), "socket", seccomp.Arg(0, seccomp.EQ, family))
    return rules


def numbers() -> dict[str, int]:
    """Return the numbers of the calls that we answer."""
    seccomp = _seccomp()
    found = {name: seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) for name in syscall_table.ANSWERED}
    return {name: number for name, number in found.items() if number >= 0}


def intercept(offline: bool) -> int:
    """Make file calls wait for an answer from now on. Return the descriptor on which they are announced."""
    seccomp = _seccomp()
    rules = _filter(offline)
    for name, number in numbers().items():
        flags = syscall_table.ABOUT_OPEN_FILES.get(name)
        conditions = [] if flags is None else [seccomp.Arg(flags, seccomp.MASKED_EQ, EMPTY_PATH, 0)]
        rules.add_rule(seccomp.NOTIFY, number, *conditions)
    for name, error in syscall_table.REFUSED.items():
        rules.add_rule(seccomp.ERRNO(error), name)
    for number in range(syscall_table.FIRST_UNKNOWN, 512):
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), number)
    # libseccomp 2.6 takes the attribute on any kernel, and one before 5.19 then rejects the whole filter.
    if seccomp.get_api() >= _WAIT_KILLABLE_LEVEL:
        rules.set_attr(_WAIT_KILLABLE, 1)
    # The library does not tell the descriptor, but the kernel always takes the lowest free one.
    os.close(listener := os.open(os.devnull, os.O_RDONLY))
    rules.load()
    return listener
