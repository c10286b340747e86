"""Turns an eager dataset into a graph, which can be read and edited, and back."""

from __future__ import absolute_import

import itertools

import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops import dataset_ops

MYPY = False
if MYPY:
    from typing import Any

    from ...graph.graphdef import Graph
    from ...pipeline import Pipeline

# What takes the place of state that a copy must not share with the program's own dataset.
FRESH_STATE = {
    "ShuffleDataset": "DummySeedGenerator",
    "ShuffleAndRepeatDataset": "DummySeedGenerator",
    "RandomDataset": "DummySeedGenerator",
    "CacheDataset": "DummyMemoryCache",
}
_copies = itertools.count()


def next_batch(dataset):
    # type: (Any) -> tuple[Any, Any]
    """Return a graph, and in it the dataset's next element. An eager dataset is copied into a new graph."""
    if not hasattr(dataset._variant_tensor, "numpy"):
        with dataset._variant_tensor.graph.as_default() as graph:
            return graph, tf.data.make_initializable_iterator(dataset).get_next()
    serialized = dataset._as_serialized_graph(
        strip_device_assignment=True, external_state_policy=tf.data.experimental.ExternalStatePolicy.IGNORE
    )
    graph_def = tf.GraphDef.FromString(serialized.numpy())
    (result,) = [node for node in graph_def.node if node.op == "_Retval"]
    last = result.input[0].partition(":")[0] + ":0"
    graph_def.node.remove(result)
    _detach_state(graph_def)
    _unpack_strings(graph_def)
    with tf.Graph().as_default() as graph:
        (variant,) = tf.import_graph_def(graph_def, return_elements=[last], name="")
        twin = dataset_ops._VariantDataset(variant, dataset.element_spec)
        return graph, tf.data.make_initializable_iterator(twin).get_next()


def _detach_state(graph_def):
    # type: (Any) -> None
    """Give each shuffle and cache fresh state, in place of the handle to that of the program's dataset."""
    nodes = {node.name: node for node in graph_def.node}
    for node in graph_def.node:
        fresh = FRESH_STATE.get(node.op.rpartition("V")[0])
        handle = nodes[node.input[-1].lstrip("^").partition(":")[0]] if fresh else None
        if handle and handle.op == "Const" and handle.attr["dtype"].type == tf.resource:
            handle.op = fresh
            handle.ClearField("attr")


def _unpack_strings(graph_def):
    # type: (Any) -> None
    """Rewrite the string constants that the runtime has packed in a way that only it can read."""
    for node in graph_def.node:
        proto = node.attr["value"].tensor if node.op == "Const" else None
        if proto and proto.dtype == tf.string and proto.tensor_content:
            strings = tf.io.parse_tensor(proto.SerializeToString(), tf.string)
            proto.ClearField("tensor_content")
            proto.string_val.extend(tf.reshape(strings, [-1]).numpy())


def source_name(pipeline, graph):
    # type: (Pipeline, Graph) -> str
    """Return the name of the dataset node that the pipeline's iterator reads."""
    maker = pipeline.feeders[pipeline.tap.inputs[0].op.name][0]
    return str(graph.top.by_name[maker].references[0].partition(":")[0])


def as_dataset(pipeline, graph, name, spec):
    # type: (Pipeline, Graph, str, Any) -> Any
    """Return the named node of an edited graph as an eager dataset with elements of type `spec`."""
    graph_def = tf.GraphDef()
    graph_def.CopyFrom(graph.graph_def)
    _rename_functions(graph_def, "_copy%d" % next(_copies))
    setup = ["^" + step for step in pipeline.variable_setup + pipeline.table_setup]
    next(node for node in graph_def.node if node.name == name).input.extend(setup)
    result = graph_def.node.add(name="probe_result", op="_Retval", input=[name])
    result.attr["T"].type = tf.variant.as_datatype_enum
    result.attr["index"].i = 0
    variant = tf.raw_ops.DatasetFromGraph(graph_def=graph_def.SerializeToString())
    return dataset_ops._VariantDataset(variant, spec)


def _rename_functions(graph_def, suffix):
    # type: (Any, str) -> None
    """Add a suffix to each function's name.

    The eager runtime would else run the unedited one of that name.
    """
    functions = graph_def.library.function
    names = {function.signature.name for function in functions}
    for function in functions:
        function.signature.name += suffix
    for node in list(graph_def.node) + [node for function in functions for node in function.node_def]:
        if node.op in names:
            node.op += suffix
        for attr in node.attr.values():
            for func in [attr.func] if attr.HasField("func") else attr.list.func:
                if func.name in names:
                    func.name += suffix
    del graph_def.library.gradient[:]
