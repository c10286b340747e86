"""The accelerator's leg: the same batches must reach a consumer that is proven to run there."""

from migrate.harness.checks import values
from migrate.harness.results import Different, Undecided
from migrate.harness.samples.alignment import Pair

# Between devices, whose kernels round differently.
RELATIVE_TOLERANCE = 1e-4


def check(whole: Pair, device: str) -> list[str]:
    """Returns notes."""
    pair = whole.steady
    fields = pair.old.fields
    for name, side in (("old", pair.old), ("new", pair.new)):
        if "device" not in side.streams:
            raise Undecided(f"the {name} pipeline could not be sampled on {device}")
        stream = side.streams["device"][0]
        if stream.end in ("error", "stalled"):
            problem = f"with a consumer on {device}, the {name} pipeline fails: {stream.error or 'it stalls'}"
            raise Undecided(problem) if name == "old" else Different(problem)
        if not stream.placed or not all(f"/device:{device}:" in each for each in stream.placed):
            where = ", ".join(stream.placed) or "no device"
            raise Undecided(f"the run metadata shows the {name} side's consumer on {where}, not on {device}")
    if pair.old.facts.merges_batches:
        return []
    olds, news = (side.streams["device"][0] for side in (pair.old, pair.new))
    ours = values.in_order(pair.old.ordered, olds, fields, RELATIVE_TOLERANCE)
    theirs = values.in_order(pair.new.ordered, news, fields, RELATIVE_TOLERANCE)
    if theirs and not ours:
        raise Different(
            f"the new pipeline {_drift(theirs, device)}, where the old one gives the same on both"
        )
    # Where the order is open, each side agreeing with its own CPU run is all that can be asked.
    is_ordered = not values.in_order(pair.old.ordered, pair.new.ordered, fields)
    if theirs and (not is_ordered or values.in_order(olds, news, fields, RELATIVE_TOLERANCE)):
        raise Undecided(f"both pipelines give other values on {device} than on CPU, and not the same ones")
    return [f"The old pipeline itself {_drift(ours, device)}."] if ours else []


def _drift(found: Different, device: str) -> str:
    assert found.difference
    where = f"batch {found.difference.batch}, {found.difference.field}"
    return f"gives {found.difference.old} on CPU and {found.difference.new} on {device} ({where})"
