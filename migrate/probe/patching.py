"""Replaces functions of TensorFlow and the standard library while a target runs."""

from __future__ import absolute_import

from tensorflow.python.lib.io import file_io

MYPY = False
if MYPY:
    from typing import Any, Callable

# The binding that every spelling of `gfile` ends in. It moved in TensorFlow 2.
FILE_IO = file_io._pywrap_file_io if hasattr(file_io, "_pywrap_file_io") else file_io.pywrap_tensorflow


def wrap(owner, name, wrapper):
    # type: (Any, str, Callable[..., Any]) -> None
    """Replace a function or method of `owner` by `wrapper`, which gets the original as its first argument."""
    original = getattr(owner, name)

    def replacement(*arguments, **options):
        # type: (Any, Any) -> Any
        return wrapper(original, *arguments, **options)

    # AutoGraph leaves alone what belongs to TensorFlow, and would try to convert this otherwise.
    replacement.__module__ = "tensorflow.python"
    setattr(owner, name, replacement)
