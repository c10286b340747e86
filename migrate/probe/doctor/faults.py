"""A fault as the probe reports it, and the places in the user's code that it points at."""

from __future__ import absolute_import

import os
import sys
import tempfile

MYPY = False
if MYPY:
    from typing import Any, Iterable

    # A file and a line.
    Frame = tuple[str, int]

TOOL = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__)))) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + os.sep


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


def own(frames):
    # type: (Iterable[Any]) -> list[Frame]
    """Keeps the frames of the user's code."""
    return [(os.path.abspath(frame[0]), frame[1]) for frame in frames if _is_own(frame[0])]


def _is_own(path):
    # type: (str) -> bool
    real = os.path.realpath(path)
    folder, name = os.path.split(real)
    from_autograph = folder == os.path.realpath(tempfile.gettempdir()) and name.startswith(("tmp", "__auto"))
    installed = "-packages" + os.sep in real or real.startswith((TOOL, STANDARD_LIBRARY))
    return os.path.isfile(real) and not installed and not from_autograph


def made_at(op):
    # type: (Any) -> list[Frame]
    return own(op.traceback or ()) if op is not None else []


def stack(frame=None):
    # type: (Any) -> list[tuple[str, int, str]]
    """File, line and function of each call down to `frame`, by default the caller's."""
    frame = frame or sys._getframe(1)
    calls = []
    while frame:
        calls.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return calls[::-1]
