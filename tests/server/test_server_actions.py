"""Code actions and hovers, through the protocol."""

import asyncio
import shutil
from types import SimpleNamespace

import pytest
from lsp_editor import saved_text
from lsp_programs import HELPER, INPUTS, SAMPLES, SCRIPT, SPREAD, TRAIN, fixed
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.workspace import Workspace

from migrate.server.session import AnalysisSession

every_editor = pytest.mark.parametrize("editor", ["full", "bare", "commands"], indirect=True)
TWO = SCRIPT + SCRIPT.split("\n", 2)[2].replace("line", "row").replace("files", "more")
RECORDS = """\
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
files = tf.train.string_input_producer(["a.tfrecord"])
_, record = tf.TFRecordReader().read(files)
features = tf.parse_single_example(record, {"label": tf.FixedLenFeature([], tf.int64)})
label = tf.cast(features["label"], tf.int32)
labels = tf.train.shuffle_batch([label], 8, capacity=100, min_after_dequeue=50)
"""


def assert_as_fixed(editor, folder, *options):
    """Assert that `fix` with these options changes the project, to the texts that the editor has."""
    expected = {file.name: saved_text(file) for file in fixed(folder, *options).glob("*.py")}
    assert expected != {file.name: saved_text(file) for file in folder.glob("*.py")}
    assert expected == {p.name: editor.texts.get(p.as_uri()) or saved_text(p) for p in folder.glob("*.py")}


@every_editor
@pytest.mark.parametrize(
    "name", sorted({script.parent.name for script in SAMPLES.glob("*/train.py")} - {"slim_sessions"})
)
def test_the_quick_fix_equals_fix(editor, name, tmp_path):
    folder = shutil.copytree(SAMPLES / name, tmp_path / name)
    uri = editor.open(folder / ("tiles.py" if name == "cifar_class" else "train.py"))
    editor.choose(editor.actions(uri)[0])
    assert_as_fixed(editor, folder)
    assert len(editor.texts) == len(list(folder.glob("*.py")))
    assert [editor.diagnostics(opened) for opened in editor.texts] == [[]] * len(editor.texts)


@pytest.mark.parametrize(("name", "call"), [("helper.py", "TextLineReader"), ("inputs.py", "producer")])
def test_any_call_of_a_pipeline_offers_the_whole_change_set(editor, project, name, call):
    folder = project(SPREAD)
    uri = editor.open(folder / name)
    edit = editor.choose(editor.actions(uri, editor.span_of(uri, call))[0])
    assert len(edit.document_changes) == 3
    assert_as_fixed(editor, folder)


@pytest.mark.parametrize("name", ["helper.py", "inputs.py", "sibling.py"])
def test_scripts_that_share_a_helper_are_migrated_from_any_of_them(editor, project, name):
    folder = project({**SPREAD, "sibling.py": INPUTS.replace("inputs", "others")})
    action = editor.actions(editor.open(folder / name))[0]
    assert action.title.startswith("Migrate")
    editor.choose(action)
    assert_as_fixed(editor, folder)


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".replace("(line)", "(line)  # é").encode("latin-1"),
    "tabs and form feeds": lambda text: f"# \f \u2028 😀\n\f\n{text}".replace("    ", "\t").encode(),
    "no last line feed": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("opened", ["helper.py", "inputs.py"])
def test_files_as_people_save_them(editor, project, form, opened):
    folder = project({name: SAVED[form](text) for name, text in SPREAD.items()})
    if (
        form == "latin-1" and opened != "helper.py"
    ):  # Only that file has an accent, and closed it is declined.
        editor.open(folder / "helper.py")
    editor.choose(editor.actions(editor.open(folder / opened))[0])
    assert_as_fixed(editor, folder)


def test_quick_fixes_in_turn_and_fix_all_end_as_fix_does(editor, project):
    text = TWO + "with tf.Session() as sess:\n    tf.train.start_queue_runners(sess)\n    sess.run(rows)\n"
    folder = project({"train.py": text})
    uri = editor.open(folder / "train.py")
    editor.choose(editor.actions(uri, editor.span_of(uri, "rows ="))[0])
    assert "tf.train.batch([line]" in editor.texts[uri] and "start_queue_runners" in editor.texts[uri]
    assert "tf.train.batch([row]" not in editor.texts[uri]

    editor.change(uri, text)
    for _ in range(2):
        editor.choose(editor.actions(uri, editor.span_of(uri, "tf.train.batch"))[0])
    in_turn = editor.texts[uri]

    editor.change(uri, text)
    (action,) = editor.actions(uri, editor.span_of(uri, "import"), only=["source.fixAll"])
    editor.choose(action)
    assert editor.texts[uri] == in_turn
    assert_as_fixed(editor, folder)


def test_the_vectorized_form(editor, project):
    folder = project({"train.py": RECORDS})
    plain, vectorized, _ = editor.actions(uri := editor.open(folder / "train.py"), only=["quickfix"])
    assert plain.is_preferred and vectorized.title.startswith("Migrate this pipeline to tf.data, vectorized")
    editor.choose(vectorized)
    assert "parse_single_example" not in editor.texts[uri]
    assert_as_fixed(editor, folder, "--vectorize")


