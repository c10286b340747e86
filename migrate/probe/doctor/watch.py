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
from . import corrupt_data, crashes, eager, endings, errors, hangs, hooks, subgraph, too_few_examples
from .faults import Fault, made_at
from .messages import as_op_error, described
from .observed import Call, Ledger, Plan
from .upstream import Upstream

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..journal import Journal
    from ..user_frames import Frame


class Watch(object):
    def __init__(self, journal):
        # type: (Journal) -> None
        self.ledger = Ledger()
        # It is held during a diagnosis, so that the script cannot go on to close sessions or delete files.
        self.lock = threading.RLock()
        self._journal = journal
        self._plans = run_hook.Plans(Plan)
        # In a runner's thread: the runner and its coordinator.
        self._thread = threading.local()
        # Inputs that ended before their first batch. Each is a fault unless the queue delivers after all.
        self._shortages = {}  # type: dict[Any, Fault]
        self._delivered = set()  # type: set[Any]
        # The latest end of an input, and the fault that it is if the script dies of it.
        self._last_end = (None, None)  # type: tuple[Any, Fault | None]

    def install(self):
        # type: () -> None
        hooks.install(self.ledger)
        run_hook.watch(self._watched, subgraph.Session)
        wrap(session_module.BaseSession, "make_callable", self._make_callable)
        wrap(tf.train.QueueRunner, "_run", self._work)
        # The class was renamed in TensorFlow 2.
        iterator = getattr(iterator_ops, "OwnedIterator", None) or iterator_ops.IteratorV2
        wrap(iterator, "_create_iterator", self._iterate)
        wrap(iterator, "_next_internal", self._next)

    def _iterate(self, original, iterator, dataset):
        # type: (Any, Any, Any) -> None
        iterator._examined_dataset = dataset
        iterator._has_delivered = False
        if tf.executing_eagerly():
            self.ledger.iterated = dataset
        original(iterator, dataset)

    def _next(self, original, iterator):
        # type: (Any, Any) -> Any
        """A step of a loop over a dataset."""
        if not tf.executing_eagerly() or not hasattr(iterator, "_examined_dataset"):
            return original(iterator)
        if not iterator._has_delivered:
            self.ledger.first_step = Call(None, iterator._examined_dataset, stack())
        try:
            batch = original(iterator)
        except tf.errors.OutOfRangeError:
            raise
        except (tf.errors.OpError, UnicodeDecodeError) as error:
            with self.lock:
                dataset = iterator._examined_dataset
                self.examine(eager.failure, dataset, as_op_error(error), own(stack()), self.ledger)
            raise
        finally:
            self.ledger.first_step = None
        iterator._has_delivered = True
        self.ledger.count_batch()
        return batch

    def _make_callable(self, original, session, fetches, feed_list=None, accept_options=False):
        # type: (Any, Any, Any, Any, bool) -> Any
        function = original(session, fetches, feed_list, accept_options)
        if feed_list:
            return function  # It goes through `run`.
        return lambda *given, **named: self._watched(
            session, fetches, {}, lambda feeds: function(*given, **named)
        )

    def _work(self, original, runner, sess, enqueue_op, coord=None):
        # type: (Any, Any, Any, Any, Any) -> None
        self._thread.runner, self._thread.coord = runner, coord
        with self.lock:
            self.ledger.history(sess).coordinators[runner] = coord
            threads = self.ledger.history(sess).threads
            threads[runner] = threads.get(runner, 0) + 1
        try:
            original(runner, sess, enqueue_op, coord)
        finally:
            with self.lock:
                threads[runner] -= 1

    def _watched(self, session, fetches, feed_dict, execute):
        # type: (Any, Any, dict[Any, Any], Callable[[Any], Any]) -> Any
        thread = threading.current_thread()
        with self.lock:
            plan, feeds = self._plans.of(session.graph, fetches, feed_dict)
            self.ledger.feeds.update(
                (tensor.op, value) for tensor, value in feeds if tensor.op.type.startswith("Placeholder")
            )
            call = self.ledger.calls[thread] = Call(session, plan, stack())
            self._note_closes(call)
        try:
            result = execute(feed_dict)
        except (tf.errors.OpError, UnicodeDecodeError) as error:
            with self.lock:
                if own(call.stack):
                    self.ledger.run_errors.append(error)
                self.examine(self._failure, call, as_op_error(error))
            raise
        finally:
            with self.lock:
                self.ledger.calls.pop(thread, None)
        with self.lock:
            self._count(call)
        return result

    def _note_closes(self, call):
        # type: (Call) -> None
        """Before the run, because a reader may feel it before it returns."""
        history = self.ledger.history(call.session)
        for op in call.plan.closes:
            history.closed.setdefault(live_graph.origin(op.inputs[0]), len(history.starts))
            if any(op is each.cancel_op for each in self.ledger.queue_runners):
                history.cancelled.setdefault(live_graph.origin(op.inputs[0]), len(history.starts))

    def _count(self, call):
        # type: (Call) -> None
        history, plan = self.ledger.history(call.session), call.plan
        history.taken.update(plan.sources)
        for source in plan.sources + [live_graph.origin(maker.inputs[1]) for maker in plan.makers]:
            history.ended.pop(source, None)
        runner = getattr(self._thread, "runner", None)
        history.added.update(plan.fills)
        # An enqueue op within a function, as in a conditional of TensorFlow 2, is not among the plan's.
        if runner and not plan.fills and runner.close_op not in plan.roots:
            history.added.update(self.ledger.traced(runner).fills)
        history.makers.update((live_graph.origin(maker.inputs[1]), maker) for maker in plan.makers)
        if plan.taps and not runner:
            self.ledger.count_batch()
            if not self._delivered.issuperset(plan.sources):
                self._delivered.update(plan.sources)
                self.examine(self._garbled, call)

    def _garbled(self, call):
        # type: (Call) -> Fault | None
        """A reader of lines or of fixed-length records hands out compressed bytes without any error."""
        sources = Upstream(call.plan.taps, self.ledger, self.ledger.history(call.session)).sources()
        unchecked = [each for each in sources if each.form != "records" and not each.compression]
        for source in unchecked:
            source.names = source.names[:10]
        return corrupt_data.wrong_compression(unchecked)

    def _failure(self, call, error):
        # type: (Call, Any) -> Fault | None
        runner, coord = getattr(self._thread, "runner", None), getattr(self._thread, "coord", None)
        # Shutting down makes runs fail in many ways.
        if call.session._closed or (coord and coord.should_stop()):
            return None
        if isinstance(error, tf.errors.CancelledError):
            return endings.restarted(runner, self.ledger.history(call.session)) if coord else None
        if runner and isinstance(error, runner.queue_closed_exception_types):
            return None
        if isinstance(error, tf.errors.DeadlineExceededError) and not runner:
            return None if hangs.is_at_work(self.ledger) else hangs.starved(call, self.ledger)
        if isinstance(error, tf.errors.OutOfRangeError) and not runner:
            self._note_end(call, error)
            return self._unmeant_end(call, error)
        upstream = Upstream(call.plan.roots, self.ledger, self.ledger.history(call.session))
        op = errors.failing_op(error, upstream)
        if not runner and not errors.is_input(op, error):
            return None
        fault = errors.diagnose(op, error, upstream)
        # An op of a library, or of an imported graph, has no line in the user's code.
        fault.frames = (
            fault.frames or own(call.stack) or next((made_at(op) for op in upstream.ops if made_at(op)), [])
        )
        return fault

    def _unmeant_end(self, call, error):
        # type: (Call, Any) -> Fault | None
        history, taps = self.ledger.history(call.session), call.plan.taps
        named = [each for each in taps if len(taps) == 1 or getattr(error.op, "name", None) == each.name]
        if not named or not own(call.stack):
            return None
        source = live_graph.source_of(named[0])
        fault = endings.reused(call, source, history, False) or endings.drained(call, named[0])
        self._last_end = (error, endings.reused(call, source, history, True))
        if source in self._delivered:
            history.ended[source] = (threading.current_thread(), own(call.stack), len(history.starts))
        return fault

    def died(self, error, trace):
        # type: (BaseException, Any) -> None
        """Ends the process if the input is to blame for the exception that ends the script."""
        with self.lock:
            ended_by, fault = self._last_end
            self.examine(lambda: fault if ended_by is error else None)
            for each in crashes.dropped_results(self.ledger, own(traceback.extract_tb(trace))):
                each.message += ". The program then fails with " + described(error)
                self._tell(each)
                self.finish("faulty")
            self.ledger.dataset_lines.clear()
            self.examine(crashes.diagnose, error, trace, self.ledger)

    def _note_end(self, call, error):
        # type: (Call, Any) -> None
        history = self.ledger.history(call.session)
        for tap, source in zip(call.plan.taps, call.plan.sources):
            is_named = len(call.plan.taps) == 1 or (error.op is not None and error.op.name == tap.name)
            if not is_named or source in self._delivered or source in self._shortages:
                continue
            # A coordinator that stops closes the queue too, and the input has not ended then.
            coordinators = [history.coordinators.get(each.runner) for each in self.ledger.runners_of(source)]
            if any(each and each.should_stop() for each in coordinators):
                continue
            # A queue without a runner is the script's to fill and close as it likes.
            if coordinators or tap.type in live_graph.ITERATOR_READS:
                fault = too_few_examples.ended_early(call, tap, Upstream([tap], self.ledger, history))
                self._shortages[source] = fault.note("this gets no batch", own(call.stack))

    def examine(self, question, *arguments):
        # type: (Callable[..., Fault | None], Any) -> None
        """Ends the process if the answer is a fault."""
        try:
            fault = question(*arguments)
        except Exception as error:
            # The script must not mistake this for an error of its own.
            traceback.print_exc()
            seen = "".join(" after " + described(each) for each in arguments if isinstance(each, Exception))
            self.finish("undecided", "the diagnosis failed%s: %s" % (seen, described(error)))
        if fault:
            self._tell(fault)
            for each in crashes.dropped_results(self.ledger, fault.frames + own(stack())):
                self._tell(each)
            self.finish("faulty")

    def _tell(self, fault):
        # type: (Fault) -> None
        self._journal.tell("fault", **vars(fault))

    def finish(self, outcome, detail="", frames=None):
        # type: (str, str, list[Frame] | None) -> None
        """Ends the process: the script's threads may never stop by themselves."""
        with self.lock:
            for source, fault in self._shortages.items():
                if source not in self._delivered:
                    self._tell(fault)
            self._journal.tell(
                "end", outcome=outcome, detail=detail, frames=frames or [], batches=self.ledger.batches
            )
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()
            os._exit(0)
