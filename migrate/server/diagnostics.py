"""Findings as the editor's underlines."""

import logging
from dataclasses import replace

from lsprotocol import types

from migrate.model.findings import Finding, Note, UserError
from migrate.server.buffers import Buffer
from migrate.server.documents import Document
from migrate.server.projects import Projects
from migrate.server.view import FileView

SOURCE = "tfdata-migrate"
_MOST_LINKS = 3

Diagnostics = list[tuple[Document, types.Diagnostic]]


def check(projects: Projects, buffer: Buffer) -> Diagnostics:
    """Return the diagnostics of an open file, each with its document.

    This never raises: a file that could not be checked gets a diagnostic, lest it pass for a clean one.
    """
    try:
        view = projects.view(buffer) if buffer.documents else None
        return _diagnostics(view) if view else []
    except UserError as error:
        cause = str(error)
    except Exception as error:
        logging.getLogger(__name__).exception("Cannot check %s", buffer.uri)
        cause = f"tfdata-migrate failed with {error!r}; please report this, with the server's log"
    first = buffer.documents[0]
    return [(first, _unchecked(types.Range(first.position(0), first.position(0, len(first.text))), cause))]


def _diagnostics(view: FileView) -> Diagnostics:
    """Return a diagnostic for each finding in the file, and one if the file cannot be parsed."""
    found = [underline(view, finding) for finding in view.migration.findings if view.places(finding)]
    for note in view.migration.unreadable:
        if note.place.path == view.path:
            document, span = view.buffer.locate(note.place)
            found.append((document, _unchecked(span, f"this file {note.text}")))
    return found


def _unchecked(span: types.Range, cause: str) -> types.Diagnostic:
    """Return the diagnostic that says why a file was not checked."""
    message = f"Not checked for queue pipelines: {cause}"
    return types.Diagnostic(span, message, types.DiagnosticSeverity.Information, source=SOURCE)


def underline(view: FileView, finding: Finding) -> tuple[Document, types.Diagnostic]:
    """Return a finding's diagnostic, and the document that it belongs in."""
    place = view.places(finding)[0]
    document, span = view.buffer.locate(place)
    notes = [note for note in (*finding.stages, *finding.related) if note.place != place]
    if finding.is_pipeline:
        # It is kept short, because editors show it above the hover's diff.
        severity, details = types.DiagnosticSeverity.Warning, changes_or_reason(view, finding)
        notes = notes[:_MOST_LINKS]
        if finding.refusal:
            notes.append(replace(finding.refusal.reason, text="declined here"))
        elif details:
            noun = "changes" if len(details) > 1 else "change"
            details = [f"The rewrite lists {len(details)} {noun} of behaviour."]
    else:
        severity = types.DiagnosticSeverity.Warning if finding.is_warning else types.DiagnosticSeverity.Error
        details = [f"Help: {finding.help}"]
    return document, types.Diagnostic(
        span,
        "\n".join([finding.message, *details]),
        severity,
        code=finding.rule,
        source=SOURCE,
        related_information=[_related(view, note) for note in notes],
    )


def changes_or_reason(view: FileView, pipeline: Finding) -> list[str]:
    """Return lines that say what a pipeline's rewrite changes, or why the pipeline is declined."""
    if not (refusal := pipeline.refusal):
        return [f"Change: {change}" for change in pipeline.changes]
    place = refusal.reason.place
    where = f"{view.name(place.path, place.cell)}:{place.line}"
    others = [f"Also, at line {other.reason.place.line}: {other.reason.text}" for other in refusal.others]
    return [f"Declined at {where}: {refusal.reason.text}", f"Next step: {refusal.next_step}", *others]


def _related(view: FileView, note: Note) -> types.DiagnosticRelatedInformation:
    return types.DiagnosticRelatedInformation(view.location(note.place), note.text)
