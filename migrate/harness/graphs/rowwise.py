"""Takes an op on whole batches row by row, where no row's result depends on another row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from migrate.harness.graphs import folding, image_forms
from migrate.harness.graphs.exported import Node, Shape
from migrate.harness.graphs.terms import Term, constant

Attrs = dict[str, Any]
# The attributes and the inputs of the op on one row. None if it is not row by row.
Lowered = tuple[Attrs, list[Term]] | None

_ELEMENTWISE = frozenset(
    """Cast Neg Abs Sign Square Sqrt Rsqrt Exp Expm1 Log Log1p Floor Ceil Round Rint Sigmoid Tanh Sin Cos Relu
    Reciprocal LogicalNot IsNan IsFinite StringToNumber AsString StringToHashBucketFast ZerosLike OnesLike
    StopGradient Add Sub Mul RealDiv Div FloorDiv FloorMod Pow Maximum Minimum SquaredDifference Equal
    NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr""".split()  # noqa: SIM905
)


def as_batches(op: str, attrs: Attrs, inputs: Sequence[Term], node: Node) -> list[Term] | None:
    """Return the op's outputs as batches of its results on one row, or None if no rule allows that."""
    batches = [term for term in inputs if term.op == "Batch"]
    lower = _elementwise if op in _ELEMENTWISE else _LOWERINGS.get(op)
    if not batches or not lower or len({term.identity for term in batches}) > 1:
        return None
    if any(term.attrs or term.rank is None for term in batches):
        return None
    lowered = lower(attrs, list(inputs), node)
    if lowered is None or any(term.varies and term.op != "Batch" for term in lowered[1]):
        return None
    rows = [_row_of(term) if term.op == "Batch" else term for term in lowered[1]]
    row_attrs = {name: value for name, value in lowered[0].items() if value != 0}
    results = map(image_forms.normal, folding.results_of(node, op, row_attrs, rows))
    return [_batch_of(row, batches[0], node.shape(at)) for at, row in enumerate(results)]


def as_draws(draw: Term, batches: Iterable[Term]) -> Term | None:
    """Return a draw whose first size is that of one of the batches, as the batch of a draw for each row."""
    sizes = items(draw.inputs[0])
    numbers = [size.number for size in sizes[1:]]
    like = next((batch for batch in batches if sizes and _is_size_of(sizes[0], batch)), None)
    if not like or like.attrs or None in numbers or any(bound.varies for bound in draw.inputs[1:]):
        return None
    shape = constant(np.array(numbers, np.int32))
    return _batch_of(replace(draw, inputs=(shape, *draw.inputs[1:]), shape=tuple(numbers)), like, None)


def items(vector: Term) -> list[Term]:
    """Return the items of a constant or packed vector; none for any other."""
    if vector.value is not None and vector.value.ndim == 1:
        return [constant(item) for item in vector.value]
    return [*vector.inputs] if vector.op == "Pack" else []


def _is_size_of(size: Term, batch: Term) -> bool:
    """Whether the number is how many rows the batch has."""
    size = folding.without_casts(size)
    if size.op == "Length":
        return size.inputs[0].op == "Batch" and size.inputs[0].identity is batch.identity
    return size.number is not None and bool(batch.shape) and size.number == (batch.shape or ())[0]


def _batch_of(row: Term, like: Term, shape: Shape) -> Term:
    """Return the batch of a row's result, from the same stage as `like`. `shape` is that of the batch."""
    if row.shape is None and shape:
        row.shape = shape[1:]
    return replace(like, inputs=(row,), shape=None)


def _row_of(batch: Term) -> Term:
    """Return the term of one row of a batch, with the static shape that the batch gives it."""
    row = batch.inputs[0]
    if row.shape is None and batch.shape:
        row.shape = batch.shape[1:]
    return row


