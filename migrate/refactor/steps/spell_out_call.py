"""Spells out a legacy call that goes by an alias, or takes its arguments from `**settings`."""

import ast

from migrate.refactor.refactoring import Refactoring
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.origins import Origins


def apply(work: Refactoring) -> bool:
    """Name the function and each keyword in the declined call."""
    call = work.node
    if not isinstance(call, ast.Call) or call not in work.cluster.calls:
        return False
    spread = [keyword for keyword in call.keywords if keyword.arg is None]
    items = {keyword: _items(work.origins, keyword.value) for keyword in spread}
    if not spread or not all(items.values()) or any(isinstance(given, ast.Starred) for given in call.args):
        return False
    given = [work.text(argument) for argument in call.args]
    for keyword in call.keywords:
        if keyword.arg:
            given.append(f"{keyword.arg}={work.text(keyword.value)}")
        else:
            given += _keywords(work, keyword.value, items[keyword])
    work.rewrite_call(call, _function(work, call.func), given)
    return True


def _items(origins: Origins, settings: ast.expr) -> dict[str, ast.expr]:
    """Return the items of the one dictionary that `settings` is, or none if its keys may change."""
    match [*origins.with_mutations(settings)]:
        case [ast.Dict(keys, values) as made] if all(isinstance(key, ast.Constant) for key in keys):
            found = {getattr(key, "value", ""): value for key, value in zip(keys, values, strict=True)}
        case [ast.Call(function, [], keywords) as made] if origins.external(function) == "builtins.dict":
            found = {keyword.arg or "": keyword.value for keyword in keywords}
        case _:
            return {}
    trail = destinations.follow(origins, made)
    is_only_read = not trail.escapes and all(map(_only_reads, trail.uses))
    return found if is_only_read and all(str(name).isidentifier() for name in found) else {}


def _only_reads(use: ast.expr) -> bool:
    """Whether the use of a dictionary is `**use`, or the look-up of an item."""
    outer = tree.parent(use)
    if isinstance(outer, ast.Subscript):
        return isinstance(outer.ctx, ast.Load)
    return isinstance(outer, ast.keyword) and outer.arg is None


def _keywords(work: Refactoring, settings: ast.expr, items: dict[str, ast.expr]) -> list[str]:
    """Return a keyword for each item. A dictionary that serves only this call goes."""
    definition = _private_definition(settings)
    if definition and all(_means_the_same(value, settings) for value in items.values()):
        work.drop(definition)
        return [f"{name}={work.text(value)}" for name, value in items.items()]
    return [f"{name}={work.operand(settings)}[{work.string(name, settings)}]" for name in items]


def _function(work: Refactoring, function: ast.expr) -> str:
    """Return the function's own name. An alias that serves only this call goes."""
    if isinstance(definition := _private_definition(function), ast.Assign):
        work.drop(definition)
        return work.text(definition.value)
    return work.text(function)


def _private_definition(read: ast.expr) -> ast.stmt | None:
    """Return the assignment of a function's variable, if this is its only read."""
    found = scopes.definition(read)
    if not found or not isinstance(read, ast.Name) or not isinstance(tree.scope_of(found[1]), tree.Function):
        return None
    [binding] = scopes.bindings_of(read)
    return found[1] if scopes.uses_of(binding) == [read] else None


def _means_the_same(value: ast.expr, at: ast.expr) -> bool:
    """Whether the value has no call, and none of its variables is assigned before `at`."""
    names = [scopes.name_of(read) or "" for read in scopes.reads_in(value)]
    has_call = any(isinstance(part, ast.Call) for part in tree.walk(value))
    return not has_call and not any(scopes.rebound_between(name, value, at) for name in names)
