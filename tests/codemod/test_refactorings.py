"""A refactoring by itself leaves a program with queues that does what it did."""

import program_files
import pytest

from migrate import conversion
from migrate.refactor.steps import REFACTORINGS, TIDYINGS

NAMES = [refactor.__module__.rpartition(".")[2].replace("_", "-") for refactor in (*REFACTORINGS, *TIDYINGS)]
PROGRAMS = [
    program for program in program_files.in_group("converted") if program.name.startswith(tuple(NAMES))
]
# These are meant to build other ops, so only what they print is compared.
OTHER_OPS = (
    "produce-listed-names",
    "make-resource-variable",
    "defer-variable-read",
    "join-copies",
    "collapse-join",
)
# Prints each op that a runner or a dequeue needs, as its type and those of its inputs.
SHOW_GRAPH = """
graph = tf.get_default_graph()
needed = [op for op in graph.get_operations() if op.type.startswith(("QueueEnqueue", "QueueDequeue"))]
for op in needed:
    needed += {tensor.op for tensor in op.inputs} - set(needed)
print(sorted((op.type, [tensor.op.type for tensor in op.inputs]) for op in needed))
"""


def test_every_refactoring_has_a_program():
    assert [name for name in NAMES if not any(program.name.startswith(name) for program in PROGRAMS)] == []


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(program, id=program.name, marks=[pytest.mark.long] if "long" in program.flags else [])
        for program in PROGRAMS
    ],
)
def test_builds_the_same_graph(workshop, monkeypatch, program):
    attempts = []
    monkeypatch.setattr(
        conversion, "from_original", lambda migration, _, last: attempts.append(last) or migration
    )
    workshop.write(program.code + ("" if program.name.startswith(OTHER_OPS) else SHOW_GRAPH))
    expected, queues = workshop.run(program.runtime)
    workshop.plan()
    [attempt], path = attempts, workshop.folder / "main.py"
    refactored = attempt.origins.program.module(path).source.raw
    assert queues and refactored != path.read_bytes()
    path.write_bytes(refactored)
    assert workshop.run(program.runtime)[0] == expected, workshop.read()


BOTH = """
    def inputs(**settings):
        n, = tf.train.slice_input_producer([lab.NUMBERS])
        return tf.train.batch([n], **settings)
    def other():
        names = tf.train.string_input_producer(lab.LINES)
        line = tf.TextLineReader().read(names)[1]
        names.close()
        return tf.train.batch([line], 2)
"""


def test_findings_stand_at_the_lines_of_the_old_code(workshop):
    findings = workshop.write(BOTH).plan().findings
    lines = workshop.read().splitlines()
    assert [finding.fixable for finding in findings] == [False, True]
    assert [lines[finding.place.line - 1] for finding in findings] == [
        finding.source_line for finding in findings
    ]
    assert all("tf.train.batch(" in finding.source_line for finding in findings)


def test_a_refactoring_that_frees_nothing_is_not_written(workshop):
    migration = workshop.write("""
        names = tf.train.string_input_producer(lab.LINES)
        line = tf.TextLineReader().read(names)[1]
        names.close()
        batch = tf.train.batch([line + tf.placeholder(tf.string, [])], 2)
    """).plan()
    [finding] = [finding for finding in migration.findings if finding.rule == "queue-pipeline"]
    assert not migration.files
    assert "placeholder" in finding.refusal.reason.text


def test_a_decline_gives_all_its_reasons(workshop):
    [finding] = (
        workshop.write("""
        names = tf.train.string_input_producer(lab.LINES, cancel_op=tf.no_op())
        record = tf.FixedLengthRecordReader(3, hop_bytes=1).read(names)[1]
        batch = tf.train.batch([record], 2)
    """)
        .plan()
        .findings
    )
    reasons = [refusal.reason.text for refusal in (finding.refusal, *finding.refusal.others)]
    assert ["cancel_op" in reasons[0], "overlapping" in reasons[1]] == [True, True]


def test_a_later_batcher_does_not_hold_other_pipelines_back(workshop):
    workshop.write("""
        def inputs():
            return tf.train.batch([tf.train.range_input_producer(6, 1, False).dequeue()], 2)
        lab.show(inputs())
        def chosen():
            return inputs
        def again():
            first = chosen()()
            return tf.train.batch([first], 3)
        lab.show(again())
    """)
    expected, _ = workshop.run()
    findings = [finding for finding in workshop.fix().findings if finding.rule == "queue-pipeline"]
    assert sorted(finding.fixable for finding in findings) == [False, True]
    assert workshop.run()[0] == expected
