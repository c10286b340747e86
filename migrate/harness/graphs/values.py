"""Reduces ordinary ops, and those with state, to terms."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from migrate.harness.graphs import folding, image_forms, rowwise
from migrate.harness.graphs.evaluation import Scope, Setting
from migrate.harness.graphs.exported import Node, array_of
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.sparse import sparse_op
from migrate.harness.graphs.terms import TESTS_AROUND, NoRule, Term, constant, derived, opaque, outputs_of

DRAWS = (
    "RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "RandomShuffle",
    "ParameterizedTruncatedNormal", "Multinomial", "RandomGamma", "RandomPoisson", "RandomCrop",
    "SampleDistortedBoundingBox",
)  # fmt: skip
# These draw each entry of a shape by itself.
_BY_SHAPE = DRAWS[:4]
PYTHON_CALLS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_ALIASES = ("Identity", "RefIdentity", "EnsureShape")
# Marked as stateful, though their results follow from their inputs.
_STEADY = ("ReadFile", "MatchingFiles", "LookupTableFind", "LookupTableSize", "CheckNumerics")
_OUTPUTS = ("Print", "WriteFile")
# These attributes name or describe, and do not change a result.
_IGNORED_ATTRS = ("token", "container", "shared_name", "Tin", "seed", "seed2", "is_async")
# The second operand with which each op gives its first.
_NEUTRAL = {"Add": 0, "AddV2": 0, "Sub": 0, "Mul": 1}
_SAME_OPS = {"AddV2": "Add"}


def attrs_of(node: Node) -> dict[str, Any]:
    """Return the attributes that decide the result. A default is left out, since versions add new ones."""
    left_out = {*node.defaulted, *_IGNORED_ATTRS}
    return {
        name: json.dumps(value) if isinstance(value, list | dict) else value
        for name, value in node.attrs.items()
        if name not in left_out
    }


def plain_op(scope: Scope, node: Node) -> list[Term]:
    """Return the output terms of any op that no other handler has taken."""
    if node.op == "Const":
        return [_constant(node)]
    inputs = scope.inputs(node)
    if node.op in _ALIASES or node.op == "IdentityN":
        scope.used.add(Rule.ALIAS)
        return inputs
    if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
        return scope.call(node.attrs["f"], inputs)
    if node.op in scope.graph.functions:
        return scope.call(node.op, inputs)
    if any(isinstance(value, str) and value in scope.graph.functions for value in node.attrs.values()):
        raise NoRule(node.op, node.place)
    if (values := folding.folded(node, inputs)) is not None:
        scope.used.add(Rule.CONSTANT)
        return [constant(value, node.place) for value in values]
    if simpler := _simplified(scope, node, inputs):
        return simpler
    if (node.is_stateful and node.kind not in _STEADY) or node.is_custom or node.op in PYTHON_CALLS:
        return _with_state(scope, node, inputs)
    return _results(scope, node, _SAME_OPS.get(node.op, node.op), attrs_of(node), inputs)


def _results(scope: Scope, node: Node, op: str, attrs: dict[str, Any], inputs: list[Term]) -> list[Term]:
    """Return the output terms of an op without state, taken row by row if that is being tried."""
    if scope.reduction.is_rowwise and (batches := rowwise.as_batches(op, attrs, inputs, node)):
        scope.used.add(Rule.ROWWISE)
        return batches
    results = folding.results_of(node, op, attrs, inputs)
    if scope.reduction.is_rowwise and (forms := [*map(image_forms.normal, results)]) != results:
        scope.used.add(Rule.IMAGES)
        return forms
    return results


def _constant(node: Node) -> Term:
    """Return the term of a `Const` node. Of a large one, only the digest is known."""
    tensor = node.attrs["value"]
    if (value := array_of(tensor)) is not None:
        return constant(value, node.place)
    described = {"digest": tensor["digest"], "dtype": tensor["dtype"], "sizes": tuple(tensor["shape"])}
    return derived("LargeConst", shape=tuple(tensor["shape"]), place=node.place, **described)


def _simplified(scope: Scope, node: Node, inputs: list[Term]) -> list[Term] | None:
    """Return the normal form of an op on values, or None to keep the op as it is.

    A case that only respells a length, a row or a sparse tensor needs no `Rule`. Any other adds its rule to
    `scope.used`.
    """
    match node.op, inputs:
        case op, [value, Term(shape=(), value=np.ndarray() as other)] if _NEUTRAL.get(op) == other.tolist():
            scope.used.add(Rule.NEUTRAL)
            return [value]
        case "ClipByValue", [value, Term(shape=()) as low, Term(shape=()) as high] if _are_ordered(low, high):
            scope.used.add(Rule.CLIP)
            attrs = attrs_of(node)
            [above] = _results(scope, node, "Maximum", attrs, [value, low])
            above.shape = value.shape
            return _results(scope, node, "Minimum", attrs, [above, high])
        case "Slice", [whole, begin, size] if open_ended := _open_ended(whole, begin, size):
            scope.used.add(Rule.WHOLE_AXIS)
            return _results(scope, node, "Slice", attrs_of(node), [whole, begin, open_ended])
        case "StridedSlice", [Term(rank=1, value=np.ndarray() as sizes), Term(op="Pack"), *_] if (
            len(set(sizes)) == 1
        ):
            # The batch size of a bucket, where all have the same.
            return (
                [constant(sizes[0], node.place)]
                if node.attrs["shrink_axis_mask"] == 1 and _is_of_bucket(inputs[1])
                else None
            )
        case "StridedSlice", [Term(op="Shape", inputs=(whole,)) as sizes, *bounds]:
            dtype = sizes.attr("out_type") or "int32"
            if not node.attrs["shrink_axis_mask"]:
                return _known_sizes(node, whole, dtype, bounds)
            return _one_size(node, whole, dtype, bounds[0].number)
        case "Unpack", [Term(op="Shape", inputs=(Term(shape=tuple(shape)) as whole,)) as sizes] if shape:
            dtype, rest = sizes.attr("out_type") or "int32", shape[1:]
            if None not in rest:
                return [_as_type(folding.length(whole), dtype), *(constant(np.array(n, dtype)) for n in rest)]
        case "Gather" | "GatherV2", [column, Term(op="Number", inputs=(index,)), *axis] if not column.varies:
            is_by_row = all(term.number == 0 for term in axis) and not node.attrs.get("batch_dims")
            return [folding.row_at(column, index)] if is_by_row else None
        case "Gather" | "GatherV2", [column, Term(number=0, shape=()), *axis] if (
            column.shape and column.shape[0] == 1
        ):
            return [folding.only_row(column)] if all(term.number == 0 for term in axis) else None
        case "Unpack", [Term(op="Pack", attrs=attrs) as whole] if not node.attrs[
            "axis"
        ] and "axis" not in dict(attrs):
            return list(whole.inputs)
    return sparse_op(scope, node, inputs)


def _are_ordered(low: Term, high: Term) -> bool:
    """Whether both bounds are constants, and the first is no larger."""
    return low.value is not None and high.value is not None and bool(low.value <= high.value)


def _open_ended(whole: Term, begin: Term, size: Term) -> Term | None:
    """Return a slice's sizes with -1 for each axis that it is seen to take whole; None if there is none."""
    starts, sizes = rowwise.items(begin), rowwise.items(size)
    if not whole.shape or not len(starts) == len(sizes) == len(whole.shape):
        return None
    are_whole = [
        start.number == 0 and length is not None and own.number == length
        for start, own, length in zip(starts, sizes, whole.shape, strict=True)
    ]
    if not any(are_whole):
        return None
    if size.value is not None:
        return constant(np.where(are_whole, -1, size.value).astype(size.value.dtype), size.place)
    rest = constant(np.array(-1, size.attr("T")), size.place)
    return replace(
        size, inputs=tuple(rest if is_whole else own for own, is_whole in zip(sizes, are_whole, strict=True))
    )


