"""Runs shell commands in the sandbox, in a small project."""

import json
import os
import subprocess
import sys
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
PYTHON = f"{sys.executable} -B"


def populate(top):
    """Create a small project with files, links and a script under `top`, and return its folder."""
    project = top / "project"
    (project / "runs" / "old").mkdir(parents=True)
    (top / "outside").mkdir()
    for path in (project / "x.txt", project / "runs/old/model.ckpt", top / "outside/kept.txt"):
        path.write_text(path.name + "\n")
    (project / "link").symlink_to("x.txt")
    (project / "far").symlink_to("../outside")
    (project / "tool").write_text("#!/bin/sh\necho old\n")
    (project / "tool").chmod(0o755)
    return project


def sandboxed(project, command, *allowed, prefix=(), best=""):
    """Run a shell command in the sandbox, and return its output and what became of its writes."""
    done = subprocess.run(
        [*prefix, sys.executable, "-B", FIXTURES / "sandboxed.py", command, *allowed],
        cwd=project,
        env={**os.environ, "TFDATA_MIGRATE_PROTECTION": best},
        capture_output=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
