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
# Turns each byte that is no part of a word into a space.
_ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))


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
        self._words: dict[Path, frozenset[bytes]] = {}
        self._mentions: dict[tuple[str, frozenset[Path]], list[Path]] = {}
        self._words_by_file: dict[frozenset[Path], list[tuple[Path, frozenset[bytes]]]] = {}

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
        twin._words, twin._mentions, twin._words_by_file = dict(self._words), {}, {}
        twin.unopened, twin.unreadable = dict(self.unopened), dict(self.unreadable)
        return twin

    def update(self, path: Path, raw: bytes | None) -> None:
        """Give a file new bytes, or remove it if `raw` is None. The other files are not parsed again."""
        if raw is not None and self._raw.get(path) == raw:
            return
        stays = raw is not None and path in self.code
        searched = self._matches, self._bound, self._words
        for known in (self._modules, *searched, self._raw, self.unreadable, self.unopened):
            known.pop(path, None)
        self._mentions, self._words_by_file = {}, {}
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
        self._words, self._mentions, self._words_by_file = {}, {}, {}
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
        first, second = tree.source_of(one), tree.source_of(other)
        return first is second or second.path in self.imports.related(first.path)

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
        paths = self.files_near(near)
        found = self._matching_near(rf"(?:{word})\b", paths) if is_pattern else self._with_word(word, paths)
        return filter(None, map(self.module, found))

    def files_near(self, node: ast.AST) -> frozenset[Path]:
        """Return the files that can run in one program with the node."""
        return self.imports.related(tree.source_of(node).path)

    def _matching_near(self, pattern: str, paths: frozenset[Path]) -> list[Path]:
        """Return what `matching` does, and remember it for the whole set of paths."""
        if (pattern, paths) not in self._mentions:
            self._mentions[pattern, paths] = self.matching(pattern, paths)
        return self._mentions[pattern, paths]

    def _with_word(self, text: str, paths: frozenset[Path]) -> list[Path]:
        """Return the paths that hold the text, which is a word, or ends in one as `def f` and `.f` do."""
        if (pattern := _whole_word(text), paths) not in self._mentions:
            self._mentions[pattern, paths] = self._search_words(text, paths)
        return self._mentions[pattern, paths]

    def _search_words(self, text: str, paths: frozenset[Path]) -> list[Path]:
        if not text.isascii():
            return self.matching(_whole_word(text), paths)
        if paths not in self._words_by_file:
            for path in paths.difference(self._words):
                self._words[path] = frozenset(self.code[path].translate(_ONLY_WORDS).split())
            self._words_by_file[paths] = [(path, self._words[path]) for path in sorted(paths, key=str)]
        encoded = text.encode()
        last = encoded.translate(_ONLY_WORDS).rpartition(b" ")[2]
        found = [path for path, words in self._words_by_file[paths] if last in words or not last]
        return found if last == encoded else self.matching(_whole_word(text), found)

    def may_hide_callers(self, function: tree.Function) -> Iterator[Path]:
        """Yield the files that cannot be read and may call the function.

        A broken file in the same folder counts too, since it may have lost its import.
        """
        yield from self.unopened
        home, cls = tree.source_of(function).path, tree.scope_of(function)
        name = cls.name if function.name == "__init__" and isinstance(cls, ast.ClassDef) else function.name
        near = self._with_word(name, self.imports.related(home))
        yield from (path for path in near if not self.module(path))
        beside = self.imports.beside(home)
        # One that has a function of that name, and never names this module, calls its own.
        others = set(self._with_word(name, beside))
        if tree.scope_of(function) is tree.source_of(function).tree:
            with_own = self._matching_near(rf"(?m)^(def|class)\s+{name}\b", frozenset(others))
            others -= set(with_own).difference(self._with_word(home.stem, beside))
        yield from (path for path in sorted(others.difference(near)) if not self.module(path))


@lru_cache(maxsize=4096)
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
