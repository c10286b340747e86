"""Datasets that a Python loop reads with eager execution on. Only their functions have a graph."""

from __future__ import absolute_import

import re

import numpy as np
import tensorflow.compat.v1 as tf

from . import errors
from .messages import whole_message
from .observed import History
from .upstream import Upstream, function_graphs

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame
    from .faults import Fault
    from .observed import Ledger


class EagerUpstream(Upstream):
    def __init__(self, dataset, ledger, roots=None):
        # type: (Any, Ledger, list[Any] | None) -> None
        self._dataset = dataset
        super(EagerUpstream, self).__init__(roots or _results(chain(dataset)), ledger, History())

    def _earlier(self, op):
        # type: (Any) -> list[Any]
        found = super(EagerUpstream, self)._earlier(op)
        for dataset in chain(self._dataset) if op.type == "Placeholder" else []:
            if op.graph in function_graphs(dataset):
                found += [each for each in _results(chain(dataset)) if each.graph is not op.graph]
        return found

    def of(self, op):
        # type: (Any) -> Upstream
        return EagerUpstream(self._dataset, self.ledger, [op])

    def lists(self):
        # type: () -> list[tuple[Any, Any]]
        tensors = [each for dataset in chain(self._dataset) for each in getattr(dataset, "_tensors", [])]
        names = [np.array(each.numpy(), object).ravel() for each in tensors if each.dtype == tf.string]
        return [(None, each) for each in names] + super(EagerUpstream, self).lists()


def failure(dataset, error, frames, ledger):
    # type: (Any, Any, list[Frame], Ledger) -> Fault
    upstream = EagerUpstream(dataset, ledger)
    fault = errors.diagnose(errors.failing_op(error, upstream), error, upstream)
    fault.frames = fault.frames or frames
    return fault


def within_a_graph(error, frames, ledger):
    # type: (BaseException, list[Frame], Ledger) -> Fault | None
    """For the error of a dataset that Keras or a `tf.function` reads."""
    is_input = isinstance(error, tf.errors.OpError) and re.search(r"IteratorGetNext", whole_message(error))
    if not is_input or ledger.iterated is None or isinstance(error, tf.errors.OutOfRangeError):
        return None
    return failure(ledger.iterated, error, frames, ledger)


def chain(dataset):
    # type: (Any) -> list[Any]
    """A dataset and all that it is made from. The datasets of records wrap the one that does the work."""
    inner = getattr(dataset, "_impl", None)
    if inner is None:
        inner = getattr(dataset, "_dataset", None)
    earlier = dataset._inputs() if inner is None else [inner]
    return [dataset] + [each for other in earlier for each in chain(other)]


def _results(datasets):
    # type: (list[Any]) -> list[Any]
    return [tensor.op for each in datasets for graph in function_graphs(each) for tensor in graph.outputs]
