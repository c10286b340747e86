"""Turns judgements into the rows of the result: one for each place in the code that builds a pipeline."""

import os
from collections import defaultdict
from dataclasses import dataclass, replace

from migrate.harness.checks import between_pipelines, graph_collections, wiring
from migrate.harness.checks.delivery import FailsAlike
from migrate.harness.graphs import wording
from migrate.harness.graphs.compare import Comparison
from migrate.harness.judge_pipeline import Judgement
from migrate.harness.request import ExpectedPipeline, Request
from migrate.harness.results import (
    CheckFailure,
    Different,
    Evidence,
    PipelineResult,
    Undecided,
    Unreached,
    worst,
)
from migrate.harness.samples.observations import Frame, Side, Tap
from migrate.harness.samples.pairing import Match


@dataclass(frozen=True)
class Judged:
    """A pair of pipelines with its judgement."""

    match: Match
    judgement: Judgement
    # Whether the run was made to build this pipeline, with no script to read it.
    has_entry: bool = False

    @property
    def counts(self) -> bool:
        """Whether the pipeline gets a row.

        One that was never read, and cannot be compared, was simply not reached.
        """
        failure = self.judgement.failure
        taps = self.match.old or self.match.new
        return not failure or isinstance(failure, Different) or taps[0].reached != "built" or self.has_entry


def unpaired(match: Match, old: Side, new: Side) -> Judgement:
    """Return the judgement on a pipeline that only one side has."""
    failure: CheckFailure
    has_same_steps = old.outcome == new.outcome == "ended" and old.steps == new.steps
    is_read = bool(match.old) and match.old[0].reached == "run" and match.old[0].step > 0
    if (
        is_read
        and has_same_steps
        and len(new.taps) < len(old.taps)
        and not any(tap.rewinds for tap in new.taps)
    ):
        failure = Different(
            f"at its read number {match.old[0].step + 1} the old program turns to this pipeline, "
            "and the new one goes on with an earlier one"
        )
    elif match.old:
        failure = Undecided("the new program was not seen to read a pipeline in this one's place")
    elif any(_is_rebuilt(match.new[0], tap) for tap in new.taps) and not any(
        _is_rebuilt(one, other) for one in old.taps for other in old.taps
    ):
        failure = Different(
            "the new program builds its iterator again while it runs, so the input starts over"
        )
    else:
        failure = Undecided("the new program reads a pipeline that the old one does not")
    return Judgement([failure])


def _is_rebuilt(tap: Tap, earlier: Tap) -> bool:
    """Whether a tap was made by the same calls as an earlier one, in the same graph."""
    return earlier.number < tap.number and earlier.frames == tap.frames and earlier.graph == tap.graph


def unjudged(old: Side, problem: CheckFailure, request: Request) -> tuple[PipelineResult, ...]:
    """Return an undecided row for each of the old side's pipelines, when its run as a whole has a problem."""
    places = dict.fromkeys(_place(tap, request) for tap in old.taps)
    return tuple(
        PipelineResult(*place, "undecided", str(problem), synthetic=request.synthetic, reason=problem.reason)
        for place in places
    )


def build(judged: list[Judged], old: Side, new: Side, request: Request) -> tuple[PipelineResult, ...]:
    """Run the checks that look beyond one pipeline, and return a row for each place that builds pipelines."""
    compared = [(row.match, row.judgement.graphs) for row in judged]
    between = between_pipelines.differences(compared)
    by_place = defaultdict(list)
    for row in judged:
        match = row.match
        if match.old and match.new:
            row.judgement.failures += filter(
                None, [between.get(match.old[0].number), graph_collections.renamed_variable(old, new, match)]
            )
            if row.counts and new.outcome != "crashed":
                _check_losses(row, old, new, request)
            _check_is_rewritten(row, request)
        if row.counts and (
            match.old or old.outcome != "stopped" or isinstance(row.judgement.failure, Different)
        ):
            by_place[_place((match.old or old.taps)[0], request)].append(row)
    return tuple(_row(place, found, request) for place, found in by_place.items())


def _check_losses(judged: Judged, old: Side, new: Side, request: Request) -> None:
    """Fail a pipeline for each summary or collection entry that is lost, unless `fix` lists that."""
    changes = [change for pipeline in request.claims or () for change in pipeline.changes]
    for loss in graph_collections.losses(old, new, judged.match):
        if loss.is_listed(changes):
            judged.judgement.notes.append(f"As fix lists, {loss}.")
        else:
            judged.judgement.failures.append(Different(str(loss)))


def _check_is_rewritten(judged: Judged, request: Request) -> None:
    """Leave a pipeline undecided if `fix` has left its queues, and note other cases of like against like."""
    if not any(tap.summary and tap.summary.queues for tap in judged.match.new):
        if all(tap.summary and not tap.summary.queues for tap in judged.match.old):
            judged.judgement.notes.append("The old code already reads this pipeline through tf.data.")
        return
    if request.claims is None:
        judged.judgement.notes.append("The new code still reads this pipeline through queues.")
        return
    reasons = [pipeline.declined for pipeline in expected_at(judged.match.old, request) if pipeline.declined]
    why = f": {reasons[0]}" if reasons else ""
    judged.judgement.failures.insert(0, Undecided(f"fix does not rewrite this pipeline{why}"))


