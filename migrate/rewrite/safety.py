"""The last check before anything is written: the result parses and has no new undefined name."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from pyflakes import checker, messages

from migrate.analysis import tree
from migrate.model.edits import Edit
from migrate.source import files
from migrate.source.text import Source, Unreadable


@dataclass(frozen=True)
class Health:
    undefined: frozenset[str]
    unused_imports: frozenset[str]
    unused_variables: frozenset[str]
    # Names that a function in a class body takes from the module, although the class has them too.
    past_the_class: Counter[str]


def _health(source: Source) -> Health:
    found = checker.Checker(source.tree).messages
    undefined = [each for each in found if isinstance(each, messages.UndefinedName | messages.UndefinedLocal)]
    unused = [str(each.message_args[0]) for each in found if isinstance(each, messages.UnusedImport)]
    names = (each.rpartition(" as ")[2].rpartition(".")[2] for each in unused)
    variables = (str(each.message_args[0]) for each in found if isinstance(each, messages.UnusedVariable))
    return Health(
        frozenset(str(each.message_args[0]) for each in undefined),
        frozenset(names),
        frozenset(variables),
        Counter(_past_the_class(source.tree)),
    )


def _past_the_class(module: ast.Module) -> Iterator[str]:
    for cls in (each for each in ast.walk(module) if isinstance(each, ast.ClassDef)):
        own = [
            each
            for unit in cls.body
            for each in ([unit] if isinstance(unit, tree.Function) else tree.walk_scope(unit))
        ]
        attributes = _stored(own) | {each.name for each in own if isinstance(each, tree.Function)}
        used = {each.id for each in own if isinstance(each, ast.Name)}
        mapped = [each for each in own if isinstance(each, tree.Function) and each.name in used]
        for function in (*mapped, *(each for each in own if isinstance(each, ast.Lambda))):
            body = function.body if isinstance(function.body, list) else [function.body]
            inside = [each for part in body for each in ast.walk(part)]
            local = _stored([*inside, *ast.walk(function.args)])
            yield from (e.id for e in inside if isinstance(e, ast.Name) and e.id in attributes - local)


def _stored(nodes: list[ast.AST]) -> set[str]:
    names = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    return names | {each.arg for each in nodes if isinstance(each, ast.arg)}


class Inspector:
    def __init__(self) -> None:
        self._before = cache(_health)

    def after(self, source: Source, edits: Iterable[Edit]) -> Source:
        return files.parse(source.path, source.apply(edits))

    def fault(self, source: Source, edits: Iterable[Edit]) -> str:
        """What would be wrong with the edited file, or ""."""
        try:
            changed = self.after(source, edits)
        except Unreadable as error:
            return f"the result {error}"
        except UnicodeError:
            return "the result cannot be saved in the file's encoding"
        if changed.is_python2 and not source.is_python2:
            return "the result is not Python 3"
        old, new = self._before(source), _health(changed)
        if names := new.undefined - old.undefined:
            return f"the result would leave `{min(names)}` undefined"
        if hidden := new.past_the_class - old.past_the_class:
            return f"a new function in a class body could not see the class's `{min(hidden)}`"
        return ""

    def newly_unused(self, source: Source, edits: Iterable[Edit]) -> tuple[frozenset[str], frozenset[str]]:
        """The imports and the local variables that the edits leave without a use."""
        old, new = self._before(source), _health(self.after(source, edits))
        return new.unused_imports - old.unused_imports, new.unused_variables - old.unused_variables
