"""Writes a synthetic file in a format that `graph/file_format.py` has described."""

from __future__ import absolute_import

import gzip
import io
import re
import struct
import wave
import zlib

import numpy as np
import tensorflow.compat.v1 as tf

from ...graph.file_format import SIDE
from ..isolated_run import PrivateGraph, PrivateSession

MYPY = False
if MYPY:
    from typing import Any

# Files differ in length, and their total is rarely a multiple of the batch size.
RECORDS, BRIEF_RECORDS = (41, 54), (13, 20)
# What the name of an integer feature says about the image beside it: the axis whose length it holds.
AXES = [("height|rows|^h$", 0), ("width|cols|^w$", 1), ("depth|channel|^c$", 2)]
_encoder = []  # type: list[Any]


def write(path, form, rng, is_brief):
    # type: (bytes, dict[str, Any], Any, bool) -> None
    """Write a file of random records in the format `form`."""
    count = rng.randint(*(BRIEF_RECORDS if is_brief else RECORDS)) + form["choices"].get("records", 0)
    compression = str(form.get("compression", ""))
    maker = RecordMaker(rng, form["choices"])
    if form["file"] == "TFRecord":
        with tf.io.TFRecordWriter(path, compression) as writer:
            for _ in range(count):
                writer.write(maker.string(form["content"]))
        return
    if form["file"] == "fixed-length":
        records = [maker.record(form["record_bytes"], form.get("floats", False)) for _ in range(count)]
        data = rng.bytes(form["header_bytes"]) + b"".join(records) + rng.bytes(form["footer_bytes"])
    elif form["file"] in ("text", "CSV"):
        lines = [maker.string(form["content"]) for _ in range(count)]
        data = b"\n".join([b"header"] * form["skip_header_lines"] + lines) + b"\n"
    else:
        data = maker.string(form["content"])
    with gzip.open(path, "wb") if compression == "GZIP" else open(path, "wb") as file:
        file.write(zlib.compress(data) if compression == "ZLIB" else data)


