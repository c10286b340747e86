"""Pairs the datasets that the new code returns with what the old functions returned."""

from collections.abc import Sequence
from dataclasses import replace

from migrate.harness.request import ExpectedPipeline
from migrate.harness.results import Undecided
from migrate.harness.samples import alignment
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.observations import Field, Side, Tap, indices_with_role
from migrate.harness.samples.pairing import Match


def expected_taps(old: Side, pipelines: Sequence[ExpectedPipeline] | None) -> list[Tap]:
    """Return the old pipelines that have a dataset in the new code, in the order in which they were built."""
    declined = [pipeline.place for pipeline in pipelines or () if pipeline.declined]
    taps = [tap for tap in old.taps if not any(span.holds([*tap.frames, *tap.stages]) for span in declined)]
    return sorted({tap.source: tap for tap in taps[::-1]}.values(), key=lambda tap: tap.created)


def match(old: Side, new: Side, pipelines: Sequence[ExpectedPipeline] | None) -> list[Match]:
    """Pair the old pipelines with the new datasets, in the order in which they were built."""
    olds, news = expected_taps(old, pipelines), sorted(new.taps, key=lambda tap: tap.created)
    sources = {tap.source for tap in olds}
    left = [Match([tap], []) for tap in old.taps if tap.source not in sources]
    if len(news) == 1 < len(olds) and len({tap.group for tap in olds}) == 1 and not new.porting_gaps:
        return [Match(olds, news), *left]
    return [Match([tap], news[at : at + 1]) for at, tap in enumerate(olds)] + left


def input_function(old: Tap, new: Tap) -> str | None:
    """Return the outermost function that built the old pipeline and had ended when the dataset was read."""
    reader = new.taken_within or []
    return next((name for at, name in enumerate(old.built_within) if reader[at : at + 1] != [name]), None)


def returned_fields(fields: Sequence[Field], function: str | None) -> list[int]:
    """Return the positions of the fields that a function returned, in order.

    Empty if it kept them in an object.
    """
    leaving = _leaving(fields, function)
    return [at for _, at in leaving] if leaving and leaving[0][0] >= 0 else []


def _leaving(fields: Sequence[Field], function: str | None) -> list[tuple[int, int]]:
    """Return each field that leaves a function: its position in the result, and its position among the
    fields.
    """
    return sorted(
        (position, at)
        for at, field in enumerate(fields)
        for name, position in field.returned_by
        if name == function
    )


def line_up(old: Sample, new: Sample, function: str | None) -> Pair:
    """Pair the dataset's components with what `function` returned, or else with the old batch itself."""
    leaving = _leaving(old.fields, function)
    raw = indices_with_role(old.fields, "raw")
    news = list(range(len(new.fields)))
    if olds := returned_fields(old.fields, function):
        chosen = list(zip(olds, news, strict=True)) if len(olds) == len(news) else None
    else:
        # An object may keep more than its dataset holds, and a reader's key may be dropped.
        olds = list(dict.fromkeys([at for _, at in leaving] + raw))
        spare = len(olds) - len(news) if leaving or not old.summary.batched else 0
        chosen = alignment.match_fields(old, new, olds, news, by_values=True, spare=max(spare, 0))
    if not chosen:
        elements, returned = (
            ", ".join(f"{side.fields[at].dtype} {side.fields[at].shape}" for at in indices)
            for side, indices in ((new, news), (old, olds))
        )
        raise Undecided(f"the dataset's elements are {elements}, where the old code gives {returned}")
    old, new = old.select([at for at, _ in chosen]), new.select([at for _, at in chosen])
    is_whole = {at for at, _ in chosen} == set(raw)
    if not is_whole:
        # "raw" promises whole examples, each the same whatever else is in its batch.
        old, new = (
            replace(side, fields=[replace(field, role="used") for field in side.fields])
            for side in (old, new)
        )
    return Pair(old, new)
