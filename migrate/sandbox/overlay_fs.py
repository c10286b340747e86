"""A private view of the file system: the real files, with one run's changes laid over them.

A file or folder is known by its *backing*, the path at which its content really lies: in the store if the
run wrote it, and otherwise at its old place, even after a rename. Only the store is ever written to, and
the scratch folder around it, which belongs to us.
"""

import errno
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from migrate.sandbox.protection import Action

MOST_LINKS = 40


def failure(number: int) -> OSError:
    """Return an `OSError` with this error number."""
    return OSError(number, os.strerror(number))


def is_folder(backing: str) -> bool:
    """Whether a path is a folder, and not a link to one."""
    return os.path.isdir(backing) and not os.path.islink(backing)


def is_within(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies below it, judged by their text."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class DirEntry(NamedTuple):
    """A name in a folder. `backing` is None if nothing has that name."""

    folder: str
    name: str
    backing: str | None
    # Whether the kernel, which knows only the real files, would arrive elsewhere.
    diverted: bool = True

    def existing(self) -> str:
        """Return the backing, or raise ENOENT if there is none."""
        if self.backing is None:
            raise failure(errno.ENOENT)
        return self.backing


class OverlayFS:
    """A copy-on-write file system: it resolves paths, and keeps each change in a store folder."""

    def __init__(self, scratch: str, store: str) -> None:
        self._scratch = scratch
        self._store = store
        self._numbers = itertools.count()
        # For each folder's backing, the names that differ from what it really holds.
        self.changed: dict[str, dict[str, str | None]] = {}
        # Where each backing stands now, if not at its own path.
        self._homes: dict[str, tuple[str, str]] = {}
        self._walked: dict[tuple[str, str], DirEntry] = {}
        self._preloaded: set[tuple[str, str, str | None]] = set()
        # For each copy in the store, the real file that it was made from.
        self._originals: dict[str, str] = {}
        # The real files that the run opened to read. Their content may have gone anywhere.
        self.read: set[str] = set()
        # For each real path that was renamed, or read and then deleted, its latest backing.
        self._moved: dict[str, str] = {}
        # What the program tried that the overlay cannot do.
        self.blocked: list[str] = []

    def preload(self, path: str, content: bytes | None) -> None:
        """Put a file in place before the run, or with None, hide one. That does not count as a change."""
        folder = os.path.dirname(path)
        if self.find(folder).backing is None:
            if content is None:
                return
            self._preload_folder(folder)
        entry = self.find(path)
        backing = None if content is None else self._new_backing()
        if backing and content is not None:
            with open(backing, "wb") as file:
                file.write(content)
        self._set(entry, backing)
        self._preloaded.add((entry.folder, entry.name, backing))

    def _preload_folder(self, path: str) -> None:
        if self.find(os.path.dirname(path)).backing is None:
            self._preload_folder(os.path.dirname(path))
        entry, backing = self.find(path), self._new_backing()
        os.mkdir(backing)
        self._set(entry, backing)
        self._preloaded.add((entry.folder, entry.name, backing))

    def find(self, path: str) -> DirEntry:
        """Return the entry at an absolute path. It has no backing if the path cannot be resolved."""
        try:
            return self.resolve("/", path, follow=True, pid=os.getpid())
        except OSError:
            return DirEntry(*os.path.split(path), None)

    def resolve(self, start: str, path: str, follow: bool, pid: int) -> DirEntry:
        """Return the entry that a path names from the folder `start`, or raise the kernel's error.

        `follow` is for a link at the path's end, and `pid` for /proc/self.
        """
        folder, _, name = path.rpartition("/")
        if not folder or name in ("", ".", "..") or "proc" in folder or "/dev" in folder:
            return self._walk(start, path, follow, pid)
        # Programs ask about the same few folders thousands of times.
        if (above := self._walked.get((start, folder))) is None:
            above = self._walk(start, folder, True, pid)
            if not above.existing().startswith("/proc"):
                self._walked[start, folder] = above
        entry = self._walk(above.existing(), name, follow, pid)
        return entry._replace(diverted=True) if above.diverted else entry

    def _walk(self, start: str, path: str, follow: bool, pid: int) -> DirEntry:
        """Resolve a path one name at a time, as the kernel would."""
        pending = _parts(path)
        here = "/" if path.startswith("/") else start
        diverted, links = False, 0
        while pending:
            name = pending.pop()
            if name == "..":
                diverted |= here in self._homes
                here = self.home(here)[0]
                continue
            if here == "/proc" and name in ("self", "thread-self") and pending:
                name = str(pid)
            diverted |= name in self.changed.get(here, ())
            backing = self.child(here, name)
            if backing is None:
                if pending:
                    raise failure(errno.ENOENT if os.path.isdir(here) else errno.ENOTDIR)
                return DirEntry(here, name, None, diverted)
            if (pending or follow) and os.path.islink(backing):
                if (links := links + 1) > MOST_LINKS:
                    raise failure(errno.ELOOP)
                if onward := _link_target(here, backing):
                    here, more = onward
                    pending += more
                    continue
            if not pending:
                return DirEntry(here, name, backing, diverted)
            here = backing
        return DirEntry(*self.home(here), here, diverted)

    def child(self, folder: str, name: str) -> str | None:
        """Return the backing of a name in a folder, or None if there is no such name."""
        names = self.changed.get(folder, {})
        if name in names:
            return names[name]
        path = os.path.join(folder, name)
        try:
            os.lstat(path)
        except FileNotFoundError:
            return None
        return path

    def home(self, backing: str) -> tuple[str, str]:
        """Return the folder's backing and the name under which a backing stands now."""
        return self._homes.get(backing) or os.path.split(backing)

    def path_of(self, backing: str) -> str:
        """Return the path by which the program knows a backing."""
        folder, name = self.home(backing)
        return os.path.join(self.path_of(folder), name) if name else backing

    def children(self, folder: str) -> dict[str, str]:
        """Return the names that the program sees in a folder, with their backings."""
        found: dict[str, str | None] = {name: os.path.join(folder, name) for name in os.listdir(folder)}
        found |= self.changed.get(folder, {})
        return {name: backing for name, backing in found.items() if backing}

    def owns(self, backing: str) -> bool:
        """Whether a backing lies in the scratch folder, and so may be written to."""
        return is_within(backing, self._scratch)

    def _is_direct(self, entry: DirEntry) -> bool:
        """Whether changes to an entry are made for real.

        That holds in the scratch folder, since sockets and the probe's own files must be real.
        """
        in_scratch = self.owns(entry.folder) and not is_within(entry.folder, self._store)
        return in_scratch and entry.name not in self.changed.get(entry.folder, ())

    def _new_backing(self) -> str:
        """Return a path in the store that nothing uses yet."""
        return os.path.join(self._store, str(next(self._numbers)))

    def _set(self, entry: DirEntry, backing: str | None) -> None:
        """Point an entry's name at a backing, or with None, hide the name."""
        self._walked.clear()
        self.changed.setdefault(entry.folder, {})[entry.name] = backing
        if backing:
            self._homes[backing] = entry.folder, entry.name

    @contextmanager
    def creating(self, entry: DirEntry) -> Iterator[str]:
        """Yield the path at which to create a new entry's backing, and register the entry afterwards."""
        if entry.backing is not None:
            raise failure(errno.EEXIST)
        if self._is_direct(entry):
            yield os.path.join(entry.folder, entry.name)
        else:
            yield (backing := self._new_backing())
            self._set(entry, backing)

    def writable(self, entry: DirEntry, emptied: bool = False) -> str:
        """Return a backing that may be written to, copying a real file to the store first.

        With `emptied`, the copy starts empty.
        """
        backing = entry.existing()
        if self.owns(backing):
            return backing
        copy = self._new_backing()
        if emptied:
            open(copy, "wb").close()
        else:
            shutil.copy2(backing, copy, follow_symlinks=False)
        if not os.path.islink(copy):
            os.chmod(copy, os.stat(backing).st_mode & 0o777 | 0o600)
        if not emptied:
            self._originals[copy] = backing
        if backing in self._moved:
            self._moved[backing] = copy
        self._set(entry, copy)
        return copy

    def note_read(self, backing: str) -> None:
        """Record that the run read a real file, or its copy in the store."""
        if not self.owns(original := self._originals.get(backing, backing)):
            self.read.add(original)

    def remove(self, entry: DirEntry, as_folder: bool) -> None:
        """Delete a file, or with `as_folder` an empty folder, from the program's view."""
        backing = entry.existing()
        self._unlink(entry, as_folder)
        # A copy and a delete are a move too.
        if (original := self._originals.get(backing, backing)) in self.read:
            self._moved[original] = backing

    def _unlink(self, entry: DirEntry, as_folder: bool) -> None:
        backing = entry.existing()
        if as_folder != is_folder(backing):
            raise failure(errno.ENOTDIR if as_folder else errno.EISDIR)
        if as_folder and self.children(backing):
            raise failure(errno.ENOTEMPTY)
        self._walked.clear()
        if not self._is_direct(entry):
            self._set(entry, None)
        elif as_folder:
            os.rmdir(backing)
            self.changed.pop(backing, None)
        if self.owns(backing) and not as_folder:
            os.unlink(backing)

    def rename(self, source: DirEntry, goal: DirEntry) -> None:
        """Move an entry in the program's view, replacing the goal. No real file moves."""
        backing = source.existing()
        if backing == goal.backing:
            return
        if is_within(self.path_of(goal.folder), self.path_of(backing)):
            raise failure(errno.EINVAL)
        self._walked.clear()
        if goal.backing:
            self._unlink(goal, is_folder(backing))
        if self._is_direct(source):
            with self.creating(goal._replace(backing=None)) as moved:
                os.rename(backing, moved)
            for folder in [path for path in self.changed if is_within(path, backing)]:
                for name, inner in self.changed.pop(folder).items():
                    self._set(DirEntry(moved + folder[len(backing) :], name, None), inner)
        else:
            self._set(source, None)
            self._set(goal, backing)
            if not self.owns(original := self._originals.get(backing, backing)):
                self._moved[original] = backing

    def moves(self) -> Iterator[tuple[str, str | None]]:
        """Yield each real path that the run moved, and where it stands now. None says that it is gone."""
        for original, backing in self._moved.items():
            path = self.path_of(backing)
            try:
                is_there = self.resolve("/", path, follow=False, pid=os.getpid()).backing == backing
            except OSError:
                is_there = False
            if not is_there or path != original:
                yield original, path if is_there else None

    def changes(self) -> Iterator[tuple[str, Action, str | None]]:
        """Yield the outermost paths that now differ from the real ones, each with its action and backing."""
        for folder, names in self.changed.items():
            if self.owns(folder) or self.find(folder).backing != folder:
                continue
            for name, backing in names.items():
                path = os.path.join(folder, name)
                existed = os.path.lexists(path)
                if (folder, name, backing) in self._preloaded or backing == path or not (backing or existed):
                    continue
                yield path, "deleted" if backing is None else "changed" if existed else "created", backing


def _link_target(folder: str, link: str) -> tuple[str, list[str]] | None:
    """Return the folder from which a link's target is resolved, and its names. None if it has no path."""
    goal = os.readlink(link)
    if not folder.startswith("/proc/"):
        return "/" if goal.startswith("/") else folder, _parts(goal)
    # A link in /proc names an open file by its backing, or a pipe by no path at all.
    return (goal, []) if goal.startswith("/") and os.path.lexists(goal) else None


def _parts(path: str) -> list[str]:
    """Return the names in a path, last first, to be popped."""
    return [part for part in reversed(path.split("/")) if part not in ("", ".")]
