"""The same input gives the same output, whatever the hash seed, the order of files or the heap."""

import json
import os
import subprocess
import sys

import program_files
import pytest

# A set of nodes is ordered by their addresses, so each run first leaves other holes in the heap.
RUN = """
import ast, random, sys
chance = random.Random(sys.argv.pop(1))
ballast = [node for node in [ast.parse("f(x.y, [1])") for _ in range(9000)] if chance.random() < 0.5]
from migrate.cli import main
main()
"""


@pytest.mark.parametrize("group", ["traps", pytest.param("converted", marks=pytest.mark.long)])
def test_every_run_gives_the_same_output(workshop_at, tmp_path, group):
    folders = []
    for program in program_files.in_group(group):
        workshop_at(tmp_path / program.name).write(program.code)
        folders.append(program.name)
    outputs = set()
    for seed in range(3):
        done = subprocess.run(
            [
                sys.executable,
                "-c",
                RUN,
                str(seed),
                "fix",
                "--diff",
                "--format=json",
                *folders[:: (-1) ** seed],
            ],
            cwd=tmp_path,
            env={**os.environ, "PYTHONHASHSEED": str(seed)},
            capture_output=True,
        )
        assert json.loads(done.stdout)["diff"]
        outputs.add(done.stdout)
    assert len(outputs) == 1
