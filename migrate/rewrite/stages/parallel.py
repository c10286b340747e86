"""How many examples a map works on at once, and how many threads each of its ops gets."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info.numbers import may_be_float, value_of
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.model.dataset import FunctionRef, Lambda, Option, Step, step
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Exit, ExitKind, Stream
from migrate.rewrite.context import Context
from migrate.semantic import tree
from migrate.semantic.tree import Function, where

# A smaller batch would leave cores idle, and so would fewer threads whose ops have one each.
_FEWEST, _FEWEST_THREADS = 8, 4
# AUTOTUNE times every element of every stage, which halves the speed where the elements are small.
_EXAMPLES_AT_ONCE, _BATCHES_AT_ONCE, _WHY_FIXED = "32", "4", "faster than AUTOTUNE"
_HANDS_ON = (ExitKind.RETURN, ExitKind.CALL, ExitKind.STORE)


def mapping(context: Context, stream: Stream, exit_: Exit, function: FunctionRef) -> Step:
    """Return the `map` step for a stream's function, with as many parallel calls as are safe."""
    if _is_in_order(context, stream, exit_):
        return step("map", function)
    if chosen := _free_choice(context, stream, exit_):
        count, remark = chosen
        return replace(step("map", function, num_parallel_calls=count), remark=remark)
    if (threads := context.cluster.threads_of(exit_)) and stream.seeded and not tree.is_constant(threads, 1):
        change = "prepares one example at a time, whatever its threads, so that seeded ops stay in step"
        context.list_change(ChangeKind.ORDER, exit_.node, f"{where(exit_.node)} now {change}.")
    return step("map", function, num_parallel_calls=_as_before(context, stream, exit_))


def on_batches(function: FunctionRef | Lambda) -> Step:
    """Return the `map` step for a function that takes whole batches."""
    return replace(step("map", function, num_parallel_calls=_BATCHES_AT_ONCE), remark=_WHY_FIXED)


def options(context: Context) -> list[Step]:
    """Return the step that gives each op one thread, if parallel maps on images fill the cores already."""
    whole = context.vectorized.streams - context.vectorized.splits.keys()
    streams = [stream for stream in context.cluster.streams if stream.has_images and stream not in whole]
    are_parallel = (_fills_the_cores(context, s, e) for s in streams for b in s.branches for e in b.exits)
    if not streams or context.tf2 or not all(are_parallel):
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
    if _free_choice(context, stream, exit_):
        return True
    threads = context.cluster.threads_of(exit_)
    is_enough = not threads or max(_likely_values(context, threads), default=0) >= _FEWEST_THREADS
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


def _free_choice(context: Context, stream: Stream, exit_: Exit) -> tuple[str, str] | None:
    """Return the number of calls and a remark on it, if the code gives the same with any number."""
    cluster = context.cluster
    if exit_.kind is ExitKind.BATCH:
        batchers = [cluster.calls[exit_.node]] if exit_.node in cluster.calls else []
    else:  # A caller without a batcher would see examples that were made ahead of time.
        is_ahead = _has_threads(context) or not (cluster.fetched or cluster.needs_initializer)
        batchers = _batchers(context) if exit_.kind in _HANDS_ON and is_ahead else []
    if not stream.is_orderless or not batchers or not all(map(_takes_single_examples, batchers)):
        return None
    sizes = [batcher.arguments["batch_size"] for batcher in batchers]
    if any(value < _FEWEST for size in sizes for value in _likely_values(context, size)):
        return _autotune(context, exit_.node), ""
    # With a batch in flight, threads seldom wait for each other.
    if exit_.kind is ExitKind.BATCH and _can_be_spelled_twice(context, sizes[0]):
        return context.text(sizes[0]), "a whole batch at once"
    if stream.is_costly:
        return _autotune(context, exit_.node), ""
    return _EXAMPLES_AT_ONCE, _WHY_FIXED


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
    return _autotune(context, exit_.node)


def _autotune(context: Context, node: ast.AST) -> str:
    return f"{context.spelling(node).tf}.data.experimental.AUTOTUNE"


def _takes_single_examples(call: LegacyCall) -> bool:
    return not call.may_set("enqueue_many") and not call.get("input_length")


def _can_be_spelled_twice(context: Context, size: ast.expr) -> bool:
    return (
        structures_of(context.origins, size) <= {Structure.INTEGER, Structure.UNKNOWN}
        and not any(isinstance(part, ast.Call) for part in ast.walk(size))
        and not may_be_float(context.origins, size)
    )


def _likely_values(context: Context, node: ast.expr) -> Iterator[float]:
    """Yield the numbers that the expression can be, and the default of a flag or setting of its name."""
    origins = context.origins
    for value in origins.of(node):
        if isinstance(value, ast.expr) and (number := value_of(origins, value)) is not None:
            yield number
            continue
        name = tree.last_name(node)
        for module in origins.program.mentioning(name, near=node) if name else ():
            default = rf"""\b{name}(?:["'],\s*(?:[^()]*?default\s*=\s*)?|["']?\s*[=:]\s*)(\d+)\b"""
            yield from map(int, re.findall(default, module.source.text))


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
