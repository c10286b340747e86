"""Adds a source or a stage to a stream, in normal form. Queues and datasets both come here."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from migrate.harness.graphs import folding
from migrate.harness.graphs.exported import Place, Shape
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.terms import (
    Flow,
    NoRule,
    Several,
    Slices,
    Stage,
    Stream,
    Term,
    constant,
    subterms,
)

Used = set[Rule]


def single(fields: Sequence[Term]) -> Stream:
    """Return the stream of one element."""
    return Stream(Flow(), tuple(fields))


def slices(columns: Sequence[Term], place: Place | None, used: Used) -> Stream:
    """Return the stream of the columns' rows."""
    used.add(Rule.SLICES)
    count = folding.length(columns[0])
    if count.number == 1:
        return Stream(Flow(), tuple(folding.only_row(column) for column in columns))
    source = Slices(count, place)
    index = Term("Index", inputs=(count,), identity=source, shape=(), place=place, varies=True)
    return Stream(Flow(source), tuple(folding.row_at(column, index) for column in columns))


def shuffle(
    stream: Stream, pool: Term | None, seed: Hashable | None, place: Place | None, used: Used
) -> Stream:
    """Return the stream shuffled among `pool` elements.

    None is the shuffle of a producer, which takes all.
    """
    flow = stream.flow
    if not flow.stages and (pool is None or _holds_all(pool, flow)):
        used.add(Rule.SHUFFLE_ALL)
        if flow.source is None:
            return stream
        count = flow.source.count.number if isinstance(flow.source, Slices) else None
        return replace(stream, flow=flow.then(Stage("shuffle all", seed=seed, pool=count, place=place)))
    assert pool is not None
    if seed is None and _is_mixed_already(flow):
        used.add(Rule.MIXED_ALREADY)
        return stream
    used.add(Rule.SHUFFLE)
    if (most := folding.upper_bound(pool)) is not None and most <= 1:
        return stream
    if pool.number is None:
        raise NoRule("a shuffle whose size is no constant", place)
    return replace(stream, flow=flow.then(Stage("shuffle", seed=seed, pool=pool.number, place=place)))


def _is_mixed_already(flow: Flow) -> bool:
    """Whether the flow only repeats a shuffle of all rows, which has no seed."""
    kinds = [stage.kind for stage in flow.stages]
    return kinds in (["shuffle all"], ["shuffle all", "repeat"]) and flow.stages[0].seed is None


def _holds_all(pool: Term, flow: Flow) -> bool:
    """Whether a shuffle buffer of this size surely holds every element of the flow's source."""
    if not isinstance(flow.source, Slices):
        return flow.source is None
    count = flow.source.count
    most = folding.upper_bound(count)
    if pool.number is not None:
        return most is not None and pool.number >= most
    return folding.is_at_least(pool, count)


def repeat(stream: Stream, count: Term, place: Place | None, used: Used) -> Stream:
    """Return the stream repeated `count` times.

    The stage goes as early as it can, and merges with a repeat there.
    """
    if count.number is None:
        raise NoRule("a number of epochs that is no constant", place)
    epochs, stages = max(count.number, -1), list(stream.flow.stages)
    if epochs == 1 or (stream.flow.is_endless and epochs):
        return stream
    used.add(Rule.REPEAT)
    at = len(stages)
    while at and _commutes_with_repeat(replace(stream.flow, stages=tuple(stages[:at])), used):
        at -= 1
    if at and stages[at - 1].kind == "repeat":
        at -= 1
        epochs = -1 if epochs < 0 else epochs * stages.pop(at).settings[0]
    stages.insert(at, Stage("repeat", (epochs,), place=place))
    if epochs < 0:
        stages[at:] = [_without_remainder(stage) for stage in stages[at:]]
    return replace(stream, flow=replace(stream.flow, stages=tuple(stages)))


def restarted(stream: Stream, passes: int, used: Used) -> Stream:
    """Return the stream of an iterator that is read to its end `passes` times."""
    seeds = [stage.seed for stage in stream.flow.stages] + [term.seed for term in subterms(*stream.fields)]
    if any(seeds) or isinstance(stream.flow.source, Several):
        raise NoRule("a restarted iterator with seeds, or with several sources")
    used.add(Rule.RESTART)
    return repeat(stream, constant(np.int64(passes)), None, used)


def _commutes_with_repeat(flow: Flow, used: Used) -> bool:
    """Whether a repeat gives the same before the flow's last stage as after it."""
    *earlier, last = flow.stages
    if last.kind != "batch" or _is_memoryless(last):
        return _is_memoryless(last)
    rows = flow.source.count.number if isinstance(flow.source, Slices) else None
    if rows is None or not last.settings[0] or rows % last.settings[0]:
        return False
    if not all(stage.kind in ("shuffle all", "repeat") for stage in earlier):
        return False
    used.add(Rule.WHOLE_BATCHES)
    return True


