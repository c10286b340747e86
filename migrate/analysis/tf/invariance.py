"""Whether code that runs once for each tower is given the same values each time."""

import ast
import re
from itertools import combinations

from migrate.semantic import destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import Instance

_PURE = re.compile(r"builtins\.(len|int|float|min|max|round)|math\.\w+")


def is_steady(origins: Origins, node: ast.expr, depth: int = 0) -> bool:
    """For a method: on each call with the same object."""
    match node:
        case _ if depth > 6:
            return False
        case ast.Name():
            return all(_is_steady_binding(origins, each, depth + 1) for each in scopes.bindings_of(node))
        case ast.Attribute():
            is_own = scopes.name_of(node) is not None
            return (is_own or is_steady(origins, node.value, depth)) and _is_set_once(origins, node)
        case ast.Call() if not _PURE.fullmatch(origins.external(node.func)):
            return False
    return all(
        is_steady(origins, each, depth) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)
    )


def _is_set_once(origins: Origins, node: ast.Attribute) -> bool:
    """By its object's constructor, or when a module is imported."""
    modules = origins.program.mentioning(f".{node.attr}", near=node)
    named = [each for module in modules for each in module.attributes.get(node.attr, ())]
    stores = [each for each in named if not isinstance(each.ctx, ast.Load) or scopes.mutation_of(each)]
    is_computed = any(isinstance(each, Instance) for each in origins.of(node.value)) and any(
        isinstance(each, Function) and each.decorator_list
        for module in origins.program.mentioning(f"def {node.attr}", near=node)
        for each in module.definitions.get(node.attr, ())
    )
    return not is_computed and all(_comes_first(each, node) for each in stores)


def _comes_first(store: ast.Attribute, read: ast.AST) -> bool:
    home = tree.scope_of(store)
    if isinstance(home, ast.Module):  # As in a module of settings.
        return (
            tree.index_of(store) is not tree.index_of(read) and "__main__" not in tree.source_of(store).text
        )
    return home.name == "__init__" and scopes.name_of(store) is not None and not tree.loops_around(store)


def _is_steady_binding(origins: Origins, binding: Binding, depth: int) -> bool:
    home, node = scopes.home_of(binding), binding.node
    if binding.kind is BindingKind.OUTSIDE or isinstance(node, ast.alias | Function | ast.ClassDef):
        return True
    if (
        binding.kind is BindingKind.MUTATED
        or tree.loops_around(node)
        or isinstance(tree.parent(node), ast.For | ast.comprehension)
    ):
        return False
    if not isinstance(home, Function):
        others = scopes.scope(home).bindings.get(binding.name, ()) if isinstance(home, ast.Module) else None
        return others is not None and all(e == binding or tree.exclusive(e.node, node) for e in others)
    if binding.name in scopes.scope(home).declared:
        return False
    if binding.name == scopes.self_name(home) or not destinations.runs_repeatedly(origins, home):
        return True
    if isinstance(node, ast.arg):
        return _is_steady_parameter(origins, home, node, depth)
    statement = tree.statement_of(node)
    is_always = not any(isinstance(each, ast.If | ast.Try) for each in tree.enclosing(node))
    return is_always and isinstance(statement, ast.Assign) and is_steady(origins, statement.value, depth)


def _is_steady_parameter(origins: Origins, function: Function, parameter: ast.arg, depth: int) -> bool:
    given = {
        call: callee.argument(call, parameter) or callee.default(parameter)
        for call, callee in origins.calls.callers(function)
    }
    if destinations.has_hidden_calls(origins, function, [*given]):
        return False
    for one, other in combinations(given, 2):
        may_share = not scopes.self_name(function) or destinations.on_same_object(origins, one, other)
        if may_share and not tree.exclusive(one, other) and not are_alike(given[one], given[other]):
            return False
    return all(each and is_steady(origins, each, depth) for each in given.values())


def are_alike(one: ast.expr | None, other: ast.expr | None) -> bool:
    """Whether they are spelled the same, and their variables have the same values in both places."""
    if not one or not other:
        return one is other
    pairs = zip(scopes.reads_in(one), scopes.reads_in(other), strict=True)
    return ast.dump(one) == ast.dump(other) and all(
        scopes.bindings_of(a) == scopes.bindings_of(b) for a, b in pairs
    )
