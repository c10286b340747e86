"""Refactors clusters and converts again, in rounds. Keeps only what leads to a conversion."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from migrate.editing.fresh_names import Names
from migrate.editing.safety import Inspector
from migrate.model.conversion import Conversion
from migrate.model.declined import Declined
from migrate.model.edits import Edit
from migrate.model.findings import Change, Line, Refusal
from migrate.model.pipeline import Cluster
from migrate.refactor.refactoring import Refactoring
from migrate.refactor.steps import FOR_VECTORIZE, REFACTORINGS, TIDYINGS
from migrate.semantic import tree
from migrate.semantic.origins import Origins

_MOST_ROUNDS = 5


@dataclass(frozen=True)
class Applied:
    """A refactoring that has been applied for the cluster with these stages."""

    stages: frozenset[Line]
    paths: frozenset[Path]
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Attempt:
    """One analysis and conversion of the program, as it reads after some refactorings."""

    origins: Origins
    conversion: Conversion
    applied: tuple[Applied, ...] = ()
    # For clusters that no refactoring has freed, what was still in the way after the last of them.
    last_refusals: dict[Line, Refusal] = field(default_factory=dict)


def stages_of(cluster: Cluster) -> frozenset[Line]:
    """Return the lines of the old code at which the cluster has its stages."""
    return frozenset(tree.source_of(node).place(node).start_line for node in cluster.stages)


class Retry:
    """`convert` analyses and converts a program, given the refactorings that have led to it."""

    def __init__(
        self,
        convert: Callable[[Origins, tuple[Applied, ...]], Conversion],
        may_edit: Callable[[Path], bool],
        vectorize: bool,
    ) -> None:
        self._tidyings = (*TIDYINGS, *(FOR_VECTORIZE if vectorize else ()))
        self._convert, self._may_edit, self._inspector = convert, may_edit, Inspector()

    def run(self, first: Attempt, left_alone: Iterable[Line] = ()) -> Attempt:
        """Return an attempt in which each refactored cluster is converted, and no other is the worse."""
        hopeless, refusals = set(left_alone), dict[Line, Refusal]()
        while True:
            last = self._refactored(first, hopeless)
            if not (failed := _failed(first, last)):
                return Attempt(last.origins, last.conversion, last.applied, refusals)
            hopeless |= failed
            for finding in last.conversion.findings:
                own = failed.intersection(stage.place.start_line for stage in finding.stages)
                refusals |= dict.fromkeys(own, finding.refusal) if finding.refusal else {}

    def _refactored(self, first: Attempt, hopeless: set[Line]) -> Attempt:
        """Refactor and convert until no refactoring applies."""
        attempt = first
        for _ in range(_MOST_ROUNDS):
            edits, applied = self._round(attempt, hopeless)
            if not edits:
                break
            origins, applied = _edited(first.origins, attempt.origins, edits), (*attempt.applied, *applied)
            attempt = Attempt(origins, self._convert(origins, applied), applied)
        return attempt

    def _round(self, attempt: Attempt, hopeless: set[Line]) -> tuple[list[Edit], tuple[Applied, ...]]:
        """Return the edits of one refactoring for each cluster. Those that clash wait a round."""
        names, edits, applied = Names(attempt.origins.program), list[Edit](), []
        conversion = attempt.conversion
        for cluster in (*conversion.declined, *conversion.converted):
            if not hopeless.isdisjoint(stages := stages_of(cluster)):
                continue
            declined = conversion.declined.get(cluster)
            steps = REFACTORINGS if declined else self._tidyings
            own, changes = _proposal(attempt.origins, names, cluster, declined, steps)
            if own and self._are_sound(attempt.origins, own, edits):
                edits += own
                applied.append(Applied(stages, frozenset(edit.path for edit in own), changes))
        return edits, tuple(applied)

    def _are_sound(self, origins: Origins, edits: tuple[Edit, ...], others: list[Edit]) -> bool:
        """Whether the edits stay within the run's files, clash with no others, and leave no flaw."""
        if any(edit.overlaps(other) for edit in edits for other in others):
            return False
        for path in {edit.path for edit in edits}:
            module, own = (
                origins.program.module(path),
                [edit for edit in (*others, *edits) if edit.path == path],
            )
            if not module or not self._may_edit(path) or self._inspector.flaw(module.source, own):
                return False
            if any(edit.start in span for edit in own for span in module.source.frozen):
                return False
        return True


def _proposal(
    origins: Origins,
    names: Names,
    cluster: Cluster,
    declined: Declined | None,
    steps: Sequence[Callable[[Refactoring], bool]],
) -> tuple[tuple[Edit, ...], tuple[Change, ...]]:
    """Return the edits and changes of the first refactoring that applies to any of the cluster's reasons."""
    no_reason = Declined.for_no_reason(cluster.pipelines[0].node)
    for reason in (declined, *declined.others) if declined else (no_reason,):
        for refactor in steps:
            work = Refactoring(origins, names, cluster, reason)
            try:
                if refactor(work):
                    return work.edits(), tuple(work.changes)
            except Exception:  # The cluster then stays as it is.
                continue
    return (), ()


def _edited(original: Origins, current: Origins, edits: list[Edit]) -> Origins:
    """Return the analysis of a copy of the program with the edits. Its places are those of the original."""
    program = current.program.copy()
    for path in {edit.path for edit in edits}:
        old, module = original.program.module(path), program.module(path)
        assert old and module
        program.update(path, module.source.apply(edit for edit in edits if edit.path == path))
        new = program.module(path)
        assert new
        new.source.take_places_from(old.source)
    return Origins(program)


def _failed(first: Attempt, last: Attempt) -> set[Line]:
    """Return the stages of the refactored clusters that are still declined, or have harmed another."""
    converted = [_converted_stages(attempt.conversion) for attempt in (first, last)]
    declined = {line for cluster in last.conversion.declined for line in stages_of(cluster)}
    is_harmful = bool(converted[0] & declined)
    return {
        line
        for step in last.applied
        if is_harmful or step.stages & declined or step.stages.isdisjoint(converted[1])
        for line in step.stages
    }


def _converted_stages(conversion: Conversion) -> set[Line]:
    findings = (finding for finding in conversion.findings if finding.fixable)
    return {stage.place.start_line for finding in findings for stage in finding.stages}
