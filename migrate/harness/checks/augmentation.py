"""Tests whether random ops do the same to an example on both sides, without asking for the same numbers.

Each draw of the old side is paired with a draw of the new side for the same example. If the two are
equivalent, swapping the members of a pair changes nothing in law, so each difference has a fair sign, and
Hoeffding's inequality bounds their sum: P(|sum d| >= z * sqrt(sum d^2)) <= 2 exp(-z^2 / 2).
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from migrate.harness.results import Different, Undecided
from migrate.harness.samples import identity
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.observations import Array, Batches
from migrate.probe.protocol import Pass

# For all the features of one pipeline together.
FALSE_ALARM_RATE = 1e-5
# With fewer pairs than this, not even a difference in every pair would be significant.
FEWEST_UNITS = 48
MOST_FIELDS = 8
SKETCH_NAMES = ("magnitude", "mean", "spread", "layout", "layout", "layout")


@dataclass(frozen=True)
class Draws:
    """Paired rows from the reseeded passes of the two sides."""

    example: Array
    session: Array
    # Pairs in one unit may share a draw.
    unit: Array
    # By side, then by field.
    changes: list[list[Array]]
    ids: list[list[Array]]
    tolerances: list[float]


def compare(pair: Pair, positional: bool) -> Different | None:
    """Return a difference if the random ops change examples otherwise on the two sides, by a statistical
    test.

    With `positional`, both sides give the examples in one order; else they are paired by frozen value.
    """
    if pair.old.summary.merges_batches:
        raise Undecided(
            "random ops feed buckets, whose order is a matter of timing, so draws cannot be paired"
        )
    draws = _paired(pair, positional)
    if len(np.unique(draws.unit)) < FEWEST_UNITS:
        raise Undecided("too few examples could be paired to test the augmentation")
    # What the script makes of the raw fields would only repeat their evidence.
    roles = [field.role for field in pair.old.fields]
    has_raw = "raw" in roles and not set(pair.old.later_ops + pair.new.later_ops) - {
        "Cast",
        "Reshape",
        "Shape",
    }
    labels = {
        at: field.label for at, field in enumerate(pair.old.fields) if field.role == "raw" or not has_raw
    }
    features = list(_features(draws, labels, positional))
    bound = math.sqrt(2 * math.log(2 * max(len(features), 1) / FALSE_ALARM_RATE))
    scored = [(_score(differences, units), finding) for finding, differences, units in features]
    score, finding = max(scored, default=(0.0, ""))
    if score < bound:
        return None
    return Different(
        f"the augmentation differs: {finding} ({len(draws.example)} paired examples, z = {score:.1f})"
    )


def _score(differences: Array, units: Array) -> float:
    """Return Hoeffding's z for paired differences, where those of one unit count as one."""
    sums = np.bincount(units, differences) if len(units) else np.zeros(1)
    return float(abs(sums.sum()) / max(math.sqrt((sums**2).sum()), 1e-12))


def _reseeded(sample: Sample, sessions: int) -> list[Batches]:
    """Return a side's reseeded passes. A side with no random ops gives its frozen pass for each session."""
    return sample.passes.get(Pass.RESEEDED) or [sample.frozen] * sessions


