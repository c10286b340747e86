"""Moves each iterator out to the callers, one function at a time, and then respells the input code."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from migrate.analysis.tf import effects, sessions
from migrate.analysis.tf.changes import gauge_lost
from migrate.analysis.tf.effects import Effect
from migrate.editing.draft import Draft
from migrate.editing.safety import Inspector
from migrate.model.declined import Declined
from migrate.model.edits import ChangeSet, Edit, MadeIterator
from migrate.model.findings import Change, ChangeKind, Note
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.tf2 import (
    callers,
    contrib,
    graph_mode,
    handovers,
    input_code,
    operators,
    respelling,
    sites,
    standardizing,
)
from migrate.rewrite.tf2.handovers import Handover
from migrate.rewrite.tf2.revision import Revision, in_edits
from migrate.rewrite.tf2.sites import Stays
from migrate.rewrite.tf2.table import table
from migrate.rewrite.tidy import runner_start
from migrate.semantic import tree
from migrate.semantic.program import Program

# A function that calls itself would go on for ever.
_MOST_ROUNDS = 8
_SUMMARIES = ("scalar", "image", "histogram", "audio", "text")
Planned = dict[tree.Function, tuple[Handover, list[ast.Call]]]


class Port:
    def __init__(
        self,
        program: Program,
        may_edit: Callable[[Path], bool],
        change_sets: Mapping[int, ChangeSet],
        strict: bool,
    ) -> None:
        self.revision, self._inspector = Revision(program), Inspector()
        self._may_edit, self._change_sets, self._strict = may_edit, change_sets, strict
        # For each change set.
        self.changes: dict[int, list[Change]] = defaultdict(list)
        self.leftovers: list[Note] = []
        self._reasons: dict[ast.AST, str] = {}
        self._handing_over: list[tuple[Path, str, int, MadeIterator]] = []

    def run(self, edits: Sequence[Edit]) -> "Port":
        """`edits` are those of the change sets, and of the clean-up after them."""
        made: dict[Edit, list[MadeIterator]] = {}
        for number, each in self._change_sets.items():
            made |= in_edits(each.edits, [replace(e, change_set=number) for e in each.iterators])
        self.revision.apply(edits, made)
        for _ in range(_MOST_ROUNDS):
            if not self._move_iterators():
                break
        self._list_session_code()
        self._leave_graph_mode_to_callers()
        self._respell()
        return self

    def _is_upgraded(self, path: Path) -> bool:
        own = [each for each in self._change_sets.values() if any(edit.path == path for edit in each.edits)]
        return all(each.is_upgraded for each in own or self._change_sets.values())

    def _move_iterators(self) -> bool:
        revision, planned = self.revision, self._plan()
        while planned:
            drafting = Drafting(revision.origins, revision.names, compat=True)
            writer, written = callers.Writer(drafting), set()
            try:
                with revision.names.undone_on_error():
                    for function, (handover, calls) in planned.items():
                        handovers.write(drafting, handover)
                        for call in (each for each in calls if each not in written):
                            writer.write(call, function, handover.contract, handover.sites[0].made)
                        written.update(calls)
            except Declined as declined:
                self._reasons[function] = declined.reason
                planned = self._in_step({key: each for key, each in planned.items() if key is not function})
                continue
            edits = drafting.edits()
            if flaw := self._flaw(edits):
                self._reasons |= dict.fromkeys(planned, f"the rewrite failed its check: {flaw}")
                return False
            for handover, _ in planned.values():
                self._list(handover)
            self._apply(edits, in_edits(edits, writer.made))
            return True
        return False

    def _plan(self) -> Planned:
        origins, planned, self._reasons = self.revision.origins, {}, {}
        makers: dict[ast.AST, list[tuple[ast.Call, MadeIterator]]] = defaultdict(list)
        for call, made in self.revision.iterators():
            makers[tree.scope_of(call)] += [(call, made)] * (not made.is_aside)
        for function, found in makers.items():
            if found and isinstance(function, tree.Function):
                try:
                    handover = handovers.plan(origins, function, [sites.read(*each) for each in found])
                    self._check_losses(handover)
                    planned[function] = (
                        handover,
                        callers.find(origins, function, handover.contract, self._may_edit),
                    )
                except Stays as stays:
                    self._reasons[function] = str(stays)
        # A function that calls another of them waits for the next round.
        calls = [call for _, found in planned.values() for call in found]
        return self._in_step(
            {f: each for f, each in planned.items() if not any(tree.contains(f, c) for c in calls)}
        )

    def _in_step(self, planned: Planned) -> Planned:
        """Functions that one call may run change together."""
        for function, (handover, calls) in planned.items():
            others = [each.function for call in calls for each in self.revision.origins.calls.callees(call)]
            contracts = [
                planned[e][0].contract if isinstance(e, tree.Function) and e in planned else None
                for e in others
            ]
            if any(each != handover.contract for each in contracts):
                self._reasons[function] = "its callers may also run a function that gives no such dataset"
                return self._in_step({key: each for key, each in planned.items() if key is not function})
        return planned

    def _check_losses(self, handover: Handover) -> None:
        origins, function = self.revision.origins, handover.function
        if self._strict and any(each.guard for each in handover.sites):
            raise Stays("its batches wait for an assertion")
        if not handover.summaries:
            return
        if self._strict or handover.sites[0].made.is_callers:
            raise Stays("it writes a summary of the batch")
        with_iterators = [tree.scope_of(call) for call, _ in self.revision.iterators()]
        others = [
            each
            for each in sessions.calls_near(origins, function, *_SUMMARIES)
            if Effect.SUMMARY in effects.effects_of_call(origins, each)
            and (tree.scope_of(each) not in with_iterators or isinstance(tree.scope_of(each), ast.Module))
        ]
        if not others and sessions.calls_near(origins, function, "merge_all"):
            raise Stays("it writes the only summary, without which merge_all() gives None")

    def _flaw(self, edits: Sequence[Edit]) -> str:
        paths = sorted({each.path for each in edits})
        flaws = (
            self._inspector.flaw(self.revision.source(p), [e for e in edits if e.path == p]) for p in paths
        )
        return next(filter(None, flaws), "")

    def _apply(self, edits: Sequence[Edit], made: Mapping[Edit, Sequence[MadeIterator]]) -> None:
        """A module that only passes the dataset on may no longer need the import that it was given."""
        revision, spare = self.revision, []
        for path in sorted({each.path for each in edits}):
            unused, _ = self._inspector.newly_unused(
                revision.source(path), [e for e in edits if e.path == path]
            )
            spare += [path] * (
                "tf" in unused and not re.search(r"\btf\b", revision.source(path, old=True).text)
            )
        revision.apply(edits, made)
        for path in spare:
            runner_start.remove_imports(draft := Draft(revision.source(path)), {"tf"})
            revision.apply(draft.edits(), {})

    def _add(
        self, made: MadeIterator, kind: ChangeKind, node: ast.expr | ast.stmt, text: str, name: str = ""
    ) -> None:
        """In the text, `@` stands for the node's place in the old code."""
        place = self.revision.note(node, "").place
        where = f"{place.path.name}{f':cell {place.cell}' if place.cell else ''}:{place.line}"
        change = Change(kind, place, text.replace("@", where, 1), name)
        if change not in self.changes[made.change_set]:
            self.changes[made.change_set].append(change)

    def _list(self, handover: Handover) -> None:
        function, contract = handover.function, handover.contract
        path, twins = tree.source_of(function).path, tree.index_of(function).definitions[function.name]
        self._handing_over.append(
            (path, function.name, sorted(twins, key=tree.start).index(function), handover.sites[0].made)
        )
        if contract.attributes:
            names = ", ".join(f"`{each}`" for each in contract.attributes)
            text = f"now keeps the dataset in `self.{contract.holder}`. Its callers set {names}."
        else:
            text = f"now returns the dataset{', and then its other results' * bool(contract.plain)}."
        for made in (each.made for each in handover.sites):
            self._add(
                made, ChangeKind.RETURNS_DATASET, function, f"{function.name}() (@) {text}", function.name
            )
        if _field_count(handover) > 2:
            text = (
                f"The elements of {function.name}() (@) have more than two fields. model.fit takes a third "
                "for sample weights: map them to (inputs, targets) first."
            )
            self._add(handover.sites[0].made, ChangeKind.EAGER, function, text)
        for site in (each for each in handover.sites if each.guard):
            text = "The assertions on the source (@) no longer run in a session."
            self._add(site.made, ChangeKind.ASSERTION_LOST, site.statement, text)
        for tail, _ in handover.ways:
            for each in tail.summaries:
                text = "The summary of the batch (@) is gone, since a dataset can hold none."
                self._add(tail.sites[0].made, ChangeKind.SUMMARY_LOST, each, text, gauge_lost(each).name)

    def _list_session_code(self) -> None:
        for call, made in self.revision.iterators():
            scope = tree.scope_of(call)
            if made.is_aside or made.is_callers:
                continue
            why = "no function returns its batches"
            if isinstance(scope, tree.Function):
                reason = self._reasons.get(scope, "it is called too deep")
                why = f"{scope.name}() cannot hand over the dataset: {reason}"
            text = (
                f"The pipeline (@) still ends in an iterator, since {why}. Under eager execution that gives"
            )
            self._add(
                made,
                ChangeKind.EAGER,
                call,
                f"{text} one batch; loop over {tree.brief(call.args[0])} instead.",
            )

    def _leave_graph_mode_to_callers(self) -> None:
        revision = self.revision
        for path, made in {path: made for path, _, _, made in self._handing_over}.items():
            drafting = Drafting(revision.origins, revision.names, compat=True)
            moved = graph_mode.move_out(drafting, tree.index_of(revision.source(path).tree), self._may_edit)
            if moved and not self._flaw(edits := drafting.edits()):
                text = "This module (@) no longer turns eager execution off. Its callers with sessions do."
                self._add(made, ChangeKind.EAGER, moved[0], text)
                revision.apply(edits, {})

    def _respell(self) -> None:
        revision = self.revision
        origins, drafting = revision.origins, Drafting(revision.origins, revision.names, compat=True)
        functions = [
            sorted(tree.index_of(revision.source(path).tree).definitions[name], key=tree.start)[n]
            for path, name, n, _ in self._handing_over
        ]
        datasets = [call.args[0] for call, made in revision.iterators() if not made.is_callers]
        by_file: dict[Path, set[ast.AST]] = defaultdict(set)
        for each in input_code.find(
            origins, datasets, [e for e in functions if isinstance(e, tree.Function)]
        ):
            by_file[tree.source_of(each).path].add(each)
        for path, nodes in sorted(by_file.items()):
            if self._may_edit(path):
                respelled = respelling.respell(drafting, nodes, self._is_upgraded(path))
                self.leftovers += [revision.note(node, operators.NOTICE) for node in respelled.comparisons]
                if not self._is_upgraded(path):
                    respelling.respell_imports(drafting, tree.index_of(revision.source(path).tree))
                dropped = contrib.drop_unused(drafting, revision.source(path))
                self.leftovers += self._left_in(
                    path, nodes, [e for e in respelled.gone if not tree.within(e, dropped)], dropped
                )
            elif any(_is_old(respelling.dotted(origins, each)) for each in nodes):
                self.leftovers.append(
                    self._at_top(path, "This input code is left out of the run, and keeps its old names.")
                )
        for call, made in revision.iterators():
            if made.is_aside:
                graph_mode.guard_summaries(drafting, call)
        edits = drafting.edits()
        if flaw := self._flaw(edits):
            self.leftovers.append(self._at_top(edits[0].path, f"The input code keeps its old names: {flaw}."))
        else:
            revision.apply(edits, {})

    def _at_top(self, path: Path, text: str) -> Note:
        return self.revision.note(self.revision.source(path).tree.body[0], text)

    def _left_in(
        self, path: Path, nodes: set[ast.AST], gone: list[ast.expr], dropped: list[ast.stmt]
    ) -> Iterator[Note]:
        """What still keeps the file from running eagerly, and alike, on TensorFlow 2."""
        revision, index = self.revision, tree.index_of(self.revision.source(path).tree)
        imports = [each for each in contrib.imports_in(index.source) if each not in dropped]
        missing: list[ast.expr | ast.stmt] = [*imports, *gone]
        for each in {tree.brief(e): e for e in reversed(missing)}.values():
            yield revision.note(
                each, f"The input code needs {tree.brief(each)}, which TensorFlow 2 does not have."
            )
        for call in sessions.calls_in(revision.origins, index, *graph_mode.SWITCHES):
            if call in nodes:
                yield revision.note(
                    call, "This turns eager execution off. Move it to the scripts that use sessions."
                )
        for call in standardizing.in_doubt(revision.origins, nodes):
            yield revision.note(call, standardizing.NOTICE)
        if index.source.is_python2:
            yield self._at_top(path, "This file is Python 2, and TensorFlow 2 needs Python 3.")
        others = [e for found in index.attributes.values() for e in found if e not in nodes]
        if old := [each for each in others if _is_old(respelling.dotted(revision.origins, each))]:
            text = "The rest of this file is still TensorFlow 1 code, for tf_upgrade_v2 to convert."
            yield revision.note(min(old, key=tree.start), text)


def _field_count(handover: Handover) -> int:
    """Return how many fields the tuples of the handed dataset have; 0 if they are no tuples."""
    contract = handover.contract
    if not contract.is_tuple:
        return 0
    returned = max(len(results) for _, results in handover.ways)
    return len(contract.attributes) or (returned if returned > 1 else handover.sites[0].made.size or 0)


def _is_old(found: tuple[ast.Name, str] | None) -> bool:
    return bool(found and not respelling.is_current(found[1]) and found[1] not in table().changed)
