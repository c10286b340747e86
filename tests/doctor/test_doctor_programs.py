"""Faulty programs and healthy look-alikes, on real TensorFlow."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from migrate.model.findings import DOCTOR_RULES

FIXTURES = Path(__file__).parent / "fixtures"
PRELUDE = (FIXTURES / "prelude.py").read_text()


@dataclass(frozen=True)
class Program:
    name: str
    expected: str
    runtimes: tuple[str, ...]
    long_runtimes: tuple[str, ...]
    phrases: list[str]
    marker: str
    code: str


def parse(block):
    """Return the program in one block of programs.txt."""
    heading, _, body = block.partition("\n")
    layout = r"(.*): ([a-z-]+)(, every runtime)?(?:, long on (.*))?"
    name, expected, everywhere, long_on = re.fullmatch(layout, heading).groups("")
    return Program(
        name,
        expected,
        ("tf2", "tf1", "py2") if everywhere else ("tf2",),
        tuple(long_on.split()),
        re.findall(r"(?m)^says (.*)", body),
        (re.findall(r"(?m)^at (.*)", body) or ["here"])[0],
        PRELUDE + re.sub(r"(?m)^(says|at) .*\n", "", body),
    )


PROGRAMS = [parse(block) for block in (FIXTURES / "programs.txt").read_text("utf-8").split("\n=== ")[1:]]


@pytest.mark.parametrize(
    ("program", "runtime"),
    [
        pytest.param(
            program,
            name,
            id=f"{name}-{program.name}",
            marks=[pytest.mark.long] if name in program.long_runtimes else [],
        )
        for program in PROGRAMS
        for name in program.runtimes
    ],
)
def test_diagnosis(diagnose, program, runtime):
    diagnosis = diagnose(program.code, runtime)
    said = " ".join(
        [diagnosis.detail, *(f"{finding.message} {finding.help}" for finding in diagnosis.findings)]
    )
    assert ([finding.rule for finding in diagnosis.findings] or [diagnosis.verdict]) == [program.expected], (
        said
    )
    for phrase in program.phrases:
        assert phrase in said
    for finding in diagnosis.findings:
        assert finding.source_line.endswith(f"# {program.marker}")


def test_every_rule_has_a_program():
    assert {program.expected for program in PROGRAMS} >= set(DOCTOR_RULES)


def test_endless_training_is_stopped_and_healthy(diagnose):
    diagnosis = diagnose(PRELUDE + 'batches(records("a.rec"), steps=10**9)', timeout=2)
    assert diagnosis.verdict == "healthy"
    assert "stopped after 2 s" in diagnosis.detail


def test_a_first_batch_slower_than_the_timeout_is_no_fault(diagnose):
    code = "batches(tf.reshape(tf.py_func(lambda: time.sleep(600), [], tf.int32), []))"
    diagnosis = diagnose(PRELUDE + code, timeout=4)
    assert diagnosis.verdict == "undecided"
    assert "'batch/fifo_queue', which may only be slow" in diagnosis.detail


@pytest.mark.parametrize("runtime", ["tf2", "py2"])
@pytest.mark.parametrize(("name", "rules"), [("a.rec", []), ("cut.rec", ["corrupt-data"])])
def test_a_function_target_is_read_from(diagnose, runtime, name, rules):
    diagnosis = diagnose(PRELUDE, runtime, target=f"main:records('{name}', num_epochs=1)")
    assert [finding.rule for finding in diagnosis.findings] == rules
    assert rules or "read 9 batches" in diagnosis.detail


@pytest.mark.parametrize(
    "reading", ["train(first(dataset))", pytest.param("list(dataset)", marks=pytest.mark.long)]
)
def test_a_filter_that_drops_everything_is_named(diagnose, reading):
    switch = "tf.enable_eager_execution()\n" if reading.startswith("list") else ""
    code = f"{switch}dataset = Dataset.range(9).repeat().filter(lambda number: number > 9)\n{reading}"
    [finding] = diagnose(PRELUDE + code, timeout=5).findings
    assert (finding.rule, ".filter(" in finding.source_line) == ("empty-queue", True)


def test_a_feeder_that_spins_is_pointed_at(diagnose):
    code = "def feed():\n    while True: time.sleep(0.01)\nthreading.Thread(target=feed).start()\n"
    diagnosis = diagnose(PRELUDE + code + "train(tf.FIFOQueue(4, tf.int32).dequeue())", timeout=4)
    assert diagnosis.verdict == "undecided"
    assert f"the thread at main.py:{len(PRELUDE.splitlines()) + 2} should" in diagnosis.detail
