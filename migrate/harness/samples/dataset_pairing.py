"""Pairs the datasets that the new code hands over with what the old functions gave back."""

from collections.abc import Sequence
from dataclasses import replace

from migrate.harness.request import ExpectedPipeline
from migrate.harness.results import Undecided
from migrate.harness.samples import alignment
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.observations import Field, Side, Tap
from migrate.harness.samples.pairing import Match


def expected(old: Side, claims: Sequence[ExpectedPipeline] | None) -> list[Tap]:
    """The old pipelines that have a dataset in the new code, in the order in which they were built."""
    declined = [each.place for each in claims or () if each.declined]
    taps = [tap for tap in old.taps if not any(each.holds([*tap.frames, *tap.stages]) for each in declined)]
    return sorted({tap.source: tap for tap in taps[::-1]}.values(), key=lambda tap: tap.created)


def match(old: Side, new: Side, claims: Sequence[ExpectedPipeline] | None) -> list[Match]:
    olds, news = expected(old, claims), sorted(new.taps, key=lambda tap: tap.created)
    sources = {tap.source for tap in olds}
    left = [Match([tap], []) for tap in old.taps if tap.source not in sources]
    if len(news) == 1 < len(olds) and len({tap.group for tap in olds}) == 1 and not new.lacks:
        return [Match(olds, news), *left]
    return [Match([tap], news[at : at + 1]) for at, tap in enumerate(olds)] + left


def input_function(old: Tap, new: Tap) -> str | None:
    """The outermost function that built the old pipeline and had ended when the new dataset was read."""
    reader = new.reader or []
    return next((name for at, name in enumerate(old.calls) if reader[at : at + 1] != [name]), None)


def returned_fields(fields: Sequence[Field], function: str | None) -> list[int]:
    """Return the fields that the function gave back, in their order. Nothing if it kept them in an object."""
    leaving = _leaving(fields, function)
    return [at for _, at in leaving] if leaving and leaving[0][0] >= 0 else []


def _leaving(fields: Sequence[Field], function: str | None) -> list[tuple[int, int]]:
    return sorted(
        (position, at) for at, field in enumerate(fields) for name, position in field.exits if name == function
    )


def line_up(old: Sample, new: Sample, function: str | None) -> Pair:
    """The dataset's components against what `function` gave back, or else against the old batch itself."""
    leaving = _leaving(old.fields, function)
    raw = [at for at, field in enumerate(old.fields) if field.role == "raw"]
    news = list(range(len(new.fields)))
    if olds := returned_fields(old.fields, function):
        chosen = list(zip(olds, news, strict=True)) if len(olds) == len(news) else None
    else:
        # An object may keep more than its dataset holds, and a reader's key may be dropped.
        olds = list(dict.fromkeys([at for _, at in leaving] + raw))
        spare = len(olds) - len(news) if leaving or not old.facts.batched else 0
        chosen = alignment.match_fields(old, new, olds, news, by_values=True, spare=max(spare, 0))
    if not chosen:
        theirs, ours = (
            ", ".join(f"{side.fields[at].dtype} {side.fields[at].shape}" for at in indices)
            for side, indices in ((new, news), (old, olds))
        )
        raise Undecided(f"the dataset's elements are {theirs}, where the old code gives {ours}")
    old, new = old.select([at for at, _ in chosen]), new.select([at for _, at in chosen])
    is_whole = {at for at, _ in chosen} == set(raw)
    if not is_whole:
        # "raw" promises whole examples, each the same whatever else is in its batch.
        old, new = (replace(side, fields=[replace(each, role="used") for each in side.fields]) for side in (old, new))
    return Pair(old, new)
