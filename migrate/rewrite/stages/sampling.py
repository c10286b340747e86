"""Batchers that drop examples at random become a `.filter` with a draw."""

import ast

from migrate.model.dataset import Element, Lambda, Step, step
from migrate.model.declined import Declined
from migrate.model.legacy import LegacyCall, Trait
from migrate.rewrite.context import Context
from migrate.semantic import tree


def steps_of(context: Context, call: LegacyCall, element: Element) -> list[Step]:
    """Return the filter that keeps each example with its chance, for the batchers that drop some."""
    draw = f"{context.spelling(call.node).tf}.random.uniform([])"
    if call.has(Trait.STRATIFIES):
        chance = f"{_chances(context, call)}[label]"
        return [step("filter", Lambda(("tensors", "label"), f"{draw} < {chance}"))]
    if not call.has(Trait.REJECTS):
        return []
    if element.is_unknown or not element.is_tuple:
        reason = f"{tree.brief(call.first)} is not seen to be a list of tensors"
        raise Declined(call.first, reason, "Spell the list out in the call, then run fix again.")
    function = context.operand(call.arguments["accept_prob_fn"])
    if isinstance(call.arguments["accept_prob_fn"], ast.Lambda):  # AutoGraph cannot tell two on a line apart.
        function = context.names.fresh(call.node, "accept_prob", "chance_of")
        _assign(context, call, f"{function} = {context.text(call.arguments['accept_prob_fn'])}")
    chance = f"{function}({context.as_list('tensors', call.node)})"
    return [step("filter", Lambda(("*tensors",), f"{draw} < {chance}"))]


def _chances(context: Context, call: LegacyCall) -> str:
    """Assign each class's chance to be kept, and return the variable. The class most in demand keeps all."""
    tf, name = context.spelling(call.node).tf, context.names.fresh(call.node, "keep_probs", "class_chances")
    wanted, given = (context.text(call.arguments[name]) for name in ("target_probs", "init_probs"))
    ratios = ", ".join(f"{tf}.cast({shares}, {tf}.float32)" for shares in (wanted, given))
    _assign(context, call, f"{name} = {tf}.math.divide_no_nan({ratios})")
    _assign(context, call, f"{name} /= {tf}.reduce_max({name})")
    return name


def _assign(context: Context, call: LegacyCall, line: str) -> None:
    context.draft(call.node).before(tree.statement_of(call.node), context.line(line, call.node))
