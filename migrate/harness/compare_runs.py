"""Runs the new side as far as the old one went, goes deeper where needed, and draws the verdict together."""

from pathlib import Path

from migrate.harness import result_rows, versions
from migrate.harness.checks import delivery, exercised, sharding, targeted_data
from migrate.harness.graphs.matching import Mismatch
from migrate.harness.judge_pipeline import judge
from migrate.harness.request import Depth, Request
from migrate.harness.result_rows import Judged
from migrate.harness.results import (
    NO_REASON,
    CheckFailure,
    Different,
    NeedsDepth,
    NeedsSample,
    Reason,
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
from migrate.probe.protocol import Pass

_NOT_EXERCISED = "the graphs differ, and nothing shows that the samples reached the difference"


def compare(request: Request, runs: Runs, old: Side) -> tuple[Verification, Side | None]:
    """Run the new side, and return the verdict on all pipelines, with the new side's last run.

    `old` is the first run of the old side. Both sides run again if a verdict needs longer passes.
    """
    if problem := _unusable(old, "old", request, runs):
        rows, whole = result_rows.unjudged(old, problem, request), _with_hidden_error(problem, old)
        return Verification("undecided", str(whole), rows, reason=whole.reason), None
    if not old.taps:
        return Verification(
            "undecided",
            "the target read no queue or iterator in a session, so there is nothing to compare",
            not_reached=result_rows.not_reached([], request),
        ), None
    depth, again = runs.first_depth, None
    while True:
        # The old side takes the longer passes unasked where equal seeds cannot give equal values.
        is_deep = any(Pass.RESEEDED in tap.pass_files for tap in old.taps)
        new = runs.run("new", "deep" if is_deep else depth, old)
        judged = _judge_all(request, runs, old, new, depth)
        if not (deeper := _next_depth(judged, depth, new)):
            break
        again, depth = None if depth == "short" else old, deeper
        old = runs.run("old", depth, old)
        if problem := _unusable(old, "old", request, runs):
            rows = result_rows.unjudged(old, problem, request)
            return Verification(
                "undecided", f"on its second run, {problem}", rows, reason=problem.reason
            ), new
    if any(_rests_on_values(row) for row in judged):
        _doubt_unrepeatable(judged, old, again or runs.run("old", "full", old))
    if request.workers:
        _check_on_workers(judged, request, runs, old)
    for row in judged:
        if untested := _untested(row, request):
            witness = _find_counterexample(row, untested, request, runs, old) if request.synthetic else None
            row.judgement.failures.append(witness or Unexercised(_NOT_EXERCISED))
    return _conclusion(judged, old, new, request, runs), new


def _next_depth(judged: list[Judged], depth: Depth, new: Side) -> Depth | None:
    """Return the depth at which both sides must run again, or None if the verdicts stand."""
    failures = [row.judgement.failure for row in judged]
    if depth == "short":
        return "full" if any(isinstance(failure, NeedsSample) for failure in failures) else None
    needs_depth = any(isinstance(failure, NeedsDepth) for failure in failures)
    return "deep" if depth == "full" and needs_depth and new.outcome != "crashed" else None


def _untested(judged: Judged, request: Request) -> list[Mismatch]:
    """Return the differences of the graphs that stand between agreeing samples and a pass."""
    judgement = judged.judgement
    if judgement.failure or not judgement.graphs or not judgement.pair:
        return []
    is_all_data = judgement.pair.covered and not request.synthetic
    listed = [
        change
        for pipeline in result_rows.expected_at(judged.match.old, request)
        for change in pipeline.changes
    ]
    mismatches = judgement.graphs.mismatches
    unlisted = [mismatch for mismatch in mismatches if not exercised.is_listed(mismatch, listed)]
    if len(unlisted) < len(mismatches):
        judgement.notes.append("The graphs differ in a way that fix lists as a change.")
    return [mismatch for mismatch in unlisted if not exercised.is_exercised(mismatch, is_all_data)]


def _find_counterexample(
    judged: Judged, untested: list[Mismatch], request: Request, runs: Runs, old: Side
) -> Different | None:
    """Make up data that is aimed at the differences of the graphs.

    Return the first difference that it brings out.
    """
    for aim in targeted_data.aims_at(untested):
        runs.aim(aim)
        aimed = runs.run("old", "full", old)
        if _unusable(aimed, "old", request, runs):
            continue
        for row in _judge_all(request, runs, aimed, runs.run("new", "full", aimed), "full"):
            is_same_pipeline = [tap.number for tap in row.match.old] == [
                tap.number for tap in judged.match.old
            ]
            if is_same_pipeline and isinstance(failure := row.judgement.failure, Different):
                judged.judgement.notes.append("The made-up data was aimed at the difference of the graphs.")
                return failure
    return None


def _conclusion(judged: list[Judged], old: Side, new: Side, request: Request, runs: Runs) -> Verification:
    """Return the result of the whole target, from its judged pipelines and from how the new program ended."""
    pipelines = result_rows.build(judged, old, new, request)
    found: list[Verdict] = [row.verdict for row in pipelines]
    detail, reason = "", NO_REASON
    if problem := _unusable(new, "new", request, runs):
        detail, reason = str(problem), problem.reason.on_side("new")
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
        reason=reason,
    )


