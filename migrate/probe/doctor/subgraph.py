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


class Session(tf.Session):  # type: ignore[misc]
    """The watch leaves sessions of this class alone."""


class Copy(object):
    """The ops between `inputs` and `outputs`."""

    def __init__(self, outputs, inputs):
        # type: (list[Any], list[Any]) -> None
        """Raises ValueError if they cannot run apart from the target."""
        names = [tensor.name for tensor in inputs]
        ops = live_graph.ancestors([tensor.op for tensor in outputs if tensor.name not in names], None, names)
        if any(_needs_state(op) for op in ops):
            raise ValueError("it depends on the target's state")
        stand_ins = {name: "given_%d" % at for at, name in enumerate(names)}
        graph = tf.Graph()
        with graph.as_default():
            self._inputs = [tf.placeholder(tensor.dtype, name=stand_ins[tensor.name]) for tensor in inputs]
            graph_def = graph.as_graph_def()
        graph_def.library.CopyFrom(_library(ops))
        for op in ops:
            node = graph_def.node.add()
            node.CopyFrom(op.node_def)
            node.device = ""
            for attr in [attr for attr in node.attr if attr.startswith("_")]:
                del node.attr[attr]
            node.input[:] = [stand_ins.get(each if ":" in each else each + ":0", each) for each in node.input]
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
        self._outputs = [stand_ins[each.name] + ":0" if each.name in names else each.name for each in outputs]
        self._session = Session(graph=graph, config=tf.ConfigProto(device_count={"GPU": 0}))

    def run(self, values, output):
        # type: (list[Any], int) -> Any
        feeds = {tensor.name: value for tensor, value in zip(self._inputs, values)}
        try:
            found = self._session.run(self._outputs[output], feeds)
        except UnicodeDecodeError as error:
            raise as_op_error(error)
        # A string that is fed and fetched at once comes back as an array.
        return found.item() if isinstance(found, np.ndarray) and not found.ndim else found


def _needs_state(op):
    # type: (Any) -> bool
    return bool(op.type in PYTHON_CALLS or (op.op_def.is_stateful and op.type not in SELF_CONTAINED))


def _library(ops):
    # type: (list[Any]) -> Any
    calls = any(attr.HasField("func") for op in ops for attr in op.node_def.attr.values())
    return (ops[0].graph.as_graph_def() if calls else tf.GraphDef()).library


def value(tensor, feeds):
    # type: (Any, dict[Any, Any]) -> Any
    """What a tensor holds, in any order, if that follows from constants and feeds. Else None."""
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
        found = Copy([tensor], [op.outputs[0] for op in fed]).run([feeds[op] for op in fed], 0)
    except (ValueError, tf.errors.OpError):
        return None
    return np.array(found, object) if isinstance(found, bytes) else np.asarray(found)


@contextlib.contextmanager
def unfinalized(graph):
    # type: (Any) -> Iterator[None]
    """Lets the probe add ops to the target's graph."""
    finalized, graph._finalized = graph._finalized, False
    try:
        with graph.as_default(), graph.control_dependencies(None):
            yield
    finally:
        graph._finalized = finalized


def queue_size(session, queue):
    # type: (Any, Any) -> tuple[int, bool]
    """How many elements one of the target's queues holds, and whether it is closed."""
    with unfinalized(queue.graph):
        handle = tf.QueueBase(queue.get_attr("component_types"), None, None, queue.outputs[0])
        fetches = [handle.size(), handle.is_closed()]
    size, closed = session._run(None, fetches, None, None, None)
    return int(size), bool(closed)
