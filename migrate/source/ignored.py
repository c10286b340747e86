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
    """Git's rules concern untracked files only."""
    if not any((each / ".git").exists() for each in (top, *top.parents)):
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
    paths = [top / os.fsdecode(each) for each in listed.split(b"\0") if each]
    return [each for each in paths if each.is_file() and not each.is_symlink()]


def modules_in(ignored: list[Path]) -> Iterator[Path]:
    """The Python files among and under these paths."""
    pending = [(each, 0) for each in ignored]
    for path, depth in islice(pending, _MOST_FOLDERS):
        if path.suffix == ".py" and path.is_file():
            yield path
            continue
        try:
            with os.scandir(path) as listing:
                entries = sorted(islice(listing, _MOST_ENTRIES), key=lambda each: each.name)
        except OSError:
            continue
        if depth < _DEEPEST and not any(each.name in ("pyvenv.cfg", "conda-meta") for each in entries):
            wanted = [e for e in entries if e.name not in _NOT_THE_PROJECT and not e.name.startswith(".")]
            yield from (
                Path(e) for e in wanted if e.name.endswith(".py") and e.is_file(follow_symlinks=False)
            )
            pending += [(Path(e), depth + 1) for e in wanted if e.is_dir(follow_symlinks=False)]