class RecordMaker(object):
    """Makes random records, within the choices of `size_search.py` and of the data's aim."""

    def __init__(self, rng, choices):
        # type: (Any, dict[str, Any]) -> None
        self._rng = rng
        self._choices = choices
        self._classes = choices.get("classes", 10)  # type: int

    def record(self, size, holds_floats):
        # type: (int, bool) -> bytes
        """Return a fixed-length record: a label and random bytes, or valid floats if the pipeline decodes
        floats.
        """
        if holds_floats:
            return bytes(self._rng.uniform(1, 9, size // 4 + 1).astype(np.float32).tobytes()[:size])
        return bytes(struct.pack("B", self._rng.randint(self._classes)) + self._rng.bytes(size - 1))

    def _shape(self, content):
        # type: (dict[str, Any]) -> list[int]
        """Return the shape of an image or raw array: the graph's, or the chosen one where the graph leaves it
        open.
        """
        chosen = self._choices.get("image")
        if not chosen or content["sized"]:
            return list(content["shape"])
        if content["kind"] == "image":
            # A decoder that is told the channels converts any file to them.
            is_free = self._choices.get("any_channels") or not content["channels"]
            return list(chosen[:2] + [chosen[2] if is_free else content["channels"]])
        return list(
            chosen[:2] + content["shape"][2:] if content["shape"][:2] == [SIDE, SIDE] else content["shape"]
        )

    def _aimed(self, usual):
        # type: (Any) -> Any
        """Return every second time one of the numbers that the data is aimed at, in place of a usual one."""
        numbers = self._choices.get("numbers")
        return type(usual)(self._rng.choice(numbers)) if numbers and self._rng.randint(2) else usual

    def string(self, content):
        # type: (dict[str, Any]) -> bytes
        """Return random bytes that a decoder of the described content accepts."""
        kind, rng = content["kind"], self._rng
        if kind == "Example":
            return self._example(content["features"])
        if kind == "image":
            pixels = _picture(self._shape(content), rng)
            return _jpeg(pixels) if content["jpeg"] and pixels.shape[2] in (1, 3) else _png(pixels)
        if kind == "sound":
            return _wave(rng.randint(-9000, 9000, 16000).astype("<i2").tobytes())
        if kind == "packed":
            data = bytearray(rng.uniform(0, 100, 8 * SIDE * SIDE).astype(str(content["dtype"])).tobytes())
            for at, dtype in content["header"]:
                length = np.array(SIDE, str(dtype)).tobytes()
                data[at : at + len(length)] = length
            return bytes(data)
        if kind == "raw":
            dtype = np.dtype(str(content["dtype"]))
            scale = 1 if content["sized"] else self._choices.get("scale", 1)
            count = max(1, int(np.prod(self._shape(content)) * scale + 0.5))
            bound = 256 if dtype.itemsize == 1 else self._classes
            values = rng.uniform(-1, 1, count) if dtype.kind == "f" else rng.randint(0, bound, count)
            return bytes(values.astype(dtype).tobytes())
        if kind == "CSV":
            cells = [self._cell(column) for column in content["columns"]]
            for column, text in self._choices.get("cells", ()):
                cells[column] = str(text).replace("{}", cells[column]) if rng.randint(2) else cells[column]
        else:
            count = (self._choices.get("length") or rng.randint(3, 7)) if kind == "words" else 1
            cells = [self._cell("string") for _ in range(count)]
        return str(content.get("delimiter", "")).join(cells).encode()

    def _cell(self, dtype):
        # type: (str) -> str
        """Return the text of a random number for a column of this type."""
        if dtype.startswith("float"):
            return "%.4f" % self._aimed(float(self._rng.uniform(-10, 10)))
        # Digits serve as a word, as a number and as the name of a further file.
        return "%d" % self._aimed(int(self._rng.randint(0, 1000 if dtype == "string" else self._classes)))

    def _example(self, features):
        # type: (list[dict[str, Any]]) -> bytes
        """Return a serialized record with random values for these features."""
        # A SequenceExample without lists has the bytes of an Example.
        record = tf.train.SequenceExample()
        # One length for the record: such features often belong together, as the sides of boxes do.
        length = self._choices.get("length") or self._rng.randint(1, 5)
        shapes = [
            self._shape(feature["content"]) for feature in features if "shape" in feature.get("content", ())
        ]
        image = max(shapes or [[]], key=len)[-3:]
        image += [SIDE, SIDE, 3][len(image) :]
        for feature in features:
            if feature["name"] in self._choices.get("absent", ()) and self._rng.randint(2):
                continue
            name = feature["name"].encode("latin-1")
            count = feature["count"] * (length if feature["varies"] else 1)
            if feature["place"] == "context":
                self._fill(record.context.feature[name], feature, count, image)
            else:
                for _ in range(length):
                    self._fill(record.feature_lists.feature_list[name].feature.add(), feature, count, image)
        return bytes(record.SerializeToString())

    def _fill(self, message, feature, count, image):
        # type: (Any, dict[str, Any], int, list[int]) -> None
        """Put `count` random values into a feature's proto. `image` is the shape of the record's image."""
        name = re.split(r"[/.]", feature["name"].lower())[-1]
        if feature["dtype"] == "string":
            message.bytes_list.value.extend(self.string(feature["content"]) for _ in range(count))
        elif feature["dtype"] == "float32":
            # The sides of a box come in order.
            low, high = (0, 0.4) if "min" in name else (0.6, 1) if "max" in name else (0, 1)
            values = self._rng.uniform(low, high, count).tolist()
            message.float_list.value.extend(
                map(self._aimed, values) if self._choices.get("numbers") else values
            )
        else:
            message.int64_list.value.extend(self._integers(feature, name, count, image))

    def _integers(self, feature, name, count, image):
        # type: (dict[str, Any], str, int, list[int]) -> list[int]
        """Return the values of an integer feature: lengths if its name or use says so, and else labels."""
        axes = [axis for pattern, axis in AXES if re.search(pattern, name)]
        if count in (2, 3) and re.search("shape|size|dim", name):
            return image[:count]
        if axes and count == 1 and feature["side"] in (None, SIDE):
            return [image[axes[0]]]
        if feature["side"]:
            return [feature["side"]] * count
        return [self._aimed(number) for number in self._rng.randint(0, self._classes, count).tolist()]


def _picture(shape, rng):
    # type: (list[int], Any) -> Any
    """Return an image of coloured patches, which is quick to encode and still shows a flip or a crop."""
    step = 1 + max(shape[:2]) // 48
    coarse = rng.randint(0, 256, [shape[0] // step + 1, shape[1] // step + 1, shape[2]]).astype(np.uint8)
    return coarse.repeat(step, 0).repeat(step, 1)[: shape[0], : shape[1]]


def _jpeg(pixels):
    # type: (Any) -> bytes
    """Encode pixels as a JPEG file."""
    if not _encoder:
        with PrivateGraph().as_default():
            given = tf.placeholder(tf.uint8)
            config = tf.ConfigProto(device_count={"GPU": 0}, use_per_session_threads=True)
            _encoder.extend([given, tf.image.encode_jpeg(given), PrivateSession(config=config)])
    given, encoded, session = _encoder
    return bytes(session.run(encoded, {given: pixels}))


def _wave(samples):
    # type: (bytes) -> bytes
    """Wrap 16-bit samples in a mono WAV file."""
    buffer = io.BytesIO()
    file = wave.open(buffer, "wb")  # noqa: SIM115
    file.setparams((1, 2, 16000, 0, "NONE", ""))
    file.writeframes(samples)
    file.close()
    return buffer.getvalue()


def _png(pixels):
    # type: (Any) -> bytes
    """Encode pixels as a PNG file."""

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
