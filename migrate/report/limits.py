"""Cuts output down to what its consumer takes."""

from bisect import bisect_left
from collections.abc import Callable


def clipped(text: str, most: int) -> str:
    mark = " [cut]"
    return text if len(text) <= most else text[: most - len(mark)] + mark


def fitted(render: Callable[[int], str], count: int, fits: Callable[[str], bool]) -> str:
    """`render` shows the first n of `count` items, and says if that is not all. Takes the most that fit."""
    if fits(whole := render(count)):
        return whole
    too_many = bisect_left(range(count), True, key=lambda n: not fits(render(n)))
    return render(max(0, too_many - 1))
