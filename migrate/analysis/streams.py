"""Groups exits and entries into streams, and checks that each is one line of examples."""

import ast
from dataclasses import replace
from itertools import combinations

from migrate.analysis.facts.reads import key_and_value, queue_argument
from migrate.analysis.hazards import class_bodies, graph, python, stale_reads, zipped_sources
from migrate.analysis.slicing.consequences import completed
from migrate.analysis.slicing.region import precedes
from migrate.analysis.slicing.selection import Moves
from migrate.analysis.tracing.contracts import Demands
from migrate.analysis.tracing.inventory import QUEUES
from migrate.analysis.tracing.replicas import readers_differ, shares_queue, variable_reads
from migrate.analysis.tracing.stage_inputs import check_arrays
from migrate.model.declined import Declined
from migrate.model.pipeline import Entry, Exit, Fan, In, Inlet, Out, Stream
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.scopes import How
from migrate.semantic.tree import Function

# The first that declines gives the reason.
_HAZARDS = (class_bodies, graph, python, stale_reads, zipped_sources)
_SPLIT = "Batch once and split the batch, or give each batcher a reader of its own; then run fix again."
_PLAIN_STATEMENTS = "Make the read and the batcher plain statements of one block, then run fix again."


class Streams:
    def __init__(self, demands: Demands) -> None:
        self.demands, self.flow, self.links = demands, demands.flow, demands.links
        self.found: list[Stream] = []
        for exits in _sharing_entries(demands.entries):
            for each in exits:
                self.links.tie(each.node, exits[0].node)
            if not self.links.first_declined(self.links.cluster_of(exits[0].node)):
                with self.links.guarding(exits[0].node):
                    self._check_exits(exits)
                    self._add(exits, demands.entries[exits[0]])

    def _check_exits(self, exits: list[Exit]) -> None:
        for one, other in combinations(exits, 2):
            if not tree.exclusive(one.node, other.node):
                reason = f"these examples also go to line {one.node.lineno}, and the two split them by timing"
                raise Declined(other.node, reason, _SPLIT)
            if self.demands.entries[one] != self.demands.entries[other]:
                raise Declined(other.node, "the branches combine different readers", _PLAIN_STATEMENTS)
        for each in exits:
            _check_placement(each.node, _choice_of(each, exits))
            if each.way is Out.RETURN and not self.demands.entries[each]:
                reason = "the function has to return a dataset, but this `return` has no examples of its own"
                raise Declined(each.node, reason, "Split the function in two, then run fix again.")

    def _add(self, exits: list[Exit], entries: set[Entry]) -> None:
        if not entries:
            self.found.append(check_arrays(self.flow, exits[0]))
            return
        fan = exits[0].fan
        branching: dict[ast.If, set[Entry]] = {}
        inlets = []
        for entry in sorted(entries, key=lambda each: tree.start(each.node)):
            around = [] if entry.way in (In.PARAMETER, In.ATTRIBUTE) else tree.enclosing(entry.node)
            apart = [each for each in around if isinstance(each, ast.If) and not _inside(exits[0], each)]
            if apart:
                branching.setdefault(apart[0], set()).add(entry)
            else:
                inlet = self._inlet(entry, fan)
                inlets.append(replace(inlet, shared_queue=self._shared_queue(inlet)))
        inlets += [self._merge(statement, inner, exits[0]) for statement, inner in branching.items()]
        for inlet in inlets:
            for each in exits:
                _check_path(inlet, each)
        mapped = Moves(self.demands, inlets, exits).mapped_code()
        for hazard in _HAZARDS:
            hazard.check(mapped)
        self.found.append(replace(completed(mapped), needs_initializer=graph.captures_table(mapped)))

    def _inlet(self, entry: Entry, fan: Fan | None) -> Inlet:
        node = entry.node
        if isinstance(node, Function) and (over := self.demands.loop_over(node)) and over.loop:
            return Inlet(entry, None, target=over.clause.target)
        if isinstance(node, Function):
            return Inlet(
                entry, None, names=tuple(p.arg for p in sorted(self.demands.parameters[node], key=tree.start))
            )
        if entry.way is In.ATTRIBUTE:
            function, reads = self.demands.attribute_reads[entry]
            [store] = [
                e for e in self.demands.entries if e.way is Out.STORE and tree.scope_of(e.node) is function
            ]
            return Inlet(
                entry, None, names=store.names, store=store, reads=tuple(sorted(reads, key=tree.start))
            )
        assert isinstance(node, ast.Call)
        in_fan = fan if fan and fan.loop and tree.contains(fan.loop, node) else None
        _check_placement(node, in_fan.loop if in_fan else None)
        statement, value, take = tree.statement_of(node), node, self.flow.inventory.takes.get(node)
        if entry.way is In.RECORD:
            helper = self.demands.record_helpers[self.flow.functions(node)[0]]
            return Inlet(entry, statement, queue_argument(self.flow.origins, node, helper), fan=in_fan)
        if take and take.readers and not take.uses_key:
            pair, outer = key_and_value(node), tree.parent(node)
            if isinstance(outer, ast.Subscript):
                return Inlet(entry, statement, outer, tree.assigned_to(outer), fan=in_fan)
            return Inlet(entry, statement, value, pair[1] if pair else None, fan=in_fan)
        return Inlet(entry, statement, value, tree.assigned_to(value), fan=in_fan)

    def _shared_queue(self, inlet: Inlet) -> ast.expr | None:
        node, fan, inventory = inlet.entry.node, inlet.fan, self.flow.inventory
        if (
            not fan
            or not (loop := fan.loop)
            or not isinstance(node, ast.Call)
            or inlet.entry.way is In.SOURCE
        ):
            return None
        given = [inventory.takes[node].queue] if node in inventory.takes else every_argument(node)
        queue = next(
            (each for each in given if inventory.made_by(each, *QUEUES) and shares_queue(loop, each)),
            None,
        )
        is_outside_map = queue and inlet.entry.way is not In.RECORD
        for read in variable_reads(fan) if is_outside_map else ():
            if tree.contains(node, read):
                raise readers_differ(read)
        return queue

    def _merge(self, statement: ast.If, entries: set[Entry], exit_: Exit) -> Inlet:
        """Each branch ends its own stream, and the `if` as a whole starts the next."""
        bindings = sorted(
            scopes.scope_at(statement).made_in(statement), key=lambda each: tree.start(each.node)
        )
        carrying = [each for each in bindings if self.flow.carries(each)]
        names = tuple(dict.fromkeys(each.name for each in carrying if self._is_used_after(each, statement)))
        for block in tree.branches_of(statement):
            inner = {entry for entry in entries if tree.within(entry.node, block)}
            own = [each for each in carrying if tree.within(each.node, block)]
            if tree.jumps(block) and not inner:
                continue
            last = next(
                (each for each in reversed(block) if any(tree.contains(each, b.node) for b in own)), block[-1]
            )
            closing = Exit(Out.MERGE, last, last, names=names)
            complete = all(any(b.name == name and b.how is How.ASSIGNED for b in own) for name in names)
            if (
                not inner
                or not complete
                or {self.demands.entry_for(r) for r in self.flow.of_exit(closing)} != inner
            ):
                reason = (
                    "the branches of this `if` do not each read the same variables from a source of their own"
                )
                raise Declined(
                    statement.test, reason, "Choose only the file names in the `if`, then run fix again."
                )
            self.links.tie(last, exit_.node)
            self._add([closing], inner)
        if any(
            b.how is not How.OUTSIDE for name in names for b in scopes.visible(name, statement)
        ) and not all(
            tree.within(b.node, [statement]) for n in names for b in scopes.bindings_after(n, statement)
        ):
            raise Declined(statement.test, "the examples are read only if this holds", _PLAIN_STATEMENTS)
        return Inlet(Entry(In.MERGE, statement), statement, names=names)

    def _is_used_after(self, binding: scopes.Binding, statement: ast.If) -> bool:
        inside = all(tree.contains(statement, use) for use in scopes.uses_of(binding))
        return not inside or any(destinations.foreign_reads(self.flow.origins, binding))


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
    return choice if is_choice and isinstance(choice, ast.IfExp) and exit_.way is Out.BATCH else None


