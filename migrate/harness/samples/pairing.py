"""Decides which pipeline of the new side stands for which of the old."""

from dataclasses import dataclass
from itertools import groupby, zip_longest

from migrate.harness.samples.observations import Side, Tap


@dataclass(frozen=True)
class Match:
    """The old and the new taps of one pipeline.

    Usually each side has one. Several are read together where the other side has one for them all.
    """

    old: list[Tap]
    new: list[Tap]


def match(old: Side, new: Side) -> list[Match]:
    """Pair the pipelines by the order in which the script first reads them.

    An unpaired one has an empty side.
    """
    matches: list[Match] = []
    spare_old, spare_new = _built(old), _built(new)
    nothing: list[Tap] = []
    for olds, news in zip_longest(_groups(old), _groups(new), fillvalue=nothing):
        if len(olds) == len(news):
            matches += _one_to_one(olds, news)
        elif olds and news:
            matches.append(Match(olds, news))
        else:
            # The other script may have been stopped with this pipeline built, but not yet read.
            matches += [
                Match([tap], _take_alike(tap, spare_new) if new.outcome == "stopped" else []) for tap in olds
            ]
            matches += [
                Match(_take_alike(tap, spare_old) if old.outcome == "stopped" else [], [tap]) for tap in news
            ]
    if len(spare_old) == len(spare_new):
        return matches + _one_to_one(spare_old, spare_new)
    return matches + [Match([tap], _take_alike(tap, spare_new)) for tap in spare_old]


def _groups(side: Side) -> list[list[Tap]]:
    """Return the taps that were read, grouped by the run that first read them."""
    read = [tap for tap in side.taps if tap.reached != "built"]
    return [sorted(group, key=lambda tap: tap.rank) for _, group in groupby(read, lambda tap: tap.group)]


def _built(side: Side) -> list[Tap]:
    """Return the taps that were built and never read."""
    return [tap for tap in side.taps if tap.reached == "built"]


def _one_to_one(olds: list[Tap], news: list[Tap]) -> list[Match]:
    """Pair two equally long lists of taps: first by their types and shapes, and the rest in order."""
    rest = list(news)
    alike = [_take_alike(tap, rest) for tap in olds]
    return [Match([tap], found or [rest.pop(0)]) for tap, found in zip(olds, alike, strict=True)]


def _take_alike(tap: Tap, candidates: list[Tap]) -> list[Tap]:
    """Remove the first candidate with a tap's types and shapes, and return it in a list.

    Empty if there is none.
    """
    for candidate in candidates:
        if _signature(candidate) == _signature(tap):
            candidates.remove(candidate)
            return [candidate]
    return []


def _signature(tap: Tap) -> list[str]:
    """Return the sorted types and shapes of the outputs of a tap that the script needs."""
    raw = [field for field in tap.fields if field.role == "raw"]
    return sorted(f"{field.dtype} {field.shape}" for field in [field for field in raw if field.needed] or raw)
