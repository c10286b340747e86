"""Which streams of a cluster can batch first, whole or in part."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.workload import workload
from migrate.analysis.vectorize import constants, parts
from migrate.analysis.vectorize.abstract_values import PLAIN, NotProven, Rows, Value, items_of, require, rows
from migrate.analysis.vectorize.interpreter import Names, Proof
from migrate.model.batching import Split
from migrate.model.legacy import Trait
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

# With any of these, a batch is more than its examples stacked.
_NOT_STACKING = ("enqueue_many", "dynamic_pad", "keep_input", "input_length", "shapes")
_REFLECTION = ("locals", "globals", "vars", "eval", "exec")
# With fewer ops than these, a further map costs as much as it saves.
_FEWEST_BEFORE, _FEWEST_AFTER = 4, 2


def vectorized(origins: Origins, cluster: Cluster) -> Vectorized:
    proofs: dict[Stream, Proof] = {}
    splits: dict[Stream, Split] = {}
    for stream in cluster.streams:
        with suppress(NotProven):
            proofs[stream] = _prove(origins, cluster, stream)
        if stream not in proofs:
            with suppress(NotProven):
                splits[stream], proofs[stream] = _Splitter(origins, cluster, stream).split()
    while rivals := [stream for stream in proofs if not _owns_its_helpers(origins, proofs[stream], proofs)]:
        for stream in rivals:
            del proofs[stream]
    return Vectorized(
        frozenset(proofs),
        tuple(dict.fromkeys(edit for proof in proofs.values() for edit in proof.edits)),
        tuple(dict.fromkeys(function for proof in proofs.values() for function in proof.calls)),
        {stream: split for stream, split in splits.items() if stream in proofs},
    )


class _Splitter:
    """For a stream with code that has to stay per example."""

    def __init__(self, origins: Origins, cluster: Cluster, stream: Stream) -> None:
        _require_one_function(cluster, stream)
        [self.entry], [self.branch] = stream.named_entries, stream.branches
        self.origins, self.cluster, self.stream = origins, cluster, stream
        body, entry = self.branch.body, self.entry
        require(not (body.inherited or stream.draw_under_graph_seed or stream.lists_of_one))
        require(not (stream in cluster.reseeded or cluster.needs_initializer or stream.has_unknown_code))
        require(not any(each.replicas or each.towers for each in self.branch.exits) and not entry.replicas)
        self.naming = [entry.statement] if entry.statement and entry.target else []
        self.statements, self.values = [*body.statements], [*self.branch.exits[0].values]
        self.code: list[ast.AST] = [*self.naming, *self.statements, *self.values]
        # These could reach a variable that is now in another function.
        reaching = ast.Lambda | tree.Function | ast.ClassDef | ast.Delete
        nodes = [each for root in self.code for each in ast.walk(root)]
        require(not any(isinstance(each, reaching) or tree.last_name(each) in _REFLECTION for each in nodes))
        require(not any(isinstance(e, ast.Attribute) and isinstance(e.ctx, ast.Store) for e in nodes))
        self.is_light = workload(origins, [call for _, call in parts.calls_in(origins, self.code)]).is_light

    def split(self) -> tuple[Split, Proof]:
        split, proof = Split(), Proof(self.origins, {}, [])
        with suppress(NotProven):
            split, proof = self._head()
        with suppress(NotProven):
            split = self._with_tail(split)
        require(split.head or split.returned)
        return split, proof

    def _run(self, statements: list[ast.stmt]) -> tuple[Proof, Names]:
        reading = list(_reading(self.cluster, self.entry))
        queue_read = self.cluster.queue_reads[reading[-1]]
        proof = Proof(self.origins, {queue_read.call: _taken(queue_read)}, reading)
        names: Names = {}
        proof.run(sorted([*self.naming, *statements], key=tree.start), names)
        found = effects.scan(self.origins, statements, frozenset([queue_read.call]))
        require(found.effects.keys() <= {Effect.PRINT, Effect.SYSTEM})
        return proof, names

    def _head(self) -> tuple[Split, Proof]:
        def is_proven(statements: list[ast.stmt]) -> bool:
            with suppress(NotProven):
                self._run(statements)
                return not effects.scan(self.origins, statements[-1:]).has(Effect.PRINT, Effect.SYSTEM)
            return False

        require(self.is_light)
        head = parts.leading(self.origins, self.statements, is_proven)
        examples = self._run(head)[1]
        # A statement that has nothing of the example in it comes along only if it is needed.
        for each in head[::-1]:
            later = [e for e in head if tree.start(e) > tree.start(each)]
            if isinstance(each, ast.Assign) and not parts.taken_from([each], later):
                is_plain = not any(isinstance(e, ast.Name) and e.id in examples for e in ast.walk(each))
                head = [e for e in head if e is not each or not is_plain]
        proof, names = self._run(head)
        rest = [each for each in self.statements if each not in head]
        passed = parts.taken_from([*self.naming, *head], [*rest, *self.values])
        require(rest and passed and proof.op_count >= _FEWEST_BEFORE and names.keys() >= {*passed})
        require(tree.within(self.entry.entry.node, [*self.naming, *head]))
        # A dictionary stays one in a dataset, and a list would be stacked.
        values = [names[each] for each in passed]
        fields = [
            e for each in values for e in (items_of(each) if isinstance(each, Mapping) else [rows(each)])
        ]
        require({c for each in fields for c in each.decoded} <= {c for each in fields for c in each.sized})
        # The last chunk may be smaller.
        require(not any(_leaves_a_size_open(self.origins, edit) for edit in proof.edits))
        return Split(tuple(head), tuple(passed)), proof

    def _with_tail(self, split: Split) -> Split:
        calls = [self.cluster.calls[each.node] for each in self.branch.exits]
        require(not any(call.may_set(each) for call in calls for each in _NOT_STACKING))
        [tensors] = self.values
        if not isinstance(tensors, ast.List | ast.Tuple):
            raise NotProven
        finder = parts.Tail(self.origins, [*self.naming, *self.statements])
        tail = finder.last([each for each in self.statements if each not in split.head], tensors)
        count, early = finder.total(tail, tensors.elts), [e for e in self.statements if e not in tail]
        shuffles = any(each.has(Trait.SHUFFLES) for each in calls)
        saves_memory = shuffles and parts.widens_a_buffer(self.origins, early, [*tail, tensors])
        require(count >= _FEWEST_AFTER and (self.is_light or saves_memory) and {*early} - {*split.head})
        returned = parts.taken_from([*self.naming, *early], [*tail, tensors])
        return replace(split, tail=tuple(tail), returned=tuple(returned))


def _require_one_function(cluster: Cluster, stream: Stream) -> None:
    """Between one source and a batcher."""
    require(len(stream.named_entries) == len(stream.branches) == 1 and not stream.shared_body)
    require(not (stream.rebuilt_for or stream.maps_each_source or stream.loop_variables))
    require(not (stream.mapped_after or stream.constants_in_shapes))
    for each in stream.branches[0].exits:
        call = cluster.calls.get(each.node)
        require(each.kind is ExitKind.BATCH and call and not call.has(Trait.STRATIFIES | Trait.REJECTS))


def _leaves_a_size_open(origins: Origins, edit: AxisEdit) -> bool:
    if edit.kind is not AxisEditKind.LEAD or edit.text == "None":
        return False
    return not all(constants.is_size(origins, size) for size in constants.listed(origins, edit.node))


def _prove(origins: Origins, cluster: Cluster, stream: Stream) -> Proof:
    _require_one_function(cluster, stream)
    [named_entry], [branch] = stream.named_entries, stream.branches
    require(not any(cluster.calls[e.node].may_set(each) for e in branch.exits for each in _NOT_STACKING))
    reading = list(_reading(cluster, named_entry))
    queue_read, [tensors] = cluster.queue_reads[reading[-1]], branch.exits[0].values
    # A statement that only names the examples does not move, since the names become parameters.
    naming = [named_entry.statement] if named_entry.statement and named_entry.target else []
    statements = sorted([*naming, *branch.body.statements], key=tree.start)
    proof = Proof(origins, {queue_read.call: _taken(queue_read)}, reading)
    names: Names = {}
    proof.run(statements, names)
    fields = items_of(proof.value(tensors, names))
    require(proof.op_count and not branch.body.inherited)
    # Beside a batch size that varies, the -1 of a shape has no static value.
    may_be_smaller = any(cluster.calls[end.node].may_set("allow_smaller_final_batch") for end in branch.exits)
    require(not may_be_smaller or not any(_leaves_a_size_open(origins, edit) for edit in proof.edits))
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
