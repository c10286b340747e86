"""What `fix` writes and says for each fixture and sample is on record, so a change is reviewed as a diff.

Needs no TensorFlow. `make record` brings the `.recorded` files up to date.
"""

import os
import shutil
from pathlib import Path

import pytest

from migrate.project import Project
from migrate.source.settings import Settings

FIXTURES = Path(__file__).parent / "fixtures"
SAMPLES = Path(__file__).parents[2] / "samples"


def where(place, folder):
    return f"{place.path.relative_to(folder).as_posix()}:{place.line}"


def said(finding, folder):
    yield f"{finding.rule} at {where(finding.place, folder)}: {finding.message}"
    if finding.fixable:
        yield f"  change set {finding.change_set}{', can be vectorized' * finding.vectorizable}"
    yield from (f"  change: {each}" for each in finding.changes)
    yield from (f"  left at {where(each.place, folder)}: {each.text}" for each in finding.leftovers)
    if finding.refusal:
        yield f"  reason at {where(finding.refusal.reason.place, folder)}: {finding.refusal.reason.text}"
        yield f"  next step: {finding.refusal.next_step}"


def outcome(folder, **settings):
    migration = Project(folder, Settings(**settings)).migrate()
    lines = [line for each in migration.findings for line in said(each, folder)]
    lines += [f"unreadable at {where(each.place, folder)}: {each.text}" for each in migration.unreadable]
    for file in migration.files:
        lines += [f"--- {file.path.relative_to(folder).as_posix()}", file.after.decode().removesuffix("\n")]
    return "\n".join(lines)


def record(name, folder):
    plain, vectorized = outcome(folder), outcome(folder, vectorize=True)
    more = f"\n=== {name} --vectorize\n{vectorized}\n" if vectorized != plain else ""
    return f"\n=== {name}\n{plain}\n{more}"


def check_recorded(path, source, records):
    text = f"What `fix` says and writes for {source}. Made by `make record`.\n{''.join(records)}"
    if os.environ.get("TFDATA_MIGRATE_RECORD"):
        path.write_text(text, encoding="utf-8")
    assert path.exists(), "run `make record`"
    assert text == path.read_text(encoding="utf-8"), "if this change is meant, run `make record`"


@pytest.mark.parametrize("name", sorted(each.name for each in FIXTURES.glob("*.txt")))
def test_fixtures_give_the_recorded_output(name, workshops):
    records = [record(case, workshop.folder) for case, workshop in workshops(name)]
    check_recorded((FIXTURES / name).with_suffix(".recorded"), name, records)


def test_samples_give_the_recorded_output(tmp_path):
    names = sorted(each.parent.name for each in SAMPLES.glob("*/pyproject.toml"))
    records = [record(each, shutil.copytree(SAMPLES / each, tmp_path.resolve() / each)) for each in names]
    check_recorded(FIXTURES / "samples.recorded", "samples/", records)
