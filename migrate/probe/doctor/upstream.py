"""Follows the data back from a run, through queues, iterators and dataset functions, to its files.

This walks live ops and not a `graphdef.Graph`. A diagnosis needs what a GraphDef lacks: each op's traceback,
which cannot be found again by name within a function; the values that were fed; and eager datasets.
"""

from __future__ import absolute_import

import re

import numpy as np
import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..graph.file_format import READERS
from ..pipeline import VARIABLES
from . import subgraph
from .files import FileSource
from .messages import text

MYPY = False
if MYPY:
    from typing import Any

    from .observed import ObservedState, SessionHistory

SIZES = ("header_bytes", "record_bytes", "footer_bytes")


def kind(op):
    # type: (Any) -> str
    """Return an op's type without its version, as "BatchDataset" for "BatchDatasetV2". Return "" for None."""
    return re.sub(r"^Experimental|V\d$", "", str(op.type)) if op is not None else ""


def function_graphs(dataset):
    # type: (Any) -> list[Any]
    """Return the graphs of the functions that a dataset calls, such as that of its `map`."""
    return [wrapper.function.graph for wrapper in dataset._functions() if hasattr(wrapper.function, "graph")]


class Upstream(object):
    """Every op that data passes on its way to some ops, the nearest first."""

    def __init__(self, roots, observed, history):
        # type: (list[Any], ObservedState, SessionHistory) -> None
        self.observed = observed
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
        """Return the ops that data passes just before this op."""
        found = [tensor.op for tensor in op.inputs] + list(op.control_inputs) + self._fillers(op)
        for graph in self._functions(op):
            found += [tensor.op for tensor in graph.outputs]
        if op.type == "Placeholder":
            # An argument of a dataset function comes from the dataset before it.
            found += [caller.inputs[0].op for caller in self._callers(op.graph) if caller.inputs]
        return found

    def _fillers(self, op):
        # type: (Any) -> list[Any]
        """Return the ops that give a queue, an iterator or a variable its content."""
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
            return [value for value in assigned if value.type == "MatchingFiles"]
        return [self.observed.one_shots[op]] if op in self.observed.one_shots else []

    def _functions(self, op):
        # type: (Any) -> list[Any]
        """Return the graphs of a dataset op's functions."""
        return function_graphs(self.observed.datasets[op]) if op in self.observed.datasets else []

    def _callers(self, graph):
        # type: (Any) -> list[Any]
        """Return the dataset ops that call the function with this graph."""
        return [op for op in self.observed.datasets if graph in self._functions(op)]

    def of(self, op):
        # type: (Any) -> Upstream
        """Return what is upstream of one op."""
        return Upstream([op], self.observed, self.history)

    def find(self, *kinds):
        # type: (str) -> list[Any]
        """Return the ops of these kinds, the nearest first."""
        return [op for op in self.ops if kind(op) in kinds]

    def value(self, tensor):
        # type: (Any) -> Any
        """Return a tensor's value as an array if it follows from constants and feeds, else None."""
        if tensor.op.type == "Placeholder" and tensor.graph.building_function:
            outer = [outer for outer, inner in tensor.graph.captures if inner is tensor]
            if outer and not hasattr(outer[0], "op"):
                return np.array(outer[0].numpy(), object)
            return self.value(outer[0]) if outer else None
        return subgraph.value(tensor, self.observed.feeds)

    def number(self, tensor):
        # type: (Any) -> int | None
        """Return a tensor's value if it is one known number, else None."""
        found = self.value(tensor)
        return None if found is None or found.size != 1 else int(found.ravel()[0])

    def lists(self):
        # type: () -> list[tuple[Any, Any]]
        """Return the lists that producers and datasets start from, each after the op that takes it."""
        tensors = []
        for op in self.ops:
            if op.type.startswith("QueueEnqueue"):
                tensors += [(op, tensor) for tensor in list(op.inputs)[1:]]
            elif op.type in ("TensorSliceDataset", "TensorDataset"):
                tensors += [(op, tensor) for tensor in op.inputs]
            elif (
                (kind(op) in READERS or kind(op) == "Gather")
                and op.inputs
                and op.inputs[0].dtype == tf.string
            ):
                tensors.append((op, op.inputs[0]))
        wanted = [(op, tensor) for op, tensor in tensors if tensor.dtype == tf.string or _is_range(tensor)]
        values = [(op, self.value(tensor)) for op, tensor in wanted]
        return [(op, found.ravel()) for op, found in values if found is not None]

    def names(self):
        # type: () -> list[str]
        """Return the distinct strings in the pipeline's starting lists, sorted."""
        strings = [item for _, found in self.lists() if found.dtype.kind in "OSU" for item in found]
        return sorted({text(item) for item in strings})

    def sources(self):
        # type: () -> list[FileSource]
        """Return the readers and record datasets, each with its settings and its files."""
        found = []
        for op in self.ops:
            reader = live_graph.origin(op.inputs[0]) if op.type.startswith("ReaderRead") else op
            if kind(reader) in READERS and op.inputs:
                source = FileSource(op, READERS[kind(reader)], self.of(op).names())
                if reader is op:
                    self._dataset_options(source)
                else:
                    _reader_options(source, reader)
                found.append(source)
        return found

    def _dataset_options(self, source):
        # type: (FileSource) -> None
        """Set a source's compression, record sizes and header lines from its dataset op's inputs."""
        op = source.op
        at = 5 if source.form == "fixed-length" else 1
        compression = self.value(op.inputs[at]) if len(op.inputs) > at else None
        source.compression = "" if compression is None else text(compression.ravel()[0])
        if source.form == "fixed-length":
            source.header, source.length, source.footer = (
                self.number(op.inputs[at]) or 0 for at in (1, 2, 3)
            )
        elif kind(op) == "CSVDataset":
            source.skipped = self.number(op.inputs[3]) or 0
        elif source.form == "text":
            source.skipped = sum(self.number(skip.inputs[1]) or 0 for skip in self.find("SkipDataset")[:1])


def _reader_options(source, reader):
    # type: (FileSource, Any) -> None
    """Set a source's compression, record sizes and header lines from its reader op's attributes."""
    attrs = reader.node_def.attr
    source.compression = text(attrs["compression_type"].s or attrs["encoding"].s)
    source.skipped = attrs["skip_header_lines"].i
    source.header, source.length, source.footer = (attrs[name].i for name in SIZES)


def _is_range(tensor):
    # type: (Any) -> bool
    """Whether a tensor is a range or is empty, and so may be an input list though it holds no strings.

    `slice_input_producer` queues the row numbers. An empty Python list becomes a tensor of floats.
    """
    while tensor.op.type in ("Identity", "RandomShuffle"):
        tensor = tensor.op.inputs[0]
    return bool(tensor.op.type == "Range" or tensor.shape.num_elements() == 0)
