"""Each system call that names a file, changes one or opens a port, and what becomes of it."""

import errno
import os
from collections.abc import Callable

from migrate.sandbox.seccomp_notify import Notification
from migrate.sandbox.syscalls import HERE, NO_FOLLOW, REMOVE_FOLDER, SyscallHandlers

Handler = Callable[[SyscallHandlers, Notification, tuple[int, ...]], int | None]
_CREATE = os.O_CREAT | os.O_WRONLY | os.O_TRUNC

ANSWERED: dict[str, Handler] = {
    "open": lambda do, call, a: do.open(call, HERE, *a[:3]),
    "creat": lambda do, call, a: do.open(call, HERE, a[0], _CREATE, a[1]),
    "openat": lambda do, call, a: do.open(call, *a[:4]),
    "stat": lambda do, call, a: do.stat(call, HERE, a[0], a[1], 0),
    "lstat": lambda do, call, a: do.stat(call, HERE, a[0], a[1], NO_FOLLOW),
    "newfstatat": lambda do, call, a: do.stat(call, *a[:4]),
    "statx": lambda do, call, a: do.statx(call, *a[:5]),
    "statfs": lambda do, call, a: do.statfs(call, *a[:2]),
    "access": lambda do, call, a: do.access(call, HERE, a[0], a[1], 0),
    "faccessat": lambda do, call, a: do.access(call, a[0], a[1], a[2], 0),
    "faccessat2": lambda do, call, a: do.access(call, *a[:4]),
    "readlink": lambda do, call, a: do.readlink(call, HERE, *a[:3]),
    "readlinkat": lambda do, call, a: do.readlink(call, *a[:4]),
    "getxattr": lambda do, call, a: do.attributes(call, a[0], True),
    "listxattr": lambda do, call, a: do.attributes(call, a[0], True),
    "lgetxattr": lambda do, call, a: do.attributes(call, a[0], False),
    "llistxattr": lambda do, call, a: do.attributes(call, a[0], False),
    "getdents": lambda do, call, a: do.list(call, a[0], a[1], a[2], is_old_layout=True),
    "getdents64": lambda do, call, a: do.list(call, a[0], a[1], a[2], is_old_layout=False),
    "execve": lambda do, call, a: do.execute(call, HERE, a[0]),
    "execveat": lambda do, call, a: do.execute(call, *a[:2]),
    "bind": lambda do, call, a: do.bind(call, *a[:3]),
    "chdir": lambda do, call, a: do.chdir(call, a[0]),
    "fchdir": lambda do, call, a: do.fchdir(call),
    "getcwd": lambda do, call, a: do.getcwd(call, *a[:2]),
    "mkdir": lambda do, call, a: do.mkdir(call, HERE, *a[:2]),
    "mkdirat": lambda do, call, a: do.mkdir(call, *a[:3]),
    "mknod": lambda do, call, a: do.mknod(call, HERE, *a[:2]),
    "mknodat": lambda do, call, a: do.mknod(call, *a[:3]),
    "symlink": lambda do, call, a: do.symlink(call, a[0], HERE, a[1]),
    "symlinkat": lambda do, call, a: do.symlink(call, *a[:3]),
    "link": lambda do, call, a: do.link(call, HERE, a[0], HERE, a[1], 0),
    "linkat": lambda do, call, a: do.link(call, *a[:5]),
    "unlink": lambda do, call, a: do.remove(call, HERE, a[0], 0),
    "rmdir": lambda do, call, a: do.remove(call, HERE, a[0], REMOVE_FOLDER),
    "unlinkat": lambda do, call, a: do.remove(call, *a[:3]),
    "rename": lambda do, call, a: do.rename(call, HERE, a[0], HERE, a[1], 0),
    "renameat": lambda do, call, a: do.rename(call, a[0], a[1], a[2], a[3], 0),
    "renameat2": lambda do, call, a: do.rename(call, *a[:5]),
    "truncate": lambda do, call, a: do.truncate(call, *a[:2]),
    "chmod": lambda do, call, a: do.chmod(call, HERE, a[0], a[1], 0),
    "fchmod": lambda do, call, a: do.chmod(call, a[0], 0, a[1], 0),
    "fchmodat": lambda do, call, a: do.chmod(call, a[0], a[1], a[2], 0),
    "utime": lambda do, call, a: do.touch(call, HERE, a[0], a[1], 0, 0),
    "utimes": lambda do, call, a: do.touch(call, HERE, a[0], a[1], 0, 1000),
    "futimesat": lambda do, call, a: do.touch(call, a[0], a[1], a[2], 0, 1000),
    "utimensat": lambda do, call, a: do.touch(call, a[0], a[1], a[2], a[3], 1),
}
# With an empty path these ask about an open file, which the kernel knows. The value is the flags' position.
ABOUT_OPEN_FILES = {"newfstatat": 3, "statx": 2}

# These get the error number, or success for 0, and nothing happens.
REFUSED: dict[str, int] = {
    **dict.fromkeys(["chown", "fchown", "lchown", "fchownat"], 0),
    **{f"{kind}{verb}xattr": errno.ENOTSUP for kind in ("", "l", "f") for verb in ("set", "remove")},
    **dict.fromkeys(["openat2", "io_uring_setup", "open_by_handle_at"], errno.ENOSYS),
}
# Calls from this number on came after Linux 6.5. Programs fall back on older ones, which we know.
FIRST_UNKNOWN = 452
