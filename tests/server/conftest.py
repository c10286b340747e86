"""A server takes seconds to start, so the tests share one for each kind of editor."""

from functools import cache

import pytest
from lsp_editor import Editor

LITERALS = {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix", "source"]}}}
CAPABILITIES = {
    "full": {
        "workspace": {
            "applyEdit": True,
            "workspaceEdit": {"documentChanges": True, "changeAnnotationSupport": {}},
            "didChangeWatchedFiles": {"dynamicRegistration": True},
        },
        "textDocument": {
            "codeAction": {
                **LITERALS,
                "honorsChangeAnnotations": True,
                "dataSupport": True,
                "resolveSupport": {"properties": ["edit"]},
            },
            "hover": {"contentFormat": ["markdown"]},
        },
        "notebookDocument": {"synchronization": {}},
    },
    "bare": {},
    "commands": {"workspace": {"applyEdit": True}, "general": {"positionEncodings": ["utf-8"]}},
}
CAPABILITIES["vscode"] = CAPABILITIES["full"] | {"experimental": {"asksInDialog": True}}


@pytest.fixture(scope="session")
def editors(tmp_path_factory):
    started = []

    @cache
    def start(kind):
        started.append(Editor(CAPABILITIES[kind], tmp_path_factory.mktemp(kind)))
        return started[-1]

    yield start
    for editor in started:
        editor.quit()


@pytest.fixture
def editor(request, editors):
    """The full editor, unless the test is parametrized with other kinds."""
    editor = editors(getattr(request, "param", "full"))
    editor.agrees = editor.applies = True
    yield editor
    for uri in list(editor.texts):
        editor.close(uri)
    messages, editor.messages = editor.messages, []
    assert not [message for message in messages if "Error in server" in message]


@pytest.fixture
def project(tmp_path):
    """Writes a project from names and their texts or bytes."""

    def write(files):
        folder = tmp_path / "my projéct"
        folder.mkdir(exist_ok=True)
        for name, content in {"pyproject.toml": "", **files}.items():
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder

    return write
