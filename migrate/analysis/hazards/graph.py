"""Checks that moved code builds a graph that behaves inside `map` as it did outside."""

import ast
import re
from collections.abc import Iterable, Iterator

from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import captures_of, reflected
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.variables import is_followed
from migrate.analysis.tracing.stage_inputs import is_computed_once, refuse
from migrate.model.declined import ON_THE_BATCH, ZIP_BY_HAND, Declined
from migrate.model.pipeline import TowersKind
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind
from migrate.semantic.values import Instance, Package, Value

_BRANCHES = re.compile(r"tf\.(cond|case|switch_case|while_loop|map_fn)")
_REFUSED = {
    Effect.VARIABLE: ("makes or assigns a variable", ON_THE_BATCH),
    Effect.TABLE: ("makes a lookup table, which nothing would initialize", "Make it first and pass it in."),
    Effect.PLACEHOLDER: ("makes a placeholder, which could not be fed", ON_THE_BATCH),
    Effect.SESSION: ("runs a session", "Move that above the read, then run fix again."),
    Effect.GPU: (
        "asks for a device, and a map runs on the CPU",
        "Remove the device scope, then run fix again.",
    ),
    Effect.STREAM: ("takes from another queue or iterator", ZIP_BY_HAND),
    Effect.GRAPH: (
        "takes something from the graph, which may be a variable or a placeholder",
        "Pass the tensor itself, or apply it to the batch; then run fix again.",
    ),
    Effect.CACHE: (
        "keeps a result for later calls, and a tensor from inside a map is of no use outside",
        "Make the value above the read and pass it in, then run fix again.",
    ),
}


def check(mapped: MappedCode) -> None:
    """Decline mapped code with an op that a map cannot hold, or with random ops that would repeat each other.

    Also decline a use of a parameter with examples that does not come through the dataset.
    """
    for effect, (what, next_step) in _REFUSED.items():
        for node in mapped.scan.effects.get(effect, ()):
            raise Declined(node, f"per-example code {what}", next_step)
    if mapped.draws_under_graph_seed:
        _check_draws_once(mapped)
        if (draw := repeated_draw(mapped)) and mapped.scan.has(Effect.SEEDED):
            reason = "under a graph seed, this draw in a branch or loop would repeat another one in the map"
            raise Declined(draw, reason, "Draw the value before the branch, then run fix again.")
    region = mapped.region
    for read, seen in (found for node in mapped.code for found in region.reads(node)):
        given = [
            binding
            for binding in seen - region.entering
            if binding.kind is BindingKind.PARAMETER and region.is_own(binding)
        ]
        if any(map(mapped.signatures.flow.carries, given)):
            reason = f"per-example code uses {tree.brief(read)}, a part of the example that is not batched"
            raise Declined(read, reason, "Batch it too, or remove this use, then run fix again.")


def _check_draws_once(mapped: MappedCode) -> None:
    """Decline if an earlier stage has random ops too. Under a graph seed, both maps would draw alike."""
    own = {exit_.node for exit_ in mapped.region.exits}
    upstream = mapped.signatures.links.upstream_of(mapped.region.exits[0].node) - own
    for exit_ in (other for other in mapped.signatures.entries if other.node in upstream):
        if effects.scan(mapped.origins, [tree.scope_of(exit_.node)]).has(Effect.RANDOM):
            reason = "this and an earlier stage are both random, and under a graph seed two maps draw alike"
            next_step = "Move the random ops into one function, then run fix again."
            raise Declined(mapped.scan.effects[Effect.RANDOM][0], reason, next_step)


