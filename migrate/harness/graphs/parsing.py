"""Reduces the features of a parsed example to terms, whichever op parses them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from migrate.harness.graphs.evaluation import Scope
from migrate.harness.graphs.exported import Node, as_shape
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.terms import Term, derived


def features(scope: Scope, node: Node) -> list[Term] | None:
    """Return a term for each output of an op that parses `Example` records, or None for any other op."""
    if node.op in ("ParseSingleSequenceExample", "ParseSequenceExampleV2"):
        return _of_sequence(scope, node)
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
    sparse = _sparse("SparseFeature", node, record, sparse_keys, attrs["sparse_types"])
    described = zip(dense_keys, attrs["Tdense"], attrs["dense_shapes"], defaults, strict=True)
    return sparse + [_dense(scope, node, record, *description) for description in described]


def _of_sequence(scope: Scope, node: Node) -> list[Term] | None:
    """Return a term for each output of an op that parses a `SequenceExample`, on 1.15 or on 2.x."""
    (record, *rest), attrs = scope.inputs(node), node.attrs
    kinds = (
        "context_sparse_types",
        "Tcontext_dense",
        "feature_list_sparse_types",
        "feature_list_dense_types",
    )
    counts, is_single = [len(attrs[kind]) for kind in kinds], node.op == "ParseSingleSequenceExample"
    named = rest[1 : 1 + sum(counts)] if is_single else rest[1:7]
    keys, flags = _texts(named), (rest[0] if is_single else rest[7]).value
    if keys is None or flags is None or len(keys) != sum(counts):  # Further keys are of ragged features.
        return None
    defaults = rest[1 + sum(counts) : -1] if is_single else rest[8:]
    own_sparse, own_dense, list_sparse, list_dense = (
        keys[start:end] for start, end in pairwise([0, *accumulate(counts)])
    )
    may_lack = [key in (_texts(rest[:1]) or ()) for key in list_dense] if is_single else flags.tolist()
    scope.used.add(Rule.FEATURE)
    context = zip(own_dense, attrs[kinds[1]], attrs["context_dense_shapes"], defaults, strict=True)
    lists = zip(list_dense, attrs[kinds[3]], attrs["feature_list_dense_shapes"], may_lack, strict=True)
    found = [
        *_sparse("SparseFeature", node, record, own_sparse, attrs[kinds[0]]),
        *(_dense(scope, node, record, *description) for description in context),
        *_sparse("SparseFeatureList", node, record, list_sparse, attrs[kinds[2]]),
        *(
            derived(
                "FeatureList",
                record,
                place=node.place,
                key=key,
                dtype=dtype,
                sizes=as_shape(sizes),
                may_lack=lack,
            )
            for key, dtype, sizes, lack in lists
        ),
    ]
    lengths = [derived("FeatureListLength", record, place=node.place, key=key) for key in list_dense]
    return found if is_single else found + lengths


def _sparse(op: str, node: Node, record: Term, keys: Sequence[str], dtypes: Sequence[str]) -> list[Term]:
    """Return the indices of each sparse feature, then the values of each, and then the shapes."""
    return [
        derived(op, record, place=node.place, key=key, dtype=dtype, part=part)
        for part in ("indices", "values", "shape")
        for key, dtype in zip(keys, dtypes, strict=True)
    ]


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
