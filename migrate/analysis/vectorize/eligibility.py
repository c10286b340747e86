"""Which streams of a cluster can batch first, whole or in part."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info.shapes import is_size
from migrate.analysis.tf.workload import workload
from migrate.analysis.vectorize import ops, parts, required
from migrate.analysis.vectorize.abstract_values import (
    PLAIN,
    NotProven,
    Rows,
    Value,
    require,
    rows,
    tensors_of,
)
from migrate.analysis.vectorize.interpreter import Names, Proof
from migrate.model.batching import Split
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import (
    AxisEdit,
    AxisEditKind,
    Cluster,
    EntryKind,
    ExitKind,
    NamedEntry,
    QueueRead,
    Stream,
    Vectorized,
)
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function

# With any of these, a batch is more than its examples stacked.
_NOT_STACKING = ("enqueue_many", "dynamic_pad", "keep_input", "input_length", "shapes")
_REFLECTION = ("locals", "globals", "vars", "eval", "exec")
# With fewer ops than these, a further map costs as much as it saves.
_FEWEST_BEFORE, _FEWEST_AFTER = 4, 2


def vectorized(origins: Origins, cluster: Cluster) -> Vectorized:
    """Return the cluster's streams whose code can run on whole batches, with the edits that this takes."""
    proofs: dict[Stream, Proof] = {}
    splits: dict[Stream, Split] = {}
    for stream in cluster.streams:
        with suppress(NotProven):
            proofs[stream] = _prove(origins, cluster, stream)
        if stream not in proofs:
            with suppress(NotProven):
                splits[stream], proofs[stream] = _Splitter(origins, cluster, stream).split()
    shared = _shared_helpers(origins, proofs)
    while rivals := [stream for stream in proofs if not _owns_its_helpers(origins, proofs[stream], proofs)]:
        for stream in rivals:
            del proofs[stream]
    return Vectorized(
        frozenset(proofs),
        tuple(dict.fromkeys(edit for proof in proofs.values() for edit in proof.edits)),
        tuple(dict.fromkeys(function for proof in proofs.values() for function in proof.calls)),
        {stream: split for stream, split in splits.items() if stream in proofs},
        shared,
    )


def _shared_helpers(origins: Origins, proofs: Mapping[Stream, Proof]) -> dict[Function, tuple[ast.Call, ...]]:
    """Return the helpers of batched augmentation that others need for one example, with our calls of each."""
    found = {}
    for proof in proofs.values():
        for function in proof.calls if any(edit.kind is AxisEditKind.HELPER for edit in proof.edits) else ():
            calls = {call for other in proofs.values() for call in other.calls.get(function, ())}
            if len(calls) < len(origins.calls.references(function)):
                found[function] = tuple(sorted(calls, key=tree.order))
    return found


