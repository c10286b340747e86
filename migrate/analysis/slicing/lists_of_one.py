"""Inside a map, `tf.cond` and its kin keep a list of one, where outside they gave the bare tensor."""

import ast
from collections.abc import Iterator

from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf import sessions
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.structures import SEQUENCES, structures_of
from migrate.model.declined import Declined
from migrate.semantic import arguments, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function
from migrate.semantic.values import External, unbound


def lists_of_one(mapped: MappedCode) -> tuple[ast.Call, ...]:
    """Return the calls of `tf.cond` and `tf.case` whose list of one has to be unwrapped inside a map.

    Decline if a choice only may return such a list.
    """
    origins, found = mapped.origins, []
    for call in mapped.scan.effects.get(Effect.CHOICE, ()):
        assert isinstance(call, ast.Call)
        results = [result for branch in _branches(origins, call) for result in tree.results_of(branch)]
        are_single = [structures.length(origins, result) == 1 for result in results]
        may_be_single = [
            structures.length(origins, result) in (None, 1) and structures_of(origins, result) & SEQUENCES
            for result in results
        ]
        if not any(may_be_single) or any(keyword.arg == "strict" for keyword in call.keywords):
            continue
        if _is_surely_longer(origins, call):
            continue
        is_plain = origins.external(call.func) in ("tf.cond", "tf.case")
        if not (is_plain and all(are_single) and _has_old_control_flow(origins, call)):
            reason = f"per-example code has a tf.{tree.last_name(call.func)} that may return a list of one"
            raise Declined(call, reason, "Return the bare tensor, then run fix again.")
        found.append(call)
    return tuple(found)


def _is_surely_longer(origins: Origins, call: ast.Call) -> bool:
    """Whether a branch always gives several tensors. Branches of unequal structure raise an error."""
    return any(
        all((structures.length(origins, result) or 0) > 1 for result in tree.results_of(branch))
        for argument in arguments.every_argument(call)
        for branch in origins.of(argument)
        if len(origins.of(argument)) == 1
        and isinstance(branch, Function | ast.Lambda)
        and tree.results_of(branch)
    )


def _branches(origins: Origins, call: ast.Call) -> list[Function | ast.Lambda]:
    """Return the functions that are passed to the call, directly or in containers."""

    def parts(node: ast.expr) -> Iterator[ast.expr]:
        for value in origins.of(node):
            if isinstance(value, ast.List | ast.Tuple | ast.Dict | ast.ListComp):
                yield from (child for child in ast.iter_child_nodes(value) if isinstance(child, ast.expr))

    given = arguments.every_argument(call)
    values = [value for argument in reachable(given, parts) for value in origins.of(argument)]
    functions = [unbound(value) for value in values]
    return [function for function in functions if isinstance(function, Function | ast.Lambda)]


def _has_old_control_flow(origins: Origins, call: ast.Call) -> bool:
    """Whether the call runs with the control flow of TensorFlow 1, which unwraps a list of one.

    TensorFlow 2 keeps the list outside a map too, unless it is told to behave as 1 did.
    """
    is_compat = any(isinstance(value, External) and "compat" in value.name for value in origins.of(call.func))
    return not is_compat or bool(
        sessions.calls_near(origins, call, "disable_v2_behavior", "disable_control_flow_v2")
    )
