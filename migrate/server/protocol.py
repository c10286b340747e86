"""Connects the messages of the Language Server Protocol to a session."""

import gc
import logging
import sys
import threading
from importlib.metadata import version

from lsprotocol import converters, types
from pygls.exceptions import JsonRpcContentModified
from pygls.lsp.server import LanguageServer

from migrate.server import saving
from migrate.server.actions import APPLY, DECLINE, DeferredFix, actions, resolve_fix
from migrate.server.capabilities import Capabilities
from migrate.server.diagnostics import SOURCE
from migrate.server.edits import workspace_edit
from migrate.server.encodings import incomplete
from migrate.server.hover import hover
from migrate.server.quick_fixes import FIX_ALL, QUICK_FIX, Fix
from migrate.server.session import AnalysisSession

_WATCHED = ("**/*.py", "**/*.ipynb", "**/pyproject.toml", "**/.gitignore")
_UNCHANGED = "tfdata-migrate changed nothing, because"
_STALE = "the code has changed since that action was offered."
_REFUSED = "The editor did not apply the edit from tfdata-migrate."


def serve() -> None:
    """Run the language server on standard input and output, until the editor ends it."""
    # The analysis recurses deeply, and some systems give a thread only half a megabyte.
    threading.stack_size(64 * 2**20)
    # Lets the changes of a burst be read while a check is running.
    sys.setswitchinterval(0.0005)
    gc.disable()  # The session collects between edits.
    # pygls complains of each partial change to a cell, which `Editor` applies by itself.
    logging.getLogger("pygls.workspace.text_document").disabled = True
    # Without a filter on cells we get them all, and so number them as `check` does.
    notebooks = [types.NotebookDocumentFilterWithNotebook(types.NotebookDocumentFilterPattern("**/*.ipynb"))]
    server = LanguageServer(
        SOURCE,
        version("tfdata-migrate"),
        types.TextDocumentSyncKind.Full,
        types.NotebookDocumentSyncOptions(notebooks, save=True),
    )
    session = AnalysisSession(server)
    _follow_texts(server, session)
    _follow_notebooks(server, session)
    _follow_disk(server, session)
    _answer_requests(server, session)
    told = set()
    for method in (types.SHUTDOWN, types.EXIT):
        server.feature(method)(lambda *_, method=method: told.add(method))
    server.start_io()
    if told == {types.EXIT}:  # The protocol asks for this status, and pygls swallows it.
        sys.exit(1)


def _follow_texts(server: LanguageServer, session: AnalysisSession) -> None:
    """Register the handlers for opening, changing, saving and closing text files."""

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        session.editor.open(params.text_document)
        session.refresh(rescan_later=True)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        session.editor.change(params)
        session.refresh()

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        session.saved(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        session.editor.close(params.text_document.uri)
        session.refresh(rescan_later=True)


def _follow_notebooks(server: LanguageServer, session: AnalysisSession) -> None:
    """Register the handlers for opening, changing, saving and closing notebooks."""

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenNotebookDocumentParams) -> None:
        session.editor.open_notebook(params)
        session.refresh(rescan_later=True)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeNotebookDocumentParams) -> None:
        session.editor.change_notebook(params)
        session.refresh()

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveNotebookDocumentParams) -> None:
        session.saved(params.notebook_document.uri)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseNotebookDocumentParams) -> None:
        session.editor.close(params.notebook_document.uri)
        session.refresh(rescan_later=True)


def _follow_disk(server: LanguageServer, session: AnalysisSession) -> None:
    """Register the handlers that have the editor watch the project's files, and rescan when they change."""
    method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES

    @server.feature(types.INITIALIZED)
    def watch(params: types.InitializedParams) -> None:
        if Capabilities.of(server.client_capabilities).watches_files:
            options = {"watchers": [{"globPattern": pattern} for pattern in _WATCHED]}
            server.client_register_capability(
                types.RegistrationParams([types.Registration("files", method, options)])
            )

    @server.feature(method)
    def changed(params: types.DidChangeWatchedFilesParams) -> None:
        session.refresh(rescan_first=True)


def _warn(server: LanguageServer, message: str) -> None:
    """Show a warning in the editor."""
    server.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))


async def _agrees(server: LanguageServer, warnings: list[str]) -> bool:
    """Show the warnings in a dialog, and return whether the user agrees to migrate."""
    question = "\n\n".join(["Migrate with these changes?", *warnings]).replace("`", "")
    choices = [types.MessageActionItem("Migrate")]
    params = types.ShowMessageRequestParams(types.MessageType.Warning, question, choices)
    return await server.window_show_message_request_async(params) is not None


async def _obstacle_in_settings(server: LanguageServer, fix: Fix) -> str:
    """Ask how the editor would open and save the fix's files. Return what is in the way, or ""."""
    uris = [file.path.as_uri() for file in fix.files]
    answers = await server.protocol.send_request_async(saving.SETTINGS_REQUEST, {"uris": uris})
    settings = {
        file: saving.FileSettings(answer["encoding"], answer["isReadOnly"])
        for file, answer in zip(fix.files, answers, strict=True)
    }
    causes = [*saving.obstacles_by_settings(fix.files, fix.closed, settings)]
    return incomplete(causes, fix.command) if causes else ""


def _answer_requests(server: LanguageServer, session: AnalysisSession) -> None:
    """Register the handlers for hovers, code actions and the server's commands."""

    def capabilities() -> Capabilities:
        return Capabilities.of(server.client_capabilities)

    async def edit_for(deferred: DeferredFix) -> types.WorkspaceEdit:
        fix = await session.ask(deferred.uri, lambda view: resolve_fix(view, deferred), rescan=True)
        obstacle = fix.obstacle if fix else _STALE
        if fix and not obstacle and capabilities().tells_file_settings:
            obstacle = await _obstacle_in_settings(server, fix)
        if fix and not obstacle:
            return workspace_edit(fix.edits, fix.confirmation, capabilities())
        message = f"{_UNCHANGED} {obstacle}"
        _warn(server, message)  # Editors do not show this kind of error.
        raise JsonRpcContentModified(message)

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hovered(params: types.HoverParams) -> types.Hover | None:
        return await session.ask(params.text_document.uri, lambda view: hover(view, params, capabilities()))

    options = types.CodeActionOptions([QUICK_FIX, FIX_ALL], resolve_provider=True)

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, options)
    async def listed(params: types.CodeActionParams) -> list[types.Command | types.CodeAction]:
        supported = capabilities()
        has_edits = not supported.resolves_edits and not supported.commands_only
        uri = params.text_document.uri
        return await session.ask(uri, lambda view: actions(view, params, supported), rescan=has_edits) or []

    @server.feature(types.CODE_ACTION_RESOLVE)
    async def resolved(action: types.CodeAction) -> types.CodeAction:
        if action.data:
            action.edit = await edit_for(converters.get_converter().structure(action.data, DeferredFix))
        return action

    @server.command(APPLY)
    async def apply(deferred: DeferredFix) -> None:
        if deferred.warnings and not await _agrees(server, deferred.warnings):
            return
        params = types.ApplyWorkspaceEditParams(await edit_for(deferred), SOURCE)
        result = await server.workspace_apply_edit_async(params)
        if not result.applied:
            _warn(server, f"{_REFUSED} {result.failure_reason or ''}".rstrip())

    @server.command(DECLINE)
    def decline(obstacle: str) -> None:
        _warn(server, f"{_UNCHANGED} {obstacle}")
