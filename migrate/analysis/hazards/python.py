"""Checks that moved statements mean the same, as Python, inside a nested function that runs later."""

import ast
from collections.abc import Iterator

from migrate.analysis.slicing.consequences import is_built_twice
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.region import (
    changed_later,
    is_dynamic,
    precedes,
    unmovable_part,
)
from migrate.analysis.tf.effects import Effect
from migrate.model.declined import OWN_FUNCTION, Declined
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.values import UNKNOWN, Package

_RETURN_IT = "Return the value instead, then run fix again."
_SCOPES = ("name_scope", "variable_scope", "device")


def check(mapped: MappedCode) -> None:
    """Decline if the moved statements would mean something else inside a nested function that runs later."""
    _check_statements(mapped)
    _check_surroundings(mapped)
    _check_leaks(mapped)
    _check_blocks(mapped)
    _check_state(mapped)


def _check_statements(mapped: MappedCode) -> None:
    """Decline a statement that cannot move, binds a shared name, or reads a variable that changes later."""
    region = mapped.region
    for node in filter(None, map(unmovable_part, mapped.units)):
        reason = f"{tree.brief(node)} is among the per-example code, and cannot move into a function"
        raise Declined(node, reason, OWN_FUNCTION)
    for binding in sorted(mapped.bindings, key=lambda binding: tree.start(binding.node)):
        if binding.name in region.scope.declared:
            reason = f"`{binding.name}` is global, and would hold a tensor that is of no use outside the map"
            raise Declined(
                tree.statement_of(binding.node), reason, "Make it a local variable, then run fix again."
            )
        if binding.name in tree.source_of(binding.node).hidden_words:
            reason = f"`{binding.name}` would move into a function, and a magic of this notebook may use it"
            raise Declined(
                tree.statement_of(binding.node), reason, "Take the code out of the magic, then run fix again."
            )
    for read, _ in (found for node in mapped.code for found in region.reads(node)):
        if later := changed_later(region, read, set(mapped.units)):
            line = tree.line_of(read)
            reason = f"`{later.name}` changes here, after per-example code on line {line} has read it"
            raise Declined(tree.statement_of(later.node), reason, "Give the second value a name of its own.")


def _check_surroundings(mapped: MappedCode) -> None:
    """Decline if the code that stays uses variables dynamically, or deletes one that the map reads."""
    scope = mapped.region.scope.node
    used = {scopes.name_of(read) for node in mapped.code for read in scopes.reads_in(node)}
    for node in tree.walk_scope(scope, mapped.units) if mapped.units else ():
        if isinstance(node, ast.expr | ast.stmt) and not isinstance(scope, ast.Module) and is_dynamic(node):
            reason = f"{tree.brief(node)} may use variables that would move into a nested function"
            raise Declined(node, reason, OWN_FUNCTION)
        # Python 2 cannot delete a variable that a nested function reads.
        if isinstance(node, ast.Delete) and any(
            isinstance(target, ast.Name) and target.id in used for target in node.targets
        ):
            raise Declined(
                node, "this deletes a name that per-example code uses", "Remove it, then run fix again."
            )


def _check_leaks(mapped: MappedCode) -> None:
    """Decline if later code reads the variable of a moved list comprehension, as Python 2 allows."""
    loops = [part for node in mapped.code for part in tree.walk_scope(node) if isinstance(part, ast.ListComp)]
    names = [
        part for loop in loops for part in ast.walk(loop.generators[0].target) if isinstance(part, ast.Name)
    ]
    for name in names:
        for read in tree.index_of(name).names[name.id]:
            is_later = tree.scope_of(read) is tree.scope_of(name) and tree.start(read) > tree.start(name)
            is_outside = is_later and scopes.is_read(read) and not tree.within(read, mapped.code)
            if is_outside and mapped.origins.of(read) == {UNKNOWN} and not _is_bound(read):
                reason = f"`{name.id}` is left over from a comprehension that would move into a function"
                raise Declined(read, reason, "Assign it here, then run fix again.")


def _is_bound(read: ast.Name) -> bool:
    """Whether any assignment or parameter reaches the read."""
    return any(binding.kind is not BindingKind.OUTSIDE for binding in scopes.bindings_of(read))


