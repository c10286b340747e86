"""Whether a batcher is given a SparseTensor, and of which kind."""

import ast
import re
from dataclasses import dataclass, replace

from migrate.analysis.tf.value_info.definitions import memoized
from migrate.semantic import arguments, destinations, tree
from migrate.semantic.origins import ANY, Origins
from migrate.semantic.values import Part

_MAKERS = re.compile(r"tf\.(.*\.)?(SparseTensor|sparse[._](?!.*(dense|indicator|reduce))\w+)")
_CASTS = {"tf.to_int32": "int32", "tf.to_int64": "int64", "tf.to_float": "float32"}


@dataclass(frozen=True)
class Sparse:
    """The dtype and rank of a SparseTensor."""

    # Empty and 0 where they cannot be seen.
    dtype: str = ""
    rank: int = 0


@memoized
def sparse(origins: Origins, node: ast.expr) -> Sparse | None:
    """Describe the SparseTensor that the expression may be, or return None if it is not seen to be one.

    A parsed dictionary counts if any of its features is sparse.
    """
    values = origins.of(node)
    found = {_of_call(origins, value) for value in values if isinstance(value, ast.Call)}
    found |= {
        _of_feature(origins, value.of, value.key)
        for value in values
        if isinstance(value, Part) and value.steps[-1] == "[]"
    }
    return found.pop() if len(found) == 1 else Sparse() if found - {None} else None


def is_made_dense_at_once(origins: Origins, node: ast.expr) -> bool:
    """Whether the node is a parsed feature, and the parser's sparse features all go straight into dense
    ones.
    """
    parsers = [value.of if isinstance(value, Part) else None for value in origins.of(node)]
    return all(isinstance(parser, ast.Call) and _leaves_nothing_sparse(origins, parser) for parser in parsers)


def _leaves_nothing_sparse(origins: Origins, parser: ast.Call) -> bool:
    """Whether each look-up that is spelled like the key of a `VarLenFeature` only serves to make it dense."""
    specs = [
        spec for argument in arguments.every_argument(parser)[1:] for spec in origins.with_mutations(argument)
    ]
    features = [item for item in origins.item(frozenset(specs), ANY) if _is_varying(item)]
    holders = [tree.parent(feature) for feature in features if isinstance(feature, ast.Call)]
    pairs = [
        pair
        for spec in holders
        if isinstance(spec, ast.Dict)
        for pair in zip(spec.keys, spec.values, strict=True)
    ]
    keys = {ast.dump(key) for key, feature in pairs if key and feature in features}
    subscripts = (node for node in tree.walk_scope(tree.scope_of(parser)) if isinstance(node, ast.Subscript))
    look_ups = [node for node in subscripts if ast.dump(node.slice) in keys]
    trails = [destinations.follow(origins, look_up) for look_up in look_ups]
    takers = [arguments.call_given(end) for trail in trails for end in (*trail.uses, *trail.escapes)]
    are_all_seen = bool(keys) and len(keys) == len(features) == len(
        {ast.dump(node.slice) for node in look_ups}
    )
    return are_all_seen and all(call and tree.last_name(call.func).endswith("to_dense") for call in takers)


def _is_varying(feature: object) -> bool:
    return isinstance(feature, ast.Call) and tree.last_name(feature.func) == "VarLenFeature"


def _of_call(origins: Origins, call: ast.Call) -> Sparse | None:
    """Describe the SparseTensor that the call returns, or return None."""
    name = origins.external(call.func)
    if (name == "tf.cast" or name in _CASTS) and call.args and (found := sparse(origins, call.args[0])):
        return replace(found, dtype=_CASTS.get(name) or _dtype(origins, arguments.argument(call, 1, "dtype")))
    if name in ("tf.string_split", "tf.strings.split"):
        return Sparse("string", 2)
    return Sparse() if _MAKERS.fullmatch(name) or _of_feature(origins, call, ANY) else None


def _of_feature(origins: Origins, call: ast.expr, key: object) -> Sparse | None:
    """Describe the feature that a call which parses examples gives for the key, if that may be sparse."""
    name = origins.external(call.func) if isinstance(call, ast.Call) else ""
    if not isinstance(call, ast.Call) or not re.search(r"parse_\w*example$", name):
        return None
    specs = [origins.with_mutations(argument) for argument in arguments.every_argument(call)[1:]]
    features = [item for spec in specs for item in origins.item(spec, key) if isinstance(item, ast.Call)]
    varying = [feature for feature in features if tree.last_name(feature.func) == "VarLenFeature"]
    if len(features) == len(varying) == 1 and name.endswith("parse_single_example"):
        return Sparse(_dtype(origins, arguments.argument(varying[0], 0, "dtype")), 1)
    return Sparse() if varying else None


def _dtype(origins: Origins, node: ast.expr | None) -> str:
    """Return the name of a dtype, such as `int32`, or an empty string if it is unknown."""
    return origins.external(node).rpartition(".")[2] if node else ""
