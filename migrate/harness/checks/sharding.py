"""Checks that several workers together get an epoch: each example once, with its fields together."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from migrate.harness.results import Different, Reason, Undecided
from migrate.harness.samples.observations import ProgramError, Tap
from migrate.probe.protocol import FILES_FOR_A_PATTERN

Rows = Counter[tuple[str, ...]]


def check(workers: Sequence[Tap], is_synthetic: bool) -> list[str]:
    """Raise unless the workers' shards make up one epoch. Return notes on what was shown.

    `workers` holds the dataset as each worker built it.
    """
    epoch, count = _epoch(workers), len(workers)
    shards = [tap.worker_epochs["shard"] for tap in workers]
    engine = f"under auto-sharding on {count} workers"
    for number, shard in enumerate(shards, 1):
        if not shard["rows"] and is_synthetic and count > FILES_FOR_A_PATTERN:
            raise Undecided(f"{engine}, the made-up files are too few to go round")
        _check_end(shard, engine)
        if not shard["rows"] and epoch.total() >= count:
            raise Different(
                f"{engine}, worker {number} gets no part of an epoch, so with repeat() all read the same"
            )
    _compare(epoch, sum(map(_rows, shards), Rows()), engine)
    shown = f"On {count} workers, an epoch holds each of its {epoch.total()} examples once, fields together"
    if service := workers[0].worker_epochs.get("service"):
        engine = f"on the tf.data service with {count} workers"
        _check_end(service, engine)
        _compare(epoch, _rows(service), engine)
        return [f"{shown}: under auto-sharding, and on the tf.data service."]
    calls_python = workers[0].summary and workers[0].summary.python
    reason = (
        "its workers cannot run this pipeline's Python function"
        if calls_python
        else "it needs ports, which only a run with a target under copy-on-write can keep from other machines"
    )
    return [f"{shown}: under auto-sharding.", f"The tf.data service was skipped: {reason}."]


def _epoch(workers: Sequence[Tap]) -> Rows:
    """Return the examples of a whole epoch. Raise unless every worker has read the same."""
    for tap in workers:
        if tap.problem:
            raise Undecided(f"the dataset cannot be given to workers: {tap.problem}", tap.problem_reason)
        if error := tap.worker_epochs["whole"]["error"]:
            reason = Reason(ProgramError.from_dict(error).causes, error["message"])
            raise Undecided(f"a whole epoch cannot be read for the workers: {error['message']}", reason)
        if tap.worker_epochs["whole"]["end"] == "cut":
            raise Undecided(
                "an epoch is too long to be counted for the workers; try fewer files, or --synthetic"
            )
    first, *others = (_rows(tap.worker_epochs["whole"]) for tap in workers)
    if any(rows != first for rows in others):
        raise Undecided("each worker's own epoch holds other examples, so their shares cannot be counted")
    return first


def _rows(part: dict[str, Any]) -> Rows:
    """Count how often each example occurs in an epoch or a shard."""
    return Counter(map(tuple, part["rows"]))


def _check_end(part: dict[str, Any], engine: str) -> None:
    """Raise if a shard failed, or did not end in time."""
    if part["error"]:
        raise Different(f"{engine}, the dataset fails: {part['error']['message']}")
    if part["end"] == "cut":
        raise Undecided(f"{engine}, the epoch does not end in time")


def _compare(epoch: Rows, got: Rows, engine: str) -> None:
    """Raise if the examples that the workers got are not those of the epoch."""
    if unknown := sum(count for row, count in got.items() if row not in epoch):
        raise Different(
            f"{engine}, {unknown} of {got.total()} examples have fields that do not belong together"
        )
    if got != epoch:
        raise Different(
            f"{engine}, an epoch of {epoch.total()} examples loses {(epoch - got).total()} "
            f"and repeats {(got - epoch).total()}"
        )
