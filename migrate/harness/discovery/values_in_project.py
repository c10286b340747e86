"""The values that a project gives to a name: at calls, in flags, in constants and in settings files."""

import ast
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from migrate.harness.sides.outline import Outline, Scope, name_of

SETTINGS = (".cfg", ".conf", ".ini", ".json", ".yaml", ".yml")
LARGEST_SETTINGS = 20_000
LONGEST = 120
MOST_RIVALS = 3
_SETTING = re.compile(r"""(?m)^\s*["']?(\w+)["']?\s*[:=]\s*([^#\n]*?),?\s*$""")


def text_of(node: ast.expr | None) -> str | None:
    """None unless it is a short literal that holds something."""
    try:
        value = ast.literal_eval(node) if node else None
    except (ValueError, TypeError, SyntaxError):
        return None
    text = ascii(value)
    return text if len(text) <= LONGEST and text not in ("None", "''", "[]", "{}", "()") else None


class Literals:
    def __init__(self, outline: Outline, path: Path, calls: Sequence[Scope]) -> None:
        """`calls` are the functions whose parameters are to be filled."""
        self._given: dict[str, list[ast.expr]] = defaultdict(list)
        self._calls: dict[str, list[tuple[ast.Call, Path]]] = defaultdict(list)
        # The tables in which each name is looked up.
        self._tables: dict[str, list[str]] = defaultdict(list)
        for callee in calls:
            for caller in outline.callers(callee):
                for node in caller.nodes:
                    if isinstance(node, ast.Call) and name_of(node.func) == callee.called_as:
                        self._add_call(node, callee, caller)
        for scope in (scope for each in outline.near(path) for scope in outline.scopes(each)):
            self._add(pair for node in scope.nodes for pair in _bindings(node))
            self._add((name, default) for name, default in scope.parameters.items() if default)
            for key, table in filter(None, map(_lookup, scope.nodes)):
                self._tables[name_of(key) or ""].append(name_of(table) or "")
            self._add(pair for node in (scope.owner.body if scope.owner else ()) for pair in _bindings(node))
        self._add(_settings(path, outline.root))

    def _add_call(self, call: ast.Call, callee: Scope, caller: Scope) -> None:
        pairs = [
            *zip(callee.parameters, call.args, strict=False),
            *((e.arg or "", e.value) for e in call.keywords),
        ]
        self._add(iter(pairs))
        bound = [pair for node in caller.nodes if isinstance(node, ast.Assign) for pair in _bindings(node)]
        for name, value in pairs:
            values = [value, *(each for other, each in bound if other == name_of(value))]
            self._calls[name] += [(each, caller.path) for each in values if isinstance(each, ast.Call)]

    def calls_for(self, name: str) -> list[tuple[ast.Call, Path]]:
        """The calls whose results a parameter is given, each with its file."""
        return self._calls.get(name, [])[:3]

    def keys_for(self, name: str) -> list[str]:
        tables = [
            value for table in self._tables.get(name, ()) for value in self._given.get(table.lower(), ())
        ]
        keys = (text_of(key) for each in tables if isinstance(each, ast.Dict) for key in each.keys)
        return list(dict.fromkeys(filter(None, keys)))[:MOST_RIVALS]

    def _add(self, pairs: Iterator[tuple[str, ast.expr]]) -> None:
        for name, value in pairs:
            self._given[name.lower()].append(value)

    def constant(self, name: str) -> ast.expr | None:
        """Return the table, or the literal under a name in capitals, that the project binds to a name."""
        values = self._given.get(name.lower(), [])
        tables = (value for value in values if isinstance(value, ast.Dict | ast.List | ast.Tuple | ast.Set))
        return next(tables, None) or next(
            (value for value in values if name.isupper() and text_of(value)), None
        )

    def of(self, name: str, depth: int = 2) -> list[str]:
        found: list[str] = []
        for value in self._given.get(name.lower(), [])[:12]:
            other = name_of(value) or ""
            follows = depth and other and other.lower() != name.lower()
            found += self.of(other, depth - 1) if follows else filter(None, [text_of(value)])
        return list(dict.fromkeys(found))[:3]


def rivals(outline: Outline, path: Path, text: str) -> list[str]:
    """The other keys of the tables that have this one, as a table of datasets or of networks does."""
    word = text.strip("'")
    if not word.isidentifier() or word == text:
        return []
    nodes = (
        node for each in outline.near(path, word) for scope in outline.scopes(each) for node in scope.nodes
    )
    tables = ([text_of(key) or "" for key in node.keys] for node in nodes if isinstance(node, ast.Dict))
    keys = [key for table in tables if text in table for key in table if key != text]
    return list(dict.fromkeys(filter(None, keys)))[:MOST_RIVALS]


def _lookup(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    match node:
        case ast.Subscript(value=table, slice=key, ctx=ast.Load()):
            return key, table
        case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[table]):
            return key, table
    return None


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            yield from zip((name_of(each) or "" for each in names), values, strict=False)
        case ast.Assign(targets=[target], value=value):
            yield name_of(target) or "", value
        case ast.keyword(arg=str(name), value=value):
            yield name, value
        case ast.Dict(keys=keys, values=values):
            yield from (
                (str(key.value), value)
                for key, value in zip(keys, values, strict=True)
                if isinstance(key, ast.Constant)
            )
        case ast.Call(func=callee, args=[ast.Constant(value=str(name)), *rest], keywords=keywords):
            if (name_of(callee) or "").startswith("DEFINE_"):
                yield from ((name, value) for value in rest[:1])
            elif name_of(callee) == "add_argument":
                longest = max([name, *(str(getattr(each, "value", "")) for each in rest)], key=len)
                for each in keywords:
                    options = getattr(each.value, "elts", []) if each.arg == "choices" else [each.value]
                    for value in options if each.arg in ("default", "choices") else ():
                        yield longest.lstrip("-").replace("-", "_"), value


def _settings(path: Path, root: Path) -> Iterator[tuple[str, ast.expr]]:
    folders = [each for each in path.parents if each.is_relative_to(root)]
    for file in (
        each for folder in folders for pattern in ("*", "conf*/*") for each in sorted(folder.glob(pattern))
    ):
        if file.suffix in SETTINGS and file.is_file() and file.stat().st_size <= LARGEST_SETTINGS:
            for name, text in _SETTING.findall(file.read_text("utf-8", "replace")):
                with contextlib.suppress(SyntaxError, ValueError):
                    yield (
                        name,
                        ast.parse(text.replace("true", "True").replace("false", "False"), mode="eval").body,
                    )
