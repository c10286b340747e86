"""Estimates how much a pipeline's cache will hold, from its first examples and a count of all."""

from __future__ import absolute_import, division

import time

import numpy as np
import tensorflow.compat.v1 as tf

from .isolated_run import PrivateGraph, PrivateSession

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

    from ..graph.graphdef import Graph, Node
    from ..pipeline import Pipeline

MOST_MEASURED = 50
COUNTING_SECONDS = 5.0
_ONE_FOR_ONE = ("MapDataset", "ParallelMapDataset")


def estimate(pipeline):
    # type: (Pipeline) -> dict[str, Any] | None
    """Return the count, the mean size, and whether the count is whole. None if no cache can be read."""
    if len(pipeline.copy().of_kind("CacheDataset")) != 1:
        return None
    try:
        sizes = [_bytes_of(fields) for _, fields in zip(range(MOST_MEASURED), _elements(pipeline, _cached))]
        count, deadline, is_all = 0, time.time() + COUNTING_SECONDS, True
        for _ in _elements(pipeline, _before_maps):
            count += 1
            if time.time() > deadline:
                is_all = False
                break
    except (tf.errors.OpError, ValueError):  # It needs a table or a feed, or its examples are sparse.
        return None
    return {"examples": count, "example_bytes": sum(sizes) // len(sizes), "is_all": is_all} if sizes else None


def _cached(graph):
    # type: (Graph) -> Node
    """Return the dataset whose elements are cached, and take a cache for each file out of it."""
    [cache] = graph.of_kind("CacheDataset")
    if cache.body.runs_once:
        return _input_of(cache)
    cache.become("Identity", cache.references[:1], T=tf.variant)
    cache.rename_outputs(["handle"])
    assert cache.body.caller
    return cache.body.caller


def _before_maps(graph):
    # type: (Graph) -> Node
    """Return a dataset with as many elements as the cached one, that does less for each."""
    node = _cached(graph)
    inner = [other.kind for body in node.bodies for other in body.live if other.kind.endswith("Dataset")]
    if inner and set(inner) <= set(_ONE_FOR_ONE + ("TensorDataset", "CacheDataset")):
        node = _input_of(node)
    while node.kind in _ONE_FOR_ONE:
        node = _input_of(node)
    return node


def _input_of(node):
    # type: (Node) -> Node
    if node.inputs[0] is None:
        raise ValueError("the dataset is an argument of a function")
    return node.inputs[0]


def _elements(pipeline, choose):
    # type: (Pipeline, Callable[[Graph], Node]) -> Iterator[list[Any]]
    """Yield the elements of the chosen dataset, by giving that to a copy of the pipeline's iterator."""
    graph = pipeline.copy()
    node = choose(graph)
    user = node.users[0]
    reference = user.references[user.inputs.index(node)]
    for maker in graph.of_kind("MakeIterator"):
        maker.set_input(0, reference)
    for key in list(node.body.function.ret) if node.body.function else ():
        node.body.function.ret[key] = reference
    for reader in graph.of_kind("OneShotIterator", "Iterator", "IteratorGetNext"):
        _describe_like(reader, node)
    needed = [pipeline.tap.name] + pipeline.iterator_setup
    with PrivateGraph().as_default() as copy, PrivateSession(config=_on_the_cpu()) as session:
        tf.import_graph_def(tf.graph_util.extract_sub_graph(graph.graph_def, needed), name="")
        session.run(pipeline.iterator_setup)
        fields = copy.get_operation_by_name(pipeline.tap.name).outputs
        try:
            while True:
                yield session.run(fields)
        except tf.errors.OutOfRangeError:
            return


def _describe_like(reader, dataset):
    # type: (Node, Node) -> None
    """Give an iterator's node the dataset's types, and shapes that fit any."""
    given, attrs = dataset.proto.attr, reader.proto.attr
    name = next((name for name in ("output_types", "Toutput_types") if name in given), None)
    types = list(given[name].list.type) if name else [tf.string.as_datatype_enum]
    attrs["output_types"].list.type[:] = types
    del attrs["output_shapes"].list.shape[:]
    attrs["output_shapes"].list.shape.extend(tf.TensorShape(None).as_proto() for _ in types)
    if "_output_shapes" in attrs:
        del attrs["_output_shapes"]


def _on_the_cpu():
    # type: () -> Any
    return tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})


def _bytes_of(fields):
    # type: (list[Any]) -> int
    arrays = [np.array(field, object) if isinstance(field, bytes) else np.asarray(field) for field in fields]
    return int(sum(sum(map(len, array.flat)) if array.dtype == object else array.nbytes for array in arrays))
