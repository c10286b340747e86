"""Measures the migrated pipelines of eleven public projects beside their queues, on made-up data.

    python benchmarks/real_projects.py FOLDER --python EXE [--python2 EXE] [--only NAME] [--plot FILE]

FOLDER holds the repositories of docs/corpus.tsv as OWNER+NAME, and is only read. EXE has TensorFlow 1.15.
This runs copies of those repositories' code, so run it in a container. Where --vectorize writes the same
code as the default, that is measured once.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import plots

from migrate.project import Project
from migrate.source.settings import Settings
from migrate.source.writing import write

REPOSITORIES = {
    "cifar": "Frank1993+tensorflow_cifar10",
    "cyclegan": "vanhuyz+CycleGAN-TensorFlow",
    "deeplab": "DrSleep+tensorflow-deeplab-resnet",
    "im2txt": "mazm13+im2txt",
    "monodepth": "mrharicot+monodepth",
    "multisensory": "andrewowens+multisensory",
    "pix2pix": "affinelayer+pix2pix-tensorflow",
    "ptb": "wenwei202+iss-rnns",
    "sfmlearner": "tinghuiz+SfMLearner",
    "ssd": "balancap+SSD-Tensorflow",
    "youtube": "google+youtube-8m",
}
Figures = dict[str, float]


def write_forms(repository: Path, scratch: Path) -> list[Path]:
    """Copy a repository as it is, after `fix`, and after `fix --vectorize` if that differs.

    Return the copies.
    """
    folders, last = [shutil.copytree(repository, scratch / "queues")], []
    for name, settings in {"plain": Settings(), "vectorized": Settings(vectorize=True)}.items():
        folder = shutil.copytree(repository, scratch / name)
        files = Project(folder, settings).migrate().files
        if (texts := [file.after for file in files]) != last:
            write(files)
            folders.append(folder)
        last = texts
    return folders


def measure(name: str, python: str, args: argparse.Namespace) -> list[Figures]:
    """Return a project's figures for the upper bound, the queues, the default rewrite and --vectorize."""
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary).resolve()
        folders = write_forms(args.folder / REPOSITORIES[name], scratch)
        (scratch / "data").mkdir()
        script = Path(__file__).with_name("project_rates.py")
        command = [python, "-B", script, name, scratch / "data", args.seconds, *folders]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name}: {done.stderr[-3000:]}")
    limit, *forms = json.loads(done.stdout.splitlines()[-1])
    return [limit, forms[0], forms[1], forms[-1]]


def in_words(figures: Figures) -> str:
    """Return one form's figures as a line of text."""
    speed = f"{figures['rate']:8.0f} examples/s on {figures['cores']:.2f} cores"
    return f"{speed}, first batch after {figures['first']:5.2f} s, {figures['megabytes']:5.0f} MB"


def main() -> None:
    """Measure each project, and print its figures and the mean ratios to the queues."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", required=True, metavar="EXE")
    parser.add_argument("--python2", metavar="EXE", help="without it, multisensory is left out")
    parser.add_argument("--only", action="append", choices=REPOSITORIES)
    parser.add_argument("--seconds", default="10", help="for each form, over all its turns")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    args = parser.parse_args()
    ratios: dict[str, Figures] = {"fix": {}, "fix --vectorize": {}}
    for name in args.only or REPOSITORIES:
        if python := args.python2 if name == "multisensory" else args.python:
            limit, queues, *forms = measure(name, python, args)
            print(f"{name}, at a load of {os.getloadavg()[0]:.1f}")
            for label, figures in zip(["limit", "queues", *ratios], [limit, queues, *forms], strict=True):
                print(f"  {label:16}{in_words(figures) if figures else 'none'}", flush=True)
            for label, figures in zip(ratios, forms, strict=True):
                ratios[label][name] = figures["rate"] / queues["rate"]
    for label, found in ratios.items():
        mean, worst = geometric_mean(found.values()), min(found.values())
        print(f"{label} / queues: geometric mean {mean:.2f}, worst {worst:.2f}")
    if args.plot:
        plots.bars(args.plot, "Examples per second, over those of the queues. Longer is better.", ratios)


if __name__ == "__main__":
    main()
