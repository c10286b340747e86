"""Lifts one pipeline out of the target's graph, with the state that a copy of it needs to run."""

from __future__ import absolute_import

import tensorflow.compat.v1 as tf

from .graph import live_graph
from .graph.graphdef import Graph, function_names, matching_files

MYPY = False
if MYPY:
    from typing import Any, Callable

    from .fields import Field

    Reader = Callable[[Any], Any]

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")


class Unsupported(Exception):
    """The pipeline cannot be copied; the message says why."""


class Runner(object):
    """A queue runner, and what its enqueue ops read and fill."""

    def __init__(self, runner):
        # type: (Any) -> None
        self.runner = runner
        self.threads = [live_graph.op_of(op) for op in runner.enqueue_ops]
        self.branches = live_graph.distinct(self.threads)
        self.close = live_graph.op_of(runner.close_op)
        ops = live_graph.ancestors(self.branches, live_graph.is_tap)
        self.taps = [op for op in ops if live_graph.is_tap(op)]
        self.fills = [live_graph.origin(op.inputs[0]) for op in ops if op.type.startswith("QueueEnqueue")]
        self.fills = self.fills or [live_graph.op_of(getattr(runner.queue, "queue_ref", runner.queue))]
        # Branches that each wait for a whole batch, as buckets do, cannot take turns on one thread.
        self.merges_batches = len(self.branches) > 1 and any(map(_takes_many, self.taps))


def _takes_many(tap):
    # type: (Any) -> bool
    """Whether a tap dequeues a whole batch."""
    return bool(tap.type.startswith(("QueueDequeueMany", "QueueDequeueUpTo")))


def all_runners(graph):
    # type: (Any) -> list[Runner]
    """Return the queue runners in all of a graph's collections."""
    keys = [key for key in graph.get_all_collection_keys() if isinstance(key, str)]
    found = [item for key in keys for item in graph.get_collection(key)]
    return [Runner(item) for item in live_graph.distinct(found) if isinstance(item, tf.train.QueueRunner)]


def unread_taps(graph, read):
    # type: (Any, set[Any]) -> list[Any]
    """Return one tap for each pipeline's end from which no tap in `read` takes."""
    inner = {tap for runner in all_runners(graph) for tap in runner.taps}
    sources = {live_graph.origin(tap.inputs[0]) for tap in read}
    found = []
    for tap in filter(live_graph.is_tap, graph.get_operations()):
        if tap not in inner and live_graph.origin(tap.inputs[0]) not in sources:
            sources.add(live_graph.origin(tap.inputs[0]))
            found.append(tap)
    return found


def runners_behind(taps, runners):
    # type: (list[Any], list[Runner]) -> list[Runner]
    """Return the runners that must work for these taps to deliver."""
    needed = []  # type: list[Runner]
    pending = list(taps)
    while pending:
        queue = live_graph.source_of(pending.pop())
        for runner in runners:
            if queue in runner.fills and runner not in needed:
                needed.append(runner)
                pending += runner.taps
    return needed


