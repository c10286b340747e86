"""`wrong-compression` and `corrupt-data`: files that their reader cannot read."""

from __future__ import absolute_import

import re
import struct
import time
import zlib

import tensorflow.compat.v1 as tf

from . import files
from .faults import Fault, made_at
from .messages import cause, count, described, listed

MYPY = False
if MYPY:
    from typing import Any

    from .bad_record import BadRecord
    from .files import FileSource

# Around each record: its length, and two checksums.
FRAMING = 16
SIGNATURES = (
    (b"\xff\xd8\xff", "JPEG"), (b"\x89PNG", "PNG"), (b"GIF8", "GIF"), (b"BM", "BMP"), (b"<", "HTML"),
    (b"RIFF", "WebP or WAV"), (b"II*\x00", "TIFF"), (b"MM\x00*", "TIFF"), (b"\x1f\x8b", "GZIP"),
    (b"PK\x03\x04", "ZIP"),
)  # fmt: skip
ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}
SETTINGS = {"TFRecord": "TFRecordOptions", "fixed-length": "encoding"}
REPLACE = "fetch or write the file again, or leave it out of the list"


def wrong_compression(sources):
    # type: (list[FileSource]) -> Fault | None
    """Return a fault for the first file whose compression differs from its reader's setting."""
    for source in sources:
        for path in source.paths() if source.form != "whole" else []:
            actual = _actual_compression(path, source.form)
            if actual is not None and actual != source.compression:
                stored = actual + "-compressed" if actual else "not compressed"
                read = "as " + source.compression if source.compression else "with no compression"
                setting = "compression_type" if source.is_dataset else SETTINGS.get(source.form)
                message = "%s is %s, but it is read %s" % (path, stored, read)
                message += " (see the reader's `%s`)" % setting if setting else ""
                return Fault(
                    "wrong-compression", made_at(source.op), message, _compression_advice(source, actual)
                )
    return None


def _actual_compression(path, form):
    # type: (str, str) -> str | None
    """Return the compression with which the file's start can be read: "" for none, None if unknown."""
    for compression in ("GZIP", "ZLIB", ""):
        try:
            if next(
                files.tfrecords(path, compression) if form == "TFRecord" else files.blocks(path, compression)
            ):
                # Two bytes are all that marks ZLIB, so only a record's checksum can confirm it.
                return compression if form == "TFRecord" or compression != "ZLIB" else None
        except (tf.errors.OpError, zlib.error, StopIteration):
            if compression == "GZIP" and form != "TFRecord" and files.read_at(path, 0, 2) == b"\x1f\x8b":
                return None
    return None


def _compression_advice(source, actual):
    # type: (FileSource, str) -> str
    """Return advice on how to make the reader fit the file's actual compression."""
    if not actual:
        return "remove the compression option, or compress the file"
    if source.is_dataset:
        return "pass `compression_type='%s'` to the dataset" % actual
    if source.form == "TFRecord":
        return "use `tf.TFRecordReader(options=tf.io.TFRecordOptions('%s'))`" % actual
    if source.form == "fixed-length":
        return "pass `encoding='%s'` to the reader" % actual
    return "`TextLineReader` cannot decompress: unpack the file, or use `TextLineDataset(names, 'GZIP')`"


def damaged_file(op, error, sources):
    # type: (Any, BaseException, list[FileSource]) -> Fault
    """Return the fault behind a `DataLossError`, with the file and offset if a search finds them."""
    hint = re.search(r"record at (\d+)", cause(error))
    deadline = time.time() + files.SEARCH_SECONDS
    for source in [source for source in sources if source.form == "TFRecord"]:
        # Reading a large data set takes long, so begin with the files that fit the error's offset.
        paths = list(source.paths())
        paths.sort(key=lambda path: not (hint and _is_cut(path, int(hint.group(1)))))
        for path in paths:
            damage = _describe_damage(path, source.compression) if time.time() < deadline else None
            if damage:
                return Fault("corrupt-data", made_at(source.op), "%s %s" % (path, damage), REPLACE)
    names = [name for source in sources for name in source.names]
    message = "a file is damaged (%s)%s" % (
        described(error),
        "; it is among " + listed(names) if names else "",
    )
    return Fault("corrupt-data", made_at(sources[0].op if sources else op), message, REPLACE)


