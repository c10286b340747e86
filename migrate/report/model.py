"""What every format is made from: the findings, the verifications, and how they belong together."""

import shlex
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from migrate.harness.results import PipelineResult, Unreached, Verdict, Verification, worst
from migrate.model.findings import FileChange, Finding, Migration, Place
from migrate.report.baseline import BaselineComparison
from migrate.report.identity import Identity, successors
from migrate.sandbox.mirror import Overlay

if TYPE_CHECKING:
    from migrate.doctor.diagnosis import Diagnosis

# In the order in which they need attention.
State = Literal["different", "fault", "undecided", "declined", "fixable", "verified", "migrated"]


@dataclass(frozen=True, eq=False)
class TargetRun:
    """One target of `verify`, and its result."""

    target: str
    arguments: tuple[str, ...]
    verification: Verification
    # Where the target's code is.
    file: Path
    # With `--before`: that option, and the old code. The result's places are then in the old code.
    before: str | None = None
    old: Overlay = field(default_factory=dict)
    # The old code's pipelines, where they have been looked for.
    former: Mapping[Finding, Identity] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Return the target with its arguments, as on a command line."""
        return f"{self.target} {shlex.join(self.arguments)}".strip()


@dataclass(frozen=True, eq=False)
class PipelineTrial:
    """One pipeline in one run."""

    run: TargetRun
    result: PipelineResult
    # The findings for this pipeline. Several can share their last stage.
    findings: tuple[Finding, ...]
    # With `--before`, those of the old code's findings for it that have gone since.
    gone: tuple[Finding, ...] = ()

    @property
    def is_left(self) -> bool:
        """Whether both sides still had their queues, so that the trial says nothing of a migration."""
        if self.run.before:
            return bool(self.findings) and not self.gone and self.result.verdict != "different"
        return self.result.verdict == "undecided" and any(finding.refusal for finding in self.findings)


@dataclass(frozen=True, eq=False)
class ReportItem:
    """A pipeline or a fault, with all that is known of it."""

    state: State
    place: Place
    finding: Finding | None = None
    trials: tuple[PipelineTrial, ...] = ()
    # The stages of a tried pipeline that no target built.
    unreached: tuple[Unreached, ...] = ()
    # For a pipeline that has no queues any more, a run whose old code has them. The place is in that.
    since: TargetRun | None = None


@dataclass(frozen=True)
class Report:
    """The result of one command, from which every output format is made."""

    command: Literal["check", "verify", "doctor", "report"]
    root: Path
    migration: Migration
    runs: tuple[TargetRun, ...] = ()
    baseline: BaselineComparison | None = None
    diagnosis: "Diagnosis | None" = None
    # For `doctor`, where the target's code is.
    target_file: Path | None = None
    vectorize: bool = False
    # The options that make `fix` write what this report shows.
    fix_options: tuple[str, ...] = ()
    # The options `--baseline` and `--python`.
    baseline_file: Path | None = None
    python: str | None = None
    # The configured targets that were not run.
    skipped_targets: int = 0

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Return the findings to report.

        `verify` reports none, and uses them only to describe its pipelines.
        """
        return () if self.command == "verify" else self.migration.findings

    def is_known(self, finding: Finding | None) -> bool:
        """Whether a baseline lists the finding."""
        return self.baseline is not None and finding in self.baseline.known

    def is_new(self, finding: Finding | None) -> bool:
        """Whether there is a baseline, and it does not list the finding."""
        return self.baseline is not None and finding is not None and not self.is_known(finding)

    @cached_property
    def new_findings(self) -> tuple[Finding, ...]:
        """Return the findings that no baseline lists. Without a baseline, that is all of them."""
        return tuple(finding for finding in self.findings if not self.is_known(finding))

    @property
    def failing_findings(self) -> tuple[Finding, ...]:
        """Return the new findings that fail a run. A fault that is only likely does not."""
        return tuple(finding for finding in self.new_findings if not finding.is_warning)

    def changes_of(self, finding: Finding) -> tuple[FileChange, ...]:
        """Return the file changes of a finding's change set, or none if the finding is not fixable."""
        return self.migration.change_sets[finding.change_set - 1] if finding.change_set else ()

    @cached_property
    def trials(self) -> tuple[PipelineTrial, ...]:
        """Return each pipeline of each run, paired with its findings."""
        return tuple(trial for run in self.runs for trial in self._trials_of(run))

    def _trials_of(self, run: TargetRun) -> Iterator[PipelineTrial]:
        """Yield the run's trials. With `--before`, its results have places in the old code."""
        successor = self._successors[run]
        for result in run.verification.pipelines:
            if not run.before:
                yield PipelineTrial(run, result, _findings_for(result, self.migration.findings))
                continue
            olds = _findings_for(result, tuple(run.former))
            left = tuple(successor[old] for old in olds if old in successor)
            yield PipelineTrial(run, result, left, tuple(old for old in olds if old not in successor))

    @cached_property
    def _successors(self) -> dict[TargetRun, dict[Finding, Finding]]:
        """Return for each run what its old code's pipelines are today, if they still have queues."""
        found = {}
        for run in self.runs:
            olds = [*run.former]
            matched = successors([*run.former.values()], self.migration.findings, self.root) if olds else {}
            found[run] = {olds[position]: finding for position, finding in matched.items()}
        return found

    def verdict_of(self, run: TargetRun) -> Verdict | None:
        """Return a target's verdict. Outside `verify`, pipelines that keep their queues do not count.

        Return None if the target reached only those, which a team may live with for weeks.
        """
        verification = run.verification
        if self.command == "verify" or verification.detail or not verification.pipelines:
            return verification.verdict
        verdicts = [trial.result.verdict for trial in self.trials if trial.run is run and not trial.is_left]
        return worst(verdicts) if verdicts else None

    def has_nothing_to_compare(self, run: TargetRun) -> bool:
        """Whether the target passed only because its old and new pipelines are the same code."""
        trials = [trial for trial in self.trials if trial.run is run]
        is_converted = any(trial.findings or trial.result.migrates for trial in trials)
        is_passed = self.command == "report" and self.verdict_of(run) == "equivalent"
        return is_passed and not run.before and not is_converted

    @cached_property
    def items(self) -> tuple[ReportItem, ...]:
        """Return one item for each fault and each pipeline, the most pressing first."""
        items = [self._item_for(finding) for finding in self.migration.findings]
        if self.command == "verify":
            items = [item for item in items if item.trials]
        items += [*self._gone_items(), *self._other_items()]
        order = get_args(State)
        items.sort(
            key=lambda item: (
                item.state != "different",
                not self.is_new(item.finding),
                order.index(item.state),
            )
        )
        return tuple(items)

    def _gone_items(self) -> Iterator[ReportItem]:
        """Yield an item for each pipeline that some old code has with queues, and today's has not."""
        seen: dict[Hashable, list[tuple[TargetRun, Finding]]] = {}
        for run in self.runs:
            namesakes = Counter[Identity]()
            for old, identity in run.former.items():
                namesakes[identity] += 1
                if old not in self._successors[run]:
                    seen.setdefault((identity, namesakes[identity]), []).append((run, old))
        for (run, old), *others in seen.values():
            own = [(run, old), *others]
            trials = tuple(
                trial
                for trial in self.trials
                if any(trial.run is at and was in trial.gone for at, was in own)
            )
            yield ReportItem(_state_when_gone(trials), old.place, None, trials, since=run)

    def _other_items(self) -> Iterator[ReportItem]:
        """Yield an item for each migrated or failed pipeline that a run saw, and `check` does not know."""
        by_place: dict[tuple[Place, str | None], list[PipelineTrial]] = {}
        for trial in (trial for trial in self.trials if not trial.findings and not trial.gone):
            result = trial.result
            if (trial.run.before and result.migrates) or result.verdict != "equivalent":
                place = Place(result.path, result.line, cell=result.cell)
                by_place.setdefault((place, trial.run.before), []).append(trial)
        for (place, before), trials in by_place.items():
            since = trials[0].run if before else None
            yield ReportItem(_state_when_gone(trials), place, None, tuple(trials), since=since)

    @property
    def migrated_earlier(self) -> int:
        """Return how many pipelines have gone from the baseline's count, and have no item."""
        gone = sum(item.since is not None for item in self.items)
        return max(0, (self.baseline.migrated or 0) - gone) if self.baseline else 0

    def _item_for(self, finding: Finding) -> ReportItem:
        """Return a finding's item, with its trials and the stages that no target built."""
        if not finding.is_pipeline:
            return ReportItem("fault", finding.place, finding)
        trials = tuple(trial for trial in self.trials if finding in trial.findings)
        current = [trial for trial in trials if not trial.run.before]
        stages = dict.fromkeys(
            Unreached(stage.place.path, stage.place.line, stage.place.cell) for stage in finding.stages
        )
        unreached = tuple(
            stage
            for stage in stages
            if current and all(stage in trial.run.verification.not_reached for trial in current)
        )
        return ReportItem(_state(finding, trials, unreached), finding.place, finding, trials, unreached)

    def not_reached(self, run: TargetRun) -> tuple[Unreached, ...]:
        """Return the legacy calls to list as not reached by a run.

        In a whole project's report, another target's pipeline is no gap in this one.
        """
        if self.command == "verify" or run.before:
            return run.verification.not_reached
        tried = (item for item in self.items if any(trial.run is run for trial in item.trials))
        return tuple(place for item in tried for place in item.unreached)

    def files_of(self, item: ReportItem) -> set[Path]:
        """Return the files that `fix` changes for an item."""
        return {change.path for change in self.changes_of(item.finding)} if item.finding else set()

    def states_in(self, files: set[Path]) -> set[State]:
        """Return the states of the pipelines that `fix` would convert if it were given these files."""
        return {state for path in files for state in self._states_by_file.get(path, ())}

    @cached_property
    def _states_by_file(self) -> dict[Path, set[State]]:
        found: dict[Path, set[State]] = {}
        for item in self.items:
            for path in self.files_of(item) if item.state != "fault" else ():
                found.setdefault(path, set()).add(item.state)
        return found

    def converted_with(self, finding: Finding) -> list[Finding]:
        """Return the pipelines in a finding's change set, the finding itself included."""
        return [
            other
            for other in self.migration.findings
            if other.stages and other.change_set == finding.change_set
        ]

    @property
    def status(self) -> int:
        """Return the exit status: 0 if clean, 1 for findings or a difference, 2 if something is unknown.

        A difference is certain, so it outranks what could not be read or decided.
        """
        verdicts = [self.verdict_of(run) for run in self.runs]
        if "different" in verdicts:
            return 1
        is_undecided = self.diagnosis and self.diagnosis.verdict == "undecided"
        if is_undecided or "undecided" in verdicts or self.migration.unreadable:
            return 2
        return int(bool(self.failing_findings))


