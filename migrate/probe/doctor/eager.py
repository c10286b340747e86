"""Datasets that a Python loop reads with eager execution on. Only their functions have a graph."""

from __future__ import absolute_import

import re

import numpy as np
import tensorflow.compat.v1 as tf

from . import errors
from .messages import whole_message
from .observed import SessionHistory
from .upstream import Upstream, function_graphs

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame
    from .faults import Fault
    from .observed import ObservedState


class EagerUpstream(Upstream):
    """The ops in the functions of an eager dataset, and of the datasets that it is made from."""

    def __init__(self, dataset, observed, roots=None):
        # type: (Any, ObservedState, list[Any] | None) -> None
        self._dataset = dataset
        super(EagerUpstream, self).__init__(roots or _results(chain(dataset)), observed, SessionHistory())

    def _earlier(self, op):
        # type: (Any) -> list[Any]
        found = super(EagerUpstream, self)._earlier(op)
        for dataset in chain(self._dataset) if op.type == "Placeholder" else []:
            if op.graph in function_graphs(dataset):
                found += [result for result in _results(chain(dataset)) if result.graph is not op.graph]
        return found

    def of(self, op):
        # type: (Any) -> Upstream
        return EagerUpstream(self._dataset, self.observed, [op])

    def lists(self):
        # type: () -> list[tuple[Any, Any]]
        """Return the lists that the datasets start from. A list in an eager tensor has None for its op."""
        tensors = [tensor for dataset in chain(self._dataset) for tensor in getattr(dataset, "_tensors", [])]
        names = [np.array(tensor.numpy(), object).ravel() for tensor in tensors if tensor.dtype == tf.string]
        return [(None, items) for items in names] + super(EagerUpstream, self).lists()


def failure(dataset, error, frames, observed):
    # type: (Any, Any, list[Frame], ObservedState) -> Fault
    """Return the fault behind an error that an eager dataset raised. `frames` is where it was read."""
    upstream = EagerUpstream(dataset, observed)
    fault = errors.diagnose(errors.failing_op(error, upstream), error, upstream)
    fault.frames = fault.frames or frames
    return fault


def within_a_graph(error, frames, observed):
    # type: (BaseException, list[Frame], ObservedState) -> Fault | None
    """Return the fault if the error comes from a dataset that Keras or a `tf.function` reads."""
    is_input = isinstance(error, tf.errors.OpError) and re.search(r"IteratorGetNext", whole_message(error))
    if not is_input or observed.iterated is None or isinstance(error, tf.errors.OutOfRangeError):
        return None
    return failure(observed.iterated, error, frames, observed)


def chain(dataset):
    # type: (Any) -> list[Any]
    """Return a dataset and all the datasets that it is made from.

    Record datasets wrap the one that does the work.
    """
    inner = getattr(dataset, "_impl", None)
    if inner is None:
        inner = getattr(dataset, "_dataset", None)
    earlier = dataset._inputs() if inner is None else [inner]
    return [dataset] + [source for other in earlier for source in chain(other)]


def _results(datasets):
    # type: (list[Any]) -> list[Any]
    """Return the ops that give the results of the datasets' functions."""
    return [
        tensor.op for dataset in datasets for graph in function_graphs(dataset) for tensor in graph.outputs
    ]
