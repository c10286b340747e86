"""Runs a target under the doctor's probe."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from migrate.doctor.diagnosis import Diagnosis, read_diagnosis
from migrate.launch.interpreters import choose
from migrate.launch.process import IMPORT_SECONDS, Probe, scratch_folder
from migrate.launch.target import Target
from migrate.model.findings import UserError
from migrate.sandbox.client import View
from migrate.source.files import project_root

# The probe keeps the time limit itself. Beyond it, it may need this long to search the data.
GRACE_SECONDS = 90


def examine(
    target: Target,
    arguments: Sequence[str],
    python: str | None,
    timeout: float,
    allow_write: Sequence[str] = (),
    progress: Callable[[str], None] = lambda message: None,
) -> Diagnosis:
    """Choose an interpreter, run the target once under the doctor's probe, and return the diagnosis."""
    cwd = Path.cwd().resolve()
    target.check(cwd, "doctor")
    if not 0 < timeout < float("inf"):
        raise UserError("--timeout must be a positive number of seconds")
    sources = [path for path in (cwd / file for file in target.files()) if path.is_file()]
    interpreter = choose(python, project_root(cwd), lambda: map(Path.read_bytes, sources), progress)
    if interpreter.origin:
        print(f"Running with {interpreter}.", file=sys.stderr)
    with (
        scratch_folder() as scratch,
        contextlib.closing(Probe(interpreter.path, scratch, cwd, "doctor", allow_write)) as probe,
    ):
        return examine_with(probe, target, arguments, cwd, timeout)


def examine_with(
    probe: Probe, target: Target, arguments: Sequence[str], cwd: Path, timeout: float
) -> Diagnosis:
    """Run the target in a probe that the caller owns, and return the diagnosis."""
    if probe.run({"task": "import"}, IMPORT_SECONDS).timed_out:
        raise UserError(f"importing TensorFlow takes more than {IMPORT_SECONDS} s")
    job = {
        "task": "examine",
        "script": target.script,
        "module": target.module,
        "call": target.call,
        "arguments": list(arguments),
        "seconds": timeout,
    }
    entry = next((cwd / file for file in target.files() if (cwd / file).is_file()), cwd)
    view = View(project_root(cwd), cwd, code=[entry.resolve()] if entry.is_file() else [])
    transcript = probe.run(job, timeout + GRACE_SECONDS, view=view)
    diagnosis = read_diagnosis(transcript, entry, timeout)
    if (interference := transcript.protection.interference) and diagnosis.verdict != "healthy":
        seen = diagnosis.findings[0].message if diagnosis.findings else diagnosis.detail
        diagnosis = Diagnosis("undecided", detail=f"{interference}. That may be why {seen}")
    return replace(diagnosis, protection=transcript.protection)
