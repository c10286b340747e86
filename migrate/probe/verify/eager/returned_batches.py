"""Sees, on the old side, which tensors of a batch each function returns.

The new code makes a dataset of those.
"""

from __future__ import absolute_import

import sys

import tensorflow.compat.v1 as tf

from ... import fields
from ...graph import live_graph
from ...patching import wrap
from ...user_frames import own

MYPY = False
if MYPY:
    from typing import Any, Iterator

# The position of a tensor that a function keeps on an object, where there is no order.
ANYWHERE = -1


def running_functions(frame):
    # type: (Any) -> list[tuple[str, Any]]
    """Return the user's running functions, outermost first: each with a name that both sides share, and its
    frame.
    """
    found = []
    while frame:
        code = frame.f_code
        if not code.co_name.startswith("<"):
            found += [("%s:%s" % (path, code.co_name), frame) for path, _ in own([(code.co_filename, 0)])]
        frame = frame.f_back
    return found[::-1]


class TracedCall(object):
    """A call during which a tap was made, with the values that it returned or left on objects."""

    def __init__(self, name):
        # type: (str) -> None
        self.name = name
        self.returned = []  # type: list[Any]
        self.kept = []  # type: list[Any]


class ReturnTracker(object):
    """Traces the functions that are running when a tap is made, until they return."""

    def __init__(self):
        # type: () -> None
        self._running = {}  # type: dict[Any, TracedCall]
        self._calls = {}  # type: dict[Any, list[TracedCall]]

    def install(self):
        # type: () -> None
        """Begin to trace the running functions whenever an op that is a tap is made."""

        def create(original, graph, op, *arguments, **options):
            # type: (Any, Any, Any, Any, Any) -> None
            original(graph, op, *arguments, **options)
            if live_graph.is_tap(op):
                self._calls[op] = [
                    self._follow(name, frame) for name, frame in running_functions(sys._getframe())
                ]

        wrap(tf.Graph, "_create_op_helper", create)

    def _follow(self, name, frame):
        # type: (str, Any) -> TracedCall
        """Trace a frame until it returns, and return the record of its call."""
        # Only frames that have a tracer of their own are traced.
        sys.settrace(lambda *arguments: None)
        frame.f_trace = self._trace
        return self._running.setdefault(frame, TracedCall(name))

    def _trace(self, frame, event, result):
        # type: (Any, str, Any) -> Any
        """Record what a traced frame returns, and the attributes of that and of its `self`."""
        call = self._running.pop(frame, None) if event == "return" else None
        if call:
            call.returned = list(_leaves(result))
            owners = call.returned + [frame.f_locals.get("self")]
            holders = [owner for owner in owners if not isinstance(owner, (tf.Tensor, tf.SparseTensor))]
            call.kept = [leaf for holder in holders for leaf in _leaves(getattr(holder, "__dict__", None))]
            if not self._running:
                sys.settrace(None)
        return self._trace

    def function_names(self, tap):
        # type: (Any) -> list[str]
        """Return the names of the functions that were running when a tap was made, outermost first."""
        return [call.name for call in self._calls.get(tap, [])]

    def fields(self, tap, raw):
        # type: (Any, list[fields.Field]) -> list[fields.Field]
        """Return fields for the tensors of a batch that functions return, besides the raw ones.

        Every field, raw or not, is told which functions return it.
        """
        known = {_names(field.tensors): field for field in raw}
        found = []
        for call in self._calls.get(tap, []):
            returned = fields.made_from(tap, call.returned)
            for position, tensors in returned or fields.made_from(tap, call.kept):
                name = _names(tensors)
                if name not in known:
                    known[name] = fields.Field("used", "tensor '%s'" % tensors[-1].name, tensors)
                    found.append(known[name])
                known[name].returned_by.append([call.name, position if returned else ANYWHERE])
        return found


def _names(tensors):
    # type: (Any) -> tuple[str, ...]
    """Return the names of a field's tensors. A cast of a sparse tensor changes only one of its three."""
    return tuple(tensor.name for tensor in tensors)


def _leaves(value, depth=4):
    # type: (Any, int) -> Iterator[Any]
    """Yield the leaves of nested lists, tuples and dictionaries, in the order of a dataset's components."""
    items = [value[key] for key in sorted(value, key=repr)] if isinstance(value, dict) else value
    if not isinstance(items, (list, tuple)):
        yield value
    elif depth and len(items) < 1000:
        for item in items:
            for leaf in _leaves(item, depth - 1):
                yield leaf
