"""Moves each iterator out to the callers, one round of functions at a time, and then respells the input code.

Each round analyses the code as it then reads. It knows nothing of how an iterator came to be there.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from migrate.analysis.iterators import sites
from migrate.analysis.iterators.rounds import Round
from migrate.editing.draft import Draft
from migrate.editing.revision import Revision
from migrate.model.declined import Declined
from migrate.model.edits import Edit
from migrate.model.findings import Change, Note
from migrate.model.handover import Caller, DatasetIterator
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.respell import graph_mode
from migrate.rewrite.targets.dataset import return_dataset
from migrate.rewrite.targets.dataset.callers import CallerWriter
from migrate.rewrite.tidy import runner_start
from migrate.semantic import tree
from migrate.tf2 import messages
from migrate.tf2.input_names import respell_input_code
from migrate.tf2.versions import written_for

# A function that calls itself would go on for ever.
_MOST_ROUNDS = 8


class _HandedOver(NamedTuple):
    """A function that gives its dataset, in terms that outlast an edit of its file."""

    path: Path
    name: str
    # Which of the file's definitions of that name it is.
    position: int
    change_set: int


class Port:
    """One run of `--tf2` over the result of some change sets, which are given by number."""

    def __init__(
        self,
        revision: Revision,
        may_edit: Callable[[Path], bool],
        change_sets: Collection[int],
        strict: bool,
    ) -> None:
        self.revision = revision
        self._may_edit, self._change_sets, self._strict = may_edit, change_sets, strict
        self.changes: dict[int, list[Change]] = defaultdict(list)
        self.leftovers: list[Note] = []
        self._reasons: dict[ast.AST, str] = {}
        self._handed_over: list[_HandedOver] = []

    def run(self, existing: Sequence[DatasetIterator]) -> "Port":
        """Port the iterators that the change sets wrote, and the `existing` ones of the old code."""
        is_ported = any(iterator.is_callers for iterator in existing)
        version = written_for(self.revision.origins, self._iterators(), is_ported)
        for _ in range(_MOST_ROUNDS):
            if not self._hand_over():
                break
        for iterator in self._iterators():
            if not iterator.is_aside and not iterator.is_callers:
                self._list(self._change_set_of(iterator), messages.kept(iterator, self._reasons))
        self._leave_graph_mode_to_callers()
        self.leftovers = respell_input_code(
            self.revision, self._iterators(), self._functions(), self._may_edit, version
        )
        return self

    def _functions(self) -> list[tree.Function]:
        """Return the functions that have handed over their datasets."""
        found = []
        for path, name, position, _ in self._handed_over:
            namesakes = tree.index_of(self.revision.source(path).tree).definitions[name]
            found.append(sorted(namesakes, key=tree.start)[position])
        return [function for function in found if isinstance(function, tree.Function)]

    def _iterators(self) -> list[DatasetIterator]:
        """Return the iterators that are to be ported."""
        revision, functions = self.revision, self._functions()
        modules = [tree.index_of(revision.source(path).tree) for path in revision.changed]
        found = [
            iterator
            for module in modules
            for iterator in sites.iterators_in(revision.origins, module, functions)
        ]
        return [iterator for iterator in found if revision.author_of(iterator.call) is not None]

    def _change_set_of(self, iterator: DatasetIterator) -> int:
        """Return the change set that wrote the iterator or, for one in a caller, its dataset."""
        nodes = iterator.steps if iterator.is_callers else (iterator.call, *iterator.steps)
        return next(filter(None, map(self.revision.author_of, nodes)), min(self._change_sets))

    def _hand_over(self) -> bool:
        """Run one round. Return whether any function has handed over its dataset."""
        revision = self.revision
        planned = Round(revision.origins, self._iterators(), self._may_edit, self._strict)
        self._reasons = planned.reasons
        if not (edits := self._write(planned)):
            return False
        if flaw := revision.flaw(edits):
            self._reasons |= dict.fromkeys(planned.handovers, f"the rewrite failed its check: {flaw}")
            return False
        for handover in planned.handovers.values():
            function, number = handover.function, self._change_set_of(handover.sites[0].iterator)
            namesakes = sorted(tree.index_of(function).definitions[function.name], key=tree.start)
            path = tree.source_of(function).path
            self._handed_over.append(_HandedOver(path, function.name, namesakes.index(function), number))
            for iterator, remark in messages.handed_over(handover):
                self._list(self._change_set_of(iterator), remark)
        self._apply(edits)
        return True

    def _write(self, planned: Round) -> tuple[Edit, ...]:
        """Return the round's edits. A function whose rewrite is declined is left out, and the rest redone."""
        revision = self.revision
        while True:
            drafting, written = Drafting(revision.origins, revision.names, compat=True), set[Caller]()
            try:
                with revision.names.undone_on_error():
                    for handover in planned.handovers.values():
                        return_dataset.write(drafting, handover)
                        for caller in (caller for caller in handover.callers if caller not in written):
                            CallerWriter(drafting, caller, handover.contract).write()
                        written.update(handover.callers)
                return drafting.edits()
            except Declined as declined:
                planned.give_up(handover.function, declined.reason)

    def _apply(self, edits: Sequence[Edit]) -> None:
        """Apply the edits, and take back an import of `tf` that a module was given and no longer needs."""
        revision, spare = self.revision, []
        for path in sorted({edit.path for edit in edits}):
            own = [edit for edit in edits if edit.path == path]
            unused, _ = revision.inspector.newly_unused(revision.source(path), own)
            if "tf" in unused and not re.search(r"\btf\b", revision.source(path, old=True).text):
                spare.append(path)
        revision.apply(edits)
        for path in spare:
            runner_start.remove_imports(draft := Draft(revision.source(path)), {"tf"})
            revision.apply(draft.edits())

    def _leave_graph_mode_to_callers(self) -> None:
        revision = self.revision
        for path, number in {handed.path: handed.change_set for handed in self._handed_over}.items():
            drafting = Drafting(revision.origins, revision.names, compat=True)
            moved = graph_mode.move_out(drafting, tree.index_of(revision.source(path).tree), self._may_edit)
            if moved and not revision.flaw(edits := drafting.edits()):
                self._list(number, messages.graph_mode_moved(moved[0]))
                revision.apply(edits)

    def _list(self, change_set: int, remark: messages.Remark) -> None:
        place = self.revision.note(remark.node, "").place
        where = f"{place.path.name}{f':cell {place.cell}' if place.cell else ''}:{place.line}"
        change = Change(remark.kind, place, f"{remark.subject} ({where}) {remark.predicate}", remark.name)
        if change not in self.changes[change_set]:
            self.changes[change_set].append(change)