def _known_sizes(node: Node, whole: Term, dtype: str, bounds: list[Term]) -> list[Term] | None:
    """Return a slice of `tf.shape(whole)` as a constant, if the static shape has all of its sizes."""
    values = [bound.value for bound in bounds if bound.value is not None]
    index = folding.slice_of(node, values) if len(values) == len(bounds) else None
    sizes = np.array(whole.shape, object)[index] if index and whole.shape else None
    return None if sizes is None or None in sizes else [constant(sizes.astype(dtype), node.place)]


def _one_size(node: Node, whole: Term, dtype: str, axis: int | None) -> list[Term] | None:
    """Return the normal form of `tf.shape(whole)[axis]`: a constant or a length. None if it is neither."""
    if node.attrs["shrink_axis_mask"] != 1 or axis is None:
        return None
    if whole.shape and -len(whole.shape) <= axis < len(whole.shape) and whole.shape[axis] is not None:
        return [constant(np.array(whole.shape[axis], dtype), node.place)]
    return None if axis else [_as_type(folding.length(whole), dtype)]


def _is_of_bucket(index: Term) -> bool:
    """Whether a packed index is the key of a bucket."""
    return index.inputs[0].op == "BucketKey"


def _as_type(size: Term, dtype: str) -> Term:
    """Return an `int64` size as a term of the given integer type."""
    if size.number is not None:
        return constant(np.array(size.number, dtype), size.place)
    return size if dtype == "int64" else derived("Cast", size, shape=(), SrcT="int64", DstT=dtype)


