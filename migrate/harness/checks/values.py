"""Compares the batches of two passes: one by one, or as collections of examples."""

import zlib
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from migrate.harness.results import NO_REASON, Cause, Difference, Different, DifferentEnd
from migrate.harness.samples import identity
from migrate.harness.samples.observations import Array, Batches, Field

# The factor on the tolerance for values that need more digits than float32 has.
DOUBLE_PRECISION = 1e-6


def in_order(
    old: Batches, new: Batches, fields: Sequence[Field], tolerance: float = identity.RELATIVE_TOLERANCE
) -> Different | None:
    """Return the first difference among the batches that both passes hold, taken in order."""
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
    old_ids, new_ids = identity.field_ids([old, new], tolerance)
    unequal = np.argwhere(old_ids[start:stop] != new_ids[start:stop])
    if not len(unequal):
        return None
    row, index = start + int(unequal[0][0]), int(unequal[0][1])
    return _different(
        Difference(
            old.batch_of(row) + 1, fields[index].label, _show_row(old, index, row), _show_row(new, index, row)
        )
    )


def _different(difference: Difference) -> Different:
    """Return the failed check that reports a difference of values."""
    return Different(
        f"batch {difference.batch}, {difference.field}: old {difference.old}, new {difference.new}",
        difference,
        reason=NO_REASON.plus(Cause.VALUE_DIFFERS),
    )


def compare_parts(
    old: list[Array],
    new: list[Array],
    tolerance: float = identity.RELATIVE_TOLERANCE,
    columns: Array | None = None,
) -> tuple[str, str, str] | None:
    """Return where one field of two batches first differs, and the old and the new value, as texts.

    None if equal.
    """
    if len(old) != len(new):
        return "", *("a sparse tensor" if len(parts) == 3 else "a dense tensor" for parts in (old, new))  # type: ignore[return-value]
    names = [" (indices)", " (values)", " (dense shape)"] if len(old) == 3 else [""]
    for name, one, other in zip(names, old, new, strict=True):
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
    """Return the absolute values of an array, with 0 for those that are not finite."""
    return np.asarray(np.abs(np.where(np.isfinite(array), array, 0)))


def _column_sizes(batches: list[list[Array]]) -> Array | None:
    """Return the largest magnitude at each place of the last axis of a dense float field.

    None for other fields.
    """
    arrays = [
        parts[0] for parts in batches if len(parts) == 1 and parts[0].dtype.kind in "fc" and parts[0].size
    ]
    if len({array.shape[-1:] for array in arrays}) != 1 or not arrays[0].ndim:
        return None
    return np.asarray(np.max([_magnitudes(array).reshape(-1, array.shape[-1]).max(0) for array in arrays], 0))


def _close(one: Array, other: Array, tolerance: float, columns: Array | None) -> Array:
    """Return for each pair of floats whether they are equal but for rounding."""
    if one.dtype == np.float64 and not np.array_equal(one, one.astype(np.float32), equal_nan=True):
        tolerance *= DOUBLE_PRECISION
    # Near zero, rounding is relative to the values that cancelled, which the rest of the column shows.
    largest = float(_magnitudes(one).max(initial=0))
    scale = largest if columns is None or not one.size else np.maximum(columns, 0.1 * min(largest, 1))
    return np.asarray(np.isclose(other, one, rtol=tolerance, atol=0.1 * tolerance * scale, equal_nan=True))


def _show(value: object) -> str:
    """Return a short text for a value or an array."""
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    text = np.array2string(
        array.ravel(), threshold=8, edgeitems=3, separator=", ", max_line_width=10**6, precision=17
    )
    return (text if array.ndim else text[1:-1])[:200]


def _show_row(batches: Batches, index: int, row: int) -> str:
    """Return a text for one field of one example: its value if that was kept, and else its statistics."""
    batch = batches.batch_of(row)
    if batch < len(batches.values):
        parts = batches.values[batch][index]
        if len(parts) == 1:
            splits = parts[0].ndim and len(parts[0]) == batches.sizes[batch] and batches.by_row[index]
            return _show(parts[0][row - sum(batches.sizes[:batch])] if splits else parts[0])
    _, mean, spread = batches.sketches[index][row][:3]
    digest = zlib.crc32(
        batches.keys[index][row].tobytes() + batches.sketches[index][row].astype("f4").tobytes()
    )
    return f"a value with mean {mean:.7g}, spread {spread:.7g} and digest {digest:08x}"


def same_end(old: Batches, new: Batches) -> Different | None:
    """Return a difference if one pass ends where the other goes on."""
    for (name, first), (other_name, second) in ((("old", old), ("new", new)), (("new", new), ("old", old))):
        if first.end == "ended" and second.rows > first.rows:
            goes_on = f"ends after {_length(second)}" if second.end == "ended" else "goes on"
            ends = {name: "end of input", other_name: "a batch"}
            return DifferentEnd(
                f"the {name} input ends after {_length(first)}; the {other_name} one {goes_on}",
                Difference(len(first.sizes) + 1, "the end of input", ends["old"], ends["new"]),
            )
    return None


