"""Watches the script's sessions, and samples each pipeline just before the script first reads from it."""

from __future__ import absolute_import

import os
import sys
import threading
import time
import traceback
import weakref
from functools import partial

import tensorflow.compat.v1 as tf
from tensorflow.python.client import session as session_module
from tensorflow.python.util import nest

from .. import fields, run_hook
from ..graph import graph_summary, live_graph
from ..journal import describe, describe_run
from ..patching import wrap
from ..pipeline import Pipeline, Unsupported, all_runners, exporter_of, runners_behind, unread_taps
from ..user_frames import own, stack
from . import feeder_seeds, isolated_run
from .eager.returned_batches import Exits
from .eager.returned_datasets import Handover
from .export import export, keep_function_graphs
from .fast_forward import Coaster
from .feed_replay import QUIET_SECONDS, Generators, Queues
from .passes import Sampler
from .runners import RunnerControl
from .sharding import Spread
from .synthetic.globs import (
    FILES_FOR_A_PATTERN,
    answer_eager_matches,
    answer_globs,
    made_up_matches,
    make_patterns_match,
)
from .synthetic.synthetic_files import SyntheticFiles

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..fields import Field
    from ..journal import Journal
    from ..pipeline import Runner
    from .eager.returned_datasets import Handed
    from .entry.entry_run import Visit

MOST_PIPELINES = 32
MOST_USES = 4
# After its latest new pipeline, the script may take this many steps to reach another.
MOST_STEPS = 2000
STUCK_SECONDS = 3


class Run(run_hook.Plan):
    def __init__(self, fetched, fed):
        # type: (list[Any], frozenset[str]) -> None
        run_hook.Plan.__init__(self, fetched, fed)
        everything = live_graph.ancestors(self.roots, live_graph.is_tap, fed)
        self.all_taps = [op for op in everything if live_graph.is_tap(op)]
        self.matchers = [op for op in everything if op.type == "MatchingFiles"]
        # Summaries are often written on a timer, so what they read is not the same from run to run.
        self.needed = live_graph.ancestors(
            self.roots, lambda op: live_graph.is_tap(op) or live_graph.is_summary(op), fed
        )
        self.taps = [op for op in self.needed if live_graph.is_tap(op)]
        # The fetches as the script gave them.
        self.structure = None  # type: Any
        self.seen = set()  # type: set[Any]


class SessionState(object):
    def __init__(self):
        # type: () -> None
        self.feeds = {}  # type: dict[str, Any]
        self.initializers = {}  # type: dict[Any, Any]
        # For each source: the steps read since it was initialized, and whether it then ended.
        self.read = {}  # type: dict[Any, int]
        self.ended = set()  # type: set[Any]
        self.rewound = {}  # type: dict[Any, tuple[int, bool]]
        self.iterators = {}  # type: dict[Any, Any]
        self.runners = {}  # type: dict[Run, list[Runner]]


