"""Reads `[tool.tfdata-migrate]` from `pyproject.toml`."""

import ast
import difflib
import math
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from migrate.model.findings import RULES, UserError


@dataclass(frozen=True)
class VerifyTarget:
    """What `report` verifies: the arguments of `verify`, as given in the project's root."""

    target: str
    arguments: tuple[str, ...] = ()
    python: str | None = None
    synthetic: bool = False
    before: str | None = None
    batches: int | None = None
    timeout: float | None = None
    device: str = "all"
    workers: int | None = None


@dataclass(frozen=True)
class Settings:
    """A project's settings, from `[tool.tfdata-migrate]` and the command line."""

    select: tuple[str, ...] = RULES
    ignore: tuple[str, ...] = ()
    # Patterns as in .gitignore, from the project's root.
    exclude: tuple[str, ...] = ()
    strict: bool = False
    vectorize: bool = False
    cache: bool = False
    # Where the rewritten program keeps its caches, in place of memory. That includes `cache`.
    cache_folder: str | None = None
    tf2: bool = False
    # Whether the datasets are for several workers. That includes `tf2`.
    distribute: bool = False
    # A file, from the project's root.
    baseline: str | None = None
    # Where what a verified program writes is kept: paths from the project's root, or remote prefixes.
    allow_write: tuple[str, ...] = ()
    # Whether `report` proves every pipeline on made-up data.
    synthetic: bool = False
    # The project's interpreter, where neither a target nor the command line names one.
    python: str | None = None
    # What names hold where a pipeline is entered with no target: each name with its Python text.
    values: tuple[tuple[str, str], ...] = ()
    verify: tuple[VerifyTarget, ...] = ()
    # The interpreter for the new code, if that is another.
    new_python: str | None = None
    # The seconds for verifying all pipelines with no target.
    budget: float | None = None

    def __post_init__(self) -> None:
        if self.distribute:
            object.__setattr__(self, "tf2", True)
        if self.cache_folder is not None:
            object.__setattr__(self, "cache", True)
        if self.cache_folder == "" or "://" in (self.cache_folder or ""):
            raise UserError("the cache's folder must be a path on the machine that trains")
        if self.cache and self.distribute:
            raise UserError("--cache does not go with --distribute: each worker would keep one fixed share")
        for pattern in self.exclude:
            _check_pattern(pattern)
        for rule in (*self.select, *self.ignore):
            if rule not in RULES:
                raise UserError(f"there is no rule {rule!r}{_suggestion(rule, RULES)}")

    def reports(self, rule: str) -> bool:
        """Whether a rule is selected and not ignored."""
        return rule in self.select and rule not in self.ignore


def _check_pattern(pattern: str) -> None:
    """Raise `UserError` for a pattern that .gitignore could not hold."""
    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error) as error:
        raise UserError(f"{pattern!r} is no pattern to exclude: {error}") from None


# What a value must be, in words and as a test.
_Kind = tuple[str, Callable[[Any], bool]]


def _list_of(kind: type) -> Callable[[Any], bool]:
    """Return a test of whether a value is a list of items of this type."""
    return lambda value: isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _is_expressions(table: Any) -> bool:
    """Whether a value is a table whose values are Python expressions in strings."""
    try:
        return isinstance(table, dict) and all(
            isinstance(text, str) and ast.parse(text, mode="eval") for text in table.values()
        )
    except (SyntaxError, ValueError):
        return False


