"""Finds queues and readers with several consumers.

Consumers of one queue split its items between them; those of one dataset would each get all.
"""

import ast
from collections.abc import Iterator
from itertools import combinations

from migrate.analysis.messages.changes import change
from migrate.analysis.tf import sessions
from migrate.analysis.tracing.inventory import QUEUES, Inventory, queue_read_at
from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind
from migrate.model.legacy import Kind, LegacyCall
from migrate.model.pipeline import QueueRead
from migrate.semantic import call_counts, invariance, scopes, tree
from migrate.semantic.arguments import call_given
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding

_SPLIT = "Give each consumer files of its own, or batch once and split the batch; then run fix again."


def check(signatures: SignatureChanges, call: LegacyCall, known_loops: set[ast.AST]) -> Iterator[Change]:
    """Decline a queue or reader that several reads share. Yield a change where a shared reader is allowed."""
    inventory = signatures.flow.inventory
    # A reader that gives one record for each file keeps nothing between reads.
    if call.kind is Kind.PREFETCH or (call.kind is Kind.READER and not call.api.dataset):
        return
    if not (read := shared_at(inventory, call, known_loops)):
        return
    if call.kind in QUEUES:
        reason = f"{tree.brief(read)} is read more than once, and the reads split its items by timing"
        raise Declined(read, reason, _SPLIT)
    reads = [queue_read.call for queue_read in inventory.queue_reads.values() if call in queue_read.readers]
    staged = {entry.node for found in signatures.entries.values() for entry in found}
    if not staged.issuperset(reads) and not _have_own_sessions(inventory.origins, reads):
        reason = f"the reader {tree.brief(read)} serves several reads, which split its records by timing"
        raise Declined(read, reason, "Make one reader and one queue for each read, then run fix again.")
    text = f"The reader at {tree.where(call.node)} could give one read the records of another's files."
    yield change(ChangeKind.ORDER, call.node, f"{text} Each read now gets those of its own queue.")


def needs_one_iterator(signatures: SignatureChanges, call: LegacyCall) -> bool:
    """Whether the queue's variable can and must hold an iterator instead of a dataset.

    It must for several dequeues, and for a dequeue in a lambda.
    """
    inventory = signatures.flow.inventory
    reads = [read for read in inventory.queue_reads.values() if call in read.makers]
    if call.kind not in (Kind.PRODUCER, Kind.QUEUE) or not reads or not tree.runs_with_statement(call.node):
        return False
    staged = {entry.node for found in signatures.entries.values() for entry in found}
    staged |= {helper.inner for helper in signatures.record_helpers.values()}
    are_plain = all(
        read.makers == (call,)
        and read.method == reads[0].method
        and not (read.readers or read.chosen_by or read.call in staged)
        for read in reads
    )
    if not are_plain or not all(_is_known_at(inventory.origins, read, reads[0], call) for read in reads):
        return False
    return bool(shared_at(inventory, call, set())) or any(_is_in_a_branch(read.call) for read in reads)


def _is_known_at(origins: Origins, read: QueueRead, first: QueueRead, maker: LegacyCall) -> bool:
    """Whether the read takes as many as the first, and that number can be spelled where the queue is made."""
    if not read.count:
        return True
    is_there = all(
        scopes.bindings_of(variable) == scopes.visible(scopes.name_of(variable) or "", maker.node)
        for variable in scopes.reads_in(read.count)
    )
    return (
        is_there
        and invariance.are_alike(read.count, first.count)
        and invariance.is_same_on_each_call(origins, read.count)
    )


def _is_in_a_branch(read: ast.Call) -> bool:
    """Whether the read is in a lambda, such as a branch of `tf.cond`, which is no place for a dataset."""
    return any(isinstance(outer, ast.Lambda) for outer in tree.lineage(read))


def _have_own_sessions(origins: Origins, reads: list[ast.Call]) -> bool:
    """Whether each read, and each iteration of its loop, has a new session and so a new reader."""
    made = sessions.calls_near(origins, reads[0], "Session", "InteractiveSession", "MonitoredSession")
    spans = [(tree.loops_around(read) or tree.enclosing(read))[0] for read in reads]
    return len(set(spans)) == len(spans) and all(
        any(tree.contains(span, session) for session in made) for span in spans
    )


def shared_at(inventory: Inventory, call: LegacyCall, known_loops: set[ast.AST]) -> ast.expr | None:
    """Return a read that may share the queue or reader with another read, or None.

    Repetition by one of the `known_loops` does not count.
    """
    trail = inventory.trails[call]
    takers = {use for use in trail.uses if queue_read_at(use)}
    takers |= {escape for escape in trail.escapes if call_given(escape) in inventory.calls}  # By `from_list`.
    taking = {
        binding: [read for read in reads if takers.intersection(trail.leads_to[read])]
        for binding, reads in trail.holders.items()
    }
    for binding, reads in taking.items():
        # As in `a = b = queue`.
        aliases = [
            read for other in taking if _are_assigned_together(binding, other) for read in taking[other]
        ]
        groups = _by_item(reads) if binding in trail.in_container else [[*reads, *aliases]]
        for group in groups:
            if read := _taken_twice(inventory.origins, binding, group, known_loops):
                return read
    return None


def _are_assigned_together(one: Binding, other: Binding) -> bool:
    statement = tree.parent(one.node)
    return one != other and isinstance(statement, ast.Assign) and statement is tree.parent(other.node)


def _by_item(reads: list[ast.expr]) -> Iterator[list[ast.expr]]:
    """Group the reads of a container of queues by the item that they may reach."""
    keys = {read: ast.dump(key) for read in reads if (key := tree.subscript_on(read))}
    whole = [read for read in reads if read not in keys]
    yield whole
    for spelled in dict.fromkeys(keys.values()):
        yield [*whole, *(read for read in keys if keys[read] == spelled)]


def _taken_twice(
    origins: Origins, binding: Binding, reads: list[ast.expr], known_loops: set[ast.AST]
) -> ast.expr | None:
    """Return a read that can run together with another of the reads, or twice by itself. None if none can."""
    for one, other in combinations(reads, 2):
        if not tree.exclusive(one, other) and not _overriding(one, other):
            return other
    return next(
        (read for read in reads if call_counts.rereads_value(origins, binding, read, known_loops)), None
    )


def _overriding(one: ast.AST, other: ast.AST) -> bool:
    """Whether the nodes lie in two methods of the same name, of which one overrides the other."""
    first, second = tree.scope_of(one), tree.scope_of(other)
    are_methods = scopes.self_name(first) and scopes.self_name(second)
    return bool(
        are_methods and first is not second and getattr(first, "name", 0) == getattr(second, "name", 1)
    )
