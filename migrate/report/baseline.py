"""The baseline file: the findings that a team knows of, so that only new ones fail a run.

Users commit this file. A change to its layout takes a new version, and the old ones must still open.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from migrate.model.findings import QUEUE_PIPELINE, Finding, Migration, UserError
from migrate.report.identity import Identity, identify, successors
from migrate.report.paths import relative

VERSION = 1
_WRITE_AGAIN = "restore it, or delete it and run `tfdata-migrate check --update-baseline`"


@dataclass(frozen=True)
class Baseline:
    """The content of a baseline file."""

    findings: tuple[Identity, ...] = ()
    # All the pipelines that the file has ever held. Progress counts from here.
    pipelines_at_start: int = 0


@dataclass(frozen=True)
class BaselineComparison:
    """How a run compares with the baseline."""

    known: frozenset[Finding]
    # The entries that nothing matches any more, and the pipelines that have gone since the start.
    # Both are None unless the whole project was checked.
    stale: int | None = None
    migrated: int | None = None


def compare(baseline: Baseline, migration: Migration, root: Path, is_whole: bool) -> BaselineComparison:
    """Return which findings the baseline knows, and if the project `is_whole`, how many have gone."""
    unseen = _in_unreadable_files(baseline, migration, root)
    entries = [entry for entry in baseline.findings if entry not in unseen]
    known = frozenset(successors(entries, migration.findings, root).values())
    if not is_whole:
        return BaselineComparison(known)
    remaining = _count_pipelines([*known, *unseen])
    return BaselineComparison(
        known, len(entries) - len(known), max(0, baseline.pipelines_at_start - remaining)
    )


def _in_unreadable_files(baseline: Baseline, migration: Migration, root: Path) -> list[Identity]:
    """Return the baseline's entries in files that cannot be read now, which may still hold them."""
    unreadable = {relative(note.place.path, root) for note in migration.unreadable}
    return [entry for entry in baseline.findings if entry.path in unreadable]


def _count_pipelines(findings: Sequence[Finding | Identity]) -> int:
    return sum(finding.rule == QUEUE_PIPELINE for finding in findings)


def updated(baseline: Baseline, migration: Migration, root: Path) -> Baseline:
    """Return a baseline of today's findings, which keeps the old entries of unreadable files."""
    findings = sorted([*identify(migration.findings, root), *_in_unreadable_files(baseline, migration, root)])
    migrated = compare(baseline, migration, root, is_whole=True).migrated or 0
    return Baseline(tuple(findings), migrated + _count_pipelines(findings))


def dumps(baseline: Baseline) -> str:
    """Return the text of a baseline file."""
    document = {
        "version": VERSION,
        "pipelines_at_start": baseline.pipelines_at_start,
        "findings": [asdict(entry) for entry in baseline.findings],
    }
    return json.dumps(document, indent=2) + "\n"


def read(file: Path) -> Baseline:
    """Read and validate a baseline file. Raise `UserError` if it is missing, malformed or too new."""
    try:
        document = json.loads(file.read_bytes())
    except FileNotFoundError:
        raise UserError(f"the baseline {file} does not exist; write it with --update-baseline") from None
    except OSError as error:
        raise UserError(f"cannot read the baseline {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"the baseline {file} is not JSON ({error}); {_WRITE_AGAIN}") from None
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is int and version > VERSION:
        raise UserError(
            f"the baseline {file} has version {version}, and this release reads up to {VERSION}; "
            "upgrade tfdata-migrate"
        )
    if not (
        version == VERSION
        and type(document.get("pipelines_at_start")) is int
        and isinstance(document.get("findings"), list)
    ):
        raise UserError(f"{file} is not a baseline of tfdata-migrate; name another file, or {_WRITE_AGAIN}")
    entries = (_entry(entry, n, file) for n, entry in enumerate(document["findings"], 1))
    return Baseline(tuple(entries), document["pipelines_at_start"])


def _entry(entry: Any, number: int, file: Path) -> Identity:
    """Return one finding of a baseline file as an `Identity`, or raise `UserError`."""
    given = entry if isinstance(entry, dict) else {}
    values: dict[str, Any] = {field.name: given.get(field.name) for field in fields(Identity)}
    for name, value in values.items():
        is_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if not (is_list if name == "calls" else isinstance(value, str)):
            raise UserError(f"the baseline {file} has no valid {name!r} in finding {number}; {_WRITE_AGAIN}")
    values["calls"] = tuple(values["calls"])
    return Identity(**values)
