"""Decides which failing statements are skipped. One of the pipeline's own never is."""

from __future__ import absolute_import

import sys
import time
import traceback

import tensorflow.compat.v1 as tf

from ...graph import live_graph
from ...journal import describe
from .instrument import HOOK
from .stubs import MissingModule

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ...protocol import EntryPlan
    from .instrument import Statement
    from .stubs import MadeUpValues

UNBOUND = object()


class Skipped(BaseException):
    """The statement takes too long, so neither side runs it."""


class OtherPipeline(BaseException):
    """The program reads a pipeline before it has built the one that the run is for."""


class SkipPolicy(object):
    """What the guarded code calls before each statement, and after each failure."""

    def __init__(self, plan, mirror, statements, values, stop):
        # type: (EntryPlan, str, list[Statement], MadeUpValues, Callable[[], None]) -> None
        self._plan = plan
        self._mirror = mirror
        self._statements = statements
        self._values = values
        self._stop = stop
        self._essential_lines = {path: set(lines) for path, lines in plan.essential_lines.items()}
        self._refused = None  # type: BaseException | None
        # While a module is loaded for one of its functions, whatever else it does is beside the point.
        self.importing = False
        self.active = True
        self.started = set()  # type: set[Statement]
        self.skipped = {}  # type: dict[str, tuple[str, int, dict[str, Any]]]
        # The innermost statement of the failure that was not passed over.
        self.failed = None  # type: Statement | None

    def install(self):
        # type: () -> None
        """Make this policy the builtin that the guarded code calls."""
        setattr(sys.modules.get("__builtin__") or sys.modules["builtins"], HOOK, self)

    def is_essential(self, statement):
        # type: (Statement) -> bool
        """Whether a statement builds a pipeline, or differs between the sides."""
        lines = self._essential_lines.get(statement.path, ())
        return any(line in lines for line in range(statement.first, statement.last + 1))

    def begin(self, number):
        # type: (int) -> bool
        """Note the start of a statement and return True.

        Raise `Skipped` if it is not to run, or stop the run at it.
        """
        statement = self._statements[number]
        if not self.active:
            return True
        if statement.key == self._plan.stop_at and not self.importing and self._has_tap():
            self._stop()
        if statement.key in self._plan.slow_statements:
            raise Skipped("it takes too long")
        if self.importing and self.leads_to_pipeline(statement):
            raise Skipped
        statement.started_at = time.time()
        self.started.add(statement)
        return True

    def leads_to_pipeline(self, statement):
        # type: (Statement) -> bool
        """Whether a statement calls towards the pipeline, as a bare `main()` does."""
        return bool(statement.calls.intersection(self._plan.leading_calls))

    def _has_tap(self):
        # type: () -> bool
        """Whether the default graph holds a tap."""
        return any(map(live_graph.is_tap, tf.get_default_graph().get_operations()))

    def may_skip(self, number):
        # type: (int) -> bool
        """Whether the program may go on after the numbered statement, which has just raised.

        Record the outcome.
        """
        statement, (_, error, trace) = self._statements[number], sys.exc_info()
        if not self.active or isinstance(error, GeneratorExit):
            return False
        if isinstance(error, OtherPipeline):
            # A whole loop of reads goes at once.
            if any(self._encloses(outer, statement) and self._is_skippable(outer) for outer in self.started):
                return False
            is_skipped = self._is_skippable(statement)
        elif self.importing or isinstance(error, Skipped):
            is_skipped = True
        else:
            is_own = self._plan.may_fail is None and self._is_the_pipelines(statement, trace)
            is_skipped = error is not self._refused and self._is_skippable(statement) and not is_own
        if is_skipped and error and not (self.importing and isinstance(error, Skipped)):
            self.skipped.setdefault(statement.key, (statement.path, statement.first, describe(error)))
        elif not is_skipped and error is not self._refused:
            self._refused, self.failed = error, statement
        return is_skipped

    def _encloses(self, outer, inner):
        # type: (Statement, Statement) -> bool
        """Whether one statement, which is no definition, holds the other in its body."""
        is_around = outer.path == inner.path and not outer.is_definition
        return is_around and outer.first < inner.first and inner.last <= outer.last

    def _is_skippable(self, statement):
        # type: (Statement) -> bool
        """Whether a statement may ever be skipped. The new side skips only what the old side did."""
        may_fail = self._plan.may_fail
        return not self.is_essential(statement) if may_fail is None else statement.key in may_fail

    def _is_the_pipelines(self, statement, trace):
        # type: (Statement, Any) -> bool
        """Whether a failed statement leads to the pipeline, failed in its lines, or reads its examples."""
        mirror = len(self._mirror)
        if self.leads_to_pipeline(statement) or any(
            call[1] in self._essential_lines.get(call[0][mirror:], ()) for call in traceback.extract_tb(trace)
        ):
            return True
        return any(_holds_examples(_current(trace.tb_frame, name)) for name in statement.reads)

    def needs_refill(self, number, name):
        # type: (int, str) -> bool
        """Whether a statement has left an empty list in a name for which a list is made up."""
        value = _current(sys._getframe(1), name)
        is_empty = isinstance(value, (list, tuple)) and not value
        return is_empty and self.active and name.split(".")[-1] in self._plan.list_names

    def substitute(self, number, name):
        # type: (int, str) -> Any
        """Return the value for a name that a skipped statement was to bind: what it holds already, or a
        made-up one.
        """
        statement, value = self._statements[number], _current(sys._getframe(1), name)
        if value is not UNBOUND and not (isinstance(value, (list, tuple, dict)) and not value):
            return value
        may_fail = self._plan.may_fail
        is_fault = may_fail is not None and sys.exc_info()[1] is not None and statement.key not in may_fail
        if statement.imports or (is_fault and self.importing):
            failure = self.skipped.get(statement.key)
            return MissingModule(name, failure[2] if failure else None)
        # What a module would have made of the pipeline is of no use to the entry.
        is_idle = self.importing and self.leads_to_pipeline(statement)
        return MissingModule(name, None) if is_idle else self._values.get(name.split(".")[-1])


