"""What became of the files that a run wrote, in words and as JSON."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from migrate.report.limits import first_few
from migrate.report.paths import shown
from migrate.sandbox.protection import SETTING, Protection, RefusedWrite, Write

MOST_NAMED = 4
MOST_IN_JSON = 100
_PACKAGE_FILES = (".cache", ".config", ".matplotlib", ".ipython", ".imageio", ".keras")
_LIMITS = {
    "none": f"real files were not protected, because {SETTING} is none",
    "read-only": "real files were read-only, so a program that changes one fails here",
}


def sentences(protection: Protection | None) -> list[str]:
    """Return the sentences that say how a run was protected, and what became of its writes."""
    if protection is None:
        return []
    said = [_LIMITS[protection.mechanism]] if protection.mechanism in _LIMITS else []
    said += [f"refused: a write to {write.url}{_at(write)}" for write in protection.refused[:MOST_NAMED]]
    if protection.kept:
        said.append(f"kept: {_named(protection.kept)}")
    if protection.withheld:
        said.append(f"not kept, since that could lose a file that was moved: {_named(protection.withheld)}")
    if discarded := [write for write in protection.discarded if not _is_of_other_package(write)]:
        hint = "--allow-write PATH keeps what a run on real data writes"
        said.append(f"discarded: {_named(discarded)}; {hint}")
    if protection.interference:
        said.append(protection.interference)
    return said


def _is_of_other_package(write: Write) -> bool:
    """Whether a write is a setting or a cache that a library creates in the home folder on import."""
    home = Path(os.path.expanduser("~"))
    return write.action == "created" and any(
        write.path.is_relative_to(home / name) for name in _PACKAGE_FILES
    )


def _at(refused: RefusedWrite) -> str:
    """Return " at path:line" for a refused write, or "" if its place is unknown."""
    return f" at {shown(refused.path)}:{refused.line}" if refused.path else ""


def _named(writes: Sequence[Write]) -> str:
    """Return the first few writes in words, and how many more there are."""
    names = [f"{shown(write.path)} ({write.action})" for write in writes]
    return first_few(names, MOST_NAMED, ", ", " and {:,} more")


def as_json(protection: Protection | None) -> dict[str, Any] | None:
    """Return the JSON field "protection", with each list cut to `MOST_IN_JSON`."""
    if protection is None:
        return None

    def listed(writes: Sequence[Write]) -> list[dict[str, str]]:
        return [{"path": shown(write.path), "action": write.action} for write in writes[:MOST_IN_JSON]]

    return {
        "mechanism": protection.mechanism,
        "discarded": listed(protection.discarded),
        "kept": listed(protection.kept),
        "withheld": listed(protection.withheld),
        "blocked": list(protection.blocked[:MOST_IN_JSON]),
        "refused": [
            {"url": write.url, "path": shown(write.path) if write.path else None, "line": write.line}
            for write in protection.refused[:MOST_IN_JSON]
        ],
    }
