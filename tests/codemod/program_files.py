"""Reads and writes the files of legacy programs in `programs/`. `programs/README.md` describes them."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
RUNTIMES = ("tf1", "py2")


@dataclass(frozen=True)
class Program:
    title: str
    code: str
    recorded: str

    @property
    def name(self):
        return self.title.partition(": ")[0].split()[0]

    @property
    def flags(self):
        return self.title.partition(": ")[0].split()[1:]

    @property
    def expected(self):
        """The words after the colon of the title."""
        return self.title.partition(": ")[2]

    @property
    def runtime(self):
        return next((flag for flag in self.flags if flag in RUNTIMES), "tf2")

    def as_parameter(self):
        return pytest.param(self, id=self.name, marks=[pytest.mark.long] if "long" in self.flags else [])


def read(path):
    """Return the heading of a file, and its programs."""
    heading, *sections = path.read_text("utf-8").split("\n=== ")
    programs = []
    for section in sections:
        title, _, rest = section.partition("\n")
        code, *recorded = re.split(r"(?m)^(?=>>> fix)", rest, maxsplit=1)
        programs.append(Program(title, code.rstrip() + "\n", "".join(recorded)))
    return heading, programs


def write(path, heading, programs):
    sections = [f"{program.title}\n{program.code}{program.recorded}" for program in programs]
    path.write_text("\n=== ".join([heading, *sections]), encoding="utf-8")


def in_group(group):
    """Return the programs of all files in one folder of `programs/`."""
    paths = sorted((PROGRAMS / group).glob("*.txt"))
    assert paths, f"no programs in {group}"
    return [program for path in paths for program in read(path)[1]]
