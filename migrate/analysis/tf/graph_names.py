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
    """The names that a TensorFlow call spells for its scope or its op. "a/b" counts as both."""
    if not origins.external(call.func).startswith("tf."):
        return set()
    given = [each.value for each in call.keywords if each.arg in ("name", "default_name", "name_or_scope")]
    given += call.args[:3] if tree.last_name(call.func) in _SCOPES else []
    return {part for each in given for name in texts(origins, each) for part in name.split("/") if part}


def texts(origins: Origins, node: ast.expr) -> list[str]:
    return [
        each.value
        for each in origins.of(node)
        if isinstance(each, ast.Constant) and isinstance(each.value, str)
    ]


def variables_named(
    origins: Origins, names: set[str], near: ast.AST, skip: Iterable[ast.AST]
) -> Iterator[ast.Call]:
    """Other calls that claim one of the names, and pass its number on to a variable."""
    skipped = set(skip)
    for call in sessions.calls_near(origins, near, *_SCOPES, "Variable") if names else ():
        if names & claimed_by(origins, call) and not tree.within(call, skipped):
            made = effects.scan(origins, [tree.statement_of(call)]).effects.get(Effect.VARIABLE, ())
            # get_variable takes no notice of name scopes.
            if any(re.search(r"Variable\(|keras|minimize|apply_grad", tree.text_of(each)) for each in made):
                yield call


def variables_named_like_ops(origins: Origins, calls: list[ast.Call], near: ast.AST) -> Iterator[ast.Call]:
    """An op without a name is called after its function, and names that differ in case count as one."""
    ops = [each for each in calls if origins.external(each.func).startswith("tf.")]
    for call in sessions.calls_near(origins, near, "Variable") if ops else ():
        names = {each.lower() for each in claimed_by(origins, call)}
        alike = (e for e in ops if tree.last_name(e.func).removeprefix("reduce_") in names) if names else ()
        if not all(is_in_a_scope(origins, each) for each in alike) and not is_in_a_scope(origins, call):
            yield call


def opens_scope(origins: Origins, node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and origins.external(node.func) in [f"tf.{name}" for name in _SCOPES]


def is_in_a_scope(origins: Origins, node: ast.AST) -> bool:
    return any(sessions.blocks_around(origins, node, each) for each in _SCOPES)


def summaries_named(
    origins: Origins, names: set[str], near: ast.AST, skip: Iterable[ast.AST]
) -> Iterator[ast.Call]:
    """The summaries whose tags have one of the names, as their own or as that of a scope around them."""
    skipped = set(skip)
    for call in sessions.calls_near(origins, near, *_SCOPES, *_SUMMARIES) if names else ():
        is_scope = tree.last_name(call.func) in _SCOPES
        tags = [
            part for given in call.args[:1] for name in texts(origins, given) for part in name.split("/")[:1]
        ]
        if names & claimed_by(origins, call) or (not is_scope and names.intersection(tags)):
            made = effects.scan(origins, [tree.statement_of(call) if is_scope else call]).effects
            if not tree.within(call, skipped):
                yield from (e for e in made.get(Effect.SUMMARY, ()) if isinstance(e, ast.Call))


def name_reads(origins: Origins, batcher: ast.Call) -> Iterator[ast.expr]:
    """Where the program asks a batch for its name or its op."""
    for wrapping in ((), (ANY,)):
        for use in destinations.follow(origins, batcher, wrapping).uses:
            outer = tree.parent(use)
            if isinstance(outer, ast.Attribute) and outer.attr in ("name", "op"):
                yield outer


def default_names(origins: Origins, call: ast.Call) -> list[str]:
    """Those of a variable scope. They are counted across maps too."""
    given = arguments.argument(call, 1, "default_name")
    return texts(origins, given) if given and origins.external(call.func) == "tf.variable_scope" else []


def looked_up(origins: Origins, near: ast.AST) -> Iterator[tuple[ast.Constant, list[str]]]:
    """The strings that may name an op or a tensor, each with its parts, without their numbers."""
    pattern = rf"""\w:\d+(?=["'])|{"|".join(_LOOK_UPS)}|\.run(?=\(\s*\[?["'])"""
    for module in origins.program.mentioning(pattern, near=near, is_pattern=True):
        for node in origins.once(("looked up", module), lambda module=module: _names_in(origins, module)):  # type: ignore[misc]
            path = str(node.value).partition(":")[0].strip("/")
            yield node, [re.sub(r"_\d+$", "", each) for each in path.split("/")]


def _names_in(origins: Origins, module: tree.Index) -> Iterator[ast.Constant]:
    for node in tree.walk(module.source.tree):
        if isinstance(node, ast.Constant) and re.fullmatch(r"[\w./%{}-]*\w:\d+", str(node.value)):
            yield from [] if re.search(r"(?i)[cgt]pu:|task:|host:|\d\.\d", str(node.value)) else [node]
        elif isinstance(node, ast.Call) and tree.last_name(node.func) in (*_LOOK_UPS, "run"):
            given = [e for each in arguments.every_argument(node)[:1] for e in getattr(each, "elts", [each])]
            if tree.last_name(node.func) != "run":  # The name may be put together.
                given = [e for each in given for e in tree.walk(each) if isinstance(e, ast.expr)]
            values = [value for each in given for value in origins.of(each)]
            yield from (
                each for each in values if isinstance(each, ast.Constant) and isinstance(each.value, str)
            )
