"""The structure of a dataset's element, and how it turns back into what the old code had."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from migrate.analysis.facts import structures
from migrate.analysis.facts.structures import SEQUENCES, Form
from migrate.analysis.streams import runs_with_statement
from migrate.analysis.tracing.inventory import assigned_to
from migrate.editing.draft import Lines
from migrate.model.declined import Declined
from migrate.rewrite.context import Writer, needs_statements
from migrate.semantic import tree

INITIALIZERS = "iterator_initializers"
_CARRIED = "Return plain tensors, in a tuple or a dictionary, then run fix again."


@dataclass(frozen=True)
class Element:
    # `map` spreads a tuple over parameters, and passes anything else whole.
    is_tuple: bool = False
    size: int | None = None
    # The old code had a list here.
    was_list: bool = False
    # The old code had the bare tensor in place of a list of one.
    unwraps: bool = False
    # A tuple or a dictionary: only the running program knows.
    is_unknown: bool = False


SINGLE = Element()


def carried(writer: Writer, node: ast.expr) -> Element:
    """The element that carries a value from one function to another, unchanged."""
    origins = writer.origins
    found = structures.forms(origins, node)
    for row in structures.items(origins, node) or []:
        for item in row:
            check_field(structures.forms(origins, item), item)
    for value in origins.of(node):
        for item in value.values if isinstance(value, ast.Dict) else ():
            check_field(structures.forms(origins, item), item)
    if found <= SEQUENCES:
        return Element(True, structures.length(origins, node), Form.LIST in found)
    if found <= {Form.TENSOR, Form.DICT, Form.NAMED_TUPLE} or found == {Form.TENSOR, Form.UNKNOWN}:
        return SINGLE
    raise _not_tensors(node)


def check_field(found: Iterable[Form], node: ast.expr | ast.stmt) -> None:
    """A dataset would stack a list, make a tensor of a number, and refuse an object."""
    kinds = set(found)
    if kinds == {Form.UNKNOWN}:
        raise _not_tensors(node)
    if kinds - {Form.TENSOR, Form.DICT, Form.TUPLE, Form.UNKNOWN}:
        reason = f"{tree.brief(node)} has to pass through a dataset, which would turn it into a tensor"
        raise Declined(node, reason, _CARRIED)


def _not_tensors(node: ast.expr | ast.stmt) -> Declined:
    return Declined(
        node, f"{tree.brief(node)} has to pass through a dataset, and may not be made of tensors", _CARRIED
    )


def same(elements: Iterable[Element], node: ast.expr | ast.stmt) -> Element:
    found = set(elements)
    if len({each.is_tuple for each in found}) != 1:
        raise Declined(
            node, "the examples have one structure on some ways here, and another on others", _CARRIED
        )
    sizes = {each.size for each in found}
    return Element(
        found.copy().pop().is_tuple, sizes.pop() if len(sizes) == 1 else None, any(e.was_list for e in found)
    )


def make_iterator(writer: Writer, dataset: str, node: ast.expr | ast.stmt) -> tuple[Lines, str]:
    """The statements to run first, and the iterator."""
    v1 = writer.say(node).v1
    if not writer.cluster.needs_initializer:
        return [], f"{v1}.data.make_one_shot_iterator({dataset})"
    if not runs_with_statement(node):
        raise needs_statements(node)
    writer.uses_initializer = True
    name = writer.names.fresh(node, "iterator", "input_iterator")
    key = f"{v1}.GraphKeys.TABLE_INITIALIZERS" if writer.has_managed_session else f'"{INITIALIZERS}"'
    lines = [
        f"{name} = {v1}.data.make_initializable_iterator({dataset})",
        f"{v1}.add_to_collection({key}, {name}.initializer)",
    ]
    return [each for line in lines for each in writer.line(line, node)], name


def next_element(
    writer: Writer, dataset: str, node: ast.expr | ast.stmt, beside: int = 0
) -> tuple[Lines, str]:
    """`beside` is how much else stands on the line."""
    lines, iterator = make_iterator(writer, dataset, node)
    if not lines and runs_with_statement(node) and beside + len(f"{iterator}.get_next()") > writer.room(node):
        name = writer.names.fresh(node, "iterator", "input_iterator")
        lines, iterator = writer.line(f"{name} = {iterator}", node), name
    return lines, f"{iterator}.get_next()"


def fetch(writer: Writer, node: ast.expr, dataset: str, element: Element) -> tuple[Lines, str]:
    """What takes the place of the node: the dataset's next element, in the node's old structure."""
    target = assigned_to(node)
    beside = len(writer.text(target)) + 3 if target else len("return list()")
    lines, code = next_element(writer, dataset, node, beside + 6 * element.was_list)
    more, code = as_before(writer, node, code, element)
    return lines + more, code


def as_before(writer: Writer, node: ast.expr, code: str, element: Element) -> tuple[Lines, str]:
    is_unpacked = isinstance(assigned_to(node), ast.Tuple | ast.List) or isinstance(
        tree.parent(node), ast.Starred
    )
    if is_unpacked or not (element.was_list or element.is_unknown):
        return [], code
    if not element.unwraps or element.size:
        return [], f"{code}[0]" if element.unwraps and element.size == 1 else writer.as_list(code, node)
    if not runs_with_statement(node):
        raise needs_statements(node)
    name = writer.names.fresh(node, "batch", "tensors", "next_batch")
    restored = f"{writer.as_list(name, node)} if {writer.builtin('len', node)}({name}) > 1 else {name}[0]"
    if not element.is_unknown:
        return [f"{name} = {code}"], restored if assigned_to(node) or isinstance(
            tree.parent(node), ast.Return
        ) else f"({restored})"
    test = f"if {writer.builtin('isinstance', node)}({name}, {writer.builtin('tuple', node)}):"
    return [f"{name} = {code}", test, *writer.nested([f"{name} = {restored}"], node)], name
