"""Puts values and TensorFlow's errors into words. Text is the native `str`, and always valid UTF-8."""

from __future__ import absolute_import

import re

import tensorflow.compat.v1 as tf

MYPY = False
if MYPY:
    from typing import Any, Sequence

# Lines with which TensorFlow surrounds the cause of an error.
NOISE = re.compile(r"Traceback|\s+(File|\[\[)|\s{4}|Graph execution|Detected at node|Node: |\d+ root error")
PREFIX = re.compile(
    r"^\s*(\(\d+\) [A-Za-z_ ]+: +|\[_Derived_\]|\{\{function_node \S+\}\} "
    r"|Error in user-defined function .*? iterator: \S+: )+"
)


def text(value):
    # type: (Any) -> str
    """Return any value as a native string. Bytes that are not UTF-8 are replaced."""
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    # On Python 2, this formatting gives `unicode` where `str()` would fail.
    return str(tf.compat.as_str("%s" % (value,)))


def quoted(value, longest=80):
    # type: (Any, int) -> str
    """Return text or bytes in single quotes, cut after `longest` characters."""
    return "'%s%s'" % (text(value[:longest]), "..." if len(value) > longest else "")


def count(number, noun):
    # type: (int, str) -> str
    """Return a number with its noun, as in "1 byte" and "2 bytes"."""
    return "%d %s%s" % (number, noun, "" if number == 1 else "s")


def listed(items, most=4):
    # type: (Sequence[str], int) -> str
    """Return the first items joined by commas, and how many more there are."""
    return ", ".join(items[:most]) + (" and %d more" % (len(items) - most) if items[most:] else "")


def cause(error):
    # type: (BaseException) -> str
    """Return the line of an error's message that says what went wrong."""
    lines = whole_message(error).splitlines()
    telling = [line for line in lines if line.strip() and not NOISE.match(line)] or lines or [""]
    return PREFIX.sub("", telling[0]).strip().rstrip(".")


def whole_message(error):
    # type: (BaseException) -> str
    """Return an error's full message as a native string."""
    return text(getattr(error, "message", None) or error)


def as_op_error(error):
    # type: (Any) -> Any
    """Return the `OpError` that a `UnicodeDecodeError` stands for, and any other error as it is.

    TensorFlow raises `UnicodeDecodeError` in place of an error that quotes binary data.
    """
    if isinstance(error, UnicodeDecodeError):
        return tf.errors.InvalidArgumentError(None, None, text(error.object))
    return error


def described(error):
    # type: (BaseException) -> str
    """Return an error's type and cause in one line."""
    return "%s: %s" % (type(error).__name__, cause(error))
