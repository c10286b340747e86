"""Works out what is exact: ops on whole numbers and on the layout of constants, lengths, and rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from migrate.harness.graphs.exported import Array, Node
from migrate.harness.graphs.terms import Term, constant, derived, outputs_of

# These are exact on whole numbers and truth values. Floats are left alone, since NumPy may round otherwise.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add, "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative,
    "Maximum": np.maximum, "Minimum": np.minimum, "FloorDiv": np.floor_divide, "FloorMod": np.mod,
    "Equal": np.equal, "NotEqual": np.not_equal, "Less": np.less, "LessEqual": np.less_equal,
    "Greater": np.greater, "GreaterEqual": np.greater_equal,
    "LogicalAnd": np.logical_and, "LogicalOr": np.logical_or, "LogicalNot": np.logical_not,
}  # fmt: skip
_MOST_ELEMENTS = 10_000_000
_WHOLE = ("int32", "int64")


def folded(node: Node, inputs: Sequence[Term]) -> list[Array] | None:
    """Return the node's outputs, if they follow exactly from constants or static shapes."""
    if node.op in ("Shape", "Size", "Rank"):
        return _measured(node, inputs[0])
    values = [term.value for term in inputs if term.value is not None]
    if not inputs or len(values) < len(inputs):
        return None
    try:
        with np.errstate(all="raise"):
            result = _computed(node, values)
    except (ValueError, IndexError, TypeError, FloatingPointError):  # TensorFlow would raise too.
        return None
    if result is None:
        return None
    results = result if isinstance(result, list) else [result]
    return [np.array(value, object) if isinstance(value, bytes) else np.asarray(value) for value in results]


def _measured(node: Node, term: Term) -> list[Array] | None:
    """Return the result of `Shape`, `Size` or `Rank`, if the static shape gives it."""
    if term.shape is None:
        return None
    if node.op == "Rank":
        return [np.array(len(term.shape), np.int32)]
    if None in term.shape:
        return None
    sizes = np.array(term.shape, node.attrs["out_type"])
    return [sizes if node.op == "Shape" else np.asarray(sizes.prod(), sizes.dtype)]


def _computed(node: Node, values: list[Array]) -> Any:
    """Return the result of an exact op on constants, by NumPy. None for any other op."""
    first, attrs = values[0], node.attrs
    are_whole = all(value.dtype.kind in "iub" for value in values)
    match node.op:
        case op if op in _ARITHMETIC and are_whole:
            return _ARITHMETIC[op](*values)
        case "Range" if are_whole and abs(int(values[1]) - int(first)) <= _MOST_ELEMENTS:
            return np.arange(int(first), int(values[1]), int(values[2]), dtype=first.dtype)
        case "Cast" if are_whole and attrs["DstT"] in _WHOLE:
            return first.astype(attrs["DstT"])
        case "Cast" if (first.dtype.name, attrs["DstT"]) == ("float32", "float64"):
            return first.astype(np.float64)
        case "Select" | "SelectV2" if not first.ndim and values[1].shape == values[2].shape:
            return values[1] if first else values[2]
        case "All" if not attrs["keep_dims"]:
            return first.all(tuple(values[1].ravel()))
        case "Fill" if are_whole and first.prod() <= _MOST_ELEMENTS:
            return np.full(first, values[1])
        case "Reshape":
            return first.reshape(values[1])
        case "ExpandDims":
            return np.expand_dims(first, int(values[1].item()))
        case "Pack":
            return np.stack(values, attrs["axis"])
        case "Unpack":
            return [np.take(first, at, attrs["axis"]) for at in range(attrs["num"])]
        case "ConcatV2":
            return np.concatenate(values[:-1], int(values[-1]))
        case "StridedSlice" if (index := slice_of(node, values[1:])) is not None:
            return first[index]
    return None


def slice_of(node: Node, bounds: Sequence[Array]) -> tuple[Any, ...] | None:
    """Return the Python index that a StridedSlice with these begins, ends and strides stands for."""
    index: list[Any] = []
    for axis, (begin, end, stride) in enumerate(zip(*(bound.tolist() for bound in bounds), strict=True)):
        masks = {
            name.removesuffix("_mask")
            for name, mask in node.attrs.items()
            if "_mask" in name and mask >> axis & 1
        }
        if "ellipsis" in masks:
            index.append(...)
        elif "new_axis" in masks:
            index.append(None)
        elif "shrink_axis" in masks:
            index.append(begin)
        else:
            index.append(slice(None if "begin" in masks else begin, None if "end" in masks else end, stride))
    return tuple(index)