class _Splitter:
    """Finds a head and a tail that can run on batches, around code that has to stay per example."""

    def __init__(self, origins: Origins, cluster: Cluster, stream: Stream) -> None:
        _require_one_function(stream)
        require(_batchers_after(cluster, stream) and not _hands_on(stream))
        [self.entry], [self.branch] = stream.named_entries, stream.branches
        self.origins, self.cluster, self.stream = origins, cluster, stream
        body, entry = self.branch.body, self.entry
        require(not (body.inherited or stream.draw_under_graph_seed or stream.lists_of_one))
        require(not (stream in cluster.reseeded or cluster.needs_initializer or stream.has_unknown_code))
        require(not any(exit_.replicas or exit_.towers for exit_ in self.branch.exits) and not entry.replicas)
        self.naming = [entry.statement] if entry.statement and entry.target else []
        self.statements, self.values = [*body.statements], [*self.branch.exits[0].values]
        self.code: list[ast.AST] = [*self.naming, *self.statements, *self.values]
        # These could reach a variable that is now in another function.
        reaching = ast.Lambda | tree.Function | ast.ClassDef | ast.Delete
        nodes = [node for root in self.code for node in ast.walk(root)]
        require(not any(isinstance(node, reaching) or tree.last_name(node) in _REFLECTION for node in nodes))
        require(
            not any(isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) for node in nodes)
        )
        self.is_light = workload(origins, [call for _, call in parts.calls_in(origins, self.code)]).is_light

    def split(self) -> tuple[Split, Proof]:
        """Return the stream's head and tail, and the proof for the head.

        Raise NotProven if it has neither.
        """
        split, proof = Split(), Proof(self.origins, {}, [])
        with suppress(NotProven):
            split, proof = self._head()
        with suppress(NotProven):
            split = self._with_tail(split)
        require(split.head or split.returned)
        return split, proof

    def _run(self, statements: list[ast.stmt]) -> tuple[Proof, Names]:
        """Prove that the statements can run on a batch. Return the proof and the variables with examples."""
        reading = list(_reading(self.cluster, self.entry))
        queue_read = self.cluster.queue_reads[reading[-1]]
        proof = Proof(self.origins, {queue_read.call: _taken(queue_read)}, reading)
        names: Names = {}
        proof.run(sorted([*self.naming, *statements], key=tree.start), names)
        found = effects.scan(self.origins, statements, frozenset([queue_read.call]))
        require(found.effects.keys() <= {Effect.PRINT, Effect.SYSTEM})
        return proof, names

    def _head(self) -> tuple[Split, Proof]:
        """Return the leading statements that can run on batches, and their proof."""
        require(self.is_light)
        head = self._without_unneeded(parts.leading(self.origins, self.statements, self._can_lead))
        proof, names = self._run(head)
        rest = [statement for statement in self.statements if statement not in head]
        passed = parts.taken_from([*self.naming, *head], [*rest, *self.values])
        require(rest and passed and proof.op_count >= _FEWEST_BEFORE and names.keys() >= {*passed})
        require(tree.within(self.entry.entry.node, [*self.naming, *head]))
        _require_equal_lengths([field for name in passed for field in _dataset_fields(names[name])])
        # The last chunk may be smaller.
        require(not any(_leaves_a_size_open(self.origins, edit) for edit in proof.edits))
        return Split(tuple(head), tuple(passed)), proof

    def _can_lead(self, statements: list[ast.stmt]) -> bool:
        """Whether the statements can run on a batch, and the last one neither prints nor uses the system."""
        with suppress(NotProven):
            self._run(statements)
            return not effects.scan(self.origins, statements[-1:]).has(Effect.PRINT, Effect.SYSTEM)
        return False

    def _without_unneeded(self, head: list[ast.stmt]) -> list[ast.stmt]:
        """Return the head without the assignments that use no example and that it does not read."""
        _, examples = self._run(head)
        kept = list(head)
        for statement in reversed(head):
            later = [other for other in kept if tree.start(other) > tree.start(statement)]
            if isinstance(statement, ast.Assign) and not parts.taken_from([statement], later):
                names = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
                if examples.keys().isdisjoint(names):
                    kept.remove(statement)
        return kept

    def _with_tail(self, split: Split) -> Split:
        """Return the split with the last statements that can run after batching, if that pays."""
        calls = [self.cluster.calls[exit_.node] for exit_ in self.branch.exits]
        require(not any(call.may_set(name) for call in calls for name in _NOT_STACKING))
        [tensors] = self.values
        if not isinstance(tensors, ast.List | ast.Tuple):
            raise NotProven
        finder = parts.Tail(self.origins, [*self.naming, *self.statements])
        tail = finder.last(
            [statement for statement in self.statements if statement not in split.head], tensors
        )
        count, early = (
            finder.total(tail, tensors.elts),
            [statement for statement in self.statements if statement not in tail],
        )
        shuffles = any(call.has(Trait.SHUFFLES) for call in calls)
        saves_memory = shuffles and parts.widens_a_buffer(self.origins, early, [*tail, tensors])
        require(count >= _FEWEST_AFTER and (self.is_light or saves_memory) and {*early} - {*split.head})
        returned = parts.taken_from([*self.naming, *early], [*tail, tensors])
        return replace(split, tail=tuple(tail), returned=tuple(returned))


def _dataset_fields(value: Value) -> list[Rows]:
    """Return the tensors of a value that passes through a dataset, which keeps a dictionary but no list."""
    return tensors_of(value) if isinstance(value, Mapping) else [rows(value)]


def _require_equal_lengths(fields: list[Rows]) -> None:
    """Raise NotProven unless each `decode_raw` behind the fields is known to get equally long strings."""
    decoded = {call for field in fields for call in field.decoded}
    require(decoded <= {call for field in fields for call in field.sized})


def _require_one_function(stream: Stream) -> None:
    """Raise NotProven unless the stream is one plain map on one source."""
    require(len(stream.named_entries) == len(stream.branches) == 1 and not stream.shared_body)
    require(not (stream.rebuilt_for or stream.maps_each_source or stream.loop_variables))
    require(not (stream.mapped_after or stream.constants_in_shapes))


def _leaves_a_size_open(origins: Origins, edit: AxisEdit) -> bool:
    """Whether the edit adds the batch axis to a list that has a -1 or a None, such as a shape."""
    if edit.kind is not AxisEditKind.LEAD or edit.text == "None":
        return False
    return not all(is_size(origins, size) for size in required.items(origins, edit.node))


