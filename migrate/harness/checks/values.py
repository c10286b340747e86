"""Compares two streams: batch by batch, or as collections of examples."""

import zlib
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from migrate.harness.results import Difference, Different, DifferentEnd
from migrate.harness.samples import identity
from migrate.harness.samples.observations import Array, Field, Stream

# The factor on the tolerance for values that need more digits than float32 has.
DOUBLE_PRECISION = 1e-6


def in_order(
    old: Stream, new: Stream, fields: Sequence[Field], tolerance: float = identity.RELATIVE_TOLERANCE
) -> Different | None:
    """The first difference in the batches that both streams hold."""
    whole = min(len(old.values), len(new.values))
    columns = [_column_sizes([batch[at] for batch in old.values[:whole]]) for at in range(len(fields))]
    for batch in range(whole):
        for at, field in enumerate(fields):
            if found := compare_parts(old.values[batch][at], new.values[batch][at], tolerance, columns[at]):
                where, old_text, new_text = found
                return _different(Difference(batch + 1, field.label + where, old_text, new_text))
    for batch, sizes in enumerate(zip(old.sizes, new.sizes, strict=False)):
        if sizes[0] != sizes[1]:
            return _different(Difference(batch + 1, "the number of examples", str(sizes[0]), str(sizes[1])))
    start, stop = sum(old.sizes[:whole]), min(old.rows, new.rows)
    if start >= stop:
        return None
    ours_ids, theirs_ids = identity.field_ids([old, new], tolerance)
    unequal = np.argwhere(ours_ids[start:stop] != theirs_ids[start:stop])
    if not len(unequal):
        return None
    row, index = start + int(unequal[0][0]), int(unequal[0][1])
    return _different(
        Difference(old.batch_of(row) + 1, fields[index].label, _row(old, index, row), _row(new, index, row))
    )


def _different(difference: Difference) -> Different:
    return Different(
        f"batch {difference.batch}, {difference.field}: old {difference.old}, new {difference.new}",
        difference,
    )


def compare_parts(
    ours: list[Array],
    theirs: list[Array],
    tolerance: float = identity.RELATIVE_TOLERANCE,
    columns: Array | None = None,
) -> tuple[str, str, str] | None:
    if len(ours) != len(theirs):
        return "", *("a sparse tensor" if len(parts) == 3 else "a dense tensor" for parts in (ours, theirs))  # type: ignore[return-value]
    names = [" (indices)", " (values)", " (dense shape)"] if len(ours) == 3 else [""]
    for name, one, other in zip(names, ours, theirs, strict=True):
        if one.shape != other.shape:
            return name, f"shape {list(one.shape)}", f"shape {list(other.shape)}"
        if one.dtype.kind in "fc" and other.dtype.kind in "fc":
            equal = _close(one, other, tolerance, columns)
        else:
            equal = np.asarray(one == other)
        if not equal.all():
            index = tuple(int(at) for at in np.argwhere(~equal)[0]) if one.ndim else ()
            return name + (f" at {list(index)}" if index else ""), _show(one[index]), _show(other[index])
    return None


def _magnitudes(array: Array) -> Array:
    return np.asarray(np.abs(np.where(np.isfinite(array), array, 0)))


def _column_sizes(batches: list[list[Array]]) -> Array | None:
    """For a dense field of floats, the largest value at each place of its last axis."""
    arrays = [
        parts[0] for parts in batches if len(parts) == 1 and parts[0].dtype.kind in "fc" and parts[0].size
    ]
    if len({each.shape[-1:] for each in arrays}) != 1 or not arrays[0].ndim:
        return None
    return np.asarray(np.max([_magnitudes(each).reshape(-1, each.shape[-1]).max(0) for each in arrays], 0))


def _close(one: Array, other: Array, tolerance: float, columns: Array | None) -> Array:
    if one.dtype == np.float64 and not np.array_equal(one, one.astype(np.float32), equal_nan=True):
        tolerance *= DOUBLE_PRECISION
    # Near zero, rounding is relative to the values that cancelled, which the rest of the column shows.
    largest = float(_magnitudes(one).max(initial=0))
    scale = largest if columns is None or not one.size else np.maximum(columns, 0.1 * min(largest, 1))
    return np.asarray(np.isclose(other, one, rtol=tolerance, atol=0.1 * tolerance * scale, equal_nan=True))


def _show(value: object) -> str:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    text = np.array2string(
        array.ravel(), threshold=8, edgeitems=3, separator=", ", max_line_width=10**6, precision=17
    )
    return (text if array.ndim else text[1:-1])[:200]


def _row(stream: Stream, index: int, row: int) -> str:
    batch = stream.batch_of(row)
    if batch < len(stream.values):
        parts = stream.values[batch][index]
        if len(parts) == 1:
            splits = parts[0].ndim and len(parts[0]) == stream.sizes[batch] and stream.by_row[index]
            return _show(parts[0][row - sum(stream.sizes[:batch])] if splits else parts[0])
    _, mean, spread = stream.sketches[index][row][:3]
    digest = zlib.crc32(
        stream.keys[index][row].tobytes() + stream.sketches[index][row].astype("f4").tobytes()
    )
    return f"a value with mean {mean:.7g}, spread {spread:.7g} and digest {digest:08x}"


