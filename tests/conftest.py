import os
import sys

import pytest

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
