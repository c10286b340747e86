"""Checks that both pipelines deliver the same examples, and end alike."""

from dataclasses import replace

from migrate.harness.checks import augmentation, values
from migrate.harness.results import Difference, Different, Evidence, NeedsDepth, Undecided
from migrate.harness.samples import identity
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.observations import Stream

# Of a sample that was cut, only a quarter can be looked for in the other.
FEWEST_UNORDERED = 24


def check(pair: Pair, deep: bool) -> tuple[Evidence, str]:
    """Returns the evidence, and a phrase for what was shown."""
    old, new = pair.old, pair.new
    random = old.facts.random or new.facts.random
    seeded = values.in_order(old.pinned, new.pinned, old.fields) or values.same_end(old.pinned, new.pinned)
    if "stalled" in (old.ordered.end, new.ordered.end):
        if seeded:
            raise Undecided(
                f"the pipeline stalls when its random ops are frozen, and with equal seeds: {seeded}"
            )
        return "exact", "the same values with equal seeds"
    if not seeded and not _in_order(pair, old.ordered, new.ordered):
        return "exact", "the same values with equal seeds" if old.facts.draws else "the same values"

    if random or old.facts.shuffles or old.facts.joined or old.facts.interleaved:
        _check_nothing_lost(pair.by_example)
    frozen = _frozen(pair, old.ordered, new.ordered)
    if not random:
        if frozen:
            raise frozen
        return "exact", "the same examples, in an order that the original left open"
    if not deep and not all("varied" in side.streams for side in (old, new) if side.facts.random):
        raise NeedsDepth(f"with equal seeds: {seeded or frozen}")
    _check_random(pair, frozen, seeded)
    return "statistical", "the same values with random ops frozen, and augmentation that varies as much"


def _check_nothing_lost(pair: Pair) -> None:
    """No other way of drawing explains that most examples are gone, so that takes no longer passes."""
    old, new = pair.old.ordered, pair.new.ordered
    if not pair.old.fields:
        return
    if len(new.sizes) > 2 and identity.is_one_batch(new) and not identity.is_one_batch(old):
        raise Different("the new pipeline gives its first batch again and again")
    if pair.old.facts.joined:
        return
    rows = None if new.end == "repeats" else min(old.rows, new.rows)
    ours, theirs = (set(ids[:rows].tolist()) for ids in identity.example_ids([old, new]))
    if theirs < ours and 2 * len(theirs) <= len(ours):
        raise Different(
            f"the new pipeline repeats {len(theirs)} examples, of at least {len(ours)} that the old one gives"
        )


def _check_random(pair: Pair, middle: Different | None, seeded: Different | None) -> None:
    """Equal seeds gave other values. That is no fault if the new code only draws its numbers differently."""
    old, new = pair.old, pair.new
    olds, news = _levels(old), _levels(new)
    straight = middle or _first(pair, olds, news)
    # Code may use `u > 0.5` where the original had `u < 0.5`.
    mismatch = straight if straight and _first(pair, olds, news[::-1]) else None
    if mismatch:
        _check_fixed_fields(pair)
    aligned = not old.facts.joined and not _in_order(pair, old.ordered, new.ordered)
    positional = aligned or (
        bool(mismatch) and not old.facts.joined and old.facts.interleaved == new.facts.interleaved
    )
    shown = seeded.difference if seeded and not old.facts.joined else None
    one_mirrored = any(
        not _in_order(pair, replace(ours, end="cut"), replace(theirs, end="cut"))
        for ours in (olds[0], olds[-1])
        for theirs in new.streams.get("mirrored", [])
    )
    if mismatch and old.facts.draws == new.facts.draws and not one_mirrored:
        raise Different(f"with random ops frozen alike, {mismatch}", mismatch.difference)
    if found := augmentation.compare(pair, positional):
        raise Different(str(found), mismatch.difference if mismatch else shown, by_chance=True)
    if mismatch:
        raise Undecided(
            f"the random ops were replaced by others, which statistics cannot tell apart; frozen, {mismatch}"
        )
    _check_leftover_doubts(pair, seeded, shown)


def _check_fixed_fields(pair: Pair) -> None:
    fixed = _fixed_fields(pair)
    streams = (side.ordered.select(fixed) for side in (pair.old, pair.new))
    if fixed and (found := _frozen(pair.select(fixed), *streams)):
        raise found


