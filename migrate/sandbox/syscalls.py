"""Answers a program's file calls from the overlay.

A method returns the call's result, or None to let the kernel do it. That happens only for a call that
changes no file, and only where the overlay has no say.
"""

import ctypes
import errno
import filecmp
import os
import platform
import re
import socket
import stat
import struct
import threading
from collections.abc import Callable
from functools import partial

from migrate.sandbox import ports
from migrate.sandbox.folders import CurrentFolders, Listings
from migrate.sandbox.overlay_fs import DirEntry, OverlayFS, failure, is_folder
from migrate.sandbox.seccomp_notify import Notification

HERE = -100
NO_FOLLOW, REMOVE_FOLDER, FOLLOW, EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
NO_REPLACE = 1
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
STAT_SIZE = 144 if platform.machine() == "x86_64" else 128
# A larger file is not copied only to change its mode or its times.
LARGEST_METADATA_COPY = 16 << 20
# A process may set its own name and limits. The rest of /proc and /sys steers the whole machine.
_PROCESS_FILE = re.compile(r"/proc/\d+/")
_LIBC = ctypes.CDLL(None, use_errno=True)


class Deferred(Exception):
    """The answer comes from another thread."""


def _checked(result: int) -> None:
    """Raise the C library's last error if the result is negative."""
    if result < 0:
        raise failure(ctypes.get_errno())


