"""Makes up, for synthetic data, the names that a file pattern would match."""

from __future__ import absolute_import

import glob
import re
import sys

import numpy as np
import tensorflow.compat.v1 as tf

from ...patching import FILE_IO, wrap
from ...protocol import FILES_FOR_A_PATTERN

MYPY = False
if MYPY:
    from typing import Any

WILDCARD = re.compile(b"[*?]+|\\[[^]]+\\]")
_numbers = list(range(FILES_FOR_A_PATTERN))


def make_patterns_match(count):
    # type: (int) -> None
    """Set how many names each pattern matches."""
    _numbers[:] = range(count)


def made_up_matches(patterns):
    # type: (Any) -> Any
    """Return a few made-up file names for each pattern in an array."""
    names = []
    for pattern in np.ravel(np.array(patterns, object)):
        names += sorted({_instance(pattern, number) for number in _numbers})
    return np.array(names, object)


def _instance(pattern, number):
    # type: (bytes, int) -> bytes
    """Return the name that a pattern gives when its wildcards are filled in from a number."""

    def choose(match):
        # type: (Any) -> bytes
        wildcard = match.group()  # type: bytes
        if not wildcard.startswith(b"["):
            return str(number).zfill(wildcard.count(b"?")).encode()
        choices = wildcard[1:-1].replace(b"-", b"")
        return choices[number % len(choices) :][:1]

    return WILDCARD.sub(choose, pattern)


def answer_globs():
    # type: () -> None
    """Make `glob.glob` and `gfile.Glob` give made-up names for a pattern that matches nothing."""
    python_glob, tensorflow_glob = glob.glob, FILE_IO.GetMatchingFiles

    def made_up(pattern):
        # type: (Any) -> list[Any]
        text = tf.compat.as_bytes(pattern)
        names = list(made_up_matches([text])) if WILDCARD.search(text) else []
        return names if isinstance(pattern, bytes) else [tf.compat.as_text(name) for name in names]

    def patched_python_glob(pathname, *arguments, **options):
        # type: (Any, Any, Any) -> Any
        return python_glob(pathname, *arguments, **options) or made_up(pathname)

    def patched_tensorflow_glob(pattern):
        # type: (bytes) -> Any
        try:
            return tensorflow_glob(pattern) or made_up(pattern)
        except tf.errors.NotFoundError:
            return made_up(pattern)

    glob.glob = patched_python_glob
    FILE_IO.GetMatchingFiles = patched_tensorflow_glob


def answer_eager_matches():
    # type: () -> None
    """Make `matching_files` give made-up names in eager mode, where it runs before a graph can be edited."""

    def match(original, pattern, name=None):
        # type: (Any, Any, str | None) -> Any
        if not tf.executing_eagerly():
            return original(pattern, name)
        return tf.constant(made_up_matches(tf.convert_to_tensor(pattern).numpy()), tf.string)

    for name, module in list(sys.modules.items()):
        if name.startswith("tensorflow") and "matching_files" in getattr(module, "__dict__", ()):
            wrap(module, "matching_files", match)
