"""Decides which clusters are converted, and gathers their edits and findings."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from migrate.analysis.tf import reader_gaps
from migrate.editing.accepted import AcceptedEdits
from migrate.editing.fresh_names import Names
from migrate.model.conversion import Conversion
from migrate.model.declined import REPORT_IT, Declined, Obstacle, internal_error
from migrate.model.edits import ChangeSet
from migrate.model.findings import QUEUE_PIPELINE, Finding, Note, Refusal, with_leftovers
from migrate.model.legacy import Kind
from migrate.model.pipeline import Cluster, Pipeline, Vectorized
from migrate.rewrite.convert import convert
from migrate.rewrite.tidy.clean_up import CleanUp
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.source.settings import Settings

_MOST_REASONS = 6
# The order in which examples pass the stages.
_ORDER = (Kind.FILES, Kind.PRODUCER, Kind.SOURCE, Kind.READER, Kind.QUEUE, Kind.BATCHER, Kind.PREFETCH)


def plan(
    origins: Origins,
    clusters: Mapping[Cluster, bool],
    may_edit: Callable[[Path], bool],
    settings: Settings,
    notice: Note | None,
) -> Conversion:
    """Convert the clusters that map to True, and clean up after them. `notice` holds for all of them.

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
    return run.finish()


class _Run:
    def __init__(
        self,
        origins: Origins,
        may_edit: Callable[[Path], bool],
        settings: Settings,
        notice: Note | None,
        inspects_each: bool,
    ) -> None:
        self._origins, self._may_edit, self._settings = origins, may_edit, settings
        self._notice, self._inspects_each = notice, inspects_each
        self._names, self._accepted = Names(origins.program), AcceptedEdits(origins.program)
        self._findings: list[Finding] = []
        self._change_sets: dict[Cluster, ChangeSet] = {}
        self._declined: dict[Cluster, Declined] = {}
        # The files in which a queue remains.
        self._legacy: set[Path] = set()

    def leave(self, cluster: Cluster) -> None:
        """Note that the cluster keeps its queues."""
        self._legacy |= _paths(cluster)

    def add(self, cluster: Cluster) -> None:
        """Convert the cluster or decline it, and make a finding for each of its pipelines."""
        try:
            change_set, batched = self._convert(cluster)
        except Declined as declined:
            self.leave(cluster)
            self._declined[cluster] = declined
            refusal = replace(
                _refusal(declined), others=tuple(map(_refusal, declined.others[:_MOST_REASONS]))
            )
            self._findings += [_finding(cluster, pipeline, refusal) for pipeline in cluster.pipelines]
            return
        self._accepted.add(change_set.edits)
        self._change_sets[cluster] = change_set
        self._findings += [
            replace(
                _finding(cluster, pipeline),
                listed_changes=change_set.changes,
                change_set=len(self._change_sets),
                vectorizable=batched.serves(pipeline),
                steps=steps,
            )
            for pipeline, steps in zip(cluster.pipelines, change_set.steps, strict=True)
        ]

    def is_sound(self) -> bool:
        """Whether every changed file passes its last check."""
        return not any(map(self._accepted.flaw, self._accepted.by_file))

    def finish(self) -> Conversion:
        """Clean up after the change sets, and return all that the run has made."""
        converted = {path for cluster in self._change_sets for path in _paths(cluster)}
        clean_up = CleanUp(self._origins, self._accepted, self._may_edit, converted, self._legacy)
        clean_up.run()
        notes = [note for path in sorted(self._accepted.by_file) for note in clean_up.leftovers(path)]
        notes += clean_up.kept_starts
        return Conversion(
            with_leftovers(self._findings, notes),
            tuple(self._change_sets.values()),
            self._accepted.edits,
            tuple(reader_gaps.notices([*self._change_sets])),
            tuple(clean_up.without_runner_start),
            tuple(self._change_sets),
            self._declined,
        )

    def _convert(self, cluster: Cluster) -> tuple[ChangeSet, Vectorized]:
        """Return the cluster's change set, and its vectorizable streams.

        Where the vectorized form is declined, the plain one may still do.
        """
        if cluster.declined:
            raise cluster.declined
        try:
            batched = cluster.vectorized
            if self._settings.vectorize and batched.streams:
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
            change_set = convert(self._origins, cluster, self._names, batched, self._settings)
            self._check(change_set, cluster.pipelines[0].node)
        return change_set

    def _check(self, change_set: ChangeSet, node: ast.expr) -> None:
        """Decline a change set that leaves the run's files, breaks `--strict`, overlaps, or has a flaw."""
        paths, root = sorted({edit.path for edit in change_set.edits}), self._origins.program.root
        if outside := [str(path.relative_to(root)) for path in paths if not self._may_edit(path)]:
            reason = f"the rewrite also has to change {', '.join(outside)}, which this run leaves out"
            raise Declined(node, reason, "Run fix on the whole project, or name those files too.")
        if self._settings.strict and (change_set.changes or self._notice):
            listed = " ".join(change.text for change in (*change_set.changes, self._notice) if change)
            reason = f"--strict allows no change of behaviour. {listed.removesuffix('.')}"
            raise Declined(node, reason, "If these changes are acceptable, run fix without --strict.")
        if self._accepted.overlap(change_set.edits):
            reason = "the rewrite touches lines that another pipeline's rewrite changes"
            raise Declined(node, reason, "Give each pipeline statements of its own, then run fix again.")
        for path in paths if self._inspects_each else ():
            if flaw := self._accepted.flaw(path, change_set.edits):
                raise Declined(node, f"the rewrite of {path.name} failed its check: {flaw}", REPORT_IT)


def _refusal(declined: Declined) -> Refusal:
    reason = tree.note(declined.node, declined.reason)
    return Refusal(reason, declined.next_step, is_input=declined.kind is not Obstacle.NO_INPUT)


def _paths(cluster: Cluster) -> set[Path]:
    return {tree.source_of(node).path for node in cluster.stages}


def _finding(cluster: Cluster, pipeline: Pipeline, refusal: Refusal | None = None) -> Finding:
    stages = sorted(pipeline.stages, key=lambda stage: _rank(cluster, stage[0]))
    note = tree.note(
        pipeline.node, "queue pipeline: " + " -> ".join(dict.fromkeys(name for _, name in stages))
    )
    notes = tuple(tree.note(node, name) for node, name in stages)
    return Finding(QUEUE_PIPELINE, note.place, note.text, note.source_line, notes, refusal)


def _rank(cluster: Cluster, node: ast.expr) -> int:
    """Return a stage's position on the way of the examples. A read counts as its reader."""
    call = cluster.calls.get(node)
    return _ORDER.index(call.kind if call and call.kind in _ORDER else Kind.READER)
