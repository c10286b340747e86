"""Gives a verdict on every pipeline of a project."""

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
from migrate.harness.discovery.candidate_values import Guesses
from migrate.harness.discovery.entries import Entry, entries_for, script_entry
from migrate.harness.discovery.next_steps import setting_for
from migrate.harness.discovery.value_search import Attempt, Search, is_of
from migrate.harness.request import ExpectedPipeline, Request, Span
from migrate.harness.results import PipelineResult, Status, SyntheticSetup, Unreached, Verification, worst
from migrate.harness.samples.observations import Side
from migrate.harness.sides.outline import Outline, changed_lines
from migrate.harness.sides.runs import Runs

# How long a way into one pipeline is looked for, under the default budget.
SEARCH_SECONDS = 25
MOST_VARIANTS = 4
# The new code tripped over a stand-in, which says nothing about real values.
_STAND_IN = re.compile("made-up object|Anything|Absent|is needed here")
# A pipeline that was built and fails so would fail the same way from any other entry.
_FINAL = re.compile("is needed here|does not run as it stands|SyntaxError|has no attribute|may be the cause")
_BATCHER = re.compile(rb"(batch|batch_join|bucket\w*)\s*\(")


@dataclass(frozen=True)
class Trial:
    row: PipelineResult
    devices: dict[str, Status] | None = None
    ran_out_of_time: bool = False


