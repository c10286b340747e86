"""Adds a cache to each rewritten pipeline that can have one, and says why the others have none."""

import ast
from collections import defaultdict
from pathlib import Path

from migrate.analysis.iterators import sites
from migrate.analysis.tf.datasets import steps_behind
from migrate.editing.revision import Revision
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind, Note
from migrate.rewrite.file_style import Drafting
from migrate.semantic import arguments, scopes, tree
from migrate.source.settings import Settings
from migrate.tuning import cache_place
from migrate.tuning.cache_place import CachePlace, Step
from migrate.tuning.cache_writer import ALL_EXAMPLES, CacheWriter
from migrate.tuning.division import changed_signature
from migrate.tuning.fixed_part import NotCached

_SIZE = "`verify` on real data gives the size"


class Caches:
    """One run of `--cache` over the rewritten code."""

    def __init__(self, revision: Revision, settings: Settings) -> None:
        self._revision, self._folder, self._strict = revision, settings.cache_folder, settings.strict
        # By change set.
        self.changes: dict[int, list[Change]] = defaultdict(list)
        self.leftovers: list[Note] = []

    def run(self) -> "Caches":
        """Write the caches one at a time, since each is planned on the code as it then reads."""
        revision = self._revision
        for path in revision.changed:
            for position in range(len(self._sources(path))):
                source = self._sources(path)[position]
                change_set = revision.author_of(source)
                try:
                    if change_set and (place := cache_place.place_after(revision.origins, source)):
                        self._add(place, change_set)
                except NotCached as why:
                    self.leftovers.append(revision.note(source, f"Not cached: {why}."))
        return self

    def _sources(self, path: Path) -> list[ast.Call]:
        return cache_place.sources_in(self._revision.origins, tree.index_of(self._revision.source(path).tree))

    def _add(self, place: CachePlace, change_set: int) -> None:
        """Write the cache and list what it changes, or raise `NotCached`."""
        revision = self._revision
        remarks = self._on_disk(place) if self._folder else self._in_memory(place)
        if self._strict and len(remarks) > 1:
            raise NotCached("that would change more than its speed, and --strict allows no change")
        if place.split and (text := changed_signature(revision, place.split)):
            remarks[ChangeKind.SIGNATURE] = text
        drafting = Drafting(revision.origins, revision.names, compat=False)
        try:
            CacheWriter(drafting, place, self._folder).write()
        except Declined as declined:
            raise NotCached(declined.reason) from None
        if flaw := revision.flaw(edits := drafting.edits()):
            raise NotCached(f"the rewrite failed its check: {flaw}")
        at = revision.note(place.last, "").place
        self.changes[change_set] += [
            Change(kind, at, f"The pipeline ({at.path.name}:{at.line}) {text}.")
            for kind, text in remarks.items()
        ]
        revision.apply(edits, dict.fromkeys(edits, change_set))

    def _in_memory(self, place: CachePlace) -> dict[ChangeKind, str]:
        """Return what a cache in memory changes, or raise `NotCached`."""
        waits = ", and reads them all before its first batch" if place.is_reshuffled else ""
        remarks = {ChangeKind.MEMORY: f"keeps all its examples in memory{waits}; {_SIZE}"}
        if place.other_reads():
            _check_has_no_seed([*place.early_shuffles, *place.late_shuffles])
        if of_files := [step for step in place.early_shuffles if place.shuffles_files(step)]:
            _check_has_no_seed(of_files)
            later = self._later_steps(place)
            is_mixed = later and all(
                any(self._always_shuffles(step, place) for step in steps) for steps in later
            )
            if not is_mixed and not any(step.condition is None for step in place.late_shuffles):
                raise NotCached(
                    "it shuffles only its files, which a cache in memory cannot; try --cache-folder"
                )
            remarks[ChangeKind.ORDER] = f"shuffles up to {ALL_EXAMPLES:,} examples in place of its files"
        return remarks

    def _on_disk(self, place: CachePlace) -> dict[ChangeKind, str]:
        """Return what a cache in the folder changes, or raise `NotCached`."""
        remarks = {ChangeKind.MEMORY: f"keeps all its examples under {self._folder}; {_SIZE}"}
        is_shared = len(self._later_steps(place)) != 1
        if place.other_reads():
            _check_has_no_seed(place.late_shuffles)
        if not place.is_reshuffled and is_shared:
            raise NotCached("several iterators would write one file")
        before = place.steps[: place.steps.index(place.repeat)]
        if place.is_reshuffled and (place.other_reads() or before != place.early_shuffles):
            raise NotCached("its files cannot be given a cache each")
        if is_shared:
            remarks[ChangeKind.ERRORS] = (
                "raises if two of its iterators first read one example at the same time"
            )
        return remarks

    def _always_shuffles(self, step: ast.Call, place: CachePlace) -> bool:
        """Whether the step is a shuffle that the cached examples are sure to pass."""
        tests = [outer for outer in tree.enclosing(step)[:-1] if not isinstance(outer, ast.With)]
        own = [outer for outer in tests if not tree.contains(outer, place.last)]
        return tree.last_name(step.func) == "shuffle" and all(
            isinstance(outer, ast.If)
            and tree.within(step, outer.body)
            and self._is_passed_true(outer.test, place)
            for outer in own
        )

    def _is_passed_true(self, test: ast.expr, place: CachePlace) -> bool:
        """Whether the test is a parameter that the cache's function, or else each caller, sets to True."""
        bindings = scopes.bindings_of(test) if isinstance(test, ast.Name) else frozenset()
        function, home = tree.scope_of(test), tree.scope_of(place.last)
        parameter = next(iter(bindings)).node if len(bindings) == 1 else None
        if not isinstance(parameter, ast.arg) or not isinstance(function, tree.Function):
            return False
        callers = self._revision.origins.calls.callers(function)
        own = [(call, callee) for call, callee in callers if tree.scope_of(call) is home] or callers
        given = [callee.argument(call, parameter) or callee.default(parameter) for call, callee in own]
        return bool(given) and all(tree.is_constant(value, True) for value in given)

    def _later_steps(self, place: CachePlace) -> list[list[ast.Call]]:
        """Return, for each iterator that takes from the cache, the steps behind the cache."""
        revision = self._revision
        modules = [tree.index_of(revision.source(path).tree) for path in revision.changed]
        iterators = [
            found for module in modules for found in sites.iterators_in(revision.origins, module, ())
        ]
        return [
            [step for step in iterator.steps if place.last in steps_behind(revision.origins, step)[1:]]
            for iterator in iterators
            if place.last in iterator.steps
        ]


def _check_has_no_seed(shuffles: list[Step]) -> None:
    if any(arguments.argument(step.call, 1, "seed") for step in shuffles):
        raise NotCached("a shuffle has a seed, which may keep it in step with another pipeline")
