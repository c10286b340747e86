"""Writes changed files: all of them or none, and never half of one."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from migrate.model.findings import FileChange, UserError


def write(changes: Sequence[FileChange]) -> None:
    staged: list[Path] = []
    replaced: list[tuple[Path, Path]] = []
    try:
        # The old bytes are staged too, so that undoing needs no room on the disk.
        pairs = [(_stage(c.path, c.after, staged), _stage(c.path, c.before, staged)) for c in changes]
        for change in changes:
            if change.path.read_bytes() != change.before:
                raise UserError(f"{change.path} changed while it was being migrated; nothing was written")
            if not os.access(change.path, os.W_OK):
                raise UserError(f"{change.path} is read-only; nothing was written")
        for change, (new, old) in zip(changes, pairs, strict=True):
            replaced.append((old, change.path))
            new.replace(change.path)
    except BaseException as error:
        for old, path in replaced:
            old.replace(path)
        if isinstance(error, OSError):
            raise UserError(f"cannot write the changes ({error}); nothing was written") from None
        raise
    finally:
        for file in staged:
            file.unlink(missing_ok=True)


def _stage(path: Path, content: bytes, staged: list[Path]) -> Path:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".tfdata-migrate-", delete=False) as file:
        staged.append(Path(file.name))
        file.write(content)
    shutil.copymode(path, file.name)
    return staged[-1]
