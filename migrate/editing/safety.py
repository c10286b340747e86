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
from migrate.source import files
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
    source = files.parse(source.path, source.apply(edits)) if edits else source
    linter = checker.Checker(source.tree)

    def named(*kinds: type[messages.Message]) -> frozenset[str]:
        return frozenset(str(each.message_args[0]) for each in linter.messages if isinstance(each, kinds))

    imports = (each.rpartition(" as ")[2].rpartition(".")[2] for each in named(messages.UnusedImport))
    return _Health(
        source.text,
        source.is_python2,
        named(messages.UndefinedName, messages.UndefinedLocal),
        frozenset(imports),
        named(messages.UnusedVariable),
        Counter(_past_the_class(source)),
    )


def _past_the_class(source: Source) -> Iterator[str]:
    classes = [each for each in tree.statements(source.tree) if isinstance(each, ast.ClassDef)]
    functions = [(cls, function) for cls in classes for function in _functions_for_the_body(cls)]
    if functions and not tree.is_from_source(source.tree.body[0]):  # Few files need the index.
        tree.Index(source)
    for cls, function in functions:
        yield from (each.id for each in scopes.outer_reads(function) if each.id in scopes.scope(cls).local)


def _functions_for_the_body(cls: ast.ClassDef) -> list[tree.Function | ast.Lambda]:
    """Its lambdas, and the functions that its own statements name."""
    own = [
        each
        for unit in cls.body
        for each in ([unit] if isinstance(unit, tree.Function) else tree.walk_scope(unit))
    ]
    used = {each.id for each in own if isinstance(each, ast.Name)}
    named = [each for each in own if isinstance(each, tree.Function) and each.name in used]
    return [*named, *(each for each in own if isinstance(each, ast.Lambda))]


class Inspector:
    """Linting is slow, so the old file is linted only if the new one has something to compare."""

    def __init__(self) -> None:
        self._health = cache(_health)

    def text_after(self, source: Source, edits: Iterable[Edit]) -> str:
        return self._health(source, edited).text if (edited := tuple(edits)) else source.text

    def flaw(self, source: Source, edits: Iterable[Edit]) -> str:
        """What would be wrong with the edited file, or ""."""
        edits = tuple(edits)
        if any(each.start < span.stop and span.start < each.end for each in edits for span in source.frozen):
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
        """The imports and the local variables that the edits leave without a use."""
        new = self._health(source, tuple(edits))
        touched = {word for each in edits for word in re.findall(r"\w+", source.text[each.start : each.end])}
        if touched.isdisjoint(new.unused_imports | new.unused_variables):
            return frozenset(), frozenset()
        old = self._health(source)
        return new.unused_imports - old.unused_imports, new.unused_variables - old.unused_variables
