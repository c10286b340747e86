"""The changes as a patch for `git apply`."""

import difflib
import io
import os
from collections.abc import Iterable, Iterator

from migrate.model.findings import FileChange
from migrate.report.paths import shown


def patch(changes: Iterable[FileChange]) -> bytes:
    """Return the changes as a unified diff. It is in bytes, since each file has its own encoding."""
    return b"".join(line for change in changes for line in _lines(change))


def _lines(change: FileChange) -> Iterator[bytes]:
    """Yield the lines of one file's unified diff."""
    name = os.fsencode(shown(change.path))
    if b" " in name:
        name += b"\t"  # A tab ends a name that has spaces.
    old, new = b"a/" + name, b"b/" + name
    before, after = io.BytesIO(change.before).readlines(), io.BytesIO(change.after).readlines()
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, old, new):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
