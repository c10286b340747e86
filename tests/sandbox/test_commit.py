"""`--allow-write` keeps a run's changes, and never loses a file by that."""

import os

import pytest
from sandboxing import PYTHON, populate, sandboxed

AFRESH = "mkdir -p runs/old; echo new > runs/old/model.ckpt"
MOVES_OUT = {
    "the folder": f"mv runs runs.1; {AFRESH}",
    "an inner folder": f"mv runs/old before; {AFRESH}",
    "a file": "mv runs/old/model.ckpt ../outside/",
    "a file that was appended to": "echo more >> runs/old/model.ckpt; mv runs/old/model.ckpt best",
    "in two steps": "mv runs/old runs/older; mv runs/older/model.ckpt best",
    "to the temporary folder": 'mv runs/old "$TMPDIR/"',
    "by copy and delete": "cp -r runs saved; rm -r runs",
    "by link and delete": "ln runs/old/model.ckpt best; rm runs/old/model.ckpt",
    "by copy and overwrite": f"cp runs/old/model.ckpt best; {AFRESH}",
    "into an archive": f"tar czf runs.tgz runs; rm -r runs; {AFRESH}",
    "with shutil": f"{PYTHON} -c \"import shutil; shutil.move('runs/old', 'moved')\"",
}


def texts(folder):
    """Return the text of each file under a folder, by its relative path."""
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("allowed", ["runs", "runs/old"])
@pytest.mark.parametrize("name", MOVES_OUT)
def test_a_move_out_of_an_allowed_place_is_not_kept(tmp_path, fingerprint, name, allowed):
    project = populate(tmp_path)
    before = fingerprint(tmp_path)
    result = sandboxed(project, MOVES_OUT[name], allowed)
    assert (result["output"], result["kept"]) == ("", {})
    assert fingerprint(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    [f"mv runs runs.1; {AFRESH}", 'mv "$REAL/runs/old" "$TMPDIR/"', 'rm "$REAL/runs/old/model.ckpt"'],
)
def test_read_only_loses_no_file_either(tmp_path, monkeypatch, command):
    project = populate(tmp_path)
    monkeypatch.setenv("REAL", str(project))
    sandboxed(project, f'cd "$TMPDIR/../tree$REAL"; {command}', "runs", best="read-only")
    assert texts(project / "runs") == {"old/model.ckpt": "model.ckpt\n"}


def test_a_move_between_allowed_places_is_kept_whole(tmp_path):
    project = populate(tmp_path)
    sandboxed(project, f"mv runs runs.1; {AFRESH}", "runs", "runs.1")
    assert texts(project / "runs.1") == {"old/model.ckpt": "model.ckpt\n"}
    assert texts(project / "runs") == {"old/model.ckpt": "new\n"}


def test_a_move_into_an_allowed_place_is_not_kept(tmp_path):
    result = sandboxed(populate(tmp_path), "mv far/kept.txt runs/; echo got > runs/download", "runs")
    assert (result["kept"], result["withheld"]) == (
        {"runs/download": "created"},
        {"runs/kept.txt": "created"},
    )


def test_a_plain_delete_and_an_update_are_kept(tmp_path):
    project = populate(tmp_path)
    sandboxed(project, "rm -r runs/old; sed -i s/x/y/ x.txt; echo 1 > log", ".")
    assert (os.listdir(project / "runs"), (project / "x.txt").read_text()) == ([], "y.txt\n")


def test_allowed_places_keep_their_changes_and_no_others(tmp_path):
    project = populate(tmp_path)
    command = """
        mkdir -p cache/a cache/b; echo got > part; mv part cache/a/file; echo lost > cache/b/file
        mv runs/old runs/older; echo new > runs/old; ln -s ../x.txt runs/escape; echo lost > runs/escape
    """
    assert sandboxed(project, command, "cache/a", "runs")["discarded"] == {"x.txt": "changed"}
    assert texts(project / "cache") == {"a/file": "got\n"}
    assert texts(project / "runs") == {
        "escape": "x.txt\n",
        "old": "new\n",
        "older/model.ckpt": "model.ckpt\n",
    }


def test_deleting_the_folder_around_an_allowed_place_deletes_nothing(tmp_path, fingerprint):
    project = populate(tmp_path)
    before = fingerprint(tmp_path)
    assert sandboxed(project, "rm -r runs", "runs/old")["discarded"] == {"runs": "deleted"}
    assert fingerprint(tmp_path) == before