def _check_blocks(mapped: MappedCode) -> None:
    """Decline if moved code leaves or enters a `try`, or a `with` that does more than set a scope."""
    for block in crossed_blocks(mapped):
        reason = "this block holds only a part of the pipeline, and does more than set a scope"
        raise Declined(block, reason, "Put the whole pipeline inside or outside it, then run fix again.")


def crossed_blocks(mapped: MappedCode) -> Iterator[ast.stmt]:
    """Yield each `try`, and each `with` other than a scope, that moved code would leave or enter."""
    for unit in [*mapped.units, *mapped.region.collecting]:
        for exit_ in (exit_ for exit_ in mapped.region.exits if not tree.exclusive(unit, exit_.node)):
            place = mapped.stream.mapped_after or (exit_.towers.home if exit_.towers else exit_.statement)
            crossed = set(tree.enclosing(unit)[:-1]) ^ set(tree.enclosing(place)[:-1])
            for block in sorted(crossed, key=tree.start):
                if isinstance(block, ast.Try) or not _only_scopes(
                    block, entered=not tree.contains(block, unit)
                ):
                    yield block


def _only_scopes(block: ast.stmt, entered: bool) -> bool:
    """Whether the block opens nothing but contexts that moved code may safely enter, or leave."""
    opened = [item.context_expr for item in block.items] if isinstance(block, ast.With) else []
    names = [tree.last_name(manager.func) if isinstance(manager, ast.Call) else "" for manager in opened]
    # A session's block only sets a default. An arg_scope that code leaves is opened again inside the map.
    return all(
        name in _SCOPES or (name.endswith("Session") if entered else name == "arg_scope") for name in names
    )


def _check_state(mapped: MappedCode) -> None:
    """Decline if the mapped code changes Python state that other code can see.

    The state changes when `map` traces the function, which is later, and for some rewrites twice.
    """
    inside = [*mapped.code, *mapped.scan.functions]
    for read in (
        variable for node in inside for variable in scopes.reads_in(node) if _is_changed(mapped, variable)
    ):
        if _may_be_seen_outside(mapped, read, inside) and not _keeps_its_order(mapped, read):
            raise Declined(
                read, f"per-example code changes {tree.brief(read)}, which lives outside it", _RETURN_IT
            )
    for function in mapped.scan.functions:
        for name in sorted(scopes.scope(function).declared & scopes.scope(function).local):
            raise Declined(function, f"per-example code assigns the global `{name}`", _RETURN_IT)


def _may_be_seen_outside(mapped: MappedCode, read: scopes.Variable, inside: list[ast.AST]) -> bool:
    """Whether code outside the map may see the object that is mutated at the read."""
    seen = [binding for binding in scopes.bindings_of(read) if binding.kind is not BindingKind.MUTATED]
    own = [
        binding for binding in seen if binding in mapped.region.entering or tree.within(binding.node, inside)
    ]
    if any(map(_has_lasting_default, own)):
        return True
    if any(
        isinstance(value, Package | tree.Function | ast.ClassDef)
        and not (isinstance(value, ast.AST) and tree.within(value, mapped.code))
        for value in mapped.origins.of(read)
    ):
        return not isinstance(scopes.mutation_of(read), ast.Call) or tree.parent(read) is scopes.mutation_of(
            read
        )
    outer = [
        binding
        for binding in seen
        if binding not in own
        and binding.kind is not BindingKind.OUTSIDE
        and not isinstance(binding.node, ast.alias)
    ]
    is_field = isinstance(read, ast.Attribute) and not own
    return bool(outer or is_field) and not _is_plain_fill(mapped, outer)


def _has_lasting_default(binding: Binding) -> bool:
    """Whether the binding is a parameter with a mutable default, as in `def mean(cache=[])`."""
    function = scopes.owner_of(binding)
    if not isinstance(binding.node, ast.arg) or not isinstance(function, tree.Function):
        return False
    return isinstance(arguments.Callee(function).default(binding.node), ast.List | ast.Dict | ast.Call)


def _is_changed(mapped: MappedCode, read: scopes.Variable) -> bool:
    """Whether the variable is mutated at the read, or by the function that it is passed to."""
    return any(scopes.changes_contents(use) for use in (read, *_as_parameter(mapped, read)))


