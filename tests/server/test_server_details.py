"""What the editor shows beside an edit, and the protocol's corners."""

import json
import subprocess

import pytest
from lsp_editor import COMMAND
from lsp_programs import HELPER, INPUTS, SCRIPT, SPREAD
from lsprotocol import types

from migrate.project import Project
from migrate.server.overlay import ProjectOverlay
from migrate.source import limits

OTHER_EFFECTS = ["Also edits helper.py, train.py.", "Removes `start_queue_runners` from train.py."]


def test_ignoring_a_pipeline_leaves_its_neighbour_in_sight(editor, project):
    twins = INPUTS + INPUTS[INPUTS.index("def") :].replace("inputs", "others")
    uri = editor.open(project({"helper.py": HELPER, "inputs.py": twins}) / "inputs.py")
    editor.choose(editor.actions(uri, only=["quickfix"])[-1])
    (left,) = editor.diagnostics(uri)
    assert left.range.start.line == 10
    assert "Declined at inputs.py:8: it shares code with this pipeline, which a comment" in left.message


def test_the_hover_opens_with_this_file_and_shows_the_clean_up(editor, project):
    uri = editor.open(project(SPREAD) / "inputs.py")
    (found,) = editor.diagnostics(uri)
    assert found.message.splitlines()[1:] == ["The rewrite lists 1 change of behaviour."]
    shown = editor.hover(uri, found.range.start).value
    assert shown.startswith("With tf.data, in inputs.py:")
    assert all(phrase in shown for phrase in ["\n-tf.train.start_queue_runners(sess)\n", *OTHER_EFFECTS])


@pytest.mark.parametrize("editor", ["vscode"], indirect=True)
def test_the_dialog_names_the_other_files(editor, project):
    uri = editor.open(project(SPREAD) / "inputs.py")
    editor.choose(editor.actions(uri)[0])
    assert editor.messages[0].split("\n\n")[-2:] == [phrase.replace("`", "") for phrase in OTHER_EFFECTS]


@pytest.mark.parametrize("editor", ["vscode"], indirect=True)
def test_a_reason_stands_once_in_the_pop_up(editor, project):
    uri = editor.open(project({}) / "a.py", f"{SCRIPT}import lab; lab.keep(files)\n")
    (found,) = editor.diagnostics(uri)
    reason = found.message.splitlines()[1].split(": ", 1)[1]
    assert reason not in [related.message for related in found.related_information]
    assert editor.hover(uri, found.range.start) is None
    assert "Declined at" in editor.hover(uri, found.related_information[0].location.range.start).value


def test_the_action_on_a_fault_names_its_pipeline(editor, project):
    second = SCRIPT[SCRIPT.index("files") :].replace("line", "row").replace("files", "names")
    uri = editor.open(project({}) / "a.py", f"{SCRIPT}{second}tf.Session().run([lines, rows])\n")
    titles = [action.title for action in editor.actions(uri, editor.span_of(uri, "tf.Session"))]
    assert titles[0] == "Migrate the pipeline at a.py:5 to tf.data"


def test_a_file_that_becomes_unreadable_may_still_hold_a_caller(project, monkeypatch):
    folder = project(SPREAD | {"other.py": ""}).resolve()
    overlay = ProjectOverlay(Project.around(folder))
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    for text, is_fixable in (("#" * 2000, False), ("", True)):
        (folder / "other.py").write_text(text)
        assert overlay.rescan()
        assert [finding.fixable for finding in overlay.migrate(folder / "inputs.py").findings] == [is_fixable]


@pytest.mark.parametrize(("methods", "status"), [([types.EXIT], 1), ([types.SHUTDOWN, types.EXIT], 0)])
def test_exit_status(methods, status):
    messages = [{"id": 1, "method": types.INITIALIZE, "params": {"capabilities": {}}}]
    messages += [{"method": method} | ({"id": 2} if method == types.SHUTDOWN else {}) for method in methods]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    done = subprocess.run([COMMAND, "server"], input=sent.encode(), capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (status, b"")
