"""Picks images from both sides for a person to look at. No verdict rests on them."""

import numpy as np

from migrate.harness.checks import values
from migrate.harness.results import Gallery, Picture
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.observations import Array, Batches

MOST_FIELDS = 3
MOST_EXAMPLES = 6
SHORTEST_SIDE = 4
LONGEST_SIDE = 96


def of(pair: Pair, is_different: bool) -> tuple[Gallery, ...]:
    """Return a gallery for each of the first few fields that look like images."""
    old, new = pair.old, pair.new
    if not (old.seeded.values and new.seeded.values):
        return ()
    fields = [at for at, parts in enumerate(old.seeded.values[0]) if _images(parts, old) is not None]
    # What the script makes of an image is mostly that image again.
    fields = [at for at in fields if old.fields[at].role == "raw"] or fields
    found = (_gallery(pair, at, is_different) for at in fields[:MOST_FIELDS])
    return tuple(filter(None, found))


def _gallery(pair: Pair, field: int, is_different: bool) -> Gallery | None:
    """Return pictures of one field from both sides, from a batch that shows what the verdict saw."""
    old, new = pair.old, pair.new
    settings = {"shuffling off": (old.seeded, new.seeded)}
    if old.summary.random or new.summary.random:
        settings = {
            "shuffling off, equal seeds": (old.seeded, new.seeded),
            "shuffling off, random ops frozen": (old.frozen, new.frozen),
        }
    views = [
        (setting, *both, _first_unequal(*both, field))
        for setting, both in settings.items()
        if all(batches.values for batches in both)
    ]
    # Show what the verdict saw. Equal seeds may give other values without a fault, so frozen ops tell more.
    telling = (view for view in views[:: -1 if is_different else 1] if (view[3] is not None) == is_different)
    setting, old_pass, new_pass, unequal = next(telling, views[-1])
    batch = unequal if is_different and unequal else 0
    olds, news = _images(old_pass.values[batch][field], old), _images(new_pass.values[batch][field], new)
    if olds is None or news is None:
        return None
    differs = [
        bool(values.compare_parts([old_image], [new_image]))
        for old_image, new_image in zip(olds, news, strict=False)
    ]
    first = differs.index(True) if is_different and any(differs) else 0
    first = max(0, min(first, len(differs) - MOST_EXAMPLES))
    shown = slice(first, min(len(differs), first + MOST_EXAMPLES))
    return Gallery(
        old.fields[field].label,
        batch + 1,
        first + 1,
        setting,
        *_pictures(olds[shown], news[shown]),
        tuple(differs[shown]),
    )


def _first_unequal(old: Batches, new: Batches, field: int) -> int | None:
    """Return the index of the first batch in which a field differs, or None."""
    pairs = enumerate(zip(old.values, new.values, strict=False))
    return next(
        (
            number
            for number, (old_batch, new_batch) in pairs
            if values.compare_parts(old_batch[field], new_batch[field])
        ),
        None,
    )


def _images(parts: list[Array], side: Sample) -> Array | None:
    """Return a field as examples of height, width and channels. None if it does not look like images."""
    array = parts[0] if side.summary.batched else parts[0][None]
    if len(parts) != 1 or array.dtype.kind not in "buif" or not array.size:
        return None
    # Sequences of features have three axes too, but are seldom square, or bytes.
    if array.ndim == 3 and (array.shape[1] == array.shape[2] or array.dtype == np.uint8):
        array = array[..., None]
    if array.ndim != 4:
        return None
    if array.shape[3] not in (1, 3, 4) and array.shape[1] in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    return array if array.shape[3] in (1, 3, 4) and min(array.shape[1:3]) >= SHORTEST_SIDE else None


def _pictures(old: Array, new: Array) -> tuple[tuple[Picture, ...], tuple[Picture, ...]]:
    """Return small copies of both sides' images, on one scale so that a change of brightness shows."""
    sides = []
    for images in (old, new):
        step = -(-max(images.shape[1:3]) // LONGEST_SIDE)
        small = images[:, ::step, ::step, :3].astype(np.float64)
        sides.append(np.where(np.isfinite(small), small, 0).repeat(3 // small.shape[3], axis=3))
    low, high = min(side.min() for side in sides), max(side.max() for side in sides)
    old_pictures, new_pictures = (
        tuple(
            Picture(image.shape[1], image.shape[0], image.tobytes())
            for image in np.rint((side - low) / ((high - low) or 1) * 255).astype(np.uint8)
        )
        for side in sides
    )
    return old_pictures, new_pictures
