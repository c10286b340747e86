"""Starts the `tfdata-migrate` command."""

import os
import sys


def main() -> None:
    """Run the command line, with the tool's own packages ahead of those on `PYTHONPATH`.

    That variable is meant for the project, whose packages may be built for another Python.
    """
    entries = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    if os.environ.get("PYTHONPATH"):
        sys.path.sort(key=lambda entry: os.path.abspath(entry) in entries)
    from migrate import cli

    cli.main()
