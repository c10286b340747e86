"""Changed files as edits that an editor can apply."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from lsprotocol import types

from migrate.model.findings import FileChange
from migrate.server.capabilities import Abilities
from migrate.server.documents import Document, split_lines
from migrate.server.view import View

Edits = list[tuple[Document, list[types.TextEdit]]]

_ANNOTATION = "changes"


def hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, Sequence[str]]]:
    """The start and end of each run of old lines that changes, and the lines that take its place."""
    for tag, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield start, end, new[first:last]


def text_edits(view: View, changes: Sequence[FileChange]) -> Edits:
    """Whole lines, so they fit however the editor decodes a file that it has yet to open."""
    found: Edits = []
    for change in changes:
        file = view.file(change.path, change.before)
        texts = map(split_lines, file.texts(change.before)), map(split_lines, file.texts(change.after))
        for document, old, new in zip(file.documents, *texts, strict=True):
            edits = [
                types.TextEdit(types.Range(document.position(start), document.position(end)), "".join(lines))
                for start, end, lines in hunks(old, new)
            ]
            found += [(document, edits)] if edits else []
    return found


def workspace_edit(edits: Edits, warnings: Sequence[str], abilities: Abilities) -> types.WorkspaceEdit:
    """One edit, so one step to undo. Where it can, the editor has the warnings confirmed first."""
    if not abilities.versioned_edits:
        return types.WorkspaceEdit(changes={document.uri: each for document, each in edits})
    confirms = bool(warnings) and abilities.annotated_edits and not abilities.asks_in_dialog
    annotation = types.ChangeAnnotation("Change of behaviour", True, " ".join(warnings))
    return types.WorkspaceEdit(
        document_changes=[
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(uri=document.uri, version=document.version),
                [types.AnnotatedTextEdit(_ANNOTATION, e.range, e.new_text) for e in each]
                if confirms
                else each,
            )
            for document, each in edits
        ],
        change_annotations={_ANNOTATION: annotation} if confirms else None,
    )
