"""The last check before anything is written: the result parses and has no new undefined name."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from pyflakes import checker, messages

from migrate.model.edits import Edit
from migrate.source import files
from migrate.source.text import Source, Unreadable


@dataclass(frozen=True)
class Health:
    undefined: frozenset[str]
    unused_imports: frozenset[str]
    unused_variables: frozenset[str]


def _health(source: Source) -> Health:
    found = checker.Checker(source.tree).messages
    undefined = [each for each in found if isinstance(each, messages.UndefinedName | messages.UndefinedLocal)]
    unused = [str(each.message_args[0]) for each in found if isinstance(each, messages.UnusedImport)]
    names = (each.rpartition(" as ")[2].rpartition(".")[2] for each in unused)
    variables = (str(each.message_args[0]) for each in found if isinstance(each, messages.UnusedVariable))
    return Health(
        frozenset(str(each.message_args[0]) for each in undefined), frozenset(names), frozenset(variables)
    )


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
        if names := _health(changed).undefined - self._before(source).undefined:
            return f"the result would leave `{min(names)}` undefined"
        return ""

    def newly_unused(self, source: Source, edits: Iterable[Edit]) -> tuple[frozenset[str], frozenset[str]]:
        """The imports and the local variables that the edits leave without a use."""
        old, new = self._before(source), _health(self.after(source, edits))
        return new.unused_imports - old.unused_imports, new.unused_variables - old.unused_variables
