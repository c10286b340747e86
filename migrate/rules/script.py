"""What the rules ask of one script's timeline."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from migrate.analysis.tf import legacy_calls
from migrate.analysis.tf.captures import computation, operands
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
    rule: str
    node: ast.expr
    message: str
    help: str
    # A legacy call of the pipeline concerned.
    stage: ast.Call
    related: tuple[tuple[ast.expr | ast.stmt, str], ...] = ()
    # Why it outlives the rewrite; empty if the rewrite cures it.
    outlives: str = ""


@dataclass(frozen=True)
class Fetch:
    """A run, in a plain session, that surely waits for a queue."""

    event: Event
    fetched: ast.expr
    session: Values
    # What made the queues that it takes from, before it.
    builds: tuple[Event, ...]


class Script:
    def __init__(
        self, origins: Origins, events: list[Event], files: frozenset[Path], clusters: Sequence[Cluster]
    ) -> None:
        self.files, self._pipelines = files, [each for cluster in clusters for each in cluster.pipelines]
        self.origins, self.events, self.dependence = origins, events, Dependence(origins)
        self._doing: dict[tuple[EventKind, ...], list[Event]] = {}
        self._fetches: dict[int, Fetch | None] = {}
        self._positions = {id(event): n for n, event in enumerate(events)}

    def doing(self, *kinds: EventKind) -> list[Event]:
        if kinds not in self._doing:
            self._doing[kinds] = [each for each in self.events if each.kind in kinds]
        return self._doing[kinds]

    def mentions(self, pattern: str) -> bool:
        return bool(self.origins.program.matching(pattern, self.files))

    def precedes(self, one: Event, other: Event) -> bool:
        return self._positions[id(one)] < self._positions[id(other)] and not one.excludes(other)

    def legacy_call(self, build: Event) -> LegacyCall:
        return legacy_calls.bind(build.call, legacy_calls.api_name(self.origins, build.call.func) or "")

    def starts_for(self, session: Values) -> list[Event]:
        """The starts that may be for the session. One whose session is not clear may be for any."""
        return [each for each in self.doing(EventKind.START) if (self.session_of(each) or session) & session]

    def session_of(self, event: Event) -> Values:
        """The calls that can have opened the event's session, or nothing unless all are plain sessions."""
        call = event.call
        if event.kind is EventKind.START:
            given = arguments.argument(call, 0, "sess")
        elif tree.last_name(call.func) == "run" and self._plain(tree.receiver(call)):
            given = tree.receiver(call)
        else:
            given = arguments.argument(call, 1, "session")
        return self._plain(given) if given else self._default_session(event)

    def _plain(self, node: ast.expr) -> Values:
        opened = {each.call for each in self.doing(EventKind.SESSION)}
        found = frozenset(
            each
            for each in self.origins.of(_as_yielded(self.origins, node))
            if not isinstance(each, ast.Constant)
        )
        if not found <= opened:
            return frozenset()
        # Keras hands out one session, and that may be any of the others.
        return frozenset(opened) if found & self._keras_sessions else found

    @cached_property
    def _keras_sessions(self) -> Values:
        calls = [each.call for each in self.doing(EventKind.SESSION)]
        return frozenset(each for each in calls if self.origins.external(each.func).endswith("get_session"))

    def _default_session(self, event: Event) -> Values:
        for block in reversed(event.around()):
            for item in reversed(block.items) if isinstance(block, ast.With) else ():
                opened = item.context_expr
                is_default = isinstance(opened, ast.Call) and tree.last_name(opened.func) == "as_default"
                if found := self._plain(
                    tree.receiver(opened) if is_default and isinstance(opened, ast.Call) else opened
                ):
                    return found
        earlier = [each.call for each in self.doing(EventKind.SESSION) if self.precedes(each, event)]
        return frozenset(each for each in earlier[-1:] if tree.last_name(each.func) == "InteractiveSession")

    def fetched_by(self, event: Event) -> ast.expr | None:
        call = event.call
        on_session = tree.last_name(call.func) == "run" and self._plain(tree.receiver(call))
        return arguments.argument(call, 0, "fetches") if on_session else tree.receiver(call)

    def feed_of(self, event: Event) -> ast.expr | None:
        call = event.call
        return arguments.argument(call, int(self.fetched_by(event) is not tree.receiver(call)), "feed_dict")

    def fetches(self, is_suspect: Callable[[Event], object] = lambda _: True) -> list[Fetch]:
        """Following a run back through the model is slow, so a rule first says which could be at fault."""
        events = self.doing(EventKind.FETCH, EventKind.FIT) if self.doing(EventKind.BUILD) else []
        suspects = [each for each in events if not each.is_callback and is_suspect(each)]
        for each in suspects:
            if id(each) not in self._fetches:
                self._fetches[id(each)] = self._fetch(each)
        return [found for each in suspects if (found := self._fetches[id(each)])]

    def _fetch(self, event: Event) -> Fetch | None:
        session, fetched = self._of_keras(event) if event.kind is EventKind.FIT else self._of_run(event)
        if not session or not fetched:
            return None
        makers = self.makers(fetched)
        builds = [
            each for each in self.doing(EventKind.BUILD) if each.call in makers and self.precedes(each, event)
        ]
        return Fetch(event, fetched, session, tuple(builds)) if builds else None

    def _of_run(self, event: Event) -> tuple[Values, ast.expr | None]:
        session = self.session_of(event)
        return session, self.fetched_by(event) if session and self._feeds_only_placeholders(event) else None

    def _of_keras(self, event: Event) -> tuple[Values, ast.expr | None]:
        """The model stands for the session that Keras opens by itself."""
        session = (
            keras.model_of(self.origins, event.call) | self._keras_sessions | self._default_session(event)
        )
        if self.mentions("set_session"):
            session |= {each.call for each in self.doing(EventKind.SESSION)}
        if self.mentions(r"Callback\b") and self.mentions("start_queue_runners"):
            return session, None  # A callback may start them.
        return session, next(filter(self.makers, keras.inputs_of(self.origins, event.call)), None)

    def run_by(self, event: Event) -> list[ast.Call]:
        """The ops that a fetch names, directly or in lists and groups."""

        def computations(node: ast.expr) -> list[ast.AST]:
            return [each for value in self.origins.with_mutations(node) if (each := computation(value))]

        def members(node: ast.expr) -> Iterator[ast.expr]:
            for each in computations(node):
                if not isinstance(each, ast.Call) or tree.last_name(each.func) in ("group", "append"):
                    yield from operands(self.origins, each)

        named = reachable(filter(None, [self.fetched_by(event)]), members)
        return [each for node in named for each in computations(node) if isinstance(each, ast.Call)]

    def own_builds(self, fetch: Fetch, stage: ast.Call) -> list[Event]:
        """Of the pipelines that a helper builds at one place, those that the fetch may be for."""
        builds = [each for each in fetch.builds if each.call is stage]
        sources = reachable([fetch.fetched], _values_read_by)
        calls = {each for node in sources for each in ast.walk(node) if isinstance(each, ast.Call)}
        return [each for each in builds if calls.intersection(each.path[:-1])] or builds

    def upstream(self, fetch: Fetch) -> list[Event]:
        """The builds of all stages of the fetch's pipelines."""
        last = [each for build in fetch.builds for each in self.own_builds(fetch, build.call)]
        stages = [{node for node, _ in each.stages} for each in self._pipelines]
        nodes = {node for each in stages if any(build.call in each for build in last) for node in each}
        earlier = [
            each
            for each in self.doing(EventKind.BUILD)
            if each.call in nodes and self.precedes(each, fetch.event)
        ]
        return [each for each in earlier if not all(each.excludes(build) for build in last)]

    def makers(self, node: ast.expr) -> set[ast.Call]:
        """The legacy calls whose queues the node takes from, and which have runners."""
        found: set[ast.Call] = set()
        for stage in self.dependence.stages(node):
            if legacy_calls.api_name(self.origins, stage.func):
                found.add(stage)
            elif isinstance(stage.func, ast.Attribute):
                queue = (
                    arguments.argument(stage, 0, "queue") if "read" in stage.func.attr else stage.func.value
                )
                made = legacy_calls.made_by(self.origins, queue) if queue else []
                found |= {each.node for each in made if each.kind in (Kind.PRODUCER, Kind.PREFETCH)}
        return found

    def _feeds_only_placeholders(self, event: Event) -> bool:
        """Any other feed may stand in for the batch."""
        feed = self.feed_of(event)
        if feed is None:
            return True
        given = self.origins.with_mutations(feed)
        keys = [key for each in given if isinstance(each, ast.Dict) for key in each.keys]
        made = [value for key in keys if key for value in self.origins.of(key)]
        names = {self.origins.external(each.func) if isinstance(each, ast.Call) else "" for each in made}
        return all(isinstance(each, ast.Dict) for each in given) and all(keys) and names <= {"tf.placeholder"}

    def is_handed_on(self, session: Values) -> bool:
        """Whether code that cannot be followed gets the session, and so may start runners or initialize."""
        homes = {tree.scope_of(node) for event in self.events for node in event.path}
        for call in (each for home in homes for each in tree.walk_scope(home) if isinstance(each, ast.Call)):
            given = [e for a in arguments.every_argument(call) for e in getattr(a, "elts", [a])]
            if any(
                isinstance(each, ast.Name | ast.Attribute) and self.origins.of(each) & session
                for each in given
            ):
                is_known = self.origins.calls.callees(call) or self.origins.external(call.func).startswith(
                    "tf."
                )
                if not is_known and tree.last_name(call.func) not in _HARMLESS:
                    return True
        return False


_HARMLESS = ("save", "restore", "eval", "run", "print", "set_session", "load")


def _as_yielded(origins: Origins, node: ast.expr) -> ast.expr:
    """For the `sess` of `with running() as sess`, what the project's context manager yields."""
    bindings = list(scopes.bindings_of(node)) if isinstance(node, ast.Name) else []
    item = (
        tree.parent(bindings[0].node)
        if len(bindings) == 1 and isinstance(bindings[0].node, ast.Name)
        else None
    )
    if not isinstance(item, ast.withitem) or not isinstance(item.context_expr, ast.Call):
        return node
    managers = [each.function for each in origins.calls.callees(item.context_expr)]
    given = [each.value for f in managers for each in tree.walk_scope(f) if isinstance(each, ast.Yield)]
    return given[0] if len(given) == 1 and given[0] else node


def _values_read_by(node: ast.expr) -> list[ast.expr]:
    """What was assigned or added to the variables that it reads."""
    bindings = [each for read in scopes.reads_in(node) for each in scopes.bindings_of(read)]
    statements = [tree.statement_of(each.node) for each in bindings if isinstance(each.node, ast.expr)]
    return [each.value for each in statements if isinstance(each, ast.Assign | ast.AugAssign | ast.Expr)]
