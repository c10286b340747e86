"""Points a pipeline at made-up files, which are written when it first asks for them.

A file's content follows from its name. Its format is learned from the old pipeline alone, so a new pipeline
that expects another format, or looks in another folder, fails as it would on real data.
"""

from __future__ import absolute_import

import itertools
import json
import os
import threading
import zlib
from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.ops import script_ops

from .. import formats
from . import contents, fitting, variants
from .patterns import made_up_matches
from .replica import TURNS, Replica

MYPY = False
if MYPY:
    from typing import Any

    from ..nodes import Graph, Node
    from ..pipeline import Pipeline

FITTING_SECONDS = 20


class SyntheticFiles(object):
    def __init__(self, folder, decides_formats, is_brief):
        # type: (str, bool, bool) -> None
        self._is_brief = is_brief
        # What the graph leaves open, such as the size of an image. See `fitting`.
        self._choices = {}  # type: dict[str, Any]
        self._fitted = 0
        self._written = []  # type: list[bytes]
        self._folder = folder
        self._decides_formats = decides_formats
        self._index = os.path.join(folder, "formats.json")
        self._formats = {}  # type: dict[str, Any]
        if os.path.exists(self._index):
            with open(self._index) as file:
                self._formats = json.load(file)
        self._lock = threading.Lock()
        # TensorFlow holds Python functions weakly.
        self._functions = []  # type: list[Any]
        # It stands before each name, and is removed from what is sampled.
        self.prefix = tf.compat.as_bytes(os.path.join(folder, "files", "nest", "nest", "nest", "nest", ""))  # type: bytes
        _make_folder(self.prefix)

    def kinds(self, graph):
        # type: (Graph) -> list[str]
        """Names the kinds of file that the pipeline reads."""
        inputs = formats.file_inputs(graph) if self._decides_formats else []
        return sorted({form()["file"] for _, _, form in inputs})

    def fit(self, pipeline):
        # type: (Pipeline) -> None
        """Changes what the graph leaves open until the old pipeline accepts the files."""
        if not self._decides_formats or not formats.file_inputs(pipeline.copy()):
            return

        def failure(choices):
            # type: (dict[str, Any]) -> str | None
            for path in self._written:
                os.remove(path)
            self._choices, self._written = choices, []
            graph = pipeline.copy()
            for edit in (variants.serialize, variants.pin_order, self.redirect):
                edit(graph)
            variants.place(graph, keep_scopes=False)
            batches = itertools.count(2)
            _, error = Replica(pipeline, graph, TURNS).sample(
                lambda batch: "cut" if next(batches) > 3 else None, FITTING_SECONDS, lambda: None
            )
            return error["message"] if error else None

        # A later run of the old side keeps the files that the first one settled on.
        settled, self._fitted = self._formats.get("choices", []), self._fitted + 1
        if len(settled) < self._fitted:
            self._written = []
            fitting.search(pipeline.copy(), failure)
            self._note("choices", settled + [self._choices])
        self._choices = self._formats["choices"][self._fitted - 1]

    def redirect(self, graph):
        # type: (Graph) -> None
        for node in graph.of_kind("MatchingFiles"):
            names = self._call(node, node.references[0], made_up_matches)
            node.become("Identity", [names], T=tf.string)
            node.rename_outputs(["filenames"])
        for node, index, form in formats.file_inputs(graph):
            provide = partial(
                self._provide, form=dict(form(), choices=self._choices) if self._decides_formats else {}
            )
            node.set_input(index, self._call(node, node.proto.input[index], provide))

    def _call(self, node, reference, function):
        # type: (Node, str, Any) -> str
        self._functions.append(function)
        token = tf.compat.as_bytes(script_ops._py_funcs.insert(function))
        return node.add("PyFunc", [reference], token=token, Tin=[tf.string], Tout=[tf.string])

    def _provide(self, names, form):
        # type: (Any, dict[str, Any]) -> Any
        names = np.array(names, object)
        with self._lock:
            return np.array([self._file(name, form) for name in names.ravel()], object).reshape(names.shape)

    def _file(self, name, form):
        # type: (bytes, dict[str, Any]) -> bytes
        name = name.replace(self.prefix, b"")
        path = self.prefix + name
        if not os.path.normpath(path).startswith(tf.compat.as_bytes(self._folder + os.sep)):
            raise ValueError("cannot make a synthetic file for %r: it is too many folders up" % name)
        if not os.path.exists(path):
            plain = os.path.normpath(name)
            family = (os.path.dirname(plain) + b"/*" + os.path.splitext(plain)[1]).decode("latin-1")
            if self._decides_formats:
                self._note(family, form)
            if family in self._formats:
                _make_folder(os.path.dirname(path))
                rng = np.random.RandomState(zlib.crc32(plain) & 0xFFFFFFFF)
                contents.write(path, self._formats[family], rng, self._is_brief)
                self._written.append(path)
        return path

    def _note(self, family, form):
        # type: (str, Any) -> None
        if self._formats.get(family) != form:
            self._formats[family] = form
            with open(self._index, "w") as file:
                json.dump(self._formats, file)


def _make_folder(path):
    # type: (bytes) -> None
    if not os.path.isdir(path):
        os.makedirs(path)
