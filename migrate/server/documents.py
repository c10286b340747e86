"""A text as an editor holds it, and positions in it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from lsprotocol import types
from pygls.workspace import PositionCodec

from migrate.model.findings import Place

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def split_lines(text: str) -> list[str]:
    """Split a text into lines with their endings, as editors do.

    `str.splitlines`, which pygls uses, also splits at form feeds.
    """
    return _LINE.findall(text)


@dataclass(frozen=True)
class Document:
    """A file or a notebook's cell. One that is not open has no version."""

    uri: str
    text: str
    version: int | None
    # Counts columns in the units that the editor asked for.
    codec: PositionCodec

    @cached_property
    def lines(self) -> list[str]:
        """Return the lines, with their endings."""
        return split_lines(self.text)

    def position(self, line: int, column: int = 0) -> types.Position:
        """Return the protocol's position for a line and a character, both from 0.

        Past the end, return the end.
        """
        if line < len(self.lines):
            return types.Position(line, self.codec.client_num_units(self.lines[line].rstrip("\r\n")[:column]))
        if not self.text or self.text.endswith(("\n", "\r")):
            return types.Position(len(self.lines), 0)
        return self.position(len(self.lines) - 1, len(self.lines[-1]))

    def range_of(self, place: Place) -> types.Range:
        """Return the protocol's range for a place. A place without an end stands for its whole line."""
        if not place.end_line:
            return types.Range(self.position(place.line - 1), self.position(place.line - 1, len(self.text)))
        ends = (place.line, place.column), (place.end_line, place.end_column)
        # Few editors send the byte-order mark, and places do not count it.
        has_mark = self.text.startswith("\ufeff")
        start, end = (
            self.position(line - 1, column if has_mark and line == 1 else column - 1) for line, column in ends
        )
        return types.Range(start, end)

    def changed(self, change: types.TextDocumentContentChangeEvent, version: int) -> "Document":
        """Return the document after a change of its whole text or of a range.

        We ask for whole texts, but VS Code sends ranges for a notebook's cells all the same.
        """
        text = change.text
        if isinstance(change, types.TextDocumentContentChangePartial):
            start, end = self._offset(change.range.start), self._offset(change.range.end)
            text = self.text[:start] + text + self.text[end:]
        return replace(self, text=text, version=version)

    def _offset(self, position: types.Position) -> int:
        """Return the index in the text of one of the protocol's positions."""
        offset = sum(map(len, self.lines[: position.line]))
        units = 0
        for character in "".join(self.lines[position.line : position.line + 1]).rstrip("\r\n"):
            units += self.codec.client_num_units(character)
            if units <= position.character:
                offset += 1
        return offset
