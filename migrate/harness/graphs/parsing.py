"""Reduces the features of a parsed example to terms, whichever op parses them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from migrate.harness.graphs.evaluation import Scope
from migrate.harness.graphs.exported import Node, as_shape
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.terms import Term, derived


def features(scope: Scope, node: Node) -> list[Term] | None:
    """Return a term for each output of an op that parses `Example` records, or None for any other op."""
    if node.op not in ("ParseSingleExample", "ParseExample", "ParseExampleV2"):
        return None
    record, *rest = scope.inputs(node)
    attrs = node.attrs
    count = len(attrs["Tdense"])
    defaults = rest[len(rest) - count :]
    if node.op == "ParseSingleExample":
        sparse_keys, dense_keys = attrs["sparse_keys"], attrs["dense_keys"]
    else:
        keys = _texts(rest[1 : len(rest) - count])
        if keys is None or attrs.get("ragged_value_types"):
            return None
        sparse_keys, dense_keys = keys[: len(attrs["sparse_types"])], keys[len(attrs["sparse_types"]) :]
    scope.used.add(Rule.FEATURE)
    sparse = [
        derived("SparseFeature", record, place=node.place, key=key, dtype=dtype, part=part)
        for part in ("indices", "values", "shape")
        for key, dtype in zip(sparse_keys, attrs["sparse_types"], strict=True)
    ]
    described = zip(dense_keys, attrs["Tdense"], attrs["dense_shapes"], defaults, strict=True)
    return sparse + [_dense(scope, node, record, *description) for description in described]


def _texts(terms: Sequence[Term]) -> list[str] | None:
    """Return all the strings in some constants, or None if any term is no constant."""
    if any(term.value is None for term in terms):
        return None
    return [text.decode("latin-1") for term in terms if term.value is not None for text in term.value.ravel()]


def _dense(scope: Scope, node: Node, record: Term, key: str, dtype: str, sizes: Any, default: Term) -> Term:
    """Return the term of one dense feature of a record, or of a batch of records."""
    shape = as_shape(sizes)
    is_required = default.value is not None and not default.value.size
    fallback = [] if is_required else [default]
    is_row_by_row = record.op == "Batch" and record.rank == 1 and None not in sizes and not default.varies
    if scope.reduction.is_rowwise and is_row_by_row:
        scope.used.add(Rule.ROWWISE)
        row = _dense(scope, node, record.inputs[0], key, dtype, sizes, default)
        return replace(record, inputs=(replace(row, shape=shape),), shape=None)
    return derived("Feature", record, *fallback, place=node.place, key=key, dtype=dtype, sizes=shape)
