"""Builds an environment with TensorFlow 1.15 in the user's cache folder, once."""

import asyncio
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path

from migrate.model.findings import UserError

CHANNEL_SETTING = "TFDATA_MIGRATE_CONDA_CHANNEL"
_NETWORK_ADVICE = (
    "It takes conda-forge and PyPI, once. Connect and run this again; "
    f"name mirrors in {CHANNEL_SETTING} and PIP_INDEX_URL; or name an interpreter with --python."
)

_WHY_PYTHON_2 = " It is for projects with Python 2 syntax; `--python tf1.15-py3` takes Python 3 instead."


@dataclass(frozen=True)
class Recipe:
    """What to install for one major version of Python."""

    python: str
    requirements: tuple[str, ...]
    # Rough sizes, as on Linux.
    download_megabytes: int
    disk_megabytes: int


# By the major version of Python. No later Python has a wheel, and a later protobuf cannot be imported.
RECIPES = {
    3: Recipe("3.7", ("tensorflow==1.15.5", "protobuf<3.21"), 250, 800),
    2: Recipe("2.7", ("tensorflow==1.15.0", "protobuf<3.18"), 550, 1600),
}
# Of the platforms that have wheels, as the `platform` module names them.
_PLATFORMS = {("Linux", "x86_64"), ("Darwin", "x86_64")}


def can_build() -> bool:
    """Whether the extra `tf1` is installed."""
    return importlib.util.find_spec("rattler") is not None


def home_of(major: int) -> Path:
    """Return the cache folder of the environment for this major version of Python."""
    return user_cache_path("tfdata-migrate") / f"tf1.15-python{RECIPES[major].python}"


def is_built(major: int) -> bool:
    """Whether a build reached its last step. A folder without this mark is from one that was cut off."""
    return (home_of(major) / "complete").exists()


def provide(major: int, progress: Callable[[str], None]) -> Path:
    """Return the interpreter, after building its environment if that is not done."""
    home = home_of(major)
    if not is_built(major):
        _check_machine()
        import fcntl

        home.parent.mkdir(parents=True, exist_ok=True)
        with home.with_name(f"{home.name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another run, which is building {home}.", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_built(major):
                _build(RECIPES[major], home, lock, progress)
    return home / "bin" / "python"


def _check_machine() -> None:
    """Raise `UserError` unless this platform has TensorFlow 1.15 and the extra `tf1` is installed."""
    if (platform.system(), platform.machine()) not in _PLATFORMS:
        raise UserError(
            f"this tool has no TensorFlow 1.15 for {platform.system()} on {platform.machine()}. "
            "Install this tool's extra [tensorflow], to verify through compat.v1 on TensorFlow 2; "
            "or use Linux on x86-64."
        )
    if not can_build():
        raise UserError("to build TensorFlow 1.15, install this tool with its extra [tf1]")


def _build(recipe: Recipe, home: Path, lock: IO[str], progress: Callable[[str], None]) -> None:
    """Install Python and TensorFlow into an empty `home`, and mark it complete. Delete it on failure."""
    print(
        f"Building TensorFlow 1.15 for Python {recipe.python} in {home}, once. "
        f"That downloads {recipe.download_megabytes} MB, and takes {recipe.disk_megabytes} MB on disk."
        + (_WHY_PYTHON_2 if recipe.python.startswith("2") else ""),
        file=sys.stderr,
    )
    shutil.rmtree(home, ignore_errors=True)
    try:
        asyncio.run(_install_python(recipe.python, home, progress))
        # -E and -s keep the packages of other environments out of sight.
        python = [str(home / "bin" / "python"), "-E", "-s"]
        pip = [*python, "-m", "pip", "install", "--prefer-binary", "--no-user", "--no-cache-dir"]
        failure = _run([*pip, *recipe.requirements], home, lock, progress)
        if failure:
            raise UserError(f"pip cannot install TensorFlow 1.15: {failure}. {_NETWORK_ADVICE}")
        shutil.rmtree(home / "downloads")
        (home / "complete").touch()
    except BaseException:
        shutil.rmtree(home, ignore_errors=True)
        raise


async def _install_python(version: str, home: Path, progress: Callable[[str], None]) -> None:
    """Install a Python and pip from conda-forge into `home`."""
    import rattler
    from rattler import exceptions

    channel = os.environ.get(CHANNEL_SETTING) or "conda-forge"
    try:
        progress(f"looking for Python {version}")
        records = await rattler.solve(
            [channel],
            [f"python {version}.*", "pip"],
            gateway=rattler.Gateway(cache_dir=home / "downloads" / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        progress(f"downloading Python {version} ({len(records)} packages, {megabytes:.0f} MB)")
        await rattler.install(records, home, cache_dir=home / "downloads" / "packages", show_progress=False)
    except (
        exceptions.GatewayError,
        exceptions.InstallerError,
        exceptions.InvalidChannelError,
        exceptions.SolverError,
    ) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"cannot get Python {version} from {channel}: {cause}. {_NETWORK_ADVICE}") from None


def _run(command: list[str], home: Path, lock: IO[str], progress: Callable[[str], None]) -> str | None:
    """Run pip, showing its lines as progress. Return its last error if it fails, else None.

    It inherits the lock, so that no other build starts beside it if this process is killed.
    """
    last_error = "it gave no reason"
    with subprocess.Popen(
        command,
        cwd=home,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        pass_fds=[lock.fileno()],
    ) as process:
        for line in process.stdout or ():
            if line.strip().startswith(("Downloading", "Installing collected")):
                progress(line.strip().partition("packages:")[0])
            elif line.startswith("ERROR: "):
                last_error = line.removeprefix("ERROR: ").strip()
    return last_error if process.returncode else None