def _check_leftover_doubts(pair: Pair, seeded: Different | None, shown: Difference | None) -> None:
    """What can be wrong although the augmentation varies alike."""
    old, new = pair.old, pair.new
    if (
        old.facts.draws == new.facts.draws
        and old.facts.shares_seeds != new.facts.shares_seeds
        and not old.facts.joined
    ):
        sharing, apart = ("old", "new") if old.facts.shares_seeds else ("new", "old")
        raise Different(
            f"random ops share a seed in the {sharing} pipeline and not in the {apart} one", shown
        )
    if len(pair.steady.old.fields) < len(old.fields):
        raise Undecided(f"a field changes from run to run of the original, and with equal seeds: {seeded}")


def _levels(sample: Sample) -> list[Stream]:
    return sample.streams.get("levels") or [sample.ordered] * 4


def _first(pair: Pair, olds: list[Stream], news: list[Stream]) -> Different | None:
    found = (_frozen(pair, old, new) for old, new in zip(olds, news, strict=True))
    return next(filter(None, found), None)


def _fixed_fields(pair: Pair) -> list[int]:
    """The fields that no random op touches on either side."""
    fixed = set(range(len(pair.old.fields)))
    for side in (pair.old, pair.new):
        base, *others = identity.field_ids([side.ordered, side.pinned, *_levels(side)])
        for other in others:
            rows = min(len(base), len(other))
            fixed -= {at for at in fixed if (base[:rows, at] != other[:rows, at]).any()}
    return sorted(fixed)


def _narrow(pair: Pair, part: Pair, old: Stream, new: Stream) -> tuple[Stream, Stream]:
    """Keeps the fields of `part` in two streams of `pair`."""
    indices = [at for field in part.old.fields for at, each in enumerate(pair.old.fields) if each is field]
    return old.select(indices), new.select(indices)


def _in_order(pair: Pair, old: Stream, new: Stream) -> Different | None:
    return values.in_order(*_narrow(pair, pair.steady, old, new), pair.steady.old.fields) or values.same_end(
        old, new
    )


def _frozen(pair: Pair, old: Stream, new: Stream) -> Different | None:
    """Compares two frozen streams, in order if the original has one."""
    facts, new_facts = pair.old.facts, pair.new.facts
    found = _in_order(pair, old, new)
    if not found or not (facts.joined or facts.interleaved or facts.shuffles):
        return found
    if end := values.same_end(old, new):
        return end
    raw = [at for at, field in enumerate(pair.steady.old.fields) if field.role == "raw"]
    if raw and not values.in_order(
        *_narrow(pair, pair.steady.select(raw), old, new), pair.steady.select(raw).old.fields
    ):
        return found  # The order is the same, and the script makes something else of the batch.
    if not pair.by_example.old.fields or facts.batched != new_facts.batched:
        raise Undecided(
            f"the order is open, and the batches cannot be split into examples; in order, {found}"
        )
    ours, theirs = _narrow(pair, pair.by_example, old, new)
    loose = values.as_collections(ours, theirs, pair.by_example.old.fields, facts.merges_batches)
    if not loose and old.end == new.end == "repeats" and not (facts.joined or facts.interleaved):
        loose = values.same_shares(ours, theirs)
    if not loose and not (old.covered and new.covered) and min(old.rows, new.rows) < FEWEST_UNORDERED:
        raise Undecided(f"the sample is too short to be compared in another order; in order, {found}")
    return _weighed(pair, ours, theirs, found, loose) if loose else None


def _weighed(pair: Pair, old: Stream, new: Stream, found: Different, loose: Different) -> Different:
    """The streams differ both in order (`found`) and as collections (`loose`). The sample may be to blame."""
    facts, new_facts = pair.old.facts, pair.new.facts
    old_ids, new_ids = (set(ids.tolist()) for ids in identity.example_ids([old, new]))
    if old.covered and new.covered:
        if facts.joined and new_ids < old_ids and _branches_disagree(old, new):
            raise Undecided(
                "the branches of the join treat an example differently, and the new code has fewer variants"
            )
        return loose if facts.joined else found
    reordered = list(facts.files) != list(new_facts.files) and facts.files == new_facts.files
    if reordered or (new_facts.interleaved and old_ids & new_ids):
        raise Undecided(
            "the examples come in another order, and the sample does not cover the data: raise --batches"
        )
    return loose if facts.joined else found


def _branches_disagree(old: Stream, new: Stream) -> bool:
    """Whether some field names every example on both sides, though the old side has more versions."""
    ours, theirs = identity.field_ids([old, new])
    rows = len({tuple(row) for row in theirs.tolist()})
    return any(
        set(ours[:, at].tolist()) == set(theirs[:, at].tolist())
        and 2 * len(set(theirs[:, at].tolist())) >= rows
        for at in range(ours.shape[1])
    )