def _prove(origins: Origins, cluster: Cluster, stream: Stream) -> Proof:
    """Prove that all of the stream's code can run on whole batches, or raise NotProven."""
    _require_one_function(stream)
    [named_entry], [branch] = stream.named_entries, stream.branches
    batchers = _batchers_after(cluster, stream)
    require(not any(batcher.may_set(name) for batcher in batchers for name in _NOT_STACKING))
    reading = list(_reading(cluster, named_entry))
    queue_read, values = cluster.queue_reads[reading[-1]], branch.exits[0].values
    # A statement that only names the examples does not move, since the names become parameters.
    naming = [named_entry.statement] if named_entry.statement and named_entry.target else []
    statements = sorted([*naming, *branch.body.statements], key=tree.start)
    proof = Proof(origins, {queue_read.call: _taken(queue_read)}, reading)
    names: Names = {}
    proof.run(statements, names)
    results = [proof.value(value, names) for value in values]
    fields = [*map(rows, results)] if _hands_on(stream) else tensors_of(*results)
    require(proof.op_count and not branch.body.inherited)
    # Beside a batch size that varies, the -1 of a shape has no static value.
    may_be_smaller = _hands_on(stream) or any(call.may_set("allow_smaller_final_batch") for call in batchers)
    require(not may_be_smaller or not any(_leaves_a_size_open(origins, edit) for edit in proof.edits))
    _require_equal_lengths(fields)
    found = effects.scan(origins, [*statements, *values], frozenset([queue_read.call]))
    # Any other draw would be shared by a whole batch.
    drawn = {tree.call_of(edit.node) for edit in proof.edits if edit.kind is AxisEditKind.HELPER}
    others = {effect for effect, nodes in found.effects.items() if not drawn.issuperset(nodes)}
    require(others <= {Effect.PRINT, Effect.SYSTEM} and not cluster.needs_initializer)
    calls = [call for _, call in parts.calls_in(origins, [*statements, *values])]
    load = workload(origins, calls)
    require(load.is_light or not any(ops.ON_IMAGES.search(origins.external(call.func)) for call in calls))
    # Taking the batches apart again pays only for the many ops of an image.
    require(not _hands_on(stream) or (load.is_light and load.has_images))
    return proof


def _hands_on(stream: Stream) -> bool:
    """Whether the stream's examples go into a function that batches them."""
    return all(exit_.kind is ExitKind.CALL for exit_ in stream.branches[0].exits)


def _batchers_after(cluster: Cluster, stream: Stream) -> list[LegacyCall]:
    """Return the batchers that take the stream's examples, or raise NotProven if it ends otherwise."""
    exits = stream.branches[0].exits
    if _hands_on(stream):
        batchers = [call for call in cluster.calls.values() if call.kind is Kind.BATCHER]
        require(batchers and len(exits) == 1 and not exits[0].replicas)
    else:
        require(all(exit_.kind is ExitKind.BATCH and exit_.node in cluster.calls for exit_ in exits))
        batchers = [cluster.calls[exit_.node] for exit_ in exits]
    require(not any(call.has(Trait.STRATIFIES | Trait.REJECTS) for call in batchers))
    return batchers


def _reading(cluster: Cluster, named_entry: NamedEntry) -> Iterator[ast.AST]:
    """Yield the calls of record helpers that lead to the entry's read, and then the read."""
    require(named_entry.entry.kind in (EntryKind.READ, EntryKind.RECORD))
    node: ast.AST = named_entry.entry.node
    while helper := next(
        (helper for helper in cluster.record_helpers.values() if node in helper.reader_arguments), None
    ):
        yield node
        node = helper.inner
    yield node


def _taken(queue_read: QueueRead) -> Value:
    """Return the abstract value that a read or dequeue gives."""
    require(not queue_read.count)
    if queue_read.readers:
        is_fixed = all(reader.has(Trait.FIXED_LENGTH) for reader in queue_read.readers)
        return Rows(0) if queue_read.uses_key else PLAIN, Rows(0, is_fixed)
    require(all(maker.has(Trait.FILE_NAMES | Trait.RANGE) for maker in queue_read.makers))
    return Rows(0)


def _owns_its_helpers(origins: Origins, proof: Proof, proofs: Mapping[Stream, Proof]) -> bool:
    """Whether all callers of the proof's helpers pass a batch and need the same edits.

    A function is edited only once.
    """
    for function in proof.calls:
        visits = [visit for other in proofs.values() for visit in other.calls.get(function, {}).items()]
        callers = {tree.call_of(reference) for reference in origins.calls.references(function)}
        if callers != {call for call, _ in visits} or len({edits for _, edits in visits}) > 1:
            return False
    return True
