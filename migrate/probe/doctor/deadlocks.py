"""Hangs in which the main thread waits for room in a full queue, or for threads that never end."""

from __future__ import absolute_import

import sys
import threading

from ..user_frames import own, stack
from . import subgraph
from .faults import Fault, made_at

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame
    from .observed import ActiveRun, ObservedState

# A shorter wait for threads is let run out.
LONG_GRACE_SECONDS = 30


def is_runner(thread):
    # type: (Any) -> bool
    """Whether a thread is running a queue runner's code."""
    top = sys._current_frames().get(thread.ident)
    return top is not None and any("queue_runner" in path for path, _, _ in stack(top))


def diagnose(main, observed):
    # type: (Any, ObservedState) -> Fault | None
    """Return a fault if the main thread of an idle process waits for room or for threads in vain."""
    runs = dict(observed.active_runs)
    top = sys._current_frames()[main.ident]
    is_joining = _is_joining_for_ever(top)
    if not (is_joining or main in runs) or not all(run.plan.fills for run in runs.values()):
        return None
    if any(run.session.sess_str for run in runs.values()):
        return None  # Another process may take from the queues.
    full = {thread: _full_queue(run) for thread, run in runs.items()}
    stuck = sorted(
        (thread for thread in full if full[thread] is not None), key=lambda thread: -full[thread]._id
    )
    if main in stuck:
        return _blocked_enqueue(runs[main], full[main])
    waiting = stuck or [thread for thread in threading.enumerate() if not runs and is_runner(thread)]
    if not is_joining or not waiting:
        return None
    thread = waiting[0]
    return _endless_join(own(stack(top)), thread, runs.get(thread), full.get(thread), observed)


def _blocked_enqueue(run, queue):
    # type: (ActiveRun, Any) -> Fault
    """Return the fault of a main thread that waits to add to a full queue."""
    message = "this waits for ever to add to the queue '%s', which is full, and nothing takes from it"
    advice = "enqueue from a thread or a queue runner, or give the queue a larger capacity"
    fault = Fault("input-error", own(run.stack), message % queue.name, advice)
    return fault.note("the queue is made here", made_at(queue))


def _endless_join(frames, thread, run, full_queue, observed):
    # type: (list[Frame], Any, ActiveRun | None, Any, ObservedState) -> Fault
    """Return the fault of a main thread that waits, at `frames`, for a thread that never ends.

    That thread is in a run that adds to `full_queue`, or with no run, waits for its coordinator.
    """
    what = "`join` waits for ever" if frames else "the program cannot exit"
    why = "waits to add to the full queue '%s'" % full_queue.name if run else "waits for its coordinator"
    if is_runner(thread):
        advice = "start the runners with a coordinator, and call `coord.request_stop()` before `coord.join`"
    else:
        advice = "run `queue.close(cancel_pending_enqueues=True)` first, so that the thread stops waiting"
    started_at = observed.thread_starts.get(thread, [])
    fault = Fault(
        "input-error", frames or started_at, "%s: a thread %s, and nothing stops it" % (what, why), advice
    )
    fault.note("the thread waits here", own(run.stack) if run else [])
    return fault.note("the thread is started here", started_at)


def _is_joining_for_ever(frame):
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


def _full_queue(run):
    # type: (Any) -> Any
    """Return a full queue that the run adds to, or None."""
    for queue in run.plan.fills:
        capacity = queue.node_def.attr["capacity"].i if "Queue" in queue.type else 0
        if 0 < capacity <= subgraph.queue_size(run.session, queue)[0]:
            return queue
    return None
