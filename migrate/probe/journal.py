"""Writes what the probe tells the parent: events, one JSON line each, and a file for each large result."""

from __future__ import absolute_import

import itertools
import json
import os
import re
import threading

MYPY = False
if MYPY:
    from typing import Any

# For each text that a stub of the probe has put into the program, the cause that it stands for.
_marks = {}  # type: dict[str, str]


class Journal(object):
    """The folder of one job, in which the parent reads the events as they come."""

    def __init__(self, folder):
        # type: (str) -> None
        self._folder = folder
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def tell(self, event, **details):
        # type: (str, Any) -> None
        """Append an event to the journal."""
        line = json.dumps(dict(details, event=event))
        with self._lock, open(os.path.join(self._folder, "events.jsonl"), "a") as file:
            file.write(line + "\n")

    def save(self, result):
        # type: (dict[str, Any]) -> str
        """Write a result to a JSON file of its own, and return the path."""
        path = os.path.join(self._folder, "result-%d.json" % next(self._numbers))
        with open(path, "w") as file:
            file.write(json.dumps(result))
        return path


def marked(text, cause):
    # type: (str, str) -> str
    """Return the text, and have `describe` give the cause to each error that quotes it.

    AutoGraph, `py_func` and Python's operators raise errors of their own, and keep only the text of a stub's.
    """
    _marks[text] = cause
    return text


def describe_run(error):
    # type: (BaseException) -> dict[str, Any]
    """Describe an error from a session, which raises UnicodeDecodeError for one that quotes binary data."""
    if isinstance(error, UnicodeDecodeError):
        return _described("InvalidArgumentError", error.object)
    return describe(error)


def describe(error):
    # type: (BaseException) -> dict[str, Any]
    """Return an exception's type, the line of its message that says most, and the causes that it is `marked`
    with.
    """
    return _described(type(error).__name__, getattr(error, "message", None) or str(error))


def _described(kind, text):
    # type: (str, Any) -> dict[str, Any]
    """Return the description of an error from the name of its type and its whole message."""
    if isinstance(text, bytes):
        text = text.decode("utf-8", "replace")
    lines = [line for line in ("%s" % (text,)).splitlines() if line.strip()]
    if "Graph execution error" in "".join(lines[:1]):
        # TensorFlow 2 puts a stack first, and the cause after it.
        noise = ("Graph execution error", "Detected at node", "Node:", " ", "\t")
        lines = [line for line in lines if not line.startswith(noise)] or lines
    if re.match(r"in (converted|user) code:", "".join(lines[:1])):
        # AutoGraph does the same.
        lines = lines[-1:]
    if lines[1:] and "root error(s) found" in lines[0]:
        lines = lines[1:]
    message = "".join(lines[:1]).strip()[:400]
    # A made-up folder may be named like a mark.
    causes = [cause for mark, cause in list(_marks.items()) if re.search(re.escape(mark) + "(?!/)", message)]
    return {"type": kind, "message": message, "causes": causes}
