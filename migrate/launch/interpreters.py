"""Chooses the interpreter that runs the user's code."""

import ast
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from migrate.launch import old_tensorflow
from migrate.model.findings import UserError
from migrate.source.text import Source, Unreadable

# What `--python` calls the environments that the tool builds, with their major version of Python.
BUILT = {"tf1.15": None, "tf1.15-py2": 2, "tf1.15-py3": 3}
# The oldest TensorFlow that the probe starts on.
OLDEST = (1, 14)
_DISTRIBUTION = re.compile(
    r"(?i)(?:intel_|nvidia_)?(?:tensorflow|tf_nightly)(?:_(?:cpu|gpu|macos|rocm|aarch64))?"
)
_ONLY_IN_PYTHON3 = (
    ast.JoinedStr,
    ast.AnnAssign,
    ast.Nonlocal,
    ast.AsyncFunctionDef,
    ast.YieldFrom,
    ast.MatMult,
)


@dataclass(frozen=True)
class Interpreter:
    """A Python executable that is to run the user's code."""

    path: str
    # Why it was taken, unless the user gave its path.
    origin: str | None = None

    def __str__(self) -> str:
        return f"{self.path} ({self.origin})" if self.origin else self.path


def choose(
    python: str | None,
    root: Path,
    code: Callable[[], Iterable[bytes]],
    progress: Callable[[str], None],
    flag: str = "--python",
) -> Interpreter:
    """Return the interpreter that `flag` names, or else the first one found that has TensorFlow.

    `code` gives the Python files that are to run, the most important first.
    """
    if python and python not in BUILT:
        found = shutil.which(os.path.expanduser(python))
        if not found:
            raise UserError(f"{flag}: {python} is not an executable file or a command")
        return Interpreter(os.path.abspath(found))
    if not python:
        if installed := next(_with_tensorflow(root), None):
            return installed
        if not old_tensorflow.can_build() and not any(map(old_tensorflow.is_built, (2, 3))):
            raise UserError(
                "no TensorFlow 1.15 or later was found. Install this tool with its extra [tf1], and it "
                f"builds one for itself; or name the project's interpreter with {flag}"
            )
    major = BUILT[python or "tf1.15"] or major_version_of(code())
    return Interpreter(str(old_tensorflow.provide(major, progress)), f"tf1.15-py{major}, built by this tool")


def with_tensorflow_2(python: str | None, root: Path) -> str | None:
    """Return the named interpreter if it has TensorFlow 2, or else the first one found that has, or None."""
    named = python and shutil.which(os.path.expanduser(python))
    if named and _is_usable(Path(named).absolute().parent.parent, (2, 0)):
        return named
    return next((found.path for found in _with_tensorflow(root, (2, 0))), None)


def _with_tensorflow(root: Path, oldest: tuple[int, int] = OLDEST) -> Iterator[Interpreter]:
    """Yield the environments that have a TensorFlow that is new enough. None is started to find out."""
    own = [folder for folder in sorted(root.iterdir()) if _is_environment(folder)]
    active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    for origin, folders in (("the project's environment", own), ("the active environment", active)):
        yield from (
            Interpreter(str(folder / "bin/python"), origin)
            for folder in folders
            if _is_usable(folder, oldest)
        )
    if _has_tensorflow(sys.path, oldest):
        yield Interpreter(sys.executable, "this tool's own")
    for command in filter(None, map(shutil.which, ("python", "python3", "python2"))):
        if _is_usable(Path(command).parent.parent, oldest):
            yield Interpreter(command, "found on PATH")


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in ("pyvenv.cfg", "conda-meta", "bin/activate"))


def _is_usable(prefix: Path, oldest: tuple[int, int]) -> bool:
    """Whether an environment has an executable Python and a TensorFlow that is new enough."""
    packages = [str(folder) for folder in prefix.glob("lib/python*/site-packages")]
    return os.access(prefix / "bin/python", os.X_OK) and _has_tensorflow(packages, oldest)


def _has_tensorflow(folders: list[str], oldest: tuple[int, int]) -> bool:
    """Whether a TensorFlow that is new enough is installed in one of the folders."""
    return any(
        _DISTRIBUTION.fullmatch((package.name or "").replace("-", "_"))
        and tuple(map(int, re.findall(r"\d+", package.version)[:2])) >= oldest
        for package in metadata.distributions(path=folders)
    )


def major_version_of(code: Iterable[bytes]) -> int:
    """Return 2 or 3, by the first file that runs on only one of these Pythons. With none, return 3."""
    return next(filter(None, map(_needed_major, code)), 3)


def _needed_major(raw: bytes) -> int | None:
    """Return 2 or 3 if the code runs on only that major version of Python, else None."""
    try:
        source = Source(Path(), raw)
    except Unreadable:
        return None
    if source.is_python2:
        return 2
    nodes = list(ast.walk(source.tree))
    if any(isinstance(node, _ONLY_IN_PYTHON3) or getattr(node, "annotation", None) for node in nodes):
        return 3
    # `six` and its kin bind these names for both versions.
    bound = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return 2 if "xrange" in {node.id for node in names} - bound else None
