"""Turns one cluster of pipelines into a change set."""

from libcst import ParserSyntaxError

from migrate.editing.names import Names
from migrate.model.declined import Declined
from migrate.model.edits import ChangeSet
from migrate.model.legacy import Kind
from migrate.model.pipeline import Cluster, Stream, Vectorized
from migrate.rewrite.context import Context
from migrate.rewrite.stages import producers, readers, vectorize
from migrate.rewrite.streams.entries import Entries
from migrate.rewrite.streams.exits import Exits
from migrate.rewrite.streams.parameters import MapInputs
from migrate.rewrite.streams.signatures import Signatures
from migrate.rewrite.streams.writer import StreamWriter
from migrate.rewrite.targets import graph
from migrate.semantic import tree
from migrate.semantic.origins import Origins


def convert(origins: Origins, cluster: Cluster, names: Names, vectorized: Vectorized) -> ChangeSet:
    context = Context(origins, cluster, names, vectorized)
    try:
        _write(context)
    except ParserSyntaxError:
        reason = "a signature or call that has to change holds Python 2 syntax, such as 0777 or backticks"
        raise Declined(
            cluster.pipelines[0].node, reason, "Modernize that line, then run fix again."
        ) from None
    return context.change_set()


def _write(context: Context) -> None:
    """From the inside out, since outer code quotes inner code as it then reads."""
    cluster = context.cluster
    graph.check_tensor_names(context)
    vectorize.write(context)
    for kind, write in (
        (Kind.FILES, producers.write_file_list),
        (Kind.PRODUCER, producers.write_producer),
        (Kind.READER, readers.write_reader),
    ):
        for call in (each for each in cluster.calls.values() if each.kind is kind):
            write(context, call)
    for node, name in cluster.reader_classes:
        readers.write_reader_class(context, node, name)
    signatures = Signatures(context)
    signatures.write()
    entries = Entries(context, signatures)
    for entry in sorted(cluster.fetched, key=lambda each: tree.end(each.node)):
        entries.write_fetched(entry)
    inputs = MapInputs(entries)
    exits = Exits(inputs)
    for stream in sorted(cluster.streams, key=_ending):
        StreamWriter(inputs, exits, stream).write()
    if context.uses_initializer:
        graph.write_initializers(context)
    if any(call.kind not in (Kind.READER, Kind.FILES) for call in cluster.calls.values()):
        graph.guard_merge_all(context)
        graph.list_general_changes(context)


def _ending(stream: Stream) -> tuple[tuple[int, int], int]:
    node = stream.branches[0].exits[0].node
    return tree.end(node), -node.col_offset
