"""Paths as the user should see them."""

import os
import shlex
from pathlib import Path

from migrate.model.findings import Place


def relative(path: Path, folder: Path) -> str:
    """Return a path from a folder, with forward slashes."""
    return Path(os.path.relpath(path, folder)).as_posix()


def shown(path: Path) -> str:
    """Return a path from the current folder, with forward slashes."""
    return relative(path, Path())


def shown_line(place: Place) -> str:
    """Return a place as "path:line", with the cell between them in a notebook."""
    cell = f":cell {place.cell}" if place.cell else ""
    return f"{shown(place.path)}{cell}:{place.line}"


def shown_place(place: Place) -> str:
    """Return a place as "path:line:column"."""
    return f"{shown_line(place)}:{place.column}"


def repository_of(root: Path) -> Path:
    """Return the top of the git repository around a project, or else the project's root.

    Code hosts want paths from there.
    """
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)


def from_folder(folder: Path, command: str) -> str:
    """Return a command that has to run in the folder, fit to be pasted in the current one."""
    way = os.path.relpath(folder)
    return command if way == "." else f"(cd {shlex.quote(way)} && {command})"
