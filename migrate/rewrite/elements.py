"""Which element carries a value through a dataset unchanged."""

import ast
from collections.abc import Iterable

from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.structures import SEQUENCES, Structure, structures_of
from migrate.model.dataset import (
    SINGLE,
    Element,
)
from migrate.model.declined import Declined, Obstacle
from migrate.rewrite.context import Context
from migrate.semantic import tree

_CARRIED = "Return plain tensors, in a tuple or a dictionary, then run fix again."


def carried(context: Context, node: ast.expr) -> Element:
    """Return the element that carries a value from one function to another, unchanged."""
    origins = context.origins
    found = structures_of(origins, node)
    for row in structures.items(origins, node) or []:
        for item in row:
            check_field(structures_of(origins, item), item)
    for value in origins.of(node):
        for item in value.values if isinstance(value, ast.Dict) else ():
            check_field(structures_of(origins, item), item)
    if found <= SEQUENCES:
        return Element(True, structures.length(origins, node), Structure.LIST in found)
    if found <= {Structure.TENSOR, Structure.DICT, Structure.NAMED_TUPLE} or found == {
        Structure.TENSOR,
        Structure.UNKNOWN,
    }:
        return SINGLE
    raise _not_tensors(node)


def has_sorted_keys(context: Context, node: ast.expr) -> bool:
    """Whether the value is always a plain dictionary whose keys are spelled in sorted order."""
    for value in context.origins.with_mutations(node):
        if not isinstance(value, ast.Dict) or structures.is_changed_in_place(context.origins, value):
            return False
        keys = [
            key.value for key in value.keys if isinstance(key, ast.Constant) and isinstance(key.value, str)
        ]
        if len(keys) < len(value.keys) or keys != sorted(keys):
            return False
    return True


def with_sorted_keys(context: Context, code: str, node: ast.expr | ast.stmt) -> str:
    """Return code that sorts a dictionary's keys, as a queue did."""
    return f"{context.builtin('dict', node)}({context.builtin('sorted', node)}({code}.items()))"


def check_field(found: Iterable[Structure], node: ast.expr | ast.stmt) -> None:
    """Decline a field that a dataset would change: it stacks a list, and makes a tensor of a number."""
    kinds = set(found)
    if kinds == {Structure.UNKNOWN}:
        raise _not_tensors(node)
    if kinds - {Structure.TENSOR, Structure.DICT, Structure.TUPLE, Structure.UNKNOWN}:
        reason = f"{tree.brief(node)} has to pass through a dataset, which would turn it into a tensor"
        raise Declined(node, reason, _CARRIED, Obstacle.NOT_TENSORS)


def _not_tensors(node: ast.expr | ast.stmt) -> Declined:
    reason = f"{tree.brief(node)} has to pass through a dataset, and may not be made of tensors"
    return Declined(node, reason, _CARRIED, Obstacle.NOT_TENSORS)


def common(elements: Iterable[Element], node: ast.expr | ast.stmt) -> Element:
    """Return the one element that fits all these. Decline if some are tuples and some are not."""
    found = set(elements)
    if len({element.is_tuple for element in found}) != 1:
        raise Declined(
            node, "the examples have one structure on some ways here, and another on others", _CARRIED
        )
    sizes = {element.size for element in found}
    return Element(
        found.copy().pop().is_tuple, sizes.pop() if len(sizes) == 1 else None, any(e.was_list for e in found)
    )
