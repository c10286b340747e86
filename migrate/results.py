"""Turns a conversion into the files that `fix` writes, by way of the port to TensorFlow 2 if that is
asked.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from migrate.model.conversion import Conversion
from migrate.model.edits import ChangeSet, Edit
from migrate.model.findings import FileChange, Migration, with_leftovers
from migrate.semantic.program import Program
from migrate.source.settings import Settings
from migrate.tf2.port import Port


def migration_of(
    conversion: Conversion, program: Program, may_edit: Callable[[Path], bool], settings: Settings
) -> Migration:
    """Return the changed files, as a whole and for each change set by itself."""
    plain = Migration(
        conversion.findings,
        _applied(program, conversion.edits),
        change_sets=tuple(_applied(program, change_set.edits) for change_set in conversion.change_sets),
        reader_gaps=conversion.reader_gaps,
        without_runner_start=conversion.without_runner_start,
    )
    if not settings.tf2 or not conversion.change_sets:
        return plain

    def port(change_sets: Mapping[int, ChangeSet], edits: Sequence[Edit]) -> Port:
        return Port(program, may_edit, change_sets, settings.strict).run(edits)

    numbered = dict(enumerate(conversion.change_sets, 1))
    whole = port(numbered, conversion.edits)
    findings = [
        replace(finding, listed_changes=(*finding.listed_changes, *whole.changes[finding.change_set or 0]))
        for finding in conversion.findings
    ]
    return replace(
        plain,
        findings=with_leftovers(findings, whole.leftovers),
        files=whole.revision.files(),
        change_sets=tuple(
            port({number: own}, own.edits).revision.files() for number, own in numbered.items()
        ),
    )


def _applied(program: Program, edits: Sequence[Edit]) -> tuple[FileChange, ...]:
    modules = filter(None, map(program.module, sorted({edit.path for edit in edits})))
    return tuple(
        FileChange(source.path, source.raw, source.apply(edit for edit in edits if edit.path == source.path))
        for source in (module.source for module in modules)
    )
