"""Writes a pipeline's graph as plain data, for the comparison of graphs in the parent.

It only reports what TensorFlow built. `harness/graphs/exported.py` reads the result.
"""

from __future__ import absolute_import

import base64
import hashlib
import sys

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import script_ops

from ..graph import live_graph
from ..graph.graphdef import PYTHON_CALLS, output_index, output_lengths
from ..patching import FILE_IO, wrap
from ..user_frames import own
from .fingerprints import fingerprint

MYPY = False
if MYPY:
    from typing import Any

    from ..pipeline import Pipeline

# Of a larger constant, only a digest is sent.
MOST_ELEMENTS = 200000
# A GraphDef has neither the lines nor the static shapes of a function's ops. The graph that it was made from
# has both. With each stands the function's name, or the object that will have one.
_function_graphs = []  # type: list[tuple[Any, Any]]


def keep_function_graphs():
    # type: () -> None
    """Keep from now on the graph from which each function is made, for its ops' lines and shapes."""

    def make_function(original, c_graph, name, gets_hash, *arguments):
        # type: (Any, Any, Any, bool, Any) -> Any
        caller = sys._getframe(2).f_locals
        graph = caller.get("temp_graph") or caller.get("graph")
        if isinstance(graph, tf.Graph):
            _function_graphs.append((caller.get("self") if gets_hash else tf.compat.as_str(name), graph))
        return original(c_graph, name, gets_hash, *arguments)

    binding = sys.modules.get("tensorflow.python.client.pywrap_tf_session") or FILE_IO
    wrap(binding, "TF_GraphToFunction_wrapper", make_function)


def export(pipeline, mirror):
    # type: (Pipeline, str) -> dict[str, Any]
    """Return a pipeline's graph as data for JSON.

    `mirror` is what stands before the real path of each file.
    """
    graph, library = pipeline.tap.graph, pipeline.graph_def.library.function
    exporter = _Exporter(graph, {function.signature.name: function for function in library}, mirror)
    live = {op.name: op for op in pipeline.ops}
    threads = {}  # type: dict[str, int]
    for runner in pipeline.runners:
        for op in runner.threads:
            threads[op.name] = threads.get(op.name, 0) + 1
    return {
        "nodes": exporter.nodes(pipeline.graph_def.node, live),
        "functions": {function.signature.name: exporter.function(function) for function in library},
        "tap": pipeline.tap.name,
        "fields": [[[part.op.name, part.value_index] for part in field.tensors] for field in pipeline.fields],
        "feeders": pipeline.feeders,
        "threads": threads,
    }


class _Exporter(object):
    """Turns the nodes and functions of one GraphDef into plain data."""

    def __init__(self, graph, functions, mirror):
        # type: (Any, dict[str, Any], str) -> None
        self._graph = graph
        self._functions = functions
        self._mirror = mirror

    def function(self, function):
        # type: (Any) -> dict[str, Any]
        """Return a function's parameters, nodes, results and side effects as plain data."""
        protos = {proto.name: proto for proto in function.node_def}
        signature = function.signature
        return {
            "parameters": [argument.name for argument in signature.input_arg],
            "nodes": self.nodes(function.node_def, _live_ops(signature.name)),
            "results": [
                self._reference(function.ret[result.name], protos) for result in signature.output_arg
            ],
            "effects": sorted(function.control_ret.values()),
        }

    def nodes(self, protos, live):
        # type: (Any, dict[str, Any]) -> list[dict[str, Any]]
        """Return the nodes of a graph or function as plain data. `live` holds their live ops, by name."""
        by_name = {proto.name: proto for proto in protos}
        return [self._node(proto, by_name, live.get(proto.name)) for proto in protos]

    def _node(self, proto, siblings, op):
        # type: (Any, dict[str, Any], Any) -> dict[str, Any]
        """Return one node as plain data. `op` is its live op, if that is known."""
        definition = self._definition(proto)
        defaults = {
            attr.name: attr.default_value for attr in definition.attr if attr.HasField("default_value")
        }
        attrs = dict(defaults, **{str(name): value for name, value in proto.attr.items() if name[0] != "_"})
        op = op if op is not None and op.type == proto.op else None
        frames = own(live_graph.frames(self._original(op))) if op is not None else []
        return {
            "name": proto.name,
            "op": proto.op,
            "inputs": [self._reference(text, siblings) for text in proto.input if text[0] != "^"],
            "controls": [text[1:] for text in proto.input if text[0] == "^"],
            "attrs": {name: _attr(value) for name, value in attrs.items()},
            "defaulted": sorted(name for name in defaults if attrs[name] == defaults[name]),
            "outputs": sum(output_lengths(definition, proto)),
            "shapes": [_shape(tensor.shape) for tensor in op.outputs] if op is not None else [],
            "is_stateful": definition.is_stateful,
            "is_custom": not _is_of_tensorflow(proto.op) and proto.op not in self._functions,
            "place": [frames[-1][0][len(self._mirror) :], frames[-1][1]] if frames else None,
            "python": _python_of(proto) if proto.op in PYTHON_CALLS else None,
        }

    def _original(self, op):
        # type: (Any) -> Any
        """Return the op that a one-shot iterator has copied under the same name, or else the op itself."""
        if getattr(op.graph, "_capture_by_value", False):
            try:
                return self._graph.get_operation_by_name(op.name)
            except KeyError:
                pass
        return op

    def _definition(self, proto):
        # type: (Any) -> Any
        """Return the `OpDef` of a node's op, or the signature of the function that it calls."""
        if proto.op in self._functions:
            return self._functions[proto.op].signature
        return live_graph.op_definition(proto.op)

    def _reference(self, text, siblings):
        # type: (str, dict[str, Any]) -> list[Any]
        """Return the name of the node that a reference means, and the number of its output."""
        index = output_index(text, lambda name: (self._definition(siblings[name]), siblings[name]))
        return [text.split(":")[0], index]


