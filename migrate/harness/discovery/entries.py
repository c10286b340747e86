"""Finds the ways into a pipeline: the innermost function that builds all of it, its callers, and last a
script.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from migrate.harness.request import ExpectedPipeline
from migrate.harness.sides.outline import Outline, Scope

DEEPEST = 5
MOST_CALLERS = 10
MOST_ENTRIES = 4


@dataclass(frozen=True)
class EntryPoint:
    """A function, method or script from which a pipeline may be reached."""

    scope: Scope
    # For a method, what makes its object.
    constructor: Scope | None
    # The scopes between here and the pipeline, in which a failure may be skipped.
    route: tuple[Scope, ...]
    root: Path

    @property
    def calls(self) -> list[Scope]:
        """The functions that the entry calls, in order: the constructor, and then the method or function."""
        found = [self.constructor] if self.constructor else []
        return [*found, self.scope] if self.scope.name not in ("", "__init__") else found

    @property
    def roots(self) -> list[Path]:
        """The folders in which imports are looked for: above the package, beside the file, and on up to the
        root.
        """
        folders = [folder for folder in self.scope.path.parents if folder.is_relative_to(self.root)]
        return list(dict.fromkeys([self._import_root(self.scope.path), *folders]))

    def _import_root(self, path: Path) -> Path:
        """Return the folder above the outermost package that holds a file."""
        tree = self.scope.node
        is_plain = isinstance(tree, ast.Module) and not any(
            getattr(statement, "level", 0) for statement in tree.body
        )
        top = path.parent
        if path == self.scope.path and is_plain:
            return top
        # A package needs no `__init__.py` to import relatively.
        depth = (
            1 + max(map(_relative_level, path.read_bytes().splitlines()), default=0) if path.is_file() else 1
        )
        while top != top.parent and ((top / "__init__.py").exists() or depth > 1):
            if not top.name.isidentifier():
                break
            top, depth = top.parent, depth - 1
        return top

    def module(self, path: Path) -> str:
        """Return the name under which a file is imported."""
        top = self._import_root(path)
        if top not in self.roots:
            top = next(root for root in [*self.roots, self.root] if path.is_relative_to(root))
        return ".".join(path.relative_to(top).with_suffix("").parts)


def _relative_level(line: bytes) -> int:
    """Return how many dots a line of the form `from ..x import y` has, or 0."""
    words = line.split()
    return len(words[1]) - len(words[1].lstrip(b".")) if words[:1] == [b"from"] and words[1:] else 0


def entries_for(pipeline: ExpectedPipeline, old: Outline, new: Outline) -> list[EntryPoint]:
    """Return the best few entries for a pipeline: those that reach most of its stages, nearest first."""
    spans = [pipeline.place, *pipeline.stages]
    homes = list(dict.fromkeys(filter(None, (old.scope_at(span.path, span.first_line) for span in spans))))
    if not homes:
        return []
    distances = [_distances(home, old) for home in homes]
    route = _with_constructors([scope for reach in distances for scope in reach], old)

    def rank(entry: EntryPoint) -> tuple[int, int]:
        covered = sum(
            any(scope in reach or _is_inherited(scope, reach) for scope in [entry.scope, *entry.calls])
            for reach in distances
        )
        return -covered, min(far for scope, far in distances[0].items() if scope.node is entry.scope.node)

    found = [
        entry
        for scope in distances[0]
        if _keeps_signature(scope, pipeline, new)
        for entry in _entry_points(scope, route, old)
    ]
    return sorted(found, key=rank)[:MOST_ENTRIES]


def script_entry(script: Path, pipeline: ExpectedPipeline, old: Outline) -> EntryPoint | None:
    """Return a script as the entry for a pipeline, or None if nothing in it seems to lead there."""
    homes = dict.fromkeys(filter(None, (old.scope_at(span.path, span.first_line) for span in pipeline.spans)))
    route = [scope for home in homes for scope in _distances(home, old)]
    if not any(scope.path == script for scope in route):
        return None
    return EntryPoint(old.scopes(script)[0], None, _with_constructors(route, old), old.root)


def _with_constructors(route: list[Scope], outline: Outline) -> tuple[Scope, ...]:
    """Return the route with what prepares values for its methods: constructors, and the properties that they
    read.
    """
    classes = {scope.owner: scope for scope in route if scope.owner}.values()
    methods = [method for scope in classes for method in outline.family(scope)]
    mentioned = {name for scope in route for name in scope.mentions}
    makers = [method for method in methods if method.name == "__init__"]
    properties = [method for method in methods if method.is_property and method.name in mentioned]
    return tuple(dict.fromkeys([*route, *makers, *properties]))


def _is_inherited(scope: Scope, among: dict[Scope, int]) -> bool:
    """Whether a method is among the scopes, perhaps as that of another class."""
    return any(scope.node is other.node for other in among)


def _distances(home: Scope, outline: Outline) -> dict[Scope, int]:
    """Return a scope and its direct and indirect callers, each with the number of calls between."""
    found = {home: 0}
    pending = [home]
    for scope in pending:
        callers = outline.callers(scope)
        if scope.name == "main":  # `tf.app.run()` calls it without naming it.
            callers = [caller for caller in callers if caller.path == scope.path] + outline.scopes(
                scope.path
            )[:1]
        for caller in callers[:MOST_CALLERS] if found[scope] < DEEPEST else ():
            if caller not in found:
                found[caller] = found[scope] + 1
                pending.append(caller)
    return found


def _keeps_signature(scope: Scope, pipeline: ExpectedPipeline, new: Outline) -> bool:
    """Whether a function takes the same parameters, with the same meaning, in the new code."""
    counterpart = new.counterpart(scope)
    is_listed = (scope.path, scope.name) in pipeline.new_signatures
    return (
        counterpart is not None and list(counterpart.parameters) == list(scope.parameters) and not is_listed
    )


def _entry_points(scope: Scope, route: tuple[Scope, ...], outline: Outline) -> Iterator[EntryPoint]:
    """Yield a scope as an entry, and for a method, also as that of the first classes that inherit it."""
    for variant in [scope, *outline.inherited_copies(scope)[:2]]:
        makers = [method for method in outline.family(variant) if method.name == "__init__"]
        yield EntryPoint(variant, makers[0] if makers else None, (*route, *makers), outline.root)


def by_file(route: tuple[Scope, ...]) -> dict[str, list[str]]:
    """Return for each file the names of the route's functions, and of the functions nested in them."""
    found: dict[str, list[str]] = defaultdict(list)
    for scope in route:
        nested = [node.name for node in scope.nodes if isinstance(node, ast.FunctionDef)]
        found[str(scope.path)] += [scope.name, *nested]
    return found
