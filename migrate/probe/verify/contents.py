"""Writes a synthetic file in a format that `formats` described."""

from __future__ import absolute_import

import gzip
import struct
import zlib

import numpy as np
import tensorflow.compat.v1 as tf

from ..formats import SIDE

MYPY = False
if MYPY:
    from typing import Any

# Files differ in length, and their total is rarely a multiple of the batch size.
FEWEST_RECORDS, MOST_RECORDS = 41, 53


def write(path, form, rng):
    # type: (bytes, dict[str, Any], Any) -> None
    count = rng.randint(FEWEST_RECORDS, MOST_RECORDS + 1)
    compression = str(form.get("compression", ""))
    if form["file"] == "TFRecord":
        with tf.io.TFRecordWriter(path, compression) as writer:
            for _ in range(count):
                writer.write(_string(form["content"], rng))
        return
    if form["file"] == "fixed-length":
        data = rng.bytes(form["header_bytes"] + count * form["record_bytes"] + form["footer_bytes"])
    elif form["file"] in ("text", "CSV"):
        lines = [b"header"] * form["skip_header_lines"] + [
            _string(form["content"], rng) for _ in range(count)
        ]
        data = b"\n".join(lines) + b"\n"
    else:
        data = _string(form["content"], rng)
    with gzip.open(path, "wb") if compression == "GZIP" else open(path, "wb") as file:
        file.write(zlib.compress(data) if compression == "ZLIB" else data)


def _string(content, rng):
    # type: (dict[str, Any], Any) -> bytes
    kind = content["kind"]
    if kind == "Example":
        return _example(content["features"], rng)
    if kind == "image":
        return _png(rng.randint(0, 256, content["shape"]).astype(np.uint8))
    if kind == "raw":
        dtype = np.dtype(str(content["dtype"]))
        values = (
            rng.uniform(-1, 1, content["shape"])
            if dtype.kind == "f"
            else rng.randint(0, 256, content["shape"])
        )
        return bytes(values.astype(dtype).tobytes())
    if kind == "CSV":
        cells = [_cell(column, rng) for column in content["columns"]]
    else:
        cells = [_cell("string", rng) for _ in range(rng.randint(3, 7) if kind == "words" else 1)]
    return str(content.get("delimiter", "")).join(cells).encode()


def _cell(dtype, rng):
    # type: (str, Any) -> str
    if dtype.startswith("float"):
        return "%.4f" % rng.uniform(-10, 10)
    # Digits serve as a word, as a number and as the name of a further file.
    return "%d" % rng.randint(0, 1000 if dtype == "string" else 10)


def _example(features, rng):
    # type: (list[dict[str, Any]], Any) -> bytes
    # A SequenceExample without lists has the bytes of an Example.
    record = tf.train.SequenceExample()
    # One length for the record: features of varying length often belong together, as the sides of boxes do.
    length = rng.randint(1, 5)
    for feature in features:
        name = feature["name"].encode("latin-1")
        count = feature["count"] * (length if feature["varies"] else 1)
        if feature["place"] == "context":
            _fill(record.context.feature[name], feature, count, rng)
        else:
            for _ in range(length):
                _fill(record.feature_lists.feature_list[name].feature.add(), feature, count, rng)
    return bytes(record.SerializeToString())


def _fill(message, feature, count, rng):
    # type: (Any, dict[str, Any], int, Any) -> None
    if feature["dtype"] == "string":
        message.bytes_list.value.extend(_string(feature["content"], rng) for _ in range(count))
    elif feature["dtype"] == "float32":
        message.float_list.value.extend(rng.uniform(0, 1, count).tolist())
    else:
        message.int64_list.value.extend(
            [SIDE] * count if feature["is_side"] else rng.randint(0, 10, count).tolist()
        )


def _png(pixels):
    # type: (Any) -> bytes
    """TensorFlow's JPEG and PNG decoders both read this. Its own encoder would need a session."""

    def chunk(name, data):
        # type: (bytes, bytes) -> bytes
        return (
            struct.pack(">I", len(data))
            + name
            + data
            + struct.pack(">I", zlib.crc32(name + data) & 0xFFFFFFFF)
        )

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels), 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