class Watch(object):
    def __init__(self, job, journal):
        # type: (dict[str, Any], Journal) -> None
        self._job = job
        self._journal = journal
        self._plain_run = session_module.BaseSession.run
        self._lock = threading.RLock()
        self._main = threading.current_thread()
        self._synthetic = (
            SyntheticFiles(job["synthetic"], job["side"] == "old", bool(job["entry"]), job["aim"])
            if job["synthetic"]
            else None
        )
        self._runners = RunnerControl(self._lock, hold_all=bool(self._synthetic))
        self._queues, self._generators = Queues(), Generators()
        self._states = weakref.WeakKeyDictionary()  # type: Any
        self._plans = run_hook.Plans(Run)
        self.graphs = []  # type: list[Any]
        self._sampled_graphs = []  # type: list[Any]
        self._numbers = {}  # type: dict[Any, int]
        self._sampled_taps = set()  # type: set[Any]
        self._uses = {}  # type: dict[int, list[set[str]]]
        self._told = set()  # type: set[Any]
        self._count = 0
        self._steps = 0
        # For each thread that is in a run: since when, and the runners that it depends on.
        self._running = {}  # type: dict[Any, tuple[float, list[Runner]]]
        self._latest = (0, time.time())
        self._coaster = Coaster() if job["coast"] else None
        self.visit = None  # type: Visit | None
        # Where the new code hands over datasets, the old side has `exits` and the new one a `handover`.
        self.exits = Exits() if job["exits"] else None
        self.handover = Handover(self._take, job["datasets"]) if job["datasets"] else None
        self._handed = None  # type: Handed | None
        self._spread = Spread(job) if job["workers"] else None
        self.lacks = []  # type: list[dict[str, Any]]

    def install(self):
        # type: () -> None
        def create(original, graph, *arguments, **options):
            # type: (Any, Any, Any, Any) -> None
            original(graph, *arguments, **options)
            if type(graph) is tf.Graph:
                self.graphs.append(graph)

        run_hook.watch(self._watched_run, isolated_run.Session)
        self.graphs.append(tf.get_default_graph())
        wrap(tf.Graph, "__init__", create)
        self._runners.install()
        live_graph.note_additions()
        keep_function_graphs()
        if self._job["tapes"]:
            self._generators.install()
        if self._synthetic:
            make_patterns_match(self._job["aim"].get("files", FILES_FOR_A_PATTERN))
            answer_globs()
            answer_eager_matches()
        if self.exits:
            self.exits.install()
        if self.handover:
            self.handover.install()
        guard = threading.Thread(target=self._guard)
        guard.daemon = True
        guard.start()

    def _watched_run(self, session, fetches, feed_dict, execute):
        # type: (Any, Any, Any, Callable[[Any], Any]) -> Any
        if self.handover and self._count:
            raise RuntimeError("the session has no batches, because the dataset was taken for sampling")
        with self._lock:
            state = self._states.setdefault(session, SessionState())
            run = self._plan(session.graph, fetches, feed_dict or {}, state)
        if self._queues.take(run, feed_dict, execute):
            return nest.map_structure(lambda op: None, fetches)
        sources = self._before(session, state, run) if run.all_taps else []
        for op in run.matchers if self._synthetic else []:
            # TensorFlow 1 raises for a pattern in a missing folder, and would end the script in its set-up.
            names = made_up_matches(self._plain_run(session, op.inputs[0], feed_dict))
            feed_dict = dict(list((feed_dict or {}).items()) + [(op.outputs[0].name, names)])
        with self._lock:
            self._running[threading.current_thread()] = (time.time(), state.runners.get(run, []))
        try:
            result = (
                self._coaster.run(run, partial(execute, feed_dict))
                if self._coaster and sources
                else execute(feed_dict)
            )
        except (tf.errors.OpError, UnicodeDecodeError) as error:
            if isinstance(error, tf.errors.OutOfRangeError):
                for source in set(sources) - state.ended:
                    self._journal.tell("exhausted", pipeline=self._numbers[source])
                state.ended.update(sources)
            for source in sources:
                if not state.read.get(source) and not isinstance(error, tf.errors.CancelledError):
                    self._tell_once("failed", pipeline=self._numbers[source], error=describe_run(error))
            raise
        finally:
            with self._lock:
                self._running.pop(threading.current_thread(), None)
        with self._lock:
            self._after(state, run, sources)
        return result

    def _plan(self, graph, fetches, feed_dict, state):
        # type: (Any, Any, dict[Any, Any], SessionState) -> Run
        if graph not in self.graphs:
            self.graphs.append(graph)
        run, feeds = self._plans.of(graph, fetches, feed_dict)  # type: Run, list[tuple[Any, Any]]
        state.feeds.update((tensor.name, value) for tensor, value in feeds)
        run.structure = fetches
        return run

    def _before(self, session, state, run):
        # type: (Any, SessionState, Run) -> list[Any]
        """Returns the sources that the run reads."""
        on_main = threading.current_thread() is self._main
        while self._synthetic and not run.taps and not on_main:
            time.sleep(60)  # A summary thread would fail on the missing data and stop the script.
        if self.visit:
            self.visit.before_read()
        if not run.seen:
            self._queues.complete(run.all_taps)
        with self._lock:
            sources = [self._source(session, state, tap) for tap in run.taps]
            if tuple(sources) not in run.seen:
                run.seen.add(tuple(sources))
                # The passes seed the program's own generators, also if it trains in a thread.
                with feeder_seeds.drawing_from(None):
                    self._observe(session, state, run, sources, "run")
            for source in sources:
                if source in state.rewound:
                    steps, ended = state.rewound.pop(source)
                    self._journal.tell("rewound", pipeline=self._numbers[source], steps=steps, ended=ended)
        if run not in state.runners:
            state.runners[run] = runners_behind(run.all_taps, all_runners(session.graph))
            self._supply(session, state.runners[run], sources, on_main)
        if self._synthetic and run.taps:
            # The script itself has no data to go on with.
            for source in sources:
                if source[0].type in ("Iterator", "IteratorV2") and source[1] is None:
                    error = {"type": "FailedPreconditionError", "message": "the iterator is not initialized"}
                    self._tell_once("failed", pipeline=self._numbers[source], error=error)
            self.finish("stopped")
        return sources

    def _supply(self, session, runners, sources, on_main):
        # type: (Any, list[Runner], list[Any], bool) -> None
        """Sees to it that the run does not wait for runners that nobody started."""
        # A managed session starts its other threads just before the runners.
        idle = self._runners.release(session, runners, 0 if on_main else 10)
        if idle:
            for source in sources:
                self._tell_once("unstarted", pipeline=self._numbers[source])
            if not self._job["start_runners"]:
                self.finish("stopped")
            self._runners.start(session, idle)

    def _source(self, session, state, tap):
        # type: (Any, SessionState, Any) -> tuple[Any, Any]
        """Identifies the stream that a tap reads: its queue or reader, or its iterator and dataset."""
        op = live_graph.origin(tap.inputs[0])
        if op.type.startswith("IteratorFromStringHandle"):
            handle = (op, repr(state.feeds.get(op.inputs[0].name)))
            if handle not in state.iterators:
                exporter = exporter_of(op, state.feeds, lambda tensor: self._read(session, tensor))
                state.iterators[handle] = live_graph.origin(exporter.inputs[0]) if exporter else op
            op = state.iterators[handle]
        return op, state.initializers.get(op)

    def _after(self, state, run, sources):
        # type: (SessionState, Run, list[Any]) -> None
        for maker in run.makers:
            source = (live_graph.origin(maker.inputs[1]), maker)
            state.initializers[source[0]] = maker
            if state.read.get(source):
                state.rewound[source] = (state.read.pop(source), source in state.ended)
            state.ended.discard(source)
        for source in sources:
            state.read[source] = state.read.get(source, 0) + 1
        self._steps += bool(sources)
        if sources and self._is_spent():
            self.finish("stopped")

    def _is_spent(self):
        # type: () -> bool
        steps, moment = self._latest
        if self._coaster:
            return self._count >= MOST_PIPELINES or self._coaster.is_spent
        if self._count >= MOST_PIPELINES or (self._job["steps"] and self._steps >= self._job["steps"]):
            return True
        return bool(self._steps - steps >= MOST_STEPS or time.time() - moment > self._job["seconds"])

    def _guard(self):
        # type: () -> None
        """Ends a script that waits for a dead runner, or sleeps, as an evaluation loop does for good."""
        while True:
            time.sleep(0.5)
            self._queues.release(quiet=2 * QUIET_SECONDS)  # The script may read in a way that we do not see.
            with self._lock:
                for since, runners in self._running.values():
                    failures = [self._runners.failures.get(each.runner) for each in runners]
                    for error in filter(None, failures if time.time() - since > STUCK_SECONDS else []):
                        cause = "a queue runner died of %(type)s: %(message)s" % describe_run(error)
                        self.finish("crashed", {"type": "it hangs", "message": cause})
                idle = time.time() - self._latest[1] > 4 * self._job["seconds"]
                if idle and self._count and not self._running:
                    self.finish("stopped")

    def _observe(self, session, state, run, sources, reached):
        # type: (Any, SessionState, Run, list[Any], str) -> None
        known = dict(self._numbers)
        group = self._count
        for tap, source in zip(run.taps, sources):
            raw = fields.raw_fields(tap, run.needed, run.fetched)
            used, tail, rank = fields.used_fields(tap, raw, run.needed, run.fetched)
            if self.exits or self.handover:
                used, tail = self.exits.fields(tap, raw) if self.exits else [], []
            self._sampled_taps.add(tap)
            names = {field.label for field in used}
            record = {"step": self._steps, "tail": tail, "frames": own(live_graph.frames(tap))}
            if source in known:
                uses = self._uses[known[source]]
                if len(uses) <= MOST_USES and not any(names <= earlier for earlier in uses):
                    uses.append(names)
                    self._sample(session, state, tap, raw + used, known[source], "use", record)
                continue
            number = self._count
            self._count += 1
            self._uses[number] = [names]
            record.update(
                group=group,
                rank=rank,
                keys=live_graph.keys_of(run.structure, tap),
                source=self._numbers.setdefault(source, number),
                reached=reached,
                graph=self._number_of(tap.graph),
                queue=tap.type.startswith(live_graph.QUEUE_READS),
                created=[self.graphs.index(tap.graph), tap._id],
                calls=self.exits.names(tap) if self.exits else [],
            )
            if self._handed:
                handed = self._handed
                record.update(created=[0, handed.created], reader=handed.reader, frames=handed.frames)
            self._sample(session, state, tap, raw + used, number, "tap", record)
            self._latest = (self._steps, time.time())
            self._coaster = self._coaster and Coaster()

    def _sample(self, session, state, tap, chosen, number, event, record):
        # type: (Any, SessionState, Any, list[fields.Field], int, str, dict[str, Any]) -> None
        record.update(pipeline=number, fields=[field.describe() for field in chosen])
        self._generators.is_sampling = True
        # The parent may limit the first look at a pipeline, or ask for its graph alone.
        limit = self._job["entry"]["sample_seconds"] if self.visit and self._job["depth"] == "short" else None
        timer = threading.Timer(limit or 0, self._give_up_sample)
        if limit and self._job["side"] == "old":
            timer.start()
        try:
            pipeline = Pipeline(
                tap, chosen, all_runners(tap.graph), state.initializers, state.feeds,
                lambda tensor: self._read(session, tensor), self._queues.tapes,
            )  # fmt: skip
            stages = [op for op in pipeline.ops if op.op_def.is_stateful or live_graph.is_tap(op)]
            record["stages"] = sorted({tuple(frame) for op in stages for frame in own(live_graph.frames(op))})
            record["exported"] = self._journal.save(export(pipeline, self._job["mirror"]))
            if self._synthetic:
                pipeline.match = made_up_matches
                record["synthetic"] = self._synthetic.kinds(pipeline.copy())
            if self._synthetic and limit != 0:
                self._synthetic.fit(pipeline)
            record["facts"] = graph_summary.gather(pipeline)
            if limit == 0:
                raise Unsupported("its batches take too long for a short sample")
            if self._handed and self._handed.is_eager:
                pipeline.eager_spec = self._handed.dataset.element_spec
            sampler = Sampler(pipeline, record["facts"], number, self._job, self._journal, self._synthetic)
            record["streams"] = sampler.streams
            if self._spread:
                record["spread"] = self._spread.sample(pipeline, self._synthetic, record["facts"]["python"])
            elif event == "use":
                sampler.sample_use()
            else:
                default = tf.ConfigProto(allow_soft_placement=session is None)
                sampler.sample_all(getattr(session, "_config", None) or default)
                record["hides_device"] = sampler.is_device_hidden
        except Unsupported as error:
            record["problem"] = str(error)
        except Exception as error:
            # The script must not mistake this for an error of its own.
            traceback.print_exc()
            record["problem"] = "%(type)s: %(message)s" % describe(error)
        timer.cancel()
        self._generators.is_sampling = False
        if "facts" in record:
            record["facts"]["feeder_draws"] = self._generators.have_drawn
        self._journal.tell(event, **record)

    def _give_up_sample(self):
        # type: () -> None
        assert self.visit
        self.abandon("stopped", dict(self.visit.report(), is_heavy=True))

    def _read(self, session, tensor):
        # type: (Any, Any) -> Any
        try:
            return None if session is None else self._plain_run(session, tensor)
        except (tf.errors.OpError, UnicodeDecodeError):
            return None

    def returned(self, graph, result):
        # type: (Any, Any) -> None
        """Samples the pipelines behind what a function target returned."""
        with self._lock:
            state = SessionState()
            run = self._plan(graph, result, {}, state)
            self._observe(None, state, run, [self._source(None, state, tap) for tap in run.taps], "returned")

    def _take(self, handed):
        # type: (Handed) -> None
        self._handed = handed
        self.returned(handed.graph, handed.batch)
        if self._count >= len(self._job["datasets"]):
            self.finish("stopped")

    def _number_of(self, graph):
        # type: (Any) -> int
        """Graphs count in the order in which they are sampled."""
        if graph not in self._sampled_graphs:
            self._sampled_graphs.append(graph)
        return self._sampled_graphs.index(graph)

    def _sweep(self):
        # type: () -> None
        """Samples the pipelines that were built but not read before the script ended or was stopped."""
        taps = [tap for graph in list(self.graphs) for tap in unread_taps(graph, self._sampled_taps)]
        held = self.visit.held(taps, bool(self.exits)) if self.visit else [(tap, []) for tap in taps]
        for tap, tensors in held[: max(0, MOST_PIPELINES - self._count)]:
            ops = tap.graph.get_operations()
            ends = tensors or [op for op in ops if not any(each.consumers() for each in op.outputs)]
            run = Run(ends, frozenset())
            run.taps, run.structure = [tap], self.visit and self.visit.result
            state = SessionState()
            self._observe(None, state, run, [self._source(None, state, tap)], "built")

    def _tell_once(self, event, pipeline, **details):
        # type: (str, int, Any) -> None
        if (event, pipeline) not in self._told:
            self._told.add((event, pipeline))
            self._journal.tell(event, pipeline=pipeline, **details)

    def abandon(self, outcome, report):
        # type: (str, dict[str, Any]) -> None
        """Ends the process from any thread, with nothing sampled."""
        self._journal.tell("end", outcome=outcome, error=None, steps=0, graphs=[], escaped=[], visit=report)
        os._exit(0)

    def finish(self, outcome, error=None):
        # type: (str, dict[str, Any] | None) -> None
        """Ends the process: the script's threads may never stop by themselves."""
        with self._lock:
            if self.visit:
                self.visit.end()
            if self._coaster and self._coaster.has_interrupted:
                outcome, error = "stopped", None
            if outcome != "crashed" and not self.handover and (not self.visit or self.visit.has_arrived()):
                self._sweep()
            self._journal.tell(
                "end",
                outcome=outcome,
                error=error,
                steps=self._steps,
                graphs=[live_graph.inventory(graph) for graph in self._sampled_graphs if not self.handover],
                lacks=self.lacks,
                stack=own(stack(sys._current_frames()[self._main.ident or 0])),
                visit=self.visit and self.visit.report(),
                escaped=_loaded(self._job["replaced"]),
            )
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()
            os._exit(0)


def _loaded(paths):
    # type: (list[str]) -> list[str]
    """Those of the files that are imported."""
    files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    sources = [os.path.splitext(each)[0] + ".py" for each in files if isinstance(each, str)]
    names = set(map(os.path.basename, paths))
    return sorted(
        {os.path.realpath(each) for each in sources if os.path.basename(each) in names} & set(paths)
    )
