"""The iterators that the old code has already, from plain `fix` or from a migration by hand."""

from collections.abc import Iterable
from pathlib import Path

from migrate.analysis import obstacles
from migrate.analysis.iterators import sites
from migrate.model.findings import SESSION_ITERATOR, Finding
from migrate.model.handover import DatasetIterator
from migrate.semantic import scopes, tree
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
    target = tree.assigned_to(iterator.call)
    uses = scopes.uses_of(scopes.binding_at(target)) if target and scopes.name_of(target) else []
    methods = filter(None, map(tree.method_call_on, uses))
    calls = [iterator.call, *(call for name, call in methods if name == "get_next")]
    stages = tuple(tree.note(call, tree.last_name(call.func)) for call in calls)
    message, last = f"iterator for sessions: {stages[0].text}", stages[-1]
    return Finding(SESSION_ITERATOR, last.place, message, last.source_line, stages, change_set=change_set)
