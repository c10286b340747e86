"""Measures the order of examples, with shuffles at work and random ops frozen."""

import math

import numpy as np

from migrate.harness.checks import values
from migrate.harness.checks.structure import check_unmeasured_order, example_pool
from migrate.harness.results import Difference, Different
from migrate.harness.samples import identity
from migrate.harness.samples.alignment import Pair
from migrate.harness.samples.observations import Array, Batches
from migrate.probe.protocol import Pass

# The new order is worse if this many times as many examples stay near their neighbours,
WORSE = 1.5
# by more than this many standard errors.
ERRORS = 6.0
# A fair shuffle repeats its order at most every other time, so this many repeats are no accident.
STALE_EPOCHS = 20


def check(whole: Pair) -> None:
    """Raise if the new pipeline breaks up examples when it shuffles, or mixes them otherwise than the old
    one.
    """
    pair = whole.by_example
    old, new = pair.old, pair.new
    is_unshuffled = any(side.summary.shuffles and Pass.SHUFFLED not in side.passes for side in (old, new))
    if is_unshuffled or not whole.covered or not old.fields or not old.frozen.rows or not new.frozen.rows:
        check_unmeasured_order(old.summary, new.summary)
        return
    on_disk = old.passes.get(Pass.BRANCH_BY_BRANCH, [old.frozen])[0]
    olds, news = (side.passes.get(Pass.SHUFFLED, [side.frozen]) for side in (old, new))
    passes = [on_disk, old.frozen, new.frozen, *olds, *news]
    tables = identity.field_ids(passes)
    disk_ids, old_ordered, new_ordered, *shuffled = identity.row_ids(tables)
    old_ids, new_ids = shuffled[: len(olds)], shuffled[len(olds) :]
    if not np.isin(new_ordered, old_ordered).any():
        # Frozen, the two sides share no example to go by. Whether that is a fault is for `content` to say.
        check_unmeasured_order(old.summary, new.summary)
        return

    _check_examples(pair, [disk_ids, old_ordered, new_ordered], old_ids, new_ids, news)
    if old.summary.merges_batches or old.summary.orders > 1:
        return
    position = _positions(
        disk_ids, max(int(ids.max(initial=0)) for ids in [*shuffled, disk_ids, old_ordered, new_ordered])
    )
    if old.summary.joined:
        _check_join(pair, position, old_ordered, new_ordered)
    _check_shuffling(pair, position, (old_ordered, new_ordered), old_ids, new_ids)


def _check_shuffling(
    pair: Pair, position: Array, ordered: tuple[Array, Array], old_ids: list[Array], new_ids: list[Array]
) -> None:
    """Raise if only one side shuffles, or the new side mixes less within an epoch or differently across
    epochs.
    """
    old, new = pair.old, pair.new
    old_ordered, new_ordered = ordered
    if not old.summary.shuffles:
        if not old.summary.joined and not all(_starts_alike(ids, new_ordered) for ids in new_ids):
            raise Different("the new pipeline shuffles; the old one keeps its order")
        return
    if not new.summary.shuffles and not all(_starts_alike(ids, old_ordered) for ids in old_ids):
        raise Different("the old pipeline shuffles; the new one keeps its order")
    _check_neighbours(pair, position, old_ids, new_ids)
    # A lost or added example shifts every epoch. `content` names that cause.
    same_examples = not len(np.setxor1d(old_ordered, new_ordered))
    if same_examples and not old.summary.joined and (epoch := identity.period(old_ordered)):
        _check_epochs(
            epoch,
            old_ordered,
            old_ids,
            new_ids,
            not any(shuffle.spans_epochs for shuffle in old.summary.shuffles),
        )


def _starts_alike(one: Array, other: Array) -> bool:
    """Whether the shorter of two arrays is the beginning of the other."""
    rows = min(len(one), len(other))
    return np.array_equal(one[:rows], other[:rows])


def _check_examples(
    pair: Pair, plain: list[Array], olds: list[Array], news: list[Array], passes: list[Batches]
) -> None:
    """Raise unless shuffling moves whole examples, and neither adds nor loses any."""
    old = pair.old
    if old.summary.orders > 1:
        return
    # A dropped last batch hides some examples from the unshuffled pass.
    spare = max(old.frozen.sizes) - 1 if old.frozen.end == "ended" else 0
    known = np.concatenate(plain)
    if len(np.setdiff1d(np.concatenate(olds), known)) > spare:
        return
    unknown = np.setdiff1d(np.concatenate(news), np.concatenate([known, *olds]))
    if len(unknown) > spare:
        batches, ids = next(
            candidate for candidate in zip(passes, news, strict=True) if np.isin(candidate[1], unknown).any()
        )
        row = int(np.argmax(np.isin(ids, unknown)))
        shown = values.describe_example(batches, row, old.fields)
        olds_fields, new_fields = identity.field_ids([old.frozen, batches])
        is_mixed = all(value in olds_fields[:, at] for at, value in enumerate(new_fields[row]))
        cause = (
            "fields no longer stay together"
            if is_mixed
            else "other examples are chosen, as by a later `shard`"
        )
        raise Different(
            f"once shuffled, {cause}: new batch {batches.batch_of(row) + 1} "
            f"holds an example that the old pipeline never gives: {shown}",
            Difference(batches.batch_of(row) + 1, "the whole example", "absent", shown),
        )
    if not old.summary.merges_batches and (
        end := values.same_end(old.passes.get(Pass.SHUFFLED, [old.frozen])[0], passes[0])
    ):
        raise end


