"""What `doctor` found, for a terminal and as JSON."""

from typing import Any

from rich.console import Console
from rich.text import Text

from migrate.doctor.diagnosis import Diagnosis
from migrate.model.findings import Migration
from migrate.report import findings_json, findings_text


def as_json(diagnosis: Diagnosis) -> dict[str, Any]:
    findings = findings_json.as_json(Migration(diagnosis.findings, ()))
    return findings | {"verdict": diagnosis.verdict, "detail": diagnosis.detail}


def print_text(diagnosis: Diagnosis, console: Console) -> None:
    for finding in diagnosis.findings:
        console.print(findings_text.fault_text(finding))
    faults = len(diagnosis.findings)
    tally = {
        "faulty": f"{faults} fault{'s' * (faults != 1)}.",
        "healthy": f"No fault found: {diagnosis.detail}.",
        "undecided": f"Undecided: {diagnosis.detail}.",
    }[diagnosis.verdict]
    # The detail can quote the program's own errors, which must not steer the terminal.
    console.print(Text("".join(each if each.isprintable() else "?" for each in tally), style="bold"))
