"""Breadth-first search, for any graph: of imports, of links between calls, of values."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(starts: Iterable[T], step: Callable[[T], Iterable[T]]) -> list[T]:
    """Return the start nodes and all nodes that `step` leads to, each once, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for successor in step(node):
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found
