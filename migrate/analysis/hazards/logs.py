"""Per-example code may add constants to a container outside it, if that still happens once and in order."""

import ast

from migrate.analysis.slicing.consequences import is_built_twice
from migrate.analysis.slicing.mapped_code import Moved
from migrate.analysis.slicing.region import precedes
from migrate.semantic import scopes, tree


def keeps_its_order(moved: Moved, read: scopes.Variable) -> bool:
    """`read` is the container, at the place where it is changed."""
    return _adds_constants(moved, read) and _runs_once(moved) and not _is_overtaken(moved, read)


def _adds_constants(moved: Moved, read: scopes.Variable) -> bool:
    """A tensor from inside the map would be of no use outside."""
    change, statement = scopes.mutation_of(read), tree.statement_of(read)
    if isinstance(change, ast.Call) and tree.last_name(change.func) in ("append", "add"):
        added = change.args
    elif isinstance(change, ast.Subscript) and isinstance(statement, ast.Assign | ast.AugAssign):
        added = [change.slice, statement.value]
    else:
        return False
    return all(_is_constant(moved, each) for each in added)


def _is_constant(moved: Moved, node: ast.expr) -> bool:
    values = moved.origins.of(node)
    return bool(values) and all(isinstance(each, ast.Constant) for each in values)


def _runs_once(moved: Moved) -> bool:
    """A map is traced once, when it is called."""
    region = moved.region
    if len(region.exits) > 1 or len(region.inlets) > 1 or moved.stream.trunk or is_built_twice(moved):
        return False
    [exit_], [inlet] = region.exits, region.inlets
    return not exit_.fan and not inlet.fan and all(precedes(unit, exit_) for unit in moved.units)


def _is_overtaken(moved: Moved, read: scopes.Variable) -> bool:
    """Whether code that ran after the change, and may see it, now runs before it."""
    region, [exit_] = moved.region, moved.region.exits
    first = min(map(tree.start, moved.code), default=tree.start(exit_.statement))
    between = [each for each in region.staying(set(moved.units)) if tree.start(each) > first]
    if not all(isinstance(each, ast.Assign) and _is_constant(moved, each.value) for each in between):
        return True
    if any(tree.start(each) > first for each in region.opened | region.naming):
        return True
    if region.holding_entries and min(map(tree.start, region.holding_entries)) > first:
        return True
    container = moved.origins.of(read)
    rest = tree.walk_scope(exit_.statement, [*moved.code, *region.sources])
    return any(
        (isinstance(each, scopes.Variable) and bool(container & moved.origins.of(each)))
        or (isinstance(each, ast.Call) and each is not exit_.node and bool(moved.origins.calls.callees(each)))
        for each in rest
    )
