"""Intercepts each run of the script's sessions, and has a pipeline sampled just before its first read."""

from __future__ import absolute_import

import threading
import time
import weakref
from functools import partial

import tensorflow.compat.v1 as tf
from tensorflow.python.util import nest

from .. import run_hook
from ..journal import describe_run
from ..pipeline import all_runners, runners_behind
from ..protocol import EventKind
from . import feed_replay, feeder_seeds
from .isolated_run import PrivateSession
from .runners import RunnerControl
from .session_state import RunPlan, SessionState, unwatched_run
from .synthetic.globs import made_up_matches
from .tap_sampler import Read

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..journal import Journal
    from ..pipeline import Runner
    from ..protocol import Job
    from .session_state import Source
    from .step_budget import StepBudget
    from .tap_sampler import TapSampler

# A run that has waited this long for a dead runner will wait for good.
STUCK_SECONDS = 3


class Interceptor(object):
    """Stands between the script and `Session.run`, and tells the journal how the script's own reads go."""

    def __init__(self, job, journal, lock, sampler, budget, stop):
        # type: (Job, Journal, Any, TapSampler, StepBudget, Callable[[], None]) -> None
        """`lock` guards the sampler and the budget. `stop` ends the process."""
        self._job = job
        self._journal = journal
        self._lock = lock
        self._sampler = sampler
        self._budget = budget
        self._stop = stop
        self._main = threading.current_thread()
        self._is_synthetic = bool(job.synthetic_folder)
        self._runners = RunnerControl(lock, hold_all=self._is_synthetic)
        self._states = weakref.WeakKeyDictionary()  # type: Any
        self._plans = run_hook.Plans(RunPlan)
        self._told = set()  # type: set[tuple[str, int]]
        # For each thread that is in a run: since when, and the runners that it depends on.
        self._running = {}  # type: dict[Any, tuple[float, list[Runner]]]
        # Called before each run that reads a pipeline. It may raise, to keep the run from happening.
        self.before_read = lambda: None  # type: Callable[[], None]

    def install(self):
        # type: () -> None
        """Install the hooks on sessions and on queue runners."""
        run_hook.watch(self._intercept, PrivateSession)
        self._runners.install()

    def is_in_run(self):
        # type: () -> bool
        """Whether any thread of the script is inside `Session.run`."""
        return bool(self._running)

    def blocking_failure(self):
        # type: () -> Exception | None
        """Return the error that has killed a queue runner for which a run is waiting, if there is one."""
        for since, runners in self._running.values():
            for runner in runners if time.time() - since > STUCK_SECONDS else []:
                if runner.runner in self._runners.failures:
                    return self._runners.failures[runner.runner]
        return None

    def _intercept(self, session, fetches, feed_dict, execute):
        # type: (Any, Any, dict[Any, Any], Callable[[Any], Any]) -> Any
        """Do one of the script's runs, and return its result."""
        if feed_replay.is_in_generator():
            return execute(feed_dict)
        if self._job.expected_datasets and self._sampler.count:
            raise RuntimeError("the session has no batches, because the dataset was taken for sampling")
        with self._lock:
            state = self._states.setdefault(session, SessionState())
            run = self._plan(session.graph, fetches, feed_dict, state)
        if self._sampler.queues.hold_back(run, feed_dict, execute):
            return nest.map_structure(lambda op: None, fetches)
        sources = self._prepare_read(session, state, run) if run.all_taps else []
        for op in run.matchers if self._is_synthetic else []:
            # TensorFlow 1 raises for a pattern in a missing folder, and would end the script in its set-up.
            names = made_up_matches(unwatched_run(session, op.inputs[0], feed_dict))
            feed_dict = dict(list(feed_dict.items()) + [(op.outputs[0].name, names)])
        result = self._execute(state, run, sources, partial(execute, feed_dict))
        with self._lock:
            state.note_run(run, sources)
            if sources:
                self._budget.steps += 1
                if self._budget.is_spent():
                    self._stop()
        return result

    def _plan(self, graph, fetches, feed_dict, state):
        # type: (Any, Any, dict[Any, Any], SessionState) -> RunPlan
        """Return the plan of a run, and remember what the run feeds."""
        self._sampler.note_graph(graph)
        run, feeds = self._plans.of(graph, fetches, feed_dict)  # type: RunPlan, list[tuple[Any, Any]]
        state.feeds.update((tensor.name, value) for tensor, value in feeds)
        run.structure = fetches
        return run

    def _prepare_read(self, session, state, run):
        # type: (Any, SessionState, RunPlan) -> list[Source]
        """Sample the run's new pipelines and let their runners work. Return the run's sources."""
        on_main = threading.current_thread() is self._main
        while self._is_synthetic and not run.taps and not on_main:
            time.sleep(60)  # A summary thread would fail on the missing data and stop the script.
        self.before_read()
        if not run.sampled:
            self._sampler.queues.wait_for_feeders(run.all_taps)
        with self._lock:
            read = Read(session, state, run, "run")
            if tuple(read.sources) not in run.sampled:
                run.sampled.add(tuple(read.sources))
                # The passes seed the program's own generators, also if it trains in a thread.
                with feeder_seeds.drawing_from(None):
                    self._sampler.sample(read)
            for source in read.sources:
                if source in state.rewound:
                    steps, ended = state.rewound.pop(source)
                    self._tell(EventKind.REWOUND, source, steps=steps, ended=ended)
        if run not in state.runners:
            state.runners[run] = runners_behind(run.all_taps, all_runners(session.graph))
            self._start_runners(session, state.runners[run], read.sources, on_main)
        if self._is_synthetic and run.taps:
            self._stop_without_data(read.sources)
        return read.sources

    def _start_runners(self, session, runners, sources, on_main):
        # type: (Any, list[Runner], list[Source], bool) -> None
        """Let the runners work. If the script has not started some, report that, and start them or stop."""
        # A managed session starts its other threads just before the runners.
        idle = self._runners.release(session, runners, 0 if on_main else 10)
        if idle:
            for source in sources:
                self._tell_once(EventKind.RUNNERS_NOT_STARTED, source)
            if not self._job.starts_runners:
                self._stop()
            self._runners.start(session, idle)

    def _stop_without_data(self, sources):
        # type: (list[Source]) -> None
        """Stop a script that has no data to go on with. Report each iterator that it has not initialized."""
        for source in sources:
            if source[0].type in ("Iterator", "IteratorV2") and source[1] is None:
                error = {"type": "FailedPreconditionError", "message": "the iterator is not initialized"}
                self._tell_once(EventKind.READ_FAILED, source, error=error)
        self._stop()

    def _execute(self, state, run, sources, execute):
        # type: (SessionState, RunPlan, list[Source], Callable[[], Any]) -> Any
        """Execute a run, and report if it meets the end of input, or fails at a source's first read."""
        with self._lock:
            self._running[threading.current_thread()] = (time.time(), state.runners.get(run, []))
        try:
            return self._budget.run_step(run, execute) if sources else execute()
        except (tf.errors.OpError, UnicodeDecodeError) as error:
            if isinstance(error, tf.errors.OutOfRangeError):
                for source in set(sources) - state.ended:
                    self._tell(EventKind.EXHAUSTED, source)
                state.ended.update(sources)
            for source in sources:
                if not state.steps_read.get(source) and not isinstance(error, tf.errors.CancelledError):
                    self._tell_once(EventKind.READ_FAILED, source, error=describe_run(error))
            raise
        finally:
            with self._lock:
                self._running.pop(threading.current_thread(), None)

    def _tell(self, event, source, **details):
        # type: (str, Source, Any) -> None
        """Write an event about the pipeline that reads a source."""
        self._journal.tell(event, pipeline=self._sampler.numbers[source], **details)

    def _tell_once(self, event, source, **details):
        # type: (str, Source, Any) -> None
        """Write an event about a source's pipeline, unless one of that kind has been written."""
        if (event, self._sampler.numbers[source]) not in self._told:
            self._told.add((event, self._sampler.numbers[source]))
            self._tell(event, source, **details)
