"""Emulates a process's current folder and its folder listings, where the kernel cannot see the overlay."""

import contextlib
import os
import re
import stat
import struct
from collections import deque
from pathlib import Path

import psutil

from migrate.sandbox.overlay_fs import OverlayFS
from migrate.sandbox.seccomp_notify import Notification


def _field(path: str, name: str) -> int:
    """Return the number after `name:` in a file of /proc."""
    return int(re.findall(rb"(?m)^%b:\s*(\d+)" % name.encode(), Path(path).read_bytes())[0])


def _process_of(thread: int) -> int:
    """Return the id of the process that a thread belongs to."""
    return _field(f"/proc/{thread}/status", "Tgid")


class CurrentFolders:
    """Remembers the current folder of each process that has entered a folder which only the overlay has."""

    def __init__(self) -> None:
        # None says that the kernel is right.
        self._entered: dict[psutil.Process, str | None] = {}

    def emulated(self, thread: int) -> str | None:
        """Return the backing of a thread's emulated current folder, or None if the kernel's is right."""
        if not self._entered:
            return None
        process = psutil.Process(_process_of(thread))
        if process not in self._entered:
            known = (self._entered[parent] for parent in process.parents() if parent in self._entered)
            self._entered[process] = next(known, None)
        return self._entered[process]

    def enter(self, thread: int, backing: str | None) -> None:
        """Record a change of folder, which children that already run do not follow.

        None means a real folder.
        """
        if backing or self._entered:
            process, before = psutil.Process(_process_of(thread)), self.emulated(thread)
            for child in process.children():
                self._entered.setdefault(child, before)
            self._entered[process] = backing


class Listings:
    """The entries that are still to be read from each open folder that the overlay has changed."""

    def __init__(self, overlay: OverlayFS) -> None:
        self._overlay = overlay
        self._unread: dict[str, tuple[str, deque[bytes]]] = {}

    def forget_closed(self) -> None:
        """Drop the unread entries of folders that are no longer open."""
        for link, (folder, _) in list(self._unread.items()):
            if os.path.realpath(link) != folder:
                del self._unread[link]

    def read(self, call: Notification, descriptor: int, size: int, is_old_layout: bool) -> bytes | None:
        """Return the next records, or None if the kernel's own listing is right or has already begun."""
        folder = os.readlink(f"/proc/{call.pid}/fd/{descriptor}")
        if folder not in self._overlay.changed or _field(f"/proc/{call.pid}/fdinfo/{descriptor}", "pos"):
            return None
        link = f"/proc/{_process_of(call.pid)}/fd/{descriptor}"
        if self._unread.get(link, ("",))[0] != folder:
            self._unread[link] = folder, self._records(folder, is_old_layout)
        records, data = self._unread[link][1], b""
        while records and len(data) + len(records[0]) <= size:
            data += records.popleft()
        if not data:
            del self._unread[link]
        return data

    def _records(self, folder: str, is_old_layout: bool) -> deque[bytes]:
        """Lay the entries out as `getdents64` does, or as `getdents`, which has the kind last."""
        records: deque[bytes] = deque()
        for name, backing in {".": folder, "..": folder, **self._overlay.children(folder)}.items():
            with contextlib.suppress(FileNotFoundError):
                status, text = os.lstat(backing), os.fsencode(name)
                size = (len(text) + 27) // 8 * 8
                kind = bytes([stat.S_IFMT(status.st_mode) >> 12])
                head = struct.pack("=QqH", status.st_ino, len(records) + 1, size)
                if is_old_layout:
                    records.append((head + text).ljust(size - 1, b"\0") + kind)
                else:
                    records.append((head + kind + text).ljust(size, b"\0"))
        return records
