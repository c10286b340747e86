"""Where file calls cannot be intercepted: the file system as links, with one side's code laid over it.

Relative paths, `__file__` and `sys.path` edits then all lead to the same version of the code, on any Python.
Files that the program creates nearby land in the mirror, so the second side does not find the first one's
checkpoints. The links lead to real files, which only the system can protect.
"""

import itertools
import os
import shutil
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from migrate.sandbox.commit import Changes, CommitResult
from migrate.sandbox.overlay_fs import is_folder, is_within
from migrate.sandbox.protection import Action

# Files that read differently from those on disk, by absolute path. None stands for "absent".
Overlay = Mapping[Path, bytes | None]

# When each path in a mirror was last written. Folders have no time.
Contents = dict[str, int | None]

# Beyond this many links in the project, a folder is linked whole.
MOST_LINKS = 5000
LARGEST_FOLDER = 1000


def is_tooling(folder: Path) -> bool:
    """Whether a folder holds version control, caches or an environment rather than the project."""
    markers = ("pyvenv.cfg", "conda-meta")
    return folder.name.startswith(".") or any(os.path.exists(folder / marker) for marker in markers)


def inside(mirror: Path, path: Path) -> Path:
    """Return the place of a real, absolute path within the mirror."""
    return mirror / path.relative_to(path.anchor)


def build(mirror: Path, root: Path, cwd: Path, overlay: Overlay, code: Collection[Path]) -> None:
    """Create the mirror: folders near the project, links to real files, and the overlay's content.

    `code` names files that are real on both sides, so that resolving `__file__` stays in the mirror.
    """
    required = {folder for path in [cwd / "_", *overlay, *code] for folder in path.parents}
    for folder in sorted(required):
        inside(mirror, folder).mkdir()
    # Nearest first, since that is where a program writes.
    pending = deque(sorted(required, key=lambda folder: (folder != cwd, folder)))
    room = MOST_LINKS
    while pending:
        folder = pending.popleft()
        for path in _entries(folder):
            if path in required or _is_replaced(path, overlay):
                continue
            if path.is_relative_to(root):
                room -= 1
            if path.is_symlink() and (goal := Path(os.path.realpath(path))).is_relative_to(root):
                inside(mirror, path).symlink_to(inside(mirror, goal))
            elif room > 0 and path.is_relative_to(root) and _is_small_folder(path):
                inside(mirror, path).mkdir()
                pending.append(path)
            elif path.is_file() and (path in code or (path.suffix == ".py" and path.is_relative_to(root))):
                shutil.copy2(path, inside(mirror, path))
            else:
                inside(mirror, path).symlink_to(path)
    for path, content in overlay.items():
        if content is not None:
            inside(mirror, path).write_bytes(content)


def contents(mirror: Path) -> Contents:
    """Return each path in the mirror, spelled as the real path, with its modification time."""
    found: Contents = {}
    for folder, folders, files in os.walk(mirror):
        for path in (os.path.join(folder, name) for name in (*folders, *files)):
            found[path.removeprefix(str(mirror))] = None if is_folder(path) else os.lstat(path).st_mtime_ns
    return found


def commit_changes(mirror: Path, before: Contents, allowed: Sequence[Path]) -> CommitResult:
    """Copy out the new files in allowed places.

    No real file is replaced: a mirror cannot tell whether the run moved it elsewhere first.
    """
    after = contents(mirror)
    discarded: Changes = []
    kept: Changes = []
    withheld: Changes = []
    for path in sorted(before.keys() | after.keys()):
        if before.get(path, 0) == after.get(path, 0):
            continue
        action: Action = "deleted" if path not in after else "changed" if path in before else "created"
        if not (after.get(path) and any(Path(path).is_relative_to(place) for place in allowed)):
            if not any(is_within(path, other) for other, _ in discarded[-1:]):
                discarded.append((path, action))
        elif os.path.lexists(path) or os.path.islink(f"{mirror}{path}"):
            withheld.append((path, action))
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shutil.copy2(f"{mirror}{path}", path)
            kept.append((path, action))
    discarded = [change for change in discarded if not any(is_within(path, change[0]) for path, _ in kept)]
    return CommitResult(discarded, kept, withheld)


def _is_replaced(path: Path, overlay: Overlay) -> bool:
    """Whether a path gets no link, because the overlay replaces it or it may be stale bytecode."""
    is_stale = path.suffix == ".pyc" and path.with_suffix(".py") in overlay
    return is_stale or path in overlay or path.name == "__pycache__"


def _entries(folder: Path) -> list[Path]:
    """Return a folder's entries, sorted, or none if the folder cannot be listed."""
    try:
        return sorted(folder.iterdir())
    except (PermissionError, FileNotFoundError):
        return []


def _is_small_folder(path: Path) -> bool:
    """Whether a path is a readable folder of the project with fewer than `LARGEST_FOLDER` entries."""
    if path.is_symlink() or not path.is_dir() or is_tooling(path) or not os.access(path, os.R_OK | os.X_OK):
        return False
    with os.scandir(path) as entries:
        return sum(1 for _ in itertools.islice(entries, LARGEST_FOLDER)) < LARGEST_FOLDER
