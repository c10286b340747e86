"""Answers the project's Python code when it looks for data that is not there."""

from __future__ import absolute_import

import codecs
import io
import os
import re
import sys
import tempfile

import tensorflow.compat.v1 as tf
from tensorflow.python.lib.io import file_io

from ...patching import wrap
from ...user_frames import is_the_programs
from .stubs import EXAMPLES

MYPY = False
if MYPY:
    from typing import Any, Callable

    from .stubs import MadeUpValues

TEXT_FILES = ("", ".csv", ".list", ".lst", ".tsv", ".txt")
GO_BETWEENS = r"/(file_io|deprecation|autograph/impl/api)\.pyc?$"
_exists, _listdir, _open = os.path.exists, os.listdir, io.open


def _is_asked_by_project():
    # type: () -> bool
    """Whether the project's own code has called the wrapped file function."""
    frame = sys._getframe(3)  # type: Any
    while re.search(GO_BETWEENS, frame.f_code.co_filename):
        frame = frame.f_back
    return is_the_programs(frame)


def _is_path(path):
    # type: (Any) -> bool
    return isinstance(path, (str, type(b"".decode())))


def fake_missing_files(values, is_active):
    # type: (MadeUpValues, Callable[[], bool]) -> None
    """Wrap the file functions, so that a missing path exists, and a missing folder or list file has content.

    That holds while `is_active`. It ends before batches are sampled, so that none of it shapes an example.
    """
    busy = []  # type: list[bool]

    def answering(is_missing, answer):
        # type: (Callable[[str], bool], Callable[..., Any]) -> Callable[..., Any]
        """Return a wrapper that calls `answer` if the project asks about a path that `is_missing`."""

        def wrapper(original, *arguments, **options):
            # type: (Any, Any, Any) -> Any
            if busy or not arguments or not _is_path(arguments[0]) or not is_active():
                return original(*arguments, **options)
            busy.append(True)
            try:
                is_faked = _is_asked_by_project() and is_missing(arguments[0])
            finally:
                busy.pop()
            return answer(original, *arguments, **options) if is_faked else original(*arguments, **options)

        return wrapper

    def is_absent(path):
        # type: (str) -> bool
        return not _exists(path)

    def is_bare(path):
        # type: (str) -> bool
        """Whether a path is missing, or is an empty folder."""
        return not _exists(path) or (os.path.isdir(path) and not _listdir(path))

    def listing(original, path):
        # type: (Any, str) -> list[str]
        """Return the made-up names in a folder."""
        # A folder of folders, as for classes, has them on its first level only.
        names = values.get("<listing>")
        is_inner = any(part in names for part in path.split(os.sep))
        return list(values.get("<files>") if is_inner else names)

    def walk(original, path, *arguments, **options):
        # type: (Any, str, Any, Any) -> Any
        """Return a made-up `os.walk` of a folder."""
        names = listing(None, path)
        folders = [name for name in names if "." not in name]
        top = (path, folders, [name for name in names if "." in name])
        return iter([top] + [(os.path.join(path, folder), [], values.get("<files>")) for folder in folders])

    def list_file(original, path, *arguments, **options):
        # type: (Any, str, Any, Any) -> Any
        """Open a made-up list of files in place of a missing text file."""
        mode = arguments[0] if arguments else options.get("mode", "r")
        lines = values.get("<lines>") if "r" in mode and os.path.splitext(path)[1] in TEXT_FILES else None
        if lines:
            path = os.path.join(tempfile.gettempdir(), "made-up-list.txt")
            with _open(path, "wb") as file:
                file.write("".join(line + "\n" for line in lines).encode("utf-8"))
        return original(path, *arguments, **options)

    present = answering(is_absent, lambda original, path: True)
    for owner, name, wrapper in [
        (os.path, "exists", present),
        (os.path, "isfile", present),
        (os.path, "isdir", answering(is_absent, lambda original, path: not os.path.splitext(path)[1])),
        (os, "listdir", answering(is_bare, listing)),
        (os, "walk", answering(is_bare, walk)),
        (file_io, "file_exists_v2", present),
        (file_io, "list_directory_v2", answering(is_bare, listing)),
        (tf.io.gfile, "exists", present),
        (tf.io.gfile, "listdir", answering(is_bare, listing)),
        (sys.modules.get("__builtin__") or sys.modules["builtins"], "open", answering(is_absent, list_file)),
        (io, "open", answering(is_absent, list_file)),
        (codecs, "open", answering(is_absent, list_file)),
    ]:
        wrap(owner, name, wrapper)
    # TensorFlow 2 has a second module of this name, outside `compat.v1`.
    current = sys.modules["tensorflow"].io.gfile
    if not tf.__version__.startswith("1.") and current is not tf.io.gfile:
        wrap(current, "exists", present)
        wrap(current, "listdir", answering(is_bare, listing))
    # Scripts count their records. TensorFlow has several modules that export this function.
    records = answering(is_absent, lambda original, *arguments, **options: iter([b""] * EXAMPLES))
    for name, module in list(sys.modules.items()):
        if name.startswith("tensorflow") and "tf_record_iterator" in getattr(module, "__dict__", ()):
            wrap(module, "tf_record_iterator", records)
