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


def is_all_seen(mapped: MappedCode) -> bool:
    """Whether every call in the mapped code is known, so that none can hide a seed or a py_func."""
    roots, queue_reads = [*mapped.code, *mapped.scan.functions], mapped.contracts.flow.inventory.queue_reads
    nodes = {node for root in roots for node in tree.walk_scope(root, mapped.sources)}
    # A nested function is listed without its body, unless the scan went into it.
    scanned = {node for node in nodes if isinstance(node, ast.Lambda)} | {*mapped.scan.functions}
    calls = [node for node in nodes if isinstance(node, ast.Call) and node not in queue_reads]
    return not mapped.scan.has(Effect.UNKNOWN, Effect.OUTPUT) and all(
        _is_seen(mapped.origins, call, scanned) for call in calls
    )


def _is_seen(origins: Origins, call: ast.Call, scanned: set[ast.Lambda | Function]) -> bool:
    """Whether the call goes to a known library or method, or only to functions that were scanned."""

    def is_unseen(value: Value) -> bool:
        function = unbound(value)
        if isinstance(value, Instance):
            methods = origins.calls.run_by(value)
            return any(
                isinstance(method, Instance) or (method is not UNKNOWN and is_unseen(method))
                for method in methods
            )
        if isinstance(value, ast.Call):
            return origins.external(value.func) == "functools.partial"
        return value is UNKNOWN or (isinstance(function, ast.Lambda | Function) and function not in scanned)

    if name := origins.external(call.func):
        if _TAKES_FUNCTIONS.fullmatch(name):
            handed = [
                argument
                for argument in arguments.every_argument(call)
                if not isinstance(argument, ast.Lambda)
            ]
            if any(
                is_unseen(value)
                for argument in handed
                for read in scopes.reads_in(argument)
                for value in origins.of(read)
            ):
                return False
        may_pass_seed = arguments.unpacks(call) and Effect.RANDOM in effects_of_call(origins, call)
        return bool(_KNOWN.fullmatch(name)) and not may_pass_seed
    if callees := origins.calls.callees(call):
        values = [
            value
            for called in origins.of(call.func)
            for value in (
                origins.calls.run_by(called) if isinstance(called, ast.ClassDef | Instance) else [called]
            )
        ]
        are_in_project = all(isinstance(value, ast.Lambda | Function | Method) for value in values)
        return are_in_project and all(callee.function in scanned for callee in callees)
    if (classes := origins.of(call.func)) and all(_is_empty_class(origins, cls) for cls in classes):
        return True
    return isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS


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
