"""Random legacy programs must print the same after `fix`. TFDATA_MIGRATE_PROGRAMS sets how many."""

import os

import pytest
from generator import Generator

COUNT = int(os.environ.get("TFDATA_MIGRATE_PROGRAMS", "24"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_generated_program_prints_the_same(workshop, seed):
    runtime = ["tf2", "tf1", "tf2", "py2"][seed % 4]
    workshop.write(Generator(seed).program()).check_migrates(runtime, vectorize=seed % 3 == 0)
