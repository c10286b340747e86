"""Walks two normal forms side by side, and lists where they part."""

import math
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal

import numpy as np

from migrate.harness.graphs.digests import Digests
from migrate.harness.graphs.terms import (
    TAKE_TURNS,
    TESTS_AROUND,
    Flow,
    Several,
    Slices,
    Stage,
    Stream,
    Term,
    subterms,
)

Part = Term | Stage | Slices | Several | None
Aspect = Literal["value", "unknown", "source", "stage", "sharing", "seed", "order", "effect"]


@dataclass(frozen=True)
class Mismatch:
    """A place where the two normal forms part.

    `aspect` is "unknown" where a side has no rule, "sharing" where one side uses one draw or source and the
    other two, and "order" where calls that may not cross run in another order.
    """

    aspect: Aspect
    old: Part
    new: Part
    # The old terms and stages that lead here, the outermost first.
    path: tuple[Term | Stage, ...] = ()


def differences(old: Stream, new: Stream) -> list[Mismatch]:
    """Return every mismatch between two streams, in their fields, their flows and their side effects.

    Where examples come from variants or sources in turn, each turn is compared by itself.
    """
    old_turns, new_turns = map(_taking_turns, (old, new))
    levels = [{term.attrs for term in terms if term.op == "Variants"} for terms in (old_turns, new_turns)]
    if all(levels) and levels[0] != levels[1]:
        return [Mismatch("value", old_turns[0], new_turns[0])]
    matchers = [
        _Matcher(turn) for turn in range(math.lcm(*(len(term.inputs) for term in old_turns + new_turns)))
    ]
    for matcher in matchers:
        matcher.terms(old.fields, new.fields)
    # Of a join's variants, the flow holds only the first one's records and batches.
    for matcher in matchers[:1] if any(levels) else matchers:
        matcher.flows(old.flow, new.flow)
    found = {
        (mismatch.aspect, mismatch.old, mismatch.new): mismatch
        for matcher in matchers
        for mismatch in matcher.found
    }
    return [*found.values(), *_effects(old, new, matchers)]


def _taking_turns(stream: Stream) -> list[Term]:
    """Return the terms of a stream that take their value from several variants or sources in turn."""
    tests = (term for stage in stream.flow.stages for term in stage.terms)
    return [term for term in subterms(*stream.fields, *stream.effects, *tests) if term.op in TAKE_TURNS]


def _effects(old: Stream, new: Stream, matchers: Sequence["_Matcher"]) -> list[Mismatch]:
    """Return the mismatches in what runs whether or not a field needs it.

    Each branch of a join has its own copy.
    """
    digests, turns = Digests(), range(len(matchers))
    old_effects, new_effects = (
        {digests.of(effect, turn): (effect, turn) for effect in stream.effects for turn in turns}
        for stream in (old, new)
    )
    compared = {term for matcher in matchers for pair in matcher.seen for term in pair}
    needed = {
        digests.of(effect, turn)
        for effect in (*old.effects, *new.effects)
        if effect in compared
        for turn in turns
    }
    found = []
    for digest in [digest for digest in {**old_effects, **new_effects} if digest not in needed]:
        (was, turn), (now, _) = old_effects.get(digest, (None, 0)), new_effects.get(digest, (None, 0))
        if was and now and len(matchers) == 1:
            alone = _Matcher(turn)
            alone.terms([was], [now])
            found += alone.found
        elif not (was and now):
            found.append(Mismatch("effect", was, now))
    return found


