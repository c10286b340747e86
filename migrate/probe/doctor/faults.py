"""A fault as the probe reports it, and the places in the user's code that it points at."""

from __future__ import absolute_import

from ..user_frames import own

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame


class Fault(object):
    """One diagnosis. Its attributes are sent to the parent process as they are."""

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
        """Add a related place, the last of `frames`, unless the fault already points there.

        Return the fault.
        """
        if frames and frames[-1] not in self.frames[-1:] + [frame for _, frame in self.related]:
            self.related.append((text, frames[-1]))
        return self


def made_at(op):
    # type: (Any) -> list[Frame]
    """Return the user's frames in the stack that created an op, or none if the op is None."""
    return own(op.traceback or ()) if op is not None else []
