"""Checks that both pipelines deliver batches at all, and lines their samples up."""

from migrate.harness.checks import values
from migrate.harness.results import Cause, CheckFailure, Different, Undecided
from migrate.harness.samples import alignment, dataset_pairing, identity
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.observations import Batches, Tap
from migrate.harness.samples.pairing import Match
from migrate.probe.protocol import Pass

TRY_SYNTHETIC = "; without data, try --synthetic"


class FailsAlike(Undecided):
    """Both pipelines refuse their input with the same kind of error, before any batch."""


class Stalls(Undecided):
    """A pipeline gave no batch in the time allowed."""


def line_up(match: Match, advice: str = TRY_SYNTHETIC) -> Pair:
    """Return the samples of both sides with their fields paired. Raise if a side fails or gives nothing.

    `advice` ends the message if the old pipeline's files are missing.
    """
    for name, taps in (("old", match.old), ("new", match.new)):
        for tap in taps:
            if tap.problem:
                reason = tap.problem_reason.plus(Cause.CANNOT_SAMPLE).on_side(name)
                raise Undecided(f"the {name} pipeline cannot be sampled: {tap.problem}", reason)
    old, new = alignment.load(match.old), alignment.load(match.new)
    _check_no_pass_failed(old, new, advice)
    _check_first_batch(old, new)
    if match.new[0].taken_within is not None:
        return dataset_pairing.line_up(old, new, dataset_pairing.input_function(match.old[0], match.new[0]))
    return alignment.line_up(old, new, zipped=len(match.old) != len(match.new))


def why_unfit(tap: Tap) -> CheckFailure | None:
    """Return why an old pipeline's samples of made-up data could show nothing. None if they can."""
    try:
        sample = line_up(Match([tap], [tap]), advice="").old
    except CheckFailure as failure:
        return failure
    if any(
        batches.end == "ended" or not identity.is_one_batch(batches)
        for batches in (sample.frozen, sample.seeded)
    ):
        return None
    return Undecided("every batch is the same, so a comparison would show nothing")


def _check_no_pass_failed(old: Sample, new: Sample, advice: str) -> None:
    """Raise if a pass failed or stalled. That is a difference only if the new side alone has an error."""
    old_pass, new_pass = _failed_pass(old), _failed_pass(new)
    if old_pass:
        detail, error = f"the old pipeline {_how_it_fails(old_pass)}", old_pass.error
        if not error:
            raise Stalls(detail)
        if error.type == "NotFoundError":
            raise Undecided(detail + advice, error.reason)
        is_alike = new_pass and new_pass.error and new_pass.error.type == error.type and not old_pass.sizes
        raise (FailsAlike if is_alike else Undecided)(detail, error.reason)
    if new_pass:
        detail = f"the new pipeline {_how_it_fails(new_pass)}"
        if not new_pass.error:
            raise Stalls(detail)
        raise Different(detail, reason=new_pass.error.reason.on_side("new"))


def _check_first_batch(old: Sample, new: Sample) -> None:
    """Raise if a side ends before its first batch."""
    if not old.seeded.sizes:
        if new.seeded.sizes:
            raise Different("the old pipeline ends before its first batch; the new one delivers")
        raise Undecided("both pipelines end before their first batch, so there is nothing to compare")
    if end := not new.seeded.sizes and values.same_end(old.seeded, new.seeded):
        raise end


def _failed_pass(sample: Sample) -> Batches | None:
    """Return the first pass that failed or stalled by the pipeline's own fault, and not by its frozen random
    ops.
    """
    names = (
        (Pass.SEEDED, Pass.LIVE, Pass.RESEEDED)
        if sample.summary.random
        else (Pass.FROZEN, Pass.SHUFFLED, Pass.LIVE)
    )
    passes = [batches for name in names for batches in sample.passes.get(name, [])]
    if sample.summary.random and Pass.FROZEN in sample.passes and sample.frozen.rows > sample.seeded.rows:
        passes += [sample.frozen] if sample.frozen.error else []
    return next((batches for batches in passes if batches.end in ("error", "stalled")), None)


def _how_it_fails(batches: Batches) -> str:
    """Say when a pass failed or stalled, and with which error."""
    when = f"after {len(batches.sizes)} batches" if batches.sizes else "before its first batch"
    return f"fails {when}: {batches.error}" if batches.error else f"stalls {when}"
