"""Runs the unmodified target under the monitor and the watchdog."""

from __future__ import absolute_import

import os
import sys
import threading
import traceback

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..journal import Journal
from ..script import call_function, enter, run_script
from ..user_frames import own, stack
from . import deadlocks
from .messages import described, text
from .monitor import RunMonitor
from .watchdog import Watchdog

MYPY = False
if MYPY:
    from typing import Any

# How many batches are read from what a function returns.
MOST_BATCHES = 1000


def run(job):
    # type: (dict[str, Any]) -> None
    """Run the job's script or function, report how it ended, and exit the process."""
    journal = Journal(job["folder"])
    if job["task"] == "import":
        os._exit(0)
    enter(job, journal)
    monitor = RunMonitor(journal)
    monitor.install()
    Watchdog(monitor, job["seconds"]).start()
    try:
        if job["call"]:
            reader = _Reader()  # type: Any
            call_function(job["module"], job["call"], reader)
        else:
            run_script()
    except SystemExit as stop:
        if stop.code:
            monitor.died(stop, sys.exc_info()[2])
            monitor.finish(
                "crashed", "SystemExit: " + text(stop.code), own(traceback.extract_tb(sys.exc_info()[2]))
            )
    except BaseException as error:
        trace = sys.exc_info()[2]
        calls = traceback.extract_tb(trace)
        traceback.print_exc()
        monitor.died(error, trace)
        if isinstance(error, tf.errors.OutOfRangeError) and monitor.observed.batches:
            monitor.finish("exhausted", frames=own(calls))
        monitor.finish("crashed", described(error), own(calls))
    _join_threads()
    monitor.finish("ended")


def _join_threads():
    # type: () -> None
    """Wait for the threads that the script leaves running, as Python would at exit."""
    for thread in threading.enumerate():
        top = sys._current_frames().get(thread.ident or 0)
        is_awaited = top and not thread.daemon and thread is not threading.current_thread()
        if is_awaited and (own(stack(top)) or deadlocks.is_runner(thread)):
            thread.join()


class _Reader(object):
    """Consumes the result of a target that is a function."""

    def returned(self, graph, result):
        # type: (Any, Any) -> None
        """Read batches from what a function target returned, as a correct program would."""
        fetches = live_graph.elements(graph, result)
        ops = live_graph.ancestors([live_graph.op_of(fetch) for fetch in fetches])
        if not any(map(live_graph.is_tap, ops)):
            return
        makers = [op for op in graph.get_operations() if op.type == "MakeIterator" and op.inputs[1].op in ops]
        with tf.Session(graph=graph, config=tf.ConfigProto(allow_soft_placement=True)) as session:
            for setup in (
                tf.global_variables_initializer(),
                tf.local_variables_initializer(),
                tf.tables_initializer(),
                makers[:1],
            ):
                session.run(setup)
            coord = tf.train.Coordinator()
            tf.train.start_queue_runners(session, coord)
            try:
                for _ in range(MOST_BATCHES):
                    session.run(fetches)
            except tf.errors.OutOfRangeError:
                pass
            coord.request_stop()
