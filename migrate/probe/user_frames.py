"""Tells the user's code from that of libraries and of this tool."""

from __future__ import absolute_import

import os
import sys
import tempfile

MYPY = False
if MYPY:
    from typing import Any, Iterable

    # A file and a line.
    Frame = tuple[str, int]

TOOL = os.path.dirname(os.path.realpath(__file__)) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + os.sep
# Each look at the file system is slow in the sandbox, and a graph's stacks name the same few files.
_known = {}  # type: dict[str, str | None]


def own(frames):
    # type: (Iterable[Any]) -> list[Frame]
    """Return the file and line of each frame that is in the user's code."""
    places = [(_own_path(frame[0]), frame[1]) for frame in frames]
    return [(path, line) for path, line in places if path]


def _own_path(path):
    # type: (str) -> str | None
    """Return the absolute path of a file of the user's, and None for any other. The answer is cached."""
    if path not in _known:
        _known[path] = os.path.abspath(path) if _is_own(path) else None
    return _known[path]


def is_the_programs(frame):
    # type: (Any) -> bool
    """Whether a frame runs the user's code, as written or as AutoGraph has rewritten it."""
    return is_the_programs_file(frame.f_code.co_filename)


def is_the_programs_file(path):
    # type: (str) -> bool
    """Whether a file holds the user's code, as written or as AutoGraph has rewritten it."""
    return not path.startswith("<") and (bool(_own_path(path)) or is_from_autograph(path))


def is_from_autograph(path):
    # type: (str) -> bool
    """Whether a path is one of the temporary files that AutoGraph generates."""
    folder, name = os.path.split(path)
    is_named_so = name.startswith(("tmp", "__auto"))
    return is_named_so and os.path.realpath(folder) == os.path.realpath(tempfile.gettempdir())


def _is_own(path):
    # type: (str) -> bool
    """Whether a file exists, and belongs to no library, to AutoGraph or to this tool."""
    real = os.path.realpath(path)
    installed = "-packages" + os.sep in real or real.startswith((TOOL, STANDARD_LIBRARY))
    return os.path.isfile(real) and not installed and not is_from_autograph(real)


def stack(frame=None):
    # type: (Any) -> list[tuple[str, int, str]]
    """Return the file, line and function of each call down to `frame`, by default the caller's."""
    frame = frame or sys._getframe(1)
    calls = []
    while frame:
        calls.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return calls[::-1]
