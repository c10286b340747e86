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
TRANSFORMERS = DECODERS + ("ReadFile", "StringSplit", "StringJoin", "Substr", "PyFunc", "EagerPyFunc")


class BadRecord(object):
    """The record on which an op fails, and what its search found out on the way."""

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


def find_by_error(op, error, upstream):
    # type: (Any, BaseException, Upstream) -> BadRecord | None
    """Return the first record on which `op` raises this error again, or None if none is found."""
    if kind(op) == "Assert":
        return _search(op.inputs[0], op.inputs[0], _is_false, upstream)
    if op is None or not op.outputs or not op.inputs:
        return None

    def is_bad(copy, given):
        # type: (subgraph.Subgraph, Any) -> bool
        try:
            copy.run([given], 0)
        except tf.errors.OpError as again:
            return _error_key(again) == _error_key(error)
        return False

    return _search(op.outputs[0], op.inputs[0], is_bad, upstream)


def find_by_shape(tensor, shape, upstream):
    # type: (Any, list[int], Upstream) -> BadRecord | None
    """Return the first record that gives a tensor this shape, or None if none is found."""

    def is_bad(copy, given):
        # type: (subgraph.Subgraph, Any) -> bool
        return list(getattr(_try_run(copy, given, 0), "shape", [-1])) == shape

    return _search(tensor, tensor, is_bad, upstream)


def _is_false(copy, given):
    # type: (subgraph.Subgraph, Any) -> bool
    """Whether an assertion's condition can be computed for the record, and is false."""
    holds = _try_run(copy, given, 0)
    return holds is not None and not holds


def _error_key(error):
    # type: (BaseException) -> str
    """Return the error's cause without the position in the batch, so that two errors can be compared."""
    return re.sub(r"(record|Index:) \d+", "", cause(error))


def _try_run(copy, given, output):
    # type: (subgraph.Subgraph, Any, int) -> Any
    """Return one output of the subgraph for a record, or None if the run fails."""
    try:
        return copy.run([given], output)
    except tf.errors.OpError:
        return None


def _is_entry_op(op):
    # type: (Any) -> bool
    """Whether an op brings records into the per-example code: a tap, a slice or a placeholder."""
    sliced = kind(op) == "Gather" and live_graph.is_tap(live_graph.origin(op.inputs[1]))
    return sliced or live_graph.is_tap(op) or op.type == "Placeholder"


def _search(result, operand, is_bad, upstream):
    # type: (Any, Any, Callable[[subgraph.Subgraph, Any], bool], Upstream) -> BadRecord | None
    """Return the first record for which `is_bad` holds, running a copy of the ops up to `result` on each.

    Return None if those ops have other than one string input, cannot run apart, or the time is up.
    """
    ops = live_graph.ancestors([result.op], _is_entry_op)
    inputs = [tensor for op in ops if not _is_entry_op(op) for tensor in op.inputs if _is_entry_op(tensor.op)]
    entries = list({tensor.name: tensor for tensor in inputs}.values())
    if len(entries) != 1 or entries[0].dtype != tf.string:
        return None
    entry = entries[0]
    reads = [op.inputs[0] for op in ops if op.type == "ReadFile"][-1:]
    try:
        copy = subgraph.Subgraph([result, operand] + reads, [entry])
    except ValueError:
        return None
    deadline = time.time() + SEARCH_SECONDS
    for at, record in enumerate(_candidates(entry, upstream.of(entry.op), upstream)):
        given = [record.content] * (entry.shape.as_list()[0] or 1) if entry.shape.ndims else record.content
        if is_bad(copy, given):
            file = _try_run(copy, given, 2) if reads else None
            return BadRecord(record, at == 0, file and text(file), _try_run(copy, given, 1))
        if time.time() > deadline:
            break
    return None


def _candidates(entry, before, whole):
    # type: (Any, Upstream, Upstream) -> Iterator[Record]
    """Yield the records or list items that can arrive as `entry`, unless an op has transformed them."""
    if before.find(*TRANSFORMERS):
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
    """Return the list of strings whose items arrive as `entry`, or an empty list if that is unclear."""
    columns = [found for _, found in before.lists() if found.dtype.kind in "OSU"]
    if entry.op.type == "Placeholder" and entry.graph.building_function:
        arguments = [tensor.name for tensor in entry.graph.inputs if tensor.dtype == tf.string]
        return columns[arguments.index(entry.name)] if len(arguments) == len(columns) else []
    return columns[0] if len(columns) == 1 else []
