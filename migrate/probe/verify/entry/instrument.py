"""Compiles the project's code so that a statement which fails can be skipped."""

from __future__ import absolute_import

import ast
import hashlib
import os
import re

MYPY = False
if MYPY:
    from typing import Any, Iterator

# The builtin through which the compiled code reaches the run's `SkipPolicy`.
HOOK = "_tfdata_migrate"
GUARD = """
try:
    if {hook}.begin({number}):
        pass
except BaseException:
    if not {hook}.may_skip({number}):
        raise
{bindings}
"""
GROWING = ("append", "extend", "add", "update", "insert")
WORDS = ("id", "attr", "arg", "name", "asname", "module", "value", "n", "s")
# A short `try` is about the error that it expects, so that must reach it.
SHORT_TRY = 3


class Statement(object):
    """A guarded statement: its lines, its key, and the names that it reads, binds and calls."""

    def __init__(self, node, path):
        # type: (Any, str) -> None
        self.path = path
        self.first = node.lineno  # type: int
        self.is_definition = isinstance(node, (ast.FunctionDef, ast.ClassDef))
        parts = list(ast.walk(node))
        self.last = max(getattr(part, "lineno", 0) for part in parts)  # type: int
        # The same on both sides if the statement is. A definition does not run its body.
        text = os.path.basename(path) + (node.name if self.is_definition else _words(node, parts))
        self.key = hashlib.sha256(text.encode("utf-8")).hexdigest()[:16]
        self.imports = isinstance(node, (ast.Import, ast.ImportFrom))
        self.binds = sorted(set(_bound(node)))
        self.reads = sorted({name for name in map(_spelled, parts) if name})
        # An empty list that such a statement leaves was not meant to be empty.
        self.gathers = isinstance(node, (ast.For, ast.With)) or (
            isinstance(node, ast.Assign) and isinstance(node.value, (ast.Call, ast.ListComp))
        )
        self.defines = node.name if isinstance(node, ast.FunctionDef) else None
        callees = [part.func for part in parts if isinstance(part, ast.Call) and not self.is_definition]
        self.calls = {getattr(callee, "id", None) or getattr(callee, "attr", None) for callee in callees}
        self.started_at = 0.0


def _words(node, parts):
    # type: (Any, list[Any]) -> str
    """Return a statement's names, literals and operators as a text that is the same in every version of
    Python.
    """
    values = [value for part in parts for name, value in ast.iter_fields(part) if name in WORDS]
    words = [
        repr(value).lstrip("ub").strip("'") for value in values if not isinstance(value, (ast.AST, list))
    ]
    signs = [type(part).__name__ for part in parts if isinstance(part, (ast.operator, ast.cmpop))]
    return " ".join([type(node).__name__] + sorted(word for word in words + signs if word != "None"))


def _spelled(node):
    # type: (Any) -> str | None
    """Return the name that a node spells, such as "size" or "self.size", or None."""
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self":
        return "self." + node.attr
    return node.id if isinstance(node, ast.Name) else None


def _bound(node):
    # type: (Any) -> Iterator[str]
    """Yield the names that a statement assigns, imports or appends to."""
    name = _spelled(node)
    if name and isinstance(node.ctx, ast.Store) and not re.search(r"__$|\.__", name):
        yield name
    elif isinstance(node, ast.alias) and node.name != "*":
        yield node.asname or node.name.split(".")[0]
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in GROWING:
        grown = _spelled(node.func.value)  # type: ignore[attr-defined]
        if grown:
            yield grown
    if not isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            for name in _bound(child):
                yield name


