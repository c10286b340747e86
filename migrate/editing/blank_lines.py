"""Keeps blank lines from piling up, or going missing, where lines are added or removed."""

import re

from migrate.editing.positions import Span
from migrate.source.notebook import CELL_BREAK


def evened_out(span: Span, text: str, skeleton: str) -> Span:
    """Return the change with as many blank lines as fit its neighbours in the file's text."""
    start, end, new = span
    if (start and text[start - 1] != "\n") or (new and not new.endswith("\n")):
        return span
    new = re.sub(r"\n{3,}", "\n\n", new)
    code_above, line_above = (
        whole[:start].removesuffix("\n").rpartition("\n")[2] for whole in (skeleton, text)
    )
    line_below, newline, _ = text[end:].partition("\n")
    has_room_above = code_above.rstrip().endswith(":") or line_above.strip() in ("", CELL_BREAK)
    if has_room_above:
        new = new.lstrip("\n")
    if not line_below.strip() or line_below == CELL_BREAK:
        if new.strip():
            new = new.rstrip("\n") + "\n"
        elif has_room_above and newline and not line_below.strip():
            end += len(line_below) + 1
        elif not text[end:].strip():
            start, end, new = _end_of_line(text, len(text[:start].rstrip())), len(text), ""
        else:
            new = ""
    if re.search(r"(?m)^def ", new) and not re.search(r"\S\n\n?def ", skeleton):
        new = _with_room_around_functions(new, text[:start])
    return start, end, new


def _end_of_line(text: str, at: int) -> int:
    return text.find("\n", at) + 1 if at else 0


def _with_room_around_functions(new: str, text_above: str) -> str:
    """Give each new function of the module two blank lines on each side."""
    new = re.sub(r"(?<=[^\n])\n\n(?=def |@)", "\n\n\n", new)
    new = re.sub(r"(?m)^(def .*\n(?:\n?[ \t].*\n)+)\n(?=\S|\Z)", r"\1\n\n", new)
    blanks = len(text_above) - len(text_above.rstrip("\n")) - 1
    if text_above and re.match(r"\n*(def |@)", new) and (blanks or new[0] == "\n"):
        new = "\n" * (2 - blanks) + new.lstrip("\n")
    return new
