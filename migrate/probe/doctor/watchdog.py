"""A thread that looks at the runs which do not return, and ends the target when its time is up."""

from __future__ import absolute_import

import os
import sys
import threading
import time

from ..graph import live_graph
from ..user_frames import own, stack
from . import deadlocks, eager, empty_datasets, hangs, stuck_threads
from .messages import count
from .upstream import Upstream

MYPY = False
if MYPY:
    from typing import Any

    from .faults import Fault
    from .monitor import RunMonitor
    from .observed import ActiveRun, EagerStep

TICK_SECONDS = 0.5
# A run that computes uses the processor. One that has used less than this share for so long is waiting.
QUIET_SHARE = 0.05
QUIET_SECONDS = 1.5
# After this long, another busy thread is no longer expected to start the runners.
LONG_SECONDS = 15


class Watchdog(object):
    """Checks the runs that do not return for hangs, and keeps the target's time limit."""

    def __init__(self, monitor, seconds):
        # type: (RunMonitor, float) -> None
        self._monitor = monitor
        self._observed = monitor.observed
        self._main = threading.current_thread()
        self._seconds = seconds
        self._checked = set()  # type: set[tuple[str, ActiveRun | EagerStep | None]]

    def start(self):
        # type: () -> None
        """Start checking, on a daemon thread."""
        thread = threading.Thread(target=self._poll)
        thread.daemon = True
        thread.start()

    def _poll(self):
        # type: () -> None
        """Check for hangs at each tick until the time is up, and then end the process."""
        started = busy = time.time()
        while time.time() - started < self._seconds:
            used = sum(os.times()[:2])
            time.sleep(TICK_SECONDS)
            with self._monitor.lock:
                if sum(os.times()[:2]) - used > QUIET_SHARE * TICK_SECONDS or hangs.is_user_code_running(
                    self._observed
                ):
                    busy = time.time()
                for thread, run in self._waiting_runs():
                    self._monitor.examine(self._check_run, run, thread is self._main, busy)
                if time.time() - busy > QUIET_SECONDS and self._is_first_time("idle %f" % busy, None):
                    self._monitor.examine(deadlocks.diagnose, self._main, self._observed)
                    self._monitor.examine(stuck_threads.blocked_join, self._main, self._observed)
                self._monitor.examine(self._check_eager_step, self._observed.first_step)
        with self._monitor.lock:
            self._time_up()

    def _waiting_runs(self):
        # type: () -> list[tuple[Any, ActiveRun]]
        """Return each of the script's threads that waits for input, with its run. The main one is first."""
        runs = [
            (thread, run)
            for thread, run in self._observed.active_runs.items()
            if run.plan.taps and time.time() - run.since > QUIET_SECONDS
            if thread is self._main or own(run.stack)
        ]
        return sorted(runs, key=lambda pair: (pair[0] is not self._main, pair[1].since))

    def _check_run(self, run, on_main, busy):
        # type: (ActiveRun, bool, float) -> Fault | None
        """Return a fault if a waiting run can never get its batch. `busy` is when the process last worked."""
        observed, now = self._observed, time.time()
        fault = hangs.no_data(run, observed) if self._is_first_time("data", run) else None
        # A thread that is left waiting is harmless while the main one gets its batches.
        blocked = on_main or self._main not in observed.active_runs
        if (
            not fault
            and blocked
            and now - busy > QUIET_SECONDS
            and self._is_first_time("quiet %f" % busy, run)
        ):
            fault = hangs.starved(run, observed)
        if not fault and on_main and now - run.since > LONG_SECONDS and self._is_first_time("long", run):
            fault = hangs.starved(run, observed, unstarted_only=True) or hangs.all_filtered(run, observed)
        if not fault and blocked and not run.session.sess_str:
            fault = stuck_threads.spinning_feeder(run, observed)
        return fault or self._check_iterators(run)

    def _check_iterators(self, run):
        # type: (ActiveRun) -> Fault | None
        """Return a fault if the run waits for the first batch of a dataset that will never give one."""
        history, is_overdue = self._observed.history(run.session), self._is_overdue(run)
        for tap in run.plan.taps if self._is_first_time("empty dataset %s" % is_overdue, run) else []:
            if tap.type in live_graph.ITERATOR_READS and not history.taken[live_graph.source_of(tap)]:
                upstream = Upstream([tap], self._observed, history)
                datasets = [
                    self._observed.datasets[op] for op in upstream.ops if op in self._observed.datasets
                ]
                fault = empty_datasets.diagnose(upstream, datasets, is_overdue)
                if fault:
                    return fault.note("this waits for ever", own(run.stack))
        return None

    def _check_eager_step(self, step):
        # type: (EagerStep | None) -> Fault | None
        """Return a fault if an eager loop waits for the first batch of a dataset that will never give one."""
        if not step or time.time() - step.since < QUIET_SECONDS:
            return None
        is_overdue = self._is_overdue(step)
        if not self._is_first_time("empty dataset %s" % is_overdue, step):
            return None
        fault = empty_datasets.diagnose(
            eager.EagerUpstream(step.dataset, self._observed), eager.chain(step.dataset), is_overdue
        )
        if fault:
            fault.frames = fault.frames or own(step.stack)
        return fault and fault.note("this waits for ever", own(step.stack))

    def _is_overdue(self, run):
        # type: (ActiveRun | EagerStep) -> bool
        """Whether a wait has lasted `LONG_SECONDS`, or half of the time limit."""
        return time.time() - run.since > min(LONG_SECONDS, self._seconds / 2.0)

    def _is_first_time(self, check, run):
        # type: (str, ActiveRun | EagerStep | None) -> bool
        """Whether this check has not yet been made for this run. Remember that it now has."""
        is_new = (check, run) not in self._checked
        self._checked.add((check, run))
        return is_new

    def _busy_feeder(self):
        # type: () -> str
        """Return a sentence on a thread that runs the program's own code and no session, if there is one."""
        tops = sys._current_frames()
        for thread in threading.enumerate():
            frames = own(stack(tops[thread.ident])) if thread.ident in tops else []
            if frames and thread not in self._observed.active_runs:
                path, line = frames[-1][:2]
                sentence = ". No runner fills it. If the thread at %s:%d should, it may be stuck in a loop"
                return sentence % (os.path.basename(path), line)
        return ""

    def _time_up(self):
        # type: () -> None
        """End the process: as "stopped" if batches are still coming, else as "late"."""
        observed = self._observed
        waiting = [run for _, run in self._waiting_runs()]
        firsts = [
            run
            for run in waiting
            if not all(observed.history(run.session).taken[source] for source in run.plan.sources)
        ]
        if not firsts and time.time() - observed.last_batch < self._seconds / 4.0:
            self._monitor.finish("stopped")
        for run in firsts + waiting:
            history, source = observed.history(run.session), run.plan.sources[0]
            detail = "it has waited %d s for a batch from '%s', which may only be slow" % (
                time.time() - run.since,
                source.name,
            )
            if "Queue" in source.type:
                detail += " (%s so far)" % count(history.added[source], "enqueue")
                detail += "" if observed.runners_of(source) else self._busy_feeder()
            self._monitor.finish("late", detail, own(run.stack))
        frames = own(stack(sys._current_frames()[self._main.ident or 0]))
        self._monitor.finish("late", "it is not waiting for a batch", frames)
