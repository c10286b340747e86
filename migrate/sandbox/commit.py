"""Carries a run's changes over to the real files, where the user allowed that and no file is lost by it."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from migrate.sandbox.overlay_fs import OverlayFS, is_folder, is_within
from migrate.sandbox.protection import Action

Changes = list[tuple[str, Action]]


@dataclass(frozen=True)
class CommitResult:
    """What became of one run's changes. See `Protection` for the fields."""

    discarded: Changes = field(default_factory=list)
    kept: Changes = field(default_factory=list)
    withheld: Changes = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)


def commit_changes(overlay: OverlayFS, allowed: Sequence[str]) -> CommitResult:
    """Apply the changes in allowed places to the real files, and discard the others."""
    discarded: Changes = []
    discarded_backings: list[str] = []
    candidates: dict[str, tuple[Action, str | None]] = {}
    for path, action, backing in list(overlay.changes()):
        if any(is_within(path, place) for place in allowed):
            candidates[path] = action, backing
            continue
        below = {place: overlay.find(place).backing for place in allowed if is_within(place, path)}
        written = {place: found for place, found in below.items() if found and found != place}
        candidates |= {place: ("created", found) for place, found in written.items()}
        if not written:
            discarded.append((path, action))
        if backing:
            discarded_backings.append(backing)
    kept = list(candidates)
    if kept:
        kept = _with_whole_moves(kept, [*overlay.moves(), *_backups(overlay, kept, discarded_backings)])
    _apply(overlay, {path: candidates[path][1] for path in kept})
    return CommitResult(
        discarded,
        [(path, action) for path, (action, _) in candidates.items() if path in kept],
        [(path, action) for path, (action, _) in candidates.items() if path not in kept],
        overlay.blocked,
    )


def _with_whole_moves(paths: list[str], moves: list[tuple[str, str | None]]) -> list[str]:
    """Return those of the changed paths that can be kept without keeping half of a move."""
    while True:
        halves: set[str] = set()
        for origin, goal in moves:
            leaving = {path for path in paths if is_within(origin, path) or is_within(path, origin)}
            arriving = {path for path in paths if goal and is_within(goal, path)}
            if not (leaving and arriving):
                halves |= leaving | arriving
        if not halves:
            return paths
        paths = [path for path in paths if path not in halves]


def _backups(overlay: OverlayFS, paths: list[str], discarded: list[str]) -> Iterator[tuple[str, None]]:
    """Yield, as a move to nowhere, each allowed file of which the run left a copy in a discarded place."""
    allowed_files = [
        file
        for file in overlay.read
        if any(is_within(file, path) for path in paths) and os.path.isfile(file) and os.path.getsize(file)
    ]
    if not allowed_files:
        return
    copies = [file for backing in discarded for file in _written_files(overlay, backing)]
    for file in allowed_files:
        if any(filecmp.cmp(file, copy, shallow=False) for copy in copies):
            yield file, None


def _written_files(overlay: OverlayFS, backing: str) -> Iterator[str]:
    """Yield the backing of each file at or below `backing` that the run wrote."""
    if is_folder(backing):
        for inner in overlay.children(backing).values():
            yield from _written_files(overlay, inner)
    elif overlay.owns(backing) and os.path.isfile(backing):
        yield backing


def _apply(overlay: OverlayFS, backings: dict[str, str | None]) -> None:
    """Replace each real path by a copy of its backing, or delete the path if it has none."""
    # All is copied before anything is replaced: one path's new content may be another's old one.
    with ExitStack() as stack:
        stages = {}
        for path, backing in backings.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            stage = stages[path] = stack.enter_context(tempfile.TemporaryDirectory(dir=os.path.dirname(path)))
            if backing:
                _copy(overlay, backing, os.path.join(stage, "new"))
        for path, stage in stages.items():
            if os.path.lexists(path):
                os.rename(path, os.path.join(stage, "old"))
            if os.path.lexists(new := os.path.join(stage, "new")):
                os.rename(new, path)


def _copy(overlay: OverlayFS, backing: str, goal: str) -> None:
    """Copy a file, link or folder, as the overlay shows it, to a real path."""
    if is_folder(backing):
        os.mkdir(goal)
        for name, inner in overlay.children(backing).items():
            _copy(overlay, inner, os.path.join(goal, name))
    elif os.path.isfile(backing) or os.path.islink(backing):
        shutil.copy2(backing, goal, follow_symlinks=False)
