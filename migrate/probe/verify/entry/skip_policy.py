"""Decides which failures are passed over. One of the pipeline's own never is."""

from __future__ import absolute_import

import sys
import time
import traceback

import tensorflow.compat.v1 as tf

from ...graph import live_graph
from ...journal import describe
from .instrument import HOOK
from .stubs import Absent

MYPY = False
if MYPY:
    from typing import Any, Callable

    from .instrument import Statement
    from .stubs import Values

UNBOUND = object()


class Skipped(BaseException):
    """The statement takes too long, so neither side runs it."""


class OtherPipeline(BaseException):
    """The program reads a pipeline before it has built the one that we came for."""


class Leniency(object):
    def __init__(self, plan, statements, values, stop):
        # type: (dict[str, Any], list[Statement], Values, Callable[[], None]) -> None
        self._plan = plan
        self._statements = statements
        self._values = values
        self._stop = stop
        self._fixed = {path: set(lines) for path, lines in plan["fixed"].items()}
        self._refused = None  # type: BaseException | None
        # While a module is loaded for one of its functions, whatever else it does is beside the point.
        self.importing = False
        self.active = True
        self.started = set()  # type: set[Statement]
        self.forgiven = {}  # type: dict[str, list[Any]]
        # The innermost statement of the failure that was not passed over.
        self.failed = None  # type: Statement | None

    def install(self):
        # type: () -> None
        setattr(sys.modules.get("__builtin__") or sys.modules["builtins"], HOOK, self)

    def is_fixed(self, statement):
        # type: (Statement) -> bool
        """Whether it builds a pipeline or differs between the sides."""
        lines = self._fixed.get(statement.path, ())
        return any(line in lines for line in range(statement.first, statement.last + 1))

    def starts(self, number):
        # type: (int) -> bool
        statement = self._statements[number]
        if not self.active:
            return True
        if statement.key == self._plan["stop"] and not self.importing and self._has_tap():
            self._stop()
        if statement.key in self._plan["skipped"]:
            raise Skipped("it takes too long")
        if self.importing and self.leads_on(statement):
            raise Skipped
        statement.since = time.time()
        self.started.add(statement)
        return True

    def leads_on(self, statement):
        # type: (Statement) -> bool
        """Whether a statement calls towards the pipeline, as a bare `main()` does."""
        return bool(statement.calls.intersection(self._plan["leads"]))

    def _has_tap(self):
        # type: () -> bool
        return any(map(live_graph.is_tap, tf.get_default_graph().get_operations()))

    def forgives(self, number):
        # type: (int) -> bool
        statement, (_, error, trace) = self._statements[number], sys.exc_info()
        if not self.active or isinstance(error, GeneratorExit):
            return False
        if isinstance(error, OtherPipeline):
            # A whole loop of reads goes at once.
            if any(self._encloses(each, statement) and self._may_pass(each) for each in self.started):
                return False
            may = self._may_pass(statement)
        elif self.importing or isinstance(error, Skipped):
            may = True
        else:
            is_own = self._plan["forgiven"] is None and self._is_the_pipelines(statement, trace)
            may = error is not self._refused and self._may_pass(statement) and not is_own
        if may and error and not (self.importing and isinstance(error, Skipped)):
            self.forgiven.setdefault(statement.key, [statement.path, statement.first, describe(error)])
        elif not may and error is not self._refused:
            self._refused, self.failed = error, statement
        return may

    def _encloses(self, outer, inner):
        # type: (Statement, Statement) -> bool
        is_around = outer.path == inner.path and not outer.is_definition
        return is_around and outer.first < inner.first and inner.last <= outer.last

    def _may_pass(self, statement):
        # type: (Statement) -> bool
        """The new side passes over only what the old one did."""
        known = self._plan["forgiven"]
        return not self.is_fixed(statement) if known is None else statement.key in known

    def _is_the_pipelines(self, statement, trace):
        # type: (Statement, Any) -> bool
        mirror = len(self._plan["mirror"])
        if self.leads_on(statement) or any(
            call[1] in self._fixed.get(call[0][mirror:], ()) for call in traceback.extract_tb(trace)
        ):
            return True
        return any(_holds_examples(_current(trace.tb_frame, name)) for name in statement.reads)

    def is_empty(self, number, name):
        # type: (int, str) -> bool
        value = _current(sys._getframe(1), name)
        is_empty = isinstance(value, (list, tuple)) and not value
        return is_empty and self.active and name.split(".")[-1] in self._plan["lists"]

    def value(self, number, name):
        # type: (int, str) -> Any
        """For a name that a statement failed to bind."""
        statement, value = self._statements[number], _current(sys._getframe(1), name)
        if value is not UNBOUND and not (isinstance(value, (list, tuple, dict)) and not value):
            return value
        known = self._plan["forgiven"]
        is_fault = known is not None and sys.exc_info()[1] is not None and statement.key not in known
        if statement.imports or (is_fault and self.importing):
            return Absent(name, self.forgiven.get(statement.key, [None])[-1])
        # What a module would have made of the pipeline is of no use to the entry.
        is_idle = self.importing and self.leads_on(statement)
        return Absent(name, None) if is_idle else self._values.get(name.split(".")[-1])


def _current(frame, name):
    # type: (Any, str) -> Any
    owner, _, attribute = name.partition(".")
    value = frame.f_locals.get(owner, frame.f_globals.get(owner, UNBOUND))
    return getattr(value, "__dict__", {}).get(attribute, UNBOUND) if attribute else value


def tensors_in(value, depth=3):
    # type: (Any, int) -> list[Any]
    if isinstance(value, tf.SparseTensor):
        return [value.indices, value.values, value.dense_shape]
    if isinstance(value, tf.Tensor):
        return [] if hasattr(value, "numpy") else [value]
    items = [value[key] for key in sorted(value, key=repr)] if isinstance(value, dict) else value
    is_small = isinstance(items, (list, tuple)) and len(items) < 1000
    return [tensor for item in items for tensor in tensors_in(item, depth - 1)] if is_small and depth else []


def _holds_examples(value):
    # type: (Any) -> bool
    if isinstance(value, (tf.QueueBase, tf.ReaderBase, tf.data.Dataset)):
        return True
    return any(
        map(
            live_graph.is_tap,
            live_graph.ancestors([each.op for each in tensors_in(value)], live_graph.is_tap),
        )
    )


def shapes_examples(statement, frame):
    # type: (Statement, Any) -> bool
    """Whether a statement works on an example that is not yet batched. No stand-in may take its place."""
    ops = [each.op for name in statement.reads for each in tensors_in(_current(frame, name))]
    taps = filter(live_graph.is_tap, live_graph.ancestors(ops, live_graph.is_tap))
    return any(not tap.type.startswith(("QueueDequeueMany", "QueueDequeueUpTo")) for tap in taps)
