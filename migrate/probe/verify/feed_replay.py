"""Records the first things that Python gives a queue or a dataset, so that every pass can play them again.

A feeder has state, and can be run only once. Both sides stop recording by the same rule.
"""

from __future__ import absolute_import

import copy
import itertools
import threading
import time

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.util import nest

from ..graph import live_graph
from ..pipeline import all_runners, runners_behind
from . import feeder_seeds

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

    from ..run_hook import Plan

MOST_ITEMS = 256
MOST_VALUES = 1 << 23
# A feeder that is silent for this long may be waiting for the program, and the program for us.
QUIET_SECONDS = 5


_recording = threading.local()


def is_in_generator():
    # type: () -> bool
    """Whether this thread is recording a generator.

    The sampler waits for that, and holds the probe's lock.
    """
    return getattr(_recording, "is_on", False)


class RecordedFeed(object):
    """The first items that a feeder gave, and how the recording ended."""

    def __init__(self):
        # type: () -> None
        self.items = []  # type: list[Any]
        # Once recorded: "closed" by the program, "cut" by us, or "open" if the feeder just stopped.
        self.end = ""
        self._values = 0

    def add(self, item, values):
        # type: (Any, Any) -> None
        """Append an item that holds these values, and cut the recording off if it is full."""
        self.items.append(item)
        self._values += sum(map(_size, values))
        if len(self.items) >= MOST_ITEMS or self._values >= MOST_VALUES:
            self.end = "cut"


def _size(value):
    # type: (Any) -> int
    """Return how many values an array, or nested lists of arrays, hold."""
    return sum(map(_size, value)) if isinstance(value, (list, tuple)) else int(np.size(value))


class RecordedQueueFeed(RecordedFeed):
    """A recording of the runs that fill one queue. Each item is an enqueue op and its feeds.

    The runs are held back from the script's own queue until the recording is complete, since a full queue
    would stop the feeder.
    """

    def __init__(self, queue):
        # type: (Any) -> None
        RecordedFeed.__init__(self)
        self.queue = queue
        self.latest = time.time()
        self.is_held = True
        self.was_awaited = False
        self._threads = set()  # type: set[threading.Thread]
        self._backlog = []  # type: list[tuple[Callable[[Any], Any], Any]]
        self._delivered = threading.Event()
        self._lock = threading.RLock()

    @property
    def problem(self):
        # type: () -> str
        """Why the recording cannot be replayed. Empty if it can."""
        if len(self._threads) > 1:
            return "several threads fill the queue '%s', in an order that is left to chance" % self.queue.name
        if not self.items:
            return "no queue runner fills the queue '%s', and Python was not seen to" % self.queue.name
        return "" if self.end else "the feeder of the queue '%s' waits for the program" % self.queue.name

    def hold_back(self, op, feeds, execute):
        # type: (Any, dict[Any, Any], Callable[[Any], Any]) -> bool
        """Record a run that enqueues or closes. Return whether it is put off until `release`."""
        is_close = op.type.startswith("QueueClose")
        with self._lock:
            if not self.end:
                # A feeder may fill the same arrays again.
                feeds = {key: copy.deepcopy(value) for key, value in feeds.items()}
                self._record(op, feeds, is_close)
            if self.is_held:
                self._backlog.append((execute, feeds))
                if self.end:
                    self.release()
                return True
        if not (is_close and op.get_attr("cancel_pending_enqueues")):
            self._delivered.wait()
        return False

    def _record(self, op, feeds, is_close):
        # type: (Any, dict[Any, Any], bool) -> None
        """Add an enqueue to the recording, or end the recording for a close."""
        self.latest = time.time()
        if is_close:
            self.end = "closed"
            return
        self._threads.add(threading.current_thread())
        pairs = [pair for key, value in feeds.items() for pair in _by_tensor_name(op.graph, key, value)]
        self.add((op, dict(pairs)), [value for _, value in pairs])

    def wait(self):
        # type: () -> None
        """Wait until the recording ends, the feeder's thread ends, or the feeder falls silent."""
        reader, self.latest, self.was_awaited = threading.current_thread(), time.time(), True
        while not self.end and time.time() - self.latest < QUIET_SECONDS:
            with self._lock:
                if self._threads and not any(thread.is_alive() for thread in self._threads - {reader}):
                    self.end = self.end or "open"
            time.sleep(0.01)

    def release(self):
        # type: () -> None
        """Begin to do the runs that were held back, on a thread."""
        with self._lock:
            if self.is_held:
                self.is_held = False
                thread = threading.Thread(target=self._deliver)
                thread.daemon = True
                thread.start()

    def _deliver(self):
        # type: () -> None
        """Do the runs that were held back, in order."""
        try:
            for execute, feeds in self._backlog:
                execute(feeds)
        except (tf.errors.OpError, RuntimeError, ValueError, TypeError):
            pass  # The feeder meets the same error with its next example.
        finally:
            self._delivered.set()


