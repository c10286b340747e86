"""One project: its files as they are on disk, with the editor's buffers laid over them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from migrate.model.findings import Migration, Note, Place
from migrate.project import Project
from migrate.server.buffers import Buffer
from migrate.source import files
from migrate.source.text import Unreadable


class ProjectOverlay:
    """A project's files with the open buffers in place of the saved ones, and the cached analyses of them."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.buffers: dict[Path, Buffer] = {}
        # Taken first, so that a file written while the project is read counts as changed.
        self._stamps = dict(_stamps(project.root))
        self._workspace = project.open()
        self._migrations: dict[tuple[Path, Place | None, bool | None, bool], Migration] = {}

    def migrate(
        self, path: Path, only: Place | None = None, vectorize: bool | None = None, tf2: bool = False
    ) -> Migration:
        """Return what `fix` would do for a file, or for `only` one of its pipelines.

        The result is cached until a file changes: editors ask for actions whenever the cursor moves.
        """
        key = path, only, vectorize, tf2
        if key not in self._migrations:
            self._migrations[key] = self._workspace.migrate(*key)
        return self._migrations[key]

    def set_buffers(self, buffers: Mapping[Path, Buffer]) -> bool:
        """Take over the open buffers that lie in this project. Return whether any file's content changed."""
        old = self.buffers
        self.buffers = {
            path: buffer for path, buffer in buffers.items() if path.is_relative_to(self.project.root)
        }
        changed = {
            path: new.raw for path, new in self.buffers.items() if path not in old or old[path].raw != new.raw
        }
        closed = {path: self._saved(path) for path in old.keys() - self.buffers.keys()}
        return self._put(closed | changed)

    def rescan(self) -> bool:
        """Read the closed files that have changed on disk. Return whether there were any."""
        old, self._stamps = self._stamps, dict(_stamps(self.project.root))
        changed = {path for path, _ in old.items() ^ self._stamps.items()} - self.buffers.keys()
        return self._put({path: self._saved(path) for path in changed})

    def _put(self, contents: Mapping[Path, bytes | Note | None]) -> bool:
        """Pass new file contents to the analysis, and drop its cached results.

        Return whether there were any.
        """
        for path, raw in contents.items():
            self._workspace.put(path, raw)
            self._migrations.clear()
        return bool(contents)

    def _saved(self, path: Path) -> bytes | Note | None:
        """Return a file's bytes on disk, a note if it is unreadable, or None if it is not in the project.

        A file that git ignores belongs to the project only while it is open.
        """
        try:
            return files.read(path) if path in self._stamps else None
        except Unreadable as error:
            return error.note if os.path.lexists(path) else None


def _stamps(root: Path) -> Iterator[tuple[Path, tuple[int, ...]]]:
    """Yield each source file of a project, with the times and the size by which to notice a change."""
    for path in files.gather(root, []).files:
        with suppress(OSError):
            status = path.stat()
            yield path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size)
