"""Analyses and rewrites one group of files, which no import joins to the rest of the project."""

import ast
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from migrate.analysis import written_cells
from migrate.analysis.clusters import analyse
from migrate.analysis.tf import versions
from migrate.analysis.tf.legacy_calls import LEGACY_WORDS
from migrate.model.declined import REPORT_IT, Declined
from migrate.model.findings import QUEUE_PIPELINE, Finding, Migration, Note, Place
from migrate.model.pipeline import Cluster
from migrate.rules.faults import faults, faults_in_files, finding
from migrate.rules.script import Fault
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.program import Program
from migrate.source import lexer
from migrate.source.notebook import Notebook
from migrate.source.settings import Settings

_IGNORE = re.compile(r"#\s*tfdata-migrate:\s*ignore(?:\[([^\]]*)\])?")


@dataclass(frozen=True)
class Job:
    program: Program
    settings: Settings
    may_edit: Callable[[Path], bool]
    # The place of a finding, to convert just its change set.
    only: Place | None = None
    # The places of findings whose change sets are to be left alone.
    held_back: frozenset[Place] = frozenset()

    def run(self, chosen: Collection[Path]) -> Migration:
        """For the pipelines that have a stage in the chosen files, and the faults there."""
        # Following a value through a long chain of assignments recurses once for each.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))
        try:
            return self._run(chosen)
        except Exception as error:
            legacy = self.program.matching(LEGACY_WORDS, chosen)
            return Migration((), (), _stopped("the analysis", error, legacy))

    def _run(self, chosen: Collection[Path]) -> Migration:
        program, settings = self.program, self.settings

        def is_ours(rule: str, nodes: Sequence[ast.expr]) -> bool:
            return settings.reports(rule) and any(tree.source_of(each).path in chosen for each in nodes)

        legacy = program.matching(LEGACY_WORDS, chosen)
        origins = Origins(program)
        clusters = analyse(origins, self._reached_from(legacy))
        stopped: tuple[Note, ...]
        try:
            found, stopped = faults(origins, clusters), ()
        except Exception as error:
            found, stopped = [], _stopped("the search for faults", error, legacy[:1])
        notice = versions.removed_call(origins, legacy) or versions.pinned(program.root, legacy)
        wanted, silenced = {}, set[Place]()
        for cluster in clusters:
            places = [tree.note(each.node, "").place for each in cluster.pipelines]
            stages = [node for each in cluster.pipelines for node, _ in each.stages]
            is_chosen = self.only in (None, *places) and self.held_back.isdisjoint(places)
            ignored = [each for each in stages if _is_ignored(QUEUE_PIPELINE, each)]
            silenced |= {tree.note(each, "").place for each in ignored}
            obstacle = _beside_ignored(ignored) or _in_frozen_cell(stages) or _in_eager_mode(cluster, found)
            cluster = replace(cluster, declined=cluster.declined or obstacle) if obstacle else cluster
            wanted[cluster] = is_chosen and is_ours(QUEUE_PIPELINE, stages)
        migration = Migration((), ())
        if clusters:
            # libcst is slow to import, and many runs have no use for it.
            from migrate.rewrite.migration import plan

            migration = plan(origins, wanted, self.may_edit, settings, notice)
        unreadable = [note for path, note in program.unreadable.items() if self.may_edit(path)]
        try:
            # Last, so that a file which is parsed only for this is not reported as unreadable.
            found += faults_in_files(origins, chosen)
        except Exception as error:
            stopped += _stopped("the search for faults", error, sorted(chosen)[:1])
        shown = [each for each in migration.findings if silenced.isdisjoint(s.place for s in each.stages)]
        found = [each for each in found if is_ours(each.rule, [each.node])]
        more = [finding(each, shown) for each in found if not _is_ignored(each.rule, each.node)]
        return replace(
            migration,
            findings=(*shown, *more, *self._in_written_cells(origins, legacy)),
            unreadable=(*unreadable, *stopped),
            notices=(notice,) if notice and migration.findings else (),
        )

    def _in_written_cells(self, origins: Origins, legacy: list[Path]) -> Iterator[Finding]:
        for module in filter(None, map(self.program.module, legacy)):
            if isinstance(module.source, Notebook) and self.settings.reports(QUEUE_PIPELINE):
                yield from written_cells.findings(origins, module.source)

    def _reached_from(self, legacy: list[Path]) -> list[Path]:
        """A helper's other callers have a say in its rewrite, and so have those that they share code with."""
        found, pending = set(legacy), list(legacy)
        for path in pending:
            fresh = self.program.matching(LEGACY_WORDS, self.program.imports.related(path) - found)
            found.update(fresh)
            pending += fresh
        return sorted(found)


def _beside_ignored(ignored: Sequence[ast.expr]) -> Declined | None:
    reason = "it shares code with this pipeline, which a comment tells fix to ignore"
    next_step = "Remove the comment to convert them together, or give each its own copy of that code."
    return Declined(ignored[0], reason, next_step) if ignored else None


def _in_frozen_cell(stages: Sequence[ast.expr]) -> Declined | None:
    for node in stages:
        source = tree.source_of(node)
        if any(source.start(node) in span for span in source.frozen):
            reason = "the cell has pasted prompts, or is indented as a whole"
            return Declined(node, reason, "Remove the prompts or the indentation, then run fix again.")
    return None


def _in_eager_mode(cluster: Cluster, found: Sequence[Fault]) -> Declined | None:
    """In eager mode the queues raised an error. `get_next()` would give one batch, again and again."""
    for fault in found:
        if fault.rule == "eager-mode" and fault.stage in cluster.calls:
            reason = "eager execution is on, so the rewrite would give the same batch for ever"
            next_step = "Call tf.compat.v1.disable_eager_execution() first, then run fix again."
            return Declined(fault.node, reason, next_step)
    return None


def _stopped(work: str, error: Exception, paths: Sequence[Path]) -> tuple[Note, ...]:
    text = f"met an internal error in {work} ({error!r}). {REPORT_IT}"
    if isinstance(error, RecursionError):
        text = f"has a value that passes through too many assignments for {work}; put them in a loop"
    return tuple(Note(Place(path, 1), text) for path in paths)


def _is_ignored(rule: str, node: ast.expr) -> bool:
    """The comment may be on any line of the node's statement."""
    statement = tree.statement_of(node)
    last = (node if hasattr(statement, "body") else statement).end_lineno
    text = "\n".join(tree.source_of(node).lines[statement.lineno - 1 : last])
    found = filter(None, (_IGNORE.search(each[0]) for each in lexer.comments(text)))
    return any(each[1] is None or rule in re.split(r"[\s,]+", each[1]) for each in found)
