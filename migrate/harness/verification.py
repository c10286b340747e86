"""Verifies a target, or with none every pipeline of the project."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from migrate.harness.compare_runs import compare, crash_in_brief
from migrate.harness.discovery.entry_search import EntrySearch, undecided_row
from migrate.harness.discovery.pool import cores_for, verify_all
from migrate.harness.request import DEFAULT_TIMEOUT, DEVICES, MOST_WORKERS, Request
from migrate.harness.results import PipelineResult, Verification
from migrate.harness.sides.notebooks import JoinedNotebooks
from migrate.harness.sides.outline import Outline
from migrate.harness.sides.runs import GpuFull, Progress, Runs, pipeline_code
from migrate.harness.sides.unreached_calls import later_calls
from migrate.launch.interpreters import Interpreter, choose
from migrate.launch.process import Probe, check_room, scratch_folder
from migrate.model.findings import UserError

_NOTHING_TO_COMPARE = (
    "the old code has no queue pipeline, so there is nothing to compare. "
    "If the files are migrated already, name a revision from before that, as in --before HEAD"
)


def verify(request: Request, progress: Progress = lambda message: None) -> Verification:
    """Run the old and the new code of a request, and return the verdict.

    Raise `UserError` if that cannot start.
    """
    _validate(request)
    joined = JoinedNotebooks(request)
    return joined.in_cells(_verify_modules(joined.request, progress))


def _verify_modules(request: Request, progress: Progress) -> Verification:
    """Choose and start the interpreters, and verify a request whose notebooks have been joined."""
    if request.target is None and all(pipeline.declined for pipeline in request.pipelines):
        detail = "" if request.pipelines else _NOTHING_TO_COMPARE
        return Verification("undecided", detail, tuple(map(undecided_row, request.pipelines)))
    code = partial(_code_by_nearness, request)
    old = choose(request.python, request.root, code, progress)
    new = request.new_python and choose(request.new_python, request.root, code, progress, "--new-python")
    # What a program makes of made-up data must never reach a real cache.
    allowed = () if request.synthetic else request.allow_write
    with contextlib.ExitStack() as stack:

        def start() -> Runs:
            scratch = stack.enter_context(scratch_folder())

            def probe(python: Interpreter, flag: str) -> Probe:
                found = Probe(python.path, scratch, request.cwd, "verify", allowed, not request.target, flag)
                return stack.enter_context(contextlib.closing(found))

            runs = Runs(
                request,
                probe(old, "--python"),
                scratch,
                progress,
                probe(new, "--new-python") if new else None,
            )
            runs.start()
            return runs

        first, *others = (start() for _ in range(cores_for(request)))
        result = verify_with(request, first, others)
        if result.verdict != "equivalent":
            check_room()
        return replace(result, interpreter=str(old) if old.origin else None)


def _code_by_nearness(request: Request) -> Iterator[bytes]:
    """Yield the code of the pipelines, and then that of the files around them."""
    yield from pipeline_code(request)
    outline = Outline(request.root, request.old)
    homes = [pipeline.place.path for pipeline in request.pipelines if not pipeline.declined]
    for home in [request.target.file(request.cwd)] if request.target else homes[:1]:
        yield from (outline.code[path] for path in outline.near(home))


def _validate(request: Request) -> None:
    """Raise `UserError` for an option that is out of range, or a target that does not exist."""
    if request.device not in DEVICES:
        raise UserError(f"device must be one of {', '.join(DEVICES)}, not {request.device!r}")
    if request.batches is not None and request.batches < 1:
        raise UserError("batches must be at least 1")
    if not 0 < request.timeout < float("inf"):
        raise UserError("timeout must be a positive number of seconds")
    if request.budget is not None and not 0 < request.budget < float("inf"):
        raise UserError("budget must be a positive number of seconds")
    if request.workers is not None and not 2 <= request.workers <= MOST_WORKERS:
        raise UserError(f"workers must be from 2 to {MOST_WORKERS}")
    if request.target:
        request.target.check(request.cwd, "verify")


def verify_with(request: Request, runs: Runs, others: Sequence[Runs] = ()) -> Verification:
    """Verify a request on interpreters that are set up. With no target, the `others` work beside `runs`."""
    runs.survey()
    old, new = runs.runtimes["old"], runs.runtimes["new"]
    if request.workers and new.major < 2:
        raise UserError(
            f"--workers needs TensorFlow 2 for the new code, not {new.version}; give --new-python"
        )
    no_gpu = _why_no_gpu(request, runs)
    if no_gpu and request.device == "gpu":
        raise UserError(f"--device gpu: {no_gpu}")
    runs.device = None if no_gpu else request.accelerator
    try:
        result = _judge(request, runs, others)
    except GpuFull:
        no_gpu = "the GPU has too little free memory"
        if request.device == "gpu":
            raise UserError(f"--device gpu: {no_gpu}; free it, or choose another card") from None
        runs.device, runs.hides_gpus = None, True
        result = _judge(request, runs, others)
    if runs.device not in (None, "GPU"):
        no_gpu = f"{runs.device} stood in for it"
    result = replace(
        result,
        tensorflow=old.version,
        new_tensorflow=new.version,
        device_notes={"gpu": no_gpu} if no_gpu else {},
        protection=runs.protection,
        through_compat=runs.through_compat,
    )
    result = _blame_sandbox(result)
    if not request.samples:
        result = replace(result, pipelines=tuple(replace(row, galleries=()) for row in result.pipelines))
    return replace(result, reproduce=_command(request)) if result.verdict == "different" else result


def _why_no_gpu(request: Request, runs: Runs) -> str | None:
    """Say why the accelerator's leg cannot run, if it cannot."""
    if request.device == "cpu":
        return "not asked for"
    if runs.listing_failure:
        return runs.listing_failure
    for side, runtime in runs.runtimes.items():
        if request.accelerator in runtime.kinds:
            continue
        name = f"the {side} code's TensorFlow" if request.new_python else "TensorFlow"
        if not os.path.exists("/proc/driver/nvidia"):
            cause = ""
        elif not runtime.has_cuda:
            cause = ": this build has no CUDA"
        elif not os.path.exists("/dev/nvidia-uvm"):
            cause = ": the sandbox cannot load the driver's module; run `nvidia-modprobe -u -c=0` once"
        else:
            cause = ": check CUDA_VISIBLE_DEVICES, and its CUDA libraries (tensorflow[and-cuda])"
        return f"{name} sees no {request.accelerator}{cause}"
    return None


