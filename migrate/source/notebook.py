"""A Jupyter notebook, seen as one module whose code cells follow each other."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from migrate.model.findings import Place
from migrate.source import lexer
from migrate.source.text import Source, Unreadable

# A comment line that opens each cell in the text. Edits never move or remove it.
CELL_BREAK = "#\ue001"
_MAGIC = re.compile(
    r"(?m)^[ \t]*+(?:(?:[\w, .*]|\([\w, .*]*+\)|\[[^\]=\n]*+\])++=[ \t]*+)?"
    r"(?P<magic>[%!?](?:.*\\\n)*.*|[\w.*%]++\?\??[ \t]*+$)"
)
_PROMPT = re.compile(r"(?m)^[ \t]*+(?:>>>|\.\.\.:?|In \[\d*\]:)(?: |$)")
_FIRST_CODE = re.compile(r"(?m)^([ \t]*+)[^#\s]")
# IPython takes these without their `%` in a cell of one line.
_BARE_MAGIC = re.compile(r"\s*+(?:cat|cd|conda|cp|ls|mkdir|mv|pip|rm|run) ++[^\s=(\[][^\n]*+\s*+")
_PYTHON_CELL_MAGIC = re.compile(r"\s*%%(?:time|capture|prun)\b")
_WRITES_FILE = re.compile(r"\s*%%(?:write)?file\b.*\.py\b.*")
# These run their cell as Python, but apart from the notebook's own names.
_RUNS_APART = re.compile(r"\s*%%(?:timeit|memit|debug|(?:script )?(?:python|pypy)[\d.]*)\b.*")
_FUTURE = re.compile(r"(?m)^from __future__ import +(\([\w\s,]*\)|[\w, ]+)")
_DECODER = json.JSONDecoder()


class Notebook(Source):
    """A notebook as a `Source`, whose text is its code cells with a `CELL_BREAK` line before each."""

    def __init__(self, path: Path, raw: bytes) -> None:
        super().__init__(path, raw)
        for statement in self.tree.body:
            lines = self.lines[statement.lineno : statement.end_lineno]
            if CELL_BREAK in lines:
                cause = "continues a statement of the cell before; join the cells"
                raise self._unreadable(cause, statement.lineno + lines.index(CELL_BREAK) + 2)

    def _decode(self) -> str:
        """Read the notebook's JSON, and return its code cells as one text."""
        try:
            self._json = self.raw.decode()
            cells = json.loads(self._json.removeprefix("\ufeff"))["cells"]
            self._cells = {
                index: "".join(cell["source"])
                for index, cell in enumerate(cells)
                if cell["cell_type"] == "code"
            }
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            cause = f"is not a notebook of format 4 ({problem}); open and save it in Jupyter"
            raise Unreadable(self.path, cause) from None
        for number, cell in self._cells.items():
            if CELL_BREAK in cell:
                raise Unreadable(self.path, f"holds {CELL_BREAK!a}; remove it", cell=number + 1)
        return "".join(f"{CELL_BREAK}\n{cell}{_ending(cell)}" for cell in self._cells.values())

    def _code(self) -> str:
        """Return the text for the parser, without IPython's syntax.

        Set `frozen` and `hidden_words` on the way.
        """
        cells = self.text.split(CELL_BREAK)
        plain = list(map(_without_margin, cells))
        ends = accumulate(len(cell) + len(CELL_BREAK) for cell in cells)
        self.frozen = [
            range(end - len(cell) - len(CELL_BREAK), end - len(CELL_BREAK))
            for cell, bare, end in zip(cells, plain, ends, strict=True)
            if cell != bare
        ]
        code = CELL_BREAK.join(map(_without_magics, plain))
        lines = zip(CELL_BREAK.join(plain).split("\n"), code.split("\n"), strict=True)
        magics = [line for line, parsed in lines if line != parsed]
        self.hidden_words = set(re.findall(r"(?<![\w%!])\w+", "\n".join(magics)))
        return code

    def written_cells(self) -> Iterator[tuple[int, str]]:
        """Yield the number and the code of each cell that `%%writefile` saves as a Python file."""
        return self._cells_under(_WRITES_FILE)

    def cells_run_apart(self) -> Iterator[tuple[int, str]]:
        """Yield the number and the code of each cell with a namespace of its own, as under `%%timeit`."""
        return self._cells_under(_RUNS_APART)

    def _cells_under(self, header: re.Pattern[str]) -> Iterator[tuple[int, str]]:
        """Yield the number and the code of each cell that starts with this magic, with the magic blanked."""
        for number, cell in self._cells.items():
            if magic := header.match(cell):
                yield number + 1, _blanked(magic[0]) + _without_magics(cell[magic.end() :])

    def cell_at(self, line: int) -> tuple[int, int]:
        """Return the number of the cell that holds a line of the text, and the line of that cell's break."""
        breaks = [number for number, text in enumerate(self.lines[:line], 1) if text == CELL_BREAK]
        return list(self._cells)[len(breaks) - 1] + 1, breaks[-1]

    def line_before(self, cell: int) -> int:
        """Return the line of the text that holds a cell's break."""
        breaks = [number for number, line in enumerate(self.lines, 1) if line == CELL_BREAK]
        return breaks[list(self._cells).index(cell - 1)]

    def as_module(self) -> bytes:
        """Return the cells as a Python file, line for line with the text. Magics do nothing there."""
        code = self._code()
        # Each cell may begin with such an import, but a module has them at its top.
        futures = [f"from __future__ import {' '.join(names.split())}" for names in _FUTURE.findall(code)]
        code = _FUTURE.sub(lambda found: "pass" + "\n" * found[0].count("\n"), code)
        first_line = "; ".join([*futures, "display = lambda *values, **options: None"])
        # Python 2 takes the mark for a coding line.
        return (first_line + code.removeprefix(CELL_BREAK)).encode("utf-8-sig", "backslashreplace")

    def _unreadable(self, cause: str, line: int) -> Unreadable:
        """Return the error for a line of the text, placed within its cell."""
        cell, top = self.cell_at(line)
        return Unreadable(self.path, cause, max(line - top, 1), cell)

    def _place(self, start: int, end: int) -> Place:
        """Return the place of a stretch, with its cell, and with lines counted within that cell."""
        place = super()._place(start, end)
        cell, top = self.cell_at(place.line)
        return replace(place, line=place.line - top, end_line=place.end_line - top, cell=cell)

    def _encode(self, saved: str) -> bytes:
        """Return the notebook's bytes with the changed cells spliced in, so that every other byte stays."""
        parts = re.split(CELL_BREAK + r"(?:\r\n|\r|\n)", saved)[1:]
        changed = {
            str(number): re.sub(r"(?:\r\n|\r|\n)\Z", "", part)
            for (number, cell), part in zip(self._cells.items(), parts, strict=True)
            if part != cell + _ending(cell)
        }
        text = self._json
        start, _ = dict(_members(text, text.index("{")))["cells"]
        for number, (cell_start, _) in reversed(list(_members(text, start))):
            if number in changed:
                first, last = dict(_members(text, cell_start))["source"]
                text = text[:first] + _source_json(text[first:last], changed[number]) + text[last:]
        return text.encode()


