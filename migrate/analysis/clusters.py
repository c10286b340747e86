"""Runs the analysis, and gathers its results for each group of pipelines that share code."""

import ast
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from migrate.analysis import program_checks
from migrate.analysis.shared_code import with_shared_code_kept
from migrate.analysis.streams import Streams
from migrate.analysis.tf.reads import queue_argument
from migrate.analysis.tracing import other_uses, queues, runners, sharing, slim_readers, stage_inputs, towers
from migrate.analysis.tracing.examples import ExampleFlow
from migrate.analysis.tracing.inventory import QUEUES, Inventory
from migrate.analysis.tracing.links import Links
from migrate.analysis.tracing.python_feeding import feeders
from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.analysis.vectorize.eligibility import vectorized
from migrate.model.declined import Declined, internal_error
from migrate.model.findings import Change, Line
from migrate.model.legacy import Kind, Trait
from migrate.model.pipeline import Cluster, Entry, EntryKind, ExitKind, Feeder, Pipeline, Runner, Stream
from migrate.semantic import tree
from migrate.semantic.origins import Origins

K = TypeVar("K", bound=ast.AST)
V = TypeVar("V")
# For a legacy call, itself and all that feeds it.
Upstream = dict[ast.expr, set[ast.AST]]


def analyse(origins: Origins, paths: Iterable[Path], left_out: Collection[Line] = ()) -> list[Cluster]:
    """Find the queue pipelines in the files, and return them in clusters, each convertible or declined.

    The batchers on the lines `left_out` count as code that takes batches, like a model.
    """
    analysis = _Analysis(origins, paths, left_out)
    clusters = [_completed(origins, cluster, analysis.streams) for cluster in analysis.clusters()]
    return with_shared_code_kept(origins, clusters)


def _completed(origins: Origins, cluster: Cluster, streams: list[Stream]) -> Cluster:
    """Return the cluster checked against the program around it, and with the streams that can batch first."""
    if cluster.declined:
        return cluster
    try:
        program_checks.check(origins, cluster)
        reseeded = frozenset(program_checks.streams_to_reseed(origins, cluster, streams))
        changes = (*cluster.changes, *program_checks.changes(origins, cluster))
        return replace(cluster, vectorized=vectorized(origins, cluster), changes=changes, reseeded=reseeded)
    except Declined as declined:
        return replace(cluster, declined=declined)
    except Exception as error:
        return replace(cluster, declined=internal_error(cluster.pipelines[0].node, error))