def length(term: Term) -> Term:
    """Return the size of the term's first axis, as a constant or as a `Length`."""
    if term.shape and term.shape[0] is not None:
        return constant(np.int64(term.shape[0]), term.place)
    if is_count(term):
        return without_casts(term.inputs[1])
    return derived("Length", term, shape=(), place=term.place)


def is_count(term: Term) -> bool:
    """Whether the term is 0, 1, 2 and so on."""
    if term.value is not None:
        return term.value.dtype.kind == "i" and np.array_equal(term.value, np.arange(term.value.size))
    return term.op == "Range" and (term.inputs[0].number, term.inputs[2].number) == (0, 1)


def without_casts(size: Term) -> Term:
    """Return a size without the casts between whole numbers around it."""
    while size.op == "Cast" and size.attr("SrcT") in _WHOLE and size.attr("DstT") in _WHOLE:
        size = size.inputs[0]
    if size.op == "Size" and size.inputs[0].rank == 1:
        return length(size.inputs[0])
    return size if size.number is None else constant(np.int64(size.number), size.place)


def upper_bound(size: Term) -> int | None:
    """Return a number that a size cannot exceed, or None if none is known."""
    size = without_casts(size)
    if size.op == "Minimum":
        return min((bound for term in size.inputs if (bound := upper_bound(term)) is not None), default=None)
    if size.op == "Length" and (stop := _head_length(size.inputs[0])):
        return stop.number if stop.number is not None and stop.number >= 0 else None
    return size.number


def is_at_least(size: Term, other: Term) -> bool:
    """Whether one size that is no constant is surely no smaller than another."""
    size, other = without_casts(size), without_casts(other)
    if size.op == "Maximum":
        return any(is_at_least(term, other) for term in size.inputs)
    return _is_same_size(size, other)


def _is_same_size(one: Term, other: Term) -> bool:
    """Whether two sizes are the same term, or equal copies, as a one-shot iterator may hold."""
    if one is other:
        return True
    if one.varies or other.varies or one.identity or (one.op, one.attrs) != (other.op, other.attrs):
        return False
    if one.value is not None and other.value is not None:
        return np.array_equal(one.value, other.value)
    return len(one.inputs) == len(other.inputs) and all(map(_is_same_size, one.inputs, other.inputs))


def _head_length(term: Term) -> Term | None:
    """Return the `n` of a term that is `x[:n]`."""
    if term.op != "StridedSlice" or term.inputs[3].number != 1:
        return None
    masks = {name: mask for name, mask in term.attrs if name.endswith("_mask")}
    if masks not in ({"begin_mask": 1}, {}) or (not masks and term.inputs[1].number != 0):
        return None
    stop = term.inputs[2]
    return stop.inputs[0] if stop.op == "Pack" else stop if stop.number is not None else None


def row_at(column: Term, index: Term) -> Term:
    """Return the row of a column at the index of a source."""
    count = index.inputs[0]
    if (stop := _head_length(column)) and _is_same_size(without_casts(stop), count):
        column = column.inputs[0]
    if column.value is not None and count.number is not None and len(column.value) > count.number:
        column = constant(column.value[: count.number], column.place)
    if is_count(column):
        dtype = column.attr("Tidx") or "int32" if column.value is None else str(column.value.dtype)
        return derived("Number", index, shape=(), place=index.place, dtype=dtype)
    return derived("Item", column, index, shape=column.shape and column.shape[1:], place=index.place)


def only_row(column: Term) -> Term:
    """Return the row of a column that has just one."""
    if column.value is not None:
        return constant(column.value[0], column.place)
    is_wrapped = column.op in ("Pack", "Reshape", "ExpandDims") and column.rank == 1
    if is_wrapped and column.inputs[0].shape == ():
        return column.inputs[0]
    return replace(derived("OnlyRow", column, place=column.place), shape=column.shape and column.shape[1:])


def results_of(node: Node, op: str, attrs: dict[str, Any], inputs: Sequence[Term]) -> list[Term]:
    """Return the output terms of an op without state. A cast of a row's number to an integer is a number."""
    if op == "Cast" and inputs[0].op == "Number" and attrs["DstT"] in _WHOLE:
        return [replace(inputs[0], attrs=(("dtype", attrs["DstT"]),))]
    return outputs_of(derived(op, *inputs, place=node.place, **attrs), node.outputs)
