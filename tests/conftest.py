import os
import sys

import pytest

from migrate.harness.sides.runs import Runs
from migrate.launch.process import Probe

SETTINGS = {"tf1": "TFDATA_MIGRATE_TF1_PYTHON", "py2": "TFDATA_MIGRATE_PY2_PYTHON"}


@pytest.fixture(scope="session")
def interpreter():
    """Gives the Python of a runtime ("tf2", "tf1" or "py2"), or skips the test."""

    def find(runtime):
        if runtime == "tf2":
            return sys.executable
        return os.environ.get(SETTINGS[runtime]) or pytest.skip(
            f"set {SETTINGS[runtime]} to a Python that has TensorFlow 1.15"
        )

    return find


@pytest.fixture(scope="session")
def runs_for(interpreter, tmp_path_factory):
    """Gives the runs of a request. One probe serves all tests of a runtime, to import TensorFlow once."""
    probes = {}
    scratch = tmp_path_factory.mktemp("probes").resolve()

    def runs(request, runtime, new_runtime=None):
        for name in {runtime, new_runtime or runtime}:
            with pytest.MonkeyPatch.context() as patch:
                if name == "tf2":
                    # TensorFlow 1.15 has the stand-in device anyway, and aborts on this flag.
                    patch.setitem(os.environ, "TF_XLA_FLAGS", "--tf_xla_enable_xla_devices")
                if name not in probes:
                    probes[name] = Probe(interpreter(name), scratch, scratch)
                # A probe whose job ran out of time has ended, and starts again here.
                probes[name].start()
        return Runs(request, probes[runtime], scratch, lambda message: None, probes.get(new_runtime))

    yield runs
    for probe in probes.values():
        probe.close()
