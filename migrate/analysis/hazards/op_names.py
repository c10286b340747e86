"""What is built inside a map has no name in the graph, and no longer numbers the names that follow."""

import ast
import re
from collections.abc import Iterator
from itertools import islice

from migrate.analysis.messages.changes import tag_renumbered
from migrate.analysis.slicing.consequences import claimed_names, is_built_twice, renamed_variables
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf import effects, graph_names, sessions
from migrate.model.declined import Declined
from migrate.model.findings import Change
from migrate.semantic import tree

_OF_OPERATORS = {"add", "sub", "mul", "truediv", "stridedslice", "const"}


def check(mapped: MappedCode) -> None:
    """Decline if the program relies on a name in the graph that would change, or a name would be invalid."""
    _check_look_ups(mapped)
    _check_inner_names(mapped)
    for call in (*_renamed_in_between(mapped), *_counted_twice(mapped)):
        reason = "this would get another name in the graph, so that old checkpoints would no longer load"
        raise Declined(call, reason, "Give it a name that nothing else uses, then run fix again.")


def changes(mapped: MappedCode) -> Iterator[Change]:
    """Yield a change if a summary's tag may lose its number, since the mapped code frees that name."""
    if is_built_twice(mapped):  # That claims the names again.
        return
    blocks = [block for unit in mapped.units for block in tree.enclosing(unit) if isinstance(block, ast.With)]
    own = [*mapped.calls, *(item.context_expr for block in blocks for item in block.items)]
    named = graph_names.summaries_named(mapped.origins, claimed_names(mapped), mapped.region.scope.node, own)
    yield from map(tag_renumbered, islice(named, 1))


def _check_look_ups(mapped: MappedCode) -> None:
    """Decline if the program looks up an op by a name that the mapped code uses."""
    origins, near = mapped.origins, mapped.region.scope.node
    if not (looks := sorted(graph_names.looked_up(origins, near), key=lambda look: tree.order(look[0]))):
        return
    # An op that is given no name is called after its function. An imported graph brings its names along.
    ops = _OF_OPERATORS | {tree.last_name(call.func).replace("_", "") for call in mapped.calls}
    if sessions.calls_near(origins, near, "import_graph_def", "import_meta_graph"):
        ops = set()
    names = claimed_names(mapped)
    for node, parts in looks:
        if _is_named_beside(mapped, node):
            continue
        if names.intersection(parts) or (len(parts) == 1 and parts[0].lower().replace("_", "") in ops):
            reason = f"{node.value!r} may name an op of the per-example code, or be numbered after one"
            raise Declined(node, reason, "Keep the tensor in a variable and use that, then run fix again.")


def _is_named_beside(mapped: MappedCode, look_up: ast.Constant) -> bool:
    """Whether the function of the look-up, outside the map, gives an op that very name, spelled alike."""
    function, outer = tree.scope_of(look_up), tree.parent(look_up)
    if not isinstance(function, tree.Function) or function in (
        mapped.region.scope.node,
        *mapped.scan.functions,
    ):
        return False
    whole = outer if isinstance(outer, ast.BinOp) else look_up
    wanted = re.sub(r":\d+(?=.$)", "", ast.unparse(whole))
    keywords = (node for node in tree.walk_scope(function) if isinstance(node, ast.keyword))
    return any(keyword.arg == "name" and ast.unparse(keyword.value) == wanted for keyword in keywords)


def _check_inner_names(mapped: MappedCode) -> None:
    """Decline a name that starts with `_` or `-` unless the mapped code opens a scope around it.

    Such a name is valid only inside a scope, and the scopes around a map do not reach into it.
    """
    for call in mapped.calls:
        names = sorted(name for name in graph_names.claimed_by(mapped.origins, call) if name[0] in "_-")
        if names and _may_be_outside_scopes(mapped, call, set()):
            reason = f"the name {names[0]!r} is valid only inside a scope, and a map starts with none"
            raise Declined(call, reason, "Start that name with a letter, then run fix again.")


def _may_be_outside_scopes(mapped: MappedCode, call: ast.Call, seen: set[ast.AST]) -> bool:
    """Whether the per-example code can get to a call without opening a name scope."""
    home = tree.scope_of(call)
    blocks = [block for block in tree.enclosing(call) if isinstance(block, ast.With)]
    for block in (
        block for block in blocks if tree.scope_of(block) is home and tree.within(call, block.body)
    ):
        openers = [item.context_expr for item in block.items]
        if any(
            opener in mapped.calls and graph_names.opens_scope(mapped.origins, opener) for opener in openers
        ):
            return False
    if home in seen:
        return False
    callers = [
        caller
        for caller in mapped.calls
        if any(callee.function is home for callee in mapped.origins.calls.callees(caller))
    ]
    return not callers or any(_may_be_outside_scopes(mapped, caller, seen | {home}) for caller in callers)


def _renamed_in_between(mapped: MappedCode) -> list[ast.Call]:
    """Return the variables between the mapped code and the map whose names would change.

    Building the code again after the map claims its names in time only for what comes later.
    """
    if not (renamed := renamed_variables(mapped)):
        return []
    first = min(map(tree.start, mapped.code))
    between: list[ast.AST] = [
        unit for unit in mapped.region.staying(set(mapped.units)) if tree.start(unit) > first
    ]
    between += effects.scan(mapped.origins, between).functions
    return [call for call in renamed if tree.within(call, between)]


def _counted_twice(mapped: MappedCode) -> list[ast.Call]:
    """Return the other variable scopes whose default name gets a new number if the code is built twice."""
    origins, shared = mapped.origins, mapped.stream.shared_body
    own = {name for call in mapped.calls for name in graph_names.default_names(origins, call)}
    if not own or not (is_built_twice(mapped) or (shared and shared.outside)):
        return []
    others = sessions.calls_near(origins, mapped.region.scope.node, "variable_scope")
    return [
        other
        for other in others
        if other not in mapped.calls and own.intersection(graph_names.default_names(origins, other))
    ]
