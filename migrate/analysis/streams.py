"""Groups exits and entries into streams, and checks that each is one line of examples."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.hazards import (
    class_bodies,
    graph,
    op_names,
    python,
    stale_reads,
    tower_inputs,
    unused_ops,
    zipped_sources,
)
from migrate.analysis.messages.changes import graph_seed_dropped
from migrate.analysis.slicing.consequences import complete_stream, is_built_twice
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.region import precedes
from migrate.analysis.slicing.selection import Selection
from migrate.analysis.slicing.tower_placement import place_towers
from migrate.analysis.tf.reads import key_and_value, queue_argument
from migrate.analysis.tracing import choices, towers
from migrate.analysis.tracing.choices import Group
from migrate.analysis.tracing.replicas import readers_differ, variable_reads
from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.analysis.tracing.stage_inputs import check_arrays
from migrate.model.declined import Declined, Obstacle, all_of
from migrate.model.legacy import Kind, Trait
from migrate.model.pipeline import Entry, EntryKind, Exit, ExitKind, NamedEntry, Stream, TowersKind
from migrate.semantic import invariance, tree
from migrate.semantic.tree import Function

# The first that declines gives the reason.
_HAZARDS = (class_bodies, tower_inputs, graph, python, stale_reads, zipped_sources, unused_ops, op_names)
_SPLIT = "Batch once and split the batch, or give each batcher a reader of its own; then run fix again."
_PLAIN_STATEMENTS = "Make the read and the batcher plain statements of one block, then run fix again."


class Streams:
    """Builds the stream of each group of exits that share entries, and lists them in `found`."""

    def __init__(self, signatures: SignatureChanges) -> None:
        self.signatures, self.flow, self.links = signatures, signatures.flow, signatures.links
        self.found: list[Stream] = []
        # The entries that an `if` makes.
        self._named: dict[Entry, NamedEntry] = {}
        for group in _sharing_entries(signatures.entries):
            first = next(iter(group)).node
            for exit_ in group:
                self.links.tie(exit_.node, first)
            if not self.links.first_declined(self.links.cluster_of(first)):
                with self.links.guarding(first):
                    self._add_group(group)

    def _add_group(self, group: Group) -> None:
        """Add the streams of one group of exits, after dividing it at each `if` that brings in examples."""
        group = towers.mark_towers(self.signatures, group)
        if division := choices.divide_at_if(self.signatures, group):
            self._named |= division.named
            for exit_ in division.exits:
                self.links.tie(exit_.node, next(iter(group)).node)
            for part in _sharing_entries(division.exits):
                self._add_group(part)
            return
        self._check_exits(group)
        self._add([*group], next(iter(group.values())))

    def _check_exits(self, group: Group) -> None:
        """Decline exits that split their examples, have different entries, or stand where no dataset can."""
        exits = [*group]
        for one, other in towers.coexisting_pairs(exits):
            if group[one] != group[other] or not towers.may_fork(self.signatures, exits):
                line = tree.line_of(one.node)
                reason = f"these examples also go to line {line}, and the two split them by timing"
                raise Declined(other.node, reason, _SPLIT)
        for exit_ in exits:
            if group[exit_] != group[exits[0]]:
                reason = "the branches combine different readers"
                raise Declined(exit_.node, reason, _PLAIN_STATEMENTS, Obstacle.BRANCHES_DIFFER)
            if not exit_.names and not (exit_.towers and tree.loops_around(exit_.node)):
                _check_placement(exit_.node, _choice_of(exit_, exits))
            if exit_.kind is ExitKind.RETURN and not group[exit_]:
                reason = "the function has to return a dataset, but this `return` has no examples of its own"
                raise Declined(exit_.node, reason, "Split the function in two, then run fix again.")

    def _add(self, exits: list[Exit], entries: set[Entry]) -> None:
        """Slice the code between the entries and the exits, check its hazards, and add the stream."""
        if not entries:
            self.found.append(check_arrays(self.flow, exits[0]))
            return
        ordered = sorted(entries, key=lambda entry: tree.start(entry.node))
        named_entries = [self._named.get(entry) or self._named_entry(entry, exits[0]) for entry in ordered]
        for named_entry in named_entries:
            for exit_ in exits:
                _check_path(named_entry, exit_)
        mapped = Selection(self.signatures, named_entries, exits).mapped_code()
        mapped.stream = replace(mapped.stream, forks=any(towers.coexisting_pairs(exits)))
        if any(stale_reads.conflicts(mapped)) or any(python.crossed_blocks(mapped)):
            mapped.stream = replace(mapped.stream, mapped_after=_early_place(mapped))
        if declined := all_of(_hazards(mapped)):
            raise declined
        stream = place_towers(complete_stream(mapped))
        _check_is_built_once(stream)
        changes = (*stream.changes, *unused_ops.changes(mapped), *op_names.changes(mapped))
        if mapped.draws_under_graph_seed and (draw := graph.repeated_draw(mapped)):
            stream = replace(stream, drops_graph_seed=True, draw_under_graph_seed=None)
            changes += (graph_seed_dropped(draw),)
        self.found.append(replace(stream, needs_initializer=graph.needs_initializer(mapped), changes=changes))

    def _named_entry(self, entry: Entry, exit_: Exit) -> NamedEntry:
        """Return the entry with the variables that its examples arrive in."""
        if isinstance(entry.node, Function):
            return self._named_parameters(entry, entry.node)
        if entry.kind is EntryKind.ATTRIBUTE:
            return self._named_attributes(entry)
        assert isinstance(entry.node, ast.Call)
        named = self._named_call(entry, entry.node, exit_)
        return replace(named, shared_queue=self._shared_queue(named))

    def _named_parameters(self, entry: Entry, function: Function) -> NamedEntry:
        """Return the named entry for examples that arrive in a function's parameters."""
        if (over := self.signatures.loop_over(function)) and over.loop:
            return NamedEntry(entry, None, target=over.clause.target)
        parameters = sorted(self.signatures.parameters[function], key=tree.start)
        return NamedEntry(entry, None, names=tuple(parameter.arg for parameter in parameters))

    def _named_attributes(self, entry: Entry) -> NamedEntry:
        """Return the named entry for examples that arrive in an object's attributes."""
        function, reads = self.signatures.attribute_reads[entry]
        stores = [exit_ for exit_ in self.signatures.entries if exit_.kind is ExitKind.STORE]
        [store] = [exit_ for exit_ in stores if tree.scope_of(exit_.node) is function]
        return NamedEntry(
            entry, None, names=store.names, store=store, reads=tuple(sorted(reads, key=tree.start))
        )

    def _named_call(self, entry: Entry, call: ast.Call, exit_: Exit) -> NamedEntry:
        """Return the named entry for examples that a read, a source or a helper returns."""
        replicas = exit_.replicas
        in_loop = replicas if replicas and replicas.loop and tree.contains(replicas.loop, call) else None
        if not exit_.has_towers(TowersKind.LOOP) or not tree.loops_around(call):
            _check_placement(call, in_loop.loop if in_loop else None)
        statement, queue_read = tree.statement_of(call), self.flow.inventory.queue_reads.get(call)
        if entry.kind is EntryKind.RECORD:
            helper = self.signatures.record_helpers[self.flow.functions(call)[0]]
            return NamedEntry(
                entry, statement, queue_argument(self.flow.origins, call, helper), replicas=in_loop
            )
        source = self.flow.inventory.calls.get(call)
        if (queue_read and queue_read.readers and not queue_read.uses_key) or (
            source and source.has(Trait.READS_FILES)
        ):
            pair, outer = key_and_value(call), tree.parent(call)
            if isinstance(outer, ast.Subscript):
                return NamedEntry(entry, statement, outer, tree.assigned_to(outer), replicas=in_loop)
            return NamedEntry(entry, statement, call, pair[1] if pair else None, replicas=in_loop)
        return NamedEntry(entry, statement, call, _as_names(tree.assigned_to(call)), replicas=in_loop)

    def _shared_queue(self, named_entry: NamedEntry) -> ast.expr | None:
        """Return the queue that all iterations of a join's loop read at the entry, or None."""
        node, replicas, inventory = named_entry.entry.node, named_entry.replicas, self.flow.inventory
        if (
            not replicas
            or not (loop := replicas.loop)
            or not isinstance(node, ast.Call)
            or named_entry.entry.kind is EntryKind.SOURCE
        ):
            return None
        queue = inventory.shared_queue(loop, node)
        is_outside_map = queue and named_entry.entry.kind is not EntryKind.RECORD
        for read in variable_reads(replicas) if is_outside_map else ():
            if tree.contains(node, read):
                raise readers_differ(read)
        return queue


