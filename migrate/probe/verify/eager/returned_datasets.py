"""On the new side: takes each dataset where the program returns it or begins to read it."""

from __future__ import absolute_import

import contextlib
import re
import sys
import threading
import weakref

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.framework import ops

from ...patching import wrap
from ...user_frames import own, stack
from . import dataset_graph
from .returned_batches import calls

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator


class Handed(object):
    """A dataset in a graph, where it can be sampled."""

    def __init__(self, dataset, reader, created, frames):
        # type: (Any, list[str], int, list[tuple[str, int]]) -> None
        self.dataset = dataset
        self.graph, self.batch = dataset_graph.next_batch(dataset)
        self.is_eager = hasattr(dataset._variant_tensor, "numpy")
        # The functions that were running when the program took it. Those that had ended built it.
        self.reader = reader
        self.created = created
        self.frames = frames


class Handover(object):
    def __init__(self, sample, batched):
        # type: (Callable[[Handed], None], list[bool]) -> None
        """`batched` says of each old pipeline whether it gives batches."""
        self._sample = sample
        self._batched = batched
        self._main = threading.current_thread()
        self._is_busy = False
        # For each dataset: its number in order of creation, and where that was.
        self._origins = weakref.WeakKeyDictionary()  # type: Any
        self._count = 0
        self._owners = {}  # type: dict[int, Any]
        self._taken = []  # type: list[Any]
        self.is_wanted = lambda: True  # type: Callable[[], bool]

    def install(self):
        # type: () -> None
        wrap(dataset_ops.DatasetV2, "__init__", self._create)
        wrap(dataset_ops.DatasetV2, "__iter__", self._iterate)
        wrap(dataset_ops.DatasetV1, "_make_one_shot_iterator", self._make_iterator)
        wrap(dataset_ops.DatasetV1, "_make_initializable_iterator", self._make_iterator)

    @property
    def _is_the_programs(self):
        # type: () -> bool
        return threading.current_thread() is self._main and not self._is_busy and not ops.inside_function()

    @contextlib.contextmanager
    def _busy(self):
        # type: () -> Iterator[None]
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False

    def _create(self, original, dataset, *arguments, **options):
        # type: (Any, Any, Any, Any) -> None
        original(dataset, *arguments, **options)
        if self._is_the_programs:
            self._count += 1
            self._origins[dataset] = self._count, own(stack())
            owners = [frame.f_locals.get("self") for _, frame in calls(sys._getframe())]
            self._owners.update((id(each), each) for each in owners if self.is_wanted())

    def _iterate(self, original, dataset):
        # type: (Any, Any) -> Any
        if not self._is_the_programs or not tf.executing_eagerly():
            return original(dataset)
        # A loop that looks at a few batches says nothing about where the input ends.
        is_peek = type(_plain(dataset)).__name__.endswith("TakeDataset")
        self._read(_plain(dataset)._input_dataset if is_peek else dataset)
        return original(_plain(tf.data.Dataset.from_tensors(_blank(dataset))))

    def _make_iterator(self, original, dataset, *arguments, **options):
        # type: (Any, Any, Any, Any) -> Any
        if not self._is_the_programs:
            return original(dataset, *arguments, **options)
        self._read(dataset)
        return _Idle(dataset)

    def _read(self, dataset):
        # type: (Any) -> None
        running = calls(sys._getframe())
        # A method that keeps the dataset on its object has handed it over, though it reads it too.
        while running and any(each is _plain(dataset) for each in _held(running[-1][1].f_locals.get("self"))):
            running.pop()
        self._take(_plain(dataset), [name for name, _ in running])

    def returned(self, result):
        # type: (Any) -> None
        """Takes what the entry returned, or left on an object, unless that only leads to another dataset."""
        found = _held(result) + [each for owner in self._owners.values() for each in _held(owner)]
        inner = [each for dataset in found + self._taken for each in _inputs(dataset)]
        for dataset in found:
            if not any(dataset is each for each in inner):
                self._take(dataset, [])

    def _take(self, dataset, reader):
        # type: (Any, list[str]) -> None
        if not self.is_wanted() or any(dataset is each for each in self._taken):
            return
        # Beside its batches, a program may keep single examples fetchable.
        kinds = " ".join(type(each).__name__ for each in [dataset] + _inputs(dataset))
        if any(self._batched[len(self._taken) :][:1]) and not re.search("Batch|Window", kinds):
            return
        self._taken.append(dataset)
        with self._busy():
            self._sample(Handed(dataset, reader, *self._origins[dataset]))


class _Idle(object):
    """Stands for an iterator, so that the program goes on to its other pipelines with no data."""

    def __init__(self, dataset):
        # type: (Any) -> None
        self._dataset = dataset
        self.initializer = tf.no_op()

    def get_next(self, name=None):
        # type: (str | None) -> Any
        return _blank(self._dataset)


def _blank(dataset):
    # type: (Any) -> Any
    def blank(spec):
        # type: (Any) -> Any
        shape = [1 if each is None else each for each in spec.shape.as_list()] if spec.shape.ndims else []
        if isinstance(spec, tf.SparseTensorSpec):
            return tf.SparseTensor(np.zeros([0, len(shape)], np.int64), tf.zeros([0], spec.dtype), shape)
        return tf.zeros(shape, spec.dtype)

    return tf.nest.map_structure(blank, dataset.element_spec)


def _plain(dataset):
    # type: (Any) -> Any
    while isinstance(dataset, dataset_ops.DatasetV1Adapter):
        dataset = dataset._dataset
    return dataset


def _held(value):
    # type: (Any) -> list[Any]
    """The datasets in a result, or among its attributes."""
    parts = list(value.values()) if isinstance(value, dict) else value
    parts = list(parts) if isinstance(parts, (list, tuple)) else [value]
    if not isinstance(value, (dataset_ops.DatasetV2, type(sys))):
        parts += list(getattr(value, "__dict__", {}).values())
    return [_plain(each) for each in parts if isinstance(each, dataset_ops.DatasetV2)]


def _inputs(dataset):
    # type: (Any) -> list[Any]
    direct = [_plain(each) for each in dataset._inputs()]
    return direct + [each for one in direct for each in _inputs(one)]
