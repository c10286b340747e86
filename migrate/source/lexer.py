"""Finds strings and comments. Unlike `tokenize`, it takes Python 2 and fragments."""

import re
from collections.abc import Iterator

# The lookahead dismisses most positions at once, and nothing inside a string is tried twice.
_TOKEN = re.compile(
    r"""(?=[\#"'bBfFrRuU])
        (?: (?P<comment>\#[^\n]*)
          | (?P<prefix>(?<!\w)[bBfFrRuU]{1,2})?
            (?P<body>\"\"\"(?:[^"\\]+|\\.|"(?!""))*+\"\"\" | '''(?:[^'\\]+|\\.|'(?!''))*+'''
                   | "(?:[^"\\\n]+|\\.)*+" | '(?:[^'\\\n]+|\\.)*+'))""",
    re.DOTALL | re.VERBOSE,
)


def strings(text: str) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text) if token["body"])


def comments(text: str) -> Iterator[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text) if token["comment"])


def skeleton(text: str) -> str:
    """The text at the same length, with comments blank and each string a run of double quotes."""
    return _TOKEN.sub(lambda token: ('"' if token["body"] else " ") * len(token[0]), text)
