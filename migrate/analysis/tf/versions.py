"""Signs that a project is written for a TensorFlow older than 1.15, which the output needs."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from migrate.model.findings import Note, Place
from migrate.semantic import tree
from migrate.semantic.origins import Origins

_NEEDS = "The output needs TensorFlow 1.15 or later"
_PINNING = ("*requirements*.txt", "requirements/*.txt", "setup.py", "setup.cfg", "pyproject.toml", "Pipfile")
_PINNING_TOO = ("environment*.y*ml", "Dockerfile*")
_PIN = re.compile(
    r"""(?i)\btensorflow(?:[-_][gc]pu)?[\s"'`*:(\]]*(?P<how>[<~=]=?=?|version|[-vr])?[\s"'=]*"""
    r"(?:>=?[\d.]+\s*,\s*(?P<upper><=?))?(?P<major>[01])\.(?P<minor>\d+)"
    r"(?P<rest>[\d.x]*\s*\(?(?:\+|(?:or|and) (?:later|newer|higher|above|greater|up)))?"
)
_REMOVED_NAMES = (
    *("pack", "unpack", "mul", "sub", "neg", "select", "inv", "list_diff", "complex_abs", "concat_v2"),
    *("batch_matmul", "batch_fft", "batch_cholesky", "per_image_whitening", "SummaryWriter"),
    *(f"{kind}_summary" for kind in ("scalar", "image", "histogram", "audio", "merge")),
    "merge_all_summaries",
)


def pinned(root: Path, near: Iterable[Path]) -> Note | None:
    """Return a note if a requirements file near the paths pins TensorFlow below 1.15.

    The folders of the paths are searched, and those above them up to the root.
    """
    folders = {folder for path in near for folder in path.parents if folder.is_relative_to(root)}
    for pattern in (*_PINNING, *_PINNING_TOO):
        for path in sorted(file for folder in folders for file in folder.glob(pattern) if file.is_file()):
            with suppress(OSError):
                for note in _pins(path):
                    return note
    return None


def _pins(path: Path) -> Iterator[Note]:
    """Yield a note for each line of the file that pins TensorFlow below 1.15."""
    with open(path, encoding="utf-8", errors="replace") as file:
        lines = file.read(200_000).splitlines()
    for number, line in enumerate(lines, 1):
        if not line.lstrip().startswith("#") and (pin := _PIN.search(line)) and not pin["rest"]:
            version, is_below = (int(pin["major"]), int(pin["minor"])), "<" in (pin["how"], pin["upper"])
            is_open = pin["how"] == "~=" and not re.match(r"\.\d", line[pin.end() :])
            is_older = version <= (1, 15) if is_below else version < (1, 15)
            if is_older and not is_open:
                text = f"{_NEEDS}, and {path.name}:{number} names an older one. Upgrade it first."
                yield Note(Place(path, number, pin.start() + 1), text, line)


def removed_call(origins: Origins, near: Iterable[Path]) -> Note | None:
    """Return a note at the first call that TensorFlow 1.15 no longer has, in the programs of these files."""
    program = origins.program
    related = {file for path in near for file in program.imports.related(path)}
    pattern = rf"\.(?:{'|'.join(_REMOVED_NAMES)})\(|\.concat\(\d"
    for module in filter(None, map(program.module, program.matching(pattern, related))):
        nodes = [
            attribute for name in (*_REMOVED_NAMES, "concat") for attribute in module.attributes.get(name, ())
        ]
        for node in sorted(nodes, key=tree.start):
            if _is_removed(origins.external(node), node):
                what = f"{tree.brief(node)} as it is called at {tree.where(node)}"
                return tree.note(node, f"{_NEEDS}, which does not have {what}. Run tf_upgrade.py first.")
    return None


def _is_removed(name: str, node: ast.Attribute) -> bool:
    """Whether the node, whose last name is suspect, really is TensorFlow's old function."""
    call = tree.call_of(node)
    if name == "tf.concat":  # The axis used to come first.
        return bool(call and call.args and isinstance(call.args[0], ast.Constant))
    return bool(re.fullmatch(r"tf\.((train|image)\.)?\w+", name))
