"""Measures the pipelines that `fix` writes, against the queues at their best thread count.

    python benchmarks/pipelines.py [--python EXE] [--seconds 1] [--rounds 5] [--plot FILE]

The forms take turns. A figure is the median, over the rounds, of a form's speed over that of the queues.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import plots

from migrate.project import Project
from migrate.source.settings import Settings

HERE = Path(__file__).resolve().parent


def write_forms(folder: Path) -> None:
    """Write the workloads into a folder with queues, after `fix`, and after `fix --vectorize`."""
    shutil.copyfile(HERE / "fixtures" / "workloads.py", folder / "queues.py")
    forms = {"plain": Settings(), "vectorized": Settings(vectorize=True)}
    for name, migration in {
        name: Project(folder, settings).migrate() for name, settings in forms.items()
    }.items():
        assert all(finding.fixable for finding in migration.findings)
        (folder / f"{name}.py").write_bytes(migration.files[0].after)


def main() -> None:
    """Measure each form of each workload, and print its speed as a ratio to that of the queues."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--python", default=sys.executable, metavar="EXE", help="an interpreter with TensorFlow"
    )
    parser.add_argument("--seconds", default="1")
    parser.add_argument("--rounds", default="5")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_forms(Path(folder).resolve())
        python = Path(shutil.which(args.python) or args.python).absolute()  # It starts in another folder.
        command = [python, HERE / "rates.py", args.seconds, args.rounds]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    version, results = json.loads(done.stdout)
    for name, ratios in results.items():
        print(f"{name:14}", *(f" {form} {ratio:5.2f}" for form, ratio in ratios.items() if form != "queues"))
    if args.plot:
        plots.bars(
            args.plot, f"Examples per second, as ratios, on TensorFlow {version}. Longer is better.", results
        )


if __name__ == "__main__":
    main()
