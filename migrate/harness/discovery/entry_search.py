"""Tries the entries of one pipeline in turn, until one gives a verdict."""

import ast
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from migrate.harness.compare_runs import compare
from migrate.harness.discovery.candidate_values import CandidateValues
from migrate.harness.discovery.entries import EntryPoint, entries_for, script_entry
from migrate.harness.discovery.next_steps import setting_for
from migrate.harness.discovery.value_search import Attempt, ValueSearch, is_of
from migrate.harness.request import ExpectedPipeline, Request, Span
from migrate.harness.results import (
    NO_REASON,
    Cause,
    PipelineResult,
    Reason,
    Status,
    SyntheticSetup,
    Unreached,
    Verification,
    worst,
)
from migrate.harness.samples.observations import Side
from migrate.harness.sides.outline import Outline
from migrate.harness.sides.runs import Runs

# How long a way into one pipeline is looked for, under the default budget.
SEARCH_SECONDS = 25
MOST_VARIANTS = 4
# If the new code crashes with these, it has tripped over a stub, which says nothing about real values.
_STUB_CAUSES = Cause.MISSING_MODULE_CALLED, Cause.MISSING_MODULE_AS_VALUE, Cause.MADE_UP_OBJECT_AS_VALUE
# A pipeline that was built, and is undecided for these causes or errors, would be so from any other entry.
_FINAL_CAUSES = Cause.MISSING_MODULE_CALLED, Cause.NOT_PORTED, Cause.UNEQUAL_CONDITIONS
_FINAL_ERRORS = re.compile("SyntaxError|has no attribute")
_BATCHER = re.compile(rb"(batch|batch_join|bucket\w*)\s*\(")


@dataclass(frozen=True)
class Trial:
    """The result for one pipeline, with the status of each device."""

    row: PipelineResult
    devices: dict[str, Status] | None = None
    ran_out_of_time: bool = False


