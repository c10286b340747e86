"""Hangs that a busy thread hides: a feeder that spins, and a runner that keeps `join` waiting."""

from __future__ import absolute_import

import ast
import inspect
import sys

from ..graph import live_graph
from ..user_frames import is_the_programs, own, stack
from . import hangs
from .faults import Fault, made_at
from .input_lines import enclosing_statements
from .messages import count

MYPY = False
if MYPY:
    from typing import Any, Iterator

    from .observed import ActiveRun, ObservedState

_IDLE_CALLS = ("sleep", "print")


def spinning_feeder(run, observed):
    # type: (ActiveRun, ObservedState) -> Fault | None
    """Return a fault if the run starves, and the program's only busy thread loops over a spent generator."""
    busy = [thread for thread in hangs.busy_threads(observed) if thread not in observed.active_runs]
    top = sys._current_frames().get(busy[0].ident) if len(busy) == 1 else None
    spent = next((found for found in map(_loop_over_spent, _frames_from(top)) if found), None)
    if not spent:
        return None
    queues = [hangs.starved_queue(tap, run.session, observed, ()) for tap in run.plan.taps]
    queue = next((queue for queue in queues if queue is not None and not observed.runners_of(queue)), None)
    if queue is None or not observed.history(run.session).added[queue]:
        return None
    name, frame = spent
    message = "the generator `%s` is spent, so after %s this loop adds nothing to the queue '%s'"
    details = name, count(observed.history(run.session).added[queue], "enqueue"), queue.name
    advice = "make the generator inside the outer loop, or close the queue after one pass"
    fault = Fault("empty-queue", [frame], message % details, advice)
    return fault.note("this waits for ever", own(run.stack)).note("the queue is made here", made_at(queue))


def _frames_from(top):
    # type: (Any) -> Iterator[Any]
    """Yield the frames of the user's code in a stack, innermost first."""
    while top:
        if is_the_programs(top):
            yield top
        top = top.f_back


def _loop_over_spent(frame):
    # type: (Any) -> tuple[str, tuple[str, int]] | None
    """Return the name and place of a spent generator, if the frame's `while` does nothing but read it."""
    for path, line in own([(frame.f_code.co_filename, frame.f_lineno)]):
        for outer in enclosing_statements((path, line)):
            loops = (
                [inner for inner in outer.body if not _is_idle(inner)] if isinstance(outer, ast.While) else []
            )
            if len(loops) != 1 or not isinstance(loops[0], ast.For) or loops[0].orelse:
                continue
            name = getattr(loops[0].iter, "id", "")
            source = frame.f_locals.get(name, frame.f_globals.get(name))
            if inspect.isgenerator(source) and source.gi_frame is None:
                return name, (path, loops[0].lineno)
    return None


def _is_idle(statement):
    # type: (Any) -> bool
    """Whether the statement only sleeps or prints."""
    function = getattr(getattr(statement, "value", None), "func", None)
    name = getattr(function, "attr", None) or getattr(function, "id", None)
    return type(statement).__name__ == "Print" or (isinstance(statement, ast.Expr) and name in _IDLE_CALLS)


def blocked_join(main, observed):
    # type: (Any, ObservedState) -> Fault | None
    """Return a fault if the program joins a runner that waits for a hand-filled queue which is still open."""
    top = frame = sys._current_frames().get(main.ident)
    while frame and not (frame.f_code.co_name == "join" and "ignore_live_threads" in frame.f_locals):
        frame = frame.f_back
    if not frame or frame.f_locals["ignore_live_threads"]:
        return None
    for thread, run in list(observed.active_runs.items()):
        for tap in run.plan.taps if thread in (frame.f_locals.get("threads") or ()) else ():
            queue = live_graph.source_of(tap)
            if (
                not observed.runners_of(queue)
                and hangs.starved_queue(tap, run.session, observed, ()) is queue
            ):
                message = "`join` waits for a runner, which waits for the queue '%s': nothing has closed it"
                advice = "run the op that closes it, `sess.run(queue.close())`, before this"
                fault = Fault("empty-queue", own(stack(top)), message % queue.name, advice)
                return fault.note("the queue is made here", made_at(queue))
    return None