class Prover:
    def __init__(self, request: Request, claims: Sequence[ExpectedPipeline], runs: Runs) -> None:
        self._request = request
        self._claims = tuple(claims)
        self._runs = runs
        self._old, self._new = Outline(request.root, request.old), Outline(request.root, request.new)

    @cached_property
    def _fixed(self) -> dict[str, list[int]]:
        found = {
            str(path): self._changed(self._old, self._new, path)
            for path in {*self._request.old, *self._request.new}
        }
        for span in (span for claim in self._claims for span in claim.spans):
            found.setdefault(str(span.path), []).extend(range(span.first_line, span.last_line + 1))
        return found

    def _changed(self, ours: Outline, theirs: Outline, path: Path) -> list[int]:
        return changed_lines(ours.code.get(path, b""), theirs.code.get(path, b""))

    def prove(self, claim: ExpectedPipeline, search_seconds: float) -> Trial:
        self._runs.announce(self._shown(claim.place.path))
        return self._prove(claim, entries_for(claim, self._old, self._new), search_seconds)

    def _with_branches(self, claim: ExpectedPipeline) -> ExpectedPipeline:
        """An `if` may choose between batchers. Each ends this pipeline, unless it ends another too."""
        shared = {span for each in self._claims if each != claim for span in each.spans}
        others = [each for each in claim.stages if each not in shared and each != claim.place]
        return replace(claim, branches=tuple(each for each in others if _BATCHER.search(self._text(each))))

    def _text(self, span: Span) -> bytes:
        return b"".join(
            self._old.code.get(span.path, b"").splitlines()[span.first_line - 1 : span.first_line]
        )

    def rescue(self, script: Path) -> Verification | None:
        """The pipelines that a script reaches once what it lacks is made up. None if that is none."""
        entries = {
            claim: script_entry(script, claim, self._old) for claim in self._claims if not claim.declined
        }
        trials = {claim: self._prove(claim, [entry]) for claim, entry in entries.items() if entry}
        reached = {claim: each for claim, each in trials.items() if each.row.built_at}
        if not reached:
            return None
        result = together(list(reached), list(reached.values()))
        others = [each.place for each in self._claims if each not in reached and not each.declined]
        return replace(
            result, not_reached=(*result.not_reached, *(Unreached(e.path, e.first_line) for e in others))
        )

    def _prove(
        self, claim: ExpectedPipeline, entries: Sequence[Entry], seconds: float = SEARCH_SECONDS
    ) -> Trial:
        claim, deadline = self._with_branches(claim), time.monotonic() + seconds
        if problem := self._unreadable(claim):
            return Trial(replace(unproven(claim), detail=problem))
        doubts: list[tuple[bool, Trial]] = []
        for entry in entries:
            guesses = Guesses(entry, self._old, self._request.values)
            search = Search(claim, entry, guesses, self._runs, self._old, self._fixed, deadline)
            attempt = search.attempt({})
            if any(attempt.problem == doubt.row.detail for _, doubt in doubts) and attempt.side.error:
                continue  # The values behind this failure were tried from an earlier entry.
            attempt = search.run(attempt, needs_data=False)
            trial = self._tried(search, attempt)
            if (
                attempt.problem
                and search.has_built(attempt)
                and trial.row.verdict == "undecided"
                and not attempt.skips_sample
            ):
                attempt = search.run(attempt, needs_data=True)
                trial = trial if attempt.problem else self._judged(search, attempt)
            if trial.row.verdict != "undecided":
                return self._with_variants(search, attempt, trial)
            doubts.append((bool(attempt.side.taps), trial))
            if time.monotonic() > deadline or (attempt.side.taps and _FINAL.search(trial.row.detail)):
                break
        if doubts:
            return max(doubts, key=lambda each: each[0])[1]
        return Trial(unproven(claim))

    def _unreadable(self, claim: ExpectedPipeline) -> str | None:
        old, new = (self._runs.runtimes[name].python for name in ("old", "new"))
        try:
            if old < new:
                ast.parse(self._new.code.get(claim.place.path, b""))
        except SyntaxError as error:
            place = f"{self._shown(claim.place.path)}:{error.lineno}"
            return f"the new code is not Python 3: {error.msg} at {place}"
        return None

    def _with_variants(self, search: Search, attempt: Attempt, first: Trial) -> Trial:
        """Tries the switches the other way: all at once, and then singly while a stage has not been built."""
        switches, row = search.switches(attempt), first.row
        singles = [{name: index} for name, index in switches.items()] if len(switches) > 1 else []
        for number, flipped in enumerate([switches, *singles][:MOST_VARIANTS] if switches else []):
            if row.verdict == "different" or (
                number and all(each.holds(row.built_at) for each in search.claim.stages)
            ):
                break
            choices = {**attempt.choices, **flipped}
            setting = ", ".join(f"{name}={search.guesses.value(name, choices)}" for name in flipped)
            other = search.attempt(choices)
            found = self._tried(search, other)
            if found.row.verdict == "different":
                return found
            if found.ran_out_of_time:
                detail = f"there was no time to compare it with {setting}; give a larger --timeout"
                return replace(found, row=replace(found.row, detail=detail))
            if found.row.verdict == "undecided":
                row = replace(
                    row, notes=(*row.notes, f"With {setting}, nothing was compared: {found.row.detail}")
                )
            else:
                row = _joined(row, found.row, f"It was also compared with {setting}.")
        return replace(first, row=row)

    def _tried(self, search: Search, attempt: Attempt) -> Trial:
        """Judge an attempt. If the made-up data does not fit it, only the graphs can decide."""
        if not attempt.problem:
            return self._judged(search, attempt)
        undecided = self._undecided(search, attempt)
        if not search.has_built(attempt):
            return undecided
        trial = self._judged(search, attempt)
        # Where the graphs are not the same, the comparison has gone on to the full samples by itself.
        if trial.row.same_graph or attempt.skips_sample:
            return trial
        graphs = {name: getattr(trial.row, name) for name in ("same_graph", "graph_difference", "notes")}
        return replace(undecided, row=replace(undecided.row, **graphs))

    def _judged(self, search: Search, attempt: Attempt) -> Trial:
        result, new = compare(self._request, self._runs, attempt.side)
        names = attempt.side.visit["names"], new.visit.get("names", []) if new else []
        if result.verdict != "equivalent" and names[1] and set(names[0]) != set(names[1]):
            attempt = search.with_names(attempt, sorted(set(names[0]) & set(names[1])))
            result, new = compare(self._request, self._runs, attempt.side)
        row = _row_of(search.claim, attempt.side, new, result)
        is_late = row.verdict == "undecided" and new is not None and new.ran_out_of_time
        return Trial(replace(row, staging=self._staging(search, attempt, new)), result.devices, is_late)

    def _undecided(self, search: Search, attempt: Attempt) -> Trial:
        staging = replace(self._staging(search, attempt, None), needs=setting_for(search, attempt))
        frames = {frame for tap in attempt.side.taps if is_of(search.claim, tap) for frame in tap.frames}
        return Trial(
            replace(
                unproven(search.claim),
                detail=attempt.problem or "",
                staging=staging,
                built_at=frozenset(frames),
            ),
            ran_out_of_time=attempt.side.ran_out_of_time,
        )

    def _target(self, search: Search, attempt: Attempt) -> str:
        call, path = attempt.plan["call"], self._shown(search.entry.scope.path)
        return f"{path}:{call}" if call else path

    def _staging(self, search: Search, attempt: Attempt, new: Side | None) -> SyntheticSetup:
        passed_over = [
            f"{self._shown(Path(path))}:{line} ({error['type']}: {error['message'][:80]})"
            for path, line, error in sorted(
                attempt.side.visit.get("forgiven", {}).values(), key=lambda e: e[:2]
            )
        ]
        values = {name: search.guesses.value(name, attempt.choices) for name in search.made_up(attempt)}
        lines = frozenset(self._rewritten(new) if new else ())
        return SyntheticSetup(self._target(search, attempt), values, tuple(passed_over), lines)

    def _rewritten(self, new: Side) -> Iterator[tuple[Path, int]]:
        """The lines of the new code that ran, and that the old code lacks."""
        for name, group in groupby(sorted(new.visit.get("ran", ())), key=lambda each: each[0]):
            if Path(name) in self._request.old or Path(name) in self._request.new:
                changed = self._changed(self._new, self._old, Path(name))
                yield from ((Path(name), line) for _, line in group if line in changed)

    def _shown(self, path: Path) -> str:
        return os.path.relpath(path, self._request.root)


