"""Paths as the user should see them."""

import os
from pathlib import Path

from migrate.model.findings import Place


def shown(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


def shown_place(place: Place) -> str:
    cell = f":cell {place.cell}" if place.cell else ""
    return f"{shown(place.path)}{cell}:{place.line}:{place.column}"
