"""What `fix` writes and says for each program and sample is on record, so a change is reviewed as a diff.

Needs no TensorFlow. `make record` brings the records up to date.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import program_files
import pytest
from program_files import PROGRAMS

from migrate.project import Project
from migrate.source.settings import Settings

SAMPLES = Path(__file__).parents[2] / "samples"
FILES = sorted(path.relative_to(PROGRAMS).as_posix() for path in PROGRAMS.glob("*/*.txt"))
# These programs are in TensorFlow 1 spelling, which `--tf2` has to change.
TF1_HEADER = "import sys\nimport numpy as np\nimport tensorflow as tf\nimport lab\n"


def where(place, folder):
    return f"{place.path.relative_to(folder).as_posix()}:{place.line}"


def describe(finding, folder):
    yield f"{finding.rule} at {where(finding.place, folder)}: {finding.message}"
    if finding.fixable:
        yield f"  change set {finding.change_set}{', can be vectorized' if finding.vectorizable else ''}"
    yield from (f"  change: {change}" for change in finding.changes)
    yield from (f"  left at {where(note.place, folder)}: {note.text}" for note in finding.leftovers)
    if finding.refusal:
        yield f"  reason at {where(finding.refusal.reason.place, folder)}: {finding.refusal.reason.text}"
        yield f"  next step: {finding.refusal.next_step}"


def outcome(folder, **settings):
    migration = Project(folder, Settings(**settings)).migrate()
    lines = [line for finding in migration.findings for line in describe(finding, folder)]
    lines += [f"unreadable at {where(note.place, folder)}: {note.text}" for note in migration.unreadable]
    for file in migration.files:
        lines += [f"--- {file.path.relative_to(folder).as_posix()}", file.after.decode().removesuffix("\n")]
    return "".join(f"{line}\n" for line in lines)


def record(folder):
    plain = outcome(folder)
    text = f">>> fix\n{plain}"
    for option in ("vectorize", "tf2"):
        with_option = outcome(folder, **{option: True})
        if with_option != plain:
            text += f">>> fix --{option}\n{with_option}"
    return text


def check_records(path, heading, programs):
    if os.environ.get("TFDATA_MIGRATE_RECORD"):
        program_files.write(path, heading, programs)
    on_record = {program.name: program.recorded for program in program_files.read(path)[1]}
    for program in programs:
        assert program.recorded == on_record.get(program.name), "if this change is meant, run `make record`"


@pytest.mark.parametrize("name", FILES)
def test_programs_give_the_recorded_output(name, tmp_path, workshop_at):
    heading, programs = program_files.read(PROGRAMS / name)
    header = {"header": TF1_HEADER} if name.startswith("tf2_dataset/") else {}
    current = []
    for number, program in enumerate(programs):
        workshop = workshop_at(tmp_path / str(number)).write(program.code, **header)
        current.append(replace(program, recorded=record(workshop.folder)))
    check_records(PROGRAMS / name, heading, current)


def test_samples_give_the_recorded_output(tmp_path):
    current = []
    for settings in sorted(SAMPLES.glob("*/pyproject.toml")):
        name = settings.parent.name
        copy = shutil.copytree(settings.parent, tmp_path.resolve() / name)
        current.append(program_files.Program(name, f"samples/{name}\n", record(copy)))
    check_records(PROGRAMS / "samples.txt", "The projects in samples/.\n", current)
