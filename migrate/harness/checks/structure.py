"""Compares what the graphs say. These checks involve no chance, and hold for data of any size."""

import math

from migrate.harness.results import Different, DifferentEnd, Undecided
from migrate.harness.samples.alignment import Pair, as_definite
from migrate.harness.samples.observations import Facts, Field, Shuffle

# A shuffle this many times as large gets a note.
MORE_MEMORY = 4


def check_fields(pair: Pair) -> None:
    for old, new in zip(pair.old.fields, pair.new.fields, strict=True):
        if (old.dtype, old.sparse) != (new.dtype, new.sparse):
            raise Different(f"{old.label} has type {_type(old)} in the old code and {_type(new)} in the new")
        if not as_definite(new.shape, old.shape):
            raise Different(
                f"{old.label} has static shape {_shape(old)} in the old code and {_shape(new)} in the new"
            )


def _type(field: Field) -> str:
    return "sparse " * field.sparse + field.dtype


def _shape(field: Field) -> str:
    return "unknown" if field.shape is None else str(field.shape)


def check_length(pair: Pair) -> None:
    """What lies beyond the sample: the end of input, and the rest of the data."""
    old, new = pair.old.facts, pair.new.facts
    ended = [side.ordered.end == "ended" for side in (pair.old, pair.new)]
    if all(ended):
        return
    endless = [
        False if has_ended else facts.endless for has_ended, facts in zip(ended, (old, new), strict=True)
    ]
    if None in endless:
        raise Undecided("the graph does not tell whether the input ends, and the sample did not reach an end")
    if endless[0] != endless[1]:
        raise DifferentEnd(
            "the old input {} and the new one {}".format(
                *("is endless" if each else "ends" for each in endless)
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
        passes = [facts.epochs * min(facts.files.values(), default=1) for facts in (old, new) if facts.epochs]
        if passes[0] != passes[1]:
            raise DifferentEnd(
                f"the old input ends after {passes[0]} epochs and the new one after {passes[1]}"
            )


def check_sieves(pair: Pair) -> None:
    """A step that leaves examples out may begin to do so after the sample's end."""
    if pair.covered:
        return
    old, new = (set(side.facts.sieves) for side in (pair.old, pair.new))
    for side, steps in (("new", new - old), ("old", old - new)):
        if steps:
            raise Undecided(
                f"only the {side} pipeline has a step that may leave examples out ({min(steps).lower()}), "
                "and the sample does not cover the data: raise --batches"
            )


def _check_files(old: Facts, new: Facts) -> None:
    if not old.files or not new.files:
        return
    ours, theirs = (
        {name: count / min(facts.files.values()) for name, count in facts.files.items()}
        for facts in (old, new)
    )
    for name in [*ours, *theirs]:
        if ours.get(name) != theirs.get(name):
            counts = old.files.get(name, 0), new.files.get(name, 0)
            raise Different(
                f"the old file list names {name} {counts[0]} times, and the new one {counts[1]} times"
            )


def _check_tables(old: Facts, new: Facts) -> None:
    lengths = [sorted({length for length, _ in facts.tables}) for facts in (old, new)]
    if all(lengths) and max(lengths[0]) != max(lengths[1]):
        raise Different(
            f"the old graph's arrays have {max(lengths[0])} rows, and the new one's {max(lengths[1])}"
        )
    if old.tables != new.tables and not (old.files and old.files == new.files and len(old.tables) <= 1):
        raise Undecided(
            "the two graphs hold different arrays, and the sample does not cover them: raise --batches"
        )


def _working(facts: Facts, level: str) -> list[Shuffle]:
    """The shuffles at a level that go on working after the first epoch, if there is a second."""
    found = [each for each in facts.shuffles if each.level == level and (each.fresh or facts.epochs == 1)]
    return [] if level == "files" and len(facts.files) == 1 else found


def example_pool(facts: Facts) -> float | None:
    """How many examples the shuffles choose from. None if the graph does not tell."""
    pools = [math.inf if each.whole else each.pool for each in _working(facts, "examples")]
    return None if None in pools else sum(pool or 0 for pool in pools)


def check_shuffles(pair: Pair, is_made_up: bool) -> None:
    old, new = pair.old.facts, pair.new.facts
    # Made-up files are short, and say nothing about how much real ones need.
    size = math.inf if is_made_up else pair.examples or math.inf
    if pair.examples == 1:
        return
    pool = example_pool(new)
    for shuffle in _working(old, "examples"):
        needed = min(shuffle.pool or 2, size)
        if pool == 0:
            raise Different(
                f"the old pipeline shuffles its examples; the new one {_in_place_of_shuffling(new)}"
            )
        if pool is not None and 2 * pool < needed:
            raise Different(
                f"the old pipeline shuffles among at least {needed} examples, the new one among {pool}"
            )
    several_files = any((each.pool or len(old.files)) > 1 for each in _working(old, "files"))
    if (
        several_files
        and not _working(new, "files")
        and pool is not None
        and pool < (pair.examples or math.inf) * 0.8
    ):
        raise Different("the old pipeline reads its files in a new order in each epoch; the new one does not")
    if new.orders < old.orders:
        raise Different("the old pipeline shuffles its sources independently; the new one keeps them in step")


def _in_place_of_shuffling(new: Facts) -> str:
    levels = {each.level for each in new.shuffles}
    if "examples" in levels:
        return "repeats one order in every epoch"
    return "shuffles whole batches" if "batches" in levels else "does not"


def check_unmeasured_order(old: Facts, new: Facts) -> None:
    """What `mixing` measures when the sample covers the data."""
    if new.orders > old.orders:
        raise Different("the new pipeline shuffles its sources separately, so fields no longer stay together")
    if old.joined:
        if old.joined_readers > 1 and len(old.files) != 1 and not (new.interleaved or new.joined):
            raise Different(
                "the old pipeline joins its readers, and the new one reads them one after another"
            )
        return
    for level in ("files", "examples", "batches"):
        if _working(new, level) and not (_working(old, level) or _working(old, "examples")):
            raise Different(f"the new pipeline shuffles its {level}; the old one does not")
    if (
        old.shuffles
        and not any(each.spans_epochs for each in old.shuffles)
        and any(each.spans_epochs for each in new.shuffles)
    ):
        raise Different("the old pipeline gives every example once in each epoch; the new one mixes epochs")
    if example_pool(new) is None and _working(old, "examples"):
        raise Undecided(
            "the graph does not tell the new shuffle's size, and the sample does not cover the data"
        )


def check_threads(pair: Pair) -> None:
    """Faults that pinning hides, and that would show in a live sample only by chance."""
    old, new = pair.old.facts, pair.new.facts
    if new.cached_draws and not old.cached_draws:
        raise Different("the new pipeline caches its augmentation, so every epoch gets the same")
    if old.threads > 1 or old.joined:
        return
    if new.parallel_seeds and not old.parallel_seeds:
        raise Different("random ops that share a seed now run in a parallel map, where their draws can cross")
    if new.parallel_python and not old.parallel_python and len(pair.steady.old.fields) < len(pair.old.fields):
        raise Different(
            "a Python function that keeps state now runs in a parallel map, so its calls can cross"
        )
    if new.sloppy and not old.sloppy and not old.shuffles:
        raise Different(
            "the new pipeline lets a parallel stage reorder examples; the old one keeps their order"
        )


def check_chances(pair: Pair) -> None:
    old, new = pair.old.facts, pair.new.facts
    # The branches of a join repeat each choice.
    ours, theirs = (sorted({round(each, 6) for each in facts.chances}) for facts in (old, new))
    if len(old.chances) == len(new.chances) and not old.joined:
        ours, theirs = old.chances, new.chances
    for was, now in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
        if not math.isclose(was, now, rel_tol=1e-3, abs_tol=1e-6):
            raise Different(
                f"a random choice has a chance of {was:.3g} in the old code and {now:.3g} in the new"
            )


def memory(old: Facts, new: Facts) -> list[str]:
    ours, theirs = (
        sum(each.room or 0 for each in _working(facts, "examples") if not each.whole) for facts in (old, new)
    )
    if ours > 0 and theirs > MORE_MEMORY * ours:
        return [f"The new shuffle holds up to {theirs:,} examples in memory; the old one held {ours:,}."]
    return []


def races(old: Facts) -> list[str]:
    """Notes on races in the original, which a migration cannot and need not reproduce."""
    seeds = [str(each.seed) for each in old.shuffles if each.seed and each.whole]
    if old.threads > 1 and (old.shares_seeds or len(set(seeds)) < len(seeds)):
        return [
            f"The original has a race: a shared seed keeps its fields in step, and "
            f"its {old.threads} threads can cross them. It was compared with one thread."
        ]
    return []


def in_step(one: Facts, other: Facts) -> bool:
    """Whether a shared seed gives two pipelines the same order."""
    ours, theirs = ([(each.seed, each.pool) for each in facts.shuffles] for facts in (one, other))
    return bool(ours) and ours == theirs and all(seed for seed, _ in ours)
