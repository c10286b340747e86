"""Chooses the tensors to sample at a tap.

The `raw` fields are the tap's outputs. The `used` fields are what the script makes of them before they meet
the model or are fetched. Those stay the same when a migration moves work to the other side of the tap.
"""

from __future__ import absolute_import

import tensorflow.compat.v1 as tf

from .graph.graphdef import DRAWS, PYTHON_CALLS
from .graph.live_graph import ancestors, closure, distinct, is_summary, is_tap

MYPY = False
if MYPY:
    from typing import Any

MAX_USED = 32
SPARSE_DECODERS = ("TakeManySparseFromTensorsMap", "DeserializeSparse", "DeserializeManySparse")
ALIASES = ("Identity", "EnsureShape")
# Stateful ops that are still no part of the model.
HARMLESS = (
    DRAWS + PYTHON_CALLS + SPARSE_DECODERS + ("Assert", "ReadFile", "HashTable", "HashTableV2", "If", "While")
)
HARMLESS_FAMILIES = ("LookupTableFind", "LookupTableSize", "TensorArray")


class Field(object):
    """One tensor, or the three parts of a sparse one."""

    def __init__(self, role, label, tensors, needed=True):
        # type: (str, str, list[Any], bool) -> None
        self.role = role
        self.label = label
        self.tensors = tensors
        self.needed = needed
        # For a raw field, the types of the ops between it and the used fields.
        self.tail = []  # type: list[str]
        # The functions that give it back, each with its position among what they return.
        self.exits = []  # type: list[list[Any]]
        self.sparse = len(tensors) == 3
        values = tensors[1 if self.sparse else 0]
        self.dtype = values.dtype.base_dtype
        self.shape = None if self.sparse or values.shape.ndims is None else values.shape.as_list()

    def describe(self):
        # type: () -> dict[str, Any]
        return {
            "role": self.role,
            "label": self.label,
            "dtype": self.dtype.name,
            "shape": self.shape,
            "sparse": self.sparse,
            "needed": self.needed,
            "tail": self.tail,
            "exits": self.exits,
        }


def raw_fields(tap, needed, fetched):
    # type: (Any, list[Any], list[Any]) -> list[Field]
    """`needed` holds the ops of the run, and `fetched` what it asks for."""
    wanted = {tensor.name for op in needed for tensor in op.inputs} | {element.name for element in fetched}
    fields = []
    for index, output in enumerate(tap.outputs):
        tensors = _unwrapped(output)
        if _is_data(tensors[0]):
            is_needed = any(tensor.name in wanted for tensor in tensors)
            fields.append(Field("raw", "field %d" % index, tensors, is_needed))
    return fields


def _unwrapped(tensor):
    # type: (Any) -> list[Any]
    """Follows an output to its sparse form, or to the alias that carries its static shape."""
    consumers = tensor.consumers()
    for op in consumers:
        if op.type in SPARSE_DECODERS:
            return list(op.outputs)
        if op.type == "Squeeze" and any(other.type in SPARSE_DECODERS for other in op.outputs[0].consumers()):
            return _unwrapped(op.outputs[0])
    if len(consumers) == 1 and consumers[0].type in ALIASES and _is_fetchable(consumers[0]):
        return _unwrapped(consumers[0].outputs[0])
    return [tensor]


def used_fields(tap, raw, needed, fetched):
    # type: (Any, list[Field], list[Any], list[Any]) -> tuple[list[Field], list[str], int]
    """Returns the fields, the types of the ops between the tap and them, and how early they are consumed."""
    derived = _derived(tap, needed)
    consumed = [element for element in fetched if isinstance(element, tf.Tensor)]
    rank = min(
        [at for at, tensor in enumerate(consumed) if tensor.op in derived] + [_first_use(needed, derived)]
    )
    consumed += [tensor for op in needed if op not in derived and not is_summary(op) for tensor in op.inputs]
    edge = [tensor for tensor in consumed if tensor.op in derived]
    tensors = distinct(outer for tensor in edge for outer in _outside_control_flow(tensor, derived))
    tensors = [tensor for tensor in tensors if _is_data(tensor)][:MAX_USED]
    tail = _note_tails(tap, raw, tensors, derived)
    return [Field("used", "tensor '%s'" % tensor.name, [tensor]) for tensor in tensors], tail, rank


def made_from(tap, values):
    # type: (Any, list[Any]) -> list[tuple[int, list[Any]]]
    """The position and the parts of each value that follows from the tap's batch alone."""
    found = [
        (at, [each.indices, each.values, each.dense_shape] if isinstance(each, tf.SparseTensor) else [each])
        for at, each in enumerate(values)
        if isinstance(each, (tf.Tensor, tf.SparseTensor)) and not hasattr(each, "numpy")
    ]
    ops = [tensor.op for _, parts in found for tensor in parts if tensor.graph is tap.graph]
    derived = _derived(tap, ancestors(ops + [tap], is_tap))
    return [
        (at, parts)
        for at, parts in found
        if parts[0].op in derived and _is_data(parts[0]) and _is_fetchable(parts[0].op)
    ]


def _note_tails(tap, raw, tensors, derived):
    # type: (Any, list[Field], list[Any], set[Any]) -> list[str]
    """Tells each raw field which ops follow it, and returns them all."""
    between = ancestors([tensor.op for tensor in tensors], is_tap)
    # Decoding a sparse batch is the tap's business, and is spelled differently on the two sides.
    plumbing = ALIASES + SPARSE_DECODERS + ("Squeeze",)
    inner = {op for op in between if op in derived and op is not tap}
    for field in raw:
        users = [op for tensor in field.tensors for op in tensor.consumers() if op in inner]
        field.tail = sorted(op.type for op in _descendants(users, inner) if op.type not in plumbing)
    return sorted(op.type for op in inner if op.type not in plumbing)


def _first_use(needed, derived):
    # type: (list[Any], set[Any]) -> int
    """A number that grows with the age of the first consumer and the input it takes, beyond any fetch's."""
    inputs = [(op, tensor) for op in needed for tensor in op.inputs]
    uses = [at for at, (op, tensor) in enumerate(inputs) if tensor.op in derived and op not in derived]
    return (1 << 20) + min(uses + [len(inputs)])


def _derived(tap, needed):
    # type: (Any, list[Any]) -> set[Any]
    """The ops that depend on the tap and on nothing of the model, a feed or another tap."""
    known = set(needed)
    foreign = [op for op in needed if op is not tap and _is_foreign(op, known)]
    return _descendants([tap], known) - (_descendants(foreign, known, tap) - {tap})


def _is_foreign(op, known):
    # type: (Any, set[Any]) -> bool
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
    def later(op):
        # type: (Any) -> list[Any]
        users = [user for tensor in op.outputs for user in tensor.consumers()] + op._control_outputs
        return [each for each in users if each in known and each is not barrier]

    return closure(roots, later)


def _outside_control_flow(tensor, derived):
    # type: (Any, set[Any]) -> list[Any]
    """A tensor inside a `cond` or a loop cannot be fetched, so take what goes in there."""
    if _is_fetchable(tensor.op):
        return [tensor]
    inside = [op for op in ancestors([tensor.op], _is_fetchable) if not _is_fetchable(op)]
    return [each for op in inside for each in op.inputs if each.op in derived and _is_fetchable(each.op)]


def _is_fetchable(op):
    # type: (Any) -> bool
    return op._control_flow_context is None and op.type not in ("Switch", "RefSwitch", "Enter")


def _is_data(tensor):
    # type: (Any) -> bool
    return tensor.dtype not in (tf.variant, tf.resource)