def _positions(on_disk: Array, largest: int) -> Array:
    """Return for each example's number its place in the data, or -1."""
    examples, firsts = np.unique(on_disk, return_index=True)
    position = np.full(largest + 1, -1)
    position[examples[np.argsort(firsts)]] = np.arange(len(examples))
    return position


def _distances(position: Array, passes: list[Array]) -> Array:
    """Return how far apart in the data each two consecutive examples lie."""
    count = position.max() + 1
    steps = np.concatenate(
        [np.abs(np.diff(places[places >= 0])) for places in (position[ids] for ids in passes)]
    )
    return np.asarray(np.minimum(steps, count - steps))


def _check_join(pair: Pair, position: Array, old: Array, new: Array) -> None:
    """Raise if the new pipeline reads one after another what the old one joined."""
    pool = example_pool(pair.new.summary)
    if pool is None or 2 * pool >= position.max() + 1 or min(len(old), len(new)) < 10 or position.max() < 7:
        return
    old_share, new_share = (float(np.mean(_distances(position, [ids]) <= 1)) for ids in (old, new))
    if new_share >= 0.85 and new_share - old_share >= 0.25 and not pair.new.summary.interleaved:
        raise Different(
            f"the old pipeline joins its readers, and the new one reads them one after another: "
            f"{new_share:.0%} of examples follow their neighbour in the data, against {old_share:.0%}"
        )


def _check_neighbours(pair: Pair, position: Array, olds: list[Array], news: list[Array]) -> None:
    """Raise if far more examples stay near their neighbours in the new order, or if whole files are broken
    up.
    """
    old_distances, new_distances = _distances(position, olds), _distances(position, news)
    if not len(old_distances) or not len(new_distances):
        return
    summary = pair.old.summary
    # A join's readers take even turns in the sample, which mixes better than its threads ever promised.
    factor = 2 * WORSE if summary.joined else WORSE
    reach = 1
    while reach == 1 or 8 * reach <= position.max():
        old_share, new_share = float(np.mean(old_distances <= reach)), float(np.mean(new_distances <= reach))
        error = math.sqrt(
            new_share * (1 - new_share) / len(new_distances)
            + old_share * (1 - old_share) / len(old_distances)
            + 1e-5
        )
        near = "next to" if reach == 1 else f"within {reach} places of"
        shares = (
            f"{new_share:.0%} of examples lie {near} their predecessor in the data, against {old_share:.0%}"
        )
        if new_share > factor * old_share + ERRORS * error:
            raise Different(f"the new pipeline mixes less: {shares}", by_chance=True)
        keeps_files = (
            not summary.joined
            and not summary.interleaved
            and all(shuffle.level == "files" for shuffle in summary.shuffles)
        )
        if reach == 1 and keeps_files and old_share > factor * new_share + ERRORS * error:
            raise Different(
                f"the old pipeline shuffles only whole files, and the new one breaks them up: {shares}",
                by_chance=True,
            )
        reach *= 2


def _check_epochs(epoch: int, ordered: Array, olds: list[Array], news: list[Array], whole: bool) -> None:
    """Raise if the new pipeline repeats one order in every epoch, or blurs epochs that were `whole`."""

    def epochs(ids: Array) -> Array:
        return ids[: len(ids) // epoch * epoch].reshape(-1, epoch)

    def repeats(passes: list[Array]) -> Array:
        return np.concatenate([(epochs(ids)[1:] == epochs(ids)[:-1]).all(1) for ids in passes])

    def complete(passes: list[Array]) -> bool:
        return all((np.sort(epochs(ids)) == np.sort(ordered[:epoch])).all() for ids in passes)

    old_repeats, new_repeats = repeats(olds), repeats(news)
    if (
        len(new_repeats) >= STALE_EPOCHS
        and new_repeats.all()
        and len(old_repeats)
        and old_repeats.mean() <= 0.75
    ):
        raise Different(
            "the new pipeline gives the same order in every epoch; the old one shuffles afresh",
            by_chance=True,
        )
    if whole and complete(olds) and not complete(news):
        raise Different("the old pipeline gives every example once in each epoch; the new one mixes epochs")
