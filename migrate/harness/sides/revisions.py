"""Turns `--before REV_OR_DIR` into the files that differ from those on disk."""

import os
import subprocess
from pathlib import Path

from migrate.launch.target import Target
from migrate.model.findings import UserError
from migrate.sandbox.mirror import Overlay, is_tooling
from migrate.source.files import SUFFIXES

# Code and its settings come from the old version. Everything else is data, which both sides share.
CODE = {*SUFFIXES, ".cfg", ".config", ".gin", ".ini", ".json", ".pbtxt", ".toml", ".yaml", ".yml"}
LARGEST_SETTINGS = 1 << 20


def old_code(before: str, target: Target | None, root: Path, cwd: Path) -> Overlay:
    """Return the files in which a folder or a git revision differs from the project.

    None marks an added file.
    """
    folder = cwd / before
    if folder.is_dir():
        return _from_folder(folder.resolve(), target, root, cwd)
    return _from_revision(before, target, cwd)


def _from_folder(folder: Path, target: Target | None, root: Path, cwd: Path) -> Overlay:
    """Return the code and settings in which a copy of the project, or of the current folder, differs."""
    base = _copied_from(folder, target, root, cwd)
    overlay: dict[Path, bytes | None] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not is_tooling(Path(parent, name))]
        for file in (Path(parent, name) for name in names):
            is_code = file.suffix in CODE and file.is_file()
            if is_code and (file.suffix in SUFFIXES or file.stat().st_size <= LARGEST_SETTINGS):
                current, content = base / file.relative_to(folder), file.read_bytes()
                if not current.is_file() or current.read_bytes() != content:
                    overlay[current] = content
    return overlay


def _copied_from(folder: Path, target: Target | None, root: Path, cwd: Path) -> Path:
    """Return the folder that `--before` is a copy of, going by where the target lies in it."""
    entries = [Path(os.path.normpath(cwd / file)) for file in _files(target)]
    bases = [
        base
        for base in (root, cwd)
        for entry in entries
        if entry.is_relative_to(base) and (folder / entry.relative_to(base)).is_file()
    ]
    if target and not bases and any(entry.is_file() for entry in entries):
        raise UserError(f"--before: {folder} holds no old version of {target.script or target.module}")
    return bases[0] if bases else root


def _from_revision(revision: str, target: Target | None, cwd: Path) -> Overlay:
    """Return the code and settings in which a git revision differs from the working tree."""
    try:
        top = Path(os.fsdecode(_git(cwd, "rev-parse", "--show-toplevel").rstrip(b"\n"))).resolve()
        commit = (
            _git(top, "rev-parse", "--verify", "--end-of-options", revision + "^{commit}").decode().strip()
        )
    except subprocess.CalledProcessError:
        raise UserError(
            f"--before: {revision} is neither a folder nor a revision of a git repository here"
        ) from None
    except FileNotFoundError:
        raise UserError(f"--before: {revision} is not a folder, and git is not installed") from None
    tracked = set(_names(_git(top, "ls-tree", "-r", "-z", "--name-only", commit)))
    entries = [Path(os.path.normpath(cwd / file)) for file in _files(target) if (cwd / file).is_file()]
    if target and entries and not any(top / name in entries for name in tracked):
        raise UserError(f"--before: {target.script or target.module} is not in revision {revision}")
    changed = _names(_git(top, "diff", "-z", "--name-only", "--no-renames", commit, "--"))
    return {
        top / name: _git(top, "cat-file", "blob", f"{commit}:{name}") if name in tracked else None
        for name in changed
        if Path(name).suffix in SUFFIXES or (Path(name).suffix in CODE and name in tracked)
    }


def _files(target: Target | None) -> list[Path]:
    return target.files() if target else []


def _git(folder: Path, *arguments: str) -> bytes:
    """Run git in a folder, and return its output."""
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True).stdout


def _names(output: bytes) -> list[str]:
    """Split the output of a git command with `-z` into file names."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]
