"""Tells whether an exception comes from the target's input code, or from its model."""

from __future__ import absolute_import

import re

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..user_frames import own
from . import input_lines
from .messages import cause, whole_message

MYPY = False
if MYPY:
    from typing import Any

INPUT_LIBRARY = re.compile(
    r"tensorflow\w*[/\\].*\b(training[/\\](input|queue_runner_impl|coordinator)\.py"
    r"|ops[/\\](gen_)?(io|parsing|dataset)_ops\.py|python[/\\]data[/\\])|slim[/\\](\w+[/\\])*data[/\\]"
)
INPUT_CLASSES = (
    "ReaderBase",
    "QueueBase",
    "DatasetV2",
    "Iterator",
    "IteratorV2",
    "OwnedIterator",
    "QueueRunner",
)
# A tensor is used as if it held its values.
AS_A_VALUE = re.compile(
    r"symbolic|[Ii]terating over|only iterable|feed cannot be a tf\.Tensor|as a Python `bool`|'\w*Tensor'"
    r"|array element with a sequence"
)


def has_raised(error, calls, trace):
    # type: (BaseException, list[Any], Any) -> bool
    """Whether the input code raised the error, judged by the traceback's files, lines and variables."""
    lines = []
    while trace:
        frame = trace.tb_frame
        for place in own([(frame.f_code.co_filename, trace.tb_lineno)]):
            lines.append(input_lines.FailingLine(place, dict(frame.f_globals, **frame.f_locals)))
        trace = trace.tb_next
    if any(INPUT_LIBRARY.search(call[0]) for call in calls):
        return True
    if any(line.feeds_the_input() for line in lines):
        return True
    if not lines:
        return False
    if lines[-1].names_an_input_call():
        return True
    values = [part for value in lines[-1].values() for part in _parts(value)]
    # A dataset that is only handed to a model, as in `fit(dataset)`, is not to blame for the model's errors.
    is_named = [value for value in values if _is_input_object(value) and _is_about(error, value, calls)]
    return bool(is_named) or any(_is_example(value, error) for value in values)


def _parts(value):
    # type: (Any) -> list[Any]
    """Return the first items of a list, tuple or dictionary, or else the value itself in a list."""
    if type(value) is dict:
        value = list(value.values())
    return list(value[:20]) if type(value) in (list, tuple) else [value]


def _is_input_object(value):
    # type: (Any) -> bool
    """Whether a value is a TensorFlow reader, queue, queue runner, dataset or iterator."""
    classes = [base for base in type(value).__mro__ if base.__module__.startswith("tensorflow")]
    return any(base.__name__ in INPUT_CLASSES for base in classes)


def _is_about(error, value, calls):
    # type: (BaseException, Any, list[Any]) -> bool
    """Whether the error may concern the value. An error from within Keras must name the value's type."""
    return type(value).__name__ in whole_message(error) or not any("keras" in call[0] for call in calls)


def _is_example(value, error):
    # type: (Any, BaseException) -> bool
    """Whether a value is an input tensor that is to blame for the error.

    A batch that goes into a model is the model's, unless it is taken for an array.
    """
    if not isinstance(value, tf.Tensor) or not hasattr(value, "op"):
        return False
    ops = live_graph.ancestors([value.op], live_graph.is_tap)
    taps = [op.type for op in ops if live_graph.is_tap(op)]
    if not taps or any("Var" in op.type for op in ops):
        return False
    is_single = all(re.match(r"(ReaderRead|QueueDequeue)(V2)?$", tap) for tap in taps)
    has_model = value.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
    return bool(AS_A_VALUE.search(cause(error)) or (is_single and not has_model))
