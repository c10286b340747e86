"""Replaces calls of `tf.contrib` by the functions of `helpers.toml`, which are written into the module."""

import ast
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from migrate.rewrite.file_style import Drafting
from migrate.rewrite.respell import contrib
from migrate.semantic import arguments, scopes, tree


@dataclass(frozen=True)
class Helper:
    name: str
    # The end of the dotted name that it stands in for, and the parameters that it shares with that.
    old: str
    takes: str
    code: str


@cache
def table() -> Mapping[str, Helper]:
    """Load the helpers, by their names."""
    found = tomllib.loads(files(__package__).joinpath("helpers.toml").read_text("utf-8"))
    return {name: Helper(name, **entry) for name, entry in found.items()}


def replace_calls(drafting: Drafting, nodes: Iterable[ast.AST]) -> dict[ast.expr, bool]:
    """Rewrite one file's calls that a helper fits. Return each such name, and whether it was replaced."""
    written: dict[str, str] = {}
    found: dict[ast.expr, bool] = {}
    names = [node for node in nodes if isinstance(node, ast.Name | ast.Attribute)]
    for node in sorted(names, key=tree.start):
        if helper := _helper_for(drafting, node):
            found[node] = _fits(helper, node)
            if found[node]:
                drafting.draft(node).replace(node, _define(drafting, helper, node, written))
    return found


def _helper_for(drafting: Drafting, node: ast.expr) -> Helper | None:
    """Return the helper that stands in for the name, or None."""
    dotted = drafting.origins.external(node)
    if not dotted.startswith(("tf.contrib.", "tf_slim.")) or contrib.is_guarded(node):
        return None
    return next((helper for helper in table().values() if dotted.endswith(f".{helper.old}")), None)


def _fits(helper: Helper, node: ast.expr) -> bool:
    """Whether the name is called with the helper's arguments, and its module is at hand in the whole file."""
    call, takes = tree.call_of(node), helper.takes.split()
    if not call or arguments.unpacks(call) or len(call.args) > len(takes):
        return False
    if any(keyword.arg not in takes for keyword in call.keywords):
        return False
    if "{home}" not in helper.code:
        return True
    bases = [inner for inner in ast.walk(node) if isinstance(inner, ast.Name)]
    homes = [tree.scope_of(binding.node) for base in bases for binding in scopes.bindings_of(base)]
    return isinstance(node, ast.Attribute) and all(isinstance(home, ast.Module) for home in homes)


def _define(drafting: Drafting, helper: Helper, node: ast.expr, written: dict[str, str]) -> str:
    """Write the helper and those that it calls above the node's outermost statement. Return its name."""
    if helper.name in written:
        return written[helper.name]
    draft = drafting.draft(node)
    top = next(statement for statement in draft.source.tree.body if tree.contains(statement, node))
    written[helper.name] = drafting.names.fresh(top, helper.name, f"_{helper.name}")
    for other in re.findall(r"{(\w+)}", helper.code):
        if other in table():
            _define(drafting, table()[other], node, written)
    home = drafting.text(node.value) if isinstance(node, ast.Attribute) else ""
    code = helper.code.format(tf=drafting.spelling(top).tf, home=home, **written)
    lines = [line.replace("    ", draft.unit) for line in code.splitlines()]
    draft.above(top, ["", *lines, ""])
    return written[helper.name]