def _is_cut(path, offset):
    # type: (str, int) -> bool
    """Whether a record that starts at `offset` would reach past the end."""
    left = files.size(path) - offset
    if left < FRAMING:
        return left > 0
    return bool(left < FRAMING + struct.unpack("<Q", files.read_at(path, offset, 8))[0] < 1 << 31)


def _describe_damage(path, compression):
    # type: (str, str) -> str | None
    """Return a phrase that says where a TFRecord file is truncated or corrupted, or None if it is whole."""
    offset = good = 0
    try:
        for record in files.tfrecords(path, compression):
            offset += FRAMING + len(record)
            good += 1
    except tf.errors.DataLossError as error:
        where = "at offset %d%s" % (offset, " of the uncompressed data" if compression else "")
        where += ", after " + count(good, "good record")
        if "truncated" in cause(error):
            return "is truncated %s: the file ends at %s" % (where, count(files.size(path), "byte"))
        if not good and not compression:
            start = _describe_start(files.read_at(path, 0, 16))
            return "is corrupted at offset 0, or is not a TFRecord file: it %s" % start
        return "is corrupted %s (%s)" % (where, cause(error))
    return None


def partial_record(sources):
    # type: (list[FileSource]) -> Fault | None
    """Return a fault for the first fixed-length file that does not hold a whole number of records."""
    for source in [source for source in sources if source.form == "fixed-length" and source.length]:
        bodies = [(path, files.size(path) - source.header - source.footer) for path in source.paths()]
        odd = [(path, body) for path, body in bodies if body % source.length]
        if not odd:
            continue
        path, body = odd[0]
        facts = "%s holds %s of %d bytes, and %d bytes more at offset %d" % (
            path, count(body // source.length, "record"), source.length, body % source.length,
            source.header + body - body % source.length,
        )  # fmt: skip
        if len(odd) == len(bodies):
            advice = "check `record_bytes`, `header_bytes` and `footer_bytes`; if they are right, " + REPLACE
            return Fault(
                "shape-mismatch", made_at(source.op), "no file fits the record length: " + facts, advice
            )
        return Fault("corrupt-data", made_at(source.op), "a file is truncated: " + facts, REPLACE)
    return None


def bad_image(op, error, culprit):
    # type: (Any, BaseException, BadRecord | None) -> Fault
    """Return the fault for an image that cannot be decoded, with what its bytes look like."""
    message = "%s cannot be decoded as an image (%s)" % (culprit or "an example", cause(error))
    if not culprit:
        return Fault("corrupt-data", made_at(op), message, REPLACE)
    content, source = culprit.operand, culprit.record.source
    if not isinstance(content, bytes):
        if not culprit.file and not (source and source.form == "whole"):
            return Fault("corrupt-data", made_at(op), message, REPLACE)
        content = b"".join(files.blocks(culprit.file or culprit.record.path, ""))
    form = _file_type(content)
    if form in ENDINGS and ENDINGS[form] not in content[-32:]:
        message += ": the %s data is truncated at offset %d" % (form, len(content))
    else:
        message += ": it has %s, and %s" % (count(len(content), "byte"), _describe_start(content))
    in_record = source is not None and source.form == "TFRecord" and not culprit.file
    if in_record and culprit.is_first and content and not form:
        advice = "if the feature holds bare pixels, use `tf.io.decode_raw`"
        return Fault("schema-mismatch", made_at(op), message, advice)
    return Fault("corrupt-data", made_at(op), message, REPLACE)


def _file_type(content):
    # type: (bytes) -> str
    """Return the file type that the first bytes show, such as "PNG", or ""."""
    return next((name for signature, name in SIGNATURES if content.startswith(signature)), "")


def _describe_start(content):
    # type: (bytes) -> str
    """Return a phrase about the first bytes, such as "starts like HTML"."""
    if not content:
        return "is empty"
    if _file_type(content):
        return "starts like " + _file_type(content)
    return "starts with the bytes " + " ".join("%02x" % byte for byte in bytearray(content[:8]))
