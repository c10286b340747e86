"""Leads from the lines of an edited file back to those of the original."""

from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches

# How many lines away the original of a moved or copied line is looked for.
_REACH = 60


def original_lines(old: Sequence[str], new: Sequence[str]) -> list[int]:
    """Return for each new line the index of the old line that it came from, or that stood in its place."""
    before, after = [line.strip() for line in old], [line.strip() for line in new]
    found: list[int] = []
    for kind, first, last, start, end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        for offset, line in enumerate(after[start:end]):
            in_place = min(first + offset, max(last - 1, first), len(before) - 1)
            found.append(in_place if kind == "equal" else _most_alike(line, before, in_place))
    return found


def _most_alike(line: str, old: list[str], near: int) -> int:
    """Return the index of the nearby old line that is most like the line, or `near` if none is."""
    nearby = sorted(range(max(near - _REACH, 0), min(near + _REACH, len(old))), key=lambda at: abs(at - near))
    alike = get_close_matches(line, [old[at] for at in nearby], n=1, cutoff=0.75)
    return next((at for at in nearby if [old[at]] == alike), near)
