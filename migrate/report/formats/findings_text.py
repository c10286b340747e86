"""Findings for a person at a terminal."""

from collections.abc import Container, Iterable

from rich.console import Console
from rich.text import Text

from migrate.model.findings import QUEUE_PIPELINE, ChangeKind, Finding, Migration, Note, Place
from migrate.report.messages import VECTORIZABLE, count
from migrate.report.paths import shown_line, shown_place
from migrate.report.safe import for_terminal


def print_findings(
    migration: Migration, console: Console, written: bool, vectorize: bool, hidden: Container[Finding] = ()
) -> None:
    """Print each finding that is not `hidden`, the notices, and a closing count.

    `written` says that `fix` has written the changes, and `vectorize` that its option was on.
    """
    seen: set[int | None] = set()
    for finding, *equal in _grouped(finding for finding in migration.findings if finding not in hidden):
        if finding.is_pipeline:
            text = _pipeline(finding, with_changes=finding.change_set not in seen)
            if finding.vectorizable and not (vectorize or written):
                text += _labelled("speed", VECTORIZABLE)
            seen.add(finding.change_set)
        else:
            text = fault_text(finding)
        if equal:
            text += _labelled("the same at", ", ".join(shown_line(other.place) for other in equal))
        console.print(text)
    for notice in migration.notices:
        heading = Text.assemble(("warning", "bold yellow"), (for_terminal(f": {notice.text}") + "\n", "bold"))
        console.print(heading + _excerpt(notice.place, notice.source_line, "yellow"))
    for gap in migration.reader_gaps:
        console.print(Text.assemble(("note", "bold"), for_terminal(f": {gap.text}"), "\n"))
    console.print(Text(_tally(migration, written), style="bold"))


def _grouped(findings: Iterable[Finding]) -> Iterable[list[Finding]]:
    """Group the faults that have one message, and the pipelines that are declined for one reason."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        key = finding.refusal or finding if finding.is_pipeline else (finding.message, finding.fixable)
        groups.setdefault(key, []).append(finding)
    return groups.values()


def _tally(migration: Migration, written: bool) -> str:
    """Return the closing line, which counts the pipelines and the faults."""
    pipelines = [finding for finding in migration.findings if finding.is_pipeline]
    faults = [finding for finding in migration.findings if not finding.is_pipeline]
    fixable, cured = (sum(finding.fixable for finding in group) for group in (pipelines, faults))
    parts = []
    if pipelines:
        done = f"{fixable} converted" if written else f"`fix` converts {fixable}"
        rest = f"; {len(pipelines) - fixable} declined" if len(pipelines) > fixable else ""
        noun = (
            "queue pipeline" if all(finding.rule == QUEUE_PIPELINE for finding in pipelines) else "pipeline"
        )
        parts.append(f"{count(len(pipelines), noun)}: {done}{rest}.")
    if written and 0 < fixable < len(pipelines):
        parts.append("The migration is partial: the project still needs queue runners.")
    if faults:
        parts.append(count(len(faults), "fault") + (" left." if written else f": `fix` cures {cured}."))
    return " ".join(parts) or "Nothing found."


def fault_text(finding: Finding) -> Text:
    """Return a fault laid out like a compiler error, with its notes, its help, and whether `fix` cures it."""
    level, style = ("warning", "bold yellow") if finding.is_warning else ("error", "bold red")
    text = Text.assemble(
        (f"{level}[{finding.rule}]", style), (for_terminal(f": {finding.message}") + "\n", "bold")
    )
    text += _excerpt(finding.place, finding.source_line, "red")
    for note in finding.related:
        text += _labelled("note", note.text) + _elsewhere(note, finding.place, "blue")
    outlook = finding.refusal.reason.text if finding.refusal else "cures this"
    return text + _labelled("help", finding.help) + _labelled("fix", outlook)


def _pipeline(finding: Finding, with_changes: bool) -> Text:
    """Return a pipeline's text: its state, its stages, and its reason or its changes."""
    state, colour = ("declined", "yellow") if finding.refusal else ("fixable", "green")
    if finding.refusal and not finding.refusal.is_input:
        state = "no input"
    text = Text.assemble((f"{state}[{finding.rule}]", f"bold {colour}"), (f": {finding.message}\n", "bold"))
    text += _excerpt(finding.place, finding.source_line, colour)
    others = [stage for stage in finding.stages if stage.place != finding.place]
    for stage in others:
        text.append(for_terminal(f"   = {stage.text} at {shown_place(stage.place)}") + "\n", style="dim")
    if refusal := finding.refusal:
        text += _labelled("reason", refusal.reason.text) + _elsewhere(refusal.reason, finding.place, colour)
        text += _labelled("next step", refusal.next_step)
        for other in refusal.others:
            text += _labelled(
                "also", f"{shown_place(other.reason.place)}: {other.reason.text}. {other.next_step}"
            )
    for change in finding.listed_changes if with_changes else ():
        if change.kind is not ChangeKind.VERSION:  # That is said at the end.
            text += _labelled("change", change.text)
    for note in finding.leftovers:
        text += _labelled("left to you", f"{shown_place(note.place)}: {note.text}")
    return text


def _labelled(label: str, words: str) -> Text:
    """Return a line of the form "= label: words"."""
    return Text.assemble((f"   = {label}: ", "bold"), for_terminal(words), "\n")


def _elsewhere(note: Note, place: Place, colour: str) -> Text:
    """Return the excerpt of a note's line, or nothing if the note is at `place`."""
    return Text() if note.place == place else _excerpt(note.place, note.source_line, colour)


def _excerpt(place: Place, line: str, colour: str) -> Text:
    """Return a place, its source line, and carets below the code."""
    end = place.end_column - 1 if place.end_line == place.line else len(line.rstrip())
    lead = len(line[: place.column - 1].expandtabs(4).lstrip())
    marks = " " * lead + "^" * max(1, len(line[place.column - 1 : end]))
    return Text.assemble(
        ("  --> ", "blue"),
        for_terminal(shown_place(place)) + "\n",
        ("   | ", "blue"),
        for_terminal(line.expandtabs(4).strip()) + "\n",
        ("   | ", "blue"),
        (marks + "\n", colour),
    )
