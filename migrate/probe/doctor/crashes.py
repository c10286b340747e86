"""Faults that end the script with an exception from its input code, outside any run."""

from __future__ import absolute_import

import errno
import re
import traceback

import tensorflow.compat.v1 as tf

from ..user_frames import own
from . import eager, input_code, no_files
from .faults import Fault
from .messages import cause, described, text

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame
    from .observed import ObservedState

EAGER = re.compile(
    r"(Queues|Readers|QueueRunners?) (are|is) not (supported|compatible).*eager"
    r"|Input pipelines based on Queues are not supported",
    re.IGNORECASE,
)
EMPTY_LIST = re.compile(r"requires a non-null input tensor|No data files found|No files matched")
# An empty Python list becomes a tensor of floats, which the next op rejects.
FLOATS_FOR_NAMES = re.compile(r"float32.*string|string.*float32")
SHAPES = re.compile(
    r"Cannot reshape|Dimensions? .*(must be|not compatible)|Shapes? .*(must|(not |in)compatible)"
    r"|Cannot infer Tensor's rank|contains no shape|Cannot feed value of shape"
)
# What the error says, what that means, and what to do.
CAUSES = (
    (r"queue_handle|'queue_ref'",
     "a reader is given something that is no queue",
     "read a file by its name with `tf.read_file(name)`, or give the reader a `string_input_producer`"),
    (r"(FIFO|Shuffle)Queue",
     "a queue is used in place of its elements", "take an element with `dequeue()`, or with a reader"),
    (r"module.* has no attribute",
     "this TensorFlow lacks a name that the input code uses",
     "on TensorFlow 2 spell it with `tf.compat.v1`, or name the project's interpreter with --python"),
    (r"no attribute '(make_\w+_iterator|output_types|output_shapes)'",
     "a dataset of TensorFlow 2 is used like one of TensorFlow 1",
     "call the function of that name in `tf.compat.v1.data` on the dataset, or loop over it eagerly"),
    (r"abstract class Dataset", "`Dataset` itself cannot be called",
     "use `Dataset.from_tensor_slices` or a reader"),
    (r"Can't convert Python sequence with mixed types|list passed to 'values'|Failed to convert .*\[\[",
     "a list of columns is taken for one tensor", "give the dataset a tuple of the columns, not a list"),
    (r"[Cc]annot capture a stateful node|make_initializable_iterator\(\)` instead",
     "a one-shot iterator cannot use a table, a variable or a placeholder",
     "use `make_initializable_iterator`, and run its initializer"),
    (r"positional arguments? but|required positional argument|takes exactly \d+ argument",
     "a function of the input code gets other arguments than it takes",
     "correct the call; `map` passes one argument for each part of an element"),
    (r"Graph is finalized", "input ops are added after the graph was finalized",
     "build the whole pipeline before the managed session"),
    (r"No default session", "the runners are started with no session", "pass the session as `sess`"),
    (r"threads still running", "threads are still running after the coordinator has stopped",
     "run `queue.close(cancel_pending_enqueues=True)` before `join`, so that they stop waiting"),
    (r"closed Session|Session has been closed", "the input's threads outlive their session",
     "call `request_stop` and `join` before the session closes"),
    (input_code.AS_A_VALUE.pattern, "a tensor of the input is used as if it held its values",
     "fetch it with `sess.run` first, or work on it with TensorFlow's ops"),
)  # fmt: skip


def diagnose(error, trace, observed):
    # type: (BaseException, Any, ObservedState) -> Fault | None
    """Return the input fault behind the exception that ends the script, or None if there is none."""
    calls = traceback.extract_tb(trace)
    frames, said = own(calls), cause(error)
    if isinstance(error, tf.errors.OpError) and error in observed.run_errors:
        return None  # The monitor has seen it, and found no fault of the input.
    fault = _fault_by_message(error, said, frames, observed) or eager.within_a_graph(error, frames, observed)
    if (
        fault
        or isinstance(error, (ImportError, SyntaxError))
        or not input_code.has_raised(error, calls, trace)
    ):
        return fault
    # AutoGraph runs a copy of a mapped function, and keeps the real lines with the error.
    frames += own(reversed(getattr(getattr(error, "ag_error_metadata", None), "translated_stack", ())))
    if isinstance(error, tf.errors.OutOfRangeError) and observed.batches:
        return None
    path = _absent_path(error)
    if path:
        return no_files.missing_path(path, frames)
    if isinstance(error, (StopIteration, tf.errors.OutOfRangeError)) and not observed.batches:
        advice = "see that there is data for a whole batch, and that no filter drops it all"
        return Fault("too-few-examples", frames, "the input ends before its first batch", advice)
    fault = _input_error(error, frames)
    for pattern, expanded_at in observed.empty_patterns[-1:]:
        fault.note("the pattern '%s' matched no file here" % pattern, expanded_at)
    return fault


def _fault_by_message(error, said, frames, observed):
    # type: (BaseException, str, list[Frame], ObservedState) -> Fault | None
    """Return the fault that the error's text shows wherever it was raised, or None."""
    if EAGER.search(said):
        message = "a queue pipeline is built while eager execution is on, and queues need a graph"
        advice = "call `tf.compat.v1.disable_eager_execution()` first, or read the data with tf.data"
        return Fault("eager-mode", frames, message, advice)
    if EMPTY_LIST.search(said):
        return no_files.empty_list(frames, observed)
    if observed.empty_patterns:
        pattern, expanded_at = observed.empty_patterns[-1]
        if isinstance(error, tf.errors.NotFoundError) and expanded_at == frames:
            return no_files.empty_pattern(pattern, frames)
        if FLOATS_FOR_NAMES.search(said) and re.search(r"ReadFile|filenames|ReaderRead", said):
            return no_files.empty_list(frames, observed)
    if "All shapes must be fully defined" in said:
        advice = "give each tensor a fixed shape, by resizing or `set_shape`, or pass `dynamic_pad=True`"
        return Fault("shape-mismatch", frames, "a batch needs examples of one known shape: " + said, advice)
    return None


def _input_error(error, frames):
    # type: (BaseException, list[Frame]) -> Fault
    """Return the fault for an exception of the input code, with advice if its text is a known one."""
    said = described(error)
    if hasattr(error, "ag_error_metadata"):
        said = error.ag_error_metadata.cause_message.splitlines()[0]
    if SHAPES.search(said):
        advice = "give the example the shape that this call needs"
        return Fault("shape-mismatch", frames, "the shapes in the input code do not fit: " + said, advice)
    for words, meaning, advice in CAUSES:
        if re.search(words, said):
            return Fault("input-error", frames, "%s (%s)" % (meaning, said), advice)
    advice = "mend what this error names; it is what stops the input"
    return Fault("input-error", frames, "the input code fails with " + said, advice)


def _absent_path(error):
    # type: (BaseException) -> str
    """Return the path that a "not found" error names, or ""."""
    if isinstance(error, EnvironmentError) and error.errno == errno.ENOENT and error.filename:
        return text(error.filename)
    named = re.match(r"(?:Could not find directory )(.+)|(.+?); No such file|(.+) not found$", cause(error))
    return (
        "".join(named.groups("")) if named and isinstance(error, (tf.errors.NotFoundError, IOError)) else ""
    )
