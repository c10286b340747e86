"""Checks on the program around the pipelines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal

from migrate.harness.checks import structure
from migrate.harness.graphs.compare import Comparison
from migrate.harness.request import Span
from migrate.harness.results import Different
from migrate.harness.samples.observations import Frame, Side
from migrate.harness.samples.pairing import Match
from migrate.model.findings import Change, ChangeKind


@dataclass(frozen=True)
class Loss:
    kind: Literal["summary", "collection"]
    name: str
    # Where the old code makes it.
    places: tuple[Frame, ...]

    def __str__(self) -> str:
        return f"the {self.kind} '{self.name}' {'is lost' if self.kind == 'summary' else 'has lost an entry'}"

    def is_listed(self, changes: Sequence[Change]) -> bool:
        kind = ChangeKind.SUMMARY_LOST if self.kind == "summary" else ChangeKind.COLLECTION_LOST
        return any(each.kind is kind and self._is_meant(each) for each in changes)

    def _is_meant(self, change: Change) -> bool:
        place = change.place
        span = Span(place.path, place.line, max(place.line, place.end_line))
        return span.holds(self.places) or (
            bool(change.name) and _plain_tag(change.name) == _plain_tag(self.name)
        )


def losses(old: Side, new: Side, match: Match) -> list[Loss]:
    """The summaries and collection entries of a pipeline's graph that the new code lacks."""
    if match.old[0].graph >= len(old.graphs) or match.new[0].graph >= len(new.graphs):
        return []
    ours, theirs = old.graphs[match.old[0].graph], new.graphs[match.new[0].graph]
    tags = [Counter(_plain_tag(name) for name, _ in graph["summaries"]) for graph in (ours, theirs)]
    sizes = {name: size for name, size, _ in theirs["collections"]}
    summaries = [
        Loss("summary", _plain_tag(name), _places(frames))
        for name, frames in ours["summaries"]
        if _plain_tag(name) in tags[0] - tags[1]
    ]
    return summaries + [
        Loss("collection", name, _places(frames))
        for name, size, frames in ours["collections"]
        if size > sizes.get(name, 0)
    ]


def renamed_variable(old: Side, new: Side, match: Match) -> Different | None:
    """One side may have been stopped with more built, so it takes a name that each lacks."""
    if match.old[0].graph >= len(old.graphs) or match.new[0].graph >= len(new.graphs):
        return None
    ours, theirs = old.graphs[match.old[0].graph]["variables"], new.graphs[match.new[0].graph]["variables"]
    lost, gained = sorted(set(ours) - set(theirs)), sorted(set(theirs) - set(ours))
    if not (lost and gained):
        return None
    return Different(
        f"the variable '{lost[0]}' is gone and '{gained[0]}' is new, so old checkpoints do not load"
    )


def _places(frames: list[tuple[str, int]]) -> tuple[Frame, ...]:
    return tuple((Path(path), line) for path, line in frames)


def _plain_tag(name: str) -> str:
    """Without scopes, and without the number that makes a name unique."""
    return re.sub(r"_\d+$", "", name.rsplit("/", 1)[-1])


def between_pipelines(compared: Sequence[tuple[Match, Comparison | None]]) -> dict[int, Different]:
    """How pipelines relate to each other must not change. Objections go by the number of the old tap."""
    found = {}
    simple = [(match.old[0], match.new[0]) for match, _ in compared if len(match.old) == len(match.new) == 1]
    # Two batch queues may drain one producer. Only graphs show that, and `shared_sources` judges those.
    reduced = {match.old[0].number for match, graphs in compared if graphs and graphs.streams}
    for (old_a, new_a), (old_b, new_b) in combinations(simple, 2):
        if not (old_a.facts and old_b.facts and new_a.facts and new_b.facts) or old_a.graph != old_b.graph:
            continue
        alike = [
            bool(set(a.draw_seeds) & set(b.draw_seeds))
            for a, b in ((old_a.facts, old_b.facts), (new_a.facts, new_b.facts))
        ]
        if alike[0] != alike[1] and old_a.source != old_b.source:
            one, other = ("old", "new") if alike[0] else ("new", "old")
            found[old_b.number] = Different(
                f"two pipelines draw the same random numbers in the {one} code, and not in the {other}"
            )
        if old_a.group != old_b.group:
            continue
        shared = old_a.source == old_b.source, new_a.source == new_b.source
        linked = structure.in_step(old_a.facts, old_b.facts), structure.in_step(new_a.facts, new_b.facts)
        if shared[0] != shared[1] and not {old_a.number, old_b.number} <= reduced:
            found[old_b.number] = _other_sharing(was_shared=shared[0])
        elif linked[0] != linked[1] and not shared[0]:
            one, other = ("old", "new") if linked[0] else ("new", "old")
            found[old_b.number] = Different(
                f"a shared seed keeps two pipelines in step in the {one} code, and not in the {other}"
            )
    return found


def shared_sources(compared: Sequence[tuple[Match, Comparison | None]]) -> dict[int, Different]:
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
    sharing, apart = ("old", "new") if was_shared else ("new", "old")
    return Different(
        f"two consumers share one input in the {sharing} code, and each has its own in the {apart}"
    )
