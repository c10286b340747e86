"""Knows which queue runners the script has started, and holds back those that would disturb the samples."""

from __future__ import absolute_import

import time
import weakref

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..graph.graphdef import PYTHON_CALLS

MYPY = False
if MYPY:
    from typing import Any

    from ..pipeline import Runner

# A script can read a queue in ways that the interceptor does not see, so no runner is held for longer.
HOLD_SECONDS = 10


class RunnerControl(object):
    """Hooks into `QueueRunner` to see runners start and fail, and to delay them."""

    def __init__(self, sampling, hold_all):
        # type: (Any, bool) -> None
        """`sampling` is the lock that is held while a pipeline is sampled."""
        self._sampling = sampling
        self._hold_all = hold_all
        self._started = weakref.WeakKeyDictionary()  # type: Any
        self.failures = {}  # type: dict[Any, Exception]
        self._released = set()  # type: set[Any]

    def install(self):
        # type: () -> None
        """Wrap the start and the work of every queue runner."""
        create_threads = tf.train.QueueRunner.create_threads
        work = tf.train.QueueRunner._run

        def noted_create_threads(runner, sess, *arguments, **options):
            # type: (Any, Any, Any, Any) -> Any
            self._started.setdefault(_inner_session(sess), set()).add(runner)
            return create_threads(runner, sess, *arguments, **options)

        def held_work(runner, sess, enqueue_op, coord=None):
            # type: (Any, Any, Any, Any) -> None
            self._hold(runner, enqueue_op, coord)
            try:
                work(runner, sess, enqueue_op, coord)
            except Exception as error:
                # Only a runner without a coordinator raises. Its queue stays open, and its readers wait.
                self.failures[runner] = error
                raise

        tf.train.QueueRunner.create_threads = noted_create_threads
        tf.train.QueueRunner._run = held_work

    def _hold(self, runner, enqueue_op, coord):
        # type: (Any, Any, Any) -> None
        """Delay a runner's thread until it is released, if it calls Python. On synthetic data, hold every
        one.

        Python's state would else move on before the sample is taken, and on synthetic data the runners would
        only fail.
        """
        ops = live_graph.ancestors([live_graph.op_of(enqueue_op)])
        if not self._hold_all and not any(op.type in PYTHON_CALLS for op in ops):
            return
        waited = 0.0
        while not (coord and coord.should_stop()):
            if not self._hold_all and (runner in self._released or waited > HOLD_SECONDS):
                return
            time.sleep(0.02)
            waited += 0.02
            with self._sampling:  # Time spent on sampling does not count.
                pass

    def release(self, session, runners, seconds):
        # type: (Any, list[Runner], float) -> list[Runner]
        """Let these runners work.

        Return those that the script has not started, after waiting up to `seconds`.
        """
        self._released.update(runner.runner for runner in runners)
        deadline = time.time() + seconds
        while True:
            idle = [runner for runner in runners if runner.runner not in self._started.get(session, ())]
            if not idle or time.time() >= deadline:
                return idle
            time.sleep(0.05)

    def start(self, session, runners):
        # type: (Any, list[Runner]) -> None
        """Start runners in the script's session, in its stead."""
        # A coordinator closes the queues if a runner fails, so that the script does not hang.
        coord = tf.train.Coordinator()
        for runner in runners:
            runner.runner.create_threads(session, coord=coord, daemon=True, start=True)


def _inner_session(session):
    # type: (Any) -> Any
    """Return the plain session inside a monitored one."""
    while getattr(session, "_sess", None) is not None:
        session = session._sess
    return session
