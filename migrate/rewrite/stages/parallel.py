"""How many examples a map works on at once."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.facts.numbers import may_be_float, value_of
from migrate.analysis.facts.structures import Structure, structures_of
from migrate.model.dataset import FunctionRef, Step, step
from migrate.model.findings import ChangeKind
from migrate.model.legacy import LegacyCall, Trait
from migrate.model.pipeline import Exit, ExitKind, Stream
from migrate.rewrite.context import Context
from migrate.semantic import tree
from migrate.semantic.tree import where

# A smaller batch would leave cores idle.
_FEWEST = 8


def autotune(context: Context, node: ast.AST) -> str:
    return f"{context.spelling(node).tf}.data.experimental.AUTOTUNE"


def mapping(context: Context, stream: Stream, exit_: Exit, function: FunctionRef) -> Step:
    count, call = _calls(context, stream, exit_), context.cluster.calls.get(exit_.node)
    size = call.get("batch_size") if call and stream.is_orderless else None
    remark = "a whole batch at once" if size and count == context.text(size) else ""
    return replace(step("map", function, num_parallel_calls=count), remark=remark)


def _calls(context: Context, stream: Stream, exit_: Exit) -> str:
    """The value of `num_parallel_calls`, or "" for one at a time.

    Seeded ops stay paired and repeatable only in order; a py_func runs in parallel only if it did.
    """
    call = context.cluster.calls.get(exit_.node)
    if stream.mapped_after or (exit_.replicas and exit_.replicas.pick):
        return ""
    # The threads of a join each had ops of their own, so only `num_threads` shows that one op can be shared.
    if stream.has_unknown_code and not (call and call.get("num_threads")):
        return ""
    if stream.is_orderless and call and exit_.kind is ExitKind.BATCH and _takes_single_examples(call):
        return _whole_batch(context, call)
    return _as_before(context, stream, exit_, call)


def _as_before(context: Context, stream: Stream, exit_: Exit, call: LegacyCall | None) -> str:
    """As many as the old stage had threads."""
    threads = (call.get("num_threads") if call else None) or (
        exit_.replicas.count if exit_.replicas else None
    )
    if tree.is_constant(threads, 1):
        return ""
    if threads and stream.seeded:
        change = "prepares one example at a time, whatever its threads, so that seeded ops stay in step"
        context.list_change(ChangeKind.ORDER, exit_.node, f"{where(exit_.node)} now {change}.")
    elif threads:
        return context.text(threads)
    had_one_thread = call and not (exit_.replicas and exit_.replicas.loop)
    if stream.seeded or stream.needs_order or had_one_thread or not _has_threads(context):
        return ""
    return autotune(context, exit_.node)


def _takes_single_examples(call: LegacyCall) -> bool:
    return not call.may_set("enqueue_many") and not call.get("input_length")


def _whole_batch(context: Context, call: LegacyCall) -> str:
    """With a batch in flight, threads seldom wait for each other. AUTOTUNE settles on far fewer calls."""
    size = call.arguments["batch_size"]
    is_plain = (
        structures_of(context.origins, size) <= {Structure.INTEGER, Structure.UNKNOWN}
        and not any(isinstance(part, ast.Call) for part in ast.walk(size))
        and not may_be_float(context.origins, size)
    )
    is_small = any(each < _FEWEST for each in _likely_values(context, size))
    return context.text(size) if is_plain and not is_small else autotune(context, call.node)


def _likely_values(context: Context, node: ast.expr) -> Iterator[float]:
    """The numbers that it can be, and the default of a flag or setting of its name."""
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
        each.has(Trait.JOINS)
        or (each.get("num_threads") and not tree.is_constant(each.get("num_threads"), 1))
        for each in cluster.calls.values()
    )
    return threaded or any(
        each.exit.replicas and each.exit.replicas.count for each in cluster.runners.values()
    )
