"""Numbers values and examples, so that equal ones get one number in every stream of both sides."""

from collections.abc import Sequence

import numpy as np

from migrate.harness.samples.observations import Array
from migrate.harness.samples.observations import Stream

RELATIVE_TOLERANCE = 1e-5


def clusters(values: Array, tolerances: Array, groups: Array) -> Array:
    """Splits each group where its sorted values leave a gap. Numbers rise with the group, then the value."""
    order = np.lexsort((values, groups))
    gaps = np.diff(values[order]) > np.maximum(tolerances[order][1:], tolerances[order][:-1])
    numbers = np.zeros(len(values), np.int64)
    numbers[order[1:]] = np.cumsum(gaps | (np.diff(groups[order]) != 0))
    return numbers


def value_ids(columns: Sequence[tuple[Stream, int]], tolerance: float = RELATIVE_TOLERANCE) -> list[Array]:
    """For one field of each stream, a number for each row."""
    keys = [stream.keys[index] for stream, index in columns]
    sketch = np.concatenate([stream.sketches[index] for stream, index in columns])
    numbers: Array = np.unique(np.concatenate(keys), return_inverse=True)[1]
    # The first entry of a sketch is the mean magnitude, and bounds what rounding can do to the others.
    for values in sketch.T:
        numbers = clusters(values, tolerance * sketch[:, 0], numbers)
    return np.split(numbers, np.cumsum([len(each) for each in keys])[:-1])


def field_ids(streams: Sequence[Stream], tolerance: float = RELATIVE_TOLERANCE) -> list[Array]:
    """For each stream, a table of numbers with a row for each example and a column for each field."""
    columns = [
        value_ids([(stream, index) for stream in streams], tolerance) for index in range(len(streams[0].keys))
    ]
    return [
        np.stack([column[at] for column in columns], 1) if columns else np.zeros([stream.rows, 0], np.int64)
        for at, stream in enumerate(streams)
    ]


def row_ids(tables: Sequence[Array]) -> list[Array]:
    """For each table, a number for each whole row."""
    joined = np.concatenate(tables)
    padded = np.concatenate([joined, np.zeros([len(joined), 1], np.int64)], 1)
    numbers = np.unique(padded, axis=0, return_inverse=True)[1].ravel()
    return np.split(numbers, np.cumsum([len(table) for table in tables])[:-1])


def example_ids(streams: Sequence[Stream]) -> list[Array]:
    return row_ids(field_ids(streams))


def period(ids: Array) -> int | None:
    """The length of the stretch that the ids repeat, if they go on beyond it."""
    for length in np.flatnonzero(ids[1:] == ids[:1]) + 1:
        if 2 * length <= len(ids) + length // 2 and np.array_equal(ids[length:], ids[:-length]):
            return int(length)
    return None


def is_one_batch(stream: Stream) -> bool:
    """Whether every batch is the first."""
    ids, size = example_ids([stream])[0], stream.sizes[0] if stream.sizes else 0
    return not size or np.array_equal(ids[size:], ids[:-size])
