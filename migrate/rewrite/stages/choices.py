"""A condition that only chooses between two batchers."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from migrate.editing.draft import Draft
from migrate.model.dataset import (
    Condition,
    Step,
)
from migrate.model.declined import Declined
from migrate.model.pipeline import Exit, ExitKind
from migrate.rewrite.context import Context
from migrate.semantic import scopes, tree


def between(first: Exit, second: Exit) -> ast.If | ast.IfExp | None:
    """Return the `if` or conditional expression that does nothing but choose between the two batchers."""
    one, other = first.statement, second.statement
    if first.kind is not ExitKind.BATCH:
        return None
    if isinstance(expression := tree.parent(first.node), ast.IfExp) and expression.orelse is second.node:
        return expression
    choice = tree.parent(one)
    if (
        not isinstance(choice, ast.If)
        or (choice.body, choice.orelse) != ([one], [other])
        or tree.is_elif(choice)
    ):
        return None
    are_values = all(
        isinstance(exit_.statement, ast.Assign | ast.Return) and exit_.statement.value is exit_.node
        for exit_ in (first, second)
    )
    return choice if are_values and _targets(one) == _targets(other) else None


def _targets(statement: ast.stmt) -> list[str]:
    return [ast.dump(target) for target in statement.targets] if isinstance(statement, ast.Assign) else []


def merged(
    context: Context, test: ast.expr, first: Sequence[Step], second: Sequence[Step]
) -> tuple[Step, ...]:
    """Return the steps that both batchers have, around those that depend on the test."""
    lead = _common(first, second)
    tail = _common(first[lead:][::-1], second[lead:][::-1])
    if_true, if_false = (steps[lead : len(steps) - tail] for steps in (first, second))
    condition = Condition(context.condition(test))
    opposite = (
        replace(condition, is_else=True) if if_true else Condition(context.negation(test, is_test=True))
    )
    chosen = [replace(step, condition=condition) for step in if_true]
    chosen += [replace(step, condition=opposite) for step in if_false]
    return (*first[:lead], *chosen, *first[len(first) - tail :])


def commented(draft: Draft, choice: ast.If, steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Move the comments above each batcher to the first step of its own."""
    firsts = {step.condition: n for n, step in reversed([*enumerate(steps)]) if step.condition}
    if len(firsts) != 2:
        return steps
    found, [one], [other] = list(steps), choice.body, choice.orelse
    ends: list[ast.expr | ast.stmt] = [choice.test, one]
    for n, before, statement in zip(sorted(firsts.values()), ends, (one, other), strict=True):
        found[n] = replace(found[n], comments=tuple(draft.take_between(before, statement)))
    return tuple(found)


def _common(one: Sequence[Step], other: Sequence[Step]) -> int:
    """Return how many steps the two begin with alike."""
    pairs = [*zip(one, other, strict=False)]
    return next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))


def test_for_any_branch(context: Context, choice: ast.If, at: ast.stmt) -> str | None:
    """Return code that tells at a later statement whether a branch was taken. None if one always is."""
    tests = [choice.test]
    branch = choice
    while branch.orelse:
        if not (isinstance(branch.orelse[0], ast.If) and tree.is_elif(branch.orelse[0])):
            return None
        branch = branch.orelse[0]
        tests.append(branch.test)
    for test in tests:
        names = [scopes.name_of(read) or "" for read in scopes.reads_in(test)]
        has_call = any(isinstance(node, ast.Call) for node in ast.walk(test))
        if has_call or any(scopes.rebound_between(name, test, at) for name in names):
            reason = "the examples are read only if this holds, which may have changed where they are used"
            raise Declined(
                test, reason, "Keep the test's result in a variable of its own, then run fix again."
            )
    return " or ".join(map(context.condition, tests))
