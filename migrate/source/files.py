"""Finds a project's source files and reads them."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from migrate.source.notebook import Notebook
from migrate.source.text import Source

SUFFIXES = (".py", ".ipynb")
_NEVER_SOURCE = {"__pycache__", "node_modules", "site-packages"}


def project_root(folder: Path) -> Path:
    marked = (
        f for f in (folder, *folder.parents) if (f / "pyproject.toml").exists() or (f / ".git").exists()
    )
    return next(marked, folder)


def source_files(folder: Path, ignores: Sequence[tuple[Path, GitIgnoreSpec]] = ()) -> Iterator[Path]:
    """Leaves out what git ignores, hidden folders, environments, and links (their targets count once)."""
    if (file := folder / ".gitignore").is_file():
        lines = file.read_text("utf-8-sig", "replace").splitlines()
        ignores = [(folder, GitIgnoreSpec.from_lines(lines)), *ignores]
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path, is_folder = Path(entry.path), entry.is_dir()
        wanted = _may_hold_source(path) if is_folder else entry.name.endswith(SUFFIXES) and entry.is_file()
        if wanted and not entry.is_symlink() and not _ignored(path, is_folder, ignores):
            yield from source_files(path, ignores) if is_folder else [path]


def _may_hold_source(folder: Path) -> bool:
    if (
        folder.name.startswith(".")
        or folder.name in _NEVER_SOURCE
        or not os.access(folder, os.R_OK | os.X_OK)
    ):
        return False
    return not (folder / "pyvenv.cfg").exists() and not (folder / "conda-meta").exists()


def _ignored(path: Path, is_folder: bool, ignores: Sequence[tuple[Path, GitIgnoreSpec]]) -> bool:
    verdicts = (spec.check_file(path.relative_to(top).as_posix() + "/" * is_folder) for top, spec in ignores)
    return next((verdict.include for verdict in verdicts if verdict.include is not None), False)


def parse(path: Path, raw: bytes) -> Source:
    return (Notebook if path.suffix == ".ipynb" else Source)(path, raw)


def searchable(path: Path, raw: bytes) -> bytes:
    """The bytes in which to look for names. A notebook is mostly output, so only its cells' source counts."""
    if path.suffix != ".ipynb":
        return raw
    try:
        return "\n".join("".join(cell["source"]) for cell in json.loads(raw)["cells"]).encode(
            errors="replace"
        )
    except (ValueError, KeyError, TypeError):
        return raw  # It is reported as unreadable if it mentions a legacy call.
