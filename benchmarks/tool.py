"""Measures `check` against pyupgrade, and how its time and memory grow.

    python benchmarks/tool.py FOLDER [--rounds 3] [--plot FILE]

FOLDER holds the repositories, and is only read. Both tools run as one command over a copy, in turn, on one
core and with no cache, and their CPU time is compared. Memory is the peak sum over the command's processes,
with shared pages counted once.
"""

import argparse
import os
import shutil
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

import plots
import psutil

from migrate.project import Project

SCRIPTS = Path(sysconfig.get_path("scripts"))
CHECK = [str(SCRIPTS / "tfdata-migrate"), "check", "."]
SAMPLE = Path(__file__).resolve().parent.parent / "samples" / "tfrecord_helper" / "train.py"


def run(command: Sequence[str], folder: Path, watch_memory: bool = False) -> tuple[float, float]:
    """Run a command, and return its seconds of wall time and, with `watch_memory`, its peak megabytes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while watch_memory and process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_full_info().pss for member in (process, *process.children())))
        time.sleep(0.25)
    if process.wait() not in (0, 1, 2):
        raise SystemExit(f"{command[0]} ended with status {process.returncode}")
    return time.perf_counter() - start, peak / 1e6


def on_one_core(command: Sequence[str], folder: Path) -> float:
    """Run a command on one core, and return its seconds of CPU time."""
    cores, before = os.sched_getaffinity(0), sum(os.times()[2:4])
    os.sched_setaffinity(0, {min(cores)})
    try:
        run(command, folder)
    finally:
        os.sched_setaffinity(0, cores)
    return sum(os.times()[2:4]) - before


def against_pyupgrade(corpus: Path, scratch: Path, rounds: int) -> tuple[float, float]:
    """Return the median CPU seconds of `check` and of pyupgrade on a copy of the corpus."""
    check_times, pyupgrade_times = [], []
    for number in range(rounds):
        copy = Path(shutil.copytree(corpus, scratch / f"round_{number}"))
        check_times.append(on_one_core(CHECK, copy))
        names = [str(path.relative_to(copy)) for path in copy.rglob("*.py")]
        pyupgrade_times.append(
            on_one_core([shutil.which("pyupgrade") or str(SCRIPTS / "pyupgrade"), *names], copy)
        )
        shutil.rmtree(copy)
    return median(check_times), median(pyupgrade_times)


def on_copies(corpus: Path, scratch: Path, copies: int) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of `check` on several copies of the corpus."""
    for number in range(copies):
        shutil.copytree(corpus, scratch / f"times_{copies}" / f"copy_{number}")
    return run(CHECK, scratch / f"times_{copies}", watch_memory=True)


def on_one_group(scratch: Path, count: int) -> tuple[float, float]:
    """Return the seconds and peak megabytes of `check` on so many samples, each importing the one before."""
    (folder := scratch / f"group_{count}").mkdir()
    for number in range(count):
        line = f"import train_{number - 1}\n" if number else ""
        text = SAMPLE.read_text("utf-8").replace("import numpy", f"{line}import numpy")
        (folder / f"train_{number}.py").write_text(text)
    return run(CHECK, folder, watch_memory=True)


def on_one_file(scratch: Path, copies: int) -> float:
    """Return the median seconds to analyse one file that holds the sample's functions `copies` times.

    It runs in this process, or start-up would hide the rest.
    """
    head, first, rest = SAMPLE.read_text("utf-8").partition("\ndef ")
    body = first + rest.partition("\nif __name__")[0]
    names = [line[4:].partition("(")[0] for line in body.splitlines() if line.startswith("def ")]
    for number in range(copies):
        renamed = body
        for name in names:
            renamed = renamed.replace(f" {name}(", f" {name}_{number}(")
        head += f"{renamed}\nmain_{number}()\n"
    (folder := scratch / f"file_{copies}").mkdir()
    (folder / "pyproject.toml").touch()
    (folder / "train.py").write_text(head)
    times = []
    for _ in range(7):
        start = time.perf_counter()
        findings = Project.around(folder).migrate().findings
        times.append(time.perf_counter() - start)
        assert sum(finding.fixable for finding in findings) == copies
    return median(times)


def main() -> None:
    """Print how `check` compares with pyupgrade, and how it grows with ten times the input."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-growth", action="store_true", help="only compare with pyupgrade")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        check_time, pyupgrade_time = against_pyupgrade(args.folder, scratch, args.rounds)
        times = f"{check_time:.1f} s and {pyupgrade_time:.1f} s"
        print(f"check / pyupgrade      {check_time / pyupgrade_time:5.2f}  ({times})", flush=True)
        if args.no_growth:
            return
        (once, low), (tenfold, high) = (on_copies(args.folder, scratch, copies) for copies in (1, 10))
        print(f"ten copies: time       {tenfold / once:5.2f}  ({tenfold:.1f} s and {once:.1f} s)")
        print(f"ten copies: memory     {high / low:5.2f}  ({high:.0f} MB and {low:.0f} MB)", flush=True)
        (few, least), (many, most) = (on_one_group(scratch, count) for count in (100, 1000))
        print(f"tenfold group: time    {many / few:5.2f}  ({many:.1f} s and {few:.1f} s)")
        print(f"tenfold group: memory  {most / least:5.2f}  ({most:.0f} MB and {least:.0f} MB)", flush=True)
        small, large = (on_one_file(scratch, copies) for copies in (2, 20))
        print(f"tenfold file: time     {large / small:5.2f}  ({large:.2f} s and {small:.3f} s)")
    if args.plot:
        growth = {
            "check, time": tenfold / once,
            "check, memory": high / low,
            "check, one file": large / small,
        }
        groups = {
            "CPU time on one core": {"pyupgrade": 1, "check": check_time / pyupgrade_time},
            "At ten times the input": growth,
        }
        plots.bars(args.plot, "The tool, as ratios. Shorter is better.", groups)


if __name__ == "__main__":
    main()
