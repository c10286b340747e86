"""The ways into a pipeline: the innermost function that builds all of it, its callers, and last a script."""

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
class Entry:
    scope: Scope
    # For a method, what makes its object.
    constructor: Scope | None
    # The scopes between here and the pipeline, in which a failure may be passed over.
    route: tuple[Scope, ...]
    root: Path

    @property
    def calls(self) -> list[Scope]:
        """What is called, in order."""
        found = [self.constructor] if self.constructor else []
        return [*found, self.scope] if self.scope.name not in ("", "__init__") else found

    @property
    def roots(self) -> list[Path]:
        """Where imports are looked for: above the package, beside the file, and on up to the root."""
        folders = [each for each in self.scope.path.parents if each.is_relative_to(self.root)]
        return list(dict.fromkeys([self._top(self.scope.path), *folders]))

    def _top(self, path: Path) -> Path:
        tree = self.scope.node
        is_plain = isinstance(tree, ast.Module) and not any(getattr(each, "level", 0) for each in tree.body)
        top = path.parent
        if path == self.scope.path and is_plain:
            return top
        # A package needs no `__init__.py` to import relatively.
        depth = 1 + max(map(_depth, path.read_bytes().splitlines()), default=0) if path.is_file() else 1
        while top != top.parent and ((top / "__init__.py").exists() or depth > 1):
            if not top.name.isidentifier():
                break
            top, depth = top.parent, depth - 1
        return top

    def module(self, path: Path) -> str:
        """The name under which a file is imported."""
        top = self._top(path)
        if top not in self.roots:
            top = next(each for each in [*self.roots, self.root] if path.is_relative_to(each))
        return ".".join(path.relative_to(top).with_suffix("").parts)


def _depth(line: bytes) -> int:
    words = line.split()
    return len(words[1]) - len(words[1].lstrip(b".")) if words[:1] == [b"from"] and words[1:] else 0


def entries_for(claim: ExpectedPipeline, old: Outline, new: Outline) -> list[Entry]:
    spans = [claim.place, *claim.stages]
    homes = list(dict.fromkeys(filter(None, (old.scope_at(each.path, each.first_line) for each in spans))))
    if not homes:
        return []
    distances = [_distances(home, old) for home in homes]
    route = _with_constructors([scope for each in distances for scope in each], old)

    def rank(entry: Entry) -> tuple[int, int]:
        covered = sum(
            any(scope in each or _is_inherited(scope, each) for scope in [entry.scope, *entry.calls])
            for each in distances
        )
        return -covered, min(far for scope, far in distances[0].items() if scope.node is entry.scope.node)

    found = [
        entry
        for scope in distances[0]
        if _keeps_contract(scope, claim, new)
        for entry in _ways(scope, route, old)
    ]
    return sorted(found, key=rank)[:MOST_ENTRIES]


def script_entry(script: Path, claim: ExpectedPipeline, old: Outline) -> Entry | None:
    """None if nothing in the script seems to lead to the pipeline."""
    homes = dict.fromkeys(filter(None, (old.scope_at(each.path, each.first_line) for each in claim.spans)))
    route = [scope for home in homes for scope in _distances(home, old)]
    if not any(each.path == script for each in route):
        return None
    return Entry(old.scopes(script)[0], None, _with_constructors(route, old), old.root)


def _with_constructors(route: list[Scope], outline: Outline) -> tuple[Scope, ...]:
    """Add what prepares values for the route's methods: constructors, and the properties that they read."""
    classes = {each.owner: each for each in route if each.owner}.values()
    methods = [method for scope in classes for method in outline.family(scope)]
    mentioned = {name for scope in route for name in scope.mentions}
    makers = [method for method in methods if method.name == "__init__"]
    properties = [method for method in methods if method.is_property and method.name in mentioned]
    return tuple(dict.fromkeys([*route, *makers, *properties]))


def _is_inherited(scope: Scope, among: dict[Scope, int]) -> bool:
    return any(scope.node is each.node for each in among)


def _distances(home: Scope, outline: Outline) -> dict[Scope, int]:
    found = {home: 0}
    pending = [home]
    for scope in pending:
        callers = outline.callers(scope)
        if scope.name == "main":  # `tf.app.run()` calls it without naming it.
            callers = [each for each in callers if each.path == scope.path] + outline.scopes(scope.path)[:1]
        for caller in callers[:MOST_CALLERS] if found[scope] < DEEPEST else ():
            if caller not in found:
                found[caller] = found[scope] + 1
                pending.append(caller)
    return found


def _keeps_contract(scope: Scope, claim: ExpectedPipeline, new: Outline) -> bool:
    twin = new.twin(scope)
    is_listed = (scope.path, scope.name) in claim.new_signatures
    return twin is not None and list(twin.parameters) == list(scope.parameters) and not is_listed


def _ways(scope: Scope, route: tuple[Scope, ...], outline: Outline) -> Iterator[Entry]:
    for each in [scope, *outline.heirs(scope)[:2]]:
        makers = [method for method in outline.family(each) if method.name == "__init__"]
        yield Entry(each, makers[0] if makers else None, (*route, *makers), outline.root)


def by_file(route: tuple[Scope, ...]) -> dict[str, list[str]]:
    """The names of the route's functions, and of those nested in them."""
    found: dict[str, list[str]] = defaultdict(list)
    for scope in route:
        nested = [each.name for each in scope.nodes if isinstance(each, ast.FunctionDef)]
        found[str(scope.path)] += [scope.name, *nested]
    return found
