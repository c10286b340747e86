"""Collects the changes to one file and turns them into edits.

Code is handled as lists of lines that are indented relative to their statement. A line break inside a
string is held as another character meanwhile, so that indenting never changes a string.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from migrate.model.declined import Declined
from migrate.model.edits import Edit
from migrate.semantic import tree
from migrate.source import lexer
from migrate.source.notebook import CELL_BREAK
from migrate.source.text import Source

Lines = list[str]
IN_STRING = "\ue000"
Span = tuple[int, int, str]
# A shebang, a coding line, a notebook's break between cells.
_IS_FOR_TOOLS = re.compile(rf"#!|#.*coding[:=]|{re.escape(CELL_BREAK)}|#\s*(%%|In\s?\[)")


class Comment(NamedTuple):
    start: int
    end: int
    text: str


class Draft:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._text, self.unit, self.width = _layout(source)
        self._replaced: dict[tuple[int, int], tuple[str, ast.stmt]] = {}
        self._above: dict[ast.stmt, Lines] = defaultdict(list)
        self._before: dict[ast.stmt, list[Lines]] = defaultdict(list)
        self._after: dict[ast.stmt, Lines] = defaultdict(list)
        self.added_imports: set[str] = set()
        # True where the statement's comments went along with it.
        self._removed: dict[ast.stmt, bool] = {}
        # What the comment at each offset has become. Empty if it is gone from there.
        self._comments: dict[int, str] = {}

    @property
    def hang(self) -> str:
        """The indentation of a continued line."""
        return "\t" if self.unit == "\t" else "    "

    def replace(self, node: ast.expr | ast.arg | ast.keyword, text: str) -> None:
        self.replace_span(self.source.start(node), self.source.end(node), text, tree.statement_of(node))

    def replace_span(self, start: int, end: int, text: str, statement: ast.stmt) -> None:
        self._replaced[start, end] = text.replace("\n", "\n" + self.source.indent(statement)), statement

    def text(self, node: ast.expr | ast.stmt) -> str:
        """The node as it now reads."""
        return self.span(self.source.start(node), self.source.end(node), tree.statement_of(node))

    def span(self, start: int, end: int, statement: ast.stmt) -> str:
        first, *rest = self._render(start, end).split("\n")
        return "\n".join([first, *(self._dedent(line, self.source.indent(statement)) for line in rest)])

    def above(self, statement: ast.stmt, lines: Lines) -> None:
        """Inserts above the statement's comments."""
        self._above[_head(statement)] += lines

    def before(self, statement: ast.stmt, lines: Lines) -> None:
        self.reserve(statement).extend(lines)

    def reserve(self, statement: ast.stmt) -> Lines:
        """A place before the statement, for lines that are not known yet."""
        lines: Lines = []
        self._before[_head(statement)].append(lines)
        return lines

    def _lines_before(self, statement: ast.stmt) -> Lines:
        return [line for lines in self._before.get(statement, ()) for line in lines]

    def after(self, statement: ast.stmt, lines: Lines) -> None:
        self._after[_head(statement)] += lines

    def drop(self, statement: ast.stmt) -> None:
        self._removed.setdefault(statement, False)

    def is_removed(self, statement: ast.stmt) -> bool:
        return statement in self._removed

    def is_dropped(self, statement: ast.stmt) -> bool:
        """Removed, and not moved elsewhere."""
        return self._removed.get(statement) is False

    def comments_above(self, statement: ast.stmt, blanks: bool = False) -> list[Comment]:
        """With `blanks`, also those that blank lines part from it."""
        if not self._stands_alone(statement):
            return []
        found = self._comments_in(self._trivia_start(statement, blanks), self._line_start(statement))
        return [each for each in found if not _IS_FOR_TOOLS.match(each.text)]

    def comments_on(self, statement: ast.stmt) -> list[Comment]:
        """On the statement's own lines. Those of a block are not its own."""
        if hasattr(statement, "body") or not self._stands_alone(statement):
            return []
        return self._comments_in(self._line_start(statement), self._line_end(statement))

    def _comments_in(self, start: int, end: int) -> list[Comment]:
        found = [(start + each.start(), each[0]) for each in lexer.comments(self._text[start:end])]
        now = [Comment(at, at + len(text), self._comments.get(at, text)) for at, text in found]
        return [each for each in now if each.text]

    def reword(self, comment: Comment, text: str, statement: ast.stmt) -> None:
        """Without a text the comment goes, and so does its line if nothing else is on it."""
        self._comments[comment.start] = text
        start, end = comment.start, comment.end
        self._replaced.pop((start, end), None)
        if not text:
            line = self.source.line_starts[self.source.line_of(start)]
            start = line + len(self._text[line:start].rstrip(" \t"))
            end = min(end + (start == line), len(self._text))
        self._replaced[start, end] = text, statement

    def take_comments(self, statement: ast.stmt, own: Sequence[Comment] | None = None) -> Lines:
        """Removes those above the statement and on it, or its `own` among the latter, and returns them."""
        found = [*self.comments_above(statement), *(self.comments_on(statement) if own is None else own)]
        for each in found:
            self.reword(each, "", statement)
        return [each.text.rstrip() for each in found]

    def take_between(self, before: ast.expr | ast.stmt, statement: ast.stmt) -> Lines:
        """Removes the comments on the lines between the two, and returns them."""
        found = self._comments_in(
            self.source.line_starts[before.end_lineno or 0], self._line_start(statement)
        )
        for each in found:
            self.reword(each, "", statement)
        return [each.text.rstrip() for each in found]

    def take(self, statement: ast.stmt) -> Lines:
        """Removes the statement with its comments, and returns it."""
        if statement in self._removed:
            reason = "this statement is part of two pipelines"
            raise Declined(statement, reason, "Give each pipeline a copy of it, then run fix again.")
        self._removed[statement] = True
        if not self._stands_alone(statement):
            return self.text(statement).split("\n")
        text = self._render(self._trivia_start(statement), self._line_end(statement)).removesuffix("\n")
        return [self._dedent(line, self.source.indent(statement)) for line in text.split("\n")]

    def _render(self, start: int, end: int) -> str:
        pieces, done = [], start
        for (first, last), (text, _) in sorted(
            self._replaced.items(), key=lambda each: (each[0][0], -each[0][1])
        ):
            if done <= first and last <= end:
                pieces += [self._text[done:first], text]
                done = last
        return "".join(pieces) + self._text[done:end]

    def _dedent(self, line: str, base: str) -> str:
        code = line.lstrip(" \t")
        indent = line[: len(line) - len(code)]
        # Python 2 lets tabs and spaces mix, so only the width counts there.
        mixed = self.source.is_python2 and " " in base + self.unit and "\t" in indent[len(base) :]
        if indent.startswith(base) and not mixed:
            return line[len(base) :] if code else ""
        return indent.expandtabs()[len(base.expandtabs()) :] + code if code else ""

    def _line_start(self, statement: ast.stmt) -> int:
        return self.source.line_starts[self.source.line_of(self.source.start(statement))]

    def _line_end(self, statement: ast.stmt) -> int:
        line = self.source.line_of(self.source.end(statement))
        return min(self.source.line_starts[line + 1], len(self._text))

    def _trivia_start(self, statement: ast.stmt, blanks: bool = True) -> int:
        source = self.source
        line = source.line_of(source.start(statement))
        while line and not source.skeleton[source.line_starts[line - 1] : source.line_starts[line]].strip():
            if source.lines[line - 1] == CELL_BREAK or not (blanks or source.lines[line - 1].strip()):
                break
            line -= 1
        return source.line_starts[line]

    def _stands_alone(self, statement: ast.stmt) -> bool:
        code, start = self.source.skeleton, self.source.start(statement)
        rest = code[self.source.end(statement) : self._line_end(statement)]
        return not code[self._line_start(statement) : start].strip() and not rest.strip().strip(";")

    def edits(self) -> list[Edit]:
        self._close_empty_blocks()
        touched = {*self._above, *self._before, *self._after, *self._removed}
        spans: list[tuple[Span, ast.stmt]] = []
        for row in dict.fromkeys(self._row(each) for each in sorted(touched, key=_innermost_first)):
            found = self._own_lines(row[0]) if self._stands_alone(row[0]) else [self._shared_line(row)]
            spans += [(span, row[0]) for span in found]
        spans += [((start, end, text), owner) for (start, end), (text, owner) in self._replaced.items()]
        outer = [each for each in spans if not any(_covers(other, each[0]) for other, _ in spans)]
        ordered = sorted(
            [*self._lost_comments(outer), *(span for span, _ in outer)], key=lambda span: span[:2]
        )
        path = self.source.path
        return [
            Edit(path, a, b, text.replace(IN_STRING, "\n"))
            for a, b, text in map(self._tidy, _joined(ordered))
        ]

    def _close_empty_blocks(self) -> None:
        for statement in (pending := sorted(self._removed, key=_innermost_first)):
            block, owner = tree.block_of(statement), tree.parent(statement)
            inserted = any(self._above.get(e) or self._lines_before(e) or self._after.get(e) for e in block)
            if inserted or not all(each in self._removed for each in block) or isinstance(owner, ast.Module):
                continue
            is_scope = isinstance(owner, ast.With) and not any(item.optional_vars for item in owner.items)
            if isinstance(owner, ast.With | ast.For) and (is_scope or isinstance(owner, ast.For)):
                self.drop(owner)
                pending.append(owner)
            elif isinstance(owner, ast.Try) and block is owner.finalbody and owner.handlers:
                start = self.source.skeleton.rindex("finally", 0, self.source.start(block[0]))
                start = self.source.line_starts[self.source.line_of(start)]
                self._replaced[start, self._line_end(block[-1])] = "", owner
            else:
                self._before[block[-1]].append(["pass"])

    def _row(self, statement: ast.stmt) -> tuple[ast.stmt, ...]:
        """The statements that share a line through semicolons."""
        block = tree.block_of(statement)
        first = last = block.index(statement)
        while first and block[first - 1].end_lineno == block[first].lineno:
            first -= 1
        while last + 1 < len(block) and block[last].end_lineno == block[last + 1].lineno:
            last += 1
        return tuple(block[first : last + 1])

    def _own_lines(self, statement: ast.stmt) -> Iterator[Span]:
        start, end, indent = (
            self._line_start(statement),
            self._line_end(statement),
            self.source.indent(statement),
        )
        moved = self._removed.get(statement, False)
        top = self._trivia_start(statement, blanks=moved)
        for at, lines in (
            (top, self._above[statement]),
            (top if moved else start, self._lines_before(statement)),
        ):
            if lines:
                gap = (
                    "\n"
                    if moved and not self._text[top:start].partition("\n")[0].strip() and top < start
                    else ""
                )
                yield at, at, gap + _indented(lines, indent)
        if statement in self._removed:
            yield top if moved else start, end, ""
        if lines := self._after[statement]:
            yield end, end, "\n" * (not self._text[:end].endswith("\n")) + _indented(lines, indent)

    def _shared_line(self, row: tuple[ast.stmt, ...]) -> Span:
        """Gives each statement of the row a line of its own."""
        lines: Lines = []
        for each in row:
            own = [] if each in self._removed else self.text(each).split("\n")
            lines += [*self._above[each], *self._lines_before(each), *own, *self._after[each]]
        start, end, indent = self.source.start(row[0]), self.source.end(row[-1]), self.source.indent(row[0])
        lead = self._text[self._line_start(row[0]) : start]
        if lead.strip():  # The row follows the colon of its `if` or `for`.
            body = _indented(lines, indent + self.unit)
            return start - (len(lead) - len(lead.rstrip())), end, "\n" + body.rstrip("\n")
        if not any(lines):
            return self._line_start(row[0]), self._line_end(row[-1]), ""
        return start, end, _indented(lines, indent).strip()

    def _lost_comments(self, spans: list[tuple[Span, ast.stmt]]) -> Iterator[Span]:
        """A comment that no edit carries along goes on a line of its own, above its statement."""
        written = Counter(c[0].rstrip() for (_, _, text), _ in spans for c in lexer.comments(text))
        for (start, end, _), statement in spans:
            lost = []
            for comment in (each.text.rstrip() for each in self._comments_in(start, end)):
                written[comment] -= 1
                lost += [comment] * (written[comment] < 0)
            if lost:
                line = self.source.line_starts[self.source.line_of(start)]
                at = start if line == start else self._line_start(self._row(statement)[0])
                text = _indented(lost, self.source.indent(statement))
                yield at, at, re.sub(rf"(?m)^[ \t]+(?={CELL_BREAK})", "", text)

    def _tidy(self, span: Span) -> Span:
        """Keeps blank lines from piling up where lines were added or removed."""
        start, end, text = span
        if (start and self._text[start - 1] != "\n") or (text and not text.endswith("\n")):
            return span
        text = re.sub(r"\n{3,}", "\n\n", text)
        above = self.source.skeleton[:start].removesuffix("\n").rpartition("\n")[2]
        written_above = self._text[:start].removesuffix("\n").rpartition("\n")[2].strip()
        below, newline, _ = self._text[end:].partition("\n")
        opens = above.rstrip().endswith(":") or written_above in ("", CELL_BREAK)
        text = text.lstrip("\n") if opens else text
        if not below.strip() or below == CELL_BREAK:
            if text.strip():
                text = text.rstrip("\n") + "\n"
            elif opens and newline and not below.strip():
                end += len(below) + 1
            else:
                text = ""
        return start, end, self._spaced(start, text)

    def _spaced(self, start: int, text: str) -> str:
        """A new function of the module gets two blank lines on each side, if the file has that habit."""
        if not re.search(r"(?m)^def ", text) or re.search(r"\S\n\n?def ", self.source.skeleton):
            return text
        text = re.sub(r"(?<=[^\n])\n\n(?=def |@)", "\n\n\n", text)
        text = re.sub(r"(?m)^(def .*\n(?:\n?[ \t].*\n)+)\n(?=\S|\Z)", r"\1\n\n", text)
        blanks = len(self._text[:start]) - len(self._text[:start].rstrip("\n")) - 1
        if start and re.match(r"\n*(def |@)", text) and (blanks or text[0] == "\n"):
            text = "\n" * (2 - blanks) + text.lstrip("\n")
        return text


