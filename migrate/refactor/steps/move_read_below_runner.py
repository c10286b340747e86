"""Moves a dequeue below the runner that fills its queue. The order of the two makes no difference."""

import ast

from migrate.refactor.refactoring import Refactoring
from migrate.semantic import scopes, tree


def apply(work: Refactoring) -> bool:
    """Move the declined dequeue below the statements right after it that make and add the runner."""
    statement, (method, _) = work.statement, tree.method_call_on(work.node) or ("", None)
    if not method.startswith("dequeue") or not isinstance(statement, ast.Assign):
        return False
    block = tree.block_of(statement)
    following = block[block.index(statement) + 1 :]
    count = next((at for at, later in enumerate(following) if not _sets_up_runner(later)), len(following))
    crossed, scope = following[:count], scopes.scope_at(statement)
    if not crossed or any(
        tree.within(use, crossed) for made in scope.made_in(statement) for use in scopes.uses_of(made)
    ):
        return False
    names = {scopes.name_of(read) for read in scopes.reads_in(statement)}
    if any(made.name in names for later in crossed for made in scope.made_in(later)):
        return False
    draft = work.draft(statement)
    draft.after(crossed[-1], draft.take(statement))
    return True


def _sets_up_runner(statement: ast.stmt) -> bool:
    """Whether the statement makes an enqueue op or a runner, or adds a runner to the graph."""
    words = {"enqueue", "enqueue_many", "QUEUE_RUNNERS"}
    names = [tree.last_name(node) for node in tree.walk(statement) if isinstance(node, ast.Attribute)]
    is_simple = isinstance(statement, ast.Assign | ast.Expr)
    return is_simple and any(name in words or name.lower().endswith("runner") for name in names)
