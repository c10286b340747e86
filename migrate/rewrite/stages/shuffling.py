"""Shuffles names or records, not the larger examples made of them: the buffer is small, and fills at once."""

import ast
from dataclasses import replace
from itertools import dropwhile

from migrate.analysis.tf import effects, sessions
from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.numbers import value_of
from migrate.analysis.tf.value_info.shapes import least_bytes
from migrate.model.dataset import DatasetPlan
from migrate.model.findings import Change, ChangeKind
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Branch, EntryKind, QueueRead, Stream
from migrate.rewrite.context import Context
from migrate.semantic import tree

_READ_FILE = ("tf.read_file", "tf.io.read_file")


def maps_to_pass(context: Context, stream: Stream, branch: Branch) -> int:
    """Return how many maps the batcher's shuffle can move ahead of; 0 if it has to stay.

    Only code that treats each example by itself gives the same distribution in either order.
    """
    kinds = {named.entry.kind for named in stream.named_entries}
    is_plain = len(stream.named_entries) == 1 and not (stream.mapped_after or stream.maps_each_source)
    if not stream.is_orderless or not is_plain or stream.loop_variables or stream.named_entries[0].replicas:
        return 0
    node = stream.named_entries[0].entry.node
    if kinds == {EntryKind.SOURCE}:
        call = context.cluster.calls.get(node)
        is_names = call and call.kind is Kind.SOURCE and call.has(Trait.COLUMNS)
        return int(bool(is_names) and opens_files(context, stream, branch))
    return _maps_after_read(context, stream, branch, node)


def _maps_after_read(context: Context, stream: Stream, branch: Branch, node: ast.AST) -> int:
    """Return how many maps turn what a reader gives into larger examples."""
    helper = next((h for h in context.cluster.record_helpers.values() if node in h.reader_arguments), None)
    read = helper.queue_read if helper else context.cluster.queue_reads.get(node)
    if not read or read.count:
        return 0
    if read.readers and all(reader.has(Trait.OPENS_FILE) for reader in read.readers):
        return 2
    if read.readers and all(reader.has(Trait.FIXED_LENGTH) for reader in read.readers):
        return int(_grows(context, read, branch))
    gives_names = all(reader.has(Trait.KEY_IS_LINE) for reader in read.readers) and all(
        maker.has(Trait.FILE_NAMES) for maker in read.makers
    )
    return int(gives_names and opens_files(context, stream, branch))


def _grows(context: Context, read: QueueRead, branch: Branch) -> bool:
    """Whether an example takes no less memory than its record."""
    origins, tensors = context.origins, branch.exits[0].values
    rows = structures.items(origins, tensors[0]) if len(tensors) == 1 else None
    least = min((sum(least_bytes(origins, item) for item in row) for row in rows or ()), default=0)
    lengths = [value_of(origins, reader.arguments["record_bytes"]) for reader in read.readers]
    return all(length and length <= least for length in lengths)


def opens_files(context: Context, stream: Stream, branch: Branch) -> bool:
    """Whether the branch's per-example code reads whole files."""
    shared = stream.shared_body.body.statements if stream.shared_body else ()
    code: list[ast.AST] = [*shared, *branch.body.statements, *branch.exits[0].values]
    roots = [*code, *effects.scan(context.origins, code).functions]
    calls = (node for root in roots for node in tree.walk_scope(root) if isinstance(node, ast.Call))
    return any(context.origins.external(call.func) in _READ_FILE for call in calls)


def earlier(plan: DatasetPlan, maps: int) -> DatasetPlan:
    """Return the plan with its last shuffle ahead of so many maps, if they stand right before it."""
    steps = list(plan.steps)
    at = max((n for n, step in enumerate(steps) if step.method == "shuffle"), default=0)
    passed = steps[at - maps : at] if 0 < maps <= at else []
    if not passed or any(step.method != "map" or step.condition for step in passed):
        return plan
    if (maps == 2 and not passed[0].reads_files) or any(e.condition for e in steps[at + 1 : at + 2]):
        return plan
    if (condition := steps[at].condition) and condition.is_else:
        return plan
    steps.insert(at - maps, steps.pop(at))
    return replace(plan, steps=tuple(steps))


def without_idle_shuffle(context: Context, plan: DatasetPlan, batcher: LegacyCall) -> DatasetPlan:
    """Return the plan without the batcher's shuffle, if every epoch is in a random order already.

    A seed may be what keeps two pipelines in step, so a shuffle that has one stays.
    """
    first = next((n for n, step in enumerate(plan.steps) if step.mixes_all), len(plan.steps))
    later = list(dropwhile(lambda step: step.method in ("repeat", "map"), plan.steps[first + 1 :]))
    if len(later) < 2 or later[0].method != "shuffle" or len(later[0].arguments) > 1:
        return plan
    idle, following = later[:2]
    if following.condition or (idle.condition and idle.condition.is_else):
        return plan
    if sessions.sets_graph_seed(context.origins, batcher.node):
        return plan
    following = replace(following, comments=(*idle.comments, *following.comments))
    context.changes[:] = [change for change in context.changes if not _is_about_a_buffer(change, batcher)]
    return replace(plan, steps=(*plan.steps[: -len(later)], following, *later[2:]))


def _is_about_a_buffer(change: Change, batcher: LegacyCall) -> bool:
    return change.kind is ChangeKind.MEMORY and change.place == tree.note(batcher.node, "").place
