"""Chooses the tensors to sample at a tap.

The `raw` fields are the tap's outputs. The `used` fields are what the script makes of them before they meet
the model or are fetched. Those stay the same when a migration moves work to the other side of the tap.
"""

from __future__ import absolute_import

import tensorflow.compat.v1 as tf

from .graph.graphdef import DRAWS, PYTHON_CALLS
from .graph.live_graph import ancestors, closure, distinct, is_summary, is_tap
from .protocol import MOST_USED_FIELDS

MYPY = False
if MYPY:
    from typing import Any

SPARSE_DECODERS = ("TakeManySparseFromTensorsMap", "DeserializeSparse", "DeserializeManySparse")
ALIASES = ("Identity", "EnsureShape")
# Stateful ops that are still no part of the model.
HARMLESS = (
    DRAWS + PYTHON_CALLS + SPARSE_DECODERS + ("Assert", "ReadFile", "HashTable", "HashTableV2", "If", "While")
)
HARMLESS_FAMILIES = ("LookupTableFind", "LookupTableSize", "TensorArray")


class Field(object):
    """A value that is sampled at a tap: one tensor, or the three parts of a sparse one."""

    def __init__(self, role, label, tensors, needed=True):
        # type: (str, str, list[Any], bool) -> None
        self.role = role
        self.label = label
        self.tensors = tensors
        self.needed = needed
        # For a raw field, the types of the ops between it and the used fields.
        self.later_ops = []  # type: list[str]
        # The functions that return it, each with its position among what they return.
        self.returned_by = []  # type: list[list[Any]]
        self.sparse = len(tensors) == 3
        values = tensors[1 if self.sparse else 0]
        self.dtype = values.dtype.base_dtype
        self.shape = None if self.sparse or values.shape.ndims is None else values.shape.as_list()

    def describe(self):
        # type: () -> dict[str, Any]
        """Return what the harness is told about the field."""
        return {
            "role": self.role,
            "label": self.label,
            "dtype": self.dtype.name,
            "shape": self.shape,
            "sparse": self.sparse,
            "needed": self.needed,
            "later_ops": self.later_ops,
            "returned_by": self.returned_by,
        }


def raw_fields(tap, needed, fetched):
    # type: (Any, list[Any], list[Any]) -> list[Field]
    """Return a field for each output of the tap.

    `needed` holds the run's ops, and `fetched` what it asks for.
    """
    wanted = {tensor.name for op in needed for tensor in op.inputs} | {element.name for element in fetched}
    fields = []
    for index, output in enumerate(tap.outputs):
        tensors = _downstream_form(output)
        if _is_data(tensors[0]):
            is_needed = any(tensor.name in wanted for tensor in tensors)
            fields.append(Field("raw", "field %d" % index, tensors, is_needed))
    return fields


def _downstream_form(tensor):
    # type: (Any) -> list[Any]
    """Follow an output's consumers to its sparse parts, or to the last alias, which has its static shape."""
    consumers = tensor.consumers()
    for op in consumers:
        if op.type in SPARSE_DECODERS:
            return list(op.outputs)
        if op.type == "Squeeze" and any(other.type in SPARSE_DECODERS for other in op.outputs[0].consumers()):
            return _downstream_form(op.outputs[0])
    if len(consumers) == 1 and consumers[0].type in ALIASES and _is_fetchable(consumers[0]):
        return _downstream_form(consumers[0].outputs[0])
    return [tensor]


def used_fields(tap, raw, needed, fetched):
    # type: (Any, list[Field], list[Any], list[Any]) -> tuple[list[Field], list[str], int]
    """Return a field for each tensor that the script makes of the batch and then fetches or gives to the
    model.

    Also return the types of the ops between the tap and those tensors, and a rank for how early they are
    consumed.
    """
    derived = _derived(tap, needed)
    consumed = [element for element in fetched if isinstance(element, tf.Tensor)]
    rank = min(
        [at for at, tensor in enumerate(consumed) if tensor.op in derived] + [_first_use(needed, derived)]
    )
    consumed += [tensor for op in needed if op not in derived and not is_summary(op) for tensor in op.inputs]
    edge = [tensor for tensor in consumed if tensor.op in derived]
    tensors = distinct(outer for tensor in edge for outer in _outside_control_flow(tensor, derived))
    tensors = [tensor for tensor in tensors if _is_data(tensor)][:MOST_USED_FIELDS]
    later_ops = _note_later_ops(tap, raw, tensors, derived)
    return [Field("used", "tensor '%s'" % tensor.name, [tensor]) for tensor in tensors], later_ops, rank


