"""Lists for one entry the values that each name might have, the likeliest first."""

import ast
import re
from collections.abc import Mapping
from functools import cache

from migrate.harness.discovery import values_by_name
from migrate.harness.discovery.entries import EntryPoint
from migrate.harness.discovery.values_by_check import LegalValues
from migrate.harness.discovery.values_by_use import CALLED, COLUMN, NameUses
from migrate.harness.discovery.values_in_project import (
    MOST_ALTERNATIVES,
    ProjectValues,
    alternatives,
    text_of,
)
from migrate.harness.sides.outline import Outline, Scope, name_of, named_arguments

# Which of its candidates each name takes. The others take their first.
Choices = Mapping[str, int]
# A larger batch shows nothing more, and takes longer.
LARGEST_BATCH = 16
_MADE_UP = ("paths(", "labels(", "numbers(", "module(", "lambda", "unchanged", "None")
_SUFFIXES = (".jpg", ".png", ".jpeg", ".JPEG", ".tfrecords", ".tfrecord", ".bin", ".wav")


class CandidateValues:
    """The candidates for each name that an entry may need, as Python text."""

    def __init__(self, entry: EntryPoint, outline: Outline, given: Mapping[str, str]) -> None:
        """`given` holds the user's own values."""
        self._entry = entry
        self._outline = outline
        self.given = given
        # The project's functions that a value may call.
        self.helpers: list[Scope] = []
        paths = dict.fromkeys(scope.path for scope in (entry.scope, *entry.route[:8]))
        self._scopes = [
            entry.scope,
            *entry.calls,
            *entry.route,
            *(scope for path in paths for scope in outline.scopes(path)),
        ]
        self.uses = NameUses(self._scopes)
        self._project = ProjectValues(outline, entry.scope.path, entry.calls)
        self._legal = LegalValues([*entry.calls, *entry.route], self._project.constant)
        self._defaults = {
            name: value for scope in entry.calls for name, value in scope.parameters.items() if value
        }
        self._texts = _texts(self._scopes)
        self._suffix = next(
            (suffix for text in self._texts for suffix in _SUFFIXES if text.endswith(suffix)), ".jpg"
        )
        nearby = [scope for path in outline.near(entry.scope.path) for scope in outline.scopes(path)]
        names = {name for scope in (*self._scopes, *nearby) for name in (*scope.mentions, *scope.parameters)}
        self.names = [*filter(str.isidentifier, names | set(given)), "<listing>", "<files>", "<lines>"]
        self._in_functions = {
            name for scope in (*self._scopes, *nearby) if scope.name for name in scope.mentions
        }
        self.candidates = cache(self._candidates)
        self.alternatives = cache(self._alternatives)

    def value(self, name: str, choices: Choices) -> str:
        """Return the candidate that a name takes under these choices."""
        return self.candidates(name)[choices.get(name, 0)]

    def matters(self, name: str) -> bool:
        """Whether a name's value can affect the entry.

        For a function, one that only the module's top uses cannot.
        """
        return name.startswith("<") or not self._entry.calls or name in self._in_functions

    def passed(self, scope: Scope, choices: Choices) -> list[str]:
        """Return the parameters of a function that get a value, in place of keeping their defaults."""
        return [
            name
            for name, default in scope.parameters.items()
            if default is None or name in self.given or name in choices or self._overrules(name, default)
        ]

    def arguments(self, choices: Choices) -> frozenset[str]:
        """Return the names that the entry's call, and its constructor's, pass."""
        scopes = (scope for scope in (self._entry.scope, self._entry.constructor) if scope and scope.name)
        return frozenset(name for scope in scopes for name in self.passed(scope, choices))

    def _overrules(self, name: str, default: ast.expr) -> bool:
        """Whether a parameter's default is of no use: empty where a value is needed, or too large a batch."""
        is_none = isinstance(default, ast.Constant) and default.value is None
        is_needed = is_none and bool(re.search("size|dir|path|file|height|width|num_", name))
        # A name that is empty is no valid scope.
        is_needed = is_needed or (name == "name" and getattr(default, "value", None) == "")
        return bool(is_needed or self._is_too_large(name, text_of(default) or ""))

    def call(self, choices: Choices) -> str | None:
        """Return the text of the entry's call with these choices, or None for a script."""
        scope, maker = self._entry.scope, self._entry.constructor

        def arguments(callee: Scope | None) -> str:
            names = self.passed(callee, choices) if callee else []
            return "(" + ", ".join(f"{name}={self.value(name, choices)}" for name in names) + ")"

        if not scope.owner:
            return scope.name + arguments(scope) if scope.name else None
        decorators = [getattr(decorator, "id", "") for decorator in getattr(scope.node, "decorator_list", ())]
        is_bound = not {"staticmethod", "classmethod"}.intersection(decorators)
        owner = scope.owner.name + arguments(maker) if is_bound else scope.owner.name
        if scope.name == "__init__":
            return owner
        return f"{owner}.{scope.name}" + ("" if scope.is_property else arguments(scope))

    def _candidates(self, name: str) -> list[str]:
        """Return the values to try for a name, the likeliest first."""
        if name in self.given:
            return [self.given[name]]
        if name.startswith("<"):
            return self._on_disk(name)
        suggested, demanded = values_by_name.by_name(name), self.uses.of(name)
        usual = self._generic(name, suggested, demanded)
        # Where the project computes a value in one call, so can we.
        at = next((at for at, value in enumerate(usual) if value in ("anything()", "unchanged")), len(usual))
        usual[at:at] = self._helper_calls(name)
        known = [value for value in self._project.of(name) if not self._is_too_large(name, value)]
        known += self._project.keys_for(name)
        if usual[0].startswith("("):
            known = [value for value in known if not value.startswith("'")]
        # Real lists of files are too few or too many, and a callable is no literal.
        is_made_up = usual[0].startswith(_MADE_UP)
        found = (
            [usual[0], *known]
            if is_made_up or (usual[0] == "anything()" and demanded)
            else [*known[:1], usual[0], *known]
        )
        if (default := self._defaults.get(name)) and not self._overrules(name, default):
            found.insert(0, text_of(default) or "None")
        found[1:1] = self.alternatives(name)
        found += [*usual[1:], "True", "False"] if found[0] in ("True", "False") else [*usual[1:], "None"]
        spelled = (value.replace("{name}", name).replace("{suffix}", self._suffix) for value in found)
        return self._legal.filter(self.uses.aliases(name), list(dict.fromkeys(spelled)))

    def _alternatives(self, name: str) -> list[str]:
        """Return the other values that the project knows for a name that picks one of several ways, such as a
        mode.
        """
        is_choice = re.search("name|type|data|mode|set|source|kind", name.lower())
        known = self._project.of(name)[:1] if is_choice else []
        tested = [demand for demand in self.uses.of(name) if demand.startswith("'") and "{" not in demand]
        others = [
            rival for text in known for rival in alternatives(self._outline, self._entry.scope.path, text)
        ]
        return others + tested[:MOST_ALTERNATIVES] if known else []

    def _generic(self, name: str, suggested: list[str], demanded: list[str]) -> list[str]:
        """Return values that fit what a name's uses demand, and then those that the name itself suggests."""
        found = []
        for demand in demanded:
            if demand == COLUMN:
                columns = [value for value in suggested if value.startswith(("paths", "labels", "numbers"))]
                found += [*columns, values_by_name.PATHS, "labels()", "numbers(6)"]
            elif demand == CALLED:
                results = [] if re.search("fn$|func|process", name) else suggested[:2]
                found += [
                    *(f"lambda *_, **__: {value}" for value in results),
                    "unchanged",
                    "lambda *given, **__: given",
                    "lambda *_, **__: anything()",
                ]
            elif demand == "<path>":
                found += [value for value in suggested if value.startswith("'")] or [values_by_name.FOLDER]
            else:
                found += self._instances(name) if demand == "anything()" else []
                found.append(demand)
        return [*found, *(suggested or values_by_name.UNKNOWN)]

    def _helper_calls(self, name: str) -> list[str]:
        """Return calls of the project's own functions, where its callers compute the value by such a call."""
        found = []
        for call, path in self._project.calls_for(name):
            callee = name_of(call.func) or ""
            if scope := self._outline.callee(path, callee):
                given = dict(named_arguments(call, scope))
                keys = [key for key, default in scope.parameters.items() if default is None or key in given]
                arguments = [
                    f"{key}={text_of(given.get(key)) or f'value({key!r})'}" for key in keys if key != name
                ]
                found.append(f"module({self._entry.module(scope.path)!r}).{callee}({', '.join(arguments)})")
                self.helpers.append(scope)
        return found[:2]

    def _instances(self, name: str) -> list[str]:
        """Return calls that make objects of the classes that build part of the pipeline in a method of this
        name's.
        """
        found = []
        for scope in self._entry.route:
            if (
                scope.owner
                and scope.name in self.uses.methods.get(name, ())
                and scope.owner is not self._entry.scope.owner
            ):
                makers = [method for method in self._outline.family(scope) if method.name == "__init__"]
                needed = [
                    key
                    for maker in makers[:1]
                    for key, default in maker.parameters.items()
                    if default is None
                ]
                arguments = ", ".join(f"{key}=value({key!r})" for key in needed)
                found.append(f"module({self._entry.module(scope.path)!r}).{scope.owner.name}({arguments})")
        return found[:3]

    def _is_too_large(self, name: str, text: str) -> bool:
        """Whether the name is a batch size, and the value more than a sample needs."""
        is_batch = values_by_name.SMALL_BATCH in (*values_by_name.by_name(name)[:1], *self.uses.of(name)[:1])
        return is_batch and text.isdigit() and int(text) > LARGEST_BATCH

    def _on_disk(self, name: str) -> list[str]:
        """Return the candidates for a missing folder's listing, an inner folder's files, or a list file's
        lines.
        """
        suffixes = list(dict.fromkeys([self._suffix, ".jpg", ".png"]))
        listings = [f"paths('*{suffix}')" for suffix in suffixes]
        if name == "<files>":
            return listings
        if name == "<listing>":
            return [listings[0], "['0', '1', '2']", *listings[1:]]
        splits = [text for text in self._texts if text in (" ", ",", "\t", "|", ";")]
        gap = repr(splits[0] if splits else " ")
        first = f"paths('made-up/listed/*{self._suffix}')"
        labelled = f"[path + {gap} + str(label) for path, label in zip({first}, labels())]"
        paired = f"[path + {gap} + 'other/' + path for path in {first}]"
        found = [labelled, paired, first] if splits else [first, labelled, paired]
        # A table of classes, as slim's datasets have.
        named = ["[str(label) + ':class' + str(label) for label in range(10)]"] if ":" in self._texts else []
        return [*found, *named, "None"] if splits else [*named, *found, "None"]


def _texts(scopes: list[Scope]) -> list[str]:
    """Return the string literals in the scopes."""
    constants = (node.value for scope in scopes for node in scope.nodes if isinstance(node, ast.Constant))
    return [constant for constant in constants if isinstance(constant, str)]
