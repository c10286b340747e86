"""Writes changed files: all of them or none, and never half of one.

Each file gets two hidden neighbours, with its new and its old bytes. Renaming the new ones is the only step
that touches the source, and renaming the old ones undoes it, even on a full disk. A journal lists the files
meanwhile, so that the next run can undo the work of a process that was killed.
"""

import hashlib
import json
import os
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from migrate.model.findings import FileChange, UserError

JOURNAL = ".tfdata-migrate-journal"
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Unfinished(UserError):
    """A `fix` was killed while it wrote, and has left its journal."""

    def __init__(self, journal: Path) -> None:
        super().__init__(f"a `fix` was stopped while it wrote under {journal.parent}; run `fix` again")
        self.journal = journal


def write(changes: Sequence[FileChange]) -> None:
    """Write all of the changed files, or raise `UserError` and leave them all as they were."""
    if not changes:
        return
    # A link stays a link: its target is what changes.
    by_path = {change.path.resolve(): change for change in changes}
    journal = Path(os.path.commonpath([path.parent for path in by_path]), JOURNAL)
    if journal.exists():
        raise Unfinished(journal)
    digests = {path: [_digest(change.before), _digest(change.after)] for path, change in by_path.items()}
    with _signals_held() as signals:
        current = journal
        try:
            journal.write_text(
                json.dumps({os.path.relpath(path, journal.parent): pair for path, pair in digests.items()})
            )
            for current, change in by_path.items():
                _stage(current, "new", change.after)
                _stage(current, "old", change.before)
            for current, change in by_path.items():
                _check_replaceable(current, change.before)
            for current in by_path:
                if signals:
                    raise UserError("interrupted; nothing was written")
                _staged_path(current, "new").replace(current)
        except OSError as error:
            cause = error.strerror or error
            where = journal.parent if current == journal else current
            raise UserError(f"cannot write to {where} ({cause}); nothing was written") from None
        finally:
            _finish_or_roll_back(journal, digests)


def recover(journal: Path) -> None:
    """Undo the writing of a process that was killed, unless that had reached every file."""
    try:
        listed = json.loads(journal.read_bytes())
    except ValueError:  # Killed before the list was whole, and so before any other step.
        listed = {}
    except OSError as error:
        raise UserError(f"cannot read {journal} ({error.strerror})") from None
    _finish_or_roll_back(journal, {journal.parent / name: digests for name, digests in listed.items()})


def _finish_or_roll_back(journal: Path, digests: dict[Path, list[str]]) -> None:
    """Restore the old files unless all were replaced, and delete the staged copies and the journal.

    This too may be killed at any step.
    """
    try:
        waiting = {path for path in digests if os.path.exists(_staged_path(path, "new"))}
        replaced = [
            path
            for path, (before, _) in digests.items()
            if waiting and path not in waiting and _has_digest(_staged_path(path, "old"), before)
        ]
        for path in replaced:
            if not _has_digest(path, *digests[path]):
                raise UserError(
                    f"{path} was edited after a `fix` was stopped halfway; make it equal to"
                    f" {_staged_path(path, 'old')}, run `fix`, and then redo that edit"
                )
        for path in replaced:
            _staged_path(path, "old").replace(path)
        for file in (*(_staged_path(path, age) for age in ("old", "new") for path in digests), journal):
            if os.path.lexists(file):
                file.unlink()
    except OSError as error:
        raise UserError(f"cannot tidy up after writing ({error}); mend that, then run `fix` again") from None


def _staged_path(path: Path, age: str) -> Path:
    """Return the hidden file beside `path` that holds its "old" or its "new" bytes."""
    return path.with_name(f".{path.name}.tfdata-migrate-{age}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _has_digest(file: Path, *digests: str) -> bool:
    """Whether a file exists, and its content has one of these digests."""
    return os.path.exists(file) and _digest(file.read_bytes()) in digests


def _stage(path: Path, age: str, content: bytes) -> None:
    """Write the "old" or "new" content beside a file, with that file's owner, mode and attributes."""
    staged, status = _staged_path(path, age), path.stat()
    with open(staged, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # Some file systems report a full disk only here.
    # Only root may give a file away, but anyone may keep a group of their own.
    for owner in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(staged, *owner)
    shutil.copystat(path, staged)
    if age == "new":
        os.utime(staged)


def _check_replaceable(path: Path, before: bytes) -> None:
    """Raise `UserError` if a file has changed since it was read, or is read-only."""
    if path.read_bytes() != before:
        raise UserError(f"{path} changed while it was being migrated; nothing was written; run `fix` again")
    # Root has access to any file, but the mode still says what its owner wants.
    if not os.access(path, os.W_OK) or not path.stat().st_mode & 0o222:
        raise UserError(f"{path} is read-only; nothing was written; make it writable, or use --exclude")


@contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Delay Ctrl-C and `kill` until the block ends. Yield the list of the signals that have come."""
    held: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in _STOPS if is_main and signal.getsignal(stop) not in (signal.SIG_IGN, None)]
    handlers = {stop: signal.signal(stop, lambda number, _: held.append(number)) for stop in stops}
    try:
        yield held
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in held[:1]:
            signal.raise_signal(number)
