"""The faults that `check` shows without running anything."""

import json

import pytest
from click.testing import CliRunner

from migrate.cli import main
from migrate.cli.explain import TOPICS, page
from migrate.model.findings import QUEUE_PIPELINE, RULES

ONE_LINE_HEADER = "import numpy as np, lab, tensorflow.compat.v1 as tf; tf.disable_v2_behavior(); "


def faults(migration):
    return [finding for finding in migration.findings if finding.rule != QUEUE_PIPELINE]


@pytest.mark.programs("faults")
def test_reports_exactly_the_faults_that_are_there(workshop, program):
    found = faults(workshop.write(program.code, header=f"{ONE_LINE_HEADER}\n").plan())
    assert " ".join(f"{fault.rule} {fault.place.line - 1}" for fault in found) == program.expected
    assert all(fault.help and fault.fixable != bool(fault.refusal) for fault in found)


QUEUE = "tf.compat.v1.train.string_input_producer(['a']).dequeue()"


@pytest.mark.parametrize(
    ("code", "is_eager"),
    [
        (QUEUE, True),
        (f"tf.compat.v1.disable_eager_execution()\n{QUEUE}", False),
        (f"with tf.Graph().as_default():\n    {QUEUE}", False),
        (f"def input_fn():\n    return {QUEUE}\nlab.estimator.train(input_fn)", False),
        (f"def input_fn(n):\n    return {QUEUE}\nlab.estimator.train(lambda: input_fn(2))", False),
        (f"spec = tf.estimator.TrainSpec(input_fn=lambda: {QUEUE})", False),
        (f"{QUEUE}\ntf.Session()", False),
        (f"tf.enable_eager_execution()\n{QUEUE.replace('compat.v1.', '')}", True),
    ],
)
def test_eager_mode(workshop, code, is_eager):
    found = faults(workshop.write(code, header="import lab, tensorflow as tf\n").plan())
    assert [fault.rule for fault in found] == (["eager-mode"] if is_eager else [])


CURED = """
    batch = tf.train.batch(tf.train.slice_input_producer([np.arange(4)], 1, False), 2)
    first = tf.Variable(batch)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        print(sess.run(first), sess.run(batch))
"""


def test_what_fix_is_said_to_cure_runs_afterwards(workshop):
    found = faults(workshop.write(CURED, header=f"{ONE_LINE_HEADER}\n").fix())
    assert {fault.rule: fault.fixable for fault in found} == {
        "variable-from-queue": True,
        "runners-never-started": True,
    }
    assert workshop.run() == ("[0 1] [2 3]\n", [])


def test_fix_repeats_only_the_faults_that_outlive_it(workshop, monkeypatch):
    workshop.write("tf.Session().run(tf.train.batch([np.arange(4)], 2))", header=f"{ONE_LINE_HEADER}\n")
    monkeypatch.chdir(workshop.folder)
    text = CliRunner().invoke(main, ["check"]).stdout
    assert "error[runners-never-started]" in text
    assert text.endswith("1 queue pipeline: `fix` converts 1. 2 faults: `fix` cures 1.\n")
    result = CliRunner().invoke(main, ["fix", "--format", "json"])
    left = {finding["rule"]: finding["fixable"] for finding in json.loads(result.stdout)["findings"]}
    assert (result.exit_code, left) == (0, {"queue-pipeline": True, "unsliced-arrays": False})


def test_a_fault_can_be_ignored_by_itself(workshop):
    workshop.write("tf.train.batch([np.arange(4)], 2)  # tfdata-migrate: ignore[unsliced-arrays, eager-mode]")
    assert [finding.rule for finding in workshop.plan().findings] == [QUEUE_PIPELINE]


@pytest.mark.parametrize("rule", RULES)
def test_explain_prints_the_page(rule):
    result = CliRunner().invoke(main, ["explain", rule])
    assert result.stdout == page(rule)
    assert result.stdout.startswith(f"## {rule}\n")
    assert 0 < result.stdout.index("Before:") < result.stdout.index("After:")


@pytest.mark.parametrize("topic", TOPICS)
def test_explain_prints_a_topic_that_its_help_names(topic):
    printed = CliRunner().invoke(main, ["explain", topic]).stdout
    assert printed.startswith("## ") and "](" not in printed, "a link leads nowhere in a terminal"
    assert f"  {topic} " in CliRunner().invoke(main, ["explain", "--help"]).stdout