@lru_cache(maxsize=8)
def _layout(source: Source) -> tuple[str, str, int]:
    """The text with its strings' line breaks disguised, its step of indentation, and its width."""
    characters = list(source.text)
    for token in lexer.strings(source.text):
        characters[token.start() : token.end()] = token[0].replace("\n", IN_STRING)
    blocks = [
        e for e in tree.statements(source.tree) if isinstance(e, tree.Function | ast.With | ast.For | ast.If)
    ]
    steps = (source.indent(each.body[0])[len(source.indent(each)) :] for each in blocks)
    unit = next((step for step, _ in Counter(filter(None, steps)).most_common(1)), "    ")
    is_narrow = sum(len(line) > 80 for line in source.lines) * 50 <= len(source.lines)
    return "".join(characters), unit, 79 if is_narrow else 100


def _head(statement: ast.stmt) -> ast.stmt:
    """Nothing can stand before an `elif`, so its `if` stands in."""
    while tree.is_elif(statement):
        statement = tree.statement_of(tree.parent(statement))
    return statement


def _innermost_first(statement: ast.stmt) -> tuple[tuple[int, int], int]:
    return tree.end(statement), -statement.col_offset


def _indented(lines: Lines, indent: str) -> str:
    return "".join(f"{indent}{line}\n" if line else "\n" for each in lines for line in each.split("\n"))


def _covers(outer: Span, inner: Span) -> bool:
    if inner[0] == inner[1]:
        return outer[0] < inner[0] < outer[1]
    return outer[0] <= inner[0] and inner[1] <= outer[1] and outer[:2] != inner[:2]


def _joined(spans: list[Span]) -> list[Span]:
    found: list[Span] = []
    for start, end, text in spans:
        if found and found[-1][1] == start:
            found[-1] = found[-1][0], end, found[-1][2] + text
        else:
            found.append((start, end, text))
    return found
