"""What the editor has open, kept in step with its notifications."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from migrate.server.buffers import Buffer, NotebookBuffer
from migrate.server.documents import Document


class Editor:
    """pygls keeps the order of cells for us. Its texts go wrong on partial changes, so they are kept here."""

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._documents: dict[str, Document] = {}
        self.buffers: dict[str, Buffer] = {}

    def holder(self, uri: str) -> Buffer | None:
        """The buffer that has this file or cell."""
        found = (each for each in self.buffers.values() if any(part.uri == uri for part in each.documents))
        return next(found, None)

    def open(self, item: types.TextDocumentItem) -> None:
        self._add([item])
        self._gather(item.uri)

    def change(self, params: types.DidChangeTextDocumentParams) -> None:
        self._apply(params.text_document, params.content_changes)
        self._gather(params.text_document.uri)

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> None:
        self._add(params.cell_text_documents)
        self._gather_cells(params.notebook_document.uri)

    def change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> None:
        cells = params.change.cells or types.NotebookDocumentCellChanges()
        if cells.structure:
            for each in cells.structure.did_close or ():
                self._documents.pop(each.uri, None)
            self._add(cells.structure.did_open or ())
        for content in cells.text_content or ():
            self._apply(content.document, content.changes)
        self._gather_cells(params.notebook_document.uri)

    def renew(self, uri: str) -> None:
        """A new state, though of the same text, so that it is checked again."""
        if uri in self.buffers:
            self.buffers[uri] = replace(self.buffers[uri])

    def close(self, uri: str) -> None:
        if buffer := self.buffers.pop(uri, None):
            for each in buffer.documents:
                self._documents.pop(each.uri, None)

    def _add(self, items: Iterable[types.TextDocumentItem]) -> None:
        codec = self._server.workspace.position_codec
        self._documents |= {each.uri: Document(each.uri, each.text, each.version, codec) for each in items}

    def _apply(
        self,
        name: types.VersionedTextDocumentIdentifier,
        changes: Sequence[types.TextDocumentContentChangeEvent],
    ) -> None:
        for change in changes:
            self._documents[name.uri] = self._documents[name.uri].changed(change, name.version)

    def _gather(self, uri: str) -> None:
        self.buffers[uri] = Buffer(uri, (self._documents[uri],))

    def _gather_cells(self, uri: str) -> None:
        workspace = self._server.workspace
        notebook = workspace.get_notebook_document(notebook_uri=uri)
        assert notebook
        cells = [each for each in notebook.cells if each.document in self._documents]
        python = frozenset(
            each.document
            for each in cells
            if each.kind == types.NotebookCellKind.Code
            and workspace.get_text_document(each.document).language_id == "python"
        )
        self.buffers[uri] = NotebookBuffer(uri, tuple(self._documents[c.document] for c in cells), python)
