"""Turns judgements into the rows of the result: one for each place in the code that builds a pipeline."""

import os
from collections import defaultdict
from dataclasses import dataclass, replace

from migrate.harness.checks import graph_collections
from migrate.harness.graphs import wording
from migrate.harness.judge_pipeline import NOT_READ, FailsAlike, Judgement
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
    match: Match
    judgement: Judgement
    # Whether the run was made to build this pipeline, with no script to read it.
    is_visited: bool = False

    @property
    def counts(self) -> bool:
        """A pipeline that the script never read, and that cannot be compared, was simply not reached."""
        objection = self.judgement.objection
        taps = self.match.old or self.match.new
        return (
            not objection or isinstance(objection, Different) or taps[0].reached != "built" or self.is_visited
        )


def unpaired(match: Match, old: Side, new: Side) -> Judgement:
    objection: CheckFailure
    has_same_steps = old.outcome == new.outcome == "ended" and old.steps == new.steps
    is_read = bool(match.old) and match.old[0].reached == "run" and match.old[0].step > 0
    if (
        is_read
        and has_same_steps
        and len(new.taps) < len(old.taps)
        and not any(tap.rewinds for tap in new.taps)
    ):
        objection = Different(
            f"at its read number {match.old[0].step + 1} the old program turns to this pipeline, "
            "and the new one goes on with an earlier one"
        )
    elif match.old:
        objection = Undecided("the new program was not seen to read a pipeline in this one's place")
    elif any(_is_rebuilt(match.new[0], tap) for tap in new.taps) and not any(
        _is_rebuilt(one, other) for one in old.taps for other in old.taps
    ):
        objection = Different(
            "the new program builds its iterator again while it runs, so the input starts over"
        )
    else:
        objection = Undecided("the new program reads a pipeline that the old one does not")
    return Judgement([objection])


def _is_rebuilt(tap: Tap, earlier: Tap) -> bool:
    return earlier.number < tap.number and earlier.frames == tap.frames and earlier.graph == tap.graph


def unjudged(old: Side, problem: str, request: Request) -> tuple[PipelineResult, ...]:
    places = dict.fromkeys(_place(tap, request) for tap in old.taps)
    return tuple(
        PipelineResult(*place, "undecided", problem, synthetic=request.synthetic) for place in places
    )


def build(judged: list[Judged], old: Side, new: Side, request: Request) -> tuple[PipelineResult, ...]:
    compared = [(row.match, row.judgement.graphs) for row in judged]
    between = graph_collections.between_pipelines(compared) | graph_collections.shared_sources(compared)
    by_place = defaultdict(list)
    for each in judged:
        match = each.match
        if match.old and match.new:
            each.judgement.objections += filter(
                None, [between.get(match.old[0].number), graph_collections.renamed_variable(old, new, match)]
            )
            if each.counts and new.outcome != "crashed":
                _weigh_losses(each, old, new, request)
            _weigh_claims(each, request)
        if each.counts and (
            match.old or old.outcome != "stopped" or isinstance(each.judgement.objection, Different)
        ):
            by_place[_place((match.old or old.taps)[0], request)].append(each)
    return tuple(_row(place, found, request) for place, found in by_place.items())


def _weigh_losses(judged: Judged, old: Side, new: Side, request: Request) -> None:
    changes = [change for claim in request.claims or () for change in claim.changes]
    for loss in graph_collections.losses(old, new, judged.match):
        if loss.is_listed(changes):
            judged.judgement.notes.append(f"As fix lists, {loss}.")
        else:
            judged.judgement.objections.append(Different(str(loss)))


def _weigh_claims(judged: Judged, request: Request) -> None:
    """Old against old proves nothing about a rewrite."""
    if not any(tap.facts and tap.facts.queues for tap in judged.match.new):
        if all(tap.facts and not tap.facts.queues for tap in judged.match.old):
            judged.judgement.notes.append("The old code already reads this pipeline through tf.data.")
        return
    if request.claims is None:
        judged.judgement.notes.append("The new code still reads this pipeline through queues.")
        return
    reasons = [claim.declined for claim in claims_of(judged.match.old, request) if claim.declined]
    judged.judgement.objections.insert(
        0, Undecided("fix does not rewrite this pipeline" + "".join(f": {each}" for each in reasons[:1]))
    )