class Pipeline(object):
    """The part of a graph that feeds one tap, and what must be run or fed to set up a copy of it."""

    def __init__(self, tap, fields, runners, initializers, feeds, read, recorded_feeds):
        # type: (Any, list[Field], list[Runner], dict[Any, Any], dict[str, Any], Reader, dict[Any, Any]) -> None
        """Gather the pipeline's ops and state, or raise `Unsupported`.

        `initializers` maps an iterator to the op that the script initialized it with, and `feeds` holds what
        the script fed. `read` gives the value of a tensor in the script's session, or None. `recorded_feeds`
        holds what Python gave to each queue that has no runner.
        """
        if tap._control_flow_context is not None:
            raise Unsupported("the batch is taken inside a cond or a loop")
        self.tap = tap
        self.fields = fields
        self.match = matching_files  # type: Callable[[Any], Any]
        # The structure of the elements, if the program's own dataset is eager.
        self.eager_spec = None  # type: Any
        self.runners = runners_behind([tap], runners)
        self.feeders = {}  # type: dict[str, list[str]]
        self.values = {}  # type: dict[str, Any]
        self.variable_setup = []  # type: list[str]
        self.table_setup = []  # type: list[str]
        self.iterator_setup = []  # type: list[str]
        self.handles = {}  # type: dict[str, str]
        self._initializers = initializers
        self._feeds = feeds
        self._read = read
        self._known_feeds = recorded_feeds
        self.recorded_feeds = []  # type: list[Any]
        self.ops = self._gather()
        self.feeds = {tensor.name: feeds[tensor.name] for op in self.ops for tensor in op.outputs
                      if op.type.startswith("Placeholder") and tensor.name in feeds}  # fmt: skip
        self.graph_def = _graph_def(tap.graph, self.ops)
        outputs = [(op.name, op.outputs[0].shape) for op in self.ops if op.outputs]
        self._static_shapes = {name: shape.as_list() for name, shape in outputs if shape.ndims}

    def copy(self):
        # type: () -> Graph
        """Return a fresh copy of the pipeline's graph, which may be edited."""
        graph_def = tf.GraphDef()
        graph_def.CopyFrom(self.graph_def)
        return Graph(graph_def, self.feeders, self._static_shapes, self.match)

    def _gather(self):
        # type: () -> list[Any]
        """Return all ops of the pipeline: those of its fields, its runners and its set-up."""
        roots = [self.tap] + [tensor.op for field in self.fields for tensor in field.tensors]
        for runner in self.runners:
            roots += runner.branches + [runner.close]
            for queue in runner.fills:
                self.feeders.setdefault(queue.name, []).extend(op.name for op in runner.branches)
        done = set()  # type: set[Any]
        while True:
            ops = live_graph.ancestors(roots)
            fresh = [op for op in ops if op not in done]
            if not fresh:
                return ops
            done.update(fresh)
            for op in fresh:
                roots += self._setup_for(op)

    def _setup_for(self, op):
        # type: (Any) -> list[Any]
        """Record how to give a stateful op its state, and return the ops which that takes."""
        users = [user for tensor in op.outputs for user in tensor.consumers()]
        if op.type.startswith(live_graph.QUEUE_READS) and live_graph.source_of(op).name not in self.feeders:
            return self._setup_for_fed_queue(live_graph.source_of(op))
        if op.type in VARIABLES:
            return self._setup_for_variable(op, users)
        if op.type.startswith("IteratorFromStringHandle"):
            return self._setup_for_feedable(op)
        if op.type in ("Iterator", "IteratorV2"):
            makers = [user for user in users if user.type == "MakeIterator"]
            maker = self._initializers.get(op) or (makers[0] if makers else None)
            if maker is None:
                raise Unsupported("the iterator '%s' has no dataset" % op.name)
            self.iterator_setup.insert(0, maker.name)
            self.feeders[op.name] = [maker.name]
            return [maker]
        loaders = [user for user in users if user.type.startswith(("InitializeTable", "LookupTableImport"))]
        loaders = loaders[:1] if op.type.startswith("HashTable") else []
        self.table_setup += [loader.name for loader in loaders]
        return loaders

    def _setup_for_fed_queue(self, queue):
        # type: (Any) -> list[Any]
        """Record that a queue is filled by replaying what Python fed, and return its enqueue ops."""
        recorded = self._known_feeds.get(queue)
        if recorded is None or recorded.problem:
            raise Unsupported(
                recorded.problem if recorded else "no queue runner fills the queue '%s'" % queue.name
            )
        enqueues = live_graph.distinct(op for op, _ in recorded.items)
        self.feeders[queue.name] = [op.name for op in enqueues]
        self.recorded_feeds.append(recorded)
        return enqueues

    def _setup_for_variable(self, op, users):
        # type: (Any, list[Any]) -> list[Any]
        """Record a variable's present value, or else return its initializer, which the copy is to run."""
        assigns = [user for user in users if user.type in ("Assign", "AssignVariableOp")]
        assigns = sorted(assigns, key=lambda assign: assign._id)[:1]
        # Epoch counters start again. File patterns are matched again, so that synthetic files are found.
        afresh = any(user.type.endswith("CountUpTo") for user in users) or any(
            ancestor.type == "MatchingFiles" for ancestor in live_graph.ancestors(assigns)
        )
        reads = [user.outputs[0] for user in users if user.type == "ReadVariableOp"]
        value = None if afresh else self._read(reads[0] if reads else op.outputs[0])
        if value is not None:
            self.values[op.name] = value
            return []
        self.variable_setup += [assign.name for assign in assigns]
        return assigns

    def _setup_for_feedable(self, op):
        # type: (Any) -> list[Any]
        """Record which iterator a feedable iterator stands for, and return the op that gives its handle."""
        exporter = exporter_of(op, self._feeds, self._read)
        if exporter is None:
            raise Unsupported("no iterator is known for the handle of '%s'" % op.name)
        self.handles[op.inputs[0].name] = exporter.outputs[0].name
        self.feeders[op.name] = [exporter.name]
        return [exporter]


def exporter_of(feedable, feeds, read):
    # type: (Any, dict[str, Any], Callable[[Any], Any]) -> Any
    """Return the `string_handle()` op whose value was last fed to a feedable iterator, or None."""
    handle = feeds.get(feedable.inputs[0].name)
    for op in feedable.graph.get_operations():
        if op.type == "IteratorToStringHandle" and handle is not None and read(op.outputs[0]) == handle:
            return op
    return None


def _graph_def(graph, ops):
    # type: (Any, list[Any]) -> Any
    """Return a GraphDef that holds only these ops and the functions that they use."""
    whole = graph.as_graph_def()
    names = {op.name for op in ops}
    part = tf.GraphDef()
    part.versions.CopyFrom(whole.versions)
    protos = {proto.name: proto for proto in whole.node if proto.name in names}
    part.node.extend(protos[op.name] for op in ops)
    for proto in part.node:
        if "_class" in proto.attr:  # It may name an op that was left out.
            del proto.attr["_class"]
    functions = {function.signature.name: function for function in whole.library.function}
    pending = list(part.node)
    while pending:
        proto = pending.pop()
        for name in function_names(proto) + [proto.op]:
            if name in functions:
                function = functions.pop(name)
                part.library.function.extend([function])
                pending += list(function.node_def)
    return part
