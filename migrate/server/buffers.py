"""Files as the editor sees them, and the way between their texts and the bytes that the codemod reads."""

import io
import json
import re
import tokenize
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from migrate.model.findings import Place
from migrate.server.documents import Document

_CODING_LINE = re.compile(r"\A(\ufeff?(?:[^\r\n]*(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?)coding(?=[:=])")


@dataclass(frozen=True, eq=False)
class Buffer:
    """One state of an open text file. A change makes a new one."""

    uri: str
    documents: tuple[Document, ...]

    @cached_property
    def spelled_path(self) -> Path | None:
        """Return the path as the editor has it, perhaps through a symbolic link, or None if it is no file."""
        return Path(path) if (path := to_fs_path(self.uri)) else None

    @cached_property
    def path(self) -> Path | None:
        """Return the path with links resolved, or None if the buffer is no file."""
        return self.spelled_path and self.spelled_path.resolve()

    @cached_property
    def raw(self) -> bytes:
        """Return the text as the bytes that the codemod is to read."""
        # The editor has decoded the text already, so its coding line is masked, at the same length.
        return _CODING_LINE.sub(r"\1Coding", self.documents[0].text).encode(errors="surrogatepass")

    def texts(self, raw: bytes) -> list[str]:
        """Return what each document would hold if the file had these bytes."""
        return [raw.decode()]

    def locate(self, place: Place) -> tuple[Document, types.Range]:
        """Return the document that holds a place, and the place's range in it."""
        document = self.documents[0]
        # A notebook seen as JSON has no cells to point at.
        return document, document.range_of(Place(place.path, 1) if place.cell else place)


@dataclass(frozen=True, eq=False)
class NotebookBuffer(Buffer):
    """One state of an open notebook, with a document for each cell."""

    python_cells: frozenset[str]

    @cached_property
    def raw(self) -> bytes:
        """Return the cells as a minimal notebook file, in which only Python cells are code."""
        cells = [
            {"cell_type": "code" if document.uri in self.python_cells else "raw", "source": document.text}
            for document in self.documents
        ]
        return json.dumps({"cells": cells}).encode()

    def texts(self, raw: bytes) -> list[str]:
        """Return the source of each cell in a notebook's bytes."""
        return cell_texts(raw)

    def locate(self, place: Place) -> tuple[Document, types.Range]:
        """Return the cell that holds a place, and the place's range in it."""
        if place.cell:
            document = self.documents[place.cell - 1]
            return document, document.range_of(place)
        # A syntax error counts its line through all the code, with one more line ahead of each cell.
        line = place.line
        for document in (cell for cell in self.documents if cell.uri in self.python_cells):
            length = document.position(len(document.lines)).line + 2
            if line <= length:
                return document, document.range_of(Place(place.path, max(line - 1, 1)))
            line -= length
        return self.documents[-1], self.documents[-1].range_of(Place(place.path, 1))


class ClosedFile(Buffer):
    """A file that the editor will have to open to follow a link or apply an edit."""

    def texts(self, raw: bytes) -> list[str]:
        """Return the file's one text, decoded by its coding line."""
        return [saved_text(raw)]


def saved_text(raw: bytes) -> str:
    """Decode a source file as Python does, keeping its line endings."""
    return raw.decode(tokenize.detect_encoding(io.BytesIO(raw).readline)[0])


def cell_texts(raw: bytes) -> list[str]:
    """Return the source of each cell in a notebook's bytes."""
    return ["".join(cell["source"]) for cell in json.loads(raw)["cells"]]
