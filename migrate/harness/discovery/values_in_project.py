"""Collects the values that a project gives to a name: in calls, flags, constants and settings files."""

import ast
import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from migrate.harness.sides.outline import Outline, Scope, name_of, named_arguments

SETTINGS = (".cfg", ".conf", ".ini", ".json", ".yaml", ".yml")
LARGEST_SETTINGS = 20_000
LONGEST = 120
MOST_ALTERNATIVES = 3
_SETTING = re.compile(r"""(?m)^\s*["']?(\w+)["']?\s*[:=]\s*([^#\n]*?),?\s*$""")


def text_of(node: ast.expr | None) -> str | None:
    """Return the text of a short literal that is not empty, and None for any other expression."""
    try:
        value = ast.literal_eval(node) if node else None
    except (ValueError, TypeError, SyntaxError):
        return None
    text = ascii(value)
    return text if len(text) <= LONGEST and text not in ("None", "''", "[]", "{}", "()") else None


class ProjectValues:
    """The expressions that the code near an entry binds to each name."""

    def __init__(self, outline: Outline, path: Path, calls: Sequence[Scope]) -> None:
        """`calls` are the functions whose parameters are to be filled."""
        self._given: dict[str, list[ast.expr]] = defaultdict(list)
        self._calls: dict[str, list[tuple[ast.Call, Path]]] = defaultdict(list)
        # The tables in which each name is looked up.
        self._tables: dict[str, list[str]] = defaultdict(list)
        for callee in calls:
            for call, caller in outline.calls_of(callee):
                self._add_call(call, callee, caller)
        for scope in (scope for nearby in outline.near(path) for scope in outline.scopes(nearby)):
            self._add(pair for node in scope.nodes for pair in _bindings(node))
            self._add((name, default) for name, default in scope.parameters.items() if default)
            for key, table in filter(None, map(_lookup, scope.nodes)):
                self._tables[name_of(key) or ""].append(name_of(table) or "")
            self._add(pair for node in (scope.owner.body if scope.owner else ()) for pair in _bindings(node))
        self._add(_settings(path, outline.root))

    def _add_call(self, call: ast.Call, callee: Scope, caller: Scope) -> None:
        """Record the arguments of one call of an entry's function, and the calls that compute them."""
        pairs = named_arguments(call, callee)
        self._add(iter(pairs))
        bound = [pair for node in caller.nodes if isinstance(node, ast.Assign) for pair in _bindings(node)]
        for name, value in pairs:
            values = [value, *(assigned for other, assigned in bound if other == name_of(value))]
            self._calls[name] += [(given, caller.path) for given in values if isinstance(given, ast.Call)]

    def calls_for(self, name: str) -> list[tuple[ast.Call, Path]]:
        """Return the first few calls whose results a parameter is given, each with its file."""
        return self._calls.get(name, [])[:3]

    def keys_for(self, name: str) -> list[str]:
        """Return the first few keys of the dictionaries in which a name is looked up."""
        tables = [
            value for table in self._tables.get(name, ()) for value in self._given.get(table.lower(), ())
        ]
        keys = (text_of(key) for table in tables if isinstance(table, ast.Dict) for key in table.keys)
        return list(dict.fromkeys(filter(None, keys)))[:MOST_ALTERNATIVES]

    def _add(self, pairs: Iterator[tuple[str, ast.expr]]) -> None:
        """Record pairs of a name and an expression that it is given."""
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
        """Return the first few literals that a name is given, directly or through `depth` other names."""
        found: list[str] = []
        for value in self._given.get(name.lower(), [])[:12]:
            other = name_of(value) or ""
            follows = depth and other and other.lower() != name.lower()
            found += self.of(other, depth - 1) if follows else filter(None, [text_of(value)])
        return list(dict.fromkeys(found))[:3]


def alternatives(outline: Outline, path: Path, text: str) -> list[str]:
    """Return the other keys of the dictionaries that have this key, as a table of datasets or of networks
    does.
    """
    word = text.strip("'")
    if not word.isidentifier() or word == text:
        return []
    nodes = (
        node
        for nearby in outline.near(path, word)
        for scope in outline.scopes(nearby)
        for node in scope.nodes
    )
    tables = ([text_of(key) or "" for key in node.keys] for node in nodes if isinstance(node, ast.Dict))
    keys = [key for table in tables if text in table for key in table if key != text]
    return list(dict.fromkeys(filter(None, keys)))[:MOST_ALTERNATIVES]


def _lookup(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """Return the key and the table of `table[key]` or `key in table`, and None for any other node."""
    match node:
        case ast.Subscript(value=table, slice=key, ctx=ast.Load()):
            return key, table
        case ast.Compare(left=key, ops=[ast.In() | ast.NotIn()], comparators=[table]):
            return key, table
    return None


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """Yield each name that an assignment, a keyword, a dictionary or a flag's definition binds, with its
    value.
    """
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            yield from zip((name_of(target) or "" for target in names), values, strict=False)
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
                longest = max([name, *(str(getattr(argument, "value", "")) for argument in rest)], key=len)
                for keyword in keywords:
                    options = (
                        getattr(keyword.value, "elts", []) if keyword.arg == "choices" else [keyword.value]
                    )
                    for value in options if keyword.arg in ("default", "choices") else ():
                        yield longest.lstrip("-").replace("-", "_"), value


def _settings(path: Path, root: Path) -> Iterator[tuple[str, ast.expr]]:
    """Yield each name and value in the small settings files between a file's folder and the root."""
    folders = [folder for folder in path.parents if folder.is_relative_to(root)]
    for file in (
        found for folder in folders for pattern in ("*", "conf*/*") for found in sorted(folder.glob(pattern))
    ):
        if file.suffix in SETTINGS and file.is_file() and file.stat().st_size <= LARGEST_SETTINGS:
            for name, text in _SETTING.findall(file.read_text("utf-8", "replace")):
                with contextlib.suppress(SyntaxError, ValueError):
                    yield (
                        name,
                        ast.parse(text.replace("true", "True").replace("false", "False"), mode="eval").body,
                    )
