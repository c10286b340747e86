"""Reads `[tool.tfdata-migrate]` from `pyproject.toml`."""

import difflib
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from migrate.model.findings import RULES, UserError


@dataclass(frozen=True)
class Settings:
    select: tuple[str, ...] = RULES
    ignore: tuple[str, ...] = ()
    # Patterns as in .gitignore, from the project's root.
    exclude: tuple[str, ...] = ()
    strict: bool = False
    vectorize: bool = False

    def __post_init__(self) -> None:
        for rule in (*self.select, *self.ignore):
            if rule not in RULES:
                raise UserError(f"there is no rule {rule!r}{_suggestion(rule, RULES)}")

    def reports(self, rule: str) -> bool:
        return rule in self.select and rule not in self.ignore


def read_settings(root: Path) -> Settings:
    file = root / "pyproject.toml"
    try:
        document = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {file}: {error}") from None
    table = document.get("tool", {}).get("tfdata-migrate", {})
    defaults = {each.name: each.default for each in fields(Settings)}
    for key, value in table.items():
        if key not in defaults:
            raise UserError(f"{file}: there is no setting {key!r}{_suggestion(key, defaults)}")
        is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
        if not (isinstance(value, bool) if isinstance(defaults[key], bool) else is_list):
            wanted = "true or false" if isinstance(defaults[key], bool) else "a list of strings"
            raise UserError(f"{file}: the setting {key!r} must be {wanted}")
    values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in table.items()}
    return Settings(**values)


def _suggestion(word: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {near[0]!r}?" if near else f"; choose from {', '.join(known)}"
