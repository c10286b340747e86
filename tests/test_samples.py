"""Each sample is migrated, run and verified, with its data and without."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from migrate.cli import main

SAMPLES = Path(__file__).parent.parent / "samples"
NAMES = sorted(script.parent.name for script in SAMPLES.glob("*/train.py"))
# This one runs only on 1.15, and has test_last_mile.py.
NAMES.remove("slim_sessions")

LONG = ("cifar_class", "image_paths", "whole_arrays")


@pytest.fixture(
    params=[pytest.param(name, marks=pytest.mark.long) if name in LONG else name for name in NAMES]
)
def sample(request, tmp_path, monkeypatch, interpreter):
    """Enters a copy of a sample. Gives its name and its interpreter."""
    python = interpreter("py2" if request.param.endswith("_py2") else "tf2")
    shutil.copytree(SAMPLES / request.param, tmp_path / "sample")
    monkeypatch.chdir(tmp_path / "sample")
    return request.param, python


def tool(*arguments):
    """Run a command of the tool, and return its exit status and its JSON."""
    done = CliRunner().invoke(
        main, [arguments[0], "--format", "json", *arguments[1:]], catch_exceptions=False
    )
    return done.exit_code, json.loads(done.stdout)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_rewrite_is_equivalent_and_trains(sample):
    _, python = sample
    before = contents()
    status, result = tool("verify", "train.py", "--python", python)
    assert (status, result["verdict"], result["not_reached"]) == (0, "equivalent", []), result
    assert contents() == before

    assert tool("fix", ".")[0] == 0
    assert tool("check", ".")[1]["findings"] == []
    output = subprocess.run([python, "train.py"], capture_output=True, text=True, check=True).stdout
    first, last = map(float, re.search(r"loss ([\d.]+) -> ([\d.]+)", output).groups())
    assert last < first / 2


@pytest.mark.long
def test_the_rewrite_is_equivalent_without_its_data(sample):
    name, python = sample
    status, result = tool(
        "verify", "train.py", "--python", python, "--synthetic", "--", "--data-dir", "missing"
    )
    assert (status, result["verdict"]) == (0, "equivalent"), result
    reads_files = name != "whole_arrays"
    assert {"synthetic" in row["evidence"] for row in result["pipelines"]} == {reads_files}


def test_a_spoiled_rewrite_is_different(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES / "whole_arrays", tmp_path / "sample")
    monkeypatch.chdir(tmp_path / "sample")
    tool("fix", ".")
    script = Path("train.py")
    spoiled, count = re.subn(r"\.shuffle\([^()]*\)", ".shuffle(2)", script.read_text())
    assert count == 1
    script.write_text(spoiled)
    status, result = tool("verify", "train.py", "--before", str(SAMPLES / "whole_arrays"))
    assert (status, result["verdict"]) == (1, "different")
