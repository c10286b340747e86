"""No action has the editor save a file that it reads in the wrong encoding."""

import pytest
from lsp_programs import HELPER, INPUTS, SCRIPT, SPREAD, TRAIN, fixed
from lsprotocol import types
from pygls.exceptions import JsonRpcException

# Their routes: resolve, an edit in the action, a bare command, and a command with a dialog.
every_editor = pytest.mark.parametrize("editor", ["full", "bare", "commands", "vscode"], indirect=True)
WORDS = {"latin-1": "café", "cp1251": "данные", "shift_jis": "入力", "iso2022_jp": "入力"}


def saved_as(encoding, text):
    return f"# coding: {encoding}\n# {WORDS[encoding]}\n{text}".encode(encoding)


def assert_declined(editor, action, cause):
    """Assert that an action edits nothing, and that its title and message name the cause."""
    before = dict(editor.texts)
    editor.choose(action)
    assert editor.texts == before
    for said in (action.title, editor.messages[-1]):
        assert cause in said and "Run `tfdata-migrate fix`" in said


@every_editor
@pytest.mark.parametrize("name", ["helper.py", "train.py"])
def test_a_closed_file_in_latin_1_is_left_to_fix(editor, project, name):
    folder = project({**SPREAD, name: saved_as("latin-1", SPREAD[name])})
    quick_fix, *_, fix_all = editor.actions(editor.open(folder / "inputs.py"))
    assert_declined(editor, quick_fix, f"{name} is not in UTF-8")
    assert_declined(editor, fix_all, f"{name} is not in UTF-8")
    after = (fixed(folder) / name).read_bytes()
    assert after != (folder / name).read_bytes() and b"# caf\xe9\n" in after


@pytest.mark.parametrize(
    "raw",
    [*(saved_as(encoding, TRAIN) for encoding in WORDS), f"# coding: latin-1\n# café\n{TRAIN}".encode()],
    ids=[*WORDS, "latin-1 that is also UTF-8"],
)
def test_other_encodings_too(editor, project, raw):
    uri = editor.open(project({**SPREAD, "train.py": raw}) / "inputs.py")
    assert_declined(editor, editor.actions(uri)[0], "train.py is not in UTF-8")


@every_editor
@pytest.mark.parametrize("raw", [saved_as("latin-1", SCRIPT), b"# caf\xe9\n" + SCRIPT.encode()])
def test_a_misread_file_gets_no_edit_at_all(editor, project, raw):
    uri = editor.open(project({"train.py": raw}) / "train.py", raw.decode("utf-8", "replace"))
    actions = editor.actions(uri)
    assert len(actions) == 3
    for action in actions:
        assert_declined(editor, action, "train.py is open in the wrong encoding")
    on_saving = types.CodeActionTriggerKind.Automatic
    assert editor.actions(uri, only=["source.fixAll"], trigger_kind=on_saving) == []


def test_a_misread_caller_stops_the_rewrite_until_it_is_opened_rightly(editor, project):
    raw = saved_as("shift_jis", HELPER)
    folder = project({**SPREAD, "helper.py": raw})
    helper = editor.open(folder / "helper.py", raw.decode("utf-8", "replace"))
    uri = editor.open(folder / "inputs.py")
    assert_declined(editor, editor.actions(uri)[0], "helper.py is open in the wrong encoding")

    editor.change(helper, raw.decode("shift_jis"))
    editor.choose(editor.actions(uri)[0])
    assert editor.texts[helper].encode("shift_jis") == (fixed(folder) / "helper.py").read_bytes() != raw


@pytest.mark.parametrize("editor", ["full", "commands", "vscode"], indirect=True)
def test_a_file_that_is_recoded_after_the_offer(editor, project):
    folder = project(SPREAD)
    uri = editor.open(folder / "inputs.py")
    action = editor.actions(uri)[0]
    (folder / "train.py").write_bytes(saved_as("latin-1", TRAIN))
    with pytest.raises(JsonRpcException, match="is not in UTF-8"):
        editor.choose(action)
    assert editor.texts == {uri: INPUTS}
    assert "Run `tfdata-migrate fix`" in editor.messages[-1]


def test_what_the_editor_keeps_is_still_edited(editor, project):
    """A replacement character that the file really holds, a coding line over ASCII, and a file left alone."""
    files = {
        "inputs.py": f"# \ufffd\n{INPUTS}",
        "helper.py": f"# coding: latin-1\n{HELPER}",
        "notes.py": saved_as("latin-1", "import inputs\n"),
    }
    folder = project(files)
    editor.choose(editor.actions(editor.open(folder / "inputs.py"))[0])
    expected = fixed(folder)
    assert editor.texts == {
        (folder / name).as_uri(): (expected / name).read_text("utf-8") for name in ("inputs.py", "helper.py")
    }
