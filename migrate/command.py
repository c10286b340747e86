"""Starts the `tfdata-migrate` command."""

import gc
import os
import sys


def main() -> None:
    """Run the command line, with the tool's own packages ahead of those on `PYTHONPATH`.

    That variable is meant for the project, whose packages may be built for another Python.
    """
    entries = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    if os.environ.get("PYTHONPATH"):
        sys.path.sort(key=lambda entry: os.path.abspath(entry) in entries)
    if sys.argv[1:2] in (["check"], ["fix"]) and "--verify" not in sys.argv:
        gc.disable()  # These end soon, and `workers` collects between groups of files.
    from migrate import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # Spares the interpreter a last walk through all trees.
