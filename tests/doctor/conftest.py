"""One probe serves all the tests of a runtime, to import TensorFlow only once."""

import subprocess
import sys
from pathlib import Path

import pytest

from migrate.doctor.examination import examine_with
from migrate.launch.process import Probe
from migrate.launch.target import Target


@pytest.fixture(scope="session")
def doctor_probe(interpreter, tmp_path_factory):
    """Return a function that gives the shared probe of a runtime."""
    probes = {}

    def find(runtime):
        if runtime not in probes:
            scratch = tmp_path_factory.mktemp(f"doctor-{runtime}").resolve()
            probes[runtime] = Probe(interpreter(runtime), scratch, scratch, "doctor")
        return probes[runtime]

    yield find
    for probe in probes.values():
        probe.close()


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Write the healthy and the damaged data files once, and return their folder."""
    folder = tmp_path_factory.mktemp("doctor-data").resolve()
    script = Path(__file__).parent / "fixtures" / "write_data.py"
    subprocess.run([sys.executable, script], cwd=folder, check=True, capture_output=True)
    return folder / "data"


@pytest.fixture
def project(tmp_path, data):
    (tmp_path / "data").symlink_to(data)
    return tmp_path.resolve()


@pytest.fixture
def diagnose(project, doctor_probe):
    """Return a function that runs `doctor` on a program, given as the text of main.py."""

    def run(code, runtime="tf2", target="main.py", timeout=40):
        (project / "main.py").write_text(code)
        return examine_with(doctor_probe(runtime), Target.parse(target), (), project, timeout)

    return run
