"""The functions and classes of one version of a project, and who seems to call whom."""

import ast
import contextlib
import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from migrate.harness.request import Request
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
        return getattr(self.node, "name", "")

    @property
    def called_as(self) -> str:
        return self.owner.name if self.owner and self.name == "__init__" else self.name

    @property
    def is_property(self) -> bool:
        return "property" in map(name_of, getattr(self.node, "decorator_list", ()))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        parts = [
            each
            for each in self.node.body
            if self.name or not isinstance(each, ast.FunctionDef | ast.ClassDef)
        ]
        return [node for part in parts for node in ast.walk(part)]

    @cached_property
    def mentions(self) -> set[str]:
        return set(filter(None, map(name_of, self.nodes)))

    @property
    def parameters(self) -> dict[str, ast.expr | None]:
        """With their defaults, and without `self`."""
        if isinstance(self.node, ast.Module):
            return {}
        spec = self.node.args
        defaults = [None] * (len(spec.args) - len(spec.defaults)) + spec.defaults + spec.kw_defaults
        pairs = [
            (each.arg, default) for each, default in zip(spec.args + spec.kwonlyargs, defaults, strict=True)
        ]
        is_static = "staticmethod" in map(name_of, self.node.decorator_list)
        return dict(pairs[1:] if self.owner and not is_static else pairs)


def name_of(node: ast.AST) -> str | None:
    """What a value goes by: `size` for `size`, `args.size` and `config["size"]`."""
    match node:
        case (
            ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name)))
        ):
            return name
    return None


@dataclass
class Outline:
    root: Path
    overlay: Overlay
    _scopes: dict[Path, list[Scope]] = field(default_factory=dict)

    @cached_property
    def code(self) -> dict[Path, bytes]:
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
        if path not in self._scopes:
            self._scopes[path] = []
            with contextlib.suppress(Unreadable, KeyError):
                self._scopes[path] = list(_scopes(path, Source(path, self.code[path]).tree))
        return self._scopes[path]

    def scope_at(self, path: Path, line: int) -> Scope | None:
        for scope in reversed(self.scopes(path)):
            node = scope.node
            if isinstance(node, ast.Module) or node.lineno <= line <= (node.end_lineno or 0):
                return scope
        return None

    def near(self, path: Path, word: str = "") -> list[Path]:
        def distance(other: Path) -> tuple[bool, int, int, Path]:
            shared = len(Path(os.path.commonpath([path, other])).parts)
            return other != path, -shared, path.stem.encode() not in self.code[other], other

        pattern = re.compile(rb"\b%b\b" % re.escape(word.encode()))
        return sorted((each for each, raw in self.code.items() if pattern.search(raw)), key=distance)[
            :NEAREST
        ]

    def callers(self, scope: Scope) -> list[Scope]:
        word, stem = scope.called_as, scope.path.stem.encode()
        paths = self.near(scope.path, word) if word else []
        is_method = scope.owner and scope.name != "__init__"
        linked = [each for each in paths if each == scope.path or stem in self.code[each] or is_method]
        return [
            each for path in linked for each in self.scopes(path) if word in each.mentions and each != scope
        ]

    def family(self, scope: Scope) -> list[Scope]:
        """The methods of a method's class and of its bases, nearest first."""
        found, pending = [], [(scope.path, scope.owner.name)] if scope.owner else []
        for path, name in pending:
            classes = (self._methods(each, name) for each in self.near(path, f"class {name}"))
            methods = next(filter(None, classes), [])
            found += methods
            bases = methods[0].owner.bases if methods and methods[0].owner else []
            pending += [
                each for base in bases if (each := (methods[0].path, name_of(base) or "")) not in pending
            ]
        return found

    def _methods(self, path: Path, name: str) -> list[Scope]:
        return [each for each in self.scopes(path) if each.owner and each.owner.name == name]

    def heirs(self, scope: Scope) -> list[Scope]:
        """A method, as each class that derives from its own has it."""
        name = scope.owner.name if scope.owner else ""
        others = [each for path in self.near(scope.path, name) for each in self.scopes(path)] if name else []
        classes = {
            each.owner: each.path for each in others if each.owner and name in map(name_of, each.owner.bases)
        }
        return [Scope(path, scope.node, owner) for owner, path in classes.items()]

    def twin(self, scope: Scope) -> Scope | None:
        """What another version's scope is in this one."""
        label = scope.name, scope.owner and scope.owner.name
        return next((e for e in self.scopes(scope.path) if (e.name, e.owner and e.owner.name) == label), None)


def _scopes(path: Path, tree: ast.Module) -> Iterator[Scope]:
    yield Scope(path, tree)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield Scope(path, node)
        elif isinstance(node, ast.ClassDef):
            yield from (Scope(path, each, node) for each in node.body if isinstance(each, ast.FunctionDef))


def pipeline_code(request: Request) -> list[bytes]:
    """Return the old text of the target, of the files that build pipelines, and of those that change."""
    claims = (*request.pipelines, *(request.claims or ()))
    paths = [request.target.file(request.cwd)] if request.target else []
    paths += [span.path for claim in claims if not claim.declined for span in claim.spans]
    distinct = dict.fromkeys([*paths, *request.new, *request.old])
    saved = {path: path.read_bytes() for path in distinct if path.is_file()}
    return [raw for path, raw in {**saved, **request.old}.items() if raw and path.suffix in files.SUFFIXES]


def changed_lines(ours: bytes, theirs: bytes) -> list[int]:
    """The lines of code in `ours` that `theirs` lacks, whatever their indentation."""
    lines = [[line.strip() for line in text.splitlines()] for text in (ours, theirs)]
    steps = difflib.SequenceMatcher(None, lines[0], lines[1], autojunk=False).get_opcodes()
    changed = [at for kind, first, end, _, _ in steps if kind != "equal" for at in range(first, end)]
    return [at + 1 for at in changed if lines[0][at] and not lines[0][at].startswith(b"#")]
