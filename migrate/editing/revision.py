"""The project as it reads after some rounds of edits, with the way back to the old code's lines."""

import ast
from collections.abc import Mapping, Sequence
from pathlib import Path

from migrate.editing.fresh_names import Names
from migrate.editing.safety import Inspector
from migrate.model.edits import Edit
from migrate.model.findings import FileChange, Note
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.program import Program
from migrate.source.line_map import original_lines
from migrate.source.text import Source


class Revision:
    """A copy of the program that edits are applied to, so that the analysis can read their result."""

    def __init__(self, program: Program) -> None:
        self._old, self.program = program, program.copy()
        self.origins, self.names, self.inspector = Origins(self.program), Names(self.program), Inspector()
        # For each line of a changed file, the change set that wrote it, as `author_of` gives it.
        self._authors: dict[Path, list[int | None]] = {}
        self._old_lines: dict[Source, list[int]] = {}

    @property
    def changed(self) -> list[Path]:
        """The files that edits were applied to."""
        return sorted(self._authors)

    def source(self, path: Path, old: bool = False) -> Source:
        """Return the file as it now reads, or as it did at first."""
        module = (self._old if old else self.program).module(path)
        assert module
        return module.source

    def adopt(self, node: ast.expr, change_set: int) -> None:
        """Count the node's line as written by the change set, though it is old."""
        source = tree.source_of(node)
        self._authors.setdefault(source.path, [None] * len(source.lines))[node.lineno - 1] = change_set

    def flaw(self, edits: Sequence[Edit]) -> str:
        """Return what would be wrong with a file after the edits, or ""."""
        paths = sorted({edit.path for edit in edits})
        flaws = (self.inspector.flaw(self.source(path), _of_file(edits, path)) for path in paths)
        return next(filter(None, flaws), "")

    def apply(self, edits: Sequence[Edit], change_sets: Mapping[Edit, int] | None = None) -> None:
        """Apply edits of the current text. The nodes of the changed files are new afterwards."""
        for path in {edit.path for edit in edits}:
            source, own = self.source(path), [*dict.fromkeys(_of_file(edits, path))]
            authors = self._authors.setdefault(path, [None] * len(source.lines))
            for edit in sorted(own, key=lambda edit: (edit.start, edit.end))[::-1]:
                _credit(authors, source, edit, (change_sets or {}).get(edit, 0))
            self.program.update(path, source.apply(own))
        self.origins, self.names = Origins(self.program), Names(self.program)

    def files(self) -> tuple[FileChange, ...]:
        """Return the files that differ from the old code."""
        found = [
            FileChange(path, self.source(path, old=True).raw, self.source(path).raw) for path in self.changed
        ]
        return tuple(file for file in found if file.before != file.after)

    def author_of(self, node: ast.expr | ast.stmt) -> int | None:
        """Return the change set that wrote the node's line: 0 if that is not known, None if the line is
        old.
        """
        authors = self._authors.get(tree.source_of(node).path, [])
        return authors[node.lineno - 1] if node.lineno <= len(authors) else None

    def note(self, node: ast.expr | ast.stmt, text: str) -> Note:
        """Return a note at the line of the old code from which the node's line came."""
        new = tree.source_of(node)
        old, line = self.source(new.path, old=True), self._lines_of(new)[node.lineno - 1]
        start = ast.Pass(lineno=line + 1, col_offset=0, end_lineno=line + 1, end_col_offset=0)
        return Note(old.place(start), text, old.line_at(start))

    def _lines_of(self, new: Source) -> list[int]:
        """Return for each line the index of the old line in its place."""
        if new not in self._old_lines:
            self._old_lines[new] = original_lines(self.source(new.path, old=True).lines, new.lines)
        return self._old_lines[new]


def _of_file(edits: Sequence[Edit], path: Path) -> list[Edit]:
    return [edit for edit in edits if edit.path == path]


def _credit(authors: list[int | None], source: Source, edit: Edit, change_set: int) -> None:
    """Replace the authors of the edit's lines.

    Without a change set of its own, it takes that of the old lines.
    """
    first, last = source.line_of(edit.start), source.line_of(edit.end)
    author = change_set or next(filter(None, authors[first : last + 1]), 0)
    keeps_last_line = edit.end == source.line_starts[last] and edit.text[-1:] in ("", "\n")
    authors[first : last + 1] = [
        *[author] * edit.text.count("\n"),
        authors[last] if keeps_last_line else author,
    ]
