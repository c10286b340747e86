"""Checks that moved code builds a graph that behaves inside `map` as it did outside."""

import ast
import re
from collections.abc import Iterable, Iterator

from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import captures_of, reflected
from migrate.analysis.tf.effects import Effect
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
    for effect, (what, next_step) in _REFUSED.items():
        for node in mapped.scan.effects.get(effect, ()):
            raise Declined(node, f"per-example code {what}", next_step)
    if mapped.draws_under_graph_seed:
        _check_draws_once(mapped)
        _check_draws_in_branches(mapped)
    region = mapped.region
    for read, seen in (each for node in mapped.code for each in region.reads(node)):
        given = [b for b in seen - region.entering if b.kind is BindingKind.PARAMETER and region.is_own(b)]
        if any(map(mapped.contracts.flow.carries, given)):
            reason = f"per-example code uses {tree.brief(read)}, a part of the example that is not batched"
            raise Declined(read, reason, "Batch it too, or remove this use, then run fix again.")


def _check_draws_once(mapped: MappedCode) -> None:
    own = {each.node for each in mapped.region.exits}
    upstream = mapped.contracts.links.upstream_of(mapped.region.exits[0].node) - own
    for exit_ in (each for each in mapped.contracts.entries if each.node in upstream):
        if effects.scan(mapped.origins, [tree.scope_of(exit_.node)]).has(Effect.RANDOM):
            reason = "this and an earlier stage are both random, and under a graph seed two maps draw alike"
            next_step = "Move the random ops into one function, then run fix again."
            raise Declined(mapped.scan.effects[Effect.RANDOM][0], reason, next_step)


def _check_draws_in_branches(mapped: MappedCode) -> None:
    """Inside a map each branch and loop body is a graph of its own, which numbers its random ops afresh."""
    origins = mapped.origins
    draws = effects.unseeded_draws(origins, mapped.scan)
    for call in (each for each in mapped.calls if _BRANCHES.fullmatch(origins.external(each.func))):
        handed = effects.scan(origins, [call])
        bodies = [
            *handed.functions,
            *handed.lambdas,
            *(e for e in tree.walk(call) if isinstance(e, ast.Lambda)),
        ]
        home = tree.scope_of(call)
        is_repeated = tree.loops_around(call) or (
            home in mapped.scan.functions
            and sum(each.function is home for other in mapped.calls for each in origins.calls.callees(other))
            > 1
        )
        for draw in (each for each in draws if tree.within(each, bodies)):
            if is_repeated or len(draws) > 1:
                reason = (
                    "under a graph seed, this draw in a branch or loop would repeat another one in the map"
                )
                raise Declined(draw, reason, "Draw the value before the branch, then run fix again.")


def needs_initializer(mapped: MappedCode) -> bool:
    """A one-shot iterator cannot hold a table or control flow. Any capture that can change is declined."""
    here = {*mapped.code, *mapped.sources}
    everywhere = here | {*mapped.scan.functions, *mapped.scan.lambdas}
    upstream = mapped.contracts.links.upstream_of(mapped.region.exits[0].node)
    found = mapped.scan.has(Effect.LOOKUP)
    outer = [(*each, here) for node in mapped.code for each in _outer_reads(mapped, node, here)]
    for function in (*mapped.scan.functions, *mapped.scan.lambdas):
        outer += [(*each, everywhere) for each in _outer_reads(mapped, function, everywhere)]
        # Default arguments were evaluated where the function was defined.
        outer += [(each, mapped.origins.with_mutations(each), here) for each in function.args.defaults]
    for read, values, inside in outer:
        for capture in captures_of(mapped.origins, values, inside):
            is_own = capture.effect is Effect.STREAM and capture.maker in upstream
            if (capture.effect is Effect.TABLE and capture.direct) or is_computed_once(capture):
                found = True
            elif capture.effect is not Effect.ASSERT and not is_own:
                raise refuse(read, capture)
    return found


def _outer_reads(
    mapped: MappedCode, node: ast.AST, inside: set[ast.AST]
) -> Iterator[tuple[ast.expr, Iterable[Value]]]:
    """The reads of values that were made outside the map, with those values."""
    yield from _reflections(mapped, node)
    variables = (each for each in tree.walk(node) if isinstance(each, scopes.Variable))
    for read in (
        each for each in variables if scopes.is_read(each) and not tree.within(each, mapped.sources)
    ):
        seen = scopes.bindings_of(read) if scopes.name_of(read) else frozenset()
        outer = [b for b in seen if b not in mapped.region.entering and not tree.within(b.node, inside)]
        if bound := [b for b in outer if b.kind is not BindingKind.OUTSIDE]:
            yield read, [value for b in bound for value in mapped.origins.bound(b)]
        if isinstance(read, ast.Attribute) and _is_set_elsewhere(mapped, read, seen):
            yield read, mapped.origins.with_mutations(read)


def _reflections(mapped: MappedCode, node: ast.AST) -> Iterator[tuple[ast.expr, Iterable[Value]]]:
    for call in tree.walk(node):
        if isinstance(call, ast.Call) and (found := [*reflected(mapped.origins, call)]):
            yield call, found


def _is_set_elsewhere(mapped: MappedCode, read: ast.Attribute, seen: frozenset[scopes.Binding]) -> bool:
    """An attribute that this function may not have set, of one of the project's objects or modules."""
    if seen and all(each.kind is not BindingKind.OUTSIDE for each in seen):
        return False
    if seen & mapped.bindings and mapped.region.exits[0].has_towers(TowersKind.FIRST_TURN):
        return False
    flow = mapped.contracts.flow
    is_ours = any(isinstance(owner, Instance | Package) for owner in mapped.origins.of(read.value))
    return is_ours and not flow.has_examples(flow.roots(read.value))
