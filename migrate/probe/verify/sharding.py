"""Takes one epoch of a dataset as a worker of `tf.distribute` would, and through the tf.data service.

The parent runs the program once for each worker, so each shard comes from a process of its own.
"""

from __future__ import absolute_import

import hashlib
import os
import time

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.distribute import input_ops
from tensorflow.python.eager import context

from ..graph import graph_summary
from ..graph.graphdef import BATCHERS, REPEATS
from ..journal import describe_run
from ..pipeline import Unsupported
from . import graph_edits
from .eager import dataset_graph
from .passes import MIDDLE, python_randomness

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..graph.graphdef import Graph, Node
    from ..pipeline import Pipeline
    from ..protocol import Job
    from .synthetic.redirect import FileRedirect

MOST_EXAMPLES = 50000
START_SECONDS = 60
GROUPERS = BATCHERS + ("GroupByWindowDataset",)
# These keep the order and number of what passes.
PASSIVE = ("MapDataset", "ParallelMapDataset", "PrefetchDataset", "OptionsDataset", "ModelDataset")


class Service(object):
    """A tf.data service: a dispatcher in this process, and its workers in others."""

    def __init__(self, count):
        # type: (int) -> None
        """Fork the workers now, because TensorFlow's threads would not survive a later fork."""
        self._pipes = [_fork_worker() for _ in range(count)]
        self._dispatcher = None  # type: Any

    def read(self, dataset):
        # type: (Any) -> Any
        """Return the dataset as the service delivers it, sharded dynamically.

        The first call starts the service.
        """
        service = tf.data.experimental.service
        if not self._dispatcher:
            self._dispatcher = _servers().DispatchServer()
            for pipe in self._pipes:
                os.write(pipe, ("%s\n%s\n" % (self._dispatcher.target, os.getcwd())).encode())
        deadline = time.time() + START_SECONDS
        while self._dispatcher._num_workers() < len(self._pipes):
            if time.time() > deadline:
                raise Unsupported("the workers of the tf.data service did not start")
            time.sleep(0.05)
        return dataset.apply(service.distribute(service.ShardingPolicy.DYNAMIC, self._dispatcher.target))


def _servers():
    # type: () -> Any
    """Return the module that has the service's server classes."""
    return tf.compat.v2.data.experimental.service


def _fork_worker():
    # type: () -> int
    """Fork a process that becomes a worker once it is told the dispatcher. Return the pipe that tells it."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(reading)
        return writing
    try:
        os.close(writing)
        with os.fdopen(reading) as orders:
            target, folder = orders.readline().rstrip("\n"), orders.readline().rstrip("\n")
            os.chdir(folder)
            config = _servers().WorkerConfig(target.partition("://")[2], "localhost:%port%")
            worker = _servers().WorkerServer(config)
            orders.read()
            del worker
    finally:
        os._exit(0)


class WorkerSampler(object):
    """Reads one epoch of a dataset in the role of one worker among several."""

    def __init__(self, job):
        # type: (Job) -> None
        self._count, self._index = job.workers, job.worker_index
        self._seconds = job.patience
        # The service binds every interface, so it starts only where the sandbox keeps it on this machine.
        may_serve = job.confines_ports and not job.offline
        self._service = Service(self._count) if self._index == 0 and may_serve else None

    def sample(self, pipeline, files, calls_python):
        # type: (Pipeline, FileRedirect | None, bool) -> dict[str, Any]
        """Return the examples of a whole epoch, of this worker's shard, and of the service if it runs."""
        if pipeline.values or pipeline.feeds:
            raise Unsupported("it takes values from a session, which other workers lack")
        with context.eager_mode(), python_randomness(MIDDLE, 0):
            # Reading it whole also writes the made-up files, which takes Python.
            found = {"whole": self._examples(lambda: _epoch(pipeline, files, False))}
            if found["whole"]["end"] != "ended":
                return found
            shard = (self._count, self._index, self._count)
            found["shard"] = self._examples(
                lambda: input_ops.auto_shard_dataset(_epoch(pipeline, files, True), *shard)
            )
            service = self._service
            if service and not calls_python:
                found["service"] = self._examples(lambda: service.read(_epoch(pipeline, files, True)))
        return found

    def _examples(self, make):
        # type: (Callable[[], Any]) -> dict[str, Any]
        """Read the dataset that `make` returns.

        Return a digest of each field of each example, and how it ended.
        """
        rows, deadline = [], time.time() + self._seconds  # type: list[list[str]], float
        try:
            for example in make():
                rows.append([_digest(tensor.numpy()) for tensor in example if tensor.dtype != tf.variant])
                if len(rows) > MOST_EXAMPLES or time.time() > deadline:
                    return {"end": "cut", "rows": rows, "error": None}
        except (tf.errors.OpError, UnicodeDecodeError) as error:
            return {"end": "error", "rows": rows, "error": describe_run(error)}
        return {"end": "ended", "rows": rows, "error": None}


def _digest(value):
    # type: (Any) -> str
    """Return a short hash of an array or a string."""
    array = np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
    content = b"\0".join(array.ravel()) if array.dtype == object else array.tobytes()
    return hashlib.sha256(content).hexdigest()[:12]


def _epoch(pipeline, files, is_written):
    # type: (Pipeline, FileRedirect | None, bool) -> Any
    """Return the dataset of one epoch's examples, before batching, with random ops frozen and shuffles at
    work.
    """
    graph = pipeline.copy()
    graph_edits.freeze_draws(graph, MIDDLE)
    graph_edits.place(graph, keep_scopes=False)
    for node in graph.of_kind(*REPEATS):
        slot = 1 if node.kind == "RepeatDataset" else 4
        if node.body.runs_once and graph_summary.carries_data(node):
            node.set_input(slot, node.add_constant(1, tf.int64))
    if files:
        files.redirect(graph, is_written)
    last = graph.top.by_name[dataset_graph.source_name(pipeline, graph)]
    options = _dataset(pipeline, graph, last).options()
    return _dataset(pipeline, graph, _before_batches(last)).with_options(options)


def _before_batches(last):
    # type: (Node) -> Node
    """Return the node of the examples that go into the last batcher, or `last` itself if there is none.

    Each worker would drop a last batch of its own, which is no fault of the sharding.
    """
    node = last  # type: Any
    while node.kind in PASSIVE + REPEATS:
        node = node.inputs[0]
    if node.kind in GROUPERS:
        return node.inputs[0]  # type: ignore[no-any-return]
    if any(earlier.kind in GROUPERS for earlier in node.upstream()):
        raise Unsupported("its batches pass a %s, so they cannot be split into examples" % node.kind)
    return last


def _dataset(pipeline, graph, node):
    # type: (Pipeline, Graph, Node) -> Any
    """Return a node as an eager dataset with flat elements."""
    attrs = node.proto.attr
    types = attrs["Toutput_types" if "Toutput_types" in attrs else "output_types"].list.type
    shapes = attrs["output_shapes"].list.shape
    spec = tuple(tf.TensorSpec(tf.TensorShape(shape), dtype) for shape, dtype in zip(shapes, types))
    return dataset_graph.as_dataset(pipeline, graph, node.name, spec or (tf.TensorSpec([], tf.string),))
