"""The command and the Python function, from outside."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

import migrate
from migrate.cli import main
from migrate.harness.sides.revisions import old_code
from migrate.launch.target import Target

OLD = "import sys\ntrain(tf.train.batch(parse(lines(FILES, shuffle=False)), int(sys.argv[1])))\n"
NEW = "train(first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(4, True)))\n"
COMMAND = [sys.executable, "-c", "from migrate.cli import main; main()", "verify"]


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    """Make the project the current folder."""
    monkeypatch.chdir(project)


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def commit(files):
    """Write the files, and commit them to a new repository."""
    for name, text in files.items():
        Path(name).write_text(text)
    git("init")
    git("add", ".")
    git("commit", "-m", "Old code")


def test_a_difference_against_a_revision_as_json(program):
    commit({"main.py": program(OLD)})
    Path("main.py").write_text(program(NEW, "(FILES)", "(FILES[1:])"))
    arguments = ["verify", "main.py", "--before", "HEAD", "--device", "cpu", "--", "4", "a b"]
    done = CliRunner().invoke(main, [*arguments[:2], "--format", "json", *arguments[2:]])
    result = json.loads(done.stdout)
    assert (done.exit_code, result["verdict"]) == (1, "different")
    assert result["devices"] == {"cpu": "failed", "gpu": "skipped"}
    assert shlex.split(result["reproduce"]) == ["tfdata-migrate", *arguments]
    [row] = result["pipelines"]
    assert (row["path"], row["line"]) == ("main.py", program(OLD).count("\n"))
    assert row["difference"] == {"batch": 1, "field": "field 0 at [0]", "old": "0", "new": "8"}
    assert (row["verdict"], row["evidence"]) == ("different", "exact")
    assert row["batches"] > 0
    for side in ("old", "new"):
        assert set(row["speed"][side]) == {"examples_per_second", "seconds_to_first_batch"}
        assert all(row["speed"][side].values())


@pytest.mark.long
def test_the_function_passes_or_explains(program, project):
    (project.parent / "old").mkdir()
    (project.parent / "old" / "main.py").write_text(program(OLD))
    Path("main.py").write_text(program(NEW))
    migrate.assert_equivalent("main.py", ["4"], before="../old")
    with pytest.raises(AssertionError, match=r"(?s)static shape \[5\].*reproduce: .*verdict: different"):
        migrate.assert_equivalent("main.py", ["5"], before="../old")
    with pytest.raises(ValueError, match="no such file"):
        migrate.assert_equivalent("absent.py")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "absent.py: no such file"),
        (["main:inputs(1"], "not a Python call"),
        (["not a module:inputs"], "expected script.py or module:function"),
        (["main.py", "--before", "v9"], "neither a folder nor a revision"),
        (["main.py", "--before", "data"], "holds no old version of main.py"),
        (["main.py", "--python", "no-such-python"], "is not an executable"),
        (["main.py", "--timeout", "nan"], "timeout"),
    ],
)
def test_bad_input_is_named_and_exits_2(arguments, message):
    Path("main.py").write_text("")
    done = CliRunner().invoke(main, ["verify", *arguments])
    assert done.exit_code == 2
    assert message in done.stderr


def test_an_interpreter_without_tensorflow_exits_2(tmp_path):
    Path("main.py").write_text("")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    done = CliRunner().invoke(main, ["verify", "main.py", "--python", str(tmp_path / "bare/bin/python")])
    assert done.exit_code == 2
    assert "No module named 'tensorflow'" in done.stderr


def test_a_revision_gives_code_and_settings_but_not_data(project):
    commit({"main.py": "old", "gone.py": "gone", "same.py": "same", "settings.yaml": "size: 4"})
    for name in ("main.py", "added.py", "settings.yaml", "data/a.csv"):
        Path(name).write_text("new")
    git("rm", "gone.py")
    git("add", "added.py")
    assert old_code("HEAD", Target.parse("main.py"), project, project) == {
        project / "main.py": b"old",
        project / "gone.py": b"gone",
        project / "added.py": None,
        project / "settings.yaml": b"size: 4",
    }


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


@pytest.mark.parametrize("ending", ["interrupt", pytest.param("timeout", marks=pytest.mark.long)])
def test_no_process_is_left_behind(ending):
    Path("main.py").write_text(
        "import subprocess, sys, time\n"
        "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'], start_new_session=True)\n"
        "time.sleep(600)\n"
    )
    limit = "5" if ending == "timeout" else "600"
    process = subprocess.Popen(
        [*COMMAND, "main.py", "--timeout", limit],
        stdout=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored, and the command would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # The reaper, the probe, the program and its child.
    while len(pids := [child.pid for child in psutil.Process(process.pid).children(recursive=True)]) < 4:
        assert process.poll() is None
        time.sleep(0.1)
    if ending == "interrupt":
        os.kill(process.pid, signal.SIGINT)
    output = process.communicate()[0]
    assert process.returncode == {"interrupt": 130, "timeout": 2}[ending]
    assert ending == "interrupt" or "it hangs, or needs a larger --timeout" in output
    for _ in range(100):  # A killed process takes a moment to go.
        if any(map(is_running, pids)):
            time.sleep(0.1)
    assert not any(map(is_running, pids))


def test_the_command_line_starts_without_numpy():
    code = "import sys, migrate.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
