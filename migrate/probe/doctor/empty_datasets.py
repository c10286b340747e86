"""`empty-queue` in tf.data: a dataset that repeats for ever and never gives a batch."""

from __future__ import absolute_import

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from . import no_files, subgraph, too_few_examples
from .faults import Fault, made_at

MYPY = False
if MYPY:
    from typing import Any

    from .upstream import Upstream

# A filter that lets none of this many examples through is taken to let none through.
HOPELESS_EXAMPLES = 20000


def diagnose(upstream, datasets, is_overdue):
    # type: (Upstream, list[Any], bool) -> Fault | None
    """Return a fault if a dataset that has given nothing yet has empty input, or filters all of it out.

    Filters are tried only once the batch `is_overdue`, since that takes long.
    """
    fault = too_few_examples.empty_files(upstream, "empty-queue")
    if fault or not is_overdue:
        return fault or (no_files.empty_input(upstream) if len(upstream.lists()) == 1 else None)
    for dataset in datasets:
        if type(dataset).__name__.endswith("FilterDataset") and _lets_nothing_through(dataset):
            message = "`filter` lets none of the first %d examples through, so no batch comes"
            frames = made_at(dataset._predicate.function.graph.outputs[0].op)
            made = upstream.observed.dataset_places.get(id(dataset), frames)
            return Fault("empty-queue", made, message % HOPELESS_EXAMPLES, "check the condition")
    return None


def _lets_nothing_through(filtered):
    # type: (Any) -> bool
    """Whether a `FilterDataset` rejects all of its first `HOPELESS_EXAMPLES` examples."""

    def counted():
        # type: () -> Any
        passed = filtered._input_dataset.take(HOPELESS_EXAMPLES).filter(filtered._predicate._func)
        return passed.take(1).reduce(tf.constant(0), lambda so_far, _: so_far + 1)

    if not hasattr(filtered._variant_tensor, "op"):
        with subgraph.eager_mode():
            return not int(counted())
    graph = filtered._variant_tensor.graph
    with subgraph.unfinalized(graph):
        total = counted()
    if any(op.type == "Placeholder" for op in live_graph.ancestors([total.op])):
        return False
    with subgraph.PrivateSession(graph=graph) as session:
        try:
            return not session.run(total)
        except tf.errors.FailedPreconditionError:
            return False  # It needs a table or a variable of the target's session.
