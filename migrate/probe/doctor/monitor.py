"""Watches every run of the target, its queue runners' too, and ends the process at the first fault."""

from __future__ import absolute_import

import os
import sys
import threading
import traceback

import tensorflow.compat.v1 as tf
from tensorflow.python.client import session as session_module
from tensorflow.python.data.ops import iterator_ops

from .. import run_hook
from ..graph import live_graph
from ..patching import wrap
from ..user_frames import own, stack
from . import (
    corrupt_data,
    crashes,
    eager,
    endings,
    errors,
    hangs,
    hooks,
    subgraph,
    too_few_examples,
    unused_results,
)
from .faults import Fault, made_at
from .messages import as_op_error, described
from .observed import ActiveRun, EagerStep, InputPlan, ObservedState
from .upstream import Upstream
from .validation import ValidationWatch

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..journal import Journal
    from ..user_frames import Frame


class RunMonitor(object):
    """Intercepts session runs and eager iterator steps, records them, and diagnoses their errors."""

    def __init__(self, journal):
        # type: (Journal) -> None
        self.observed = ObservedState()
        # It is held during a diagnosis, so that the script cannot go on to close sessions or delete files.
        self.lock = threading.RLock()
        self._journal = journal
        self._plans = run_hook.Plans(InputPlan)
        # In a runner's thread: the runner and its coordinator.
        self._thread = threading.local()
        # Inputs that ended before their first batch. Each is a fault unless the queue delivers after all.
        self._early_ends = {}  # type: dict[Any, Fault]
        self._delivered = set()  # type: set[Any]
        self._validation = ValidationWatch()
        # The latest end of an input, and the fault that it is if the script dies of it.
        self._last_end = (None, None)  # type: tuple[Any, Fault | None]

    def install(self):
        # type: () -> None
        """Patch TensorFlow so that each run, runner thread and eager step passes through this monitor."""
        hooks.install(self.observed)
        run_hook.watch(self._monitored_run, subgraph.PrivateSession)
        wrap(session_module.BaseSession, "make_callable", self._make_callable)
        wrap(tf.train.QueueRunner, "_run", self._run_runner_thread)
        # The class was renamed in TensorFlow 2.
        iterator = getattr(iterator_ops, "OwnedIterator", None) or iterator_ops.IteratorV2
        wrap(iterator, "_create_iterator", self._iterate)
        wrap(iterator, "_next_internal", self._next)

    def _iterate(self, original, iterator, dataset):
        # type: (Any, Any, Any) -> None
        """Create an iterator as usual, and remember its dataset."""
        iterator._examined_dataset = dataset
        iterator._has_delivered = False
        if tf.executing_eagerly():
            self.observed.iterated = dataset
        original(iterator, dataset)

    def _next(self, original, iterator):
        # type: (Any, Any) -> Any
        """Take the next batch of an eager iterator, count it, and diagnose any error."""
        if not tf.executing_eagerly() or not hasattr(iterator, "_examined_dataset"):
            return original(iterator)
        if not iterator._has_delivered:
            self.observed.first_step = EagerStep(iterator._examined_dataset, stack())
        try:
            batch = original(iterator)
        except tf.errors.OutOfRangeError:
            raise
        except (tf.errors.OpError, UnicodeDecodeError) as error:
            with self.lock:
                dataset = iterator._examined_dataset
                self.examine(eager.failure, dataset, as_op_error(error), own(stack()), self.observed)
            raise
        finally:
            self.observed.first_step = None
        iterator._has_delivered = True
        self.observed.count_batch()
        return batch

    def _make_callable(self, original, session, fetches, feed_list=None, accept_options=False):
        # type: (Any, Any, Any, Any, bool) -> Any
        """Return what `Session.make_callable` does, with its runs monitored too."""
        function = original(session, fetches, feed_list, accept_options)
        if feed_list:
            return function  # It goes through `run`.
        return lambda *given, **named: self._monitored_run(
            session, fetches, {}, lambda feeds: function(*given, **named)
        )

    def _run_runner_thread(self, original, runner, sess, enqueue_op, coord=None):
        # type: (Any, Any, Any, Any, Any) -> None
        """Run one thread of a queue runner, and count it as live meanwhile."""
        self._thread.runner, self._thread.coord = runner, coord
        with self.lock:
            self.observed.history(sess).coordinators[runner] = coord
            threads = self.observed.history(sess).threads
            threads[runner] = threads.get(runner, 0) + 1
        try:
            original(runner, sess, enqueue_op, coord)
        finally:
            with self.lock:
                threads[runner] -= 1

    def _monitored_run(self, session, fetches, feed_dict, execute):
        # type: (Any, Any, dict[Any, Any], Callable[[Any], Any]) -> Any
        """Execute one session run and return its result. Record its effects, or diagnose its error."""
        thread = threading.current_thread()
        with self.lock:
            plan, feeds = self._plans.of(session.graph, fetches, feed_dict)
            self.observed.feeds.update(
                (tensor.op, value) for tensor, value in feeds if tensor.op.type.startswith("Placeholder")
            )
            run = self.observed.active_runs[thread] = ActiveRun(session, plan, stack())
            self._note_closes(run)
        try:
            result = execute(feed_dict)
        except (tf.errors.OpError, UnicodeDecodeError) as error:
            with self.lock:
                if own(run.stack):
                    self.observed.run_errors.append(error)
                self.examine(self._diagnose_error, run, as_op_error(error))
            raise
        finally:
            with self.lock:
                self.observed.active_runs.pop(thread, None)
        with self.lock:
            self._record_success(run)
        return result

    def _note_closes(self, run):
        # type: (ActiveRun) -> None
        """Record the queues that a run closes.

        This comes before the run, since a reader may notice at once.
        """
        history = self.observed.history(run.session)
        for op in run.plan.closes:
            history.closed.setdefault(live_graph.origin(op.inputs[0]), len(history.starts))
            if any(op is runner.cancel_op for runner in self.observed.queue_runners):
                history.cancelled.setdefault(live_graph.origin(op.inputs[0]), len(history.starts))

    def _record_success(self, run):
        # type: (ActiveRun) -> None
        """Record what a finished run took from and added to queues and iterators."""
        history, plan = self.observed.history(run.session), run.plan
        history.taken.update(plan.sources)
        for source in plan.sources + [live_graph.origin(maker.inputs[1]) for maker in plan.makers]:
            history.ended.pop(source, None)
        runner = getattr(self._thread, "runner", None)
        history.added.update(plan.fills)
        # An enqueue op within a function, as in a conditional of TensorFlow 2, is not among the plan's.
        if runner and not plan.fills and runner.close_op not in plan.roots:
            history.added.update(self.observed.traced(runner).fills)
        history.makers.update((live_graph.origin(maker.inputs[1]), maker) for maker in plan.makers)
        if plan.taps and not runner:
            self.observed.count_batch()
            self._validation.record_batch(run)
            if not self._delivered.issuperset(plan.sources):
                self._delivered.update(plan.sources)
                self.examine(self._unnoticed_compression, run)

    def _unnoticed_compression(self, run):
        # type: (ActiveRun) -> Fault | None
        """Return a fault if a run that succeeded has read compressed files as plain ones.

        A reader of lines or of fixed-length records hands out compressed bytes without any error.
        """
        sources = Upstream(run.plan.taps, self.observed, self.observed.history(run.session)).sources()
        unchecked = [source for source in sources if source.form != "TFRecord" and not source.compression]
        for source in unchecked:
            source.names = source.names[:10]
        return corrupt_data.wrong_compression(unchecked)

    def _diagnose_error(self, run, error):
        # type: (ActiveRun, Any) -> Fault | None
        """Return the input fault behind a run's error, or None if the error is expected or the model's."""
        runner, coord = getattr(self._thread, "runner", None), getattr(self._thread, "coord", None)
        # Shutting down makes runs fail in many ways.
        if run.session._closed or (coord and coord.should_stop()):
            return None
        if isinstance(error, tf.errors.CancelledError):
            return endings.restarted(runner, self.observed.history(run.session)) if coord else None
        if runner and isinstance(error, runner.queue_closed_exception_types):
            return None
        if isinstance(error, tf.errors.DeadlineExceededError) and not runner:
            return None if hangs.is_user_code_running(self.observed) else hangs.starved(run, self.observed)
        if isinstance(error, tf.errors.OutOfRangeError) and not runner:
            self._note_early_end(run, error)
            return self._unintended_end(run, error)
        upstream = Upstream(run.plan.roots, self.observed, self.observed.history(run.session))
        op = errors.failing_op(error, upstream)
        if not runner and not errors.is_input(op, error):
            return None
        fault = errors.diagnose(op, error, upstream)
        # An op of a library, or of an imported graph, has no line in the user's code.
        fault.frames = (
            fault.frames or own(run.stack) or next((made_at(op) for op in upstream.ops if made_at(op)), [])
        )
        return fault

    def _unintended_end(self, run, error):
        # type: (ActiveRun, Any) -> Fault | None
        """Return a fault if the run met the end of a reused or drained input. Record that end."""
        history, taps = self.observed.history(run.session), run.plan.taps
        named = [tap for tap in taps if len(taps) == 1 or getattr(error.op, "name", None) == tap.name]
        if not named or not own(run.stack):
            return None
        source = live_graph.source_of(named[0])
        fault = endings.reused(run, source, history, False) or endings.drained(run, named[0])
        self._last_end = (error, endings.reused(run, source, history, True))
        if source in self._delivered:
            # A coordinator that stops closes the queue too, and the input has not run out then.
            if source not in history.cancelled:
                self._validation.record_end(run, source, history.ended)
            history.ended[source] = (threading.current_thread(), own(run.stack), len(history.starts))
        return fault

    def died(self, error, trace):
        # type: (BaseException, Any) -> None
        """Report a fault and exit, if the input is to blame for the exception that ends the script."""
        with self.lock:
            ended_by, fault = self._last_end
            self.examine(lambda: fault if ended_by is error else None)
            for dropped in unused_results.find(self.observed, own(traceback.extract_tb(trace))):
                dropped.message += ". The program then fails with " + described(error)
                self._report(dropped)
                self.finish("faulty")
            self.observed.dataset_lines.clear()
            self.examine(crashes.diagnose, error, trace, self.observed)

    def _note_early_end(self, run, error):
        # type: (ActiveRun, Any) -> None
        """Keep a fault for each input that ended before its first batch, in case it never delivers."""
        history = self.observed.history(run.session)
        for tap, source in zip(run.plan.taps, run.plan.sources):
            is_named = len(run.plan.taps) == 1 or (error.op is not None and error.op.name == tap.name)
            if not is_named or source in self._delivered or source in self._early_ends:
                continue
            # A coordinator that stops closes the queue too, and the input has not ended then.
            coordinators = [
                history.coordinators.get(traced.runner) for traced in self.observed.runners_of(source)
            ]
            if any(coord and coord.should_stop() for coord in coordinators):
                continue
            # A queue without a runner is the script's to fill and close as it likes.
            if coordinators or tap.type in live_graph.ITERATOR_READS:
                fault = too_few_examples.ended_early(run, tap, Upstream([tap], self.observed, history))
                self._early_ends[source] = fault.note("this gets no batch", own(run.stack))

    def examine(self, check, *arguments):
        # type: (Callable[..., Fault | None], Any) -> None
        """Call `check`. If it returns a fault or fails itself, report that and end the process."""
        try:
            fault = check(*arguments)
        except Exception as error:
            # The script must not mistake this for an error of its own.
            traceback.print_exc()
            seen = "".join(
                " after " + described(argument) for argument in arguments if isinstance(argument, Exception)
            )
            self.finish("undecided", "the diagnosis failed%s: %s" % (seen, described(error)))
        if fault:
            self._report(fault)
            for dropped in unused_results.find(self.observed, fault.frames + own(stack())):
                self._report(dropped)
            self.finish("faulty")

    def _report(self, fault):
        # type: (Fault) -> None
        self._journal.tell("fault", **vars(fault))

    def finish(self, outcome, detail="", frames=None):
        # type: (str, str, list[Frame] | None) -> None
        """Report the outcome and exit the process, since the script's threads may never stop."""
        with self.lock:
            for source, fault in self._early_ends.items():
                if source not in self._delivered:
                    self._report(fault)
            if self._validation.fault and outcome in ("ended", "exhausted"):
                self._report(self._validation.fault)
            self._journal.tell(
                "end", outcome=outcome, detail=detail, frames=frames or [], batches=self.observed.batches
            )
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()
            os._exit(0)
