"""What `check` says about the project around its pipelines. Needs no TensorFlow."""

import json
import subprocess

import pytest
from click.testing import CliRunner

from migrate.cli import main

PIPELINE = "batch = tf.train.batch(tf.train.slice_input_producer([lab.NUMBERS]), 2)\n"
HELPER = "import tensorflow as tf\ndef read(queue):\n    return tf.TextLineReader().read(queue)[1]\n"
CALLER = (
    "import tensorflow as tf\nfrom helper import read\n"
    "batch = tf.train.batch([read(tf.train.string_input_producer(['a']))], 2)\n"
)


@pytest.mark.parametrize(
    ("name", "text", "is_old"),
    [
        ("requirements.txt", "numpy\ntensorflow-gpu==1.4.1", True),
        ("requirements.txt", "numpy\ntensorflow>=1.2,<1.15", True),
        ("requirements.txt", "numpy\ntensorflow>=1.2,<2", False),
        ("requirements.txt", "numpy\ntensorflow>=1.2", False),
        ("requirements.txt", "numpy\n# tensorflow==1.2", False),
        ("requirements.txt", "numpy\ntensorflow==1.15.5", False),
        ("environment.yml", "dependencies:\n  - tensorflow=0.12", True),
        ("Dockerfile", "\nFROM tensorflow/tensorflow:1.8.0-gpu", True),
        ("README.md", "# Net\nNeeds TensorFlow r1.0.", False),
        ("README.md", "# Net\nNeeds TensorFlow 1.4 or later.", False),
    ],
)
def test_a_pinned_version_is_named_with_its_place(workshop, name, text, is_old):
    (workshop.folder / name).write_text(text)
    notices = workshop.write(PIPELINE).plan().notices
    assert [(notice.place.path.name, notice.place.line) for notice in notices] == (
        [(name, 2)] if is_old else []
    )
    assert bool(workshop.plan(strict=True).files) is not is_old


def test_a_removed_call_is_said_once(workshop, monkeypatch):
    old = PIPELINE + "pair = tf.pack([batch, batch])\n"
    workshop.write(f"{old}--- other.py\n{old}")
    monkeypatch.chdir(workshop.folder)
    assert CliRunner().invoke(main, ["check"]).output.count("1.15") == 1
    found = json.loads(CliRunner().invoke(main, ["check", "--format", "json"]).output)
    assert [(notice["path"], notice["line"]) for notice in found["notices"]] == [("main.py", 7)]
    assert [len(finding["changes"]) for finding in found["findings"]] == [1, 0]


@pytest.mark.parametrize(
    "call",
    [
        "contrib.learn.io.generator_input_fn",
        "contrib.learn.io.generator_input_fn",
        "contrib.training.enqueue_data",
        "contrib.training.rejection_sample",
        "contrib.slim.parallel_reader.single_pass_read",
        "contrib.learn.io.queue_parsed_features",
        "contrib.learn.read_keyed_batch_features_shared_queue",
        "contrib.timeseries.RandomWindowInputFn",
        "contrib.cloud.BigQueryReader",
        "python.ops.data_flow_ops.RecordInput",
        "train.QueueRunner",
    ],
)
def test_a_call_with_no_translation_is_reported(workshop, call):
    [finding] = workshop.write(f"made = tf.{call}(lab.data)").plan().findings
    assert call.rpartition(".")[2] in finding.refusal.reason.text
    assert finding.refusal.next_step


def test_a_cell_that_is_written_to_a_file_is_reported(workshop):
    cells = ["x = 1", "%%writefile train.py\nimport tensorflow as tf\n" + PIPELINE]
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (workshop.folder / "main.ipynb").write_text(json.dumps(notebook))
    migration = workshop.plan()
    assert [(finding.place.cell, finding.place.line, finding.fixable) for finding in migration.findings] == [
        (2, 3, False)
    ]
    assert not migration.files


def test_a_tracked_file_is_a_caller_although_it_is_ignored(workshop):
    for name, text in {"helper.py": HELPER, "a.py": CALLER, "b.py": CALLER, ".gitignore": "b.py"}.items():
        (workshop.folder / name).write_text(text)
    subprocess.run(["git", "init", "-q"], cwd=workshop.folder, check=True)
    assert [file.path.name for file in workshop.plan().files] == ["a.py", "helper.py"]
    subprocess.run(["git", "add", "-f", "b.py"], cwd=workshop.folder, check=True)
    assert [file.path.name for file in workshop.plan().files] == ["a.py", "b.py", "helper.py"]


def test_an_ignored_module_that_is_imported_is_followed_but_not_changed(workshop):
    workshop.write(
        f"from vendor import more\n{PIPELINE}tf.train.start_queue_runners()\n--- vendor/more.py\n{PIPELINE}"
    )
    (workshop.folder / ".gitignore").write_text("vendor/")
    migration = workshop.plan()
    assert [(finding.place.path.name, finding.fixable) for finding in migration.findings] == [
        ("main.py", True),
        ("more.py", False),
    ]
    [changed] = migration.files
    assert b"start_queue_runners" in changed.after
