import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from migrate.cli import main

PROGRAM = Path(__file__).parent / "fixtures" / "remote.py"


@pytest.mark.parametrize(
    "runtime",
    [pytest.param("tf2", marks=pytest.mark.long), pytest.param("tf1", marks=pytest.mark.long), "py2"],
)
def test_writes_are_refused_by_line_and_reads_go_through(tmp_path, monkeypatch, interpreter, runtime):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PROGRAM, "main.py")
    Path("bin").mkdir()
    Path("bin/gsutil").write_text('#!/bin/sh\necho "$@"\n')
    Path("bin/gsutil").chmod(0o755)
    options = ["--python", interpreter(runtime), "--allow-write", "standin://b/allowed", "--format", "json"]
    result = json.loads(CliRunner().invoke(main, ["doctor", "main.py", *options]).stdout)
    assert result["verdict"] == "healthy", result
    lines = PROGRAM.read_text().splitlines()
    in_run = next(n for n, line in enumerate(lines, 1) if "sess.run(*build" in line)
    expected = [
        (re.findall(r"standin://b/\w+", line)[0], in_run if line.endswith("in-run") else number)
        for number, line in enumerate(lines, 1)
        if "# refused" in line and (runtime == "tf2" or not line.endswith("if-eager"))
    ]
    assert [(write["url"], write["line"]) for write in result["protection"]["refused"]] == expected


@pytest.mark.long
def test_a_refused_write_ends_verify_with_the_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("main.py").write_text("import tensorflow as tf\ntf.io.gfile.rmtree('standin://bucket/runs')\n")
    done = CliRunner().invoke(main, ["verify", "main.py"])
    assert done.exit_code == 2
    assert "refused: a write to standin://bucket/runs at main.py:2" in done.stdout
