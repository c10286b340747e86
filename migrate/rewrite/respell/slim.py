"""Takes from the package `tf_slim` on TensorFlow 2 what `tf.contrib` had on 1.15.

The old import is tried first, so that nothing changes on 1.15, and nothing has to be installed there.
"""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from migrate.rewrite.file_style import Drafting
from migrate.rewrite.respell import contrib
from migrate.rewrite.respell.table import table
from migrate.semantic import scopes, tree

_MODULES = {
    "tf.contrib.slim.python.slim": "tf_slim",
    "tf.contrib.slim": "tf_slim",
    "tf.contrib.layers.python.layers": "tf_slim.layers",
    "tf.contrib.layers": "tf_slim.layers",
    "tf.contrib.framework.python.ops.add_arg_scope": "tf_slim.add_arg_scope",
    "tf.contrib.framework.python.ops": "tf_slim.ops",
    "tf.contrib.framework": "tf_slim",
    "tf.contrib.losses": "tf_slim.losses",
    "tf.contrib.metrics.python.ops": "tf_slim.metrics",
    "tf.contrib.metrics": "tf_slim.metrics",
}
# How slim reaches each package of `tf.contrib` that it holds, on either version.
_IN_SLIM = {"slim": "", "layers": "", "framework": "", "losses": ".losses", "metrics": ".metrics"}
_SLIM = "tf.contrib.slim"


@dataclass
class Translated:
    """What one file now takes from `tf_slim`."""

    # The imports and the names that work on TensorFlow 2 now.
    done: list[ast.expr | ast.stmt] = field(default_factory=list)
    # The names that are reached through those imports, and that `tf_slim` lacks.
    lacking: list[ast.expr] = field(default_factory=list)


@cache
def _names() -> Mapping[str, frozenset[str]]:
    """Return the public names of each module of `tf_slim`, from the generated `slim_names.txt`."""
    text = Path(__file__).with_name("slim_names.txt").read_text("utf-8")
    return {module: frozenset(words.split()) for module, words in re.findall(r"\[(.*)\]([^\[]*)", text)}


def exists(dotted: str) -> bool:
    """Whether `tf_slim` has the name, as far as its modules lead."""
    module = "tf_slim"
    for word in dotted.split(".")[1:]:
        inner = f"{module}.{word}"
        if inner not in _names() and word not in _names()[module]:
            return False
        below = [name for name in (inner, f"tf_slim.data.{word}") if name in _names()]
        if not below:
            break
        module = below[0]
    return True


def in_tf_slim(dotted: str) -> str:
    """Return the name in `tf_slim` for one of `tf.contrib`, or "" if it has none."""
    old = next((module for module in _MODULES if f"{dotted}.".startswith(f"{module}.")), "")
    new = old and _MODULES[old] + dotted.removeprefix(old)
    return new if new and exists(new) else ""


def translate(drafting: Drafting, module: tree.Index, nodes: Collection[ast.AST]) -> Translated:
    """Rewrite the file's imports of slim's packages, and the dotted names of them among the nodes."""
    result, origins = Translated(), drafting.origins
    aliases = [statement for statement in module.source.tree.body if _is_alias(drafting, statement)]
    spelled = [
        node
        for node in sorted(module.attributes.get("contrib", ()), key=tree.start)
        if node in nodes and not tree.within(node, aliases) and _is_in_slim(drafting, node)
    ]
    name = _variable(drafting, spelled[0], [*aliases, *module.imports]) if spelled else ""
    for node in spelled:
        package = tree.parent(node)
        assert isinstance(package, ast.Attribute)
        drafting.draft(node).replace(package, name + _IN_SLIM[package.attr])
        result.done.append(_whole_name(node))
    dropped = contrib.drop_unused(drafting, module.source, kept=name)
    for statement in (*aliases, *contrib.imports_in(module.source)):
        if statement not in dropped and (lines := _from_tf_slim(statement)):
            error = "AttributeError" if statement in aliases else "ImportError"
            draft = drafting.draft(statement)
            draft.before(statement, _guarded(drafting, draft.text(statement), error, lines, statement))
            draft.drop(statement)
            result.done.append(statement)
    for node in (node for node in nodes if isinstance(node, ast.Attribute) and node is _whole_name(node)):
        dotted = origins.external(node)
        if dotted.startswith(f"{_SLIM}.") and "contrib" not in tree.text_of(node) and not in_tf_slim(dotted):
            result.lacking.append(node)
    return result


