"""Reduces a dequeue or a read, and the runners behind it, to a stream."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from migrate.harness.graphs import matching, stages
from migrate.harness.graphs.evaluation import Guard, Reduction, Scope, Setting
from migrate.harness.graphs.exported import Graph, Node, Output, Shape
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.terms import (
    Flow,
    NoRule,
    Position,
    Stage,
    Stream,
    Term,
    constant,
    derived,
    opaque,
)
from migrate.harness.graphs.values import seed_of

_FORWARDING = ("Identity", "Switch", "RefSwitch")
# For each kind of reader, the attributes that say how it reads.
_FORMATS = {
    "TFRecordReader": ("compression_type",),
    "TextLineReader": ("skip_header_lines",),
    "FixedLengthRecordReader": ("header_bytes", "record_bytes", "footer_bytes", "encoding"),
}
_FIRST_NUMBERS = {"TextLineReader": 1, "FixedLengthRecordReader": 0}


def queue_read(scope: Scope, node: Node) -> list[Term] | None:
    """Return the output terms of an op that takes from a queue, or None for any other op."""
    if node.kind.startswith("ReaderRead"):
        stream = _read(scope, node)
    elif node.kind.startswith("QueueDequeue"):
        stream = _dequeue(scope, node)
    elif node.op == "CountUpTo":
        raise NoRule("limit_epochs outside a producer", node.place)
    else:
        return None
    if scope.setting.guard or any(scope.graph.nodes[name].op.endswith("Switch") for name, _ in node.inputs):
        raise NoRule("a read under a condition", node.place)
    scope.set_guard((node.name, -1), ())
    scope.taken.append((node, stream))
    return list(stream.fields)


def _holder(graph: Graph, output: Output) -> Node:
    """Return the queue or the reader that a handle stands for."""
    node = graph.nodes[output[0]]
    while node.op in _FORWARDING:
        node = graph.nodes[node.inputs[0][0]]
    return node


def queue_of(graph: Graph, read: Node) -> Node:
    """Return the queue that a dequeue or a reader's read takes from."""
    return _holder(graph, read.inputs[1 if read.kind.startswith("ReaderRead") else 0])


def _dequeue(scope: Scope, node: Node) -> Stream:
    """Return the stream of a dequeue: the queue's elements, or batches of them."""
    queue = queue_of(scope.graph, node)
    stream = _content(scope.reduction, queue)
    if node.kind == "QueueDequeue":
        return stream
    padded = _padding(queue) if queue.kind == "PaddingFIFOQueue" else []
    size = scope.value(node.inputs[1])
    return stages.batch(stream, size, node.kind == "QueueDequeueMany", node.place, scope.used, padded)


def _padding(queue: Node) -> list[Shape]:
    """Return for each component of a padding queue the sizes that it is padded to, or None if its shape is
    fixed.
    """
    return [(None,) * len(sizes) if None in sizes else None for sizes in queue.attrs["shapes"]]


def _read(scope: Scope, node: Node) -> Stream:
    """Return the stream of keys and records that a reader's read gives."""
    reader = _holder(scope.graph, node.inputs[0])
    names = _content(scope.reduction, queue_of(scope.graph, node))
    [name] = names.fields
    if reader.kind in ("WholeFileReader", "IdentityReader") and node.kind == "ReaderRead":
        scope.used.add(Rule.WHOLE_FILE)
        content = derived("ReadFile", name, shape=(), place=node.place)
        return replace(names, fields=(name, content if reader.kind == "WholeFileReader" else name))
    if reader.kind not in _FORMATS or reader.attrs.get("hop_bytes"):
        raise NoRule(f"{node.kind} of {reader.kind}", node.place)
    how = reader.kind.removesuffix("Reader"), *(reader.attrs[setting] for setting in _FORMATS[reader.kind])
    stream = stages.read(names, name, how, node.place, scope.used)
    stream = replace(stream, fields=(_key(scope, reader, name, stream.flow.stages[-1]), *stream.fields))
    if node.kind == "ReaderRead":
        return stream
    return stages.batch(stream, scope.value(node.inputs[2]), False, node.place, scope.used, within_file=True)


def _key(scope: Scope, reader: Node, name: Term, read: Stage) -> Term:
    """Return the term of a record's key: its file's name and its number."""
    if reader.kind not in _FIRST_NUMBERS:
        return opaque("the key of a TFRecord", read.place)
    number = stages.record_number(read, _FIRST_NUMBERS[reader.kind], scope.used)
    return derived("StringJoin", name, constant(b":"), derived("AsString", number, T="int64"), shape=(), N=3)


@dataclass(frozen=True)
class _Branch:
    """What one enqueue op puts into a queue."""

    stream: Stream
    # The reads that it runs.
    reads: tuple[Node, ...] = ()


