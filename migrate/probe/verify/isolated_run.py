"""Runs an edited copy of a pipeline in a session of its own, so the script's session is never touched."""

from __future__ import absolute_import

import random
import threading
import time

import numpy as np
import tensorflow.compat.v1 as tf

from ..journal import describe_run

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..graph.graphdef import Graph
    from ..pipeline import Pipeline, Runner

# How the branches of a join are driven.
THREADS, TURNS, SERIAL = "threads", "turns", "serial"


class PrivateSession(tf.Session):  # type: ignore[misc]
    """A session of the probe's own, whose runs are not intercepted."""


class PrivateGraph(tf.Graph):  # type: ignore[misc]
    """A graph of the probe's own, which is not taken for one of the script's."""


class PipelineCopy(object):
    """Takes batches from a copy of a pipeline, on a thread, so that a stalled one can be given up."""

    def __init__(self):
        # type: () -> None
        self._failure = None  # type: BaseException | None
        self._closed = False
        self._threads = []  # type: list[threading.Thread]
        self.placed = []  # type: list[str]
        # Once the input has ended: how many examples were too few for a batch, and a batch that holds them.
        self.dropped = None  # type: int | None
        self.remainder = None  # type: list[list[Any]] | None

    def sample(self, take, patience, tick):
        # type: (Callable[[list[list[Any]]], str | None], float, Callable[[], None]) -> tuple[str, Any]
        """Hand each batch to `take` until that names an end. Return the end and, for "error", the error.

        Give up when no batch comes for `patience` seconds, and call `tick` while waiting.
        """
        outcome = []  # type: list[tuple[str, Any]]
        last = [time.time()]

        def consume():
            # type: () -> None
            try:
                self._set_up()
                outcome.append((self._drain(take, last), None))
            except Exception as error:
                outcome.append(("error", describe_run(self._failure or error)))

        worker = self._start(consume)
        while worker.is_alive() and time.time() - last[0] < patience:
            worker.join(0.25)
            tick()
        result = outcome[0] if outcome else ("stalled", None)
        self._closed = True
        # Closing waits for the pipeline, which may be stuck in an op that cannot be cancelled.
        self._start(self._close).join(5)
        for thread in self._threads:
            thread.join(0.5)
        return result

    def _drain(self, take, last):
        # type: (Callable[[list[list[Any]]], str | None], list[float]) -> str
        """Give batches to `take` until it names an end or the input ends, and return the end.

        `last` holds the time of the latest batch.
        """
        end = None
        try:
            while not end and not self._closed:
                end = take(self._next())
                last[0] = time.time()
        except tf.errors.OutOfRangeError:
            if self._failure:
                raise
            self._take_leftovers()
            return "ended"
        return end or "cut"

    def _start(self, function, *arguments):
        # type: (Callable[..., None], Any) -> threading.Thread
        """Start a daemon thread that runs the function, and return it."""
        thread = threading.Thread(target=function, args=arguments)
        thread.daemon = True
        self._threads.append(thread)
        thread.start()
        return thread

    def _set_up(self):
        # type: () -> None
        """Initialize the copy, and start what fills it."""
        raise NotImplementedError

    def _next(self):
        # type: () -> list[list[Any]]
        """Return the next batch, as a list of parts for each field."""
        raise NotImplementedError

    def _close(self):
        # type: () -> None
        """Free the copy, and cancel what it waits for."""
        raise NotImplementedError

    def _take_leftovers(self):
        # type: () -> None
        """Fetch the examples that were too few for a last batch. Only a queue has any."""


