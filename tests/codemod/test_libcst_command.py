"""`QueuesToDatasets` under libcst's own runner."""

import subprocess
import sys

import pytest

CHAIN = """
_, line = tf.TextLineReader().read(tf.train.string_input_producer(lab.LINES))
batch = tf.train.batch([tf.string_to_number( line )], 2)
with tf.Session() as sess:
    tf.train.start_queue_runners(sess)
    print(sess.run(batch))
"""
HELPER = """
def read(queue):
    return tf.TextLineReader().read(queue)[1]
"""
CALLER = "batch = tf.train.batch([read(tf.train.string_input_producer(lab.LINES))], 2)\n"


def run(workshop, *arguments, **options):
    command = [sys.executable, "-m", "libcst.tool", "codemod", "-x", "migrate.codemod.QueuesToDatasets"]
    return subprocess.run(
        [*command, *arguments], cwd=workshop.folder, capture_output=True, text=True, **options
    )


def test_writes_what_fix_writes_and_warns_of_changes(workshop):
    workshop.write(f"{CHAIN}--- other.py\n{HELPER}{CALLER}--- plain.py\nx = 1")
    windows = workshop.folder / "other.py"
    windows.write_bytes(b"# coding: latin-1\r\n# caf\xe9\r\n" + windows.read_bytes().replace(b"\n", b"\r\n"))
    expected = {path: path.read_bytes() for path in workshop.folder.iterdir()}
    changed = {file.path: file.after for file in workshop.plan().files}
    assert len(changed) == 2
    result = run(workshop, "--jobs", "2", ".")
    assert result.returncode == 0, result.stderr
    assert {path: path.read_bytes() for path in workshop.folder.iterdir()} == expected | changed
    assert "Change: read() (other.py:9) now takes `record`" in result.stderr


def test_leaves_a_change_of_several_files_to_fix(workshop):
    workshop.write(f"from helper import read\n{CALLER}--- helper.py\n{HELPER}")
    before = workshop.read(), workshop.read("helper.py")
    assert len(workshop.plan().files) == 2
    result = run(workshop, ".")
    assert (result.returncode, workshop.read(), workshop.read("helper.py")) == (0, *before)
    assert "also has to change helper.py" in result.stderr


def test_runners_are_still_started_for_a_file_that_the_runner_skips(workshop):
    workshop.write(f"import other\n{CHAIN}--- other.py\n# @" + f"generated\n{HELPER}{CALLER}")
    assert run(workshop, ".").returncode == 0
    assert "string_input_producer" in workshop.read("other.py")
    assert "string_input_producer" not in workshop.read()
    assert "start_queue_runners" in workshop.read()


@pytest.mark.long
def test_takes_the_projects_settings(workshop):
    before = workshop.write(HELPER + CALLER).read()
    (workshop.folder / "pyproject.toml").write_text("[tool.tfdata-migrate]\nstrict = true\n")
    assert "--strict allows no change" in run(workshop, ".").stderr
    (workshop.folder / "pyproject.toml").write_text("[tool.tfdata-migrate]\nstrickt = true\n")
    result = run(workshop, ".")
    assert (result.returncode, "strickt" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
    assert workshop.read() == before


@pytest.mark.long
def test_says_why_it_skips_code_outside_the_project(workshop):
    workshop.write(f"{CHAIN}--- inner/main.py\n{CHAIN}")
    (workshop.folder / "inner" / "pyproject.toml").touch()
    before = workshop.read()
    assert "outside the project" in run(workshop, "--project", "inner", ".").stderr
    assert (workshop.read(), "tf.data" in workshop.read("inner/main.py")) == (before, True)
    assert "standard input" in run(workshop, "-", input=before).stderr
