"""The last change set: removes what the others have left without a purpose, and lists what it leaves."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from migrate.analysis.tf import runner_sources
from migrate.editing.accepted import AcceptedEdits
from migrate.editing.draft import Draft
from migrate.model.findings import Note
from migrate.rewrite.tidy import leftovers, runner_start
from migrate.semantic import tree
from migrate.semantic.origins import Origins


class CleanUp:
    """`converted` are the files with a converted pipeline, and `legacy` those in which a queue remains."""

    def __init__(
        self,
        origins: Origins,
        accepted: AcceptedEdits,
        may_edit: Callable[[Path], bool],
        converted: set[Path],
        legacy: set[Path],
    ) -> None:
        self._origins, self._program, self._accepted = origins, origins.program, accepted
        self._may_edit, self._converted, self._legacy = may_edit, converted, legacy
        self.without_runner_start: list[Path] = []
        self._sources_in, self._source_in = cache(self._runner_sources), cache(self._runner_source)
        # Why each `start_queue_runners` that is left has to stay.
        self.kept_starts: list[Note] = []

    def run(self) -> None:
        """Remove the start of runners, then unused settings and imports, and comments on what is gone."""
        accepted = self._accepted
        self._remove_runner_starts()
        for path in list(accepted.by_file):
            while self._remove_settings(path):  # One setting may have been the last use of another.
                pass
            imports, _ = accepted.newly_unused(path)
            draft = Draft(accepted.source(path))
            runner_start.remove_imports(
                draft, {name for name in imports if not self._is_imported(path, name)}
            )
            accepted.add_if_sound(draft)
            if path in {*self._converted, *self.without_runner_start} - self._legacy:
                may_have_runners = bool(runner_sources.word_for_runner(accepted.text_after(path)))
                draft = Draft(accepted.source(path))
                leftovers.drop_comments(draft, accepted.by_file[path], may_have_runners)
                accepted.add_if_sound(draft)

    def leftovers(self, path: Path) -> Iterator[Note]:
        """Yield a note for each unused setting of a changed file, and each comment on queues in it."""
        accepted, related = self._accepted, self._program.imports.related(path)
        source, edits = accepted.source(path), accepted.by_file[path]

        def is_read(name: str) -> bool:
            return any(re.search(rf"\.{name}\b", accepted.text_after(other)) for other in related)

        yield from leftovers.unused(source, edits, is_read)
        if path not in self._legacy:
            yield from leftovers.words(source, edits, accepted.text_after(path))

    def _remove_runner_starts(self) -> None:
        near = set[Path]().union(*{self._program.imports.related(home) for home in self._converted})
        starts: dict[Path, list[ast.Call]] = defaultdict(list)
        for call in runner_start.starts_in(self._origins, filter(self._may_edit, near)):
            if why := self._why_needed(call):
                self.kept_starts.append(tree.note(call, why))
            else:
                starts[tree.source_of(call).path].append(call)
        for path, calls in starts.items():
            draft = Draft(self._accepted.source(path))
            idle = [call for call in calls if not runner_start.remove_start(self._origins, draft, call)]
            if self._accepted.add_if_sound(draft):
                self.without_runner_start.append(path)
            else:
                idle = calls
            text = "This starts nothing now. Delete it, with the uses of its result."
            self.kept_starts += [tree.note(call, text) for call in idle]

    def _why_needed(self, start: ast.Call) -> str:
        """Return what may still make a runner for this `start_queue_runners`, or "" if nothing can."""
        queued, maker = self._sources_in(self._program.files_near(start))
        if queued:
            return f"This still starts the queues that are left in {queued.name}."
        if not maker and runner_sources.is_given_a_graph(self._origins, start):
            maker = "a caller outside the project"
        return maker and f"This starts nothing now, unless {maker} makes queues. If not, delete it."

    def _runner_sources(self, paths: frozenset[Path]) -> tuple[Path | None, str]:
        """Return the first of the files that keeps a queue, or else what in them may add a runner."""
        if queued := self._legacy.intersection(paths):
            return min(queued), ""
        return None, next(filter(None, map(self._source_in, sorted(paths))), "")

    def _runner_source(self, path: Path) -> str:
        """Return what in the file may add a queue runner, in words, or ""."""
        if path in self._program.unreadable or not (module := self._program.module(path)):
            return f"{path.name}, which cannot be read,"
        name = runner_sources.word_for_runner(self._accepted.text_after(path))
        name = name or runner_sources.unknown_library(self._origins, module)
        return name and f"`{name}` in {path.name}"

    def _remove_settings(self, path: Path) -> bool:
        """Remove the assignments that only the queues used. Return whether there were any."""
        accepted = self._accepted
        source, edits = accepted.source(path), accepted.by_file[path]
        before, (_, variables) = len(edits), accepted.newly_unused(path)
        variables |= {
            name for name in runner_start.global_settings(source) if not self._is_imported(path, name)
        }
        for statement in [*runner_start.settings_of_queues(source, variables, edits)]:
            draft = Draft(source)
            runner_start.remove_setting(draft, statement)
            if draft.is_removed(statement):
                accepted.add_if_sound(draft)
        return len(edits) > before

    def _is_imported(self, path: Path, name: str) -> bool:
        """Whether another module may get the name from this one."""
        pattern = rf"{re.escape(path.stem)}(\.{name}\b|\s+import\s+(\*|.*\b{name}\b))"
        return bool(self._program.matching(pattern, self._program.imports.importers_of(path)))