def _hazards(mapped: MappedCode) -> Iterator[Declined]:
    """Yield the refusal of each hazard that the mapped code has."""
    for hazard in _HAZARDS:
        try:
            hazard.check(mapped)
        except Declined as declined:
            yield declined


def _as_names(target: ast.expr | None) -> ast.expr | None:
    """Return the target, or None for a subscript, which fills a container and does not just name examples."""
    return None if isinstance(target, ast.Subscript) else target


def _check_is_built_once(stream: Stream) -> None:
    """Decline a stream that starts in a branch and has to be built again outside its map.

    In a branch, the dataset from before the map is gone by the time that it would be needed again.
    """
    for named in stream.named_entries:
        if named.entry.kind is EntryKind.BRANCH and stream.rebuilt_for:
            reason = f"this branch adds to the examples from above it, and also builds {stream.rebuilt_for}"
            raise Declined(named.entry.node, reason, "Build those below the `if`, then run fix again.")


def _early_place(mapped: MappedCode) -> ast.stmt | None:
    """Return the statement after which the map can run in the old order, or None.

    That is possible only if the batcher or runner does no more than list the map's results.
    """
    stream, region = mapped.stream, mapped.region
    if stream.shared_body or len(region.exits) > 1 or is_built_twice(mapped) or region.exits[0].towers:
        return None
    [exit_], after = region.exits, stream.branches[0].body.after
    is_one_op = exit_.kind is ExitKind.RUNNER and exit_.replicas and not exit_.replicas.loop
    is_plain = is_one_op or (exit_.kind is ExitKind.BATCH and not exit_.replicas)
    if not after or not is_plain or not precedes(after, exit_):
        return None
    parts = [part for value in exit_.values for part in ast.walk(value) if isinstance(part, ast.expr)]
    is_listing = all(
        isinstance(part, ast.Name | ast.List | ast.Tuple | ast.Dict | ast.Constant) for part in parts
    )
    is_last = all(tree.start(named.entry.node) < tree.end(after) for named in stream.named_entries)
    inventory = mapped.signatures.flow.inventory
    stages = (
        inventory.made_by(exit_.node.args[0], Kind.QUEUE)
        if is_one_op and isinstance(exit_.node, ast.Call) and exit_.node.args
        else ()
    )
    stages = stages or tuple(call for call in inventory.calls.values() if call.node is exit_.node)
    has_shapes = not stages or any(stage.get("shapes") for stage in stages)
    return (
        after
        if is_listing and is_last and not has_shapes and region.needs(exit_) <= mapped.bindings
        else None
    )


