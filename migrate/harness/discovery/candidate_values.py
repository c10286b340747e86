"""For one entry: the values that each name might have, the likeliest first."""

import ast
import re
from collections.abc import Mapping
from functools import cache

from migrate.harness.discovery import values_by_name
from migrate.harness.discovery.entries import Entry
from migrate.harness.discovery.values_by_check import LegalValues
from migrate.harness.discovery.values_by_use import CALLED, COLUMN, Uses
from migrate.harness.discovery.values_in_project import MOST_RIVALS, Literals, rivals, text_of
from migrate.harness.sides.outline import Outline, Scope, name_of

# Which of its candidates each name takes. The others take their first.
Choices = Mapping[str, int]
# A larger batch shows nothing more, and takes longer.
LARGEST_BATCH = 16
_MADE_UP = ("paths(", "labels(", "numbers(", "module(", "lambda", "unchanged", "None")
_SUFFIXES = (".jpg", ".png", ".jpeg", ".JPEG", ".tfrecords", ".tfrecord", ".bin", ".wav")


class Guesses:
    def __init__(self, entry: Entry, outline: Outline, given: Mapping[str, str]) -> None:
        """`given` holds the user's own values."""
        self._entry = entry
        self._outline = outline
        self.given = given
        # The project's functions that a value may call.
        self.helpers: list[Scope] = []
        paths = dict.fromkeys(each.path for each in (entry.scope, *entry.route[:8]))
        self._scopes = [
            entry.scope,
            *entry.calls,
            *entry.route,
            *(s for path in paths for s in outline.scopes(path)),
        ]
        self.uses = Uses(self._scopes)
        self._literals = Literals(outline, entry.scope.path, entry.calls)
        self._legal = LegalValues([*entry.calls, *entry.route], self._literals.constant)
        self._defaults = {
            name: value for each in entry.calls for name, value in each.parameters.items() if value
        }
        self._texts = _texts(self._scopes)
        self._suffix = next(
            (each for text in self._texts for each in _SUFFIXES if text.endswith(each)), ".jpg"
        )
        nearby = [scope for path in outline.near(entry.scope.path) for scope in outline.scopes(path)]
        names = {name for each in (*self._scopes, *nearby) for name in (*each.mentions, *each.parameters)}
        self.names = [*filter(str.isidentifier, names | set(given)), "<listing>", "<files>", "<lines>"]
        self._in_functions = {
            name for each in (*self._scopes, *nearby) if each.name for name in each.mentions
        }
        self.candidates = cache(self._candidates)
        self.rivals = cache(self._rivals)

    def value(self, name: str, choices: Choices) -> str:
        return self.candidates(name)[choices.get(name, 0)]

    def matters(self, name: str) -> bool:
        """False for a name that only a module's own statements use, if a function is the entry."""
        return name.startswith("<") or not self._entry.calls or name in self._in_functions

    def passed(self, scope: Scope, choices: Choices) -> list[str]:
        """The parameters that do not keep their defaults."""
        return [
            name
            for name, default in scope.parameters.items()
            if default is None or name in self.given or name in choices or self._overrules(name, default)
        ]

    def _overrules(self, name: str, default: ast.expr) -> bool:
        is_none = isinstance(default, ast.Constant) and default.value is None
        is_needed = is_none and bool(re.search("size|dir|path|file|height|width|num_", name))
        # A name that is empty is no valid scope.
        is_needed = is_needed or (name == "name" and getattr(default, "value", None) == "")
        return bool(is_needed or self._is_too_large(name, text_of(default) or ""))

    def call(self, choices: Choices) -> str | None:
        """None for a script."""
        scope, maker = self._entry.scope, self._entry.constructor

        def arguments(callee: Scope | None) -> str:
            names = self.passed(callee, choices) if callee else []
            return "(" + ", ".join(f"{name}={self.value(name, choices)}" for name in names) + ")"

        if not scope.owner:
            return scope.name + arguments(scope) if scope.name else None
        decorators = [getattr(each, "id", "") for each in getattr(scope.node, "decorator_list", ())]
        is_bound = not {"staticmethod", "classmethod"}.intersection(decorators)
        method = f".{scope.name}" + ("" if scope.is_property else arguments(scope))
        return scope.owner.name + arguments(maker) * is_bound + method * (scope.name != "__init__")

    def _candidates(self, name: str) -> list[str]:
        if name in self.given:
            return [self.given[name]]
        if name.startswith("<"):
            return self._on_disk(name)
        suggested, demanded = values_by_name.by_name(name), self.uses.of(name)
        usual = self._usual(name, suggested, demanded)
        # Where the project computes a value in one call, so can we.
        at = next((at for at, each in enumerate(usual) if each in ("anything()", "unchanged")), len(usual))
        usual[at:at] = self._computed(name)
        known = [each for each in self._literals.of(name) if not self._is_too_large(name, each)]
        known += self._literals.keys_for(name)
        if usual[0].startswith("("):
            known = [each for each in known if not each.startswith("'")]
        # Real lists of files are too few or too many, and a callable is no literal.
        is_made_up = usual[0].startswith(_MADE_UP)
        found = (
            [usual[0], *known]
            if is_made_up or (usual[0] == "anything()" and demanded)
            else [*known[:1], usual[0], *known]
        )
        if (default := self._defaults.get(name)) and not self._overrules(name, default):
            found.insert(0, text_of(default) or "None")
        found[1:1] = self.rivals(name)
        found += [*usual[1:], "True", "False"] if found[0] in ("True", "False") else [*usual[1:], "None"]
        spelled = (each.replace("{name}", name).replace("{suffix}", self._suffix) for each in found)
        return self._legal.filter(self.uses.aliases(name), list(dict.fromkeys(spelled)))

    def _rivals(self, name: str) -> list[str]:
        """What else a name may be that picks one of several ways."""
        is_choice = re.search("name|type|data|mode|set|source|kind", name.lower())
        known = self._literals.of(name)[:1] if is_choice else []
        tested = [each for each in self.uses.of(name) if each.startswith("'") and "{" not in each]
        others = [each for text in known for each in rivals(self._outline, self._entry.scope.path, text)]
        return others + tested[:MOST_RIVALS] * bool(known)

    def _usual(self, name: str, suggested: list[str], demanded: list[str]) -> list[str]:
        found = []
        for demand in demanded:
            if demand == COLUMN:
                columns = [each for each in suggested if each.startswith(("paths", "labels", "numbers"))]
                found += [*columns, values_by_name.PATHS, "labels()", "numbers(6)"]
            elif demand == CALLED:
                results = [] if re.search("fn$|func|process", name) else suggested[:2]
                found += [
                    *(f"lambda *_, **__: {each}" for each in results),
                    "unchanged",
                    "lambda *_, **__: anything()",
                ]
            elif demand == "<path>":
                found += [each for each in suggested if each.startswith("'")] or [values_by_name.FOLDER]
            else:
                found += self._instances(name) if demand == "anything()" else []
                found.append(demand)
        return [*found, *(suggested or values_by_name.UNKNOWN)]

    def _computed(self, name: str) -> list[str]:
        found = []
        for call, path in self._literals.calls_for(name):
            callee = name_of(call.func) or ""
            homes = [s for each in self._outline.near(path, callee) for s in self._outline.scopes(each)]
            for scope in [
                each
                for each in homes
                if each.called_as == callee and (not each.owner or each.name == "__init__")
            ][:1]:
                given = {
                    **dict(zip(scope.parameters, call.args, strict=False)),
                    **{e.arg or "": e.value for e in call.keywords},
                }
                names = [key for key, default in scope.parameters.items() if default is None or key in given]
                arguments = [
                    f"{key}={text_of(given.get(key)) or f'value({key!r})'}" for key in names if key != name
                ]
                found.append(f"module({self._entry.module(scope.path)!r}).{callee}({', '.join(arguments)})")
                self.helpers.append(scope)
        return found[:2]

    def _instances(self, name: str) -> list[str]:
        """Objects of the classes that build part of the pipeline in a method called on this name."""
        found = []
        for scope in self._entry.route:
            if (
                scope.owner
                and scope.name in self.uses.methods.get(name, ())
                and scope.owner is not self._entry.scope.owner
            ):
                makers = [each for each in self._outline.family(scope) if each.name == "__init__"]
                needed = [
                    key for each in makers[:1] for key, default in each.parameters.items() if default is None
                ]
                arguments = ", ".join(f"{key}=value({key!r})" for key in needed)
                found.append(f"module({self._entry.module(scope.path)!r}).{scope.owner.name}({arguments})")
        return found[:3]

    def _is_too_large(self, name: str, text: str) -> bool:
        is_batch = values_by_name.by_name(name)[:1] == [values_by_name.SMALL_BATCH] or self.uses.of(name)[
            :1
        ] == [values_by_name.SMALL_BATCH]
        return is_batch and text.isdigit() and int(text) > LARGEST_BATCH

    def _on_disk(self, name: str) -> list[str]:
        suffixes = list(dict.fromkeys([self._suffix, ".jpg", ".png"]))
        listings = [f"paths('*{each}')" for each in suffixes]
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
        named = ["[str(label) + ':class' + str(label) for label in range(10)]"] * (":" in self._texts)
        return [*found, *named, "None"] if splits else [*named, *found, "None"]


def _texts(scopes: list[Scope]) -> list[str]:
    constants = (node.value for scope in scopes for node in scope.nodes if isinstance(node, ast.Constant))
    return [each for each in constants if isinstance(each, str)]
