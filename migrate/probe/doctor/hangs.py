"""Tells a hang from a slow batch. Waiting proves nothing: a run hangs only if nothing can fill its queue."""

from __future__ import absolute_import

import sys
import threading

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..user_frames import own, stack
from . import no_files, subgraph, too_few_examples
from .faults import Fault, made_at
from .messages import count, described
from .upstream import Upstream

MYPY = False
if MYPY:
    from typing import Any

    from .observed import Call, Ledger

# A filter that has let no batch through in this many passes over the data never will.
HOPELESS_PASSES = 200


def no_data(call, ledger):
    # type: (Call, Ledger) -> Fault | None
    """The fault, if the runners work but have nothing to read."""
    history = ledger.history(call.session)
    for tap in call.plan.taps:
        queue = live_graph.source_of(tap)
        if ledger.runners_of(queue) and not history.taken[queue] and is_certain(tap):
            upstream = Upstream([tap], ledger, history)
            # Of several joined sources, one may be empty and the others deliver.
            alone = len(upstream.find("ReaderRead", "ReaderReadUpTo", "QueueDequeue")) <= 1
            fault = no_files.empty_input(upstream) if alone and not _is_mixed(upstream) else None
            fault = fault or too_few_examples.empty_files(upstream, "empty-queue")
            if fault:
                return fault.note("this waits for ever", own(call.stack))
    return None


def _is_mixed(upstream):
    # type: (Upstream) -> bool
    return any(items.size for _, items in upstream.lists())


def all_filtered(call, ledger):
    # type: (Call, Ledger) -> Fault | None
    history = ledger.history(call.session)
    for queue in call.plan.sources:
        if history.taken[queue] or not too_few_examples.is_filtered(queue):
            continue
        upstream = Upstream(
            [each for runner in ledger.runners_of(queue) for each in runner.branches], ledger, history
        )
        producers = [
            live_graph.origin(op.inputs[0]) for op, _ in upstream.lists() if op.type.startswith("QueueEnq")
        ]
        passes = min([history.added[each] for each in producers] or [0])
        if passes > HOPELESS_PASSES and not subgraph.queue_size(call.session, queue)[0]:
            message = "`keep_input` has let no batch into the queue '%s' in about %d passes over the data"
            fault = Fault(
                "empty-queue", own(call.stack), message % (queue.name, passes), "check the condition"
            )
            return fault.note("the queue is made here", made_at(queue))
    return None


def is_certain(tap):
    # type: (Any) -> bool
    """Whether each run that includes the tap executes it."""
    return tap._control_flow_context is None


def starved(call, ledger, unstarted_only=False):
    # type: (Call, Ledger, bool) -> Fault | None
    """The fault, if the run waits for a queue that no runner and no run in progress will fill."""
    if call.session.sess_str:
        return None  # Another process may fill it.
    for tap in sorted(call.plan.taps, key=lambda tap: not is_certain(tap)):
        queue = _dry_queue(tap, call.session, ledger, ())
        if queue is None:
            continue
        never_filled = ledger.runners_of(queue) and not ledger.history(call.session).added[queue]
        if not unstarted_only or (is_certain(tap) and never_filled):
            return _explain(queue, call, ledger).note("the empty queue is made here", made_at(queue))
    return None


def _dry_queue(tap, session, ledger, path):
    # type: (Any, Any, Ledger, tuple[Any, ...]) -> Any
    """The queue, at or before this tap, that holds the tap up for good."""
    queue = live_graph.source_of(tap)
    if queue in path or "Queue" not in queue.type:
        return None
    size, closed = subgraph.queue_size(session, queue)
    if closed or size > queue.node_def.attr["min_after_dequeue"].i:
        return None
    dry = queue
    for taps in _fillers(queue, session, ledger):
        causes = [_dry_queue(each, session, ledger, path + (queue,)) for each in taps if is_certain(each)]
        dry = next((each for each in causes if each is not None), None)
        if dry is None:
            return None
    return dry


def _fillers(queue, session, ledger):
    # type: (Any, Any, Ledger) -> list[list[Any]]
    """For each thread that may add to a queue, the taps that it reads first."""
    working = [each for each in ledger.runners_of(queue) if _is_working(each.runner, session, ledger)]
    fillers = [
        [op for op in live_graph.ancestors([branch]) if live_graph.is_tap(op)]
        for each in working
        for branch in each.branches
    ]
    fillers += [
        each.plan.taps
        for each in ledger.calls.values()
        if each.session is session and queue in each.plan.fills and not working
    ]
    return fillers


