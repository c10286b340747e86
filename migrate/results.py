"""Turns a conversion into the files that `fix` writes, and ports those to TensorFlow 2 if asked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from migrate.model.conversion import Conversion
from migrate.model.edits import Edit
from migrate.model.findings import FileChange, Migration, with_leftovers
from migrate.semantic.program import Program
from migrate.source.settings import Settings


def migration_of(
    conversion: Conversion,
    program: Program,
    may_edit: Callable[[Path], bool],
    settings: Settings,
    with_iterators: Sequence[Path],
) -> Migration:
    """Return the changed files, as a whole and for each change set by itself.

    The iterators that the files `with_iterators` have already are one more change set.
    """
    plain = Migration(
        conversion.findings,
        _applied(program, conversion.edits),
        change_sets=tuple(_applied(program, change_set.edits) for change_set in conversion.change_sets),
        reader_gaps=conversion.reader_gaps,
        without_runner_start=conversion.without_runner_start,
    )
    if not settings.tf2:
        return plain
    # Most runs can spare themselves these imports.
    from migrate.tf2 import existing
    from migrate.tf2.port import Port

    def port(change_sets: Mapping[int, Sequence[Edit]]) -> Port:
        return Port(program, may_edit, change_sets, settings.strict)

    numbered = {number: own.edits for number, own in enumerate(conversion.change_sets, 1)}
    apart = [port({number: edits}).run(edits).revision.files() for number, edits in numbered.items()]
    findings, last = [*conversion.findings], len(numbered) + 1
    old = existing.iterators(program, with_iterators)
    if old and (files := port({last: ()}).run((), old).revision.files()):
        numbered[last] = ()
        apart.append(files)
        findings += [
            existing.finding(iterator, last) for iterator in [it for it in old if not it.is_aside] or old
        ]
    if not numbered:
        return plain
    whole = port(numbered).run(conversion.edits, old if last in numbered else ())
    findings = [
        replace(finding, listed_changes=(*finding.listed_changes, *whole.changes[finding.change_set or 0]))
        for finding in findings
    ]
    return replace(
        plain,
        findings=with_leftovers(findings, whole.leftovers),
        files=whole.revision.files(),
        change_sets=tuple(apart),
    )


def _applied(program: Program, edits: Sequence[Edit]) -> tuple[FileChange, ...]:
    modules = filter(None, map(program.module, sorted({edit.path for edit in edits})))
    return tuple(
        FileChange(source.path, source.raw, source.apply(edit for edit in edits if edit.path == source.path))
        for source in (module.source for module in modules)
    )
