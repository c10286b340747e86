"""The accelerator's leg: the same batches must reach a consumer that is proven to run there."""

from migrate.harness.checks import values
from migrate.harness.results import Different, Undecided
from migrate.harness.samples.alignment import Pair

# Between devices, whose kernels round differently.
RELATIVE_TOLERANCE = 1e-4


def check(whole: Pair, device: str) -> None:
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
        if not side.facts.merges_batches and (
            found := values.in_order(side.ordered, stream, fields, RELATIVE_TOLERANCE)
        ):
            assert found.difference
            raise Different(
                f"the {name} pipeline gives {found.difference.old} on CPU "
                f"and {found.difference.new} on {device} "
                f"(batch {found.difference.batch}, {found.difference.field})"
            )
    # Where the order is open, each side agreeing with its own CPU run is all that can be asked.
    if not values.in_order(pair.old.ordered, pair.new.ordered, fields) and not pair.old.facts.merges_batches:
        old, new = (side.streams["device"][0] for side in (pair.old, pair.new))
        if found := values.in_order(old, new, fields, RELATIVE_TOLERANCE):
            raise Different(f"on {device}, {found}", found.difference)