def _content(reduction: Reduction, queue: Node) -> Stream:
    """Return the stream of the elements that leave a queue."""
    if queue.name not in reduction.queues:
        if queue.kind not in ("FIFOQueue", "PaddingFIFOQueue", "RandomShuffleQueue"):
            raise NoRule(queue.op, queue.place)
        stream = _joined(reduction, queue)
        if queue.kind == "RandomShuffleQueue":
            pool = constant(np.int64(max(queue.attrs["min_after_dequeue"], 2)))
            seed = seed_of(queue.attrs["seed"], queue.attrs["seed2"])
            stream = stages.shuffle(stream, pool, seed, queue.place, reduction.used)
        else:
            reduction.used.add(Rule.PREFETCH)
        reduction.queues[queue.name] = stream
    return reduction.queues[queue.name]


def _enqueues(graph: Graph, queue: Node) -> list[tuple[Node, int]]:
    """Return each op that fills the queue, with the number of threads that run it."""
    found = []
    for name in dict.fromkeys(graph.feeders.get(queue.name, ())):
        if name not in graph.threads:
            raise NoRule("a queue that Python fills", queue.place)
        enqueues = [node for node in _run_with(graph, name) if node.kind.startswith("QueueEnqueue")]
        own = [node for node in enqueues if _holder(graph, node.inputs[0]) is queue]
        if len(own) != 1:
            raise NoRule("a runner that does not enqueue just once", queue.place)
        found.append((own[0], graph.threads[name]))
    if not found:
        raise NoRule("a queue that nothing fills", queue.place)
    return found


def _run_with(graph: Graph, name: str) -> list[Node]:
    """Return the nodes that a run of the named one needs, up to the first enqueue on each way."""
    found, seen = [graph.nodes[name]], {name}
    for node in found:
        sources = (
            []
            if node.kind.startswith("QueueEnqueue")
            else [*(name for name, _ in node.inputs), *node.controls]
        )
        found += [graph.nodes[source] for source in dict.fromkeys(sources) if source not in seen]
        seen.update(sources)
    return found


def _joined(reduction: Reduction, queue: Node) -> Stream:
    """Return the stream that a queue's enqueue ops give together: one branch, buckets, a mix, or a join on
    one source.
    """
    enqueues, used = _enqueues(reduction.graph, queue), reduction.used
    is_parallel = sum(threads for _, threads in enqueues) > 1
    branches = [_branch(reduction, node, queue, is_parallel) for node, _ in enqueues]
    streams = [branch.stream for branch in branches]
    if len(streams) == 1:
        return streams[0]
    if buckets := _buckets(streams, queue, used):
        return buckets
    queues = {tuple(queue_of(reduction.graph, read) for read in branch.reads) for branch in branches}
    if len(queues) > 1 or not branches[0].reads:
        return stages.mixed(streams, queue.place, used)
    first = streams[0]
    if not all(_are_alike(first, other) for other in streams[1:]):
        bare = [Stream(stream.flow, ()) for stream in streams]
        if any(matching.differences(bare[0], other) for other in bare[1:]):
            raise NoRule("a join whose branches read one queue in different ways", queue.place)
        if any(stage.terms for stage in first.flow.stages):
            raise NoRule("a join whose branches differ and filter", queue.place)
        fields = stages.variants([stream.fields for stream in streams], first.flow, queue.place, used)
        first = replace(first, fields=fields, effects=sum((stream.effects for stream in streams), ()))
    return _with_readers(reduction, first, branches)


def _are_alike(one: Stream, other: Stream) -> bool:
    """Whether two branches of one graph compute the same. What is unknown in both counts as alike."""
    return all(
        mismatch.aspect == "unknown" and _is_unknown(mismatch.old) and _is_unknown(mismatch.new)
        for mismatch in matching.differences(one, other)
    )


def _is_unknown(part: matching.Part) -> bool:
    """Whether a part is a term that cannot be compared: it is opaque, or has no fingerprint of Python."""
    return isinstance(part, Term) and (part.op == "Opaque" or not part.attr("python"))


def _with_readers(reduction: Reduction, stream: Stream, branches: Sequence[_Branch]) -> Stream:
    """Return the stream with the number of files that a join's readers have open at once."""
    reads = [read for branch in branches for read in branch.reads if read.kind.startswith("ReaderRead")]
    readers = {
        reader for read in reads if (reader := _holder(reduction.graph, read.inputs[0])).kind in _FORMATS
    }
    if len(readers) <= 1:
        return stream
    if len(branches[0].reads) > 1:
        raise NoRule("a join of readers that each read several sources", reads[0].place)
    reduction.used.add(Rule.READERS)
    earlier = reduction.queues[queue_of(reduction.graph, reads[0]).name].flow.stages
    return stages.with_readers(stream, len(readers), len(earlier))


