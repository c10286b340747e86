"""Carries a run's changes over to the real files, where the user allowed that."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack

from migrate.sandbox.layer import Layer, is_folder, is_within
from migrate.sandbox.protection import Action

Changes = list[tuple[str, Action]]


def settle(layer: Layer, allowed: Sequence[str]) -> tuple[Changes, Changes]:
    """Returns the changes that were discarded, and those that were kept."""
    discarded: Changes = []
    kept: dict[str, tuple[Action, str | None]] = {}
    for path, action, backing in list(layer.changes()):
        if any(is_within(path, each) for each in allowed):
            kept[path] = action, backing
            continue
        below = {each: layer.find(each).backing for each in allowed if is_within(each, path)}
        written = {each: found for each, found in below.items() if found and found != each}
        kept |= {each: ("created", found) for each, found in written.items()}
        if not written:
            discarded.append((path, action))
    _apply(layer, {path: backing for path, (_, backing) in kept.items()})
    return discarded, [(path, action) for path, (action, _) in kept.items()]


def _apply(layer: Layer, backings: dict[str, str | None]) -> None:
    # All is copied before anything is replaced: one path's new content may be another's old one.
    with ExitStack() as stack:
        stages = {}
        for path, backing in backings.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            stage = stages[path] = stack.enter_context(tempfile.TemporaryDirectory(dir=os.path.dirname(path)))
            if backing:
                _copy(layer, backing, os.path.join(stage, "new"))
        for path, stage in stages.items():
            if os.path.lexists(path):
                os.rename(path, os.path.join(stage, "old"))
            if os.path.lexists(new := os.path.join(stage, "new")):
                os.rename(new, path)


def _copy(layer: Layer, backing: str, goal: str) -> None:
    if is_folder(backing):
        os.mkdir(goal)
        for name, inner in layer.children(backing).items():
            _copy(layer, inner, os.path.join(goal, name))
    elif os.path.isfile(backing) or os.path.islink(backing):
        shutil.copy2(backing, goal, follow_symlinks=False)
