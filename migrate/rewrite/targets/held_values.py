"""The values from outside that a dataset holds. They decide which kind of iterator suits it."""

import ast

from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import unseen_makers
from migrate.analysis.tf.value_info import array_sizes
from migrate.model.legacy import Kind, Trait
from migrate.model.pipeline import Cluster
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins


def large_arrays(origins: Origins, cluster: Cluster) -> list[ast.expr]:
    """Return the data in memory that may be large. Columns beside the names of files are taken for labels."""
    sources = [
        call.first
        for call in cluster.calls.values()
        if call.kind in (Kind.PRODUCER, Kind.SOURCE)
        and not call.has(Trait.FILE_NAMES | Trait.RANGE | Trait.PROVIDES | Trait.READS_FILES)
    ]
    sources += [
        value
        for stream in cluster.streams
        if not stream.named_entries
        for value in stream.branches[0].exits[0].values
    ]
    sources = [source for source in sources if not _is_counted(origins, source)]
    captured = [read for read in _captured_reads(cluster) if array_sizes.is_seen_large(origins, read)]
    producers = [call for call in cluster.calls.values() if call.kind in (Kind.PRODUCER, Kind.SOURCE)]
    captured += [call.first for call in producers if array_sizes.is_collected_at_length(origins, call.first)]
    if sources and _opens_files(origins, cluster):
        return [source for source in sources if array_sizes.is_seen_large(origins, source)] + captured
    return [source for source in sources if not array_sizes.is_seen_small(origins, source)] + captured


def _is_counted(origins: Origins, source: ast.expr) -> bool:
    """Whether each column is a `tf.range`, which stores nothing."""
    columns = source.elts if isinstance(source, ast.List | ast.Tuple) else [source]
    values = [value for column in columns for value in origins.of(column)]
    return all(isinstance(value, ast.Call) and origins.external(value.func) == "tf.range" for value in values)


def _captured_reads(cluster: Cluster) -> list[ast.expr]:
    """Return the reads, in per-example code, of variables that are assigned outside it."""
    found: list[ast.expr] = []
    named = [entry for stream in cluster.streams for entry in stream.named_entries]
    entries = [entry.statement for entry in named if entry.statement]
    for code in (stream.code for stream in cluster.streams if stream.named_entries):
        for read in (read for node in code for read in scopes.reads_in(node) if not tree.call_of(read)):
            bindings = scopes.bindings_of(read) if scopes.name_of(read) else ()
            if bindings and not any(tree.within(binding.node, [*code, *entries]) for binding in bindings):
                found.append(read)
    return found


def _opens_files(origins: Origins, cluster: Cluster) -> bool:
    homes = {tree.scope_of(node) for pipeline in cluster.pipelines for node, _ in pipeline.stages}
    code = [node for stream in cluster.streams for node in stream.code]
    roots = [*homes, *effects.scan(origins, code).functions]
    calls = (node for root in roots for node in tree.walk_scope(root) if isinstance(node, ast.Call))
    return any(origins.external(call.func) in ("tf.read_file", "tf.io.read_file") for call in calls)


def unseen_inputs(origins: Origins, cluster: Cluster) -> list[ast.Call]:
    """Return the calls of unknown code whose results the dataset holds.

    If one is a random tensor, a one-shot iterator refuses it, but an initializer would draw it just once.
    """
    calls = (call for call in cluster.calls.values() if not call.has(Trait.ITERATES))
    sources = [call.first for call in calls if call.kind in (Kind.PRODUCER, Kind.SOURCE)]
    return [maker for read in (*sources, *_captured_reads(cluster)) for maker in unseen_makers(origins, read)]
