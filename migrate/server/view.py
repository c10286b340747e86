"""A project seen from one open file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path

from migrate.model.findings import Finding, Migration, Place
from migrate.server.buffers import Buffer, ClosedFile, saved_text
from migrate.server.documents import Document
from migrate.server.overlay import ProjectOverlay


@dataclass(frozen=True)
class FileView:
    """An open file with its project, which is what diagnostics, hovers and fixes are made from."""

    overlay: ProjectOverlay
    buffer: Buffer
    path: Path
    _closed: dict[Path, Buffer] = field(default_factory=dict)

    @property
    def migration(self) -> Migration:
        """Return what `fix` would do for this file."""
        return self.overlay.migrate(self.path)

    def places(self, finding: Finding) -> list[Place]:
        """Return the places in this file at which a finding shows. The first is the one to underline."""
        places = [finding.place, *(stage.place for stage in reversed(finding.stages))]
        return [place for place in dict.fromkeys(places) if place.path == self.path]

    def ranges_in(self, uri: str) -> Iterator[tuple[Finding, types.Range]]:
        """Yield each finding with each of its ranges in one document: this file, or one of its cells."""
        for finding in self.migration.findings:
            for document, span in map(self.buffer.locate, self.places(finding)):
                if document.uri == uri:
                    yield finding, span

    def file(self, path: Path, raw: bytes | None = None) -> Buffer:
        """Return the buffer of any file of the project.

        A closed file is made from `raw`, or read from disk.
        """
        if path == self.path:
            return self.buffer
        if path in self.overlay.buffers:
            return self.overlay.buffers[path]
        if path not in self._closed:
            uri, codec = self._uri(path), self.buffer.documents[0].codec
            text = _read(path) if raw is None else saved_text(raw)
            self._closed[path] = ClosedFile(uri, (Document(uri, text, None, codec),))
        return self._closed[path]

    def location(self, place: Place) -> types.Location:
        """Return the protocol's location for a place in any file of the project."""
        document, span = self.file(place.path).locate(place)
        return types.Location(document.uri, span)

    def name(self, path: Path, cell: int | None = None) -> str:
        """Return a path from the project's root, with its cell if one is given."""
        return path.relative_to(self.overlay.project.root).as_posix() + (f":cell {cell}" if cell else "")

    def _uri(self, path: Path) -> str:
        """Return a closed file's URI, through the same symbolic links as the open file.

        Otherwise the editor would open a second copy.
        """
        root = self.overlay.project.root
        folders: Sequence[Path] = (self.buffer.spelled_path or self.path).parents
        spelled = next((folder for folder in folders if folder.resolve() == root), root)
        return from_fs_path(str(spelled / path.relative_to(root))) or path.as_uri()


def _read(path: Path) -> str:
    """Return a file's text for a link to it, or "" if it has gone or cannot be decoded."""
    try:
        return saved_text(path.read_bytes())
    except (OSError, SyntaxError, UnicodeError):
        return ""