def _length(batches: Batches) -> str:
    """Say how many batches and examples a pass holds."""
    return f"{len(batches.sizes)} batches ({batches.rows} examples)"


def as_collections(
    old: Batches, new: Batches, fields: Sequence[Field], whole_batches: bool, batches_race: bool = False
) -> Different | None:
    """Return a difference if the passes hold other examples, in any order.

    With `whole_batches`, examples must also stay in a batch with the same others. With `batches_race`,
    a short batch may come before the last.
    """
    old_items, new_items = _items(old, new, whole_batches)
    if old.end == new.end == "ended":
        sizes = [sorted(side.sizes) if batches_race else side.sizes for side in (old, new)]
        if not whole_batches and sizes[0] != sizes[1]:
            return Different(f"the old input is {_length(old)}; the new one is {_length(new)}")
        lost, gained = Counter(old_items) - Counter(new_items), Counter(new_items) - Counter(old_items)
        if not (lost or gained) or (not whole_batches and _was_dropped(old, new)):
            return None
        return _first_unmatched(
            new, new_items, set(gained), "new", fields, whole_batches
        ) or _first_unmatched(old, old_items, set(lost), "old", fields, whole_batches)
    # Of streams that were cut, only an early part is sure to lie within the other's sample.
    early = None if old.covered and new.covered else max(1, min(len(old_items), len(new_items)) // 4)
    if whole_batches:
        early = max(1, min(len(old_items), len(new_items)) // 4)
    return _first_unmatched(
        new, new_items, set(new_items[:early]) - set(old_items), "new", fields, whole_batches
    ) or _first_unmatched(
        old, old_items, set(old_items[:early]) - set(new_items), "old", fields, whole_batches
    )


def _was_dropped(old: Batches, new: Batches) -> bool:
    """Whether the passes differ only in which examples fell into a dropped last batch."""
    old_ids, new_ids, *rest = identity.example_ids([old, new, *filter(None, [old.remainder])])
    gained = Counter(new_ids.tolist()) - Counter(old_ids.tolist())
    if rest:
        return gained <= Counter(rest[0][: old.dropped].tolist())
    most = max(old.sizes) - 1 if len(set(old.sizes)) == 1 else 0
    return gained.total() <= (most if old.dropped is None else old.dropped)


def _items(old: Batches, new: Batches, whole_batches: bool) -> tuple[list[Hashable], list[Hashable]]:
    """Return for each of two passes an identity for each example, or for each whole batch."""

    def items(batches: Batches, ids: Array) -> list[Hashable]:
        if whole_batches:
            return [tuple(batch.tolist()) for batch in np.split(ids, np.cumsum(batches.sizes)[:-1])]
        return list(ids.tolist())

    old_ids, new_ids = identity.example_ids([old, new])
    return items(old, old_ids), items(new, new_ids)


def _first_unmatched(
    batches: Batches,
    items: list[Hashable],
    odd: set[Hashable],
    side: str,
    fields: Sequence[Field],
    whole_batches: bool,
) -> Different | None:
    """Return a difference that shows the first of a side's items that is among the `odd` ones, if any is."""
    position = next((at for at, item in enumerate(items) if item in odd), None)
    if position is None:
        return None
    row = sum(batches.sizes[:position]) if whole_batches else position
    shown = describe_example(batches, row, fields)
    other = "old" if side == "new" else "new"
    sides = {side: shown, other: "absent, or less often"}
    what = "is a batch" if whole_batches else "holds an example"
    batch = batches.batch_of(row) + 1
    return Different(
        f"{side} batch {batch} {what} that the {other} pipeline gives less often or never: {shown}",
        Difference(batch, "the whole example", sides["old"], sides["new"]),
    )


def describe_example(batches: Batches, row: int, fields: Sequence[Field]) -> str:
    """Return a text with the first few fields of one example."""
    return "; ".join(
        f"{field.label} {_show_row(batches, index, row)}" for index, field in enumerate(fields[:3])
    )


def same_shares(old: Batches, new: Batches) -> Different | None:
    """Return a difference if an example makes up another share of an epoch, in two endless passes."""
    ids = identity.example_ids([old, new])
    epochs = [side_ids[: identity.period(side_ids) or 0] for side_ids in ids]
    if not all(map(len, epochs)):
        return None
    size = max(int(side_ids.max()) for side_ids in ids) + 1
    old_shares, new_shares = (np.bincount(epoch, minlength=size) / len(epoch) for epoch in epochs)
    if np.allclose(old_shares, new_shares):
        return None
    example = int(np.argmax(abs(old_shares - new_shares)))
    return Different(
        f"an example makes up {old_shares[example]:.1%} of the old input "
        f"and {new_shares[example]:.1%} of the new"
    )
