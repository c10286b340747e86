"""On the old side: sees what each function gives back of a batch. The new code makes a dataset of that."""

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


def calls(frame):
    # type: (Any) -> list[tuple[str, Any]]
    """The user's functions that are running, outermost first, each with a name that both sides share."""
    found = []
    while frame:
        code = frame.f_code
        if not code.co_name.startswith("<"):
            found += [("%s:%s" % (path, code.co_name), frame) for path, _ in own([(code.co_filename, 0)])]
        frame = frame.f_back
    return found[::-1]


class Call(object):
    def __init__(self, name):
        # type: (str) -> None
        self.name = name
        self.returned = []  # type: list[Any]
        self.kept = []  # type: list[Any]


class Exits(object):
    def __init__(self):
        # type: () -> None
        self._running = {}  # type: dict[Any, Call]
        self._calls = {}  # type: dict[Any, list[Call]]

    def install(self):
        # type: () -> None
        def create(original, graph, op, *arguments, **options):
            # type: (Any, Any, Any, Any, Any) -> None
            original(graph, op, *arguments, **options)
            if live_graph.is_tap(op):
                self._calls[op] = [self._follow(name, frame) for name, frame in calls(sys._getframe())]

        wrap(tf.Graph, "_create_op_helper", create)

    def _follow(self, name, frame):
        # type: (str, Any) -> Call
        # Only frames that have a tracer of their own are traced.
        sys.settrace(lambda *arguments: None)
        frame.f_trace = self._trace
        return self._running.setdefault(frame, Call(name))

    def _trace(self, frame, event, result):
        # type: (Any, str, Any) -> Any
        call = self._running.pop(frame, None) if event == "return" else None
        if call:
            call.returned = list(_leaves(result))
            owners = call.returned + [frame.f_locals.get("self")]
            holders = [each for each in owners if not isinstance(each, (tf.Tensor, tf.SparseTensor))]
            call.kept = [leaf for each in holders for leaf in _leaves(getattr(each, "__dict__", None))]
            if not self._running:
                sys.settrace(None)
        return self._trace

    def names(self, tap):
        # type: (Any) -> list[str]
        return [call.name for call in self._calls.get(tap, [])]

    def fields(self, tap, raw):
        # type: (Any, list[fields.Field]) -> list[fields.Field]
        """The fields that leave a function, besides the raw ones. Each is told where it leaves."""
        known = {field.tensors[-1].name: field for field in raw}
        found = []
        for call in self._calls.get(tap, []):
            returned = fields.made_from(tap, call.returned)
            for position, tensors in returned or fields.made_from(tap, call.kept):
                name = tensors[-1].name
                if name not in known:
                    known[name] = fields.Field("used", "tensor '%s'" % name, tensors)
                    found.append(known[name])
                known[name].exits.append([call.name, position if returned else ANYWHERE])
        return found


def _leaves(value, depth=4):
    # type: (Any, int) -> Iterator[Any]
    """In the order of a dataset's components."""
    items = [value[key] for key in sorted(value, key=repr)] if isinstance(value, dict) else value
    if not isinstance(items, (list, tuple)):
        yield value
    elif depth and len(items) < 1000:
        for item in items:
            for leaf in _leaves(item, depth - 1):
                yield leaf
