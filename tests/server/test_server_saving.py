"""An edit that the editor would save in part, or otherwise than `fix` writes it, is not made at all."""

import json

import pytest
from lsp_programs import INPUTS, SPREAD, TRAIN
from lsprotocol import types

NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": TRAIN.splitlines(True)}]}, indent=1)


@pytest.mark.parametrize(
    ("caller", "mode", "cause"),
    [
        ({"train.ipynb": NOTEBOOK}, 0o644, "train.ipynb is a notebook that is not open"),
        ({"train.py": TRAIN.replace("\n", "\r\n", 2)}, 0o644, "train.py has mixed line endings"),
        ({"train.py": TRAIN}, 0o444, "train.py is read-only"),
    ],
)
def test_nothing_is_edited_and_each_action_names_its_own_command(editor, project, caller, mode, cause):
    folder = project({"helper.py": SPREAD["helper.py"], "inputs.py": INPUTS, **caller})
    (folder / next(iter(caller))).chmod(mode)
    uri = editor.open(folder / "inputs.py")
    for action, command in zip(editor.actions(uri), ("fix", "fix --tf2"), strict=False):
        editor.choose(action)
        assert editor.texts == {uri: INPUTS}
        assert cause in editor.messages[-1] and f"Run `tfdata-migrate {command}`." in editor.messages[-1]


@pytest.mark.parametrize("editor", ["vscode"], indirect=True)
def test_the_action_for_tensorflow_2_shows_its_diff_and_what_it_leaves(editor, project):
    inputs = INPUTS.replace("read(queue)", "tensorflow.contrib.image.connected_components(read(queue))")
    inputs += "import tensorflow\n"
    uri = editor.open(project({**SPREAD, "inputs.py": inputs}) / "inputs.py")
    shown = editor.hover(uri, types.Position(6, 20)).value
    assert "For TensorFlow 2, in inputs.py" in shown and "+dataset = inputs()" in shown
    editor.agrees = False
    editor.choose(next(action for action in editor.actions(uri) if "TensorFlow 2" in action.title))
    assert "Left to do at inputs.py:8: The input code needs tensorflow.contrib.image" in editor.messages[-1]