def _without_remainder(stage: Stage) -> Stage:
    """Return a batch stage as one that drops its remainder, which makes no difference on endless input."""
    if stage.kind == "batch" and not stage.settings[2]:
        return replace(stage, settings=(stage.settings[0], True, False))
    return stage


def read(stream: Stream, name: Term, how: tuple[object, ...], place: Place | None, used: Used) -> Stream:
    """Replace each element by the records of the named file. `how` holds the format and its settings."""
    used.add(Rule.READ)
    stage = Stage("read", (*how, 1), place=place)
    record = Term("Record", inputs=(name,), identity=stage.identity, shape=(), place=place, varies=True)
    return replace(stream, flow=stream.flow.then(stage), fields=(record,))


def record_number(read: Stage, first: int, used: Used) -> Term:
    """Return a record's number in its file. A header line counts, and the file's first line has `first`."""
    used.add(Rule.KEY)
    return Term(
        "RecordNumber", (("first", first),), identity=read.identity, shape=(), place=read.place, varies=True
    )


def nested(outer: Stream, inner: Stream, place: Place | None) -> Stream:
    """Replace each element of the outer stream by those of the inner one, which is made from it."""
    if outer.flow.source is None and not outer.flow.stages:
        flow = inner.flow
    elif inner.flow.source is None and all(map(_is_memoryless, inner.flow.stages)):
        flow = replace(outer.flow, stages=outer.flow.stages + inner.flow.stages)
    else:
        raise NoRule("a flat_map that does more than read, filter or unbatch", place)
    return replace(outer, flow=flow, fields=inner.fields, effects=outer.effects + inner.effects)


def _is_memoryless(stage: Stage) -> bool:
    """Whether a stage keeps nothing from one element to the next, or from one file to the next."""
    return stage.kind in ("read", "filter", "unbatch") or (stage.kind == "batch" and stage.settings[2])


def with_readers(stream: Stream, readers: int, after: int) -> Stream:
    """Return the stream with so many files open at once, in the read behind the first `after` stages."""
    stages = list(stream.flow.stages)
    reads = [at for at in range(after, len(stages)) if stages[at].kind == "read"]
    if readers == 1 or len(stages) == after:
        return stream
    if len(reads) != 1:
        raise NoRule("an interleave that reads no files", stages[after].place)
    stage = stages[reads[0]]
    stages[reads[0]] = replace(stage, settings=(*stage.settings[:-1], readers))
    return replace(stream, flow=replace(stream.flow, stages=tuple(stages)))


def keep_if(stream: Stream, test: Term, place: Place | None, used: Used) -> Stream:
    """Return the stream of the elements that pass a test."""
    used.add(Rule.FILTER)
    if test.number == 1:
        return stream
    return replace(stream, flow=stream.flow.then(Stage("filter", terms=(test,), place=place)))


def batch(
    stream: Stream, size: Term, drops: bool, place: Place | None, used: Used,
    padded: Sequence[tuple[int | None, ...] | None] = (), within_file: bool = False,
) -> Stream:  # fmt: skip
    """Return the stream of batches of `size` elements.

    `padded` holds the sizes that each field is padded to.
    """
    used.add(Rule.READ_UP_TO if within_file else Rule.BATCH)
    if size.varies:
        raise NoRule("a batch size that changes", place)
    if not within_file and not any(padded) and (whole := _batched_again(stream, size.number, used)):
        return whole
    leading = size.number if drops else None
    drops = drops or (stream.flow.is_endless and not within_file)
    terms = () if size.number is not None else (folding.without_casts(size),)
    stage = Stage("batch", (size.number, drops, within_file), terms, place=place)
    fields = stacked(stream.fields, stage, leading, padded, used)
    return replace(stream, flow=stream.flow.then(stage), fields=fields)


def stacked(
    fields: Sequence[Term], stage: Stage, leading: int | None, padded: Sequence[Shape], used: Used
) -> tuple[Term, ...]:
    """Return the batch of each field."""
    batches = []
    for at, field in enumerate(fields):
        sizes = padded[at] if padded else None
        attrs = (("padded to", sizes),) if sizes else ()
        if sizes:
            used.add(Rule.PADDING)
        own = () if field.in_turn(0).op == "Sparse" else field.shape
        shape = None if own is None else (leading, *own)
        batches.append(
            Term("Batch", attrs, (field,), stage.identity, shape=shape, place=stage.place, varies=True)
        )
    return tuple(batches)


def _batched_again(stream: Stream, size: int | None, used: Used) -> Stream | None:
    """Return the stream from before its `unbatch`, if that took full batches of this size apart."""
    *earlier, last = stream.flow.stages or (Stage(""),)
    if last.kind != "unbatch" or not earlier or earlier[-1].kind not in ("batch", "buckets"):
        return None
    if earlier[-1].settings[:2] != (size, True) or size is None:
        return None
    if not all(field.op == "Row" and field.inputs[0].op == "Batch" for field in stream.fields):
        return None
    used.add(Rule.REBATCH)
    fields = tuple(field.inputs[0] for field in stream.fields)
    return replace(stream, flow=replace(stream.flow, stages=tuple(earlier)), fields=fields)


