"""The command line of `doctor`."""

import json
import os
import sys

import pytest
from click.testing import CliRunner

from migrate.cli import main

LEGACY = """\
import sys

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
queue = tf.train.string_input_producer(sys.argv[1:])
_, record = tf.TFRecordReader().read(queue)
example = tf.parse_single_example(record, {"label": tf.FixedLenFeature([], tf.int64)})
labels = tf.train.batch([example["label"]], 4)
with tf.train.MonitoredSession() as sess:
    for _ in range(5):
        print(sess.run(labels))
"""


@pytest.fixture
def command(project, monkeypatch):
    monkeypatch.chdir(project)
    (project / "main.py").write_text(LEGACY)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_a_fault_is_printed_like_a_compiler_error(command):
    result = command("doctor", "main.py", "--", "data/gap.rec")
    assert result.exit_code == 1
    assert result.stdout.startswith("error[schema-mismatch]: in record 7 of data/gap.rec")
    assert "--> main.py:8:1\n   | example = tf.parse_single_example(" in result.stdout
    assert result.stdout.endswith("1 fault.\n")


@pytest.mark.long
def test_the_migrated_program_shows_the_same_fault(command, project):
    assert command("fix").exit_code == 0
    migrated = (project / "main.py").read_text()
    assert "TFRecordDataset" in migrated
    result = command("doctor", "main.py", "--format", "json", "--", "data/gap.rec")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["rule"], finding["fixable"]) == (1, "schema-mismatch", False)
    assert "record 7 of data/gap.rec" in finding["message"]
    assert "parse_single_example" in migrated.splitlines()[finding["line"] - 1]
    assert finding["next_step"] == finding["help"]


@pytest.mark.long
def test_a_healthy_program_exits_0_and_leaves_no_process(command, project):
    (project / "main.py").write_text(LEGACY + "import os\nopen('pid', 'w').write(str(os.getppid()))\n")
    result = command("doctor", "main.py", "--allow-write", "pid", "--format", "json", "--", "data/a.rec")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"], report["findings"]) == (0, "healthy", [])
    with pytest.raises(ProcessLookupError):
        os.kill(int((project / "pid").read_text()), 0)


@pytest.mark.long
def test_a_crash_of_another_kind_exits_2(command, project):
    (project / "main.py").write_text("import absent_module\n")
    result = command("doctor", "main.py")
    assert result.exit_code == 2
    assert "main.py:1" in result.stdout
    assert "No module named 'absent_module'" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.py"], "absent.py: no such file"),
        (["main:read("], "not a Python call"),
        (["main.py", "--python", "absent-python"], "absent-python is not an executable"),
        (["main.py", "--timeout", "inf"], "--timeout must be"),
    ],
)
def test_bad_usage_names_its_cause(command, arguments, cause):
    result = command("doctor", *arguments)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_an_interpreter_without_tensorflow_is_named(command, project):
    bare = project / "bare"
    bare.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    result = command("doctor", "main.py", "--python", str(bare))
    assert result.exit_code == 2
    assert "cannot import TensorFlow" in result.stderr


@pytest.mark.parametrize("version", ["1.12.3", "1.13.1"])
def test_an_old_tensorflow_is_told_which_is_needed(tmp_path, monkeypatch, version):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "tensorflow.py").write_text(f"__version__ = {version!r}")
    (tmp_path / "main.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "old"), prepend=":")
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["doctor", "main.py"])
    assert result.exit_code == 2
    assert f"python has TensorFlow {version}, and 1.15 or later is needed; name" in result.stderr
