"""Runs the harness on real TensorFlow."""

import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from migrate.cli.verify import request_for
from migrate.harness.request import Request
from migrate.harness.sides.notebooks import JoinedNotebooks
from migrate.harness.verification import verify_with
from migrate.launch.target import Target

# Every test program starts with this. The data is 24 rows of "id,x,y" in files of 8, 6 and 10.
PRELUDE = """\
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
Dataset = tf.data.Dataset
FILES = ["data/a.csv", "data/b.csv", "data/c.csv"]


def lines(names, **options):
    return tf.TextLineReader().read(tf.train.string_input_producer(names, **options))[1]


def parse(line):
    return tuple(tf.decode_csv(line, [[0], [0.0], [0.0]]))


def first(dataset):
    return tf.data.make_one_shot_iterator(dataset).get_next()


def train(fetches, steps=3):
    with tf.train.MonitoredSession() as sess:
        for _ in range(steps):
            sess.run(fetches)


"""


@pytest.fixture
def project(tmp_path):
    """Return a folder that holds the test data."""
    folder = tmp_path.resolve() / "project"
    (folder / "data").mkdir(parents=True)
    for name, ids in (("a", range(8)), ("b", range(8, 14)), ("c", range(14, 24))):
        (folder / "data" / f"{name}.csv").write_text("".join(f"{n},{n / 2},{n * n}\n" for n in ids))
    return folder


@pytest.fixture
def program():
    """Return a function that makes a test program's text from a body, and pairs of a text and its
    replacement.
    """

    def text(body, *edits):
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert body.count(old) == 1, old
            body = body.replace(old, new)
        return PRELUDE + textwrap.dedent(body)

    return text


@pytest.fixture
def compare(project, runs_for):
    """Return a function that verifies `new` against `old`, each the text of main.py.

    Its `overlay` holds further new files.
    """

    def run(old, new, runtime="tf2", target="main.py", overlay=None, new_runtime=None, **options):
        (project / "main.py").write_text(old)
        overlay = {project / "main.py": new.encode(), **(overlay or {})}
        options = {"timeout": 120, "device": "cpu", "new_python": new_runtime, **options}
        request = Request(Target.parse(target), project, project, new=overlay, **options)
        return verify_with(request, runs_for(request, runtime, new_runtime))

    return run


@pytest.fixture
def expect():
    """Return a function that asserts a verdict, and that the result holds a phrase."""

    def check(result, verdict, phrase=""):
        said = " | ".join(
            [result.detail, *(text for row in result.pipelines for text in (row.detail, *row.notes))]
        )
        assert result.verdict == verdict, f"{said} {[row.graph_difference for row in result.pipelines]}"
        assert phrase in said
        assert result.pipelines or verdict != "equivalent"

    return check


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Return an empty project, which is made the current folder."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return Path.cwd()


@pytest.fixture
def prove(runs_for):
    """Return a function that verifies the project in the current folder on made-up data."""

    def run(before=None, runtime="tf2", target=None, **options):
        joined = JoinedNotebooks(
            replace(request_for(target, (), before, None, synthetic=True), device="cpu", **options)
        )
        return joined.in_cells(verify_with(joined.request, runs_for(joined.request, runtime)))

    return run


@pytest.fixture
def sides(project, runs_for):
    """Return a function that runs two texts of main.py under the probe, and gives what it saw of each."""

    def run(old, new, runtime, depth):
        (project / "main.py").write_text(old)
        overlay = {project / "main.py": new.encode()}
        request = Request(Target.parse("main.py"), project, project, new=overlay, device="cpu")
        runs = runs_for(request, runtime)
        seen = runs.run("old", depth)
        return seen, runs.run("new", depth, seen)

    return run
