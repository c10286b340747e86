"""Records in `ObservedState` what the target builds and starts. No hook changes what the target does."""

from __future__ import absolute_import

import glob
import sys
import threading
import traceback

import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops import dataset_ops

from ..patching import FILE_IO, wrap
from ..user_frames import own, stack
from .messages import text

MYPY = False
if MYPY:
    from typing import Any, Callable

    from .observed import ObservedState


def install(observed):
    # type: (ObservedState) -> None
    """Patch TensorFlow and the standard library to record runners, datasets, empty patterns and threads."""
    _note_runners(observed)
    _note_datasets(observed)
    _note_patterns(observed)
    _note_thread_deaths(observed)


def _note_runners(observed):
    # type: (ObservedState) -> None
    """Record each queue runner that is created, and each call of `start_queue_runners`."""

    def create(original, runner, *arguments, **options):
        # type: (Any, Any, Any, Any) -> None
        original(runner, *arguments, **options)
        observed.queue_runners.append(runner)

    def get_collection(original, graph, *arguments, **options):
        # type: (Any, Any, Any, Any) -> Any
        # `start_queue_runners` has too many aliases to wrap, but each of them asks the graph for its runners.
        for depth in (2, 3):
            caller = sys._getframe(depth)
            if caller.f_code.co_name == "start_queue_runners" and caller.f_locals.get("sess") is not None:
                observed.history(caller.f_locals["sess"]).starts.append((own(stack()), graph.version))
                break
        return original(graph, *arguments, **options)

    wrap(tf.train.QueueRunner, "__init__", create)
    wrap(tf.Graph, "get_collection", get_collection)


def _note_datasets(observed):
    # type: (ObservedState) -> None
    """Record where each dataset is created, its op, and the dataset behind each one-shot iterator."""

    def create(original, dataset, variant_tensor):
        # type: (Any, Any, Any) -> None
        original(dataset, variant_tensor)
        frames = observed.dataset_places[id(dataset)] = own(stack())
        if frames:
            observed.dataset_lines[frames[-1]] = frames
        if hasattr(variant_tensor, "op"):
            observed.datasets.setdefault(variant_tensor.op, dataset)

    def one_shot(original, dataset):
        # type: (Any, Any) -> Any
        iterator = original(dataset)
        if not tf.executing_eagerly():
            observed.one_shots[iterator._iterator_resource.op] = dataset._variant_tensor.op
        return iterator

    wrap(dataset_ops.DatasetV2, "__init__", create)
    wrap(dataset_ops.DatasetV1, "_make_one_shot_iterator", one_shot)


def _note_patterns(observed):
    # type: (ObservedState) -> None
    """Record each file pattern that Python code expands to nothing."""

    def expand(original, pathname, *arguments, **options):
        # type: (Any, Any, Any, Any) -> Any
        found = None
        try:
            found = original(pathname, *arguments, **options)
            return found
        finally:
            if not found:
                observed.empty_patterns.append((text(pathname), own(stack())))

    wrap(FILE_IO, "GetMatchingFiles", expand)
    wrap(glob, "glob", expand)


def _note_thread_deaths(observed):
    # type: (ObservedState) -> None
    """Record where each thread is started, and any exception that ends it."""

    def run(original):
        # type: (Any) -> None
        try:
            original()
        except Exception as error:
            observed.thread_deaths.append((error, own(traceback.extract_tb(sys.exc_info()[2]))))
            raise

    def start(original, thread):
        # type: (Any, Any) -> None
        wrap(thread, "run", run)
        observed.thread_starts[thread] = own(stack())
        original(thread)

    wrap(threading.Thread, "start", start)
