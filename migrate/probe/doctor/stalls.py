"""Hangs other than on an empty queue: at shutdown, on a full queue, and within tf.data."""

from __future__ import absolute_import

import sys
import threading

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..user_frames import own, stack
from . import no_files, subgraph, too_few_examples
from .faults import Fault, made_at

MYPY = False
if MYPY:
    from typing import Any

    from .observed import Ledger
    from .upstream import Upstream

# A filter that lets none of this many examples through is taken to let none through.
HOPELESS_EXAMPLES = 20000
# A shorter wait for threads is let run out.
LONG_GRACE_SECONDS = 30


def is_runner(thread):
    # type: (Any) -> bool
    top = sys._current_frames().get(thread.ident)
    return top is not None and any("queue_runner" in path for path, _, _ in stack(top))


def deadlock(main, ledger):
    # type: (Any, Ledger) -> Fault | None
    """For an idle process: the fault, if the main thread waits for threads or for room that never comes."""
    calls = dict(ledger.calls)
    top = sys._current_frames()[main.ident]
    joiner = _joiner(top)
    if not (joiner or main in calls) or not all(each.plan.fills for each in calls.values()):
        return None
    if any(each.session.sess_str for each in calls.values()):
        return None  # Another process may take from the queues.
    full = {thread: _full_queue(call) for thread, call in calls.items()}
    stuck = sorted((each for each in full if full[each] is not None), key=lambda each: -full[each]._id)
    if main in stuck:
        message = "this waits for ever to add to the queue '%s', which is full, and nothing takes from it"
        advice = "enqueue from a thread or a queue runner, or give the queue a larger capacity"
        fault = Fault("input-error", own(calls[main].stack), message % full[main].name, advice)
        return fault.note("the queue is made here", made_at(full[main]))
    waiting = stuck or [each for each in threading.enumerate() if not calls and is_runner(each)]
    if not joiner or not waiting:
        return None
    thread, frames = waiting[0], own(stack(top))
    what = "`join` waits for ever" if frames else "the program cannot exit"
    why = "waits to add to the full queue '%s'" % full[thread].name if stuck else "waits for its coordinator"
    if is_runner(thread):
        advice = "start the runners with a coordinator, and call `coord.request_stop()` before `coord.join`"
    else:
        advice = "run `queue.close(cancel_pending_enqueues=True)` first, so that the thread stops waiting"
    started_at = ledger.thread_starts.get(thread, [])
    fault = Fault(
        "input-error", frames or started_at, "%s: a thread %s, and nothing stops it" % (what, why), advice
    )
    fault.note("the thread waits here", own(calls[thread].stack) if stuck else [])
    return fault.note("the thread is started here", started_at)


def _joiner(frame):
    # type: (Any) -> bool
    """Whether a stack waits for other threads, with no end in sight."""
    found = None
    while frame:
        code = frame.f_code
        if code.co_name in ("join", "wait_for_stop") and code.co_filename.endswith(
            ("threading.py", "coordinator.py")
        ):
            found = frame.f_locals
        frame = frame.f_back
    if found is None or found.get("timeout") is not None:
        return False
    is_brief = found.get("stop_grace_period_secs", LONG_GRACE_SECONDS) < LONG_GRACE_SECONDS
    return not (is_brief and found["self"].should_stop())


def _full_queue(call):
    # type: (Any) -> Any
    for queue in call.plan.fills:
        capacity = queue.node_def.attr["capacity"].i if "Queue" in queue.type else 0
        if 0 < capacity <= subgraph.queue_size(call.session, queue)[0]:
            return queue
    return None


def barren(upstream, datasets, is_overdue):
    # type: (Upstream, list[Any], bool) -> Fault | None
    """The fault, if a dataset that has given nothing yet repeats for ever over nothing."""
    fault = too_few_examples.empty_files(upstream, "empty-queue")
    if fault or not is_overdue:
        return fault or (no_files.empty_input(upstream) if len(upstream.lists()) == 1 else None)
    for dataset in datasets:
        if type(dataset).__name__.endswith("FilterDataset") and _lets_nothing_through(dataset):
            message = "`filter` lets none of the first %d examples through, so no batch comes"
            frames = made_at(dataset._predicate.function.graph.outputs[0].op)
            made = upstream.ledger.dataset_places.get(id(dataset), frames)
            return Fault("empty-queue", made, message % HOPELESS_EXAMPLES, "check the condition")
    return None


def _lets_nothing_through(filtered):
    # type: (Any) -> bool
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
    if any(each.type == "Placeholder" for each in live_graph.ancestors([total.op])):
        return False
    with subgraph.Session(graph=graph) as session:
        try:
            return not session.run(total)
        except tf.errors.FailedPreconditionError:
            return False  # It needs a table or a variable of the target's session.
