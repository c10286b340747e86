"""Finds the record that an op fails on, by running a copy of the op on each record in turn."""

from __future__ import absolute_import

import re
import time

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..graph.file_format import IMAGE_DECODERS, PARSERS
from . import subgraph
from .files import SEARCH_SECONDS, Record
from .messages import cause, quoted, text
from .upstream import kind

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

    from .upstream import Upstream

DECODERS = PARSERS + IMAGE_DECODERS + ("DecodeCSV", "DecodeRaw", "DecodeWav", "StringToNumber", "ParseTensor")
# After one of these, a string is no longer the record that was read.
CHANGERS = DECODERS + ("ReadFile", "StringSplit", "StringJoin", "Substr", "PyFunc", "EagerPyFunc")


class Culprit(object):
    def __init__(self, record, is_first, file, operand):
        # type: (Record, bool, str | None, Any) -> None
        self.record = record
        # Whether no record before it passed.
        self.is_first = is_first
        # The file that the record names, if the pipeline goes on to read that.
        self.file = file
        # The first input of the failing op, if the copy got so far.
        self.operand = operand

    def __str__(self):
        # type: () -> str
        if self.file and self.record.source:
            return "%s (named by %s)" % (self.file, self.record)
        return self.file or (str(self.record) if self.record.source else quoted(self.record.content))


def failing(op, error, upstream):
    # type: (Any, BaseException, Upstream) -> Culprit | None
    """The first record on which `op` raises this error again."""
    if kind(op) == "Assert":
        return _search(op.inputs[0], op.inputs[0], _is_false, upstream)
    if op is None or not op.outputs or not op.inputs:
        return None

    def is_guilty(copy, given):
        # type: (subgraph.Copy, Any) -> bool
        try:
            copy.run([given], 0)
        except tf.errors.OpError as again:
            return _plain(again) == _plain(error)
        return False

    return _search(op.outputs[0], op.inputs[0], is_guilty, upstream)


def with_shape(tensor, shape, upstream):
    # type: (Any, list[int], Upstream) -> Culprit | None
    """The first record that gives a tensor this shape."""

    def is_guilty(copy, given):
        # type: (subgraph.Copy, Any) -> bool
        return list(getattr(_attempt(copy, given, 0), "shape", [-1])) == shape

    return _search(tensor, tensor, is_guilty, upstream)


def _is_false(copy, given):
    # type: (subgraph.Copy, Any) -> bool
    holds = _attempt(copy, given, 0)
    return holds is not None and not holds


def _plain(error):
    # type: (BaseException) -> str
    """Without the position in the batch."""
    return re.sub(r"(record|Index:) \d+", "", cause(error))


def _attempt(copy, given, output):
    # type: (subgraph.Copy, Any, int) -> Any
    try:
        return copy.run([given], output)
    except tf.errors.OpError:
        return None


def _is_entry(op):
    # type: (Any) -> bool
    sliced = kind(op) == "Gather" and live_graph.is_tap(live_graph.origin(op.inputs[1]))
    return sliced or live_graph.is_tap(op) or op.type == "Placeholder"


def _search(result, operand, is_guilty, upstream):
    # type: (Any, Any, Callable[[subgraph.Copy, Any], bool], Upstream) -> Culprit | None
    ops = live_graph.ancestors([result.op], _is_entry)
    inputs = [each for op in ops if not _is_entry(op) for each in op.inputs if _is_entry(each.op)]
    entries = list({each.name: each for each in inputs}.values())
    if len(entries) != 1 or entries[0].dtype != tf.string:
        return None
    entry = entries[0]
    reads = [op.inputs[0] for op in ops if op.type == "ReadFile"][-1:]
    try:
        copy = subgraph.Copy([result, operand] + reads, [entry])
    except ValueError:
        return None
    deadline = time.time() + SEARCH_SECONDS
    for at, record in enumerate(_candidates(entry, upstream.of(entry.op), upstream)):
        given = [record.content] * (entry.shape.as_list()[0] or 1) if entry.shape.ndims else record.content
        if is_guilty(copy, given):
            file = _attempt(copy, given, 2) if reads else None
            return Culprit(record, at == 0, file and text(file), _attempt(copy, given, 1))
        if time.time() > deadline:
            break
    return None


def _candidates(entry, before, whole):
    # type: (Any, Upstream, Upstream) -> Iterator[Record]
    if before.find(*CHANGERS):
        return
    readers = [source.op for source in before.sources()]
    for source in whole.sources() if readers else []:
        for path in source.paths() if source.op in readers else []:
            for record in source.records(path):
                yield record
    if not readers:
        for number, item in enumerate(_column(entry, before), 1):
            yield Record(None, text(item), number, item)


def _column(entry, before):
    # type: (Any, Upstream) -> Any
    """Of the lists that the pipeline starts from, the one whose items arrive as `entry`."""
    columns = [found for _, found in before.lists() if found.dtype.kind in "OSU"]
    if entry.op.type == "Placeholder" and entry.graph.building_function:
        arguments = [each.name for each in entry.graph.inputs if each.dtype == tf.string]
        return columns[arguments.index(entry.name)] if len(arguments) == len(columns) else []
    return columns[0] if len(columns) == 1 else []
