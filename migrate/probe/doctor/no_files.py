"""`no-files`: a pattern that matches nothing, an empty list, or a path that does not exist."""

from __future__ import absolute_import

import difflib
import os
import re

import tensorflow.compat.v1 as tf

from .faults import Fault, made_at
from .files import is_file
from .messages import count, listed, text
from .upstream import kind

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame
    from .observed import ObservedState
    from .upstream import Upstream

WILDCARD = re.compile(r"[*?\[]")
HELP = "correct the %s, or run the program from the folder that it is relative to"


def empty_input(upstream):
    # type: (Upstream) -> Fault | None
    """Return a fault if the pipeline starts from a pattern that matches nothing, or from an empty list."""
    for op in upstream.find("MatchingFiles"):
        patterns = upstream.value(op.inputs[0])
        names = [] if patterns is None else [text(pattern) for pattern in patterns.ravel()]
        if names and not any(map(_matches, names)):
            return empty_pattern(names[0], made_at(op))
    for op, items in upstream.lists():
        if not items.size and kind(op) not in ("QueueEnqueue", "TensorDataset"):
            return empty_list(made_at(op), upstream.observed)
    return None


def empty_pattern(pattern, frames):
    # type: (str, list[Frame]) -> Fault
    """Return the fault for a file pattern that matches nothing."""
    message = "the pattern '%s' matches no file%s" % (pattern, _describe_nearby(pattern))
    return Fault("no-files", frames, message, HELP % "pattern")


def empty_list(frames, observed):
    # type: (list[Frame], ObservedState) -> Fault
    """Return the fault for an empty input list, with the last pattern that matched nothing as its cause."""
    if not observed.empty_patterns:
        message = "the list that this pipeline starts from is empty (the working folder is %s)" % os.getcwd()
        return Fault("no-files", frames, message, "see where the list is made, and why nothing gets into it")
    pattern, expanded_at = observed.empty_patterns[-1]
    fault = empty_pattern(pattern, frames)
    fault.message = "the list that this pipeline starts from is empty: " + fault.message
    return fault.note("the pattern is expanded here", expanded_at)


def missing_file(path, op, named_by, upstream):
    # type: (str, Any, Any, Upstream) -> Fault
    """Return the fault for a file that a reader cannot open.

    `named_by` is the record that holds the path, if any.
    """
    if tf.gfile.Exists(path) and path:
        return Fault("no-files", made_at(op), "'%s' is a folder, not a file" % path, "list only files")
    origin = ", named by %s," % named_by if named_by else ""
    shown = path.replace("\n", "\\n").replace("\r", "\\r")
    message = "the file '%s'%s does not exist%s" % (shown, origin, _describe_nearby(path))
    names = upstream.names()
    absent = [name for name in names[:10000] if not is_file(name)] if path in names else []
    if len(absent) > 1 and len(upstream.lists()) == 1:
        message += ". Of the %s listed, %d are missing" % (count(len(names), "file"), len(absent))
    advice = HELP % "path"
    if path != path.strip() and is_file(path.strip()):
        advice = "strip the white space around the name"
    elif WILDCARD.search(path) and _matches(path):
        advice = "a reader does not expand patterns: pass `tf.io.gfile.glob(pattern)`"
    fault = Fault("no-files", made_at(op), message, advice)
    for taker, items in upstream.lists():
        if any(text(item) == path for item in items):
            fault.note("the name is in this list", made_at(taker))
    return fault


def missing_path(path, frames):
    # type: (str, list[Frame]) -> Fault
    """Return the fault for a missing path that the Python code around a pipeline opens or lists."""
    return Fault("no-files", frames, "'%s' does not exist%s" % (path, _describe_nearby(path)), HELP % "path")


def _matches(pattern):
    # type: (str) -> bool
    """Whether a pattern matches any file."""
    try:
        return bool(tf.gfile.Glob(pattern))
    except tf.errors.NotFoundError:
        return False


def _describe_nearby(path):
    # type: (str) -> str
    """Return text to append to a message: the working folder, and what exists near a path or pattern."""
    said = "" if os.path.isabs(path) or "://" in path else " (the working folder is %s)" % os.getcwd()
    if path.startswith("~"):
        return said + ". TensorFlow does not expand '~'"
    folder, name = os.path.split(path)
    is_last = True
    while folder and folder != os.path.dirname(folder) and not tf.gfile.IsDirectory(folder):
        (folder, name), is_last = os.path.split(folder), False
    entries = sorted(text(entry) for entry in tf.gfile.ListDirectory(folder or "."))
    if not is_last and not WILDCARD.search(name):
        said += ". There is no folder '%s'" % os.path.join(folder, name)
    near = difflib.get_close_matches(name, entries, 4)
    if near:
        return said + ". Near matches: " + listed([os.path.join(folder, entry) for entry in near])
    return said + ". '%s' holds %s" % (folder or ".", listed(entries) or "nothing")
