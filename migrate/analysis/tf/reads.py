"""The parts of a read: its queue, its key and value, and what its record dataset needs."""

import ast

from migrate.analysis.tf.value_info.definitions import constant, sole_definition
from migrate.analysis.tf.value_info.structures import is_changed_in_place
from migrate.model.legacy import LegacyCall
from migrate.model.pipeline import Exit, ExitKind, QueueRead, RecordHelper
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding
from migrate.semantic.values import External


def key_and_value(read: ast.Call) -> list[ast.expr] | None:
    """Return the two targets of `key, value = read`, or None if the read is not assigned so."""
    target = tree.assigned_to(read)
    is_pair = isinstance(target, ast.Tuple | ast.List) and len(target.elts) == 2
    return target.elts if is_pair and isinstance(target, ast.Tuple | ast.List) else None


def key_target(read: ast.Call) -> ast.expr | None:
    """Return the `key` of `key, value = read`, or None."""
    return pair[0] if (pair := key_and_value(read)) else None


def queue_argument(origins: Origins, call: ast.Call, helper: RecordHelper) -> ast.expr:
    """Return the queue that a call passes to a record helper."""
    found = (callee.argument(call, helper.parameter) for callee in origins.calls.callees(call))
    return next(argument for argument in found if argument)


def reader_arguments(origins: Origins, queue_read: QueueRead) -> dict[str, ast.expr]:
    """Return the arguments for the record dataset that replaces a read: its reader's, and its count."""
    found = dataset_arguments(origins, queue_read.readers[0]) if queue_read.readers else {}
    return found | ({"count": queue_read.count} if queue_read.count else {})


def dataset_arguments(origins: Origins, reader: LegacyCall) -> dict[str, ast.expr]:
    """Return the reader's arguments that its record dataset needs."""
    found = {
        parameter: value
        for parameter, value in reader.arguments.items()
        if parameter != "name" and not tree.is_constant(value, 0, "")
    }
    if "options" in found and (name := _compression(origins, found["options"])) is not None:
        del found["options"]
        found |= {"encoding": ast.Constant(name)} if name else {}
    return found


def reader_settings(origins: Origins, call: LegacyCall) -> dict[str, ast.expr] | None:
    """Return slim's `reader_kwargs` as constants for the record dataset, or None if they are unknown."""
    if not (given := call.get("reader_kwargs")):
        return {}
    spelled = sole_definition(origins, given)
    if not isinstance(spelled, ast.Dict) or is_changed_in_place(origins, spelled):
        return None
    found: dict[str, ast.expr] = {}
    for key, value in zip(spelled.keys, spelled.values, strict=True):
        name = key.value if isinstance(key, ast.Constant) else None
        if name == "options" and (kind := _compression(origins, value)) is not None:
            found["encoding"] = ast.Constant(kind)
        elif name == "skip_header_lines" and isinstance(lines := constant(origins, value), ast.Constant):
            found["skip_header_lines"] = ast.Constant(lines.value or 0)
        elif name != "name":
            return None
    return found


def _compression(origins: Origins, options: ast.expr) -> str | None:
    """Return the compression that a `TFRecordOptions` call names: empty for none, None if it is unknown."""
    call = sole_definition(origins, options)
    if not isinstance(call, ast.Call) or len(every_argument(call)) != 1:
        return None
    if not origins.external(call.func).endswith("TFRecordOptions") or any(
        keyword.arg != "compression_type" for keyword in call.keywords
    ):
        return None
    value = constant(origins, every_argument(call)[0])
    name = value.name.rpartition(".")[2] if isinstance(value, External) else value and value.value
    return {"GZIP": "GZIP", "ZLIB": "ZLIB", "NONE": "", "": ""}.get(str(name))


def bindings_at(exit_: Exit, name: str) -> frozenset[Binding]:
    """Return the bindings of a variable that reach the exit."""
    if exit_.kind is ExitKind.CHOICE:
        return scopes.visible(name, exit_.statement)
    return scopes.bindings_after(name, exit_.statement)
