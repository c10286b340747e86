"""Runs the new side as far as the old one went, goes deeper where needed, and draws the verdict together."""

from migrate.harness import result_rows, versions
from migrate.harness.checks import exercised, sharding, targeted_data
from migrate.harness.graphs.matching import Mismatch
from migrate.harness.judge_pipeline import judge
from migrate.harness.request import Depth, Request
from migrate.harness.result_rows import Judged
from migrate.harness.results import (
    CheckFailure,
    Different,
    NeedsDepth,
    NeedsSample,
    Status,
    Undecided,
    Unexercised,
    Verdict,
    Verification,
    worst,
)
from migrate.harness.samples import dataset_pairing, pairing
from migrate.harness.samples.observations import Side
from migrate.harness.sides.runs import Runs

_NOT_EXERCISED = "the graphs differ, and nothing shows that the samples reached the difference"


def compare(request: Request, runs: Runs, old: Side) -> tuple[Verification, Side | None]:
    """`old` is the first run of that side. Also returns the last run of the new one."""
    if problem := _unusable(old, "old", request, runs):
        return Verification(
            "undecided", problem + _hidden_cause(old), result_rows.unjudged(old, problem, request)
        ), None
    if not old.taps:
        return Verification(
            "undecided",
            "the target read no queue or iterator in a session, so there is nothing to compare",
            not_reached=result_rows.not_reached([], request),
        ), None
    depth, again = runs.first_depth, None
    while True:
        # The old side takes the longer passes unasked where equal seeds cannot give equal values.
        is_deep = any("varied" in tap.stream_files for tap in old.taps)
        new = runs.run("new", "deep" if is_deep else depth, old)
        judged = _judge_all(request, runs, old, new, depth)
        if not (deeper := _next_depth(judged, depth, new)):
            break
        again, depth = None if depth == "short" else old, deeper
        old = runs.run("old", depth, old)
        if problem := _unusable(old, "old", request, runs):
            detail = f"on its second run, {problem}"
            return Verification("undecided", detail, result_rows.unjudged(old, problem, request)), new
    if any(_rests_on_values(each) for each in judged):
        _confirm(judged, old, again or runs.run("old", "full", old))
    if request.workers:
        _spread(judged, request, runs, old)
    for row in judged:
        if untested := _untested(row, request):
            witness = _witness(row, untested, request, runs, old) if request.synthetic else None
            row.judgement.objections.append(witness or Unexercised(_NOT_EXERCISED))
    return _conclusion(judged, old, new, request, runs), new


def _next_depth(judged: list[Judged], depth: Depth, new: Side) -> Depth | None:
    objections = [row.judgement.objection for row in judged]
    if depth == "short":
        return "full" if any(isinstance(objection, NeedsSample) for objection in objections) else None
    needs_depth = any(isinstance(objection, NeedsDepth) for objection in objections)
    return "deep" if depth == "full" and needs_depth and new.outcome != "crashed" else None


def _untested(judged: Judged, request: Request) -> list[Mismatch]:
    """Return the differences of the graphs that stand between agreeing samples and a pass."""
    judgement = judged.judgement
    if judgement.objection or not judgement.graphs or not judgement.pair:
        return []
    is_all_data = judgement.pair.covered and not request.synthetic
    listed = [
        change for claim in result_rows.claims_of(judged.match.old, request) for change in claim.changes
    ]
    mismatches = judgement.graphs.mismatches
    unlisted = [mismatch for mismatch in mismatches if not exercised.is_listed(mismatch, listed)]
    if len(unlisted) < len(mismatches):
        judgement.notes.append("The graphs differ in a way that fix lists as a change.")
    return [mismatch for mismatch in unlisted if not exercised.is_exercised(mismatch, is_all_data)]


def _witness(
    judged: Judged, untested: list[Mismatch], request: Request, runs: Runs, old: Side
) -> Different | None:
    """Make up data that is aimed at the differences. Return the first objection that this brings out."""
    for aim in targeted_data.aims_at(untested):
        runs.aim(aim)
        aimed = runs.run("old", "full", old)
        if _unusable(aimed, "old", request, runs):
            continue
        for row in _judge_all(request, runs, aimed, runs.run("new", "full", aimed), "full"):
            is_ours = [tap.number for tap in row.match.old] == [tap.number for tap in judged.match.old]
            if is_ours and isinstance(objection := row.judgement.objection, Different):
                judged.judgement.notes.append("The made-up data was aimed at the difference of the graphs.")
                return objection
    return None


