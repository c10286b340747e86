"""Finds the files that a reader and its record dataset read differently."""

from __future__ import absolute_import

import os
import re

import numpy as np
import tensorflow.compat.v1 as tf

MYPY = False
if MYPY:
    from typing import Any, Iterator

    from .graph.graphdef import Graph, Node

INNER_RETURN = re.compile(b"\r[^\n]")
CHUNK_BYTES = 1 << 24


def first_odd_file(graph):
    # type: (Graph) -> str | None
    """Say what is odd about the first such file that one of the graph's readers is given."""
    for read in graph.of_kind("ReaderRead", "ReaderReadUpTo"):
        reader, queue = read.inputs[:2]
        if reader is None or queue is None or reader.kind not in CHECKS:
            continue
        for path in _file_names(queue):
            oddity = CHECKS[reader.kind](path, reader.proto.attr)
            if oddity:
                return "%s %s" % (path.decode("utf-8", "replace"), oddity)
    return None


def _file_names(queue):
    # type: (Node) -> Iterator[bytes]
    """Return the existing files that are named on the way into a queue."""
    names = set()  # type: set[bytes]
    for node in queue.upstream():
        if node.op == "MatchingFiles" or (node.op == "Const" and node.type_attr("dtype") == tf.string):
            value = node.constant()
            names.update(np.ravel([] if value is None else value))
    return (name for name in sorted(names) if b"\0" not in name and os.path.isfile(name))


def _inner_return(path, settings):
    # type: (bytes, Any) -> str | None
    """Say so if a text file has a carriage return inside a line."""
    with open(path, "rb") as file:
        # Each chunk is completed to a whole line.
        for chunk in iter(lambda: file.read(CHUNK_BYTES) + file.readline(), b""):
            if INNER_RETURN.search(chunk):
                return "has a carriage return inside a line, which the reader keeps and a dataset removes"
    return None


def _partial_record(path, settings):
    # type: (bytes, Any) -> str | None
    """Say so if a file of fixed-length records ends in a partial one."""
    length = os.path.getsize(path) - settings["header_bytes"].i - settings["footer_bytes"].i
    if not settings["encoding"].s and length % settings["record_bytes"].i:
        return "ends in a partial record, which the reader drops and a dataset rejects"
    return None


CHECKS = {"TextLineReader": _inner_return, "FixedLengthRecordReader": _partial_record}
