"""`too-few-examples`, and input that runs for ever without giving any."""

from __future__ import absolute_import

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from . import corrupt_data, files, no_files, subgraph
from .faults import Fault, made_at
from .messages import count, listed

MYPY = False
if MYPY:
    from typing import Any

    from .observed import ActiveRun
    from .upstream import Upstream

BATCHERS = ("BatchDataset", "PaddedBatchDataset")
HELP = "%s, make the batch smaller, or read more data"


def ended_early(run, tap, upstream):
    # type: (ActiveRun, Any, Upstream) -> Fault
    """Return the fault for a tap that met the end of its input before its first batch."""
    fault = no_files.empty_input(upstream) or corrupt_data.wrong_compression(upstream.sources())
    fault = fault or empty_files(upstream, "too-few-examples")
    fault = fault or (
        _short_dataset(upstream) if tap.type in live_graph.ITERATOR_READS else _short_queue(run, upstream)
    )
    advice = "see that there is data for a whole step, and that no filter drops it all"
    return fault or Fault("too-few-examples", made_at(tap), "the input ends before its first batch", advice)


def empty_files(upstream, rule):
    # type: (Upstream, str) -> Fault | None
    """Return a fault under `rule` if all of the pipeline's files exist and none holds a record."""
    sources = upstream.sources()
    for source in sources:
        for name in source.names or [""]:
            if not files.is_file(name) or next(source.records(name), None):
                return None
    if not sources:
        return None
    source = sources[0]
    sized = ["%s (%s)" % (name, count(files.size(name), "byte")) for name in source.names]
    setting = ""
    if source.length:
        setting = " of %d bytes" % source.length
    elif source.skipped:
        setting = " after the header"
    message = "no batch can come, because the files are empty: there are 0 records%s in %s"
    advice = "write the files again, and close the writer before they are read"
    return Fault(rule, made_at(source.op), message % (setting, listed(sized)), advice)


def _short_queue(run, upstream):
    # type: (ActiveRun, Upstream) -> Fault | None
    """Return a fault if a batching queue was closed with too few examples for one step."""
    history = upstream.history
    # The examples are in the nearest queue that ever got any.
    for tap in upstream.find("QueueDequeueMany"):
        queue = live_graph.source_of(tap)
        wanted = upstream.number(tap.inputs[1])
        if not history.added[queue] or history.taken[queue] or wanted is None:
            continue
        plain = all(op.type.startswith("QueueEnqueueV") for op in _enqueues(queue)) and not is_filtered(queue)
        held = history.added[queue] if plain else subgraph.queue_size(run.session, queue)[0]
        towers = run.plan.sources.count(queue)
        if plain and wanted <= held < wanted * towers:
            message = "the input ends after %s, too few for one step, which takes %d batches of %d"
            advice = "make the batch smaller, or read more data"
            return Fault(
                "too-few-examples", made_at(tap), message % (count(held, "example"), towers, wanted), advice
            )
        if held >= wanted:
            return None
        option = "allow_smaller_final_batch=True"
        message = "the input ends after %s, too few for one batch of %d; without `%s` none is delivered"
        fault = Fault(
            "too-few-examples", made_at(tap), message % (count(held, "example"), wanted, option),
            HELP % ("pass `%s`" % option),
        )  # fmt: skip
        for counter in upstream.find("CountUpTo", "ResourceCountUpTo"):
            fault.note(
                "the input is limited to %s here" % count(counter.get_attr("limit"), "epoch"),
                made_at(counter),
            )
        return fault
    return None


def _enqueues(queue):
    # type: (Any) -> list[Any]
    """Return the ops that add to a queue, directly or within a conditional."""
    return [op for op in queue.outputs[0].consumers() if op.type.startswith(("QueueEnqueue", "Switch", "If"))]


def is_filtered(queue):
    # type: (Any) -> bool
    """Whether examples are enqueued only on a condition, as by `maybe_batch`."""
    return any(op.type in ("Switch", "If") for op in _enqueues(queue))


def _short_dataset(upstream):
    # type: (Upstream) -> Fault | None
    """Return a fault if a dataset has fewer examples than one batch takes."""
    for op in upstream.find(*BATCHERS):
        wanted = upstream.number(op.inputs[1])
        held = _length(op, wanted, upstream) if wanted and not op.graph.building_function else None
        if held is not None and wanted and held < wanted:
            message = "the dataset ends after %s, too few for one batch of %d" % (
                count(held, "example"),
                wanted,
            )
            if not held:
                return Fault("too-few-examples", made_at(op), message, "see why no example gets this far")
            message += "; with `drop_remainder=True` none is delivered"
            return Fault("too-few-examples", made_at(op), message, HELP % "pass `drop_remainder=False`")
    return None


def _length(batcher, most, upstream):
    # type: (Any, int, Upstream) -> int | None
    """Count up to `most` examples that reach a batch op, in a private session.

    Return None if that needs state.
    """
    graph = batcher.graph
    with subgraph.unfinalized(graph):
        dataset = upstream.observed.datasets[batcher]._input_dataset
        total = dataset.take(most).reduce(tf.constant(0), lambda so_far, _: so_far + 1)
    needed = live_graph.ancestors([total.op])
    if any(op.op_def.is_stateful and "Dataset" not in op.type and "Dummy" not in op.type for op in needed):
        return None
    feeds = {op.outputs[0]: upstream.observed.feeds[op] for op in needed if op in upstream.observed.feeds}
    with subgraph.PrivateSession(graph=graph) as session:
        return int(session.run(total, feeds))
