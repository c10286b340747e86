"""A place where session code takes its batches from one of our iterators."""

import ast
from dataclasses import dataclass
from enum import Enum, auto

from migrate.model.edits import MadeIterator
from migrate.semantic import arguments, scopes, tree


class Restored(Enum):
    """What the session code does to an element, so that it has the structure of the old batch."""

    AS_IT_IS = auto()
    LIST = auto()
    ONLY_ITEM = auto()
    SORTED = auto()
    # A list, or the bare tensor for a list of one: only the running program knows.
    LIST_OR_ONLY_ITEM = auto()


class Stays(Exception):
    """The iterator has to stay where it is. The text continues "..., since"."""


@dataclass(frozen=True)
class Site:
    made: MadeIterator
    dataset: ast.expr
    # The `get_next()`, or the one use of a variable that only holds its result.
    next_call: ast.expr
    # That, with what restores the structure.
    value: ast.expr
    restored: Restored
    # The statements that only make the iterator, and the collection that holds its initializer, if any.
    setup: tuple[ast.stmt, ...]
    collection: str

    @property
    def statement(self) -> ast.stmt:
        return tree.statement_of(self.value)

    @property
    def guard(self) -> ast.With | None:
        """The block in which `get_next()` waits for the assertions on the dataset's source."""
        outer = tree.parent(self.statement)
        is_alone = isinstance(outer, ast.With) and outer.body == [self.statement]
        return (
            outer
            if isinstance(outer, ast.With)
            and is_alone
            and ".control_dependencies(" in tree.text_of(outer.items[0].context_expr)
            else None
        )


def read(maker: ast.Call, made: MadeIterator) -> Site:
    target = tree.assigned_to(maker)
    uses: list[ast.expr] = (
        [*scopes.uses_of(scopes.binding_at(target))] if isinstance(target, ast.Name) else [maker]
    )
    setup, collection, calls = [tree.statement_of(maker)] * bool(target), "", []
    for use in uses:
        method, call = tree.method_call_on(use) or ("", None)
        if tree.last_name(tree.parent(use)) == "initializer" and (
            adding := arguments.call_given(tree.parent(use))
        ):
            setup.append(tree.statement_of(adding))
            key = adding.args[0]
            collection = str(key.value) if isinstance(key, ast.Constant) else tree.last_name(key)
        else:
            calls.append(call if method == "get_next" else None)
    if len(calls) != 1 or not (call := calls[0]) or tree.scope_of(call) is not tree.scope_of(maker):
        raise Stays("several places take from its iterator")
    if made.is_unknown:
        raise Stays("the structure of its batches is only known when it runs")
    if call.keywords:
        raise Stays("the program relies on the batch's name in the graph")
    if not tree.runs_with_statement(call) or tree.loops_around(call):
        raise Stays("it takes the batches in a loop or a condition")
    name = tree.assigned_to(call)
    uses = [*scopes.uses_of(scopes.binding_at(name))] if isinstance(name, ast.Name) else []
    if len(uses) == 1 and _restored(uses[0])[1] is Restored.SORTED and tree.runs_with_statement(uses[0]):
        setup.append(tree.statement_of(call))
        return Site(made, maker.args[0], uses[0], *_restored(uses[0]), tuple(setup), collection)
    if choice := _choice_by_length(tree.last_name(name or call), uses):
        setup.append(tree.statement_of(call))
        return Site(made, maker.args[0], call, choice, Restored.LIST_OR_ONLY_ITEM, tuple(setup), collection)
    return Site(made, maker.args[0], call, *_restored(call), tuple(setup), collection)


def _choice_by_length(name: str, uses: list[ast.expr]) -> ast.IfExp | None:
    choices = [each for use in uses[:1] for each in tree.lineage(use) if isinstance(each, ast.IfExp)]
    text = f"list({name}) if len({name}) > 1 else {name}[0]"
    return choices[0] if len(uses) == 3 and choices and tree.text_of(choices[0]) == text else None


def _restored(call: ast.expr) -> tuple[ast.expr, Restored]:
    outers = [each for each in tree.lineage(call) if isinstance(each, ast.expr)]
    for each in outers[1:5]:
        match each:
            case ast.Call(func=ast.Name("list"), args=[inner]) if inner is call:
                return each, Restored.LIST
            case ast.Subscript(value=inner, slice=ast.Constant(0)) if inner is call:
                return each, Restored.ONLY_ITEM
            case ast.Call(func=ast.Name("dict"), args=[ast.Call(func=ast.Name("sorted"), args=[items])]):
                if items is outers[2]:
                    return each, Restored.SORTED
    return call, Restored.AS_IT_IS
