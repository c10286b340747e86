"""Findings as JSON. Programs rely on these fields, so they are only ever added to."""

from typing import Any

from migrate.model.findings import Finding, Migration, Note, Place
from migrate.report.paths import shown


def as_json(migration: Migration) -> dict[str, Any]:
    """Return the JSON fields for a migration's findings, changed files, unreadable files and notices."""
    return {
        "findings": [_finding(finding) for finding in migration.findings],
        "files": [shown(file.path) for file in migration.files],
        "unreadable": [_note(note) for note in migration.unreadable],
        "notices": [_note(note) for note in (*migration.notices, *migration.reader_gaps)],
    }


def _place(place: Place) -> dict[str, Any]:
    cell = {"cell": place.cell} if place.cell else {}
    return {"path": shown(place.path), **cell, "line": place.line, "column": place.column}


def _note(note: Note) -> dict[str, Any]:
    return {**_place(note.place), "message": note.text}


def _finding(finding: Finding) -> dict[str, Any]:
    found = {
        "rule": finding.rule,
        **_place(finding.place),
        "message": finding.message,
        "fixable": finding.fixable,
    }
    found["stages"] = [_note(stage) for stage in finding.stages]
    if finding.help:
        found |= {"related": [_note(note) for note in finding.related], "help": finding.help}
        found["is_warning"] = finding.is_warning
    if refusal := finding.refusal:
        return found | {
            "reason": refusal.reason.text,
            "reason_at": _place(refusal.reason.place),
            "next_step": refusal.next_step,
            "is_input": refusal.is_input,
            "other_reasons": [
                {
                    "reason": other.reason.text,
                    "reason_at": _place(other.reason.place),
                    "next_step": other.next_step,
                }
                for other in refusal.others
            ],
        }
    return found | {
        "changes": list(finding.changes),
        "leftovers": [_note(note) for note in finding.leftovers],
        "change_set": finding.change_set,
        "vectorizable": finding.vectorizable,
    }
