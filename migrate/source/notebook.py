"""A Jupyter notebook, seen as one module whose code cells follow each other."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from migrate.model.findings import Place
from migrate.source import lexer
from migrate.source.text import Source, Unreadable

# A comment line that opens each cell in the text. Edits never move or remove it.
CELL_BREAK = "#\ue001"
_MAGIC = re.compile(r"(?m)^[ \t]*(?:[\w, ]+=[ \t]*)?(?P<magic>[%!?].*|[\w.]+\?\??$)")
_PYTHON_CELL_MAGIC = re.compile(r"\s*%%(?:time|capture|prun)\b")
_DECODER = json.JSONDecoder()


class Notebook(Source):
    def _decode(self) -> str:
        try:
            self._json = self.raw.decode()
            cells = json.loads(self.raw)["cells"]
            self._cells = {n: "".join(c["source"]) for n, c in enumerate(cells) if c["cell_type"] == "code"}
        except (ValueError, KeyError, TypeError) as error:
            raise Unreadable(self.path, f"is not a notebook of format 4: {error}") from None
        return "".join(f"{CELL_BREAK}\n{cell}\n" for cell in self._cells.values())

    def _code(self) -> str:
        code = CELL_BREAK.join(map(_without_magics, self.text.split(CELL_BREAK)))
        magics = [line for line, parsed in zip(self.lines, code.split("\n"), strict=True) if line != parsed]
        self.hidden_words = set(re.findall(r"(?<![\w%!])\w+", "\n".join(magics)))
        return code

    def place(self, node: ast.expr | ast.stmt | ast.arg) -> Place:
        place = super().place(node)
        breaks = [n for n, line in enumerate(self.lines[: place.line], 1) if line == CELL_BREAK]
        cell = list(self._cells)[len(breaks) - 1] + 1
        return replace(place, line=place.line - breaks[-1], end_line=place.end_line - breaks[-1], cell=cell)

    def _encode(self, saved: str) -> bytes:
        """Splices the changed cells into the file, so that every other byte stays."""
        cells = dict(zip(self._cells, re.split(CELL_BREAK + r"\r?\n", saved)[1:], strict=True))
        text = self._json
        start, _ = dict(_members(text, text.index("{")))["cells"]
        for number, (cell_start, _) in reversed(list(_members(text, start))):
            code = re.sub(r"\r?\n\Z", "", cells.get(int(number), ""))
            if code != self._cells.get(int(number), ""):
                first, last = dict(_members(text, cell_start))["source"]
                text = text[:first] + _like(text[first:last], code) + text[last:]
        return text.encode()


def _without_magics(cell: str) -> str:
    if cell.lstrip().startswith("%%") and not _PYTHON_CELL_MAGIC.match(cell):
        return re.sub(r"[^\n]", "#", cell)
    code = lexer.skeleton(cell)
    for match in _MAGIC.finditer(code):
        start, end = match.span("magic")
        before = code[: match.start()]
        continued = before.endswith("\\\n") or sum(map(before.count, "([{")) > sum(map(before.count, ")]}"))
        if not continued:
            cell = cell[:start] + "1" * (end - start) + cell[end:]
    return cell


def _members(text: str, start: int) -> Iterator[tuple[str, tuple[int, int]]]:
    """The key or index, and the span, of each member of the JSON object or array at `start`."""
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


def _like(old: str, code: str) -> str:
    """A cell's source in JSON, laid out as the old one was."""
    ascii_only = old.isascii()
    if not (layout := re.fullmatch(r"\[(\s*).*?(\s*)\]", old, re.DOTALL)):
        return json.dumps(code, ensure_ascii=ascii_only)
    lines = [json.dumps(line, ensure_ascii=ascii_only) for line in re.findall(r"[^\n]*\n|[^\n]+", code)]
    comma = "," + (layout[1] or " ")
    return f"[{layout[1]}{comma.join(lines)}{layout[2]}]" if lines else "[]"
