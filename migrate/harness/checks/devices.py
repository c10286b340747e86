"""Checks that the same batches reach a consumer that is shown to run on the accelerator."""

from migrate.harness.checks import values
from migrate.harness.results import NO_REASON, Different, Undecided
from migrate.harness.samples.alignment import Pair
from migrate.probe.protocol import Pass

# Between devices, whose kernels round differently.
RELATIVE_TOLERANCE = 1e-4


def check(whole: Pair, device: str) -> list[str]:
    """Raise if the new pipeline fails or gives other values on the device, where the old one does not.

    Return notes.
    """
    pair = whole.repeatable
    fields = pair.old.fields
    for name, side in (("old", pair.old), ("new", pair.new)):
        if Pass.ON_DEVICE not in side.passes:
            raise Undecided(f"the {name} pipeline could not be sampled on {device}")
        batches = side.passes[Pass.ON_DEVICE][0]
        if batches.end in ("error", "stalled"):
            problem = (
                f"with a consumer on {device}, the {name} pipeline fails: {batches.error or 'it stalls'}"
            )
            reason = batches.error.reason if batches.error else NO_REASON
            raise Undecided(problem, reason) if name == "old" else Different(problem, reason=reason)
        if not batches.placed or not all(f"/device:{device}:" in placement for placement in batches.placed):
            where = ", ".join(batches.placed) or "no device"
            raise Undecided(f"the run metadata shows the {name} side's consumer on {where}, not on {device}")
    if pair.old.summary.merges_batches:
        return []
    olds, news = (side.passes[Pass.ON_DEVICE][0] for side in (pair.old, pair.new))
    old_drift = values.in_order(pair.old.frozen, olds, fields, RELATIVE_TOLERANCE)
    new_drift = values.in_order(pair.new.frozen, news, fields, RELATIVE_TOLERANCE)
    if new_drift and not old_drift:
        raise Different(
            f"the new pipeline {_drift(new_drift, device)}, where the old one gives the same on both"
        )
    # Where the order is open, each side agreeing with its own CPU run is all that can be asked.
    is_ordered = not values.in_order(pair.old.frozen, pair.new.frozen, fields)
    if new_drift and (not is_ordered or values.in_order(olds, news, fields, RELATIVE_TOLERANCE)):
        raise Undecided(f"both pipelines give other values on {device} than on CPU, and not the same ones")
    return [f"The old pipeline itself {_drift(old_drift, device)}."] if old_drift else []


def _drift(found: Different, device: str) -> str:
    """Say how a pipeline's values on the device differ from those on the CPU."""
    assert found.difference
    where = f"batch {found.difference.batch}, {found.difference.field}"
    return f"gives {found.difference.old} on CPU and {found.difference.new} on {device} ({where})"
