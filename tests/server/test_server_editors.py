"""Neovim, set up as the manual says, and the part of the VS Code extension that Node can run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lsp_editor import COMMAND
from lsp_programs import SAMPLES, fixed

ROOT = SAMPLES.parent


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def test_neovim_applies_the_quick_fix_and_the_result_trains(tmp_path):
    nvim = program("nvim")
    folder = shutil.copytree(SAMPLES / "cifar_class", tmp_path / "sample")
    expected = fixed(folder)
    (setup,) = re.findall(r"```lua\n(.*?)```", (ROOT / "docs" / "editors.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "init.lua").write_text(setup)
    homes = {f"XDG_{kind}_HOME": str(tmp_path / "home") for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
    script = Path(__file__).with_name("quick_fix.lua")
    done = subprocess.run(
        [nvim, "--headless", "-n", "-u", tmp_path / "init.lua", "tiles.py", "-S", script],
        cwd=folder,
        env={**os.environ, **homes, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert "Migrate this pipeline to tf.data" in done.stdout and "now takes `value`" in done.stdout
    for name in ("tiles.py", "train.py"):
        assert (folder / name).read_bytes() == (expected / name).read_bytes()

    # TensorFlow 1.15 starts in half the time.
    python = os.environ.get("TFDATA_MIGRATE_TF1_PYTHON", sys.executable)
    run = subprocess.run([python, "train.py"], cwd=folder, capture_output=True, text=True, check=True)
    first, last = map(float, re.search(r"loss ([\d.]+) -> ([\d.]+)", run.stdout).groups())
    assert last < first / 2


def test_the_extension_finds_the_server():
    script = ROOT / "editors" / "vscode" / "test" / "locate.test.js"
    done = subprocess.run([program("node"), script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
