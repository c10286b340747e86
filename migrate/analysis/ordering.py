"""Whether per-example code surely gives the same results in any order, and so may run in parallel."""

import ast
import re

from migrate.analysis import arguments, tree
from migrate.analysis.effects import Effect, effects_of_call
from migrate.analysis.moved import Moved
from migrate.analysis.origins import Origins
from migrate.analysis.values import UNKNOWN

# Any other library may hide a seed or a py_func.
_KNOWN = re.compile(r"(?!.*\.([Pp]rint|write_file|timestamp)$)(tf|numpy|math|os\.path)\..*|builtins\.\w+")
_METHODS = {
    *("set_shape", "get_shape", "as_list", "lookup", "format"),
    *("append", "extend", "items", "keys", "values", "update", "pop"),
}


def is_orderless(moved: Moved) -> bool:
    if moved.scan.has(Effect.SEEDED, Effect.PY_FUNC, Effect.OPAQUE) or moved.draws_under_graph_seed:
        return False
    nodes = (
        each for root in (*moved.code, *moved.scan.functions) for each in tree.walk_scope(root, moved.sources)
    )
    inventory = moved.demands.flow.inventory
    return all(
        each in inventory.takes or _is_seen(moved.origins, each)
        for each in nodes
        if isinstance(each, ast.Call)
    )


def _is_seen(origins: Origins, call: ast.Call) -> bool:
    if name := origins.external(call.func):
        may_pass_seed = arguments.unpacks(call) and Effect.RANDOM in effects_of_call(origins, call)
        return bool(_KNOWN.fullmatch(name)) and not may_pass_seed
    if origins.calls.callees(call):
        return UNKNOWN not in origins.of(call.func) and not origins.externals(call.func)
    return isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS
