"""Hides Python 2 syntax and notebook magics from libcst, which reads neither, and brings them back."""

from collections.abc import Iterator

from migrate.source import lexer, notebook, python2
from migrate.source.text import Source

# A placeholder is a name. These let it stand where the parser's disguise has a keyword or an operator.
_TEMPLATES = {"repr,": "{},", "dir,": "{},", "!=": "|{}|", "|": "|{}|", "{": "{{{},", "}": ",{}}}"}


class Mask:
    """The placeholders in code of one file. They survive any move, since each is unique."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._hidden: dict[str, str] = {}

    def hide(self, code: str) -> str:
        """Return the code as plain Python 3."""
        if isinstance(self._source, notebook.Notebook):
            code = self._replaced(code, [(start, end, "{}") for start, end in notebook.line_magics(code)])
        if self._source.is_python2:
            code = self._replaced(code, sorted(self._python2_tokens(code)))
        return code

    def restore(self, code: str) -> str:
        """Return the code with its own text in place of each placeholder."""
        for placeholder, text in reversed(self._hidden.items()):
            code = code.replace(placeholder, text)
        return code

    def _python2_tokens(self, code: str) -> Iterator[tuple[int, int, str]]:
        for string in lexer.strings(code):
            if string["prefix"]:
                yield string.start(), string.end(), '"{}"'
        has_print_statement = python2.has_print_statement(self._source.skeleton)
        for start, disguise in python2.token_disguises(lexer.skeleton(code), has_print_statement):
            yield start, start + len(disguise), _TEMPLATES.get(disguise, "{}")

    def _replaced(self, code: str, spans: list[tuple[int, int, str]]) -> str:
        pieces, done = [], 0
        for start, end, template in spans:
            if start >= done:
                placeholder = template.format(f"\u02ad{len(self._hidden)}\u02ad")
                self._hidden[placeholder] = code[start:end]
                pieces += [code[done:start], placeholder]
                done = end
        return "".join(pieces) + code[done:]
