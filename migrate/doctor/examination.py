"""Runs a target under the doctor's probe."""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from migrate.doctor.diagnosis import Diagnosis, read_diagnosis
from migrate.launch.process import IMPORT_SECONDS, Probe
from migrate.launch.target import Target
from migrate.model.findings import UserError

# The probe keeps the time limit itself. Beyond it, it may need this long to search the data.
GRACE_SECONDS = 90


def examine(target: Target, arguments: Sequence[str], python: str | None, timeout: float) -> Diagnosis:
    cwd = Path.cwd().resolve()
    target.check(cwd, "doctor")
    if not 0 < timeout < float("inf"):
        raise UserError("--timeout must be a positive number of seconds")
    with (
        tempfile.TemporaryDirectory(prefix="tfdata-migrate-", ignore_cleanup_errors=True) as scratch,
        contextlib.closing(Probe(python, Path(scratch).resolve(), cwd, "doctor")) as probe,
    ):
        return examine_with(probe, target, arguments, cwd, timeout)


def examine_with(
    probe: Probe, target: Target, arguments: Sequence[str], cwd: Path, timeout: float
) -> Diagnosis:
    if probe.run({"task": "import"}, IMPORT_SECONDS, lambda event: None).timed_out:
        raise UserError(f"importing TensorFlow takes more than {IMPORT_SECONDS} s")
    job = {
        "task": "examine",
        "script": target.script,
        "module": target.module,
        "call": target.call,
        "arguments": list(arguments),
        "cwd": str(cwd),
        "seconds": timeout,
    }
    entry = next((cwd / each for each in target.files() if (cwd / each).is_file()), cwd)
    return read_diagnosis(probe.run(job, timeout + GRACE_SECONDS, lambda event: None), entry, timeout)