def _row(place: Frame, found: list[Judged], request: Request) -> PipelineResult:
    """A function may build its pipeline several times. The worst of them speaks for the place."""
    judgements = [each.judgement for each in found]
    notes = [note for judgement in judgements for note in judgement.notes]
    if all(row.is_visited for row in found):  # Such a run never gets as far as reading.
        notes = [note for note in notes if note != NOT_READ]
    judgements, remarks = _without_refusals(judgements)
    notes += remarks
    verdict = worst(each.verdict for each in judgements)
    telling = [each for each in judgements if each.verdict == verdict]
    chosen = max(telling, key=lambda each: each.evidence == "statistical")
    kinds = sorted({kind for each in found for tap in each.match.old for kind in tap.synthetic})
    notes += _circumstances(found, kinds, request)
    graphs = [judgement.graphs for judgement in (chosen, *judgements) if judgement.graphs]
    differences = [wording.first_difference(comparison) for comparison in graphs]
    for comparison in [comparison for comparison in graphs if comparison.is_same is None][:1]:
        unknown = wording.why_unknown(comparison)
        where = (
            f" at {os.path.relpath(unknown.place[0], request.cwd)}:{unknown.place[1]}"
            if unknown.place
            else ""
        )
        notes.append(f"The graphs could not be compared: there is no rule for {unknown.what}{where}.")
    row = PipelineResult(
        *place,
        verdict,
        chosen.shown,
        chosen.evidence,
        sum(each.batches for each in judgements),
        bool(kinds),
        tuple(dict.fromkeys(notes)),
        None,
        *chosen.speeds,
        galleries=chosen.galleries,
        migrates=all(_migrates(each.match) for each in found),
        built_at=frozenset(_frames([tap for each in found for tap in each.match.old])),
        same_graph=_are_graphs_same(judgements),
        graph_difference=next(filter(None, differences), None),
    )
    if isinstance(chosen.objection, Different):
        evidence: Evidence = "statistical" if chosen.objection.by_chance else "exact"
        return replace(
            row, detail=str(chosen.objection), difference=chosen.objection.difference, evidence=evidence
        )
    return replace(row, detail=str(chosen.objection), evidence="none") if chosen.objection else row


def _are_graphs_same(judgements: list[Judgement]) -> bool | None:
    answers = {judgement.graphs and judgement.graphs.is_same for judgement in judgements}
    return False if False in answers else None if None in answers else True


def _without_refusals(judgements: list[Judgement]) -> tuple[list[Judgement], list[str]]:
    """An input that both sides refuse is only a note, if another was compared."""
    refusing = [each for each in judgements if isinstance(each.objection, FailsAlike)]
    if len(refusing) == len(judgements):
        return judgements, []
    notes = [f"Both versions refuse one input alike: {each.objection}." for each in refusing]
    return [each for each in judgements if each not in refusing], notes


def _circumstances(found: list[Judged], kinds: list[str], request: Request) -> list[str]:
    notes = []
    if kinds:
        notes.append(f"The data was synthetic: {' and '.join(kinds)} files made to fit the old graph.")
    elif request.synthetic:
        notes.append("This pipeline reads no file, so no synthetic data was needed.")
    if len(found) > 1:
        notes.append(f"The target builds this pipeline {len(found)} times, and each was compared.")
    return notes


def _migrates(match: Match) -> bool:
    old, new = (any(tap.facts and tap.facts.queues for tap in taps) for taps in (match.old, match.new))
    return old and not new


def _frames(taps: list[Tap]) -> set[Frame]:
    return {frame for tap in taps for frame in (*tap.frames, *tap.stages)}


def claims_of(taps: list[Tap], request: Request) -> list[ExpectedPipeline]:
    frames = _frames(taps)
    return [claim for claim in request.claims or () if any(span.holds(frames) for span in claim.spans)]


def _place(tap: Tap, request: Request) -> Frame:
    """The legacy call that ends the pipeline, at its first line if the codemod knows that."""
    if not tap.frames:
        return (request.cwd / request.target.files()[0] if request.target else request.root), 1
    spans = [span for claim in request.claims or () for span in claim.stages if span.holds(tap.frames[-1:])]
    return (spans[-1].path, spans[-1].first_line) if spans else tap.frames[-1]


def not_reached(judged: list[Judged], request: Request) -> tuple[Unreached, ...]:
    """Rewritten pipelines that the target never built, and the calls in branches that it did not take."""
    taps = [tap for each in judged if each.counts for tap in each.match.old]
    frames = _frames(taps)
    reached = claims_of(taps, request)
    spans = []
    for claim in request.claims or ():
        if not claim.declined:
            spans += (
                [span for span in claim.stages if not span.holds(frames)]
                if claim in reached
                else [claim.place]
            )
    places = [(span.path, span.first_line) for span in spans]
    if request.claims is None:
        places += [_place(tap, request) for each in judged if not each.counts for tap in each.match.old]
    return tuple(Unreached(*place) for place in sorted(set(places)))
