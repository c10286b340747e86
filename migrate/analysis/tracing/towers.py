"""Batchers that split the examples of one stream, as the towers of a model do."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from migrate.analysis.tf import sessions
from migrate.analysis.tf.invariance import are_alike, is_steady
from migrate.analysis.tracing import choices
from migrate.analysis.tracing.choices import Group
from migrate.analysis.tracing.inventory import QUEUES
from migrate.analysis.tracing.replicas import shares_queue
from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Entry, EntryKind, Exit, ExitKind, Towers, TowersKind
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function


def marked(contracts: SignatureChanges, group: Group) -> Group:
    """The same exits, with the towers that each stands for. Twins become one exit."""
    first = min(group, key=lambda each: tree.start(each.node))
    if not group[first] or not all(each.kind is ExitKind.BATCH and not each.replicas for each in group):
        return group
    if twins := _twins(contracts, first, group):
        return {replace(first, towers=Towers(TowersKind.TWINS, first.statement, twins)): group[first]}
    if _is_method_for_towers(contracts, group[first]):
        return {
            replace(each, towers=Towers(TowersKind.METHOD, each.statement)): entries
            for each, entries in group.items()
        }
    if len(group) > 1:
        return group
    if last := _end_of_first_turn(contracts, first, group[first]):
        return {replace(first, statement=last, towers=Towers(TowersKind.FIRST_TURN, last)): group[first]}
    if loop := loop_of(contracts, first, group[first]):
        home = tree.statement_of(loop)
        return {replace(first, towers=Towers(TowersKind.LOOP, home)): group[first]}
    return group


def _twins(contracts: SignatureChanges, first: Exit, group: Group) -> tuple[ast.Call, ...]:
    """The later batchers, if they say the same as the first, and cannot be reached without it."""
    calls = contracts.flow.inventory.calls
    one, *others = (calls[each.node] for each in sorted(group, key=lambda each: tree.start(each.node)))
    are_twins = all(
        each.name == one.name
        and all(
            are_alike(one.get(name), each.get(name)) for name in {*one.arguments, *each.arguments} - {"name"}
        )
        and tree.is_before(first.statement, each.node)
        and tree.loops_around(each.node) == tree.loops_around(one.node)
        for each in others
    )
    is_pure = not any(isinstance(e, ast.Call) for each in one.arguments.values() for e in ast.walk(each))
    settings = [e for name, each in one.arguments.items() if name != "tensors" for e in ast.walk(each)]
    are_steady = all(
        is_steady(contracts.origins, each) for each in settings if isinstance(each, ast.Attribute)
    )
    return tuple(each.node for each in others) if are_twins and is_pure and are_steady else ()


def _is_method_for_towers(contracts: SignatureChanges, entries: set[Entry]) -> bool:
    """Whether it batches its object's examples, and may be called again."""
    for entry in entries:
        here = tree.scope_of(entry.node)
        if entry.kind is EntryKind.ATTRIBUTE and scopes.name_of(entry.node) and isinstance(here, Function):
            return here.name != "__init__" and destinations.runs_repeatedly(contracts.origins, here)
    return False


def _end_of_first_turn(contracts: SignatureChanges, exit_: Exit, entries: set[Entry]) -> ast.stmt | None:
    """As in `if tower == 0:`, which makes the source for this turn or call and for the later ones."""
    found = {choices.holding(each, exit_) for each in entries}
    statement = found.pop()
    if found or not statement or statement.orelse or not tree.is_before(statement, exit_.node):
        return None
    carrying = _examples_read(contracts, exit_)
    lasts = tree.loops_around(statement) or all(each.is_attribute for each in carrying)
    if not lasts or not carrying or not all(tree.contains(statement, each.node) for each in carrying):
        return None
    return [each for each in statement.body if any(tree.contains(each, b.node) for b in carrying)][-1]


def _examples_read(contracts: SignatureChanges, exit_: Exit) -> list[Binding]:
    reads = [each for value in exit_.values for each in scopes.reads_in(value)]
    seen = [b for each in reads for b in scopes.bindings_of(each) if b.kind is not BindingKind.OUTSIDE]
    return [each for each in seen if contracts.flow.carries(each)]


def loop_of(contracts: SignatureChanges, exit_: Exit, entries: set[Entry]) -> ast.AST | None:
    """The outermost loop around the batcher whose turns all take from the same sources."""
    if exit_.kind is not ExitKind.BATCH or exit_.replicas or not entries:
        return None
    loops = reversed(tree.loops_around(exit_.node))
    return next(
        (loop for loop in loops if all(_is_from_outside(contracts, each, loop) for each in entries)), None
    )


def _is_from_outside(contracts: SignatureChanges, entry: Entry, loop: ast.AST) -> bool:
    node, inventory = entry.node, contracts.flow.inventory
    if entry.kind is EntryKind.ATTRIBUTE:
        assert isinstance(node, ast.Attribute)
        return shares_queue(loop, node.value)
    if not tree.contains(loop, node):
        return True
    if not isinstance(node, ast.Call) or entry.kind in (EntryKind.SOURCE, EntryKind.BATCH):
        return False
    given = [inventory.queue_reads[node].queue] if node in inventory.queue_reads else every_argument(node)
    return any(inventory.made_by(each, *QUEUES) and shares_queue(loop, each) for each in given)


def may_fork(contracts: SignatureChanges, exits: list[Exit]) -> bool:
    """Whether each batcher can read the source for itself: it never ends, and their orders are unrelated."""
    calls = contracts.flow.inventory.calls
    if not all(each.kind is ExitKind.BATCH and not (each.replicas or each.towers) for each in exits):
        return False
    if len({tuple(map(ast.dump, each.values)) for each in exits}) > 1:  # They may be meant to stay in step.
        return False
    in_order = [each for each in exits if not calls[each.node].has(Trait.SHUFFLES)]
    sources = _endless_sources(contracts, exits)
    are_mixed = len(in_order) < 2 or all(map(_shuffles_examples, sources))
    return bool(sources) and are_mixed and not sessions.sets_graph_seed(contracts.origins, exits[0].node)


def _endless_sources(contracts: SignatureChanges, exits: list[Exit]) -> list[LegacyCall]:
    """None of them, if any stage may end or has a seed."""
    calls = contracts.flow.inventory.calls
    upstream = [
        calls[node] for each in exits for node in contracts.links.upstream_of(each.node) if node in calls
    ]
    if any(each.get("num_epochs") or each.get("seed") or each.kind is Kind.QUEUE for each in upstream):
        return []
    return [each for each in upstream if each.kind in (Kind.PRODUCER, Kind.SOURCE)]


def _shuffles_examples(source: LegacyCall) -> bool:
    is_on = "shuffle" not in source.given or tree.is_constant(source.get("shuffle"), True)
    return is_on and source.has(Trait.COLUMNS | Trait.RANGE | Trait.PROVIDES | Trait.READS_FILES)


def rivals(exits: list[Exit]) -> Iterator[tuple[Exit, Exit]]:
    """The pairs that one run can reach."""
    return (pair for pair in combinations(exits, 2) if not tree.exclusive(pair[0].node, pair[1].node))
