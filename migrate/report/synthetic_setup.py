"""What was made up to reach a pipeline, in words and as JSON."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from migrate.harness.results import SyntheticSetup
from migrate.report.limits import first_few
from migrate.report.paths import shown

MOST_NAMED = 3


def facts(setup: SyntheticSetup | None) -> list[tuple[str, str]]:
    """Return a label and a text for each part of the set-up: entry, made-up values, skipped statements ..."""
    if setup is None:
        return []
    values = [f"{name} = {text}" for name, text in setup.values.items() if name not in setup.arguments]
    found = [
        ("Entered at", setup.entry),
        ("Made up", _listed(values)),
        ("Passed over", _listed(setup.passed_over)),
        (
            "Rewritten lines that ran",
            "; ".join(f"{path}:{_ranges(lines)}" for path, lines in _lines(setup).items()),
        ),
        ("To decide it, set in [tool.tfdata-migrate]", setup.needs or ""),
    ]
    return [(label, text) for label, text in found if text]


def _listed(items: Sequence[str]) -> str:
    """Return the first few items, and how many more there are."""
    return first_few(items, MOST_NAMED, "; ", "; and {} more in --format json")


def _lines(setup: SyntheticSetup) -> dict[str, list[int]]:
    """Return the rewritten lines that ran, by file."""
    files = groupby(sorted(setup.lines_run), key=lambda place: place[0])
    return {shown(path): [line for _, line in places] for path, places in files}


def _ranges(lines: list[int]) -> str:
    """Return sorted line numbers as ranges, such as "3-5,9"."""
    runs = [
        [line for _, line in run] for _, run in groupby(enumerate(lines), key=lambda pair: pair[1] - pair[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def as_json(setup: SyntheticSetup | None) -> dict[str, Any] | None:
    """Return the JSON field "made_up"."""
    if setup is None:
        return None
    return {
        "entry": setup.entry,
        "values": dict(setup.values),
        "passed_over": list(setup.passed_over),
        "lines_run": _lines(setup),
        "needs": setup.needs,
    }
