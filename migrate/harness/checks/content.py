"""Checks that both pipelines deliver the same examples, and end alike."""

from dataclasses import replace

from migrate.harness.checks import augmentation, values
from migrate.harness.results import Difference, Different, Evidence, NeedsDepth, Undecided
from migrate.harness.samples import identity
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.observations import Batches, indices_with_role
from migrate.probe.protocol import Pass

# Of a sample that was cut, only a quarter can be looked for in the other.
FEWEST_UNORDERED = 24


def check(pair: Pair, deep: bool) -> tuple[Evidence, str]:
    """Raise unless both sides give the same examples.

    Return the evidence, and a phrase for what was shown.
    """
    old, new = pair.old, pair.new
    random = old.summary.random or new.summary.random
    seeded_difference = values.in_order(old.seeded, new.seeded, old.fields) or values.same_end(
        old.seeded, new.seeded
    )
    if "stalled" in (old.frozen.end, new.frozen.end):
        if seeded_difference:
            raise Undecided(
                "the pipeline stalls when its random ops are frozen, and with equal seeds: "
                f"{seeded_difference}"
            )
        return "exact", "the same values with equal seeds"
    if not seeded_difference and not _in_order(pair, old.frozen, new.frozen):
        return "exact", "the same values with equal seeds" if old.summary.draws else "the same values"

    if random or old.summary.shuffles or old.summary.joined or old.summary.interleaved:
        _check_nothing_lost(pair.by_example)
    frozen_difference = _compare_frozen(pair, old.frozen, new.frozen)
    if not random:
        if frozen_difference:
            raise frozen_difference
        return "exact", "the same examples, in an order that the original left open"
    if not deep and not all(Pass.RESEEDED in side.passes for side in (old, new) if side.summary.random):
        raise NeedsDepth(f"with equal seeds: {seeded_difference or frozen_difference}")
    _check_random(pair, frozen_difference, seeded_difference)
    return "statistical", "the same values with random ops frozen, and augmentation that varies as much"


def _check_nothing_lost(pair: Pair) -> None:
    """Raise if the new pipeline repeats one batch, or gives at most half of the old one's examples.

    No other way of drawing explains that, so it needs no longer passes.
    """
    old, new = pair.old.frozen, pair.new.frozen
    if not pair.old.fields:
        return
    if len(new.sizes) > 2 and identity.is_one_batch(new) and not identity.is_one_batch(old):
        raise Different("the new pipeline gives its first batch again and again")
    if pair.old.summary.joined:
        return
    rows = None if new.end == "repeats" else min(old.rows, new.rows)
    old_ids, new_ids = (set(ids[:rows].tolist()) for ids in identity.example_ids([old, new]))
    if new_ids < old_ids and 2 * len(new_ids) <= len(old_ids):
        raise Different(
            f"the new pipeline repeats {len(new_ids)} examples, "
            f"of at least {len(old_ids)} that the old one gives"
        )


def _check_random(pair: Pair, middle: Different | None, seeded: Different | None) -> None:
    """Raise unless the new code only draws its numbers differently, given that equal seeds gave other values.

    `middle` is the difference in the frozen pass, and `seeded` the one in the seeded pass.
    """
    old, new = pair.old, pair.new
    olds, news = _at_points(old), _at_points(new)
    straight = middle or _first_difference(pair, olds, news)
    # Code may use `u > 0.5` where the original had `u < 0.5`.
    mismatch = straight if straight and _first_difference(pair, olds, news[::-1]) else None
    if mismatch:
        _check_fixed_fields(pair)
    aligned = not old.summary.joined and not _in_order(pair, old.frozen, new.frozen)
    positional = aligned or (
        bool(mismatch) and not old.summary.joined and old.summary.interleaved == new.summary.interleaved
    )
    shown = seeded.difference if seeded and not old.summary.joined else None
    is_one_flipped = any(
        not _in_order(pair, replace(old_pass, end="cut"), replace(new_pass, end="cut"))
        for old_pass in (olds[0], olds[-1])
        for new_pass in new.passes.get(Pass.ONE_OP_FLIPPED, [])
    )
    if mismatch and old.summary.draws == new.summary.draws and not is_one_flipped:
        raise Different(f"with random ops frozen alike, {mismatch}", mismatch.difference)
    if found := augmentation.compare(pair, positional):
        raise Different(str(found), mismatch.difference if mismatch else shown, by_chance=True)
    if mismatch:
        raise Undecided(
            f"the random ops were replaced by others, which statistics cannot tell apart; frozen, {mismatch}"
        )
    _check_leftover_doubts(pair, seeded, shown)


def _check_fixed_fields(pair: Pair) -> None:
    """Raise if a field differs that no random op touches."""
    fixed = _fixed_fields(pair)
    passes = (side.frozen.select(fixed) for side in (pair.old, pair.new))
    if fixed and (found := _compare_frozen(pair.select(fixed), *passes)):
        raise found


def _check_leftover_doubts(pair: Pair, seeded: Different | None, shown: Difference | None) -> None:
    """Raise for what can be wrong although the augmentation varies alike: shared seeds, and unrepeatable
    fields.
    """
    old, new = pair.old, pair.new
    if (
        old.summary.draws == new.summary.draws
        and old.summary.shares_seeds != new.summary.shares_seeds
        and not old.summary.joined
    ):
        sharing, apart = ("old", "new") if old.summary.shares_seeds else ("new", "old")
        raise Different(
            f"random ops share a seed in the {sharing} pipeline and not in the {apart} one", shown
        )
    if len(pair.repeatable.old.fields) < len(old.fields):
        raise Undecided(f"a field changes from run to run of the original, and with equal seeds: {seeded}")


