"""Finds a project's source files and reads them."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from migrate.source import ignored, limits
from migrate.source.notebook import Notebook
from migrate.source.text import Source, Unreadable
from migrate.source.writing import JOURNAL, Unfinished

SUFFIXES = (".py", ".ipynb")
_NEVER_SOURCE = {"__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
# The patterns of each `.gitignore` and its folder, innermost first.
Ignores = Sequence[tuple[Path, GitIgnoreSpec]]


@dataclass(frozen=True)
class Listing:
    """The source files, links and ignored paths that were found under some folders."""

    # With them, the folders that cannot be listed: reading one names the cause.
    files: list[Path] = field(default_factory=list)
    # Where each symbolic link to a source file or a folder leads.
    links: dict[Path, Path] = field(default_factory=dict)
    # The files and folders that were left out because git ignores them.
    ignored: list[Path] = field(default_factory=list)


def project_root(folder: Path) -> Path:
    """Return the nearest folder at or above this one that has pyproject.toml or .git, or else this folder."""
    marked = (
        place
        for place in (folder, *folder.parents)
        if (place / "pyproject.toml").exists() or (place / ".git").exists()
    )
    return next(marked, folder)


def gather(root: Path, named: Sequence[Path]) -> Listing:
    """List the project's source files, with the named paths and tracked files even if git ignores them.

    A link to a file that is not among these counts as a file, since the project may run it.
    """
    parts = [listing(path) if path.is_dir() else Listing([path]) for path in dict.fromkeys([root, *named])]
    own = dict.fromkeys(path for part in parts for path in part.files)
    skipped = [path for part in parts for path in part.ignored if path not in own]
    own |= dict.fromkeys(ignored.tracked(root) if skipped else ())
    links = {link: target for part in parts for link, target in part.links.items()}
    borrowed = [link for link, target in links.items() if target not in own and target.is_file()]
    return Listing([*own, *borrowed], {link: links[link] for link in links if link not in borrowed}, skipped)


def listing(top: Path) -> Listing:
    """List the source files under a folder, without what git ignores, hidden folders and environments.

    Links are not followed, so loops end. Raise `Unfinished` if a killed `fix` has left its journal.
    """
    found = Listing()
    pending: list[tuple[Path, bool, Ignores]] = [(top, True, ())]
    while pending:
        path, is_folder, ignores = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(path)} if is_folder else None
        except OSError:
            entries = None
        if entries is None:
            found.files.append(path)
            continue
        if JOURNAL in entries:
            raise Unfinished(path / JOURNAL)
        if path != top and not _ENVIRONMENT.isdisjoint(entries):
            continue
        if ".gitignore" in entries:
            ignores = [(path, _patterns(path / ".gitignore")), *ignores]
        for name in sorted(filter(lambda name: _may_be_source(entries[name]), entries), reverse=True):
            entry, child = entries[name], path / name
            if _is_ignored(child, entry.is_dir(follow_symlinks=False), ignores):
                if not entry.is_symlink():
                    found.ignored.append(child)
            elif entry.is_symlink():
                found.links[child] = child.resolve()
            else:
                pending.append((child, entry.is_dir(), ignores))
    return found


def _may_be_source(entry: os.DirEntry[str]) -> bool:
    """Whether an entry is a Python file, a notebook, or a folder that may hold the project's code."""
    try:
        if entry.is_dir():
            return not entry.name.startswith(".") and entry.name not in _NEVER_SOURCE
        return entry.name.endswith(SUFFIXES) and entry.is_file()
    except OSError:  # A link that leads to itself.
        return False


def _patterns(file: Path) -> GitIgnoreSpec:
    """Return the patterns of a `.gitignore`. Like git, pass over one that makes no sense."""
    try:
        lines = file.read_text("utf-8-sig", "replace").splitlines()
    except OSError:
        lines = []
    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        return GitIgnoreSpec.from_lines(filter(_is_pattern, lines))


def _is_pattern(line: str) -> bool:
    """Whether a line of a `.gitignore` is a valid pattern."""
    try:
        return bool(GitIgnoreSpec.from_lines([line]).patterns)
    except (ValueError, re.error):
        return False


def _is_ignored(path: Path, is_folder: bool, ignores: Ignores) -> bool:
    """Whether the innermost `.gitignore` that has a say ignores the path."""
    ending = "/" if is_folder else ""
    for top, spec in ignores:
        verdict = spec.check_file("/".join(path.parts[len(top.parts) :]) + ending).include
        if verdict is not None:
            return verdict
    return False


def read(path: Path) -> bytes:
    """Return a file's bytes. Raise `Unreadable` if it is too large or cannot be opened."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limits.FILE_BYTES:
                advice = "clear its outputs" if path.suffix == ".ipynb" else "split it"
                raise Unreadable(path, f"is larger than {limits.FILE_BYTES // 10**6} MB; {advice}")
            return file.read()
    except OSError as error:
        cause = f"cannot be read ({error.strerror}); make it readable, or add it to .gitignore"
        raise Unreadable(path, cause) from None


def parse(path: Path, raw: bytes) -> Source:
    """Parse a Python file or a notebook, by its suffix. Raise `Unreadable` if that fails."""
    return (Notebook if path.suffix == ".ipynb" else Source)(path, raw)


def searchable(path: Path, raw: bytes) -> bytes:
    """Return the bytes of a file in which to look for names. Of a notebook, only the cells' source counts."""
    if path.suffix == ".ipynb":
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            cells = json.loads(raw)["cells"]
            return "\n".join("".join(cell["source"]) for cell in cells).encode(errors="replace")
        raw = raw.replace(b"\\n", b"\n")
    # What cannot be read is reported if it holds a name that matters. UTF-16 must not hide the name.
    return raw.replace(b"\0", b"")
