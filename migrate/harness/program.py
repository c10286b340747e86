"""Checks on the program around the pipelines."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from migrate.harness import structure
from migrate.harness.observations import Side
from migrate.harness.pairing import Match
from migrate.harness.results import Different


def losses(old: Side, new: Side, match: Match) -> list[tuple[str, str]]:
    """The summaries and collection entries of a pipeline's graph that the new code lacks, as (kind, name)."""
    if match.old[0].graph >= len(old.graphs) or match.new[0].graph >= len(new.graphs):
        return []
    ours, theirs = old.graphs[match.old[0].graph], new.graphs[match.new[0].graph]
    tags = Counter(map(_plain_tag, ours["summaries"])) - Counter(map(_plain_tag, theirs["summaries"]))
    entries = Counter(ours["collections"]) - Counter(theirs["collections"])
    return [("summary", tag) for tag in sorted(tags)] + [("collection", name) for name in sorted(entries)]


def _plain_tag(name: str) -> str:
    """Without scopes, and without the number that makes a name unique."""
    return re.sub(r"_\d+$", "", name.rsplit("/", 1)[-1])


def is_listed(kind: str, name: str, changes: Sequence[str]) -> bool:
    stem = {"summary": "summar", "collection": "collection"}[kind]
    return any(stem in change.lower() and name in change for change in changes)


def between_pipelines(matches: Sequence[Match]) -> dict[int, Different]:
    """How pipelines relate to each other must not change. Objections go by the number of the old tap."""
    found = {}
    simple = [(each.old[0], each.new[0]) for each in matches if len(each.old) == len(each.new) == 1]
    for (old_a, new_a), (old_b, new_b) in combinations(simple, 2):
        if old_a.group != old_b.group or not (old_a.facts and old_b.facts and new_a.facts and new_b.facts):
            continue
        shared = old_a.source == old_b.source, new_a.source == new_b.source
        linked = structure.in_step(old_a.facts, old_b.facts), structure.in_step(new_a.facts, new_b.facts)
        if shared[0] != shared[1]:
            one, other = ("old", "new") if shared[0] else ("new", "old")
            found[old_b.number] = Different(
                f"two consumers share one input in the {one} code, and each has its own in the {other}"
            )
        elif linked[0] != linked[1] and not shared[0]:
            one, other = ("old", "new") if linked[0] else ("new", "old")
            found[old_b.number] = Different(
                f"a shared seed keeps two pipelines in step in the {one} code, and not in the {other}"
            )
    return found
