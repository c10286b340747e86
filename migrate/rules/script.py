"""What the rules ask of one script's timeline."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from migrate.analysis.tf import legacy_calls
from migrate.analysis.tf.value_info.definitions import computations, operands
from migrate.model.legacy import Kind, LegacyCall
from migrate.model.pipeline import Cluster
from migrate.rules import keras
from migrate.rules.dependence import Dependence
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins
from migrate.semantic.values import Values


@dataclass(frozen=True)
class Fault:
    """A mistake that a rule has found, with its message and advice."""

    rule: str
    node: ast.expr
    message: str
    help: str
    # A legacy call of the pipeline concerned.
    stage: ast.Call
    related: tuple[tuple[ast.expr | ast.stmt, str], ...] = ()
    # Why it outlives the rewrite; empty if the rewrite cures it.
    outlives: str = ""
    # The code may well be meant as it is.
    is_warning: bool = False


@dataclass(frozen=True)
class Fetch:
    """A run, in a plain session, that surely waits for a queue."""

    event: Event
    fetched: ast.expr
    session: Values
    # What made the queues that it takes from, before it.
    builds: tuple[Event, ...]


class Script:
    """The events of one script in the order of execution, and queries about them."""

    def __init__(
        self, origins: Origins, events: list[Event], files: frozenset[Path], clusters: Sequence[Cluster]
    ) -> None:
        self.files, self._clusters = files, clusters
        self.origins, self.events, self.dependence = origins, events, Dependence(origins)
        self._by_kinds: dict[tuple[EventKind, ...], list[Event]] = {}
        self._sessions: dict[int, Values] = {}
        self._fetches: dict[int, Fetch | None] = {}
        self._positions = {id(event): n for n, event in enumerate(events)}

    def events_of(self, *kinds: EventKind) -> list[Event]:
        """Return the script's events of the given kinds, in order."""
        if kinds not in self._by_kinds:
            self._by_kinds[kinds] = [event for event in self.events if event.kind in kinds]
        return self._by_kinds[kinds]

    def mentions(self, pattern: str) -> bool:
        """Whether the text of any file that the script loads matches the pattern."""
        return bool(self.origins.program.matching(pattern, self.files))

    def precedes(self, one: Event, other: Event) -> bool:
        """Whether the first event comes before the second, and one run can reach both."""
        return self._positions[id(one)] < self._positions[id(other)] and not one.excludes(other)

    def legacy_call(self, build: Event) -> LegacyCall:
        """Return the legacy call of a BUILD event."""
        return legacy_calls.bind(build.call, legacy_calls.api_name(self.origins, build.call.func) or "")

    def starts_for(self, session: Values) -> list[Event]:
        """Return the starts of runners that may be for the session. An unclear start may be for any."""
        return [
            start
            for start in self.events_of(EventKind.START)
            if (self.session_of(start) or session) & session
        ]

    def session_of(self, event: Event) -> Values:
        """Return the calls that may have opened the event's session, or none unless all open plain ones."""
        if id(event) not in self._sessions:
            self._sessions[id(event)] = self._session_of(event)
        return self._sessions[id(event)]

    def _session_of(self, event: Event) -> Values:
        call = event.call
        if event.kind is EventKind.START:
            given = arguments.argument(call, 0, "sess")
        elif tree.last_name(call.func) == "run" and self._plain_sessions(tree.receiver(call)):
            given = tree.receiver(call)
        else:
            given = arguments.argument(call, 1, "session")
        return self._plain_sessions(given) if given else self._default_session(event)

    def _plain_sessions(self, node: ast.expr) -> Values:
        """Return the plain sessions that the expression may be, or none if it may be anything else."""
        found = frozenset(
            value
            for value in self.origins.of(_as_yielded(self.origins, node))
            if not isinstance(value, ast.Constant)
        )
        if not found <= self._opened:
            return frozenset()
        # Keras hands out one session, and that may be any of the others.
        return self._opened if found & self._keras_sessions else found

    @cached_property
    def _opened(self) -> Values:
        """Return the script's calls that open a plain session."""
        return frozenset(event.call for event in self.events_of(EventKind.SESSION))

    @cached_property
    def _keras_sessions(self) -> Values:
        """Return the script's calls of Keras's `get_session`."""
        calls = [event.call for event in self.events_of(EventKind.SESSION)]
        return frozenset(call for call in calls if self.origins.external(call.func).endswith("get_session"))

    def _default_session(self, event: Event) -> Values:
        """Return the session that a `with` or an `InteractiveSession` makes the default at the event."""
        for block in reversed(event.around()):
            for item in reversed(block.items) if isinstance(block, ast.With) else ():
                opened = item.context_expr
                is_default = isinstance(opened, ast.Call) and tree.last_name(opened.func) == "as_default"
                if found := self._plain_sessions(
                    tree.receiver(opened) if is_default and isinstance(opened, ast.Call) else opened
                ):
                    return found
        earlier = [
            opening.call for opening in self.events_of(EventKind.SESSION) if self.precedes(opening, event)
        ]
        return frozenset(call for call in earlier[-1:] if tree.last_name(call.func) == "InteractiveSession")

    def fetched_by(self, event: Event) -> ast.expr | None:
        """Return what a `run` or `eval` fetches."""
        call = event.call
        on_session = tree.last_name(call.func) == "run" and self._plain_sessions(tree.receiver(call))
        return arguments.argument(call, 0, "fetches") if on_session else tree.receiver(call)

    def feed_of(self, event: Event) -> ast.expr | None:
        """Return the `feed_dict` of a `run` or `eval`, or None."""
        call = event.call
        position = 0 if self.fetched_by(event) is tree.receiver(call) else 1
        return arguments.argument(call, position, "feed_dict")

    def fetches(self, is_suspect: Callable[[Event], object] = lambda _: True) -> list[Fetch]:
        """Return the runs that surely wait for a queue, among those that `is_suspect` accepts.

        Following a run back through the model is slow, so a rule first says which could be at fault.
        """
        events = self.events_of(EventKind.FETCH, EventKind.FIT) if self.events_of(EventKind.BUILD) else []
        suspects = [event for event in events if not event.is_callback and is_suspect(event)]
        for event in suspects:
            if id(event) not in self._fetches:
                self._fetches[id(event)] = self._fetch(event)
        return [found for event in suspects if (found := self._fetches[id(event)])]

    def _fetch(self, event: Event) -> Fetch | None:
        """Return the event as a Fetch, or None unless it surely waits for a queue that was built before."""
        session, fetched = self._of_keras(event) if event.kind is EventKind.FIT else self._of_run(event)
        if not session or not fetched:
            return None
        makers = self.makers(fetched)
        builds = [
            build
            for build in self.events_of(EventKind.BUILD)
            if build.call in makers and self.precedes(build, event)
        ]
        return Fetch(event, fetched, session, tuple(builds)) if builds else None

    def _of_run(self, event: Event) -> tuple[Values, ast.expr | None]:
        """Return the session of a `run` or `eval`, and its fetches unless a feed may replace the batch."""
        session = self.session_of(event)
        return session, self.fetched_by(event) if session and self._feeds_only_placeholders(event) else None

    def _of_keras(self, event: Event) -> tuple[Values, ast.expr | None]:
        """Return the session of a Keras run, and its first input that takes from a queue.

        The model stands for the session that Keras opens by itself.
        """
        session = (
            keras.model_of(self.origins, event.call) | self._keras_sessions | self._default_session(event)
        )
        if self.mentions("set_session"):
            session |= {opening.call for opening in self.events_of(EventKind.SESSION)}
        if self.mentions(r"Callback\b") and self.mentions("start_queue_runners"):
            return session, None  # A callback may start them.
        return session, next(filter(self.makers, keras.inputs_of(self.origins, event.call)), None)

    def ops_run_by(self, event: Event) -> list[ast.Call]:
        """Return the ops that a fetch names, directly or in lists and groups."""

        def members(node: ast.expr) -> Iterator[ast.expr]:
            for computed in computations(self.origins, node):
                if not isinstance(computed, ast.Call) or tree.last_name(computed.func) in ("group", "append"):
                    yield from operands(self.origins, computed)

        named = reachable(filter(None, [self.fetched_by(event)]), members)
        return [
            computed
            for node in named
            for computed in computations(self.origins, node)
            if isinstance(computed, ast.Call)
        ]

    def own_builds(self, fetch: Fetch, stage: ast.Call) -> list[Event]:
        """Return the builds of the stage that the fetch may be for, if a helper builds it several times."""
        builds = [build for build in fetch.builds if build.call is stage]
        sources = reachable([fetch.fetched], _values_read_by)
        calls = {part for node in sources for part in ast.walk(node) if isinstance(part, ast.Call)}
        return [build for build in builds if calls.intersection(build.path[:-1])] or builds

    def upstream(self, fetch: Fetch) -> list[Event]:
        """Return the builds of all stages of the fetch's pipelines."""
        last = [own for build in fetch.builds for own in self.own_builds(fetch, build.call)]
        pipelines = [pipeline for cluster in self._clusters for pipeline in cluster.pipelines]
        stages = [{node for node, _ in pipeline.stages} for pipeline in pipelines]
        nodes = {
            node for members in stages if any(build.call in members for build in last) for node in members
        }
        earlier = [
            build
            for build in self.events_of(EventKind.BUILD)
            if build.call in nodes and self.precedes(build, fetch.event)
        ]
        return [
            earlier_build
            for earlier_build in earlier
            if not all(earlier_build.excludes(build) for build in last)
        ]

    def makers(self, node: ast.expr) -> set[ast.Call]:
        """Return the legacy calls whose queues the node takes from, and which have runners."""
        found: set[ast.Call] = set()
        for stage in self.dependence.stages(node):
            if legacy_calls.api_name(self.origins, stage.func):
                found.add(stage)
            elif isinstance(stage.func, ast.Attribute):
                queue = (
                    arguments.argument(stage, 0, "queue") if "read" in stage.func.attr else stage.func.value
                )
                made = legacy_calls.made_by(self.origins, queue) if queue else []
                found |= {maker.node for maker in made if maker.kind in (Kind.PRODUCER, Kind.PREFETCH)}
        return found

    def _feeds_only_placeholders(self, event: Event) -> bool:
        """Whether the run feeds nothing but placeholders. Any other feed may replace the batch."""
        feed = self.feed_of(event)
        if feed is None:
            return True
        given = self.origins.with_mutations(feed)
        keys = [key for value in given if isinstance(value, ast.Dict) for key in value.keys]
        made = [value for key in keys if key for value in self.origins.of(key)]
        names = {self.origins.external(value.func) if isinstance(value, ast.Call) else "" for value in made}
        return (
            all(isinstance(value, ast.Dict) for value in given) and all(keys) and names <= {"tf.placeholder"}
        )

    def is_handed_on(self, session: Values) -> bool:
        """Whether code that cannot be followed gets the session, and so may start runners or initialize."""
        homes = {tree.scope_of(node) for event in self.events for node in event.path}
        for call in (node for home in homes for node in tree.walk_scope(home) if isinstance(node, ast.Call)):
            given = [
                item
                for argument in arguments.every_argument(call)
                for item in getattr(argument, "elts", [argument])
            ]
            if any(
                isinstance(argument, ast.Name | ast.Attribute) and self.origins.of(argument) & session
                for argument in given
            ):
                is_known = self.origins.calls.callees(call) or self.origins.external(call.func).startswith(
                    "tf."
                )
                if not is_known and tree.last_name(call.func) not in _HARMLESS:
                    return True
        return False


