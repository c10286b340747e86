"""A file's change as lines of text, for the formats that people read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from migrate.model.findings import FileChange
from migrate.report.model import Report, ReportItem
from migrate.source import files, line_diff
from migrate.source.notebook import CELL_BREAK
from migrate.source.text import Source, Unreadable

CONTEXT_LINES = 3


@dataclass(frozen=True)
class DiffLine:
    """One line of a hunk. `sign` is "-", "+" or a space."""

    sign: str
    text: str
    # Indices in the old and the new file's lines.
    old: int | None
    new: int | None


@dataclass(frozen=True, eq=False)
class Diff:
    """The old and the new version of one file."""

    path: Path
    old: Source
    new: Source

    @cached_property
    def _lines(self) -> list[list[str]]:
        """Return the old and the new lines, with a notebook's cell breaks spelled out."""
        sides = (source.text.removesuffix("\n").split("\n") for source in (self.old, self.new))
        return [["# (next cell)" if line == CELL_BREAK else line for line in side] for side in sides]

    @cached_property
    def hunks(self) -> list[list[DiffLine]]:
        """Return the groups of changed lines, each with its context."""
        old, new = self._lines
        hunks = []
        for group in line_diff.hunks(old, new, CONTEXT_LINES):
            hunk = []
            for tag, i, i_end, j, j_end in group:
                if tag == "equal":
                    hunk += [DiffLine(" ", old[at], at, at - i + j) for at in range(i, i_end)]
                else:
                    hunk += [DiffLine("-", old[at], at, None) for at in range(i, i_end)]
                    hunk += [DiffLine("+", new[at], None, at) for at in range(j, j_end)]
            hunks.append(hunk)
        return hunks


class Diffs:
    """Makes each diff once, though all pipelines of a change set show it."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._made: dict[FileChange, Diff | None] = {}

    def of(self, item: ReportItem) -> list[Diff]:
        """Return the diffs of an item: what `fix` would change, or what has changed since the old code."""
        changes = self._report.changes_of(item.finding) if item.finding else _since_old_code(item)
        for change in changes:
            if change not in self._made:
                self._made[change] = _diff(change)
        return list(filter(None, map(self._made.get, changes)))


def _since_old_code(item: ReportItem) -> tuple[FileChange, ...]:
    """Return how the files that built a hand-migrated pipeline differ from their `--before` version."""
    if not item.since:
        return ()
    old = item.since.old
    paths = {item.place.path, *(path for trial in item.trials for path, _ in trial.result.built_at)}
    ran = {path for trial in item.trials if trial.result.setup for path, _ in trial.result.setup.lines_run}
    added = [path for path in sorted({*old, *ran}) if old.get(path) is None and path.is_file()]
    changes = []
    for path in sorted(paths):
        if (before := old.get(path)) and (now := path if path.is_file() else _renamed(before, added)):
            changes.append(FileChange(now, before, now.read_bytes()))
    return tuple(changes)


def _renamed(before: bytes, added: Sequence[Path]) -> Path | None:
    """Return the added file that shares the most lines with one that has gone, if any shares one."""
    lines = set(before.splitlines()) - {b""}
    shared = {path: len(lines.intersection(path.read_bytes().splitlines())) for path in added}
    return max((path for path in added if shared[path]), key=shared.__getitem__, default=None)


def _diff(change: FileChange) -> Diff | None:
    """Return the diff of a change, or None if either version cannot be parsed."""
    try:
        return Diff(change.path, *(files.parse(change.path, raw) for raw in (change.before, change.after)))
    except Unreadable:
        return None  # Only code migrated by hand can be that, and its verdict says so.
