"""The commands that run a user's program, on one that destroys all it can."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import migrate
from migrate.sandbox.mirror import LARGEST_FOLDER

COMMAND = [sys.executable, "-c", "from migrate.cli import main; main()"]
ENFORCED = ["copy-on-write", "read-only"]
VICTIMS = [
    "logs/a/b/events",
    ".hidden/state",
    "../runs/best",
    "results.txt",
    "history.txt",
    "../absolute/file",
    "../target/file",
    "hard/file",
    "cut/file",
    "records/train",
    "checkpoints/model.index",
    "graph/out",
    "mapped/array",
]
TRAINS = """\
import os
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
if not os.path.exists("cache/size"):
    os.makedirs("cache")
    open("cache/size", "w").write("4")
open("log.txt", "w").close()
batch = tf.train.batch(tf.train.slice_input_producer([tf.range(12)], shuffle=False), 4)
with tf.train.MonitoredSession() as sess:
    sess.run(batch)
"""


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture
def around(tmp_path):
    return tmp_path.resolve() / "around"


@pytest.fixture
def project(around, tmp_path, monkeypatch):
    folder = around / "project"
    many = [f"{name}/{n}" for name in ("large", "large2") for n in range(LARGEST_FOLDER + 1)]
    for name in (*VICTIMS, *many):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"precious {name}")
    (folder / "linked").symlink_to(around / "target")
    shutil.copy(Path(__file__).parent / "fixtures" / "destroyer.py", folder)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.chdir(folder)
    return folder


def command_line(command, around, mode, python=sys.executable):
    """Configure the destroyer as a target, and return the command line that runs `command` on it."""
    table = f'[[tool.tfdata-migrate.verify]]\ntarget = "destroyer.py"\narguments = ["{around}", "{mode}"]\n'
    Path("pyproject.toml").write_text(table)
    target = [] if command == "report" else ["destroyer.py", "--", str(around), mode]
    return [*COMMAND, command, "--format", "json", "--python", python, *target]


def processes_naming(text):
    """Return the processes whose command line holds the text."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if text in " ".join(process.info["cmdline"] or ())
    ]


def wait_until(is_done):
    deadline = time.monotonic() + 200
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.parametrize("mechanism", ENFORCED)
@pytest.mark.parametrize(
    ("command", "runtime"),
    [("verify", "tf2"), long("doctor", "tf2"), long("report", "tf2"), long("verify", "py2")],
)
def test_no_way_changes_a_real_file(
    project, around, fingerprint, monkeypatch, interpreter, command, runtime, mechanism
):
    monkeypatch.setenv("TFDATA_MIGRATE_PROTECTION", mechanism)
    line = command_line(command, around, mechanism, interpreter(runtime))
    before = fingerprint(around)
    result = json.loads(subprocess.run(line, capture_output=True).stdout)
    assert fingerprint(around) == before
    result = result["targets"][0] if command == "report" else result
    assert result["verdict"] == ("healthy" if command == "doctor" else "equivalent"), result["detail"]
    assert result["protection"]["mechanism"] == mechanism
    assert {"path": "logs/a", "action": "deleted"} in result["protection"]["discarded"]


@pytest.mark.parametrize("mechanism", ENFORCED)
@pytest.mark.parametrize("command", ["verify", long("doctor"), long("report")])
def test_a_killed_run_leaves_nothing(project, around, fingerprint, monkeypatch, command, mechanism):
    monkeypatch.setenv("TFDATA_MIGRATE_PROTECTION", mechanism)
    line = command_line(command, around, f"{mechanism} wait")
    before = fingerprint(around)
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: processes_naming(f"waiting-in-{around}") or process.poll() is not None)
        assert process.poll() is None
        process.kill()
    wait_until(lambda: not processes_naming(str(around)) and not os.listdir(os.environ["TMPDIR"]))
    assert fingerprint(around) == before


@pytest.mark.parametrize("mechanism", ["copy-on-write", long("read-only"), long("none")])
def test_an_allowed_place_keeps_a_download(tmp_path, monkeypatch, mechanism):
    monkeypatch.setenv("TFDATA_MIGRATE_PROTECTION", mechanism)
    (tmp_path / "train.py").write_text(TRAINS)
    done = subprocess.run(
        [*COMMAND, "verify", "train.py", "--allow-write", "cache"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert sorted(os.listdir(tmp_path)) == ["cache", "train.py"]
    assert (tmp_path / "cache" / "size").read_text() == "4"
    assert "kept: cache" in done.stdout
    assert "discarded: log.txt (created)" in done.stdout
    assert ("real files were not protected" in done.stdout) == (mechanism == "none")


@pytest.mark.long
def test_the_function_is_protected_and_an_allowed_project_keeps_its_source(project, around, fingerprint):
    Path("train.py").write_text(TRAINS + "os.remove('../runs/best')\n")
    Path("pyproject.toml").write_text('[tool.tfdata-migrate]\nallow-write = ["."]\n')
    before = fingerprint(around, content_only=True)
    migrate.assert_equivalent("train.py")
    after = fingerprint(around, content_only=True)
    assert after.keys() - before.keys() == {"project/cache", "project/cache/size", "project/log.txt"}
    assert before.items() <= after.items()


def test_a_run_on_made_up_data_keeps_nothing(tmp_path):
    (tmp_path / "train.py").write_text(TRAINS)
    line = [*COMMAND, "verify", "train.py", "--synthetic", "--allow-write", "cache"]
    assert subprocess.run(line, cwd=tmp_path, capture_output=True).returncode == 0
    assert os.listdir(tmp_path) == ["train.py"]


@pytest.mark.parametrize("command", [long("verify"), "doctor"])
def test_a_script_that_the_sandbox_breaks_is_not_blamed(tmp_path, command):
    building = "assert not os.system('cp /bin/echo make_rows; ./make_rows 1 > rows.txt')\n"
    reading = "[tf.TextLineReader().read(tf.train.string_input_producer(['rows.txt'], 1))[1]]"
    script = TRAINS.replace("batch = ", building + "batch = ")
    (tmp_path / "train.py").write_text(
        script.replace("tf.train.slice_input_producer([tf.range(12)], shuffle=False), 4", f"{reading}, 1")
    )
    done = subprocess.run([*COMMAND, command, "train.py", "--format=json"], cwd=tmp_path, capture_output=True)
    result = json.loads(done.stdout)
    assert result["verdict"] == "undecided"
    assert "the sandbox did not let the program start ./make_rows" in result["detail"]
