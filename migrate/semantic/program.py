"""The project's modules, parsed only when a question leads to them."""

import ast
import copy
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from migrate.model.findings import Note
from migrate.semantic import export_scan, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.imports import Imports
from migrate.semantic.tree import Index
from migrate.source import files, ignored
from migrate.source.text import Unreadable

_MANY = 4


class Program:
    """The text of the project's files, their import graph, and a cache of their trees."""

    def __init__(self, root: Path, listing: files.Listing) -> None:
        self.root, self._links = root, listing.links
        # What to search. A notebook's bytes are mostly outputs, so they are read again when needed.
        self.code: dict[Path, bytes] = {}
        self._raw: dict[Path, bytes] = {}
        # Files and folders that may hold anything.
        self.unopened: dict[Path, Note] = {}
        self.unreadable: dict[Path, Note] = {}
        for path in listing.files:
            try:
                raw = files.read(path)
            except Unreadable as error:
                self.unopened[path] = error.note
                continue
            self.code[path] = files.searchable(path, raw)
            if path.suffix != ".ipynb":
                self._raw[path] = raw
        self.imports = Imports(root, self.code, self._links)
        # Git ignores these, and the project imports them. They are followed, but never changed.
        self.borrowed = self._borrow(listing.ignored)
        self._modules: dict[Path, Index | None] = {}
        self._matches: dict[Path, dict[str, bool]] = {}
        self._bound: dict[Path, frozenset[str]] = {}

    def _borrow(self, skipped: list[Path]) -> frozenset[Path]:
        """Read the files that git ignores and the project imports, and return their paths."""
        own, candidates = [*self.code], {}
        for path in (file for file in ignored.modules_in(skipped) if file not in self.code):
            with suppress(Unreadable):
                candidates[path] = files.read(path)
        if not candidates:
            return frozenset()
        imports = Imports(self.root, self.code | candidates, self._links)
        found = frozenset(reachable(own, imports.imported_by)).intersection(candidates)
        for path in found:
            self._raw[path], self.code[path] = candidates[path], files.searchable(path, candidates[path])
        self.imports = Imports(self.root, self.code, self._links)
        return found

    def copy(self) -> "Program":
        """Return a program whose files can be updated by themselves. It shares the trees, and the imports."""
        twin = copy.copy(self)
        twin.code, twin._raw, twin._modules = dict(self.code), dict(self._raw), dict(self._modules)
        twin._matches, twin._bound = dict(self._matches), dict(self._bound)
        twin.unopened, twin.unreadable = dict(self.unopened), dict(self.unreadable)
        return twin

    def update(self, path: Path, raw: bytes | None) -> None:
        """Give a file new bytes, or remove it if `raw` is None. The other files are not parsed again."""
        if raw is not None and self._raw.get(path) == raw:
            return
        stays = raw is not None and path in self.code
        for known in (self._modules, self._matches, self._bound, self._raw, self.unreadable, self.unopened):
            known.pop(path, None)
        if raw is None:
            self.code.pop(path, None)
        else:
            self._raw[path], self.code[path] = raw, files.searchable(path, raw)
        if stays:
            self.imports.reread(path)
        else:
            self.imports = Imports(self.root, self.code, self._links)

    def forget(self) -> None:
        """Drop the cached trees, which take far more memory than their text."""
        self._modules.clear()
        self._matches.clear()
        self._bound.clear()
        self.unreadable.clear()

    def module(self, path: Path) -> Index | None:
        """Return the parsed and indexed file, or None if it cannot be read or parsed."""
        if path not in self._modules:
            try:
                raw = self._raw[path] if path in self._raw else files.read(path)
                self._modules[path] = Index(files.parse(path, raw))
            except Unreadable as error:
                self._modules[path] = None
                self.unreadable[path] = error.note
        return self._modules[path]

    def run_together(self, one: ast.AST, other: ast.AST) -> bool:
        """Whether some script loads the files of both nodes."""
        first, second = tree.source_of(one).path, tree.source_of(other).path
        return first == second or second in self.imports.related(first)

    def at(self, location: Path) -> Index | None:
        """Return the module or package at a location, which is a path without its suffix."""
        return self.module(path) if (path := self.imports.file_at(location)) else None

    def matching(self, pattern: str, paths: Iterable[Path]) -> list[Path]:
        """Return the paths whose text matches the regular expression, sorted."""
        found = []
        for path in paths:
            known = self._matches.setdefault(path, {})
            if pattern not in known:
                known[pattern] = bool(_search(pattern)(self.code[path]))
            if known[pattern]:
                found.append(path)
        return sorted(found, key=str)

    def bound_words(self, path: Path) -> frozenset[str]:
        """Return the names that a file may define, assign or import under an alias, and some more."""
        if path not in self._bound:
            self._bound[path] = frozenset(word.decode() for word in export_scan.bound_words(self.code[path]))
        return self._bound[path]

    def mentioning(self, word: str, near: ast.AST, is_pattern: bool = False) -> Iterator[Index]:
        """Yield the modules that contain the word, among those that can run in one program with `near`."""
        paths = self.imports.related(tree.source_of(near).path)
        pattern = rf"(?:{word})\b" if is_pattern else _whole_word(word)
        return filter(None, map(self.module, self.matching(pattern, paths)))

    def may_hide_callers(self, function: tree.Function) -> Iterator[Path]:
        """Yield the files that cannot be read and may call the function.

        A broken file in the same folder counts too, since it may have lost its import.
        """
        yield from self.unopened
        home, cls = tree.source_of(function).path, tree.scope_of(function)
        name = cls.name if function.name == "__init__" and isinstance(cls, ast.ClassDef) else function.name
        beside = set(self.imports.beside(home))
        # One that has a function of that name, and never names this module, calls its own.
        with_own = set(self.matching(rf"(?m)^(def|class)\s+{name}\b", beside))
        with_own.difference_update(self.matching(_whole_word(home.stem), with_own))
        near = self.imports.related(home) | (
            beside - with_own if tree.scope_of(function) is tree.source_of(function).tree else beside
        )
        yield from (path for path in self.matching(_whole_word(name), near) if not self.module(path))


def _whole_word(word: str) -> str:
    """Return a regular expression that matches the word, but not as part of a longer one.

    The literal text comes first, so that `re` can skip ahead to it.
    """
    text = re.escape(word)
    return rf"{text}\b" + ("" if word.startswith(".") else rf"(?<!\w{text})")


@lru_cache(maxsize=4096)
def _search(pattern: str) -> Callable[[bytes], object]:
    """Return a fast function that tests a file's bytes for the pattern."""
    # A word outside ASCII has other bytes in each encoding, so any file may hold it.
    if not pattern.isascii():
        return re.compile(b"").search
    if "(?i" in pattern or "(?m" in pattern or len(parts := _alternatives(pattern)) < _MANY:
        return re.compile(pattern.encode()).search
    # `re` skips ahead to a pattern's first letters, but tries alternatives at every byte.
    searches = [re.compile(part.encode()).search for part in parts]
    return lambda code: any(search(code) for search in searches)


def _alternatives(pattern: str) -> list[str]:
    """Split a regular expression at each `|` outside brackets."""
    parts, depth = [""], 0
    for token in re.findall(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]])*\]|.", pattern):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts
