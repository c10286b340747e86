"""Groups exits and entries into streams, and checks that each is one line of examples."""

import ast
from dataclasses import replace
from itertools import combinations

from migrate.analysis.facts.reads import key_and_value, queue_argument
from migrate.analysis.hazards import (
    class_bodies,
    graph,
    op_names,
    python,
    stale_reads,
    unused_ops,
    zipped_sources,
)
from migrate.analysis.slicing.consequences import completed, is_built_twice
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.region import precedes
from migrate.analysis.slicing.selection import Selection
from migrate.analysis.tracing.contracts import Contracts
from migrate.analysis.tracing.inventory import QUEUES
from migrate.analysis.tracing.replicas import readers_differ, shares_queue, variable_reads
from migrate.analysis.tracing.stage_inputs import check_arrays
from migrate.model.declined import Declined
from migrate.model.legacy import Trait
from migrate.model.pipeline import Entry, EntryKind, Exit, ExitKind, NamedEntry, Replicas, Stream
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import Function

# The first that declines gives the reason.
_HAZARDS = (class_bodies, graph, python, stale_reads, zipped_sources, unused_ops, op_names)
_SPLIT = "Batch once and split the batch, or give each batcher a reader of its own; then run fix again."
_PLAIN_STATEMENTS = "Make the read and the batcher plain statements of one block, then run fix again."


