"""How the project's files import each other. Read from their bytes, since parsing all of them is slow."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from migrate.semantic import export_scan
from migrate.semantic.graphs import reachable

# A module or package, as the parts of its path without the suffix. `Path` is too slow for so many.
Parts = tuple[str, ...]
# The name, its leading dots, and what is taken from it.
Import = tuple[str, int, tuple[str, ...]]

# Never the project's own, even if it has a folder or script of that name.
_LIBRARIES = {"tensorflow", "tf_slim", "numpy", "os", "sys"}
_IMPORT = re.compile(
    r"import\b(?<!\wimport)[ \t]*+(?P<names>\((?:[^()#]++|#.*+)*+\)|(?:\\\r?\n|[\w., \t*])*+)"
    r"""|import(?:_module|__)\(\s*+["'](?P<named>\w[\w.]*+)["']"""
)
# A call that imports by a name which is not all spelled out, with the name's known start.
_COMPUTED_IMPORT = re.compile(
    rb"""import(?:_module|__)\(\s*+(?:f?["'](?P<prefix>[\w.]*+)(?:[%{]|["']\s*+\+)|(?!f?["'])\w)"""
)
_FROM = re.compile(r"from\b(?<!\wfrom)[ \t]*+(\.*+)[ \t]*+([\w.]*+)(?:[ \t]|\\\r?\n)*+\Z")
_LONGEST_FROM = 300


class Imports:
    """The import graph of the project's files."""

    def __init__(self, root: Path, code: Mapping[Path, bytes], links: Mapping[Path, Path]) -> None:
        self._root, self._code = root.parts, code
        self._links = {_location(link): _location(target) for link, target in links.items()}
        modules = sorted(
            (path for path in code if path.suffix == ".py"), key=lambda path: path.stem == "__init__"
        )
        self._files = {_location(path): path for path in modules}
        self._by_folder: dict[Parts, list[Path]] = defaultdict(list)
        for path in code:
            self._by_folder[path.parts[:-1]].append(path)
        self._folders = {folder[:n] for folder in self._by_folder for n in range(len(folder) + 1)}
        self._by_stem: dict[str, list[Parts]] = defaultdict(list)
        for location in sorted({*self._files, *self._links}):
            self._by_stem[location[-1]].append(location)
        self._imported: dict[Path, frozenset[Path]] = {}
        self._related: dict[Path, frozenset[Path]] = {}
        self._distinct: dict[frozenset[Path], frozenset[Path]] = {}
        self._beside: dict[Parts, frozenset[Path]] = {}
        self._located: dict[tuple[Path, str, int], list[Path]] = {}
        self._far: dict[tuple[Path, Parts], list[Parts]] = {}
        self._names: dict[Path, frozenset[str] | None] = {}

    def reread(self, path: Path) -> None:
        """Drop what is cached about a file whose code has changed. Most edits leave the graph as it was."""
        stale = {path}
        self._located.clear()
        if path in self._names:  # Which imports lead here depends on the names that it has.
            stale.update(importer for importer, _ in self._far)
            self._names.clear()
        self._far = {key: found for key, found in self._far.items() if key[0] not in stale}
        old = {importer: self._imported.pop(importer, None) for importer in stale}
        if any(found != self.imported_by(importer) for importer, found in old.items()):
            self._related.clear()
            self._distinct.clear()
            vars(self).pop("_importers", None)

    def file_at(self, location: Path) -> Path | None:
        """Return the file of the module or package at a location, which is a path without its suffix."""
        return self._files.get(self._real(location.parts))

    def exists(self, location: Path) -> bool:
        """Whether the project has a module or a folder at the location."""
        return self._exists(self._real(location.parts))

    def beside(self, path: Path) -> frozenset[Path]:
        """Return the files in the same folder as the path, itself included."""
        if (folder := path.parts[:-1]) not in self._beside:
            self._beside[folder] = frozenset(self._by_folder[folder])
        return self._beside[folder]

    def locate(self, importer: Path, name: str, level: int = 0) -> list[Path]:
        """Return the locations that an import may lead to.

        Old projects rely on the script's folder and on edits of `sys.path`.
        """
        key = importer, name, level
        if key not in self._located:
            self._located[key] = [Path(*location) for location in self._locate(*key)]
        return [*self._located[key]]

    def _exists(self, location: Parts) -> bool:
        return location in self._folders or location in self._files

    def _real(self, location: Parts) -> Parts:
        """Return the location with the symbolic links in it resolved."""
        if not self._links:
            return location
        found = location[: len(self._root)]
        for part in location[len(self._root) :]:
            found = self._links.get((*found, part), (*found, part))
        return found

    def _locate(self, importer: Path, name: str, level: int) -> list[Parts]:
        """Return the locations that an import may lead to. `level` counts its leading dots."""
        parts, folder = tuple(name.split(".")) if name else (), importer.parts[:-1]
        if level:
            location = self._real(folder[: max(len(folder) + 1 - level, 1)] + parts)
            return [location] if self._exists(location) else []
        if parts[:2] == ("tensorflow", "models"):  # Tutorials copied out of TensorFlow's own tree.
            return [folder]
        if not parts or parts[0] in _LIBRARIES:
            return []
        return self._beside_or_above(importer, parts) or self._elsewhere(importer, parts)

    def _beside_or_above(self, importer: Path, parts: Parts) -> list[Parts]:
        """Return the nearest module of that name at or above the importer, else the nearest folder."""
        folder = importer.parts[:-1]
        nearby = [self._real(folder[:n] + parts) for n in range(len(folder), len(self._root) - 2, -1)]
        modules = [location for location in nearby if self._files.get(location, importer) != importer]
        return (modules or [location for location in nearby if location in self._folders])[:1]

    def _elsewhere(self, importer: Path, parts: Parts) -> list[Parts]:
        """Return every location in the project that a changed `sys.path` could lead the import to."""
        if parts[0] in sys.stdlib_module_names and b"sys.path" not in self._code[importer]:
            return []
        elsewhere = [
            location for location in self._by_stem.get(parts[-1], ()) if location[-len(parts) :] == parts
        ]
        if not elsewhere and len(parts) > 1:  # The root folder may be the package, renamed.
            return [location for location in [self._real(self._root + parts[1:])] if self._exists(location)]
        real = dict.fromkeys(map(self._real, _without_twins(importer.parts[:-1], elsewhere)))
        found = [
            location for location in real if self._exists(location) and self._files.get(location) != importer
        ]
        if found and (importer, parts) not in self._far:
            self._far[importer, parts] = found  # For a circle of star imports.
            self._far[importer, parts] = self._fitting(importer, ".".join(parts), found)
        return self._far.get((importer, parts), [])

    def _fitting(self, importer: Path, name: str, locations: list[Parts]) -> list[Parts]:
        """Keep the locations that define what the importer takes from the module.

        A module of the same name that lacks those names belongs to another program.
        """
        text = self._code[importer].decode(errors="replace")
        ways = [
            taken
            for imported, level, taken in _imports(self._code[importer])
            if (imported, level) == (name, 0)
        ]
        wanted = {word for taken in ways for word in taken}
        attributes = export_scan.attributes_of(name, text) if () in ways else set()
        if attributes is None or re.search(r"import_module|__import__", text):
            return locations
        if not (wanted := wanted | attributes):  # It is imported for its effects, or only in a comment.
            return locations if export_scan.is_imported(name, text) else []
        if "*" in wanted:
            words = set(re.findall(r"\w+", text))
            return [location for location in locations if self._has(location, words) != set()]
        # An old script may ask for a name that has gone since, and still be a caller.
        has = {location: self._has(location, wanted) for location in locations}
        return [location for location, found in has.items() if found is None or 2 * len(found) >= len(wanted)]

    def _has(self, location: Parts, wanted: set[str]) -> set[str] | None:
        """Return the wanted names that the module or package has, or None if it may have any name."""
        names = self._names_in(self._files[location]) if location in self._files else frozenset()
        if names is None:
            return None
        return {name for name in wanted if name in names or self._exists(self._real((*location, name)))}

    def _names_in(self, path: Path) -> frozenset[str] | None:
        """Return the names that a module binds, or None if it may have any name."""
        if path not in self._names:
            self._names[path], text = None, self._code[path].decode(errors="replace")
            names = export_scan.defined_names(text) | set(re.findall(r"\bas\s+(\w+)", text))
            for name, level, taken in _imports(self._code[path]):
                names.update(taken or name.split(".")[:1])
                starred = map(self._files.get, self._locate(path, name, level)) if "*" in taken else ()
                inherited = [self._names_in(file) for file in starred if file]
                if None in inherited:
                    return None
                names.update(*filter(None, inherited))
            self._names[path] = None if export_scan.MAKES_NAMES.search(text) else frozenset(names)
        return self._names[path]

    def imported_by(self, path: Path) -> frozenset[Path]:
        """Return the project's files that the file imports directly."""
        if path not in self._imported:
            found = [
                location
                for name, level, taken in _imports(self._code[path])
                for at in self._locate(path, name, level)
                for location in (at, at[:-1], *(self._real((*at, word)) for word in taken))
            ]
            found += self._imported_by_computed_name(path)
            self._imported[path] = frozenset(filter(None, map(self._files.get, found)))
        return self._imported[path]

    def _imported_by_computed_name(self, path: Path) -> Iterator[Parts]:
        """Yield the modules, but not the scripts, that `import_module("models." + name)` may load."""
        for match in _COMPUTED_IMPORT.finditer(self._code[path]):
            package, _, start = (match["prefix"] or b"").decode().lstrip(".").rpartition(".")
            for folder in self._locate(path, package, 0) if package else [path.parts[:-1]]:
                for file in self._by_folder.get(folder, ()):
                    if (
                        file.suffix == ".py"
                        and file.stem.startswith(start)
                        and b"__main__" not in self._code[file]
                    ):
                        yield _location(file)

    def importers_of(self, path: Path) -> list[Path]:
        """Return the project's files that import the file directly."""
        return self._importers.get(path, [])

    @cached_property
    def _importers(self) -> dict[Path, list[Path]]:
        """Return, for each file, the files that import it directly."""
        found = defaultdict(list)
        for path in self._code:
            for imported in self.imported_by(path):
                found[imported].append(path)
        return found

    def loaded_by(self, script: Path) -> frozenset[Path]:
        """Return the script and all files that it imports, directly or not."""
        return frozenset(reachable([script], self.imported_by))

    def loaders_of(self, path: Path) -> frozenset[Path]:
        """Return the file and all files that import it, directly or not."""
        return frozenset(reachable([path], self.importers_of))

    def related(self, path: Path) -> frozenset[Path]:
        """Return the files that some script loads together with the given file.

        Equal sets are one object, which makes them quick keys.
        """
        if path not in self._related:
            found = frozenset(reachable(self.loaders_of(path), self.imported_by))
            self._related[path] = self._distinct.setdefault(found, found)
        return self._related[path]

    def groups(self, paths: Iterable[Path]) -> Iterator[frozenset[Path]]:
        """Yield the connected components of the import graph that contain one of the paths."""
        seen: set[Path] = set()
        for path in paths:
            if path not in seen:
                group = frozenset(
                    reachable([path], lambda file: [*self.imported_by(file), *self.importers_of(file)])
                )
                seen |= group
                yield group


def _imports(code: bytes) -> Iterator[Import]:
    """Yield the imports in a file's bytes, including `import_module` calls with a literal name."""
    text = code.decode(errors="replace")
    for match in _IMPORT.finditer(text):
        if match["named"]:
            yield match["named"], 0, ()
            continue
        names = re.findall(r"([\w.]+|\*)(?:\s+as\s+\w+)?", re.sub(r"#.*", "", match["names"]))
        if origin := _FROM.search(text, max(match.start() - _LONGEST_FROM, 0), match.start()):
            yield origin[2], len(origin[1]), tuple(names)
        else:
            yield from ((name, 0, ()) for name in names if name != "*")


def _location(path: Path) -> Parts:
    """Return the parts of a module's path without the suffix, or those of a package's folder."""
    *folder, name = path.parts
    return tuple(folder) if name == "__init__.py" else (*folder, name.removesuffix(".py"))


def _without_twins(folder: Parts, locations: list[Parts]) -> list[Parts]:
    """Drop the locations that lie in another copy of the importer's tree.

    Seen from `v1/bin`, a module in `v1/lib` hides its twin in `v2/lib`.
    """

    def below_fork(location: Parts) -> Parts:
        """Return the part of the location below the last folder that it shares with the importer."""
        pairs = enumerate(zip(folder, location, strict=False))
        return location[next((n for n, (a, b) in pairs if a != b), len(folder)) :]

    ways = {location: below_fork(location) for location in locations}
    known = set(ways.values())
    return [
        location
        for location, way in ways.items()
        if not any(way[n:] in known for n in range(1, len(way) - 1))
    ]
