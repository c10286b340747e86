"""Decides which GPUs a target sees, and how they compute."""

from __future__ import absolute_import

import os

import tensorflow.compat.v1 as tf
from tensorflow.python.client import session as session_module

from ..patching import wrap

MYPY = False
if MYPY:
    from typing import Any

VARIABLE = "CUDA_VISIBLE_DEVICES"


def visible_kinds():
    # type: () -> list[str]
    """Return the kinds of device that this process can use. No memory is taken on any card."""
    return sorted({device.device_type for device in tf.config.experimental.list_physical_devices()})


def hide():
    # type: () -> None
    """Keep every card from the driver, whichever the script names. Its ops for a GPU run on the CPU."""
    os.environ[VARIABLE] = ""

    def change_variable(original, name, *value):
        # type: (Any, Any, Any) -> None
        if name not in (VARIABLE, VARIABLE.encode()):
            original(name, *value)

    def open_session(original, session, target="", graph=None, config=None):
        # type: (Any, Any, str, Any, Any) -> None
        soft = tf.ConfigProto()
        if config is not None:
            soft.CopyFrom(config)
        soft.allow_soft_placement = True
        original(session, target, graph, soft)

    # `os.environ` calls these two, so the script still reads back what it has set. Python 3.7 has copies.
    for owner in (os, os.environ) if hasattr(os.environ, "putenv") else (os,):
        wrap(owner, "putenv", change_variable)
        wrap(owner, "unsetenv", change_variable)
    wrap(session_module.BaseSession, "__init__", open_session)


def use_full_precision():
    # type: () -> None
    """Turn off TF32, with which a GPU would round `float32` more coarsely than the CPU."""
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    if hasattr(tf.config.experimental, "enable_tensor_float_32_execution"):
        tf.config.experimental.enable_tensor_float_32_execution(False)
