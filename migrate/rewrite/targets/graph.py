"""The program stays session code: a dataset ends in an iterator, and `get_next()` gives the old tensors."""

import ast
import re

from migrate.editing.draft import Lines
from migrate.model.dataset import Element
from migrate.model.handover import NEEDS_A_GRAPH
from migrate.model.legacy import Kind
from migrate.rewrite import elements, suggested_names
from migrate.rewrite.context import Context, needs_statements
from migrate.rewrite.targets import initializers, lost_collections
from migrate.semantic import destinations, tree

# The statements to run first, and the expression that then has the value.
Delivery = tuple[Lines, str]
# These turn eager execution off, or fail on an eager tensor.
_BUILDS_A_GRAPH = (
    "disable_v2_behavior|disable_eager_execution|Session|Supervisor|Estimator|as_default|learning"
)


class GraphTarget:
    """Ends the datasets of one cluster in iterators."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._uses_initializer = False
        self._names: dict[ast.AST, str] = {}

    def begin(self) -> None:
        """Find the batchers whose names in the graph have to be kept."""
        self._names = lost_collections.names_to_keep(self.context)

    def finish(self) -> None:
        """Make the edits, and list the changes, that lie outside the streams."""
        context = self.context
        if self._uses_initializer:
            initializers.write(context)
        if any(call.kind not in (Kind.READER, Kind.FILES) for call in context.cluster.calls.values()):
            lost_collections.guard_merge_all(context)
            lost_collections.list_general_changes(context)
        context.changes += context.cluster.changes

    def deliver(self, node: ast.expr, dataset: str, element: Element) -> Delivery:
        """Return what takes the node's place: the dataset's next element, in the node's old structure."""
        target = tree.assigned_to(node)
        beside = len(self.context.text(target)) + 3 if target else len("return list()")
        beside += len("list()") if element.was_list else 0
        lines, code = self.next_element(dataset, node, beside, self._names.get(node, ""))
        more, code = self._as_before(node, code, element)
        return lines + more, code

    def deliver_from(self, node: ast.expr, iterator: str, element: Element) -> Delivery:
        """Return the next element of an existing iterator, in the node's old structure."""
        return self._as_before(node, f"{iterator}.get_next()", element)

    def next_element(self, dataset: str, node: ast.expr | ast.stmt, beside: int, name: str = "") -> Delivery:
        """Return the dataset's next element. `beside` is how much else stands on the line."""
        self.context.record_step(self._maker, dataset, node)
        return self.next_aside(dataset, node, beside, name)

    def next_aside(self, dataset: str, node: ast.expr | ast.stmt, beside: int, name: str = "") -> Delivery:
        """Return the next element without a step for the report, as code beside the pipeline needs it."""
        context, (lines, iterator) = self.context, self._iterator(dataset, node)
        is_long = beside + len(f"{iterator}.get_next()") > context.room(node)
        if is_long and not lines and tree.runs_with_statement(node):
            variable = self._iterator_name(dataset, node)
            lines, iterator = context.line(f"{variable} = {iterator}", node), variable
        keyword = f"name={context.string(name, node)}" if name else ""
        return [*self._guard(node), *lines], f"{iterator}.get_next({keyword})"

    def _guard(self, node: ast.AST) -> Lines:
        """Return lines that raise in eager mode, as the queues did, unless the project is seen to build a
        graph.
        """
        context = self.context
        if not context.uses_compat or context.needs_initializer:
            return []
        if any(context.origins.program.mentioning(_BUILDS_A_GRAPH, near=node, is_pattern=True)):
            return []
        text = context.string(NEEDS_A_GRAPH, node)
        test = f"if {context.spelling(node).tf}.executing_eagerly():"
        return [test, *context.nested(context.line(f"raise RuntimeError({text})", node, depth=1), node)]

    def iterator(self, dataset: str, node: ast.expr | ast.stmt) -> Delivery:
        """Return an iterator, for a dataset that several places take from."""
        self.context.record_step(self._maker, dataset, node)
        lines, code = self._iterator(dataset, node)
        return [*self._guard(node), *lines], code

    def _iterator_name(self, dataset: str, node: ast.AST) -> str:
        own = re.fullmatch(r"(\w+_)dataset", dataset)
        role = suggested_names.role([tree.statement_of(node)], has_siblings=True)
        first, other = [f"{own[1]}iterator"] if own else [], [f"{role}_iterator"] if role else []
        return self.context.names.fresh(node, *first, "iterator", *other, "input_iterator", "batch_iterator")

    @property
    def _maker(self) -> str:
        is_one_shot = not self.context.needs_initializer
        return "make_one_shot_iterator" if is_one_shot else "make_initializable_iterator"

    def _iterator(self, dataset: str, node: ast.expr | ast.stmt) -> Delivery:
        context = self.context
        iterator = f"{context.spelling(node).v1}.data.{self._maker}({dataset})"
        if not context.needs_initializer:
            return [], iterator
        if not tree.runs_with_statement(node):
            raise needs_statements(node)
        self._uses_initializer = True
        name = self._iterator_name(dataset, node)
        lines = [f"{name} = {iterator}", initializers.registration(context, name, node)]
        return [row for line in lines for row in context.line(line, node)], name

    def _as_before(self, node: ast.expr, code: str, element: Element) -> Delivery:
        """Give the element the structure that the queue gave: a list, or the bare tensor for a list of
        one.
        """
        target, outer = tree.assigned_to(node), tree.parent(node)
        is_unpacked = isinstance(target, ast.Tuple | ast.List) or isinstance(outer, ast.Starred)
        if element.sorts_keys and self._shows_key_order(node):
            return self._with_sorted_keys(node, code)
        if is_unpacked or not (element.was_list or element.is_unknown):
            return [], code
        if element.unwraps and not element.size:
            return self._unwrapped_at_run_time(node, code, element)
        return [], f"{code}[0]" if element.unwraps and element.size == 1 else self.context.as_list(code, node)

    def _shows_key_order(self, node: ast.expr) -> bool:
        """Whether the program could notice the order of the batch's keys, or the dictionary's class."""
        if any(self.context.origins.program.mentioning("defaultdict", near=node)):
            return True
        trail = destinations.follow(self.context.origins, node)
        outers = [(use, tree.parent(use)) for use in trail.uses]
        return bool(trail.escapes) or not all(
            isinstance(o, ast.Subscript) and o.value is e for e, o in outers
        )

    def _with_sorted_keys(self, node: ast.expr, code: str) -> Delivery:
        context = self.context
        whole = elements.with_sorted_keys(context, code, node)
        if len(whole) < context.room(node) - 20 or not tree.runs_with_statement(node):
            return [], whole
        name = context.names.fresh(node, "batch", "tensors", "next_batch")
        return [f"{name} = {code}"], elements.with_sorted_keys(context, name, node)

    def _unwrapped_at_run_time(self, node: ast.expr, code: str, element: Element) -> Delivery:
        """Restore the old structure with a test, where only the running program knows the length."""
        context = self.context
        if not tree.runs_with_statement(node):
            raise needs_statements(node)
        name = context.names.fresh(node, "batch", "tensors", "next_batch")
        restored = context.as_list_or_only(name, node)
        if not element.is_unknown:
            is_whole_value = tree.assigned_to(node) or isinstance(tree.parent(node), ast.Return)
            return [f"{name} = {code}"], restored if is_whole_value else f"({restored})"
        test = f"if {context.builtin('isinstance', node)}({name}, {context.builtin('tuple', node)}):"
        lines = [f"{name} = {code}", test, *context.nested([f"{name} = {restored}"], node)]
        if self._shows_key_order(node):
            lines += [
                "else:",
                *context.nested([f"{name} = {elements.with_sorted_keys(context, name, node)}"], node),
            ]
        return lines, name
