"""`shape-mismatch`: an example has another size than the pipeline gives it."""

from __future__ import absolute_import

import re

import numpy as np

from ..graph import live_graph
from . import bad_record
from .faults import Fault, made_at
from .messages import cause
from .upstream import kind

MYPY = False
if MYPY:
    from typing import Any

    from .upstream import Upstream

COMPLAINTS = re.compile(
    r"Input to reshape|Shape mismatch|[Ii]ncompatible shapes|not compatible with expected shape"
    r"|different shapes|not a multiple of|same size|Need value.shape >= size|Expected (size|begin)\["
    r"|Cannot add tensor to the batch|must be >= target|Shapes of all inputs must match"
    r"|Dimensions? .*(match|equal)|Attempted to pad to a smaller"
)
TYPES_OF_SIZE = {1: "uint8", 2: "int16 or float16", 4: "float32 or int32", 8: "float64 or int64"}
HELP = "use the shape that the data has, or resize, crop or pad each example to a common one"


def mismatch(op, error, upstream):
    # type: (Any, BaseException, Upstream) -> Fault
    """Return the fault for an example of the wrong size, with its record if a search finds one."""
    complaint = cause(error)
    sizes = re.search(
        r"tensor with (\d+) values, but the requested shape (has|requires a multiple of) (\d+)", complaint
    )
    if sizes and kind(op) == "Reshape":
        return _reshape(op, error, int(sizes.group(1)), int(sizes.group(3)), upstream)
    queued = re.search(r"tuple component (\d+)\. Expected (\[.*?\]), got (\[.*?\])", complaint)
    if queued and kind(op).startswith("QueueEnqueue"):
        tensor = op.inputs[1 + int(queued.group(1))]
        expected, actual = (_dims(queued.group(at)) for at in (2, 3))
        found = bad_record.find_by_shape(tensor, actual, upstream)
        message = "%s has the shape %s (%d values), but the queue takes %s (%d values)" % (
            found or "an example", actual, np.prod(actual), expected, np.prod(expected),
        )  # fmt: skip
        fault = Fault("shape-mismatch", made_at(op), message, HELP + "; `set_shape` only declares a shape")
        _with_type_hint(fault, tensor.op, int(np.prod(actual)), int(np.prod(expected)))
        return fault.note("this gives the tensor", made_at(tensor.op))
    found = bad_record.find_by_error(op, error, upstream)
    message = "%s has the wrong size: %s" % (found or "an example", complaint)
    advice = "decode the bytes as the type that they were written from" if kind(op) == "DecodeRaw" else HELP
    return Fault("shape-mismatch", made_at(op), message, advice)


def _dims(shape):
    # type: (str) -> list[int]
    """Return the dimensions in the text of a shape, such as "[4,6,3]"."""
    return [int(size) for size in re.findall(r"\d+", shape)]


def _reshape(op, error, actual, wanted, upstream):
    # type: (Any, BaseException, int, int, Upstream) -> Fault
    """Return the fault for a reshape that got `actual` values and needs `wanted`."""
    found = bad_record.find_by_error(op, error, upstream)
    shape = list(np.shape(found.operand)) if found else []
    target = upstream.value(op.inputs[1])
    has = "%d values" % actual + (" in the shape %s" % shape if len(shape) > 1 else "")
    takes = "takes %s%d" % ("a multiple of " if "multiple" in cause(error) else "", wanted)
    if target is not None:
        takes = "%s %s" % ([int(size) for size in target.ravel()], takes)
    message = "%s has %s, but the shape %s" % (found or "an example", has, takes)
    fault = Fault("shape-mismatch", made_at(op), message, HELP)
    return _with_type_hint(fault, op, actual, wanted)


def _with_type_hint(fault, op, actual, wanted):
    # type: (Fault, Any, int, int) -> Fault
    """Add a hint to the fault if `decode_raw` with another dtype would fit, and return the fault.

    Bytes that are decoded as the wrong type give 2, 4 or 8 times too many values, or too few.
    """
    raws = [
        earlier for earlier in live_graph.ancestors([op], live_graph.is_tap) if earlier.type == "DecodeRaw"
    ]
    if raws and wanted and actual != wanted:
        dtype = raws[-1].outputs[0].dtype
        width, rest = divmod(actual * dtype.size, wanted)
        if not rest and width in TYPES_OF_SIZE:
            ratio = max(width, dtype.size) // min(width, dtype.size)
            hint = ". That is a ratio of %d: `decode_raw` reads the dtype %s, and the bytes would fit %s"
            fault.message += hint % (ratio, dtype.name, TYPES_OF_SIZE[width])
            fault.help = "decode the bytes as the type that they were written from, or correct the shape"
        fault.note("the bytes are decoded here, as %s" % dtype.name, made_at(raws[-1]))
    return fault
