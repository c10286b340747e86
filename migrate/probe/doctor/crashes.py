"""Faults that end the script with a Python exception while it builds its pipeline."""

from __future__ import absolute_import

import re

import tensorflow.compat.v1 as tf

from ..places import own
from . import missing
from .faults import Fault
from .words import cause

MYPY = False
if MYPY:
    from typing import Any

    from .ledger import Ledger

EAGER = re.compile(
    r"(Queues|Readers|QueueRunners?) (are|is) not (supported|compatible).*eager", re.IGNORECASE
)
EMPTY_LIST = re.compile(r"requires a non-null input tensor|No data files found|No files matched")
# An empty Python list becomes a tensor of floats, which the next op rejects.
FLOATS_FOR_NAMES = re.compile(r"float32.*string|string.*float32")


def diagnose(error, calls, ledger):
    # type: (BaseException, list[Any], Ledger) -> Fault | None
    """`calls` is the traceback."""
    frames, said = own(calls), cause(error)
    if EAGER.search(said):
        message = "a queue pipeline is built while eager execution is on, and queues need a graph"
        advice = "call `tf.compat.v1.disable_eager_execution()` first, or read the data with tf.data"
        return Fault("eager-mode", frames, message, advice)
    if EMPTY_LIST.search(said):
        return missing.empty_list(frames, ledger)
    if ledger.empty_patterns:
        pattern, expanded_at = ledger.empty_patterns[-1]
        if isinstance(error, tf.errors.NotFoundError) and expanded_at == frames:
            return missing.empty_pattern(pattern, frames)
        if FLOATS_FOR_NAMES.search(said) and re.search(r"ReadFile|filenames|ReaderRead", said):
            return missing.empty_list(frames, ledger)
    if "All shapes must be fully defined" in said:
        advice = "give each tensor a fixed shape, by resizing or `set_shape`, or pass `dynamic_pad=True`"
        return Fault("shape-mismatch", frames, "a batch needs examples of one known shape: " + said, advice)
    return None
