"""Moved code runs at `map`, after the statements that stay. Those must not change what it reads."""

import ast
from collections.abc import Hashable, Iterable, Iterator

from migrate.analysis.facts import effects
from migrate.analysis.facts.effects import Effect
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.region import limit_of
from migrate.model.declined import Declined
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind

_RANDOM_STATE = "the state of Python's random numbers"


def check(mapped: MappedCode) -> None:
    region = mapped.region
    for unit in region.staying(set(mapped.units)):
        waits = [each for each in region.exits if tree.start(unit) < limit_of(each)]
        delayed = [each for each in mapped.code if tree.start(each) < tree.start(unit)]
        if waits and delayed and (clash := set(_writes(mapped, unit)) & set(_reads(mapped, delayed))):
            what = min(each if isinstance(each, str) else "a container or iterator" for each in clash)
            reason = f"this changes {what}, after per-example code has read it"
            raise Declined(
                unit, reason, "Move this statement above the read or below the batcher, then run fix again."
            )
    shared_body = mapped.stream.shared_body
    if shared_body and shared_body.outside and not shared_body.outside_from:
        for node in effects.scan(mapped.origins, shared_body.body.statements).effects.get(
            Effect.PYTHON_RANDOM, ()
        ):
            reason = "this Python random value would be drawn twice: for the batches and outside them"
            raise Declined(node, reason, "Draw it above the read, then run fix again.")


def _with_callees(mapped: MappedCode, code: list[ast.AST]) -> Iterator[ast.AST]:
    """Constructors are left out: what they store goes on a new object."""
    functions = [
        each
        for each in effects.scan(mapped.origins, code, mapped.sources).functions
        if each.name != "__init__"
    ]
    return (node for root in (*code, *functions) for node in tree.walk_scope(root, mapped.sources))


def _writes(mapped: MappedCode, unit: ast.stmt) -> Iterator[Hashable]:
    for node in () if isinstance(unit, tree.Function | ast.ClassDef) else _with_callees(mapped, [unit]):
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            yield f"the attribute `{node.attr}`"
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            scope = scopes.scope_at(node)
            if scope is mapped.region.scope or node.id in scope.declared:
                yield f"`{node.id}`"
        if isinstance(node, scopes.Variable) and scopes.changes_contents(node):
            is_field = isinstance(scopes.mutation_of(node), ast.Attribute)
            yield from () if is_field else _objects(mapped, node)
        yield from _draws(mapped, node)


def _reads(mapped: MappedCode, code: list[ast.AST]) -> Iterator[Hashable]:
    for node in _with_callees(mapped, code):
        if isinstance(node, ast.Attribute) and not mapped.origins.externals(node):
            yield f"the attribute `{node.attr}`"
        if isinstance(node, ast.Name):
            seen = [
                b
                for b in scopes.bindings_of(node)
                if b.kind is not BindingKind.OUTSIDE and b not in mapped.bindings
            ]
            if any(
                scopes.home_of(each) is not tree.scope_of(node) or tree.within(node, code) for each in seen
            ):
                yield f"`{node.id}`"
        if isinstance(node, scopes.Variable) and scopes.name_of(node) and scopes.is_read(node):
            yield from (each for each in _objects(mapped, node) if not tree.within(each, mapped.code))
        yield from _draws(mapped, node)


def _objects(mapped: MappedCode, node: ast.expr) -> Iterable[ast.expr]:
    return [
        each
        for each in mapped.origins.of(node)
        if isinstance(each, ast.expr) and not isinstance(each, ast.Constant)
    ]


def _draws(mapped: MappedCode, node: ast.AST) -> Iterator[Hashable]:
    """The order of draws matters only if they are meant to repeat."""
    if isinstance(node, ast.Call) and Effect.PYTHON_RANDOM in effects.effects_of_call(mapped.origins, node):
        yield from [_RANDOM_STATE] * any(mapped.origins.program.mentioning("random.seed", near=node))
