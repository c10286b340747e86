"""The order in which a script builds pipelines, opens sessions, starts runners and fetches."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path

from migrate.analysis.tf import legacy_calls
from migrate.analysis.tf.effects import may_be_function
from migrate.model.legacy import APIS, Kind
from migrate.rules import keras
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function
from migrate.semantic.values import Package, Value, unbound

# Past this many events in one function, the script is not judged at all.
_MOST_EVENTS = 5000


class EventKind(Enum):
    """What a call does to the graph, its sessions or its runners."""

    BUILD = auto()
    SESSION = auto()
    # A managed session, which initializes and starts everything itself.
    MANAGE = auto()
    START = auto()
    STOP = auto()
    FETCH = auto()
    # Keras runs a model.
    FIT = auto()
    LOCAL_INITIALIZER = auto()
    VARIABLE = auto()
    NEW_GRAPH = auto()
    GRAPH_MODE = auto()
    EAGER_MODE = auto()
    IMPORT = auto()


_BY_NAME = {
    r"(Interactive)?Session": EventKind.SESSION,
    r"Supervisor|\w*Monitored\w*Session|Estimator|SessionManager": EventKind.MANAGE,
    r"(learning|training)\.train|evaluat\w+": EventKind.MANAGE,
    r"local_variables_initializer|initialize_local_variables|local_variables": EventKind.LOCAL_INITIALIZER,
    r"Variable|get_variable": EventKind.VARIABLE,
    r"Graph|reset_default_graph|clear_session": EventKind.NEW_GRAPH,
    r"disable_eager_execution|disable_v2_behavior": EventKind.GRAPH_MODE,
    r"enable_eager_execution|enable_v2_behavior": EventKind.EAGER_MODE,
}
_CALLBACK = re.compile(r"(?i)target|callback|func|hook|(?<![a-z])(fn|f|cb)(?![a-z])")
_STARTS = (
    "start_queue_runners",
    "create_threads",
    "QueueRunners",
    "start_standard_services",
    "sg_queue_context",
)


@dataclass(frozen=True)
class Event:
    """One call that matters to the rules, as one chain of calls and imports reaches it."""

    kind: EventKind
    # The calls and imports that lead to it, from the script down, and then its own node.
    path: tuple[ast.expr | ast.stmt, ...]
    # It is in a function that was handed to other code, which may or may not call it.
    is_callback: bool = False

    @property
    def call(self) -> ast.Call:
        """Return the event's own call."""
        call = self.path[-1]
        assert isinstance(call, ast.Call)
        return call

    def excludes(self, other: "Event") -> bool:
        """Whether the paths to two events part into branches or methods that one run cannot both take."""
        fork = next(((a, b) for a, b in zip(self.path, other.path, strict=False) if a is not b), None)
        return bool(fork and (tree.exclusive(*fork) or _in_rival_methods(*fork)))

    def around(self) -> list[ast.stmt]:
        """Return the statements that contain the event, outermost first, across calls."""
        return [statement for node in self.path for statement in tree.enclosing(node)]


class _TooLong(Exception):
    """Raised when a function has too many events for its script to be judged."""


