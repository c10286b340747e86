"""The one walk over a graph: of imports, of links between calls, of values."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(starts: Iterable[T], step: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that steps lead to, each once, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for each in step(node):
            if each not in seen:
                seen.add(each)
                found.append(each)
    return found
