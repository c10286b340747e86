"""Sees every run of the target's sessions, and works out what each will execute."""

from __future__ import absolute_import

from tensorflow.python.client import session as session_module

from .graph import live_graph
from .patching import wrap

MYPY = False
if MYPY:
    from typing import Any, Callable

    # It gets the session, the fetches, the feeds, and a function that does the run with some feeds.
    Watcher = Callable[[Any, Any, dict[Any, Any], Callable[[Any], Any]], Any]


def watch(watcher, private):
    # type: (Watcher, type) -> None
    """Send every run of a session through `watcher`, except in the probe's own sessions of type `private`."""

    def run(original, session, fetches, feed_dict=None, options=None, run_metadata=None):
        # type: (Any, Any, Any, Any, Any, Any) -> Any
        def execute(feeds):
            # type: (Any) -> Any
            return original(session, fetches, feeds, options, run_metadata)

        return (
            execute(feed_dict)
            if isinstance(session, private)
            else watcher(session, fetches, feed_dict or {}, execute)
        )

    def from_options(original, session, options):
        # type: (Any, Any, Any) -> Any
        """Wrap a session's callable, through which Keras runs its steps."""
        call = original(session, options)
        fetches = list(options.fetch) + list(options.target)
        return lambda *values, **more: watcher(
            session, fetches, dict(zip(options.feed, values)), lambda feeds: call(*values, **more)
        )

    wrap(session_module.BaseSession, "run", run)
    wrap(session_module.BaseSession, "_make_callable_from_options", from_options)


class Plan(object):
    """What one kind of run executes."""

    def __init__(self, fetched, fed):
        # type: (list[Any], frozenset[str]) -> None
        self.fetched = [element for element in fetched if element.name not in fed]
        self.roots = [live_graph.op_of(element) for element in self.fetched]
        self.ops = live_graph.ancestors(self.roots, None, fed)
        self.makers = [op for op in self.ops if op.type == "MakeIterator"]
        self.queue_ops = [op for op in self.ops if op.type.startswith("Queue") and op.inputs]


class Plans(object):
    """A cache with one plan for each combination of graph, fetches and fed tensors."""

    def __init__(self, kind):
        # type: (Callable[[list[Any], frozenset[str]], Any]) -> None
        self._kind = kind
        self._known = {}  # type: dict[Any, Any]

    def of(self, graph, fetches, feed_dict):
        # type: (Any, Any, dict[Any, Any]) -> tuple[Any, list[tuple[Any, Any]]]
        """Return a run's plan, and each tensor that is fed by itself, with its value."""
        feeds = [(live_graph.elements(graph, key), value) for key, value in feed_dict.items()]
        fed = frozenset(tensor.name for tensors, _ in feeds for tensor in tensors)
        fetched = live_graph.elements(graph, fetches)
        key = (graph, tuple(element.name for element in fetched), fed)
        if key not in self._known:
            self._known[key] = self._kind(fetched, fed)
        return self._known[key], [(tensors[0], value) for tensors, value in feeds if len(tensors) == 1]
