"""Keeps the batches of a pass in bounded space: the first ones whole, and a few numbers for every example."""

from __future__ import absolute_import, division

import base64
import collections
import hashlib
import struct
import time

import numpy as np

MYPY = False
if MYPY:
    from typing import Any

    from ..fields import Field

WHOLE_BYTES = 16 << 20
LONGEST_STRING = 200
# Of an example's values: the mean magnitude, the mean, the spread, and four fixed random projections.
SKETCH = 7
# An example with no more values than this is taken for a row of a table.
NARROW = 256
CACHED_VALUES = 1 << 16
_weights = {}  # type: dict[str, Any]


class Recording(object):
    """The batches of one pass.

    Of each field of each example, it keeps an exact key and a sketch of the numbers.
    """

    def __init__(self, fields, batched, padded, whole_batches, hidden_prefix, is_brief, batch_size):
        # type: (list[Field], bool, bool, float, bytes, bool, int | None) -> None
        self._batch_size = batch_size
        self._fields = fields
        self._batched = batched
        self._padded = padded
        self._whole_batches = whole_batches
        self._room = WHOLE_BYTES // 8 if is_brief else WHOLE_BYTES
        self._hidden_prefix = hidden_prefix
        self._values = []  # type: list[Any]
        self._keys = [[] for _ in fields]  # type: list[list[int]]
        self._sketches = [[] for _ in fields]  # type: list[list[Any]]
        self._by_row = [True] * len(fields)
        self._seen = set()  # type: set[Any]
        self._started = time.time()
        self._first = None  # type: float | None
        self._last = self._started
        self.sizes = []  # type: list[int]
        self.rows = 0
        self.rows_since_new = 0

    @property
    def distinct(self):
        # type: () -> int
        """How many different examples have been seen."""
        return len(self._seen)

    @property
    def seconds(self):
        # type: () -> float
        """The time since the first batch."""
        return 0.0 if self._first is None else time.time() - self._first

    def add(self, fetched):
        # type: (list[list[Any]]) -> None
        """Record a batch, which is a list of parts for each field."""
        self._last = time.time()
        self._first = self._first or self._last
        batch = [[self._array(part) for part in parts] for parts in fetched]
        size = self._size(batch)
        if self._room > 0 and len(self._values) < self._whole_batches:
            self._values.append([[_encode(part) for part in parts] for parts in batch])
            self._room -= sum(
                200 + part.size * (part.itemsize + (60 if part.dtype == object else 0))
                for parts in batch
                for part in parts
            )
        identities = []
        for index, (field, parts) in enumerate(zip(self._fields, batch)):
            keys, sketch = self._summarize(index, parts, size)
            self._keys[index] += keys
            self._sketches[index].append(sketch)
            if field.role == "raw" and self._by_row[index]:
                identities.append([(key, row.tobytes()) for key, row in zip(keys, sketch.astype(np.float32))])
        for identity in zip(*identities):
            self.rows_since_new = self.rows_since_new + 1 if identity in self._seen else 0
            self._seen.add(identity)
        self.sizes.append(size)
        self.rows += size

    def _array(self, part):
        # type: (Any) -> Any
        """Return a fetched value as an array, without the folder of made-up files in its strings."""
        array = np.array(part, object) if isinstance(part, bytes) else np.asarray(part)
        if array.dtype == object and self._hidden_prefix:
            items = [item.replace(self._hidden_prefix, b"") for item in array.ravel()]
            return np.array(items, object).reshape(array.shape)
        return array.astype(np.float32) if array.dtype.name == "bfloat16" else array

    def _size(self, batch):
        # type: (list[list[Any]]) -> int
        """Return how many examples a batch holds, going by most of its raw fields."""
        lengths = [_length(parts) for field, parts in zip(self._fields, batch) if field.role == "raw"]
        counts = collections.Counter(length for length in lengths if length is not None)
        return self._batch_size or (counts.most_common(1)[0][0] if self._batched and counts else 1)

    def _summarize(self, index, parts, size):
        # type: (int, list[Any], int) -> tuple[list[int], Any]
        """Return a key and a sketch for each example in one field of a batch."""
        if self._batched and _length(parts) != size:
            # The field describes the whole batch. It counts as a value of each example in it.
            self._by_row[index] = False
        if not self._batched or _length(parts) != size:
            keys, sketch = _summarize_rows(
                parts[len(parts) // 2][None], parts[0].tobytes() if len(parts) == 3 else b""
            )
            return keys * size, sketch.repeat(size, 0)
        shape = self._fields[index].shape
        if len(parts) == 3:
            indices, values, _ = parts
            masks = [indices[:, 0] == row for row in range(size)]
            rows = [_summarize_rows(values[mask][None], indices[mask, 1:].tobytes()) for mask in masks]
        elif self._padded and parts[0].ndim > 1 and (shape is None or None in shape[1:]):
            rows = [_summarize_rows(_unpadded(row)[None]) for row in parts[0]]
        else:
            return _summarize_rows(parts[0])
        return [keys[0] for keys, _ in rows], np.concatenate([sketch for _, sketch in rows])

    def result(self, end, error):
        # type: (str, Any) -> dict[str, Any]
        """Return the recording as data for JSON, with how the pass ended."""
        return {
            "end": end,
            "error": error,
            "sizes": self.sizes,
            "values": self._values,
            "by_row": self._by_row,
            "keys": [_encode(np.array(keys, np.int64)) for keys in self._keys],
            "sketches": [
                _encode(np.concatenate([np.zeros([0, SKETCH])] + sketches)) for sketches in self._sketches
            ],
            "first_seconds": (self._first or self._started) - self._started,
            "later_seconds": self._last - (self._first or self._last),
        }


def _length(parts):
    # type: (list[Any]) -> int | None
    """Return the size of a dense or sparse value's first axis, or None for a scalar."""
    shape = parts[2] if len(parts) == 3 else parts[0].shape
    return int(shape[0]) if len(shape) else None


def _unpadded(row):
    # type: (Any) -> Any
    """Return an example without its padding, which depends on the other examples of the batch."""
    filled = np.nonzero(row != (b"" if row.dtype == object else 0))
    return row[tuple(slice(axis.max() + 1 if axis.size else 0) for axis in filled)]


def _summarize_rows(array, salt=b""):
    # type: (Any, bytes) -> tuple[list[int], Any]
    """Return for each row a key that must match exactly, and a sketch of its numbers."""
    count = len(array)
    flat = array.reshape(count, array.size // max(count, 1))
    salt += repr([int(length) for length in array.shape[1:]]).encode()
    if array.dtype == object:
        keys = [_key(salt + b"".join(struct.pack("<q", len(item)) + item for item in row)) for row in flat]
        return keys, np.zeros([count, SKETCH])
    if array.dtype.kind == "c":
        flat = np.concatenate([flat.real, flat.imag], 1)
    if flat.dtype.kind == "f":
        odd = ~np.isfinite(flat)
        keys = [_key(salt)] * count
        if odd.any():
            keys = [
                _key(salt + (mask.tobytes() if mask.any() else b"") + np.isnan(row[mask]).tobytes())
                for row, mask in zip(flat, odd)
            ]
            flat = np.where(odd, 0, flat)
        if flat.dtype == np.float64 and flat.shape[1] <= NARROW:
            keys = [key ^ _fine_key(row) for key, row in zip(keys, flat)]
    else:
        keys = [_key(salt + row.tobytes()) for row in flat]
    return keys, _sketch(flat)


def _fine_key(row):
    # type: (Any) -> int
    """Return a key for the digits of a float64 row that a sketch is too coarse for, or 0 if it has none."""
    if (row == row.astype(np.float32)).all():
        return 0
    fractions, exponents = np.frexp(row)
    return _key((np.ldexp(np.round(fractions * 2.0**33), exponents) + 0.0).tobytes())


def _sketch(flat):
    # type: (Any) -> Any
    """Return for each row of a matrix the SKETCH numbers by which it is compared within a tolerance."""
    count, width = flat.shape
    if not width:
        return np.zeros([count, SKETCH])
    if len(_weights.get("all", ())) < width:
        _weights["all"] = np.random.RandomState(0).uniform(-1, 1, [width, 3])
    # Row by row, an image stays in the cache.
    step = max(1, CACHED_VALUES // width)
    if count > step:
        return np.concatenate([_sketch(flat[at : at + step]) for at in range(0, count, step)])
    flat = flat.astype(np.float64)
    moments = np.stack([np.abs(flat).mean(1), flat.mean(1), flat.std(1)], 1)
    projections = flat.dot(_weights["all"][:width]) / width
    # On a logarithmic scale a small column shows beside a large one.
    fine = np.arcsinh(flat).dot(_weights["all"][:width, 0]) / (10 * width) if width <= NARROW else 0
    return np.concatenate([moments, projections, (moments[:, 0] * fine)[:, None]], 1)


def _key(content):
    # type: (bytes) -> int
    """Return a 64-bit hash of some bytes."""
    return int(struct.unpack("<q", hashlib.sha256(content).digest()[:8])[0])


def _encode(array):
    # type: (Any) -> dict[str, Any]
    """Return an array as data for JSON."""
    shape = [int(length) for length in array.shape]
    if array.dtype != object:
        return {"dtype": array.dtype.str, "shape": shape, "data": base64.b64encode(array.tobytes()).decode()}
    return {
        "dtype": "bytes",
        "shape": shape,
        "data": [_short(item).decode("latin-1") for item in array.ravel()],
    }


def _short(item):
    # type: (bytes) -> bytes
    """Return a string as it is, or if it is long, its start and its digest."""
    if len(item) <= LONGEST_STRING:
        return item
    return item[:40] + b"... sha256 " + hashlib.sha256(item).hexdigest().encode()
