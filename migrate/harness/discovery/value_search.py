"""Tries values until the old code builds its pipeline and that delivers."""

import ast
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from migrate.harness.checks import delivery
from migrate.harness.discovery.candidate_values import CandidateValues, Choices
from migrate.harness.discovery.entries import EntryPoint, by_file
from migrate.harness.request import ExpectedPipeline
from migrate.harness.results import NO_REASON, Cause, CheckFailure, Reason, Undecided
from migrate.harness.samples.observations import ProgramError, Side, Tap
from migrate.harness.sides.outline import Outline, name_of
from migrate.harness.sides.runs import Runs
from migrate.probe.protocol import EntryPlan

MOST_TRIES = 16
MOST_IN_VAIN = 7
MOST_SLOW = 3
GOOD_ODDS = 4
# If a short sample takes longer, the graphs are first compared without one.
SAMPLE_SECONDS = 12
# A run gets this long to reach the pipeline, even at the end of the search.
LEAST_SECONDS = 5
# No other value will help with these causes, or with these errors of Python and TensorFlow.
_HOPELESS_CAUSES = Cause.MISSING_MODULE_CALLED, Cause.CANNOT_SAMPLE, Cause.ONLY_IN_TF1
_HOPELESS_ERRORS = re.compile(
    "SyntaxError|TabError|IndentationError|unexpected keyword|eager execution"
    r"|(module '?tensorflow\S*|'module' object) has no attribute"
)


@dataclass(frozen=True)
class Attempt:
    """One run of the old code from an entry, with one choice of values."""

    choices: Choices
    # What the probe is told, on either side.
    plan: EntryPlan
    side: Side
    # Why the pipeline cannot be judged this way.
    problem: str | None = None
    reason: Reason = NO_REASON

    @property
    def progress(self) -> tuple[bool, int]:
        """How far the run got: whether it sampled a pipeline, and how many statements it started."""
        return bool(self.side.taps), self.side.entry.statements_started

    @property
    def skips_sample(self) -> bool:
        """Whether the probe was asked for the graph alone."""
        return self.plan.sample_seconds == 0

    @property
    def is_hopeless(self) -> bool:
        """Whether the run failed in a way that no other value can mend."""
        return self.reason.has(*_HOPELESS_CAUSES) or bool(_HOPELESS_ERRORS.search(self.reason.error_text))