def _judge_all(request: Request, runs: Runs, old: Side, new: Side, depth: Depth) -> list[Judged]:
    """Pair the pipelines of two runs, and judge each pair."""
    found = []
    for match in (
        dataset_pairing.match(old, new, request.claims)
        if request.compares_datasets
        else pairing.match(old, new)
    ):
        if match.old and match.new:
            judgement = judge(match, depth, runs.device)
            versions.allow_for_runtimes(judgement, runs.runtimes["old"], runs.runtimes["new"])
        else:
            judgement = result_rows.unpaired(match, old, new)
        if request.compares_datasets:
            versions.allow_for_porting(judgement, match, old, new, request)
        found.append(Judged(match, judgement, runs.has_entry and bool(match.old)))
    return found


def _check_on_workers(judged: list[Judged], request: Request, runs: Runs, old: Side) -> None:
    """Run the new code once for each worker, and check the shards of each pipeline that has passed so far."""
    passed = [row for row in judged if not row.judgement.failure]
    sides = [runs.run("new", "full", old, worker) for worker in range(request.workers or 0) if passed]
    matches = [match for side in sides for match in dataset_pairing.match(old, side, request.claims)]
    for row in passed:
        source = row.match.old[0].source
        taps = [
            tap
            for match in matches
            if source in (old_tap.source for old_tap in match.old)
            for tap in match.new
        ]
        try:
            if len(taps) != len(sides):
                raise Undecided("a worker did not get as far as this dataset")
            row.judgement.notes += sharding.check(taps, request.synthetic)
        except CheckFailure as failure:
            row.judgement.failures.append(failure)


def _rests_on_values(judged: Judged) -> bool:
    """Whether a pipeline failed because two sampled values differ."""
    failure = judged.judgement.failure
    return isinstance(failure, Different) and failure.difference is not None


def _doubt_unrepeatable(judged: list[Judged], old: Side, again: Side) -> None:
    """Turn each difference in values into a doubt, if a second run of the original differs from the first."""
    repeats = {match.old[0].number: match for match in pairing.match(old, again) if match.old and match.new}
    for row in filter(_rests_on_values, judged):
        match = repeats.get(row.match.old[0].number)
        failure = judge(match, "full", None).failure if match else None
        if isinstance(failure, NeedsDepth) or (isinstance(failure, Different) and failure.difference):
            row.judgement.failures = [
                Undecided(
                    "two runs of the original differ from each other, so it has a race or a source of chance "
                    f"that cannot be pinned: {failure}"
                ),
                *(
                    other
                    for other in row.judgement.failures
                    if isinstance(other, Different) and not other.difference
                ),
            ]


def _unusable(side: Side, name: str, request: Request, runs: Runs) -> Undecided | None:
    """Return why a run as a whole cannot be judged, if it cannot. `name` is "old" or "new"."""
    if side.escaped:
        return Undecided(f"{_escape(side, name)}; put the project on PYTHONPATH instead of installing it")
    if side.outcome == "hung":
        doing = "ran on after reading its input" if side.taps else "read no input"
        return Undecided(
            f"the {name} program {doing} and did not stop within {runs.timeout:g} s; "
            "it hangs, or needs a larger --timeout"
        )
    if side.outcome == "died" and side.error:
        return Undecided(f"the {name} program died with {side.error}", side.error.reason)
    if side.outcome == "crashed" and side.error:
        where = side.error.where(request.cwd)
        return Undecided(f"the {name} program fails{where}: {side.error}", side.error.reason)
    return None


def crash_in_brief(old: Side, cwd: Path) -> str:
    """Return one clause that says why the old program crashed, with no advice."""
    if old.escaped or not old.error:
        return _escape(old, "old")
    return f"the old program fails{old.error.where(cwd)}: {str(old.error).partition(';')[0]}"


def _escape(side: Side, name: str) -> str:
    """Say which file the program imported from outside its own version of the code."""
    return f"the {name} program imported {side.escaped[0]} from its real place, not the {name} version"


def _with_hidden_error(problem: Undecided, side: Side) -> Undecided:
    """Add to a problem the error that the probe's copy met. The script saw only "queue is closed"."""
    for tap in side.taps:
        for first, *_ in tap.passes.values():
            if error := first.error:
                advice = delivery.TRY_SYNTHETIC if error.type == "NotFoundError" else ""
                reason = Reason(problem.reason.causes | error.causes, f"{problem.reason.error_text}\n{error}")
                return Undecided(f"{problem}; its input fails with {error}{advice}", reason)
    return problem


def _devices(judged: list[Judged], verdict: Verdict, device: str | None) -> dict[str, Status]:
    """Return the status of the CPU's leg and of the accelerator's."""
    statuses: dict[Verdict, Status] = {"equivalent": "passed", "different": "failed", "undecided": "skipped"}
    checked = [row.judgement for row in judged if row.judgement.device_checked]
    failures = [judgement.device_failure for judgement in checked]
    only_there = any(failures) and not any(judgement.failures for judgement in checked)
    found: dict[str, Status] = {"cpu": "passed" if only_there else statuses[verdict], "gpu": "skipped"}
    if device:
        on_device = worst(failure.verdict if failure else verdict for failure in failures)
        found[device.lower()] = statuses[on_device]
    return found