class Streams:
    def __init__(self, contracts: Contracts) -> None:
        self.contracts, self.flow, self.links = contracts, contracts.flow, contracts.links
        self.found: list[Stream] = []
        for exits in _sharing_entries(contracts.entries):
            for each in exits:
                self.links.tie(each.node, exits[0].node)
            if not self.links.first_declined(self.links.cluster_of(exits[0].node)):
                with self.links.guarding(exits[0].node):
                    self._check_exits(exits)
                    self._add(exits, contracts.entries[exits[0]])

    def _check_exits(self, exits: list[Exit]) -> None:
        for one, other in combinations(exits, 2):
            if not tree.exclusive(one.node, other.node):
                reason = f"these examples also go to line {one.node.lineno}, and the two split them by timing"
                raise Declined(other.node, reason, _SPLIT)
            if self.contracts.entries[one] != self.contracts.entries[other]:
                raise Declined(other.node, "the branches combine different readers", _PLAIN_STATEMENTS)
        for each in exits:
            _check_placement(each.node, _choice_of(each, exits))
            if each.kind is ExitKind.RETURN and not self.contracts.entries[each]:
                reason = "the function has to return a dataset, but this `return` has no examples of its own"
                raise Declined(each.node, reason, "Split the function in two, then run fix again.")

    def _add(self, exits: list[Exit], entries: set[Entry]) -> None:
        if not entries:
            self.found.append(check_arrays(self.flow, exits[0]))
            return
        replicas = exits[0].replicas
        branching: dict[ast.If, set[Entry]] = {}
        named_entries = []
        for entry in sorted(entries, key=lambda each: tree.start(each.node)):
            around = (
                [] if entry.kind in (EntryKind.PARAMETER, EntryKind.ATTRIBUTE) else tree.enclosing(entry.node)
            )
            apart = [each for each in around if isinstance(each, ast.If) and not _inside(exits[0], each)]
            if apart:
                branching.setdefault(apart[0], set()).add(entry)
            else:
                named_entry = self._named_entry(entry, replicas)
                named_entries.append(replace(named_entry, shared_queue=self._shared_queue(named_entry)))
        named_entries += [self._merge(statement, inner, exits[0]) for statement, inner in branching.items()]
        for named_entry in named_entries:
            for each in exits:
                _check_path(named_entry, each)
        mapped = Selection(self.contracts, named_entries, exits).mapped_code()
        if any(stale_reads.clashes(mapped)) or any(python.crossed_blocks(mapped)):
            mapped.stream = replace(mapped.stream, mapped_after=_early_place(mapped))
        for hazard in _HAZARDS:
            hazard.check(mapped)
        stream = completed(mapped)
        changes = (*stream.changes, *unused_ops.changes(mapped), *op_names.changes(mapped))
        self.found.append(replace(stream, needs_initializer=graph.needs_initializer(mapped), changes=changes))

    def _named_entry(self, entry: Entry, replicas: Replicas | None) -> NamedEntry:
        if isinstance(entry.node, Function):
            return self._named_parameters(entry, entry.node)
        if entry.kind is EntryKind.ATTRIBUTE:
            return self._named_attributes(entry)
        assert isinstance(entry.node, ast.Call)
        return self._named_call(entry, entry.node, replicas)

    def _named_parameters(self, entry: Entry, function: Function) -> NamedEntry:
        if (over := self.contracts.loop_over(function)) and over.loop:
            return NamedEntry(entry, None, target=over.clause.target)
        parameters = sorted(self.contracts.parameters[function], key=tree.start)
        return NamedEntry(entry, None, names=tuple(each.arg for each in parameters))

    def _named_attributes(self, entry: Entry) -> NamedEntry:
        function, reads = self.contracts.attribute_reads[entry]
        stores = [each for each in self.contracts.entries if each.kind is ExitKind.STORE]
        [store] = [each for each in stores if tree.scope_of(each.node) is function]
        return NamedEntry(
            entry, None, names=store.names, store=store, reads=tuple(sorted(reads, key=tree.start))
        )

    def _named_call(self, entry: Entry, call: ast.Call, replicas: Replicas | None) -> NamedEntry:
        in_loop = replicas if replicas and replicas.loop and tree.contains(replicas.loop, call) else None
        _check_placement(call, in_loop.loop if in_loop else None)
        statement, queue_read = tree.statement_of(call), self.flow.inventory.queue_reads.get(call)
        if entry.kind is EntryKind.RECORD:
            helper = self.contracts.record_helpers[self.flow.functions(call)[0]]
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
        return NamedEntry(entry, statement, call, tree.assigned_to(call), replicas=in_loop)

    def _shared_queue(self, named_entry: NamedEntry) -> ast.expr | None:
        node, replicas, inventory = named_entry.entry.node, named_entry.replicas, self.flow.inventory
        if (
            not replicas
            or not (loop := replicas.loop)
            or not isinstance(node, ast.Call)
            or named_entry.entry.kind is EntryKind.SOURCE
        ):
            return None
        given = [inventory.queue_reads[node].queue] if node in inventory.queue_reads else every_argument(node)
        queue = next(
            (each for each in given if inventory.made_by(each, *QUEUES) and shares_queue(loop, each)),
            None,
        )
        is_outside_map = queue and named_entry.entry.kind is not EntryKind.RECORD
        for read in variable_reads(replicas) if is_outside_map else ():
            if tree.contains(node, read):
                raise readers_differ(read)
        return queue

    def _merge(self, statement: ast.If, entries: set[Entry], exit_: Exit) -> NamedEntry:
        """Each branch ends its own stream, and the `if` as a whole starts the next."""
        bindings = sorted(
            scopes.scope_at(statement).made_in(statement), key=lambda each: tree.start(each.node)
        )
        carrying = [each for each in bindings if self.flow.carries(each)]
        names = tuple(dict.fromkeys(each.name for each in carrying if self._is_used_after(each, statement)))
        for block in tree.branches_of(statement):
            inner = {entry for entry in entries if tree.within(entry.node, block)}
            if tree.jumps(block) and not inner:
                continue
            own = [each for each in carrying if tree.within(each.node, block)]
            closing = _closing_exit(block, own, names)
            if not self._reads_own_sources(closing, inner, own):
                reason = (
                    "the branches of this `if` do not each read the same variables from a source of their own"
                )
                raise Declined(
                    statement.test, reason, "Choose only the file names in the `if`, then run fix again."
                )
            self.links.tie(closing.node, exit_.node)
            self._add([closing], inner)
        if _may_keep_earlier_values(statement, names):
            raise Declined(statement.test, "the examples are read only if this holds", _PLAIN_STATEMENTS)
        return NamedEntry(Entry(EntryKind.MERGE, statement), statement, names=names)

    def _reads_own_sources(self, closing: Exit, inner: set[Entry], own: list[scopes.Binding]) -> bool:
        """Whether a branch assigns all the merged variables, from the entries in it and from no others."""
        assigned = {each.name for each in own if each.kind is BindingKind.ASSIGNED}
        if not inner or not assigned.issuperset(closing.names):
            return False
        return {self.contracts.entry_for(root) for root in self.flow.of_exit(closing)} == inner

    def _is_used_after(self, binding: scopes.Binding, statement: ast.If) -> bool:
        inside = all(tree.contains(statement, use) for use in scopes.uses_of(binding))
        return not inside or any(destinations.foreign_reads(self.flow.origins, binding))


