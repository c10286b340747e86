"""Compares the graph summaries of the two sides.

These checks involve no chance, and hold for data of any size.
"""

import math

from migrate.harness.results import Different, DifferentEnd, Undecided
from migrate.harness.samples.alignment import Pair, as_definite
from migrate.harness.samples.observations import Field, GraphSummary, Shuffle

# A shuffle this many times as large gets a note.
MORE_MEMORY = 4


def check_fields(pair: Pair) -> None:
    """Raise if a field has another type in the new code, or a vaguer static shape."""
    for old, new in zip(pair.old.fields, pair.new.fields, strict=True):
        if (old.dtype, old.sparse) != (new.dtype, new.sparse):
            raise Different(f"{old.label} has type {_type(old)} in the old code and {_type(new)} in the new")
        if not as_definite(new.shape, old.shape):
            raise Different(
                f"{old.label} has static shape {_shape(old)} in the old code and {_shape(new)} in the new"
            )


def _type(field: Field) -> str:
    return f"sparse {field.dtype}" if field.sparse else field.dtype


def _shape(field: Field) -> str:
    return "unknown" if field.shape is None else str(field.shape)


def check_length(pair: Pair) -> None:
    """Raise if the sides differ beyond the sample: in their end, epochs, files or arrays."""
    old, new = pair.old.summary, pair.new.summary
    ended = [side.frozen.end == "ended" for side in (pair.old, pair.new)]
    if all(ended):
        return
    endless = [
        False if has_ended else summary.endless for has_ended, summary in zip(ended, (old, new), strict=True)
    ]
    if None in endless:
        raise Undecided("the graph does not tell whether the input ends, and the sample did not reach an end")
    if endless[0] != endless[1]:
        raise DifferentEnd(
            "the old input {} and the new one {}".format(
                *("is endless" if is_endless else "ends" for is_endless in endless)
            )
        )
    if not pair.covered or old.joined:
        _check_files(old, new)
    if not pair.covered:
        _check_tables(old, new)
    if not endless[0]:
        if old.epochs is None or new.epochs is None:
            raise Undecided(
                "the sample did not reach the end, and the graph does not tell where it is: raise --batches"
            )
        passes = [
            summary.epochs * min(summary.files.values(), default=1)
            for summary in (old, new)
            if summary.epochs
        ]
        if passes[0] != passes[1]:
            raise DifferentEnd(
                f"the old input ends after {passes[0]} epochs and the new one after {passes[1]}"
            )


def check_dropping_steps(pair: Pair) -> None:
    """Raise `Undecided` if one side alone has a step that may drop examples after the sample's end."""
    if pair.covered:
        return
    old, new = (set(side.summary.dropping_steps) for side in (pair.old, pair.new))
    for side, steps in (("new", new - old), ("old", old - new)):
        if steps:
            raise Undecided(
                f"only the {side} pipeline has a step that may leave examples out ({min(steps).lower()}), "
                "and the sample does not cover the data: raise --batches"
            )


def _check_files(old: GraphSummary, new: GraphSummary) -> None:
    """Raise if the two file lists name a file in other proportions."""
    if not old.files or not new.files:
        return
    old_shares, new_shares = (
        {name: count / min(summary.files.values()) for name, count in summary.files.items()}
        for summary in (old, new)
    )
    for name in [*old_shares, *new_shares]:
        if old_shares.get(name) != new_shares.get(name):
            counts = old.files.get(name, 0), new.files.get(name, 0)
            raise Different(
                f"the old file list names {name} {counts[0]} times, and the new one {counts[1]} times"
            )


def _check_tables(old: GraphSummary, new: GraphSummary) -> None:
    """Raise if the large arrays in the two graphs differ in length or content."""
    lengths = [sorted({length for length, _ in summary.tables}) for summary in (old, new)]
    if all(lengths) and max(lengths[0]) != max(lengths[1]):
        raise Different(
            f"the old graph's arrays have {max(lengths[0])} rows, and the new one's {max(lengths[1])}"
        )
    if old.tables != new.tables and not (old.files and old.files == new.files and len(old.tables) <= 1):
        raise Undecided(
            "the two graphs hold different arrays, and the sample does not cover them: raise --batches"
        )


def _active_shuffles(summary: GraphSummary, level: str) -> list[Shuffle]:
    """Return the shuffles at a level that go on working after the first epoch, if there is a second."""
    found = [
        shuffle
        for shuffle in summary.shuffles
        if shuffle.level == level and (shuffle.fresh or summary.epochs == 1)
    ]
    return [] if level == "files" and len(summary.files) == 1 else found


def example_pool(summary: GraphSummary) -> float | None:
    """Return how many examples the shuffles choose from. None if the graph does not tell."""
    pools = [math.inf if shuffle.whole else shuffle.pool for shuffle in _active_shuffles(summary, "examples")]
    return None if None in pools else sum(pool or 0 for pool in pools)


