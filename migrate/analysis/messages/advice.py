"""Next steps that spell out the dataset to write by hand, in the program's own names."""

import ast

from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.model.legacy import LegacyCall
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins


def for_queue_without_runner(origins: Origins, maker: LegacyCall, enqueues: list[ast.Call]) -> str:
    """Return advice on how to replace, by hand, a queue that no QueueRunner fills."""
    given = [values for enqueue in enqueues if (values := arguments.argument(enqueue, 0, "vals"))]
    is_fed = any(
        capture.direct and capture.effect is Effect.PLACEHOLDER
        for values in given
        for capture in captures(origins, values)
    )
    parts = [part for values in given for part in getattr(values, "elts", [values])]
    if not is_fed and any(Structure.TENSOR in structures_of(origins, part) for part in parts):
        return (
            "It holds tensors between runs, and is no input. TensorFlow 2 keeps such queues in tf.queue:"
            " mark it with `# tfdata-migrate: ignore`."
        )
    target = tree.assigned_to(maker.node)
    name = (target and scopes.name_of(target)) or "dataset"
    if is_fed and len(given) == 1 and tree.last_name(enqueues[0].func) == "enqueue_many":
        return (
            f"Write `{name} = tf.data.Dataset.from_tensor_slices({_as_tuple(given[0])})`, take the examples"
            f" from `tf.data.make_initializable_iterator({name})`, and run its initializer, with the same"
            " feed, in place of the enqueue op."
        )
    types = _as_tuple(dtypes) if (dtypes := maker.get("dtypes")) else "types"
    return (
        "Yield the values from a generator `examples()`, write"
        f" `{name} = tf.data.Dataset.from_generator(examples, {types})`, and call get_next() on its iterator"
        " in place of each dequeue."
    )


def _as_tuple(node: ast.expr) -> str:
    """Return code for the node's items as a tuple, since a dataset would take a list for one tensor."""
    if not isinstance(node, ast.List | ast.Tuple):
        is_single = isinstance(node, ast.Constant) or tree.text_of(node).startswith("tf.")
        return ast.unparse(node) if is_single else f"tuple({ast.unparse(node)})"
    return ast.unparse(node.elts[0] if len(node.elts) == 1 else ast.Tuple(node.elts))


def for_unseen_input(origins: Origins, node: ast.expr | ast.stmt, what: str) -> str:
    """Return advice for code whose input, which `what` names, comes from an unknown place."""
    function = tree.scope_of(node)
    if isinstance(function, tree.Function) and not origins.calls.references(function):
        return (
            f"If nothing calls {function.name}(), delete it. Otherwise migrate it with its callers by hand."
        )
    return f"Migrate the code that makes {what} by hand, and give this code a dataset."