def _ending(cell: str) -> str:
    """Return the line ending to put after a cell.

    A line feed would merge with the cell's own carriage return.
    """
    return "\r\n" if cell.endswith("\r") else "\n"


def _without_margin(cell: str) -> str:
    """Return a cell without its first line's indentation or without pasted prompts, as IPython runs it."""
    first = _FIRST_CODE.search(cell)
    if not first or cell.lstrip().startswith("%%"):
        return cell
    if _PROMPT.match(cell, first.start()) and not cell.startswith("...", first.end(1)):
        return _PROMPT.sub("", cell)
    return re.sub(f"(?m)^{first[1]}", "", cell) if first[1] else cell


def _without_magics(cell: str) -> str:
    """Return a cell at the same length, with each magic and shell command replaced by harmless Python."""
    is_foreign = cell.lstrip().startswith("%%") and not _PYTHON_CELL_MAGIC.match(cell)
    if is_foreign or _BARE_MAGIC.fullmatch(cell):
        return _blanked(cell)
    pieces, done = [], 0
    for start, end in line_magics(cell):
        first = len(cell[start:end].partition("\n")[0])
        pieces += [cell[done:start], "0" * first, _blanked(cell[start + first : end])]
        done = end
    return "".join(pieces) + cell[done:]


def line_magics(cell: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each magic and shell command among a cell's Python."""
    code, seen, depth = lexer.skeleton(cell), 0, 0
    while match := _MAGIC.search(code, seen):
        start, end = match.span("magic")
        depth += _bracket_balance(code[seen:start])
        if depth > 0 or code.endswith("\\\n", 0, match.start()):  # An operator that starts its line.
            seen = start + 1
        else:
            yield start, end
            seen = end


def _blanked(code: str) -> str:
    """Return the code with each character but line feeds replaced by "#"."""
    return re.sub(r"[^\n]", "#", code)


def _bracket_balance(code: str) -> int:
    """Return how many more brackets the code opens than it closes."""
    return sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))


def _members(text: str, start: int) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the key or index, and the span, of each member of the JSON object or array at `start`."""
    gap = re.compile(r"[\s,:]*")
    position, index = start + 1, 0

    def skip() -> int:
        return position + len(gap.match(text, position)[0])  # type: ignore[index]  # It matches "" too.

    while text[position := skip()] not in "]}":
        key = str(index)
        if text[start] == "{":
            key, position = _DECODER.raw_decode(text, position)
            position = skip()
        first, (_, position) = position, _DECODER.raw_decode(text, position)
        yield key, (first, position)
        index += 1


def _source_json(old: str, code: str) -> str:
    """Return a cell's new code as JSON, laid out as the `old` JSON was."""
    ascii_only = old.isascii()
    if not (layout := re.fullmatch(r"\[(\s*).*?(\s*)\]", old, re.DOTALL)):
        return json.dumps(code, ensure_ascii=ascii_only)
    lines = [json.dumps(line, ensure_ascii=ascii_only) for line in re.findall(r"[^\n]*\n|[^\n]+", code)]
    comma = "," + (layout[1] or " ")
    return f"[{layout[1]}{comma.join(lines)}{layout[2]}]" if lines else "[]"
