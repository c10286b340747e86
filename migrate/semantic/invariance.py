"""Whether code that runs again, in a loop or in another call, sees the same values."""

import ast
import re
from itertools import combinations

from migrate.semantic import call_counts, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import Instance

_PURE = re.compile(r"builtins\.(len|int|float|min|max|round)|math\.\w+")
# A value that passes through more assignments and parameters than these counts as varying.
_MOST_ASSIGNMENTS = 6


def is_same_on_each_call(origins: Origins, node: ast.expr, depth: int = 0) -> bool:
    """Whether the expression surely has the same value each time that its function runs.

    In a method, only calls on the same object are compared.
    """
    match node:
        case _ if depth > _MOST_ASSIGNMENTS:
            return False
        case ast.Name():
            return all(
                _is_invariant_binding(origins, binding, depth + 1) for binding in scopes.bindings_of(node)
            )
        case ast.Attribute():
            is_own = scopes.name_of(node) is not None
            return (is_own or is_same_on_each_call(origins, node.value, depth)) and _is_set_once(
                origins, node
            )
        case ast.Call() if not _PURE.fullmatch(origins.external(node.func)):
            return False
    return all(
        is_same_on_each_call(origins, child, depth)
        for child in ast.iter_child_nodes(node)
        if isinstance(child, ast.expr)
    )


def _is_set_once(origins: Origins, node: ast.Attribute) -> bool:
    """Whether the attribute is assigned only by its object's constructor, or when a module is imported."""
    modules = origins.program.mentioning(f".{node.attr}", near=node)
    named = [attribute for module in modules for attribute in module.attributes.get(node.attr, ())]
    stores = [
        attribute
        for attribute in named
        if not isinstance(attribute.ctx, ast.Load) or scopes.mutation_of(attribute)
    ]
    is_computed = any(isinstance(owner, Instance) for owner in origins.of(node.value)) and any(
        isinstance(definition, Function) and definition.decorator_list
        for module in origins.program.mentioning(f"def {node.attr}", near=node)
        for definition in module.definitions.get(node.attr, ())
    )
    return not is_computed and all(_comes_first(store, node) for store in stores)


def _comes_first(store: ast.Attribute, read: ast.AST) -> bool:
    """Whether the store runs once, before the read: in a constructor, or at the top of another module."""
    home = tree.scope_of(store)
    if isinstance(home, ast.Module):  # As in a module of settings.
        return (
            tree.index_of(store) is not tree.index_of(read) and "__main__" not in tree.source_of(store).text
        )
    return home.name == "__init__" and scopes.name_of(store) is not None and not tree.loops_around(store)


def _is_invariant_binding(origins: Origins, binding: Binding, depth: int) -> bool:
    """Whether the binding gives its variable the same value each time that its function runs."""
    home, node = scopes.owner_of(binding), binding.node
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
        return others is not None and all(
            other == binding or tree.exclusive(other.node, node) for other in others
        )
    if binding.name in scopes.scope(home).declared:
        return False
    if binding.name == scopes.self_name(home) or not call_counts.runs_repeatedly(origins, home):
        return True
    if isinstance(node, ast.arg):
        return _is_invariant_parameter(origins, home, node, depth)
    statement = tree.statement_of(node)
    is_always = not any(isinstance(block, ast.If | ast.Try) for block in tree.enclosing(node))
    return (
        is_always
        and isinstance(statement, ast.Assign)
        and is_same_on_each_call(origins, statement.value, depth)
    )


def _is_invariant_parameter(origins: Origins, function: Function, parameter: ast.arg, depth: int) -> bool:
    """Whether all calls of the function that can run together pass the parameter the same value."""
    given = {
        call: callee.argument(call, parameter) or callee.default(parameter)
        for call, callee in origins.calls.callers(function)
    }
    if call_counts.has_hidden_calls(origins, function, [*given]):
        return False
    for one, other in combinations(given, 2):
        may_share = not scopes.self_name(function) or call_counts.on_same_object(origins, one, other)
        if may_share and not tree.exclusive(one, other) and not are_alike(given[one], given[other]):
            return False
    return all(argument and is_same_on_each_call(origins, argument, depth) for argument in given.values())


def are_alike(one: ast.expr | None, other: ast.expr | None) -> bool:
    """Whether two expressions are the same code, and the same bindings reach their variables."""
    if not one or not other:
        return one is other
    pairs = zip(scopes.reads_in(one), scopes.reads_in(other), strict=True)
    return ast.dump(one) == ast.dump(other) and all(
        scopes.bindings_of(a) == scopes.bindings_of(b) for a, b in pairs
    )


def is_assigned_in(loop: ast.AST, read: scopes.Variable) -> bool:
    """Whether a binding inside the loop reaches the read."""
    return any(tree.contains(loop, binding.node) for binding in scopes.bindings_of(read))


def is_loop_invariant(loop: ast.AST, node: ast.expr) -> bool:
    """Whether the expression has no call, and reads no variable that the loop binds."""
    if any(isinstance(part, ast.Call) for part in ast.walk(node)):
        return False
    return not any(is_assigned_in(loop, read) for read in scopes.reads_in(node))


def is_loop_carried(loop: ast.stmt, read: scopes.Variable) -> bool:
    """Whether the read may see a value that an earlier iteration of the loop assigned."""
    return is_assigned_in(loop, read) and not scopes.is_assigned_first(scopes.name_of(read) or "", read, loop)
