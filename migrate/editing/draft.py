"""Collects the changes to one file, for `transformer.py` to apply.

New code is given as lines that are indented relative to their statement. In them, a line break inside a
string is another character, so that no wrapping or nesting changes a string.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from migrate.editing import blank_lines, layout, positions, transformer
from migrate.editing.positions import Span
from migrate.editing.transformer import Removal, StatementChange
from migrate.model.declined import Declined
from migrate.model.edits import Edit
from migrate.semantic import tree
from migrate.source import lexer
from migrate.source.notebook import CELL_BREAK
from migrate.source.text import Source

Lines = list[str]
_BREAK_IN_STRING = "\ue000"
# A shebang, a coding line, a notebook's break between cells.
_IS_FOR_TOOLS = re.compile(rf"#!|#.*coding[:=]|{re.escape(CELL_BREAK)}|#\s*(%%|In\s?\[)")


class Comment(NamedTuple):
    start: int
    end: int
    text: str


class Draft:
    """The changes that one change set makes to one file."""

    def __init__(self, source: Source) -> None:
        self.source, self._text = source, _with_strings_on_one_line(source)
        style = layout.style_of(source)
        self.unit, self.width = style.unit, style.width
        self.added_imports: set[str] = set()
        self._changes: dict[ast.stmt, StatementChange] = defaultdict(StatementChange)
        # New tokens within statements, by the stretch that they replace.
        self._replaced: dict[tuple[int, int], tuple[str, ast.stmt]] = {}
        # What the comment at each offset has become. Empty if it is gone from there.
        self._comments: dict[int, str] = {}

    @property
    def hang(self) -> str:
        """The indentation of a continued line."""
        return "\t" if self.unit == "\t" else "    "

    def replace(self, node: ast.expr | ast.arg | ast.keyword, text: str) -> None:
        """Put the text in the node's place."""
        self.replace_span(self.source.start(node), self.source.end(node), text, tree.statement_of(node))

    def replace_span(self, start: int, end: int, text: str, statement: ast.stmt) -> None:
        """Put the text in the place of some tokens of the statement."""
        self._replaced[start, end] = text.replace("\n", "\n" + self.source.indent(statement)), statement

    def text(self, node: ast.expr | ast.stmt) -> str:
        """Return the node as it now reads."""
        return self.span(self.source.start(node), self.source.end(node), tree.statement_of(node))

    def span(self, start: int, end: int, statement: ast.stmt) -> str:
        """Return a part of the statement as it now reads, with its further lines indented relative to it."""
        indent = self.source.indent(statement)
        code = re.sub(r"(?<=\n)[ \t]+(?=\n|\Z)", "", self._rendered(start, end))
        return re.sub(r"(?<=\n)[ \t]+", lambda spaces: layout.beyond(spaces[0], indent), code)

    def above(self, statement: ast.stmt, lines: Lines) -> None:
        """Insert the lines above the statement's comments."""
        self._changes[_outside_elif(statement)].above_comments += lines

    def before(self, statement: ast.stmt, lines: Lines) -> None:
        """Insert the lines between the statement and its comments."""
        self.reserve(statement).extend(lines)

    def reserve(self, statement: ast.stmt) -> Lines:
        """Return a list that stands before the statement, for lines that are not known yet."""
        lines: Lines = []
        self._changes[_outside_elif(statement)].slots_before.append(lines)
        return lines

    def after(self, statement: ast.stmt, lines: Lines) -> None:
        """Insert the lines below the statement."""
        self._changes[_outside_elif(statement)].after += lines

    def drop(self, statement: ast.stmt) -> None:
        """Remove the statement. Its comments stay."""
        change = self._changes[statement]
        change.removal = change.removal or Removal.DROPPED

    def take(self, statement: ast.stmt) -> Lines:
        """Remove the statement with its comments, and return them all, to be inserted elsewhere."""
        if self.is_removed(statement):
            reason = "this statement is part of two pipelines"
            raise Declined(statement, reason, "Give each pipeline a copy of it, then run fix again.")
        self._changes[statement].removal = Removal.MOVED
        if not positions.stands_alone(statement):
            return self.text(statement).split("\n")
        code = self._rendered(positions.comments_start(statement), positions.line_end(statement))
        code = layout.dedented(self.source, code.removesuffix("\n") + "\n", self.source.indent(statement))
        return code.removesuffix("\n").split("\n")

    def is_removed(self, statement: ast.stmt) -> bool:
        """Whether the statement is dropped, or has moved elsewhere."""
        return statement in self._changes and self._changes[statement].removal is not None

    def is_dropped(self, statement: ast.stmt) -> bool:
        """Whether the statement is gone, and has not moved elsewhere."""
        return statement in self._changes and self._changes[statement].removal is Removal.DROPPED

    def comments_above(self, statement: ast.stmt, blanks: bool = False) -> list[Comment]:
        """Return the comments right above the statement; with `blanks`, those beyond blank lines too."""
        if not positions.stands_alone(statement):
            return []
        found = self._comments_in(
            positions.comments_start(statement, blanks), positions.line_start(statement)
        )
        return [comment for comment in found if not _IS_FOR_TOOLS.match(comment.text)]

    def comments_on(self, statement: ast.stmt) -> list[Comment]:
        """Return the comments on the lines of a simple statement."""
        if hasattr(statement, "body") or not positions.stands_alone(statement):
            return []
        return self._comments_in(positions.line_start(statement), positions.line_end(statement))

    def reword(self, comment: Comment, text: str, statement: ast.stmt) -> None:
        """Give the comment a new text. Without one it goes, and so does its line if nothing else is on it."""
        self._comments[comment.start] = text
        start, end = comment.start, comment.end
        self._replaced.pop((start, end), None)
        if not text:
            line = self.source.line_starts[self.source.line_of(start)]
            start = line + len(self._text[line:start].rstrip(" \t"))
            if start == line:
                end = min(end + 1, len(self._text))
        self._replaced[start, end] = text, statement

    def take_comments(self, statement: ast.stmt, own: Sequence[Comment] | None = None) -> Lines:
        """Remove and return the comments above the statement and on it. `own` narrows the latter."""
        on = self.comments_on(statement) if own is None else own
        return self._take([*self.comments_above(statement), *on], statement)

    def take_between(self, before: ast.expr | ast.stmt, statement: ast.stmt) -> Lines:
        """Remove and return the comments on the lines between the node and the statement."""
        start = self.source.line_starts[before.end_lineno or 0]
        return self._take(self._comments_in(start, positions.line_start(statement)), statement)

    def _take(self, comments: list[Comment], statement: ast.stmt) -> Lines:
        for comment in comments:
            self.reword(comment, "", statement)
        return [comment.text.rstrip() for comment in comments]

    def _comments_in(self, start: int, end: int) -> list[Comment]:
        """Return the comments that remain in a stretch of the file, as they now read."""
        found = [(start + token.start(), token[0]) for token in lexer.comments(self._text[start:end])]
        current = [Comment(at, at + len(text), self._comments.get(at, text)) for at, text in found]
        return [comment for comment in current if comment.text]

    def _rendered(self, start: int, end: int) -> str:
        """Return a stretch of the file with its replaced tokens. Of two nested ones, the outer counts."""
        pieces, done = [], start
        for first, last in sorted(self._replaced, key=lambda span: (span[0], -span[1])):
            if done <= first and last <= end:
                pieces += [self._text[done:first], self._replaced[first, last][0]]
                done = last
        return "".join(pieces) + self._text[done:end]

    def edits(self) -> list[Edit]:
        """Apply the changes, and return the stretches of the file that they replace."""
        changed = [*transformer.apply(self.source, self._changes, self.text)]
        changed += [((start, end, text), owner) for (start, end), (text, owner) in self._replaced.items()]
        outer = [
            (span, owner) for span, owner in changed if not any(_covers(other, span) for other, _ in changed)
        ]
        spans = sorted([*self._lost_comments(outer), *(span for span, _ in outer)], key=lambda span: span[:2])
        even = (blank_lines.evened_out(span, self._text, self.source.skeleton) for span in _joined(spans))
        return [
            Edit(self.source.path, start, end, text.replace(_BREAK_IN_STRING, "\n"))
            for start, end, text in even
        ]

    def _lost_comments(self, changed: list[tuple[Span, ast.stmt]]) -> Iterator[Span]:
        """Yield each comment that no change carries along, on a line of its own above its statement."""
        written = Counter(token[0].rstrip() for (_, _, text), _ in changed for token in lexer.comments(text))
        for (start, end, _), statement in changed:
            is_whole_line = start == self.source.line_starts[self.source.line_of(start)]
            at = start if is_whole_line else positions.line_start(positions.row_of(statement)[0])
            for comment in self._comments_in(start, end):
                text = comment.text.rstrip()
                written[text] -= 1
                if written[text] < 0:
                    indent = "" if text == CELL_BREAK else self.source.indent(statement)
                    yield at, at, f"{indent}{text}\n"


def has_multiline_string(lines: Lines) -> bool:
    """Whether code that was taken from a draft holds a string with a line break."""
    return any(_BREAK_IN_STRING in line for line in lines)


@lru_cache(maxsize=8)
def _with_strings_on_one_line(source: Source) -> str:
    characters = list(source.text)
    for token in lexer.strings(source.text):
        characters[token.start() : token.end()] = token[0].replace("\n", _BREAK_IN_STRING)
    return "".join(characters)


def _outside_elif(statement: ast.stmt) -> ast.stmt:
    """Return the `if` of an `elif`, since nothing can be inserted between them; else the statement."""
    while tree.is_elif(statement):
        statement = tree.statement_of(tree.parent(statement))
    return statement


def _covers(outer: Span, inner: Span) -> bool:
    if inner[0] == inner[1]:
        return outer[0] < inner[0] < outer[1]
    return outer[0] <= inner[0] and inner[1] <= outer[1] and outer[:2] != inner[:2]


def _joined(spans: list[Span]) -> list[Span]:
    """Merge the spans that touch."""
    found: list[Span] = []
    for start, end, text in spans:
        if found and found[-1][1] == start:
            found[-1] = found[-1][0], end, found[-1][2] + text
        else:
            found.append((start, end, text))
    return found
