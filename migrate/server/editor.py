"""What the editor has open, kept in step with its notifications."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from migrate.server.buffers import Buffer, NotebookBuffer
from migrate.server.documents import Document


class Editor:
    """The buffers that the editor has open.

    pygls keeps the order of cells for us. Its texts go wrong on partial changes, so they are kept here.
    """

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._documents: dict[str, Document] = {}
        self.buffers: dict[str, Buffer] = {}

    def buffer_of(self, uri: str) -> Buffer | None:
        """Return the buffer that has this file or cell, or None."""
        found = (
            buffer for buffer in self.buffers.values() if any(part.uri == uri for part in buffer.documents)
        )
        return next(found, None)

    def open(self, item: types.TextDocumentItem) -> None:
        """Add a buffer for a text file that the editor has opened."""
        self._add([item])
        self._update_buffer(item.uri)

    def change(self, params: types.DidChangeTextDocumentParams) -> None:
        """Replace a text file's buffer by one with the editor's changes."""
        self._apply(params.text_document, params.content_changes)
        self._update_buffer(params.text_document.uri)

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> None:
        """Add a buffer for a notebook that the editor has opened."""
        self._add(params.cell_text_documents)
        self._update_notebook_buffer(params.notebook_document.uri)

    def change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> None:
        """Replace a notebook's buffer by one with the added, removed and edited cells."""
        cells = params.change.cells or types.NotebookDocumentCellChanges()
        if cells.structure:
            for cell in cells.structure.did_close or ():
                self._documents.pop(cell.uri, None)
            self._add(cells.structure.did_open or ())
        for content in cells.text_content or ():
            self._apply(content.document, content.changes)
        self._update_notebook_buffer(params.notebook_document.uri)

    def renew(self, uri: str) -> None:
        """Replace a buffer by a copy with the same text, so that it is checked again."""
        if uri in self.buffers:
            self.buffers[uri] = replace(self.buffers[uri])

    def close(self, uri: str) -> None:
        """Forget a file or notebook, and its documents."""
        if buffer := self.buffers.pop(uri, None):
            for document in buffer.documents:
                self._documents.pop(document.uri, None)

    def _add(self, items: Iterable[types.TextDocumentItem]) -> None:
        """Store a document for each newly opened file or cell."""
        codec = self._server.workspace.position_codec
        self._documents |= {item.uri: Document(item.uri, item.text, item.version, codec) for item in items}

    def _apply(
        self,
        name: types.VersionedTextDocumentIdentifier,
        changes: Sequence[types.TextDocumentContentChangeEvent],
    ) -> None:
        """Apply the editor's changes to one stored document."""
        for change in changes:
            self._documents[name.uri] = self._documents[name.uri].changed(change, name.version)

    def _update_buffer(self, uri: str) -> None:
        self.buffers[uri] = Buffer(uri, (self._documents[uri],))

    def _update_notebook_buffer(self, uri: str) -> None:
        workspace = self._server.workspace
        notebook = workspace.get_notebook_document(notebook_uri=uri)
        assert notebook
        cells = [cell for cell in notebook.cells if cell.document in self._documents]
        python = frozenset(
            cell.document
            for cell in cells
            if cell.kind == types.NotebookCellKind.Code
            and workspace.get_text_document(cell.document).language_id == "python"
        )
        self.buffers[uri] = NotebookBuffer(
            uri, tuple(self._documents[cell.document] for cell in cells), python
        )