def _paired(pair: Pair, positional: bool) -> Draws:
    """Pair each old draw with a new draw for the same example, and measure how each moved from its frozen
    value.
    """
    sessions = max(len(side.passes.get(Pass.RESEEDED, [])) for side in (pair.old, pair.new))
    olds, news = _reseeded(pair.old, sessions), _reseeded(pair.new, sessions)
    old_examples, new_examples = identity.example_ids(
        [pair.by_example.old.frozen, pair.by_example.new.frozen]
    )
    if positional:
        new_examples = old_examples
    # Each entry is a session, a row of the old stream, and a row of the new one.
    found: list[tuple[int, int, int]] = []
    for session, (old, new) in enumerate(zip(olds, news, strict=False)):
        waiting = defaultdict(list)
        for row, example in enumerate(new_examples[: new.rows].tolist()):
            waiting[example].append(row)
        for row, example in enumerate(old_examples[: old.rows].tolist()):
            if waiting[example]:
                found.append((session, row, waiting[example].pop(0)))
    session_of, old_rows, new_rows = np.array(found, np.int64).reshape(-1, 3).T
    starts = [np.cumsum([0] + [batches.rows for batches in passes]) for passes in (olds, news)]
    rows = [starts[0][session_of] + old_rows, starts[1][session_of] + new_rows]

    changes: list[list[Array]] = [[], []]
    ids: list[list[Array]] = [[], []]
    tolerances = []
    for index in range(len(pair.old.fields)):
        base = pair.old.frozen.sketches[index][old_rows]
        numbers = identity.value_ids([(batches, index) for batches in olds + news])
        for side, (passes, part) in enumerate(((olds, numbers[: len(olds)]), (news, numbers[len(olds) :]))):
            changes[side].append(
                np.concatenate([batches.sketches[index] for batches in passes])[rows[side]] - base
            )
            ids[side].append(np.concatenate(part)[rows[side]])
        sizes = [np.abs(array).max(initial=0) for array in (base, changes[0][-1], changes[1][-1])]
        tolerances.append(identity.RELATIVE_TOLERANCE * float(max(sizes)))
    summary = pair.old.summary
    alone = summary.draws_per_example and not summary.python and all(pair.old.frozen.by_row)
    batch = np.searchsorted(np.cumsum(pair.old.frozen.sizes), old_rows, side="right")
    unit = np.arange(len(found)) if alone else session_of * len(pair.old.frozen.sizes) + batch
    return Draws(old_examples[old_rows], session_of, unit, changes, ids, tolerances)


def _ranks(old: Array, new: Array, tolerance: float) -> tuple[Array, Array]:
    """Return each value's rank in both samples together, from -0.5 to 0.5.

    Values that differ by rounding tie.
    """
    joined = np.concatenate([old, new])
    numbers = identity.clusters(joined, np.full(len(joined), tolerance), np.zeros(len(joined), np.int64))
    counts = np.bincount(numbers)
    ranks = (np.cumsum(counts) - counts / 2)[numbers] / len(joined) - 0.5
    return ranks[: len(old)], ranks[len(old) :]


def _features(draws: Draws, labels: dict[int, str], positional: bool) -> Iterator[tuple[str, Array, Array]]:
    """Yield each possible finding, the old-minus-new differences that would show it, and the unit of each."""
    moving = [at for at in labels if (draws.ids[0][at] != draws.ids[1][at]).any()][:MOST_FIELDS]
    # Disjoint pairs of rows: two visits of one example, and two rows that follow each other.
    order = np.lexsort((draws.example, draws.session))
    first, second = order[0:-1:2], order[1::2]
    again = (draws.example[first] == draws.example[second]) & (draws.session[first] == draws.session[second])
    first, second = first[again], second[again]
    even = np.arange(0, len(order) - 1, 2)

    traits, repeats = {}, {}
    for at in moving:
        old, new = (side[at][:, : len(SKETCH_NAMES)] for side in draws.changes)
        tolerance = draws.tolerances[at]
        for column, name in enumerate(SKETCH_NAMES):
            old_ranks, new_ranks = _ranks(old[:, column], new[:, column], tolerance)
            yield f"it shifts the {name} of {labels[at]} differently", old_ranks - new_ranks, draws.unit
            old_ranks, new_ranks = _ranks(abs(old[:, column]), abs(new[:, column]), tolerance)
            yield f"it varies the {name} of {labels[at]} by another amount", old_ranks - new_ranks, draws.unit
        traits[at] = [
            _ranks(old[:, 1], new[:, 1], tolerance),
            _ranks(abs(old).sum(1), abs(new).sum(1), 6 * tolerance),
        ]
        repeats[at] = [side[at][first] == side[at][second] for side in draws.ids]
        stale = repeats[at][0].astype(float) - repeats[at][1]
        yield f"{labels[at]} is not drawn afresh alike in each epoch", stale, draws.unit[first]
        for old_ranks, new_ranks in traits[at] if positional else []:
            together = old_ranks[even] * old_ranks[even + 1] - new_ranks[even] * new_ranks[even + 1]
            yield (
                f"neighbouring examples share their draws for {labels[at]} on one side only",
                together,
                draws.unit[even],
            )

    for one, other in combinations(moving, 2):
        finding = f"{labels[one]} and {labels[other]} change together on one side only"
        for (old_ranks, new_ranks), (old_other, new_other) in zip(traits[one], traits[other], strict=True):
            yield finding, old_ranks * old_other - new_ranks * new_other, draws.unit
        apart = [repeats[one][side] != repeats[other][side] for side in (0, 1)]
        yield finding, apart[0].astype(float) - apart[1], draws.unit[first]
