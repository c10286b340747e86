"""The program stays session code: a dataset ends in an iterator, and `get_next()` gives the old tensors."""

import ast

from migrate.editing.draft import Lines
from migrate.model.dataset import Element
from migrate.model.legacy import Kind
from migrate.rewrite.context import Context, needs_statements
from migrate.rewrite.targets import hosts, initializers
from migrate.semantic import tree

# The statements to run first, and the expression that then has the value.
Delivery = tuple[Lines, str]


class GraphTarget:
    def __init__(self, context: Context) -> None:
        self.context = context
        self._uses_initializer = False

    def begin(self) -> None:
        hosts.check_tensor_names(self.context)

    def finish(self) -> None:
        """The edits and changes outside the streams."""
        context = self.context
        if self._uses_initializer:
            initializers.write(context)
        if any(call.kind not in (Kind.READER, Kind.FILES) for call in context.cluster.calls.values()):
            hosts.guard_merge_all(context)
            hosts.list_general_changes(context)

    def deliver(self, node: ast.expr, dataset: str, element: Element) -> Delivery:
        """What takes the place of the node: the dataset's next element, in the node's old structure."""
        target = tree.assigned_to(node)
        beside = len(self.context.text(target)) + 3 if target else len("return list()")
        lines, code = self.next_element(dataset, node, beside + len("list()") * element.was_list)
        more, code = self._as_before(node, code, element)
        return lines + more, code

    def deliver_from(self, node: ast.expr, iterator: str, element: Element) -> Delivery:
        """The same, from an iterator that is there already."""
        return self._as_before(node, f"{iterator}.get_next()", element)

    def next_element(self, dataset: str, node: ast.expr | ast.stmt, beside: int) -> Delivery:
        """`beside` is how much else stands on the line."""
        self._record(dataset, node)
        return self.next_aside(dataset, node, beside)

    def next_aside(self, dataset: str, node: ast.expr | ast.stmt, beside: int) -> Delivery:
        """For code beside the pipeline that needs single examples. The iterator is no stage of it."""
        context, (lines, iterator) = self.context, self._iterator(dataset, node)
        is_long = beside + len(f"{iterator}.get_next()") > context.room(node)
        if is_long and not lines and tree.runs_with_statement(node):
            name = context.names.fresh(node, "iterator", "input_iterator")
            lines, iterator = context.line(f"{name} = {iterator}", node), name
        return lines, f"{iterator}.get_next()"

    def iterator(self, dataset: str, node: ast.expr) -> Delivery:
        """For a dataset that several places take from."""
        self._record(dataset, node)
        return self._iterator(dataset, node)

    @property
    def _maker(self) -> str:
        is_one_shot = not self.context.cluster.needs_initializer
        return "make_one_shot_iterator" if is_one_shot else "make_initializable_iterator"

    def _record(self, dataset: str, node: ast.AST) -> None:
        self.context.record_step(self._maker, dataset, node)

    def _iterator(self, dataset: str, node: ast.expr | ast.stmt) -> Delivery:
        context = self.context
        iterator = f"{context.spelling(node).v1}.data.{self._maker}({dataset})"
        if not context.cluster.needs_initializer:
            return [], iterator
        if not tree.runs_with_statement(node):
            raise needs_statements(node)
        self._uses_initializer = True
        name = context.names.fresh(node, "iterator", "input_iterator")
        lines = [f"{name} = {iterator}", initializers.registration(context, name, node)]
        return [each for line in lines for each in context.line(line, node)], name

    def _as_before(self, node: ast.expr, code: str, element: Element) -> Delivery:
        """Queues gave a list, or the bare tensor for a list of one. A dataset gives a tuple."""
        target, outer = tree.assigned_to(node), tree.parent(node)
        is_unpacked = isinstance(target, ast.Tuple | ast.List) or isinstance(outer, ast.Starred)
        if is_unpacked or not (element.was_list or element.is_unknown):
            return [], code
        if element.unwraps and not element.size:
            return self._unwrapped_at_run_time(node, code, element)
        return [], f"{code}[0]" if element.unwraps and element.size == 1 else self.context.as_list(code, node)

    def _unwrapped_at_run_time(self, node: ast.expr, code: str, element: Element) -> Delivery:
        context = self.context
        if not tree.runs_with_statement(node):
            raise needs_statements(node)
        name = context.names.fresh(node, "batch", "tensors", "next_batch")
        restored = context.as_list_or_only(name, node)
        if not element.is_unknown:
            is_whole_value = tree.assigned_to(node) or isinstance(tree.parent(node), ast.Return)
            return [f"{name} = {code}"], restored if is_whole_value else f"({restored})"
        test = f"if {context.builtin('isinstance', node)}({name}, {context.builtin('tuple', node)}):"
        return [f"{name} = {code}", test, *context.nested([f"{name} = {restored}"], node)], name
