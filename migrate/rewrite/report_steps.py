"""Which of a change set's new steps belong to each pipeline, in the order in which examples pass them."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from migrate.analysis.tf.reads import queue_argument
from migrate.model.findings import BranchTaken, PrintedStep
from migrate.model.legacy import Kind, LegacyCall
from migrate.model.pipeline import Entry, EntryKind, Exit, ExitKind, Pipeline, Stream
from migrate.rewrite.context import Context
from migrate.semantic import tree

# What is written after the producers: a stream, or an entry that `get_next()` replaces.
Leg = Stream | Entry


class Routes:
    """The ways that examples take through a cluster's streams, each from a source to its last stage."""

    def __init__(self, context: Context) -> None:
        self.context, self.cluster = context, context.cluster
        legs = [part for part in context.printed if not isinstance(part, LegacyCall)]
        streams = [leg for leg in legs if isinstance(leg, Stream)]
        self._feeders = {leg: [stream for stream in streams if self._feeds(stream, leg)] for leg in legs}
        feeding = {feeder for found in self._feeders.values() for feeder in found}
        self._routes = [list(self._route(leg, set())) for leg in legs if leg not in feeding]
        self._calls = [{node for leg in route for node in self._legacy_calls(leg)} for route in self._routes]

    def steps_of(self, pipeline: Pipeline) -> tuple[PrintedStep, ...]:
        """Return the pipeline's printed steps, in the order in which examples pass them."""
        calls = [self.cluster.calls[node] for node, _ in pipeline.stages if node in self.cluster.calls]
        legs = self._legs_through(calls)
        # Each producer stands before the leg that reads it, so that alternatives do not interleave.
        readers = {call: next((leg for leg in legs if self._reads(leg, call)), None) for call in calls}
        steps = [step for call in calls if not readers[call] for step in self.context.printed.get(call, ())]
        for leg in legs:
            parts: list[LegacyCall | Leg] = [*(call for call in calls if readers[call] is leg), leg]
            steps += [
                replace(step, conditions=tuple(dict.fromkeys([*self._chosen(leg, legs), *step.conditions])))
                for part in parts
                for step in self.context.printed.get(part, ())
            ]
        return _without_shared_conditions(steps)

    def _legs_through(self, calls: list[LegacyCall]) -> list[Leg]:
        """Return the legs of the routes that end in these calls. Pipelines may share all earlier ones."""
        ends = {call.node for call in calls if call.kind in (Kind.BATCHER, Kind.PREFETCH)}
        ends = ends or {call.node for call in calls}
        routes = [route for route, passed in zip(self._routes, self._calls, strict=True) if ends & passed]
        return list(dict.fromkeys(leg for route in routes for leg in route))

    def _reads(self, leg: Leg, call: LegacyCall) -> bool:
        """Whether the leg takes its examples from the legacy call."""
        return any(call.node in (entry.node, *self._queues(entry)) for entry in _entries(leg))

    def _chosen(self, leg: Leg, legs: list[Leg]) -> list[BranchTaken]:
        """Return the branches in which a function that returns a dataset is called, if it has one call."""
        calls = [
            (later, entry.node)
            for later in legs[legs.index(leg) + 1 :]
            for entry in _entries(later)
            if entry.kind is EntryKind.DATASET_CALL
            and any(self._leads_to(exit_, entry) for exit_ in _exits(leg))
        ]
        if len(calls) != 1:
            return []
        [(later, call)] = calls
        branches = [
            BranchTaken(" ".join(tree.text_of(outer.test).split()), inner in outer.orelse)
            for outer, inner in pairwise(tree.enclosing(call))
            if isinstance(outer, ast.If)
        ]
        return [*self._chosen(later, legs), *branches]

    def _route(self, leg: Leg, seen: set[Leg]) -> Iterator[Leg]:
        """Yield the legs that feed this one, and then itself."""
        if leg not in seen:
            seen.add(leg)
            for feeder in self._feeders[leg]:
                yield from self._route(feeder, seen)
            yield leg

    def _feeds(self, stream: Stream, leg: Leg) -> bool:
        """Whether an exit of the stream leads to an entry of the leg."""
        exits = _exits(stream) if stream is not leg else []
        return any(self._leads_to(exit_, entry) for exit_ in exits for entry in _entries(leg))

    def _leads_to(self, exit_: Exit, entry: Entry) -> bool:
        """Whether the examples that leave at the exit appear at the entry."""
        match exit_.kind, entry.kind:
            case ExitKind.RETURN, EntryKind.DATASET_CALL:
                return tree.scope_of(exit_.node) in self._callees(entry.node)
            case ExitKind.CALL, EntryKind.PARAMETER:
                return entry.node in self._callees(exit_.node)
            case ExitKind.STORE, EntryKind.ATTRIBUTE:
                named = (named for stream in self.cluster.streams for named in stream.named_entries)
                return any(named_entry.entry == entry and named_entry.store == exit_ for named_entry in named)
            case (ExitKind.MERGE, EntryKind.MERGE) | (ExitKind.PART, EntryKind.BATCH):
                return tree.contains(entry.node, exit_.node)
            case ExitKind.CHOICE, EntryKind.BRANCH | EntryKind.MERGE:
                return tree.contains(exit_.statement, entry.node)
            case ExitKind.BATCH, EntryKind.BATCH:
                return exit_.node is entry.node
            case ExitKind.RUNNER, _:
                return any(
                    maker.node in self._queues(entry) for maker in self.cluster.runners[exit_.node].makers
                )
        return False

    def _callees(self, node: ast.AST) -> list[ast.AST]:
        assert isinstance(node, ast.Call)
        return [callee.function for callee in self.context.origins.calls.callees(node)]

    def _queues(self, entry: Entry) -> set[object]:
        """Return the calls that made the queue which the entry reads."""
        origins, node = self.context.origins, entry.node
        if read := self.cluster.queue_reads.get(node):
            return {maker.node for maker in read.makers}
        for helper in self.cluster.record_helpers.values():
            if isinstance(node, ast.Call) and node in helper.reader_arguments:
                return set(origins.of(queue_argument(origins, node, helper)))
        return set()

    def _legacy_calls(self, leg: Leg) -> Iterator[object]:
        for entry in _entries(leg):
            yield from (entry.node, *self._queues(entry))
        for exit_ in _exits(leg):  # A part of a join stands within its batcher.
            yield from (outer for outer in tree.lineage(exit_.node) if outer in self.cluster.calls)
            yield from exit_.towers.twins if exit_.towers else ()


def _without_shared_conditions(steps: list[PrintedStep]) -> tuple[PrintedStep, ...]:
    shared = set.intersection(*(set(step.conditions) for step in steps)) if steps else set()
    return tuple(
        replace(step, conditions=tuple(test for test in step.conditions if test not in shared))
        for step in steps
    )


def _entries(leg: Leg) -> list[Entry]:
    return [leg] if isinstance(leg, Entry) else [named.entry for named in leg.named_entries]


def _exits(leg: Leg) -> list[Exit]:
    return [] if isinstance(leg, Entry) else [exit_ for branch in leg.branches for exit_ in branch.exits]
