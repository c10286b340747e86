"""Compares two versions of a text, line by line."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeVar

Line = TypeVar("Line", str, bytes)
# As in `difflib`: "equal", "replace", "delete" or "insert", then a range of old lines and one of new lines.
Opcode = tuple[str, int, int, int, int]


def replacements(
    old: Sequence[Line], new: Sequence[Line], coarse: bool = False
) -> Iterator[tuple[int, int, Sequence[Line]]]:
    """Yield the start and end of each run of old lines that changes, and the new lines that replace it.

    `coarse` is faster on long files, since it starts no match at a frequent line, such as a blank one.
    """
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new, coarse).get_opcodes():
        if tag != "equal":
            yield start, end, new[new_start:new_end]


def hunks(old: Sequence[Line], new: Sequence[Line], context: int) -> list[list[Opcode]]:
    """Return the opcodes of each group of nearby changes, with up to `context` equal lines around them."""
    return [list(group) for group in SequenceMatcher(None, old, new, False).get_grouped_opcodes(context)]
