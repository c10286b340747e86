"""CUDA works inside the sandbox. PyTorch drives it, so a machine with a GPU needs no TensorFlow for this."""

import importlib.util
import shlex
from pathlib import Path

import pytest
from sandboxing import PYTHON, populate, sandboxed

# The probe imports its library once and forks for each job, so this program does too.
PROGRAM = """
import os, torch
if os.fork() == 0:
    ones = torch.ones(512, 512, device="cuda")
    product = ones @ ones
    print(product.device.type, int(product[0, 0]), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(
    not (Path("/proc/driver/nvidia").exists() and importlib.util.find_spec("torch")),
    reason="needs an NVIDIA GPU and PyTorch",
)
@pytest.mark.parametrize("mechanism", ["copy-on-write", "read-only"])
def test_a_program_computes_on_the_gpu_and_changes_no_file(tmp_path, mechanism):
    project = populate(tmp_path.resolve())
    command = f"{PYTHON} -c {shlex.quote(PROGRAM)}; rm {project}/x.txt"
    result = sandboxed(project, command, best=mechanism)
    assert result["mechanism"] == mechanism
    assert "cuda 512" in result["output"].splitlines(), result["output"]
    assert (project / "x.txt").exists()
