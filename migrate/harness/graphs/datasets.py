"""Reduces a dataset, and the iterator that reads it, to a stream.

`_STEPS` has a function for each dataset op.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from migrate.harness.graphs import folding, stages
from migrate.harness.graphs.evaluation import Scope, Setting
from migrate.harness.graphs.exported import Node, Shape, as_shape
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.sparse import holds_sparse
from migrate.harness.graphs.terms import (
    NoRule,
    Position,
    Stage,
    Stream,
    Term,
    constant,
    derived,
    opaque,
    subterms,
)
from migrate.harness.graphs.values import seed_of

_MOST_COUNTED = 10_000_000
_ENDLESS_RANGE = np.iinfo(np.int64).max


def dataset_op(scope: Scope, node: Node) -> list[Term] | None:
    """Return the output terms of an op that makes a dataset or takes from an iterator, or None for any other
    op.
    """
    if node.op in ("IteratorGetNext", "IteratorGetNextSync"):
        if scope.nodes is not scope.graph.nodes:
            raise NoRule("an iterator inside a dataset's function", node.place)
        stream = _iterated(scope, scope.graph.nodes[node.inputs[0][0]])
        scope.set_guard((node.name, -1), ())
        scope.taken.append((node, stream))
        return list(stream.fields)
    if node.op.startswith("Dummy"):
        return [derived(node.op)]
    if not node.kind.endswith("Dataset"):
        return None
    inputs = scope.inputs(node)
    if node.op == "RewriteDataset" and inputs[1].value == b"replicate_on_split":
        return inputs[:1]  # It tells the tf.data service how to split the numbers of `enumerate`.
    made = derived(node.kind, *inputs, place=node.place)
    made.open = partial(_opened, scope, node, inputs)
    return [made]


def _iterated(scope: Scope, iterator: Node) -> Stream:
    """Return the stream of the dataset that an iterator reads."""
    graph = scope.graph
    while iterator.op == "Identity" or iterator.kind in (
        "IteratorFromStringHandle",
        "IteratorToStringHandle",
    ):
        is_fed = iterator.kind == "IteratorFromStringHandle"
        iterator = graph.nodes[graph.feeders[iterator.name][0] if is_fed else iterator.inputs[0][0]]
    for control in iterator.controls:
        scope.run(control)
    once = Scope(scope.reduction, Setting(is_once=True))
    if iterator.op == "OneShotIterator":
        [dataset] = once.call(iterator.attrs["dataset_factory"], [])
    elif iterator.name in graph.feeders:
        dataset = once.value(graph.nodes[graph.feeders[iterator.name][0]].inputs[0])
    else:
        raise NoRule(iterator.op, iterator.place)
    once.finish()
    if once.taken:
        raise NoRule("a dataset that is made from another pipeline's batch", iterator.place)
    stream = _stream_of(dataset)
    return replace(stream, effects=(*once.effects, *stream.effects), cursors=frozenset([iterator.name]))


def _stream_of(dataset: Term) -> Stream:
    """Return a fresh stream of the dataset that a term stands for."""
    if not dataset.open:
        raise NoRule(f"a dataset that comes from {dataset.op}", dataset.place)
    return dataset.open()


def _opened(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of a dataset op, by its function in `_STEPS`."""
    if node.kind not in _STEPS:
        raise NoRule(node.kind, node.place)
    stream = _STEPS[node.kind](scope, node, inputs)
    for field, sizes in zip(stream.fields, node.attrs.get("output_shapes", ()), strict=False):
        if field.shape is None and field.op != "Sparse":
            field.shape = as_shape(sizes)
    return stream


