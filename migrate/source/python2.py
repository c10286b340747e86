"""Disguises Python 2 as Python 3 of the same length, so that positions in the tree fit the real text.

The disguise is only ever parsed. Edits quote the real text, which therefore stays Python 2.
"""

import re
from collections.abc import Iterator

from migrate.source import lexer

_OLD_NUMBER = re.compile(r"(?<![\w.])(?:0[0-7]+[lL]?|\d+[lL]|0[xX][\da-fA-F]+[lL])(?![\w.])")
_TUPLE_PARAMETER = re.compile(r"[(,]\s*(\([\w\s,()]*?\))(?=\s*[,)=])")


def disguise(text: str) -> tuple[str, dict[int, int]]:
    """Returns the disguise, and the true value of each old-style number by its offset."""
    code = lexer.skeleton(text)
    numbers = {match.start(): _value(match[0]) for match in _OLD_NUMBER.finditer(code)}
    characters = list(text)
    for start, replacement in (
        *_strings(text),
        *_tokens(code),
        *_commas(code),
        *_bare_tuples(code),
        *_tuple_parameters(code),
    ):
        characters[start : start + len(replacement)] = replacement
    return "".join(characters), numbers


def _value(number: str) -> int:
    digits = number.rstrip("lL")
    return int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)


def _strings(text: str) -> Iterator[tuple[int, str]]:
    """Python 3 has no `ur` prefix, rejects some escapes, and will not join bytes to text."""
    for token in lexer.strings(text):
        body = re.sub(r"\\[^\n]", "__", token["body"])
        quote = 3 if body[:3] in ('"""', "'''") else 1
        yield token.start(), body[:quote] + "_" * len(token["prefix"] or "") + body[quote:]


def _tokens(code: str) -> Iterator[tuple[int, str]]:
    # As the first item of a tuple, a builtin's name leaves the rest of the statement to be parsed.
    swaps = {r"(?<![\w.])exec\b(?!\s*\()": "dir,", r"<>": "!=", r"\basync\b": "asynC", r"\bawait\b": "awaiT"}
    if not re.search(r"^from __future__ import[\w\s,()\\]*?print_function", code, re.MULTILINE):
        swaps[r"(?<![\w.])print\b(?![ \t]*(?:\(|>>))"] = "repr,"
    for pattern, replacement in swaps.items():
        for match in re.finditer(pattern, code):
            yield match.start(), replacement
    for match in _OLD_NUMBER.finditer(code):
        yield match.start(), "1" * len(match[0])
    for count, match in enumerate(re.finditer("`", code)):
        yield match.start(), "{}"[count % 2]


def _commas(code: str) -> Iterator[tuple[int, str]]:
    """`except A, e` and `raise A, "text"`."""
    for match in re.finditer(r"\b(?:except|raise)\b", code):
        for position in _outside_brackets(code, match.end()):
            if code[position] == ",":
                yield position, "|"


def _bare_tuples(code: str) -> Iterator[tuple[int, str]]:
    """`[x for x in 1, 2]`"""
    for match in re.finditer(r"\bfor\b[\w\s,()]+?\bin\b", code):
        clause = list(_outside_brackets(code, match.end()))
        if clause and code[clause[-1] + 1 :].startswith("]"):
            # The commas of a further `for` belong to its variables.
            end = match.end() + len(re.split(r"\bfor\b", code[match.end() : clause[-1] + 1])[0])
            yield from ((at, "|") for at in clause if code[at] == "," and at < end)


def _tuple_parameters(code: str) -> Iterator[tuple[int, str]]:
    """`def f((a, b))` and `lambda (a, b): ...` get one parameter in place of the tuple."""
    for match in re.finditer(r"\bdef\s+\w+\s*(?=\()|\blambda\b", code):
        end = max(_outside_brackets(code, match.end()), default=match.end()) + 1
        is_lambda = match[0] == "lambda"
        header = "(" * is_lambda + code[match.end() : end] + ")"
        for found in _TUPLE_PARAMETER.finditer(header):
            if "\n" not in found[1] and found[1].count("(") == found[1].count(")"):
                name = re.sub(r"\W", "_", found[1])
                yield match.end() + found.start(1) - is_lambda, (" " + name[1:])


def _outside_brackets(code: str, start: int) -> Iterator[int]:
    """The positions up to the end of the clause that no bracket encloses."""
    depth = 0
    for position in range(start, len(code)):
        character = code[position]
        depth += (character in "([{") - (character in ")]}")
        ends = character in ":;" or (character == "\n" and code[position - 1] != "\\")
        if depth < 0 or (depth == 0 and ends):
            return
        if depth == 0:
            yield position
