"""Findings as the editor's underlines."""

import logging
from dataclasses import replace

from lsprotocol import types

from migrate.model.findings import QUEUE_PIPELINE, Finding, Note, UserError
from migrate.server.buffers import Buffer
from migrate.server.documents import Document
from migrate.server.projects import Projects
from migrate.server.view import View

SOURCE = "tfdata-migrate"
_MOST_LINKS = 3

Found = list[tuple[Document, types.Diagnostic]]


def check(projects: Projects, buffer: Buffer) -> Found:
    """Never raises: a file that could not be checked says so, lest it pass for a clean one."""
    try:
        view = projects.view(buffer) if buffer.documents else None
        return _found(view) if view else []
    except UserError as error:
        cause = str(error)
    except Exception as error:
        logging.getLogger(__name__).exception("Cannot check %s", buffer.uri)
        cause = f"tfdata-migrate failed with {error!r}; please report this, with the server's log"
    first = buffer.documents[0]
    return [(first, _unchecked(types.Range(first.position(0), first.position(0, len(first.text))), cause))]


def _found(view: View) -> Found:
    found = [underline(view, each) for each in view.migration.findings if view.places(each)]
    for note in view.migration.unreadable:
        if note.place.path == view.path:
            document, span = view.buffer.locate(note.place)
            found.append((document, _unchecked(span, f"this file {note.text}")))
    return found


def _unchecked(span: types.Range, cause: str) -> types.Diagnostic:
    message = f"Not checked for queue pipelines: {cause}"
    return types.Diagnostic(span, message, types.DiagnosticSeverity.Information, source=SOURCE)


def underline(view: View, finding: Finding) -> tuple[Document, types.Diagnostic]:
    place = view.places(finding)[0]
    document, span = view.buffer.locate(place)
    notes = [each for each in (*finding.stages, *finding.related) if each.place != place]
    if finding.rule == QUEUE_PIPELINE:
        # It is kept short, because editors show it above the hover's diff.
        severity, details = types.DiagnosticSeverity.Warning, outlook(view, finding)
        notes = notes[:_MOST_LINKS]
        if finding.refusal:
            notes.append(replace(finding.refusal.reason, text="declined here"))
        elif details:
            details = [f"The rewrite lists {len(details)} change{'s' * (len(details) > 1)} of behaviour."]
    else:
        severity, details = types.DiagnosticSeverity.Error, [f"Help: {finding.help}"]
    return document, types.Diagnostic(
        span,
        "\n".join([finding.message, *details]),
        severity,
        code=finding.rule,
        source=SOURCE,
        related_information=[_related(view, each) for each in notes],
    )


def outlook(view: View, pipeline: Finding) -> list[str]:
    """What the rewrite changes, or why there is none."""
    if not (refusal := pipeline.refusal):
        return [f"Change: {each}" for each in pipeline.changes]
    place = refusal.reason.place
    where = f"{view.name(place.path, place.cell)}:{place.line}"
    return [f"Declined at {where}: {refusal.reason.text}", f"Next step: {refusal.next_step}"]


def _related(view: View, note: Note) -> types.DiagnosticRelatedInformation:
    return types.DiagnosticRelatedInformation(view.location(note.place), note.text)
