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

    from .observed import ActiveRun, ObservedState

# A filter that has let no batch through in this many passes over the data never will.
HOPELESS_PASSES = 200


def no_data(run, observed):
    # type: (ActiveRun, ObservedState) -> Fault | None
    """Return a fault if the run waits for a queue whose runners have no files, or only empty ones."""
    history = observed.history(run.session)
    for tap in run.plan.taps:
        queue = live_graph.source_of(tap)
        if observed.runners_of(queue) and not history.taken[queue] and always_runs(tap):
            upstream = Upstream([tap], observed, history)
            # Of several joined sources, one may be empty and the others deliver.
            alone = len(upstream.find("ReaderRead", "ReaderReadUpTo", "QueueDequeue")) <= 1
            fault = no_files.empty_input(upstream) if alone and not _has_some_items(upstream) else None
            fault = fault or too_few_examples.empty_files(upstream, "empty-queue")
            if fault:
                return fault.note("this waits for ever", own(run.stack))
    return None


def _has_some_items(upstream):
    # type: (Upstream) -> bool
    """Whether any list that the pipeline starts from is not empty."""
    return any(items.size for _, items in upstream.lists())


def all_filtered(run, observed):
    # type: (ActiveRun, ObservedState) -> Fault | None
    """Return a fault if `keep_input` has let nothing into the run's queue in many passes over the data."""
    history = observed.history(run.session)
    for queue in run.plan.sources:
        if history.taken[queue] or not too_few_examples.is_filtered(queue):
            continue
        upstream = Upstream(
            [branch for runner in observed.runners_of(queue) for branch in runner.branches], observed, history
        )
        producers = [
            live_graph.origin(op.inputs[0]) for op, _ in upstream.lists() if op.type.startswith("QueueEnq")
        ]
        passes = min([history.added[producer] for producer in producers] or [0])
        if passes > HOPELESS_PASSES and not subgraph.queue_size(run.session, queue)[0]:
            message = "`keep_input` has let no batch into the queue '%s' in about %d passes over the data"
            fault = Fault(
                "empty-queue", own(run.stack), message % (queue.name, passes), "check the condition"
            )
            return fault.note("the queue is made here", made_at(queue))
    return None


def always_runs(tap):
    # type: (Any) -> bool
    """Whether each run that includes the tap executes it."""
    return tap._control_flow_context is None


def starved(run, observed, unstarted_only=False):
    # type: (ActiveRun, ObservedState, bool) -> Fault | None
    """Return a fault if the run waits for a queue that no runner and no run in progress will fill.

    With `unstarted_only`, only a queue counts that has runners and has never been added to.
    """
    if run.session.sess_str:
        return None  # Another process may fill it.
    for tap in sorted(run.plan.taps, key=lambda tap: not always_runs(tap)):
        queue = starved_queue(tap, run.session, observed, ())
        if queue is None:
            continue
        never_filled = observed.runners_of(queue) and not observed.history(run.session).added[queue]
        if not unstarted_only or (always_runs(tap) and never_filled):
            return _starvation_fault(queue, run, observed).note(
                "the empty queue is made here", made_at(queue)
            )
    return None


def starved_queue(tap, session, observed, path):
    # type: (Any, Any, ObservedState, tuple[Any, ...]) -> Any
    """Return the queue, at or before this tap, that holds the tap up for good, or None."""
    queue = live_graph.source_of(tap)
    if queue in path or "Queue" not in queue.type:
        return None
    size, closed = subgraph.queue_size(session, queue)
    if closed or size > queue.node_def.attr["min_after_dequeue"].i:
        return None
    starving = queue
    for taps in _fillers(queue, session, observed):
        causes = [
            starved_queue(earlier, session, observed, path + (queue,))
            for earlier in taps
            if always_runs(earlier)
        ]
        starving = next((blocker for blocker in causes if blocker is not None), None)
        if starving is None:
            return None
    return starving


def _fillers(queue, session, observed):
    # type: (Any, Any, ObservedState) -> list[list[Any]]
    """Return, for each thread that may add to a queue, the taps that the thread reads first."""
    working = [
        traced for traced in observed.runners_of(queue) if _is_working(traced.runner, session, observed)
    ]
    fillers = [
        [op for op in live_graph.ancestors([branch]) if live_graph.is_tap(op)]
        for traced in working
        for branch in traced.branches
    ]
    fillers += [
        other.plan.taps
        for other in observed.active_runs.values()
        if other.session is session and queue in other.plan.fills and not working
    ]
    return fillers