def _sharing_entries(entries: Group) -> list[Group]:
    """Partition the exits into groups that are connected by common entries."""
    groups: list[list[Exit]] = []
    for exit_ in sorted(entries, key=lambda exit_: tree.order(exit_.node)):
        touching = [group for group in groups if any(entries[other] & entries[exit_] for other in group)]
        groups = [group for group in groups if group not in touching]
        groups.append([*(member for group in touching for member in group), exit_])
    return [{exit_: entries[exit_] for exit_ in group} for group in groups]


def _choice_of(exit_: Exit, exits: list[Exit]) -> ast.IfExp | None:
    """Return the conditional expression whose arms are the two exits, or None.

    An example is `shuffle_batch(...) if training else batch(...)`.
    """
    choice = tree.parent(exit_.node)
    is_choice = isinstance(choice, ast.IfExp) and [choice.body, choice.orelse] == [
        other.node for other in exits
    ]
    return choice if is_choice and isinstance(choice, ast.IfExp) and exit_.kind is ExitKind.BATCH else None


def _check_placement(node: ast.expr | ast.stmt, loop: ast.AST | None = None) -> None:
    """Decline unless the node runs whenever its statement does, since new statements go above that."""
    statement = tree.statement_of(node)
    if node is not statement and (not tree.runs_with_statement(node, loop) or hasattr(statement, "body")):
        reason = f"{tree.brief(node)} stands in a lambda, a comprehension, a condition or a header"
        raise Declined(node, reason, _PLAIN_STATEMENTS)


def _check_path(named_entry: NamedEntry, exit_: Exit) -> None:
    """Decline unless each run of the exit follows a run of the entry of its own."""
    start = named_entry.statement
    if named_entry.entry.kind is EntryKind.BRANCH:
        start = tree.statement_of(tree.parent(named_entry.entry.node))
    for loop in tree.loops_around(exit_.node):
        made_here = tree.contains(loop, start) if start else _made_in(loop, named_entry)
        if not made_here and not (exit_.towers and tree.contains(exit_.towers.home, loop)):
            reason = "each turn of the loop batches the same examples, and the batchers split them by timing"
            raise Declined(exit_.node, reason, "Build the batcher once, above the loop, then run fix again.")
    if named_entry.statement and start and start is not exit_.statement and not precedes(start, exit_):
        raise Declined(
            start, "this read is in a loop or `try` that does not hold its batcher", _PLAIN_STATEMENTS
        )
    if exit_.replicas and exit_.replicas.pick and not named_entry.replicas:
        raise Declined(exit_.node, "only one of several copies of the example is batched", _PLAIN_STATEMENTS)


def _made_in(loop: ast.AST, named_entry: NamedEntry) -> bool:
    """Whether the object whose attributes the entry reads is assigned inside the loop."""
    owners = [read.value for read in named_entry.reads if isinstance(read.value, ast.Name)]
    return any(invariance.is_assigned_in(loop, owner) for owner in owners)
