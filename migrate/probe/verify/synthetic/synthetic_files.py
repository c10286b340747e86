"""Points a pipeline at made-up files, which are written when it first asks for them.

A file's content follows from its name. Its format is learned from the old pipeline alone, so a new pipeline
that expects another format, or looks in another folder, fails as it would on real data.
"""

from __future__ import absolute_import

import itertools
import json
import os
import zlib

import numpy as np
import tensorflow.compat.v1 as tf

from ...graph import file_format
from .. import graph_edits
from ..isolated_run import TURNS, IsolatedRun
from . import record_writer, size_search
from .globs import made_up_matches
from .redirect import FileRedirect

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ...graph.graphdef import Graph
    from ...pipeline import Pipeline

FITTING_SECONDS = 20


class SyntheticFiles(FileRedirect):
    """Replaces each file by a made-up one.

    The old side records the formats, and the new side follows them.
    """

    def __init__(self, folder, decides_formats, is_brief, aim):
        # type: (str, bool, bool, dict[str, Any]) -> None
        """`aim` holds choices that bring out a difference of the graphs.

        See `harness/checks/targeted_data.py`.
        """
        self._aim = aim
        self._is_brief = is_brief
        # What the graph leaves open, such as the size of an image. See `size_search.py`.
        self._choices = {}  # type: dict[str, Any]
        self._fitted = 0
        self._written = []  # type: list[bytes]
        FileRedirect.__init__(self, folder)
        self._decides_formats = decides_formats
        self._index = os.path.join(folder, "formats.json")
        self._formats = {}  # type: dict[str, Any]
        if os.path.exists(self._index):
            with open(self._index) as file:
                self._formats = json.load(file)

    def kinds(self, graph):
        # type: (Graph) -> list[str]
        """Return the kinds of file that the old pipeline reads, such as "CSV". The new side returns none."""
        inputs = file_format.file_inputs(graph) if self._decides_formats else []
        return sorted({form()["file"] for _, _, form in inputs})

    def fit(self, pipeline):
        # type: (Pipeline) -> None
        """Change what the graph leaves open, such as an image's size, until the old pipeline accepts the
        files.
        """
        if not self._decides_formats or not file_format.file_inputs(pipeline.copy()):
            return

        def failure(choices):
            # type: (dict[str, Any]) -> str | None
            """Write the files anew with these choices, and return the error that the first batches meet, if
            any.
            """
            for path in self._written:
                os.remove(path)
            self._choices, self._written = choices, []
            self._provided.clear()
            graph = pipeline.copy()
            for edit in (graph_edits.serialize, graph_edits.pin_order, self.redirect):
                edit(graph)
            graph_edits.place(graph, keep_scopes=False)
            batches = itertools.count(2)
            end, error = IsolatedRun(pipeline, graph, TURNS).sample(
                lambda batch: "cut" if next(batches) > 3 else None, FITTING_SECONDS, lambda: None
            )
            if end == "ended" and next(batches) < 4:
                return size_search.TOO_FEW
            return error["message"] if error else None

        # A later run of the old side keeps the files that the first one settled on.
        settled, self._fitted = self._formats.get("choices", []), self._fitted + 1
        if len(settled) < self._fitted:
            self._written = []
            size_search.search(pipeline.copy(), failure)
            self._note("choices", settled + [self._choices])
        self._choices = self._formats["choices"][self._fitted - 1]

    def redirect(self, graph, is_written=False):
        # type: (Graph, bool) -> None
        """Edit a graph so that its patterns match made-up names, and its files are made-up ones."""
        for node in graph.of_kind("MatchingFiles"):
            names = self._call(node, node.references[0], made_up_matches)
            node.become("Identity", [names], T=tf.string)
            node.rename_outputs(["filenames"])
        FileRedirect.redirect(self, graph, is_written)

    def _form(self, describe):
        # type: (Callable[[], dict[str, Any]]) -> dict[str, Any]
        """Return the format with the current choices on the old side. The new side has no say in it."""
        return dict(describe(), choices=dict(self._choices, **self._aim)) if self._decides_formats else {}

    def _write(self, name, path, form):
        # type: (bytes, bytes, dict[str, Any]) -> None
        """Write a made-up file, in the format recorded for its folder and suffix.

        With none, it stays missing.
        """
        plain = os.path.normpath(name)
        family = (os.path.dirname(plain) + b"/*" + os.path.splitext(plain)[1]).decode("latin-1")
        if self._decides_formats:
            self._note(family, form)
        if family in self._formats:
            rng = np.random.RandomState(zlib.crc32(plain) & 0xFFFFFFFF)
            record_writer.write(path, self._formats[family], rng, self._is_brief)
            self._written.append(path)

    def _note(self, family, form):
        # type: (str, Any) -> None
        """Record the format of a family of files, for the other side and for later runs."""
        if self._formats.get(family) != form:
            self._formats[family] = form
            with open(self._index, "w") as file:
                json.dump(self._formats, file)
