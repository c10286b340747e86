"""What every format is made from: the findings, the verifications, and how they belong together."""

import shlex
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from migrate.harness.results import PipelineResult, Unreached, Verdict, Verification, worst
from migrate.model.findings import QUEUE_PIPELINE, FileChange, Finding, Migration, Place
from migrate.report.baseline import Standing
from migrate.sandbox.mirror import Overlay

if TYPE_CHECKING:
    from migrate.doctor.diagnosis import Diagnosis

# In the order in which they need attention.
State = Literal["different", "fault", "undecided", "declined", "fixable", "verified", "migrated"]


@dataclass(frozen=True, eq=False)
class Run:
    """One target of `verify`, and its result."""

    target: str
    arguments: tuple[str, ...]
    verification: Verification
    # Where the target's code is.
    file: Path
    # With `--before`: that option, and the old code. The result's places are then in the old code.
    before: str | None = None
    old: Overlay = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.target} {shlex.join(self.arguments)}".strip()


@dataclass(frozen=True, eq=False)
class Trial:
    """One pipeline in one run."""

    run: Run
    result: PipelineResult
    # The findings for this pipeline. Several can share their last stage.
    findings: tuple[Finding, ...]

    @property
    def is_declined(self) -> bool:
        """Nothing was rewritten, so there was nothing to decide. The finding reports that."""
        return self.result.verdict == "undecided" and any(each.refusal for each in self.findings)


@dataclass(frozen=True, eq=False)
class Entry:
    """A pipeline or a fault, with all that is known of it."""

    state: State
    place: Place
    finding: Finding | None = None
    trials: tuple[Trial, ...] = ()
    # The stages of a tried pipeline that no target built.
    unreached: tuple[Unreached, ...] = ()


