"""Runs both versions of a target, and draws the verdict together."""

import contextlib
import os
import shlex
from dataclasses import replace

from migrate.harness import verdicts
from migrate.harness.judge import judge
from migrate.harness.request import DEFAULT_TIMEOUT, DEVICES, Request
from migrate.harness.results import Different, NeedsDepth, Status, Undecided, Verdict, Verification, worst
from migrate.harness.samples import pairing
from migrate.harness.samples.observations import Failure, Side
from migrate.harness.sides.runs import Progress, Runs
from migrate.harness.verdicts import Judged
from migrate.launch.process import Probe, scratch_folder
from migrate.model.findings import UserError


def verify(request: Request, progress: Progress = lambda message: None) -> Verification:
    _validate(request)
    with scratch_folder() as scratch:
        probe = Probe(request.python, scratch, request.cwd, allow_write=request.allow_write)
        with contextlib.closing(probe):
            return verify_with(request, Runs(request, probe, scratch, progress))


def _validate(request: Request) -> None:
    if request.device not in DEVICES:
        raise UserError(f"device must be one of {', '.join(DEVICES)}, not {request.device!r}")
    if request.batches is not None and request.batches < 1:
        raise UserError("batches must be at least 1")
    if not 0 < request.timeout < float("inf"):
        raise UserError("timeout must be a positive number of seconds")
    request.target.check(request.cwd, "verify")


def verify_with(request: Request, runs: Runs) -> Verification:
    version, kinds = runs.survey()
    accelerator = request.accelerator
    notes = {}
    if request.device == "cpu":
        notes["gpu"] = "not asked for"
    elif accelerator in kinds:
        runs.device = accelerator
    elif request.device == "gpu":
        raise UserError(f"--device gpu: TensorFlow {version} sees no {accelerator}")
    else:
        notes["gpu"] = f"TensorFlow sees no {accelerator}"
    if runs.device not in (None, "GPU"):
        notes["gpu"] = f"{accelerator} stood in for it"
    result = replace(_compare(request, runs), tensorflow=version, device_notes=notes)
    result = replace(result, protection=runs.protection)
    return replace(result, reproduce=_command(request)) if result.verdict == "different" else result


def _compare(request: Request, runs: Runs) -> Verification:
    old = runs.run("old", deep=False)
    if problem := _unusable(old, "old", request):
        return Verification(
            "undecided", problem + _hidden_cause(old), verdicts.unjudged(old, problem, request)
        )
    if not old.taps:
        return Verification(
            "undecided",
            "the target read no queue or iterator in a session, so there is nothing to compare",
            not_reached=verdicts.not_reached([], request),
        )
    # The old side takes the longer passes unasked where equal seeds cannot give equal values.
    deep = any("varied" in tap.stream_files for tap in old.taps)
    new = runs.run("new", deep, old)
    judged = _judge_all(old, new, False, runs.device)
    again = None
    if any(isinstance(each.judgement.objection, NeedsDepth) for each in judged) and new.outcome != "crashed":
        again, old = old, runs.run("old", True, old)
        if problem := _unusable(old, "old", request):
            return Verification(
                "undecided", f"on its second run, {problem}", verdicts.unjudged(old, problem, request)
            )
        new = runs.run("new", True, old)
        judged = _judge_all(old, new, True, runs.device)
    if any(_rests_on_values(each) for each in judged):
        _confirm(judged, old, again or runs.run("old", False, old))

    pipelines = verdicts.build(judged, old, new, request)
    found: list[Verdict] = [row.verdict for row in pipelines]
    detail = _unusable(new, "new", request) or ""
    if detail:
        # Queues turn a missing file into the end of input, which a script may swallow. tf.data raises it.
        is_new_fault = new.outcome == "crashed" and not any(tap.failed for tap in old.taps)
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


def _judge_all(old: Side, new: Side, deep: bool, device: str | None) -> list[Judged]:
    return [
        Judged(
            match,
            judge(match, deep, device) if match.old and match.new else verdicts.unpaired(match, old, new),
        )
        for match in pairing.match(old, new)
    ]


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


def _unusable(side: Side, name: str, request: Request) -> str | None:
    if side.escaped:
        return (
            f"the {name} program imported {side.escaped[0]} from its real place, not the {name} version; "
            "put the project on PYTHONPATH instead of installing it"
        )
    if side.outcome == "hung":
        doing = "ran on after reading its input" if side.taps else "read no input"
        return (
            f"the {name} program {doing} and did not stop within {request.timeout:g} s; "
            "it hangs, or needs a larger --timeout"
        )
    if side.outcome == "died":
        return f"the {name} program died with {side.error}"
    if side.outcome == "crashed" and side.error:
        return f"the {name} program fails{_where(side.error, request)}: {side.error}"
    return None


def _where(error: Failure, request: Request) -> str:
    if not error.frames:
        return ""
    path, line = error.frames[-1]
    return f" at {os.path.relpath(path, request.cwd)}:{line}"


def _hidden_cause(side: Side) -> str:
    """A runner's error reaches the script only as "queue is closed". The probe's copy saw the real one."""
    for tap in side.taps:
        for streams in tap.load().values():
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


def _command(request: Request) -> str:
    words = ["tfdata-migrate", "verify", request.target.text]
    options = {
        "--before": request.before,
        "--python": request.python,
        "--batches": request.batches,
        "--timeout": None if request.timeout == DEFAULT_TIMEOUT else request.timeout,
        "--device": None if request.device == "all" else request.device,
    }
    words += [word for flag, value in options.items() if value is not None for word in (flag, str(value))]
    words += [word for path in request.allow_write for word in ("--allow-write", path)]
    words += ["--synthetic"] * request.synthetic + ["--vectorize"] * request.vectorize
    return shlex.join([*words, "--", *request.arguments] if request.arguments else words)
