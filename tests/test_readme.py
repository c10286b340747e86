"""The README's commands work, its rewrite is real, and the manual's links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
README = (ROOT / "README.md").read_text("utf-8")
SCRIPTS = sysconfig.get_path("scripts")
(_, MAIN_JOB), LOOKS, (DEMO, KERAS, TEST) = (
    block.splitlines() for block in re.findall(r"(?s)```sh\n(.*?)```", README)
)


def shell(command, folder):
    path = {"PATH": SCRIPTS + os.pathsep + os.environ["PATH"]}
    return subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | path, capture_output=True, text=True
    )


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_demo_shows_the_rewrite_of_the_readme_and_verifies_it():
    # The set-up is what made the environment of these tests.
    done = shell(f"{DEMO} --assume-old=setup BIN='{SCRIPTS}'", ROOT)
    assert done.returncode == 0 and "verdict: equivalent" in done.stdout, done.stderr
    [diff] = re.findall(r"(?s)```diff\n(.*?)```", README)
    assert {line for line in diff.splitlines() if line.startswith(("+", "-"))} <= set(
        done.stdout.splitlines()
    )
    assert "pytest" in shell(f"{TEST} --dry-run", ROOT).stdout


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_sample_goes_from_queues_to_keras():
    done = shell(f"{KERAS} --assume-old=setup BIN='{SCRIPTS}'", ROOT)
    assert done.returncode == 0, done.stderr
    first, last = map(float, re.search(r"model.fit: loss ([\d.]+) -> ([\d.]+)", done.stdout).groups())
    assert last < first / 2


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_sample_goes_from_queues_to_two_workers():
    done = shell(f"make demo-workers --assume-old=setup BIN='{SCRIPTS}'", ROOT)
    assert "2 workers gave 96 examples, 96 of them distinct" in done.stdout, done.stderr


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_sample_trains_on_two_mirrored_workers():
    done = shell(f"make demo-mirrored --assume-old=setup BIN='{SCRIPTS}'", ROOT)
    assert done.returncode == 0, done.stderr
    first, last = map(float, re.search(r"2 workers: loss ([\d.]+) -> ([\d.]+)", done.stdout).groups())
    assert last < first / 2


def test_tf2_is_not_written_without_a_check_on_tensorflow_2(tmp_path, interpreter):
    project = shutil.copytree(ROOT / "samples" / "tfrecord_helper", tmp_path / "project")
    old = interpreter("tf1")
    done = shell(f"{MAIN_JOB} --tf2 --python {old} --new-python {old}", project)
    assert done.returncode == 2 and "could not be checked on TensorFlow 2" in done.stderr
    assert "tf.train.shuffle_batch" in (project / "train.py").read_text()


@pytest.mark.long
def test_tf2_after_a_plain_fix_is_verified_on_tensorflow_2(tmp_path, interpreter):
    project = shutil.copytree(ROOT / "samples" / "keras_fit" / "legacy", tmp_path / "project")
    shell("tfdata-migrate fix", project)
    done = shell(f"{MAIN_JOB} --tf2 --python {interpreter('tf1')}", project)
    assert done.returncode == 0 and "TensorFlow 1.15.5 to 2." in done.stdout, done.stdout
    assert "iterator" not in (project / "bars.py").read_text()


@pytest.mark.parametrize("option", ["", pytest.param(" --tf2", marks=pytest.mark.long)])
def test_commands_migrate_a_project(tmp_path, option):
    project = shutil.copytree(ROOT / "samples" / "tfrecord_helper", tmp_path / "project")
    (project / "venv").symlink_to(sys.prefix)
    results = [shell(command.partition("#")[0] + option, project) for command in (*LOOKS, MAIN_JOB)]
    assert [result.returncode for result in results] == [1, 1, 0, 0], [result.stderr for result in results]
    assert "tf.train.shuffle_batch" not in (project / "train.py").read_text()


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
