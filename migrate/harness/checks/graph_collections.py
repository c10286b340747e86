"""Checks that the new graph keeps the old one's summaries, collections and variable names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from migrate.harness.request import Span
from migrate.harness.results import Different
from migrate.harness.samples.observations import Frame, Side, as_frames
from migrate.harness.samples.pairing import Match
from migrate.model.findings import Change, ChangeKind


@dataclass(frozen=True)
class Loss:
    """A summary, or an entry of a collection, that only the old graph has."""

    kind: Literal["summary", "collection"]
    name: str
    # Where the old code makes it.
    places: tuple[Frame, ...]

    def __str__(self) -> str:
        return f"the {self.kind} '{self.name}' {'is lost' if self.kind == 'summary' else 'has lost an entry'}"

    def is_listed(self, changes: Sequence[Change]) -> bool:
        """Whether `fix` lists this loss among its changes of behaviour."""
        kind = ChangeKind.SUMMARY_LOST if self.kind == "summary" else ChangeKind.COLLECTION_LOST
        return any(change.kind is kind and self._is_meant(change) for change in changes)

    def _is_meant(self, change: Change) -> bool:
        """Whether a listed change is about this loss, by its place or by its name."""
        place = change.place
        span = Span(place.path, place.line, max(place.line, place.end_line))
        return span.holds(self.places) or (
            bool(change.name) and _plain_tag(change.name) == _plain_tag(self.name)
        )


def losses(old: Side, new: Side, match: Match) -> list[Loss]:
    """Return the summaries and collection entries of a pipeline's graph that the new code lacks."""
    if match.old[0].graph >= len(old.graphs) or match.new[0].graph >= len(new.graphs):
        return []
    old_graph, new_graph = old.graphs[match.old[0].graph], new.graphs[match.new[0].graph]
    tags = [Counter(_plain_tag(name) for name, _ in graph["summaries"]) for graph in (old_graph, new_graph)]
    sizes = {name: size for name, size, _ in new_graph["collections"]}
    summaries = [
        Loss("summary", _plain_tag(name), as_frames(frames))
        for name, frames in old_graph["summaries"]
        if _plain_tag(name) in tags[0] - tags[1]
    ]
    return summaries + [
        Loss("collection", name, as_frames(frames))
        for name, size, frames in old_graph["collections"]
        if size > sizes.get(name, 0)
    ]


def renamed_variable(old: Side, new: Side, match: Match) -> Different | None:
    """Return a difference if each side has a variable that the other lacks.

    A name that only one side lacks is not enough, since the other may have been stopped with more built.
    """
    if match.old[0].graph >= len(old.graphs) or match.new[0].graph >= len(new.graphs):
        return None
    old_names, new_names = (
        old.graphs[match.old[0].graph]["variables"],
        new.graphs[match.new[0].graph]["variables"],
    )
    lost, gained = sorted(set(old_names) - set(new_names)), sorted(set(new_names) - set(old_names))
    if not (lost and gained):
        return None
    return Different(
        f"the variable '{lost[0]}' is gone and '{gained[0]}' is new, so old checkpoints do not load"
    )


def _plain_tag(name: str) -> str:
    """Return a summary's name without its scopes, and without the number that makes it unique."""
    return re.sub(r"_\d+$", "", name.rsplit("/", 1)[-1])
