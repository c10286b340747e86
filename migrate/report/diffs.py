"""A file's change as lines of text, for the formats that people read."""

import difflib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from migrate.model.findings import FileChange
from migrate.report.model import Entry, Report
from migrate.source import files
from migrate.source.notebook import CELL_BREAK
from migrate.source.text import Source, Unreadable

CONTEXT_LINES = 3
Opcode = tuple[str, int, int, int, int]


@dataclass(frozen=True)
class Line:
    sign: str
    text: str
    # Indices in the old and the new file's lines.
    old: int | None
    new: int | None


@dataclass(frozen=True, eq=False)
class Diff:
    path: Path
    old: Source
    new: Source

    @cached_property
    def _lines(self) -> list[list[str]]:
        sides = (each.text.removesuffix("\n").split("\n") for each in (self.old, self.new))
        return [["# (next cell)" if line == CELL_BREAK else line for line in side] for side in sides]

    @cached_property
    def _groups(self) -> list[list[Opcode]]:
        old, new = self._lines
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
        return [list(each) for each in matcher.get_grouped_opcodes(CONTEXT_LINES)]

    @cached_property
    def hunks(self) -> list[list[Line]]:
        old, new = self._lines
        hunks = []
        for group in self._groups:
            hunk = []
            for tag, i, i_end, j, j_end in group:
                if tag == "equal":
                    hunk += [Line(" ", old[at], at, at - i + j) for at in range(i, i_end)]
                else:
                    hunk += [Line("-", old[at], at, None) for at in range(i, i_end)]
                    hunk += [Line("+", new[at], None, at) for at in range(j, j_end)]
            hunks.append(hunk)
        return hunks


class Diffs:
    """Makes each diff once, though all pipelines of a change set show it."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._made: dict[FileChange, Diff | None] = {}

    def of(self, entry: Entry) -> list[Diff]:
        changes = self._report.changes_of(entry.finding) if entry.finding else _since_old_code(entry)
        for change in changes:
            if change not in self._made:
                self._made[change] = _diff(change)
        return list(filter(None, map(self._made.get, changes)))


def _since_old_code(entry: Entry) -> tuple[FileChange, ...]:
    trial = entry.trials[0]
    paths = sorted({entry.place.path, *(path for path, _ in trial.result.built_at)})
    olds = [(path, trial.run.old.get(path)) for path in paths if path.is_file()]
    return tuple(FileChange(path, old, path.read_bytes()) for path, old in olds if old)


def _diff(change: FileChange) -> Diff | None:
    try:
        return Diff(change.path, *(files.parse(change.path, raw) for raw in (change.before, change.after)))
    except Unreadable:
        return None  # Only code migrated by hand can be that, and its verdict says so.
