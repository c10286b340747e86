"""Memoization for queries that may recurse into themselves."""

import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Caches the set of results of each query, by key.

    A query that is met again while it is still being computed gives the empty set. Results that depended on
    such an unfinished query are kept only until that query ends.
    """

    def __init__(self) -> None:
        self.answers: dict[Hashable, frozenset[Any]] = {}
        self._provisional: dict[Hashable, tuple[frozenset[Any], int]] = {}
        self._leans_on = sys.maxsize

    def __call__(self, key: Hashable, compute: Callable[[], Iterable[T]]) -> frozenset[T]:
        """Return the cached results for the key, calling `compute` if there are none yet."""
        if key in self.answers:
            return self.answers[key]
        if key in self._provisional:
            answer, leans_on = self._provisional[key]
            self._leans_on = min(self._leans_on, leans_on)
            return answer
        own, outer = len(self._provisional), self._leans_on
        self._provisional[key], self._leans_on = (frozenset(), own), sys.maxsize
        try:
            answer = frozenset(compute())
        except BaseException:
            self._close(own, outer)
            raise
        if self._leans_on >= own:
            self._close(own, outer)
            self.answers[key] = answer
        else:
            self._provisional[key] = answer, self._leans_on
            self._leans_on = min(outer, self._leans_on)
        return answer

    def _close(self, own: int, outer: int) -> None:
        """End the query at position `own`, and drop the provisional results computed under it."""
        while len(self._provisional) > own:
            self._provisional.popitem()
        self._leans_on = outer
