"""Calls and patches that both probes need."""

from __future__ import absolute_import

import ast
import importlib

import tensorflow.compat.v1 as tf

MYPY = False
if MYPY:
    from typing import Any, Callable


def wrap(owner, name, wrapper):
    # type: (Any, str, Callable[..., Any]) -> None
    """Replaces a function or method. `wrapper` gets the original as its first argument."""
    original = getattr(owner, name)

    def replacement(*arguments, **options):
        # type: (Any, Any) -> Any
        return wrapper(original, *arguments, **options)

    # AutoGraph leaves alone what belongs to TensorFlow, and would try to convert this otherwise.
    replacement.__module__ = "tensorflow.python"
    setattr(owner, name, replacement)


def call_function(module_name, call, watch):
    # type: (str, str, Any) -> None
    module = importlib.import_module(module_name)
    code = compile(ast.parse(call, mode="eval"), "<target>", "eval")
    graph = tf.Graph() if tf.executing_eagerly() else tf.get_default_graph()
    with graph.as_default():
        result = eval(code, dict(vars(module)))
        if hasattr(result, "element_spec") and hasattr(result, "prefetch"):
            result = tf.data.make_initializable_iterator(result).get_next()
        watch.returned(graph, result)
