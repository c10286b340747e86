"""Which files an editor would spoil. It saves a whole file in its own encoding, however small the edit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from migrate.model.findings import FileChange
from migrate.server import saving
from migrate.server.buffers import Buffer, saved_text
from migrate.server.view import FileView

# What an editor shows for bytes that it cannot decode, and then saves in their place.
_REPLACEMENT = "\ufffd"


def obstacle_to(view: FileView, changes: Sequence[FileChange], command: str) -> str:
    """Return why the editor must not make these changes and what to do instead, or "" if it may."""
    if others := [*saving.obstacles(view, changes)]:
        return incomplete(others, command)
    return _with_advice(list(_encoding_conflicts(view, changes)), f"Run `{command}`")


def incomplete(causes: Sequence[str], command: str) -> str:
    """Return the message for an edit that would not be saved whole, and byte for byte."""
    return f"{', and '.join(causes)}, so the editor would not save the edit as it is meant. Run `{command}`."


def obstacle_to_comment(view: FileView) -> str:
    """Return why the editor must not add a comment to the open file, or "" if it may."""
    causes = [_misread_message(view, view.path)] if _is_misread(view.buffer, view.path) else []
    return _with_advice(causes, "Run `tfdata-migrate fix` to migrate it")


def _with_advice(causes: list[str], advice: str) -> str:
    """Return the causes and the advice as one message, or "" if there is no cause."""
    if not causes:
        return ""
    files = "that file in its" if len(causes) == 1 else "those files in their"
    return f"{', and '.join(causes)}, so saving would spoil it. {advice}, or open {files} own encoding."


def _encoding_conflicts(view: FileView, changes: Sequence[FileChange]) -> Iterator[str]:
    """Yield a cause for each changed file that the editor would save in another encoding."""
    for change in changes:
        if change.path in view.overlay.buffers:
            if _is_misread(view.file(change.path), change.path):
                yield _misread_message(view, change.path)
        # VS Code opens a file as UTF-8 whatever its coding line says.
        elif not (_reads_as_utf8(change.before) and _reads_as_utf8(change.after)):
            yield f"{view.name(change.path)} is not in UTF-8"


def _misread_message(view: FileView, path: Path) -> str:
    return f"{view.name(path)} is open in the wrong encoding"


def _reads_as_utf8(raw: bytes) -> bool:
    """Whether a source file gives the same text in its own encoding and in UTF-8."""
    return saved_text(raw) == raw.decode("utf-8-sig", "replace")


def _is_misread(buffer: Buffer, path: Path) -> bool:
    """Whether a buffer shows replacement characters that the saved file does not hold."""
    shown = sum(document.text.count(_REPLACEMENT) for document in buffer.documents)
    return shown > 0 and shown > _saved_replacements(path)


def _saved_replacements(path: Path) -> int:
    """Count the replacement characters in a file on disk. An unreadable file has none."""
    with suppress(OSError, SyntaxError, UnicodeError, LookupError):
        text = saved_text(path.read_bytes())
        escaped = text.lower().count(r"\ufffd") if path.suffix == ".ipynb" else 0
        return text.count(_REPLACEMENT) + escaped
    return 0
