"""Makes the changes of behaviour that a finding lists."""

import ast

from migrate.model.findings import Change, ChangeKind
from migrate.semantic import arguments, tree


def change(kind: ChangeKind, node: tree.Located, text: str, name: str = "") -> Change:
    """Return a change of behaviour of the given kind, placed at the node."""
    return Change(kind, tree.source_of(node).place(node), text, name)


def no_longer_set(attribute: ast.expr) -> Change:
    """Report that the rewritten code no longer assigns the attribute."""
    text = f"{tree.brief(attribute)} ({tree.where(attribute)}) is no longer set."
    name = tree.last_name(attribute)
    return change(ChangeKind.ATTRIBUTE_LOST, attribute, f"{text} Nothing in the project reads it.", name)


def collection_lost(adding: ast.expr | ast.stmt) -> Change:
    """Report that what the node adds to a graph collection no longer arrives there."""
    text = f"The collection that {tree.where(adding)} adds to stays empty. Nothing in the project reads it."
    return change(ChangeKind.COLLECTION_LOST, adding, text, _literal_name(adding))


def gauge_lost(summary: ast.stmt) -> Change:
    """Report that a summary of how full a queue is has been removed."""
    text = f"The summary of how full the queue is ({tree.where(summary)}) is gone."
    return change(ChangeKind.SUMMARY_LOST, summary, text, _literal_name(summary))


def tag_renumbered(summary: ast.Call) -> Change:
    """Report that a summary's tag may lose its numeric suffix."""
    text = f"The tag of {tree.where(summary)} may lose a number, since the input no longer claims that name."
    return change(ChangeKind.NAMES, summary, text, _literal_name(summary))


def graph_seed_dropped(draw: ast.expr | ast.stmt) -> Change:
    """Report that a map draws without the graph's seed."""
    text = "The input's random values no longer repeat from run to run: under the graph's seed,"
    return change(ChangeKind.RANDOM_VALUES, draw, f"{text} {tree.where(draw)} would repeat other draws.")


def new_signature(function: tree.Function, text: str) -> Change:
    """Report that a function's signature changes. `text` follows the function's name and place."""
    whole = f"{function.name}() ({tree.where(function)}) {text}"
    return change(ChangeKind.SIGNATURE, function, whole, function.name)


def _literal_name(node: ast.expr | ast.stmt) -> str:
    """Return the call's `name` argument if that is a string literal, or an empty string."""
    call = node.value if isinstance(node, ast.Expr) else node
    name = arguments.argument(call, 0, "name") if isinstance(call, ast.Call) else None
    return name.value if isinstance(name, ast.Constant) and isinstance(name.value, str) else ""
