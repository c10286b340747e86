"""The iterators that the old code has already, from plain `fix` or from a migration by hand."""

from collections.abc import Iterable
from pathlib import Path

from migrate.analysis import obstacles
from migrate.analysis.iterators import sites
from migrate.model.findings import SESSION_ITERATOR, Finding
from migrate.model.handover import DatasetIterator
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.program import Program


def iterators(program: Program, paths: Iterable[Path]) -> list[DatasetIterator]:
    """Return the iterators in the files, but for those that a comment tells the tool to ignore."""
    origins = Origins(program)
    modules = filter(None, map(program.module, paths))
    found = [iterator for module in modules for iterator in sites.iterators_in(origins, module, ())]
    return [iterator for iterator in found if not obstacles.is_ignored(SESSION_ITERATOR, iterator.call)]


def finding(iterator: DatasetIterator, change_set: int) -> Finding:
    """Return the finding for an iterator that is ported."""
    stage = tree.note(iterator.call, tree.last_name(iterator.call.func))
    message = f"iterator for sessions: {stage.text}"
    return Finding(SESSION_ITERATOR, stage.place, message, stage.source_line, (stage,), change_set=change_set)
