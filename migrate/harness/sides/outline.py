"""The functions and classes of one version of a project, and the harness's call graph, which goes by
spelling.

Unlike `semantic/`, it counts any mention of a name as a call, and reads only the nearest files. A wrong edge
costs a try, and a missing one a verdict.
"""

import ast
import contextlib
import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from migrate.sandbox.mirror import Overlay
from migrate.source import files
from migrate.source.text import Source, Unreadable

# Of the files that mention a name, only those nearest to where it is used are read.
NEAREST = 25


@dataclass(frozen=True)
class Scope:
    """A module's own statements, a function at its top, or a method."""

    path: Path
    node: ast.Module | ast.FunctionDef
    owner: ast.ClassDef | None = None

    @property
    def name(self) -> str:
        """The function's name. Empty for a module."""
        return getattr(self.node, "name", "")

    @property
    def called_as(self) -> str:
        """The name by which the scope is called: its own, or for a constructor that of its class."""
        return self.owner.name if self.owner and self.name == "__init__" else self.name

    @property
    def is_property(self) -> bool:
        """Whether the scope is a method with the decorator `property`."""
        return "property" in map(name_of, getattr(self.node, "decorator_list", ()))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Every node in the scope's body. For a module, that leaves out its functions and classes."""
        parts = [
            statement
            for statement in self.node.body
            if self.name or not isinstance(statement, ast.FunctionDef | ast.ClassDef)
        ]
        return [node for part in parts for node in ast.walk(part)]

    @property
    def call_nodes(self) -> list[ast.Call]:
        """The calls in the scope."""
        return [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def mentions(self) -> set[str]:
        """Every name, attribute and string key that the scope spells."""
        return set(filter(None, map(name_of, self.nodes)))

    @property
    def parameters(self) -> dict[str, ast.expr | None]:
        """The parameters by name, with their defaults, and without `self`."""
        if isinstance(self.node, ast.Module):
            return {}
        spec = self.node.args
        defaults = [None] * (len(spec.args) - len(spec.defaults)) + spec.defaults + spec.kw_defaults
        pairs = [
            (argument.arg, default)
            for argument, default in zip(spec.args + spec.kwonlyargs, defaults, strict=True)
        ]
        is_static = "staticmethod" in map(name_of, self.node.decorator_list)
        return dict(pairs[1:] if self.owner and not is_static else pairs)


def name_of(node: ast.AST) -> str | None:
    """Return the name that a value goes by: `size` for `size`, `args.size` and `config["size"]`.

    Else None.
    """
    match node:
        case (
            ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name)))
        ):
            return name
    return None


def named_arguments(call: ast.Call, callee: Scope | None) -> list[tuple[str, ast.expr]]:
    """Return a call's arguments with the names of their parameters. With no callee, only the keywords."""
    positional = zip(callee.parameters if callee else (), call.args, strict=False)
    return [*positional, *((keyword.arg or "", keyword.value) for keyword in call.keywords)]