def _at_points(sample: Sample) -> list[Batches]:
    """Return a side's passes frozen at other points.

    A side with no random ops gives its frozen pass for each.
    """
    return sample.passes.get(Pass.FROZEN_AT_POINTS) or [sample.frozen] * 4


def _first_difference(pair: Pair, olds: list[Batches], news: list[Batches]) -> Different | None:
    """Return the first difference among pairs of frozen passes."""
    found = (_compare_frozen(pair, old, new) for old, new in zip(olds, news, strict=True))
    return next(filter(None, found), None)


def _fixed_fields(pair: Pair) -> list[int]:
    """Return the positions of the fields that no random op touches on either side."""
    fixed = set(range(len(pair.old.fields)))
    for side in (pair.old, pair.new):
        base, *others = identity.field_ids([side.frozen, side.seeded, *_at_points(side)])
        for other in others:
            rows = min(len(base), len(other))
            fixed -= {at for at in fixed if (base[:rows, at] != other[:rows, at]).any()}
    return sorted(fixed)


def _narrow(pair: Pair, part: Pair, old: Batches, new: Batches) -> tuple[Batches, Batches]:
    """Return two passes of `pair` with only the fields of `part`."""
    indices = [
        at for field in part.old.fields for at, candidate in enumerate(pair.old.fields) if candidate is field
    ]
    return old.select(indices), new.select(indices)


def _in_order(pair: Pair, old: Batches, new: Batches) -> Different | None:
    """Return the first difference of two passes in their repeatable fields, in order, or in their ends."""
    return values.in_order(
        *_narrow(pair, pair.repeatable, old, new), pair.repeatable.old.fields
    ) or values.same_end(old, new)


def _compare_frozen(pair: Pair, old: Batches, new: Batches) -> Different | None:
    """Return the first difference between two frozen passes. Order counts only if the original has one."""
    summary = pair.old.summary
    found = _in_order(pair, old, new)
    if not found or not (summary.joined or summary.interleaved or summary.shuffles):
        return found
    if end := values.same_end(old, new):
        return end
    raw = pair.repeatable.select(indices_with_role(pair.repeatable.old.fields, "raw"))
    if raw.old.fields and not values.in_order(*_narrow(pair, raw, old, new), raw.old.fields):
        return found  # The order is the same, and the script makes something else of the batch.
    return _compare_in_any_order(pair, old, new, found)


def _compare_in_any_order(pair: Pair, old: Batches, new: Batches, found: Different) -> Different | None:
    """Compare two passes as collections of examples. `found` is how they differ in order."""
    summary = pair.old.summary
    if not pair.by_example.old.fields or summary.batched != pair.new.summary.batched:
        raise Undecided(
            f"the order is open, and the batches cannot be split into examples; in order, {found}"
        )
    old_examples, new_examples = _narrow(pair, pair.by_example, old, new)
    # Files that are to be shuffled may be listed in any order, and then fill the batches otherwise.
    is_listed_otherwise = bool(summary.shuffles) and list(summary.files) != list(pair.new.summary.files)
    whole_batches = summary.merges_batches and not is_listed_otherwise
    loose = values.as_collections(
        old_examples, new_examples, pair.by_example.old.fields, whole_batches, summary.merges_batches
    )
    if not loose and old.end == new.end == "repeats" and not (summary.joined or summary.interleaved):
        loose = values.same_shares(old_examples, new_examples)
    if not loose and not (old.covered and new.covered) and min(old.rows, new.rows) < FEWEST_UNORDERED:
        raise Undecided(f"the sample is too short to be compared in another order; in order, {found}")
    return _choose_difference(pair, old_examples, new_examples, found, loose) if loose else None


def _choose_difference(
    pair: Pair, old: Batches, new: Batches, found: Different, loose: Different
) -> Different:
    """Return the difference to report for passes that differ both in order (`found`) and as collections
    (`loose`).

    Raise `Undecided` if the sample may be to blame.
    """
    summary, new_summary = pair.old.summary, pair.new.summary
    old_ids, new_ids = (set(ids.tolist()) for ids in identity.example_ids([old, new]))
    if old.covered and new.covered:
        if summary.joined and new_ids < old_ids and _branches_disagree(old, new):
            raise Undecided(
                "the branches of the join treat an example differently, and the new code has fewer variants"
            )
        return loose if summary.joined else found
    reordered = list(summary.files) != list(new_summary.files) and summary.files == new_summary.files
    if reordered or (new_summary.interleaved and old_ids & new_ids):
        raise Undecided(
            "the examples come in another order, and the sample does not cover the data: raise --batches"
        )
    return loose if summary.joined else found


def _branches_disagree(old: Batches, new: Batches) -> bool:
    """Whether some field names every example on both sides, though the old side has more versions."""
    old_ids, new_ids = identity.field_ids([old, new])
    rows = len({tuple(row) for row in new_ids.tolist()})
    return any(
        set(old_ids[:, at].tolist()) == set(new_ids[:, at].tolist())
        and 2 * len(set(new_ids[:, at].tolist())) >= rows
        for at in range(old_ids.shape[1])
    )
