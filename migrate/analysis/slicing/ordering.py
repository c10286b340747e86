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
    roots, queue_reads = [*mapped.code, *mapped.scan.functions], mapped.contracts.flow.inventory.queue_reads
    nodes = {each for root in roots for each in tree.walk_scope(root, mapped.sources)}
    # A nested function is listed without its body, unless the scan went into it.
    scanned = {each for each in nodes if isinstance(each, ast.Lambda)} | {*mapped.scan.functions}
    calls = [each for each in nodes if isinstance(each, ast.Call) and each not in queue_reads]
    return not mapped.scan.has(Effect.UNKNOWN, Effect.OUTPUT) and all(
        _is_seen(mapped.origins, each, scanned) for each in calls
    )


def _is_seen(origins: Origins, call: ast.Call, scanned: set[ast.Lambda | Function]) -> bool:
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
            handed = [each for each in arguments.every_argument(call) if not isinstance(each, ast.Lambda)]
            if any(
                is_unseen(v) for each in handed for read in scopes.reads_in(each) for v in origins.of(read)
            ):
                return False
        may_pass_seed = arguments.unpacks(call) and Effect.RANDOM in effects_of_call(origins, call)
        return bool(_KNOWN.fullmatch(name)) and not may_pass_seed
    if callees := origins.calls.callees(call):
        values = [
            each
            for called in origins.of(call.func)
            for each in (
                origins.calls.run_by(called) if isinstance(called, ast.ClassDef | Instance) else [called]
            )
        ]
        are_ours = all(isinstance(each, ast.Lambda | Function | Method) for each in values)
        return are_ours and all(each.function in scanned for each in callees)
    if (classes := origins.of(call.func)) and all(_is_empty_class(origins, each) for each in classes):
        return True
    return isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS


def _is_empty_class(origins: Origins, value: Value) -> bool:
    """Such as the record of the CIFAR-10 tutorial. Making one runs no code, unless the class is patched."""
    if not isinstance(value, ast.ClassDef) or value.decorator_list or value.keywords:
        return False
    bases = (origins.external(each) == "builtins.object" for each in value.bases)
    lines = (
        isinstance(e, ast.Pass) or isinstance(getattr(e, "value", None), ast.Constant) for e in value.body
    )
    return all(bases) and all(lines) and all(map(tree.call_of, origins.calls.references(value)))
