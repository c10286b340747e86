"""Finds the names that a program takes from plain `tensorflow`, to tell which version it was written for."""

import re
from collections.abc import Iterable

_ALIAS = re.compile(rb"(?m)^[ \t]*import (?:[\w. ]+, *)*tensorflow(?: +as +(\w+))?(?![\w.])")
_FROM = re.compile(rb"(?m)^[ \t]*(?:from|import) +tensorflow(?:\.| +import +)(\w+)")


def tensorflow_names(code: Iterable[bytes]) -> list[str]:
    """Return names such as "Session" and "train.batch". What is spelled through `compat` is left out."""
    names: set[bytes] = set()
    for raw in code:
        text = re.sub(rb"#.*", b"", raw.removeprefix(b"\xef\xbb\xbf"))
        names.update(_FROM.findall(text))
        for alias in set(_ALIAS.findall(text)):
            names.update(re.findall(rb"(?<![\w.])%b\.(\w+(?:\.\w+)?)" % (alias or b"tensorflow"), text))
    return sorted(name.decode() for name in names if not name.startswith(b"compat"))