class QueueRecorder(object):
    """Records what Python feeds to the queues that no runner fills."""

    def __init__(self):
        # type: () -> None
        self.recorded_feeds = {}  # type: dict[Any, RecordedQueueFeed]
        self._has_runner = {}  # type: dict[Any, bool]

    def _recorded_feed(self, queue):
        # type: (Any) -> RecordedQueueFeed | None
        """Return a queue's recording, which is begun if need be. None if a runner fills the queue."""
        if queue not in self._has_runner:
            self._has_runner[queue] = any(queue in runner.fills for runner in all_runners(queue.graph))
        return (
            None
            if self._has_runner[queue]
            else self.recorded_feeds.setdefault(queue, RecordedQueueFeed(queue))
        )

    def hold_back(self, run, feeds, execute):
        # type: (Plan, dict[Any, Any], Callable[[Any], Any]) -> bool
        """Record a run that only fills or closes such a queue. Return whether the run is put off."""
        if not run.queue_ops or any(map(live_graph.is_tap, run.ops)):
            return False
        op = run.queue_ops[0]
        is_filling = op.type.startswith("QueueEnqueue")
        if run.fetched != [op] or not (is_filling or op.type.startswith("QueueClose")):
            self.release()  # It asks for the size, say, and may wait for that to grow.
            return False
        queue = live_graph.origin(op.inputs[0])
        recorded = self._recorded_feed(queue) if is_filling else self.recorded_feeds.get(queue)
        return bool(recorded and recorded.hold_back(op, feeds, execute))

    def wait_for_feeders(self, taps):
        # type: (list[Any]) -> None
        """Wait until the recordings of the queues behind these taps are complete."""
        runners = runners_behind(taps, all_runners(taps[0].graph))
        for tap in taps + [tap for runner in runners for tap in runner.taps]:
            recorded = (
                self._recorded_feed(live_graph.source_of(tap))
                if tap.type.startswith(live_graph.QUEUE_READS)
                else None
            )
            if recorded and not recorded.was_awaited:
                recorded.wait()
                recorded.release()

    def release(self, quiet=0):
        # type: (float) -> None
        """Let through what is held back, where the feeder has been `quiet` for so many seconds."""
        for recorded in list(self.recorded_feeds.values()):
            if time.time() - recorded.latest >= quiet:
                recorded.release()


def _by_tensor_name(graph, key, value):
    # type: (Any, Any, Any) -> list[tuple[str, Any]]
    """Return the name and value of each tensor in one feed.

    The key may be a tuple of tensors, or a sparse one.
    """
    names = [element.name for element in live_graph.elements(graph, key)]
    is_whole = len(names) == 1 and not isinstance(key, tuple)
    return list(zip(names, [value] if is_whole else value))


class GeneratorRecorder(object):
    """Records what the generators yield that take the place of feeders in the new code."""

    def __init__(self):
        # type: () -> None
        self.have_drawn = False
        # Whether the script's pipelines are being sampled.
        self.is_sampling = False
        # The lists behind `from_generator(generators.pop, ...)`, where each thread has left a generator.
        self._generator_lists = []  # type: list[list[Any]]

    def has_several(self):
        # type: () -> bool
        """Whether several generators wait to fill one dataset. No recording can stand in for those."""
        return any(len(pending) > 1 for pending in self._generator_lists)

    def install(self):
        # type: () -> None
        """Make `Dataset.from_generator` record its generator."""
        original = dataset_ops.DatasetV2.from_generator

        def from_generator(generator, *arguments, **options):
            # type: (Any, Any, Any) -> Any
            if isinstance(getattr(generator, "__self__", None), list):
                self._generator_lists.append(generator.__self__)
            return original(self._recorded_generator(generator), *arguments, **options)

        dataset_ops.DatasetV2.from_generator = staticmethod(from_generator)

    def _recorded_generator(self, generator):
        # type: (Callable[..., Any]) -> Callable[..., Any]
        """Return a generator function that replays the recording to each sample, and all items to the
        program.
        """
        recorded = RecordedFeed()
        rest = []  # type: list[Iterator[Any]]

        def play(*arguments):
            # type: (Any) -> Any
            if arguments or not (self.is_sampling or rest):
                return generator(*arguments)
            if not recorded.end:
                rest[:] = [self._record(recorded, generator)]
            return iter(recorded.items) if self.is_sampling else itertools.chain(recorded.items, rest.pop())

        return play

    def _record(self, recorded, generator):
        # type: (RecordedFeed, Callable[[], Any]) -> Iterator[Any]
        """Fill a recording from a generator function, and return the iterator over the items that remain."""
        del recorded.items[:]  # An earlier try may have failed.
        state = feeder_seeds.FeederRandomState()
        items = feeder_seeds.items_of(generator, state)
        _recording.is_on = True
        try:
            for item in items:
                recorded.add(copy.deepcopy(item), nest.flatten(item))
                if recorded.end:
                    break
        finally:
            _recording.is_on = False
        recorded.end = recorded.end or "closed"
        self.have_drawn = self.have_drawn or state.has_drawn
        return items
