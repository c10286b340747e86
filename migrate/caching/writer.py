"""Writes one cache: divides the function, and moves `shuffle` and `repeat` behind the cache."""

import ast

from migrate.analysis.tf.datasets import STEPS
from migrate.analysis.vectorize.parts import spelled
from migrate.caching.chain import CachePlace, Step
from migrate.caching.fixed_part import FunctionSplit
from migrate.editing.fresh_names import first_free
from migrate.model.dataset import Definition
from migrate.rewrite import printer
from migrate.rewrite.file_style import Drafting
from migrate.semantic import scopes, tree

# The room of a shuffle that stands in for that of the files. It only points to the cached examples.
ALL_EXAMPLES = 1_000_000


class CacheWriter:
    """`folder` is where the cache goes, or None for memory."""

    def __init__(self, drafting: Drafting, place: CachePlace, folder: str | None) -> None:
        self._drafting, self._place, self._folder = drafting, place, folder
        # The source, if its items are to be numbered.
        self._numbered: ast.Call | None = None
        self._draft, self._statement = drafting.draft(place.last), tree.statement_of(place.last)

    def write(self) -> None:
        place = self._place
        if self._folder and place.is_reshuffled:
            rows, moved = self._cache_for_each_item()
        else:
            rows, moved = self._one_cache()
        rows += [self._text_of(place.repeat), *map(self._shuffle, place.late_shuffles)]
        if place.split:
            rows.append(f".map({', '.join([self._divide(place.split), *self._keywords(place.last)])})")
        for read in place.other_reads(after=place.repeat):
            self._draft.replace(read, self._draft.text(read) + self._text_of(place.repeat))
        # A shuffle stays too where others take from it.
        moved += [] if place.other_reads() else place.late_shuffles
        self._edit_chain([place.repeat, *moved], rows)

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
        self._numbered = place.source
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

    def _divide(self, split: FunctionSplit) -> str:
        """Move what varies between epochs into a second function, and return its name."""
        drafting, function = self._drafting, split.function
        draft, taken = drafting.draft(function), set(spelled(function))
        name, parameters = drafting.names.fresh(function, "augment", "augment_example"), []
        for code, reads in split.passed.items():
            field = code.rpartition(".")[2]
            parameters.append(first_free(taken, field, code.replace(".", "_")) if reads else code)
            taken.add(parameters[-1])
            for read in reads:
                draft.replace(read, parameters[-1])
        body = [line for statement in split.rest for line in draft.take(statement)]
        while not body[0]:
            del body[0]
        draft.after(split.fixed[-1], drafting.line(f"return {', '.join(split.passed)}", split.fixed[-1]))
        why = "As above." if function.decorator_list else ""
        lines = printer.definition(
            drafting, Definition(name, (*parameters, *split.settings), tuple(body), why), function
        )
        draft.after(
            function, lines[:-1] if tree.scope_of(function) is not draft.source.tree else ["", *lines[:-1]]
        )
        for call in split.calls:
            draft.replace(call, f"{name}({'*' if len(parameters) > 1 else ''}{draft.text(call)})")
        return self._wrap(split, name, parameters) if split.through else name

    def _wrap(self, split: FunctionSplit, function: str, parameters: list[str]) -> str:
        """Define a function to map, which gives the helper's second half its settings. Return its name."""
        assert split.through
        drafting, wrapper = self._drafting, tree.scope_of(split.through)
        assert isinstance(wrapper, ast.FunctionDef)
        taken = {word for value in split.settings.values() for word in spelled(value)}
        own = [first_free(taken, parameter, f"cached_{parameter}") for parameter in parameters]
        given = ", ".join([*own, *map(drafting.text, split.settings.values())])
        body = drafting.line(f"return {function}({given})", wrapper, depth=1)
        name = drafting.names.fresh(wrapper, "augment_example", "augment_cached")
        definition = Definition(name, tuple(own), tuple(body), "As above." if wrapper.decorator_list else "")
        self._draft.after(wrapper, printer.definition(drafting, definition, wrapper)[:-1])
        return name

    def _edit_chain(self, removed: list[Step], rows: list[str]) -> None:
        """Take the steps out of their statements, and add the rows after the last step."""
        draft, source, last = self._draft, self._draft.source, self._place.last
        gone = [step.call for step in removed]
        if self._numbered:
            draft.replace(self._numbered, f"{draft.text(self._numbered)}.enumerate()")
        for statement in dict.fromkeys(map(tree.statement_of, [*gone, last])):
            value = statement.value if isinstance(statement, ast.Assign | ast.Return) else None
            start, calls = _links(value)
            kept = [call for call in calls if call not in gone]
            conditions = [step.condition for step in removed if tree.statement_of(step.call) is statement]
            if calls and not kept and last not in calls and _assigns_to(statement, start):
                draft.drop(conditions[0] or statement)
                continue
            own = [call for call in dict.fromkeys([*gone, last]) if tree.statement_of(call) is statement]
            if value and start and {*own} <= {*calls} and not draft.comments_on(statement):
                links = [draft.text(start)]
                for call in calls:
                    dot = source.skeleton.index(".", source.end(tree.receiver(call)))
                    links += [draft.span(dot, source.end(call), statement)] if call in kept else []
                    links += rows if call is last else []
                if not any("\n" in link for link in links):
                    self._lay_out(statement, links, is_named=isinstance(start, ast.Name))
                    continue
            for call in own:
                self._edit_in_place(call, call in gone, rows if call is last else [])

    def _lay_out(self, statement: ast.stmt, links: list[str], is_named: bool) -> None:
        """Give the statement a chain as its value: on its line if that fits, or else in brackets."""
        draft, source = self._draft, self._draft.source
        lead = f"{draft.text(statement.targets[0])} = " if isinstance(statement, ast.Assign) else "return "
        code = lead + "".join(links)
        if len(code) > self._drafting.room(statement):
            rows = ["".join(links[:2]), *links[2:]] if is_named else links
            code = "\n".join([f"{lead}(", *(draft.hang + row for row in rows), ")"])
        draft.replace_span(source.start(statement), source.end(statement), code, statement)

    def _edit_in_place(self, call: ast.Call, is_gone: bool, rows: list[str]) -> None:
        """Add the rows after the step, or in its place if it is gone."""
        draft, source, statement = self._draft, self._draft.source, tree.statement_of(call)
        end = source.end(call)
        start, kept = (source.end(tree.receiver(call)), "") if is_gone else (end - 1, ")")
        is_in_rows = "\n" in source.text[source.start(statement) : source.start(call)]
        gap = (
            f"\n{draft.hang}"
            if is_in_rows and getattr(statement, "value", None) in _outer_links(call)
            else ""
        )
        rest_of_line = source.text[end:].partition("\n")[0]
        if gap and not is_gone and rest_of_line.lstrip().startswith("#"):  # The remark stays with its step.
            start, end, kept = end + len(rest_of_line), end + len(rest_of_line), ""
        draft.replace_span(start, end, kept + "".join(gap + row for row in rows), statement)


def _links(chain: ast.expr | None) -> tuple[ast.expr | None, list[ast.Call]]:
    """Return the start of a chain of a dataset's steps, and those steps in order."""
    calls: list[ast.Call] = []
    while isinstance(chain, ast.Call) and isinstance(chain.func, ast.Attribute) and chain.func.attr in STEPS:
        calls.insert(0, chain)
        chain = chain.func.value
    return chain, calls


def _outer_links(call: ast.Call) -> list[ast.Call]:
    """Return the step and those that are chained to it."""
    found = [call]
    while following := tree.method_call_on(found[-1]):
        found.append(following[1])
    return found


def _assigns_to(statement: ast.stmt, read: ast.expr | None) -> bool:
    """Whether the statement assigns the variable that is read."""
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return isinstance(read, ast.Name) and [scopes.name_of(target) for target in targets] == [read.id]


def _imports(alias: ast.alias, module: str) -> bool:
    return alias.name == module and isinstance(tree.parent(alias), ast.Import)
