"""Measures the migrated pipelines of eleven public projects beside their queues, on made-up data.

    python benchmarks/real_projects.py FOLDER --python EXE [--python2 EXE] [--new-python EXE] [--plot FILE]

FOLDER holds the repositories of docs/corpus.tsv as OWNER+NAME, and is only read. EXE has TensorFlow 1.15,
and the new one TensorFlow 2 and tf_slim. This runs copies of those repositories' code, so run it in a
container. Where two options write the same code, that is measured once.
"""

import argparse
import os
import shutil
import struct
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

import plots
import psutil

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
CACHED = "--tf2 --vectorize --cache"
FORMS = {
    "fix": Settings(),
    "--vectorize": Settings(vectorize=True),
    "--tf2": Settings(tf2=True),
    "--tf2 --vectorize": Settings(tf2=True, vectorize=True),
    CACHED: Settings(tf2=True, vectorize=True, cache=True),
}
SCRIPT = Path(__file__).resolve().with_name("project_rates.py")
TURN, WARM_UP = 0.25, 1.5
# No project that gets a cache has more examples than this.
FIRST_EPOCH = 600


class Reader:
    """A process that reads one form of a pipeline, and is frozen except during its turns."""

    def __init__(self, command: list[str | Path], folder: Path, is_cached: bool, stack: ExitStack) -> None:
        self._counter = folder / "counter"
        self._counter.write_bytes(bytes(8))
        errors = stack.enter_context((folder / "errors").open("w+"))
        self._process = psutil.Popen(
            [*command, self._counter], cwd=folder, stdout=subprocess.PIPE, stderr=errors, text=True
        )
        stack.callback(self._end)
        first = next((line for line in self._process.stdout if line.startswith("first batch")), None)
        if not first:
            raise ChildProcessError((folder / "errors").read_text().strip().rpartition("\n")[2])
        while is_cached and self._count() < FIRST_EPOCH:
            time.sleep(TURN)
        self.first, self.seconds = float(first.split()[-1]), 0.0
        self.take_turn(WARM_UP)  # Uses up what was prefetched.
        self.seconds, self._start = 0.0, (self._count(), self._cpu_seconds())

    def _end(self) -> None:
        self._process.kill()
        self._process.wait()

    def _count(self) -> int:
        return struct.unpack("q", self._counter.read_bytes())[0]

    def _cpu_seconds(self) -> float:
        return sum(self._process.cpu_times()[:2])

    def take_turn(self, seconds: float) -> None:
        """Let the process run for some seconds, and freeze it again."""
        start = time.perf_counter()
        self._process.resume()
        time.sleep(seconds)
        self._process.suspend()
        self.seconds += time.perf_counter() - start

    @property
    def rate(self) -> float:
        """Examples per second."""
        return (self._count() - self._start[0]) / self.seconds

    @property
    def cores(self) -> float:
        """How many cores it has kept busy."""
        return (self._cpu_seconds() - self._start[1]) / self.seconds

    def __str__(self) -> str:
        speed = f"{self.rate:8.0f} examples/s on {self.cores:.2f} cores"
        return (
            f"{speed}, first batch after {self.first:5.2f} s, {self._process.memory_info().rss / 1e6:5.0f} MB"
        )


def measure(name: str, python: str, args: argparse.Namespace) -> dict[str, float]:
    """Print a project's figures, and return the rate of each form that runs over that of the queues."""
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        scratch, repository = Path(temporary).resolve(), args.folder / REPOSITORIES[name]
        (data := scratch / "data").mkdir()
        subprocess.run([python, "-B", SCRIPT, name, data], capture_output=True, check=True)
        old = shutil.copytree(repository, scratch / "queues")
        readers = {"queues": Reader([python, "-B", SCRIPT, name, data], old, False, stack)}
        by_code: dict[tuple[object, ...], Reader] = {}
        for number, (form, settings) in enumerate(FORMS.items()):
            if not (interpreter := args.new_python if settings.tf2 else python):
                continue
            folder = shutil.copytree(repository, scratch / str(number))
            write(files := Project(folder, settings).migrate().files)
            if (code := (interpreter, *(file.after for file in files))) not in by_code:
                try:
                    by_code[code] = Reader(
                        [interpreter, "-B", SCRIPT, name, data], folder, settings.cache, stack
                    )
                except ChildProcessError as error:
                    print(f"  {form:28}does not run: {error}"[:200])
                    continue
            elif settings.cache:
                continue
            readers[form] = by_code[code]
        for reader in [*dict.fromkeys(readers.values())] * int(args.seconds / TURN):
            reader.take_turn(TURN)
        queues = readers.pop("queues")
        ratios = {form: reader.rate / queues.rate for form, reader in readers.items()}
        for form, reader in {"queues": queues, **readers}.items():
            print(f"  {form:28}{ratios.get(form, 1):5.2f} {reader}")
        plain = readers["fix"]
        limit = max(reader.rate / reader.cores for reader in (queues, plain)) * len(os.sched_getaffinity(0))
        print(f"  {'the same ops on all cores':28}{limit / queues.rate:5.2f}", flush=True)
        return ratios


def main() -> None:
    """Measure each project, and print its figures and the mean ratios to the queues."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", required=True, metavar="EXE")
    parser.add_argument("--python2", metavar="EXE", help="without it, multisensory is left out")
    parser.add_argument("--new-python", metavar="EXE", help="without it, --tf2 is left out")
    parser.add_argument("--only", action="append", choices=REPOSITORIES)
    parser.add_argument("--seconds", type=float, default=5, help="for each form, over all its turns")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    args = parser.parse_args()
    ratios: dict[str, dict[str, float]] = {}
    for name in args.only or REPOSITORIES:
        if python := args.python2 if name == "multisensory" else args.python:
            print(f"{name}, at a load of {os.getloadavg()[0]:.1f}")
            for form, ratio in measure(name, python, args).items():
                ratios.setdefault(form, {})[name] = ratio
    for form, found in ratios.items():
        mean, worst = geometric_mean(found.values()), min(found.values())
        print(f"{form} / queues: geometric mean {mean:.2f} of {len(found)}, worst {worst:.2f}")
    if args.plot:
        plots.bars(args.plot, "Examples per second, over those of the queues. Longer is better.", ratios)


if __name__ == "__main__":
    main()
