"""Takes, on the new side, each dataset where the program returns it or begins to read it."""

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
from .returned_batches import running_functions

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator


class TakenDataset(object):
    """One of the program's datasets, with its next element in a graph, where it can be sampled."""

    def __init__(self, dataset, taken_within, created, frames):
        # type: (Any, list[str], int, list[tuple[str, int]]) -> None
        self.dataset = dataset
        self.graph, self.batch = dataset_graph.next_batch(dataset)
        self.is_eager = hasattr(dataset._variant_tensor, "numpy")
        # The functions that were running when the program took it. Those that had ended built it.
        self.taken_within = taken_within
        self.created = created
        self.frames = frames


class DatasetInterceptor(object):
    """Has each of the program's datasets sampled, and gives the program blank batches in its place."""

    def __init__(self, sample, batched):
        # type: (Callable[[TakenDataset], None], list[bool]) -> None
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
        """Wrap the making of datasets, of their iterators and of loops over them."""
        wrap(dataset_ops.DatasetV2, "__init__", self._create)
        wrap(dataset_ops.DatasetV2, "__iter__", self._iterate)
        wrap(dataset_ops.DatasetV1, "_make_one_shot_iterator", self._make_iterator)
        wrap(dataset_ops.DatasetV1, "_make_initializable_iterator", self._make_iterator)

    @property
    def _is_the_programs(self):
        # type: () -> bool
        """Whether the current call comes from the program, not from a sample or a traced function."""
        return threading.current_thread() is self._main and not self._is_busy and not ops.inside_function()

    @contextlib.contextmanager
    def _busy(self):
        # type: () -> Iterator[None]
        """Mark the calls within as the probe's own."""
        self._is_busy = True
        try:
            yield
        finally:
            self._is_busy = False

    def _create(self, original, dataset, *arguments, **options):
        # type: (Any, Any, Any, Any) -> None
        """Make a dataset, and record where, and which objects' methods are running."""
        original(dataset, *arguments, **options)
        if self._is_the_programs:
            self._count += 1
            self._origins[dataset] = self._count, own(stack())
            owners = [frame.f_locals.get("self") for _, frame in running_functions(sys._getframe())]
            self._owners.update((id(owner), owner) for owner in owners if self.is_wanted())

    def _iterate(self, original, dataset):
        # type: (Any, Any) -> Any
        """Sample a dataset that the program loops over, and give the loop one blank batch."""
        if not self._is_the_programs or not tf.executing_eagerly():
            return original(dataset)
        # A loop that looks at a few batches says nothing about where the input ends.
        is_peek = type(_unwrapped(dataset)).__name__.endswith("TakeDataset")
        self._read(_unwrapped(dataset)._input_dataset if is_peek else dataset)
        return original(_unwrapped(tf.data.Dataset.from_tensors(_blank(dataset))))

    def _make_iterator(self, original, dataset, *arguments, **options):
        # type: (Any, Any, Any, Any) -> Any
        """Sample a dataset of which the program makes an iterator, and return an idle one."""
        if not self._is_the_programs:
            return original(dataset, *arguments, **options)
        self._read(dataset)
        return _Idle(dataset)

    def _read(self, dataset):
        # type: (Any) -> None
        """Take a dataset that the program begins to read, with the functions that are running."""
        running = running_functions(sys._getframe())
        # A method that keeps the dataset on its object has handed it over, though it reads it too.
        while running and any(
            kept is _unwrapped(dataset) for kept in _datasets_in(running[-1][1].f_locals.get("self"))
        ):
            running.pop()
        self._take(_unwrapped(dataset), [name for name, _ in running])

    def take_result(self, result):
        # type: (Any) -> None
        """Take the datasets that the entry returned or left on an object, except those that others are built
        on.
        """
        found = _datasets_in(result) + [
            dataset for owner in self._owners.values() for dataset in _datasets_in(owner)
        ]
        inner = [source for dataset in found + self._taken for source in _inputs(dataset)]
        for dataset in found:
            if not any(dataset is source for source in inner):
                self._take(dataset, [])

    def _take(self, dataset, taken_within):
        # type: (Any, list[str]) -> None
        """Have a dataset sampled, unless it was before, or gives single examples in place of batches."""
        if not self.is_wanted() or any(dataset is taken for taken in self._taken):
            return
        # Beside its batches, a program may keep single examples fetchable.
        kinds = " ".join(type(step).__name__ for step in [dataset] + _inputs(dataset))
        if any(self._batched[len(self._taken) :][:1]) and not re.search("Batch|Window", kinds):
            return
        self._taken.append(dataset)
        with self._busy():
            self._sample(TakenDataset(dataset, taken_within, *self._origins[dataset]))


class _Idle(object):
    """A stub for an iterator, so that the program goes on to its other pipelines with no data."""

    def __init__(self, dataset):
        # type: (Any) -> None
        self._dataset = dataset
        self.initializer = tf.no_op()

    def get_next(self, name=None):
        # type: (str | None) -> Any
        return _blank(self._dataset)


def _blank(dataset):
    # type: (Any) -> Any
    """Return an element of zeros with the dataset's structure."""

    def blank(spec):
        # type: (Any) -> Any
        shape = [1 if size is None else size for size in spec.shape.as_list()] if spec.shape.ndims else []
        if isinstance(spec, tf.SparseTensorSpec):
            return tf.SparseTensor(np.zeros([0, len(shape)], np.int64), tf.zeros([0], spec.dtype), shape)
        return tf.zeros(shape, spec.dtype)

    return tf.nest.map_structure(blank, dataset.element_spec)


def _unwrapped(dataset):
    # type: (Any) -> Any
    """Return the dataset inside TensorFlow 1's adapters."""
    while isinstance(dataset, dataset_ops.DatasetV1Adapter):
        dataset = dataset._dataset
    return dataset


def _datasets_in(value):
    # type: (Any) -> list[Any]
    """Return the datasets in a result, or among its attributes."""
    parts = list(value.values()) if isinstance(value, dict) else value
    parts = list(parts) if isinstance(parts, (list, tuple)) else [value]
    if not isinstance(value, (dataset_ops.DatasetV2, type(sys))):
        parts += list(getattr(value, "__dict__", {}).values())
    return [_unwrapped(part) for part in parts if isinstance(part, dataset_ops.DatasetV2)]


def _inputs(dataset):
    # type: (Any) -> list[Any]
    """Return all the datasets that a dataset is built on."""
    direct = [_unwrapped(source) for source in dataset._inputs()]
    return direct + [earlier for direct_input in direct for earlier in _inputs(direct_input)]
