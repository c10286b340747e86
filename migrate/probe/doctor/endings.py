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

    from .observed import Call, History

NEW_SESSION = "open a new session for each pass, or use an initializable tf.data iterator"


def reused(call, source, history, is_fatal):
    # type: (Call, Any, History, bool) -> Fault | None
    """The fault, if the source had been closed before this pass began."""
    frames = own(call.stack)
    if source in history.cancelled and (is_fatal or history.cancelled[source] < len(history.starts)):
        message = "the queue '%s' was closed when its coordinator stopped, and stays closed" % source.name
        advice = "stop the runners only after the last read, or open a new session for each pass"
        fault = Fault("closed-queue-reused", frames, message, advice)
        return fault.note("the queue is made here", made_at(source))
    if source not in history.ended or "StringHandle" in source.type:
        return None
    thread, earlier, starts = history.ended[source]
    # Each of several threads meets the end once, and a single loop may just go on after it.
    is_new_pass = is_fatal or input_lines.loops(frames) > (1 if frames == earlier else 0)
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
    # type: (Any, History) -> Fault | None
    """For a runner whose enqueue was cancelled, which stops its whole coordinator."""
    queue = live_graph.origin(runner.close_op.inputs[0])
    if history.closed.get(queue, len(history.starts)) == len(history.starts):
        return None
    message = "the runners are started again in the same session, but the queue '%s' is closed for good"
    fault = Fault("closed-queue-reused", history.starts[-1][0], message % queue.name, NEW_SESSION)
    return fault.note("the queue is made here", made_at(queue))


def drained(call, tap):
    # type: (Call, Any) -> Fault | None
    """The fault, if the tap serves one branch of a conditional, and another tap the other."""
    if len(call.plan.taps) < 2:
        return None

    def is_border(op):
        # type: (Any) -> bool
        return op.type == "Switch" or live_graph.is_tap(op)

    always = live_graph.ancestors(call.plan.roots, is_border)
    outside = [each for each in call.plan.taps if each._control_flow_context is None and each not in always]
    branches = {each: set() for each in outside}  # type: dict[Any, set[tuple[Any, int]]]
    switches = {}
    for tensor in [each for op in call.plan.ops for each in op.inputs if each.op.type == "Switch"]:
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
