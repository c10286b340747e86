"""Names in the graph. Checkpoints and look-ups rely on them, and a name is numbered if it was used before."""

import ast
import re
from collections.abc import Iterable, Iterator

from migrate.analysis.tf import effects, sessions
from migrate.analysis.tf.effects import Effect
from migrate.semantic import arguments, destinations, tree
from migrate.semantic.origins import ANY, Origins

_SCOPES = ("name_scope", "variable_scope", "op_scope")
_SUMMARIES = ("scalar", "image", "histogram", "audio", "text", "tensor_summary")
_LOOK_UPS = ("get_tensor_by_name", "get_operation_by_name", "as_graph_element")


def claimed_by(origins: Origins, call: ast.Call) -> set[str]:
    """Return the names that a TensorFlow call gives its scope or its op.

    The name `a/b` counts as both parts.
    """
    if not origins.external(call.func).startswith("tf."):
        return set()
    given = [
        keyword.value for keyword in call.keywords if keyword.arg in ("name", "default_name", "name_or_scope")
    ]
    given += call.args[:3] if tree.last_name(call.func) in _SCOPES else []
    return {
        part for argument in given for name in texts(origins, argument) for part in name.split("/") if part
    }


def texts(origins: Origins, node: ast.expr) -> list[str]:
    """Return the string literals that the expression may be."""
    return [
        value.value
        for value in origins.of(node)
        if isinstance(value, ast.Constant) and isinstance(value.value, str)
    ]


def variables_named(
    origins: Origins, names: set[str], near: ast.AST, skip: Iterable[ast.AST]
) -> Iterator[ast.Call]:
    """Yield the calls outside `skip` that use one of the names for a variable, or for a scope around one."""
    skipped = set(skip)
    for call in sessions.calls_near(origins, near, *_SCOPES, "Variable") if names else ():
        if names & claimed_by(origins, call) and not tree.within(call, skipped):
            made = effects.scan(origins, [tree.statement_of(call)]).effects.get(Effect.VARIABLE, ())
            # get_variable takes no notice of name scopes.
            if any(
                re.search(r"Variable\(|keras|minimize|apply_grad", tree.text_of(variable))
                for variable in made
            ):
                yield call


def variables_named_like_ops(origins: Origins, calls: list[ast.Call], near: ast.AST) -> Iterator[ast.Call]:
    """Yield the variables whose names collide with the default name of one of the calls.

    An op without a name is called after its function, and names that differ in case count as one.
    """
    ops = [call for call in calls if origins.external(call.func).startswith("tf.")]
    for call in sessions.calls_near(origins, near, "Variable") if ops else ():
        names = {name.lower() for name in claimed_by(origins, call)}
        alike = (
            (op for op in ops if tree.last_name(op.func).removeprefix("reduce_") in names) if names else ()
        )
        if not all(is_in_a_scope(origins, op) for op in alike) and not is_in_a_scope(origins, call):
            yield call


def opens_scope(origins: Origins, node: ast.expr) -> bool:
    """Whether the node is a call of `tf.name_scope`, `tf.variable_scope` or `tf.op_scope`."""
    return isinstance(node, ast.Call) and origins.external(node.func) in [f"tf.{name}" for name in _SCOPES]


def is_in_a_scope(origins: Origins, node: ast.AST) -> bool:
    """Whether a name scope or variable scope is around the node, or around a call that leads to it."""
    return any(sessions.blocks_around(origins, node, scope) for scope in _SCOPES)


def summaries_named(
    origins: Origins, names: set[str], near: ast.AST, skip: Iterable[ast.AST]
) -> Iterator[ast.Call]:
    """Yield the summaries whose tags contain one of the names, as their own or as an enclosing scope's."""
    skipped = set(skip)
    for call in sessions.calls_near(origins, near, *_SCOPES, *_SUMMARIES) if names else ():
        is_scope = tree.last_name(call.func) in _SCOPES
        tags = [
            part for given in call.args[:1] for name in texts(origins, given) for part in name.split("/")[:1]
        ]
        if names & claimed_by(origins, call) or (not is_scope and names.intersection(tags)):
            made = effects.scan(origins, [tree.statement_of(call) if is_scope else call]).effects
            if not tree.within(call, skipped):
                yield from (
                    summary for summary in made.get(Effect.SUMMARY, ()) if isinstance(summary, ast.Call)
                )


def name_reads(origins: Origins, batcher: ast.Call) -> Iterator[ast.expr]:
    """Yield the places where the program reads `.name` or `.op` of the batcher's result."""
    for wrapping in ((), (ANY,)):
        for use in destinations.follow(origins, batcher, wrapping).uses:
            outer = tree.parent(use)
            if isinstance(outer, ast.Attribute) and outer.attr in ("name", "op"):
                yield outer


def default_names(origins: Origins, call: ast.Call) -> list[str]:
    """Return the `default_name` strings of a `tf.variable_scope` call. These are numbered across maps too."""
    given = arguments.argument(call, 1, "default_name")
    return texts(origins, given) if given and origins.external(call.func) == "tf.variable_scope" else []


def looked_up(origins: Origins, near: ast.AST) -> Iterator[tuple[ast.Constant, list[str]]]:
    """Yield the strings that may name an op or a tensor, each with its parts, without numeric suffixes."""
    pattern = rf"""\w:\d+(?=["'])|{"|".join(_LOOK_UPS)}|\.run(?=\(\s*\[?["'])"""
    for module in origins.program.mentioning(pattern, near=near, is_pattern=True):
        for node in origins.memo(("looked up", module), lambda module=module: _names_in(origins, module)):  # type: ignore[misc]
            path = str(node.value).partition(":")[0].strip("/")
            yield node, [re.sub(r"_\d+$", "", part) for part in path.split("/")]


def _names_in(origins: Origins, module: tree.Index) -> Iterator[ast.Constant]:
    """Yield the string literals that look like a tensor's name, or are used to look one up."""
    for node in tree.walk(module.source.tree):
        if isinstance(node, ast.Constant) and re.fullmatch(r"[\w./%{}-]*\w:\d+", str(node.value)):
            yield from [] if re.search(r"(?i)[cgt]pu:|task:|host:|\d\.\d", str(node.value)) else [node]
        elif isinstance(node, ast.Call) and tree.last_name(node.func) in (*_LOOK_UPS, "run"):
            given = [
                item
                for argument in arguments.every_argument(node)[:1]
                for item in getattr(argument, "elts", [argument])
            ]
            if tree.last_name(node.func) != "run":  # The name may be put together.
                given = [
                    part for argument in given for part in tree.walk(argument) if isinstance(part, ast.expr)
                ]
            values = [value for argument in given for value in origins.of(argument)]
            yield from (
                value for value in values if isinstance(value, ast.Constant) and isinstance(value.value, str)
            )
