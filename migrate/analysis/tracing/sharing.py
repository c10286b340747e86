"""Consumers of one queue split its items between them; those of one dataset would each get all."""

import ast
from collections.abc import Iterator
from itertools import combinations

from migrate.analysis.tf import sessions
from migrate.analysis.tf.changes import change
from migrate.analysis.tf.invariance import are_alike, is_steady
from migrate.analysis.tracing.inventory import QUEUES, Inventory, queue_read_at
from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind
from migrate.model.legacy import Kind, LegacyCall
from migrate.model.pipeline import QueueRead
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.arguments import call_given
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function

_SPLIT = "Give each consumer files of its own, or batch once and split the batch; then run fix again."


def check(contracts: SignatureChanges, call: LegacyCall, known_loops: set[ast.AST]) -> Iterator[Change]:
    inventory = contracts.flow.inventory
    # A reader that gives one record for each file keeps nothing between reads.
    if call.kind is Kind.PREFETCH or (call.kind is Kind.READER and not call.api.dataset):
        return
    if not (read := shared_at(inventory, call, known_loops)):
        return
    if call.kind in QUEUES:
        reason = f"{tree.brief(read)} is read more than once, and the reads split its items by timing"
        raise Declined(read, reason, _SPLIT)
    reads = [each.call for each in inventory.queue_reads.values() if call in each.readers]
    staged = {entry.node for found in contracts.entries.values() for entry in found}
    if not staged.issuperset(reads) and not _have_own_sessions(inventory.origins, reads):
        reason = f"the reader {tree.brief(read)} serves several reads, which split its records by timing"
        raise Declined(read, reason, "Make one reader and one queue for each read, then run fix again.")
    text = f"The reader at {tree.where(call.node)} could give one read the records of another's files."
    yield change(ChangeKind.ORDER, call.node, f"{text} Each read now gets those of its own queue.")


def needs_one_iterator(contracts: SignatureChanges, call: LegacyCall) -> bool:
    """Whether its variable can hold an iterator, and has to: for several dequeues, or for one in a branch."""
    inventory = contracts.flow.inventory
    reads = [each for each in inventory.queue_reads.values() if call in each.makers]
    if call.kind not in (Kind.PRODUCER, Kind.QUEUE) or not reads or not tree.runs_with_statement(call.node):
        return False
    staged = {entry.node for found in contracts.entries.values() for entry in found}
    staged |= {each.inner for each in contracts.record_helpers.values()}
    are_plain = all(
        each.makers == (call,)
        and each.method == reads[0].method
        and not (each.readers or each.chosen_by or each.call in staged)
        for each in reads
    )
    if not are_plain or not all(_is_known_at(inventory.origins, each, reads[0], call) for each in reads):
        return False
    return bool(shared_at(inventory, call, set())) or any(_is_in_a_branch(e.call) for e in reads)


def _is_known_at(origins: Origins, read: QueueRead, first: QueueRead, maker: LegacyCall) -> bool:
    """Whether the read takes as many as the first, and that number can be spelled where the queue is made."""
    if not read.count:
        return True
    is_there = all(
        scopes.bindings_of(each) == scopes.visible(scopes.name_of(each) or "", maker.node)
        for each in scopes.reads_in(read.count)
    )
    return is_there and are_alike(read.count, first.count) and is_steady(origins, read.count)


def _is_in_a_branch(read: ast.Call) -> bool:
    """A function for `tf.cond` is no place for a dataset."""
    return any(isinstance(each, ast.Lambda) for each in tree.lineage(read))


def _have_own_sessions(origins: Origins, reads: list[ast.Call]) -> bool:
    """Whether each read, and each turn of its loop, has a new session. There the reader is new too."""
    made = sessions.calls_near(origins, reads[0], "Session", "InteractiveSession", "MonitoredSession")
    spans = [(tree.loops_around(each) or tree.enclosing(each))[0] for each in reads]
    return len(set(spans)) == len(spans) and all(
        any(tree.contains(span, each) for each in made) for span in spans
    )


def shared_at(inventory: Inventory, call: LegacyCall, known_loops: set[ast.AST]) -> ast.expr | None:
    """A read that may take from the same queue or reader as another. The given loops are known to do so."""
    trail = inventory.trails[call]
    takers = {use for use in trail.uses if queue_read_at(use)}
    takers |= {each for each in trail.escapes if call_given(each) in inventory.calls}  # By `from_list`.
    taking = {
        binding: [read for read in reads if takers.intersection(trail.leads_to[read])]
        for binding, reads in trail.holders.items()
    }
    for binding, reads in taking.items():
        # As in `a = b = queue`.
        aliases = [e for other in taking if _are_assigned_together(binding, other) for e in taking[other]]
        groups = _by_item(reads) if binding in trail.in_container else [[*reads, *aliases]]
        for group in groups:
            if read := _taken_twice(inventory.origins, binding, group, known_loops):
                return read
    return None


def _are_assigned_together(one: Binding, other: Binding) -> bool:
    statement = tree.parent(one.node)
    return one != other and isinstance(statement, ast.Assign) and statement is tree.parent(other.node)


def _by_item(reads: list[ast.expr]) -> Iterator[list[ast.expr]]:
    """Of a container of queues: the reads that may reach the same item."""
    keys = {read: ast.dump(key) for read in reads if (key := _key_of(read))}
    whole = [read for read in reads if read not in keys]
    yield whole
    for spelled in dict.fromkeys(keys.values()):
        yield [*whole, *(read for read in keys if keys[read] == spelled)]


def _key_of(read: ast.expr) -> ast.expr | None:
    outer = tree.parent(read)
    return outer.slice if isinstance(outer, ast.Subscript) and outer.value is read else None


def _taken_twice(
    origins: Origins, binding: Binding, reads: list[ast.expr], known_loops: set[ast.AST]
) -> ast.expr | None:
    for one, other in combinations(reads, 2):
        if not tree.exclusive(one, other) and not _overriding(one, other):
            return other
    return next((each for each in reads if _repeats(origins, binding, each, known_loops)), None)


def _repeats(origins: Origins, binding: Binding, read: ast.expr, known_loops: set[ast.AST]) -> bool:
    """Whether the read may run twice for one value of the variable."""
    key, function = _key_of(read), tree.scope_of(read)
    choosers = [b for each in (scopes.reads_in(key) if key else ()) for b in scopes.bindings_of(each)]
    for loop in (each for each in tree.loops_around(read) if each not in known_loops):
        is_fresh = tree.contains(loop, binding.node) and scopes.is_assigned_first(binding.name, read, loop)
        if not is_fresh and not any(tree.contains(loop, each.node) for each in choosers):
            return True
    if any(not tree.contains(each, binding.node) for each in destinations.lambdas_around(origins, read)):
        return True
    if not isinstance(function, Function) or any(b.kind is BindingKind.PARAMETER for b in choosers):
        return False
    lasts = binding.is_attribute or binding.name in scopes.scope(function).declared
    is_made_here = scopes.home_of(binding) is function
    if is_made_here and (not lasts or scopes.is_assigned_first(binding.name, read, function)):
        return False
    return destinations.runs_repeatedly(origins, function, on_one_object=binding.is_attribute)


def _overriding(one: ast.AST, other: ast.AST) -> bool:
    first, second = tree.scope_of(one), tree.scope_of(other)
    are_methods = scopes.self_name(first) and scopes.self_name(second)
    return bool(
        are_methods and first is not second and getattr(first, "name", 0) == getattr(second, "name", 1)
    )
