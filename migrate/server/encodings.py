"""Which files an editor would spoil. It saves a whole file in its own encoding, however small the edit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from migrate.model.findings import FileChange
from migrate.server.buffers import Buffer, saved_text
from migrate.server.view import View

# What an editor shows for bytes that it cannot decode, and then saves in their place.
_REPLACEMENT = "\ufffd"


def obstacle_to(view: View, changes: Sequence[FileChange]) -> str:
    """Why the editor must not make these changes, and what to do instead. Empty if it may."""
    return _with_advice(list(_spoiled(view, changes)), "Run `tfdata-migrate fix`")


def obstacle_to_comment(view: View) -> str:
    """The same, for a comment in the open file."""
    causes = [_misread(view, view.path)] if _is_misread(view.buffer, view.path) else []
    return _with_advice(causes, "Run `tfdata-migrate fix` to migrate it")


def _with_advice(causes: list[str], advice: str) -> str:
    if not causes:
        return ""
    files = "that file in its" if len(causes) == 1 else "those files in their"
    return f"{', and '.join(causes)}, so saving would spoil it. {advice}, or open {files} own encoding."


def _spoiled(view: View, changes: Sequence[FileChange]) -> Iterator[str]:
    for change in changes:
        if change.path in view.overlay.buffers:
            if _is_misread(view.file(change.path), change.path):
                yield _misread(view, change.path)
        # VS Code opens a file as UTF-8 whatever its coding line says.
        elif not (_reads_as_utf8(change.before) and _reads_as_utf8(change.after)):
            yield f"{view.name(change.path)} is not in UTF-8"


def _misread(view: View, path: Path) -> str:
    return f"{view.name(path)} is open in the wrong encoding"


def _reads_as_utf8(raw: bytes) -> bool:
    return saved_text(raw) == raw.decode("utf-8-sig", "replace")


def _is_misread(buffer: Buffer, path: Path) -> bool:
    """Whether it shows replacement characters that the saved file does not hold."""
    shown = sum(each.text.count(_REPLACEMENT) for each in buffer.documents)
    return shown > 0 and shown > _saved_replacements(path)


def _saved_replacements(path: Path) -> int:
    with suppress(OSError, SyntaxError, UnicodeError, LookupError):
        text = saved_text(path.read_bytes())
        escaped = text.lower().count(r"\ufffd") if path.suffix == ".ipynb" else 0
        return text.count(_REPLACEMENT) + escaped
    return 0
