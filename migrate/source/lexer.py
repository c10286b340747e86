"""Finds strings and comments. Unlike `tokenize`, it takes Python 2 and fragments."""

import re
from collections.abc import Iterator

# The lookahead dismisses most positions at once, and nothing inside a string is tried twice.
# An escaped quote is passed over, or an unclosed string would be scanned again from each one in it.
_TOKEN = re.compile(
    r"""(?=[\#"'\\bBfFrRuU])
        (?: \\["']
          | (?P<comment>\#[^\n]*)
          | (?P<prefix>(?<!\w)[bBfFrRuU]{1,2})?
            (?P<body>\"\"\"(?:[^"\\]+|\\.|"(?!""))*+\"\"\" | '''(?:[^'\\]+|\\.|'(?!''))*+'''
                   | "(?:[^"\\\n]+|\\.)*+" | '(?:[^'\\\n]+|\\.)*+'))""",
    re.DOTALL | re.VERBOSE,
)


def strings(text: str) -> Iterator[re.Match[str]]:
    """Yield a match for each string literal, with the groups "prefix" and "body"."""
    return (token for token in _TOKEN.finditer(text) if token["body"])


def comments(text: str) -> Iterator[re.Match[str]]:
    """Yield a match for each comment."""
    return (token for token in _TOKEN.finditer(text) if token["comment"])


def skeleton(text: str) -> str:
    """Return the text at the same length, with comments blank and each string a run of double quotes."""
    return _TOKEN.sub(_blank, text)


def _blank(token: re.Match[str]) -> str:
    """Return what stands for a string or a comment in the skeleton."""
    return ('"' if token["body"] else " ") * len(token[0]) if token.lastgroup else token[0]
