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


class Tape(object):
    def __init__(self):
        # type: () -> None
        self.items = []  # type: list[Any]
        # Once recorded: "closed" by the program, "cut" by us, or "open" if the feeder just stopped.
        self.end = ""
        self._values = 0

    def add(self, item, values):
        # type: (Any, Any) -> None
        self.items.append(item)
        self._values += sum(map(_size, values))
        if len(self.items) >= MOST_ITEMS or self._values >= MOST_VALUES:
            self.end = "cut"


def _size(value):
    # type: (Any) -> int
    return sum(map(_size, value)) if isinstance(value, (list, tuple)) else int(np.size(value))


class QueueTape(Tape):
    """Its items are an enqueue op and its feeds.

    They are held back from the script's own queue until the tape is complete, since a full queue would stop
    the feeder.
    """

    def __init__(self, queue):
        # type: (Any) -> None
        Tape.__init__(self)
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
        if len(self._threads) > 1:
            return "several threads fill the queue '%s', in an order that is left to chance" % self.queue.name
        if not self.items:
            return "no queue runner fills the queue '%s', and Python was not seen to" % self.queue.name
        return "" if self.end else "the feeder of the queue '%s' waits for the program" % self.queue.name

    def take(self, op, feeds, execute):
        # type: (Any, dict[Any, Any], Callable[[Any], Any]) -> bool
        """Records an enqueue or a close. Returns whether it is put off."""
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
        self.latest = time.time()
        if is_close:
            self.end = "closed"
            return
        self._threads.add(threading.current_thread())
        pairs = [pair for key, value in feeds.items() for pair in _spread(op.graph, key, value)]
        self.add((op, dict(pairs)), [value for _, value in pairs])

    def wait(self):
        # type: () -> None
        reader, self.latest, self.was_awaited = threading.current_thread(), time.time(), True
        while not self.end and time.time() - self.latest < QUIET_SECONDS:
            with self._lock:
                if self._threads and not any(each.is_alive() for each in self._threads - {reader}):
                    self.end = self.end or "open"
            time.sleep(0.01)

    def release(self):
        # type: () -> None
        with self._lock:
            if self.is_held:
                self.is_held = False
                thread = threading.Thread(target=self._deliver)
                thread.daemon = True
                thread.start()

    def _deliver(self):
        # type: () -> None
        try:
            for execute, feeds in self._backlog:
                execute(feeds)
        except (tf.errors.OpError, RuntimeError, ValueError, TypeError):
            pass  # The feeder meets the same error with its next example.
        finally:
            self._delivered.set()


class Queues(object):
    """The queues that no runner fills."""

    def __init__(self):
        # type: () -> None
        self.tapes = {}  # type: dict[Any, QueueTape]
        self._has_runner = {}  # type: dict[Any, bool]

    def _tape(self, queue):
        # type: (Any) -> QueueTape | None
        if queue not in self._has_runner:
            self._has_runner[queue] = any(queue in each.fills for each in all_runners(queue.graph))
        return None if self._has_runner[queue] else self.tapes.setdefault(queue, QueueTape(queue))

    def take(self, run, feeds, execute):
        # type: (Plan, dict[Any, Any], Callable[[Any], Any]) -> bool
        """Whether the run only fills or closes such a queue, and is put off."""
        if not run.queue_ops or any(map(live_graph.is_tap, run.ops)):
            return False
        op = run.queue_ops[0]
        is_filling = op.type.startswith("QueueEnqueue")
        if run.fetched != [op] or not (is_filling or op.type.startswith("QueueClose")):
            self.release()  # It asks for the size, say, and may wait for that to grow.
            return False
        queue = live_graph.origin(op.inputs[0])
        tape = self._tape(queue) if is_filling else self.tapes.get(queue)
        return bool(tape and tape.take(op, feeds, execute))

    def complete(self, taps):
        # type: (list[Any]) -> None
        """Waits for the feeders behind these taps."""
        runners = runners_behind(taps, all_runners(taps[0].graph))
        for tap in taps + [tap for runner in runners for tap in runner.taps]:
            tape = (
                self._tape(live_graph.source_of(tap)) if tap.type.startswith(live_graph.QUEUE_READS) else None
            )
            if tape and not tape.was_awaited:
                tape.wait()
                tape.release()

    def release(self, quiet=0):
        # type: (float) -> None
        """Lets through what is held back, where the feeder has been `quiet` for so many seconds."""
        for tape in list(self.tapes.values()):
            if time.time() - tape.latest >= quiet:
                tape.release()


def _spread(graph, key, value):
    # type: (Any, Any, Any) -> list[tuple[str, Any]]
    """A key may be a tuple of tensors, or a sparse one."""
    names = [each.name for each in live_graph.elements(graph, key)]
    is_whole = len(names) == 1 and not isinstance(key, tuple)
    return list(zip(names, [value] if is_whole else value))


class Generators(object):
    """What takes a feeder's place in the new code."""

    def __init__(self):
        # type: () -> None
        self.have_drawn = False
        # Whether the script's pipelines are being sampled.
        self.is_sampling = False

    def install(self):
        # type: () -> None
        original = dataset_ops.DatasetV2.from_generator

        def from_generator(generator, *arguments, **options):
            # type: (Any, Any, Any) -> Any
            return original(self._taped(generator), *arguments, **options)

        dataset_ops.DatasetV2.from_generator = staticmethod(from_generator)

    def _taped(self, generator):
        # type: (Callable[..., Any]) -> Callable[..., Any]
        tape = Tape()
        rest = []  # type: list[Iterator[Any]]

        def play(*arguments):
            # type: (Any) -> Any
            if arguments or not (self.is_sampling or rest):
                return generator(*arguments)
            if not tape.end:
                rest[:] = [self._record(tape, generator)]
            return iter(tape.items) if self.is_sampling else itertools.chain(tape.items, rest.pop())

        return play

    def _record(self, tape, generator):
        # type: (Tape, Callable[[], Any]) -> Iterator[Any]
        del tape.items[:]  # An earlier try may have failed.
        state = feeder_seeds.State()
        items = feeder_seeds.items_of(generator, state)
        for item in items:
            tape.add(copy.deepcopy(item), nest.flatten(item))
            if tape.end:
                break
        tape.end = tape.end or "closed"
        self.have_drawn = self.have_drawn or state.has_drawn
        return items
