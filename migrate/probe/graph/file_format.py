"""Reads from a graph what its input files must hold: reader, feature spec, decoders and shapes."""

from __future__ import absolute_import

from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf

from .graphdef import RECORD_DATASETS
from .live_graph import closure

MYPY = False
if MYPY:
    from typing import Any, Callable

    from .graphdef import Graph, Node

# What an integer holds if the pipeline takes it for the length of an axis.
SIDE = 32
READERS = {
    "TFRecordReader": "TFRecord", "TextLineReader": "text", "FixedLengthRecordReader": "fixed-length",
    "WholeFileReader": "whole", "TFRecordDataset": "TFRecord", "TextLineDataset": "text",
    "FixedLengthRecordDataset": "fixed-length", "CSVDataset": "text",
}  # fmt: skip
IMAGE_DECODERS = ("DecodeJpeg", "DecodePng", "DecodeImage", "DecodeGif", "DecodeBmp", "DecodeAndCropJpeg")
PARSERS = ("ParseExample", "ParseSingleExample", "ParseSingleSequenceExample", "ParseSequenceExample")
# Ops that hand the values of their first input on.
CARRIERS = (
    "Identity",
    "Switch",
    "Merge",
    "Enter",
    "ExpandDims",
    "Squeeze",
    "Pack",
    "EnsureShape",
    "Cast",
    "Print",
)


def file_inputs(graph):
    # type: (Graph) -> list[tuple[Node, int, Callable[[], dict[str, Any]]]]
    """Return each node and input that holds file names, with a function that gives their format."""
    found = []  # type: list[tuple[Node, int, Callable[[], dict[str, Any]]]]
    for node in graph.nodes:
        if node.op == "ReadFile":
            found.append((node, 0, partial(_whole_file_format, (node, 0), graph)))
        elif node.kind in RECORD_DATASETS:
            found.append((node, 0, partial(_dataset_format, node, graph)))
        elif node.kind in ("ReaderRead", "ReaderReadUpTo"):
            reader, queue = node.inputs[:2]
            if reader and queue and reader.kind in READERS:
                form = partial(_reader_format, reader, (node, 1), graph)
                found += [
                    (feeder, 1, form) for feeder in queue.feeders if feeder.kind.startswith("QueueEnqueue")
                ]
    return found


def _whole_file_format(output, graph):
    # type: (tuple[Node, int], Graph) -> dict[str, Any]
    """Return the format of files that are read whole into the given output."""
    content = _content(output, graph)
    return {"file": "image" if content["kind"] == "image" else "whole", "content": content}


def _reader_format(reader, output, graph):
    # type: (Node, tuple[Node, int], Graph) -> dict[str, Any]
    """Return the format of the files of a reader, whose records come out at the given output."""
    if reader.kind == "WholeFileReader":
        return _whole_file_format(output, graph)
    attrs = reader.proto.attr
    form = {"file": READERS[reader.kind], "content": _content(output, graph)}  # type: dict[str, Any]
    for name in ("header_bytes", "record_bytes", "footer_bytes", "skip_header_lines"):
        form[name] = int(attrs[name].i) if name in attrs else 0
    compression = [attrs[name].s for name in ("compression_type", "encoding") if name in attrs]
    form["compression"] = b"".join(compression).decode()
    if form["file"] == "fixed-length":
        form["floats"] = any(node.type_attr("out_type") == tf.float32 for node in graph.of_kind("DecodeRaw"))
    if form["content"]["kind"] == "CSV" and form["file"] == "text":
        form["file"] = "CSV"
    return form


def _dataset_format(node, graph):
    # type: (Node, Graph) -> dict[str, Any]
    """Return the format of a record dataset's files, going by the first decoder in the graph.

    This is needed only for an old side that already has a dataset.
    """
    form = {"file": READERS[node.kind], "skip_header_lines": 0, "compression": ""}  # type: dict[str, Any]
    if node.kind == "FixedLengthRecordDataset":
        form.update(zip(("header_bytes", "record_bytes", "footer_bytes"), map(node.number, (1, 2, 3))))
    elif node.value(1) is not None:
        form["compression"] = np.ravel(node.value(1))[0].decode()
    decoders = graph.of_kind("DecodeCSV", *PARSERS)
    form["content"] = _decoder_content(decoders[0], graph) if decoders else {"kind": "text"}
    return form


def _consumers_of(output, graph, through=()):
    # type: (tuple[Node, int], Graph, tuple[str, ...]) -> list[tuple[Node, int]]
    """Return each node and input that an output reaches unchanged, also through queues and conditionals."""
    found, seen, pending = [], set(), [output]  # type: list[tuple[Node, int]], set[Any], list[Any]
    while pending:
        node, index = pending.pop()
        if (node, index) in seen:
            continue
        seen.add((node, index))
        for user in node.users:
            for slot, reference in enumerate(user.references):
                if user.inputs[slot] is not node or node.output_index(reference) != index:
                    continue
                found.append((user, slot))
                if user.kind in CARRIERS + through and (slot == 0 or user.kind in ("Merge", "Pack")):
                    pending += [(user, 0), (user, 1)] if user.kind == "Switch" else [(user, 0)]
                elif user.kind.startswith("QueueEnqueue") and user.inputs[0]:
                    takers = [
                        taker for taker in user.inputs[0].users if taker.kind.startswith("QueueDequeue")
                    ]
                    pending += [(taker, slot - 1) for taker in takers]
    return found