def _current(frame, name):
    # type: (Any, str) -> Any
    """Return what a name such as "size" or "self.size" holds in a frame, or UNBOUND."""
    owner, _, attribute = name.partition(".")
    value = frame.f_locals.get(owner, frame.f_globals.get(owner, UNBOUND))
    return getattr(value, "__dict__", {}).get(attribute, UNBOUND) if attribute else value


def tensors_in(value, depth=3):
    # type: (Any, int) -> list[Any]
    """Return the graph tensors in a value, and in its lists and dictionaries down to `depth`."""
    if isinstance(value, tf.SparseTensor):
        return [value.indices, value.values, value.dense_shape]
    if isinstance(value, tf.Tensor):
        return [] if hasattr(value, "numpy") else [value]
    items = [value[key] for key in sorted(value, key=repr)] if isinstance(value, dict) else value
    is_small = isinstance(items, (list, tuple)) and len(items) < 1000
    return [tensor for item in items for tensor in tensors_in(item, depth - 1)] if is_small and depth else []


def _holds_examples(value):
    # type: (Any) -> bool
    """Whether a value is a queue, a reader or a dataset, or holds a tensor that comes from a tap."""
    if isinstance(value, (tf.QueueBase, tf.ReaderBase, tf.data.Dataset)):
        return True
    return any(
        map(
            live_graph.is_tap,
            live_graph.ancestors([tensor.op for tensor in tensors_in(value)], live_graph.is_tap),
        )
    )


def shapes_examples(statement, frame):
    # type: (Statement, Any) -> bool
    """Whether a statement works on an example that is not yet batched. No stub may take its place."""
    ops = [tensor.op for name in statement.reads for tensor in tensors_in(_current(frame, name))]
    taps = filter(live_graph.is_tap, live_graph.ancestors(ops, live_graph.is_tap))
    return any(not tap.type.startswith(("QueueDequeueMany", "QueueDequeueUpTo")) for tap in taps)
