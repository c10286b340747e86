"""Measures the harness: spoils the tool's own rewrites of the samples, and compares old code with itself.

    python benchmarks/mutations.py [--runs 100]

The Python 2 sample takes its interpreter from TFDATA_MIGRATE_PY2_PYTHON, and is left out without it.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from migrate.harness.request import Request
from migrate.harness.results import Verification
from migrate.harness.sides.runs import Runs
from migrate.harness.verification import verify_with
from migrate.launch.process import Probe
from migrate.launch.target import Target
from migrate.project import Project

SAMPLES = Path(__file__).resolve().parent.parent / "samples"
FINE_PRINT = Path(__file__).resolve().parent / "fixtures" / "fine_print" / "train.py"
CALL = r"\((?:[^()]|\([^()]*\))*\)"

# A pattern and its replacement. Each is applied, once, to every rewrite that holds the pattern.
MUTATIONS = {
    "one pass only": (rf"\.repeat{CALL}", ""),
    "an epoch too many": (r"\.repeat\(num_epochs\)", ".repeat(num_epochs + 1)"),
    "remainder kept": (r", drop_remainder=True", ""),
    "no example shuffle": (rf"\.shuffle(?!\(len\((?:self\.)?filenames){CALL}", ".skip(0)"),
    "tiny shuffle buffer": (rf"\.shuffle(?!\(len\((?:self\.)?filenames){CALL}", ".shuffle(3)"),
    "one order for every epoch": (r"\.shuffle\(len\(paths\)\)", ".shuffle(len(paths), 1, False)"),
    "epochs blurred": (r"(\.shuffle\(len\(paths\)\))\s*(\.repeat\(\))", r"\2\1"),
    "first item of the source lost": (rf"(from_tensor_slices(?!\(\[name\]){CALL})", r"\1.skip(1)"),
    "a header too many skipped": (r"\.skip\(1\)", ".skip(2)"),
    "fields shuffled apart": (
        r"from_tensor_slices\(\((\w+), (\w+)\)\)",
        r"zip(tuple(tf.data.Dataset.from_tensor_slices(each).shuffle(99) for each in (\1, \2)))",
    ),
    "join concatenated": (
        r"tf\.data\.experimental\.sample_from_datasets\((\w+)\)",
        r"reduce(lambda a, b: a.concatenate(b), \1)",
    ),
    "scaled by 256": (r"/ 255\.0", "/ 256.0"),
    "flip dropped": (r"tf\.image\.random_flip_left_right\(image\)", "image"),
    "flipped upside down": (r"flip_left_right", "flip_up_down"),
    "brightness range a tenth wider": (r"random_brightness\(image, 0\.1\)", "random_brightness(image, 0.11)"),
    "crop fixed": (r"tf\.random_crop\(image, \[CROP, CROP, 3\]\)", "image[1:-1, 1:-1]"),
    "initializer never run": (r"make_one_shot_iterator", "make_initializable_iterator"),
    "summary dropped": (r'tf\.summary\.image\("tiles", images\)', "pass"),
    "small column doubled": (r"rooms / 8", "rooms / 4"),
    "times a minute late": (r"1600000000\.5", "1600000060.5"),
    "two pipelines draw alike": (r"tf\.random_normal\(\[\]\)", "tf.random_normal([], seed=5)"),
    "rare event rarer": (r"< 0\.01,", "< 0.009,"),
    "variable renamed": (r'name="weight"', 'name="weights"'),
    "key renamed": (r'"noisy":', '"noise":'),
    "header skipped once": (r"(TextLineDataset\(\w+\))\.skip\(1\)\)(?=[\s\S]*def stock)", r"\1).skip(1)"),
    "later pipeline wrong": (r"stock\(2\)", "stock(3)"),
}


@dataclass(frozen=True)
class Sample:
    """A sample program with its rewrite, and the probe that runs both."""

    name: str
    # The old code on disk against its rewrite.
    request: Request
    probe: Probe
    scratch: Path

    def verify(self, request: Request) -> Verification:
        """Verify a request in this sample's probe."""
        return verify_with(request, Runs(request, self.probe, self.scratch, lambda message: None))


def samples(scratch: Path, stack: ExitStack) -> Iterator[Sample]:
    """Yield each sample that has an interpreter, as a copy with its rewrite planned."""
    for script in [*sorted(SAMPLES.glob("*/train.py")), FINE_PRINT]:
        name = script.parent.name
        python = os.environ.get("TFDATA_MIGRATE_PY2_PYTHON") if name.endswith("_py2") else sys.executable
        if not python:
            print(f"left out: {name}, since TFDATA_MIGRATE_PY2_PYTHON is not set")
            continue
        folder = Path(shutil.copytree(script.parent, scratch / name / "code"))
        files = {file: file.read_bytes() for file in sorted(folder.glob("*.py"))}
        files |= {file.path: file.after for file in Project.around(folder).migrate().files}
        request = Request(Target.parse("train.py"), folder, folder, new=files, device="cpu")
        (work := scratch / name / "work").mkdir()
        yield Sample(name, request, stack.enter_context(closing(Probe(python, work, folder))), work)


def mutants(sample: Sample) -> Iterator[tuple[str, Request]]:
    """Yield the name and the request of each mutation that applies to a sample's rewrite."""
    for name, (pattern, replacement) in MUTATIONS.items():
        for path, code in sample.request.new.items():
            spoiled, count = re.subn(pattern, replacement, (code or b"").decode(), count=1)
            if count:
                yield name, replace(sample.request, new={**sample.request.new, path: spoiled.encode()})
                break


def report(label: str, result: Verification) -> str:
    """Print one line for a verification, and return its verdict."""
    reasons = [row.detail for row in result.pipelines if row.verdict != "equivalent"] + [result.detail]
    print(f"{result.verdict:10} {label}  {reasons[0][:110]}", flush=True)
    return result.verdict


def main() -> int:
    """Verify the rewrites, their mutants, and old code against itself. Return 1 if any verdict is wrong."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--runs", type=int, default=100, help="runs of old against old, each with other seeds"
    )
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        found = list(samples(Path(scratch).resolve(), stack))
        right = Counter(
            report(f"{sample.name}: unspoiled", sample.verify(sample.request)) for sample in found
        )
        spoiled = [(sample, name, request) for sample in found for name, request in mutants(sample)]
        caught = Counter(
            report(f"{sample.name}: {name}", sample.verify(request)) for sample, name, request in spoiled
        )
        alarms: Counter[str] = Counter()
        for run in range(runs):
            sample = found[run % len(found)]
            result = sample.verify(replace(sample.request, new={}, seed=run + 1))
            alarms[report(f"{sample.name}: old against old, run {run + 1}", result)] += 1
    kinds = len({name for _, name, _ in spoiled})
    print(f"{right['equivalent']}/{right.total()} unspoiled rewrites passed")
    print(f"{caught['different']}/{caught.total()} mutants of {kinds} kinds caught")
    print(f"{alarms['different']}/{runs} false alarms of old against old, {alarms['undecided']} undecided")
    return int(set(right + alarms) != {"equivalent"} or set(caught) != {"different"})


if __name__ == "__main__":
    sys.exit(main())
