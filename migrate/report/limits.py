"""Cuts output down to what its consumer takes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence


def clipped(text: str, most: int) -> str:
    """Return a text cut to at most `most` characters, ending in " [cut]" if it was longer."""
    mark = " [cut]"
    return text if len(text) <= most else text[: most - len(mark)] + mark


def first_few(items: Sequence[str], most: int, separator: str, rest: str) -> str:
    """Join up to `most` items. If there are more, append `rest`, formatted with how many are left out."""
    text = separator.join(items[:most])
    return text + rest.format(len(items) - most) if len(items) > most else text


def fitted(render: Callable[[int], str], count: int, fits: Callable[[str], bool]) -> str:
    """Return `render(n)` for the largest n, up to `count`, whose text fits.

    `render` shows the first n items, and says if that is not all.
    """
    if fits(whole := render(count)):
        return whole
    too_many = bisect_left(range(count), True, key=lambda n: not fits(render(n)))
    return render(max(0, too_many - 1))