@dataclass
class ValueSearch:
    """The search for values with which one entry builds its pipeline."""

    pipeline: ExpectedPipeline
    entry: EntryPoint
    guesses: CandidateValues
    runs: Runs
    outline: Outline
    # By file, the lines of the old code whose failure is never skipped.
    essential_lines: Mapping[str, list[int]]
    deadline: float
    # What earlier attempts have shown: see `EntryPlan` and `EntryReport`.
    _slow_statements: list[str] = field(default_factory=list)
    _stop_at: str | None = None
    _is_sample_too_slow: bool = False
    _has_reached_pipeline: bool = False

    def run(self, best: Attempt, needs_data: bool) -> Attempt:
        """Vary the values of an attempt until one works. Return that last attempt, or else the one that got
        furthest.

        Without `needs_data`, an attempt works once it builds the pipeline.
        """
        tried, vain = [best.choices], 0
        while (
            best.problem
            and (needs_data or not self.has_built(best))
            and len(tried) < MOST_TRIES
            and vain < MOST_IN_VAIN
            and self._seconds_left > 0
        ):
            trial = next((variation for variation in self._variations(best) if variation not in tried), None)
            if trial is None or best.is_hopeless:
                break
            tried.append(trial)
            attempt = self.attempt(trial)
            # Where the made-up data is at fault, more tries cost much and seldom help.
            vain += 3 if attempt.side.taps and attempt.problem == best.problem else 1
            if (
                not attempt.problem
                or attempt.progress > best.progress
                or self._is_first_to_build(attempt, best)
            ):
                best, vain = attempt, 0
        return best

    def _is_first_to_build(self, attempt: Attempt, best: Attempt) -> bool:
        """Whether an attempt builds the pipeline, and the best one so far does not."""
        return self.has_built(attempt) and not self.has_built(best)

    def has_built(self, attempt: Attempt) -> bool:
        """Whether an attempt got as far as exporting the pipeline's graph."""
        return any(is_of(self.pipeline, tap) and tap.exported for tap in attempt.side.taps)

    def attempt(self, choices: Choices) -> Attempt:
        """Run the old code with these choices.

        Run it again without each statement or sample that is too slow.
        """
        for _ in range(MOST_SLOW + 1):
            plan = self._plan(choices)
            side = self.runs.enter(plan)
            if side.entry.is_sample_too_slow:
                self._is_sample_too_slow = self._has_reached_pipeline = True
                plan = self._plan(choices)
                side = self.runs.enter(plan)
            self._has_reached_pipeline = self._has_reached_pipeline or bool(
                side.taps or side.entry.is_slow_after_pipeline
            )
            if not (slow := side.entry.slow_statement) or (
                self._seconds_left < 0 and not self._has_reached_pipeline
            ):
                break
            if side.entry.is_slow_after_pipeline:
                self._stop_at = slow
            else:
                self._slow_statements.append(slow)
        problem = self._problem(side)
        return (
            Attempt(choices, plan, side, str(problem), problem.reason)
            if problem
            else Attempt(choices, plan, side)
        )

    @property
    def _seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _plan(self, choices: Choices) -> EntryPlan:
        """Return what the probe is told, to run the entry with these choices."""
        entry, guesses, ends = self.entry, self.guesses, (self.pipeline.place, *self.pipeline.branches)
        values = {name: guesses.value(name, choices) for name in guesses.names}
        return EntryPlan(
            path=str(entry.scope.path),
            module=entry.module(entry.scope.path),
            roots=list(map(str, entry.roots)),
            call=guesses.call(choices),
            guarded_functions=by_file((*entry.route, *guesses.helpers)),
            leading_calls=[scope.called_as for scope in entry.route],
            values={name: text for name, text in values.items() if text != "anything()"},
            forced_names=[*guesses.given, *choices],
            list_names=[name for name, text in values.items() if text.startswith(("paths(", "labels("))],
            slow_statements=list(self._slow_statements),
            stop_at=self._stop_at,
            essential_lines=self.essential_lines,
            pipeline_spans=[(str(span.path), span.first_line, span.last_line) for span in ends],
            # Once the pipeline has been reached, only the limits of the run hold.
            seconds=self.runs.timeout
            if self._has_reached_pipeline
            else max(self._seconds_left, LEAST_SECONDS),
            sample_seconds=0 if self._is_sample_too_slow else SAMPLE_SECONDS,
        )

    def _problem(self, side: Side) -> CheckFailure | None:
        """Return why a run of the old code gave no usable sample of the pipeline. None if it gave one."""
        if taps := [tap for tap in side.taps if is_of(self.pipeline, tap)]:
            return next(filter(None, map(delivery.why_unfit, taps)), None)
        if side.ran_out_of_time:
            return Undecided(
                "the old code does not reach the pipeline in time; give more with --budget SECONDS"
            )
        if side.error:
            return Undecided(
                f"the old code fails{side.error.where(self.entry.root)}: {side.error}", side.error.reason
            )
        for _, _, described in side.entry.skipped.values():
            if "Syntax" in (error := ProgramError.from_dict(described)).type:
                return Undecided(
                    f"the old code does not build the pipeline: {error.type}: {error.message}", error.reason
                )
        return Undecided("the old code does not build the pipeline")

    def made_up(self, attempt: Attempt) -> list[str]:
        """Return the names that got a made-up value in an attempt, in order."""
        passed = [
            name for callee in self.entry.calls for name in self.guesses.passed(callee, attempt.choices)
        ]
        used = [name for name in attempt.side.entry.made_up_names if self.guesses.matters(name)]
        return list(dict.fromkeys([*passed, *used]))

    def suspects(self, attempt: Attempt) -> list[str]:
        """Return the names whose values may be to blame for a failure, the likeliest first."""
        # A default or a flag can be at fault too.
        defaults = [name for callee in self.entry.calls for name in callee.parameters]
        open_names = [*self.made_up(attempt)[::-1], *defaults]
        flags = attempt.side.entry.flags
        blamed = [name for name in self.blamed(attempt) if name in open_names or name in flags]
        return list(dict.fromkeys([*blamed, *open_names]))

    def blamed(self, attempt: Attempt) -> list[str]:
        """Return the names on the lines that failed, and then those that they are computed from."""
        error = attempt.side.error if not attempt.side.taps else None
        frames = (
            error.frames[::-1] if error else [(span.path, span.first_line) for span in self.pipeline.stages]
        )
        lines = " ".join(self._line(path, number) for path, number in frames[:3])
        names = [read.split(".")[-1] for read in attempt.side.entry.failed_reads if error]
        # A statement that was skipped may have been needed.
        lines += "".join(self._line(Path(path), at) for path, at, _ in attempt.side.entry.skipped.values())
        # With no failure and no pipeline, a condition has led past it.
        conditions = [] if error or attempt.side.taps else self._names_in_conditions()
        names = list(dict.fromkeys(conditions + re.findall(r"\w+", lines) + names))
        for name in names:
            names += [
                source
                for source in dict.fromkeys(self.guesses.uses.sources.get(name, ()))
                if source not in names
            ]
        return names

    def _line(self, path: Path, number: int) -> str:
        """Return the text of a line of the old code."""
        lines = self.outline.code.get(path, b"").splitlines()
        return b"".join(lines[number - 1 : number]).decode(errors="replace") + "\n"

    def _names_in_conditions(self) -> list[str]:
        """Return the names in the conditions around the pipeline, and around the calls that lead to it."""
        onward, place = {scope.called_as for scope in self.entry.route}, self.pipeline.place
        found = []
        for node in (node for scope in self.entry.route for node in scope.nodes if isinstance(node, ast.If)):
            inside = list(ast.walk(node))
            if node.lineno <= place.first_line <= (node.end_lineno or 0) or onward.intersection(
                map(name_of, inside)
            ):
                found += [name for part in ast.walk(node.test) if (name := name_of(part))]
        return found

    def _variations(self, attempt: Attempt) -> Iterator[dict[str, int]]:
        """Return the choices that differ from an attempt's in one name, the most promising first."""
        steps = [
            ((rank + 1.5 * index) / self._odds(attempt, name, value), name, index)
            for rank, name in enumerate(self.suspects(attempt))
            for index, value in enumerate(self.guesses.candidates(name))
            if index != attempt.choices.get(name, 0)
        ]
        return ({**attempt.choices, name: index} for _, name, index in sorted(steps))

    def _odds(self, attempt: Attempt, name: str, value: str) -> float:
        """Return how much likelier than usual it is to help if the name takes this value."""
        now = self.guesses.value(name, attempt.choices)
        if value == "None" and now == "anything()":
            return 1 / GOOD_ODDS
        is_blamed = any(
            now.startswith(stub) and not value.startswith(stub) for stub in _blamed_stubs(attempt.reason)
        )
        return GOOD_ODDS if is_blamed or value in self.guesses.alternatives(name) else 1

    def switches(self, attempt: Attempt) -> dict[str, int]:
        """Return, for each truth value or mode that the route tests, the index of its other setting."""
        names = [*(name for callee in self.entry.calls for name in callee.parameters), *self.made_up(attempt)]
        found: dict[str, int] = {}
        for name in dict.fromkeys([*names, *attempt.side.entry.flags]):
            now = self.guesses.value(name, attempt.choices)
            texts = [
                demand
                for demand in self.guesses.uses.of(name)
                if demand.startswith("'") and "{" not in demand
            ]
            others = {"True": ["False"], "False": ["True"]}.get(now, [text for text in texts if text != now])
            options = self.guesses.candidates(name)
            if others and others[0] in options:
                found[name] = options.index(others[0])
        return found

    def with_names(self, attempt: Attempt, names: list[str]) -> Attempt:
        """Repeat an attempt, sampling only the tensors in these variables, which both sides have."""
        # A sample that was in time once is not given up now.
        plan = attempt.plan.replace(
            tensor_names=names, sample_seconds=0 if attempt.skips_sample else None, seconds=self.runs.timeout
        )
        return replace(attempt, plan=plan, side=self.runs.enter(plan))


def _blamed_stubs(reason: Reason) -> list[str]:
    """Return how the made-up values begin whose type an error names. A number or a text belongs there."""
    stubs = ["lambda", "unchanged"] if "'function'" in reason.error_text else []
    if reason.has(Cause.MADE_UP_OBJECT_AS_VALUE, Cause.MADE_UP_OBJECT_AS_TEXT):
        stubs.append("anything()")
    return stubs


def is_of(pipeline: ExpectedPipeline, tap: Tap) -> bool:
    """Whether a tap takes its batches from the expected pipeline."""
    return pipeline.ends_at([*tap.frames, *tap.stages])