def _content(output, graph):
    # type: (tuple[Node, int], Graph) -> dict[str, Any]
    """Return what a string must hold for the ops that decode it."""
    users = [
        user
        for user, slot in _consumers_of(output, graph, ("Reshape", "StridedSlice"))
        if slot == 0 or user.bodies
    ]
    cuts = [
        user
        for user in users
        if user.op == "Substr" and "DecodeRaw" in [consumer.op for consumer in user.users]
    ]
    if cuts:
        return _packed_content(cuts)
    # A conditional of TensorFlow 2 hides its decoders in functions.
    users += [inner for user in users for inner in sorted(user.contents(), key=lambda node: node.name)]
    for kinds in (PARSERS, ("DecodeCSV",), IMAGE_DECODERS, ("DecodeWav",), ("DecodeRaw",), ("StringSplit",)):
        for user in users:
            if user.kind in kinds:
                return _decoder_content(user, graph)
    return {"kind": "text"}


def _packed_content(cuts):
    # type: (list[Node]) -> dict[str, Any]
    """Describe a binary record that `Substr` ops cut up: integers at fixed places, and then an array."""
    parts = [
        (cut.number(1), cut.number(2), user.type_attr("out_type").name)
        for cut in cuts
        for user in cut.users
        if user.op == "DecodeRaw"
    ]
    header = [
        [at, dtype] for at, size, dtype in parts if at is not None and size in (2, 4, 8) and "int" in dtype
    ]
    arrays = [dtype for at, _, dtype in parts if [at, dtype] not in header]
    return {"kind": "packed", "header": header, "dtype": (arrays + ["uint8"])[0]}


def _decoder_content(decoder, graph):
    # type: (Node, Graph) -> dict[str, Any]
    """Describe what a parser or decoder expects in its input."""
    attrs = decoder.proto.attr
    if decoder.kind in PARSERS:
        return {"kind": "Example", "features": _features(decoder, graph)}
    if decoder.kind == "DecodeCSV":
        types = [tf.as_dtype(dtype).name for dtype in attrs["OUT_TYPE"].list.type]
        places = list(attrs["select_cols"].list.i) or list(range(len(types)))
        columns = [types[places.index(at)] if at in places else "string" for at in range(max(places) + 1)]
        return {"kind": "CSV", "columns": columns, "delimiter": attrs["field_delim"].s.decode()}
    if decoder.kind == "StringSplit":
        delimiter = np.array(decoder.value(1), object).ravel()[0] or b" "
        return {"kind": "words", "delimiter": delimiter[:1].decode()}
    if decoder.kind == "DecodeWav":
        return {"kind": "sound"}
    given = _decoded_shape(decoder, graph)
    # `sized` says that the graph leaves no choice.
    sized = bool(given) and min(given) > 0
    shape = [abs(length) for length in given]
    if decoder.kind == "DecodeRaw":
        dtype = decoder.type_attr("out_type").name
        return {"kind": "raw", "dtype": dtype, "shape": shape or [SIDE, SIDE, 3], "sized": sized}
    return _image_content(decoder, shape, sized)


def _image_content(decoder, shape, sized):
    # type: (Node, list[int], bool) -> dict[str, Any]
    """Describe the image that a decoder expects, given the shape that the graph gives to its result."""
    attrs = decoder.proto.attr
    channels = int(attrs["channels"].i) if "channels" in attrs else 0
    if len(shape) == 4 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) == 1:  # A flattened square.
        side = int((shape[0] / (channels or 3.0)) ** 0.5 + 0.5)
        shape, sized = [side, side, channels or 3], False
    if len(shape) != 3 or shape[2] > 4:
        shape, sized = (
            ([shape[0], shape[1], 1], sized) if len(shape) == 2 else (_large_enough(decoder) + [3], False)
        )
    shape = shape[:2] + [channels or shape[2]]
    return {
        "kind": "image",
        "shape": shape,
        "sized": sized,
        "channels": channels,
        "jpeg": "Jpeg" in decoder.op,
    }


def _default_length(axis, rank):
    # type: (int, int) -> int
    """Return a length for an axis that the graph leaves open."""
    return 3 if rank >= 3 and axis == rank - 1 else SIDE


