"""Follows a dataset back through its steps, and tells the structure of its elements."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from migrate.analysis.tf.legacy_calls import has_trait
from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.structures import SEQUENCES, Structure, structures_of
from migrate.model.legacy import Trait
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins
from migrate.semantic.values import Method

ITERATOR_MAKERS = ("make_one_shot_iterator", "make_initializable_iterator")
_KEEP_THE_STRUCTURE = (
    *("shuffle", "repeat", "batch", "padded_batch", "unbatch", "prefetch", "filter"),
    *("skip", "take", "shard", "cache", "concatenate", "with_options"),
)
STEPS = (*_KEEP_THE_STRUCTURE, "map", "flat_map", "interleave", "enumerate", "apply")
_OF_SINGLE_TENSORS = ("TFRecordDataset", "TextLineDataset", "FixedLengthRecordDataset", "range", "list_files")


class ElementForm(NamedTuple):
    # None if it cannot be seen.
    is_tuple: bool | None
    field_count: int | None = None


_UNKNOWN, _SINGLE = ElementForm(None), ElementForm(False)


def steps_behind(origins: Origins, dataset: ast.expr) -> list[ast.Call]:
    """Return the calls that may have built the dataset, the last step first."""

    def earlier(call: ast.Call) -> list[ast.Call]:
        is_step = isinstance(call.func, ast.Attribute) and call.func.attr in STEPS
        return _makers(origins, tree.receiver(call)) if is_step else []

    return list(reachable(_makers(origins, dataset), earlier))


def iterated_dataset(origins: Origins, call: ast.Call) -> ast.expr | None:
    """Return the dataset if the call is `get_next()` of the one iterator that is made for it, or None."""
    if tree.last_name(call.func) != "get_next" or not isinstance(call.func, ast.Attribute):
        return None
    match [*origins.of(tree.receiver(call))]:
        case [ast.Call(ast.Attribute(owner, name), given, []) as maker] if name in ITERATOR_MAKERS:
            return given[0] if origins.external(maker.func) and given else owner
    return None


def element_of(origins: Origins, dataset: ast.expr, seen: frozenset[ast.AST] = frozenset()) -> ElementForm:
    """Return whether the dataset's elements are tuples, and of how many fields."""
    calls = [call for call in _makers(origins, dataset) if call not in seen]
    return _common(_element_after(origins, call, seen | {call}) for call in calls)


def _makers(origins: Origins, dataset: ast.expr) -> list[ast.Call]:
    return sorted((value for value in origins.of(dataset) if isinstance(value, ast.Call)), key=tree.order)


def _common(forms: Iterable[ElementForm]) -> ElementForm:
    found = set(forms)
    if len({form.is_tuple for form in found}) != 1:
        return _UNKNOWN
    return found.pop() if len(found) == 1 else ElementForm(True)


def _element_after(origins: Origins, call: ast.Call, seen: frozenset[ast.AST]) -> ElementForm:
    """Return the form of the elements that one source or step gives."""
    name, first = tree.last_name(call.func), next(iter(arguments.every_argument(call)), None)
    is_method = isinstance(call.func, ast.Attribute)
    is_bucketing = isinstance(first, ast.Call) and has_trait(tree.last_name(first.func), Trait.BUCKETS)
    if is_method and (name in _KEEP_THE_STRUCTURE or (name == "apply" and is_bucketing)):
        return element_of(origins, tree.receiver(call), seen)
    if name == "enumerate":
        return ElementForm(True, 2)
    if name in _OF_SINGLE_TENSORS:
        return _SINGLE
    if first is None:
        return _UNKNOWN
    if name in ("map", "flat_map", "interleave"):
        return _element_from_function(origins, first, gives_dataset=name != "map", seen=seen)
    if name == "from_generator":
        first = arguments.argument(call, 1, "output_types") or first
    if name in ("from_tensor_slices", "from_tensors", "from_generator", "zip"):
        return _form_of(origins, first, tuples={Structure.TUPLE})
    return _UNKNOWN


def _element_from_function(
    origins: Origins, function: ast.expr, gives_dataset: bool, seen: frozenset[ast.AST]
) -> ElementForm:
    name = origins.external(function)
    if name.rpartition(".")[2] in (*_OF_SINGLE_TENSORS, "read_file"):
        return _SINGLE
    results = list(_results(origins, function))
    if gives_dataset:
        return _common(element_of(origins, result, seen) for result in results)
    return _common(_form_of(origins, result, tuples=SEQUENCES) for result in results)


def _results(origins: Origins, function: ast.expr) -> Iterator[ast.expr]:
    """Yield what a function that is given to a step may return."""
    for value in origins.of(function):
        callee = value.function if isinstance(value, Method) else value
        if isinstance(callee, ast.Lambda):
            yield callee.body
        elif isinstance(callee, tree.Function):
            yield from (end.value for end in tree.returns_of(callee) if end.value)


def _form_of(origins: Origins, node: ast.expr, tuples: Iterable[Structure]) -> ElementForm:
    """Return the form that a value has as an element. `tuples` are the structures that become one."""
    known = structures_of(origins, node) - {Structure.UNKNOWN}
    if not known:
        return _form_by_spelling(origins, node)
    if known.isdisjoint(tuples):
        return _SINGLE
    return ElementForm(True, structures.length(origins, node)) if known.issubset(tuples) else _UNKNOWN


def _form_by_spelling(origins: Origins, node: ast.expr) -> ElementForm:
    """Return the form of a value that a mapped function makes of its parameters, which have no known type."""
    bindings = scopes.bindings_of(node) if isinstance(node, ast.Name) else frozenset()
    if any(getattr(tree.parent(binding.node), "vararg", None) is binding.node for binding in bindings):
        return ElementForm(True)
    is_call = any(isinstance(value, ast.Call) for value in origins.of(node))
    return _UNKNOWN if is_call else _SINGLE