def same_end(old: Stream, new: Stream) -> Different | None:
    """Objects if one stream ends where the other goes on."""
    for (name, first), (other_name, second) in ((("old", old), ("new", new)), (("new", new), ("old", old))):
        if first.end == "ended" and second.rows > first.rows:
            goes_on = f"ends after {_length(second)}" if second.end == "ended" else "goes on"
            ends = {name: "end of input", other_name: "a batch"}
            return DifferentEnd(
                f"the {name} input ends after {_length(first)}; the {other_name} one {goes_on}",
                Difference(len(first.sizes) + 1, "the end of input", ends["old"], ends["new"]),
            )
    return None


def _length(stream: Stream) -> str:
    return f"{len(stream.sizes)} batches ({stream.rows} examples)"


def as_collections(
    old: Stream, new: Stream, fields: Sequence[Field], whole_batches: bool
) -> Different | None:
    """Compares without regard to order. With `whole_batches`, examples must also keep their batch mates."""
    ours, theirs = _items(old, new, whole_batches)
    if old.end == new.end == "ended":
        if not whole_batches and old.sizes != new.sizes:
            return Different(f"the old input is {_length(old)}; the new one is {_length(new)}")
        lost, gained = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
        if not (lost or gained) or (not whole_batches and _was_dropped(old, new)):
            return None
        return _stranger(new, theirs, set(gained), "new", fields, whole_batches) or _stranger(
            old, ours, set(lost), "old", fields, whole_batches
        )
    # Of streams that were cut, only an early part is sure to lie within the other's sample.
    early = None if old.covered and new.covered else max(1, min(len(ours), len(theirs)) // 4)
    if whole_batches:
        early = max(1, min(len(ours), len(theirs)) // 4)
    return _stranger(new, theirs, set(theirs[:early]) - set(ours), "new", fields, whole_batches) or _stranger(
        old, ours, set(ours[:early]) - set(theirs), "old", fields, whole_batches
    )


def _was_dropped(old: Stream, new: Stream) -> bool:
    """Whether the streams differ only in which examples fell into a dropped last batch."""
    ours, theirs, *rest = identity.example_ids([old, new, *filter(None, [old.remainder])])
    gained = Counter(theirs.tolist()) - Counter(ours.tolist())
    if rest:
        return gained <= Counter(rest[0][: old.dropped].tolist())
    most = max(old.sizes) - 1 if len(set(old.sizes)) == 1 else 0
    return gained.total() <= (most if old.dropped is None else old.dropped)


def _items(old: Stream, new: Stream, whole_batches: bool) -> tuple[list[Hashable], list[Hashable]]:
    def items(stream: Stream, ids: Array) -> list[Hashable]:
        if whole_batches:
            return [tuple(batch.tolist()) for batch in np.split(ids, np.cumsum(stream.sizes)[:-1])]
        return list(ids.tolist())

    ours, theirs = identity.example_ids([old, new])
    return items(old, ours), items(new, theirs)


def _stranger(
    stream: Stream,
    items: list[Hashable],
    odd: set[Hashable],
    side: str,
    fields: Sequence[Field],
    whole_batches: bool,
) -> Different | None:
    position = next((at for at, item in enumerate(items) if item in odd), None)
    if position is None:
        return None
    row = sum(stream.sizes[:position]) if whole_batches else position
    shown = describe_example(stream, row, fields)
    other = "old" if side == "new" else "new"
    sides = {side: shown, other: "absent, or less often"}
    what = "is a batch" if whole_batches else "holds an example"
    batch = stream.batch_of(row) + 1
    return Different(
        f"{side} batch {batch} {what} that the {other} pipeline gives less often or never: {shown}",
        Difference(batch, "the whole example", sides["old"], sides["new"]),
    )


def describe_example(stream: Stream, row: int, fields: Sequence[Field]) -> str:
    return "; ".join(f"{field.label} {_row(stream, index, row)}" for index, field in enumerate(fields[:3]))


def same_shares(old: Stream, new: Stream) -> Different | None:
    """Of endless streams that hold the same examples: objects if one takes another share of an epoch."""
    ids = identity.example_ids([old, new])
    epochs = [each[: identity.period(each) or 0] for each in ids]
    if not all(map(len, epochs)):
        return None
    size = max(int(each.max()) for each in ids) + 1
    ours, theirs = (np.bincount(epoch, minlength=size) / len(epoch) for epoch in epochs)
    if np.allclose(ours, theirs):
        return None
    example = int(np.argmax(abs(ours - theirs)))
    return Different(
        f"an example makes up {ours[example]:.1%} of the old input and {theirs[example]:.1%} of the new"
    )