def _live_ops(function_name):
    # type: (str) -> dict[str, Any]
    """Return the ops that a function was made from, by name."""
    for owner, graph in reversed(_function_graphs):
        if getattr(owner, "name", owner) == function_name:
            return {op.name: op for op in graph.get_operations()}
    return {}


def _is_of_tensorflow(op_type):
    # type: (str) -> bool
    """Whether TensorFlow defines an op, and so says truly whether it has state."""
    if hasattr(tf.raw_ops, op_type):
        return True
    generated = [name for name in list(sys.modules) if ".contrib." in name and ".gen_" in name]
    return any(
        op_type in getattr(getattr(sys.modules[name], "_op_def_lib", None), "_ops", ()) for name in generated
    )


def _python_of(proto):
    # type: (Any) -> str | None
    """Return the fingerprint of the Python function that a `py_func` node calls."""
    function = script_ops._py_funcs._funcs.get(tf.compat.as_str(proto.attr["token"].s))
    return fingerprint(getattr(function, "_func", function) if proto.op == "EagerPyFunc" else function)


def _shape(shape):
    # type: (Any) -> list[int | None] | None
    return None if shape.ndims is None else list(shape.as_list())


def _attr(value):
    # type: (Any) -> Any
    """Return an attribute's value as plain data."""
    kind = value.WhichOneof("value")
    if kind != "list":
        return _item(kind, getattr(value, kind)) if kind else []
    return [_item(field.name, item) for field, items in value.list.ListFields() for item in items]


def _item(kind, item):
    # type: (str, Any) -> Any
    """Return one value of an attribute as plain data. `kind` is the name of its field in the proto."""
    if kind == "s":
        return item.decode("latin-1")
    if kind == "type":
        return tf.as_dtype(item).name
    if kind == "shape":
        return _shape(tf.TensorShape(item))
    if kind == "func":
        return item.name
    return _constant(item) if kind == "tensor" else item


def _constant(tensor):
    # type: (Any) -> dict[str, Any]
    """Return a constant tensor as plain data, or only its digest if it is large or opaque."""
    dtype = tf.as_dtype(tensor.dtype)
    if dtype in (tf.variant, tf.resource):
        digest = hashlib.sha256(tensor.SerializeToString()).hexdigest()
        return {"dtype": dtype.name, "shape": [], "digest": digest}
    array = tf.make_ndarray(tensor)
    described = {"dtype": dtype.name, "shape": list(array.shape)}  # type: dict[str, Any]
    if dtype == tf.string:
        return dict(described, texts=[text.decode("latin-1") for text in array.ravel()])
    if array.size > MOST_ELEMENTS or dtype == tf.bfloat16:
        return dict(described, digest=hashlib.sha256(array.tobytes()).hexdigest())
    return dict(described, data=base64.b64encode(array.tobytes()).decode())
