"""The last check before anything is written: the result parses and has no new undefined name."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from pyflakes import checker, messages

from migrate.model.edits import Edit
from migrate.semantic import scopes, tree
from migrate.source import files, python2
from migrate.source.text import Source, Unreadable


@dataclass(frozen=True)
class _Health:
    text: str
    is_python2: bool
    undefined: frozenset[str]
    unused_imports: frozenset[str]
    unused_variables: frozenset[str]
    # Names that a function in a class body takes from the module, although the class has them too.
    past_the_class: Counter[str]


def _health(source: Source, edits: tuple[Edit, ...] = ()) -> _Health:
    """Lint the file as it reads after the edits."""
    source = files.parse(source.path, source.apply(edits)) if edits else source
    linter = checker.Checker(source.tree)

    def named(*kinds: type[messages.Message]) -> frozenset[str]:
        return frozenset(
            str(message.message_args[0]) for message in linter.messages if isinstance(message, kinds)
        )

    imports = (name.rpartition(" as ")[2].rpartition(".")[2] for name in named(messages.UnusedImport))
    return _Health(
        source.text,
        source.is_python2,
        named(messages.UndefinedName, messages.UndefinedLocal) - _in_tuple_parameters(source),
        frozenset(imports),
        named(messages.UnusedVariable),
        Counter(_past_the_class(source)),
    )


def _in_tuple_parameters(source: Source) -> set[str]:
    """Return the names in Python 2's tuple parameters, which the linter is not shown."""
    spans = python2.tuple_parameters(source.skeleton) if source.is_python2 else ()
    return {
        name for start, text in spans for name in re.findall(r"\w+", source.text[start : start + len(text)])
    }


def _past_the_class(source: Source) -> Iterator[str]:
    """Yield the names that a function in a class body takes from the module, though the class has them."""
    classes = [node for node in tree.statements(source.tree) if isinstance(node, ast.ClassDef)]
    functions = [(cls, function) for cls in classes for function in _functions_for_the_body(cls)]
    if functions and not tree.is_from_source(source.tree.body[0]):  # Few files need the index.
        tree.Index(source)
    for cls, function in functions:
        yield from (read.id for read in scopes.outer_reads(function) if read.id in scopes.scope(cls).local)


def _functions_for_the_body(cls: ast.ClassDef) -> list[tree.Function | ast.Lambda]:
    """Return the lambdas of a class body, and the functions that its own statements name."""
    own = [
        node
        for unit in cls.body
        for node in ([unit] if isinstance(unit, tree.Function) else tree.walk_scope(unit))
    ]
    used = {node.id for node in own if isinstance(node, ast.Name)}
    named = [node for node in own if isinstance(node, tree.Function) and node.name in used]
    return [*named, *(node for node in own if isinstance(node, ast.Lambda))]


class Inspector:
    """Compares a file's lint results before and after edits. The old file is linted only when needed."""

    def __init__(self) -> None:
        self._health = cache(_health)

    def text_after(self, source: Source, edits: Iterable[Edit]) -> str:
        """Return the file's text with the edits applied."""
        return self._health(source, edited).text if (edited := tuple(edits)) else source.text

    def flaw(self, source: Source, edits: Iterable[Edit]) -> str:
        """Return what would be wrong with the edited file, or ""."""
        edits = tuple(edits)
        if any(edit.start < span.stop and span.start < edit.end for edit in edits for span in source.frozen):
            return "it would edit a cell that has prompts or is indented as a whole; remove those first"
        try:
            new = self._health(source, edits)
        except Unreadable as error:
            return f"the result {error}"
        except UnicodeError:
            return "the result cannot be saved in the file's encoding"
        if new.is_python2 and not source.is_python2:
            return "the result is not Python 3"
        if new.undefined and (names := new.undefined - self._health(source).undefined):
            return f"the result would leave `{min(names)}` undefined"
        if new.past_the_class and (hidden := new.past_the_class - self._health(source).past_the_class):
            return f"a new function in a class body could not see the class's `{min(hidden)}`"
        return ""

    def newly_unused(self, source: Source, edits: list[Edit]) -> tuple[frozenset[str], frozenset[str]]:
        """Return the imports and the local variables that the edits leave without a use."""
        new = self._health(source, tuple(edits))
        touched = {word for edit in edits for word in re.findall(r"\w+", source.text[edit.start : edit.end])}
        if touched.isdisjoint(new.unused_imports | new.unused_variables):
            return frozenset(), frozenset()
        old = self._health(source)
        return new.unused_imports - old.unused_imports, new.unused_variables - old.unused_variables
