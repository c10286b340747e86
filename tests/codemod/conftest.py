import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import program_files
import pytest

from migrate.project import Project
from migrate.source.settings import Settings
from migrate.source.writing import write

FIXTURES = Path(__file__).parent / "fixtures"
HEADER = "import numpy as np\nimport tensorflow.compat.v1 as tf\nimport lab\n\ntf.disable_v2_behavior()\n"


class Workshop:
    """A folder with a legacy program, which can be fixed and run."""

    def __init__(self, folder, worker):
        self.folder, self._worker = folder, worker

    def write(self, code, header=HEADER):
        """`code` is main.py, or several files that each follow a line such as "--- name.py"."""
        parts = f"main.py\n{textwrap.dedent(code).lstrip()}".split("\n--- ")
        for name, _, body in (part.partition("\n") for part in parts):
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(header + body.rstrip() + "\n")
        return self

    def read(self, name="main.py"):
        return (self.folder / name).read_text(errors="replace")

    def plan(self, **settings):
        return Project(self.folder, Settings(**settings)).migrate()

    def fix(self, **settings):
        migration = self.plan(**settings)
        write(migration.files)
        assert not self.plan(**settings).files, "a second fix changes the code again"
        return migration

    def run(self, runtime="tf2"):
        """Returns what the program printed, and the queue and reader ops that it built."""
        place = self.folder.with_name("run")
        shutil.rmtree(place, ignore_errors=True)
        shutil.copytree(self.folder, place)
        shutil.copy(FIXTURES / "lab.py", place)
        worker = self._worker(runtime)
        print(place, file=worker.stdin, flush=True)
        assert worker.stdout.readline().strip() == "0", f"it hangs or crashes:\n{self.read()}"
        result = json.loads((place / "result.json").read_text())
        assert not result["error"], f"{self.read()}\n{result['error']}"
        return (place / "stdout.txt").read_text(), result["queues"]

    def check_migrates(self, runtime="tf2", **settings):
        """The rewritten program prints what the old one did, and builds no queue."""
        expected, queues = self.run(runtime)
        assert expected
        assert queues
        migration = self.fix(**settings)
        left = [
            finding.refusal
            for finding in migration.findings
            if finding.refusal and finding.rule == "queue-pipeline"
        ]
        assert not [refusal.reason.text for refusal in left], self.read()
        assert not migration.unreadable
        assert self.run(runtime) == (expected, []), self.read()
        return migration


@pytest.fixture(scope="session")
def worker(interpreter):
    workers = {}

    def get(runtime):
        if runtime not in workers:
            workers[runtime] = subprocess.Popen(
                [interpreter(runtime.replace("eager", "tf2")), "-B", FIXTURES / "worker.py", runtime],
                env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
            )
        return workers[runtime]

    yield get
    for process in workers.values():
        process.communicate()


@pytest.fixture
def workshop(tmp_path, worker):
    (tmp_path / "project").mkdir()
    return Workshop((tmp_path / "project").resolve(), worker)


@pytest.fixture
def workshop_at(worker):
    def make(folder):
        folder.mkdir()
        return Workshop(folder.resolve(), worker)

    return make


def pytest_generate_tests(metafunc):
    for marker in metafunc.definition.iter_markers("programs"):
        programs = program_files.in_group(*marker.args)
        metafunc.parametrize("program", [program.as_parameter() for program in programs])


def pytest_configure(config):
    config.addinivalue_line("markers", "programs(group): run the test on each program of that folder")
