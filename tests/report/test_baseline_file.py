"""The layout of the file that users commit."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from migrate.cli import main
from migrate.model.findings import UserError
from migrate.project import Project
from migrate.report import baseline
from migrate.source.settings import Settings, VerifyTarget

PROJECT = Path(__file__).parent.resolve() / "fixtures" / "baseline-v1"
STORED = (PROJECT / "baseline.json").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_still_opens_and_knows_its_findings(tmp_path, encoding):
    file = tmp_path / "baseline.json"
    file.write_text(STORED, encoding, newline="\r\n")
    migration = Project.around(PROJECT).migrate()
    comparison = baseline.compare(baseline.read(file), migration, PROJECT, is_whole=True)
    assert [finding.rule for finding in migration.findings] == ["queue-pipeline", "runners-never-started"]
    assert comparison == baseline.BaselineComparison(frozenset(migration.findings), stale=0, migrated=0)


def test_what_is_written_reads_back(tmp_path):
    stored = baseline.read(PROJECT / "baseline.json")
    (tmp_path / "again.json").write_text(baseline.dumps(stored))
    assert baseline.read(tmp_path / "again.json") == stored


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"version": 2}), "has version 2, and this release reads up to 1; upgrade"),
        ("<<<<<<< HEAD\n" + STORED, "is not JSON"),
        ("", "is not JSON"),
        ("[]", "is not a baseline"),
        ('{"version": 1, "command": "check", "findings": []}', "is not a baseline"),
        (STORED.replace('"scope"', '"scoop"'), "no valid 'scope' in finding 1"),
        (STORED.replace('"calls": []', '"calls": [1]'), "no valid 'calls'"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "baseline.json").write_text(text)
    with pytest.raises(UserError, match=message):
        baseline.read(tmp_path / "baseline.json")


def test_what_the_release_50fd19e_stored_opens_unchanged(tmp_path, monkeypatch):
    folder = shutil.copytree(PROJECT.with_name("release-50fd19e"), tmp_path.resolve() / "project")
    monkeypatch.chdir(folder)
    assert Project.around(folder).settings == Settings(
        select=("queue-pipeline", "runners-never-started", "split-fetch", "unsliced-arrays"),
        ignore=("split-fetch",),
        exclude=("old/",),
        vectorize=True,
        baseline="baseline.json",
        verify=(VerifyTarget("train.py", ("--steps", "3"), "python2", True, "v1", 5, 30.5, "cpu"),),
    )
    stored = (folder / "baseline.json").read_bytes()
    done = CliRunner().invoke(main, ["check", "--format", "json"])
    assert (done.exit_code, json.loads(done.stdout)["baseline"]["known"]) == (0, 6)
    assert CliRunner().invoke(main, ["check", "--update-baseline"]).exit_code == 0
    assert (folder / "baseline.json").read_bytes() == stored


def test_what_the_release_759a0b2_stored_opens_unchanged(tmp_path, monkeypatch):
    folder = shutil.copytree(PROJECT.with_name("release-759a0b2"), tmp_path.resolve() / "project")
    monkeypatch.chdir(folder)
    assert Project.around(folder).settings == Settings(
        ignore=("split-fetch",),
        exclude=("old/",),
        tf2=True,
        baseline="baseline.json",
        synthetic=True,
        python="python2",
        allow_write=("downloads",),
        values=(("size", "(64, 64)"),),
        verify=(VerifyTarget("train.py", before="v1", workers=2),),
    )
    stored = (folder / "baseline.json").read_bytes()
    assert CliRunner().invoke(main, ["check"]).exit_code == 0
    assert CliRunner().invoke(main, ["check", "--update-baseline"]).exit_code == 0
    assert (folder / "baseline.json").read_bytes() == stored