def _check_placement(node: ast.expr | ast.stmt, loop: ast.AST | None = None) -> None:
    """New statements go above the node's own, so the node must run whenever that does."""
    statement = tree.statement_of(node)
    if node is not statement and (not tree.runs_with_statement(node, loop) or hasattr(statement, "body")):
        reason = f"{tree.brief(node)} stands in a lambda, a comprehension, a condition or a header"
        raise Declined(node, reason, _PLAIN_STATEMENTS)


def _check_path(inlet: Inlet, exit_: Exit) -> None:
    start = inlet.statement
    for loop in tree.loops_around(exit_.node):
        made_here = tree.contains(loop, start) if start else _made_in(loop, inlet)
        if not made_here:
            reason = "each turn of the loop batches the same examples, and the batchers split them by timing"
            raise Declined(exit_.node, reason, "Build the batcher once, above the loop, then run fix again.")
    if start and start is not exit_.statement and not precedes(start, exit_):
        raise Declined(
            start, "this read is in a loop or `try` that does not hold its batcher", _PLAIN_STATEMENTS
        )
    if exit_.fan and exit_.fan.pick and not inlet.fan:
        raise Declined(exit_.node, "only one of several copies of the example is batched", _PLAIN_STATEMENTS)


def _made_in(loop: ast.AST, inlet: Inlet) -> bool:
    owners = [each.value for each in inlet.reads if isinstance(each.value, ast.Name)]
    return any(tree.contains(loop, binding.node) for each in owners for binding in scopes.bindings_of(each))
