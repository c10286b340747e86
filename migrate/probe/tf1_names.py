"""Lets code that was written for TensorFlow 1 run on TensorFlow 2, through `compat.v1`. No file changes.

Only the program's own imports of `tensorflow` are redirected. Libraries get the real package.
"""

from __future__ import absolute_import

import importlib
import os
import sys
import types

import numpy as np
import tensorflow
import tensorflow.compat.v1 as tf

from .journal import marked
from .protocol import StubCause
from .user_frames import is_the_programs

MYPY = False
if MYPY:
    from typing import Any, Iterable

# Where the names of each part of `tf.contrib` have gone. The first place that has a name gives it.
CONTRIB = {
    "slim": ("tf_slim",),
    "slim.nets": ("tf_slim.nets",),
    "slim.python.slim": ("tf_slim",),
    "layers": ("tf_slim.layers", "tf_slim"),
    "layers.python.layers": ("tf_slim.layers",),
    "framework": ("tf_slim", "tensorflow.compat.v1.train", "tensorflow.compat.v1"),
    "framework.python.ops": ("tf_slim.ops", "tf_slim"),
    "losses": ("tf_slim.losses",),
    "metrics": ("tf_slim.metrics",),
    "training": ("tf_slim.training.training", "tf_slim.training.evaluation"),
    "data": ("tensorflow.compat.v1.data.experimental", "tensorflow.compat.v1.data"),
    "lookup": ("tensorflow.python.ops.lookup_ops",),
    "rnn": ("tensorflow.compat.v1.nn.rnn_cell", "tensorflow.compat.v1.nn"),
    "signal": ("tensorflow.compat.v1.signal",),
    "keras": ("tensorflow.compat.v1.keras",),
}
# Old code, and `tf_slim` too, takes names from these that have since moved to other private modules.
INTERNALS = ("array_ops", "control_flow_ops", "math_ops", "random_ops")
# The NumPy of that time had these.
NUMPY_ALIASES = {"bool": bool, "complex": complex, "float": float, "int": int, "object": object, "str": str}


class Contrib(types.ModuleType):
    """`tf.contrib`, or a part of it."""

    def __getattr__(self, name):
        # type: (str) -> Any
        if name.startswith("__"):
            raise AttributeError(name)
        here = self.__name__.split(".")[2:]
        inner = ".".join(here + [name])
        if not here or any((part + ".").startswith(inner + ".") for part in CONTRIB):
            return Contrib("tensorflow.contrib." + inner)
        for home in CONTRIB.get(".".join(here), ()):
            module = importlib.import_module(home)
            if hasattr(module, name):
                return getattr(module, name)
            try:
                return importlib.import_module(home + "." + name)
            except ImportError:
                continue
        is_gone = marked("is only in TensorFlow 1", StubCause.ONLY_IN_TF1)
        raise AttributeError("tf.contrib.%s %s" % (inner, is_gone))


class Root(types.ModuleType):
    """What the program gets for `tensorflow`."""

    def __getattr__(self, name):
        # type: (str) -> Any
        if name == "contrib":
            return Contrib("tensorflow.contrib")
        if name in ("compat", "__file__", "__path__") or not hasattr(tf, name):
            return getattr(tensorflow, name) if name not in ("python", "core") else _internals(name)
        return getattr(tf, name)


def _internals(name):
    # type: (str) -> Any
    """Import and return a private module of TensorFlow."""
    return importlib.import_module("tensorflow." + name)


def _public(name):
    # type: (str) -> Any
    """Return a name of `compat.v1`. This serves as the `__getattr__` of a private module that has lost it."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(tf, name)


def are_needed(names):
    # type: (Iterable[str]) -> bool
    """Whether this TensorFlow lacks one of these dotted names that TensorFlow 1 had."""
    if tf.__version__.startswith("1."):
        return False
    return any(
        name.startswith("contrib") or (not _has(tensorflow, name) and _has(tf, name)) for name in names
    )


def _has(owner, name):
    # type: (Any, str) -> bool
    """Whether a module has a name of one or two parts, found without importing anything."""
    # `dir` does not load what is imported on first use.
    first, _, rest = name.partition(".")
    is_module = isinstance(vars(owner).get(first), types.ModuleType) and first != "keras"
    return first in dir(owner) and (not (rest and is_module) or rest in dir(getattr(owner, first)))


def install():
    # type: () -> None
    """Redirect the program's imports of `tensorflow` to `compat.v1`, and turn v2 behaviour off."""
    builtins = importlib.import_module("builtins")  # type: Any
    plain_import, root = builtins.__import__, Root("tensorflow")

    def redirected(name, globals=None, locals=None, fromlist=(), level=0):
        # type: (str, Any, Any, Any, int) -> Any
        parts = name.split(".")
        if level or parts[0] != "tensorflow" or not is_the_programs(sys._getframe(1)):
            return plain_import(name, globals, locals, fromlist, level)
        if parts[1:2] in (["python"], ["core"], ["compat"], ["keras"]):
            module = plain_import(name, globals, locals, fromlist, level)
        else:
            module = _find(root, parts[1:], fromlist or ())
        return module if fromlist else root

    # AutoGraph leaves alone what belongs to TensorFlow.
    redirected.__module__ = "tensorflow.python"
    builtins.__import__ = redirected
    if importlib.import_module("importlib.util").find_spec("tf_keras"):
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    for name in INTERNALS:
        vars(_internals("python.ops." + name)).setdefault("__getattr__", _public)
    for name, value in NUMPY_ALIASES.items():
        vars(np).setdefault(name, value)
    tf.disable_v2_behavior()


def _find(module, parts, wanted):
    # type: (Any, list[str], Iterable[str]) -> Any
    """Return a module below another, or raise what an `import` of it or of the wanted names would."""
    try:
        for part in parts:
            module = getattr(module, part)
        for name in set(wanted) - {"*"}:
            getattr(module, name)
    except AttributeError as error:
        raise ImportError(str(error))
    return module
