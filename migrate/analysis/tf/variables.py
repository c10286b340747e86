"""Which variables a dataset can follow while the program changes them."""

import ast

from migrate.analysis.tf import effects, sessions
from migrate.analysis.tf.captures import Capture, captures
from migrate.analysis.tf.library import Effect
from migrate.model.legacy import LegacyCall, Trait
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins


def is_setting_variable(origins: Origins, maker: ast.Call) -> bool:
    """Whether the call makes a variable that is not trained, such as a step count or a table of rows."""
    is_plain = origins.external(maker.func) in ("tf.Variable", "tf.get_variable")
    return is_plain and _passes(maker, "trainable", False)


def is_resource_variable(maker: ast.Call) -> bool:
    """Whether the call makes a variable with `use_resource=True`."""
    return _passes(maker, "use_resource", True)


def is_followed(capture: Capture) -> bool:
    """Whether a map that has this capture reads the variable anew for each example."""
    return capture.effect is Effect.VARIABLE and capture.direct and is_resource_variable(capture.maker)


def is_computed_each_epoch(origins: Origins, source: LegacyCall) -> bool:
    """Whether a map can take the place of a source that computes its tensor from variables in each epoch."""
    tensor = source.get("tensor") if source.has(Trait.UNQUEUED) else None
    if not tensor or not (found := effects.scan(origins, [tensor])).effects.keys() <= {Effect.RANDOM}:
        return False
    if found.functions or (found.effects and sessions.sets_graph_seed(origins, tensor)):
        return False
    captured = [capture for read in scopes.reads_in(tensor) for capture in captures(origins, read)]
    return bool(captured) and all(map(is_followed, captured))


def _passes(call: ast.Call, name: str, value: bool) -> bool:
    return any(keyword.arg == name and tree.is_constant(keyword.value, value) for keyword in call.keywords)
