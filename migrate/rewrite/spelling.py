"""How a module says "TensorFlow"."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import External

_PLAIN, _V1 = External("tensorflow"), External("tensorflow.compat.v1")


@dataclass(frozen=True)
class Spelling:
    # For what every TensorFlow has, and for what TensorFlow 2 keeps in `compat.v1`.
    tf: str
    v1: str


def uses_compat(origins: Origins, calls: Iterable[ast.expr]) -> bool:
    """Whether any of the calls is spelled through `compat.v1` or `tf_slim`."""
    values = [value for call in calls for value in origins.of(call)]
    return any(
        isinstance(value, External) and value.name.startswith((_V1.name, "tf_slim")) for value in values
    )


def spelling_at(origins: Origins, node: ast.AST, compat: bool) -> Spelling | None:
    """Return the names by which code at the node reaches TensorFlow, if it has any."""
    found = dict(_names(origins, node))
    plain, v1 = found.get(_PLAIN), found.get(_V1)
    if plain and (v1 or compat):
        return Spelling("tf" if v1 == "tf" else plain, v1 or f"{plain}.compat.v1")
    only = plain or v1
    return Spelling(only, only) if only else None


def _names(origins: Origins, node: ast.AST) -> Iterator[tuple[External, str]]:
    """Yield each variable that holds TensorFlow or its `compat.v1` at the node, with which of them."""
    around = [
        outer for outer in tree.lineage(tree.scope_of(node)) if isinstance(outer, ast.Module | tree.Function)
    ]
    for scope in map(scopes.scope, reversed(around)):
        for name, bindings in scope.bindings.items():
            if name != "*" and any(_may_name_tensorflow(binding.node) for binding in bindings):
                values = {value for binding in scopes.visible(name, node) for value in origins.bound(binding)}
                if values and values <= {_PLAIN, _V1}:
                    yield _V1 if _V1 in values else _PLAIN, name


def _may_name_tensorflow(node: ast.AST) -> bool:
    if isinstance(node, ast.alias):
        return node.name.startswith("tensorflow") or node.name in ("v1", "tf")
    return tree.last_name(getattr(tree.parent(node), "value", node)) == "v1"