def _is_working(runner, session, ledger):
    # type: (Any, Any, Ledger) -> bool
    # A subclass may run its threads where the watch does not see them.
    unseen = type(runner) is not tf.train.QueueRunner and runner._runs_per_session.get(session)
    return bool(ledger.history(session).threads.get(runner, unseen))


def _explain(queue, call, ledger):
    # type: (Any, Call, Ledger) -> Fault
    history, frames = ledger.history(call.session), own(call.stack)
    waits = "this waits for ever for the queue '%s'" % queue.name
    runners = [each.runner for each in ledger.runners_of(queue)]
    if not runners or any(each in history.threads for each in runners):
        return _unfed(queue, waits, call, ledger)
    for variable in queue.graph.get_collection("variables") + queue.graph.get_collection("local_variables"):
        setup = variable.initializer
        if setup in call.plan.ops and any(map(live_graph.is_tap, live_graph.ancestors([setup]))):
            message = "%s: the variable '%s' takes its initial value from it, before any runner has started"
            advice = "give the variable a constant initial value, or call `start_queue_runners` before this"
            fault = Fault(
                "variable-from-queue",
                made_at(variable.op),
                message % (waits.replace("this", "the initializer"), variable.op.name),
                advice,
            )
            return fault.note("this waits for ever", frames)
    if not any(each in queue.graph.get_collection(tf.GraphKeys.QUEUE_RUNNERS) for each in runners):
        message = waits + ": its runner is not in the graph's collection, and its threads were never started"
        advice = (
            "register it with `tf.train.add_queue_runner`, or call its `create_threads(sess, start=True)`"
        )
        return Fault("runners-never-started", frames, message, advice)
    started_at, newest = history.starts[-1] if history.starts else ([], 0)
    if history.starts and newest < min(each.close_op._id for each in runners):
        message = (
            "`start_queue_runners` runs before the queue '%s' has its runner, so nothing fills it"
            % queue.name
        )
        fault = Fault(
            "runners-started-too-early", started_at, message, "move this call below the whole pipeline"
        )
        return fault.note("this waits for ever", frames)
    message = waits + ": `start_queue_runners` has not started its runner in this session"
    fault = Fault(
        "runners-never-started", frames, message, "call `tf.train.start_queue_runners(sess)` before this"
    )
    for other in ledger.histories.values():
        for started_at, _ in other.starts[-1:] if other is not history else []:
            fault.note("this starts the runners of another session", started_at)
    return fault


def _unfed(queue, waits, call, ledger):
    # type: (Any, str, Call, Ledger) -> Fault
    added = ledger.history(call.session).added[queue]
    if added:
        why = "after %s nothing adds to it any more, and it was not closed" % count(added, "enqueue")
        advice = "close the queue when the input ends, so that its readers get `OutOfRangeError`"
    else:
        why = "no queue runner fills it, and no enqueue op has run"
        advice = "give it a `tf.train.QueueRunner`, or run its enqueue op before this"
    fault = Fault("empty-queue", own(call.stack), "%s: %s" % (waits, why), advice)
    for error, frames in ledger.thread_deaths[:1]:
        fault.message += ". A thread of the program died of " + described(error)
        fault.help = "mend that error, if this is the thread that fills the queue"
        fault.note("the thread died here", frames)
    return fault


def is_at_work(ledger):
    # type: (Ledger) -> bool
    """Whether some thread runs the program's own Python code, and so may yet fill a queue."""
    tops = sys._current_frames()
    for thread in threading.enumerate():
        if thread.ident not in tops:
            continue
        calls = stack(tops[thread.ident])
        if thread in ledger.calls:
            calls = calls[len(ledger.calls[thread].stack) :]  # What the run has called, such as a `py_func`.
        joins = any(
            name in ("join", "wait_for_stop") and path.endswith(("threading.py", "coordinator.py"))
            for path, _, name in calls
        )
        is_timer = type(thread).__name__.endswith("Timer")
        if is_timer or (own(calls) and not joins):
            return True
    # A `py_func` runs on a thread that `threading` does not know.
    known = {thread.ident for thread in threading.enumerate()}
    return any(own(stack(top)) for ident, top in tops.items() if ident not in known)