class EntrySearch:
    """Verifies a project's pipelines one at a time, on one interpreter."""

    def __init__(self, request: Request, pipelines: Sequence[ExpectedPipeline], runs: Runs) -> None:
        self._request = request
        self._pipelines = tuple(pipelines)
        self._runs = runs
        self._old, self._new = Outline(request.root, request.old), Outline(request.root, request.new)

    @cached_property
    def _essential_lines(self) -> dict[str, list[int]]:
        """By file, the old lines that build a pipeline or are rewritten. A failure there is never skipped."""
        found = {
            str(path): self._old.changed_lines(path, self._new)
            for path in {*self._request.old, *self._request.new}
        }
        for span in (span for pipeline in self._pipelines for span in pipeline.spans):
            found.setdefault(str(span.path), []).extend(range(span.first_line, span.last_line + 1))
        return found

    def verify_pipeline(self, pipeline: ExpectedPipeline, search_seconds: float) -> Trial:
        """Find a way into a pipeline within so many seconds, and return its verdict."""
        self._runs.announce(self._shown(pipeline.place.path))
        return self._try_entries(pipeline, entries_for(pipeline, self._old, self._new), search_seconds)

    def _with_branches(self, pipeline: ExpectedPipeline) -> ExpectedPipeline:
        """Return the pipeline with the other batchers that end it, where an `if` chooses between several."""
        shared = {span for other in self._pipelines if other != pipeline for span in other.spans}
        others = [span for span in pipeline.stages if span not in shared and span != pipeline.place]
        return replace(
            pipeline, branches=tuple(span for span in others if _BATCHER.search(self._first_line(span)))
        )

    def _first_line(self, span: Span) -> bytes:
        """Return the first line of a span in the old code."""
        return b"".join(
            self._old.code.get(span.path, b"").splitlines()[span.first_line - 1 : span.first_line]
        )

    def rescue(self, script: Path) -> Verification | None:
        """Verify the pipelines that a script reaches once what it lacks is made up.

        None if it reaches none.
        """
        entries = {
            pipeline: script_entry(script, pipeline, self._old)
            for pipeline in self._pipelines
            if not pipeline.declined
        }
        trials = {
            pipeline: self._try_entries(pipeline, [entry]) for pipeline, entry in entries.items() if entry
        }
        reached = {pipeline: trial for pipeline, trial in trials.items() if trial.row.built_at}
        if not reached:
            return None
        result = combine(list(reached), list(reached.values()))
        others = [
            pipeline.place
            for pipeline in self._pipelines
            if pipeline not in reached and not pipeline.declined
        ]
        return replace(
            result,
            not_reached=(*result.not_reached, *(Unreached(place.path, place.first_line) for place in others)),
        )

    def _try_entries(
        self, pipeline: ExpectedPipeline, entries: Sequence[EntryPoint], seconds: float = SEARCH_SECONDS
    ) -> Trial:
        """Return the first verdict that an entry gives, or else the doubt of the first that got a tap."""
        pipeline, deadline = self._with_branches(pipeline), time.monotonic() + seconds
        if problem := self._unreadable(pipeline):
            return Trial(replace(undecided_row(pipeline), detail=problem, reason=Reason(is_of_new_code=True)))
        doubts: list[tuple[bool, Trial]] = []
        for entry in entries:
            guesses = CandidateValues(entry, self._old, self._request.values)
            search = ValueSearch(
                pipeline, entry, guesses, self._runs, self._old, self._essential_lines, deadline
            )
            attempt = search.attempt({})
            if any(attempt.problem == doubt.row.detail for _, doubt in doubts) and attempt.side.error:
                continue  # The values behind this failure were tried from an earlier entry.
            attempt = search.run(attempt, needs_data=False)
            trial = self._trial_of(search, attempt)
            if (
                attempt.problem
                and search.has_built(attempt)
                and trial.row.verdict == "undecided"
                and not attempt.skips_sample
            ):
                attempt = search.run(attempt, needs_data=True)
                trial = trial if attempt.problem else self._compared(search, attempt)
            if trial.row.verdict != "undecided":
                return self._with_variants(search, attempt, trial)
            doubts.append((bool(attempt.side.taps), trial))
            if time.monotonic() > deadline or (attempt.side.taps and _is_final(trial.row.reason)):
                break
        if doubts:
            return max(doubts, key=lambda doubt: doubt[0])[1]
        return Trial(undecided_row(pipeline))

    def _unreadable(self, pipeline: ExpectedPipeline) -> str | None:
        """Say so if the new code is to run on Python 3 and is still Python 2."""
        old, new = (self._runs.runtimes[name].python for name in ("old", "new"))
        try:
            if old < new:
                ast.parse(self._new.code.get(pipeline.place.path, b""))
        except SyntaxError as error:
            place = f"{self._shown(pipeline.place.path)}:{error.lineno}"
            return f"the new code is not Python 3: {error.msg} at {place}"
        return None

    def _with_variants(self, search: ValueSearch, attempt: Attempt, first: Trial) -> Trial:
        """Compare again with the switches set the other way, and return the trial with what that showed.

        All are flipped at once, and then singly while a stage has not been built.
        """
        switches, row = search.switches(attempt), first.row
        singles = [{name: index} for name, index in switches.items()] if len(switches) > 1 else []
        for number, flipped in enumerate([switches, *singles][:MOST_VARIANTS] if switches else []):
            if row.verdict == "different" or (
                number and all(span.holds(row.built_at) for span in search.pipeline.stages)
            ):
                break
            choices = {**attempt.choices, **flipped}
            setting = ", ".join(f"{name}={search.guesses.value(name, choices)}" for name in flipped)
            other = search.attempt(choices)
            found = self._trial_of(search, other)
            if found.row.verdict == "different":
                return found
            if found.ran_out_of_time:
                detail = f"there was no time to compare it with {setting}; give a larger --timeout"
                return replace(found, row=replace(found.row, detail=detail, reason=NO_REASON))
            if found.row.verdict == "undecided":
                row = replace(
                    row, notes=(*row.notes, f"With {setting}, nothing was compared: {found.row.detail}")
                )
            else:
                row = _merge_rows(row, found.row, f"It was also compared with {setting}.")
        return replace(first, row=row)

    def _trial_of(self, search: ValueSearch, attempt: Attempt) -> Trial:
        """Return the trial of an attempt. If the made-up data does not fit it, only the graphs can decide."""
        if not attempt.problem:
            return self._compared(search, attempt)
        undecided = self._undecided(search, attempt)
        if not search.has_built(attempt):
            return undecided
        trial = self._compared(search, attempt)
        # Where the graphs are not the same, the comparison has gone on to the full samples by itself.
        if trial.row.same_graph or attempt.skips_sample:
            return trial
        row = replace(
            undecided.row,
            same_graph=trial.row.same_graph,
            graph_difference=trial.row.graph_difference,
            notes=trial.row.notes,
        )
        return replace(undecided, row=row)

    def _compared(self, search: ValueSearch, attempt: Attempt) -> Trial:
        """Run the new code in the same way as an attempt, and return the comparison as a trial."""
        result, new = compare(self._request, self._runs, attempt.side)
        names = attempt.side.entry.tensor_names, new.entry.tensor_names if new else []
        if result.verdict != "equivalent" and names[1] and set(names[0]) != set(names[1]):
            attempt = search.with_names(attempt, sorted(set(names[0]) & set(names[1])))
            result, new = compare(self._request, self._runs, attempt.side)
        row = _row_of(search.pipeline, attempt.side, new, result)
        is_late = row.verdict == "undecided" and new is not None and new.ran_out_of_time
        return Trial(replace(row, setup=self._setup_of(search, attempt, new)), result.devices, is_late)

    def _undecided(self, search: ValueSearch, attempt: Attempt) -> Trial:
        """Return the trial of an attempt that failed, with the setting that may mend it."""
        setup = replace(self._setup_of(search, attempt, None), needs=setting_for(search, attempt))
        frames = {frame for tap in attempt.side.taps if is_of(search.pipeline, tap) for frame in tap.frames}
        return Trial(
            replace(
                undecided_row(search.pipeline),
                detail=attempt.problem or "",
                reason=attempt.reason,
                setup=setup,
                built_at=frozenset(frames),
            ),
            ran_out_of_time=attempt.side.ran_out_of_time,
        )

    def _target(self, search: ValueSearch, attempt: Attempt) -> str:
        """Return an attempt's entry as the user would name it as a target."""
        call, path = attempt.plan.call, self._shown(search.entry.scope.path)
        return f"{path}:{call}" if call else path

    def _setup_of(self, search: ValueSearch, attempt: Attempt, new: Side | None) -> SyntheticSetup:
        """Return how an attempt reached the pipeline: its entry, its values, and the statements that it
        skipped.
        """
        passed_over = [
            f"{self._shown(Path(path))}:{line} ({error['type']}: {error['message'][:80]})"
            for path, line, error in sorted(
                attempt.side.entry.skipped.values(), key=lambda skipped: skipped[:2]
            )
        ]
        values = {name: search.guesses.value(name, attempt.choices) for name in search.made_up(attempt)}
        lines = frozenset(self._rewritten(new) if new else ())
        target, arguments = self._target(search, attempt), search.guesses.arguments(attempt.choices)
        return SyntheticSetup(target, values, tuple(passed_over), lines, arguments=arguments)

    def _rewritten(self, new: Side) -> Iterator[tuple[Path, int]]:
        """Yield the lines of the new code that ran, and that the old code lacks."""
        for name, group in groupby(sorted(new.entry.lines_run), key=lambda place: place[0]):
            if Path(name) in self._request.old or Path(name) in self._request.new:
                changed = self._new.changed_lines(Path(name), self._old)
                yield from ((Path(name), line) for _, line in group if line in changed)

    def _shown(self, path: Path) -> str:
        """Return a path relative to the project's root."""
        return os.path.relpath(path, self._request.root)


