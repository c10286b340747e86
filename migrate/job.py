"""Analyses and rewrites one group of files, which no import joins to the rest of the project."""

import ast
import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from migrate.analysis.clusters import analyse
from migrate.analysis.facts.legacy_calls import LEGACY_WORDS
from migrate.model.declined import REPORT_IT
from migrate.model.findings import CHECK_RULES, QUEUE_PIPELINE, Migration, Note, Place
from migrate.rules.faults import faults, finding
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.program import Program
from migrate.source import lexer
from migrate.source.settings import Settings

_IGNORE = re.compile(r"#\s*tfdata-migrate:\s*ignore(?:\[([^\]]*)\])?")


@dataclass(frozen=True)
class Job:
    program: Program
    settings: Settings
    may_edit: Callable[[Path], bool]
    # The place of a finding, to convert just its change set.
    only: Place | None = None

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

        def is_wanted(rule: str, nodes: Sequence[ast.expr]) -> bool:
            is_ours = settings.reports(rule) and any(tree.source_of(each).path in chosen for each in nodes)
            return is_ours and not any(_is_ignored(rule, each) for each in nodes)

        legacy = program.matching(LEGACY_WORDS, chosen)
        origins = Origins(program)
        clusters = analyse(origins, self._reached_from(legacy))
        wanted = {}
        for cluster in clusters:
            places = [tree.note(each.node, "").place for each in cluster.pipelines]
            stages = [node for each in cluster.pipelines for node, _ in each.stages]
            wanted[cluster] = self.only in (None, *places) and is_wanted(QUEUE_PIPELINE, stages)
        migration = Migration((), ())
        if clusters:
            # libcst is slow to import, and many runs have no use for it.
            from migrate.rewrite.migration import plan

            migration = plan(origins, wanted, self.may_edit, settings)
        unreadable = [note for path, note in program.unreadable.items() if self.may_edit(path)]
        migration = replace(migration, unreadable=tuple(unreadable))
        try:
            found = faults(origins, clusters) if any(map(settings.reports, CHECK_RULES[1:])) else []
        except Exception as error:
            notes = _stopped("the search for faults", error, legacy[:1])
            return replace(migration, unreadable=(*migration.unreadable, *notes))
        more = [finding(each, migration.findings) for each in found if is_wanted(each.rule, [each.node])]
        return replace(migration, findings=(*migration.findings, *more))

    def _reached_from(self, legacy: list[Path]) -> list[Path]:
        """A helper's other callers have a say in its rewrite, and so have those that they share code with."""
        found, pending = set(legacy), list(legacy)
        for path in pending:
            fresh = self.program.matching(LEGACY_WORDS, self.program.imports.related(path) - found)
            found.update(fresh)
            pending += fresh
        return sorted(found)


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
