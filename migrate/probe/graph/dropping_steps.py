"""The steps of a pipeline that may leave examples out. A sample of its beginning need not show that."""

from __future__ import absolute_import

from .graphdef import BATCHERS, INTERLEAVES, RECORD_DATASETS, REPEATS, SHUFFLES

MYPY = False
if MYPY:
    from .graphdef import Graph, Node

# Datasets that pass on all that they are given. What `Skip` drops comes first, so any sample shows it.
COMPLETE = frozenset(RECORD_DATASETS + INTERLEAVES + SHUFFLES + REPEATS + BATCHERS) | {
    name + "Dataset"
    for name in (
        "Tensor", "TensorSlice", "SparseTensorSlice", "Range", "Random", "Generator", "MatchingFiles",
        "ParseExample", "Map", "ParallelMap", "Scan", "FlatMap", "DirectedInterleave", "Zip", "Concatenate",
        "Skip", "Cache", "Prefetch", "Unbatch", "Rebatch", "GroupByWindow", "AssertCardinality",
        "Options", "Optimize", "Model", "Finalize", "MaxIntraOpParallelism", "PrivateThreadPool",
    )
}  # fmt: skip


def of(graph):
    # type: (Graph) -> list[str]
    """Return the names of the steps that may drop examples, such as "Take".

    A conditional enqueue is a "Filter".
    """
    found = {node.kind[: -len("Dataset")] for node in graph.nodes if _may_drop(node)}
    enqueues = graph.of_kind("QueueEnqueue", "QueueEnqueueMany")
    # Queues for buckets are filled on a condition too, so their dataset must count alike.
    if any(map(_is_conditional, enqueues)) or graph.of_kind("GroupByWindowDataset"):
        found.add("Filter")
    return sorted(found)


def _may_drop(node):
    # type: (Node) -> bool
    """Whether a node is a dataset that may leave examples out."""
    if not node.kind.endswith("Dataset") or node.kind in COMPLETE:
        return False
    keeps_all = {"TakeDataset": -1, "ShardDataset": 1}
    return node.kind not in keeps_all or node.number(1) != keeps_all[node.kind]


def _is_conditional(enqueue):
    # type: (Node) -> bool
    """Whether an enqueue runs only under a condition, or enqueues only the rows that a mask selects."""
    if enqueue.body.function or any(source and source.kind.endswith("Switch") for source in enqueue.inputs):
        return True
    return enqueue.kind == "QueueEnqueueMany" and any(
        ancestor.op == "Where" for ancestor in enqueue.local_ancestors()
    )
