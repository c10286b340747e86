"""Summarizes what a pipeline does by its structure, in terms that fit queues and datasets alike."""

from __future__ import absolute_import

import collections
import hashlib
import os

import numpy as np
import tensorflow.compat.v1 as tf

from ..odd_files import first_odd_file
from . import branch_probabilities, dropping_steps
from .graphdef import BATCHERS, DRAWS, INTERLEAVES, PYTHON_CALLS, RECORD_DATASETS, REPEATS, SHUFFLES
from .live_graph import closure

MYPY = False
if MYPY:
    from typing import Any

    from ..pipeline import Pipeline
    from .graphdef import Body, Graph, Node

ENDLESS = float("inf")
RECORD_READERS = ("TFRecordReader", "TextLineReader", "FixedLengthRecordReader")
QUEUE_TAPS = ("QueueDequeue", "QueueDequeueMany", "QueueDequeueUpTo", "ReaderRead", "ReaderReadUpTo")
# An array this long is data, not a parameter.
TABLE_ROWS = 256


def summarize(pipeline):
    # type: (Pipeline) -> dict[str, Any]
    """Return the summary of a pipeline's graph. `GraphSummary` in the harness explains each key."""
    graph = pipeline.copy()
    tap = graph.top.by_name[pipeline.tap.name]
    inside = tap.upstream() | {tap}
    kinds = {node.kind for node in inside}
    epochs = (
        None if pipeline.recorded_feeds else _epochs(tap, graph)
    )  # Only Python knows when it stops feeding.
    summary = {
        "queues": bool(kinds.intersection(QUEUE_TAPS)),
        "batched": _is_batched(tap),
        "batch_size": _size_before_maps(tap),
        "jpeg": any(node.op in ("DecodeJpeg", "DecodeAndCropJpeg", "DecodeImage") for node in graph.nodes),
        "standardizes_integers": any(map(_standardizes_integers, graph.of_kind("Cast"))),
        "padded": bool(kinds & {"PaddingFIFOQueue", "PaddedBatchDataset"}),
        "endless": None if epochs is None else epochs == ENDLESS,
        "epochs": None if epochs in (None, 0, ENDLESS) else epochs,
        "python": any(node.op in PYTHON_CALLS for node in graph.nodes),
        "parallel_python": _parallel_python(graph),
        "fed": [[recorded.end, len(recorded.items)] for recorded in pipeline.recorded_feeds],
        "dropping_steps": dropping_steps.of(graph),
        "files": _files(graph),
        "odd_file": first_odd_file(graph),
        "tables": _tables(graph),
    }  # type: dict[str, Any]
    summary.update(_summarize_order(pipeline, graph, kinds))
    summary.update(_summarize_draws(graph, inside))
    return summary


