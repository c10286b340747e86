"""`check` and `fix` as users and their scripts see them."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from migrate.cli import main
from migrate.cli.explain import page
from migrate.model.dataset import step
from migrate.model.legacy import APIS
from migrate.rewrite.stages import producers

PLAIN = "lab.show(tf.train.batch(tf.train.slice_input_producer([lab.NUMBERS]), 2))"
DECLINED = "tf.train.string_input_producer(['a'], shared_name='[red]files').dequeue()"
SPREAD = """
    import reading
    lab.show(tf.train.batch([reading.line(tf.train.string_input_producer(lab.LINES))], 2))
    --- reading.py
    def line(queue):
        return tf.TextLineReader().read(queue)[1]
"""


@pytest.fixture
def run(workshop, monkeypatch):
    monkeypatch.chdir(workshop.folder)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def findings(run, *arguments):
    return json.loads(run(*arguments, "--format", "json").stdout)["findings"]


def test_exit_codes(workshop, run):
    workshop.write(PLAIN)
    assert [run(command).exit_code for command in ("check", "fix", "check", "fix")] == [1, 0, 0, 0]
    workshop.write(DECLINED)
    assert run("fix").exit_code == 1
    workshop.write("tf.train.batch(")
    result = run("fix")
    assert (result.exit_code, result.stderr.partition(":6:")[0]) == (2, "error: main.py")


def test_json_fields(workshop, run):
    workshop.write(f"{PLAIN}\n{DECLINED}")
    fixable, declined = findings(run, "check")
    common = {"rule": "queue-pipeline", "path": "main.py"}
    assert fixable.items() >= (common | {"line": 6, "fixable": True, "changes": [], "change_set": 1}).items()
    assert fixable["message"] == "queue pipeline: slice_input_producer -> batch"
    assert declined.items() >= (common | {"line": 7, "fixable": False}).items()
    assert "shared_name" in declined["reason"]
    assert "Dataset.shard" in declined["next_step"]


def test_text_shows_source_as_it_is(workshop, run):
    workshop.write(DECLINED)
    output = run("check").stdout
    assert "main.py:6:1" in output
    assert DECLINED in output
    assert output.endswith("1 queue pipeline: `fix` converts 0; 1 declined.\n")


def test_fix_prints_the_changes_and_strict_declines_them(workshop, run):
    workshop.write(SPREAD)
    [finding] = findings(run, "fix", "--strict")
    assert not finding["fixable"]
    assert "line() (reading.py:6) now takes" in finding["reason"]
    assert "change: line() (reading.py:6) now takes" in run("fix").stdout


def test_diff_applies_with_git_and_writes_nothing(workshop, run):
    workshop.write(SPREAD)
    odd = workshop.folder / "odd name é.py"
    odd.write_bytes(f"import tensorflow as tf, lab\r\n{PLAIN}".encode())
    planned = workshop.plan().files
    result = run("fix", "--diff")
    assert result.exit_code == 1
    assert [file.path.read_bytes() for file in planned] == [file.before for file in planned]
    subprocess.run(["git", "apply"], input=result.stdout_bytes, check=True, capture_output=True)
    assert [file.path.read_bytes() for file in planned] == [file.after for file in planned]
    assert len(planned) == 3


@pytest.mark.parametrize("arguments", [["main.py"], ["--exclude", "read*.py"]])
def test_change_that_needs_other_files_names_them(workshop, run, arguments):
    workshop.write(SPREAD)
    [finding] = findings(run, "fix", *arguments)
    assert "also has to change reading.py" in finding["reason"]


def test_callers_are_found_from_a_subfolder(workshop, run, monkeypatch):
    workshop.write(
        SPREAD.replace("import reading", "from data import reading").replace("- read", "- data/read")
    )
    (workshop.folder / "pyproject.toml").touch()
    monkeypatch.chdir(workshop.folder / "data")
    [finding] = findings(run, "check")
    assert finding["path"] == "../main.py"
    assert "also has to change main.py" in finding["reason"]


@pytest.mark.parametrize(
    ("comment", "count"),
    [
        ("ignore", 0),
        ("ignore[queue-pipeline]", 0),
        ("ignore[other, queue-pipeline]", 0),
        ("ignore[other]", 1),
    ],
)
def test_ignore_comment(workshop, run, comment, count):
    workshop.write(f"{PLAIN}  # tfdata-migrate: {comment}")
    assert len(findings(run, "check")) == count


def test_selection(workshop, run):
    workshop.write(f"{PLAIN}\n--- old/a.py\n{PLAIN}\n--- build/b.py\n{PLAIN}")

    def paths(*arguments):
        return [finding["path"] for finding in findings(run, "check", *arguments)]

    (workshop.folder / ".gitignore").write_text("build/\n")
    assert paths() == paths("--select", "queue-pipeline") == ["main.py", "old/a.py"]
    assert paths("build/b.py") == ["build/b.py"]
    assert paths("--exclude", "old/") == ["main.py"]
    assert paths("--ignore", "queue-pipeline") == []
    (workshop.folder / "pyproject.toml").write_bytes(
        b'\xef\xbb\xbf[tool.tfdata-migrate]\r\nexclude = ["main.py"]\r\n'
    )
    assert paths() == ["old/a.py"]


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["missing.py"], "", "missing.py does not exist"),
        ([".."], "", "outside the project"),
        (["--select", "queue-pipline"], "", "did you mean 'queue-pipeline'"),
        ([], "exlude = []", "did you mean 'exclude'"),
        ([], "exclude = 'old'", "must be a list of strings"),
        ([], "exclude = [", "cannot read"),
    ],
)
def test_mistakes_get_one_line(workshop, run, arguments, settings, message):
    (workshop.folder / "pyproject.toml").write_text(f"[tool.tfdata-migrate]\n{settings}")
    result = run("check", *arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


@pytest.mark.parametrize(("count", "reason"), [("(", "ParserSyntaxError"), ("oops", "`oops` undefined")])
def test_a_broken_rewrite_is_never_written(workshop, run, monkeypatch, count, reason):
    monkeypatch.setattr(producers, "repeat", lambda *_: [step("repeat", count)])
    before = workshop.write(PLAIN).read()
    [finding] = findings(run, "fix")
    assert reason in finding["reason"]
    assert workshop.read() == before


def test_fix_neither_imports_tensorflow_nor_runs_the_code(workshop):
    workshop.write(f"raise SystemExit(7)\n{PLAIN}")
    code = (
        "import sys, migrate.cli\ntry: migrate.cli.main(['fix'])\nfinally: print('tensorflow' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=workshop.folder, capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()[-1]) == (0, "False")


def test_manual_names_every_legacy_call(request):
    manual = (request.config.rootpath / "docs" / "translations.md").read_text() + page("declined")
    assert [name for name in APIS if f"`{name}`" not in manual] == []


def test_only_the_table_names_a_legacy_call(request):
    """So a new call is one more row. "batch" and "bucket" are also plain words."""
    paths = [path for path in (request.config.rootpath / "migrate").rglob("*.py") if path.name != "legacy.py"]
    codemod = [path for path in paths if {"analysis", "rewrite", "rules"} & set(path.parts[-3:])]
    assert codemod
    names = APIS.keys() - {"batch", "bucket"}
    assert [(path.name, name) for path in codemod for name in names if f'"{name}"' in path.read_text()] == []


SUMMED = """
    tf.disable_v2_behavior()
    batch = tf.train.batch(tf.train.slice_input_producer([np.arange(6)], 2, False), 2)
    with tf.train.MonitoredSession() as sess:
        print(sess.run(batch).sum())
"""


@pytest.mark.long
def test_fix_verify_writes_only_what_is_equivalent(workshop, run, monkeypatch):
    before = workshop.write(SUMMED, header="import numpy as np\nimport tensorflow.compat.v1 as tf\n").read()
    with monkeypatch.context() as spoiled:
        spoiled.setattr(producers, "repeat", lambda *_: [step("repeat", "3")])
        result = run("fix", "--verify", "main.py", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["verification"]["verdict"]) == (1, "different")
    assert workshop.read() == before
    result = run("fix", "--verify", "main.py")
    assert (result.exit_code, "equivalent" in result.stdout) == (0, True)
    assert ".repeat(2)" in workshop.read()
