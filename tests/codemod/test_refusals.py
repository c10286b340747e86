"""Every refusal in the source has a program that reaches it. Needs no TensorFlow."""

import ast
import inspect
import json
import shutil
from pathlib import Path

import program_files
import pytest

import migrate
from migrate.analysis.hazards.graph import _REFUSED
from migrate.analysis.tf.legacy_calls import _NO_COUNTERPART
from migrate.analysis.tracing.stage_inputs import _PROBLEMS
from migrate.editing.draft import Draft
from migrate.model.declined import Declined
from migrate.model.legacy import LegacyCall

PACKAGE = Path(migrate.__file__).parent
SPREAD = """
from helper import read
batch = tf.train.batch([read(tf.train.string_input_producer(lab.LINES))], 2)
--- helper.py
def read(queue):
    return tf.TextLineReader().read(queue)[1]
"""
PLAIN = "n, = tf.train.slice_input_producer([lab.NUMBERS])\nm = n * 2\nbatch = tf.train.batch([m], 2)\n"


def reasons(migration):
    """For each pipeline, why it is declined."""
    pipelines = [finding for finding in migration.findings if finding.rule == "queue-pipeline"]
    return [finding.refusal.reason.text if finding.refusal else "converted" for finding in pipelines]


@pytest.mark.programs("declined")
def test_declines_with_place_reason_and_next_step(workshop, program):
    migration = workshop.write(program.code).plan()
    declined = [finding for finding in migration.findings if finding.refusal]
    named = [finding for finding in declined if program.expected in finding.refusal.reason.text]
    assert program.expected and named
    if "partly" not in program.flags:
        assert named == list(migration.findings)
        assert not migration.files
    for finding in named:
        reason = finding.refusal.reason
        assert reason.source_line in reason.place.path.read_text().splitlines()[reason.place.line - 1]
        assert finding.refusal.next_step and not finding.fixable


@pytest.mark.programs("traps")
def test_a_trap_has_one_outcome(workshop, program):
    outcome = program.expected
    migration = workshop.write(program.code).plan()
    assert outcome and reasons(migration)
    if outcome == "converted":
        assert set(reasons(migration)) == {outcome}
    else:
        assert all(outcome in reason for reason in reasons(migration)), reasons(migration)
        assert not migration.files


@pytest.mark.programs("listed")
def test_a_change_of_behaviour_is_listed(workshop, program):
    words = program.expected
    migration = workshop.write(program.code).plan()
    assert set(reasons(migration)) == {"converted"}
    assert words and any(words in change for finding in migration.findings for change in finding.changes)


# The refusals that take more than a program.
def strict(workshop, patch):
    return workshop.write(SPREAD).plan(strict=True)


def excluded_helper(workshop, patch):
    return workshop.write(SPREAD).plan(exclude=("helper.py",))


def notebook_magic(workshop, patch):
    cells = ["import tensorflow as tf, lab\n" + PLAIN, "%time lab.show(m)"]
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (workshop.folder / "main.ipynb").write_text(json.dumps(notebook))
    return workshop.plan()


def notebook_prompts(workshop, patch):
    cells = ["import tensorflow as tf, lab", ">>> " + PLAIN.strip().replace("\n", "\n>>> ")]
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (workshop.folder / "main.ipynb").write_text(json.dumps(notebook))
    return workshop.plan()


def broken(*_):
    raise KeyError("broken")


def error_in_the_analysis(workshop, patch):
    patch.setattr(LegacyCall, "get", broken)
    return workshop.write("name = tf.train.string_input_producer(lab.LINES).dequeue()").plan()


def error_in_the_proof_for_vectorizing(workshop, patch):
    patch.setattr(LegacyCall, "may_set", broken)
    return workshop.write(PLAIN).plan()


def error_in_the_rewrite(workshop, patch):
    patch.setattr(Draft, "edits", broken)
    return workshop.write(PLAIN).plan()


SITUATIONS = {
    strict: "--strict allows no change of behaviour",
    excluded_helper: "also has to change helper.py",
    notebook_magic: "a magic of this notebook may use it",
    notebook_prompts: "the cell has pasted prompts",
    error_in_the_analysis: "an internal error stopped the rewrite (KeyError('broken'))",
    error_in_the_proof_for_vectorizing: "an internal error stopped the rewrite (KeyError('broken'))",
    error_in_the_rewrite: "an internal error stopped the rewrite (KeyError('broken'))",
}


@pytest.mark.parametrize("situation", SITUATIONS)
def test_declines_in_a_situation(workshop, monkeypatch, situation):
    migration = situation(workshop, monkeypatch)
    [reason] = reasons(migration)
    assert SITUATIONS[situation] in reason
    assert not migration.files


def refusals_in_source():
    """The place of each call of `Declined`, and of a function that returns one."""
    modules = {path: list(ast.walk(ast.parse(path.read_text("utf-8")))) for path in PACKAGE.rglob("*.py")}
    makers = {"Declined"} | {
        node.name
        for nodes in modules.values()
        for node in nodes
        if isinstance(node, ast.FunctionDef) and node.returns and ast.unparse(node.returns) == "Declined"
    }
    calls = [(path, node) for path, nodes in modules.items() for node in nodes if isinstance(node, ast.Call)]
    return {
        f"{path}:{call.lineno}"
        for path, call in calls
        if (name := ast.unparse(call.func).split("."))[-1] in makers and name[0] != "self"
    }


def refusals_in_tables():
    """Where one call gives several reasons, the words of each."""
    return [
        *(reason for _, reason, _ in _NO_COUNTERPART),
        *(f"per-example code {what}" for what, _ in _REFUSED.values()),
        *(f"depends on {what}" for what, _ in _PROBLEMS.values()),
    ]


class Witness:
    """Notes where refusals are made. One counts only if it ends up as the reason that a test names."""

    def __init__(self, patch):
        self.places, self.reasons, self._made = set(), set(), []
        construct = Declined.__init__

        def noting(declined, *arguments):
            construct(declined, *arguments)
            maker = inspect.currentframe().f_back
            places = {f"{frame.f_code.co_filename}:{frame.f_lineno}" for frame in (maker, maker.f_back)}
            self._made.append((declined.reason, places))

        patch.setattr(Declined, "__init__", noting)

    def saw(self, migration, words):
        named = {reason for reason in reasons(migration) if words in reason}
        self.places.update(*(places for reason, places in self._made if reason in named))
        self.reasons |= named
        self._made.clear()


def test_every_refusal_has_a_program(workshop, monkeypatch):
    def emptied():
        shutil.rmtree(workshop.folder)
        workshop.folder.mkdir()
        return workshop

    witness = Witness(monkeypatch)
    for program in program_files.in_group("declined"):
        witness.saw(emptied().write(program.code).plan(), program.expected)
    for situation, words in SITUATIONS.items():
        with monkeypatch.context() as patch:
            witness.saw(situation(emptied(), patch), words)
    assert witness.places
    assert sorted(refusals_in_source() - witness.places) == [], "add a program to programs/declined/"
    assert [
        words for words in refusals_in_tables() if not any(words in seen for seen in witness.reasons)
    ] == []
