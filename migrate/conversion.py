"""Converts the clusters of one job, after refactoring those that are declined as they stand."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from migrate.analysis import obstacles
from migrate.analysis.clusters import analyse
from migrate.model.conversion import Conversion
from migrate.model.declined import Declined
from migrate.model.findings import Migration, Note, Place, with_leftovers
from migrate.model.pipeline import Cluster
from migrate.refactor.later_stages import later_stages
from migrate.refactor.outcome import from_original
from migrate.refactor.retry import Applied, Attempt, Retry, stages_of
from migrate.results import migration_of
from migrate.rewrite.migration import plan
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.source.settings import Settings

Choice = Callable[[Cluster], bool]


@dataclass(frozen=True)
class Converter:
    """The settings under which clusters are converted. `is_reported` picks those that the run is about."""

    settings: Settings
    may_edit: Callable[[Path], bool]
    is_reported: Choice
    # Each stage that runs in eager mode, with its place.
    built_eagerly: Sequence[tuple[ast.AST | None, ast.expr]]
    notice: Note | None
    # The files whose iterators `--tf2` takes on, though they come from no queue.
    with_iterators: Sequence[Path]

    def migration(
        self, origins: Origins, clusters: Sequence[Cluster], only: Place | None, held_back: frozenset[Place]
    ) -> Migration:
        """Convert the cluster with a pipeline at `only`, or else all but those that are held back."""

        def is_chosen(cluster: Cluster) -> bool:
            places = [tree.source_of(pipeline.node).place(pipeline.node) for pipeline in cluster.pipelines]
            # A refactoring may move a pipeline's place, but not away from the lines of its stages.
            lines = stages_of(cluster) if cluster.declined or cluster.is_refactored else frozenset()

            def is_own(place: Place) -> bool:
                return place in places or place.start_line in lines

            return (only is None or is_own(only)) and not any(map(is_own, held_back))

        last = self._best_attempt(origins, clusters, is_chosen)
        migration = migration_of(
            last.conversion, last.origins.program, self.may_edit, self.settings, self.with_iterators
        )
        return from_original(migration, origins.program, last)

    def _best_attempt(self, origins: Origins, clusters: Sequence[Cluster], is_chosen: Choice) -> Attempt:
        """Convert with refactorings. Then try without the later stages that hold other pipelines back."""
        paths = sorted({tree.source_of(node).path for cluster in clusters for node in cluster.stages})
        blocked = {
            line for cluster in clusters if self._obstacle(origins, cluster) for line in stages_of(cluster)
        }

        def retried(conversion: Conversion, kept: Sequence[Cluster]) -> Attempt:
            again = partial(self._convert_again, paths, kept, is_chosen)
            return Retry(again, self.may_edit, self.settings.vectorize).run(
                Attempt(origins, conversion), blocked
            )

        whole = retried(self._convert(origins, clusters, is_chosen), ())
        declined = whole.conversion.declined.items()
        kept = [
            stage
            for cluster, why in declined
            if blocked.isdisjoint(stages_of(cluster))
            for stage in later_stages(whole.origins, cluster, why)
        ]
        if not kept or len(kept) == _declined_pipelines(whole):
            return whole
        apart = retried(self._convert_again(paths, kept, is_chosen, origins, ()), kept)
        return min((whole, _with_half_migration(apart, kept)), key=_declined_pipelines)

    def _obstacle(self, origins: Origins, cluster: Cluster) -> Declined | None:
        return obstacles.first(origins, cluster, self.built_eagerly)

    def _convert(self, origins: Origins, clusters: Sequence[Cluster], is_chosen: Choice) -> Conversion:
        wanted = {}
        for cluster in clusters:
            cluster = replace(cluster, declined=cluster.declined or self._obstacle(origins, cluster))
            wanted[cluster] = is_chosen(cluster) and self.is_reported(cluster)
        return plan(origins, wanted, self.may_edit, self.settings, self.notice)

    def _convert_again(
        self,
        paths: list[Path],
        kept: Sequence[Cluster],
        is_chosen: Choice,
        origins: Origins,
        applied: tuple[Applied, ...],
    ) -> Conversion:
        """Analyse the refactored program and convert it, but for the stages that are `kept` as queues."""
        clusters = [*kept]
        for cluster in analyse(origins, paths, {line for stage in kept for line in stages_of(stage)}):
            own = [step for step in applied if step.stages & stages_of(cluster)]
            changes = (*(change for step in own for change in step.changes), *cluster.changes)
            clusters.append(replace(cluster, changes=changes, is_refactored=bool(own)))
        return self._convert(origins, clusters, is_chosen)


def _with_half_migration(attempt: Attempt, kept: Sequence[Cluster]) -> Attempt:
    """Say of each later stage that stays that the pipeline above it is only partly converted."""
    if not attempt.conversion.converted:
        return attempt
    text = "Only partly converted: this takes the dataset's batches into a queue again."
    notes = [tree.note(pipeline.node, text) for cluster in kept for pipeline in cluster.pipelines]
    findings = with_leftovers(attempt.conversion.findings, notes)
    return replace(attempt, conversion=replace(attempt.conversion, findings=findings))


def _declined_pipelines(attempt: Attempt) -> int:
    return sum(len(cluster.pipelines) for cluster in attempt.conversion.declined)
