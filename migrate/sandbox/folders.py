"""What the kernel keeps for each process but cannot know in a layer: its current folder, and its listings."""

import contextlib
import os
import re
import stat
import struct
from collections import deque
from pathlib import Path

import psutil

from migrate.sandbox.overlay_fs import Layer
from migrate.sandbox.seccomp_notify import Notice


def _field(path: str, name: str) -> int:
    return int(re.findall(rb"(?m)^%b:\s*(\d+)" % name.encode(), Path(path).read_bytes())[0])


def _process_of(thread: int) -> int:
    return _field(f"/proc/{thread}/status", "Tgid")


class CurrentFolders:
    """A process cannot really enter a folder that only the layer has, so we remember that it did."""

    def __init__(self) -> None:
        # None says that the kernel is right.
        self._entered: dict[psutil.Process, str | None] = {}

    def pretended(self, thread: int) -> str | None:
        if not self._entered:
            return None
        process = psutil.Process(_process_of(thread))
        if process not in self._entered:
            known = (self._entered[each] for each in process.parents() if each in self._entered)
            self._entered[process] = next(known, None)
        return self._entered[process]

    def enter(self, thread: int, backing: str | None) -> None:
        if backing or self._entered:
            process, before = psutil.Process(_process_of(thread)), self.pretended(thread)
            for child in process.children():
                self._entered.setdefault(child, before)
            self._entered[process] = backing


class Listings:
    """The entries that are still to be read from each open folder that the layer has changed."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self._unread: dict[str, tuple[str, deque[bytes]]] = {}

    def forget_closed(self) -> None:
        for link, (folder, _) in list(self._unread.items()):
            if os.path.realpath(link) != folder:
                del self._unread[link]

    def read(self, notice: Notice, descriptor: int, size: int, is_old_layout: bool) -> bytes | None:
        """Return the next records, or None if the kernel's own listing is right or has already begun."""
        folder = os.readlink(f"/proc/{notice.pid}/fd/{descriptor}")
        if folder not in self._layer.changed or _field(f"/proc/{notice.pid}/fdinfo/{descriptor}", "pos"):
            return None
        link = f"/proc/{_process_of(notice.pid)}/fd/{descriptor}"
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
        for name, backing in {".": folder, "..": folder, **self._layer.children(folder)}.items():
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
