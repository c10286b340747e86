"""Which of a change set's new steps belong to each pipeline, in the order in which examples pass them."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from migrate.analysis.tf.reads import queue_argument
from migrate.model.findings import PrintedStep
from migrate.model.legacy import Kind, LegacyCall
from migrate.model.pipeline import Entry, EntryKind, Exit, ExitKind, Pipeline, Stream
from migrate.rewrite.context import Context
from migrate.semantic import tree

# What is written after the producers: a stream, or an entry that `get_next()` replaces.
Leg = Stream | Entry


class Routes:
    def __init__(self, context: Context) -> None:
        self.context, self.cluster = context, context.cluster
        legs = [each for each in context.printed if not isinstance(each, LegacyCall)]
        streams = [each for each in legs if isinstance(each, Stream)]
        self._feeders = {leg: [each for each in streams if self._feeds(each, leg)] for leg in legs}
        feeding = {each for found in self._feeders.values() for each in found}
        self._routes = [list(self._route(each, set())) for each in legs if each not in feeding]
        self._calls = [{node for leg in route for node in self._legacy_calls(leg)} for route in self._routes]

    def steps_of(self, pipeline: Pipeline) -> tuple[PrintedStep, ...]:
        calls = [self.cluster.calls[node] for node, _ in pipeline.stages if node in self.cluster.calls]
        # Pipelines that share a helper share its reader, so only their last stages tell them apart.
        ends = {each.node for each in calls if each.kind in (Kind.BATCHER, Kind.PREFETCH)}
        ends = ends or {each.node for each in calls}
        ours = [route for route, passed in zip(self._routes, self._calls, strict=True) if ends & passed]
        legs = list(dict.fromkeys(leg for route in ours for leg in route))
        # Each producer stands before the leg that reads it, so that alternatives do not interleave.
        readers = {each: next((leg for leg in legs if self._reads(leg, each)), None) for each in calls}
        steps = [step for each in calls if not readers[each] for step in self.context.printed.get(each, ())]
        for leg in legs:
            parts: list[LegacyCall | Leg] = [*(each for each in calls if readers[each] is leg), leg]
            steps += [
                replace(step, conditions=tuple(dict.fromkeys([*self._chosen(leg, legs), *step.conditions])))
                for part in parts
                for step in self.context.printed.get(part, ())
            ]
        shared = set.intersection(*(set(each.conditions) for each in steps)) if steps else set()
        return tuple(
            replace(each, conditions=tuple(c for c in each.conditions if c not in shared)) for each in steps
        )

    def _reads(self, leg: Leg, call: LegacyCall) -> bool:
        return any(call.node in (entry.node, *self._queues(entry)) for entry in _entries(leg))

    def _chosen(self, leg: Leg, legs: list[Leg]) -> list[str]:
        """The branches in which a lifted function is called, if it is called in one place."""
        calls = [
            (later, entry.node)
            for later in legs[legs.index(leg) + 1 :]
            for entry in _entries(later)
            if entry.kind is EntryKind.LIFTED and any(self._leads_to(each, entry) for each in _exits(leg))
        ]
        if len(calls) != 1:
            return []
        [(later, call)] = calls
        branches = [
            f"{'unless' if inner in outer.orelse else 'if'} {' '.join(tree.text_of(outer.test).split())}"
            for outer, inner in pairwise(tree.enclosing(call))
            if isinstance(outer, ast.If)
        ]
        return [*self._chosen(later, legs), *branches]

    def _route(self, leg: Leg, seen: set[Leg]) -> Iterator[Leg]:
        if leg not in seen:
            seen.add(leg)
            for each in self._feeders[leg]:
                yield from self._route(each, seen)
            yield leg

    def _feeds(self, stream: Stream, leg: Leg) -> bool:
        exits = _exits(stream) if stream is not leg else []
        return any(self._leads_to(exit_, entry) for exit_ in exits for entry in _entries(leg))

    def _leads_to(self, exit_: Exit, entry: Entry) -> bool:
        match exit_.kind, entry.kind:
            case ExitKind.RETURN, EntryKind.LIFTED:
                return tree.scope_of(exit_.node) in self._callees(entry.node)
            case ExitKind.CALL, EntryKind.PARAMETER:
                return entry.node in self._callees(exit_.node)
            case ExitKind.STORE, EntryKind.ATTRIBUTE:
                named = (each for stream in self.cluster.streams for each in stream.named_entries)
                return any(each.entry == entry and each.store == exit_ for each in named)
            case (ExitKind.MERGE, EntryKind.MERGE) | (ExitKind.PART, EntryKind.BATCH):
                return tree.contains(entry.node, exit_.node)
            case ExitKind.CHOICE, EntryKind.BRANCH | EntryKind.MERGE:
                return tree.contains(exit_.statement, entry.node)
            case ExitKind.BATCH, EntryKind.BATCH:
                return exit_.node is entry.node
            case ExitKind.RUNNER, _:
                return any(
                    each.node in self._queues(entry) for each in self.cluster.runners[exit_.node].makers
                )
        return False

    def _callees(self, node: ast.AST) -> list[ast.AST]:
        assert isinstance(node, ast.Call)
        return [each.function for each in self.context.origins.calls.callees(node)]

    def _queues(self, entry: Entry) -> set[object]:
        """The calls that made the queue which the entry reads."""
        origins, node = self.context.origins, entry.node
        if read := self.cluster.queue_reads.get(node):
            return {each.node for each in read.makers}
        for helper in self.cluster.record_helpers.values():
            if isinstance(node, ast.Call) and node in helper.reader_arguments:
                return set(origins.of(queue_argument(origins, node, helper)))
        return set()

    def _legacy_calls(self, leg: Leg) -> Iterator[object]:
        for entry in _entries(leg):
            yield from (entry.node, *self._queues(entry))
        for exit_ in _exits(leg):  # A part of a join stands within its batcher.
            yield from (each for each in tree.lineage(exit_.node) if each in self.cluster.calls)
            yield from exit_.towers.twins if exit_.towers else ()


def _entries(leg: Leg) -> list[Entry]:
    return [leg] if isinstance(leg, Entry) else [each.entry for each in leg.named_entries]


def _exits(leg: Leg) -> list[Exit]:
    return [] if isinstance(leg, Entry) else [each for branch in leg.branches for each in branch.exits]
