"""Puts `dataset.reader()` in the place of the variable that holds its result for one read."""

import ast

from migrate.refactor.refactoring import Refactoring
from migrate.semantic import scopes, tree


def apply(work: Refactoring) -> bool:
    """Inline the declined reader, if it is made right above its only read."""
    reader, (method, _) = work.node, tree.method_call_on(work.node) or ("", None)
    if not isinstance(reader, ast.Name) or not method.startswith("read"):
        return False
    found, block = scopes.definition(reader), tree.block_of(work.statement)
    if not found or block[: block.index(work.statement)][-1:] != [found[1]]:
        return False
    if any(scopes.uses_of(binding) != [reader] for binding in scopes.bindings_of(reader)):
        return False
    work.replace(reader, work.operand(found[0]))
    work.drop(found[1])
    return True
