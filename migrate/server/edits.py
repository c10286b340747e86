"""Changed files as edits that an editor can apply."""

from collections.abc import Sequence

from lsprotocol import types

from migrate.model.findings import FileChange
from migrate.server.capabilities import Capabilities
from migrate.server.documents import Document, split_lines
from migrate.server.view import FileView
from migrate.source import line_diff

Edits = list[tuple[Document, list[types.TextEdit]]]

_ANNOTATION = "changes"


def text_edits(view: FileView, changes: Sequence[FileChange]) -> Edits:
    """Return the edits for each document that the changes touch.

    They replace whole lines, so they fit however the editor decodes a file that it has yet to open.
    """
    found: Edits = []
    for change in changes:
        file = view.file(change.path, change.before)
        texts = map(split_lines, file.texts(change.before)), map(split_lines, file.texts(change.after))
        for document, old, new in zip(file.documents, *texts, strict=True):
            edits = [
                types.TextEdit(types.Range(document.position(start), document.position(end)), "".join(lines))
                for start, end, lines in line_diff.replacements(old, new, coarse=True)
            ]
            found += [(document, edits)] if edits else []
    return found


def workspace_edit(edits: Edits, warnings: Sequence[str], capabilities: Capabilities) -> types.WorkspaceEdit:
    """Return all edits as one workspace edit, which is one step to undo.

    Where it can, the editor has the warnings confirmed first.
    """
    if not capabilities.versioned_edits:
        return types.WorkspaceEdit(changes={document.uri: changes for document, changes in edits})
    confirms = bool(warnings) and capabilities.annotated_edits and not capabilities.asks_in_dialog
    annotation = types.ChangeAnnotation("Change of behaviour", True, " ".join(warnings))
    return types.WorkspaceEdit(
        document_changes=[
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(uri=document.uri, version=document.version),
                [types.AnnotatedTextEdit(_ANNOTATION, edit.range, edit.new_text) for edit in changes]
                if confirms
                else changes,
            )
            for document, changes in edits
        ],
        change_annotations={_ANNOTATION: annotation} if confirms else None,
    )