def unbatch(stream: Stream, place: Place | None, used: Used) -> Stream:
    """Return the stream of each element's rows. A batch stage just before it is undone."""
    flow = stream.flow
    *earlier, last = flow.stages or (Stage(""),)
    keeps_all = last.kind == "batch" and (not last.settings[1] or flow.is_endless)
    if keeps_all and all(field.op == "Batch" and not field.attrs for field in stream.fields):
        used.add(Rule.REBATCH)
        fields = tuple(field.inputs[0] for field in stream.fields)
        return replace(stream, flow=replace(flow, stages=tuple(earlier)), fields=fields)
    used.add(Rule.UNBATCH)
    is_repeated_whole = flow.source is None and all(stage.kind == "repeat" for stage in flow.stages)
    if is_repeated_whole and not any(field.varies for field in stream.fields):
        sliced = slices(stream.fields, place, used)
        return replace(stream, flow=replace(sliced.flow, stages=flow.stages), fields=sliced.fields)
    stage = Stage("unbatch", place=place)
    rows = [
        Term(
            "Row",
            (),
            (field,),
            stage.identity,
            shape=field.shape and field.shape[1:],
            place=place,
            varies=True,
        )
        for field in stream.fields
    ]
    return replace(stream, flow=flow.then(stage), fields=tuple(rows))


def zipped(streams: Sequence[Stream], place: Place | None, used: Used) -> Stream:
    """Return the stream that takes one element from each stream at a time, with all their fields."""
    if len(streams) == 1:
        return streams[0]
    used.add(Rule.ZIP)
    flows: list[Flow] = []
    for stream in streams:
        source = stream.flow.source
        is_zip = isinstance(source, Several) and source.how == "zip" and not stream.flow.stages
        flows += source.flows if is_zip and isinstance(source, Several) else [stream.flow]
    fields = tuple(field for stream in streams for field in stream.fields)
    counts = {flow.source.count.number if isinstance(flow.source, Slices) else None for flow in flows}
    if len(counts) > 1 or None in counts or any(flow.stages for flow in flows):
        return _combined(streams, Flow(Several("zip", tuple(flows), place)), fields, place)
    # Columns of one length, each from its start: they count through one index.
    for term in subterms(*fields, *(effect for stream in streams for effect in stream.effects)):
        if term.op == "Index":
            term.identity = flows[0].source
    return _combined(streams, flows[0], fields, place)


def mixed(streams: Sequence[Stream], place: Place | None, used: Used) -> Stream:
    """Return the stream whose next element comes from any of the streams."""
    if len(streams) == 1:
        return streams[0]
    used.add(Rule.MIX)
    source = Several("mix", tuple(stream.flow for stream in streams), place)
    fields = [
        Term("Mixed", inputs=choices, shape=choices[0].shape, place=place, varies=True)
        for choices in zip(*(stream.fields for stream in streams), strict=True)
    ]
    return _combined(streams, Flow(source), tuple(fields), place)


def _combined(streams: Sequence[Stream], flow: Flow, fields: tuple[Term, ...], place: Place | None) -> Stream:
    """Return a stream with the side effects and cursors of several.

    Raise `NoRule` if two of them share a cursor.
    """
    cursors = [cursor for stream in streams for cursor in stream.cursors]
    if len(set(cursors)) < len(cursors):
        raise NoRule("several reads that split one queue by timing", place)
    effects = tuple(effect for stream in streams for effect in stream.effects)
    return Stream(flow, fields, effects, frozenset(cursors))


def variants(
    choices: Sequence[Sequence[Term]], flow: Flow, place: Place | None, used: Used
) -> tuple[Term, ...]:
    """Return the fields of an element of the flow that is computed in each of several ways in turn."""
    used.add(Rule.VARIANTS)
    # It says what takes turns: files, examples or batches.
    level = (
        "after",
        tuple(stage.kind for stage in flow.stages if stage.kind in ("read", "batch", "unbatch")),
    )
    return tuple(
        Term("Variants", (level,), ways, shape=ways[0].shape, place=place, varies=True)
        for ways in zip(*choices, strict=True)
    )


def buckets(earlier: Flow, batching: Stage, key: Term, place: Place | None, used: Used) -> Flow:
    """Return the flow in which `batching` is done apart for each value of the key."""
    used.add(Rule.BUCKETS)
    size, drops, _ = batching.settings
    terms = folding.without_casts(key), *batching.terms
    return earlier.then(replace(batching, kind="buckets", settings=(size, drops), terms=terms, place=place))


def has_state(term: Term) -> bool:
    """Whether a term is computed from a random draw, from Python, or from another op with state."""
    return any(part.position for part in subterms(term))


def endless(stream: Stream, used: Used) -> Stream:
    """Return the stream repeated for ever."""
    return repeat(stream, constant(np.int64(-1)), None, used)
