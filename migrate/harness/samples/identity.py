"""Numbers values and examples, so that equal ones get one number in every pass of both sides."""

from collections.abc import Sequence

import numpy as np

from migrate.harness.samples.observations import Array, Batches

RELATIVE_TOLERANCE = 1e-5


def clusters(values: Array, tolerances: Array, groups: Array) -> Array:
    """Return a number for each value, shared by those of one group that no gap beyond the tolerance parts.

    Numbers rise with the group, and then with the value.
    """
    order = np.lexsort((values, groups))
    gaps = np.diff(values[order]) > np.maximum(tolerances[order][1:], tolerances[order][:-1])
    numbers = np.zeros(len(values), np.int64)
    numbers[order[1:]] = np.cumsum(gaps | (np.diff(groups[order]) != 0))
    return numbers


def value_ids(columns: Sequence[tuple[Batches, int]], tolerance: float = RELATIVE_TOLERANCE) -> list[Array]:
    """Return, for one field of each pass, a number for each row. Equal values get equal numbers."""
    keys = [batches.keys[index] for batches, index in columns]
    sketch = np.concatenate([batches.sketches[index] for batches, index in columns])
    numbers: Array = np.unique(np.concatenate(keys), return_inverse=True)[1]
    # The first entry of a sketch is the mean magnitude, and bounds what rounding can do to the others.
    for values in sketch.T:
        numbers = clusters(values, tolerance * sketch[:, 0], numbers)
    return np.split(numbers, np.cumsum([len(column) for column in keys])[:-1])


def field_ids(passes: Sequence[Batches], tolerance: float = RELATIVE_TOLERANCE) -> list[Array]:
    """Return for each pass a table of value numbers: one row per example, one column per field."""
    columns = [
        value_ids([(batches, index) for batches in passes], tolerance) for index in range(len(passes[0].keys))
    ]
    return [
        np.stack([column[at] for column in columns], 1) if columns else np.zeros([batches.rows, 0], np.int64)
        for at, batches in enumerate(passes)
    ]


def row_ids(tables: Sequence[Array]) -> list[Array]:
    """Return for each table a number for each row. Equal rows get equal numbers."""
    joined = np.concatenate(tables)
    padded = np.concatenate([joined, np.zeros([len(joined), 1], np.int64)], 1)
    numbers = np.unique(padded, axis=0, return_inverse=True)[1].ravel()
    return np.split(numbers, np.cumsum([len(table) for table in tables])[:-1])


def example_ids(passes: Sequence[Batches]) -> list[Array]:
    """Return for each pass a number for each example.

    Examples that are equal in all fields get equal numbers.
    """
    return row_ids(field_ids(passes))


def period(ids: Array) -> int | None:
    """Return the length of the shortest stretch that the ids repeat, or None if they do not go far enough
    beyond it.
    """
    for length in np.flatnonzero(ids[1:] == ids[:1]) + 1:
        if 2 * length <= len(ids) + length // 2 and np.array_equal(ids[length:], ids[:-length]):
            return int(length)
    return None


def is_one_batch(batches: Batches) -> bool:
    """Whether every batch is the first."""
    ids, size = example_ids([batches])[0], batches.sizes[0] if batches.sizes else 0
    return not size or np.array_equal(ids[size:], ids[:-size])
