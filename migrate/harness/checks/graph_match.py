"""Compares the graphs of two taps, and says what follows from that alone."""

from collections.abc import Sequence
from dataclasses import replace

from migrate.harness.graphs import exported
from migrate.harness.graphs.compare import Comparison, compare
from migrate.harness.graphs.terms import NoRule, Stage
from migrate.harness.results import Different, DifferentEnd
from migrate.harness.samples import dataset_pairing
from migrate.harness.samples.alignment import as_definite
from migrate.harness.samples.observations import Tap
from migrate.harness.samples.pairing import Match

Pairs = list[tuple[int, int]]
# The probe reports no more tensors than this that the script makes of a batch.
_MOST_USED = 32


def compare_match(match: Match) -> Comparison:
    """Compare what the script first takes from the pipeline, and what it takes in later runs."""
    if len(match.old) != 1 or len(match.new) != 1:
        return _unknown("several pipelines that became one, or the reverse")
    [old], [new] = match.old, match.new
    passes = _passes(old, new)
    if passes is None:
        return _unknown("an iterator whose restarts could not be counted")
    first = _compare_taps(old, new, passes)
    for ours, theirs in zip(old.uses, new.uses, strict=False):
        if first.is_same and not (later := _compare_taps(ours, theirs, passes)).is_same:
            return later
    return first


def _unknown(what: str) -> Comparison:
    return Comparison(no_rule=NoRule(what))


def _passes(old: Tap, new: Tap) -> int | None:
    """Return how many passes over the new input stand for one over the old. -1 is any number."""
    if not new.rewinds or new.rewinds[:1] == old.rewinds[:1]:
        return 1
    if not all(has_ended for _, has_ended in new.rewinds):
        return None
    if old.facts and old.facts.endless:
        return -1
    return new.ends if new.is_final and new.ends == len(new.rewinds) + 1 else None


def _compare_taps(old: Tap, new: Tap, passes: int) -> Comparison:
    if not old.exported or not new.exported:
        return _unknown(old.problem or new.problem or "a graph that could not be read")
    pairs = _paired_fields(old, new)
    if not pairs:
        return _unknown("a batch of which the two sides use other parts")
    comparison = compare(exported.load(old.exported), exported.load(new.exported), pairs, passes)
    is_shaped_alike = all(
        as_definite(new.fields[theirs].shape, old.fields[ours].shape) for ours, theirs in pairs
    )
    if comparison.is_same and not is_shaped_alike:
        return replace(comparison, no_rule=NoRule("a static shape that the new code lacks"))
    return comparison


def _paired_fields(old: Tap, new: Tap) -> Pairs | None:
    """Pair the tensors that the script consumes, in that order, or else the tap's outputs."""
    raw, used = ([_indices(tap, role) for tap in (old, new)] for role in ("raw", "used"))
    if new.reader is not None:
        return _zipped(
            dataset_pairing.returned_fields(old.fields, dataset_pairing.input_function(old, new)) or raw[0],
            raw[1],
        )
    if not used[0] and not used[1]:
        return _zipped(*raw)
    pairs = _zipped(*used)
    if pairs and len(pairs) >= _MOST_USED:
        whole = _zipped(*raw)
        return whole and whole + pairs
    return pairs


def _indices(tap: Tap, role: str) -> list[int]:
    return [at for at, field in enumerate(tap.fields) if field.role == role]


def _zipped(olds: Sequence[int], news: Sequence[int]) -> Pairs | None:
    return list(zip(olds, news, strict=True)) if len(olds) == len(news) else None


def check_flow(comparison: Comparison) -> None:
    """Raise for a difference that holds for any data, and so needs no witness."""
    if not comparison.streams or any(mismatch.aspect != "stage" for mismatch in comparison.mismatches):
        return
    old, new = (stream.flow.stages for stream in comparison.streams)
    if [stage.kind.split()[0] for stage in old] != [stage.kind.split()[0] for stage in new]:
        return
    for ours, theirs in zip(old, new, strict=True):
        if ours.kind == "repeat" and ours.settings != theirs.settings and _count(old, "repeat") == 1:
            raise DifferentEnd(f"the old input {_length(ours)} and the new one {_length(theirs)}")
        is_far_smaller = ours.pool and theirs.pool and 2 * theirs.pool < ours.pool
        if (ours.kind, theirs.kind) == ("shuffle all", "shuffle") and is_far_smaller:
            raise Different(
                f"the old pipeline shuffles all {ours.pool} rows, the new one among {theirs.pool}"
            )


def _count(stages: Sequence[Stage], kind: str) -> int:
    return sum(stage.kind == kind for stage in stages)


def _length(repeat: Stage) -> str:
    return "is endless" if repeat.settings[0] < 0 else f"ends after {repeat.settings[0]} epochs"
