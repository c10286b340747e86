"""Runs a part of the target's graph in a session of its own, so that the target's state stays as it is."""

from __future__ import absolute_import

import contextlib

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.eager import context

from ..graph import live_graph
from ..graph.graphdef import DRAWS, PYTHON_CALLS
from ..pipeline import VARIABLES
from .messages import as_op_error

MYPY = False
if MYPY:
    from typing import Any, Iterator

ASSIGNMENTS = ("Assign", "AssignVariableOp")
# Stateful ops that a copy can run without waiting for, or touching, anything of the target's.
SELF_CONTAINED = DRAWS + ("Assert", "If", "Case", "While", "Print", "PrintV2", "ReadFile", "MatchingFiles")

eager_mode = context.eager_mode


class PrivateSession(tf.Session):  # type: ignore[misc]
    """A session of the probe's own, whose runs are not monitored."""


class Subgraph(object):
    """A copy of the ops between `inputs` and `outputs`, in a graph and a session of its own."""

    def __init__(self, outputs, inputs):
        # type: (list[Any], list[Any]) -> None
        """Copy the ops. Raise ValueError if they cannot run apart from the target."""
        names = [tensor.name for tensor in inputs]
        ops = live_graph.ancestors([tensor.op for tensor in outputs if tensor.name not in names], None, names)
        if any(_needs_state(op) for op in ops):
            raise ValueError("it depends on the target's state")
        placeholders = {name: "given_%d" % at for at, name in enumerate(names)}
        graph = tf.Graph()
        with graph.as_default():
            self._inputs = [tf.placeholder(tensor.dtype, name=placeholders[tensor.name]) for tensor in inputs]
            graph_def = graph.as_graph_def()
        graph_def.library.CopyFrom(_library(ops))
        for op in ops:
            node = graph_def.node.add()
            node.CopyFrom(op.node_def)
            node.device = ""
            for attr in [attr for attr in node.attr if attr.startswith("_")]:
                del node.attr[attr]
            node.input[:] = [placeholders.get(ref if ":" in ref else ref + ":0", ref) for ref in node.input]
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
        self._outputs = [
            placeholders[tensor.name] + ":0" if tensor.name in names else tensor.name for tensor in outputs
        ]
        self._session = PrivateSession(graph=graph, config=tf.ConfigProto(device_count={"GPU": 0}))

    def run(self, values, output):
        # type: (list[Any], int) -> Any
        """Feed `values` to the inputs, and return the output with the index `output`."""
        feeds = {tensor.name: value for tensor, value in zip(self._inputs, values)}
        try:
            found = self._session.run(self._outputs[output], feeds)
        except UnicodeDecodeError as error:
            raise as_op_error(error)
        # A string that is fed and fetched at once comes back as an array.
        return found.item() if isinstance(found, np.ndarray) and not found.ndim else found


def _needs_state(op):
    # type: (Any) -> bool
    """Whether an op calls Python, or depends on state in the target's session."""
    return bool(op.type in PYTHON_CALLS or (op.op_def.is_stateful and op.type not in SELF_CONTAINED))


def _library(ops):
    # type: (list[Any]) -> Any
    """Return the graph's function library if one of the ops calls a function, else an empty library."""
    calls = any(attr.HasField("func") for op in ops for attr in op.node_def.attr.values())
    return (ops[0].graph.as_graph_def() if calls else tf.GraphDef()).library


def value(tensor, feeds):
    # type: (Any, dict[Any, Any]) -> Any
    """Return a tensor's value, ignoring shuffles, if it follows from constants and feeds. Else return None.

    Unlike `graphdef.Node.constant`, this runs the ops, and so knows every op that has no state.
    """
    while tensor.op not in feeds:
        if tensor.op.type in VARIABLES:
            assignments = [user for user in tensor.consumers() if user.type in ASSIGNMENTS]
            if not assignments:
                return None
            tensor = min(assignments, key=lambda op: op._id).inputs[1]
        elif tensor.op.type in ("Identity", "RandomShuffle", "ReadVariableOp"):
            tensor = tensor.op.inputs[0]
        else:
            break
    if tensor.op.type == "Const":
        return tf.make_ndarray(tensor.op.get_attr("value"))
    fed = [op for op in live_graph.ancestors([tensor.op]) if op in feeds]
    try:
        found = Subgraph([tensor], [op.outputs[0] for op in fed]).run([feeds[op] for op in fed], 0)
    except (ValueError, tf.errors.OpError):
        return None
    return np.array(found, object) if isinstance(found, bytes) else np.asarray(found)


@contextlib.contextmanager
def unfinalized(graph):
    # type: (Any) -> Iterator[None]
    """Let the probe add ops to the target's graph within the block, even if the graph is finalized."""
    finalized, graph._finalized = graph._finalized, False
    try:
        with graph.as_default(), graph.control_dependencies(None):
            yield
    finally:
        graph._finalized = finalized


def queue_size(session, queue):
    # type: (Any, Any) -> tuple[int, bool]
    """Return how many elements one of the target's queues holds, and whether the queue is closed."""
    with unfinalized(queue.graph):
        handle = tf.QueueBase(queue.get_attr("component_types"), None, None, queue.outputs[0])
        fetches = [handle.size(), handle.is_closed()]
    size, closed = session._run(None, fetches, None, None, None)
    return int(size), bool(closed)
