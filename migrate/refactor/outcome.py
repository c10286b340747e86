"""Tells the result of converting refactored code in terms of the code that the user has."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from migrate.model.findings import FileChange, Finding, Migration
from migrate.refactor.retry import Applied, Attempt
from migrate.semantic.graphs import reachable
from migrate.semantic.program import Program


def from_original(migration: Migration, original: Program, attempt: Attempt) -> Migration:
    """Return the migration with the refactorings as part of its changes."""

    def rebased(files: Sequence[FileChange], more: Iterable[Path]) -> tuple[FileChange, ...]:
        after = {path: _raw(attempt.origins.program, path) for path in more}
        after |= {file.path: file.after for file in files}
        return tuple(FileChange(path, _raw(original, path), after[path]) for path in sorted(after))

    return replace(
        migration,
        findings=tuple(_with_last_refusal(finding, attempt) for finding in migration.findings),
        files=rebased(migration.files, (path for step in attempt.applied for path in step.paths)),
        change_sets=tuple(
            rebased(files, _edited_with(files, attempt.applied)) for files in migration.change_sets
        ),
    )


def _raw(program: Program, path: Path) -> bytes:
    module = program.module(path)
    assert module
    return module.source.raw


def _edited_with(files: Sequence[FileChange], applied: Sequence[Applied]) -> list[Path]:
    """Return the files, and those that have to change with them because a refactoring spans both."""

    def partners(path: Path) -> list[Path]:
        steps = [
            step for step in applied if path in step.paths or any(line[0] == path for line in step.stages)
        ]
        return [other for step in steps for other in step.paths]

    return reachable([file.path for file in files], partners)


def _with_last_refusal(finding: Finding, attempt: Attempt) -> Finding:
    """Give a declined pipeline the reasons that remain once the tool has taken the steps that it can."""
    lines = (stage.place.start_line for stage in finding.stages)
    last = next((attempt.last_refusals[line] for line in lines if line in attempt.last_refusals), None)
    return replace(finding, refusal=last) if finding.refusal and last else finding