class GuardingCompiler(object):
    """Wraps statements in a `try` that asks the run's `SkipPolicy` whether to go on after a failure."""

    def __init__(self, route):
        # type: (dict[str, list[str]] | None) -> None
        """Guard what runs at import, and for each file the functions that `route` names. None guards all."""
        self._route = route
        self.statements = []  # type: list[Statement]

    def compile(self, path, real_path):
        # type: (str, str) -> Any
        """Return the guarded code of the file at `path`. Its statements are recorded under `real_path`."""
        with open(path, "rb") as file:
            source = file.read() + b"\n"
        tree = ast.parse(source, path)
        tree.body = self._block(tree.body, real_path, True)
        try:
            return compile(tree, path, "exec", dont_inherit=True)
        except SyntaxError:  # Python limits how deep blocks may nest.
            return compile(source, path, "exec", dont_inherit=True)

    def _block(self, nodes, path, is_guarded):
        # type: (list[Any], str, bool) -> list[Any]
        """Return a block with guards around its statements if it `is_guarded`, and likewise for the blocks
        inside.
        """
        block = []
        for node in nodes:
            statement = Statement(node, path) if is_guarded and _can_be_guarded(node) else None
            inside = is_guarded
            if isinstance(node, ast.FunctionDef):
                inside = self._route is None or node.name in self._route.get(path, ())
            handlers = list(getattr(node, "handlers", ()))
            for owner in [node] + handlers:
                for part in ("body", "orelse", "finalbody"):
                    inner = getattr(owner, part, None)
                    if isinstance(inner, list) and inner:
                        expects = (
                            part == "body" and owner is node and bool(handlers) and len(inner) <= SHORT_TRY
                        )
                        setattr(owner, part, self._block(inner, path, inside and not expects))
            block.append(self._guarded(node, statement) if statement else node)
        return block

    def _guarded(self, node, statement):
        # type: (Any, Statement) -> Any
        """Record a statement, and return it wrapped in its guard."""
        number = len(self.statements)
        self.statements.append(statement)
        bindings = [
            "    %s = %s.substitute(%d, '%s')" % (name, HOOK, number, name) for name in statement.binds
        ]
        text = GUARD.format(hook=HOOK, number=number, bindings="\n".join(bindings))
        if statement.gathers and statement.binds:
            refill = "    if {0}.needs_refill({1}, '{2}'): {2} = {0}.substitute({1}, '{2}')\n"
            text += "else:\n" + "".join(refill.format(HOOK, number, name) for name in statement.binds)
        guard = ast.parse(text).body[0]  # type: Any
        for added in ast.walk(guard):
            ast.copy_location(added, node)
        # On Python 2, line numbers must not fall within a function.
        for handling in (inner for part in guard.handlers + guard.orelse for inner in ast.walk(part)):
            if "lineno" in handling._attributes:  # The others, such as `Load`, are shared by all trees.
                handling.lineno = statement.last  # type: ignore[attr-defined]
        guard.body[0].body = [node]
        return guard


def _can_be_guarded(node):
    # type: (Any) -> bool
    """Whether a statement may stand inside a `try`, and can fail at all."""
    if isinstance(node, ast.Expr):  # A docstring must stay first.
        return type(node.value).__name__ not in ("Str", "Constant")
    if isinstance(node, ast.ImportFrom):
        return node.module != "__future__"
    return type(node).__name__ not in ("Global", "Nonlocal", "Pass", "Break", "Continue")


def lines_run(statements, started):
    # type: (list[Statement], set[Statement]) -> list[tuple[str, int]]
    """Return each file and line of the statements that have started.

    AutoGraph compiles what `map` is given anew, so such a function counts whole if a line names it.
    """
    named = {
        name.split(".")[-1] for statement in started if not statement.defines for name in statement.reads
    }
    found = {}  # type: dict[tuple[str, int], bool]
    whole = None
    # Outer statements come first, and inner ones overrule them.
    for statement in statements:
        if whole and statement.path == whole.path and whole.first <= statement.first <= whole.last:
            continue
        inside = (
            other
            for other in started
            if other.path == statement.path and statement.first < other.first <= statement.last
        )
        whole = statement if statement.defines and not any(inside) else None
        has_run = statement in started and (not whole or statement.defines in named)
        found.update({(statement.path, line): has_run for line in range(statement.first, statement.last + 1)})
    return sorted(place for place, has_run in found.items() if has_run)
