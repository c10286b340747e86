"""Turns a conversion into the files that `fix` writes, after the passes that its options ask for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from migrate.editing.revision import Revision
from migrate.model.conversion import Conversion
from migrate.model.edits import Edit
from migrate.model.findings import Change, FileChange, Migration, Note, with_leftovers
from migrate.model.handover import DatasetIterator
from migrate.semantic.program import Program
from migrate.source.settings import Settings


class _Passed(NamedTuple):
    """The files after the later passes, with what those list for each change set, and leave."""

    files: tuple[FileChange, ...]
    changes: dict[int, list[Change]]
    leftovers: list[Note]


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
    if not (settings.tf2 or settings.cache or settings.vectorize):
        return plain
    # Most runs can spare themselves these imports.
    from migrate.tf2 import existing
    from migrate.tf2.port import Port
    from migrate.tuning.caches import Caches
    from migrate.tuning.parallel_decoding import ParallelDecoding

    def passed(
        change_sets: Mapping[int, Sequence[Edit]], edits: Sequence[Edit], old: Sequence[DatasetIterator] = ()
    ) -> _Passed:
        revision = Revision(program)
        for iterator in old:
            revision.adopt(iterator.call, max(change_sets))
        revision.apply(edits, {edit: number for number, own in change_sets.items() for edit in own})
        passes: list[ParallelDecoding | Caches | Port] = []
        if settings.vectorize:
            passes.append(ParallelDecoding(revision, settings.strict).run())
        if settings.cache:
            passes.append(Caches(revision, settings).run())
        if settings.tf2:
            passes.append(Port(revision, may_edit, change_sets, settings.strict).run(old))
        changes = {
            number: [change for done in passes for change in done.changes[number]] for number in change_sets
        }
        return _Passed(revision.files(), changes, [note for done in passes for note in done.leftovers])

    numbered = {number: own.edits for number, own in enumerate(conversion.change_sets, 1)}
    apart = [passed({number: edits}, edits).files for number, edits in numbered.items()]
    findings, last = [*conversion.findings], len(numbered) + 1
    old = existing.iterators(program, with_iterators)
    if old and (files := passed({last: ()}, (), old).files):
        numbered[last] = ()
        apart.append(files)
        findings += [
            existing.finding(iterator, last) for iterator in [it for it in old if not it.is_aside] or old
        ]
    if not numbered:
        return plain
    whole = passed(numbered, conversion.edits, old if last in numbered else ())
    findings = [
        replace(found, listed_changes=(*found.listed_changes, *whole.changes.get(found.change_set or 0, ())))
        for found in findings
    ]
    return replace(
        plain, findings=with_leftovers(findings, whole.leftovers), files=whole.files, change_sets=tuple(apart)
    )


def _applied(program: Program, edits: Sequence[Edit]) -> tuple[FileChange, ...]:
    modules = filter(None, map(program.module, sorted({edit.path for edit in edits})))
    return tuple(
        FileChange(source.path, source.raw, source.apply(edit for edit in edits if edit.path == source.path))
        for source in (module.source for module in modules)
    )
