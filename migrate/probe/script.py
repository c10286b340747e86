"""Sets a target up as its own interpreter would, for either probe."""

from __future__ import absolute_import

import ast
import importlib
import os
import re
import runpy
import sys
import tempfile
import types

import tensorflow.compat.v1 as tf

from . import remote

MYPY = False
if MYPY:
    from typing import Any, Callable

    from .journal import Journal


def enter(job, journal):
    # type: (dict[str, Any], Journal) -> None
    """Give this process the target's folder, arguments and import path, and refuse remote writes."""
    os.chdir(job["cwd"])
    os.environ["PWD"] = job["cwd"]
    tempfile.tempdir = job["temporary"]
    script = job["script"]
    if script and os.path.isabs(script):
        script = job["mirror"] + os.path.realpath(script)
    sys.argv = [script or job["module"]] + job["arguments"]
    if job["mirror"]:
        sys.path[:] = [_mirrored(entry, job) for entry in sys.path]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)) if script else job["cwd"])
    remote.refuse_writes(job["remote"], journal)


def _mirrored(entry, job):
    # type: (str, dict[str, Any]) -> str
    """Return an entry of the import path, moved into this side's copy if it points into the project."""
    real = os.path.realpath(entry) + os.sep
    inside = real.startswith(job["root"].rstrip(os.sep) + os.sep)
    installed = real.startswith(os.path.realpath(sys.prefix) + os.sep) and "-packages" in real
    return str(job["mirror"] + real[:-1]) if inside and not installed else entry


def run_script(compile_file=None):
    # type: (Callable[[str], Any] | None) -> None
    """Run `sys.argv[0]` as the main module. A script that imports relatively runs as under `python -m`."""
    path = os.path.abspath(sys.argv[0])
    with open(path, "rb") as file:
        is_relative = re.search(b"(?m)^from +[.]", file.read())
    if compile_file and not is_relative:
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        module.__file__ = path
        exec(compile_file(path), vars(module))
        return
    if not is_relative:
        runpy.run_path(path, run_name="__main__")
        return
    folder, name = os.path.split(os.path.splitext(path)[0])
    while "." not in name or os.path.exists(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        name = package + "." + name
    sys.path[0] = folder
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def load_call(module_name, call):
    # type: (str, str) -> Callable[[], Any]
    """Import a module, and return a function that evaluates the text of a call in it."""
    module = importlib.import_module(module_name)
    code = compile(ast.parse(call, mode="eval"), "<target>", "eval")
    return lambda: eval(code, dict(vars(module)))


def call_function(module_name, call, watch):
    # type: (str, str, Any) -> None
    """Evaluate a function target in graph mode, and hand its graph and its tensors to `watch.returned`."""
    function = load_call(module_name, call)
    graph = tf.Graph() if tf.executing_eagerly() else tf.get_default_graph()
    with graph.as_default():
        result = function()
        # The function may have built in a graph of its own.
        graph = next((leaf.graph for leaf in tf.nest.flatten(result) if isinstance(leaf, tf.Tensor)), graph)
        if hasattr(result, "element_spec") and hasattr(result, "prefetch"):
            result = tf.data.make_initializable_iterator(result).get_next()
        watch.returned(graph, result)
