"""The commands of `explain last-mile` take a slim project with sessions to training on TensorFlow 2."""

import os
import re
import shutil
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest

from migrate.cli.explain import page

ROOT = Path(__file__).resolve().parent.parent
KERAS_2 = os.environ.get("TFDATA_MIGRATE_KERAS2")


@pytest.mark.long
@pytest.mark.skipif(not KERAS_2, reason="set TFDATA_MIGRATE_KERAS2 to a folder that has tf_keras")
def test_the_sample_trains_after_the_pages_commands(tmp_path):
    project = shutil.copytree(ROOT / "samples" / "slim_sessions", tmp_path / "project")
    # Slim's own scripts import these, and step 3 must leave them working.
    with (project / "train.py").open("a") as script:
        script.write("from tensorflow.python.ops import control_flow_ops\n")
    blocks = re.findall(r"(?s)```sh\n(.*?)```", page("last-mile"))
    # The packages of this one are there already.
    script = "".join(
        textwrap.dedent(block) for block in blocks if block.strip() != "pip install tf_slim tf_keras"
    )
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=project,
        env=os.environ | {"PATH": path, "PYTHONPATH": KERAS_2},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    first, last = map(float, re.search(r"loss ([\d.]+) -> ([\d.]+)", done.stdout).groups())
    assert last < first / 2
