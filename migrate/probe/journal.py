"""What the probe tells the parent: events, one JSON line each, and a file for each sampled stream."""

from __future__ import absolute_import

import itertools
import json
import os
import re
import threading

MYPY = False
if MYPY:
    from typing import Any


class Journal(object):
    def __init__(self, folder):
        # type: (str) -> None
        self._folder = folder
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def tell(self, event, **details):
        # type: (str, Any) -> None
        line = json.dumps(dict(details, event=event))
        with self._lock, open(os.path.join(self._folder, "events.jsonl"), "a") as file:
            file.write(line + "\n")

    def save(self, stream):
        # type: (dict[str, Any]) -> str
        path = os.path.join(self._folder, "stream-%d.json" % next(self._numbers))
        with open(path, "w") as file:
            file.write(json.dumps(stream))
        return path


def describe_run(error):
    # type: (BaseException) -> dict[str, str]
    """For what a session raises, which is UnicodeDecodeError in place of an error that quotes binary data."""
    if isinstance(error, UnicodeDecodeError):
        return _described("InvalidArgumentError", error.object)
    return describe(error)


def describe(error):
    # type: (BaseException) -> dict[str, str]
    """The type of an exception, and the line of its message that names the cause."""
    return _described(type(error).__name__, getattr(error, "message", None) or str(error))


def _described(kind, text):
    # type: (str, Any) -> dict[str, str]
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
    return {"type": kind, "message": "".join(lines[:1]).strip()[:400]}
