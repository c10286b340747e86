"""Each command's JSON. `schema.json` describes it. Within a version, fields are only ever added."""

from typing import Any

from migrate.report import messages, protection, safe
from migrate.report.formats import findings_json, verification_json
from migrate.report.model import Report

VERSION = 1


def document(command: str, fields: dict[str, Any]) -> str:
    return safe.dumps({"version": VERSION, "command": command, **fields})


def render(report: Report) -> str:
    if report.command == "verify":
        return document("verify", verification_json.as_json(report.runs[0].verification))
    fields = findings_json.as_json(report.migration)
    if report.diagnosis:
        fields |= {"verdict": report.diagnosis.verdict, "detail": report.diagnosis.detail}
        fields["protection"] = protection.as_json(report.diagnosis.protection)
    if standing := report.standing:
        for found, finding in zip(fields["findings"], report.findings, strict=True):
            found["new"] = finding not in standing.known
        fields["baseline"] = {
            "known": len(standing.known),
            "new": len(report.new_findings),
            "stale": standing.stale,
        }
    if report.command == "report":
        _add_runs(fields, report)
    return document(report.command, fields)


def _add_runs(fields: dict[str, Any], report: Report) -> None:
    states = {each.finding: each.state for each in report.entries}
    for found, finding in zip(fields["findings"], report.findings, strict=True):
        found["state"] = states[finding]
    counts = messages.tally(report)
    fields["status"] = report.status
    fields["progress"] = {state: counts[state] for state in messages.MEANINGS}
    fields["targets"] = [
        {"target": run.target, "arguments": list(run.arguments), "before": run.before}
        | verification_json.as_json(run.verification)
        for run in report.runs
    ]
