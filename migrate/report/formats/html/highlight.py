"""Colours the lines of a diff. It gives classes and plain text, and leaves escaping to the template."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import Any

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from migrate.report.diffs import Diff, DiffLine
from migrate.source import lexer
from migrate.source.text import Source

Piece = tuple[str, str]
_CLASSES = (
    (Comment, "c"),
    (String, "s"),
    (Number, "n"),
    (Keyword, "k"),
    (Operator.Word, "k"),
    (Name.Function, "f"),
    (Name.Class, "f"),
)
_LEXER = PythonLexer()


def highlighted(diff: Diff) -> Iterator[list[tuple[DiffLine, list[Piece]]]]:
    """Yield each hunk of a diff, with each line split into pieces that have a CSS class and a text."""
    for hunk in diff.hunks:
        old = _lexed(diff.old, [line.old for line in hunk if line.old is not None])
        new = _lexed(diff.new, [line.new for line in hunk if line.new is not None])
        lines = ((line, old[line.old] if line.old is not None else new[line.new or 0]) for line in hunk)
        # A notebook's cell break is shown in other words than the source has.
        yield [(line, pieces if _text(pieces) == line.text else [("c", line.text)]) for line, pieces in lines]


def _lexed(source: Source, indices: list[int]) -> dict[int, list[Piece]]:
    """Return the highlighted pieces of the lines from the first index to the last, by index.

    Lexing whole files would take most of a report's time, so this starts just outside any string.
    """
    if not indices:
        return {}
    start = source.line_starts[indices[0]]
    around = next((string for string in lexer.strings(source.text) if string.end() > start), None)
    first = source.line_of(min(start, around.start())) if around else indices[0]
    text = "\n".join(source.lines[first : indices[-1] + 1]) + "\n"
    lines: list[list[Piece]] = [[]]
    for _, token, value in _LEXER.get_tokens_unprocessed(text):
        head, *rest = value.split("\n")
        lines[-1].append((_class(token), head))
        lines += [[(_class(token), part)] for part in rest]
    return {
        index: [(name, _text(list(run))) for name, run in groupby(line, key=lambda piece: piece[0])]
        for index, line in enumerate(lines, first)
    }


def _text(pieces: list[Piece]) -> str:
    return "".join(text for _, text in pieces)


@cache
def _class(token: Any) -> str:
    """Return the CSS class for a Pygments token type, or ""."""
    return next((name for kind, name in _CLASSES if token in kind), "")
