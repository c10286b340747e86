"""Decides which clusters are converted, and gathers their edits and findings."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from migrate.analysis.tf import reader_gaps, runner_sources
from migrate.editing.draft import Draft
from migrate.editing.fresh_names import Names
from migrate.editing.safety import Inspector
from migrate.model.declined import REPORT_IT, Declined, internal_error
from migrate.model.edits import ChangeSet, Edit
from migrate.model.findings import QUEUE_PIPELINE, FileChange, Finding, Migration, Note, Refusal
from migrate.model.legacy import Kind
from migrate.model.pipeline import Cluster, Pipeline, Vectorized
from migrate.rewrite.convert import convert
from migrate.rewrite.tf2.porting import Port
from migrate.rewrite.tidy import leftovers, runner_start
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.source.settings import Settings
from migrate.source.text import Source


def plan(
    origins: Origins,
    clusters: Mapping[Cluster, bool],
    may_edit: Callable[[Path], bool],
    settings: Settings,
    notice: Note | None,
) -> Migration:
    """`clusters` says which of them to convert. `notice` holds for all of them.

    Each changed file is inspected once. After a flaw, it is inspected for each cluster, to blame one.
    """
    for inspects_each in (False, True):
        run = _Run(origins, may_edit, settings, notice, inspects_each)
        for cluster, is_wanted in clusters.items():
            if is_wanted:
                run.add(cluster)
            else:
                run.leave(cluster)
        if run.is_sound():
            break
    return replace(run.migration(), reader_gaps=tuple(reader_gaps.notices(run.converted_clusters)))


class _Run:
    def __init__(
        self,
        origins: Origins,
        may_edit: Callable[[Path], bool],
        settings: Settings,
        notice: Note | None,
        inspects_each: bool,
    ) -> None:
        self.origins, self.may_edit, self.settings = origins, may_edit, settings
        self._notice, self._inspects_each = notice, inspects_each
        self._names, self._inspector = Names(origins.program), Inspector()
        self._findings: list[Finding] = []
        self._edits: dict[Path, list[Edit]] = defaultdict(list)
        self._change_sets: list[ChangeSet] = []
        self._converted: set[Path] = set()
        self.converted_clusters: list[Cluster] = []
        # The files in which a queue remains.
        self._legacy: set[Path] = set()

    def leave(self, cluster: Cluster) -> None:
        self._legacy |= _paths(cluster)

    def add(self, cluster: Cluster) -> None:
        try:
            change_set, batched = self._convert(cluster)
        except Declined as declined:
            self.leave(cluster)
            refusal = Refusal(tree.note(declined.node, declined.reason), declined.next_step)
            self._findings += [_finding(cluster, each, refusal=refusal) for each in cluster.pipelines]
            return
        self._accept(change_set.edits)
        self._change_sets.append(change_set)
        self._converted |= _paths(cluster)
        self.converted_clusters.append(cluster)
        self._findings += [
            replace(
                _finding(cluster, each),
                listed_changes=change_set.changes,
                change_set=len(self._change_sets),
                vectorizable=any(node in batched.batchers for node, _ in each.stages),
                steps=steps,
            )
            for each, steps in zip(cluster.pipelines, change_set.steps, strict=True)
        ]

    def _convert(self, cluster: Cluster) -> tuple[ChangeSet, Vectorized]:
        """With it, what can batch first. Where that form is declined, the plain one may still do."""
        if cluster.declined:
            raise cluster.declined
        try:
            batched = cluster.vectorized
            if self.settings.vectorize and batched.streams:
                with suppress(Declined):
                    return self._attempt(cluster, batched), batched
                batched = Vectorized()
            return self._attempt(cluster, Vectorized()), batched
        except Declined:
            raise
        except Exception as error:
            raise internal_error(cluster.pipelines[0].node, error) from error

    def _attempt(self, cluster: Cluster, batched: Vectorized) -> ChangeSet:
        with self._names.undone_on_error():
            change_set = convert(self.origins, cluster, self._names, batched, self.settings)
            self._check(change_set, cluster.pipelines[0].node)
        return change_set

    def _check(self, change_set: ChangeSet, node: ast.expr) -> None:
        paths = sorted({edit.path for edit in change_set.edits})
        if outside := [
            str(path.relative_to(self.origins.program.root)) for path in paths if not self.may_edit(path)
        ]:
            reason = f"the rewrite also has to change {', '.join(outside)}, which this run leaves out"
            raise Declined(node, reason, "Run fix on the whole project, or name those files too.")
        if self.settings.strict and (change_set.changes or self._notice):
            listed = " ".join(each.text for each in (*change_set.changes, self._notice) if each)
            reason = f"--strict allows no change of behaviour. {listed.removesuffix('.')}"
            raise Declined(node, reason, "If these changes are acceptable, run fix without --strict.")
        if self._overlaps(change_set.edits):
            reason = "the rewrite touches lines that another pipeline's rewrite changes"
            raise Declined(node, reason, "Give each pipeline statements of its own, then run fix again.")
        for path in paths if self._inspects_each else ():
            if flaw := self._inspector.flaw(self._source(path), self._with(change_set.edits, path)):
                raise Declined(node, f"the rewrite of {path.name} failed its check: {flaw}", REPORT_IT)

    def is_sound(self) -> bool:
        return not any(self._inspector.flaw(self._source(path), self._edits[path]) for path in self._edits)

    def _source(self, path: Path) -> Source:
        module = self.origins.program.module(path)
        assert module
        return module.source

    def _with(self, edits: tuple[Edit, ...], path: Path) -> list[Edit]:
        return [*self._edits.get(path, ()), *(each for each in edits if each.path == path)]

    def _overlaps(self, edits: tuple[Edit, ...]) -> bool:
        return any(edit.overlaps(other) for edit in edits for other in self._with(edits, edit.path))

    def _accept(self, edits: tuple[Edit, ...]) -> None:
        for edit in edits:
            self._edits[edit.path].append(edit)

    def migration(self) -> Migration:
        self._clean_up()
        for path in sorted(self._edits):
            self._list_leftovers(path)
        edits = [edit for edits in self._edits.values() for edit in edits]
        if self.settings.tf2 and self._change_sets:
            return self._for_tf2(edits)
        alone = tuple(self._applied(each.edits) for each in self._change_sets)
        return Migration(tuple(self._findings), self._applied(edits), change_sets=alone)

    def _for_tf2(self, edits: list[Edit]) -> Migration:
        def port(numbered: Mapping[int, ChangeSet], edits: Sequence[Edit]) -> Port:
            return Port(self.origins.program, self.may_edit, numbered, self.settings.strict).run(edits)

        numbered = dict(enumerate(self._change_sets, 1))
        whole = port(numbered, edits)
        self._findings = [
            replace(each, listed_changes=(*each.listed_changes, *whole.changes[each.change_set or 0]))
            for each in self._findings
        ]
        self._attach(whole.leftovers)
        alone = tuple(port({n: each}, each.edits).revision.files() for n, each in numbered.items())
        return Migration(tuple(self._findings), whole.revision.files(), change_sets=alone)

    def _applied(self, edits: Sequence[Edit]) -> tuple[FileChange, ...]:
        sources = map(self._source, sorted({edit.path for edit in edits}))
        return tuple(
            FileChange(each.path, each.raw, each.apply(edit for edit in edits if edit.path == each.path))
            for each in sources
        )

    def _clean_up(self) -> None:
        """The last change set: what the others have left without a purpose."""
        program = self.origins.program
        near = {
            path for each in self._converted for path in program.imports.related(each) if self.may_edit(path)
        }
        starts = [
            each for each in runner_start.starts_in(self.origins, near) if not self._may_have_runners(each)
        ]
        for path, calls in _by_file(starts).items():
            draft = Draft(self._source(path))
            for call in calls:
                runner_start.remove_start(self.origins, draft, call)
            self._accept_if_sound(draft)
        for path in list(self._edits):
            while self._remove_settings(path):  # One setting may have been the last use of another.
                pass
            imports, _ = self._inspector.newly_unused(self._source(path), self._edits[path])
            draft = Draft(self._source(path))
            runner_start.remove_imports(
                draft, {name for name in imports if not self._is_imported(path, name)}
            )
            self._accept_if_sound(draft)
            if path in self._converted - self._legacy:
                leftovers.reword(draft := Draft(self._source(path)), self._edits[path])
                self._accept_if_sound(draft)

    def _list_leftovers(self, path: Path) -> None:
        source, edits, related = (
            self._source(path),
            self._edits[path],
            self.origins.program.imports.related(path),
        )

        def is_read(name: str) -> bool:
            return any(re.search(rf"\.{name}\b", self._text_after(each)) for each in related)

        notes = [*leftovers.unused(source, edits, is_read)]
        notes += () if path in self._legacy else leftovers.words(source, edits, self._text_after(path))
        self._attach(notes)

    def _attach(self, leftovers: Sequence[Note]) -> None:
        """Each goes to the nearest converted pipeline."""
        converted = [n for n, each in enumerate(self._findings) if each.fixable]
        for note in sorted(leftovers, key=lambda each: each.place.order):
            _, n = min((_distance(self._findings[n], note), n) for n in converted)
            self._findings[n] = replace(self._findings[n], leftovers=(*self._findings[n].leftovers, note))

    def _remove_settings(self, path: Path) -> bool:
        source, before = self._source(path), len(self._edits[path])
        _, variables = self._inspector.newly_unused(source, self._edits[path])
        variables |= {
            each for each in runner_start.global_settings(source) if not self._is_imported(path, each)
        }
        for statement in [*runner_start.settings_of_queues(source, variables, self._edits[path])]:
            draft = Draft(source)
            runner_start.remove_setting(draft, statement)
            if draft.is_removed(statement):
                self._accept_if_sound(draft)
        return len(self._edits[path]) > before

    def _is_imported(self, path: Path, name: str) -> bool:
        """Whether another module may get the name from this one."""
        program = self.origins.program
        pattern = rf"{re.escape(path.stem)}(\.{name}\b|\s+import\s+(\*|.*\b{name}\b))"
        return bool(program.matching(pattern, program.imports.importers_of(path)))

    def _accept_if_sound(self, draft: Draft) -> None:
        others = self._edits.get(draft.source.path, [])
        edits = tuple(piece for edit in draft.edits() for piece in edit.around(others))
        if (
            edits
            and not self._overlaps(edits)
            and not self._inspector.flaw(draft.source, self._with(edits, draft.source.path))
        ):
            self._accept(edits)

    def _may_have_runners(self, start: ast.Call) -> bool:
        program = self.origins.program
        related = program.imports.related(tree.source_of(start).path)
        if related & (self._legacy | set(program.unreadable)):
            return True
        return (
            runner_sources.is_given_a_graph(self.origins, start)
            or any(runner_sources.may_name_one(self._text_after(path)) for path in sorted(related))
            or any(runner_sources.calls_unknown_library(self.origins, path) for path in sorted(related))
        )

    def _text_after(self, path: Path) -> str:
        if path in self._edits or path.suffix == ".ipynb":
            is_readable = self.origins.program.module(path)
            return (
                self._inspector.text_after(self._source(path), self._edits.get(path, ()))
                if is_readable
                else ""
            )
        return self.origins.program.code[path].decode("latin-1")


def _distance(finding: Finding, note: Note) -> tuple[bool, int]:
    places = [each.place for each in finding.stages]
    return min((each.path != note.place.path, abs(each.line - note.place.line)) for each in places)


def _by_file(calls: list[ast.Call]) -> dict[Path, list[ast.Call]]:
    found = defaultdict(list)
    for call in calls:
        found[tree.source_of(call).path].append(call)
    return found


def _paths(cluster: Cluster) -> set[Path]:
    return {tree.source_of(node).path for each in cluster.pipelines for node, _ in each.stages}


def _finding(cluster: Cluster, pipeline: Pipeline, refusal: Refusal | None = None) -> Finding:
    stages = sorted(pipeline.stages, key=lambda each: _rank(cluster, each[0]))
    note = tree.note(
        pipeline.node, "queue pipeline: " + " -> ".join(dict.fromkeys(name for _, name in stages))
    )
    notes = tuple(tree.note(node, name) for node, name in stages)
    return Finding(QUEUE_PIPELINE, note.place, note.text, note.source_line, notes, refusal)


def _rank(cluster: Cluster, node: ast.expr) -> int:
    """The order in which examples pass the stages."""
    call = cluster.calls.get(node)
    kinds = [Kind.FILES, Kind.PRODUCER, Kind.SOURCE, Kind.READER, Kind.QUEUE, Kind.BATCHER, Kind.PREFETCH]
    return kinds.index(call.kind) if call and call.kind in kinds else kinds.index(Kind.READER)
