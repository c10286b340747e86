"""One form for each op on an image that is spelled otherwise where it runs on a whole batch."""

from dataclasses import replace

import numpy as np

from migrate.harness.graphs import folding
from migrate.harness.graphs.terms import Term, constant, derived

_BROADCASTING = ("Add", "Sub", "Mul", "RealDiv")


def normal(term: Term) -> Term:
    """Return the normal form of an op on one example. That is the term itself where it has no other."""
    if term.op in _BROADCASTING and (scalar := _spread_scalar(term.inputs[1], term.inputs[0].rank)):
        term = replace(term, inputs=(term.inputs[0], scalar))
    match term.op, term.inputs:
        case "Select", (Term(rank=0) as test, yes, no):
            return derived("Choice", test, no, test, yes, place=term.place, when=((False,), (True,)))
        case "Slice", (whole, Term(varies=True) as begin, Term(value=np.ndarray() as sizes)) if whole.shape:
            if (sizes < 0).any() or None in whole.shape:
                return term
            for axis, size in enumerate(sizes.tolist()):
                whole = _window(whole, begin, axis, size)
            return whole
        case "GatherV2", (whole, Term(op="Add", inputs=(start, steps)), Term(number=int(axis))):
            is_run = steps.value is not None and steps.rank == 1 and folding.is_count(steps)
            if is_run and whole.shape and _item_taken(start) == axis and not term.attr("batch_dims"):
                return _window(whole, start.inputs[0], axis, folding.length(steps).number or 0)
        case "Add", (Term(op="Mul", inputs=(Term(op="Sub", inputs=(image, mean)), factor)), added):
            if added is mean and _is_mean_of(mean, image) and factor.rank == 0:
                return replace(mean, inputs=(image, factor), place=term.place)
        case "Squeeze", (inner,) if term.attr("squeeze_dims") == "[0]":
            return _without_unit_axis(inner) or term
    return term


def _spread_scalar(term: Term, rank: int | None) -> Term | None:
    """Return the scalar if the term only gives it axes of one, which broadcasting to `rank` would add."""
    if term.op != "StridedSlice" or term.inputs[0].rank != 0 or rank is None:
        return None
    return term.inputs[0] if (term.attr("new_axis_mask") or 0).bit_count() <= rank else None


def _window(whole: Term, begin: Term, axis: int, size: int) -> Term:
    """Return `size` entries along one axis, from that axis's item of `begin` on."""
    shape = [*(whole.shape or ())]
    if shape[axis] == size:  # Any other start than 0 is an error.
        return whole
    shape[axis] = size
    return derived("Window", whole, begin, shape=tuple(shape), place=whole.place, axis=axis, size=size)


def _item_taken(term: Term) -> int | None:
    """Return the `n` if the term is `vector[n : n + 1]`."""
    if term.op != "StridedSlice" or term.inputs[0].rank != 1:
        return None
    begin, end, stride = (bound.number for bound in term.inputs[1:])
    masks = {name for name, value in term.attrs if name.endswith("_mask") and value}
    begin = 0 if "begin_mask" in masks else begin
    is_one = masks <= {"begin_mask"} and stride == 1 and begin is not None and end == begin + 1
    return begin if is_one else None


def _is_mean_of(mean: Term, image: Term) -> bool:
    """Whether the term is the image with no contrast at all."""
    if mean.op != "AdjustContrastv2" or mean.inputs[0] is not image:
        return False
    return mean.inputs[1].value is not None and not mean.inputs[1].value.any()


def _without_unit_axis(term: Term) -> Term | None:
    """Return what the term does to an image, if it slices and pads that as a batch of one."""
    if term.op == "ExpandDims":
        return term.inputs[0] if term.inputs[1].number == 0 else None
    bounds = [bound.value for bound in term.inputs[1:] if bound.value is not None]
    if term.op not in ("Slice", "Pad") or len(bounds) < len(term.inputs) - 1 or bounds[0][0].any():
        return None
    if term.op == "Slice" and bounds[1][0] not in (1, -1):
        return None
    image = _without_unit_axis(term.inputs[0])
    inputs = image and (image, *(constant(bound[1:]) for bound in bounds))
    return replace(term, inputs=inputs, shape=term.shape and term.shape[1:]) if inputs else None