def _blame_sandbox(result: Verification) -> Verification:
    """Leave the verdict open where the sandbox may have caused what went wrong."""
    interference = result.protection and result.protection.interference
    if not interference or result.verdict == "equivalent":
        return result

    def opened(row: PipelineResult) -> PipelineResult:
        if row.verdict == "equivalent":
            return row
        detail = f"{row.detail}; but {interference}, which may be the cause"
        return replace(row, verdict="undecided", detail=detail, evidence="none")

    detail = result.detail and f"{result.detail}; but {interference}, which may be the cause"
    return replace(result, verdict="undecided", detail=detail, pipelines=tuple(map(opened, result.pipelines)))


def _judge(request: Request, runs: Runs, others: Sequence[Runs]) -> Verification:
    """Return the verdict on the target, or on every pipeline if there is none.

    A script is run again, hurried, if it was stopped too soon. One that crashes on synthetic data is run with
    stubs.
    """
    if request.target is None:
        return verify_all(request, runs, others)
    old = runs.run("old", runs.first_depth)
    later = later_calls(old, request)
    if later and not request.synthetic:
        runs.fast_forwards = True
        old = runs.run("old", runs.first_depth)
        later = later_calls(old, request)
    result, _ = compare(request, runs, old)
    result = replace(result, not_reached=tuple(dict.fromkeys(result.not_reached + later)))
    if later and not request.synthetic and result.verdict == "equivalent":
        place = f"{os.path.relpath(later[0].path, request.cwd)}:{later[0].line}"
        detail = (
            f"the script was stopped before it built the pipeline at {place}; "
            "give it arguments that shorten its training, or use --synthetic with no target"
        )
        return replace(result, verdict="undecided", detail=detail)
    script = request.target.script
    if request.synthetic and script and old.outcome == "crashed" and not old.taps:
        rescued = EntrySearch(request, request.pipelines, runs).rescue((request.cwd / script).resolve())
        if rescued:
            note = f"As it stands, {crash_in_brief(old, request.cwd)}. What it lacks was made up."
            rows = tuple(replace(row, notes=(note, *row.notes)) for row in rescued.pipelines)
            return replace(rescued, pipelines=rows)
    return result


def _command(request: Request) -> str:
    """Return the command line that repeats a request."""
    words = ["tfdata-migrate", "verify", *([request.target.text] if request.target else [])]
    options = {
        "--before": request.before,
        "--python": request.python,
        "--new-python": request.new_python,
        "--cache-folder": request.cache_folder,
        "--workers": request.workers,
        "--batches": request.batches,
        "--timeout": None if request.timeout == DEFAULT_TIMEOUT else request.timeout,
        "--budget": request.budget,
        "--device": None if request.device == "all" else request.device,
    }
    words += [word for flag, value in options.items() if value is not None for word in (flag, str(value))]
    words += [word for path in request.allow_write for word in ("--allow-write", path)]
    flags = {
        "--synthetic": request.synthetic,
        "--vectorize": request.vectorize,
        "--cache": request.cache,
        "--tf2": request.tf2,
        "--distribute": request.distribute,
    }
    words += [flag for flag, is_set in flags.items() if is_set]
    return shlex.join([*words, "--", *request.arguments] if request.arguments else words)
