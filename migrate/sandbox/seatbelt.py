"""Makes real files read-only on macOS, through `sandbox-exec`."""

import os
import subprocess
import tempfile
from collections.abc import Sequence

from migrate.sandbox.protection import Unavailable

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
TRIAL_SECONDS = 30


def command_prefix(scratch: str, allowed: Sequence[str], offline: bool) -> list[str]:
    """Return the words to put before a command. A trial has shown that they stop a write."""
    # Paths are parameters, so that none of their characters is read as part of the profile.
    places = {f"ALLOWED_{number}": path for number, path in enumerate(allowed)}
    # The last rule that matches wins. Starting from `deny default` breaks multiprocessing.
    rules = ["(version 1)", "(allow default)", "(deny file-write*)"]
    rules += [f'(allow file-write-create file-write-data (subpath (param "{name}")))' for name in places]
    rules.append('(allow file-write* (subpath "/dev") (subpath (param "SCRATCH")))')
    if offline:
        rules += ["(deny network*)", "(allow network* (local unix-socket) (remote unix-socket))"]
    prefix = [SANDBOX_EXEC, "-p", "\n".join(rules)]
    for name, path in {**places, "SCRATCH": scratch}.items():
        prefix += ["-D", f"{name}={os.path.realpath(path)}"]
    _self_test(prefix, scratch)
    return prefix


def _self_test(prefix: list[str], scratch: str) -> None:
    """Raise unless a command can write to the scratch folder, and cannot write or delete beside it."""
    with (
        tempfile.TemporaryDirectory(dir=scratch) as inside,
        tempfile.TemporaryDirectory(dir=os.path.dirname(scratch)) as outside,
    ):
        open(os.path.join(outside, "old"), "x").close()
        script = 'touch "$2/new"; rm -f "$2/old"; touch "$1/new"'
        try:
            trial = subprocess.run(
                [*prefix, "/bin/sh", "-c", script, "sh", inside, outside],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TRIAL_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Unavailable(f"{SANDBOX_EXEC} cannot be run ({error})") from None
        if not os.listdir(inside):
            said = trial.stderr.decode(errors="replace").strip()
            raise Unavailable(f"{SANDBOX_EXEC} fails ({said}); it does not work inside another sandbox")
        if os.listdir(outside) != ["old"]:
            raise Unavailable(f"{SANDBOX_EXEC} let a trial write through")