def together(claims: Sequence[ExpectedPipeline], trials: list[Trial]) -> Verification:
    rows = tuple(each.row for each in trials)
    missed = [
        Unreached(span.path, span.first_line)
        for claim, row in zip(claims, rows, strict=True)
        for span in claim.stages
        if row.verdict == "equivalent" and not span.holds(row.built_at)
    ]
    order: list[Status] = ["skipped", "passed", "failed"]
    legs = [pair for each in trials for pair in (each.devices or {}).items()]
    devices = dict(
        sorted([("cpu", order[0]), ("gpu", order[0]), *legs], key=lambda pair: order.index(pair[1]))
    )
    verdict = worst(each.verdict for each in rows)
    return Verification(verdict, "", rows, tuple(dict.fromkeys(missed)), dict(sorted(devices.items())))


def _row_of(claim: ExpectedPipeline, old: Side, new: Side | None, result: Verification) -> PipelineResult:
    """One claim's share of a run, which may have built other pipelines too."""
    ours = {frame for tap in old.taps if is_of(claim, tap) for frame in tap.frames[-1:]}
    rows = [each for each in result.pipelines if ours & each.built_at and claim.ends_at(each.built_at)]
    verdict = worst(each.verdict for each in rows)
    row = next((each for each in rows if each.verdict == verdict), None) or unproven(claim)
    if result.detail:
        is_fault = result.verdict == "different" and not _STAND_IN.search(result.detail)
        is_fault = (
            is_fault and new is not None and new.outcome == "crashed" and not _was_passed_over(new, old)
        )
        row = replace(
            row, verdict="different" if is_fault else "undecided", detail=result.detail, evidence="none"
        )
    elif row.verdict == "equivalent" and not row.migrates:
        row = replace(row, verdict="undecided", detail="the new code still reads it through queues")
    return replace(
        row,
        path=claim.place.path,
        line=claim.place.first_line,
        synthetic=True,
        built_at=frozenset(frame for each in rows for frame in each.built_at),
    )


def _was_passed_over(new: Side, old: Side) -> bool:
    """Whether the old code meets the same error as the new one, in a statement that could be left out."""
    errors = [error for _, _, error in old.visit.get("forgiven", {}).values()]
    return new.error is not None and any(
        error["type"] == new.error.type and error["message"] == new.error.message for error in errors
    )


def unproven(claim: ExpectedPipeline) -> PipelineResult:
    detail = "no function that builds it takes the same arguments in the old and the new code"
    if claim.declined:
        detail = f"fix does not rewrite this pipeline: {claim.declined}"
    return PipelineResult(claim.place.path, claim.place.first_line, "undecided", detail)


def _joined(row: PipelineResult, other: PipelineResult, note: str) -> PipelineResult:
    staging = row.staging
    if staging and other.staging:
        staging = replace(staging, lines_run=staging.lines_run | other.staging.lines_run)
    return replace(
        row,
        notes=(*row.notes, note),
        batches=row.batches + other.batches,
        same_graph=row.same_graph and other.same_graph,
        graph_difference=row.graph_difference or other.graph_difference,
        built_at=row.built_at | other.built_at,
        staging=staging,
    )
