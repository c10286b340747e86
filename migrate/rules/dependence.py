"""What a tensor surely depends on. Where it has several possible values, each of them must."""

import ast
from collections.abc import Callable

from migrate.analysis.tf import legacy_calls
from migrate.analysis.tf.captures import is_static
from migrate.analysis.tf.effects import Effect, effects_of_call
from migrate.analysis.tf.value_info.definitions import computation, operands
from migrate.model.legacy import APIS, Kind, Trait
from migrate.semantic.origins import Origins
from migrate.semantic.values import Mutation, Value

Found = frozenset[ast.Call]
_NOTHING: Found = frozenset()


class Dependence:
    """Finds the stages and placeholders that evaluating a tensor surely needs."""

    def __init__(self, origins: Origins) -> None:
        self.origins = origins

    def stages(self, node: ast.expr) -> Found:
        """Return the batchers, slice producers, reads and dequeues that evaluating the node takes from."""
        return self._nearest("stages", node, self.is_stage)

    def placeholders(self, node: ast.expr) -> Found:
        """Return the placeholders that evaluating the node needs."""
        return self._nearest(
            "placeholders", node, lambda call: self.origins.external(call.func) == "tf.placeholder"
        )

    def is_stage(self, call: ast.Call) -> bool:
        """Whether the call's result takes the next element of a queue or an iterator."""
        if name := legacy_calls.api_name(self.origins, call.func):
            return APIS[name].kind in (Kind.BATCHER, Kind.SOURCE) and not APIS[name].traits & Trait.UNQUEUED
        return Effect.STREAM in effects_of_call(self.origins, call)

    def _nearest(self, what: str, node: ast.expr, is_wanted: Callable[[ast.Call], bool]) -> Found:
        """Return the nearest wanted calls that the node depends on, or none unless all its values have some.

        `what` names the query in the cache.
        """

        def of_value(value: Value) -> Found:
            computed = computation(value)
            if isinstance(computed, ast.Call) and is_wanted(computed):
                return frozenset([computed])
            if computed is None or (isinstance(computed, ast.Call) and self.hides_inputs(computed)):
                return _NOTHING
            return _NOTHING.union(
                *(self._nearest(what, operand, is_wanted) for operand in operands(self.origins, computed))
            )

        def find() -> Found:
            values = [
                value
                for value in self.origins.with_mutations(node)
                if not (isinstance(value, ast.Constant) and value.value is None)
            ]
            possible = [of_value(value) for value in values if not isinstance(value, Mutation)]
            added = [of_value(value) for value in values if isinstance(value, Mutation)]
            return _NOTHING.union(*possible if all(possible) else (), *added)

        return self.origins.memo((what, node), find)

    def hides_inputs(self, call: ast.Call) -> bool:
        """Whether evaluating the call's result may not evaluate its arguments."""
        name = self.origins.external(call.func)
        is_other_code = bool(name) and not name.startswith(("tf.", "tf_slim.", "keras.", "builtins."))
        if is_other_code or name.endswith(
            (".Variable", ".get_variable", "cond", "case", "placeholder_with_default")
        ):
            return True
        # The shape of a batch is often folded into a constant.
        is_measure = name in ("tf.shape", "tf.size") and not any(map(_is_of_a_sparse_tensor, call.args[:1]))
        return is_measure or is_static(self.origins, call) or self.is_stage(call)


def _is_of_a_sparse_tensor(node: ast.expr) -> bool:
    """Whether the node is a sparse tensor's values or indices, whose length only a run can tell."""
    return isinstance(node, ast.Attribute) and node.attr in ("values", "indices")
