"""Iterators, and the `get_next()` that takes the place of a legacy call."""

import ast

from migrate.editing.draft import Lines
from migrate.rewrite.context import Context, needs_statements
from migrate.rewrite.elements import Element
from migrate.semantic import tree

INITIALIZERS = "iterator_initializers"


def make_iterator(context: Context, dataset: str, node: ast.expr | ast.stmt) -> tuple[Lines, str]:
    """The statements to run first, and the iterator."""
    v1 = context.spelling(node).v1
    if not context.cluster.needs_initializer:
        return [], f"{v1}.data.make_one_shot_iterator({dataset})"
    if not tree.runs_with_statement(node):
        raise needs_statements(node)
    context.uses_initializer = True
    name = context.names.fresh(node, "iterator", "input_iterator")
    key = f"{v1}.GraphKeys.TABLE_INITIALIZERS" if context.has_managed_session else f'"{INITIALIZERS}"'
    lines = [
        f"{name} = {v1}.data.make_initializable_iterator({dataset})",
        f"{v1}.add_to_collection({key}, {name}.initializer)",
    ]
    return [each for line in lines for each in context.line(line, node)], name


def next_element(
    context: Context, dataset: str, node: ast.expr | ast.stmt, beside: int = 0
) -> tuple[Lines, str]:
    """`beside` is how much else stands on the line."""
    lines, iterator = make_iterator(context, dataset, node)
    if (
        not lines
        and tree.runs_with_statement(node)
        and beside + len(f"{iterator}.get_next()") > context.room(node)
    ):
        name = context.names.fresh(node, "iterator", "input_iterator")
        lines, iterator = context.line(f"{name} = {iterator}", node), name
    return lines, f"{iterator}.get_next()"


def fetch(context: Context, node: ast.expr, dataset: str, element: Element) -> tuple[Lines, str]:
    """What takes the place of the node: the dataset's next element, in the node's old structure."""
    target = tree.assigned_to(node)
    beside = len(context.text(target)) + 3 if target else len("return list()")
    lines, code = next_element(context, dataset, node, beside + 6 * element.was_list)
    more, code = as_before(context, node, code, element)
    return lines + more, code


def as_before(context: Context, node: ast.expr, code: str, element: Element) -> tuple[Lines, str]:
    is_unpacked = isinstance(tree.assigned_to(node), ast.Tuple | ast.List) or isinstance(
        tree.parent(node), ast.Starred
    )
    if is_unpacked or not (element.was_list or element.is_unknown):
        return [], code
    if not element.unwraps or element.size:
        return [], f"{code}[0]" if element.unwraps and element.size == 1 else context.as_list(code, node)
    if not tree.runs_with_statement(node):
        raise needs_statements(node)
    name = context.names.fresh(node, "batch", "tensors", "next_batch")
    restored = f"{context.as_list(name, node)} if {context.builtin('len', node)}({name}) > 1 else {name}[0]"
    if not element.is_unknown:
        return [f"{name} = {code}"], restored if tree.assigned_to(node) or isinstance(
            tree.parent(node), ast.Return
        ) else f"({restored})"
    test = f"if {context.builtin('isinstance', node)}({name}, {context.builtin('tuple', node)}):"
    return [f"{name} = {code}", test, *context.nested([f"{name} = {restored}"], node)], name
