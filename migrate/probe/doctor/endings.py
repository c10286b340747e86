"""Runs that meet the end of their input where the program does not mean them to."""

from __future__ import absolute_import

import threading

from ..graph import live_graph
from ..user_frames import own
from . import input_lines
from .faults import Fault, made_at

MYPY = False
if MYPY:
    from typing import Any

    from .observed import ActiveRun, SessionHistory

NEW_SESSION = "open a new session for each pass, or use an initializable tf.data iterator"


def reused(run, source, history, is_fatal):
    # type: (ActiveRun, Any, SessionHistory, bool) -> Fault | None
    """Return a fault if the run reads a queue or iterator that was closed before this pass began.

    `is_fatal` says that the script dies of the error.
    """
    frames = own(run.stack)
    if source in history.cancelled and (is_fatal or history.cancelled[source] < len(history.starts)):
        message = "the queue '%s' was closed when its coordinator stopped, and stays closed" % source.name
        advice = "stop the runners only after the last read, or open a new session for each pass"
        fault = Fault("closed-queue-reused", frames, message, advice)
        return fault.note("the queue is made here", made_at(source))
    if source not in history.ended or "StringHandle" in source.type:
        return None
    thread, earlier, starts = history.ended[source]
    # Each of several threads meets the end once, and a single loop may just go on after it.
    is_new_pass = is_fatal or input_lines.loop_depth(frames) > (1 if frames == earlier else 0)
    if starts == len(history.starts) and not (is_new_pass and thread is threading.current_thread()):
        return None
    if "Queue" in source.type:
        message = "the queue '%s' was closed when its input ended, and stays closed" % source.name
        advice = NEW_SESSION
    else:
        message = (
            "the iterator '%s' has ended, and is as good as closed until it is initialized" % source.name
        )
        advice = "use an initializable iterator, and run its initializer before each pass"
    fault = Fault("closed-queue-reused", frames, message + ", so this pass gets no batch", advice)
    return fault.note("the first pass ended here", earlier).note("it is made here", made_at(source))


def restarted(runner, history):
    # type: (Any, SessionHistory) -> Fault | None
    """Return a fault if the runner was started again on a queue that an earlier pass had closed.

    Its enqueue is then cancelled, which stops its whole coordinator.
    """
    queue = live_graph.origin(runner.close_op.inputs[0])
    if history.closed.get(queue, len(history.starts)) == len(history.starts):
        return None
    message = "the runners are started again in the same session, but the queue '%s' is closed for good"
    fault = Fault("closed-queue-reused", history.starts[-1][0], message % queue.name, NEW_SESSION)
    return fault.note("the queue is made here", made_at(queue))


def drained(run, tap):
    # type: (ActiveRun, Any) -> Fault | None
    """Return a fault if the tap stands outside a `cond` that chooses between its batch and another tap's."""
    if len(run.plan.taps) < 2:
        return None

    def is_border(op):
        # type: (Any) -> bool
        return op.type == "Switch" or live_graph.is_tap(op)

    always = live_graph.ancestors(run.plan.roots, is_border)
    outside = [
        other for other in run.plan.taps if other._control_flow_context is None and other not in always
    ]
    branches = {other: set() for other in outside}  # type: dict[Any, set[tuple[Any, int]]]
    switches = {}
    for tensor in [tensor for op in run.plan.ops for tensor in op.inputs if tensor.op.type == "Switch"]:
        for before in live_graph.ancestors([tensor.op.inputs[0].op], is_border):
            if before in branches:
                branches[before].add((live_graph.origin(tensor.op.inputs[1]), tensor.value_index))
                switches[before] = tensor.op
    opposite = {(choice, 1 - side) for choice, side in branches.get(tap, ())}
    if len(opposite) != 1 or opposite not in branches.values():
        return None
    message = "'%s' has run out: outside the `cond`, every run takes from it, whichever branch is chosen"
    advice = "dequeue inside the branches of the `cond`, or feed the handle of a tf.data iterator"
    fault = Fault(
        "batch-outside-cond", made_at(switches[tap]), message % live_graph.source_of(tap).name, advice
    )
    return fault.note("this is taken on every run", made_at(tap))
