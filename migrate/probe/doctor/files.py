"""Reads the target's data files the way its readers do."""

from __future__ import absolute_import

import time
import zlib

import tensorflow.compat.v1 as tf

MYPY = False
if MYPY:
    from typing import Any, Iterator

# A search through the data gives up after this long.
SEARCH_SECONDS = 20
WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
BLOCK = 1 << 16


class Record(object):
    """One record, line or whole file of the input, with where it comes from."""

    def __init__(self, source, path, number, content):
        # type: (FileSource | None, str, int, bytes) -> None
        """Without a source, it is an item of a list in the program. Numbers count from 1."""
        self.source = source
        self.path = path
        self.number = number
        self.content = content

    def __str__(self):
        # type: () -> str
        if not self.source or self.source.form == "whole":
            return self.path
        return "%s %d of %s" % ("line" if self.source.form == "text" else "record", self.number, self.path)


class FileSource(object):
    """A reader or a dataset of records, with its settings and its files."""

    def __init__(self, op, form, names):
        # type: (Any, str, list[str]) -> None
        self.op = op
        self.is_dataset = "Dataset" in op.type
        # A value of `file_format.READERS`, such as "TFRecord".
        self.form = form
        self.names = names
        self.compression = ""
        self.skipped = self.header = self.length = self.footer = 0

    def paths(self):
        # type: () -> Iterator[str]
        """Yield the source's files that exist, until the time for a search is up."""
        deadline = time.time() + SEARCH_SECONDS
        for name in self.names:
            if time.time() < deadline and is_file(name):
                yield name

    def records(self, path):
        # type: (str) -> Iterator[Record]
        """Yield the records of one file after its header lines, up to its end or the first unreadable one."""
        try:
            for number, content in enumerate(self._contents(path), 1):
                if number > self.skipped:
                    yield Record(self, path, number, content)
        except (tf.errors.OpError, zlib.error):
            return

    def _contents(self, path):
        # type: (str) -> Iterator[bytes]
        """Return an iterator over the bytes of each record in a file."""
        if self.form == "TFRecord":
            return tfrecords(path, self.compression)
        if self.form == "text":
            return _lines(blocks(path, self.compression))
        if self.form == "whole" or not self.length:
            return iter([b"".join(blocks(path, self.compression))])
        return self._fixed_length_records(blocks(path, self.compression))

    def _fixed_length_records(self, chunks):
        # type: (Iterator[bytes]) -> Iterator[bytes]
        rest, start = b"", self.header
        for chunk in chunks:
            rest += chunk
            while start + self.length + self.footer <= len(rest):
                yield rest[start : start + self.length]
                start += self.length
            rest, start = rest[start:], max(0, start - len(rest))


def is_file(path):
    # type: (str) -> bool
    """Whether a local or remote path exists and is not a folder."""
    try:
        return bool(tf.gfile.Exists(path) and not tf.gfile.IsDirectory(path))
    except tf.errors.OpError:
        return False


def size(path):
    # type: (str) -> int
    """Return a file's size in bytes."""
    return int(tf.gfile.Stat(path).length)


def read_at(path, start, length):
    # type: (str, int, int) -> bytes
    """Return up to `length` bytes of a file, from the offset `start`."""
    with tf.gfile.GFile(path, "rb") as file:
        file.seek(start)
        return bytes(file.read(length))


def tfrecords(path, compression):
    # type: (str, str) -> Iterator[bytes]
    """Return an iterator over the records of a TFRecord file."""
    return (record for record in tf.io.tf_record_iterator(path, tf.io.TFRecordOptions(compression)))


def blocks(path, compression):
    # type: (str, str) -> Iterator[bytes]
    """Yield a file's content in blocks, decompressed."""
    inflater = zlib.decompressobj(WINDOW_BITS[compression]) if compression in WINDOW_BITS else None
    with tf.gfile.GFile(path, "rb") as file:
        for block in iter(lambda: file.read(BLOCK), b""):
            yield inflater.decompress(block) if inflater else block


def _lines(chunks):
    # type: (Iterator[bytes]) -> Iterator[bytes]
    """Yield the lines in a stream of blocks, without their endings."""
    rest = b""
    for chunk in chunks:
        lines = (rest + chunk).split(b"\n")
        rest = lines.pop()
        for line in lines:
            yield line.rstrip(b"\r")
    if rest:
        yield rest.rstrip(b"\r")
