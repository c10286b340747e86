"""With a baseline, only new findings fail a run."""

from pathlib import Path

import pytest


@pytest.fixture
def known(folder):
    """Return a project whose baseline lists its two pipelines and its fault."""
    folder.settings('baseline = "ci/baseline.json"')
    folder.write("main.py", folder.pipeline(), folder.pipeline("other", 3), folder.faulty)
    assert folder.run("check", "--update-baseline").exit_code == 0
    return folder


def new_lines(folder):
    """Return the line of each finding that the baseline does not list."""
    return [finding["line"] for finding in folder.json("check")["findings"] if finding["new"]]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def inputs", "\n\n# A comment.\nimport os\ndef inputs"),
        ("\n", "\r\n"),
        ("import", "\ufeffimport"),
        ("    ", "\t"),
        ("2], 3)", "2],\n        batch_size=64)"),
        ("def other", "def renamed"),
        ("tf.train.slice_input_producer([numbers])", "[tf.train.input_producer(numbers).dequeue()]"),
    ],
)
def test_edits_make_nothing_new(known, old, new):
    Path("main.py").write_text(Path("main.py").read_text().replace(old, new))
    assert known.json("check")["baseline"] == {"known": 3, "new": 0, "stale": 0}
    assert known.run("check").exit_code == 0


def test_a_moved_file_is_known_and_a_copy_is_new(known):
    Path("main.py").rename("moved.py")
    assert new_lines(known) == []
    Path("main.py").write_text(Path("moved.py").read_text())
    assert {finding["path"] for finding in known.json("check")["findings"] if finding["new"]} == {"moved.py"}


def test_a_twin_above_a_known_pipeline_is_the_new_one(known):
    known.write("main.py", known.pipeline("twin"), known.pipeline(), known.pipeline("other", 3), known.faulty)
    assert new_lines(known) == [5]
    done = known.run("check")
    assert (done.exit_code, done.stdout.count("[queue-pipeline]")) == (1, 1)
    assert "Baseline: 1 new, 3 known" in done.stdout
    assert known.run("check", "--no-baseline").stdout.count("[queue-pipeline]") == 3
    annotations = known.run("check", "--format", "github").stdout.splitlines()
    assert [annotation.split()[0] for annotation in annotations] == ["::error", "::notice"]


def test_progress_outlives_an_update_and_what_went_cannot_return(known):
    before = Path("main.py").read_text()
    known.write("main.py", known.pipeline(), known.faulty)
    assert "1 gone: run with --update-baseline" in known.run("check").stdout
    known.run("check", "--update-baseline")
    report = known.json("report")
    assert (report["progress"]["migrated"], report["baseline"]["stale"], report["status"]) == (1, 0, 0)
    Path("main.py").write_text(before)
    assert new_lines(known) == [10]


def test_what_was_not_seen_is_not_progress(known):
    assert known.json("report", "--exclude", "main.py")["progress"]["migrated"] == 0
    stored = Path("ci/baseline.json").read_text()
    known.write("main.py", "tf.train.batch(")
    assert known.json("report")["progress"]["migrated"] == 0
    assert known.run("check", "--update-baseline").exit_code == 2
    assert Path("ci/baseline.json").read_text() == stored


def test_fix_disregards_the_baseline(known):
    assert known.run("fix").exit_code == 0
    assert "tf.train" not in Path("main.py").read_text()


def test_an_update_overwrites_no_other_file(known):
    done = known.run("check", "--update-baseline", "--baseline", "main.py")
    assert (done.exit_code, Path("main.py").read_text()[:6]) == (2, "import")
