"""Runs the unmodified target under watch."""

from __future__ import absolute_import

import os
import random
import runpy
import sys
import tempfile
import traceback

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client import device_lib

from ..journal import Journal, describe
from ..script import call_function
from .watch import Watch

MYPY = False
if MYPY:
    from typing import Any


def run(job):
    # type: (dict[str, Any]) -> None
    """Does one job. The process ends here."""
    journal = Journal(job["folder"])
    if job["task"] == "devices":
        kinds = sorted({device.device_type for device in device_lib.list_local_devices()})
        journal.tell("devices", kinds=kinds, version=tf.__version__)
        os._exit(0)
    _prepare(job)
    watch = Watch(job, journal)
    watch.install()
    try:
        if job["call"]:
            call_function(job["module"], job["call"], watch)
        else:
            runpy.run_path(job["script"], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            watch.finish("crashed", {"type": "SystemExit", "message": "%s" % (stop.code,)})
    except BaseException as error:
        traceback.print_exc()
        frames = [[frame[0], frame[1]] for frame in traceback.extract_tb(sys.exc_info()[2])]
        watch.finish("crashed", dict(describe(error), frames=watch.own_frames(frames)))
    watch.finish("ended")


def _prepare(job):
    # type: (dict[str, Any]) -> None
    """Gives both sides the same surroundings, down to their random numbers and temporary names."""
    os.chdir(job["cwd"])
    os.environ["PWD"] = job["cwd"]
    os.environ["TMPDIR"] = tempfile.tempdir = job["temporary"]
    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]
    random.seed(0)
    np.random.seed(0)
    sys.argv = [job["script"] or job["module"]] + job["arguments"]
    sys.path[:] = [_mirrored(entry, job) for entry in sys.path]
    sys.path.insert(0, os.path.dirname(os.path.abspath(job["script"])) if job["script"] else job["cwd"])


def _mirrored(entry, job):
    # type: (str, dict[str, Any]) -> str
    """An import path that points into the project must point into this side's copy."""
    real = os.path.realpath(entry) + os.sep
    inside = real.startswith(job["root"].rstrip(os.sep) + os.sep)
    installed = real.startswith(os.path.realpath(sys.prefix) + os.sep) and "-packages" in real
    return str(job["mirror"] + real[:-1]) if inside and not installed else entry