def _with_state(scope: Scope, node: Node, inputs: list[Term]) -> list[Term]:
    """Return the output terms of an assertion, a draw, Python, an output op or a custom op, and record its
    effect.
    """
    if node.op == "Assert":
        if _asks_for_pixels(inputs[0]):
            scope.used.add(Rule.PIXELS)
        elif _asks_for_a_bitmap(inputs[0]):
            scope.used.add(Rule.DECODE_IMAGE)
        elif inputs[0].number != 1:
            scope.effects.append(derived("Assert", inputs[0], place=node.place))
        return []
    is_python, attrs = node.op in PYTHON_CALLS, attrs_of(node)
    if not (is_python or node.is_custom or node.kind in DRAWS + _OUTPUTS):
        raise NoRule(node.op, node.place)
    seed = seed_of(node.attrs.get("seed"), node.attrs.get("seed2"))
    guard = scope.guard_of(node)
    # How often it runs for an element. For a plain draw, only a loop changes the outcome.
    attrs["loops around it"] = sum(holds is None for _, holds in guard)
    if seed or node.kind not in DRAWS:
        attrs[TESTS_AROUND] = len(guard)
    if scope.setting.is_once:
        attrs["runs once"] = True
    if is_python:
        scope.used.add(Rule.PYTHON)
        attrs["python"] = node.python
    if seed:
        scope.used.add(Rule.SEEDS)
    whole = derived(node.op, *inputs, place=node.place, **attrs)
    whole = replace(whole, identity=object(), seed=seed, position=scope.setting.position, varies=True)
    whole.is_ordered = node.kind not in DRAWS
    is_plain_draw = node.op in _BY_SHAPE and not (seed or guard or scope.setting.is_once)
    if scope.reduction.is_rowwise and is_plain_draw and (draws := rowwise.as_draws(whole, scope.batches())):
        scope.used.add(Rule.DRAWS)
        return [draws]
    if is_python or node.kind in _OUTPUTS:
        scope.effects.append(whole)
    return outputs_of(whole, node.outputs)


def _asks_for_pixels(test: Term) -> bool:
    """Whether a test is that of TensorFlow's image functions, that no size of the image is 0."""
    match test:
        case Term(op="All", inputs=(Term(op="Less", inputs=(Term(number=0), sizes)), _)):
            # TensorFlow 2 tests only the last three.
            sizes = sizes.inputs[0] if sizes.op == "StridedSlice" else sizes
            return sizes.op == "Shape" and (sizes.inputs[0].rank or 0) >= 3
    return False


def _asks_for_a_bitmap(test: Term) -> bool:
    """Whether a test is the last of `decode_image` on 1.15, without which the decoder for BMP fails too."""
    match test:
        case Term(op="Equal", inputs=(Term(op="Substr"), Term(value=np.ndarray() as start))):
            return bool(start.tolist() == b"BM")
    return False


def seed_of(first: int | None, second: int | None) -> tuple[int | None, int | None] | None:
    """Return an op's two seeds as a pair, or None if it is unseeded."""
    return (first, second) if first or second else None


def resource(scope: Scope, node: Node) -> list[Term] | None:
    """Return the output terms of a variable, a read of one, a placeholder or a table, or None for any other
    op.
    """
    if node.kind == "HashTable":
        return [_table(scope, node)]
    if node.kind == "Variable" or node.op == "VarHandleOp":
        if names := _matched_files(scope, node):
            return [names]
        handle = derived("Variable", place=node.place, name=node.name)
        return [handle if node.op == "VarHandleOp" else _current_value(scope, handle, node)]
    if node.op in ("ReadVariableOp", "ResourceGather"):
        handle, *rest = scope.inputs(node)
        value = _current_value(scope, handle, node) if handle.op == "Variable" else handle
        return [derived("ResourceGather", value, *rest, place=node.place) if rest else value]
    if node.op.startswith("Placeholder"):
        return [_current_value(scope, derived("Placeholder", *scope.inputs(node), name=node.name), node)]
    return None


def _current_value(scope: Scope, holder: Term, node: Node) -> Term:
    """Return the term for what a variable or a placeholder holds when the scope runs."""
    term = derived("ValueOf", holder, place=node.place, is_read_once=scope.setting.is_once)
    return replace(term, varies=not scope.setting.is_once)


def _matched_files(scope: Scope, variable: Node) -> Term | None:
    """Return the names that the variable of `match_filenames_once` holds. None for any other variable."""
    assigns = [user for user in scope.graph.users(variable.name) if user.op.startswith("Assign")]
    if len(assigns) != 1 or scope.graph.nodes[assigns[0].inputs[1][0]].op != "MatchingFiles":
        return None
    scope.used.add(Rule.FILE_LIST)
    return Scope(scope.reduction, Setting(is_once=True)).value(assigns[0].inputs[1])


def _table(scope: Scope, table: Node) -> Term:
    """Return the term of a lookup table, which is made of what initializes it."""
    loaders = [
        user
        for user in scope.graph.users(table.name)
        if user.op.startswith(("Initialize", "LookupTableImport"))
    ]
    if len(loaders) != 1:
        return opaque("a table whose content cannot be seen", table.place)
    scope.used.add(Rule.TABLE)
    outer = Scope(scope.reduction, Setting(is_once=True))
    content = [outer.value(output) for output in loaders[0].inputs[1:]]
    kind = "file" if "TextFile" in loaders[0].op else "pairs"
    settings = attrs_of(loaders[0]) if kind == "file" else {}
    return derived("Table", *content, place=table.place, kind=kind, **settings)