class SyscallHandlers:
    """One method for each kind of system call.

    `at` is a folder's descriptor or `HERE`. `address` points to a path in the caller's memory, and `goal` to
    a buffer for the result.
    """

    def __init__(self, overlay: OverlayFS, fstatat: int, notes_reads: bool) -> None:
        """`fstatat` is that call's number. Reads need noting only if some changes are to be kept."""
        self._notes_reads = notes_reads
        self.overlay = overlay
        self._fstatat = fstatat
        self._folders = CurrentFolders()
        self._listings = Listings(overlay)

    def _entry(
        self, call: Notification, at: int, address: int, follow: bool, may_be_empty: bool = False
    ) -> DirEntry:
        """Read a path from the caller's memory, and resolve it in the overlay."""
        path, at = call.text(address), ctypes.c_int(at).value
        if not path and not may_be_empty:
            raise failure(errno.ENOENT)
        start, emulated = "/", None
        if not path.startswith("/"):
            emulated = self._folders.emulated(call.pid) if at == HERE else None
            start = emulated or os.readlink(f"/proc/{call.pid}/{'cwd' if at == HERE else f'fd/{at}'}")
        entry = self.overlay.resolve(start, path, follow, call.pid)
        if path.endswith(("/", "/.")) and entry.backing and not os.path.isdir(entry.backing):
            raise failure(errno.ENOTDIR)
        return entry._replace(diverted=True) if emulated else entry

    def _diverted(self, call: Notification, at: int, address: int, follow: bool) -> str | None:
        """Return the backing of a path that is only read, or None if the kernel would find it too."""
        if not self.overlay.changed:
            return None
        entry = self._entry(call, at, address, follow)
        return entry.existing() if entry.diverted else None

    def open(self, call: Notification, at: int, address: int, flags: int, mode: int) -> int | None:
        """Answer `open`. A real file that is opened for writing is first copied to the store."""
        self._listings.forget_closed()
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        follow = not (flags & os.O_NOFOLLOW or is_exclusive)
        if flags & os.O_PATH:  # The kernel hands no such descriptor over.
            flags &= os.O_CLOEXEC | os.O_DIRECTORY | os.O_NOFOLLOW
        if self._notes_reads and flags & os.O_ACCMODE != os.O_WRONLY and not flags & os.O_TRUNC:
            self._note_read(self._entry(call, at, address, follow))
        if not flags & WRITING:
            backing = self._diverted(call, at, address, follow)
            return self._opened(call, backing, flags) if backing else None
        entry = self._entry(call, at, address, follow)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise failure(errno.EOPNOTSUPP)
        if flags & os.O_CREAT and (is_exclusive or entry.backing is None):
            with self.overlay.creating(entry) as backing:
                descriptor = os.open(backing, flags, mode & 0o7777)
            return call.hand_over(descriptor, flags)
        backing = entry.existing()
        kind = os.lstat(backing).st_mode
        steers_machine = backing.startswith(("/proc/", "/sys/")) and not _PROCESS_FILE.match(backing)
        if stat.S_ISBLK(kind) or steers_machine:
            raise self._blocked(f"write to {backing}")
        if stat.S_ISREG(kind) and not _PROCESS_FILE.match(backing):
            return self._opened(call, self.overlay.writable(entry, bool(flags & os.O_TRUNC)), flags)
        return self._opened(call, backing, flags) if entry.diverted else None

    def _note_read(self, entry: DirEntry) -> None:
        if entry.backing and os.path.isfile(entry.backing):
            self.overlay.note_read(entry.backing)

    def _blocked(self, attempt: str) -> OSError:
        """Record what the sandbox cannot do, and return the error for the program."""
        self.overlay.blocked.append(attempt)
        return failure(errno.EACCES)

    def execute(self, call: Notification, at: int, address: int) -> None:
        """Let a program start only if the file that the kernel will load is the one that the caller sees."""
        if not call.text(address) or not (backing := self._diverted(call, at, address, True)):
            return
        path = call.text(address)
        is_findable = os.path.isabs(path) or (
            ctypes.c_int(at).value == HERE and not self._folders.emulated(call.pid)
        )
        real = os.path.join(f"/proc/{call.pid}/cwd", path)
        if not (is_findable and os.access(real, os.X_OK) and filecmp.cmp(real, backing, shallow=False)):
            raise self._blocked(f"start {path}, which that run had written or moved; build it beforehand")

    def bind(self, call: Notification, descriptor: int, address: int, size: int) -> None:
        """Keep a port on this machine, and a socket's file out of real folders."""
        name = call.read(address, min(size, ports.LONGEST_ADDRESS))
        if ports.family(name) != socket.AF_UNIX:
            ports.confine(call, descriptor, address, name)
        elif path := os.fsdecode(name[2:].partition(b"\0")[0]):
            folder = os.path.realpath(os.path.dirname(os.path.join(f"/proc/{call.pid}/cwd", path)))
            if not self.overlay.owns(folder):
                raise self._blocked(f"make the socket {path} outside TMPDIR")

    def _opened(self, call: Notification, backing: str, flags: int) -> int:
        """Open a backing for the caller, and return its descriptor there.

        A named pipe is opened on a thread.
        """

        def opening() -> int:
            return call.hand_over(os.open(backing, flags), flags)

        if stat.S_ISFIFO(os.lstat(backing).st_mode):  # This waits for the other end, which needs us too.
            threading.Thread(target=respond, args=(call, opening), daemon=True).start()
            raise Deferred
        return opening()

    def _copied_out(self, call: Notification, goal: int, size: int, fill: Callable[[object], int]) -> int:
        """Let `fill` write a structure, copy that to `goal` in the caller's memory, and return 0."""
        buffer = ctypes.create_string_buffer(size)
        _checked(fill(buffer))
        call.write(goal, buffer.raw)
        return 0

    def stat(self, call: Notification, at: int, address: int, goal: int, flags: int) -> int | None:
        """Answer `stat` and its variants with the status of the path's backing."""
        if not (backing := self._diverted(call, at, address, not flags & NO_FOLLOW)):
            return None
        head = self._fstatat, ctypes.c_long(HERE), os.fsencode(backing)
        return self._copied_out(call, goal, STAT_SIZE, lambda out: _LIBC.syscall(*head, out, NO_FOLLOW))

    def statx(
        self, call: Notification, at: int, address: int, flags: int, mask: int, goal: int
    ) -> int | None:
        """Answer `statx` with the status of the path's backing."""
        if not (backing := self._diverted(call, at, address, not flags & NO_FOLLOW)):
            return None
        head = call.number, ctypes.c_long(HERE), os.fsencode(backing), NO_FOLLOW, ctypes.c_uint(mask)
        return self._copied_out(call, goal, 256, partial(_LIBC.syscall, *head))

    def statfs(self, call: Notification, address: int, goal: int) -> int | None:
        """Answer `statfs` with the file system of the path's backing."""
        if not (backing := self._diverted(call, HERE, address, True)):
            return None
        return self._copied_out(call, goal, 120, partial(_LIBC.syscall, call.number, os.fsencode(backing)))

    def access(self, call: Notification, at: int, address: int, mode: int, flags: int) -> int | None:
        """Answer `access` with the permissions of the path's backing."""
        if not (backing := self._diverted(call, at, address, not flags & NO_FOLLOW)):
            return None
        return 0 if os.path.islink(backing) or os.access(backing, mode & 7) else -errno.EACCES

    def readlink(self, call: Notification, at: int, address: int, goal: int, size: int) -> int | None:
        """Answer `readlink` with the target of the path's backing."""
        if not call.text(address) or not (backing := self._diverted(call, at, address, False)):
            return None
        text = os.fsencode(os.readlink(backing))[:size]
        call.write(goal, text)
        return len(text)

    def attributes(self, call: Notification, address: int, follow: bool) -> int | None:
        """Answer `getxattr` and `listxattr`: files that the overlay has changed do not support them."""
        return -errno.ENOTSUP if self._diverted(call, HERE, address, follow) else None

    def list(
        self, call: Notification, descriptor: int, goal: int, size: int, is_old_layout: bool
    ) -> int | None:
        """Answer `getdents` with the entries of a folder that the overlay has changed."""
        data = self._listings.read(call, descriptor, size, is_old_layout) if self.overlay.changed else None
        if data is None:
            return None
        call.write(goal, data)
        return len(data)

    def chdir(self, call: Notification, address: int) -> int | None:
        """Answer `chdir`, emulating it for a folder that the kernel would not find."""
        entry = self._entry(call, HERE, address, True)
        if not is_folder(entry.existing()):
            raise failure(errno.ENOTDIR)
        self._folders.enter(call.pid, entry.backing if entry.diverted else None)
        return 0 if entry.diverted else None

    def fchdir(self, call: Notification) -> None:
        """Note that the caller's current folder is the kernel's again, and let the kernel do the call."""
        self._folders.enter(call.pid, None)

    def getcwd(self, call: Notification, goal: int, size: int) -> int | None:
        """Answer `getcwd` with the path by which the program knows its current folder."""
        if not self.overlay.changed:
            return None
        backing = self._folders.emulated(call.pid) or os.readlink(f"/proc/{call.pid}/cwd")
        text = os.fsencode(self.overlay.path_of(backing)) + b"\0"
        if len(text) > size:
            raise failure(errno.ERANGE)
        call.write(goal, text)
        return len(text)

    def _create(self, call: Notification, at: int, address: int, make: Callable[[str], None]) -> int:
        """Create a new entry in the overlay, by calling `make` with the path of its backing."""
        with self.overlay.creating(self._entry(call, at, address, False)) as backing:
            make(backing)
        return 0

    def mkdir(self, call: Notification, at: int, address: int, mode: int) -> int:
        """Create a folder in the overlay."""
        return self._create(call, at, address, lambda backing: os.mkdir(backing, mode & 0o7777 | 0o700))

    def mknod(self, call: Notification, at: int, address: int, mode: int) -> int:
        """Create a special file, such as a named pipe, in the overlay."""
        return self._create(call, at, address, lambda backing: os.mknod(backing, mode & 0o177777))

    def symlink(self, call: Notification, text: int, at: int, address: int) -> int:
        """Create a symbolic link in the overlay. `text` points to its target."""
        return self._create(call, at, address, partial(os.symlink, call.text(text)))

    def link(self, call: Notification, old_at: int, old: int, at: int, address: int, flags: int) -> int:
        """Create a hard link in the overlay, to the store's copy if the file is real."""
        source = self._entry(call, old_at, old, bool(flags & FOLLOW))
        if is_folder(source.existing()):
            raise failure(errno.EPERM)
        self._note_read(source)

        def make(backing: str) -> None:
            os.link(self.overlay.writable(source), backing, follow_symlinks=False)

        return self._create(call, at, address, make)

    def remove(self, call: Notification, at: int, address: int, flags: int) -> int:
        """Answer `unlink` and `rmdir` by deleting the entry from the overlay."""
        if os.path.basename(call.text(address).rstrip("/")) in (".", ".."):
            raise failure(errno.EINVAL)
        self.overlay.remove(self._entry(call, at, address, False), bool(flags & REMOVE_FOLDER))
        return 0

    def rename(self, call: Notification, old_at: int, old: int, at: int, address: int, flags: int) -> int:
        """Move an entry within the overlay. Of the flags, only `RENAME_NOREPLACE` is supported."""
        source, goal = self._entry(call, old_at, old, False), self._entry(call, at, address, False)
        if flags & 0xFFFFFFFF & ~NO_REPLACE:
            raise failure(errno.EINVAL)
        if flags & NO_REPLACE and source.existing() and goal.backing:
            raise failure(errno.EEXIST)
        self.overlay.rename(source, goal)
        return 0

    def truncate(self, call: Notification, address: int, size: int) -> int:
        """Set the length of a file, or of its copy in the store if the file is real."""
        entry = self._entry(call, HERE, address, True)
        if not os.path.isfile(entry.existing()):
            raise failure(errno.EISDIR if is_folder(entry.existing()) else errno.EINVAL)
        os.truncate(self.overlay.writable(entry, emptied=not size), size)
        return 0

    def _for_metadata_change(self, call: Notification, at: int, address: int, flags: int) -> str | None:
        """Return a backing whose mode or times may change, or None if success is only to be reported."""
        entry = self._entry(call, at, address, not flags & NO_FOLLOW, not address or bool(flags & EMPTY_PATH))
        backing = entry.existing()
        if os.path.islink(backing) or not os.path.isfile(backing):
            return None
        # An open file may have been deleted or copied since.
        is_current = self.overlay.child(entry.folder, entry.name) == backing
        is_cheap = self.overlay.owns(backing) or os.path.getsize(backing) <= LARGEST_METADATA_COPY
        return self.overlay.writable(entry) if is_current and is_cheap else None

    def chmod(self, call: Notification, at: int, address: int, mode: int, flags: int) -> int:
        """Change the mode of a file's writable copy. For folders, links and large real files, do nothing."""
        if backing := self._for_metadata_change(call, at, address, flags):
            os.chmod(backing, mode & 0o777)
        return 0

    def touch(self, call: Notification, at: int, address: int, times: int, flags: int, unit: int) -> int:
        """Answer `utime` and its variants by changing the times of a file's writable copy.

        `unit` is how many nanoseconds a time's fraction counts, and 0 if it has none.
        """
        if backing := self._for_metadata_change(call, at, address, flags):
            given = None
            if times and unit:
                first, fine, second, finer = struct.unpack("4q", call.read(times, 32))
                given = struct.pack("4q", first, fine * unit, second, finer * unit)
            elif times:
                given = struct.pack("q8xq8x", *struct.unpack("2q", call.read(times, 16)))
            _checked(_LIBC.utimensat(HERE, os.fsencode(backing), given, 0))
        return 0


def respond(call: Notification, work: Callable[[], int | None]) -> None:
    """Run a handler, and answer the call with its result or its error number."""
    try:
        result = work()
    except Deferred:
        return
    except OSError as error:
        result = -(error.errno or errno.EIO)
    except Exception:
        # The program must not wait for ever, and a call that we could not judge must not go through.
        result = -errno.EIO
    call.answer(result)
