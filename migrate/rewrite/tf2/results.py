"""Whether what a function hands on can be the element of a dataset, and how its callers get it back."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from migrate.analysis.tf.structures import Structure, structures_among
from migrate.rewrite.tf2.sites import Restored, Site, Stays
from migrate.rewrite.tf2.tails import Tail
from migrate.semantic import arguments, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Mutation, Part, Value


@dataclass(frozen=True)
class Contract:
    """What a function's callers have to do, now that it gives a dataset."""

    restored: Restored
    is_tuple: bool
    collection: str
    # Where Python values stood among the results, and how many results there were then.
    plain: tuple[int, ...] = ()
    count: int = 0
    # The attributes that had the batches, and the one that has the dataset.
    attributes: tuple[str, ...] = ()
    holder: str = ""
    # What the function called its results.
    names: tuple[str, ...] = field(default=(), compare=False)

    @property
    def needs_lines(self) -> bool:
        """Whether one expression cannot take a batch."""
        return bool(self.collection) or self.restored is Restored.LIST_OR_ONLY_ITEM


def returned(origins: Origins, tail: Tail) -> tuple[list[ast.expr], Contract]:
    """The parts of the `return` that make the element."""
    value, site = tail.end.value if tail.end else None, tail.sites[0]
    if not value or not tail.has_batch(value):
        raise Stays("it does not return the batches")
    if is_whole_batch(tail, value):
        restored = Restored.AS_IT_IS if site.restored is Restored.ONLY_ITEM else site.restored
        return [value], Contract(restored, site.made.is_tuple and restored is site.restored, site.collection)
    forms = Forms(origins, tail)
    if not isinstance(value, ast.Tuple | ast.List):
        form = forms.of(value)
        if form is Structure.LIST and site.restored is Restored.LIST_OR_ONLY_ITEM:
            raise _no_element(value)
        restored = Restored.LIST if form is Structure.LIST else Restored.AS_IT_IS
        return [value], Contract(restored, form in (Structure.LIST, Structure.TUPLE), site.collection)
    items = [each for each in value.elts if tail.has_batch(each)]
    plain = tuple(n for n, each in enumerate(value.elts) if each not in items)
    if (plain and isinstance(value, ast.List)) or any(isinstance(each, ast.Starred) for each in value.elts):
        raise _no_element(value)
    if {forms.field(each) for each in items} & {Structure.TUPLE} and len(items) == 1:
        raise _no_element(value)
    restored = Restored.LIST if isinstance(value, ast.List) else Restored.AS_IT_IS
    names, is_tuple = tuple(map(tree.last_name, value.elts)), len(items) > 1 or not plain
    return items, Contract(restored, is_tuple, site.collection, plain, len(names) * bool(plain), names=names)


def is_whole_batch(tail: Tail, value: ast.expr) -> bool:
    targets = [tree.assigned_to(each.value) for each in tail.sites]
    is_named = isinstance(value, ast.Name) and all(
        isinstance(e, ast.Name) and e.id == value.id for e in targets
    )
    return value is tail.sites[0].value or (is_named and not tail.statements)


class Forms:
    """A dataset would stack an inner list, make a tensor of a number, and refuse an object."""

    def __init__(self, origins: Origins, tail: Tail) -> None:
        self.origins, self.tail = origins, tail
        self._open: set[ast.AST] = set()

    def field(self, node: ast.expr) -> Structure:
        if (found := self.of(node)) is Structure.LIST:
            raise _no_element(node)
        return found

    def of(self, node: ast.expr) -> Structure:
        if node in self._open:  # As in a loop that adds to a variable.
            return Structure.TENSOR
        self._open.add(node)
        try:
            return self.among(self.origins.with_mutations(node), node)
        finally:
            self._open.discard(node)

    def among(self, values: frozenset[Value], node: ast.expr) -> Structure:
        found = {form for each in values for form in self._forms(each, node)}
        if len(found) != 1:
            raise _no_element(node)
        return found.pop()

    def _site(self, value: object) -> Site | None:
        return next((each for each in self.tail.sites if value in (each.value, each.next_call)), None)

    def _forms(self, value: Value, node: ast.expr) -> Iterator[Structure]:
        if site := self._site(value):
            whole = Structure.TUPLE if site.made.is_tuple else Structure.TENSOR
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
        """One tensor among the operands makes the result a tensor."""
        if not isinstance(node, ast.BinOp):
            return self.of(node.value if isinstance(node, ast.Subscript) else node.operand)
        for each in (node.left, node.right):
            with suppress(Stays):
                if self.of(each) is Structure.TENSOR:
                    return Structure.TENSOR
        raise _no_element(node)

    def _built(self, value: Value, node: ast.expr) -> Structure:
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
        for each in items or ():
            self.field(each)
        return form


def _no_element(node: ast.expr) -> Stays:
    return Stays(f"{tree.brief(node)} may hold other things than tensors, or an inner list")