def _state(finding: Finding, trials: tuple[PipelineTrial, ...], unreached: tuple[Unreached, ...]) -> State:
    """Return a pipeline's state, from its refusal and the verdicts of its trials."""
    counted = [trial for trial in trials if not trial.is_left]
    verdict = _worst_of(counted)
    if finding.refusal:
        return "different" if verdict == "different" else "declined"
    if verdict != "equivalent":
        return verdict
    is_whole = counted and not unreached and all(trial.result.migrates for trial in counted)
    return "verified" if is_whole else "fixable"


def _state_when_gone(trials: Sequence[PipelineTrial]) -> State:
    """Return the state of a pipeline that has no queues."""
    verdict = _worst_of(trials)
    return "migrated" if verdict == "equivalent" else verdict


def _worst_of(trials: Sequence[PipelineTrial]) -> Verdict:
    """Return the worst verdict among the trials. A program that crashes vouches for none of its batches."""
    verifications = [trial.run.verification for trial in trials]
    of_whole_runs = [verification.verdict for verification in verifications if verification.detail]
    return worst(["equivalent", *(trial.result.verdict for trial in trials), *of_whole_runs])


def _findings_for(result: PipelineResult, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """Return the findings that a verified pipeline belongs to.

    Those are the findings at its place, or else those with the most stages among the lines that built it.
    """
    if result.setup or not result.built_at:
        # With no target, each result is for one finding, and has its place.
        place = result.path, result.line, result.cell
        own = [
            finding
            for finding in findings
            if finding.stages and (finding.place.path, finding.place.line, finding.place.cell) == place
        ]
        if own:
            return tuple(own)
    lines = result.built_at | {(result.path, result.line)}

    def is_built(place: Place) -> bool:
        last = max(place.line, place.end_line)
        return any(path == place.path and place.line <= line <= last for path, line in lines)

    def score(finding: Finding) -> tuple[bool, int]:
        places = [stage.place for stage in finding.stages]
        ends_here = any((place.path, place.line) == (result.path, result.line) for place in places)
        return ends_here, sum(map(is_built, places))

    scores = {finding: score(finding) for finding in findings if finding.is_pipeline}
    best = max(scores.values(), default=None)
    return tuple(finding for finding, found in scores.items() if found == best and any(found))
