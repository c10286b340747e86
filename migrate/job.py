"""Analyses and rewrites one group of files, which no import joins to the rest of the project."""

import ast
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from migrate.analysis import obstacles, written_cells
from migrate.analysis.clusters import analyse
from migrate.analysis.tf import versions
from migrate.analysis.tf.legacy_calls import LEGACY_WORDS
from migrate.model.declined import REPORT_IT
from migrate.model.findings import QUEUE_PIPELINE, SESSION_ITERATOR, Finding, Migration, Note, Place
from migrate.model.pipeline import Cluster
from migrate.rules.faults import faults, faults_in_files, finding
from migrate.rules.script import Fault
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.program import Program
from migrate.source.notebook import Notebook
from migrate.source.settings import Settings


@dataclass(frozen=True)
class Job:
    """The codemod and the rules, with their settings, for one project."""

    program: Program
    settings: Settings
    may_edit: Callable[[Path], bool]
    # The place of a finding, to convert just its change set.
    only: Place | None = None
    # The places of findings whose change sets are to be left alone.
    held_back: frozenset[Place] = frozenset()

    def run(self, chosen: Collection[Path]) -> Migration:
        """Return the migration of the pipelines that have a stage in the chosen files, and the faults
        there.
        """
        # Following a value through a long chain of assignments recurses once for each.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))
        try:
            return self._run(chosen)
        except Exception as error:
            legacy = self.program.matching(LEGACY_WORDS, chosen)
            return Migration((), (), _stopped("the analysis", error, legacy))

    def _run(self, chosen: Collection[Path]) -> Migration:
        program, origins = self.program, Origins(self.program)
        legacy = program.matching(LEGACY_WORDS, chosen)
        clusters = analyse(origins, self._reached_from(legacy))
        stopped: tuple[Note, ...]
        try:
            found, stopped = faults(origins, clusters), ()
        except Exception as error:
            found, stopped = [], _stopped("the search for faults", error, legacy[:1])
        notice = versions.removed_call(origins, legacy) or versions.pinned(program.root, legacy)
        migration = self._convert(origins, clusters, found, chosen, notice)
        unreadable = [note for path, note in program.unreadable.items() if self.may_edit(path)]
        try:
            # Last, so that a file which is parsed only for this is not reported as unreadable.
            found += faults_in_files(origins, chosen)
        except Exception as error:
            stopped += _stopped("the search for faults", error, sorted(chosen)[:1])
        pipelines = _without_ignored(migration.findings, clusters)
        reported = [fault for fault in found if self._reports(fault.rule, [fault.node], chosen)]
        more = [
            finding(fault, pipelines)
            for fault in reported
            if not obstacles.is_ignored(fault.rule, fault.node)
        ]
        return replace(
            migration,
            findings=(*pipelines, *more, *self._in_written_cells(origins, legacy)),
            unreadable=(*unreadable, *stopped),
            notices=(notice,) if notice and migration.findings else (),
        )

    def _convert(
        self,
        origins: Origins,
        clusters: Sequence[Cluster],
        found: Sequence[Fault],
        chosen: Collection[Path],
        notice: Note | None,
    ) -> Migration:
        """Convert the clusters that the run asks for."""
        with_iterators = self._with_iterators(chosen, clusters)
        if not clusters and not with_iterators:
            return Migration((), ())
        # libcst is slow to import, and many runs have no use for it.
        from migrate.conversion import Converter

        def is_reported(cluster: Cluster) -> bool:
            return self._reports(QUEUE_PIPELINE, cluster.stages, chosen)

        built_eagerly = [(fault.stage, fault.node) for fault in found if fault.rule == "eager-mode"]
        converter = Converter(
            self.settings, self.may_edit, is_reported, built_eagerly, notice, with_iterators
        )
        return converter.migration(origins, clusters, self.only, self.held_back)

    def _with_iterators(self, chosen: Collection[Path], clusters: Sequence[Cluster]) -> list[Path]:
        """Return the files whose iterators are to be ported. They are one change set."""
        if not self.settings.tf2 or not self.settings.reports(SESSION_ITERATOR):
            return []
        stages = {tree.note(node, "").place.start_line for cluster in clusters for node in cluster.stages}
        is_left_out = self.only and self.only.start_line in stages
        is_held_back = any(place.start_line not in stages for place in self.held_back if place.path in chosen)
        found = self.program.matching("make_(one_shot|initializable)_iterator", chosen)
        return [] if is_left_out or is_held_back else [path for path in found if self.may_edit(path)]

    def _reports(self, rule: str, nodes: Sequence[ast.expr], chosen: Collection[Path]) -> bool:
        """Whether the rule is on, and one of the nodes is in a chosen file."""
        return self.settings.reports(rule) and any(tree.source_of(node).path in chosen for node in nodes)

    def _in_written_cells(self, origins: Origins, legacy: list[Path]) -> Iterator[Finding]:
        """Yield the findings in notebook cells that are saved as files or run apart."""
        for module in filter(None, map(self.program.module, legacy)):
            if isinstance(module.source, Notebook) and self.settings.reports(QUEUE_PIPELINE):
                yield from written_cells.findings(origins, module.source)

    def _reached_from(self, legacy: list[Path]) -> list[Path]:
        """Return the files with legacy calls that imports join to these.

        A helper's other callers have a say.
        """
        found, pending = set(legacy), list(legacy)
        searched: set[frozenset[Path]] = set()
        for path in pending:
            if (related := self.program.imports.related(path)) in searched:
                continue
            searched.add(related)
            fresh = self.program.matching(LEGACY_WORDS, related - found)
            found.update(fresh)
            pending += fresh
        return sorted(found)


def _without_ignored(findings: Sequence[Finding], clusters: Sequence[Cluster]) -> list[Finding]:
    """Leave out the pipelines with a stage that a comment tells the tool to ignore."""
    stages = [node for cluster in clusters for node in cluster.stages]
    ignored = {tree.note(node, "").place for node in stages if obstacles.is_ignored(QUEUE_PIPELINE, node)}
    return [found for found in findings if ignored.isdisjoint(stage.place for stage in found.stages)]


def _stopped(work: str, error: Exception, paths: Sequence[Path]) -> tuple[Note, ...]:
    """Return a note for each file that an internal error left unchecked."""
    text = f"met an internal error in {work} ({error!r}). {REPORT_IT}"
    if isinstance(error, RecursionError):
        text = f"has a value that passes through too many assignments for {work}; put them in a loop"
    return tuple(Note(Place(path, 1), text) for path in paths)