def _slices(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of `from_tensor_slices`. Inside a `flat_map`, that is an `unbatch`."""
    if (
        not scope.setting.is_once
        and any(column.varies for column in inputs)
        and folding.length(inputs[0]).number != 1
    ):
        return stages.unbatch(stages.single(inputs), node.place, scope.used)
    return stages.slices(inputs, node.place, scope.used)


def _whole(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of `from_tensors`."""
    return stages.single(inputs)


def _range(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of `Dataset.range`, as the slices of a constant."""
    start, stop, step = (term.number for term in inputs)
    if start is None or stop is None or not step or abs(stop - start) > _MOST_COUNTED:
        raise NoRule("a range that is long or no constant", node.place)
    numbers = np.arange(start, stop, step, dtype=node.attrs["output_types"][0])
    return stages.slices([constant(numbers, node.place)], node.place, scope.used)


def _records(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of a TFRecord, text or fixed-length record dataset."""
    names, *given = inputs
    if any(term.value is None for term in given):
        raise NoRule(f"a {node.kind} whose settings are no constants", node.place)
    settings = [term.value.tolist() for term in given if term.value is not None]
    settings = [value.decode() if isinstance(value, bytes) else value for value in settings]
    match node.kind, settings:
        case "TFRecordDataset", [compression, _] | [compression, _, [] | [0]]:
            how: tuple[object, ...] = ("TFRecord", compression)
        case "TextLineDataset", ["", _]:
            how = ("TextLine", 0)
        case "FixedLengthRecordDataset", [header, record, footer, _, *compression]:
            how = ("FixedLengthRecord", header, record, footer, "".join(compression))
        case _:
            raise NoRule(f"a {node.kind} with these settings", node.place)
    files = stages.single([names]) if names.shape == () else stages.slices([names], node.place, scope.used)
    return stages.read(files, files.fields[0], how, node.place, scope.used)


def _skip(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `skip`. Within one text file, that skips header lines."""
    stream, count = _stream_of(inputs[0]), inputs[1].number
    if count == 0:
        return stream
    match stream.flow.source, stream.flow.stages:
        case None, [Stage(kind="read", settings=("TextLine", skipped, 1)) as read] if count and count > 0:
            read = replace(read, settings=("TextLine", skipped + count, 1))
            return replace(stream, flow=replace(stream.flow, stages=(read,)))
    return _other_stage(stream, node, count)


def _other_stage(stream: Stream, node: Node, *settings: int | None) -> Stream:
    """Return the stream with a stage that no queue has, which matches only the same stage."""
    if None in settings:
        raise NoRule(f"a {node.kind} whose settings are no constants", node.place)
    stage = Stage(node.kind.removesuffix("Dataset").lower(), settings, place=node.place)
    return replace(stream, flow=stream.flow.then(stage))


def _cache(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `cache`, which has a rule only if every epoch is the same."""
    stream = _stream_of(inputs[0])
    terms = [*stream.fields, *(term for stage in stream.flow.stages for term in stage.terms)]
    reads_variable = any(term.op == "ValueOf" for term in subterms(*terms))
    if stream.flow.reorderings or reads_variable or any(map(stages.has_state, terms)):
        raise NoRule("a cache of what may change from epoch to epoch", node.place)
    # Behind `repeat` it holds each epoch. Made for each element, it may give what it kept for another.
    if not scope.setting.is_once or any(stage.kind == "repeat" for stage in stream.flow.stages):
        return _other_stage(stream, node)
    scope.used.add(Rule.CACHE)
    return stream


def _take_or_shard(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `take` or `shard`. One that keeps everything adds no stage."""
    stream, settings = _stream_of(inputs[0]), [term.number for term in inputs[1:]]
    return stream if settings in ([-1], [1, 0]) else _other_stage(stream, node, *settings)


def _apply(
    scope: Scope, node: Node, stream: Stream, function: str, captured: list[Term], is_parallel: bool
) -> Stream:
    """Return the stream whose fields are the results of a function on each element."""
    position = Position(stream.flow.reorderings, is_parallel or scope.setting.position.is_parallel)
    # Inside `flat_map`, such a value is the same for all the elements of one inner dataset.
    captured = [derived("Outer", term) if stages.has_state(term) else term for term in captured]

    def results(turn: int | None) -> tuple[Scope, list[Term]]:
        caller = Scope(scope.reduction, Setting(position, turn=turn), {})
        return caller, caller.call(node.attrs[function], [*stream.fields, *captured])

    caller, fields = results(None)
    if not scope.setting.is_once and any(
        term.seed and term.position is position for term in subterms(*fields)
    ):
        raise NoRule("a seeded op in a dataset that is made anew for each element", node.place)
    effects = caller.effects
    if len(caller.turns) > 1:
        raise NoRule("switch_case", node.place)
    for count in caller.turns:
        turns = [results(turn) for turn in range(count)]
        fields = list(stages.variants([variant for _, variant in turns], stream.flow, node.place, scope.used))
        effects = [effect for turn, _ in turns for effect in turn.effects]
    return replace(stream, fields=tuple(fields), effects=(*stream.effects, *effects))


def _map(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `map`."""
    scope.used.add(Rule.MAP)
    _require_order(node)
    captured = inputs[1 : 1 + len(node.attrs["Targuments"])]
    is_parallel = node.kind == "ParallelMapDataset" and inputs[-1].number != 1
    return _apply(scope, node, _stream_of(inputs[0]), "f", captured, is_parallel)


def _require_order(node: Node) -> None:
    """Raise `NoRule` if a parallel step may reorder its elements."""
    if node.attrs.get("sloppy") or node.attrs.get("deterministic") == "false":
        raise NoRule("a step that may reorder elements", node.place)


def _filter(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `filter`."""
    stream = _stream_of(inputs[0])
    tested = _apply(scope, node, stream, "predicate", inputs[1:], False)
    return stages.keep_if(replace(stream, effects=tested.effects), tested.fields[0], node.place, scope.used)


def _flat_map(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `flat_map` or `interleave`."""
    _require_order(node)
    count = len(node.attrs["Targuments"])
    captured, settings = inputs[1 : 1 + count], [term.number for term in inputs[1 + count :]]
    cycle, block = settings[:2] or (1, 1)
    outer = _stream_of(inputs[0])
    made = _apply(scope, node, outer, "f", captured, node.kind == "ParallelInterleaveDataset" and cycle != 1)
    inner = _stream_of(made.fields[0])
    stream = stages.nested(replace(outer, effects=made.effects), inner, node.place)
    if cycle == 1:
        return stream
    if cycle is None or cycle < 1 or block != 1:
        raise NoRule("an interleave in blocks, or of no constant width", node.place)
    scope.used.add(Rule.READERS)
    return stages.with_readers(stream, cycle, len(outer.flow.stages))


def _shuffle(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `shuffle`."""
    seeds = [term.number for term in inputs[2:4]]
    if len(seeds) < 2 or None in seeds or not scope.setting.is_once:
        raise NoRule("a shuffle whose seed is no constant, or that is made for each element", node.place)
    stream = _stream_of(inputs[0])
    shuffled = stages.shuffle(stream, inputs[1], seed_of(*seeds), node.place, scope.used)
    if node.attrs.get("reshuffle_each_iteration", True) or shuffled is stream:
        return shuffled
    once = replace(shuffled.flow.stages[-1], settings=("in one order for every epoch",))
    return replace(shuffled, flow=stream.flow.then(once))


def _repeat(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `repeat`."""
    return stages.repeat(_stream_of(inputs[0]), inputs[1], node.place, scope.used)


def _batch(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `batch` or `padded_batch`."""
    stream, size, drops = _stream_of(inputs[0]), inputs[1], inputs[-1].number if node.op.endswith("V2") else 0
    if drops is None:
        raise NoRule("a drop_remainder that is no constant", node.place)
    padded = _padding(stream, node, inputs[2:]) if node.kind == "PaddedBatchDataset" else []
    is_inner = not scope.setting.is_once and stream.flow.source is None and bool(stream.flow.stages)
    return stages.batch(stream, size, bool(drops), node.place, scope.used, padded, within_file=is_inner)


def _map_and_batch(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `map_and_batch`, as its two steps."""
    *captured, size, calls, drops = inputs[1:]
    if drops.number is None:
        raise NoRule("a drop_remainder that is no constant", node.place)
    scope.used.add(Rule.FUSED)
    mapped = _apply(scope, node, _stream_of(inputs[0]), "f", captured, calls.number != 1)
    return stages.batch(mapped, size, bool(drops.number), node.place, scope.used)


def _shuffle_and_repeat(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `shuffle_and_repeat`, as its two steps."""
    scope.used.add(Rule.FUSED)
    return stages.repeat(_shuffle(scope, node, inputs), inputs[4], node.place, scope.used)


def _ignore_errors(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `ignore_errors`."""
    return _other_stage(_stream_of(inputs[0]), node)


def _padding(stream: Stream, node: Node, given: list[Term]) -> list[Shape]:
    """Return for each field the sizes that it is padded to, where None is the longest; or None if it is not
    padded.
    """
    padded: list[Shape] = []
    count = len(stream.fields)
    for field, sizes, filler in zip(stream.fields, given[:count], given[count : 2 * count], strict=True):
        if sizes.value is None or filler.value is None or filler.value.item() not in (0, b""):
            raise NoRule("padding with values of its own", node.place)
        own = field.shape or (None,) * sizes.value.size
        pairs = list(zip(sizes.value.tolist(), own, strict=True))
        wanted = tuple(None if size in (-1, static) else size for size, static in pairs)
        is_needed = (any(wanted) or None in own) and not holds_sparse(field)
        padded.append(wanted if is_needed else None)
    return padded


def _unbatch(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream after `unbatch`."""
    return stages.unbatch(_stream_of(inputs[0]), node.place, scope.used)


def _zip(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of `zip`, or of `enumerate`, which is a zip with an endless range."""
    counter = inputs[0]
    if counter.op == "RangeDataset" and counter.inputs[1].number == _ENDLESS_RANGE and len(inputs) == 2:
        stream = _stream_of(inputs[1])
        return replace(stream, fields=(_enumerated(scope, counter, stream), *stream.fields))
    return stages.zipped([_stream_of(dataset) for dataset in inputs], node.place, scope.used)


def _enumerated(scope: Scope, counter: Term, stream: Stream) -> Term:
    """Return the number that `enumerate` gives to each element."""
    start, _, step = (term.number for term in counter.inputs)
    match stream.flow.source, stream.flow.stages:
        case None, [Stage(kind="read") as read] if start is not None and step == 1:
            skipped = read.settings[1] if read.settings[0] == "TextLine" else 0
            return stages.record_number(read, start - skipped, scope.used)
    if (start, step) == (0, 1) and scope.setting.is_once:
        return Term("Count", identity=object(), shape=(), place=counter.place, varies=True)
    return opaque("enumerate", counter.place)


def _random(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the endless stream of a `RandomDataset`."""
    number = Term("RandomNumber", identity=object(), shape=(), place=node.place, varies=True)
    return stages.endless(stages.single([number]), scope.used)


def _sample(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of `sample_from_datasets`."""
    selector, *datasets = inputs
    [choice] = _stream_of(selector).fields
    choice = folding.without_casts(choice)
    draw = choice.inputs[0] if choice.op == "Squeeze" else choice
    logits = draw.inputs[0].value if draw.op == "StatelessMultinomial" else None
    is_even = logits is not None and logits.shape == (1, len(datasets)) and len(set(logits.flat)) == 1
    is_random = any(term.op == "RandomNumber" for term in subterms(draw))
    if not is_random or node.attrs.get("stop_on_empty_dataset"):
        raise NoRule("a choice among datasets that is not random, or stops with the first", node.place)
    stream = stages.mixed([_stream_of(dataset) for dataset in datasets], node.place, scope.used)
    return (
        stream
        if is_even
        else replace(stream, flow=stream.flow.then(Stage("uneven weights", place=node.place)))
    )


def _group_by_window(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of a `group_by_window` that batches each window, as buckets."""
    counts = [len(node.attrs[f"T{name}_func_other_arguments"]) for name in ("key", "reduce")]
    for_key, for_reduce = inputs[1 : 1 + counts[0]], inputs[1 + counts[0] : 1 + sum(counts)]
    stream = _stream_of(inputs[0])
    [key] = _apply(scope, node, stream, "key_func", for_key, False).fields
    some_key = Term("BucketKey", shape=(), varies=True)
    once = Scope(scope.reduction, Setting(is_once=True), {})
    [window] = once.call(node.attrs["window_size_func"], [some_key, *inputs[1 + sum(counts) :]])
    collected = derived("Window")
    collected.open = lambda: replace(stream, flow=stream.flow.then(Stage("window")))
    [reduced] = once.call(node.attrs["reduce_func"], [some_key, collected, *for_reduce])
    batches = _stream_of(reduced)
    *earlier, start, last = batches.flow.stages
    if (
        start.kind != "window"
        or last.kind != "batch"
        or window.number is None
        or window.number != last.settings[0]
    ):
        raise NoRule("group_by_window that does not batch each window", node.place)
    flow = stages.buckets(replace(batches.flow, stages=tuple(earlier)), last, key, node.place, scope.used)
    return replace(batches, flow=flow)


def _unchanged(scope: Scope, node: Node, inputs: list[Term]) -> Stream:
    """Return the stream of the input, for a step such as `prefetch` that changes no element and no order."""
    optimizations = [text for term in inputs[1:2] if term.value is not None for text in term.value.flat]
    # The first field of the options is `deterministic`.
    if b"make_sloppy" in optimizations or node.attrs.get("serialized_options", "").startswith("\x08\x00"):
        raise NoRule("options that let elements be reordered", node.place)
    scope.used.add(Rule.PREFETCH)
    return _stream_of(inputs[0])


_STEPS: dict[str, Callable[[Scope, Node, list[Term]], Stream]] = {
    "TensorSliceDataset": _slices,
    "TensorDataset": _whole,
    "RangeDataset": _range,
    **dict.fromkeys(("TFRecordDataset", "TextLineDataset", "FixedLengthRecordDataset"), _records),
    "RandomDataset": _random,
    "CacheDataset": _cache,
    "SkipDataset": _skip,
    **dict.fromkeys(("TakeDataset", "ShardDataset"), _take_or_shard),
    **dict.fromkeys(("MapDataset", "ParallelMapDataset"), _map),
    "FilterDataset": _filter,
    **dict.fromkeys(("FlatMapDataset", "InterleaveDataset", "ParallelInterleaveDataset"), _flat_map),
    "ShuffleDataset": _shuffle,
    "RepeatDataset": _repeat,
    **dict.fromkeys(("BatchDataset", "PaddedBatchDataset"), _batch),
    "MapAndBatchDataset": _map_and_batch,
    "ShuffleAndRepeatDataset": _shuffle_and_repeat,
    "IgnoreErrorsDataset": _ignore_errors,
    "UnbatchDataset": _unbatch,
    "ZipDataset": _zip,
    "DirectedInterleaveDataset": _sample,
    "GroupByWindowDataset": _group_by_window,
    **dict.fromkeys(("PrefetchDataset", "OptimizeDataset", "ModelDataset", "OptionsDataset"), _unchanged),
    **dict.fromkeys(
        ("FinalizeDataset", "MaxIntraOpParallelismDataset", "PrivateThreadPoolDataset"), _unchanged
    ),
}
