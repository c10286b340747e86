"""Remembers answers to questions that may lead back to themselves."""

import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """A question met again while it is open adds nothing. Answers that leaned on that are not kept."""

    def __init__(self) -> None:
        self.answers: dict[Hashable, frozenset[Any]] = {}
        self._provisional: dict[Hashable, tuple[frozenset[Any], int]] = {}
        self._leans_on = sys.maxsize

    def __call__(self, key: Hashable, compute: Callable[[], Iterable[T]]) -> frozenset[T]:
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
        while len(self._provisional) > own:
            self._provisional.popitem()
        self._leans_on = outer
