"""Projects as people have them: written for TensorFlow 1, in notebooks, with checks and a broken model."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from migrate.cli import main

FOR_TF1 = """\
import numpy as np
import tensorflow as tf
{imports}

def inputs({parameters}):
    {before}
    _, line = tf.TextLineReader().read(tf.train.string_input_producer(["a.csv"]))
    x, y = tf.decode_csv(line, [[0.0], [0]])
    {between}
    batch = tf.train.batch([x, y], 4)
    {after}
    return batch
"""
CELLS = [
    "%matplotlib inline\nimport tensorflow as tf\n!ls",
    None,
    "from __future__ import print_function\n# é\nnames = tf.train.string_input_producer(['a.csv'])",
    "x, y = tf.decode_csv(tf.TextLineReader().read(names)[1], [[0.0], [0]])\nx = x / 4\n"
    "xs, ys = tf.train.batch([x, y], 2)\ndisplay(xs)",
]


def write(name="data.py", **parts):
    """Write the program `FOR_TF1` to a file, with some of its blanks filled in."""
    blank = dict.fromkeys(("imports", "parameters", "before", "between", "after"), "")
    Path(name).write_text(FOR_TF1.format(**blank | parts))


def write_notebook():
    cells = [{"cell_type": "code" if code else "markdown", "source": code or "Text"} for code in CELLS]
    Path("demo.ipynb").write_text(json.dumps({"cells": cells, "nbformat": 4}))


def test_code_for_tensorflow_1_runs_through_compat_on_2(folder, prove):
    write(
        imports="import tensorflow.contrib.slim as slim\n"
        "from tensorflow.contrib.layers import one_hot_encoding",
        between="x, y = x * np.float(2), one_hot_encoding(y, 10) + slim.one_hot_encoding(y, 10)",
    )
    text = Path("data.py").read_text()
    result = prove()
    assert [(row.verdict, row.same_graph) for row in result.pipelines] == [("equivalent", True)]
    assert result.through_compat == ("old", "new")
    assert Path("data.py").read_text() == text


@pytest.mark.long
def test_a_slip_is_found_through_compat(folder, prove):
    write(between="x = x / 4")
    shutil.copytree(folder, "../old")
    CliRunner().invoke(main, ["fix", "."])
    Path("data.py").write_text(Path("data.py").read_text().replace("/ 4", "/ 5"))
    assert prove(before="../old").verdict == "different"


@pytest.mark.long
def test_code_that_is_meant_for_tensorflow_2_gets_no_compat(folder):
    write()
    result = json.loads(
        CliRunner().invoke(main, ["verify", "--synthetic", "--tf2", "--format", "json"]).stdout
    )
    assert (result["verdict"], result["through_compat"]) == ("equivalent", ["old"])


@pytest.mark.long
def test_what_only_tensorflow_1_has_is_settled_by_it(folder, prove):
    write(between="x = tf.contrib.image.rotate(tf.fill([3, 3], x), 0.5)")
    [row] = prove().pipelines
    assert (row.verdict, "tf.contrib.image.rotate is only in TensorFlow 1" in row.detail) == (
        "undecided",
        True,
    )
    assert row.setup.needs.startswith('python = "tf1.15" ')
    assert prove(runtime="tf1").verdict == "equivalent"


@pytest.mark.long
def test_python_2_is_told_its_interpreter(folder, prove):
    write(before="print 'reading'")
    assert prove(runtime="tf1").pipelines[0].setup.needs.startswith('python = "tf1.15-py2" ')
    assert prove(runtime="py2").verdict == "equivalent"


def test_no_setting_is_offered_where_none_can_help(folder, prove):
    write(between="x = tf.reshape(x, [3, 5])", parameters="unused")
    [row] = prove().pipelines
    assert (row.verdict, row.setup.needs) == ("undecided", None)


@pytest.mark.parametrize("runtime", ["tf2", pytest.param("py2", marks=pytest.mark.long)])
def test_a_notebook_is_verified_from_its_cells(folder, prove, runtime):
    write_notebook()
    [row] = prove(runtime=runtime).pipelines
    assert (row.verdict, row.same_graph, row.cell, row.line) == ("equivalent", True, 4, 3), row.detail


@pytest.mark.long
def test_a_slip_in_a_notebook_is_shown_in_its_cell(folder, prove):
    write_notebook()
    shutil.copytree(folder, "../old")
    CliRunner().invoke(main, ["fix", "."])
    Path("demo.ipynb").write_text(Path("demo.ipynb").read_text().replace("x / 4", "x / 5"))
    [row] = prove(before="../old").pipelines
    assert (row.verdict, row.cell) == ("different", 4)
    assert (row.graph_difference.old.cell, row.graph_difference.old.place[1]) == (4, 2)


@pytest.mark.long
def test_fix_writes_a_proven_notebook(folder):
    write_notebook()
    done = CliRunner().invoke(main, ["fix", "--verify"])
    assert (done.exit_code, done.stdout.splitlines()[-3]) == (0, "Written: demo.ipynb"), done.output
    assert "tf.data" in "".join(json.loads(Path("demo.ipynb").read_text())["cells"][3]["source"])


@pytest.mark.parametrize(
    "after",
    [
        "tf.matmul(batch[0], batch[1])",
        pytest.param("raise SystemExit('no checkpoint')", marks=pytest.mark.long),
        pytest.param("batch = tf.contrib.gone.model(batch)", marks=pytest.mark.long),
    ],
)
def test_a_model_that_fails_afterwards_is_no_obstacle(folder, prove, after):
    write(after=after)
    assert [(row.verdict, row.same_graph) for row in prove().pipelines] == [("equivalent", True)]


def test_legal_values_come_from_the_projects_checks(folder, prove):
    checks = """
    assert size % 7 == 0 and size > 0
    if colour not in SPACES:
        raise ValueError(colour)
    if depth == 5:
        pass
    elif depth != 9:
        raise ValueError(depth)
    """
    write(
        imports="SPACES = {'lab': 2, 'hsv': 3}",
        parameters="size, colour, depth",
        before=checks,
        between="x = x * size * depth * SPACES[colour]",
    )
    [row] = prove().pipelines
    assert (row.verdict, row.setup.passed_over) == ("equivalent", ())
    assert row.setup.values == {"size": "7", "colour": "'lab'", "depth": "5"}


def test_what_the_budget_did_not_reach_is_undecided(folder, prove):
    write()
    [row] = prove(budget=0.01).pipelines
    assert (row.verdict, row.detail) == (
        "undecided",
        "its share of the project's 0.01 s ran out; give more with --budget SECONDS",
    )


@pytest.mark.long
def test_pipelines_side_by_side_keep_their_own_verdicts(folder, monkeypatch):
    monkeypatch.setattr("migrate.harness.verification.cores_for", lambda request: 2)
    monkeypatch.setattr("migrate.cli.progress.LOG_SECONDS", 0)
    for name in "abcde":
        write(f"{name}.py", between="x = tf.reshape(x, [3, 5])" if name == "c" else "")
    done = CliRunner().invoke(main, ["fix", "--verify"])
    assert done.stdout.splitlines()[-3:] == [
        "Written: a.py, b.py, d.py, e.py",
        "Proven: 4 of 4 converted pipelines, by the same graph",
        "Left: 1 pipeline, with next steps above: c.py:10",
    ]
    assert " of 5 pipelines done" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("divisor", "verdict", "same_graph"), [(4, "equivalent", True), (5, "different", False)]
)
def test_batches_that_take_long_are_waited_for_only_if_the_graphs_differ(
    folder, prove, monkeypatch, divisor, verdict, same_graph
):
    monkeypatch.setattr("migrate.harness.discovery.value_search.SAMPLE_SECONDS", 0.001)
    write(between="x = x / 4")
    shutil.copytree(folder, "../old")
    CliRunner().invoke(main, ["fix", "."])
    Path("data.py").write_text(Path("data.py").read_text().replace("/ 4", f"/ {divisor}"))
    [row] = prove(before="../old").pipelines
    assert (row.verdict, row.same_graph, row.batches == 0) == (verdict, same_graph, same_graph), row.detail
