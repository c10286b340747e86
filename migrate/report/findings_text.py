"""Findings for a person at a terminal."""

import re

from rich.console import Console
from rich.text import Text

from migrate.model.findings import QUEUE_PIPELINE, Finding, Migration, Note, Place
from migrate.report.paths import shown_place


def print_findings(migration: Migration, console: Console, written: bool) -> None:
    seen: set[int | None] = set()
    for finding in migration.findings:
        if finding.rule == QUEUE_PIPELINE:
            console.print(_pipeline(finding, written, with_changes=finding.change_set not in seen))
            seen.add(finding.change_set)
        else:
            console.print(fault_text(finding))
    console.print(Text(_tally(migration, written), style="bold"))


def print_unreadable(migration: Migration, console: Console) -> None:
    for note in migration.unreadable:
        console.print(Text.assemble(("error: ", "bold red"), _safe(f"{shown_place(note.place)} {note.text}")))


def _tally(migration: Migration, written: bool) -> str:
    pipelines = [each for each in migration.findings if each.rule == QUEUE_PIPELINE]
    faults = [each for each in migration.findings if each.rule != QUEUE_PIPELINE]
    fixable, cured = (sum(each.fixable for each in group) for group in (pipelines, faults))
    parts = []
    if pipelines:
        done = (
            f"{fixable} converted, in {_count(len(migration.files), 'file')}"
            if written
            else f"`fix` converts {fixable}"
        )
        rest = f"; {len(pipelines) - fixable} declined" if len(pipelines) > fixable else ""
        parts.append(f"{_count(len(pipelines), 'queue pipeline')}: {done}{rest}.")
    if faults:
        parts.append(_count(len(faults), "fault") + (" left." if written else f": `fix` cures {cured}."))
    return " ".join(parts) or "Nothing found."


def fault_text(finding: Finding) -> Text:
    text = Text.assemble(
        (f"error[{finding.rule}]", "bold red"), (_safe(f": {finding.message}") + "\n", "bold")
    )
    text += _excerpt(finding.place, finding.source_line, "red")
    for note in finding.related:
        text += _labelled("note", note.text) + _elsewhere(note, finding.place, "blue")
    outlook = finding.refusal.reason.text if finding.refusal else "cures this"
    return text + _labelled("help", finding.help) + _labelled("fix", outlook)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _safe(text: str) -> str:
    """Source text and file names must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def _pipeline(finding: Finding, written: bool, with_changes: bool) -> Text:
    state, colour = (
        ("declined", "yellow") if finding.refusal else ("converted" if written else "fixable", "green")
    )
    text = Text.assemble((f"{state}[{finding.rule}]", f"bold {colour}"), (f": {finding.message}\n", "bold"))
    text += _excerpt(finding.place, finding.source_line, colour)
    others = [each for each in finding.stages if each.place != finding.place]
    for each in others:
        text.append(_safe(f"   = {each.text} at {shown_place(each.place)}") + "\n", style="dim")
    if refusal := finding.refusal:
        text += _labelled("reason", refusal.reason.text) + _elsewhere(refusal.reason, finding.place, colour)
        text += _labelled("next step", refusal.next_step)
    for change in finding.changes if with_changes else ():
        text += _labelled("change", change)
    return text


def _labelled(label: str, words: str) -> Text:
    return Text.assemble((f"   = {label}: ", "bold"), _safe(words), "\n")


def _elsewhere(note: Note, place: Place, colour: str) -> Text:
    return Text() if note.place == place else _excerpt(note.place, note.source_line, colour)


def _excerpt(place: Place, line: str, colour: str) -> Text:
    end = place.end_column - 1 if place.end_line == place.line else len(line.rstrip())
    lead = len(line[: place.column - 1].expandtabs(4).lstrip())
    marks = " " * lead + "^" * max(1, len(line[place.column - 1 : end]))
    return Text.assemble(
        ("  --> ", "blue"),
        _safe(shown_place(place)) + "\n",
        ("   | ", "blue"),
        _safe(line.expandtabs(4).strip()) + "\n",
        ("   | ", "blue"),
        (marks + "\n", colour),
    )