_HARMLESS = ("save", "restore", "eval", "run", "print", "set_session", "load")


def _as_yielded(origins: Origins, node: ast.expr) -> ast.expr:
    """Return what the project's context manager yields for the `sess` of `with running() as sess`.

    Return any other node as it is.
    """
    bindings = list(scopes.bindings_of(node)) if isinstance(node, ast.Name) else []
    item = (
        tree.parent(bindings[0].node)
        if len(bindings) == 1 and isinstance(bindings[0].node, ast.Name)
        else None
    )
    if not isinstance(item, ast.withitem) or not isinstance(item.context_expr, ast.Call):
        return node
    managers = [callee.function for callee in origins.calls.callees(item.context_expr)]
    given = [
        part.value for manager in managers for part in tree.walk_scope(manager) if isinstance(part, ast.Yield)
    ]
    return given[0] if len(given) == 1 and given[0] else node


def _values_read_by(node: ast.expr) -> list[ast.expr]:
    """Return the expressions that were assigned or added to the variables that the node reads."""
    bindings = [binding for read in scopes.reads_in(node) for binding in scopes.bindings_of(read)]
    statements = [
        tree.statement_of(binding.node) for binding in bindings if isinstance(binding.node, ast.expr)
    ]
    return [
        statement.value
        for statement in statements
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr)
    ]
