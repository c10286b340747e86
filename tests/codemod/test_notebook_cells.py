"""Cells that IPython accepts and Python does not."""

import json

import pytest

IMPORT = "import tensorflow as tf"
PIPELINE = "number, = tf.train.slice_input_producer([[1, 2]])\nbatch = tf.train.batch([number], 2)"


def plan(workshop, *cells):
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (workshop.folder / "main.ipynb").write_text(json.dumps(notebook))
    migration = workshop.plan()
    assert not migration.unreadable
    return migration


@pytest.mark.parametrize(
    "cell",
    [
        " x = 1",
        "\n# Pasted.\n    for x in range(2):\n        print(x)\ny = 2",
        "\t!ls",
        ">>> for x in range(2):\n...     print(x)\n...\n>>> y = 2",
        "In [3]: if True:\n   ...:     x = 1",
        "tf.train.*batch*?",
        "%time? ",
        "(b, c) = !ls",
        "[b, *c] = !ls",
        "lab.names[0] = %pwd",
        "%%timeit -n 1\nsum(range(9))",
    ],
)
def test_the_other_cells_are_converted_and_this_one_stays(workshop, cell):
    [change] = plan(workshop, IMPORT, cell, PIPELINE).files
    sources = [cell["source"] for cell in json.loads(change.after)["cells"]]
    assert sources[1] == cell
    assert "from_tensor_slices" in sources[2]


@pytest.mark.parametrize(
    ("cell", "line", "column", "reason"),
    [
        ("%%timeit\n" + PIPELINE, 3, 9, "runs it apart"),
        (" " + PIPELINE.replace("\n", "\n "), 2, 10, "indented as a whole"),
        (">>> " + PIPELINE.replace("\n", "\n>>> "), 2, 13, "pasted prompts"),
    ],
    ids=["timeit", "indented", "prompts"],
)
def test_a_pipeline_in_such_a_cell_is_declined(workshop, cell, line, column, reason):
    migration = plan(workshop, IMPORT, cell)
    [finding] = migration.findings
    assert (finding.place.cell, finding.place.line, finding.place.column) == (2, line, column)
    assert reason in finding.refusal.reason.text
    assert not migration.files


def test_such_a_cell_is_read_but_never_edited(workshop):
    session = ">>> sess = tf.Session()\n>>> sess.run(batch)"
    migration = plan(workshop, f" {IMPORT}", PIPELINE, session)
    assert [finding.rule for finding in migration.findings] == ["queue-pipeline", "runners-never-started"]
    starting = ">>> tf.train.start_queue_runners(tf.Session())"
    [change] = plan(workshop, IMPORT, PIPELINE, starting).files
    assert json.loads(change.after)["cells"][2]["source"] == starting