def combine(pipelines: Sequence[ExpectedPipeline], trials: list[Trial]) -> Verification:
    """Return the result of the project, from one trial for each pipeline."""
    rows = tuple(trial.row for trial in trials)
    missed = [
        Unreached(span.path, span.first_line)
        for pipeline, row in zip(pipelines, rows, strict=True)
        for span in pipeline.stages
        if row.verdict == "equivalent" and not span.holds(row.built_at)
    ]
    order: list[Status] = ["skipped", "passed", "failed"]
    legs = [pair for trial in trials for pair in (trial.devices or {}).items()]
    devices = dict(
        sorted([("cpu", order[0]), ("gpu", order[0]), *legs], key=lambda pair: order.index(pair[1]))
    )
    verdict = worst(row.verdict for row in rows)
    return Verification(verdict, "", rows, tuple(dict.fromkeys(missed)), dict(sorted(devices.items())))


def _is_final(reason: Reason) -> bool:
    """Whether a pipeline that was built would be undecided in the same way from any other entry."""
    return reason.has(*_FINAL_CAUSES) or bool(_FINAL_ERRORS.search(reason.error_text))


def _row_of(pipeline: ExpectedPipeline, old: Side, new: Side | None, result: Verification) -> PipelineResult:
    """Return one pipeline's row from the result of a run, which may have built other pipelines too."""
    ends = {frame for tap in old.taps if is_of(pipeline, tap) for frame in tap.frames[-1:]}
    rows = [row for row in result.pipelines if ends & row.built_at and pipeline.ends_at(row.built_at)]
    verdict = worst(row.verdict for row in rows)
    row = next((row for row in rows if row.verdict == verdict), None) or undecided_row(pipeline)
    if result.detail:
        verdict = "different" if _is_fault_of_new_code(old, new, result) else "undecided"
        row = replace(row, verdict=verdict, detail=result.detail, reason=result.reason, evidence="none")
    elif row.verdict == "equivalent" and not row.migrates:
        row = replace(row, verdict="undecided", detail="the new code still reads it through queues")
    return replace(
        row,
        path=pipeline.place.path,
        line=pipeline.place.first_line,
        synthetic=True,
        built_at=frozenset(frame for row in rows for frame in row.built_at),
    )