def made_from(tap, values):
    # type: (Any, list[Any]) -> list[tuple[int, list[Any]]]
    """Return the position and the parts of each value that follows from the tap's batch alone."""
    found = [
        (
            at,
            [value.indices, value.values, value.dense_shape]
            if isinstance(value, tf.SparseTensor)
            else [value],
        )
        for at, value in enumerate(values)
        if isinstance(value, (tf.Tensor, tf.SparseTensor)) and not hasattr(value, "numpy")
    ]
    ops = [tensor.op for _, parts in found for tensor in parts if tensor.graph is tap.graph]
    derived = _derived(tap, ancestors(ops + [tap], is_tap))
    return [
        (at, parts)
        for at, parts in found
        if parts[0].op in derived and _is_data(parts[0]) and _is_fetchable(parts[0].op)
    ]


def _note_later_ops(tap, raw, tensors, derived):
    # type: (Any, list[Field], list[Any], set[Any]) -> list[str]
    """Tell each raw field the types of the ops between it and the used tensors.

    Return those of all fields.
    """
    between = ancestors([tensor.op for tensor in tensors], is_tap)
    # Decoding a sparse batch is the tap's business, and is spelled differently on the two sides.
    plumbing = ALIASES + SPARSE_DECODERS + ("Squeeze",)
    inner = {op for op in between if op in derived and op is not tap}
    for field in raw:
        users = [op for tensor in field.tensors for op in tensor.consumers() if op in inner]
        field.later_ops = sorted(op.type for op in _descendants(users, inner) if op.type not in plumbing)
    return sorted(op.type for op in inner if op.type not in plumbing)


def _first_use(needed, derived):
    # type: (list[Any], set[Any]) -> int
    """Return a rank for the first op that consumes a derived tensor.

    It is higher than the rank of any fetch.
    """
    inputs = [(op, tensor) for op in needed for tensor in op.inputs]
    uses = [at for at, (op, tensor) in enumerate(inputs) if tensor.op in derived and op not in derived]
    return (1 << 20) + min(uses + [len(inputs)])


def _derived(tap, needed):
    # type: (Any, list[Any]) -> set[Any]
    """Return the ops that depend on the tap, and on nothing of the model, a feed or another tap."""
    known = set(needed)
    foreign = [op for op in needed if op is not tap and _is_foreign(op, known)]
    return _descendants([tap], known) - (_descendants(foreign, known, tap) - {tap})


def _is_foreign(op, known):
    # type: (Any, set[Any]) -> bool
    """Whether an op brings in something besides the batch: another tap, a feed, or the model's state."""
    if (
        is_tap(op)
        or is_summary(op)
        or op.type.startswith("Placeholder")
        or (not op.outputs and op.type not in ("NoOp", "Assert"))
    ):
        return True
    if any(tensor.op not in known for tensor in op.inputs):  # The input is fed.
        return True
    return bool(
        op.op_def.is_stateful and op.type not in HARMLESS and not op.type.startswith(HARMLESS_FAMILIES)
    )


def _descendants(roots, known, barrier=None):
    # type: (list[Any], set[Any], Any) -> set[Any]
    """Return the roots and the `known` ops that depend on them, without passing the barrier."""

    def later(op):
        # type: (Any) -> list[Any]
        users = [user for tensor in op.outputs for user in tensor.consumers()] + op._control_outputs
        return [user for user in users if user in known and user is not barrier]

    return closure(roots, later)


def _outside_control_flow(tensor, derived):
    # type: (Any, set[Any]) -> list[Any]
    """Return the tensor, or if it is inside a `cond` or a loop, the derived tensors that go in there."""
    if _is_fetchable(tensor.op):
        return [tensor]
    inside = [op for op in ancestors([tensor.op], _is_fetchable) if not _is_fetchable(op)]
    return [
        source for op in inside for source in op.inputs if source.op in derived and _is_fetchable(source.op)
    ]


def _is_fetchable(op):
    # type: (Any) -> bool
    """Whether a session can fetch the op's outputs, which it cannot inside a `cond` or a loop."""
    return op._control_flow_context is None and op.type not in ("Switch", "RefSwitch", "Enter")


def _is_data(tensor):
    # type: (Any) -> bool
    """Whether a tensor holds values, and not a handle."""
    return tensor.dtype not in (tf.variant, tf.resource)
