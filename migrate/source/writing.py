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
    def __init__(self, journal: Path) -> None:
        super().__init__(f"a `fix` was stopped while it wrote under {journal.parent}; run `fix` again")
        self.journal = journal


def write(changes: Sequence[FileChange]) -> None:
    if not changes:
        return
    # A link stays a link: its target is what changes.
    by_path = {change.path.resolve(): change for change in changes}
    journal = Path(os.path.commonpath([path.parent for path in by_path]), JOURNAL)
    if journal.exists():
        raise Unfinished(journal)
    digests = {path: [_digest(each.before), _digest(each.after)] for path, each in by_path.items()}
    with _signals_held() as signals:
        current = journal
        try:
            journal.write_text(
                json.dumps({os.path.relpath(p, journal.parent): d for p, d in digests.items()})
            )
            for current, change in by_path.items():
                _stage(current, "new", change.after)
                _stage(current, "old", change.before)
            for current, change in by_path.items():
                _check(current, change.before)
            for current in by_path:
                if signals:
                    raise UserError("interrupted; nothing was written")
                _beside(current, "new").replace(current)
        except OSError as error:
            cause = error.strerror or error
            where = journal.parent if current == journal else current
            raise UserError(f"cannot write to {where} ({cause}); nothing was written") from None
        finally:
            _settle(journal, digests)


def recover(journal: Path) -> None:
    """Undoes the writing of a process that was killed, unless that had reached every file."""
    try:
        listed = json.loads(journal.read_bytes())
    except ValueError:  # Killed before the list was whole, and so before any other step.
        listed = {}
    except OSError as error:
        raise UserError(f"cannot read {journal} ({error.strerror})") from None
    _settle(journal, {journal.parent / name: digests for name, digests in listed.items()})


def _settle(journal: Path, digests: dict[Path, list[str]]) -> None:
    """Leaves every file old or every file new, and nothing beside them. It too may be killed at any step."""
    try:
        waiting = {path for path in digests if os.path.exists(_beside(path, "new"))}
        replaced = [
            path
            for path, (before, _) in digests.items()
            if waiting and path not in waiting and _holds(_beside(path, "old"), before)
        ]
        for path in replaced:
            if not _holds(path, *digests[path]):
                raise UserError(
                    f"{path} was edited after a `fix` was stopped halfway; make it equal to"
                    f" {_beside(path, 'old')}, run `fix`, and then redo that edit"
                )
        for path in replaced:
            _beside(path, "old").replace(path)
        for file in (*(_beside(path, age) for age in ("old", "new") for path in digests), journal):
            if os.path.lexists(file):
                file.unlink()
    except OSError as error:
        raise UserError(f"cannot tidy up after writing ({error}); mend that, then run `fix` again") from None


def _beside(path: Path, age: str) -> Path:
    return path.with_name(f".{path.name}.tfdata-migrate-{age}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _holds(file: Path, *digests: str) -> bool:
    return os.path.exists(file) and _digest(file.read_bytes()) in digests


def _stage(path: Path, age: str, content: bytes) -> None:
    staged, status = _beside(path, age), path.stat()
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


def _check(path: Path, before: bytes) -> None:
    if path.read_bytes() != before:
        raise UserError(f"{path} changed while it was being migrated; nothing was written; run `fix` again")
    # Root has access to any file, but the mode still says what its owner wants.
    if not os.access(path, os.W_OK) or not path.stat().st_mode & 0o222:
        raise UserError(f"{path} is read-only; nothing was written; make it writable, or use --exclude")


@contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Ctrl-C and `kill` take effect once the files are in order."""
    held: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    stops = [each for each in _STOPS if is_main and signal.getsignal(each) not in (signal.SIG_IGN, None)]
    handlers = {each: signal.signal(each, lambda number, _: held.append(number)) for each in stops}
    try:
        yield held
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        for number in held[:1]:
            signal.raise_signal(number)
