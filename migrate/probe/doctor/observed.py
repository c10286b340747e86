"""What the target has built and done so far."""

from __future__ import absolute_import

import collections
import threading
import time
import weakref

from .. import run_hook
from ..graph import live_graph
from ..pipeline import Runner

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame


class InputPlan(run_hook.Plan):
    """The ops that a `Session.run` executes, with the inputs that it reads, fills and closes."""

    def __init__(self, fetched, fed):
        # type: (list[Any], frozenset[str]) -> None
        run_hook.Plan.__init__(self, fetched, fed)
        self.taps = [op for op in self.ops if live_graph.is_tap(op)]
        self.enqueues = [op for op in self.ops if op.type.startswith("QueueEnqueue")]
        self.sources = [live_graph.source_of(tap) for tap in self.taps]
        self.closes = [op for op in self.roots if op.type.startswith("QueueClose")]
        self.fills = [live_graph.origin(op.inputs[0]) for op in self.enqueues]
        # The ops of the optimizers, such as ApplyAdam and ResourceSparseApplyAdagrad.
        self.trains = any("Apply" in op.type for op in self.ops)


class ActiveRun(object):
    """A `Session.run` in progress, with its stack and its start time."""

    def __init__(self, session, plan, calls):
        # type: (Any, Any, list[Any]) -> None
        self.session = session
        self.plan = plan
        self.stack = calls
        self.since = time.time()


class EagerStep(object):
    """A loop's wait for the first batch of a dataset, with eager execution on."""

    def __init__(self, dataset, calls):
        # type: (Any, list[Any]) -> None
        self.dataset = dataset
        self.stack = calls
        self.since = time.time()


class SessionHistory(object):
    """What has happened so far to the queues, iterators and runners in one session."""

    def __init__(self):
        # type: () -> None
        # Finished runs that took from, or added to, each queue or iterator.
        self.taken = collections.Counter()  # type: collections.Counter[Any]
        self.added = collections.Counter()  # type: collections.Counter[Any]
        # The number of live threads of each runner that was ever started.
        self.threads = {}  # type: dict[Any, int]
        # The coordinator of each of those runners, or None.
        self.coordinators = {}  # type: dict[Any, Any]
        # For each `start_queue_runners`: where it was called, and the newest op at the time.
        self.starts = []  # type: list[tuple[list[Frame], int]]
        # The op that last initialized each iterator.
        self.makers = {}  # type: dict[Any, Any]
        # The queues that were closed, and those that a coordinator closed, with the number of starts by then.
        self.closed = {}  # type: dict[Any, int]
        self.cancelled = {}  # type: dict[Any, int]
        # For each source whose last read met its end: the thread, the place, and the number of starts.
        self.ended = {}  # type: dict[Any, tuple[Any, list[Frame], int]]


class ObservedState(object):
    """All that the hooks and the monitor have recorded about the target."""

    def __init__(self):
        # type: () -> None
        self.histories = weakref.WeakKeyDictionary()  # type: weakref.WeakKeyDictionary[Any, SessionHistory]
        self.active_runs = {}  # type: dict[threading.Thread, ActiveRun]
        # The latest value fed to each tensor, by its op.
        self.feeds = {}  # type: dict[Any, Any]
        # Each `Dataset` by its op, and the dataset op behind each one-shot iterator.
        self.datasets = {}  # type: dict[Any, Any]
        self.one_shots = {}  # type: dict[Any, Any]
        # File patterns that Python code expanded to nothing.
        self.empty_patterns = []  # type: list[tuple[str, list[Frame]]]
        # The errors that ended the script's own threads.
        self.thread_deaths = []  # type: list[tuple[BaseException, list[Frame]]]
        self.thread_starts = weakref.WeakKeyDictionary()  # type: Any
        # Where each dataset was made, by its `id`; and those stacks by their last line.
        self.dataset_places = {}  # type: dict[int, list[Frame]]
        self.dataset_lines = {}  # type: dict[Frame, list[Frame]]
        # The dataset that was last iterated eagerly, and the loop's wait for its first batch.
        self.iterated = None  # type: Any
        self.first_step = None  # type: EagerStep | None
        # The latest errors of runs.
        self.run_errors = collections.deque(maxlen=20)  # type: collections.deque[BaseException]
        self.queue_runners = []  # type: list[Any]
        self.batches = 0
        self.last_batch = 0.0
        self._runners = {}  # type: dict[Any, Runner]

    def history(self, session):
        # type: (Any) -> SessionHistory
        """Return a session's history, which starts empty."""
        return self.histories.setdefault(session, SessionHistory())

    def count_batch(self):
        # type: () -> None
        """Record that the program has just received a batch."""
        self.batches += 1
        self.last_batch = time.time()

    def traced(self, runner):
        # type: (Any) -> Runner
        """Return the cached `Runner` that says what a `QueueRunner` reads and fills."""
        if runner not in self._runners:
            self._runners[runner] = Runner(runner)
        return self._runners[runner]

    def runners_of(self, queue):
        # type: (Any) -> list[Runner]
        """Return the runners that fill a queue."""
        return [traced for traced in map(self.traced, self.queue_runners) if queue in traced.fills]
