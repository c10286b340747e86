"""Checks the values that a dataset is built from. It evaluates them once, and a queue did so anew."""

import ast

from migrate.analysis.messages import advice
from migrate.analysis.tf import sessions
from migrate.analysis.tf.captures import Capture, captures, unseen_makers
from migrate.analysis.tf.effects import Effect, scan
from migrate.analysis.tf.value_info.structures import Structure, items, structures_of
from migrate.analysis.tf.variables import is_computed_each_epoch
from migrate.analysis.tracing.examples import ExampleFlow
from migrate.model.declined import ON_THE_BATCH, ZIP_BY_HAND, Declined
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Body, Branch, Exit, ExitKind, Stream
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.arguments import Callee
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function

# These go into the mapped function, or are not used at all.
_NOT_CAPTURED = {"tensors", "tensors_list", "keep_input", "input_length", "name", "dataset", "dtypes"}
_NOT_CAPTURED |= {"labels", "accept_prob_fn", "index", "queues", "features", "reader", "names"}
# The rewrite leaves these out, or spells them twice.
_NOT_EVALUATED_ONCE = {"batch_size", "capacity", "min_after_dequeue", "num_threads", "seed", "name"}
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
    Effect.OUTPUT: (
        "an op made elsewhere that prints, writes or reads the clock, which a dataset would run only once",
        "Make it next to the code that uses it, then run fix again.",
    ),
    Effect.CONTROL_FLOW: (
        "a TensorArray made elsewhere, which lasts for one run of the session only",
        "Use a plain tensor and tf.gather instead, then run fix again.",
    ),
    Effect.STREAM: (
        "another input pipeline, in a way that cannot be followed",
        ZIP_BY_HAND,
    ),
}


def refuse(node: ast.expr, capture: Capture) -> Declined:
    """Return the refusal for a value that depends on something which a dataset cannot capture."""
    what, next_step = _PROBLEMS[capture.effect]
    declined = Declined(
        node, f"{tree.brief(node)} depends on {what} ({tree.where(capture.maker)})", next_step
    )
    declined.variable = capture.maker if capture.effect is Effect.VARIABLE else None
    return declined


def is_computed_once(capture: Capture) -> bool:
    """Whether the capture is a result of control flow, which an initializer can compute beforehand."""
    return capture.effect is Effect.CONTROL_FLOW and tree.last_name(capture.maker.func) != "TensorArray"


def variables_in_place(origins: Origins, call: LegacyCall) -> list[ast.expr]:
    """Return the columns of a source whose variables can be replaced by their initial values.

    That is for programs in which no session is seen that could run an initializer.
    """
    if not call.has(Trait.COLUMNS) or not isinstance(call.get("tensor_list"), ast.List | ast.Tuple):
        return []
    if sessions.runner_starts(origins, call.node) or sessions.managed_sessions(origins, call.node):
        return []
    columns = {
        column: found
        for column in ast.iter_child_nodes(call.first)
        if isinstance(column, ast.expr) and (found := captures(origins, column))
    }
    are_plain = all(
        capture.direct and len(origins.of(column)) == 1 and _holds_constant_data(origins, capture.maker)
        for column, found in columns.items()
        for capture in found
    )
    return [*columns] if are_plain else []


def _holds_constant_data(origins: Origins, maker: ast.Call) -> bool:
    """Whether the call makes a variable that starts from constant data and is never assigned."""
    is_variable = origins.external(maker.func) == "tf.Variable" and _is_never_assigned(origins, maker)
    return is_variable and bool(maker.args) and not captures(origins, maker.args[0])


def check_arguments(origins: Origins, call: LegacyCall) -> bool:
    """Decline arguments that would behave differently in a dataset.

    Return whether the dataset captures a variable or control flow, and so needs an initializer.
    """
    if call.has(Trait.ITERATES):
        makers = origins.of(tree.receiver(call.node))
        return any(
            "initializable" in tree.text_of(maker.func) for maker in makers if isinstance(maker, ast.Call)
        )
    needs_initializer = False
    is_data = call.kind in (Kind.PRODUCER, Kind.SOURCE)
    for position, parameter in enumerate(call.api.parameters.split()):
        argument = call.get(parameter)
        if position == 0 and is_computed_each_epoch(origins, call):
            needs_initializer = True
        elif argument and parameter not in _NOT_CAPTURED:
            needs_initializer |= check_value(origins, argument, is_data and position == 0)
        if argument and parameter in _NOT_EVALUATED_ONCE:
            _check_changes_nothing(origins, argument)
        if argument and parameter == "accept_prob_fn":
            _check_only_computes(origins, argument)
        if argument and parameter == "batch_size":
            check_is_not_fed(origins, argument)
    return needs_initializer


def _check_only_computes(origins: Origins, function: ast.expr) -> None:
    """Decline a function that is to run in a filter, if it has side effects or captures state."""
    bodies = [value for value in origins.of(function) if isinstance(value, Function | ast.Lambda)]
    found = scan(origins, bodies)
    if len(bodies) < len(origins.of(function)) or set(found.effects) - {Effect.CHOICE, Effect.CONTROL_FLOW}:
        reason = f"{tree.brief(function)} may do more than compute a chance from the example"
        raise Declined(function, reason, "Use Dataset.filter with a random draw, then batch.")
    for read in (read for body in (*bodies, *found.functions) for read in scopes.outer_reads(body)):
        for capture in captures(origins, read):
            raise refuse(read, capture)


