"""Each command's text, for a person at a terminal."""

from dataclasses import replace

from rich.console import Console
from rich.text import Text

from migrate.report import advice, messages, protection
from migrate.report.formats import findings_text, verification_text
from migrate.report.model import Report
from migrate.report.safe import for_terminal


def print_report(report: Report, console: Console) -> None:
    """Print the text output of the report's command."""
    if report.command == "verify":
        verification_text.print_text(report.runs[0].verification, console)
    elif report.diagnosis:
        for finding in report.findings:
            console.print(findings_text.fault_text(finding))
        for sentence in protection.sentences(report.diagnosis.protection):
            console.print(_line(sentence))
        console.print(_line(messages.headline(report), "bold"))
    else:
        _print_findings(report, console)
    if report.command == "report":
        _print_runs(report, console)


def _print_findings(report: Report, console: Console) -> None:
    """Print the findings that the baseline does not know, and the baseline's counts."""
    baseline = report.baseline
    findings_text.print_findings(
        report.migration,
        console,
        written=False,
        vectorize=report.vectorize,
        hidden=baseline.known if baseline else (),
    )
    if baseline:
        stale = f" {baseline.stale} gone: run with --update-baseline." if baseline.stale else ""
        said = f"Baseline: {len(report.new_findings)} new, {len(baseline.known)} known and not shown.{stale}"
        console.print(_line(said, "bold"))


def _print_runs(report: Report, console: Console) -> None:
    """Print each target's verification, the progress, the next steps and the outcome."""
    for run in report.runs:
        console.print(Text("\n") + _line(f"verify {run.name}", "bold underline"))
        verification_text.print_text(replace(run.verification, not_reached=report.not_reached(run)), console)
    counts = messages.count_states(report)
    if parts := [
        f"{counts[state]} {state}" for state in messages.MEANINGS if counts[state] and state != "fault"
    ]:
        console.print(Text(f"\nProgress: {', '.join(parts)}."))
    for number, step in enumerate(advice.next_steps(report), 1):
        if number == 1:
            console.print(Text("\nWhat to do next:", "bold"))
        console.print(_line(f"  {number}. {step.text}"))
        if step.command:
            console.print(_line(f"       {step.command}", "cyan"))
    colour = ("green", "red", "yellow")[report.status]
    console.print(Text(f"\n{messages.outcome(report)}.", f"bold {colour}"))


def _line(text: str, style: str = "") -> Text:
    return Text(for_terminal(text), style)
