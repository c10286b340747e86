"""What was made up to reach a pipeline, in words and as JSON."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from migrate.harness.results import SyntheticSetup
from migrate.report.paths import shown

MOST_NAMED = 3


def facts(staging: SyntheticSetup | None) -> list[tuple[str, str]]:
    if staging is None:
        return []
    # The entry shows its own arguments.
    values = [
        f"{name} = {text}" for name, text in staging.values.items() if f"{name}={text}" not in staging.entry
    ]
    found = [
        ("Entered at", staging.entry),
        ("Made up", _first_few(values)),
        ("Passed over", _first_few(staging.passed_over)),
        (
            "Rewritten lines that ran",
            "; ".join(f"{path}:{_ranges(lines)}" for path, lines in _lines(staging).items()),
        ),
        ("To decide it, set in [tool.tfdata-migrate]", staging.needs or ""),
    ]
    return [(label, text) for label, text in found if text]


def _first_few(items: Sequence[str]) -> str:
    """The JSON has them all."""
    text = "; ".join(items[:MOST_NAMED])
    return f"{text}; and {len(items) - MOST_NAMED} more" if len(items) > MOST_NAMED else text


def _lines(staging: SyntheticSetup) -> dict[str, list[int]]:
    files = groupby(sorted(staging.lines_run), key=lambda each: each[0])
    return {shown(path): [line for _, line in places] for path, places in files}


def _ranges(lines: list[int]) -> str:
    runs = [
        [line for _, line in run] for _, run in groupby(enumerate(lines), key=lambda each: each[1] - each[0])
    ]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def as_json(staging: SyntheticSetup | None) -> dict[str, Any] | None:
    if staging is None:
        return None
    return {
        "entry": staging.entry,
        "values": dict(staging.values),
        "passed_over": list(staging.passed_over),
        "lines_run": _lines(staging),
        "needs": staging.needs,
    }
