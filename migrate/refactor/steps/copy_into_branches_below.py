"""Copies a read right above an `if` into each of its branches, so that each has all of its sources."""

import ast

from migrate.analysis.tf import effects
from migrate.analysis.tf.library import Effect
from migrate.model.declined import Obstacle
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import scopes, tree


def apply(work: Refactoring) -> bool:
    """Move the statement above the `if` whose branches combine different readers down into them."""
    if work.declined.kind is not Obstacle.BRANCHES_DIFFER:
        return False
    choice = next((outer for outer in tree.enclosing(work.node) if _has_stages(work, outer)), None)
    if not isinstance(choice, ast.If) or not choice.orelse:
        return False
    block = tree.block_of(choice)
    [source] = block[: block.index(choice)][-1:] or [choice]
    if not isinstance(source, ast.Assign) or not effects.scan(work.origins, [source]).has(Effect.STREAM):
        return False
    uses = [use for made in scopes.scope_at(source).made_in(source) for use in scopes.uses_of(made)]
    is_plain_test = not any(isinstance(node, ast.Call) for node in tree.walk(choice.test))
    if not is_plain_test or not all(tree.within(use, [*choice.body, *choice.orelse]) for use in uses):
        return False
    draft = work.draft(source)
    lines = draft.take(source)
    for branch in tree.branches_of(choice):
        draft.above(branch[0], list(lines))
    return True


def _has_stages(work: Refactoring, statement: ast.stmt) -> bool:
    """Whether the statement is an `if` with a stage of the cluster on each side."""
    sides = (statement.body, statement.orelse) if isinstance(statement, ast.If) else ()
    return bool(sides) and all(any(tree.within(node, side) for node in work.cluster.stages) for side in sides)
