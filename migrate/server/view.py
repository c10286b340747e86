"""A project seen from one open file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path

from migrate.model.findings import Finding, Migration, Place
from migrate.server.buffers import Buffer, ClosedFile, saved_text
from migrate.server.documents import Document
from migrate.server.overlay import Overlay


@dataclass(frozen=True)
class View:
    overlay: Overlay
    buffer: Buffer
    path: Path
    _closed: dict[Path, Buffer] = field(default_factory=dict)

    @property
    def migration(self) -> Migration:
        return self.overlay.migrate(self.path)

    def places(self, finding: Finding) -> list[Place]:
        """Where the finding shows in this file. The first is the one to underline."""
        places = [finding.place, *(each.place for each in reversed(finding.stages))]
        return [each for each in dict.fromkeys(places) if each.path == self.path]

    def ranges_in(self, uri: str) -> Iterator[tuple[Finding, types.Range]]:
        """Each place of each finding in this file, or in one of its cells."""
        for finding in self.migration.findings:
            for document, span in map(self.buffer.locate, self.places(finding)):
                if document.uri == uri:
                    yield finding, span

    def file(self, path: Path, raw: bytes | None = None) -> Buffer:
        """Any file of the project. If it is closed and no bytes are given, they are read from disk."""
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
        document, span = self.file(place.path).locate(place)
        return types.Location(document.uri, span)

    def name(self, path: Path, cell: int | None = None) -> str:
        return path.relative_to(self.overlay.project.root).as_posix() + (f":cell {cell}" if cell else "")

    def _uri(self, path: Path) -> str:
        """Through the same symbolic links as the open file, or the editor would open a second copy."""
        root = self.overlay.project.root
        folders: Sequence[Path] = (self.buffer.spelled_path or self.path).parents
        spelled = next((each for each in folders if each.resolve() == root), root)
        return from_fs_path(str(spelled / path.relative_to(root))) or path.as_uri()


def _read(path: Path) -> str:
    """Only links come here. If the file has just gone or been spoiled, they point at its start."""
    try:
        return saved_text(path.read_bytes())
    except (OSError, SyntaxError, UnicodeError):
        return ""
