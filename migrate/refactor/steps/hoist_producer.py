"""Moves a helper's own producer out to its callers, so that the helper can take a record.

Otherwise it would have to return a dataset, through which a None or a list cannot pass.
"""

import ast

from migrate.analysis.messages.changes import new_signature
from migrate.model.declined import Obstacle
from migrate.model.legacy import Kind
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import Callee


def apply(work: Refactoring) -> bool:
    """Have the callers make the queue, and pass it in place of the parameter that it was made from."""
    function = tree.scope_of(work.node)
    producers = [call.node for call in work.calls(Kind.PRODUCER) if tree.scope_of(call.node) is function]
    if work.declined.kind is not Obstacle.NOT_TENSORS or len(producers) != 1:
        return False
    [producer] = producers
    if not isinstance(function, tree.Function) or not _always_runs(producer):
        return False
    callers, parameter = work.origins.calls.callers(function), _only_parameter(producer, function)
    if not parameter or not callers or not all(_can_make(work, *caller, parameter) for caller in callers):
        return False
    for call, callee in callers:
        _make_at(work, producer, call, callee, parameter)
    _take_queue(work, producer, function, parameter)
    return True


def _always_runs(producer: ast.Call) -> bool:
    """Whether the producer is made once in each call, under no `with` but a name scope."""
    blocks = tree.enclosing(producer)[:-1]
    return tree.runs_with_statement(producer) and all(
        isinstance(block, ast.With)
        and all(
            tree.last_name(getattr(item.context_expr, "func", item)) == "name_scope" for item in block.items
        )
        for block in blocks
    )


def _only_parameter(producer: ast.Call, function: tree.Function) -> ast.arg | None:
    """Return the one parameter that the producer is made from, if it has no other use and no default."""
    seen = {binding for read in scopes.reads_in(producer) for binding in scopes.bindings_of(read)}
    match [binding for binding in seen if not isinstance(scopes.owner_of(binding), ast.Module)]:
        case [scopes.Binding(node=ast.arg() as parameter) as binding]:
            [use, *more] = scopes.uses_of(binding)
            is_private = not more and tree.contains(producer, use) and not Callee(function).default(parameter)
            return parameter if is_private and parameter in Callee(function).positional else None
    return None


def _can_make(work: Refactoring, call: ast.Call, callee: Callee, parameter: ast.arg) -> bool:
    """Whether the call is in the helper's file, surely runs it, and passes the parameter by position."""
    is_sure = not callee.guessed and len(work.origins.calls.callees(call)) == 1
    is_near = tree.source_of(call) is tree.source_of(parameter) and tree.runs_with_statement(call)
    return is_sure and is_near and callee.argument(call, parameter) in call.args


def _make_at(
    work: Refactoring, producer: ast.Call, call: ast.Call, callee: Callee, parameter: ast.arg
) -> None:
    """Make the queue above one call, from that call's argument."""
    draft, given = work.draft(call), callee.argument(call, parameter)
    assert given
    [use] = scopes.uses_of(scopes.binding_at(parameter))
    source, home = draft.source, tree.statement_of(producer)
    head = draft.span(source.start(producer), source.start(use), home)
    tail = draft.span(source.end(use), source.end(producer), home)
    name = work.names.fresh(call, "filename_queue", "input_queue")
    draft.before(tree.statement_of(call), work.line(f"{name} = {head}{work.operand(given)}{tail}", call))
    draft.replace(given, name)


def _take_queue(work: Refactoring, producer: ast.Call, function: tree.Function, parameter: ast.arg) -> None:
    """Rename the parameter to the queue that it now is."""
    target = tree.assigned_to(producer)
    if isinstance(target, ast.Name) and len(scopes.scope(function).bindings[target.id]) == 1:
        name = target.id
        work.drop(tree.statement_of(producer))
    else:
        name = work.names.fresh(producer, "filename_queue", "input_queue")
        work.replace(producer, name)
    work.replace(parameter, name)
    work.changes.append(new_signature(function, f"no longer reads `{parameter.arg}` itself; its callers do."))
