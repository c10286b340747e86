"""Files that `.gitignore` matches, and that are part of the program all the same."""

import os
import subprocess
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

# Ignored folders often hold data sets, so the search for modules in them is bounded.
_DEEPEST, _MOST_ENTRIES, _MOST_FOLDERS = 4, 1000, 2000
_NOT_THE_PROJECT = {"__pycache__", "node_modules", "site-packages"}


def tracked(top: Path) -> list[Path]:
    """Return the source files that git tracks although an ignore pattern matches them."""
    if not any((folder / ".git").exists() for folder in (top, *top.parents)):
        return []
    command = [
        "git",
        "-c",
        "core.fsmonitor=false",
        "ls-files",
        "-z",
        "-ci",
        "--exclude-standard",
        "*.py",
        "*.ipynb",
    ]
    try:
        listed = subprocess.run(command, cwd=top, capture_output=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    paths = [top / os.fsdecode(name) for name in listed.split(b"\0") if name]
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def modules_in(ignored: list[Path]) -> Iterator[Path]:
    """Yield the Python files among and under these paths, up to a bound on the search."""
    pending = [(path, 0) for path in ignored]
    for path, depth in islice(pending, _MOST_FOLDERS):
        if path.suffix == ".py" and path.is_file():
            yield path
            continue
        try:
            with os.scandir(path) as listing:
                entries = sorted(islice(listing, _MOST_ENTRIES), key=lambda entry: entry.name)
        except OSError:
            continue
        if depth < _DEEPEST and not any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
            wanted = [
                entry
                for entry in entries
                if entry.name not in _NOT_THE_PROJECT and not entry.name.startswith(".")
            ]
            yield from (
                Path(entry)
                for entry in wanted
                if entry.name.endswith(".py") and entry.is_file(follow_symlinks=False)
            )
            pending += [(Path(entry), depth + 1) for entry in wanted if entry.is_dir(follow_symlinks=False)]
