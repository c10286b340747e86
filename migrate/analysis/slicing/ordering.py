"""Whether the scan saw all that per-example code calls. Only then can order be known not to matter."""

import ast
import re

from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf.effects import Effect, effects_of_call
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance, Method, Value, unbound

# Any other library may hide a seed or a py_func.
_KNOWN = re.compile(r"(?!.*\.([Pp]rint|write_file|timestamp)$)(tf|numpy|math|os\.path)\..*|builtins\.\w+")
_TAKES_FUNCTIONS = re.compile(r".*\.(\w*cond|\w*case|while_loop|\w*map\w*|scan|fold[lr]|reduce)")
_METHODS = {
    *("set_shape", "get_shape", "as_list", "lookup", "format"),
    *("append", "extend", "items", "keys", "values", "update", "pop"),
}
# The functions and lambdas whose effects were collected.
_Scanned = set[ast.Lambda | Function]


def calls_only_known_code(mapped: MappedCode) -> bool:
    """Whether every call in the mapped code is known, so that none can hide a seed or a py_func."""
    roots, queue_reads = [*mapped.code, *mapped.scan.functions], mapped.signatures.flow.inventory.queue_reads
    nodes = {node for root in roots for node in tree.walk_scope(root, mapped.sources)}
    # A nested function is listed without its body, unless the scan went into it.
    scanned = {node for node in nodes if isinstance(node, ast.Lambda)} | {*mapped.scan.functions}
    calls = [node for node in nodes if isinstance(node, ast.Call) and node not in queue_reads]
    return not mapped.scan.has(Effect.UNKNOWN, Effect.OUTPUT) and all(
        _is_seen(mapped.origins, call, scanned) for call in calls
    )


def _is_seen(origins: Origins, call: ast.Call, scanned: _Scanned) -> bool:
    """Whether the call goes to a known library or method, or only to functions that were scanned."""
    if name := origins.external(call.func):
        return _is_known_library_call(origins, call, name, scanned)
    if callees := origins.calls.callees(call):
        return _runs_only_project_code(origins, call) and all(
            callee.function in scanned for callee in callees
        )
    if (classes := origins.of(call.func)) and all(_is_empty_class(origins, cls) for cls in classes):
        return True
    return isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS


def _is_known_library_call(origins: Origins, call: ast.Call, name: str, scanned: _Scanned) -> bool:
    """Whether the library is known, and is passed neither a hidden seed nor an unscanned function."""
    if _TAKES_FUNCTIONS.fullmatch(name):
        handed = [given for given in arguments.every_argument(call) if not isinstance(given, ast.Lambda)]
        values = (value for given in handed for read in scopes.reads_in(given) for value in origins.of(read))
        if any(_may_run_unscanned_code(origins, value, scanned) for value in values):
            return False
    may_pass_seed = arguments.unpacks(call) and Effect.RANDOM in effects_of_call(origins, call)
    return bool(_KNOWN.fullmatch(name)) and not may_pass_seed


def _may_run_unscanned_code(origins: Origins, value: Value, scanned: _Scanned) -> bool:
    """Whether calling the value may run a function that the scan did not go into."""
    if isinstance(value, Instance):
        return any(
            isinstance(method, Instance)
            or (method is not UNKNOWN and _may_run_unscanned_code(origins, method, scanned))
            for method in origins.calls.special_methods(value)
        )
    if isinstance(value, ast.Call):
        return origins.external(value.func) == "functools.partial"
    function = unbound(value)
    return value is UNKNOWN or (isinstance(function, ast.Lambda | Function) and function not in scanned)


def _runs_only_project_code(origins: Origins, call: ast.Call) -> bool:
    """Whether every possible callee is a function, method or lambda of the project."""
    callees: list[Value] = []
    for called in origins.of(call.func):
        if isinstance(called, ast.ClassDef | Instance):
            callees += origins.calls.special_methods(called)
        else:
            callees.append(called)
    return all(isinstance(callee, ast.Lambda | Function | Method) for callee in callees)


def _is_empty_class(origins: Origins, value: Value) -> bool:
    """Whether the value is a class whose construction runs no code, and which nothing patches.

    An example is the record of the CIFAR-10 tutorial.
    """
    if not isinstance(value, ast.ClassDef) or value.decorator_list or value.keywords:
        return False
    bases = (origins.external(base) == "builtins.object" for base in value.bases)
    lines = (
        isinstance(line, ast.Pass) or isinstance(getattr(line, "value", None), ast.Constant)
        for line in value.body
    )
    return all(bases) and all(lines) and all(map(tree.call_of, origins.calls.references(value)))
