"""Turns one cluster of pipelines into a change set."""

import ast
from contextlib import suppress

from libcst import ParserSyntaxError

from migrate.editing.fresh_names import Names
from migrate.model.declined import Declined
from migrate.model.edits import ChangeSet
from migrate.model.legacy import Kind
from migrate.model.pipeline import Cluster, ExitKind, Stream, Vectorized
from migrate.rewrite import chains, rename_variables, sharding
from migrate.rewrite.context import Context
from migrate.rewrite.report_steps import Routes
from migrate.rewrite.stages import (
    input_functions,
    producers,
    queues,
    readers,
    static_values,
    vectorize,
)
from migrate.rewrite.streams import library_pipelines
from migrate.rewrite.streams.entries import Entries
from migrate.rewrite.streams.exits import Exits
from migrate.rewrite.streams.feeders import FeederWriter
from migrate.rewrite.streams.late_bound_feeders import LateBoundWriter
from migrate.rewrite.streams.parameters import MapInputs
from migrate.rewrite.streams.signatures import Signatures
from migrate.rewrite.streams.writer import StreamWriter
from migrate.rewrite.targets.graph import GraphTarget
from migrate.rewrite.targets.held_values import large_arrays, unseen_inputs
from migrate.rewrite.tidy import comments
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.source.settings import Settings

# The calls that are rewritten where they stand. The others are parts of streams.
_IN_PLACE = {
    Kind.FILES: producers.write_file_list,
    Kind.PRODUCER: producers.write_producer,
    Kind.READER: readers.write_reader,
    Kind.INPUT_FUNCTION: input_functions.write,
}


def convert(
    origins: Origins, cluster: Cluster, names: Names, vectorized: Vectorized, settings: Settings
) -> ChangeSet:
    """Return the cluster's change set.

    Large arrays get an initializable iterator, where one can be set up.
    """
    has_arrays = large_arrays(origins, cluster) and not unseen_inputs(origins, cluster)
    if has_arrays:
        with suppress(Declined), names.undone_on_error():
            return _convert(Context(origins, cluster, names, vectorized, settings, stores_arrays_once=True))
    return _convert(Context(origins, cluster, names, vectorized, settings, stores_arrays_once=False))


def _convert(context: Context) -> ChangeSet:
    cluster = context.cluster
    try:
        _write(context)
    except ParserSyntaxError:
        reason = "a signature or call that has to change holds Python 2 syntax, such as 0777 or backticks"
        raise Declined(
            cluster.pipelines[0].node, reason, "Modernize that line, then run fix again."
        ) from None
    changes = {change.text: change for change in context.changes}
    steps = map(Routes(context).steps_of, cluster.pipelines)
    return ChangeSet(
        context.edits(),
        tuple(changes.values()),
        tuple(steps),
    )


def _write(context: Context) -> None:
    """Write the cluster from the inside out, since outer code quotes inner code as it then reads."""
    cluster, target = context.cluster, GraphTarget(context)
    target.begin()
    comments.update(context)
    rename_variables.write(context)
    vectorize.write(context)
    static_values.write(context)
    for read in cluster.queue_reads.values():
        readers.write_result_fields(context, read)
    for kind, write in _IN_PLACE.items():
        for call in (call for call in cluster.calls.values() if call.kind is kind):
            context.begin(call)
            write(context, call)
    for node, name in cluster.reader_classes:
        readers.write_reader_class(context, node, name)
    signatures = Signatures(context)
    signatures.write()
    entries = Entries(context, signatures, target)
    for feeder in cluster.feeders:
        (LateBoundWriter if feeder.late else FeederWriter)(entries.towers, feeder).write()
    for call in (call for call in cluster.calls.values() if call.kind is Kind.LIBRARY):
        context.begin(call)
        library_pipelines.write(context, target, call)
    # A dequeue that continues its runner's chain is written after that.
    written_after: dict[ast.AST, ast.AST] = {
        taker: node
        for node, runner in cluster.runners.items()
        if (taker := queues.only_taker(context, runner))
    }
    # So is the one in `prefetch_queue(...).dequeue()`, whose text holds the queue's.
    written_after |= {
        node: read.queue
        for node, read in cluster.queue_reads.items()
        if any(maker.kind is Kind.PREFETCH and maker.node is read.queue for maker in read.makers)
    }
    # And a call that is given a dataset before it gives one.
    ends = (exit_ for stream in cluster.streams for branch in stream.branches for exit_ in branch.exits)
    written_after |= {exit_.node: exit_.node for exit_ in ends if exit_.kind is ExitKind.CALL}
    fetched = sorted(cluster.fetched, key=lambda entry: tree.end(entry.node))

    def write_fetched(after: ast.AST | None) -> None:
        for entry in (entry for entry in fetched if written_after.get(entry.node) is after):
            context.begin(entry)
            entries.write_fetched(entry)

    write_fetched(None)
    inputs = MapInputs(entries)
    exits = Exits(inputs, target)
    for stream in sorted(cluster.streams, key=_ending):
        context.begin(stream)
        StreamWriter(inputs, exits, stream).write()
        for exit_ in (exit_ for branch in stream.branches for exit_ in branch.exits):
            write_fetched(exit_.node)
    chains.finish(context)
    sharding.finish(context)
    target.finish()


def _ending(stream: Stream) -> tuple[tuple[int, int], int]:
    """Return a sort key that puts inner and earlier streams first."""
    node = stream.branches[0].exits[0].node
    return tree.end(node), -node.col_offset