def _conclusion(judged: list[Judged], old: Side, new: Side, request: Request, runs: Runs) -> Verification:
    pipelines = result_rows.build(judged, old, new, request)
    found: list[Verdict] = [row.verdict for row in pipelines]
    detail = _unusable(new, "new", request, runs) or ""
    if detail:
        # Queues turn a missing file into the end of input, which a script may swallow. tf.data raises it.
        is_new_fault = new.outcome == "crashed" and not any(tap.failed for tap in old.taps)
        is_new_fault = is_new_fault and not request.new_python
        found.append("different" if is_new_fault else "undecided")
    elif not pipelines:
        detail = "the target read no pipeline, and those that it built cannot be compared"
    verdict = worst(found)
    if new.escaped:
        verdict = "undecided"
    return Verification(
        verdict,
        detail,
        pipelines,
        result_rows.not_reached(judged, request),
        _devices(judged, verdict, runs.device),
    )


def _judge_all(request: Request, runs: Runs, old: Side, new: Side, depth: Depth) -> list[Judged]:
    found = []
    for match in (
        dataset_pairing.match(old, new, request.claims) if request.hands_over else pairing.match(old, new)
    ):
        if match.old and match.new:
            judgement = judge(match, depth, runs.device)
            versions.weigh_runtimes(judgement, runs.runtimes["old"], runs.runtimes["new"])
        else:
            judgement = result_rows.unpaired(match, old, new)
        if request.hands_over:
            versions.weigh_handover(judgement, match, old, new, request)
        found.append(Judged(match, judgement, bool(old.visit and match.old)))
    return found


def _spread(judged: list[Judged], request: Request, runs: Runs, old: Side) -> None:
    """Runs the new code once for each worker, if there is a pipeline for which that is still of interest."""
    open_ones = [each for each in judged if not each.judgement.objection]
    sides = [runs.run("new", "full", old, worker) for worker in range(request.workers or 0) if open_ones]
    matches = [match for side in sides for match in dataset_pairing.match(old, side, request.claims)]
    for each in open_ones:
        source = each.match.old[0].source
        taps = [tap for match in matches if source in (e.source for e in match.old) for tap in match.new]
        try:
            if len(taps) != len(sides):
                raise Undecided("a worker did not get as far as this dataset")
            each.judgement.notes += sharding.check(taps, request.synthetic)
        except CheckFailure as objection:
            each.judgement.objections.append(objection)


def _rests_on_values(judged: Judged) -> bool:
    objection = judged.judgement.objection
    return isinstance(objection, Different) and objection.difference is not None


def _confirm(judged: list[Judged], old: Side, again: Side) -> None:
    """A difference in values counts only if the original agrees with itself."""
    repeats = {match.old[0].number: match for match in pairing.match(old, again) if match.old and match.new}
    for each in filter(_rests_on_values, judged):
        match = repeats.get(each.match.old[0].number)
        objection = judge(match, "full", None).objection if match else None
        if isinstance(objection, NeedsDepth) or (isinstance(objection, Different) and objection.difference):
            each.judgement.objections = [
                Undecided(
                    "two runs of the original differ from each other, so it has a race or a source of chance "
                    f"that cannot be pinned: {objection}"
                ),
                *(
                    other
                    for other in each.judgement.objections
                    if isinstance(other, Different) and not other.difference
                ),
            ]


def _unusable(side: Side, name: str, request: Request, runs: Runs) -> str | None:
    if side.escaped:
        return (
            f"the {name} program imported {side.escaped[0]} from its real place, not the {name} version; "
            "put the project on PYTHONPATH instead of installing it"
        )
    if side.outcome == "hung":
        doing = "ran on after reading its input" if side.taps else "read no input"
        return (
            f"the {name} program {doing} and did not stop within {runs.timeout:g} s; "
            "it hangs, or needs a larger --timeout"
        )
    if side.outcome == "died":
        return f"the {name} program died with {side.error}"
    if side.outcome == "crashed" and side.error:
        return f"the {name} program fails{side.error.where(request.cwd)}: {side.error}"
    return None


def _hidden_cause(side: Side) -> str:
    """A runner's error reaches the script only as "queue is closed". The probe's copy saw the real one."""
    for tap in side.taps:
        for streams in tap.streams.values():
            if error := streams[0].error:
                hint = "; without data, try --synthetic" if error.type == "NotFoundError" else ""
                return f"; its input fails with {error}{hint}"
    return ""


def _devices(judged: list[Judged], verdict: Verdict, device: str | None) -> dict[str, Status]:
    statuses: dict[Verdict, Status] = {"equivalent": "passed", "different": "failed", "undecided": "skipped"}
    checked = [each.judgement for each in judged if each.judgement.device_checked]
    objections = [each.device_objection for each in checked]
    only_there = any(objections) and not any(each.objections for each in checked)
    found: dict[str, Status] = {"cpu": "passed" if only_there else statuses[verdict], "gpu": "skipped"}
    if device:
        on_device = worst(objection.verdict if objection else verdict for objection in objections)
        found[device.lower()] = statuses[on_device]
    return found