def repeated_draw(mapped: MappedCode) -> ast.expr | ast.stmt | None:
    """Return a random op in a branch or loop that would repeat another under a graph seed, or None.

    Inside a map each branch and loop body is a graph of its own, which numbers its random ops afresh.
    """
    origins = mapped.origins
    draws = effects.unseeded_draws(origins, mapped.scan)
    for call in (call for call in mapped.calls if _BRANCHES.fullmatch(origins.external(call.func))):
        handed = effects.scan(origins, [call])
        bodies = [
            *handed.functions,
            *handed.lambdas,
            *(part for part in tree.walk(call) if isinstance(part, ast.Lambda)),
        ]
        home = tree.scope_of(call)
        is_repeated = tree.loops_around(call) or (
            home in mapped.scan.functions
            and sum(
                callee.function is home for other in mapped.calls for callee in origins.calls.callees(other)
            )
            > 1
        )
        for draw in (draw for draw in draws if tree.within(draw, bodies)):
            if is_repeated or len(draws) > 1:
                return draw
    return None


def needs_initializer(mapped: MappedCode) -> bool:
    """Whether the map captures a table or control flow, which a one-shot iterator cannot hold.

    Decline if it captures anything else that can change.
    """
    here = {*mapped.code, *mapped.sources}
    everywhere = here | {*mapped.scan.functions, *mapped.scan.lambdas}
    upstream = mapped.signatures.links.upstream_of(mapped.region.exits[0].node)
    found = mapped.scan.has(Effect.LOOKUP)
    outer = [(*pair, here) for node in mapped.code for pair in _outer_reads(mapped, node, here)]
    for function in (*mapped.scan.functions, *mapped.scan.lambdas):
        outer += [(*pair, everywhere) for pair in _outer_reads(mapped, function, everywhere)]
        # Default arguments were evaluated where the function was defined.
        outer += [
            (default, mapped.origins.with_mutations(default), here) for default in function.args.defaults
        ]
    for read, values, inside in outer:
        # A lambda that the map calls is built inside it, and its own reads are among these.
        made_outside = [value for value in values if value not in mapped.scan.lambdas]
        for capture in captures_of(mapped.origins, made_outside, inside):
            is_own = capture.effect is Effect.STREAM and capture.maker in upstream
            is_table = capture.effect is Effect.TABLE and capture.direct
            if is_table or is_computed_once(capture) or is_followed(capture):
                found = True
            elif capture.effect is not Effect.ASSERT and not is_own:
                raise refuse(read, capture)
    return found


def _outer_reads(
    mapped: MappedCode, node: ast.AST, inside: set[ast.AST]
) -> Iterator[tuple[ast.expr, Iterable[Value]]]:
    """Yield the reads under the node of values that were made outside the map, with those values."""
    yield from _reflections(mapped, node)
    variables = (node for node in tree.walk(node) if isinstance(node, scopes.Variable))
    for read in (
        variable
        for variable in variables
        if scopes.is_read(variable) and not tree.within(variable, mapped.sources)
    ):
        seen = scopes.bindings_of(read) if scopes.name_of(read) else frozenset()
        outer = [
            binding
            for binding in seen
            if binding not in mapped.region.entering and not tree.within(binding.node, inside)
        ]
        if bound := [binding for binding in outer if binding.kind is not BindingKind.OUTSIDE]:
            yield read, [value for binding in bound for value in mapped.origins.bound(binding)]
        if isinstance(read, ast.Attribute) and _is_set_elsewhere(mapped, read, seen):
            yield read, mapped.origins.with_mutations(read)


def _reflections(mapped: MappedCode, node: ast.AST) -> Iterator[tuple[ast.expr, Iterable[Value]]]:
    """Yield the calls of `getattr` under the node, with the values that each may give."""
    for call in tree.walk(node):
        if isinstance(call, ast.Call) and (found := [*reflected(mapped.origins, call)]):
            yield call, found


def _is_set_elsewhere(mapped: MappedCode, read: ast.Attribute, seen: frozenset[scopes.Binding]) -> bool:
    """Whether the read is an attribute of a project's object or module that other code may have set."""
    if seen and all(binding.kind is not BindingKind.OUTSIDE for binding in seen):
        return False
    if seen & mapped.bindings and mapped.region.exits[0].has_towers(TowersKind.FIRST_TURN):
        return False
    flow = mapped.signatures.flow
    is_in_project = any(isinstance(owner, Instance | Package) for owner in mapped.origins.of(read.value))
    return is_in_project and not flow.has_examples(flow.roots(read.value))
