"""Finds the project of each open file, and knows whose diagnostics are out of date."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from migrate.model.findings import UserError
from migrate.project import Project, may_be_legacy
from migrate.server.buffers import Buffer
from migrate.server.overlay import Overlay
from migrate.server.view import View
from migrate.source.files import SUFFIXES, project_root


class Projects:
    def __init__(self) -> None:
        self._buffers: Mapping[str, Buffer] = {}
        self._folders: Sequence[Path] = ()
        self._overlays: dict[Path, Overlay] = {}
        # An ordered set of addresses. The last comes first, which is the one being typed in.
        self._outdated: dict[str, None] = {}
        # Open files whose project could not be read.
        self._failed: set[str] = set()

    def update(self, buffers: Mapping[str, Buffer], folders: Sequence[Path]) -> None:
        """Takes what the editor has open now, and the folders that it shows."""
        old, self._buffers, self._folders = self._buffers, buffers, folders
        if old != buffers:
            for overlay in self._overlays.values():
                # A change set reaches beyond a file's own imports, so any open file may depend on the edit.
                if overlay.lay(self._sources()):
                    self._outdate([each.uri for each in overlay.buffers.values()])
            self._outdate([uri for uri, each in buffers.items() if old.get(uri) is not each])

    def rescan(self) -> bool:
        """Catches up with the disk, settings included. Says whether anything has changed."""
        changed = [root for root, each in list(self._overlays.items()) if each.buffers and self._rescan(each)]
        self._outdate([*self._failed])
        for root in changed:
            self._outdate([each.uri for path, each in self._sources().items() if path.is_relative_to(root)])
        self._failed.clear()
        return bool(changed)

    def next_outdated(self) -> Buffer | None:
        while self._outdated:
            if buffer := self._buffers.get(self._outdated.popitem()[0]):
                return buffer
        return None

    def view(self, buffer: Buffer) -> View | None:
        """None if there is nothing to look for. Raises UserError if there is, but that cannot be done."""
        path = buffer.path
        if not path or path.suffix not in SUFFIXES:
            if _may_be_legacy(buffer):
                raise UserError("save it as a .py or .ipynb file in its project, so its callers can be found")
            return None
        if "site-packages" in path.parts or not (root := self._root(path, buffer)):
            return None
        if root not in self._overlays:
            try:
                self._overlays[root] = Overlay(Project.around(root))
            except UserError:
                self._failed.add(buffer.uri)
                raise
            self._overlays[root].lay(self._sources())
        return View(self._overlays[root], buffer, path)

    def _root(self, path: Path, buffer: Buffer) -> Path | None:
        """The editor's folder plays the part that the current folder has for the commands."""
        root = project_root(path.parent)
        if (root / "pyproject.toml").exists() or (root / ".git").exists():
            return root
        if folders := [each for each in self._folders if path.is_relative_to(each)]:
            return max(folders)
        # A stray script may lie in a home folder, which is too much to read without cause.
        has_cause = any("tensorflow" in each.text for each in buffer.documents) or _may_be_legacy(buffer)
        return root if root in self._overlays or has_cause else None

    def _rescan(self, overlay: Overlay) -> bool:
        try:
            if Project.around(overlay.project.root) == overlay.project:
                return overlay.rescan()
        except UserError:
            pass  # It is reported when the project is opened again.
        del self._overlays[overlay.project.root]
        return True

    def _sources(self) -> dict[Path, Buffer]:
        return {b.path: b for b in self._buffers.values() if b.path and b.path.suffix in SUFFIXES}

    def _outdate(self, uris: Sequence[str]) -> None:
        for uri in uris:
            self._outdated.pop(uri, None)
            self._outdated[uri] = None


def _may_be_legacy(buffer: Buffer) -> bool:
    return any(may_be_legacy(each.text) for each in buffer.documents)
