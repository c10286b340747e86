"""One source file: its text, its tree, and the way back to its bytes."""

import ast
import bisect
import re
import sys
import tokenize
import warnings
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from migrate.model.edits import Edit
from migrate.model.findings import Note, Place
from migrate.source import lexer, limits, python2
from migrate.source.line_map import original_lines

_NEWLINE = re.compile(r"\r\n|\r|\n")
# libcst's parser can overflow its stack on a huge expression.
_LONGEST_LINE = 1000
_NEWER_SYNTAX = re.compile(
    r"""\b(?i:[ft]r?|r[ft])["']|^\s*(?:type\s+\w|(?:async\s+)?(?:def|class)\s+\w+\s*\[)"""
)


class Unreadable(Exception):
    """A file cannot be read, decoded or parsed. `note` has the place and the cause."""

    def __init__(self, path: Path, cause: str, line: int = 1, cell: int | None = None) -> None:
        super().__init__(cause)
        self.note = Note(Place(path, line, cell=cell), cause)


class Source:
    """A parsed Python 2 or 3 file, which maps nodes to offsets, and edits back to bytes.

    `text` always ends its lines with a line feed; `apply` restores what the file really has.
    """

    def __init__(self, path: Path, raw: bytes) -> None:
        self.path = path
        self.raw = raw
        self._saved = self._decode()
        if len(self._saved) > limits.CODE_CHARACTERS:
            cause = f"has more than {limits.CODE_CHARACTERS:,} characters of code; split it"
            raise Unreadable(path, cause)
        self.text = self._saved.replace("\r\n", "\n").replace("\r", "\n")
        self.lines = self.text.split("\n")
        self.line_starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.is_python2 = False
        # Words of code that the parser was not shown.
        self.hidden_words: set[str] = set()
        # Stretches of the text that are read, but must not be edited.
        self.frozen: list[range] = []
        self._parsed_lines = self.lines
        # For a refactored copy of a file: the user's own, and for each line its index there.
        self._original: tuple[Source, list[int]] | None = None
        self.tree = self._parse(self._code())
        if excess := limits.first_excess(self.tree, self.text, self.line_starts):
            raise self._unreadable(*excess)

    def _unreadable(self, cause: str, line: int) -> Unreadable:
        return Unreadable(self.path, cause, line)

    def _decode(self) -> str:
        """Return the file's text, with its own line endings.

        Raise `Unreadable` unless it encodes back the same.
        """
        lines = iter(self.raw.splitlines(keepends=True))
        try:
            self._encoding = tokenize.detect_encoding(lines.__next__)[0]
            saved = self.raw.decode(self._encoding)
            # Some encodings, such as cp932, have two spellings of one character.
            is_faithful = self._encode(saved) == self.raw
        except (SyntaxError, UnicodeError, LookupError) as error:
            advice = "save it as UTF-8, or give it a coding line"
            raise Unreadable(self.path, f"cannot be decoded ({error}); {advice}") from None
        if not is_faithful:
            cause = f"would not be written back byte for byte in {self._encoding}; save it as UTF-8"
            raise Unreadable(self.path, cause)
        return saved

    def _encode(self, saved: str) -> bytes:
        return saved.encode(self._encoding)

    def _code(self) -> str:
        """Return the text to give to the parser, which matches `text` line for line."""
        return self.text

    def _parse(self, code: str) -> ast.Module:
        """Parse the code as Python 3, or else as Python 2. Raise `Unreadable` if it is neither."""
        self._parsed_lines = self.lines if code is self.text else code.split("\n")
        errors = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Old escapes such as "\d" are not our business.
            for parse in (ast.parse, self._parse_python2):
                try:
                    return parse(code)
                except SyntaxError as error:
                    errors.append(error)
                    if "too many" in error.msg:  # Brackets or blocks, in either language.
                        break
                except (RecursionError, MemoryError):
                    raise Unreadable(self.path, limits.TOO_DEEP) from None
                except ValueError as error:
                    raise Unreadable(self.path, f"cannot be parsed: {error}") from None
        # The attempt that got further is the one in the file's language.
        last = max(reversed(errors), key=lambda error: error.lineno or 1)
        if _is_newer_python(code, errors[0]):
            version = "{}.{}".format(*sys.version_info)
            cause = f"has syntax that Python {version} cannot read; install this tool with a newer Python"
            raise self._unreadable(cause, errors[0].lineno or 1)
        raise self._unreadable(f"is neither Python 3 nor Python 2: {last.msg}", last.lineno or 1)

    def _parse_python2(self, code: str) -> ast.Module:
        """Parse Python 2 through its disguise, and give old-style numbers their true values."""
        disguised, numbers = python2.disguise(code)
        # Python 2 lets a tab stand for up to eight spaces.
        if "\t" in disguised:
            disguised = re.sub(r"(?m)^ *+\t[ \t]*", lambda indent: indent[0].expandtabs(), disguised)
        self._parsed_lines = disguised.split("\n")
        tree = ast.parse(disguised)
        self.is_python2 = True
        for node in ast.walk(tree) if numbers else ():
            if isinstance(node, ast.Constant) and self.start(node) in numbers:
                node.value = numbers[self.start(node)]
        return tree

    def _offset(self, line: int, column: int) -> int:
        """Return the offset in `text` of a line and a column of the parser."""
        parsed = self._parsed_lines[line - 1]
        if not parsed.isascii():  # The parser counts bytes.
            column = len(parsed.encode()[:column].decode())
        return self.line_starts[line - 1] + column - (len(parsed) - len(self.lines[line - 1]))

    def start(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> int:
        """Return the offset in `text` at which a node starts, with its decorators."""
        if decorators := getattr(node, "decorator_list", None):
            return self.text.rindex("@", 0, self.start(decorators[0]))
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> int:
        """Return the offset in `text` just after a node."""
        return self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def line_of(self, offset: int) -> int:
        """Return the index in `lines` of the line that holds an offset."""
        return bisect.bisect_right(self.line_starts, offset) - 1

    def indent(self, statement: ast.stmt) -> str:
        """Return the white space at the start of a statement's first line."""
        line = self.lines[self.line_of(self.start(statement))]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def place(self, node: ast.expr | ast.stmt | ast.arg) -> Place:
        """Return a node's file, lines and columns in the user's own code, counted from 1."""
        source, start = self._in_original(self.start(node))
        return source._place(start, max(start, self._in_original(self.end(node))[1]))

    def line_at(self, node: ast.expr | ast.stmt | ast.arg) -> str:
        """Return the line of the user's own code on which a node starts."""
        source, start = self._in_original(self.start(node))
        return source.lines[source.line_of(start)]

    def take_places_from(self, original: "Source") -> None:
        """Give the places of the file that this one is an edited copy of."""
        self._original = original, original_lines(original.lines, self.lines)

    def _in_original(self, offset: int) -> tuple["Source", int]:
        """Return the user's own file, and the offset there that corresponds to this one."""
        if not self._original:
            return self, offset
        (original, lines), line = self._original, self.line_of(offset)
        old, new = original.lines[lines[line]], self.lines[line]
        shift = (len(old) - len(old.lstrip())) - (len(new) - len(new.lstrip()))
        column = min(max(offset - self.line_starts[line] + shift, 0), len(old))
        return original, original.line_starts[lines[line]] + column

    def _place(self, start: int, end: int) -> Place:
        """Return the place of a stretch of `text`."""
        first, last = self.line_of(start), self.line_of(end)
        columns = start - self.line_starts[first] + 1, end - self.line_starts[last] + 1
        return Place(self.path, first + 1, columns[0], last + 1, columns[1])

    @cached_property
    def skeleton(self) -> str:
        """Return the text at the same length, with comments blank and each string a run of double quotes."""
        return lexer.skeleton(self.text)

    @cached_property
    def _layout(self) -> tuple[str, list[int]]:
        """Return the commonest line ending, and where each line starts in the saved text."""
        if "\r" not in self._saved:
            return "\n", self.line_starts
        found = list(_NEWLINE.finditer(self._saved))
        endings = [ending[0] for ending in found]
        return max(sorted(set(endings)), key=endings.count), [0, *(ending.end() for ending in found)]

    def apply(self, edits: Iterable[Edit]) -> bytes:
        """Return the file's bytes after the edits. Insertions at one place keep the order given."""
        newline, saved_starts = self._layout

        def in_saved(offset: int) -> int:
            line = self.line_of(offset)
            return saved_starts[line] + offset - self.line_starts[line]

        pieces, done = [], 0
        for edit in sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end)):
            pieces += [self._saved[done : in_saved(edit.start)], edit.text.replace("\n", newline)]
            done = in_saved(edit.end)
        return self._encode("".join(pieces) + self._saved[done:])


def _is_newer_python(code: str, error: SyntaxError) -> bool:
    """Whether code that this Python rejects is valid in a newer one.

    libcst has a grammar of its own. It is slow, so it is asked only where the line gives cause.
    """
    line = "".join(code.split("\n")[(error.lineno or 1) - 1 :][:1])
    if "f-string" not in error.msg and not _NEWER_SYNTAX.search(line):
        return False
    if "too many" in error.msg or max(map(len, code.split("\n"))) > _LONGEST_LINE:
        return False
    import libcst

    try:
        libcst.parse_module(code)
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError):
        return False
    return True