class _Analysis:
    """Runs the steps of the analysis on some files, and holds their results for all clusters."""

    def __init__(self, origins: Origins, paths: Iterable[Path], left_out: Collection[Line]) -> None:
        self.origins, self.links = origins, Links()
        self.inventory = Inventory(origins, self.links, paths, left_out)
        self.runners: dict[ast.AST, Runner] = {}
        self.feeders: dict[ast.AST, Feeder] = {}
        self.capturing: set[ast.AST] = set()
        self.in_place: dict[ast.AST, list[ast.expr]] = {}
        self.iterated: set[ast.AST] = set()
        self.changes: dict[ast.AST, list[Change]] = {}
        self._check_queues()
        self.signatures = SignatureChanges(ExampleFlow(self.inventory), list(self.runners.values()))
        self._link()
        self.signatures.check_signatures()
        self._check_sharing()
        self.streams = Streams(self.signatures).found

    def _check_queues(self) -> None:
        """Find what fills each hand-made queue, and check the uses and arguments of all legacy calls."""
        for call in self.inventory.of_kind(Kind.READER, *QUEUES):
            with self.links.guarding(call.node):
                allowed: set[ast.expr] = set()
                if call.kind is Kind.QUEUE and not runners.has_runner(self.inventory, call):
                    other_uses.check_is_input(self.inventory, call)
                    self.feeders[call.node], allowed = feeders.feeder_of(self.inventory, call)
                    self.links.tie(call.node, self.feeders[call.node].body)
                elif call.kind is Kind.QUEUE:
                    runner, allowed = runners.runner_of(self.inventory, call)
                    self.runners[runner.call] = runner
                    self.links.feeds(runner.call, call.node)
                queues.check_uses(self.inventory, call, allowed)
        for call in self.inventory.of_kind(*Kind):
            with self.links.guarding(call.node):
                if call.node not in self.links.declined and stage_inputs.check_arguments(self.origins, call):
                    self.in_place[call.node] = stage_inputs.variables_in_place(self.origins, call)
                    if not self.in_place[call.node]:
                        self.capturing.add(call.node)

    def _link(self) -> None:
        """Link reads, file lists and slim's readers to the legacy calls that they belong with."""
        inventory, helpers = self.inventory, self.signatures.record_helpers.values()
        kept = [queue_argument(self.origins, call, helper) for helper in helpers for call in helper.kept]
        ignored: set[ast.AST] = {maker.node for queue in kept for maker in inventory.made_by(queue, *QUEUES)}
        for queue_read in inventory.queue_reads.values():
            with self.links.guarding(queue_read.call):
                is_uncalled = any(h.inner is queue_read.call and not h.reader_arguments for h in helpers)
                queues.link_queue_read(inventory, queue_read, ignored, is_uncalled)
                if queue_read.count:
                    stage_inputs.check_is_not_fed(self.origins, queue_read.count)
                    if stage_inputs.check_value(self.origins, queue_read.count, is_data=False):
                        self.capturing.add(queue_read.call)
        for call in inventory.of_kind(Kind.PRODUCER, Kind.SOURCE):
            for files in inventory.made_by(call.first, Kind.FILES) if call.arguments else ():
                self.links.feeds(files.node, call.node)
        for call in inventory.of_kind(Kind.FILES):
            with self.links.guarding(call.node):
                queues.check_file_list(inventory, call)
        for call in (
            source
            for source in inventory.of_kind(Kind.SOURCE)
            if source.get("dataset") or source.get("reader_class")
        ):
            with self.links.guarding(call.node):
                if call.has(Trait.PROVIDES):
                    slim_readers.link_and_check_provider(inventory, call)
                elif call.has(Trait.READS_FILES):
                    slim_readers.link_parallel_read(inventory, call)

    def _check_sharing(self) -> None:
        """Decline queues and readers with several consumers, unless one iterator can serve those."""
        replica_loops: set[ast.AST] = {
            exit_.replicas.loop for exit_ in self.signatures.entries if exit_.replicas and exit_.replicas.loop
        }
        entries = self.signatures.entries
        replica_loops |= {
            loop for exit_ in entries if (loop := towers.loop_of(self.signatures, exit_, entries[exit_]))
        }
        for call in self.inventory.of_kind(Kind.READER, *QUEUES):
            with self.links.guarding(call.node):
                if sharing.needs_one_iterator(self.signatures, call):
                    self.iterated.add(call.node)
                    continue
                self.changes[call.node] = [*sharing.check(self.signatures, call, replica_loops)]

    def clusters(self) -> Iterator[Cluster]:
        """Yield a cluster for each group of linked nodes that holds a pipeline."""
        seen: set[ast.AST] = set()
        for node in sorted([*self.inventory.calls, *self.inventory.values], key=tree.order):
            if node not in seen:
                nodes = self.links.cluster_of(node)
                seen |= nodes
                if (cluster := self._cluster(nodes)).pipelines:
                    yield cluster

    def _cluster(self, nodes: set[ast.AST]) -> Cluster:
        """Gather the results for one group of linked nodes."""

        def in_cluster(found: Mapping[K, V]) -> dict[K, V]:
            """Return the items whose keys belong to this cluster, in source order."""
            return {key: found[key] for key in sorted(found.keys() & nodes, key=tree.order)}

        signatures = self.signatures
        streams = [stream for stream in self.streams if stream.branches[0].exits[0].node in nodes]
        needs_initializer = bool(self.capturing & nodes) or any(
            stream.needs_initializer for stream in streams
        )
        return Cluster(
            pipelines=tuple(self._pipelines(nodes)),
            declined=self.links.first_declined(nodes),
            calls=in_cluster(self.inventory.calls),
            queue_reads=in_cluster(self.inventory.queue_reads),
            runners=in_cluster(self.runners),
            record_helpers=in_cluster(signatures.record_helpers),
            returns_dataset=in_cluster(signatures.returns_dataset),
            dataset_parameters={
                function: tuple(sorted(parameters, key=tree.start))
                for function, parameters in in_cluster(signatures.parameters).items()
            },
            stored={function: self._stores[function] for function in in_cluster(signatures.stored)},
            streams=tuple(streams),
            fetched=tuple(entry for found in in_cluster(self._fetched).values() for entry in found),
            reader_classes=tuple(in_cluster(self.inventory.values).items()),
            needs_initializer=needs_initializer,
            initial_values=tuple(column for found in in_cluster(self.in_place).values() for column in found),
            feeders=tuple(in_cluster(self.feeders).values()),
            iterated=frozenset(self.iterated & nodes),
            changes=tuple(change for found in in_cluster(self.changes).values() for change in found),
        )

    @cached_property
    def _stores(self) -> dict[ast.AST, tuple[str, ...]]:
        """Return the attributes in which each method stores examples."""
        exits = [exit_ for exit_ in self.signatures.entries if exit_.kind is ExitKind.STORE]
        return {tree.scope_of(exit_.node): exit_.names for exit_ in exits}

    @cached_property
    def _fetched(self) -> dict[ast.AST, list[Entry]]:
        """Return the entries that feed no stage, and so become a `get_next()` in place, by their nodes."""
        signatures, inventory = self.signatures, self.inventory
        helpers = signatures.record_helpers.values()
        entries = [Entry(EntryKind.READ, queue_read.call) for queue_read in inventory.queue_reads.values()]
        entries += [Entry(EntryKind.SOURCE, call.node) for call in inventory.of_kind(Kind.SOURCE)]
        entries += [
            Entry(EntryKind.RECORD, call)
            for helper in helpers
            for call in helper.reader_arguments
            if call not in helper.kept
        ]
        entries += [
            Entry(EntryKind.DATASET_CALL, call)
            for function in signatures.returns_dataset
            for call in self.origins.calls.call_sites(function)
        ]
        used = {entry.node for found in signatures.entries.values() for entry in found} | {
            helper.inner for helper in helpers
        }
        found: dict[ast.AST, list[Entry]] = {}
        for entry in dict.fromkeys(entries):
            if entry.node not in used:
                found.setdefault(entry.node, []).append(entry)
        return found

    def _pipelines(self, nodes: set[ast.AST]) -> Iterator[Pipeline]:
        """Yield a pipeline for each last stage. Batchers in the branches of one `if` count once."""
        calls = [call for node, call in self.inventory.calls.items() if node in nodes]
        names: dict[ast.expr, str] = {call.node: call.name for call in calls}
        names |= {node: name for node, name in self.inventory.values.items() if node in nodes}
        if all(call.kind is Kind.FILES for call in calls) and not nodes & set(self.links.declined):
            return
        upstream = {node: self.links.upstream_of(node) for node in names}
        reported = _last_stages(upstream, {call.node: call.kind for call in calls})
        unclaimed = set(names).difference(*reported.values())
        for node, found in reported.items():
            members = sorted((member for member in names if member in found | unclaimed), key=tree.order)
            yield Pipeline(node, tuple((member, names[member]) for member in members))


def _last_stages(upstream: Upstream, kinds: Mapping[ast.expr, Kind]) -> Upstream:
    """Return the calls at which pipelines are reported, each with all that feeds it or its alternatives."""
    fed_on = {feeder for node, found in upstream.items() for feeder in found if feeder is not node}
    last = [node for node in upstream if node not in fed_on]
    batchers = [node for node in last if kinds.get(node) in (Kind.BATCHER, Kind.PREFETCH)]
    queued = [node for node in last if kinds.get(node) not in (None, Kind.READER, Kind.FILES)]

    def are_twins(one: ast.expr, other: ast.expr) -> bool:
        return tree.exclusive(one, other) and (not batchers or bool(upstream[one] & upstream[other]))

    reported: Upstream = {}
    for node in sorted(batchers or queued or (last or [*upstream])[:1], key=tree.order):
        twin = next((other for other in reported if are_twins(other, node)), node)
        reported.setdefault(twin, set()).update(upstream[node])
    return reported