def _whole_name(node: ast.expr) -> ast.expr:
    """Return the longest dotted name that starts with the node."""
    while isinstance(outer := tree.parent(node), ast.Attribute):
        node = outer
    return node


def _is_alias(drafting: Drafting, statement: ast.stmt) -> bool:
    """Whether the statement is `slim = tf.contrib.slim`, under any name."""
    match statement:
        case ast.Assign(targets=[ast.Name()], value=ast.Attribute(ast.Attribute(attr="contrib")) as value):
            return drafting.origins.external(value) == _SLIM
    return False


def _is_in_slim(drafting: Drafting, node: ast.Attribute) -> bool:
    """Whether the name that starts with this `tf.contrib` can be reached through slim on both versions."""
    dotted = drafting.origins.external(_whole_name(node))
    package, _, rest = dotted.removeprefix("tf.contrib.").partition(".")
    if any(
        entry.old == dotted.removeprefix("tf.") for entry in table().rebuilt
    ):  # TensorFlow itself will do.
        return False
    if package not in _IN_SLIM or contrib.is_guarded(node) or not (rest or package == "slim"):
        return False
    return exists(f"tf_slim{_IN_SLIM[package]}.{rest}".rstrip("."))


def _variable(drafting: Drafting, first_use: ast.Attribute, imports: list[ast.stmt]) -> str:
    """Return the module's name for slim. It gets one above the first use, if it has none there."""
    body = tree.source_of(first_use).tree.body
    top = next(statement for statement in body if tree.contains(statement, first_use))
    for binding in scopes.visible("slim", first_use):
        is_above = any(tree.contains(statement, binding.node) for statement in body[: body.index(top)])
        if (
            is_above
            and tree.within(binding.node, imports)
            and "contrib" in tree.text_of(tree.statement_of(binding.node))
        ):
            return "slim"
    name = drafting.names.fresh(top, "slim", "contrib_slim")
    old, new = f"{name} = {tree.text_of(first_use)}.slim", [f"import tf_slim as {name}"]
    drafting.draft(top).above(top, ["", *_guarded(drafting, old, "AttributeError", new, top), ""])
    return name


def _guarded(drafting: Drafting, old: str, error: str, new: list[str], at: ast.stmt) -> list[str]:
    """Return the lines that run the new imports where the old code raises the error."""
    attempt, fallback = (drafting.nested(lines, at) for lines in (old.split("\n"), new))
    return ["try:", *attempt, f"except {error}:  # TensorFlow 2", *fallback]


def _from_tf_slim(statement: ast.stmt) -> list[str]:
    """Return imports that bind the statement's names from `tf_slim`; nothing if it lacks one of them."""
    if isinstance(statement, ast.Assign):
        return [f"import tf_slim as {tree.text_of(statement.targets[0])}"]
    assert isinstance(statement, ast.Import | ast.ImportFrom)
    lines = []
    for alias in statement.names:
        old = ".".join(filter(None, [getattr(statement, "module", ""), alias.name.strip("*")]))
        new, name = in_tf_slim(old.replace("tensorflow", "tf", 1)), alias.asname or alias.name
        if not new or "." in name:
            return []
        module, _, last = new.rpartition(".")
        if name == "*":
            lines.append(f"from {new} import *")
        else:
            lead = f"from {module} " if module else ""
            lines.append(f"{lead}import {last}" + ("" if last == name else f" as {name}"))
    return lines