def _is_working(runner, session, observed):
    # type: (Any, Any, ObservedState) -> bool
    """Whether a queue runner has a live thread in this session."""
    # A subclass may run its threads where the monitor does not see them.
    unseen = type(runner) is not tf.train.QueueRunner and runner._runs_per_session.get(session)
    return bool(observed.history(session).threads.get(runner, unseen))


def _starvation_fault(queue, run, observed):
    # type: (Any, ActiveRun, ObservedState) -> Fault
    """Return the fault that says why nothing fills the queue, as when its runners never started."""
    history, frames = observed.history(run.session), own(run.stack)
    waits = "this waits for ever for the queue '%s'" % queue.name
    runners = [traced.runner for traced in observed.runners_of(queue)]
    if not runners or any(runner in history.threads for runner in runners):
        return _unfilled_queue_fault(queue, waits, run, observed)
    for variable in queue.graph.get_collection("variables") + queue.graph.get_collection("local_variables"):
        setup = variable.initializer
        if setup in run.plan.ops and any(map(live_graph.is_tap, live_graph.ancestors([setup]))):
            message = (
                "the initializer waits for ever for the queue '%s': "
                "the variable '%s' takes its initial value from it, before any runner has started"
            )
            advice = "give the variable a constant initial value, or call `start_queue_runners` before this"
            fault = Fault(
                "variable-from-queue",
                made_at(variable.op),
                message % (queue.name, variable.op.name),
                advice,
            )
            return fault.note("this waits for ever", frames)
    if not any(runner in queue.graph.get_collection(tf.GraphKeys.QUEUE_RUNNERS) for runner in runners):
        message = waits + ": its runner is not in the graph's collection, and its threads were never started"
        advice = (
            "register it with `tf.train.add_queue_runner`, or call its `create_threads(sess, start=True)`"
        )
        return Fault("runners-never-started", frames, message, advice)
    started_at, newest = history.starts[-1] if history.starts else ([], 0)
    if history.starts and newest < min(runner.close_op._id for runner in runners):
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
    for other in observed.histories.values():
        for started_at, _ in other.starts[-1:] if other is not history else []:
            fault.note("this starts the runners of another session", started_at)
    return fault


def _unfilled_queue_fault(queue, waits, run, observed):
    # type: (Any, str, ActiveRun, ObservedState) -> Fault
    """Return the fault for a queue that has no runner, or whose runners have ended."""
    added = observed.history(run.session).added[queue]
    if added:
        why = "after %s nothing adds to it any more, and it was not closed" % count(added, "enqueue")
        advice = "close the queue when the input ends, so that its readers get `OutOfRangeError`"
    else:
        why = "no queue runner fills it, and no enqueue op has run"
        advice = "give it a `tf.train.QueueRunner`, or run its enqueue op before this"
    fault = Fault("empty-queue", own(run.stack), "%s: %s" % (waits, why), advice)
    for error, frames in observed.thread_deaths[:1]:
        fault.message += ". A thread of the program died of " + described(error)
        fault.help = "mend that error, if this is the thread that fills the queue"
        fault.note("the thread died here", frames)
    return fault


def is_user_code_running(observed):
    # type: (ObservedState) -> bool
    """Whether some thread runs the program's own Python code, and so may yet fill a queue."""
    # A `py_func` runs on a thread that `threading` does not know.
    known = {thread.ident for thread in threading.enumerate()}
    others = [top for ident, top in sys._current_frames().items() if ident not in known]
    return bool(busy_threads(observed)) or any(own(stack(top)) for top in others)


def busy_threads(observed):
    # type: (ObservedState) -> list[Any]
    """Return the threads that run the program's own Python code, or that are timers."""
    tops, found = sys._current_frames(), []
    for thread in threading.enumerate():
        if thread.ident not in tops:
            continue
        calls = stack(tops[thread.ident])
        if thread in observed.active_runs:
            calls = calls[
                len(observed.active_runs[thread].stack) :
            ]  # What the run has called, such as a `py_func`.
        joins = any(
            name in ("join", "wait_for_stop") and path.endswith(("threading.py", "coordinator.py"))
            for path, _, name in calls
        )
        is_timer = type(thread).__name__.endswith("Timer")
        if is_timer or (own(calls) and not joins):
            found.append(thread)
    return found
