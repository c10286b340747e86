"""Verifies a target, or with none every pipeline of the project."""

import contextlib
import shlex
from dataclasses import replace

from migrate.harness.comparison import compare
from migrate.harness.proof.proving import Prover, is_runnable, unproven
from migrate.harness.request import DEFAULT_TIMEOUT, DEVICES, MOST_WORKERS, Request
from migrate.harness.results import Verification
from migrate.harness.sides.later import later_calls
from migrate.harness.sides.runs import Progress, Runs
from migrate.launch.process import Probe, scratch_folder
from migrate.model.findings import UserError


def verify(request: Request, progress: Progress = lambda message: None) -> Verification:
    _validate(request)
    if request.target is None and not any(map(is_runnable, request.pipelines)):
        detail = (
            "" if request.pipelines else "the old code has no queue pipeline, so there is nothing to compare"
        )
        return Verification("undecided", detail, tuple(map(unproven, request.pipelines)))
    with scratch_folder() as scratch, contextlib.ExitStack() as stack:

        def probe(python: str | None, flag: str) -> Probe:
            found = Probe(
                python, scratch, request.cwd, "verify", request.allow_write, not request.target, flag
            )
            return stack.enter_context(contextlib.closing(found))

        old = probe(request.python, "--python")
        new = probe(request.new_python, "--new-python") if request.new_python else None
        return verify_with(request, Runs(request, old, scratch, progress, new))


def _validate(request: Request) -> None:
    if request.device not in DEVICES:
        raise UserError(f"device must be one of {', '.join(DEVICES)}, not {request.device!r}")
    if request.batches is not None and request.batches < 1:
        raise UserError("batches must be at least 1")
    if not 0 < request.timeout < float("inf"):
        raise UserError("timeout must be a positive number of seconds")
    if request.workers is not None and not 2 <= request.workers <= MOST_WORKERS:
        raise UserError(f"workers must be from 2 to {MOST_WORKERS}")
    if request.target:
        request.target.check(request.cwd, "verify")


def verify_with(request: Request, runs: Runs) -> Verification:
    runs.survey()
    old, new = runs.runtimes["old"], runs.runtimes["new"]
    version, kinds = old.version, set(old.kinds) & set(new.kinds)
    if request.workers and new.major < 2:
        raise UserError(
            f"--workers needs TensorFlow 2 for the new code, not {new.version}; give --new-python"
        )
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
    result = replace(_judge(request, runs), tensorflow=version, device_notes=notes)
    result = replace(result, protection=runs.protection, new_tensorflow=new.version)
    return replace(result, reproduce=_command(request)) if result.verdict == "different" else result


def _judge(request: Request, runs: Runs) -> Verification:
    if request.target is None:
        return Prover(request, request.pipelines, runs).prove_all(runs.announce)
    old = runs.run("old", deep=False)
    later = later_calls(old, request)
    if later and not request.synthetic:
        runs.coast = True
        old = runs.run("old", deep=False)
        later = later_calls(old, request)
    result, _ = compare(request, runs, old)
    result = replace(result, not_reached=tuple(dict.fromkeys(result.not_reached + later)))
    script = request.target.script
    if request.synthetic and script and old.outcome == "crashed" and not old.taps:
        rescued = Prover(request, request.pipelines, runs).rescue((request.cwd / script).resolve())
        if rescued:
            note = f"As it stands, {result.detail.partition(';')[0]}. What it lacks was made up."
            rows = tuple(replace(each, notes=(note, *each.notes)) for each in rescued.pipelines)
            return replace(rescued, pipelines=rows)
    return result


def _command(request: Request) -> str:
    words = ["tfdata-migrate", "verify", *([request.target.text] if request.target else [])]
    options = {
        "--before": request.before,
        "--python": request.python,
        "--new-python": request.new_python,
        "--workers": request.workers,
        "--batches": request.batches,
        "--timeout": None if request.timeout == DEFAULT_TIMEOUT else request.timeout,
        "--device": None if request.device == "all" else request.device,
    }
    words += [word for flag, value in options.items() if value is not None for word in (flag, str(value))]
    words += [word for path in request.allow_write for word in ("--allow-write", path)]
    words += (
        ["--synthetic"] * request.synthetic + ["--vectorize"] * request.vectorize + ["--tf2"] * request.tf2
    )
    return shlex.join([*words, "--", *request.arguments] if request.arguments else words)
