"""Disguises Python 2 as Python 3 of the same length, so that positions in the tree fit the real text.

The disguise is only ever parsed. Edits quote the real text, which therefore stays Python 2.
"""

import re
from collections.abc import Iterator

from migrate.source import lexer

# Each pattern starts with its own text and only then looks behind, so that `re` can skip ahead to it.
_NUMBER = re.compile(r"[0-9](?<!\w[0-9])(?:[\d.]*+[eE][-+]\d)?[\w.]*")
_OLD_NUMBER = re.compile(r"0[0-7]+[lL]?|(?:[1-9]\d*|0|0[xX][\da-fA-F]+|0[oO][0-7]+|0[bB][01]+)[lL]")
_NEXT_CLAUSE = re.compile(r"\b(?:except|for|raise)\b")
_PUNCTUATION = re.compile(r"[][(){}:]|\blambda\b")


def disguise(text: str) -> tuple[str, dict[int, int]]:
    """Return the code as Python 3 of the same length, and each old-style number's value by offset."""
    code, characters = lexer.skeleton(text), list(text)
    for start, replacement in (*_strings(text), *token_disguises(code, has_print_statement(code))):
        characters[start : start + len(replacement)] = replacement
    return "".join(characters), {number.start(): _value(number[0]) for number in _old_numbers(code)}


def has_print_statement(code: str) -> bool:
    """Whether `print` is a keyword in the Python 2 file."""
    return not re.search(r"from __future__ import[\w\s,()\\]*?print_function", code)


def token_disguises(code: str, with_print: bool) -> Iterator[tuple[int, str]]:
    """Yield an offset and a replacement for all that only Python 2 reads, in code with blanked strings."""
    yield from ((number.start(), "1" * len(number[0])) for number in _old_numbers(code))
    yield from _tokens(code, with_print)
    yield from _commas(code)
    yield from _bare_tuples(code)
    yield from tuple_parameters(code)


def _old_numbers(code: str) -> Iterator[re.Match[str]]:
    return filter(_is_old, _NUMBER.finditer(code))


def _word(word: str) -> str:
    """Return a pattern that matches the word, unless it is an attribute."""
    return rf"{word}\b(?<![\w.]{word})"


def _is_old(number: re.Match[str]) -> bool:
    """Whether a number is an old octal, like `017`, or a long, like `10L`."""
    return bool(_OLD_NUMBER.fullmatch(number[0])) and not number.string.endswith(".", 0, number.start())


def _value(number: str) -> int:
    """Return the value of an old-style integer literal."""
    digits = number.rstrip("lL")
    return int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)


def _strings(text: str) -> Iterator[tuple[int, str]]:
    """Yield an offset and a replacement for each string with a prefix or an escape.

    Python 3 has no `ur` prefix, rejects some escapes, and will not join bytes to text.
    """
    for token in lexer.strings(text):
        if token["prefix"] or "\\" in token["body"]:
            body = re.sub(r"\\[^\n]", "__", token["body"])
            quote = 3 if body[:3] in ('"""', "'''") else 1
            yield token.start(), body[:quote] + "_" * len(token["prefix"] or "") + body[quote:]


def _tokens(code: str, with_print: bool) -> Iterator[tuple[int, str]]:
    """Yield an offset and a replacement for each `print`, `exec`, `<>`, backtick, `async` and `await`."""
    # As the first item of a tuple, a builtin's name leaves the rest of the statement to be parsed.
    swaps = {_word("exec") + r"(?!\s*\()": "dir,", "<>": "!="}
    swaps |= {rf"{word}\b(?<!\w{word})": word.title() for word in ("async", "await")}
    if with_print:
        swaps[_word("print") + r"(?![ \t]*(?:\(|>>))"] = "repr,"
    for pattern, replacement in swaps.items():
        for match in re.finditer(pattern, code):
            yield match.start(), replacement
    for count, match in enumerate(re.finditer("`", code)):
        yield match.start(), "{}"[count % 2]


def _commas(code: str) -> Iterator[tuple[int, str]]:
    """Yield an offset and a replacement for each comma as in `except A, e` and `raise A, "text"`."""
    for match in re.finditer(_word("except") + "|" + _word("raise"), code):
        for position in _outside_brackets(code, match.end()):
            if code[position] == ",":
                yield position, "|"


def _bare_tuples(code: str) -> Iterator[tuple[int, str]]:
    """Yield an offset and a replacement for each comma as in `[x for x in 1, 2]`."""
    for match in re.finditer(_word("for") + r"(?:(?!\bfor\b)[\w\s,()])+?\bin\b", code):
        clause = list(_outside_brackets(code, match.end()))
        if clause and code.startswith(("]", "for"), clause[-1] + 1):
            yield from ((at, "|") for at in clause if code[at] == ",")


def tuple_parameters(code: str) -> Iterator[tuple[int, str]]:
    """Yield an offset and a plain name for each tuple parameter, as in `def f((a, b))`."""
    for match in re.finditer(_word("def") + r"\s+\w+\s*\(|" + _word("lambda"), code):
        depth = start = 0
        for mark in _PUNCTUATION.finditer(code, match.end()):
            start = start if depth else mark.start()
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if depth < 0 or (not depth and mark[0] in (":", "lambda")):
                break
            if not depth and mark[0] == ")" and code[match.end() : start].rstrip()[-1:] in ("", ","):
                first, newline, rest = code[start + 1 : mark.end()].partition("\n")
                yield start, " " + re.sub(r"\W", "_", first) + newline + re.sub(r".", " ", rest)


def _outside_brackets(code: str, start: int) -> Iterator[int]:
    """Yield the positions from `start` to the end of the clause that no bracket encloses."""
    depth = 0
    for position in range(start, len(code)):
        character = code[position]
        depth += (character in "([{") - (character in ")]}")
        ends = character in ":;" or (character == "\n" and code[position - 1] != "\\")
        if depth < 0 or (depth == 0 and (ends or _NEXT_CLAUSE.match(code, position))):
            return
        if depth == 0:
            yield position
