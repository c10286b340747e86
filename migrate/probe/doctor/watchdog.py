"""A thread that looks at the runs which do not return, and ends the target when its time is up."""

from __future__ import absolute_import

import os
import sys
import threading
import time

from ..graph import live_graph
from ..user_frames import own, stack
from . import eager, hangs, stalls
from .messages import count
from .upstream import Upstream

MYPY = False
if MYPY:
    from typing import Any

    from .faults import Fault
    from .observed import Call
    from .watch import Watch

TICK_SECONDS = 0.5
# A run that computes uses the processor. One that has used less than this share for so long is waiting.
QUIET_SHARE = 0.05
QUIET_SECONDS = 1.5
# After this long, another busy thread is no longer expected to start the runners.
LONG_SECONDS = 15


class Guard(object):
    def __init__(self, watch, seconds):
        # type: (Watch, float) -> None
        self._watch = watch
        self._ledger = watch.ledger
        self._main = threading.current_thread()
        self._seconds = seconds
        self._asked = set()  # type: set[tuple[str, Call | None]]

    def start(self):
        # type: () -> None
        thread = threading.Thread(target=self._patrol)
        thread.daemon = True
        thread.start()

    def _patrol(self):
        # type: () -> None
        started = busy = time.time()
        while time.time() - started < self._seconds:
            used = sum(os.times()[:2])
            time.sleep(TICK_SECONDS)
            with self._watch.lock:
                if sum(os.times()[:2]) - used > QUIET_SHARE * TICK_SECONDS or hangs.is_at_work(self._ledger):
                    busy = time.time()
                for thread, call in self._waiting():
                    self._watch.examine(self._look, call, thread is self._main, busy)
                if time.time() - busy > QUIET_SECONDS and self._is_new("idle %f" % busy, None):
                    self._watch.examine(stalls.deadlock, self._main, self._ledger)
                self._watch.examine(self._look_at_loop, self._ledger.first_step)
        with self._watch.lock:
            self._time_up()

    def _waiting(self):
        # type: () -> list[tuple[Any, Call]]
        """The runs of the script's own code that wait for input, the main thread's first."""
        calls = [
            (thread, call)
            for thread, call in self._ledger.calls.items()
            if call.plan.taps and time.time() - call.since > QUIET_SECONDS
            if thread is self._main or own(call.stack)
        ]
        return sorted(calls, key=lambda each: (each[0] is not self._main, each[1].since))

    def _look(self, call, on_main, busy):
        # type: (Call, bool, float) -> Fault | None
        ledger, now = self._ledger, time.time()
        fault = hangs.no_data(call, ledger) if self._is_new("data", call) else None
        # A thread that is left waiting is harmless while the main one gets its batches.
        blocked = on_main or self._main not in ledger.calls
        if not fault and blocked and now - busy > QUIET_SECONDS and self._is_new("quiet %f" % busy, call):
            fault = hangs.starved(call, ledger)
        if not fault and on_main and now - call.since > LONG_SECONDS and self._is_new("long", call):
            fault = hangs.starved(call, ledger, unstarted_only=True) or hangs.all_filtered(call, ledger)
        return fault or self._look_at_iterators(call)

    def _look_at_iterators(self, call):
        # type: (Call) -> Fault | None
        history, is_overdue = self._ledger.history(call.session), self._is_overdue(call)
        for tap in call.plan.taps if self._is_new("barren %s" % is_overdue, call) else []:
            if tap.type in live_graph.ITERATOR_READS and not history.taken[live_graph.source_of(tap)]:
                upstream = Upstream([tap], self._ledger, history)
                datasets = [self._ledger.datasets[op] for op in upstream.ops if op in self._ledger.datasets]
                fault = stalls.barren(upstream, datasets, is_overdue)
                if fault:
                    return fault.note("this waits for ever", own(call.stack))
        return None

    def _look_at_loop(self, step):
        # type: (Call | None) -> Fault | None
        """The plan of an eager step is its dataset."""
        if not step or time.time() - step.since < QUIET_SECONDS:
            return None
        is_overdue = self._is_overdue(step)
        if not self._is_new("barren %s" % is_overdue, step):
            return None
        fault = stalls.barren(
            eager.EagerUpstream(step.plan, self._ledger), eager.chain(step.plan), is_overdue
        )
        if fault:
            fault.frames = fault.frames or own(step.stack)
        return fault and fault.note("this waits for ever", own(step.stack))

    def _is_overdue(self, call):
        # type: (Call) -> bool
        return time.time() - call.since > min(LONG_SECONDS, self._seconds / 2.0)

    def _is_new(self, question, call):
        # type: (str, Call | None) -> bool
        is_new = (question, call) not in self._asked
        self._asked.add((question, call))
        return is_new

    def _time_up(self):
        # type: () -> None
        ledger = self._ledger
        waiting = [call for _, call in self._waiting()]
        firsts = [
            call
            for call in waiting
            if not all(ledger.history(call.session).taken[each] for each in call.plan.sources)
        ]
        if not firsts and time.time() - ledger.last_batch < self._seconds / 4.0:
            self._watch.finish("stopped")
        for call in firsts + waiting:
            history, source = ledger.history(call.session), call.plan.sources[0]
            detail = "it has waited %d s for a batch from '%s', which may only be slow" % (
                time.time() - call.since,
                source.name,
            )
            if "Queue" in source.type:
                detail += " (%s so far)" % count(history.added[source], "enqueue")
            self._watch.finish("late", detail, own(call.stack))
        frames = own(stack(sys._current_frames()[self._main.ident or 0]))
        self._watch.finish("late", "it is not waiting for a batch", frames)