class _Matcher:
    """Compares terms and flows in one turn, and collects the mismatches in `found`."""

    def __init__(self, turn: int) -> None:
        self.found: list[Mismatch] = []
        self._turn = turn
        # Which identity or seed of one side stands for which of the other, in both directions.
        self._partners: dict[tuple[str, Hashable], Hashable] = {}
        # A pair that is met again counts as equal, which also closes the cycles of loops.
        self.seen: set[tuple[Term, Term]] = set()

    def _bind(self, old: Hashable, new: Hashable) -> bool:
        """Pair two identities. Return whether neither had another partner."""
        is_same_new = self._partners.setdefault(("old", old), new) == new
        return self._partners.setdefault(("new", new), old) == old and is_same_new

    def terms(self, olds: Sequence[Term], news: Sequence[Term], path: tuple[Term | Stage, ...] = ()) -> None:
        """Compare two lists of terms pairwise, down through their inputs."""
        if len(olds) != len(news):
            self.found.append(
                Mismatch("value", *next(pair for pair in zip_longest(olds, news) if None in pair), path)
            )
        pending = [(old, new, path) for old, new in zip(olds, news, strict=False)][::-1]
        while pending:
            old, new, path = pending.pop()
            old, new = old.in_turn(self._turn), new.in_turn(self._turn)
            if (old, new) in self.seen:
                continue
            self.seen.add((old, new))
            if aspect := self._difference(old, new):
                self.found.append(Mismatch(aspect, old, new, path))
            if old.op == new.op and len(old.inputs) == len(new.inputs):
                pending += [(*pair, (*path, old)) for pair in zip(old.inputs, new.inputs, strict=True)][::-1]

    def _difference(self, old: Term, new: Term) -> Aspect | None:
        """Return the aspect in which two terms differ, leaving their inputs aside. None if they match."""
        if "Opaque" in (old.op, new.op):
            return "unknown"
        if new.value is not None and not new.place and old.value is None and not old.varies:
            return "unknown"  # Eager execution has computed it already.
        if (old.op, len(old.inputs)) != (new.op, len(new.inputs)) or not _is_same_value(old, new):
            return "value"
        if "python" in dict(old.attrs) and not (old.attr("python") and new.attr("python")):
            return "unknown"
        if old.attrs != new.attrs:
            return "seed" if _differ_by_a_seed(old, new) else "value"
        if old.identity and not self._bind(old.identity, new.identity):
            return "sharing"
        return self._difference_in_state(old, new)

    def _difference_in_state(self, old: Term, new: Term) -> Aspect | None:
        """Return how two equal ops with state differ in their seeds, or in the order of their calls."""
        if not (old.position and new.position):
            return None
        if not self._seeds_agree(old.seed, new.seed, "draw"):
            return "seed"
        if not (old.seed or old.is_ordered):
            return None
        if new.position.is_parallel and not old.position.is_parallel:
            return "order"
        if old.is_ordered:
            return None if old.position.reorderings == new.position.reorderings else "order"
        steps = (old.seed, old.position.reorderings), (new.seed, new.position.reorderings)
        return None if self._bind(*steps) else "order"

    def _seeds_agree(self, old: Hashable | None, new: Hashable | None, kind: str) -> bool:
        """Whether both are unseeded, or have seeds that stand for each other wherever they occur."""
        if old is None or new is None:
            return old is new
        return self._bind((kind, old), (kind, new))

    def flows(self, old: Flow, new: Flow) -> None:
        """Compare the sources and the stages of two flows."""
        self._sources(old.source, new.source)
        for old_stage, new_stage in _aligned(old.stages, new.stages):
            if not old_stage or not new_stage:
                self.found.append(Mismatch("stage", old_stage, new_stage))
                continue
            is_smaller = new_stage.kind == "shuffle" and (
                old_stage.kind != "shuffle" or (new_stage.pool or 0) < (old_stage.pool or 0)
            )
            if old_stage.settings != new_stage.settings or is_smaller:
                self.found.append(Mismatch("stage", old_stage, new_stage))
            elif not self._bind(old_stage.identity, new_stage.identity):
                self.found.append(Mismatch("sharing", old_stage, new_stage))
            elif not self._seeds_agree(old_stage.seed, new_stage.seed, "shuffle"):
                self.found.append(Mismatch("seed", old_stage, new_stage))
            self.terms(old_stage.terms, new_stage.terms, (old_stage,))

    def _sources(self, old: Slices | Several | None, new: Slices | Several | None) -> None:
        """Compare the sources of two flows."""
        if isinstance(old, Slices) and isinstance(new, Slices):
            self.terms([old.count], [new.count])
        elif isinstance(old, Several) and isinstance(new, Several) and old.how == new.how:
            if len(old.flows) != len(new.flows):
                self.found.append(Mismatch("source", old, new))
            left = list(new.flows)
            for flow in old.flows[: len(left)]:
                # The order of a zip's parts says nothing, since the fields tell which is which.
                fitting = (other for other in left if old.how == "zip" and self._fits(flow, other))
                partner = next(fitting, left[0])
                left.remove(partner)
                self.flows(flow, partner)
        elif old or new:
            self.found.append(Mismatch("source", old, new))
            return
        if old and not self._bind(old, new):
            self.found.append(Mismatch("sharing", old, new))

    def _fits(self, old: Flow, new: Flow) -> bool:
        """Whether two flows would match. Nothing is recorded."""
        trial = _Matcher(self._turn)
        trial._partners, trial.seen = copy(self._partners), copy(self.seen)
        trial.flows(old, new)
        return not trial.found


def _differ_by_a_seed(old: Term, new: Term) -> bool:
    """Whether one of two draws has a seed, and they are alike but for what is only noted for such a draw."""
    first, second = ([attr for attr in term.attrs if attr[0] != TESTS_AROUND] for term in (old, new))
    return bool(old.seed) != bool(new.seed) and first == second


def _is_same_value(old: Term, new: Term) -> bool:
    """Whether two terms are equal constants, or neither is a constant."""
    if old.value is None or new.value is None:
        return old.value is new.value
    if (old.value.dtype, old.value.shape) != (new.value.dtype, new.value.shape):
        return False
    return np.array_equal(old.value, new.value, equal_nan=old.value.dtype.kind == "f")


def _aligned(olds: Sequence[Stage], news: Sequence[Stage]) -> list[tuple[Stage | None, Stage | None]]:
    """Pair the stages of one kind, in order. A stage that only one side has is paired with None."""
    old_kinds, new_kinds = ([stage.kind.removesuffix(" all") for stage in stages] for stages in (olds, news))
    kinds = SequenceMatcher(None, old_kinds, new_kinds, autojunk=False)
    pairs: list[tuple[Stage | None, Stage | None]] = []
    for tag, start, end, new_start, new_end in kinds.get_opcodes():
        old_part, new_part = olds[start:end], news[new_start:new_end]
        if tag == "equal":
            pairs += zip(old_part, new_part, strict=True)
        else:
            pairs += [*((stage, None) for stage in old_part), *((None, stage) for stage in new_part)]
    return pairs
