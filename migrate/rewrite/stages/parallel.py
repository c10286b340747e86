"""How many examples a map works on at once, and how many threads each of its ops gets.

A map takes as many as the old stage had threads. Small records, and `--vectorize`, get a fixed number.
"""

import ast
from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info.numbers import value_of
from migrate.model.dataset import FunctionRef, Lambda, Option, Step, step
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Exit, ExitKind, Stream
from migrate.rewrite.context import Context
from migrate.semantic import tree
from migrate.semantic.tree import Function, where

# Fewer calls, whose ops have one thread each, would leave cores idle.
_FEWEST_CALLS = 4
# AUTOTUNE times every element of every stage, which halves the speed where the elements are small.
_EXAMPLES_AT_ONCE, _BATCHES_AT_ONCE = "16", "4"
_HANDS_ON = (ExitKind.RETURN, ExitKind.CALL, ExitKind.STORE)


def mapping(context: Context, stream: Stream, exit_: Exit, function: FunctionRef) -> Step:
    """Return the `map` step for a stream's function, with as many parallel calls as are safe."""
    if _is_in_order(context, stream, exit_):
        if stream.has_unknown_code:
            _list_lost_threads(context, exit_, "since it calls code that could not be followed")
        return step("map", function)
    if _takes_any_number(context, stream, exit_):
        if _has_small_records(context, stream) and not _is_a_setting(context, exit_):
            fixed = step("map", function, num_parallel_calls=_EXAMPLES_AT_ONCE)
            return replace(fixed, remark="records are small")
        if context.is_tuned:
            return step("map", function, num_parallel_calls=_EXAMPLES_AT_ONCE)
    calls = _as_before(context, stream, exit_)
    if not calls and stream.seeded:
        _list_lost_threads(context, exit_, "so that seeded ops stay in step")
    elif not calls and exit_.kind in _HANDS_ON and not stream.is_light:
        _list_lost_threads(context, exit_, "since the order of its calls may matter")
    return step("map", function, num_parallel_calls=calls)


def _list_lost_threads(context: Context, exit_: Exit, why: str) -> None:
    """Say that the map takes one example at a time, if several threads ran its code."""
    threads = context.cluster.threads_of(exit_)
    if not tree.is_constant(threads, 1) if threads else exit_.kind in _HANDS_ON and _has_threads(context):
        change = f"now prepares one example at a time, whatever its threads, {why}"
        context.list_change(ChangeKind.ORDER, exit_.node, f"{where(exit_.node)} {change}.")


def _is_a_setting(context: Context, exit_: Exit) -> bool:
    """Whether the number of threads comes from a flag or a configuration, which has to keep its effect."""
    return isinstance(context.cluster.threads_of(exit_), ast.Attribute | ast.Subscript)


def on_batches(function: FunctionRef | Lambda) -> Step:
    """Return the `map` step for a function that takes whole batches."""
    return step("map", function, num_parallel_calls=_BATCHES_AT_ONCE)


def options(context: Context) -> list[Step]:
    """Return the step of `--vectorize` that gives each op one thread, if maps on images fill the cores."""
    whole = context.vectorized.streams - context.vectorized.splits.keys()
    streams = [stream for stream in context.cluster.streams if stream.has_images and stream not in whole]
    are_parallel = (_fills_the_cores(context, s, e) for s in streams for b in s.branches for e in b.exits)
    if not context.is_tuned or not streams or context.tf2 or not all(are_parallel):
        return []
    return [step("with_options", Option.ONE_THREAD_PER_OP)]


def runs_for_each_file(context: Context, functions: list[Function]) -> bool:
    """Whether helpers that read a shared queue can be given one file at a time, and so run side by side."""
    cluster = context.cluster
    streams = [s for s in cluster.streams if tree.scope_of(s.branches[0].exits[0].node) in functions]
    is_plain = not any(stream.rebuilt_for or stream.shared_body for stream in streams)
    reads_files = any(read.readers for read in cluster.queue_reads.values())
    return is_plain and reads_files and not effects.scan(context.origins, functions).has(Effect.RANDOM)


