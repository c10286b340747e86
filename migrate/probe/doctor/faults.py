"""A fault as the probe reports it, and the places in the user's code that it points at."""

from __future__ import absolute_import

from ..user_frames import own

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame


class Fault(object):
    def __init__(self, rule, frames, message, help):
        # type: (str, list[Frame], str, str) -> None
        """`frames` is the user's part of a stack, outermost call first."""
        self.rule = rule
        self.frames = frames
        self.message = message
        self.help = help
        self.related = []  # type: list[tuple[str, Frame]]

    def note(self, text, frames):
        # type: (str, list[Frame]) -> Fault
        if frames and frames[-1] not in self.frames[-1:] + [frame for _, frame in self.related]:
            self.related.append((text, frames[-1]))
        return self


def made_at(op):
    # type: (Any) -> list[Frame]
    return own(op.traceback or ()) if op is not None else []
