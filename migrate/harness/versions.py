"""Weighs a judgement by what else parts the two sides: their TensorFlow, and their Python."""

from pathlib import Path

import numpy as np

from migrate.harness.judge_pipeline import Judgement
from migrate.harness.request import Request
from migrate.harness.results import Different, NeedsDepth, Undecided
from migrate.harness.samples import dataset_pairing
from migrate.harness.samples.alignment import Pair
from migrate.harness.samples.observations import Lack, Runtime, Side
from migrate.harness.samples.pairing import Match
from migrate.harness.sides.outline import Outline, changed_lines

# Two JPEG decoders may move an image's mean, spread and projections by this share of its spread.
DECODER_TOLERANCE = 0.02
MOST_NAMED = 3


def weigh_runtimes(judgement: Judgement, old: Runtime, new: Runtime) -> None:
    pair = judgement.pair
    if pair and pair.old.facts.jpeg and old.jpeg != new.jpeg and judgement.objections and _look_alike(pair):
        judgement.objections = [each for each in judgement.objections if not _is_about_values(each)]
        judgement.evidence = "statistical"
        judgement.shown = "images that agree as far as two JPEG decoders do" + judgement.shown
        _doubt(judgement, "the two versions decode JPEG differently")
    if pair and pair.old.facts.standardizes_integers and old.major != new.major:
        _doubt(judgement, "per_image_standardization keeps an integer type only on 1.14 and 1.15")
    if old.python != new.python:
        _doubt(judgement, f"the old code ran on Python {old.python} and the new on Python {new.python}")


def _is_about_values(objection: Exception) -> bool:
    if isinstance(objection, Different):
        return type(objection) is Different and objection.difference is not None
    return isinstance(objection, NeedsDepth)


def _look_alike(pair: Pair) -> bool:
    old, new = pair.old.ordered, pair.new.ordered
    rows = min(old.rows, new.rows)
    for at, field in enumerate(pair.old.fields):
        ours, theirs = old.sketches[at][:rows, :6], new.sketches[at][:rows, :6]
        is_image = len(field.shape or [None] * 3) >= 3
        if not is_image and not np.array_equal(old.keys[at][:rows], new.keys[at][:rows]):
            return False
        if not np.allclose(ours, theirs, 1e-5, is_image * DECODER_TOLERANCE * ours[:, 2:3]):
            return False
    return True


def weigh_handover(judgement: Judgement, match: Match, old: Side, new: Side, request: Request) -> None:
    olds = dataset_pairing.expected(old, request.claims)
    if match.new:
        _weigh_lacks(judgement, match, new, request.root)
        if len(match.old) == 1 and len(olds) != len(new.taps):
            _doubt(judgement, f"the old code builds {len(olds)} pipelines and the new one {len(new.taps)}")
    elif any(tap is match.old[0] for tap in olds):
        judgement.objections = [_why_missing(new, request)]


def _weigh_lacks(judgement: Judgement, match: Match, new: Side, root: Path) -> None:
    """The input code must run as it stands. The rest need not, but then it may be why the sides differ."""
    function = dataset_pairing.input_function(match.old[0], match.new[0])
    for lack in [each for each in new.lacks if function in each.calls][:1]:
        judgement.objections = [Undecided(f"the input code does not run as it stands: {_shown(lack, root)}")]
        return
    if new.lacks:
        named = "; ".join(_shown(each, root) for each in new.lacks[:MOST_NAMED])
        more = f"; and {len(new.lacks) - MOST_NAMED} more" * (len(new.lacks) > MOST_NAMED)
        judgement.notes.append(
            f"Outside the input functions, the new code does not run as it stands: {named}{more}."
        )
    for lack in [each for each in new.lacks if each.kind == "failed"][:1]:
        _doubt(judgement, f"a statement had to be passed over ({_shown(lack, root)})")


def _why_missing(new: Side, request: Request) -> Undecided:
    """The likeliest cause is a failure on a rewritten line."""
    ours, theirs = Outline(request.root, request.old), Outline(request.root, request.new)
    changed = {
        (path, line)
        for path in {*request.old, *request.new}
        for line in changed_lines(theirs.code.get(path, b""), ours.code.get(path, b""))
    }
    failures = [each for each in new.lacks if each.kind != "lent"]
    failures.sort(key=lambda each: changed.isdisjoint(each.error.frames))
    cause = "".join(f": {_shown(each, request.root)}" for each in failures[:1])
    return Undecided(f"the new code hands over no dataset in this pipeline's place{cause}")


def _shown(lack: Lack, root: Path) -> str:
    return f"{lack.error.message[:160] or lack.error.type}{lack.error.where(root)}"


def _doubt(judgement: Judgement, reason: str) -> None:
    judgement.objections = [
        Undecided(f"{each}; but {reason}, which may be the cause") if isinstance(each, Different) else each
        for each in judgement.objections
    ]
