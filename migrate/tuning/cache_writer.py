"""Writes one cache: divides the function, and moves `shuffle` and `repeat` behind the cache."""

import ast

from migrate.editing.fresh_names import first_free
from migrate.model.dataset import Definition
from migrate.rewrite import printer
from migrate.rewrite.file_style import Drafting
from migrate.semantic import scopes, tree
from migrate.tuning.cache_place import CachePlace, Step
from migrate.tuning.chain_edits import ChainEditor
from migrate.tuning.division import divide

# The room of a shuffle that stands in for that of the files. It only points to the cached examples.
ALL_EXAMPLES = 1_000_000


class CacheWriter:
    """`folder` is where the cache goes, or None for memory."""

    def __init__(self, drafting: Drafting, place: CachePlace, folder: str | None) -> None:
        self._drafting, self._place, self._folder = drafting, place, folder
        self._draft, self._statement = drafting.draft(place.last), tree.statement_of(place.last)

    def write(self) -> None:
        place = self._place
        if self._folder and place.is_reshuffled:
            rows, moved = self._cache_for_each_item()
        else:
            rows, moved = self._one_cache()
        rows += [self._text_of(place.repeat), *map(self._shuffle, place.late_shuffles)]
        if place.split:
            rows.append(
                f".map({', '.join([divide(self._drafting, place.split), *self._keywords(place.last)])})"
            )
        for read in place.other_reads(after=place.repeat):
            self._draft.replace(read, self._draft.text(read) + self._text_of(place.repeat))
        # A shuffle stays too where others take from it.
        moved += [] if place.other_reads() else place.late_shuffles
        ChainEditor(self._drafting, place.last).edit([place.repeat, *moved], rows)

    def _one_cache(self) -> tuple[list[str], list[Step]]:
        """Return the rows up to `repeat` for one cache of all examples, and the steps that they replace."""
        early = self._place.early_shuffles
        rows = [f".cache({self._file() if self._folder else ''})", *map(self._shuffle, early)]
        return rows, [] if self._place.other_reads() else early

    def _cache_for_each_item(self) -> tuple[list[str], list[Step]]:
        """Return the same for a cache of each file or row. A cache on disk has only one order."""
        place, drafting, at = self._place, self._drafting, self._statement
        moved = [step for step in place.after(place.repeat) if step.method != "shuffle"]
        tf, file = drafting.spelling(at).tf, self._file()
        number, item = (drafting.names.fresh(at, word, f"cached_{word}") for word in ("number", "item"))
        rows = [
            f".flat_map({self._draft.text(step.call.args[0])})" if step.is_read else self._text_of(step)
            for step in moved
        ]
        links = [
            f"{tf}.data.Dataset.from_tensors({item})",
            *rows,
            f".cache({file} + {tf}.strings.as_string({number}))",
        ]
        body = ["return (", *(self._draft.hang + row for link in links for row in link.split("\n")), ")"]
        name = drafting.names.fresh(at, "read_cached", "cached_examples")
        definition = Definition(name, (number, item), tuple(body), "It builds a dataset.")
        self._draft.above(at, printer.definition(drafting, definition, at))
        self._draft.replace(place.source, f"{self._draft.text(place.source)}.enumerate()")
        wide = next((step.call for step in moved if step.method == "interleave"), None)
        return [
            f".interleave({', '.join([name, *self._keywords(wide)])})" if wide else f".flat_map({name})"
        ], moved

    def _keywords(self, call: ast.Call) -> list[str]:
        return [f"{keyword.arg}={self._drafting.text(keyword.value)}" for keyword in call.keywords]

    def _text_of(self, step: Step) -> str:
        given = [*map(self._drafting.text, step.call.args), *self._keywords(step.call)]
        return f".{step.method}({', '.join(given)})"

    def _shuffle(self, step: Step) -> str:
        """Return the shuffle's code. One that stood under an `if` gets a buffer of 1 in place of that."""
        size = (
            str(ALL_EXAMPLES) if self._place.shuffles_files(step) else self._drafting.text(step.call.args[0])
        )
        if step.condition:
            size = f"{size} if {self._drafting.condition(step.condition.test)} else 1"
        return f".shuffle({', '.join([size, *self._keywords(step.call)])})"

    def _file(self) -> str:
        """Write the lines that make the cache's folder, and return code for its file."""
        drafting, at = self._drafting, self._statement
        name = drafting.names.fresh(at, "cache_folder", "examples_folder")
        parent = self._string(self._folder or "")
        atexit, shutil, tempfile = map(self._module, ("atexit", "shutil", "tempfile"))
        lines = [
            "# Each run has a cache of its own, so that none is ever stale.",
            f"{drafting.spelling(at).tf}.io.gfile.makedirs({parent})",
            f"{name} = {tempfile}.mkdtemp(dir={parent})",
            f"{atexit}.register({shutil}.rmtree, {name}, ignore_errors=True)",
        ]
        self._draft.above(at, lines)
        return f"{name} + {drafting.string('/examples', at)}"

    def _string(self, text: str) -> str:
        """Return a literal for the text that Python 2 and 3 read alike."""
        if text.isascii() and text.isprintable() and not set(text) & set("\\\"'"):
            return self._drafting.string(text, self._statement)
        return f"u{text!a}"

    def _module(self, module: str) -> str:
        """Return the name of a standard module at the cache's place, after importing it if need be."""
        at, drafting = self._statement, self._drafting
        bindings = scopes.visible(module, at)
        if all(
            isinstance(binding.node, ast.alias) and _imports(binding.node, module) for binding in bindings
        ):
            return module
        name = first_free(drafting.names.in_use(tree.source_of(at).tree), module, f"std_{module}")
        drafting.add_import(at, f"import {module}" if name == module else f"import {module} as {name}")
        return name


def _imports(alias: ast.alias, module: str) -> bool:
    return alias.name == module and isinstance(tree.parent(alias), ast.Import)