def _branch(reduction: Reduction, enqueue: Node, queue: Node, is_parallel: bool) -> _Branch:
    """Return what one enqueue op puts into a queue, and the reads that it takes that from."""
    is_many, used = enqueue.kind == "QueueEnqueueMany", reduction.used
    position = Position(is_parallel=is_parallel)
    scope = Scope(reduction, Setting(position))
    if is_many and (produced := _produced(scope, enqueue, queue)):
        return _Branch(produced)
    fields = tuple(scope.value(output) for output in enqueue.inputs[1:])
    for control in enqueue.controls:
        scope.run(control)
    tests = _tests_of(scope, enqueue)
    scope.finish()
    if scope.taken:
        source = stages.zipped([stream for _, stream in scope.taken], enqueue.place, used)
        used.add(Rule.MAP)
    else:
        source = replace(stages.endless(stages.single(()), used), cursors=frozenset([queue.name]))
    position.reorderings = source.flow.reorderings
    stream = replace(source, fields=fields, effects=(*source.effects, *scope.effects))
    for test, holds in tests:
        stream = stages.keep_if(stream, test if holds else derived("LogicalNot", test), enqueue.place, used)
    if is_many:
        stream = stages.unbatch(stream, enqueue.place, used)
    return _Branch(stream, tuple(node for node, _ in scope.taken))


def _tests_of(scope: Scope, enqueue: Node) -> Guard:
    """Return the conditions under which the enqueue runs."""
    sources = [*enqueue.inputs[1:], *((name, -1) for name in enqueue.controls)]
    return tuple(dict.fromkeys(test for output in sources for test in scope.guard_at(output)))


def _produced(scope: Scope, enqueue: Node, queue: Node) -> Stream | None:
    """Return the stream of a producer, which enqueues all of a tensor in each epoch. None for other code."""
    nodes, output = scope.graph.nodes, enqueue.inputs[-1]
    epochs, shuffle = -1, None
    if len(enqueue.inputs) != 2:
        return None
    if limits := [nodes[name] for name in nodes[output[0]].controls if nodes[name].op.endswith("CountUpTo")]:
        epochs, output = limits[0].attrs["limit"], nodes[output[0]].inputs[0]
    if nodes[output[0]].op == "RandomShuffle":
        shuffle = nodes[output[0]]
        output = shuffle.inputs[0]
    # `string_input_producer` asserts that there is a file. A dataset's counterpart is to fail otherwise.
    if any(name.startswith(f"{queue.name}/Assert") for name in nodes[output[0]].controls):
        output = nodes[output[0]].inputs[0]
    trial = Scope(scope.reduction, scope.setting)
    rows = trial.value(output)
    trial.finish()
    if trial.taken:
        return None
    if stages.has_state(rows):
        raise NoRule("a producer whose data changes from epoch to epoch", enqueue.place)
    stream = stages.slices([rows], enqueue.place, scope.used)
    if shuffle:
        seed = seed_of(shuffle.attrs["seed"], shuffle.attrs["seed2"])
        stream = stages.shuffle(stream, None, seed, enqueue.place, scope.used)
    stream = stages.repeat(stream, constant(np.int64(epochs)), enqueue.place, scope.used)
    return replace(stream, effects=tuple(trial.effects), cursors=frozenset([queue.name]))


def _buckets(streams: Sequence[Stream], queue: Node, used: set[Rule]) -> Stream | None:
    """Return the stream of a queue that takes the batches of one queue for each bucket, or None."""
    if any([stage.kind for stage in stream.flow.stages[-2:]] != ["filter", "batch"] for stream in streams):
        return None
    tests = [stream.flow.stages[-2].terms[0] for stream in streams]
    if any(test.op != "Equal" or test.inputs[1].number != number for number, test in enumerate(tests)):
        return None
    first, key = streams[0], tests[0].inputs[0]
    size = first.flow.stages[-1].settings[0]
    for stream, test in zip(streams, tests, strict=True):
        first_terms, own_terms = (key, *first.fields[1:]), (test.inputs[0], *stream.fields[1:])
        is_alike = _are_alike(Stream(Flow(), first_terms), Stream(Flow(), own_terms))
        if not is_alike or stream.flow.stages[-1].settings[0] != size or stream.cursors != first.cursors:
            raise NoRule("buckets that differ from each other", queue.place)
    earlier = replace(first.flow, stages=first.flow.stages[:-2])
    flow = stages.buckets(earlier, first.flow.stages[-1], key, queue.place, used)
    return replace(first, flow=flow, fields=(opaque("a bucket's number", queue.place), *first.fields[1:]))
