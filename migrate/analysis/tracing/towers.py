"""Batchers that split the examples of one stream, as the towers of a model do."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from migrate.analysis.tf import sessions
from migrate.analysis.tracing import choices
from migrate.analysis.tracing.choices import Group
from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Entry, EntryKind, Exit, ExitKind, Towers, TowersKind
from migrate.semantic import call_counts, invariance, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function


def mark_towers(signatures: SignatureChanges, group: Group) -> Group:
    """Return the group with each exit marked with the towers that share it.

    Equal batchers become one exit.
    """
    first = min(group, key=lambda exit_: tree.start(exit_.node))
    if not group[first] or not all(exit_.kind is ExitKind.BATCH and not exit_.replicas for exit_ in group):
        return group
    if twins := _twins(signatures, first, group):
        return {replace(first, towers=Towers(TowersKind.TWINS, first.statement, twins)): group[first]}
    if _is_method_for_towers(signatures, group[first]):
        return {
            replace(exit_, towers=Towers(TowersKind.METHOD, exit_.statement)): entries
            for exit_, entries in group.items()
        }
    if len(group) > 1:
        return group
    if last := _end_of_first_turn(signatures, first, group[first]):
        return {replace(first, statement=last, towers=Towers(TowersKind.FIRST_TURN, last)): group[first]}
    if loop := loop_of(signatures, first, group[first]):
        home = tree.statement_of(loop)
        return {replace(first, towers=Towers(TowersKind.LOOP, home)): group[first]}
    return group


def _twins(signatures: SignatureChanges, first: Exit, group: Group) -> tuple[ast.Call, ...]:
    """Return the later batchers, if they equal the first and cannot be reached without it."""
    calls = signatures.flow.inventory.calls
    one, *others = (calls[exit_.node] for exit_ in sorted(group, key=lambda exit_: tree.start(exit_.node)))
    are_twins = all(
        other.name == one.name
        and all(
            invariance.are_alike(one.get(name), other.get(name))
            for name in {*one.arguments, *other.arguments} - {"name"}
        )
        and tree.is_before(first.statement, other.node)
        and tree.loops_around(other.node) == tree.loops_around(one.node)
        for other in others
    )
    is_pure = not any(
        isinstance(part, ast.Call) for argument in one.arguments.values() for part in ast.walk(argument)
    )
    settings = [
        part for name, argument in one.arguments.items() if name != "tensors" for part in ast.walk(argument)
    ]
    are_invariant = all(
        invariance.is_same_on_each_call(signatures.origins, setting)
        for setting in settings
        if isinstance(setting, ast.Attribute)
    )
    return tuple(other.node for other in others) if are_twins and is_pure and are_invariant else ()


def _is_method_for_towers(signatures: SignatureChanges, entries: set[Entry]) -> bool:
    """Whether a method batches its object's examples, and may be called again on that object."""
    for entry in entries:
        here = tree.scope_of(entry.node)
        if entry.kind is EntryKind.ATTRIBUTE and scopes.name_of(entry.node) and isinstance(here, Function):
            return here.name != "__init__" and call_counts.runs_repeatedly(signatures.origins, here)
    return False


def _end_of_first_turn(signatures: SignatureChanges, exit_: Exit, entries: set[Entry]) -> ast.stmt | None:
    """Return the last statement that makes examples under a guard such as `if tower == 0:`, or None.

    Such a branch makes the source for this iteration or call, and for the later ones.
    """
    found = {choices.separating_if(entry, exit_) for entry in entries}
    statement = found.pop()
    if found or not statement or statement.orelse or not tree.is_before(statement, exit_.node):
        return None
    carrying = _examples_read(signatures, exit_)
    lasts = tree.loops_around(statement) or all(binding.is_attribute for binding in carrying)
    if not lasts or not carrying or not all(tree.contains(statement, binding.node) for binding in carrying):
        return None
    return [
        inner for inner in statement.body if any(tree.contains(inner, binding.node) for binding in carrying)
    ][-1]


def _examples_read(signatures: SignatureChanges, exit_: Exit) -> list[Binding]:
    """Return the bindings with examples that the exit's values read."""
    reads = [read for value in exit_.values for read in scopes.reads_in(value)]
    seen = [
        binding
        for read in reads
        for binding in scopes.bindings_of(read)
        if binding.kind is not BindingKind.OUTSIDE
    ]
    return [binding for binding in seen if signatures.flow.carries(binding)]


def loop_of(signatures: SignatureChanges, exit_: Exit, entries: set[Entry]) -> ast.AST | None:
    """Return the outermost loop around the batcher whose iterations all read the same sources, or None."""
    if exit_.kind is not ExitKind.BATCH or exit_.replicas or not entries:
        return None
    loops = reversed(tree.loops_around(exit_.node))
    return next(
        (loop for loop in loops if all(_is_from_outside(signatures, entry, loop) for entry in entries)), None
    )


def _is_from_outside(signatures: SignatureChanges, entry: Entry, loop: ast.AST) -> bool:
    """Whether the entry takes from the same source on every iteration of the loop."""
    node, inventory = entry.node, signatures.flow.inventory
    if entry.kind is EntryKind.ATTRIBUTE:
        assert isinstance(node, ast.Attribute)
        return invariance.is_loop_invariant(loop, node.value)
    if not tree.contains(loop, node):
        return True
    if not isinstance(node, ast.Call) or entry.kind in (EntryKind.SOURCE, EntryKind.BATCH):
        return False
    return inventory.shared_queue(loop, node) is not None


def may_fork(signatures: SignatureChanges, exits: list[Exit]) -> bool:
    """Whether each batcher can read the source for itself: it never ends, and their orders are unrelated."""
    calls = signatures.flow.inventory.calls
    if not all(exit_.kind is ExitKind.BATCH and not (exit_.replicas or exit_.towers) for exit_ in exits):
        return False
    if len({tuple(map(ast.dump, exit_.values)) for exit_ in exits}) > 1:  # They may be meant to stay in step.
        return False
    in_order = [exit_ for exit_ in exits if not calls[exit_.node].has(Trait.SHUFFLES)]
    sources = _endless_sources(signatures, exits)
    are_mixed = len(in_order) < 2 or all(map(_shuffles_examples, sources))
    return bool(sources) and are_mixed and not sessions.sets_graph_seed(signatures.origins, exits[0].node)


def _endless_sources(signatures: SignatureChanges, exits: list[Exit]) -> list[LegacyCall]:
    """Return the producers and sources behind the exits, or none if any stage may end or has a seed."""
    calls = signatures.flow.inventory.calls
    upstream = [
        calls[node] for exit_ in exits for node in signatures.links.upstream_of(exit_.node) if node in calls
    ]
    if any(call.get("num_epochs") or call.get("seed") or call.kind is Kind.QUEUE for call in upstream):
        return []
    return [call for call in upstream if call.kind in (Kind.PRODUCER, Kind.SOURCE)]


def _shuffles_examples(source: LegacyCall) -> bool:
    """Whether the source shuffles single examples, rather than only file names."""
    is_on = "shuffle" not in source.given or tree.is_constant(source.get("shuffle"), True)
    return is_on and source.has(Trait.COLUMNS | Trait.RANGE | Trait.PROVIDES | Trait.READS_FILES)


def coexisting_pairs(exits: list[Exit]) -> Iterator[tuple[Exit, Exit]]:
    """Yield the pairs of exits that one run can both reach."""
    return (pair for pair in combinations(exits, 2) if not tree.exclusive(pair[0].node, pair[1].node))
