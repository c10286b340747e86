"""Stacks a list of tensors before it is handed on, where all that is done with it later is to stack it."""

import ast

from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.model.declined import Obstacle
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import arguments, destinations


def apply(work: Refactoring) -> bool:
    """Wrap the list that has to pass through a dataset in `tf.stack`. Stacking it again changes nothing."""
    tensors = work.node
    if work.declined.kind is not Obstacle.NOT_TENSORS or not isinstance(tensors, ast.Name):
        return False
    if structures_of(work.origins, tensors) != {Structure.LIST}:
        return False
    trail = destinations.follow(work.origins, tensors)
    stacks = [arguments.call_given(use) for use in trail.uses]
    if trail.escapes or not stacks or not all(call and _only_stacks(work, call) for call in stacks):
        return False
    work.replace(tensors, f"{work.spelling(tensors).tf}.stack({work.text(tensors)})")
    return True


def _only_stacks(work: Refactoring, call: ast.Call) -> bool:
    """Whether the call stacks its one argument along the first axis."""
    is_stack = work.origins.external(call.func) in ("tf.stack", "tf.pack")
    return is_stack and len(arguments.every_argument(call)) == 1
