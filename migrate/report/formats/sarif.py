"""SARIF 2.1.0, within the limits of GitHub code scanning."""

import base64
import gzip
import os
import re
from codecs import BOM_UTF8
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import quote

from migrate.model.findings import RULES, FileChange, Place
from migrate.report import limits, messages, safe
from migrate.report.model import Report
from migrate.report.paths import relative, repository_of
from migrate.report.problems import OTHER_RULES, Problem, in_file, problems
from migrate.source import line_diff

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
MOST_RESULTS = 5_000
MOST_LOCATIONS = 100
MOST_ZIPPED_BYTES = 10_000_000


def render(report: Report) -> str:
    """Return the report as SARIF, cut to GitHub's limits on results and size."""
    found, top = problems(report), repository_of(report.root)
    rules = list(dict.fromkeys(problem.rule for problem in found))
    results = [
        _result(problem, report, top) | {"ruleIndex": rules.index(problem.rule)}
        for problem in found[:MOST_RESULTS]
    ]
    driver = {
        "name": "tfdata-migrate",
        "version": version("tfdata-migrate"),
        "rules": list(map(_rule, rules)),
    }

    def document(count: int) -> str:
        cut = f"Cut to {count:,} of {len(found):,} results. The JSON and HTML reports have them all."
        notes = [{"level": "warning", "message": {"text": cut}}] if count < len(found) else []
        invocation = {
            # GitHub rejects the whole upload otherwise. What could not be read or decided is a result.
            "executionSuccessful": True,
            "exitCode": report.status,
            "toolExecutionNotifications": notes,
        }
        run = {
            "tool": {"driver": driver},
            "invocations": [invocation],
            "columnKind": "unicodeCodePoints",
            "newlineSequences": ["\r\n", "\n", "\r"],
            "results": results[:count],
        }
        return safe.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})

    return limits.fitted(
        document, len(results), lambda text: len(gzip.compress(text.encode(), 1)) <= MOST_ZIPPED_BYTES
    )


def _rule(rule: str) -> dict[str, Any]:
    """Return the SARIF description of a rule, from its page."""
    page = messages.rule_page(rule).partition("\n\n")[2] if rule in RULES else OTHER_RULES[rule]
    opening = " ".join(page.partition("\n\n")[0].split())
    summary = re.sub(r"^Found by [^.]*\. ", "", opening)
    return {
        "id": rule,
        "shortDescription": {"text": _plain(summary.partition(". ")[0])},
        "fullDescription": {"text": _plain(summary)},
        "help": {"text": _plain(page), "markdown": _plain(page)},
    }


def _plain(text: str) -> str:
    """Double the braces in a text, since single braces mark a placeholder in SARIF."""
    return re.sub(r"[{}]", r"\g<0>\g<0>", text)


def _message(text: str) -> dict[str, str]:
    """Return a SARIF message, with the square brackets escaped that would mark a link."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", _plain(text))}


def _result(problem: Problem, report: Report, top: Path) -> dict[str, Any]:
    """Return a problem as a SARIF result, with its related places and its fix."""
    result: dict[str, Any] = {
        "ruleId": problem.rule,
        "level": problem.level,
        "message": _message(problem.text),
        "locations": [_location(problem.place, top)],
        # GitHub's upload adds `primaryLocationLineHash` itself, and warns of any other value there.
        "partialFingerprints": {"tfdataMigrate/v1": problem.fingerprint},
    }
    if report.baseline:
        result["baselineState"] = "unchanged" if problem.is_known else "new"
    if not (finding := problem.finding):
        return result
    reasons = [finding.refusal.reason] if finding.refusal else []
    notes = [note for note in (*reasons, *finding.stages, *finding.related) if note.place != finding.place]
    if len(notes) >= MOST_LOCATIONS:
        result["message"]["text"] += f"\nCut to {MOST_LOCATIONS - 1} of {len(notes)} related places."
    result["relatedLocations"] = [
        {"id": number, **_location(in_file(note), top), "message": _message(safe.line(note.text))}
        for number, note in enumerate(notes[: MOST_LOCATIONS - 1], 1)
    ]
    if changes := [change for change in report.changes_of(finding) if change.before != change.after]:
        edits = [
            {"artifactLocation": _file(change.path, top), "replacements": _replacements(change)}
            for change in changes
        ]
        result["fixes"] = [{"description": {"text": "Convert to tf.data"}, "artifactChanges": edits}]
    return result


def _file(path: Path, top: Path) -> dict[str, str]:
    """Return a file's `artifactLocation`, from the top of the repository."""
    return {"uri": quote(os.fsencode(relative(path, top))), "uriBaseId": "%SRCROOT%"}


def _location(place: Place, top: Path) -> dict[str, Any]:
    # Where no end is known, the region takes the rest of the line.
    end = (place.end_line, place.end_column) if place.end_line else (place.line + 1, 1)
    region = _region((place.line, place.column), end)
    return {"physicalLocation": {"artifactLocation": _file(place.path, top), "region": region}}


def _region(start: tuple[int, int], end: tuple[int, int]) -> dict[str, int]:
    return {"startLine": start[0], "startColumn": start[1], "endLine": end[0], "endColumn": end[1]}


def _replacements(change: FileChange) -> list[dict[str, Any]]:
    """Return a file's change as replacements of whole lines: as text if it is UTF-8, otherwise as bytes."""
    old, new = (raw.removeprefix(BOM_UTF8).splitlines(keepends=True) for raw in (change.before, change.after))
    edits = [(first, last, b"".join(lines)) for first, last, lines in line_diff.replacements(old, new)]

    def start_of(index: int) -> tuple[int, int]:
        is_past_open_end = index == len(old) and not old[-1].endswith((b"\n", b"\r"))
        return (index, len(old[-1].decode()) + 1) if is_past_open_end else (index + 1, 1)

    if all(raw.decode(errors="replace").encode() == raw for raw in (change.before, change.after)):
        return [
            {
                "deletedRegion": _region(start_of(first), start_of(last)),
                "insertedContent": {"text": text.decode()},
            }
            for first, last, text in edits
        ]
    offsets = [0, *accumulate(map(len, old))]
    return [
        {
            "deletedRegion": {"byteOffset": offsets[first], "byteLength": offsets[last] - offsets[first]},
            "insertedContent": {"binary": base64.b64encode(text).decode()},
        }
        for first, last, text in edits
    ]
