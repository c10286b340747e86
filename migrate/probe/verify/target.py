"""Runs the unmodified target under watch."""

from __future__ import absolute_import

import hashlib
import os
import random
import sys
import tempfile
import traceback

import numpy as np
import tensorflow.compat.v1 as tf

from .. import tf1_names
from ..journal import Journal, describe
from ..script import call_function, enter, load_call, run_script
from ..user_frames import own
from . import feeder_seeds, gpus
from .eager.missing_apis import Porting
from .entry import importing
from .entry.entry_run import Visit
from .entry.instrument import Compiler
from .entry.stubs import Values
from .watch import Watch

MYPY = False
if MYPY:
    from typing import Any, Callable


def run(job):
    # type: (dict[str, Any]) -> None
    """Does one job. The process ends here."""
    journal = Journal(job["folder"])
    if job["hides_gpus"]:
        gpus.hide()
    if job["task"] == "import":
        os._exit(0)
    if job["task"] == "devices":
        journal.tell(
            "devices",
            kinds=gpus.visible_kinds(),
            has_cuda=tf.test.is_built_with_cuda(),
            version=tf.__version__,
            python=sys.version_info[0],
            needs_compat=tf1_names.are_needed(job["names"]),
            jpeg=_jpeg_digest() if job["jpeg"] else None,
        )
        os._exit(0)
    enter(job, journal)
    if job["through_compat"]:
        tf1_names.install()
    _pin_chance()
    feeder_seeds.install()
    if job["device"]:
        gpus.use_full_precision()
    watch = Watch(job, journal)
    watch.install()
    if job["entry"]:
        Visit(job, watch).run()
    try:
        compile_file = _port(job, watch) if watch.handover else None
        if not job["call"]:
            run_script(compile_file)
        elif watch.handover:
            watch.handover.returned(load_call(job["module"], job["call"])())
        else:
            call_function(job["module"], job["call"], watch)
    except SystemExit as stop:
        if stop.code:
            watch.finish("crashed", {"type": "SystemExit", "message": "%s" % (stop.code,)})
    except BaseException as error:
        traceback.print_exc()
        watch.finish("crashed", dict(describe(error), frames=own(traceback.extract_tb(sys.exc_info()[2]))))
    watch.finish("ended")


def _port(job, watch):
    # type: (dict[str, Any], Watch) -> Callable[[str], Any]
    """Returns what compiles a script so that it reaches its datasets, though its model is not converted."""
    plan = dict.fromkeys(("forgiven", "skipped", "leads", "lists"), ())  # type: dict[str, Any]
    compiler = Compiler(None)
    porting = Porting(
        dict(plan, fixed={}, stop=None, mirror=job["mirror"]),
        compiler.statements,
        Values({}, []),
        lambda: None,
    )
    porting.install()
    porting.lend_names()
    watch.lacks = porting.lacks

    def compile_file(path):
        # type: (str) -> Any
        return compiler.compile(path, path)

    importing.install(compile_file)
    return compile_file


def _jpeg_digest():
    # type: () -> str
    """Equal for two versions that treat JPEG alike."""
    noise = np.random.RandomState(0).randint(0, 256, [48, 48, 3]).astype(np.uint8)
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
        pixels = session.run(tf.image.decode_jpeg(tf.image.encode_jpeg(noise)))
    return hashlib.sha256(pixels.tobytes()).hexdigest()


def _pin_chance():
    # type: () -> None
    """Gives both sides the same random numbers and temporary names."""
    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]
    random.seed(0)
    np.random.seed(0)
