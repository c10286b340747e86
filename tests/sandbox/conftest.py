import hashlib
import os
import sys

import pytest


def pytest_runtest_setup(item):
    if sys.platform != "linux":
        pytest.skip("only Linux can enforce the protection")


@pytest.fixture
def fingerprint():
    """Return a function that maps each path under a folder to its content, mode and time."""

    def take(top, content_only=False):
        found = {}
        for folder, folders, files in os.walk(top):
            for path in (os.path.join(folder, name) for name in (*folders, *files)):
                status = os.lstat(path)
                content = os.readlink(path) if os.path.islink(path) else None
                if content is None and os.path.isfile(path):
                    with open(path, "rb") as file:
                        content = hashlib.sha256(file.read()).hexdigest()
                facts = () if content_only else (status.st_mode, status.st_mtime_ns, status.st_nlink)
                found[os.path.relpath(path, top)] = (content, *facts)
        return found

    return take
