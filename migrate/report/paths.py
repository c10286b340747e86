"""Paths as the user should see them."""

import os
from pathlib import Path

from migrate.model.findings import Place


def relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def shown(path: Path) -> str:
    return relative(path, Path())


def shown_line(place: Place) -> str:
    cell = f":cell {place.cell}" if place.cell else ""
    return f"{shown(place.path)}{cell}:{place.line}"


def shown_place(place: Place) -> str:
    return f"{shown_line(place)}:{place.column}"


def repository_of(root: Path) -> Path:
    """Code hosts want paths from the top of the repository, which a project may lie below."""
    return next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