@dataclass
class Outline:
    """One version of a project: the files under `root`, with the overlay laid over them."""

    root: Path
    overlay: Overlay
    _scopes_in: dict[Path, list[Scope]] = field(default_factory=dict)

    @cached_property
    def code(self) -> dict[Path, bytes]:
        """The text of each Python file that is not empty."""
        found: dict[Path, bytes | None] = {}
        for path in files.gather(self.root, []).files:
            with contextlib.suppress(OSError, Unreadable):
                found[path] = files.read(path) if path.suffix == ".py" else None
        # In an overlay, a notebook is Python text already.
        return {
            path: raw
            for path, raw in {**found, **self.overlay}.items()
            if raw and path.suffix in files.SUFFIXES
        }

    def scopes(self, path: Path) -> list[Scope]:
        """Return a file's module scope, and then its functions and methods.

        Nothing if it cannot be parsed.
        """
        if path not in self._scopes_in:
            self._scopes_in[path] = []
            with contextlib.suppress(Unreadable, KeyError):
                self._scopes_in[path] = list(_scopes_in(path, Source(path, self.code[path]).tree))
        return self._scopes_in[path]

    def scope_at(self, path: Path, line: int) -> Scope | None:
        """Return the function or method that holds a line, or else the module's scope."""
        for scope in reversed(self.scopes(path)):
            node = scope.node
            if isinstance(node, ast.Module) or node.lineno <= line <= (node.end_lineno or 0):
                return scope
        return None

    def near(self, path: Path, word: str = "") -> list[Path]:
        """Return the files that hold a word, those nearest to `path` first, up to a limit."""

        def distance(other: Path) -> tuple[bool, int, int, Path]:
            shared = len(Path(os.path.commonpath([path, other])).parts)
            return other != path, -shared, path.stem.encode() not in self.code[other], other

        pattern = re.compile(rb"\b%b\b" % re.escape(word.encode()))
        return sorted(
            (candidate for candidate, raw in self.code.items() if pattern.search(raw)), key=distance
        )[:NEAREST]

    def callers(self, scope: Scope) -> list[Scope]:
        """Return the scopes that mention a function's name, in the nearby files that may import it."""
        word, stem = scope.called_as, scope.path.stem.encode()
        paths = self.near(scope.path, word) if word else []
        is_method = scope.owner and scope.name != "__init__"
        linked = [path for path in paths if path == scope.path or stem in self.code[path] or is_method]
        return [
            caller
            for path in linked
            for caller in self.scopes(path)
            if word in caller.mentions and caller != scope
        ]

    def calls_of(self, callee: Scope) -> Iterator[tuple[ast.Call, Scope]]:
        """Yield each call that is spelled like a call of the function, with the scope that holds it."""
        for caller in self.callers(callee):
            yield from (
                (call, caller) for call in caller.call_nodes if name_of(call.func) == callee.called_as
            )

    def callee(self, path: Path, name: str) -> Scope | None:
        """Return the function or constructor that a call of this name in a file likeliest means."""
        scopes = (scope for nearby in self.near(path, name) for scope in self.scopes(nearby))
        named = (scope for scope in scopes if scope.called_as == name)
        return next((scope for scope in named if not scope.owner or scope.name == "__init__"), None)

    def family(self, scope: Scope) -> list[Scope]:
        """Return the methods of a method's class and of its bases, nearest first."""
        found, pending = [], [(scope.path, scope.owner.name)] if scope.owner else []
        for path, name in pending:
            classes = (self._methods(nearby, name) for nearby in self.near(path, f"class {name}"))
            methods = next(filter(None, classes), [])
            found += methods
            bases = methods[0].owner.bases if methods and methods[0].owner else []
            pending += [
                parent for base in bases if (parent := (methods[0].path, name_of(base) or "")) not in pending
            ]
        return found

    def _methods(self, path: Path, name: str) -> list[Scope]:
        """Return the methods of the named class in a file."""
        return [scope for scope in self.scopes(path) if scope.owner and scope.owner.name == name]

    def inherited_copies(self, scope: Scope) -> list[Scope]:
        """Return a method as each class has it that derives directly from its own."""
        name = scope.owner.name if scope.owner else ""
        others = (
            [other for path in self.near(scope.path, name) for other in self.scopes(path)] if name else []
        )
        classes = {
            other.owner: other.path
            for other in others
            if other.owner and name in map(name_of, other.owner.bases)
        }
        return [Scope(path, scope.node, owner) for owner, path in classes.items()]

    def counterpart(self, scope: Scope) -> Scope | None:
        """Return this version's scope with the same file, class and name as one of another version."""
        label = scope.name, scope.owner and scope.owner.name
        scopes = self.scopes(scope.path)
        return next((own for own in scopes if (own.name, own.owner and own.owner.name) == label), None)

    def changed_lines(self, path: Path, other: "Outline") -> list[int]:
        """Return the lines of code in a file that the other version lacks, whatever their indentation."""
        own, others = (
            [line.strip() for line in side.code.get(path, b"").splitlines()] for side in (self, other)
        )
        steps = difflib.SequenceMatcher(None, own, others, autojunk=False).get_opcodes()
        changed = [at for kind, first, end, _, _ in steps if kind != "equal" for at in range(first, end)]
        return [at + 1 for at in changed if own[at] and not own[at].startswith(b"#")]


def _scopes_in(path: Path, tree: ast.Module) -> Iterator[Scope]:
    """Yield a module's scope, and those of its top-level functions and methods."""
    yield Scope(path, tree)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield Scope(path, node)
        elif isinstance(node, ast.ClassDef):
            yield from (
                Scope(path, method, node) for method in node.body if isinstance(method, ast.FunctionDef)
            )