def _is_fault_of_new_code(old: Side, new: Side | None, result: Verification) -> bool:
    """Whether the new code crashed, for a reason that neither a stub nor the old code explains."""
    if result.verdict != "different" or not new or new.outcome != "crashed":
        return False
    return not result.reason.has(*_STUB_CAUSES) and not _was_passed_over(new, old)


def _was_passed_over(new: Side, old: Side) -> bool:
    """Whether the old code meets the same error as the new one, in a statement that could be left out."""
    errors = [error for _, _, error in old.entry.skipped.values()]
    return new.error is not None and any(
        error["type"] == new.error.type and error["message"] == new.error.message for error in errors
    )


def undecided_row(pipeline: ExpectedPipeline) -> PipelineResult:
    """Return the row of a pipeline that `fix` declined, or for which there is no entry."""
    detail = "no function that builds it takes the same arguments in the old and the new code"
    if pipeline.declined:
        detail = f"fix does not rewrite this pipeline: {pipeline.declined}"
    return PipelineResult(pipeline.place.path, pipeline.place.first_line, "undecided", detail)


def _merge_rows(row: PipelineResult, other: PipelineResult, note: str) -> PipelineResult:
    """Return a row that also counts what a second passing comparison has shown."""
    setup = row.setup
    if setup and other.setup:
        setup = replace(setup, lines_run=setup.lines_run | other.setup.lines_run)
    return replace(
        row,
        notes=(*row.notes, note),
        batches=row.batches + other.batches,
        same_graph=row.same_graph and other.same_graph,
        graph_difference=row.graph_difference or other.graph_difference,
        built_at=row.built_at | other.built_at,
        setup=setup,
    )
