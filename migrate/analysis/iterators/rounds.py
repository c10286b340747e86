"""Picks the functions that hand over their datasets in one round. Their callers are next."""

import ast
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from migrate.analysis.iterators import callers, handovers, sites, tables
from migrate.analysis.tf import effects, sessions
from migrate.analysis.tf.effects import Effect
from migrate.model.handover import DatasetIterator, Handover, KeepsIterator, Site
from migrate.semantic import tree
from migrate.semantic.origins import Origins

_SUMMARIES = ("scalar", "image", "histogram", "audio", "text")


class Round:
    """The handovers of one round, and why each other function keeps its iterator."""

    def __init__(
        self,
        origins: Origins,
        iterators: Sequence[DatasetIterator],
        may_edit: Callable[[Path], bool],
        strict: bool,
    ) -> None:
        self._origins, self._iterators, self._may_edit, self._strict = origins, iterators, may_edit, strict
        self.handovers: dict[tree.Function, Handover] = {}
        self.reasons: dict[ast.AST, str] = {}
        by_function: dict[tree.Function, list[DatasetIterator]] = defaultdict(list)
        for iterator in iterators:
            if not iterator.is_aside and isinstance(scope := tree.scope_of(iterator.call), tree.Function):
                by_function[scope].append(iterator)
        for function, own in by_function.items():
            try:
                self.handovers[function] = self._plan(function, own)
            except KeepsIterator as reason:
                self.reasons[function] = str(reason)
        # A function that calls another of them waits for the next round.
        calls = [caller.call for handover in self.handovers.values() for caller in handover.callers]
        for function in [*self.handovers]:
            if any(tree.contains(function, call) for call in calls):
                del self.handovers[function]
        self._keep_in_step()

    def give_up(self, function: tree.Function, reason: str) -> None:
        """Leave the function as it is, and so those that one of its callers may run in its place."""
        self.reasons[function] = reason
        del self.handovers[function]
        self._keep_in_step()

    def _plan(self, function: tree.Function, iterators: Sequence[DatasetIterator]) -> Handover:
        origins = self._origins
        found = [sites.site_of(origins, iterator) for iterator in iterators]
        if len(found) > 1 and _are_returned_together(function, found):
            # The others are results like any other for now, and have their turn in a later round.
            found = found[-1:]
        handover = handovers.plan(origins, function, tables.with_initializers(origins, function, found))
        self._check_losses(handover)
        return replace(handover, callers=callers.find(origins, function, handover.contract, self._may_edit))

    def _keep_in_step(self) -> None:
        for function, handover in self.handovers.items():
            callees = [
                callee for caller in handover.callers for callee in self._origins.calls.callees(caller.call)
            ]
            others = [self.handovers.get(cast(tree.Function, callee.function)) for callee in callees]
            if any(not other or other.contract != handover.contract for other in others):
                self.give_up(function, "its callers may also run a function that gives no such dataset")
                return

    def _check_losses(self, handover: Handover) -> None:
        """Keep the iterator where a lost assertion or summary is not acceptable."""
        origins, function = self._origins, handover.function
        if self._strict and any(site.guard for site in handover.sites):
            raise KeepsIterator("its batches wait for an assertion")
        if not handover.summaries:
            return
        if self._strict or handover.sites[0].iterator.is_callers:
            raise KeepsIterator("it writes a summary of the batch")
        with_iterators = [tree.scope_of(iterator.call) for iterator in self._iterators]
        others = [
            call
            for call in sessions.calls_near(origins, function, *_SUMMARIES)
            if Effect.SUMMARY in effects.effects_of_call(origins, call)
            and (tree.scope_of(call) not in with_iterators or isinstance(tree.scope_of(call), ast.Module))
        ]
        if not others and sessions.calls_near(origins, function, "merge_all"):
            raise KeepsIterator("it writes the only summary, without which merge_all() gives None")


def _are_returned_together(function: tree.Function, found: Sequence[Site]) -> bool:
    """Whether the function takes the batches of several pipelines, and returns one tuple."""
    ends = tree.returns_of(function)
    are_apart = any(tree.exclusive(site.value, found[-1].value) for site in found[:-1])
    return len(ends) == 1 and isinstance(ends[0].value, ast.Tuple) and not are_apart
