"""Points a copy of a pipeline at other files, which are written when it first asks for them."""

from __future__ import absolute_import

import itertools
import os
import re
import threading
from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.ops import script_ops

from ...graph import file_format

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ...graph.graphdef import Graph, Node

HEAD_LINES = 40


class FileRedirect(object):
    """Edits a graph to read files in a folder of the probe's. A subclass says what those hold."""

    def __init__(self, folder):
        # type: (str) -> None
        self._folder = tf.compat.as_bytes(os.path.join(folder, ""))
        self._lock = threading.Lock()
        # TensorFlow holds Python functions weakly.
        self._functions = []  # type: list[Any]
        self._provided = set()  # type: set[bytes]
        # It stands before each name, and is removed from what is sampled.
        self.prefix = self._folder + b"files/nest/nest/nest/nest/"  # type: bytes
        _make_folder(self.prefix)

    def redirect(self, graph, is_written=False):
        # type: (Graph, bool) -> None
        """Edit a graph so that each file name leads to its substitute.

        Once every file `is_written`, the graph needs no Python to find them.
        """
        for node, index, describe in file_format.file_inputs(graph):
            form = self._form(describe)
            if is_written:
                parts = [node.add_constant(self.prefix, tf.string), node.proto.input[index]]
                node.set_input(index, node.add("Add", parts, T=tf.string))
            elif form is not None:
                provide = partial(self._provide, form=form)
                node.set_input(index, self._call(node, node.proto.input[index], provide))
        # A reader's key names its file, and programs take labels from it.
        for read in graph.of_kind("ReaderRead", "ReaderReadUpTo"):
            for user in read.users:
                for slot, reference in enumerate(user.references):
                    if reference in (read.name, read.name + ":0") and user.proto.input[slot] == reference:
                        edit = {"pattern": re.escape(self.prefix), "rewrite": b""}
                        user.set_input(slot, read.add("StaticRegexReplace", [reference], **edit))

    def _call(self, node, reference, function):
        # type: (Node, str, Any) -> str
        """Add a `PyFunc` beside a node that maps file names through a function, and return its output."""
        self._functions.append(function)
        token = tf.compat.as_bytes(script_ops._py_funcs.insert(function))
        return node.add("PyFunc", [reference], token=token, Tin=[tf.string], Tout=[tf.string])

    def _provide(self, names, form):
        # type: (Any, dict[str, Any]) -> Any
        """Return the substitute's path for each name in an array."""
        names = np.array(names, object)
        with self._lock:
            return np.array([self._file(name, form) for name in names.ravel()], object).reshape(names.shape)

    def _file(self, name, form):
        # type: (bytes, dict[str, Any]) -> bytes
        """Return the path of one file's substitute, which is written on first use."""
        name = name.replace(self.prefix, b"")
        path = self.prefix + name
        if not os.path.normpath(path).startswith(self._folder):
            raise ValueError("cannot make a synthetic file for %r: it is too many folders up" % name)
        if path not in self._provided and not os.path.exists(path):
            _make_folder(os.path.dirname(path))
            self._write(name, path, form)
        self._provided.add(path)
        return path

    def _form(self, describe):
        # type: (Callable[[], dict[str, Any]]) -> dict[str, Any] | None
        """Return what `_write` is to be told about one input's files. None leaves the files real."""
        raise NotImplementedError

    def _write(self, name, path, form):
        # type: (bytes, bytes, dict[str, Any]) -> None
        """Write the substitute for the file `name` to `path`."""
        raise NotImplementedError


class FileHeads(FileRedirect):
    """Replaces each real text file by its first lines."""

    @staticmethod
    def fits(graph):
        # type: (Graph) -> bool
        """Whether a graph reads any uncompressed text file."""
        return any(_is_text(describe()) for _, _, describe in file_format.file_inputs(graph))

    def _form(self, describe):
        # type: (Callable[[], dict[str, Any]]) -> dict[str, Any] | None
        return {} if _is_text(describe()) else None

    def _write(self, name, path, form):
        # type: (bytes, bytes, dict[str, Any]) -> None
        with open(name, "rb") as source, open(path, "wb") as copy:
            copy.writelines(itertools.islice(source, HEAD_LINES))


def _is_text(form):
    # type: (dict[str, Any]) -> bool
    return form["file"] in ("text", "CSV") and not form["compression"]


def _make_folder(path):
    # type: (bytes) -> None
    """Make each folder on the way to a path, also one that `..` leaves again."""
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path))
    if not os.path.isdir(path):
        os.mkdir(path)
