"""Compares the graphs of two taps, and says what follows from that alone."""

from collections.abc import Sequence
from dataclasses import replace

from migrate.harness.graphs import exported
from migrate.harness.graphs.compare import Comparison, compare
from migrate.harness.graphs.terms import NoRule, Stage
from migrate.harness.results import Different, DifferentEnd
from migrate.harness.samples import dataset_pairing
from migrate.harness.samples.alignment import as_definite
from migrate.harness.samples.observations import Tap, indices_with_role
from migrate.harness.samples.pairing import Match
from migrate.probe.protocol import MOST_USED_FIELDS

Pairs = list[tuple[int, int]]


def compare_match(match: Match) -> Comparison:
    """Compare what the script first takes from the pipeline, and what it takes in later runs."""
    if len(match.old) != 1 or len(match.new) != 1:
        return _unknown("several pipelines that became one, or the reverse")
    [old], [new] = match.old, match.new
    passes = _passes(old, new)
    if passes is None:
        return _unknown("an iterator whose restarts could not be counted")
    first = _compare_taps(old, new, passes)
    for old_use, new_use in zip(old.uses, new.uses, strict=False):
        if first.is_same and not (later := _compare_taps(old_use, new_use, passes)).is_same:
            return later
    return first


def _unknown(what: str) -> Comparison:
    """Return a comparison that could not be made, because there is no rule for `what`."""
    return Comparison(no_rule=NoRule(what))


def _passes(old: Tap, new: Tap) -> int | None:
    """Return how many passes over the new input stand for one over the old. -1 is any number."""
    if not new.rewinds or new.rewinds[:1] == old.rewinds[:1]:
        return 1
    if not all(has_ended for _, has_ended in new.rewinds):
        return None
    if old.summary and old.summary.endless:
        return -1
    return new.ends if new.is_final and new.ends == len(new.rewinds) + 1 else None


def _compare_taps(old: Tap, new: Tap, passes: int) -> Comparison:
    """Compare the exported graphs of two taps, and the static shapes of their fields."""
    if not old.exported or not new.exported:
        return _unknown(old.problem or new.problem or "a graph that could not be read")
    pairs = _paired_fields(old, new)
    if not pairs:
        return _unknown("a batch of which the two sides use other parts")
    comparison = compare(exported.load(old.exported), exported.load(new.exported), pairs, passes)
    is_shaped_alike = all(
        as_definite(new.fields[new_at].shape, old.fields[old_at].shape) for old_at, new_at in pairs
    )
    if comparison.is_same and not is_shaped_alike:
        return replace(comparison, no_rule=NoRule("a static shape that the new code lacks"))
    return comparison


def _paired_fields(old: Tap, new: Tap) -> Pairs | None:
    """Pair the tensors that the script consumes, in that order, or else the tap's outputs."""
    raw, used = ([indices_with_role(tap.fields, role) for tap in (old, new)] for role in ("raw", "used"))
    if new.taken_within is not None:
        return _zipped(
            dataset_pairing.returned_fields(old.fields, dataset_pairing.input_function(old, new)) or raw[0],
            raw[1],
        )
    if not used[0] and not used[1]:
        return _zipped(*raw)
    pairs = _zipped(*used)
    if pairs and len(pairs) >= MOST_USED_FIELDS:
        whole = _zipped(*raw)
        return whole and whole + pairs
    return pairs


def _zipped(olds: Sequence[int], news: Sequence[int]) -> Pairs | None:
    """Pair two lists of positions in order. None if their lengths differ."""
    return list(zip(olds, news, strict=True)) if len(olds) == len(news) else None


def check_flow(comparison: Comparison) -> None:
    """Raise for a difference that holds for any data, and so needs no witness."""
    if not comparison.streams or any(mismatch.aspect != "stage" for mismatch in comparison.mismatches):
        return
    old, new = (stream.flow.stages for stream in comparison.streams)
    if [stage.kind.split()[0] for stage in old] != [stage.kind.split()[0] for stage in new]:
        return
    for old_stage, new_stage in zip(old, new, strict=True):
        if (
            old_stage.kind == "repeat"
            and old_stage.settings != new_stage.settings
            and _count(old, "repeat") == 1
        ):
            raise DifferentEnd(f"the old input {_length(old_stage)} and the new one {_length(new_stage)}")
        is_far_smaller = old_stage.pool and new_stage.pool and 2 * new_stage.pool < old_stage.pool
        if (old_stage.kind, new_stage.kind) == ("shuffle all", "shuffle") and is_far_smaller:
            raise Different(
                f"the old pipeline shuffles all {old_stage.pool} rows, the new one among {new_stage.pool}"
            )


def _count(stages: Sequence[Stage], kind: str) -> int:
    """Return how many of the stages are of a kind."""
    return sum(stage.kind == kind for stage in stages)


def _length(repeat: Stage) -> str:
    """Say how long the input of a repeat stage is."""
    return "is endless" if repeat.settings[0] < 0 else f"ends after {repeat.settings[0]} epochs"
