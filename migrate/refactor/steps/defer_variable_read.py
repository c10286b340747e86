"""Turns a tensor that is computed from a variable into a function, so that a map can compute it anew.

A map follows a variable only if the read is built inside it.
"""

import ast

from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.library import Effect
from migrate.analysis.tf.variables import is_resource_variable
from migrate.model.findings import ChangeKind
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import arguments, destinations, scopes, tree


def apply(work: Refactoring) -> bool:
    """Put `lambda:` before the tensor that the cluster was declined for, and call it at each use."""
    origins, variable = work.origins, work.declined.variable
    if not variable or not is_resource_variable(variable) or not isinstance(work.node, ast.expr):
        return False
    match [*origins.with_mutations(work.node)]:
        case [ast.Call() | ast.BinOp() | ast.Compare() as tensor] if _can_be_built_again(work, tensor):
            trail = destinations.follow(origins, tensor)
        case _:
            return False
    if trail.escapes or any(origins.with_mutations(use) != {tensor} for use in trail.uses):
        return False
    if any(_is_fetched(work, use) for use in trail.uses):
        return False
    work.replace(tensor, f"lambda: {work.text(tensor)}")
    for use in trail.uses:
        work.replace(use, f"{work.text(use)}()")
    text = f"{tree.brief(tensor)} ({tree.where(tensor)}) is now a function, and each use of it a call."
    work.list_change(ChangeKind.SIGNATURE, tensor, text)
    return True


def _can_be_built_again(work: Refactoring, tensor: ast.expr) -> bool:
    """Whether the expression is assigned or passed, has no effect, and means the same at any later time."""
    origins, found = work.origins, effects.scan(work.origins, [tensor])
    is_held = scopes.is_plain_assignment(tensor) or arguments.call_given(tensor)
    if not is_held or found.effects or found.functions or tree.loops_around(tensor):
        return False
    if any(capture.effect is not Effect.VARIABLE for capture in captures(origins, tensor)):
        return False
    return all(map(_is_assigned_once, scopes.reads_in(tensor)))


def _is_fetched(work: Refactoring, use: ast.expr) -> bool:
    """Whether a session runs the use. A call there would add ops to the graph at each step."""
    return effects.scan(work.origins, [tree.statement_of(use)]).has(Effect.SESSION)


def _is_assigned_once(read: scopes.Variable) -> bool:
    """Whether the variable has one binding in all of its scope."""
    name, bindings = scopes.name_of(read) or "", scopes.bindings_of(read)
    homes = [scopes.owner_of(binding) for binding in bindings]
    return len(bindings) == 1 and all(
        isinstance(home, tree.ScopeNode) and len(scopes.scope(home).bindings.get(name, ())) <= 1
        for home in homes
    )