class Timelines:
    """Lists the events of scripts, and caches those of each function and module."""

    def __init__(self, origins: Origins) -> None:
        self.origins = origins
        self._imported = cache(self._imported_by)
        self._events: dict[tuple[ast.AST, bool], list[Event]] = {}
        self._names: dict[frozenset[Path], frozenset[str]] = {}

    def of(self, script: Path) -> list[Event]:
        """Return the script's events in the order of execution, or none if they are too many."""
        module = self.origins.program.module(script)
        found: list[Event] = []
        try:
            if module:
                self._add_with_imports(found, self._events_in(module.source.tree, is_main=True), (), {script})
        except _TooLong:
            self._events.clear()
            return []
        return found

    def _add_with_imports(
        self, found: list[Event], events: list[Event], way: tuple[ast.expr | ast.stmt, ...], loaded: set[Path]
    ) -> None:
        """Add the events, with each first import of a module replaced by that module's events.

        `way` holds the imports that lead to them.
        """
        for event in events:
            if event.kind is not EventKind.IMPORT:
                found.append(Event(event.kind, way + event.path, event.is_callback) if way else event)
                continue
            for module in self._imported(event.path[-1]):
                if module.source.path not in loaded:
                    loaded.add(module.source.path)
                    self._add_with_imports(
                        found, self._events_in(module.source.tree), way + event.path, loaded
                    )

    def _imported_by(self, statement: ast.AST) -> list[tree.Index]:
        """Return the project's modules that an import statement loads."""
        program, path = self.origins.program, tree.source_of(statement).path
        locations: list[Path] = []
        if isinstance(statement, ast.ImportFrom):
            locations = program.imports.locate(path, statement.module or "", statement.level)
            locations += [location / alias.name for location in locations for alias in statement.names]
        elif isinstance(statement, ast.Import):
            locations = [
                location for alias in statement.names for location in program.imports.locate(path, alias.name)
            ]
        return [*filter(None, map(program.at, locations))]

    def _events_in(self, scope: ast.Module | Function, is_main: bool = False) -> list[Event]:
        """Return the events of a function or module, those of its callees included."""
        if (scope, is_main) not in self._events:
            self._events[scope, is_main] = []  # Recursion adds nothing.
            guards = [] if is_main else [statement for statement in scope.body if _is_main_guard(statement)]
            acting = [
                node
                for statement in scope.body
                if not isinstance(statement, Function)
                for node in tree.walk_scope(statement, guards)
                if isinstance(node, (ast.Call, ast.Import, ast.ImportFrom))
            ]
            found = [
                replace(event, is_callback=True) if _is_in_a_lambda(node) else event
                for node in sorted(acting, key=tree.end)
                for event in self._events_at(node)
            ]
            if len(found) > _MOST_EVENTS:
                raise _TooLong
            self._events[scope, is_main] = found
        return self._events[scope, is_main]

    def _events_at(self, node: ast.Call | ast.Import | ast.ImportFrom) -> Iterator[Event]:
        """Yield the event that a call or import is, or else the events of the functions that it runs."""
        if not isinstance(node, ast.Call):
            yield Event(EventKind.IMPORT, (node,))
        elif (may_act := self._may_act(node.func)) and (kind := self._kind_of(node)):
            yield Event(kind, (node,))
        else:
            for function, is_callback in self._run_by(node, may_act):
                for inner in self._events_in(function):
                    yield Event(inner.kind, (node, *inner.path), is_callback or inner.is_callback)

    def _may_act(self, function: ast.expr) -> bool:
        """Whether calling the expression may be or lead to an event, judged by its last name.

        Resolving a call takes long, and this rules out most.
        """
        if not isinstance(function, ast.Attribute):
            return True
        return _may_name_an_event(function.attr) or self._may_be_in_project(function)

    def _may_be_in_project(self, node: ast.Attribute) -> bool:
        """Whether the node's program defines or assigns the attribute's name anywhere."""
        program = self.origins.program
        if (paths := program.files_near(node)) not in self._names:
            self._names[paths] = frozenset().union(*map(program.bound_words, paths))
        return node.attr in self._names[paths] or not node.attr.isascii()

    def _kind_of(self, call: ast.Call) -> EventKind | None:
        """Return the kind of event that the call is, or None."""
        last, name = tree.last_name(call.func), self.origins.external(call.func)
        if last in _STARTS or name.endswith(_STARTS):
            return EventKind.START
        if (api := legacy_calls.api_name(self.origins, call.func)) and APIS[api].kind is not Kind.READER:
            return EventKind.BUILD
        if name.endswith("backend.get_session"):
            return EventKind.SESSION
        if name.startswith(("tf.", "tf_slim.")):
            return _kind_by_name(name)
        if last == "request_stop" and isinstance(call.func, ast.Attribute):
            return EventKind.STOP
        if keras.runs_a_model(self.origins, call):
            return EventKind.FIT
        is_method = isinstance(call.func, ast.Attribute) and not name and last in ("run", "eval")
        return (
            EventKind.FETCH
            if is_method and not any(not callee.guessed for callee in self.origins.calls.callees(call))
            else None
        )

    def _run_by(self, call: ast.Call, may_act: bool) -> Iterator[tuple[Function, bool]]:
        """Yield the project's functions that the call leads to, each with whether it is a mere callback."""
        found = self.origins.calls.callees(call) if may_act else []
        callees = [callee for callee in found if isinstance(callee.function, Function)]
        for callee in callees:
            if isinstance(function := callee.function, Function):
                yield function, callee.guessed or bool(function.decorator_list and not callee.bound)
        is_app = may_act and self.origins.external(call.func).endswith("app.run")
        values = [] if callees else self._handed_to(call, is_app)
        if is_app and not values:
            main = frozenset([Package(tree.source_of(call).path.with_suffix(""))])
            values = list(self.origins.attribute(main, "main"))
        functions = [unbound(value) for value in values]
        for function in sorted(
            (function for function in functions if isinstance(function, Function)), key=tree.order
        ):
            yield function, not is_app

    def _handed_to(self, call: ast.Call, is_app: bool) -> list[Value]:
        """Return the values of the call's arguments that look like functions."""
        # Following each tensor back would be slow.
        named = [keyword.value for keyword in call.keywords if _CALLBACK.search(keyword.arg or "")]
        handed = [
            argument
            for argument in arguments.every_argument(call)
            if isinstance(argument, scopes.Variable)
            if is_app
            or argument in named
            or _CALLBACK.search(tree.last_name(argument))
            or self._names_a_function(argument)
        ]
        return [value for argument in handed for value in self.origins.of(argument)]

    def _names_a_function(self, node: scopes.Variable) -> bool:
        """Whether the node is spelled like one of the project's functions or methods."""
        if isinstance(node, ast.Name):
            return may_be_function(node)
        return (
            any(self.origins.program.mentioning(f"def {node.attr}", node))
            if self._may_be_in_project(node)
            else False
        )


@cache
def _may_name_an_event(name: str) -> bool:
    """Whether a function or method of that name may be an event."""
    is_method = name in (*_STARTS, "run", "eval", "request_stop", "get_session", "train")
    return is_method or name in APIS or bool(_kind_by_name(f".{name}") or keras.RUNS.fullmatch(name))


@cache
def _kind_by_name(name: str) -> EventKind | None:
    """Return the kind of event that a TensorFlow function of that dotted name is, or None."""
    return next((kind for key, kind in _BY_NAME.items() if re.search(rf"\.({key})$", name)), None)


def _in_rival_methods(one: ast.AST, other: ast.AST) -> bool:
    """Whether the nodes lie in two functions of the same name, of which one call runs only one."""
    first, second = tree.scope_of(one), tree.scope_of(other)
    if not isinstance(first, Function) or not isinstance(second, Function):
        return False
    return first is not second and first.name == second.name


def _is_in_a_lambda(node: ast.AST) -> bool:
    return any(isinstance(outer, ast.Lambda) for outer in tree.lineage(node))


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__main__" in tree.text_of(statement.test)