def _summarize_order(pipeline, graph, kinds):
    # type: (Pipeline, Graph, set[str]) -> dict[str, Any]
    """Return the part of the summary that concerns the order of examples: joins, threads and shuffles."""
    joins = [runner for runner in pipeline.runners if len(runner.branches) > 1]
    interleaves = [node for node in graph.of_kind(*INTERLEAVES) if _cycle_length(node) != 1]
    return {
        "joined": bool(joins),
        "merges_batches": any(runner.merges_batches for runner in joins),
        "interleaved": bool(interleaves or kinds & {"DirectedInterleaveDataset"}),
        "joined_readers": max([_count_readers(runner.taps) for runner in joins] + [1]),
        "threads": max([len(runner.threads) // len(runner.branches) for runner in pipeline.runners] + [1]),
        "shuffles": [_describe_shuffle(node, graph) for node in shuffles(graph)],
        "orders": _orders(graph),
        "sloppy": any(_is_sloppy(node) for node in graph.nodes),
    }


def _summarize_draws(graph, inside):
    # type: (Graph, set[Node]) -> dict[str, Any]
    """Return the part of the summary that concerns random ops. `inside` holds the nodes up to the tap."""
    found = draws(graph)
    return {
        "draws": [node.kind for node in found],
        "branch_probabilities": branch_probabilities.of(graph),
        "draw_seeds": ["%s %s" % (node.kind, seed_of(node)) for node in found if seed_of(node)],
        "seed_groups": [group for group, _ in seed_groups(found)],
        "parallel_seeds": _parallel_seeds(found, graph),
        "cached_draws": _cached(found, graph),
        "draws_per_example": _draws_per_example(found, inside, graph),
    }


def _standardizes_integers(cast):
    # type: (Node) -> bool
    """Whether a cast turns a standardized image back into integers, as only TensorFlow 1.14 and 1.15 do."""
    return "per_image_standardization" in cast.name and cast.type_attr("DstT").is_integer


def _count_readers(taps):
    # type: (list[Any]) -> int
    """Return how many different readers or queues the taps take from."""
    return len({tap.inputs[0].name for tap in taps})


def _source_nodes(graph):
    # type: (Graph) -> set[Node]
    """Return the nodes that compute what a producer or `from_tensor_slices` is given."""
    found = set()  # type: set[Node]
    for node in graph.of_kind("QueueEnqueueMany", "TensorSliceDataset"):
        needs = node.local_ancestors()
        if node.body.runs_once and not any(need.kind in QUEUE_TAPS + ("IteratorGetNext",) for need in needs):
            found |= needs
    return found | _epoch_nodes(graph)


def _epoch_nodes(graph):
    # type: (Graph) -> set[Node]
    """Return the nodes of a map that computes a whole epoch from variables, as in
    `range(1).repeat().map(f)`.
    """
    found = set()  # type: set[Node]
    for node in graph.of_kind("MapDataset"):
        source = node.inputs[0]
        while source and source.kind in REPEATS:
            source = source.inputs[0]
        if source and source.kind == "RangeDataset" and source.number(1) == 1:
            found.update(node.contents())
    return found


def shuffles(graph):
    # type: (Graph) -> list[Node]
    """Return the nodes that change the order of examples."""
    source = _source_nodes(graph)
    return [
        node
        for node in graph.of_kind("RandomShuffleQueue", "RandomShuffle", *SHUFFLES)
        if (node.op != "RandomShuffle" or node in source) and _pool(node) != 1
    ]


def draws(graph):
    # type: (Graph) -> list[Node]
    """Return the random ops that change values."""
    source = _source_nodes(graph)
    return [
        node
        for node in graph.nodes
        if node.op in DRAWS and (node.op != "RandomShuffle" or node not in source)
    ]


def seed_of(node):
    # type: (Node) -> tuple[Any, Any] | None
    """Return the two seeds of a random op or a shuffle, or None if it is not seeded."""
    if node.kind in SHUFFLES:
        seed = (node.number(2), node.number(3)) if len(node.inputs) > 3 else (0, 0)  # type: tuple[Any, Any]
    else:
        seed = (node.proto.attr["seed"].i, node.proto.attr["seed2"].i)
    return None if seed == (0, 0) else seed


def seed_groups(nodes):
    # type: (list[Node]) -> list[tuple[int, Node]]
    """Return each node with the number of its group, from 0. Nodes that share a seed share a group."""
    numbers = {}  # type: dict[Any, int]
    return [(numbers.setdefault(seed_of(node) or node, len(numbers)), node) for node in nodes]


def _pool(node):
    # type: (Node) -> int | None
    """Return how many items a shuffle chooses from, at the least. None if the graph does not tell."""
    if node.kind == "RandomShuffleQueue":
        return max(int(node.proto.attr["min_after_dequeue"].i), 2)
    if node.kind in SHUFFLES:
        return node.number(1)
    items = node.value(0)
    return None if items is None else len(items)


def _splits(node):
    # type: (Node) -> bool
    """Whether a node turns one item into many examples."""
    if node.kind in ("ReaderRead", "ReaderReadUpTo"):
        return any(ancestor.kind in RECORD_READERS for ancestor in node.local_ancestors())
    if node.kind == "QueueEnqueueMany":
        return any(ancestor.kind in QUEUE_TAPS for ancestor in node.local_ancestors())
    return node.kind in RECORD_DATASETS + ("UnbatchDataset",) or (
        node.kind == "TensorSliceDataset" and not node.body.runs_once
    )


def _undoes_a_batch(node, below):
    # type: (Node, list[Node]) -> bool
    """Whether a node is an `unbatch` of what one of the nodes `below` a shuffle has batched."""
    batchers = [other for other in below if other.kind in BATCHERS + ("GroupByWindowDataset",)]
    return node.kind == "UnbatchDataset" and bool(node.upstream().intersection(batchers))


def _describe_shuffle(node, graph):
    # type: (Node, Graph) -> dict[str, Any]
    """Describe what a node shuffles, and how. `Shuffle` in the harness explains each key."""
    above = node.upstream()
    # A queue's handle is an input of its own enqueue ops, which must not count as coming after it.
    below = [other for other in graph.nodes if other not in above and node in other.upstream()]
    if node.op == "RandomShuffle" and node in _epoch_nodes(graph):
        level = "examples"
    elif any(_splits(other) and not _undoes_a_batch(other, below) for other in below):
        level = "files"
    elif node.kind != "RandomShuffle" and _is_batched(node):
        level = "batches"
    else:
        level = "examples"
    attrs = node.proto.attr
    once = "reshuffle_each_iteration" in attrs and not attrs["reshuffle_each_iteration"].b
    if node.op == "RandomShuffle":
        once = any(node in slices.local_ancestors() for slices in graph.of_kind("TensorSliceDataset"))
    spans_epochs = node.kind == "RandomShuffleQueue" or any(earlier.kind in REPEATS for earlier in above)
    return {
        "level": level,
        "pool": _pool(node),
        "room": int(attrs["capacity"].i) if node.kind == "RandomShuffleQueue" else _pool(node),
        "whole": _is_whole(node),
        "fresh": spans_epochs or not (once or _cached([node], graph, node.body)),
        "spans_epochs": spans_epochs,
        "seed": seed_of(node),
    }


def _is_whole(node):
    # type: (Node) -> bool
    """Whether a shuffle covers all of its source."""
    if node.kind not in SHUFFLES:
        return node.op == "RandomShuffle"
    source = node.inputs[0]
    while source and source.kind in ("MapDataset", "ParallelMapDataset", "OptionsDataset", "ZipDataset"):
        source = source.inputs[0]
    if not source or source.kind != "TensorSliceDataset":
        return False
    items, pool = source.value(0), _pool(node)
    return items is not None and pool is not None and pool >= len(items)


def _streams_into(node):
    # type: (Node) -> list[Node]
    """Return the datasets, queues and taps whose elements a node takes."""
    if node.op == "OneShotIterator":
        return node.bodies[0].results
    if node.kind.endswith("Queue"):
        needs = [need for feeder in node.feeders for need in _stage(feeder)]
        return [need for need in needs if need.kind in QUEUE_TAPS + ("IteratorGetNext",)]
    if node.feeders:
        return node.feeders
    if node.kind in ("ZipDataset", "ConcatenateDataset", "DirectedInterleaveDataset"):
        inputs = node.inputs[1:] if node.kind == "DirectedInterleaveDataset" else node.inputs
    else:
        inputs = node.inputs[1:2] if node.kind.startswith("ReaderRead") else node.inputs[:1]
    carriers = ("Dataset", "Queue", "Iterator", "Identity", "Switch", "IteratorFromStringHandle")
    return [source for source in inputs if source and source.kind.endswith(carriers)]


def _stage(feeder):
    # type: (Node) -> set[Node]
    """Return the nodes that one enqueue op runs, up to the taps that it reads."""
    return closure(
        [feeder],
        lambda node: (
            [] if node.kind in QUEUE_TAPS else [source for source in node.inputs if source] + node.controls
        ),
    )


def _is_batched(node):
    # type: (Node) -> bool
    """Whether the elements that leave a node are batches."""
    if node.kind in BATCHERS or any(inner.kind in BATCHERS for inner in _inner_datasets(node)):
        return True
    if node.kind == "UnbatchDataset" or any(
        step.kind == "QueueEnqueueMany" for feeder in node.feeders for step in _stage(feeder)
    ):
        return False
    return any(map(_is_batched, _streams_into(node)))


def _size_before_maps(node):
    # type: (Node) -> int | None
    """Return the batch size where a map follows the batcher, and else None.

    Such a map may reshape the batch, so that its own shapes no longer tell its size.
    """
    passed = []
    while node.kind not in BATCHERS and len(_streams_into(node)) == 1:
        passed.append(node.kind)
        node = _streams_into(node)[0]
    is_mapped = "MapDataset" in passed or "ParallelMapDataset" in passed
    if (
        not is_mapped
        or node.kind not in BATCHERS
        or {"UnbatchDataset", "FlatMapDataset"}.intersection(passed)
    ):
        return None
    sizes = [dim.size for shape in node.proto.attr["output_shapes"].list.shape for dim in shape.dim[:1]]
    return sizes[0] if sizes and sizes[0] > 0 else None


def _inner_datasets(node):
    # type: (Node) -> list[Node]
    """Return the datasets that a `flat_map` or its kin builds for each element."""
    flattens = node.kind in INTERLEAVES + ("FlatMapDataset", "GroupByWindowDataset")
    return [inner for inner in node.contents() if inner.kind.endswith("Dataset")] if flattens else []


def _epochs(node, graph):
    # type: (Node, Graph) -> float | None
    """Return how often the data passes a node: a count, ENDLESS, 0 if it ends within a pass, or None if
    unknown.
    """
    if node.kind.endswith("Queue"):
        return _combine(max, [_stage_epochs(feeder, graph) for feeder in node.feeders])
    if node.kind in ("GeneratorDataset", "TakeWhileDataset"):
        return None
    if node.kind == "RandomDataset" or (node.kind == "RangeDataset" and (node.number(1) or 0) > 2**60):
        return ENDLESS
    if node.kind == "TakeDataset" and node.number(1) != -1:
        return 0
    counts = [_epochs(source, graph) for source in _streams_into(node)] or [1]
    epochs = _combine(min if node.kind == "ZipDataset" else max, counts)
    if node.kind in REPEATS:
        count = node.number(1 if node.kind == "RepeatDataset" else 4)
        return _times(epochs, None if count is None else ENDLESS if count < 0 else count)
    if node.kind in INTERLEAVES + ("FlatMapDataset",):
        return _times(
            epochs, _combine(max, [_epochs(result, graph) for result in node.bodies[0].results] or [1])
        )
    return epochs


def _stage_epochs(feeder, graph):
    # type: (Node, Graph) -> float | None
    """Return how often the data passes an enqueue op: the least of its limits and its sources' epochs."""
    counts = [ENDLESS]  # type: list[float | None]
    for node in _stage(feeder):
        if node.op.endswith("CountUpTo"):
            counts.append(node.proto.attr["limit"].i)
        elif node.kind in QUEUE_TAPS + ("IteratorGetNext",):
            counts.append(_epochs(node, graph))
    return _combine(min, counts)


def _combine(choose, counts):
    # type: (Any, list[float | None]) -> float | None
    """Return `choose(counts)`, or None if there is no count or any is unknown."""
    return None if not counts or None in counts else choose(counts)


def _times(first, second):
    # type: (float | None, float | None) -> float | None
    """Multiply two numbers of epochs, of which either may be endless or unknown."""
    if ENDLESS in (first, second):
        return ENDLESS
    return None if first is None or second is None else first * second


def _orders(graph):
    # type: (Graph) -> int
    """Return the most orders that meet in one example.

    With more than one, its fields are paired by chance.
    """
    found = shuffles(graph)
    meetings = [
        [source for source in _streams_into(node) if carries_data(source)]
        for node in graph.of_kind("ZipDataset")
        if node.body.runs_once
    ]
    for queue in graph.nodes:
        meetings += map(_taps_that_meet, queue.feeders)
    most = 1
    for streams in meetings:
        orders = set()
        for index, stream in enumerate(streams):
            above = stream.upstream() | {stream}
            orders.add(tuple(seed_of(node) or ("unseeded", index) for node in found if node in above))
        most = max(most, len(orders))
    return most


def _taps_that_meet(feeder):
    # type: (Node) -> list[Node]
    """Return the taps of one enqueue op.

    Those that fill a block from one queue count once, being rows apart.
    """
    taps = [step for step in _stage(feeder) if step.kind in QUEUE_TAPS]
    if feeder.kind != "QueueEnqueueMany":
        return taps
    return list({tuple(_streams_into(tap)): tap for tap in taps}.values())


def carries_data(node):
    # type: (Node) -> bool
    """Whether a dataset's elements come from files or slices, unlike a counter or a repeated constant."""
    return any(
        earlier.kind in RECORD_DATASETS + ("TensorSliceDataset",) for earlier in node.upstream() | {node}
    )


def _draws_per_example(found, inside, graph):
    # type: (list[Node], set[Node], Graph) -> bool
    """Whether each example gets its own draws from the `found` ops, so that none serves several."""
    if not inside.issuperset(found):
        return False
    for node in graph.nodes:
        if node.kind in ("QueueEnqueueMany", "UnbatchDataset") and node.upstream().intersection(found):
            return False
    return not any(earlier.kind in BATCHERS for node in found for earlier in node.upstream()) and not any(
        node.op != "OneShotIterator" and node.contents().intersection(found) and _is_batched(node)
        for node in graph.nodes
    )


def parallel_calls(node):
    # type: (Node) -> int | None
    """Return which input of a node holds its number of parallel calls, or None if it has none."""
    if node.kind == "ParallelMapDataset" or node.op.startswith("ParallelInterleaveDatasetV"):
        return -1
    return -2 if node.kind == "MapAndBatchDataset" else None


def _is_parallel(node):
    # type: (Node) -> bool
    index = parallel_calls(node)
    return index is not None and node.number(index) != 1


def _cycle_length(node):
    # type: (Node) -> int | None
    """Return how many inputs an interleave keeps open, if that is a constant."""
    return node.number(1 + len(node.proto.attr["Targuments"].list.type))


def _is_sloppy(node):
    # type: (Node) -> bool
    """Whether a parallel stage may reorder its elements."""
    attrs = node.proto.attr
    relaxed = ("sloppy" in attrs and attrs["sloppy"].b) or (
        "deterministic" in attrs and attrs["deterministic"].s == b"false"
    )
    return bool(relaxed and _is_parallel(node))


def _parallel_seeds(found, graph):
    # type: (list[Node], Graph) -> bool
    """Whether ops that share a seed run for several examples at once, which lets their draws cross."""
    groups = seed_groups(found)
    sizes = collections.Counter(group for group, _ in groups)
    shared = {node for group, node in groups if sizes[group] > 1}
    return any(_is_parallel(node) and shared & node.contents() for node in graph.nodes)


def _parallel_python(graph):
    # type: (Graph) -> bool
    """Whether a parallel stage calls Python."""
    return any(
        inner.op in PYTHON_CALLS for node in graph.nodes if _is_parallel(node) for inner in node.contents()
    )


def _cached(nodes, graph, body=None):
    # type: (list[Node], Graph, Body | None) -> bool
    """Whether later epochs replay what these nodes gave in the first.

    With the nodes' `body`, a cache that is made for each of their elements does not count.
    """
    caches = [c for c in graph.of_kind("CacheDataset") if not body or c.body.runs_once or c.body is body]
    repeated = {earlier for node in graph.of_kind(*REPEATS) for earlier in node.upstream()}
    return any(cache in repeated and cache.upstream().intersection(nodes) for cache in caches)


def _files(graph):
    # type: (Graph) -> list[tuple[str, int]]
    """Return the existing files that the graph names, each with the most times that one list names it."""
    counts = collections.OrderedDict()  # type: dict[str, int]
    for node in graph.of_kind("Const", "MatchingFiles"):
        if node.op == "Const" and node.type_attr("dtype") != tf.string:
            continue
        value = node.constant()
        names = np.ravel([] if value is None else value)
        if len(names) and b"\0" not in names[0] and os.path.isfile(names[0]):
            paths = [os.path.abspath(name).decode("utf-8", "replace") for name in names]
            times = collections.Counter(paths)
            for path in paths:
                counts[path] = max(counts.get(path, 0), times[path])
    return list(counts.items())


def _tables(graph):
    # type: (Graph) -> list[list[Any]]
    """Return the length and a digest of each large array in the graph."""
    found = set()
    for node in graph.of_kind("Const"):
        dims = node.proto.attr["value"].tensor.tensor_shape.dim
        if dims and dims[0].size >= TABLE_ROWS:
            value = node.constant()
            content = b"\0".join(value.ravel()) if value.dtype == object else value.tobytes()
            found.add((len(value), hashlib.sha256(content).hexdigest()))
    return [list(table) for table in sorted(found)]