def test_the_form_for_tensorflow_2(editor, project):
    folder = project(SPREAD)
    plain, for_tf2, _ = editor.actions(uri := editor.open(folder / "inputs.py"), only=["quickfix"])
    assert plain.is_preferred and "to tf.data, for TensorFlow 2" in for_tf2.title
    editor.choose(for_tf2)
    assert "get_next" not in editor.texts[uri]
    assert_as_fixed(editor, folder, "--tf2")


def test_only_the_kinds_asked_for(editor, project):
    uri = editor.open(project({"train.py": SCRIPT}) / "train.py")
    assert [action.kind for action in editor.actions(uri, only=["quickfix"])] == ["quickfix"] * 2
    assert editor.actions(uri, only=["refactor", "source.organizeImports"]) == []
    assert editor.actions(uri, editor.span_of(uri, "import"), only=["quickfix"]) == []


def test_changes_need_confirming(editor, project):
    folder = project({**SPREAD, "plain.py": SCRIPT})
    edit = editor.choose(editor.actions(editor.open(folder / "inputs.py"))[0])
    ((name, annotation),) = edit.change_annotations.items()
    assert annotation.needs_confirmation and "read() (helper.py:4) now takes" in annotation.description
    assert {text_edit.annotation_id for file in edit.document_changes for text_edit in file.edits} == {name}
    assert editor.choose(editor.actions(editor.open(folder / "plain.py"))[0]).change_annotations is None


@pytest.mark.parametrize("editor", ["vscode"], indirect=True)
def test_vs_code_asks_once_in_a_dialog(editor, project):
    folder = project(SPREAD)
    uri = editor.open(folder / "inputs.py")
    action = editor.actions(uri)[0]
    assert (action.title, action.edit) == ("Migrate this pipeline to tf.data (review 1 change)", None)

    editor.agrees = False
    editor.choose(action)
    assert editor.texts == {uri: INPUTS}
    assert editor.messages[0].startswith("Migrate with these changes?\n\nread() (helper.py:4) now takes")

    editor.agrees = True
    editor.choose(action)
    assert_as_fixed(editor, folder)
    assert len(editor.messages) == 2


@pytest.mark.parametrize("editor", ["commands"], indirect=True)
def test_an_edit_that_the_editor_refuses_is_reported(editor, project):
    uri = editor.open(project({"train.py": SCRIPT}) / "train.py")
    editor.applies = False
    editor.choose(editor.actions(uri)[0])
    assert editor.messages == ["The editor did not apply the edit from tfdata-migrate. It is read-only."]


@pytest.mark.parametrize("editor", ["bare", "commands"], indirect=True)
def test_without_confirmation_the_title_lists_the_changes(editor, project):
    uri = editor.open(project(SPREAD) / "inputs.py")
    migrate, _, _, fix_all = editor.actions(uri)
    assert "read() (helper.py:4) now takes" in migrate.title and "now takes" in fix_all.title
    on_saving = types.CodeActionTriggerKind.Automatic
    assert editor.actions(uri, only=["source.fixAll"], trigger_kind=on_saving) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[line], 4)", "[line], 4)  # tfdata-migrate: ignore[queue-pipeline]"),
        ("[line], 4)  # 😀 ", "[line], 4)  # 😀  # tfdata-migrate: ignore[queue-pipeline]"),
        ("[line], 4)  # tfdata-migrate: ignore[eager-mode]", "ignore[eager-mode, queue-pipeline]"),
        ("[line], \\\r\n  4)", "\\\r\n  4)  # tfdata-migrate: ignore[queue-pipeline]"),
        ('[line], 4, name="""a\r\nb""")', 'b""")  # tfdata-migrate: ignore[queue-pipeline]'),
    ],
)
def test_ignore(editor, project, old, new):
    text = SCRIPT.replace("\n", "\r\n").replace("[line], 4)", old)
    uri = editor.open(project({"train.py": text}) / "train.py")
    editor.choose(editor.actions(uri)[1])
    assert editor.texts[uri].endswith(new + "\r\n")
    assert editor.diagnostics(uri) == []


def test_a_declined_pipeline_can_only_be_ignored(editor, project):
    folder = project({**SPREAD, "pyproject.toml": "[tool.tfdata-migrate]\nstrict = true"})
    uri = editor.open(folder / "inputs.py")
    assert [action.title for action in editor.actions(uri)] == ["Ignore queue-pipeline on line 8"]
    shown = editor.hover(uri, editor.diagnostics(uri)[0].range.start).value
    assert "Declined at inputs.py:8: --strict allows no change" in shown and "Next step: " in shown


