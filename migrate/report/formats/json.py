"""Each command's JSON. `schema.json` describes it. Within a version, fields are only ever added."""

from typing import Any

from migrate.report import messages, protection, safe
from migrate.report.formats import findings_json, verification_json
from migrate.report.model import Report

VERSION = 1


def document(command: str, fields: dict[str, Any]) -> str:
    """Return a command's JSON text: the version, the command and the fields."""
    return safe.dumps({"version": VERSION, "command": command, **fields})


def render(report: Report) -> str:
    """Return the JSON of `check`, `verify`, `doctor` or `report`."""
    if report.command == "verify":
        return document("verify", verification_json.as_json(report.runs[0].verification))
    fields = findings_json.as_json(report.migration)
    if report.diagnosis:
        fields |= {"verdict": report.diagnosis.verdict, "detail": report.diagnosis.detail}
        fields["protection"] = protection.as_json(report.diagnosis.protection)
    if baseline := report.baseline:
        for found, finding in zip(fields["findings"], report.findings, strict=True):
            found["new"] = finding not in baseline.known
        fields["baseline"] = {
            "known": len(baseline.known),
            "new": len(report.new_findings),
            "stale": baseline.stale,
        }
    if report.command == "report":
        _add_runs(fields, report)
    return document(report.command, fields)


def _add_runs(fields: dict[str, Any], report: Report) -> None:
    """Add the fields that only `report` has: each finding's state, the progress, and the targets."""
    states = {item.finding: item.state for item in report.items}
    for found, finding in zip(fields["findings"], report.findings, strict=True):
        found["state"] = states[finding]
    counts = messages.count_states(report)
    fields["status"] = report.status
    fields["progress"] = {state: counts[state] for state in messages.MEANINGS}
    fields["targets"] = [
        {"target": run.target, "arguments": list(run.arguments), "before": run.before}
        | verification_json.as_json(run.verification)
        for run in report.runs
    ]