def _fills_the_cores(context: Context, stream: Stream, exit_: Exit) -> bool:
    """Whether the stream's map runs on enough examples at once to keep all cores busy."""
    if stream.maps_each_source or _is_in_order(context, stream, exit_):
        return False
    if _takes_any_number(context, stream, exit_):
        return True
    threads = context.cluster.threads_of(exit_)
    # Who has made the number a setting runs several.
    count = value_of(context.origins, threads) if threads else None
    is_enough = not threads or (_is_a_setting(context, exit_) if count is None else count >= _FEWEST_CALLS)
    return is_enough and bool(_as_before(context, stream, exit_))


def _is_in_order(context: Context, stream: Stream, exit_: Exit) -> bool:
    """Whether the map has to take one example at a time."""
    call = context.cluster.calls.get(exit_.node)
    if stream.mapped_after or (exit_.replicas and exit_.replicas.pick):
        return True
    # The threads of a join each had ops of their own, so only `num_threads` shows that one op can be shared.
    if stream.has_unknown_code and not (call and call.get("num_threads")):
        return True
    return exit_.kind is ExitKind.RETURN and _parses_for_one_reader(context, stream, exit_)


def _parses_for_one_reader(context: Context, stream: Stream, exit_: Exit) -> bool:
    """Whether the map parses the chunks of one reader of a join, which has a thread of its own."""
    cluster, function = context.cluster, tree.scope_of(exit_.node)
    reads = [cluster.queue_reads.get(named.entry.node) for named in stream.named_entries]
    return (
        all(read and read.count for read in reads)
        and all(batcher.has(Trait.JOINS) for batcher in _batchers(context))
        and isinstance(function, Function)
        and runs_for_each_file(context, [function])
    )


def _batchers(context: Context) -> list[LegacyCall]:
    return [call for call in context.cluster.calls.values() if call.kind is Kind.BATCHER]


def _takes_any_number(context: Context, stream: Stream, exit_: Exit) -> bool:
    """Whether the stream's single examples are batched, and are the same with any number of calls."""
    cluster = context.cluster
    if exit_.kind is ExitKind.BATCH:
        batchers = [cluster.calls[exit_.node]] if exit_.node in cluster.calls else []
    else:  # A caller without a batcher would see examples that were made ahead of time.
        is_ahead = _has_threads(context) or not (cluster.fetched or cluster.needs_initializer)
        batchers = _batchers(context) if exit_.kind in _HANDS_ON and is_ahead else []
    return stream.is_orderless and bool(batchers) and all(map(_takes_single_examples, batchers))


def _has_small_records(context: Context, stream: Stream) -> bool:
    """Whether the stream parses records, and its pipelines make only small examples of them."""
    cluster = context.cluster
    return stream.parses_records and all(other.is_light and not other.has_images for other in cluster.streams)


def _as_before(context: Context, stream: Stream, exit_: Exit) -> str:
    """Return as many calls as the old stage had threads, or "" for one at a time.

    Seeded ops stay paired and repeatable only in order; a py_func runs in parallel only if it did.
    """
    threads = context.cluster.threads_of(exit_)
    if tree.is_constant(threads, 1) or stream.seeded:
        return ""
    if threads:
        return context.text(threads)
    had_one_thread = exit_.node in context.cluster.calls and not (exit_.replicas and exit_.replicas.loop)
    if stream.needs_order or had_one_thread or not _has_threads(context):
        return ""
    return _threads_elsewhere(context) or f"{context.spelling(exit_.node).tf}.data.experimental.AUTOTUNE"


def _threads_elsewhere(context: Context) -> str:
    """Return the most threads that a batcher in another function has, if all those numbers are known."""
    given = [batcher.get("num_threads") for batcher in _batchers(context)]
    counts = [value_of(context.origins, threads) for threads in given if threads]
    return str(int(max(filter(None, counts)))) if counts and all(counts) else ""


def _takes_single_examples(call: LegacyCall) -> bool:
    return not call.may_set("enqueue_many") and not call.get("input_length")


def _has_threads(context: Context) -> bool:
    """Whether any stage of these pipelines worked on several examples at once."""
    cluster = context.cluster
    threaded = any(
        call.has(Trait.JOINS)
        or (call.get("num_threads") and not tree.is_constant(call.get("num_threads"), 1))
        for call in cluster.calls.values()
    )
    return threaded or any(
        runner.exit.replicas and runner.exit.replicas.count for runner in cluster.runners.values()
    )
