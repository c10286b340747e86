"""Follows the data back from a run, through queues, iterators and dataset functions, to its files."""

from __future__ import absolute_import

import re

import numpy as np
import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..pipeline import VARIABLES
from . import subgraph
from .files import Source
from .messages import text

MYPY = False
if MYPY:
    from typing import Any

    from .observed import History, Ledger

FORMS = {
    "TFRecordReader": "records", "TextLineReader": "lines", "FixedLengthRecordReader": "fixed",
    "WholeFileReader": "whole", "TFRecordDataset": "records", "TextLineDataset": "lines",
    "FixedLengthRecordDataset": "fixed", "CSVDataset": "lines",
}  # fmt: skip
SIZES = ("header_bytes", "record_bytes", "footer_bytes")


def kind(op):
    # type: (Any) -> str
    """The type of an op, whatever its version."""
    return re.sub(r"^Experimental|V\d$", "", str(op.type)) if op is not None else ""


def function_graphs(dataset):
    # type: (Any) -> list[Any]
    return [each.function.graph for each in dataset._functions() if hasattr(each.function, "graph")]


class Upstream(object):
    """Every op that data passes on its way to some ops, the nearest first."""

    def __init__(self, roots, ledger, history):
        # type: (list[Any], Ledger, History) -> None
        self.ledger = ledger
        self.history = history
        self.ops = list(roots)
        seen = set(roots)
        for op in self.ops:
            for other in self._earlier(op):
                if other not in seen:
                    seen.add(other)
                    self.ops.append(other)

    def _earlier(self, op):
        # type: (Any) -> list[Any]
        found = [tensor.op for tensor in op.inputs] + list(op.control_inputs) + self._fillers(op)
        for graph in self._functions(op):
            found += [tensor.op for tensor in graph.outputs]
        if op.type == "Placeholder":
            # An argument of a dataset function comes from the dataset before it.
            found += [caller.inputs[0].op for caller in self._callers(op.graph) if caller.inputs]
        return found

    def _fillers(self, op):
        # type: (Any) -> list[Any]
        """What gives a queue, an iterator or a variable its content."""
        users = op.outputs[0].consumers() if op.outputs else []
        if kind(op).endswith("Queue"):
            return [user for user in users if user.type.startswith("QueueEnqueue")]
        if kind(op) == "Iterator":
            makers = [user for user in users if user.type == "MakeIterator"]
            return [self.history.makers[op]] if op in self.history.makers else makers
        if op.type in VARIABLES and op.outputs[0].dtype.base_dtype in (tf.string, tf.resource):
            # `match_filenames_once` keeps its names in a variable.
            assigned = [
                live_graph.origin(user.inputs[1]) for user in users if user.type in subgraph.ASSIGNMENTS
            ]
            return [each for each in assigned if each.type == "MatchingFiles"]
        return [self.ledger.one_shots[op]] if op in self.ledger.one_shots else []

    def _functions(self, op):
        # type: (Any) -> list[Any]
        return function_graphs(self.ledger.datasets[op]) if op in self.ledger.datasets else []

    def _callers(self, graph):
        # type: (Any) -> list[Any]
        return [op for op in self.ledger.datasets if graph in self._functions(op)]

    def of(self, op):
        # type: (Any) -> Upstream
        return Upstream([op], self.ledger, self.history)

    def find(self, *kinds):
        # type: (str) -> list[Any]
        return [op for op in self.ops if kind(op) in kinds]

    def value(self, tensor):
        # type: (Any) -> Any
        if tensor.op.type == "Placeholder" and tensor.graph.building_function:
            outer = [outer for outer, inner in tensor.graph.captures if inner is tensor]
            if outer and not hasattr(outer[0], "op"):
                return np.array(outer[0].numpy(), object)
            return self.value(outer[0]) if outer else None
        return subgraph.value(tensor, self.ledger.feeds)

    def number(self, tensor):
        # type: (Any) -> int | None
        found = self.value(tensor)
        return None if found is None or found.size != 1 else int(found.ravel()[0])

    def lists(self):
        # type: () -> list[tuple[Any, Any]]
        """The lists that producers and datasets start from, each with the op that takes it."""
        tensors = []
        for op in self.ops:
            if op.type.startswith("QueueEnqueue"):
                tensors += [(op, tensor) for tensor in list(op.inputs)[1:]]
            elif op.type in ("TensorSliceDataset", "TensorDataset"):
                tensors += [(op, tensor) for tensor in op.inputs]
            elif (
                (kind(op) in FORMS or kind(op) == "Gather") and op.inputs and op.inputs[0].dtype == tf.string
            ):
                tensors.append((op, op.inputs[0]))
        wanted = [(op, each) for op, each in tensors if each.dtype == tf.string or _is_range(each)]
        values = [(op, self.value(tensor)) for op, tensor in wanted]
        return [(op, found.ravel()) for op, found in values if found is not None]

    def names(self):
        # type: () -> list[str]
        """The strings in those lists."""
        strings = [each for _, found in self.lists() if found.dtype.kind in "OSU" for each in found]
        return sorted({text(each) for each in strings})

    def sources(self):
        # type: () -> list[Source]
        """The readers, each with the files that it reads."""
        found = []
        for op in self.ops:
            reader = live_graph.origin(op.inputs[0]) if op.type.startswith("ReaderRead") else op
            if kind(reader) in FORMS and op.inputs:
                source = Source(op, FORMS[kind(reader)], self.of(op).names())
                if reader is op:
                    self._dataset_options(source)
                else:
                    _reader_options(source, reader)
                found.append(source)
        return found

    def _dataset_options(self, source):
        # type: (Source) -> None
        op = source.op
        at = 5 if source.form == "fixed" else 1
        compression = self.value(op.inputs[at]) if len(op.inputs) > at else None
        source.compression = "" if compression is None else text(compression.ravel()[0])
        if source.form == "fixed":
            source.header, source.length, source.footer = (
                self.number(op.inputs[at]) or 0 for at in (1, 2, 3)
            )
        elif kind(op) == "CSVDataset":
            source.skipped = self.number(op.inputs[3]) or 0
        elif source.form == "lines":
            source.skipped = sum(self.number(each.inputs[1]) or 0 for each in self.find("SkipDataset")[:1])


def _reader_options(source, reader):
    # type: (Source, Any) -> None
    attrs = reader.node_def.attr
    source.compression = text(attrs["compression_type"].s or attrs["encoding"].s)
    source.skipped = attrs["skip_header_lines"].i
    source.header, source.length, source.footer = (attrs[name].i for name in SIZES)


def _is_range(tensor):
    # type: (Any) -> bool
    """`slice_input_producer` queues the row numbers. An empty Python list becomes a tensor of floats."""
    while tensor.op.type in ("Identity", "RandomShuffle"):
        tensor = tensor.op.inputs[0]
    return bool(tensor.op.type == "Range" or tensor.shape.num_elements() == 0)
