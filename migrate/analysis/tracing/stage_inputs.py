"""Checks the values that a dataset is built from. It evaluates them once, and a queue did so anew."""

import ast

from migrate.analysis.facts.captures import Capture, captures
from migrate.analysis.facts.effects import Effect
from migrate.analysis.facts.structures import Structure, items, structures_of
from migrate.analysis.tracing.examples import ExampleFlow
from migrate.model.declined import ON_THE_BATCH, ZIP_BY_HAND, Declined
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Body, Branch, Exit, ExitKind, Stream
from migrate.semantic import destinations, tree
from migrate.semantic.arguments import Callee
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function

# These go into the mapped function, or are not used at all.
_NOT_CAPTURED = {"tensors", "tensors_list", "keep_input", "input_length", "name", "dataset", "dtypes"}
_PROBLEMS = {
    Effect.PLACEHOLDER: (
        "a placeholder, and a dataset would not see what is fed to it",
        "Apply it to the batch, after get_next(), or feed it once to an initializable iterator.",
    ),
    Effect.RANDOM: (
        "a random tensor made elsewhere, which a dataset would draw only once",
        "Make the random tensor next to the code that uses it, then run fix again.",
    ),
    Effect.PY_FUNC: (
        "a py_func made elsewhere, which a dataset would call only once",
        "Make it next to the code that uses it and run fix again, or use Dataset.from_generator.",
    ),
    Effect.VARIABLE: (
        "a variable, and a dataset would not follow its changes as the queue did",
        ON_THE_BATCH,
    ),
    Effect.TABLE: (
        "a lookup made outside the per-example code, which may run before its table is ready",
        "Move the lookup next to the code that uses it, then run fix again.",
    ),
    Effect.GRAPH: (
        "something taken from the graph, which may be a variable or a placeholder",
        "Pass the tensor itself, or apply it to the batch; then run fix again.",
    ),
    Effect.STREAM: (
        "another input pipeline, in a way that cannot be followed",
        ZIP_BY_HAND,
    ),
}


def refuse(node: ast.expr, capture: Capture) -> Declined:
    what, next_step = _PROBLEMS[capture.effect]
    return Declined(node, f"{tree.brief(node)} depends on {what} ({tree.where(capture.maker)})", next_step)


def check_arguments(origins: Origins, call: LegacyCall) -> bool:
    """Returns whether the dataset captures a variable, and so needs an initializer."""
    needs_initializer = False
    is_data = call.kind in (Kind.PRODUCER, Kind.SOURCE)
    for position, parameter in enumerate(call.api.parameters.split()):
        if (argument := call.get(parameter)) and parameter not in _NOT_CAPTURED:
            needs_initializer |= check_value(origins, argument, is_data and position == 0)
    return needs_initializer


def check_value(origins: Origins, node: ast.expr, is_data: bool) -> bool:
    found = [each for each in captures(origins, node) if each.effect is not Effect.ASSERT]
    for capture in found:
        if not (is_data and capture.effect is Effect.VARIABLE and _is_never_assigned(origins, capture.maker)):
            raise refuse(node, capture)
    return bool(found)


def _is_never_assigned(origins: Origins, maker: ast.Call) -> bool:
    if not origins.external(maker.func).endswith(("Variable", "get_variable")):
        return False
    trainable = next((each.value for each in maker.keywords if each.arg == "trainable"), None)
    users = [tree.parent(use) for use in destinations.follow(origins, maker).uses]
    names = [tree.last_name(each.func if isinstance(each, ast.Call) else each) for each in users]
    return tree.is_constant(trainable, False) and not any(
        n.startswith(("assign", "load", "scatter")) for n in names
    )


def check_arrays(flow: ExampleFlow, exit_: Exit) -> Stream:
    """A stage that no source feeds: it must be given plain arrays."""
    origins, call = flow.origins, flow.inventory.calls.get(exit_.node)
    next_step = (
        "If these are examples from other code, migrate both by hand; if the function is dead, delete it."
    )
    if exit_.kind is not ExitKind.BATCH or not call or call.has(Trait.JOINS) or len(exit_.values) > 1:
        raise Declined(exit_.node, "no producer or reader can be seen to feed this", next_step)
    [value] = exit_.values
    function = tree.scope_of(value)
    is_given = any(isinstance(root, ast.arg) and not _is_setting(root) for root in flow.roots(value))
    if is_given and isinstance(function, Function) and not origins.calls.references(function):
        reason = f"nothing in this project calls {function.name}(), so what it batches cannot be seen"
        raise Declined(exit_.node, reason, next_step)
    needs_initializer = check_value(origins, value, is_data=True)
    if not tree.is_constant(call.get("enqueue_many"), True):
        for item in (each for row in items(origins, value) or [[value]] for each in row):
            if not _is_array(origins, item):
                raise Declined(
                    item, f"no producer or reader can be seen to feed {tree.brief(item)}", next_step
                )
    return Stream((), None, (Branch((exit_,), Body(())),), needs_initializer)


def _is_setting(parameter: ast.arg) -> bool:
    """A parameter with a default is a setting, not the examples."""
    function = tree.parent(tree.parent(parameter))
    return isinstance(function, Function) and (
        parameter.arg == "self" or bool(Callee(function).default(parameter))
    )


def _is_array(origins: Origins, node: ast.expr) -> bool:
    def is_constant(value: object) -> bool:
        name = origins.external(value.func) if isinstance(value, ast.Call) else ""
        is_cast = name in ("tf.cast", "tf.convert_to_tensor") and isinstance(value, ast.Call) and value.args
        return name == "tf.constant" or bool(
            is_cast and isinstance(value, ast.Call) and _is_array(origins, value.args[0])
        )

    return not structures_of(origins, node) & {Structure.TENSOR, Structure.UNKNOWN} or all(
        map(is_constant, origins.of(node))
    )
