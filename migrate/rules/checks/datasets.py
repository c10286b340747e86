"""dataset-result-unused: a method of a dataset is called as if it changed the dataset."""

import ast
import re
from collections.abc import Iterator

from migrate.rules.script import Fault
from migrate.semantic import scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function, Index
from migrate.semantic.values import Value

_METHODS = (
    *("map", "flat_map", "interleave", "filter", "apply", "shuffle", "repeat", "take", "skip", "shard"),
    *("batch", "padded_batch", "unbatch", "window", "concatenate", "enumerate"),
    *("cache", "prefetch", "with_options", "ignore_errors"),
)
_SOURCE = re.compile(r"tf\.(contrib\.)?data\.(experimental\.)?(\w*Dataset(\.\w+)?|\w+_datasets?)")
WORDS = rf"\.(?<!random\.)(?<!np\.)(?:{'|'.join(_METHODS)})\s*\("


def check_module(origins: Origins, module: Index) -> Iterator[Fault]:
    """Yield a fault for each call of a dataset's method whose result is dropped."""
    for node in (attribute for name in _METHODS for attribute in module.attributes.get(name, ())):
        call = tree.call_of(node)
        if call and _is_dropped(origins, call) and _is_dataset(origins, node.value):
            first = _first_of_chain(call)
            name = tree.text_of(first) if isinstance(first, ast.Name | ast.Attribute) else "dataset"
            steps = [tree.last_name(part) for part in ast.walk(call.func) if _is_step(part, first)]
            yield Fault(
                "dataset-result-unused",
                call,
                f"the result of {' and '.join(reversed(steps))} is not used. It is a new dataset,"
                f" and `{name}` stays as it was",
                f"Assign it: {name} = {name}.{steps[-1]}(...).",
                call,
                outlives="it leaves tf.data code alone",
            )


def _first_of_chain(node: ast.expr) -> ast.expr:
    """Return the expression at the start of a chain of dataset methods."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS:
        node = node.func.value
    return node


def _is_step(node: ast.AST, first: ast.expr) -> bool:
    """Whether the node is one of the methods in the chain that starts at `first`."""
    return isinstance(node, ast.Attribute) and node is not first and tree.contains(node, first)


def _is_dropped(origins: Origins, call: ast.Call) -> bool:
    """Whether the call's result is discarded, or assigned to a variable that is never read."""
    statement = tree.parent(call)
    if isinstance(statement, ast.Expr):
        return not _is_tried(statement) and not _is_shown(statement)
    target = tree.assigned_to(call)
    if not isinstance(target, ast.Name) or target.id.startswith("_") or _is_tried(tree.statement_of(call)):
        return False
    source = tree.source_of(call)
    is_private = isinstance(tree.scope_of(call), Function) or not (
        source.path.suffix == ".ipynb" or origins.program.imports.importers_of(source.path)
    )
    if not is_private or tree.index_of(call).declarations or scopes.uses_of(scopes.binding_at(target)):
        return False
    # A name that is never read matters only if the program goes on with the dataset from before.
    first = _first_of_chain(call)
    earlier = scopes.bindings_of(first) if isinstance(first, ast.Name) and first.id != target.id else ()
    return any(tree.start(use) > tree.end(call) for binding in earlier for use in scopes.uses_of(binding))


def _is_tried(statement: ast.stmt) -> bool:
    """Whether the statement is only run to see whether it raises, as in a test."""
    outer = tree.parent(statement)
    if isinstance(outer, ast.With):
        return any("raises" in tree.text_of(item.context_expr).lower() for item in outer.items)
    return isinstance(outer, ast.Try) and outer.body == [statement]


def _is_shown(statement: ast.stmt) -> bool:
    """Whether the statement is the last of a notebook's cell, whose value is displayed."""
    source, block = tree.source_of(statement), tree.block_of(statement)
    cell = source.place(statement).cell
    if cell is None or not isinstance(tree.parent(statement), ast.Module):
        return False
    return all(source.place(following).cell != cell for following in block[block.index(statement) + 1 :][:1])


def _is_dataset(origins: Origins, node: ast.expr) -> bool:
    """Whether the expression is surely a tf.data dataset."""

    def is_method(value: Value) -> bool:
        is_call = isinstance(value, ast.Call) and _first_of_chain(value) is not value
        return isinstance(value, ast.Call) and is_call and not origins.externals(value.func)

    def earlier(value: Value) -> frozenset[Value]:
        return (
            origins.of(tree.receiver(value))
            if isinstance(value, ast.Call) and is_method(value)
            else frozenset()
        )

    firsts = [value for value in reachable(origins.of(node), earlier) if not is_method(value)]
    firsts = [value for value in firsts if not isinstance(value, ast.Constant)]
    return bool(firsts) and all(
        isinstance(value, ast.Call) and _SOURCE.fullmatch(origins.external(value.func)) for value in firsts
    )
