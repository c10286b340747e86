"""What became of the files that a run wrote, in words and as JSON."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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
    if protection is None:
        return []
    said = [_LIMITS[protection.mechanism]] if protection.mechanism in _LIMITS else []
    said += [f"refused: a write to {each.url}{_at(each)}" for each in protection.refused[:MOST_NAMED]]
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
    """Whether it is a setting or a cache that a library creates in the home folder when it is imported."""
    home = Path(os.path.expanduser("~"))
    return write.action == "created" and any(
        write.path.is_relative_to(home / name) for name in _PACKAGE_FILES
    )


def _at(refused: RefusedWrite) -> str:
    return f" at {shown(refused.path)}:{refused.line}" if refused.path else ""


def _named(writes: Sequence[Write]) -> str:
    names = [f"{shown(each.path)} ({each.action})" for each in writes[:MOST_NAMED]]
    return ", ".join(names) + f" and {len(writes) - MOST_NAMED:,} more" * (len(writes) > MOST_NAMED)


def as_json(protection: Protection | None) -> dict[str, Any] | None:
    if protection is None:
        return None

    def listed(writes: Sequence[Write]) -> list[dict[str, str]]:
        return [{"path": shown(each.path), "action": each.action} for each in writes[:MOST_IN_JSON]]

    return {
        "mechanism": protection.mechanism,
        "discarded": listed(protection.discarded),
        "kept": listed(protection.kept),
        "withheld": listed(protection.withheld),
        "blocked": list(protection.blocked[:MOST_IN_JSON]),
        "refused": [
            {"url": each.url, "path": shown(each.path) if each.path else None, "line": each.line}
            for each in protection.refused[:MOST_IN_JSON]
        ],
    }
