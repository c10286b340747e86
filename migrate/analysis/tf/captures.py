"""What a value built outside a dataset depends on. A dataset evaluates such a value once, or not at all."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from migrate.analysis.tf.effects import Effect, effects_of_call, scan
from migrate.analysis.tf.library import LOADS_ARRAYS
from migrate.analysis.tf.value_info.definitions import computation, computations_behind, operands
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Value

_CHANGING = {
    *(Effect.RANDOM, Effect.PY_FUNC, Effect.STREAM, Effect.PLACEHOLDER),
    *(Effect.VARIABLE, Effect.TABLE, Effect.GRAPH, Effect.CONTROL_FLOW, Effect.OUTPUT),
}
# What these give does not follow their arguments.
_SELF_CONTAINED = {
    Effect.STREAM,
    Effect.PLACEHOLDER,
    Effect.VARIABLE,
    Effect.TABLE,
    Effect.ASSERT,
}
_STATIC_CALLS = re.compile(r"builtins\.(len|int|float|str|x?range|isinstance)|(numpy|os|math|glob)\..*")


@dataclass(frozen=True)
class Capture:
    """Something with state or an effect that a value depends on, such as a variable or a random op."""

    effect: Effect
    # The call that makes the variable, table, placeholder or draw.
    maker: ast.Call
    # The value is that thing itself, not something computed from it.
    direct: bool


def captures(origins: Origins, node: ast.expr) -> list[Capture]:
    """Return the variables, placeholders, random ops and other effects that the expression depends on."""
    return captures_of(origins, origins.with_mutations(node))


def captures_of(origins: Origins, values: Iterable[Value], inside: Collection[ast.AST] = ()) -> list[Capture]:
    """Return the variables, placeholders, random ops and other effects that the values depend on.

    `inside` is the code that runs within the dataset anyway, and is left out.
    """
    found, pending = [], [(value, True) for value in values]
    seen = set(pending)
    for value, direct in pending:
        computed = computation(value)
        if computed is None or tree.within(computed, inside):
            continue
        if isinstance(computed, ast.Call):
            effects = effects_of_call(origins, computed)
            lasting = effects & (_CHANGING | {Effect.ASSERT})
            found += [Capture(effect, computed, direct and value is computed) for effect in lasting]
            found += _in_branches(origins, computed) if Effect.CONTROL_FLOW in effects else []
            if effects & _SELF_CONTAINED or is_static(origins, computed):
                continue
        holds = direct and isinstance(computed, ast.List | ast.Tuple | ast.Dict)
        fresh = {
            (operand, holds)
            for node in operands(origins, computed)
            for operand in origins.with_mutations(node)
        }
        fresh |= {(member, direct) for member in reflected(origins, computed)}
        pending += fresh - seen
        seen |= fresh
    return sorted(
        set(found), key=lambda capture: (tree.order(capture.maker), capture.effect.value, capture.direct)
    )


def unseen_makers(origins: Origins, node: ast.expr) -> list[ast.Call]:
    """Return the calls of unknown code that the value is computed from. Each may make any kind of tensor."""

    def hides_operands(call: ast.Call) -> bool:
        if is_static(origins, call) or _loads_arrays(origins, call):
            return True
        return bool(effects_of_call(origins, call) & _SELF_CONTAINED)

    calls = [
        found for found in computations_behind(origins, node, hides_operands) if isinstance(found, ast.Call)
    ]
    unseen = [call for call in calls if Effect.UNKNOWN in effects_of_call(origins, call)]
    return sorted((call for call in unseen if not _loads_arrays(origins, call)), key=tree.order)


def _loads_arrays(origins: Origins, call: ast.Call) -> bool:
    return bool(LOADS_ARRAYS.fullmatch(origins.external(call.func)))


def reflected(origins: Origins, node: ast.AST) -> Iterator[Value]:
    """Yield the values that the node may give if it is a call of `getattr` with a known name."""
    if isinstance(node, ast.Call) and origins.external(node.func) == "builtins.getattr" and node.args[1:]:
        for name in (value.value for value in origins.of(node.args[1]) if isinstance(value, ast.Constant)):
            yield from origins.attribute(origins.with_mutations(node.args[0]), str(name))


def _in_branches(origins: Origins, call: ast.Call) -> list[Capture]:
    """Return the effects in the functions that are passed to `tf.cond` or other control flow."""
    made = scan(origins, [call]).effects
    return [
        Capture(effect, node, direct=False)
        for effect in _CHANGING.intersection(made)
        for node in made[effect]
        if isinstance(node, ast.Call) and not tree.contains(call, node)
    ]


def is_static(origins: Origins, call: ast.Call) -> bool:
    """Whether the call gives a Python value, whatever tensor it is asked about."""
    is_run = Effect.SESSION in effects_of_call(origins, call)
    return is_run or bool(_STATIC_CALLS.fullmatch(origins.external(call.func)))