def _elementwise(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return an elementwise op on one row, unless broadcasting lets an operand reach the batch's axis."""
    ranks = {term.rank for term in inputs if term.op == "Batch"}
    others = [term.rank for term in inputs if term.op != "Batch"]
    if len(ranks) > 1 or not all(rank is not None and rank < (max(filter(None, ranks))) for rank in others):
        return None
    return attrs, inputs


def _on_first(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the op on one row, for an op that maps over the axes of its first input and appends its own."""
    is_only_first = all(term.op != "Batch" for term in inputs[1:])
    return (attrs, inputs) if is_only_first and attrs.get("axis", -1) == -1 else None


def _reshape(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the reshape of one row, if the op keeps the batch size as its first axis."""
    batch, shape = inputs
    rest = _after_batch_size(shape, batch) if batch.op == "Batch" else None
    return (attrs, [batch, rest]) if rest else None


def _after_batch_size(vector: Term, batch: Term) -> Term | None:
    """Return the rest of a vector that begins with the batch's size, if that rest is constant."""
    sizes = items(vector)
    rest = [size.number for size in sizes[1:]]
    is_led = bool(sizes) and _is_size_of(sizes[0], batch) and None not in rest
    return constant(np.array(rest, np.int32)) if is_led else None


def _slice(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the slice of one row, if the op takes all of the batch's axis."""
    batch, begin, size = inputs
    if batch.op != "Batch" or begin.value is None or begin.value[0] or not batch.shape:
        return None
    is_open = size.value is not None and size.value[0] == -1
    rest = constant(size.value[1:]) if is_open and size.value is not None else _after_batch_size(size, batch)
    if not rest or rest.value is None:
        return None
    are_whole = (begin.value[1:] == 0) & (rest.value == np.array(batch.shape[1:]))
    return attrs, [
        batch,
        constant(begin.value[1:]),
        constant(np.where(are_whole, -1, rest.value).astype(rest.value.dtype)),
    ]


def _pad(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the padding of one row, if the op adds no rows."""
    batch, widths = inputs
    if widths.value is None or widths.value[0].any():
        return None
    return attrs, [batch, constant(widths.value[1:])]


def _gather(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the gather from one row, if each row has indices of its own."""
    whole, indices, axis = inputs
    if attrs.get("batch_dims") != 1 or (whole.op, indices.op) != ("Batch", "Batch") or (axis.number or 0) < 1:
        return None
    return {**attrs, "batch_dims": 0}, [whole, indices, constant(np.int32((axis.number or 0) - 1))]


def _select(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the choice for one row, if each row has one test."""
    return (attrs, inputs) if all(term.op == "Batch" for term in inputs) and inputs[0].rank == 1 else None


def _on_each_image(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the op on one image, for an op that takes the last three axes as one."""
    return _on_first(attrs, inputs, node) if (inputs[0].rank or 0) > 3 else None


def _row_axis(axis: int | None, rank: int | None) -> int | None:
    """Return the axis of a row that an axis of the batch is. None for the batch's own."""
    if axis is None or rank is None or axis in (0, -rank):
        return None
    return axis - 1 if axis > 0 else axis


def _along_attribute(added: int) -> Callable[[Attrs, list[Term], Node], Lowered]:
    """Return the lowering for an op whose `axis` counts the axes of a result that has `added` more."""

    def lower(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
        if any(term.op != "Batch" for term in inputs):
            return None
        rank = (inputs[0].rank or 0) + added
        axis = _row_axis(attrs.get("axis", 0), rank)
        return None if axis is None else ({**attrs, "axis": axis % (rank - 1)}, inputs)

    return lower


def _along_last_input(added: int) -> Callable[[Attrs, list[Term], Node], Lowered]:
    """Return the lowering for an op whose last input is an axis, or a list of axes."""

    def lower(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
        *data, given = inputs
        if given.value is None or not given.value.size or any(term.op != "Batch" for term in data):
            return None
        axes = [_row_axis(axis, (data[0].rank or 0) + added) for axis in given.value.ravel().tolist()]
        if None in axes:
            return None
        return attrs, [*data, constant(np.array(axes, given.value.dtype).reshape(given.value.shape))]

    return lower


def _transpose(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the transpose of one row, if the op leaves the batch's axis first."""
    batch, order = inputs
    if order.value is None or order.value[0] != 0 or (order.value < 0).any():
        return None
    return attrs, [batch, constant(order.value[1:] - order.value.dtype.type(1))]


def _strided_slice(attrs: Attrs, inputs: list[Term], node: Node) -> Lowered:
    """Return the slice of one row, if the op takes all of the batch's axis."""
    batch, *bounds = inputs
    if not any(value for name, value in attrs.items() if name.endswith("_mask")):
        return _between_bounds(attrs, inputs)
    values = [bound.value for bound in bounds if bound.value is not None]
    index = folding.slice_of(node, values) if len(values) == len(bounds) else None
    if not index or len(index) < 2 or index[0] != slice(None, None, 1):
        return None
    shifted = {name: value >> 1 if name.endswith("_mask") else value for name, value in attrs.items()}
    return shifted, [batch, *(constant(value[1:]) for value in values)]


def _between_bounds(attrs: Attrs, inputs: list[Term]) -> Lowered:
    """Return the slice of one row, if the op spells out its bounds, which are 0 and the batch's size."""
    batch, begin, end, strides = inputs
    rest = _after_batch_size(end, batch) if batch.op == "Batch" else None
    if (
        not rest
        or begin.value is None
        or strides.value is None
        or (begin.value[0], strides.value[0]) != (0, 1)
    ):
        return None
    return attrs, [batch, constant(begin.value[1:]), rest, constant(strides.value[1:])]


_LOWERINGS: dict[str, Callable[[Attrs, list[Term], Node], Lowered]] = {
    **dict.fromkeys(("DecodeRaw", "DecodeCSV", "OneHot"), _on_first),
    **dict.fromkeys(("ConcatV2", "Sum", "Mean", "Max", "Min", "ArgMax", "ReverseV2"), _along_last_input(0)),
    "ExpandDims": _along_last_input(1),
    "Pack": _along_attribute(1),
    "Unpack": _along_attribute(0),
    "AdjustContrastv2": _on_each_image,
    "GatherV2": _gather,
    "Pad": _pad,
    "Reshape": _reshape,
    "Select": _select,
    "Slice": _slice,
    "Transpose": _transpose,
    "StridedSlice": _strided_slice,
}
