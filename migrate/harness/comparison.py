"""Runs the new side as far as the old one went, goes deeper where needed, and draws the verdict together."""

from migrate.harness import verdicts, versions
from migrate.harness.checks import spread
from migrate.harness.judge import judge
from migrate.harness.request import Request
from migrate.harness.results import (
    Different,
    NeedsDepth,
    Objection,
    Status,
    Undecided,
    Verdict,
    Verification,
    worst,
)
from migrate.harness.samples import handover, pairing
from migrate.harness.samples.observations import Side
from migrate.harness.sides.runs import Runs
from migrate.harness.verdicts import Judged


def compare(request: Request, runs: Runs, old: Side) -> tuple[Verification, Side | None]:
    """`old` is the first run of that side. Also returns the last run of the new one."""
    if problem := _unusable(old, "old", request, runs):
        return Verification(
            "undecided", problem + _hidden_cause(old), verdicts.unjudged(old, problem, request)
        ), None
    if not old.taps:
        return Verification(
            "undecided",
            "the target read no queue or iterator in a session, so there is nothing to compare",
            not_reached=verdicts.not_reached([], request),
        ), None
    # The old side takes the longer passes unasked where equal seeds cannot give equal values.
    deep = any("varied" in tap.stream_files for tap in old.taps)
    new = runs.run("new", deep, old)
    judged = _judge_all(request, runs, old, new, False)
    again = None
    if any(isinstance(each.judgement.objection, NeedsDepth) for each in judged) and new.outcome != "crashed":
        again, old = old, runs.run("old", True, old)
        if problem := _unusable(old, "old", request, runs):
            return Verification(
                "undecided", f"on its second run, {problem}", verdicts.unjudged(old, problem, request)
            ), new
        new = runs.run("new", True, old)
        judged = _judge_all(request, runs, old, new, True)
    if any(_rests_on_values(each) for each in judged):
        _confirm(judged, old, again or runs.run("old", False, old))
    if request.workers:
        _spread(judged, request, runs, old)
    return _conclusion(judged, old, new, request, runs), new


def _conclusion(judged: list[Judged], old: Side, new: Side, request: Request, runs: Runs) -> Verification:
    pipelines = verdicts.build(judged, old, new, request)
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
        verdicts.not_reached(judged, request),
        _devices(judged, verdict, runs.device),
    )


def _judge_all(request: Request, runs: Runs, old: Side, new: Side, deep: bool) -> list[Judged]:
    found = []
    for match in handover.match(old, new, request.claims) if request.hands_over else pairing.match(old, new):
        if match.old and match.new:
            judgement = judge(match, deep, runs.device)
            versions.weigh_runtimes(judgement, runs.runtimes["old"], runs.runtimes["new"])
        else:
            judgement = verdicts.unpaired(match, old, new)
        if request.hands_over:
            versions.weigh_handover(judgement, match, old, new, request)
        found.append(Judged(match, judgement, bool(old.visit and match.old)))
    return found


def _spread(judged: list[Judged], request: Request, runs: Runs, old: Side) -> None:
    """Runs the new code once for each worker, if there is a pipeline for which that is still of interest."""
    open_ones = [each for each in judged if not each.judgement.objection]
    sides = [runs.run("new", False, old, worker) for worker in range(request.workers or 0) if open_ones]
    matches = [match for side in sides for match in handover.match(old, side, request.claims)]
    for each in open_ones:
        source = each.match.old[0].source
        taps = [tap for match in matches if source in (e.source for e in match.old) for tap in match.new]
        try:
            if len(taps) != len(sides):
                raise Undecided("a worker did not get as far as this dataset")
            each.judgement.notes += spread.check(taps, request.synthetic)
        except Objection as objection:
            each.judgement.objections.append(objection)


def _rests_on_values(judged: Judged) -> bool:
    objection = judged.judgement.objection
    return isinstance(objection, Different) and objection.difference is not None


def _confirm(judged: list[Judged], old: Side, again: Side) -> None:
    """A difference in values counts only if the original agrees with itself."""
    repeats = {match.old[0].number: match for match in pairing.match(old, again) if match.old and match.new}
    for each in filter(_rests_on_values, judged):
        match = repeats.get(each.match.old[0].number)
        objection = judge(match, False, None).objection if match else None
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
