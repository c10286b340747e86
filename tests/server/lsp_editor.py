"""A small editor on pygls's client. It counts positions by itself, to catch the server's mistakes."""

import asyncio
import re
import sysconfig
import tokenize
from collections import defaultdict
from pathlib import Path

from lsprotocol import converters, types
from pygls.lsp.client import LanguageClient
from pygls.protocol import default_converter
from pygls.uris import to_fs_path

COMMAND = str(Path(sysconfig.get_path("scripts")) / "tfdata-migrate")
PATIENCE = 20


def converter():
    """Return a converter that tells actions from commands.

    The library's takes an action with a command for one.
    """
    made = default_converter()
    made.register_structure_hook(
        types.Command | types.CodeAction,
        lambda fields, _: made.structure(fields, types.CodeAction if "kind" in fields else types.Command),
    )
    return made


class Editor:
    def __init__(self, capabilities, folder):
        self.texts, self.versions = {}, {}
        self.published, self.messages, self.registered = defaultdict(list), [], []
        # Whether the user says yes in a dialog, and whether the editor takes an edit that the server sends.
        self.agrees = self.applies = True
        self._runner, self._news = asyncio.Runner(), asyncio.Event()
        self.client = client = LanguageClient("tests", "1", converter_factory=converter)

        @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self.published[params.uri].append(params)
            self._news.set()

        @client.feature(types.WINDOW_SHOW_MESSAGE)
        def shown(params):
            self.messages.append(params.message)

        @client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
        def asked(params):
            self.messages.append(params.message)
            return params.actions[0] if self.agrees else None

        @client.feature(types.CLIENT_REGISTER_CAPABILITY)
        def registered(params):
            self.registered += params.registrations

        @client.feature(types.WORKSPACE_APPLY_EDIT)
        def applied(params):
            if not self.applies:
                return types.ApplyWorkspaceEditResult(False, "It is read-only.")
            self.apply(params.edit)
            return types.ApplyWorkspaceEditResult(True)

        self._runner.run(client.start_io(COMMAND, "server", "--stdio"))
        declared = converters.get_converter().structure(capabilities, types.ClientCapabilities)
        answer = self.request(types.INITIALIZE, types.InitializeParams(declared, root_uri=folder.as_uri()))
        assert answer.capabilities.code_action_provider.resolve_provider
        self.units = answer.capabilities.position_encoding
        self.notify(types.INITIALIZED, types.InitializedParams())

    def request(self, method, params):
        async def ask():
            return await asyncio.wait_for(self.client.protocol.send_request_async(method, params), PATIENCE)

        return self._runner.run(ask())

    def notify(self, method, params):
        self.client.protocol.notify(method, params)

    def quit(self):
        self.request(types.SHUTDOWN, None)
        self.notify(types.EXIT, None)
        self._runner.run(self.client.stop())
        self._runner.close()

    def open(self, path, text=None):
        """Open a path, or the URI of something that is no file, and return its URI."""
        uri = path if isinstance(path, str) else path.as_uri()
        item = self.item(uri, saved_text(path) if text is None else text)
        self.notify(types.TEXT_DOCUMENT_DID_OPEN, types.DidOpenTextDocumentParams(item))
        return uri

    def item(self, uri, text, language="python"):
        self.texts[uri], self.versions[uri] = text, 1
        return types.TextDocumentItem(uri, language, 1, text)

    def change(self, uri, text):
        self.texts[uri] = text
        self.versions[uri] += 1
        name = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.notify(types.TEXT_DOCUMENT_DID_CHANGE, types.DidChangeTextDocumentParams(name, [change]))

    def save(self, uri):
        self.notify(types.TEXT_DOCUMENT_DID_SAVE, types.DidSaveTextDocumentParams(identifier(uri)))

    def close(self, uri):
        del self.texts[uri], self.versions[uri]
        self.notify(types.TEXT_DOCUMENT_DID_CLOSE, types.DidCloseTextDocumentParams(identifier(uri)))

    def diagnostics(self, uri, until=lambda found: True):
        """Wait for the diagnostics of the present text, or for some that pass `until`, and return them."""

        async def wait():
            while True:
                for last in self.published[uri][-1:]:
                    if last.version == self.versions.get(uri) and until(last.diagnostics):
                        return list(last.diagnostics)
                self._news.clear()
                await self._news.wait()

        return self._runner.run(asyncio.wait_for(wait(), PATIENCE))

    def actions(self, uri, span=None, **context):
        """Return the code actions for a range, by default that of the first diagnostic."""
        context = types.CodeActionContext([], **context)
        params = types.CodeActionParams(identifier(uri), span or self.diagnostics(uri)[0].range, context)
        return list(self.request(types.TEXT_DOCUMENT_CODE_ACTION, params))

    def choose(self, action):
        """Applies the action, and returns its edit if it has one."""
        if isinstance(action, types.Command):
            params = types.ExecuteCommandParams(action.command, action.arguments)
            return self.request(types.WORKSPACE_EXECUTE_COMMAND, params)
        if action.command:
            return self.choose(action.command)
        edit = action.edit or self.request(types.CODE_ACTION_RESOLVE, action).edit
        self.apply(edit)
        return edit

    def hover(self, uri, position):
        found = self.request(types.TEXT_DOCUMENT_HOVER, types.HoverParams(identifier(uri), position))
        return found and found.contents

    def apply(self, edit):
        """Apply a workspace edit, opening closed files for it and saving none."""
        changes = dict(edit.changes or {})
        for change in edit.document_changes or ():
            assert change.text_document.version == self.versions.get(change.text_document.uri)
            changes[change.text_document.uri] = change.edits
        for uri, edits in changes.items():
            if uri not in self.texts:
                self.open(Path(to_fs_path(uri)))
            text = self.texts[uri]
            for text_edit in sorted(edits, key=lambda text_edit: text_edit.range.start, reverse=True):
                start, end = self._offsets(self.texts[uri], text_edit.range)
                text = text[:start] + text_edit.new_text + text[end:]
            if uri.startswith("file:"):
                self.change(uri, text)
            else:
                self.texts[uri] = text

    def text_at(self, uri, span):
        text = self.texts[uri] if uri in self.texts else saved_text(Path(to_fs_path(uri)))
        return text[slice(*self._offsets(text, span))]

    def span_of(self, uri, words):
        """Return an empty range at the start of the line that holds the words."""
        text = self.texts[uri]
        start = types.Position(text.count("\n", 0, text.index(words)), 0)
        return types.Range(start, start)

    def _offsets(self, text, span):
        starts = [0, *(ending.end() for ending in re.finditer("\r\n|\r|\n", text))]
        codec, size = {"utf-16": ("utf-16-le", 2), "utf-8": ("utf-8", 1)}[self.units]
        return [
            starts[at.line] + len(text[starts[at.line] :].encode(codec)[: at.character * size].decode(codec))
            for at in (span.start, span.end)
        ]


def identifier(uri):
    return types.TextDocumentIdentifier(uri)


def saved_text(path):
    with tokenize.open(path) as file:
        file.reconfigure(newline="")
        return file.read()