def _check_changes_nothing(origins: Origins, node: ast.expr) -> None:
    """Decline if evaluating the argument changes Python state."""
    found = scan(origins, [node])
    nodes = [node for root in (node, *found.functions) for node in tree.walk_scope(root)]
    for variable in (node for node in nodes if isinstance(node, scopes.Variable)):
        if _changes_outer_state(variable):
            effect = f"evaluating {tree.brief(node)} changes {tree.brief(variable)}"
            reason = f"{effect}, and may now happen twice or never"
            raise Declined(node, reason, "Assign it to a variable first, then run fix again.")


def _changes_outer_state(node: scopes.Variable) -> bool:
    """Whether the node assigns, mutates or advances something that outlives its function."""
    here = scopes.scope_at(node)
    if getattr(here.node, "name", "") == "__init__":
        return False
    if isinstance(node.ctx, ast.Store):
        return isinstance(node, ast.Attribute) or node.id in here.declared
    is_own = scopes.name_of(node) in here.local and isinstance(here.node, Function)
    return scopes.changes_contents(node) and (
        not is_own or tree.last_name(getattr(tree.parent(node), "func", node)) == "next"
    )


def check_is_not_fed(origins: Origins, count: ast.expr) -> None:
    """Decline if the count of examples is a tensor that may be a key of a feed.

    The count was an input of each run, so even a constant could be fed.
    """
    makers = [value for value in origins.of(count) if isinstance(value, ast.Call)]
    for maker in (call for call in makers if origins.external(call.func).startswith("tf.")):
        for use in destinations.follow(origins, maker).uses:
            outer = tree.parent(use)
            is_stored = isinstance(outer, ast.Subscript) and isinstance(outer.ctx, ast.Store)
            if is_stored or (isinstance(outer, ast.Dict) and use in outer.keys):
                raise refuse(count, Capture(Effect.PLACEHOLDER, maker, direct=True))


def check_value(origins: Origins, node: ast.expr, is_data: bool) -> bool:
    """Decline a value that depends on something which changes. Return whether it needs an initializer.

    With `is_data`, a variable that is never assigned is allowed.
    """
    found = [capture for capture in captures(origins, node) if capture.effect is not Effect.ASSERT]
    for capture in (capture for capture in found if not is_computed_once(capture)):
        if not (is_data and capture.effect is Effect.VARIABLE and _is_never_assigned(origins, capture.maker)):
            raise refuse(node, capture)
    return bool(found)


def _is_never_assigned(origins: Origins, maker: ast.Call) -> bool:
    """Whether the call makes a variable that is not trainable, and that nothing assigns or loads."""
    if not origins.external(maker.func).endswith(("Variable", "get_variable")):
        return False
    trainable = next((keyword.value for keyword in maker.keywords if keyword.arg == "trainable"), None)
    users = [tree.parent(use) for use in destinations.follow(origins, maker).uses]
    names = [tree.last_name(user.func if isinstance(user, ast.Call) else user) for user in users]
    return tree.is_constant(trainable, False) and not any(
        n.startswith(("assign", "load", "scatter")) for n in names
    )


def check_arrays(flow: ExampleFlow, exit_: Exit) -> Stream:
    """Return the stream of a batcher that no source feeds. Decline unless it is given plain arrays."""
    origins, call = flow.origins, flow.inventory.calls.get(exit_.node)
    next_step = advice.for_unseen_input(origins, exit_.node, "these examples")
    if exit_.kind is not ExitKind.BATCH or not call or call.has(Trait.JOINS) or len(exit_.values) > 1:
        raise Declined(exit_.node, "no producer or reader can be seen to feed this", next_step)
    [value] = exit_.values
    function = tree.scope_of(value)
    is_given = any(isinstance(root, ast.arg) and not _is_setting(root) for root in flow.roots(value))
    if is_given and isinstance(function, Function) and not origins.calls.references(function):
        reason = f"nothing in this project calls {function.name}(), so what it batches cannot be seen"
        raise Declined(exit_.node, reason, next_step)
    for maker in unseen_makers(origins, value):
        reason = f"{tree.brief(maker)} cannot be followed, and may give examples from a queue of its own"
        raise Declined(maker, reason, next_step)
    needs_initializer = check_value(origins, value, is_data=True)
    if not tree.is_constant(call.get("enqueue_many"), True):
        for item in (item for row in items(origins, value) or [[value]] for item in row):
            if not _is_array(origins, item):
                raise Declined(
                    item, f"no producer or reader can be seen to feed {tree.brief(item)}", next_step
                )
    return Stream((), None, (Branch((exit_,), Body(())),), needs_initializer)


def _is_setting(parameter: ast.arg) -> bool:
    """Whether the parameter is `self` or has a default, and so is no source of examples."""
    function = tree.parent(tree.parent(parameter))
    return isinstance(function, Function) and (
        parameter.arg == "self" or bool(Callee(function).default(parameter))
    )


def _is_array(origins: Origins, node: ast.expr) -> bool:
    """Whether the value is Python or NumPy data, or a constant tensor made from such data."""

    def is_constant(value: object) -> bool:
        name = origins.external(value.func) if isinstance(value, ast.Call) else ""
        is_cast = name in ("tf.cast", "tf.convert_to_tensor") and isinstance(value, ast.Call) and value.args
        return name == "tf.constant" or bool(
            is_cast and isinstance(value, ast.Call) and _is_array(origins, value.args[0])
        )

    return not structures_of(origins, node) & {Structure.TENSOR, Structure.UNKNOWN} or all(
        map(is_constant, origins.of(node))
    )
