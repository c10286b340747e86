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
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    # On Python 2, this formatting gives `unicode` where `str()` would fail.
    return str(tf.compat.as_str("%s" % (value,)))


def quoted(value, longest=80):
    # type: (Any, int) -> str
    return "'%s%s'" % (text(value[:longest]), "..." * (len(value) > longest))


def count(number, noun):
    # type: (int, str) -> str
    return "%d %s%s" % (number, noun, "s" * (number != 1))


def listed(items, most=4):
    # type: (Sequence[str], int) -> str
    return ", ".join(items[:most]) + (" and %d more" % (len(items) - most) if items[most:] else "")


def cause(error):
    # type: (BaseException) -> str
    """The sentence of an error's message that says what went wrong."""
    lines = whole_message(error).splitlines()
    telling = [line for line in lines if line.strip() and not NOISE.match(line)] or lines or [""]
    return PREFIX.sub("", telling[0]).strip().rstrip(".")


def whole_message(error):
    # type: (BaseException) -> str
    return text(getattr(error, "message", None) or error)


def as_op_error(error):
    # type: (Any) -> Any
    """TensorFlow raises `UnicodeDecodeError` in place of an error that quotes binary data."""
    if isinstance(error, UnicodeDecodeError):
        return tf.errors.InvalidArgumentError(None, None, text(error.object))
    return error


def described(error):
    # type: (BaseException) -> str
    return "%s: %s" % (type(error).__name__, cause(error))
