"""Reduces sparse tensors, which pass through a queue or a dataset packed into one value."""

from dataclasses import replace

import numpy as np

from migrate.harness.graphs.evaluation import Scope
from migrate.harness.graphs.exported import Node
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.terms import TAKE_TURNS, Term, constant, derived, outputs_of

_PACK = ("AddSparseToTensorsMap", "SerializeSparse")
_UNPACK = ("TakeManySparseFromTensorsMap", "DeserializeSparse", "DeserializeManySparse")


def sparse_op(scope: Scope, node: Node, inputs: list[Term]) -> list[Term] | None:
    """Return the output terms of an op that packs or unpacks a sparse tensor, or None for any other op."""
    if node.op in _PACK:
        return [derived("Sparse", *inputs, place=node.place)]
    if not inputs or not holds_sparse(inputs[0]):
        return None
    if node.op in ("ExpandDims", "Squeeze"):
        return inputs[:1]
    if node.op not in _UNPACK:
        return None
    scope.used.add(Rule.SPARSE)
    return _parts(inputs[0], node)


def holds_sparse(term: Term) -> bool:
    """Whether a term is a packed sparse tensor, or a batch, a row or a variant of one."""
    while term.op in ("Batch", "Row", *TAKE_TURNS):
        term = term.inputs[0]
    return term.op == "Sparse"


def _parts(packed: Term, node: Node) -> list[Term]:
    """Return the indices, the values and the dense shape of a packed sparse tensor."""
    if packed.op == "Sparse":
        return list(packed.inputs)
    if packed.op in TAKE_TURNS:
        parts = zip(*(_parts(way, node) for way in packed.inputs), strict=True)
        return [replace(packed, inputs=ways, shape=None) for ways in parts]
    indices, values, sizes = outputs_of(derived("SparseBatch", packed, place=node.place), 3)
    row = packed.inputs[0].in_turn(0)
    rank = row.inputs[2].shape if row.op == "Sparse" else None
    if packed.op != "Batch" or not rank or rank[0] is None:
        return [indices, values, sizes]
    # TensorFlow 2 takes the dense shape apart, to put in the batch size where that is static.
    axes = [derived("SparseSize", sizes, shape=(), axis=axis) for axis in range(rank[0] + 1)]
    if packed.shape and packed.shape[0] is not None:
        axes[0] = constant(np.int64(packed.shape[0]))
    return [indices, values, derived("Pack", *axes, place=node.place, N=len(axes), T="int64")]
