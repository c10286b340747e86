"""Whether AutoGraph, which `map` applies, could make per-example code behave differently.

Code that ran under queues never had a tensor in a test or a loop, so AutoGraph leaves its plain `if` and
`for` as they are. What is listed here it refuses, or gets wrong, on 1.15 or on 2.x.
"""

import ast
from collections.abc import Iterator, Sequence

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.rewrite.file_style import Drafting
from migrate.semantic import scopes, tree

_STATEMENTS: dict[type[ast.AST], str] = {
    ast.Try: "try",
    ast.While: "while",
    ast.Break: "break",
    ast.Continue: "continue",
    ast.Global: "global",
    ast.Nonlocal: "nonlocal",
    ast.Delete: "del",
    ast.Yield: "yield",
    ast.YieldFrom: "yield",
}
_READS_ITS_FRAME = ("super", "locals", "globals", "vars", "eval", "exec")


def why_unconverted(context: Drafting, code: Sequence[ast.AST]) -> str:
    """Return a few words on why AutoGraph has to leave the code alone, or "" if it need not."""
    found = effects.scan(context.origins, code)
    if misread := next(_misread(context, code), ""):
        return f"AutoGraph may break {misread}."
    for function in found.functions:
        if misread := next(_misread(context, [function]), ""):
            return f"AutoGraph may break {misread} in {getattr(function, 'name', 'a lambda')}."
    for call in found.effects.get(Effect.UNKNOWN, ()):
        callee = tree.last_name(call.func) if isinstance(call, ast.Call) else ""
        return f"AutoGraph may break {f'{callee}()' if callee else 'the code that this calls'}."
    return ""


def _misread(context: Drafting, body: Sequence[ast.AST]) -> Iterator[str]:
    """Yield words for each part of the code that AutoGraph refuses or gets wrong."""
    nodes = [node for root in body for node in tree.walk(root)]
    for node in nodes:
        if word := _STATEMENTS.get(type(node)):
            yield f"the `{word}`"
        elif isinstance(node, ast.For) and (node.orelse or _has_comprehension(node)):
            yield "the `for`"
        elif isinstance(node, ast.Raise) and not _raises_builtin(context, node):
            yield "the `raise`"
        elif isinstance(node, ast.Call) and scopes.name_of(node.func) in _READS_ITS_FRAME:
            yield f"`{scopes.name_of(node.func)}()`"
        elif isinstance(node, ast.Attribute) and node.attr.startswith("__") and not node.attr.endswith("__"):
            yield f"`{node.attr}`"
    if _closes_over_a_branch(nodes, body):
        yield "the closures"


def _has_comprehension(loop: ast.For) -> bool:
    return any(
        isinstance(node, tree.Comprehension) for statement in loop.body for node in tree.walk(statement)
    )


def _raises_builtin(context: Drafting, node: ast.Raise) -> bool:
    """AutoGraph raises these again with the same type."""
    maker = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    kinds = ("Exception", "ValueError", "TypeError", "RuntimeError", "NotImplementedError", "AssertionError")
    return maker is not None and context.origins.external(maker).removeprefix("builtins.") in kinds


def _closes_over_a_branch(nodes: list[ast.AST], body: Sequence[ast.AST]) -> bool:
    """Whether an inner function reads what an `if` or `for` assigns. AutoGraph would hide that from it."""
    blocks = [node for node in nodes if isinstance(node, ast.If | ast.For)]
    stores = [
        e for block in blocks for e in tree.walk(block) if isinstance(getattr(e, "ctx", None), ast.Store)
    ]
    assigned = {store.id for store in stores if isinstance(store, ast.Name)}
    is_function = len(body) == 1 and isinstance(body[0], tree.Function)
    inner = [node for node in nodes[is_function:] if isinstance(node, tree.Function | ast.Lambda)]
    return any(read.id in assigned for function in inner for read in scopes.outer_reads(function))