def _row(place: Frame, found: list[Judged], request: Request) -> PipelineResult:
    """Return the row of one place. If its code builds several pipelines, the worst of them speaks for it."""
    judgements, refusals = _without_refusals([row.judgement for row in found])
    verdict = worst(judgement.verdict for judgement in judgements)
    telling = [judgement for judgement in judgements if judgement.verdict == verdict]
    chosen = max(telling, key=lambda judgement: judgement.evidence == "statistical")
    old_taps = [tap for row in found for tap in row.match.old]
    kinds = sorted({kind for tap in old_taps for kind in tap.synthetic})
    graphs = [judgement.graphs for judgement in (chosen, *judgements) if judgement.graphs]
    notes = [*_notes_of(found), *refusals, *_circumstances(found, kinds, request), *_no_rule(graphs, request)]
    result = PipelineResult(
        *place,
        verdict,
        chosen.shown,
        chosen.evidence,
        sum(judgement.batches for judgement in judgements),
        bool(kinds),
        tuple(dict.fromkeys(notes)),
        None,
        *chosen.speeds,
        galleries=chosen.galleries,
        migrates=all(_migrates(row.match, request) for row in found),
        built_at=frozenset(_frames(old_taps)),
        same_graph=_are_graphs_same(judgements),
        graph_difference=next(filter(None, map(wording.first_difference, graphs)), None),
    )
    return _with_failure(result, chosen.failure) if chosen.failure else result


def _with_failure(result: PipelineResult, failure: CheckFailure) -> PipelineResult:
    """Return the row with a failed check as its detail and its evidence."""
    result = replace(result, detail=str(failure), reason=failure.reason, evidence="none")
    if isinstance(failure, Different):
        evidence: Evidence = "statistical" if failure.by_chance else "exact"
        return replace(result, difference=failure.difference, evidence=evidence)
    return result


def _notes_of(found: list[Judged]) -> list[str]:
    """Return the notes on each of the pipelines that one place builds."""
    expects_reads = not all(row.has_entry for row in found)
    notes = []
    for row in found:
        if row.match.old and row.match.new:
            notes += wiring.notes(row.match, expects_reads)
        notes += row.judgement.notes
    return notes


def _no_rule(graphs: list[Comparison], request: Request) -> list[str]:
    """Return a note on the first comparison of graphs that lacked a rule, if one did."""
    for comparison in graphs:
        if comparison.is_same is None:
            unknown = wording.why_unknown(comparison)
            place = unknown.place
            where = f" at {os.path.relpath(place[0], request.cwd)}:{place[1]}" if place else ""
            return [f"The graphs could not be compared: there is no rule for {unknown.what}{where}."]
    return []


def _are_graphs_same(judgements: list[Judgement]) -> bool | None:
    """Whether all the graphs are the same. None if none differs, and some could not be compared."""
    answers = {judgement.graphs and judgement.graphs.is_same for judgement in judgements}
    return False if False in answers else None if None in answers else True


def _without_refusals(judgements: list[Judgement]) -> tuple[list[Judgement], list[str]]:
    """Return the judgements without those where both sides refuse their input, and a note on each of those.

    If no input was compared, all judgements stay.
    """
    refusing = [judgement for judgement in judgements if isinstance(judgement.failure, FailsAlike)]
    if len(refusing) == len(judgements):
        return judgements, []
    notes = [f"Both versions refuse one input alike: {judgement.failure}." for judgement in refusing]
    return [judgement for judgement in judgements if judgement not in refusing], notes


def _circumstances(found: list[Judged], kinds: list[str], request: Request) -> list[str]:
    """Return notes on synthetic data, and on a place that builds its pipeline several times."""
    notes = []
    if kinds:
        notes.append(f"The data was synthetic: {' and '.join(kinds)} files made to fit the old graph.")
    elif request.synthetic:
        notes.append("This pipeline reads no file, so no synthetic data was needed.")
    if len(found) > 1:
        notes.append(f"The target builds this pipeline {len(found)} times, and each was compared.")
    return notes


def _migrates(match: Match, request: Request) -> bool:
    """Whether the new side of a pair has no queues, and the old side has, or is an iterator to port."""
    old, new = (any(tap.summary and tap.summary.queues for tap in taps) for taps in (match.old, match.new))
    return (old or (request.tf2 and bool(expected_at(match.old, request)))) and not new


def _frames(taps: list[Tap]) -> set[Frame]:
    """Return every line of the user's code that took part in building these taps' pipelines."""
    return {frame for tap in taps for frame in (*tap.frames, *tap.stages)}


def expected_at(taps: list[Tap], request: Request) -> list[ExpectedPipeline]:
    """Return the pipelines that the codemod has reported at the lines which built these taps."""
    frames = _frames(taps)
    return [
        pipeline for pipeline in request.claims or () if any(span.holds(frames) for span in pipeline.spans)
    ]


def _place(tap: Tap, request: Request) -> Frame:
    """Return the place of the legacy call that ends a tap's pipeline, at its first line if the codemod knows
    that.
    """
    if not tap.frames:
        return (request.cwd / request.target.files()[0] if request.target else request.root), 1
    spans = [
        span for pipeline in request.claims or () for span in pipeline.stages if span.holds(tap.frames[-1:])
    ]
    return (spans[-1].path, spans[-1].first_line) if spans else tap.frames[-1]


def not_reached(judged: list[Judged], request: Request) -> tuple[Unreached, ...]:
    """Return the rewritten pipelines that the target never built, and the calls in branches that it did not
    take.
    """
    taps = [tap for row in judged if row.counts for tap in row.match.old]
    frames = _frames(taps)
    reached = expected_at(taps, request)
    spans = []
    for pipeline in request.claims or ():
        if not pipeline.declined:
            spans += (
                [span for span in pipeline.stages if not span.holds(frames)]
                if pipeline in reached
                else [pipeline.place]
            )
    places = [(span.path, span.first_line) for span in spans]
    if request.claims is None:
        places += [_place(tap, request) for row in judged if not row.counts for tap in row.match.old]
    return tuple(Unreached(*place) for place in sorted(set(places)))
