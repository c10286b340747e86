"""Half-migrated code, where `get_next()` of a dataset feeds a queue. That dataset is the source."""

import ast
from collections.abc import Iterator

from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.datasets import element_of, iterated_dataset
from migrate.model.legacy import NEXT_ELEMENT, LegacyCall
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins

_ONE_SHOT = "make_one_shot_iterator"


def sources_behind(origins: Origins, examples: ast.expr) -> Iterator[LegacyCall]:
    """Yield each `get_next()` that the examples come from, if its iterator serves nothing else."""
    if not any(origins.program.mentioning("get_next", near=examples)):
        return
    for call in (capture.maker for capture in captures(origins, examples)):
        dataset = iterated_dataset(origins, call)
        if dataset and element_of(origins, dataset).is_tuple is not None and _is_private(call, dataset):
            yield LegacyCall(call, NEXT_ELEMENT, {"dataset": dataset}, frozenset({"dataset"}))


def _is_private(get_next: ast.Call, dataset: ast.expr) -> bool:
    """Whether the iterator is made beside its one `get_next()`, and is initialized at most once."""
    iterator = tree.receiver(get_next)
    if not isinstance(iterator, ast.Name):
        return (
            tree.contains(iterator, dataset)
            and tree.last_name(getattr(iterator, "func", iterator)) == _ONE_SHOT
        )
    found = scopes.definition(iterator)
    if (
        not found
        or not tree.contains(found[0], dataset)
        or found[1] not in tree.block_of(tree.statement_of(get_next))
    ):
        return False
    names = [scopes.name_of(read) or "" for read in scopes.reads_in(dataset)]
    others = [
        use
        for binding in scopes.bindings_of(iterator)
        for use in scopes.uses_of(binding)
        if use is not iterator
    ]
    is_same = not any(scopes.rebound_between(name, dataset, get_next) for name in names)
    return is_same and all(map(_registers_initializer, others))


def _registers_initializer(use: ast.expr) -> bool:
    """Whether the use is `tf.add_to_collection(TABLE_INITIALIZERS, iterator.initializer)`."""
    call = arguments.call_given(tree.parent(use))
    names = [tree.last_name(node) for node in (call.func, *call.args)] if call else []
    return names == ["add_to_collection", "TABLE_INITIALIZERS", "initializer"]
