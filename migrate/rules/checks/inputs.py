"""unsliced-arrays and placeholder-upstream: a stage is given something that it cannot use as meant."""

import ast
from collections.abc import Iterator

from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.model.legacy import Kind, LegacyCall
from migrate.rules.dependence import Dependence
from migrate.rules.script import Fault
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins


def check_call(origins: Origins, call: LegacyCall) -> Iterator[Fault]:
    """Yield a fault if a stage depends on a placeholder, or batches whole arrays as one example."""
    if (
        call.kind not in (Kind.PRODUCER, Kind.SOURCE, Kind.BATCHER)
        or arguments.unpacks(call.node)
        or not call.arguments
    ):
        return
    data = call.get("tensors") or call.get("tensors_list") or next(iter(call.arguments.values()))
    for placeholder in sorted(Dependence(origins).placeholders(data), key=tree.order)[:1]:
        yield Fault(
            "placeholder-upstream",
            call.node,
            f"{call.name} depends on a placeholder, and the runner's thread that evaluates it feeds nothing",
            "Pass the value itself, or put it in a variable whose initializer you feed.",
            call.node,
            ((placeholder, "the placeholder"),),
            outlives="a dataset is not fed either",
        )
    is_many = call.may_set("enqueue_many")
    rows = structures.items(origins, data) or ([data.values] if isinstance(data, ast.Dict) else [])
    given = [item for row in rows for item in row]
    if call.get("tensors") and not is_many and given and all(_is_array(origins, item) for item in given):
        yield Fault(
            "unsliced-arrays",
            call.node,
            "without enqueue_many, these whole arrays count as one example, so each batch holds"
            " copies of all the data",
            "Pass enqueue_many=True, or take single rows with slice_input_producer.",
            call.node,
            outlives="the rewrite is faithful, and repeats the whole arrays too",
        )


def _is_array(origins: Origins, node: ast.expr) -> bool:
    """Whether the expression is a NumPy array or a list of literals, or a tensor made from one."""

    def is_wrapped(value: object) -> bool:
        if not isinstance(value, ast.Call) or not value.args:
            return False
        wraps = origins.external(value.func) in (
            "tf.constant",
            "tf.convert_to_tensor",
            "tf.cast",
            "tf.to_float",
        )
        return wraps and _is_array(origins, value.args[0])

    is_list = all(
        isinstance(value, ast.List)
        and len(value.elts) > 1
        and all(isinstance(item, ast.Constant) for item in value.elts)
        for value in origins.with_mutations(node)
    )
    if any(_is_from_decorated(origins, value) for value in _calls_assigned_to(node)):
        return False
    return (
        structures_of(origins, node) == {Structure.ARRAY} or is_list or all(map(is_wrapped, origins.of(node)))
    )


def _calls_assigned_to(node: ast.expr) -> list[ast.Call]:
    """Return the calls whose results the variable is assigned from."""
    bindings = scopes.bindings_of(node) if isinstance(node, ast.Name) else ()
    values = [getattr(tree.statement_of(binding.node), "value", None) for binding in bindings]
    return [value for value in values if isinstance(value, ast.Call)]


def _is_from_decorated(origins: Origins, call: ast.Call) -> bool:
    """Whether a decorator stands between the call and its function, and may make tensors of its arrays."""
    return any(getattr(callee.function, "decorator_list", None) for callee in origins.calls.callees(call))
