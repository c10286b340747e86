"""Finds the project of each open file, and knows whose diagnostics are out of date."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from migrate.model.findings import UserError
from migrate.project import Project, may_be_legacy
from migrate.server.buffers import Buffer
from migrate.server.overlay import ProjectOverlay
from migrate.server.view import FileView
from migrate.source.files import SUFFIXES, project_root


class Projects:
    """The projects of all open files, and the queue of files whose diagnostics are out of date."""

    def __init__(self) -> None:
        self._buffers: Mapping[str, Buffer] = {}
        self._folders: Sequence[Path] = ()
        self._overlays: dict[Path, ProjectOverlay] = {}
        # An ordered set of addresses. The last comes first, which is the one being typed in.
        self._outdated: dict[str, None] = {}
        # Open files whose project could not be read.
        self._failed: set[str] = set()

    def update(self, buffers: Mapping[str, Buffer], folders: Sequence[Path]) -> None:
        """Take over the editor's open buffers and folders, and mark the files that a change may affect."""
        old, self._buffers, self._folders = self._buffers, buffers, folders
        if old != buffers:
            for overlay in self._overlays.values():
                # A change set reaches beyond a file's own imports, so any open file may depend on the edit.
                if overlay.set_buffers(self._sources()):
                    self._outdate([buffer.uri for buffer in overlay.buffers.values()])
            self._outdate([uri for uri, buffer in buffers.items() if old.get(uri) is not buffer])

    def rescan(self) -> bool:
        """Catch up with the files and settings on disk. Return whether anything has changed."""
        changed = [
            root
            for root, overlay in list(self._overlays.items())
            if overlay.buffers and self._rescan(overlay)
        ]
        self._outdate([*self._failed])
        for root in changed:
            self._outdate(
                [buffer.uri for path, buffer in self._sources().items() if path.is_relative_to(root)]
            )
        self._failed.clear()
        return bool(changed)

    def next_outdated(self) -> Buffer | None:
        """Pop and return the open buffer that was marked out of date last, or None."""
        while self._outdated:
            if buffer := self._buffers.get(self._outdated.popitem()[0]):
                return buffer
        return None

    def view(self, buffer: Buffer) -> FileView | None:
        """Return a buffer with its project, opening that if needed, or None if there is nothing to look for.

        Raise `UserError` if the buffer should be checked and cannot be.
        """
        path = buffer.path
        if not path or path.suffix not in SUFFIXES:
            if _may_be_legacy(buffer):
                raise UserError("save it as a .py or .ipynb file in its project, so its callers can be found")
            return None
        if "site-packages" in path.parts or not (root := self._root(path, buffer)):
            return None
        if root not in self._overlays:
            try:
                self._overlays[root] = ProjectOverlay(Project.around(root))
            except UserError:
                self._failed.add(buffer.uri)
                raise
            self._overlays[root].set_buffers(self._sources())
        return FileView(self._overlays[root], buffer, path)

    def _root(self, path: Path, buffer: Buffer) -> Path | None:
        """Return the root of a file's project, or None if a stray file gives no cause to read its folder.

        The editor's folder plays the part that the current folder has for the commands.
        """
        root = project_root(path.parent)
        if (root / "pyproject.toml").exists() or (root / ".git").exists():
            return root
        if folders := [folder for folder in self._folders if path.is_relative_to(folder)]:
            return max(folders)
        # A stray script may lie in a home folder, which is too much to read without cause.
        has_cause = any("tensorflow" in document.text for document in buffer.documents) or _may_be_legacy(
            buffer
        )
        return root if root in self._overlays or has_cause else None

    def _rescan(self, overlay: ProjectOverlay) -> bool:
        """Rescan one project, or drop it if its settings have changed. Return whether anything changed."""
        try:
            if Project.around(overlay.project.root) == overlay.project:
                return overlay.rescan()
        except UserError:
            pass  # It is reported when the project is opened again.
        del self._overlays[overlay.project.root]
        return True

    def _sources(self) -> dict[Path, Buffer]:
        """Return the open Python files and notebooks, by path."""
        return {
            buffer.path: buffer
            for buffer in self._buffers.values()
            if buffer.path and buffer.path.suffix in SUFFIXES
        }

    def _outdate(self, uris: Sequence[str]) -> None:
        """Mark these files to be checked again, ahead of those marked before."""
        for uri in uris:
            self._outdated.pop(uri, None)
            self._outdated[uri] = None


def _may_be_legacy(buffer: Buffer) -> bool:
    return any(may_be_legacy(document.text) for document in buffer.documents)
