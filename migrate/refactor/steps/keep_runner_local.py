"""Keeps a queue runner in a local variable, in place of an attribute that no other function reads."""

import ast

from migrate.analysis.messages.changes import no_longer_set
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import destinations, scopes, tree


def apply(work: Refactoring) -> bool:
    """Turn `self.runner = QueueRunner(...)` and its reads into a local variable."""
    runner = work.node
    if not isinstance(runner, ast.Call) or tree.last_name(runner.func) != "QueueRunner":
        return False
    target = tree.assigned_to(runner)
    if not isinstance(target, ast.Attribute) or not scopes.name_of(target):
        return False
    binding = scopes.binding_at(target)
    reads = scopes.uses_of(binding)
    is_shared = any(scopes.bindings_of(read) != {binding} for read in reads)
    if is_shared or any(destinations.foreign_reads(work.origins, binding)):
        return False
    name = work.names.fresh(runner, "runner", "queue_runner")
    for mention in (target, *reads):
        work.replace(mention, name)
    work.changes.append(no_longer_set(target))
    return True