@dataclass(frozen=True)
class Report:
    command: Literal["check", "verify", "doctor", "report"]
    root: Path
    migration: Migration
    runs: tuple[Run, ...] = ()
    standing: Standing | None = None
    diagnosis: "Diagnosis | None" = None
    # For `doctor`, where the target's code is.
    target_file: Path | None = None
    vectorize: bool = False
    # The options that make `fix` write what this report shows.
    fix_options: tuple[str, ...] = ()
    # The configured targets that were not run.
    skipped_targets: int = 0

    @property
    def findings(self) -> tuple[Finding, ...]:
        """`verify` knows the findings only to describe its pipelines."""
        return () if self.command == "verify" else self.migration.findings

    def is_known(self, finding: Finding | None) -> bool:
        return self.standing is not None and finding in self.standing.known

    def is_new(self, finding: Finding | None) -> bool:
        """Without a baseline, nothing stands out as new."""
        return self.standing is not None and finding is not None and not self.is_known(finding)

    @cached_property
    def new_findings(self) -> tuple[Finding, ...]:
        return tuple(each for each in self.findings if not self.is_known(each))

    def changes_of(self, finding: Finding) -> tuple[FileChange, ...]:
        return self.migration.change_sets[finding.change_set - 1] if finding.change_set else ()

    @cached_property
    def trials(self) -> tuple[Trial, ...]:
        return tuple(
            Trial(run, result, () if run.before else _findings_for(result, self.migration.findings))
            for run in self.runs
            for result in run.verification.pipelines
        )

    def verdict_of(self, run: Run) -> Verdict | None:
        """None if the target reached only declined pipelines, which a team may live with for weeks."""
        verification = run.verification
        if self.command == "verify" or verification.detail or not verification.pipelines:
            return verification.verdict
        verdicts = [each.result.verdict for each in self.trials if each.run is run and not each.is_declined]
        return worst(verdicts) if verdicts else None

    def is_spent(self, run: Run) -> bool:
        """Whether the target passed only because its old and new pipelines are the same code."""
        trials = [each for each in self.trials if each.run is run]
        is_converted = any(each.findings or each.result.migrates for each in trials)
        is_passed = self.command == "report" and self.verdict_of(run) == "equivalent"
        return is_passed and not run.before and not is_converted

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        """The most pressing come first."""
        entries = [self._entry(each) for each in self.migration.findings]
        if self.command == "verify":
            entries = [each for each in entries if each.trials]
        loose: dict[tuple[Place, str | None], list[Trial]] = {}
        for trial in self.trials:
            result = trial.result
            is_migrated = trial.run.before and result.migrates
            if not trial.findings and (is_migrated or result.verdict != "equivalent"):
                loose.setdefault(
                    (Place(result.path, result.line, cell=result.cell), trial.run.before), []
                ).append(trial)
        for (place, _), trials in loose.items():
            verdict = worst(each.result.verdict for each in trials)
            entries.append(
                Entry("migrated" if verdict == "equivalent" else verdict, place, None, tuple(trials))
            )
        order = get_args(State)
        entries.sort(key=lambda e: (e.state != "different", not self.is_new(e.finding), order.index(e.state)))
        return tuple(entries)

    def _entry(self, finding: Finding) -> Entry:
        if finding.rule != QUEUE_PIPELINE:
            return Entry("fault", finding.place, finding)
        trials = tuple(each for each in self.trials if finding in each.findings)
        stages = dict.fromkeys(
            Unreached(stage.place.path, stage.place.line, stage.place.cell) for stage in finding.stages
        )
        unreached = tuple(
            stage
            for stage in stages
            if trials and all(stage in each.run.verification.not_reached for each in trials)
        )
        return Entry(_state(finding, trials, unreached), finding.place, finding, trials, unreached)

    def not_reached(self, run: Run) -> tuple[Unreached, ...]:
        """In a whole project's report, another target's pipeline is no gap in this one."""
        if self.command == "verify" or run.before:
            return run.verification.not_reached
        tried = (each for each in self.entries if any(trial.run is run for trial in each.trials))
        return tuple(place for each in tried for place in each.unreached)

    def files_of(self, entry: Entry) -> set[Path]:
        return {each.path for each in self.changes_of(entry.finding)} if entry.finding else set()

    def states_in(self, files: set[Path]) -> set[State]:
        """Of the pipelines that `fix` would convert if it were given these files."""
        return {state for each in files for state in self._states_by_file.get(each, ())}

    @cached_property
    def _states_by_file(self) -> dict[Path, set[State]]:
        found: dict[Path, set[State]] = {}
        for entry in self.entries:
            for path in self.files_of(entry) if entry.state != "fault" else ():
                found.setdefault(path, set()).add(entry.state)
        return found

    def sharing(self, finding: Finding) -> list[Finding]:
        """The pipelines that are converted together with this one, and itself."""
        return [e for e in self.migration.findings if e.stages and e.change_set == finding.change_set]

    @property
    def status(self) -> int:
        """The exit status. A difference is certain, so it outranks what could not be read or decided."""
        verdicts = [self.verdict_of(each) for each in self.runs]
        if "different" in verdicts:
            return 1
        is_undecided = self.diagnosis and self.diagnosis.verdict == "undecided"
        if is_undecided or "undecided" in verdicts or self.migration.unreadable:
            return 2
        return int(bool(self.new_findings))


def _state(finding: Finding, trials: tuple[Trial, ...], unreached: tuple[Unreached, ...]) -> State:
    if finding.refusal:
        return "declined"
    if not trials:
        return "fixable"
    # A program that crashes after its batches agreed vouches for none of them.
    whole = [each.run.verification for each in trials]
    verdict = worst([*(each.result.verdict for each in trials), *(v.verdict for v in whole if v.detail)])
    if verdict != "equivalent":
        return verdict
    return "verified" if not unreached and all(each.result.migrates for each in trials) else "fixable"


def _findings_for(result: PipelineResult, findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """Those with the most stages among the lines that built the pipeline."""
    if result.staging or not result.built_at:
        # With no target, each result is for one finding, and has its place.
        place = result.path, result.line, result.cell
        own = [
            each
            for each in findings
            if each.stages and (each.place.path, each.place.line, each.place.cell) == place
        ]
        if own:
            return tuple(own)
    lines = result.built_at | {(result.path, result.line)}

    def is_built(place: Place) -> bool:
        last = max(place.line, place.end_line)
        return any(path == place.path and place.line <= line <= last for path, line in lines)

    def score(finding: Finding) -> tuple[bool, int]:
        places = [each.place for each in finding.stages]
        ends_here = any((each.path, each.line) == (result.path, result.line) for each in places)
        return ends_here, sum(map(is_built, places))

    scores = {each: score(each) for each in findings if each.rule == QUEUE_PIPELINE}
    best = max(scores.values(), default=None)
    return tuple(each for each, found in scores.items() if found == best and any(found))