def _decoded_shape(decoder, graph):
    # type: (Node, Graph) -> list[Any]
    """Return the shape that `set_shape` or a reshape gives to the decoded values, or an empty list.

    A length that the graph leaves open is negative, and says what to take for it.
    """
    elementwise = ("Mul", "RealDiv", "Sub", "Add")
    for node in [decoder] + [user for user, _ in _consumers_of((decoder, 0), graph) if user.kind in CARRIERS]:
        shape = graph.static_shapes.get(node.name) if node.body is graph.top else None
        if shape and None not in shape:
            return shape
    for user, slot in _consumers_of((decoder, 0), graph, elementwise):
        if user.op == "Reshape" and slot == 0 and user.inputs[1]:
            target = user.inputs[1]
            values = (
                [target.value(at) for at in range(len(target.inputs))]
                if target.op == "Pack"
                else target.constant()
            )
            if values is not None:
                parts = target.inputs if target.op == "Pack" else [None] * np.size(values)
                return [
                    -_open_length(part, axis, len(parts), graph) if value is None or value < 0 else int(value)
                    for axis, (part, value) in enumerate(zip(parts, np.ravel(values)))
                ]
    return []


def _open_length(part, axis, rank, graph):
    # type: (Node | None, int, int, Graph) -> int
    """Return a length for an open axis of a reshape.

    If a feature gives it, it fits every array of that feature.
    """
    while part and part.kind in CARRIERS + ("Reshape",) and part.inputs[0]:
        if part.inputs[0].kind in PARSERS:
            output = part.inputs[0], part.inputs[0].output_index(part.references[0])
            return _length_needed(output, graph) or _default_length(axis, rank)
        part = part.inputs[0]
    return _default_length(axis, rank)


def _large_enough(decoder):
    # type: (Node) -> list[int]
    """Return a height and width in which every constant crop of the image fits."""
    sides = np.array([SIDE, SIDE])
    for node in closure([decoder], lambda node: node.users):
        begin, size = (node.value(1), node.value(2)) if node.op == "Slice" else (None, None)
        if size is not None and len(size) == 3:
            sides = np.maximum(sides, size[:2] + 8 if begin is None else size[:2] + begin[:2])
    return [int(side) for side in sides]


def _features(parser, graph):
    # type: (Node, Graph) -> list[dict[str, Any]]
    """Describe each feature that a parser reads: its name, type and count, and what it must hold."""
    features = []
    for place, names, types, shapes, first in feature_groups(parser):
        for number, (name, dtype) in enumerate(zip(names, types)):
            dims = [dim.size for dim in shapes[number].dim] if shapes else [-1]
            output = (parser, first + number)
            feature = {
                "place": place,
                "name": name.decode("latin-1"),
                "dtype": tf.as_dtype(dtype).name,
                "count": int(np.prod([dim for dim in dims if dim >= 0])),
                "varies": -1 in dims,
            }  # type: dict[str, Any]
            if dtype == tf.string:
                feature["content"] = _content(output, graph)
            else:
                feature["side"] = _length_needed(output, graph)
            features.append(feature)
    return features


def _length_needed(output, graph):
    # type: (tuple[Node, int], Graph) -> int | None
    """Return the value that an integer must have if a reshape takes it for an axis's length, or None."""
    users = _consumers_of(output, graph, ("Reshape",))
    if not any(user.op == "Reshape" and slot == 1 for user, slot in users):
        return None
    return max(
        [_default_length(slot, len(user.inputs)) for user, slot in users if user.op == "Pack"] or [SIDE]
    )


def feature_groups(parser):
    # type: (Node) -> list[tuple[str, list[bytes], Any, Any, int]]
    """Return for each kind of feature of a parser: its place, keys, types, shapes, and first output."""
    attrs = parser.proto.attr

    def keys(start, count):
        # type: (int, int) -> list[bytes]
        return [key for at in range(start, start + count) for key in np.ravel(parser.value(at))]

    if "Sequence" not in parser.op:
        sparse_types, dense_types = attrs["sparse_types"].list.type, attrs["Tdense"].list.type
        count = len(sparse_types)
        if parser.op == "ParseSingleExample":
            sparse, dense = list(attrs["sparse_keys"].list.s), list(attrs["dense_keys"].list.s)
        elif parser.op == "ParseExampleV2":
            sparse, dense = keys(2, 1), keys(3, 1)
        else:
            sparse, dense = keys(2, count), keys(2 + count, len(dense_types))
        return [
            ("context", sparse, sparse_types, None, count),
            ("context", dense, dense_types, attrs["dense_shapes"].list.shape, 3 * count),
        ]
    kinds = ("context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")
    types = [
        attrs["Tcontext_dense" if kind == "context_dense" else kind + "_types"].list.type for kind in kinds
    ]
    counts = [len(group) for group in types]
    if parser.op == "ParseSingleSequenceExample":
        names = [keys(2 + sum(counts[:at]), counts[at]) for at in range(4)]
    elif parser.op == "ParseSequenceExampleV2":
        names = [keys(at, 1) for at in (2, 3, 5, 6)]
    else:
        names = [list(attrs[kind + "_keys"].list.s) for kind in kinds]
    lists = 3 * counts[0] + counts[1]
    return [
        ("context", names[0], types[0], None, counts[0]),
        ("context", names[1], types[1], attrs["context_dense_shapes"].list.shape, 3 * counts[0]),
        ("list", names[2], types[2], None, lists + counts[2]),
        ("list", names[3], types[3], attrs["feature_list_dense_shapes"].list.shape, lists + 3 * counts[2]),
    ]
