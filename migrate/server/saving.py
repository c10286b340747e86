"""Which files an editor would not save as `fix` writes them. An edit that reaches one is not made at all."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from migrate.model.findings import FileChange
from migrate.server.view import FileView

# The request by which our VS Code extension tells how it would treat some files.
SETTINGS_REQUEST = "tfdata-migrate/fileSettings"
# VS Code's names for the encodings that change even a file of ASCII.
_CHANGES_ASCII = ("utf8bom", "utf16le", "utf16be")


@dataclass(frozen=True)
class FileSettings:
    """How the editor opens and saves one file."""

    encoding: str
    is_read_only: bool


def obstacles(view: FileView, changes: Sequence[FileChange]) -> Iterator[str]:
    """Yield a cause for each changed file that any editor may leave out or alter."""
    for change in changes:
        name, is_open = view.name(change.path), change.path in view.overlay.buffers
        if not change.path.exists():
            continue
        if not os.access(change.path, os.W_OK) or not change.path.stat().st_mode & 0o222:
            yield f"{name} is read-only"
        elif change.path.suffix == ".ipynb":
            if not is_open:
                yield f"{name} is a notebook that is not open"
        elif _line_endings(change.path.read_bytes()) > 1 and (
            not is_open or _line_endings(change.before) < 2
        ):
            yield f"{name} has mixed line endings"


def _line_endings(raw: bytes) -> int:
    """Return how many kinds of line ending the text has."""
    return len(set(re.findall(rb"\r\n|\r|\n", raw)))


def obstacles_by_settings(
    changes: Sequence[FileChange], closed: Sequence[FileChange], settings: Mapping[FileChange, FileSettings]
) -> Iterator[str]:
    """Yield a cause for each file that the editor's settings keep from being saved rightly."""
    for change in changes:
        name, own = change.path.name, settings[change]
        is_safe = own.encoding == "utf8" or (change.after.isascii() and own.encoding not in _CHANGES_ASCII)
        if own.is_read_only:
            yield f"{name} is read-only"
        elif change in closed and not is_safe:
            yield f"{name} would be opened as {own.encoding}"
