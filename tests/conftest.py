import os
import sys
from pathlib import Path

import pytest

SETTINGS = {"tf1": "TFDATA_MIGRATE_TF1_PYTHON", "py2": "TFDATA_MIGRATE_PY2_PYTHON"}

# Too slow for `make test`, like the tests that carry the mark themselves.
LONG = set(Path(__file__).with_name("long.txt").read_text("utf-8").splitlines())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid in LONG:
            item.add_marker(pytest.mark.long)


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
