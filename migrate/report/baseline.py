"""The baseline file: the findings that a team knows of, so that only new ones fail a run.

Users commit this file. A change to its layout takes a new version, and the old ones must still open.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from migrate.model.findings import QUEUE_PIPELINE, Finding, Migration, UserError
from migrate.report.identity import Identity, identify
from migrate.report.paths import relative

VERSION = 1
_WRITE_AGAIN = "restore it, or delete it and run `tfdata-migrate check --update-baseline`"

# A finding is known if it agrees with an entry in one of these ways. The closest are tried first.
_LIKENESSES: tuple[Callable[[Identity], Hashable], ...] = (
    lambda each: each,
    lambda each: (each.rule, each.path, each.scope, each.code),  # A stage was changed.
    lambda each: (each.rule, each.path, each.calls, each.code),  # Its function was renamed.
    lambda each: (each.rule, each.path, each.scope, each.calls),  # Its line was edited.
)


@dataclass(frozen=True)
class Baseline:
    findings: tuple[Identity, ...] = ()
    # The most pipelines that the file has held. Progress counts from here.
    pipelines_at_start: int = 0


@dataclass(frozen=True)
class Standing:
    """How a run compares with the baseline."""

    known: frozenset[Finding]
    # The entries that nothing matches any more, and the pipelines that have gone since the start.
    # Both are None unless the whole project was checked.
    stale: int | None = None
    migrated: int | None = None


def compare(baseline: Baseline, migration: Migration, root: Path, is_whole: bool) -> Standing:
    new = dict(zip(migration.findings, identify(migration.findings, root), strict=True))
    unseen = _unseen(baseline, migration, root)
    left = [each for each in baseline.findings if each not in unseen]
    for likeness in _LIKENESSES:
        left = _pair_off(new, left, likeness)
    # A file that has gone may have been moved.
    homeless = [each for each in left if not (root / each.path).exists()]
    unmoved = _pair_off(new, homeless, lambda each: (each.rule, each.scope, each.calls, each.code))
    known = frozenset(migration.findings) - new.keys()
    if not is_whole:
        return Standing(known)
    remaining = _pipelines([*migration.findings, *unseen])
    return Standing(
        known, len(left) - len(homeless) + len(unmoved), max(0, baseline.pipelines_at_start - remaining)
    )


def _pair_off(
    new: dict[Finding, Identity], entries: list[Identity], likeness: Callable[[Identity], Hashable]
) -> list[Identity]:
    """Takes from `new` what the entries match, one finding for each. Returns the entries that are left."""
    waiting = defaultdict(list)
    for entry in entries:
        waiting[likeness(entry)].append(entry)
    for finding, identity in list(new.items()):
        if alike := waiting[likeness(identity)]:
            alike.pop()
            del new[finding]
    return [entry for alike in waiting.values() for entry in alike]


def _unseen(baseline: Baseline, migration: Migration, root: Path) -> list[Identity]:
    """A file that cannot be read still holds its findings, as far as anyone knows."""
    unreadable = {relative(each.place.path, root) for each in migration.unreadable}
    return [each for each in baseline.findings if each.path in unreadable]


def _pipelines(findings: Sequence[Finding | Identity]) -> int:
    return sum(each.rule == QUEUE_PIPELINE for each in findings)


def updated(baseline: Baseline, migration: Migration, root: Path) -> Baseline:
    findings = sorted([*identify(migration.findings, root), *_unseen(baseline, migration, root)])
    return Baseline(tuple(findings), max(baseline.pipelines_at_start, _pipelines(findings)))


def dumps(baseline: Baseline) -> str:
    document = {
        "version": VERSION,
        "pipelines_at_start": baseline.pipelines_at_start,
        "findings": [asdict(each) for each in baseline.findings],
    }
    return json.dumps(document, indent=2) + "\n"


def read(file: Path) -> Baseline:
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
    entries = (_entry(each, n, file) for n, each in enumerate(document["findings"], 1))
    return Baseline(tuple(entries), document["pipelines_at_start"])


def _entry(entry: Any, number: int, file: Path) -> Identity:
    given = entry if isinstance(entry, dict) else {}
    values: dict[str, Any] = {each.name: given.get(each.name) for each in fields(Identity)}
    for name, value in values.items():
        is_list = isinstance(value, list) and all(isinstance(each, str) for each in value)
        if not (is_list if name == "calls" else isinstance(value, str)):
            raise UserError(f"the baseline {file} has no valid {name!r} in finding {number}; {_WRITE_AGAIN}")
    values["calls"] = tuple(values["calls"])
    return Identity(**values)
