"""Whether what a function hands on can be the element of a dataset, and how its callers get it back."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from migrate.analysis.iterators.post_batch import has_batch
from migrate.analysis.tf.value_info.structures import Structure, structures_among
from migrate.model.handover import Contract, KeepsIterator, PostBatch, Restored, Site
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Mutation, Part, Value

_READS_ITEMS = re.compile(r"builtins\.(len|zip|enumerate)|tf\.(concat|stack|add_n)")


def returned(origins: Origins, way: PostBatch) -> tuple[PostBatch, Contract]:
    """Return the way with the parts of its `return` that make the element, and what callers have to do."""
    value, site = way.end.value if way.end else None, way.sites[0]
    if not value or not has_batch(way, value):
        raise KeepsIterator("it does not return the batches")
    if _is_whole_batch(way, value):
        restored = Restored.AS_IT_IS if site.restored is Restored.ONLY_ITEM else site.restored
        contract = Contract(restored, bool(site.is_tuple) and restored is site.restored, site.collection)
        return replace(way, results=(value,), is_whole_batch=True), contract
    if isinstance(value, ast.Tuple | ast.List):
        return _spelled_out(origins, way, value)
    form = Forms(origins, way).of(value)
    if form is Structure.LIST and site.restored is Restored.LIST_OR_ONLY_ITEM:
        raise _no_element(value)
    restored = Restored.LIST if form is Structure.LIST else Restored.AS_IT_IS
    contract = Contract(restored, form in (Structure.LIST, Structure.TUPLE), site.collection)
    return replace(way, results=(value,)), contract


def _spelled_out(origins: Origins, way: PostBatch, value: ast.Tuple | ast.List) -> tuple[PostBatch, Contract]:
    """Do the same for a returned tuple or list, whose Python values stay beside the dataset."""
    items, forms = [item for item in value.elts if has_batch(way, item)], Forms(origins, way)
    plain = tuple(n for n, item in enumerate(value.elts) if item not in items)
    if (plain and isinstance(value, ast.List)) or any(isinstance(item, ast.Starred) for item in value.elts):
        raise _no_element(value)
    lists = tuple(item for item in items if len(items) > 1 and forms.is_list_for_towers(item))
    if [Structure.LIST if item in lists else forms.field(item) for item in items] == [Structure.TUPLE]:
        raise _no_element(value)
    restored = Restored.LIST if isinstance(value, ast.List) else Restored.AS_IT_IS
    names, is_tuple = tuple(map(tree.last_name, value.elts)), len(items) > 1 or not plain
    contract = Contract(
        restored, is_tuple, way.sites[0].collection, plain, len(names) if plain else 0, names=names
    )
    return replace(way, results=tuple(items), lists=lists), contract


def _is_whole_batch(way: PostBatch, value: ast.expr) -> bool:
    targets = [tree.assigned_to(site.value) for site in way.sites]
    is_named = isinstance(value, ast.Name) and all(
        isinstance(target, ast.Name) and target.id == value.id for target in targets
    )
    return value is way.sites[0].value or (is_named and not way.statements)


class Forms:
    """Tells the structure of what is made of a batch, and keeps the iterator if a dataset would change it.

    A dataset would stack an inner list, make a tensor of a number, and refuse an object.
    """

    def __init__(self, origins: Origins, way: PostBatch) -> None:
        self.origins, self.way = origins, way
        self._open: set[ast.AST] = set()

    def field(self, node: ast.expr) -> Structure:
        """Return the structure of one field of an element, which must not be a list."""
        if (found := self.of(node)) is Structure.LIST:
            raise _no_element(node)
        return found

    def is_list_for_towers(self, node: ast.expr) -> bool:
        """Whether the value is a list of tensors, and a tuple would do as well for all its users."""
        made = [value for value in self.origins.of(node) if isinstance(value, ast.ListComp)]
        is_dealt_out = len(made) == len(self.origins.of(node)) == 1 and _is_stacked(self.origins, made[0])
        if not is_dealt_out and self.of(node) is not Structure.LIST:
            return False
        trail = destinations.follow(self.origins, node)
        has_no_caller = trail.escapes == [tree.parent(node)]
        return (has_no_caller or not trail.escapes) and all(
            _takes_a_tuple(self.origins, use) for use in trail.uses
        )

    def of(self, node: ast.expr) -> Structure:
        """Return the one structure that the expression has."""
        if node in self._open:  # As in a loop that adds to a variable.
            return Structure.TENSOR
        self._open.add(node)
        try:
            return self.among(self.origins.with_mutations(node), node)
        finally:
            self._open.discard(node)

    def among(self, values: frozenset[Value], node: ast.expr) -> Structure:
        """Return the one structure that all the values have."""
        found = {form for value in values for form in self._forms(value, node)}
        if len(found) != 1:
            raise _no_element(node)
        return found.pop()

    def _site(self, value: object) -> Site | None:
        return next((site for site in self.way.sites if value in (site.value, site.next_call)), None)

    def _forms(self, value: Value, node: ast.expr) -> Iterator[Structure]:
        if site := self._site(value):
            whole = Structure.TUPLE if site.is_tuple else Structure.TENSOR
            yield Structure.LIST if site.restored in (Restored.LIST, Restored.LIST_OR_ONLY_ITEM) else whole
        elif isinstance(value, Part) and self._site(value.of) and set(value.steps) == {"[]"}:
            yield Structure.TENSOR
        elif isinstance(value, Mutation):
            self._check_change(value.node, node)
        elif isinstance(value, ast.BinOp | ast.UnaryOp | ast.Subscript):
            yield self._computed(value)
        elif (
            isinstance(value, Part)
            and set(value.steps) == {"[]"}
            and isinstance(value.of, ast.BinOp | ast.Subscript)
        ):
            self.of(value.of)
            yield Structure.TENSOR
        else:
            yield self._built(value, node)

    def _check_change(self, change: ast.AST, node: ast.expr) -> None:
        """Keep the iterator unless a change in place only adds tensors or sets a shape."""
        statement = tree.statement_of(change)
        if isinstance(change, ast.Subscript) and isinstance(statement, ast.Assign):
            self.field(statement.value)
        elif isinstance(change, ast.Call) and tree.last_name(change.func) == "append":
            self.field(change.args[0])
        elif (
            not isinstance(change, ast.AugAssign)
            and tree.last_name(getattr(change, "func", change)) != "set_shape"
        ):
            raise _no_element(node)

    def _computed(self, node: ast.BinOp | ast.UnaryOp | ast.Subscript) -> Structure:
        """Return the structure of an operator's result. One tensor among the operands makes it a tensor."""
        if not isinstance(node, ast.BinOp):
            return self.of(node.value if isinstance(node, ast.Subscript) else node.operand)
        for operand in (node.left, node.right):
            with suppress(KeepsIterator):
                if self.of(operand) is Structure.TENSOR:
                    return Structure.TENSOR
        raise _no_element(node)

    def _built(self, value: Value, node: ast.expr) -> Structure:
        """Return the structure of a container or an op's result, after checking its items."""
        [form, *others] = structures_among(self.origins, [value]) or [Structure.UNKNOWN]
        items: list[ast.expr] | None = None
        if isinstance(value, ast.List | ast.Tuple | ast.Dict):
            items = value.values if isinstance(value, ast.Dict) else value.elts
        elif isinstance(value, ast.ListComp):
            items = [value.elt]
        elif isinstance(value, ast.Call) and form is Structure.NAMED_TUPLE:
            items = arguments.every_argument(value)
        maker = value.of if isinstance(value, Part) else value
        is_an_op = isinstance(maker, ast.Call) and self.origins.external(maker.func).startswith("tf.")
        is_an_op = is_an_op or (isinstance(value, ast.Call) and tree.last_name(value.func) == "lookup")
        if others or (items is None and not is_an_op) or form in (Structure.OTHER, Structure.UNKNOWN):
            raise _no_element(node)
        for item in items or ():
            self.field(item)
        return form


