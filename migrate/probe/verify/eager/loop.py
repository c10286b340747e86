"""Runs an edited copy of a dataset in an eager loop."""

from __future__ import absolute_import

import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

from ..isolated_run import PipelineCopy
from . import dataset_graph

MYPY = False
if MYPY:
    from typing import Any

    from ...graph.graphdef import Graph
    from ...pipeline import Pipeline


class EagerRun(PipelineCopy):
    """A copy of a pipeline that is read through an eager iterator."""

    def __init__(self, pipeline, graph):
        # type: (Pipeline, Graph) -> None
        PipelineCopy.__init__(self)
        self._pipeline = pipeline
        self._graph = graph
        self._iterator = None  # type: Any

    def _set_up(self):
        # type: () -> None
        pipeline, graph = self._pipeline, self._graph
        with context.eager_mode():
            name = dataset_graph.source_name(pipeline, graph)
            self._iterator = iter(dataset_graph.as_dataset(pipeline, graph, name, pipeline.eager_spec))

    def _next(self):
        # type: () -> list[list[Any]]
        with context.eager_mode():
            values = tf.nest.flatten(self._iterator.get_next())
        return [
            [part.numpy() for part in (value.indices, value.values, value.dense_shape)]
            if isinstance(value, tf.SparseTensor)
            else [value.numpy()]
            for value in values
            if not isinstance(value, tf.RaggedTensor)
        ]

    def _close(self):
        # type: () -> None
        self._iterator = None
