"""Adjusts a judgement for what else parts the two sides: their TensorFlow, and their Python."""

from pathlib import Path

import numpy as np

from migrate.harness.judge_pipeline import Judgement
from migrate.harness.request import Request
from migrate.harness.results import Cause, Different, NeedsDepth, Reason, Undecided
from migrate.harness.samples import dataset_pairing
from migrate.harness.samples.alignment import Pair
from migrate.harness.samples.observations import PortingGap, Runtime, Side
from migrate.harness.samples.pairing import Match
from migrate.harness.sides.outline import Outline

# Two JPEG decoders may move an image's mean, spread and projections by this share of its spread.
DECODER_TOLERANCE = 0.02
MOST_NAMED = 3


def allow_for_runtimes(judgement: Judgement, old: Runtime, new: Runtime) -> None:
    """Drop or soften the differences that another version of TensorFlow or Python may explain."""
    pair = judgement.pair
    if pair and pair.old.summary.jpeg and old.jpeg != new.jpeg and judgement.failures and _look_alike(pair):
        judgement.failures = [failure for failure in judgement.failures if not _is_about_values(failure)]
        judgement.evidence = "statistical"
        judgement.shown = "images that agree as far as two JPEG decoders do" + judgement.shown
        _doubt(judgement, "the two versions decode JPEG differently")
    if pair and pair.old.summary.standardizes_integers and old.major != new.major:
        _doubt(judgement, "per_image_standardization keeps an integer type only on 1.14 and 1.15")
    if old.python != new.python:
        _doubt(judgement, f"the old code ran on Python {old.python} and the new on Python {new.python}")


def _is_about_values(failure: Exception) -> bool:
    """Whether a check failed only because sampled values differ."""
    if isinstance(failure, Different):
        return type(failure) is Different and failure.difference is not None
    return isinstance(failure, NeedsDepth)


def _look_alike(pair: Pair) -> bool:
    """Whether the two sides' images agree as far as two JPEG decoders do, and their other fields exactly."""
    old, new = pair.old.frozen, pair.new.frozen
    rows = min(old.rows, new.rows)
    for at, field in enumerate(pair.old.fields):
        old_sketch, new_sketch = old.sketches[at][:rows, :6], new.sketches[at][:rows, :6]
        is_image = len(field.shape or [None] * 3) >= 3
        if not is_image and not np.array_equal(old.keys[at][:rows], new.keys[at][:rows]):
            return False
        tolerance = DECODER_TOLERANCE * old_sketch[:, 2:3] if is_image else 0
        if not np.allclose(old_sketch, new_sketch, 1e-5, tolerance):
            return False
    return True


def allow_for_porting(judgement: Judgement, match: Match, old: Side, new: Side, request: Request) -> None:
    """Adjust the judgement on new code that returns datasets, for what did not run or is missing."""
    olds = dataset_pairing.expected_taps(old, request.claims)
    if match.new:
        _allow_for_gaps(judgement, match, new, request.root)
        if len(match.old) == 1 and len(olds) != len(new.taps):
            _doubt(judgement, f"the old code builds {len(olds)} pipelines and the new one {len(new.taps)}")
    elif any(tap is match.old[0] for tap in olds):
        judgement.failures = [_why_missing(new, request)]


def _allow_for_gaps(judgement: Judgement, match: Match, new: Side, root: Path) -> None:
    """Leave the verdict open if the input code does not run as it stands. Note where other code does not.

    A statement that had to be skipped may be why the sides differ.
    """
    function = dataset_pairing.input_function(match.old[0], match.new[0])
    if inner := next((gap for gap in new.porting_gaps if function in gap.within), None):
        detail = f"the input code does not run as it stands: {_shown(inner, root)}"
        judgement.failures = [Undecided(detail, _reason_of(inner).plus(Cause.NOT_PORTED))]
        return
    if new.porting_gaps:
        named = "; ".join(_shown(gap, root) for gap in new.porting_gaps[:MOST_NAMED])
        more = (
            f"; and {len(new.porting_gaps) - MOST_NAMED} more" if len(new.porting_gaps) > MOST_NAMED else ""
        )
        judgement.notes.append(
            f"Outside the input functions, the new code does not run as it stands: {named}{more}."
        )
    if failed := next((gap for gap in new.porting_gaps if gap.kind == "failed"), None):
        _doubt(judgement, f"a statement had to be passed over ({_shown(failed, root)})")


def _why_missing(new: Side, request: Request) -> Undecided:
    """Say that the new code gave no dataset, with the likeliest cause: a failure on a rewritten line."""
    old_code, new_code = Outline(request.root, request.old), Outline(request.root, request.new)
    paths = {*request.old, *request.new}
    changed = {(path, line) for path in paths for line in new_code.changed_lines(path, old_code)}
    detail = "the new code hands over no dataset in this pipeline's place"
    failed = [gap for gap in new.porting_gaps if gap.kind != "moved"]
    if not failed:
        return Undecided(detail)
    likeliest = min(failed, key=lambda gap: changed.isdisjoint(gap.error.frames))
    return Undecided(f"{detail}: {_shown(likeliest, request.root)}", _reason_of(likeliest).on_side("new"))


def _reason_of(gap: PortingGap) -> Reason:
    """Return the reason of a message that quotes the start of a gap's error."""
    return Reason(gap.error.causes, gap.error.message[:160] or gap.error.type)


def _shown(gap: PortingGap, root: Path) -> str:
    """Return the start of a gap's error, and its place."""
    return f"{_reason_of(gap).error_text}{gap.error.where(root)}"


def _doubt(judgement: Judgement, condition: str) -> None:
    """Turn each difference into a doubt, because the two sides ran under the given unequal condition."""
    judgement.failures = [
        Undecided(
            f"{failure}; but {condition}, which may be the cause",
            failure.reason.plus(Cause.UNEQUAL_CONDITIONS),
        )
        if isinstance(failure, Different)
        else failure
        for failure in judgement.failures
    ]
