"""What the probe knows about one of the script's sessions, and about each kind of run in it."""

from __future__ import absolute_import

import tensorflow.compat.v1 as tf
from tensorflow.python.client import session as session_module

from .. import run_hook
from ..graph import live_graph
from ..pipeline import exporter_of

MYPY = False
if MYPY:
    from typing import Any

    from ..pipeline import Runner

    # A stream that taps read: a queue or a reader, or an iterator and the op that initialized it.
    Source = tuple[Any, Any]

# Taken at import, so it is the method from before the probe's hook.
unwatched_run = session_module.BaseSession.run


class RunPlan(run_hook.Plan):
    """What one kind of run executes, and which taps it reads."""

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
        # Each combination of sources that the taps have been sampled with.
        self.sampled = set()  # type: set[tuple[Source, ...]]


class SessionState(object):
    """What a session has been fed, and how far it has read each source."""

    def __init__(self):
        # type: () -> None
        self.feeds = {}  # type: dict[str, Any]
        # For each iterator, the op that last initialized it.
        self.initializers = {}  # type: dict[Any, Any]
        # For each source: the steps read since it was initialized, and whether it then ended.
        self.steps_read = {}  # type: dict[Source, int]
        self.ended = set()  # type: set[Source]
        # The same two facts for each source that was initialized again, until it is next read.
        self.rewound = {}  # type: dict[Source, tuple[int, bool]]
        self.runners = {}  # type: dict[RunPlan, list[Runner]]
        self._iterators_by_handle = {}  # type: dict[Any, Any]

    def sources_of(self, session, taps):
        # type: (Any, list[Any]) -> list[Source]
        """Return the source that each tap reads at present."""
        ops = [self._behind_handle(session, live_graph.origin(tap.inputs[0])) for tap in taps]
        return [(op, self.initializers.get(op)) for op in ops]

    def _behind_handle(self, session, op):
        # type: (Any, Any) -> Any
        """Return the iterator that a feedable iterator was last given. Any other op is returned as it is."""
        if not op.type.startswith("IteratorFromStringHandle"):
            return op
        handle = (op, repr(self.feeds.get(op.inputs[0].name)))
        if handle not in self._iterators_by_handle:
            exporter = exporter_of(op, self.feeds, lambda tensor: read_tensor(session, tensor))
            self._iterators_by_handle[handle] = live_graph.origin(exporter.inputs[0]) if exporter else op
        return self._iterators_by_handle[handle]

    def note_run(self, run, sources):
        # type: (RunPlan, list[Source]) -> None
        """Record which iterators a finished run has initialized, and count a step for each of its sources."""
        for maker in run.makers:
            source = (live_graph.origin(maker.inputs[1]), maker)
            self.initializers[source[0]] = maker
            if self.steps_read.get(source):
                self.rewound[source] = (self.steps_read.pop(source), source in self.ended)
            self.ended.discard(source)
        for source in sources:
            self.steps_read[source] = self.steps_read.get(source, 0) + 1


def read_tensor(session, tensor):
    # type: (Any, Any) -> Any
    """Return a tensor's value in the script's session. None if there is no session, or the run fails."""
    try:
        return None if session is None else unwatched_run(session, tensor)
    except (tf.errors.OpError, UnicodeDecodeError):
        return None
