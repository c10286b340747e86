"""Checks that pipelines relate to each other as before: by their seeds, and by their shared sources."""

from collections.abc import Sequence
from itertools import combinations

from migrate.harness.graphs.compare import Comparison
from migrate.harness.results import Different
from migrate.harness.samples.observations import GraphSummary, Tap
from migrate.harness.samples.pairing import Match

Compared = Sequence[tuple[Match, Comparison | None]]


def differences(compared: Compared) -> dict[int, Different]:
    """Return what has changed between two pipelines, by the number of the later one's old tap."""
    found = {}
    simple = [(match.old[0], match.new[0]) for match, _ in compared if len(match.old) == len(match.new) == 1]
    # Two batch queues may drain one producer. Only graphs show that, and `_shared_sources` judges those.
    reduced = {match.old[0].number for match, graphs in compared if graphs and graphs.streams}
    for first, second in combinations(simple, 2):
        olds, news = (first[0], second[0]), (first[1], second[1])
        if difference := _changed_relation(olds, news, {tap.number for tap in olds} <= reduced):
            found[second[0].number] = difference
    return found | _shared_sources(compared)


def _changed_relation(olds: tuple[Tap, Tap], news: tuple[Tap, Tap], are_reduced: bool) -> Different | None:
    """Return how two old taps relate otherwise than their new ones, judging by the graph summaries."""
    (old_a, old_b), (new_a, new_b) = olds, news
    if (
        not (old_a.summary and old_b.summary and new_a.summary and new_b.summary)
        or old_a.graph != old_b.graph
    ):
        return None
    was_shared, is_shared = old_a.source == old_b.source, new_a.source == new_b.source
    if old_a.group == old_b.group:
        if was_shared != is_shared and not are_reduced:
            return _other_sharing(was_shared)
        was_in_step = _are_in_step(old_a.summary, old_b.summary)
        if was_in_step != _are_in_step(new_a.summary, new_b.summary) and not was_shared:
            one, other = ("old", "new") if was_in_step else ("new", "old")
            return Different(
                f"a shared seed keeps two pipelines in step in the {one} code, and not in the {other}"
            )
    drew_alike = _draw_alike(old_a.summary, old_b.summary)
    if drew_alike != _draw_alike(new_a.summary, new_b.summary) and not was_shared:
        one, other = ("old", "new") if drew_alike else ("new", "old")
        return Different(
            f"two pipelines draw the same random numbers in the {one} code, and not in the {other}"
        )
    return None


def _are_in_step(one: GraphSummary, other: GraphSummary) -> bool:
    """Whether a shared seed gives two pipelines the same order."""
    first, second = (
        [(shuffle.seed, shuffle.pool) for shuffle in summary.shuffles] for summary in (one, other)
    )
    return bool(first) and first == second and all(seed for seed, _ in first)


def _draw_alike(one: GraphSummary, other: GraphSummary) -> bool:
    """Whether two pipelines have a random op of the same kind and seed."""
    return not set(one.draw_seeds).isdisjoint(other.draw_seeds)


def _shared_sources(compared: Compared) -> dict[int, Different]:
    """Find the pipelines that split one producer's elements on one side only, by the old tap's number."""
    known = [(match, graphs.streams) for match, graphs in compared if graphs and graphs.streams]
    found = {}
    for (first, ones), (second, others) in combinations(known, 2):
        if first.old[0].graph != second.old[0].graph or first.new[0].graph != second.new[0].graph:
            continue
        was_shared, is_shared = (
            bool(one.cursors & other.cursors) for one, other in zip(ones, others, strict=True)
        )
        if was_shared != is_shared:
            found[second.old[0].number] = _other_sharing(was_shared)
    return found


def _other_sharing(was_shared: bool) -> Different:
    """Return the difference for two consumers that share their input on one side only."""
    sharing, apart = ("old", "new") if was_shared else ("new", "old")
    return Different(
        f"two consumers share one input in the {sharing} code, and each has its own in the {apart}"
    )