def check_shuffles(pair: Pair, is_made_up: bool) -> None:
    """Raise if the new pipeline lacks a shuffle of the old one, or its buffer holds under half as much."""
    old, new = pair.old.summary, pair.new.summary
    # Made-up files are short, and say nothing about how much real ones need.
    size = math.inf if is_made_up else pair.examples or math.inf
    if pair.examples == 1:
        return
    pool = example_pool(new)
    for shuffle in _active_shuffles(old, "examples"):
        needed = min(shuffle.pool or 2, size)
        if pool == 0:
            raise Different(
                f"the old pipeline shuffles its examples; the new one {_in_place_of_shuffling(new)}"
            )
        if pool is not None and 2 * pool < needed:
            raise Different(
                f"the old pipeline shuffles among at least {needed} examples, the new one among {pool}"
            )
    several_files = any((shuffle.pool or len(old.files)) > 1 for shuffle in _active_shuffles(old, "files"))
    if (
        several_files
        and not _active_shuffles(new, "files")
        and pool is not None
        and pool < (pair.examples or math.inf) * 0.8
    ):
        raise Different("the old pipeline reads its files in a new order in each epoch; the new one does not")
    if new.orders < old.orders:
        raise Different("the old pipeline shuffles its sources independently; the new one keeps them in step")


def _in_place_of_shuffling(new: GraphSummary) -> str:
    """Say what a pipeline does that does not shuffle its examples afresh."""
    levels = {shuffle.level for shuffle in new.shuffles}
    if "examples" in levels:
        return "repeats one order in every epoch"
    return "shuffles whole batches" if "batches" in levels else "does not"


def check_unmeasured_order(old: GraphSummary, new: GraphSummary) -> None:
    """Raise if the graphs show another order of examples. This stands in where `mixing` cannot measure it."""
    if new.orders > old.orders:
        raise Different("the new pipeline shuffles its sources separately, so fields no longer stay together")
    if old.joined:
        if old.joined_readers > 1 and len(old.files) != 1 and not (new.interleaved or new.joined):
            raise Different(
                "the old pipeline joins its readers, and the new one reads them one after another"
            )
        return
    for level in ("files", "examples", "batches"):
        if _active_shuffles(new, level) and not (
            _active_shuffles(old, level) or _active_shuffles(old, "examples")
        ):
            raise Different(f"the new pipeline shuffles its {level}; the old one does not")
    if (
        old.shuffles
        and not any(shuffle.spans_epochs for shuffle in old.shuffles)
        and any(shuffle.spans_epochs for shuffle in new.shuffles)
    ):
        raise Different("the old pipeline gives every example once in each epoch; the new one mixes epochs")
    if example_pool(new) is None and _active_shuffles(old, "examples"):
        raise Undecided(
            "the graph does not tell the new shuffle's size, and the sample does not cover the data"
        )


def check_threads(pair: Pair) -> None:
    """Raise for a cache or a parallel stage whose harm the single-threaded passes would hide."""
    old, new = pair.old.summary, pair.new.summary
    if new.cached_draws and not old.cached_draws:
        raise Different("the new pipeline caches its augmentation, so every epoch gets the same")
    if old.threads > 1 or old.joined:
        return
    if new.parallel_seeds and not old.parallel_seeds:
        raise Different("random ops that share a seed now run in a parallel map, where their draws can cross")
    if (
        new.parallel_python
        and not old.parallel_python
        and len(pair.repeatable.old.fields) < len(pair.old.fields)
    ):
        raise Different(
            "a Python function that keeps state now runs in a parallel map, so its calls can cross"
        )
    if new.sloppy and not old.sloppy and not old.shuffles:
        raise Different(
            "the new pipeline lets a parallel stage reorder examples; the old one keeps their order"
        )


def check_branch_probabilities(pair: Pair) -> None:
    """Raise if a random choice has another probability in the new graph."""
    old, new = pair.old.summary, pair.new.summary
    # The branches of a join repeat each choice.
    old_chances, new_chances = (
        sorted({round(chance, 6) for chance in summary.branch_probabilities}) for summary in (old, new)
    )
    if len(old.branch_probabilities) == len(new.branch_probabilities) and not old.joined:
        old_chances, new_chances = old.branch_probabilities, new.branch_probabilities
    for was, now in (
        zip(old_chances, new_chances, strict=True) if len(old_chances) == len(new_chances) else ()
    ):
        if not math.isclose(was, now, rel_tol=1e-3, abs_tol=1e-6):
            raise Different(
                f"a random choice has a chance of {was:.3g} in the old code and {now:.3g} in the new"
            )


def memory(old: GraphSummary, new: GraphSummary) -> list[str]:
    """Return a note if the new shuffle holds many times as many examples as the old one."""
    old_room, new_room = (
        sum(shuffle.room or 0 for shuffle in _active_shuffles(summary, "examples") if not shuffle.whole)
        for summary in (old, new)
    )
    if old_room > 0 and new_room > MORE_MEMORY * old_room:
        return [
            f"The new shuffle holds up to {new_room:,} examples in memory; the old one held {old_room:,}."
        ]
    return []


def races(old: GraphSummary) -> list[str]:
    """Return a note if the original has a race, which a migration cannot and need not reproduce."""
    seeds = [str(shuffle.seed) for shuffle in old.shuffles if shuffle.seed and shuffle.whole]
    if old.threads > 1 and (old.shares_seeds or len(set(seeds)) < len(seeds)):
        return [
            f"The original has a race: a shared seed keeps its fields in step, and "
            f"its {old.threads} threads can cross them. It was compared with one thread."
        ]
    return []
