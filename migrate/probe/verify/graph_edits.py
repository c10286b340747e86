"""Edits a copy of a pipeline's graph, to take chance out of its order or its values."""

from __future__ import absolute_import

import tensorflow.compat.v1 as tf

from ..graph import graph_summary
from ..graph.graphdef import SHUFFLES

MYPY = False
if MYPY:
    from ..graph.graphdef import Graph, Node


def pin_order(graph):
    # type: (Graph) -> None
    """Turn every shuffle off, and seed the random choice among datasets."""
    for node in graph_summary.shuffles(graph):
        if node.op == "RandomShuffle":
            node.become("Identity", node.references, T=node.type_attr("T"))
        elif node.kind == "RandomShuffleQueue":
            node.proto.op = node.op.replace("RandomShuffle", "FIFO")
            for name in ("min_after_dequeue", "seed", "seed2"):
                if name in node.proto.attr:
                    del node.proto.attr[name]
        else:
            node.set_input(1, node.add_constant(1, tf.int64))
    _seed_samplers(graph, 1)


def seed_order(graph, salt, own_salt, batch_size):
    # type: (Graph, int, int, int) -> None
    """Make every shuffle repeatable.

    Seeds that were equal stay equal; `own_salt` sets unseeded shuffles apart.
    """
    for number, node in enumerate(graph_summary.shuffles(graph)):
        seed = graph_summary.seed_of(node)
        own = 1000 * own_salt + number + 1
        if node.kind not in SHUFFLES:
            first, second = seed or (own, own)
            node.proto.attr["seed"].i = first ^ salt
            node.proto.attr["seed2"].i = second or 1
        elif seed and None not in seed:
            node.set_input(2, node.add_constant(seed[0] ^ salt, tf.int64))
            node.set_input(3, node.add_constant(seed[1] or 1, tf.int64))
        # A shuffle that is built anew for each file or epoch would repeat itself if it had a seed.
        elif not seed and node.body.runs_once and len(node.inputs) > 3:
            node.set_input(2, node.add_constant(own ^ salt, tf.int64))
            node.set_input(3, node.add_constant(own, tf.int64))
        if node.kind == "RandomShuffleQueue":
            # How full the queue runs is a matter of timing. Hold it to the least mixing that it promises.
            attrs = node.proto.attr
            least = attrs["min_after_dequeue"].i + max(batch_size, 2)
            attrs["capacity"].i = least if attrs["capacity"].i < 0 else min(attrs["capacity"].i, least)
    _seed_samplers(graph, salt)


def _seed_samplers(graph, salt):
    # type: (Graph, int) -> None
    """Seed each `RandomDataset`, by which `sample_from_datasets` chooses."""
    for number, node in enumerate(graph.of_kind("RandomDataset")):
        node.set_input(0, node.add_constant(salt, tf.int64))
        node.set_input(1, node.add_constant(number + 1, tf.int64))


def serialize(graph):
    # type: (Graph) -> None
    """Make every parallel stage work on one element at a time, in order."""
    for node in graph.nodes:
        index = graph_summary.parallel_calls(node)
        if index is not None:
            node.set_input(
                index, node.add_constant(1, tf.int32 if node.op == "ParallelMapDataset" else tf.int64)
            )
            if "sloppy" in node.proto.attr:
                node.proto.attr["sloppy"].b = False
            if "deterministic" in node.proto.attr:
                node.proto.attr["deterministic"].s = b"true"


def seed_draws(graph, salt):
    # type: (Graph, int) -> None
    """Seed the random ops by their order of creation. Ops that shared a seed still do."""
    for group, node in graph_summary.seed_groups(graph_summary.draws(graph)):
        node.proto.attr["seed"].i = salt
        node.proto.attr["seed2"].i = group + 1


def freeze_draws(graph, point, flipped=None):
    # type: (Graph, float, int | None) -> None
    """Make each random op always give the same point of its range, where 0 is the bottom and 1 the top.

    The op numbered `flipped` gives the opposite point. An op that cannot be frozen is only seeded.
    """
    seed_draws(graph, 1)
    for number, node in enumerate(graph_summary.draws(graph)):
        own_point = 1 - point if number == flipped else point
        if node.op in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal"):
            dtype = node.type_attr("dtype")
            value = own_point if node.op == "RandomUniform" else 3 * (own_point - 0.5)
            _fill(node, node.add_constant(value, dtype), dtype)
        elif node.op == "RandomUniformInt":
            _freeze_integer(node, own_point)
        elif node.op == "RandomShuffle":
            node.become("Identity", node.references, T=node.type_attr("T"))
        elif node.op == "Multinomial":
            seed = node.add_constant([int(100 * own_point), 1], tf.int64)
            types = {name: node.type_attr(name) for name in ("T", "output_dtype")}
            node.become("StatelessMultinomial", node.references + [seed], Tseed=tf.int64, **types)
        elif node.kind == "SampleDistortedBoundingBox":
            _freeze_box(node)


def _fill(node, value, dtype):
    # type: (Node, str, tf.DType) -> None
    """Turn a random op into a `Fill` of its shape with the value."""
    node.become("Fill", [node.references[0], value], T=dtype, index_type=node.type_attr("T"))


def _freeze_integer(node, point):
    # type: (Node, float) -> None
    """Make a `RandomUniformInt` always give the integer at this point of its range."""
    dtype = node.type_attr("Tout")
    low, high = node.references[1:]
    span = node.add("Cast", [node.add("Sub", [high, low], T=dtype)], SrcT=dtype, DstT=tf.float64)
    scaled = node.add("Mul", [span, node.add_constant(point, tf.float64)], T=tf.float64)
    offset = node.add("Cast", [scaled], SrcT=tf.float64, DstT=dtype)
    _fill(node, node.add("Add", [low, offset], T=dtype), dtype)


def _freeze_box(node):
    # type: (Node) -> None
    """Make a `SampleDistortedBoundingBox` always choose the whole image."""
    dtype = node.type_attr("T")
    sides = node.add("Mul", [node.references[0], node.add_constant([1, 1, 0], dtype)], T=dtype)
    size = node.add("Sub", [sides, node.add_constant([0, 0, 1], dtype)], T=dtype)
    parts = [node.add_constant([0, 0, 0], dtype), size, node.add_constant([[[0, 0, 1, 1]]], tf.float32)]
    node.become("IdentityN", parts, T=[dtype, dtype, tf.float32])
    node.rename_outputs(["begin", "size", "bboxes"])


def place(graph, keep_scopes):
    # type: (Graph, bool) -> None
    """Drop the job and task from each node's device, or without `keep_scopes` the whole device."""
    in_functions = [proto for function in graph.graph_def.library.function for proto in function.node_def]
    for proto in list(graph.graph_def.node) + in_functions:
        spec = tf.DeviceSpec.from_string(proto.device) if keep_scopes and proto.device else None
        local = spec and tf.DeviceSpec(device_type=spec.device_type, device_index=spec.device_index)
        proto.device = local.to_string() if local else ""