_FLAG: _Kind = ("true or false", lambda value: isinstance(value, bool))
_TEXT: _Kind = ("a string that is not empty", lambda value: isinstance(value, str) and bool(value))
_TEXTS: _Kind = ("a list of strings", _list_of(str))
_SECONDS: _Kind = ("a positive number of seconds", lambda v: type(v) in (int, float) and 0 < v < math.inf)
_SETTINGS: dict[str, _Kind] = {
    "select": _TEXTS,
    "ignore": _TEXTS,
    "exclude": _TEXTS,
    "strict": _FLAG,
    "vectorize": _FLAG,
    "cache": _FLAG,
    "cache-folder": _TEXT,
    "tf2": _FLAG,
    "distribute": _FLAG,
    "baseline": _TEXT,
    "synthetic": _FLAG,
    "python": _TEXT,
    "new-python": _TEXT,
    "budget": _SECONDS,
    "values": ('a table of Python expressions in strings, as in values.size = "(64, 64)"', _is_expressions),
    "allow-write": ("a list of paths", lambda value: _list_of(str)(value) and all(value)),
    "verify": ("a list of tables; begin each with [[tool.tfdata-migrate.verify]]", _list_of(dict)),
}
_TARGET_SETTINGS: dict[str, _Kind] = {
    "target": _TEXT,
    "arguments": _TEXTS,
    "python": _TEXT,
    "synthetic": _FLAG,
    "before": _TEXT,
    "batches": ("a whole number, 1 or more", lambda value: type(value) is int and value > 0),
    "timeout": _SECONDS,
    "workers": ("a whole number, 2 or more", lambda value: type(value) is int and value > 1),
    "device": ('"cpu", "gpu" or "all"', lambda value: value in ("cpu", "gpu", "all")),
}


def read_settings(root: Path) -> Settings:
    """Return the settings in a project's pyproject.toml, or the defaults. Raise `UserError` for a bad one."""
    file = root / "pyproject.toml"
    try:
        table = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {file}: {error}") from None
    for key in ("tool", "tfdata-migrate"):
        others = [name for name in table if key == "tool" or name != key]
        if near := difflib.get_close_matches("tfdata-migrate", others, n=1, cutoff=0.85):
            given = near[0] if key == "tool" else f"tool.{near[0]}"
            raise UserError(f"{file}: the table [{given}] is not read; spell it [tool.tfdata-migrate]")
        table = table.get(key, {})
        if not isinstance(table, dict):
            raise UserError(f"{file}: {key!r} must be a table; put the settings under [tool.tfdata-migrate]")
    values = _checked(table, _SETTINGS, str(file))
    values["values"] = tuple(values.get("values", {}).items())
    targets = enumerate(values.pop("verify", ()), 1)
    return Settings(
        **values, verify=tuple(_target(target, f"{file}: verify table {n}") for n, target in targets)
    )


def _target(table: dict[str, Any], where: str) -> VerifyTarget:
    """Validate one `[[tool.tfdata-migrate.verify]]` table, and return its target."""
    # TOML gives a key to the nearest heading above it.
    if misplaced := [key for key in table if key in _SETTINGS and key not in _TARGET_SETTINGS]:
        raise UserError(f"{where}: move the setting {misplaced[0]!r} up, under [tool.tfdata-migrate]")
    values = _checked(table, _TARGET_SETTINGS, where)
    if "target" not in values:
        raise UserError(f'{where}: name what to run, as in target = "train.py"')
    return VerifyTarget(**values)


def _checked(table: dict[str, Any], kinds: Mapping[str, _Kind], where: str) -> dict[str, Any]:
    """Validate a table's keys and values, and return them as keyword arguments."""
    for key, value in table.items():
        if key not in kinds:
            raise UserError(f"{where}: there is no setting {key!r}{_suggestion(key, kinds)}")
        wanted, fits = kinds[key]
        if not fits(value):
            raise UserError(f"{where}: the setting {key!r} must be {wanted}")
    return {
        key.replace("-", "_"): tuple(value) if isinstance(value, list) else value
        for key, value in table.items()
    }


def _suggestion(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about a misspelt word: the nearest known word, or all of them."""
    near = difflib.get_close_matches(word, list(known), n=1, cutoff=0.7)
    return f"; did you mean {near[0]!r}?" if near else f"; choose from {', '.join(known)}"
