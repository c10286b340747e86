"""Copies the statements right below an `if` into each of its branches, so that each builds its own stage."""

import ast

from migrate.analysis.tf import legacy_calls
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import scopes, tree

_MOST_STATEMENTS = 3


def apply(work: Refactoring) -> bool:
    """Move the declined statement, with those between, up into the `if` that chooses its queue or batcher."""
    statement = work.statement
    block = tree.block_of(statement)
    above = block[: block.index(statement)][-_MOST_STATEMENTS:]
    choice = next((other for other in reversed(above) if hasattr(other, "body")), None)
    if not isinstance(choice, ast.If) or hasattr(statement, "body") or not _has_else(choice):
        return False
    if not any(_is_chosen_stage(work, read, choice) for read in scopes.reads_in(statement)):
        return False
    draft = work.draft(statement)
    moved = block[block.index(choice) + 1 : block.index(statement) + 1]
    lines = [line for other in moved for line in draft.take(other)]
    for branch in tree.branches_of(choice):
        if not tree.jumps(branch):
            draft.after(branch[-1], list(lines))
    return True


def _has_else(choice: ast.If) -> bool:
    """Whether the `if`, with its `elif` clauses, ends in an `else`."""
    match choice.orelse:
        case [ast.If() as inner]:
            return _has_else(inner)
    return bool(choice.orelse)


def _is_chosen_stage(work: Refactoring, read: scopes.Variable, choice: ast.If) -> bool:
    """Whether several branches assign the variable a queue, or one of the legacy functions."""
    assigned = [binding for binding in scopes.bindings_of(read) if tree.contains(choice, binding.node)]
    is_legacy = legacy_calls.made_by(work.origins, read) or legacy_calls.api_name(work.origins, read)
    return len(assigned) > 1 and bool(is_legacy)
