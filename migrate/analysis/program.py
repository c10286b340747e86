"""The project's modules, parsed only when a question leads to them, and how they import each other."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from migrate.analysis import tree
from migrate.analysis.tree import Index
from migrate.model.findings import Note
from migrate.source import files
from migrate.source.text import Unreadable

# Never the project's own, even if it has a folder or script of that name.
_LIBRARIES = {"tensorflow", "tf_slim", "numpy", "os", "sys"}


class Program:
    def __init__(self, root: Path, contents: Mapping[Path, bytes]) -> None:
        self.root = root
        self.contents = dict(contents)
        self._code = {path: files.searchable(path, raw) for path, raw in contents.items()}
        self.unreadable: dict[Path, Note] = {}
        self._modules: dict[Path, Index | None] = {}
        self._link()

    def update(self, path: Path, raw: bytes | None) -> None:
        """Gives a file new bytes, or removes it. The other files are not parsed again."""
        if self.contents.get(path) == raw:
            return
        self._modules.pop(path, None)
        self.unreadable.pop(path, None)
        if raw is None:
            del self.contents[path], self._code[path]
        else:
            self.contents[path], self._code[path] = raw, files.searchable(path, raw)
        vars(self).pop("_importers", None)
        self._link()

    def _link(self) -> None:
        contents = self.contents
        self._mentions: dict[str, list[Path]] = {}
        self._imported: dict[Path, set[Path]] = {}
        self._related: dict[Path, set[Path]] = {}
        self._folders = {folder for path in contents for folder in path.parents}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in contents:
            if path.suffix == ".py":
                self._by_stem[_location(path).name].append(_location(path))

    def module(self, path: Path) -> Index | None:
        if path not in self._modules:
            try:
                self._modules[path] = Index(files.parse(path, self.contents[path]))
            except Unreadable as error:
                self._modules[path] = None
                self.unreadable[path] = error.note
        return self._modules[path]

    def paths_matching(self, pattern: str) -> list[Path]:
        if pattern not in self._mentions:
            search = re.compile(pattern.encode()).search
            self._mentions[pattern] = [path for path, code in self._code.items() if search(code)]
        return self._mentions[pattern]

    def mentioning(self, word: str, near: ast.AST | None = None, is_pattern: bool = False) -> Iterator[Index]:
        """The modules that hold the word; with `near`, those that can run in one program with that node."""
        paths = sorted(self.related(tree.source_of(near).path)) if near else self._code
        # A word outside ASCII has other bytes in each encoding, so any file may hold it.
        search = re.compile(
            rf"(?:{word if is_pattern else re.escape(word)})\b".encode() * word.isascii()
        ).search
        return filter(None, (self.module(path) for path in paths if search(self._code[path])))

    def mentioning_in(self, pattern: str, paths: set[Path]) -> bool:
        return not paths.isdisjoint(self.paths_matching(pattern))

    def at(self, location: Path) -> Index | None:
        """The module or package at a location, which is a path without its suffix."""
        return self.module(path) if (path := self._file(location)) else None

    def _file(self, location: Path) -> Path | None:
        candidates = (location / "__init__.py", location.parent / f"{location.name}.py")
        return next((path for path in candidates if path in self.contents), None)

    def exists(self, location: Path) -> bool:
        return location in self._folders or bool(self._file(location))

    def locate(self, importer: Path, name: str, level: int = 0) -> list[Path]:
        """Where an import may lead. Old projects rely on the script's folder and on edits of `sys.path`."""
        parts = name.split(".") if name else []
        if level:
            location = importer.parents[min(level, len(importer.parents)) - 1].joinpath(*parts)
            return [location] * self.exists(location)
        if parts[:2] == ["tensorflow", "models"]:  # Tutorials copied out of TensorFlow's own tree.
            return [importer.parent]
        if parts[0] in _LIBRARIES:
            return []
        folders = [f for f in importer.parents if f.is_relative_to(self.root)] + [self.root.parent]
        nearby = [folder.joinpath(*parts) for folder in folders]
        found = [each for each in nearby if self._file(each) not in (None, importer)]
        found = found or [each for each in nearby if each in self._folders]
        elsewhere = [each for each in self._by_stem[parts[-1]] if each.parts[-len(parts) :] == tuple(parts)]
        if not found and not elsewhere and len(parts) > 1:  # The root folder may be the package, renamed.
            return [each for each in [self.root.joinpath(*parts[1:])] if self.exists(each)]
        return found[:1] or [each for each in elsewhere if self._file(each) != importer]

    def imported_by(self, path: Path) -> set[Path]:
        if path not in self._imported:
            self._imported[path] = {file for at in self._imports(path) if (file := self._file(at))}
        return self._imported[path]

    def _imports(self, path: Path) -> Iterator[Path]:
        """Read from the bytes: parsing every module just for its imports would cost more than the rest."""
        lines = re.findall(rb"(?m)^.*\bimport\b(?:[^(\n]*\([^)]*\)|(?:\\\r?\n|.)*)", self._code[path])
        text = b"\n".join(lines).decode("latin-1")
        for dots, package, names in _IMPORT.findall(text):
            listed = re.findall(r"([\w.]+)(?:\s+as\s+\w+)?", re.sub(r"#.*", "", names))
            if dots or package:
                for location in self.locate(path, package, len(dots)):
                    yield from (location, location.parent, *(location / name for name in listed))
            else:
                for name in listed:
                    yield from (at for each in self.locate(path, name) for at in (each, each.parent))

    def importers_of(self, path: Path) -> list[Path]:
        return self._importers.get(path, [])

    @cached_property
    def _importers(self) -> dict[Path, list[Path]]:
        found = defaultdict(list)
        for path in self.contents:
            for each in self.imported_by(path):
                found[each].append(path)
        return found

    def loaded_by(self, script: Path) -> set[Path]:
        return _closure({script}, self.imported_by)

    def related(self, path: Path) -> set[Path]:
        """The files that some script loads together with this one."""
        if path not in self._related:
            self._related[path] = _closure(_closure({path}, self.importers_of), self.imported_by)
        return self._related[path]


_IMPORT = re.compile(
    r"(?:\bfrom[ \t]+(\.*)[ \t]*([\w.]*)[ \t]+)?\bimport[ \t]*(\([^)]*\)|[ \t*](?:\\\r?\n|[\w., \t*])*)"
)


def _location(path: Path) -> Path:
    return path.parent if path.name == "__init__.py" else path.with_suffix("")


def _closure(paths: set[Path], step: Callable[[Path], list[Path] | set[Path]]) -> set[Path]:
    found, pending = set(paths), list(paths)
    while pending:
        fresh = set(step(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found