def _is_stacked(origins: Origins, lists: ast.ListComp) -> bool:
    """Whether `[[] for _ in range(n)]` ends in a loop over that range which makes a tensor of each list."""
    name = tree.assigned_to(lists)
    if not isinstance(name, ast.Name) or not isinstance(lists.elt, ast.List) or lists.elt.elts:
        return False
    uses = sorted(scopes.uses_of(scopes.binding_at(name)), key=tree.start)
    statements = [
        tree.statement_of(use) for use in uses if not isinstance(tree.statement_of(use), ast.Return)
    ]
    match statements[-1:], tree.parent(statements[-1]) if statements else None:
        case [ast.Assign([ast.Subscript(ast.Name(whole), ast.Name(index))], ast.Call(op))], ast.For(
            ast.Name(turn), turns
        ):
            is_same_range = tree.text_of(turns) == tree.text_of(lists.generators[0].iter)
            return (
                (whole, index) == (name.id, turn) and is_same_range and origins.external(op).startswith("tf.")
            )
    return False


def _takes_a_tuple(origins: Origins, use: ast.expr) -> bool:
    """Whether the use of a list only reads its items."""
    outer, call = tree.parent(use), arguments.call_given(use)
    if isinstance(outer, ast.Subscript):
        return isinstance(outer.ctx, ast.Load) and not isinstance(outer.slice, ast.Slice)
    if call:
        return bool(_READS_ITEMS.fullmatch(origins.external(call.func)))
    return isinstance(outer, ast.For | ast.comprehension)


def _no_element(node: ast.expr) -> KeepsIterator:
    return KeepsIterator(f"{tree.brief(node)} may hold other things than tensors, or an inner list")