class IsolatedRun(PipelineCopy):
    """A copy of a pipeline in a graph and a session of its own, with threads that do its runners' work."""

    def __init__(self, pipeline, graph, drive, device=None, config=None):
        # type: (Pipeline, Graph, str, str | None, Any) -> None
        """Import the edited graph. With a `device`, each batch also goes through a consumer there.

        `config` is that of the script's session. Without one, the copy runs on the CPU alone.
        """
        PipelineCopy.__init__(self)
        self._pipeline = pipeline
        self._drive = drive
        self._device = device
        self._feeds = dict(pipeline.feeds)
        self._graph = PrivateGraph()
        with self._graph.as_default():
            tf.import_graph_def(graph.graph_def, name="")
            find = self._graph.get_tensor_by_name
            self._fetches = [[find(tensor.name) for tensor in field.tensors] for field in pipeline.fields]
            self._assigns = [self._assign(name, value) for name, value in pipeline.values.items()]
            self._closers = [
                tf.raw_ops.QueueCloseV2(handle=find(recorded.queue.outputs[0].name))
                for recorded in pipeline.recorded_feeds
            ]
            self._consumers = self._add_consumers() if device else []
            self._tap = self._graph.get_operation_by_name(pipeline.tap.name)
            self._rest = self._leftover_ops() if self._tap.type == "QueueDequeueManyV2" else None
        self._session = PrivateSession(graph=self._graph, config=self._config_from(config))

    def _config_from(self, script_config):
        # type: (Any) -> Any
        """Return the copy's session config, from the script's or from None."""
        config = tf.ConfigProto(allow_soft_placement=not script_config or script_config.allow_soft_placement)
        if script_config:
            config.gpu_options.CopyFrom(script_config.gpu_options)
        else:
            config.device_count["GPU"] = 0
            # For a few batches, optimizing the graph takes longer than running it.
            config.graph_options.rewrite_options.disable_meta_optimizer = True
        # A pool of its own, with room for ops that block, such as a read that waits for a file name.
        config.use_per_session_threads = True
        runners = sum(
            len(runner.threads) if self._drive == THREADS else 1 for runner in self._pipeline.runners
        )
        config.inter_op_parallelism_threads = 4 + len(self._pipeline.recorded_feeds) + runners
        return config

    def _close(self):
        # type: () -> None
        self._session.close()

    def _assign(self, name, value):
        # type: (str, Any) -> tuple[Any, dict[Any, Any]]
        """Return an op that sets the named variable, and the feed that gives it the value."""
        variable = self._graph.get_operation_by_name(name)
        given = tf.placeholder(variable.get_attr("dtype"))
        if variable.type == "VarHandleOp":
            return tf.raw_ops.AssignVariableOp(resource=variable.outputs[0], value=given), {given: value}
        return tf.assign(variable.outputs[0], given, validate_shape=False).op, {given: value}

    def _leftover_ops(self):
        # type: () -> tuple[Any, Any, Any]
        """Return the tensors of the queue's size, the batch size, and a dequeue of whatever is left."""
        queue, size = self._tap.inputs
        types = self._tap.get_attr("component_types")
        rest = tf.raw_ops.QueueDequeueUpToV2(handle=queue, n=size, component_types=types)
        return tf.raw_ops.QueueSizeV2(handle=queue), size, rest

    def _take_leftovers(self):
        # type: () -> None
        """Fetch the examples that were too few for a last batch. Which they are depends on the order."""
        if self._rest is None:
            return
        self.dropped, size = map(int, self._session.run(self._rest[:2], self._feeds))
        # A sparse value is a handle, which can be used only once.
        if self.dropped and not any(field.sparse for field in self._pipeline.fields):
            rows = np.arange(size) % self.dropped
            rest = self._session.run(self._rest[2], self._feeds)
            feeds = {output.name: value[rows] for output, value in zip(self._tap.outputs, rest)}
            self.remainder = self._session.run(self._fetches, dict(self._feeds, **feeds))

    def _add_consumers(self):
        # type: () -> list[tuple[Any, Any]]
        """Add an op on the device for each numeric tensor. Return each op's input and its output."""
        # A fed factor keeps the optimizer from removing the consumer.
        one = tf.placeholder(tf.float32, [], name="probe_one")
        self._feeds[one.name] = 1.0
        tensors = [tensor for parts in self._fetches for tensor in parts]
        numbers = [tensor for tensor in tensors if tensor.dtype.is_floating or tensor.dtype.is_integer]
        numbers = numbers or [tf.size(tensors[0])]
        hosted = [tf.cast(tensor, tf.float32) for tensor in numbers]
        with tf.device("/device:%s:0" % self._device):
            return [(tensor, tf.multiply(tensor, one, name="probe_consumer")) for tensor in hosted]

    def _set_up(self):
        # type: () -> None
        pipeline = self._pipeline
        for assign, feed in self._assigns:
            self._session.run(assign, feed)
        for name in pipeline.variable_setup[::-1] + pipeline.table_setup + pipeline.iterator_setup:
            self._session.run(name, self._feeds)
        for placeholder, handle in pipeline.handles.items():
            self._feeds[placeholder] = self._session.run(handle)
        for recorded, close in zip(pipeline.recorded_feeds, self._closers):
            self._start(self._replay, recorded, close)
        for runner in pipeline.runners:
            if self._drive == THREADS:
                groups = [[op] for op in runner.threads]
            else:
                groups = [[op] for op in runner.branches] if runner.merges_batches else [runner.branches]
            working = list(groups)
            for group in groups:
                self._start(self._enqueue, runner, group, working)

    def _replay(self, recorded, close):
        # type: (Any, Any) -> None
        """Replay what Python fed to a queue, and then close the queue."""
        try:
            for op, feeds in recorded.items:
                self._session.run(op.name, feeds)
            self._session.run(close)
        except Exception as error:
            self._fail(error)

    def _fail(self, error):
        # type: (Exception) -> None
        """Keep the first error of a feeding thread, and close the session so that the reader stops."""
        if not self._closed:
            # This is the error that a Coordinator hides behind "queue is closed".
            self._failure = self._failure or error
            self._session.close()

    def _enqueue(self, runner, group, working):
        # type: (Runner, list[Any], list[Any]) -> None
        """Do a runner thread's work for each op in `group`, in a repeatable order.

        The last of the runner's groups that are `working` closes the queue.
        """
        # Turns in changing order: with a fixed one, an example could meet one branch in every epoch.
        turns = random.Random(0)
        try:
            calls = [self._session.make_callable(op.name) for op in group]
            while calls and not self._closed:
                for call in calls[:1] if self._drive == SERIAL else turns.sample(calls, len(calls)):
                    try:
                        call()
                    except runner.runner.queue_closed_exception_types:
                        calls.remove(call)
            working.pop()
            if not working and not self._closed:
                self._session.run(runner.close.name)
        except Exception as error:
            self._fail(error)

    def _next(self):
        # type: () -> list[list[Any]]
        if not self._device:
            return self._session.run(self._fetches, self._feeds)  # type: ignore[no-any-return]
        metadata = tf.RunMetadata()
        options = tf.RunOptions(output_partition_graphs=True)
        batch, pairs = self._session.run([self._fetches, self._consumers], self._feeds, options, metadata)
        for hosted, consumed in pairs:
            if not np.allclose(hosted, consumed, rtol=1e-6, atol=1e-30, equal_nan=True):
                raise ValueError("a batch changed on its way to the device")
        names = {consumer.op.name for _, consumer in self._consumers}
        nodes = [node for part in metadata.partition_graphs for node in part.node]
        self.placed = sorted({node.device for node in nodes if node.name in names})
        return batch  # type: ignore[no-any-return]
