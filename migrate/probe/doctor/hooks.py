"""Notes in the ledger what the target builds and starts. No hook changes what the target does."""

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

    from .observed import Ledger


def install(ledger):
    # type: (Ledger) -> None
    _note_runners(ledger)
    _note_datasets(ledger)
    _note_patterns(ledger)
    _note_thread_deaths(ledger)


def _note_runners(ledger):
    # type: (Ledger) -> None
    def create(original, runner, *arguments, **options):
        # type: (Any, Any, Any, Any) -> None
        original(runner, *arguments, **options)
        ledger.queue_runners.append(runner)

    def get_collection(original, graph, *arguments, **options):
        # type: (Any, Any, Any, Any) -> Any
        # `start_queue_runners` has too many aliases to wrap, but each of them asks the graph for its runners.
        for depth in (2, 3):
            caller = sys._getframe(depth)
            if caller.f_code.co_name == "start_queue_runners" and caller.f_locals.get("sess") is not None:
                ledger.history(caller.f_locals["sess"]).starts.append((own(stack()), graph.version))
                break
        return original(graph, *arguments, **options)

    wrap(tf.train.QueueRunner, "__init__", create)
    wrap(tf.Graph, "get_collection", get_collection)


def _note_datasets(ledger):
    # type: (Ledger) -> None
    def create(original, dataset, variant_tensor):
        # type: (Any, Any, Any) -> None
        original(dataset, variant_tensor)
        frames = ledger.dataset_places[id(dataset)] = own(stack())
        if frames:
            ledger.dataset_lines[frames[-1]] = frames
        if hasattr(variant_tensor, "op"):
            ledger.datasets.setdefault(variant_tensor.op, dataset)

    def one_shot(original, dataset):
        # type: (Any, Any) -> Any
        iterator = original(dataset)
        if not tf.executing_eagerly():
            ledger.one_shots[iterator._iterator_resource.op] = dataset._variant_tensor.op
        return iterator

    wrap(dataset_ops.DatasetV2, "__init__", create)
    wrap(dataset_ops.DatasetV1, "_make_one_shot_iterator", one_shot)


def _note_patterns(ledger):
    # type: (Ledger) -> None
    def expand(original, pathname, *arguments, **options):
        # type: (Any, Any, Any, Any) -> Any
        found = None
        try:
            found = original(pathname, *arguments, **options)
            return found
        finally:
            if not found:
                ledger.empty_patterns.append((text(pathname), own(stack())))

    wrap(FILE_IO, "GetMatchingFiles", expand)
    wrap(glob, "glob", expand)


def _note_thread_deaths(ledger):
    # type: (Ledger) -> None
    def run(original):
        # type: (Any) -> None
        try:
            original()
        except Exception as error:
            ledger.thread_deaths.append((error, own(traceback.extract_tb(sys.exc_info()[2]))))
            raise

    def start(original, thread):
        # type: (Any, Any) -> None
        wrap(thread, "run", run)
        ledger.thread_starts[thread] = own(stack())
        original(thread)

    wrap(threading.Thread, "start", start)
