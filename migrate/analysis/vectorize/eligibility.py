"""Which streams of a cluster can batch first."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress

from migrate.analysis.facts import effects
from migrate.analysis.facts.effects import Effect
from migrate.analysis.vectorize.proof import Names, Proof
from migrate.analysis.vectorize.shapes import PLAIN, NotProven, Rows, Value, items_of, require
from migrate.model.legacy import Trait
from migrate.model.pipeline import Cluster, EntryKind, ExitKind, NamedEntry, QueueRead, Stream, Vectorized
from migrate.semantic import tree
from migrate.semantic.origins import Origins

# With any of these, a batch is more than its examples stacked.
_NOT_STACKING = ("enqueue_many", "dynamic_pad", "keep_input", "input_length", "shapes")


def vectorized(origins: Origins, cluster: Cluster) -> Vectorized:
    proofs = {}
    for stream in cluster.streams:
        with suppress(NotProven):
            proofs[stream] = _prove(origins, cluster, stream)
    while rivals := [stream for stream in proofs if not _owns_its_helpers(origins, proofs[stream], proofs)]:
        for stream in rivals:
            del proofs[stream]
    return Vectorized(
        frozenset(proofs),
        tuple(dict.fromkeys(edit for proof in proofs.values() for edit in proof.edits)),
        tuple(dict.fromkeys(function for proof in proofs.values() for function in proof.calls)),
    )


def _prove(origins: Origins, cluster: Cluster, stream: Stream) -> Proof:
    require(len(stream.named_entries) == len(stream.branches) == 1 and not stream.shared_body)
    require(not (stream.rebuilt_for or stream.maps_each_source or stream.loop_variables))
    require(not (stream.mapped_after or stream.constants_in_shapes))
    [named_entry], [branch] = stream.named_entries, stream.branches
    for each in branch.exits:
        call = cluster.calls.get(each.node)
        require(each.kind is ExitKind.BATCH and call and not any(map(call.may_set, _NOT_STACKING)))
        require(call and not call.has(Trait.STRATIFIES | Trait.REJECTS))
    reading = list(_reading(cluster, named_entry))
    queue_read, [tensors] = cluster.queue_reads[reading[-1]], branch.exits[0].values
    # A statement that only names the examples does not move, since the names become parameters.
    naming = [named_entry.statement] if named_entry.statement and named_entry.target else []
    statements = sorted([*naming, *branch.body.statements], key=tree.start)
    proof = Proof(origins, {queue_read.call: _taken(queue_read)}, reading)
    names: Names = {}
    proof.run(statements, names)
    fields = items_of(proof.value(tensors, names))
    require(proof.uses_an_op and not branch.body.inherited)
    require({c for each in fields for c in each.decoded} <= {c for each in fields for c in each.sized})
    found = effects.scan(origins, [*statements, tensors], frozenset([queue_read.call]))
    require(found.effects.keys() <= {Effect.PRINT, Effect.SYSTEM} and not cluster.needs_initializer)
    return proof


def _reading(cluster: Cluster, named_entry: NamedEntry) -> Iterator[ast.AST]:
    """The calls that lead to the read, and then the read."""
    require(named_entry.entry.kind in (EntryKind.READ, EntryKind.RECORD))
    node: ast.AST = named_entry.entry.node
    while helper := next((h for h in cluster.record_helpers.values() if node in h.reader_arguments), None):
        require(not helper.kept)
        yield node
        node = helper.inner
    yield node


def _taken(queue_read: QueueRead) -> Value:
    require(not queue_read.count)
    if queue_read.readers:
        is_fixed = all(each.has(Trait.FIXED_LENGTH) for each in queue_read.readers)
        return Rows(0) if queue_read.uses_key else PLAIN, Rows(0, is_fixed)
    require(all(each.has(Trait.FILE_NAMES | Trait.RANGE) for each in queue_read.makers))
    return Rows(0)


def _owns_its_helpers(origins: Origins, proof: Proof, proofs: Mapping[Stream, Proof]) -> bool:
    """A function is edited once, so all its callers must pass a batch and need the same edits."""
    for function in proof.calls:
        visits = [visit for each in proofs.values() for visit in each.calls.get(function, {}).items()]
        callers = {tree.call_of(each) for each in origins.calls.references(function)}
        if callers != {call for call, _ in visits} or len({edits for _, edits in visits}) > 1:
            return False
    return True