def test_a_fault_offers_the_rewrite_that_cures_it(editor, project):
    text = SCRIPT + "with tf.Session() as sess:\n    sess.run(lines)\n"
    uri = editor.open(project({"train.py": text}) / "train.py")
    (fault,) = [
        diagnostic for diagnostic in editor.diagnostics(uri) if diagnostic.code == "runners-never-started"
    ]
    migrate, ignore = editor.actions(uri, fault.range, only=["quickfix"])
    editor.choose(ignore)
    assert fault.code not in [diagnostic.code for diagnostic in editor.diagnostics(uri)]
    editor.change(uri, text)
    editor.choose(migrate)
    assert fault.code not in [diagnostic.code for diagnostic in editor.diagnostics(uri)]
    assert "TextLineDataset" in editor.texts[uri]


@pytest.mark.parametrize("editor", ["full", "commands"], indirect=True)
@pytest.mark.parametrize("typed", ["# A new line.\n" + SCRIPT, SCRIPT + "def half("])
def test_an_action_from_before_an_edit_is_refused(editor, project, typed):
    uri = editor.open(project({"train.py": SCRIPT}) / "train.py")
    action = editor.actions(uri)[0]
    editor.change(uri, typed)
    with pytest.raises(JsonRpcException, match="has changed since"):
        editor.choose(action)
    assert editor.texts[uri] == typed and "changed nothing" in editor.messages[-1]


@pytest.mark.parametrize("editor", ["bare"], indirect=True)
def test_a_half_typed_file_gets_no_old_edit(editor, project):
    uri = editor.open(project({"train.py": SCRIPT}) / "train.py")
    span = editor.span_of(uri, "lines =")
    assert editor.actions(uri, span)
    editor.change(uri, SCRIPT + "def half(")
    assert editor.actions(uri, span) == []


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_an_answer_that_an_edit_overtakes_is_dropped(project, is_overtaken):
    """Without a server process, so that the edit surely comes while the answer is being worked out."""
    uri = (project({"train.py": SCRIPT}) / "train.py").as_uri()
    server = SimpleNamespace(workspace=Workspace(None), text_document_publish_diagnostics=lambda _: None)
    session = AnalysisSession(server)
    session.editor.open(types.TextDocumentItem(uri, "python", 1, SCRIPT))

    def question(view):
        if is_overtaken:
            change = types.TextDocumentContentChangeWholeDocument(SCRIPT + "def half(")
            name = types.VersionedTextDocumentIdentifier(2, uri)
            session.editor.change(types.DidChangeTextDocumentParams(name, [change]))
        return len(view.migration.files)

    assert asyncio.run(session.ask(uri, question)) == (None if is_overtaken else 1)


@every_editor
def test_an_edit_fits_closed_files_that_changed_unannounced(editor, project):
    folder = project(SPREAD)
    uri = editor.open(folder / "inputs.py")
    editor.actions(uri)
    (folder / "train.py").write_text("# Pulled in meanwhile.\n" + TRAIN)
    editor.choose(editor.actions(uri)[0])
    assert_as_fixed(editor, folder)


def test_an_edit_fits_other_unsaved_buffers(editor, project):
    folder = project({**SPREAD, "helper.py": "", "inputs.py": ""})
    editor.open(folder / "helper.py", "\n\n" + HELPER)
    editor.choose(editor.actions(editor.open(folder / "inputs.py", INPUTS))[0])
    assert_as_fixed(editor, project({**SPREAD, "helper.py": "\n\n" + HELPER}))


def test_a_half_typed_caller_takes_the_quick_fix_away(editor, project):
    folder = project(SPREAD)
    uri = editor.open(folder / "inputs.py")
    action = editor.actions(uri)[0]
    editor.open(folder / "other.py", "from helper import read\nread(")
    editor.diagnostics(uri, until=lambda found: "other.py" in found[0].message)
    assert [action.title for action in editor.actions(uri)] == ["Ignore queue-pipeline on line 8"]
    with pytest.raises(JsonRpcException, match="has changed since"):
        editor.choose(action)


def test_a_project_behind_a_symbolic_link(editor, project, tmp_path):
    (link := tmp_path / "link").symlink_to(project(SPREAD))
    editor.choose(editor.actions(editor.open(link / "inputs.py"))[0])
    assert set(editor.texts) == {(link / name).as_uri() for name in SPREAD}


@pytest.mark.parametrize("editor", ["full", "bare"], indirect=True)
def test_hover_shows_the_rewrite(editor, project):
    uri = editor.open(project(SPREAD) / "inputs.py")
    assert editor.hover(uri, types.Position(6, 4)) is None
    shown = editor.hover(uri, types.Position(6, 20))
    assert "\n+def read(line):\n" in shown.value and "tf.data.TextLineDataset" in shown.value
    assert "Change: read() (helper.py:4) now takes `line`" in shown.value
    assert ("```diff" in shown.value) == (shown.kind == "markdown") == bool(editor.registered)


def test_names_and_code_stay_text_in_a_hover(editor, project):
    name = "__a__ [b](c) <i>.py"
    uri = editor.open(project({name: SCRIPT.replace("a.txt", "```")}) / name)
    shown = editor.hover(uri, editor.diagnostics(uri)[0].range.start).value
    assert r"\_\_a\_\_ \[b\](c) \<i\>.py" in shown
    assert "\n````diff\n" in shown and shown.endswith("\n````")