def _as_parameter(mapped: MappedCode, read: scopes.Variable) -> Iterator[scopes.Variable]:
    """Yield the reads of the parameter that receives the read, if it is an argument."""
    if call := arguments.call_given(read):
        for parameter in filter(
            None, (callee.parameter(call, read) for callee in mapped.origins.calls.callees(call))
        ):
            yield from scopes.uses_of(scopes.binding_at(parameter))


def _is_plain_fill(mapped: MappedCode, outer: list[Binding]) -> bool:
    """Whether the bindings are of a local container that nothing outside the map reads afterwards."""
    region, inside = mapped.region, [*mapped.code, *mapped.scan.functions]
    if mapped.stream.shared_body or mapped.scan.has(
        Effect.SUMMARY, Effect.COLLECTION
    ):  # It would be filled twice.
        return False
    if not outer or not all(
        region.is_own(binding) and binding.kind is BindingKind.ASSIGNED for binding in outer
    ):
        return False
    uses = [use for binding in outer for use in destinations.all_reads(mapped.origins, binding)]
    start = min(tree.start(tree.statement_of(node)) for node in mapped.code)
    earlier = [use for use in uses if tree.scope_of(use) is region.scope.node and tree.start(use) < start]
    private = [
        function
        for function in mapped.scan.functions
        if all(tree.within(reference, inside) for reference in mapped.origins.calls.references(function))
    ]
    return all(use in earlier or tree.within(use, [*mapped.code, *private]) for use in uses)


def _keeps_its_order(mapped: MappedCode, read: scopes.Variable) -> bool:
    """Whether a mutation only adds constants to a container, and still happens once and in order.

    `read` is the container, at the place where it is changed.
    """
    return _adds_constants(mapped, read) and _runs_once(mapped) and not _is_overtaken(mapped, read)


def _adds_constants(mapped: MappedCode, read: scopes.Variable) -> bool:
    """Whether the mutation adds only literals. A tensor from inside the map would be of no use outside."""
    change, statement = scopes.mutation_of(read), tree.statement_of(read)
    if isinstance(change, ast.Call) and tree.last_name(change.func) in ("append", "add"):
        added = change.args
    elif isinstance(change, ast.Subscript) and isinstance(statement, ast.Assign | ast.AugAssign):
        added = [change.slice, statement.value]
    else:
        return False
    return all(_is_constant(mapped, item) for item in added)


def _is_constant(mapped: MappedCode, node: ast.expr) -> bool:
    """Whether the expression is always a literal."""
    values = mapped.origins.of(node)
    return bool(values) and all(isinstance(value, ast.Constant) for value in values)


def _runs_once(mapped: MappedCode) -> bool:
    """Whether the mapped code is traced exactly once: by one map, between one entry and one exit."""
    region = mapped.region
    if (
        len(region.exits) > 1
        or len(region.named_entries) > 1
        or mapped.stream.shared_body
        or is_built_twice(mapped)
    ):
        return False
    [exit_], [named_entry] = region.exits, region.named_entries
    return (
        not exit_.replicas
        and not named_entry.replicas
        and all(precedes(unit, exit_) for unit in mapped.units)
    )


def _is_overtaken(mapped: MappedCode, read: scopes.Variable) -> bool:
    """Whether code that ran after the change, and may see it, now runs before it."""
    region, [exit_] = mapped.region, mapped.region.exits
    first = min(map(tree.start, mapped.code), default=tree.start(exit_.statement))
    between = [unit for unit in region.staying(set(mapped.units)) if tree.start(unit) > first]
    if not all(isinstance(unit, ast.Assign) and _is_constant(mapped, unit.value) for unit in between):
        return True
    if any(tree.start(statement) > first for statement in region.opened | region.naming):
        return True
    if region.holding_entries and min(map(tree.start, region.holding_entries)) > first:
        return True
    container = mapped.origins.of(read)
    rest = tree.walk_scope(exit_.statement, [*mapped.code, *region.sources])
    return any(
        (isinstance(node, scopes.Variable) and bool(container & mapped.origins.of(node)))
        or (
            isinstance(node, ast.Call) and node is not exit_.node and bool(mapped.origins.calls.callees(node))
        )
        for node in rest
    )
