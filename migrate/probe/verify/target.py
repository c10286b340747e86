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
from ..protocol import EntryPlan, EventKind, Job, Task
from ..script import call_function, enter, load_call, run_script
from ..user_frames import own
from . import feeder_seeds, gpus
from .eager.missing_apis import PortingPolicy
from .entry import importing
from .entry.entry_run import EntryRun
from .entry.instrument import GuardingCompiler
from .entry.stubs import MadeUpValues
from .watch import Watch

MYPY = False
if MYPY:
    from typing import Any, Callable


def run(fields):
    # type: (dict[str, Any]) -> None
    """Do the job with these fields, and end the process."""
    job = Job.from_dict(fields)
    journal = Journal(job.folder)
    if job.hides_gpus:
        gpus.hide()
    if job.task == Task.SURVEY:
        _survey(job, journal)
    elif job.task == Task.WATCH:
        enter(fields, journal)
        _watch(job, journal)
    os._exit(0)


def _survey(job, journal):
    # type: (Job, Journal) -> None
    """Report this interpreter's versions and devices."""
    journal.tell(
        EventKind.RUNTIME,
        kinds=gpus.visible_kinds(),
        has_cuda=tf.test.is_built_with_cuda(),
        version=tf.__version__,
        python=sys.version_info[0],
        needs_compat=tf1_names.are_needed(job.tensorflow_names),
        jpeg=_jpeg_digest() if job.tries_jpeg else None,
    )


def _watch(job, journal):
    # type: (Job, Journal) -> None
    """Run the target or the entry while its pipelines are sampled. The process ends here."""
    if job.through_compat:
        tf1_names.install()
    _seed_python()
    feeder_seeds.install()
    if job.device:
        gpus.use_full_precision()
    watch = Watch(job, journal)
    watch.install()
    if job.entry:
        EntryRun(job.entry, job.mirror, watch).run()
    try:
        compile_file = _skip_unported_code(job, watch) if watch.datasets else None
        if not job.module or not job.call:
            run_script(compile_file)
        elif watch.datasets:
            watch.datasets.take_result(load_call(job.module, job.call)())
        else:
            call_function(job.module, job.call, watch)
    except SystemExit as stop:
        if stop.code:
            watch.finish("crashed", {"type": "SystemExit", "message": "%s" % (stop.code,)})
    except BaseException as error:
        traceback.print_exc()
        watch.finish("crashed", dict(describe(error), frames=own(traceback.extract_tb(sys.exc_info()[2]))))
    watch.finish("ended")


def _skip_unported_code(job, watch):
    # type: (Job, Watch) -> Callable[[str], Any]
    """Let a script reach its datasets, though its model is not converted.

    Return the function to compile it with.
    """
    compiler = GuardingCompiler(None)
    plan, values = EntryPlan(may_fail=[]), MadeUpValues({}, [])
    policy = PortingPolicy(plan, job.mirror, compiler.statements, values, lambda: None)
    policy.install()
    policy.supply_moved_names()
    watch.porting_gaps = policy.gaps

    def compile_file(path):
        # type: (str) -> Any
        return compiler.compile(path, path)

    importing.install(compile_file)
    return compile_file


def _jpeg_digest():
    # type: () -> str
    """Return a digest of one image after encoding and decoding.

    It is equal for versions that treat JPEG alike.
    """
    noise = np.random.RandomState(0).randint(0, 256, [48, 48, 3]).astype(np.uint8)
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
        pixels = session.run(tf.image.decode_jpeg(tf.image.encode_jpeg(noise)))
    return hashlib.sha256(pixels.tobytes()).hexdigest()


def _seed_python():
    # type: () -> None
    """Give both sides the same random numbers and temporary names."""
    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]
    random.seed(0)
    np.random.seed(0)