def _early_place(mapped: MappedCode) -> ast.stmt | None:
    """The statement after which the map can run in the old order, if the batcher only lists its results."""
    stream, region = mapped.stream, mapped.region
    if stream.shared_body or len(region.exits) > 1 or is_built_twice(mapped):
        return None
    [exit_], after = region.exits, stream.branches[0].body.after
    if not after or exit_.kind is not ExitKind.BATCH or exit_.replicas or not precedes(after, exit_):
        return None
    parts = [each for value in exit_.values for each in ast.walk(value) if isinstance(each, ast.expr)]
    is_listing = all(isinstance(e, ast.Name | ast.List | ast.Tuple | ast.Dict | ast.Constant) for e in parts)
    is_last = all(tree.start(each.entry.node) < tree.end(after) for each in stream.named_entries)
    has_shapes = mapped.contracts.flow.inventory.calls[exit_.node].get("shapes")
    return (
        after
        if is_listing and is_last and not has_shapes and region.needs(exit_) <= mapped.bindings
        else None
    )


def _closing_exit(branch: list[ast.stmt], own: list[scopes.Binding], names: tuple[str, ...]) -> Exit:
    """It follows the branch's last statement that binds examples."""
    binders = [each for each in branch if any(tree.contains(each, binding.node) for binding in own)]
    last = (binders or branch)[-1]
    return Exit(ExitKind.MERGE, last, last, names=names)


def _may_keep_earlier_values(statement: ast.If, names: tuple[str, ...]) -> bool:
    before = [each for name in names for each in scopes.visible(name, statement)]
    if all(each.kind is BindingKind.OUTSIDE for each in before):
        return False
    after = [each for name in names for each in scopes.bindings_after(name, statement)]
    return not all(tree.contains(statement, each.node) for each in after)


def _inside(exit_: Exit, statement: ast.stmt) -> bool:
    return tree.contains(statement, exit_.statement) and statement is not exit_.statement


def _sharing_entries(entries: dict[Exit, set[Entry]]) -> list[list[Exit]]:
    groups: list[list[Exit]] = []
    for exit_ in sorted(entries, key=lambda each: tree.order(each.node)):
        touching = [group for group in groups if any(entries[each] & entries[exit_] for each in group)]
        groups = [group for group in groups if group not in touching]
        groups.append([*(each for group in touching for each in group), exit_])
    return groups


def _choice_of(exit_: Exit, exits: list[Exit]) -> ast.IfExp | None:
    """`shuffle_batch(...) if training else batch(...)`"""
    choice = tree.parent(exit_.node)
    is_choice = isinstance(choice, ast.IfExp) and [choice.body, choice.orelse] == [
        each.node for each in exits
    ]
    return choice if is_choice and isinstance(choice, ast.IfExp) and exit_.kind is ExitKind.BATCH else None


def _check_placement(node: ast.expr | ast.stmt, loop: ast.AST | None = None) -> None:
    """New statements go above the node's own, so the node must run whenever that does."""
    statement = tree.statement_of(node)
    if node is not statement and (not tree.runs_with_statement(node, loop) or hasattr(statement, "body")):
        reason = f"{tree.brief(node)} stands in a lambda, a comprehension, a condition or a header"
        raise Declined(node, reason, _PLAIN_STATEMENTS)


def _check_path(named_entry: NamedEntry, exit_: Exit) -> None:
    start = named_entry.statement
    for loop in tree.loops_around(exit_.node):
        made_here = tree.contains(loop, start) if start else _made_in(loop, named_entry)
        if not made_here:
            reason = "each turn of the loop batches the same examples, and the batchers split them by timing"
            raise Declined(exit_.node, reason, "Build the batcher once, above the loop, then run fix again.")
    if start and start is not exit_.statement and not precedes(start, exit_):
        raise Declined(
            start, "this read is in a loop or `try` that does not hold its batcher", _PLAIN_STATEMENTS
        )
    if exit_.replicas and exit_.replicas.pick and not named_entry.replicas:
        raise Declined(exit_.node, "only one of several copies of the example is batched", _PLAIN_STATEMENTS)


def _made_in(loop: ast.AST, named_entry: NamedEntry) -> bool:
    owners = [each.value for each in named_entry.reads if isinstance(each.value, ast.Name)]
    return any(tree.contains(loop, binding.node) for each in owners for binding in scopes.bindings_of(each))
