"""Compiles the project's code so that a statement which fails can be passed over."""

from __future__ import absolute_import

import ast
import hashlib
import os
import re

MYPY = False
if MYPY:
    from typing import Any, Iterator

# The builtin through which the compiled code reaches the run's `Leniency`.
HOOK = "_tfdata_migrate"
GUARD = """
try:
    if {hook}.starts({number}):
        pass
except BaseException:
    if not {hook}.forgives({number}):
        raise
{bindings}
"""
GROWING = ("append", "extend", "add", "update", "insert")
WORDS = ("id", "attr", "arg", "name", "asname", "module", "value", "n", "s")
# A short `try` is about the error that it expects, so that must reach it.
SHORT_TRY = 3


class Statement(object):
    def __init__(self, node, path):
        # type: (Any, str) -> None
        self.path = path
        self.first = node.lineno  # type: int
        self.is_definition = isinstance(node, (ast.FunctionDef, ast.ClassDef))
        parts = list(ast.walk(node))
        self.last = max(getattr(each, "lineno", 0) for each in parts)  # type: int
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
        callees = [each.func for each in parts if isinstance(each, ast.Call) and not self.is_definition]
        self.calls = {getattr(each, "id", None) or getattr(each, "attr", None) for each in callees}
        self.since = 0.0


def _words(node, parts):
    # type: (Any, list[Any]) -> str
    """Unlike a dump of the tree, this is the same in every version of Python."""
    values = [value for each in parts for name, value in ast.iter_fields(each) if name in WORDS]
    words = [repr(each).lstrip("ub").strip("'") for each in values if not isinstance(each, (ast.AST, list))]
    signs = [type(each).__name__ for each in parts if isinstance(each, (ast.operator, ast.cmpop))]
    return " ".join([type(node).__name__] + sorted(each for each in words + signs if each != "None"))


def _spelled(node):
    # type: (Any) -> str | None
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self":
        return "self." + node.attr
    return node.id if isinstance(node, ast.Name) else None


def _bound(node):
    # type: (Any) -> Iterator[str]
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


class Compiler(object):
    def __init__(self, route):
        # type: (dict[str, list[str]] | None) -> None
        """Guards what runs at import, and for each file the functions that `route` names, or else all."""
        self._route = route
        self.statements = []  # type: list[Statement]

    def compile(self, path, real_path):
        # type: (str, str) -> Any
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
        number = len(self.statements)
        self.statements.append(statement)
        bindings = ["    %s = %s.value(%d, '%s')" % (name, HOOK, number, name) for name in statement.binds]
        text = GUARD.format(hook=HOOK, number=number, bindings="\n".join(bindings))
        if statement.gathers and statement.binds:
            refill = "    if {0}.is_empty({1}, '{2}'): {2} = {0}.value({1}, '{2}')\n"
            text += "else:\n" + "".join(refill.format(HOOK, number, name) for name in statement.binds)
        guard = ast.parse(text).body[0]  # type: Any
        for each in ast.walk(guard):
            ast.copy_location(each, node)
        # On Python 2, line numbers must not fall within a function.
        for each in (each for part in guard.handlers + guard.orelse for each in ast.walk(part)):
            if "lineno" in each._attributes:  # The others, such as `Load`, are shared by all trees.
                each.lineno = statement.last  # type: ignore[attr-defined]
        guard.body[0].body = [node]
        return guard


def _can_be_guarded(node):
    # type: (Any) -> bool
    if isinstance(node, ast.Expr):  # A docstring must stay first.
        return type(node.value).__name__ not in ("Str", "Constant")
    if isinstance(node, ast.ImportFrom):
        return node.module != "__future__"
    return type(node).__name__ not in ("Global", "Nonlocal", "Pass", "Break", "Continue")


def lines_run(statements, started):
    # type: (list[Statement], set[Statement]) -> list[tuple[str, int]]
    """AutoGraph compiles what `map` is given anew, so such a function counts whole if a line names it."""
    named = {name.split(".")[-1] for each in started if not each.defines for name in each.reads}
    found = {}  # type: dict[tuple[str, int], bool]
    whole = None
    # Outer statements come first, and inner ones overrule them.
    for each in statements:
        if whole and each.path == whole.path and whole.first <= each.first <= whole.last:
            continue
        inside = (
            other for other in started if other.path == each.path and each.first < other.first <= each.last
        )
        whole = each if each.defines and not any(inside) else None
        has_run = each in started and (not whole or each.defines in named)
        found.update({(each.path, line): has_run for line in range(each.first, each.last + 1)})
    return sorted(place for place, has_run in found.items() if has_run)
