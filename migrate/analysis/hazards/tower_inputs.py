"""Towers share one dataset, so all that it is built from has to be the same for each of them."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.hazards import stale_reads
from migrate.analysis.slicing.consequences import is_built_twice
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf import effects
from migrate.analysis.tf.changes import change
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.invariance import is_steady
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind
from migrate.model.pipeline import Body, Exit, Stream, Towers, TowersKind
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind

_ONCE = "Batch once, above the towers, and give each a part with tf.split; then run fix again."
# Building the code once, or twice, is not the same as building it as often as before.
_COUNTS = (Effect.PRINT, Effect.PYTHON_RANDOM, Effect.SUMMARY, Effect.COLLECTION, Effect.SYSTEM)


def check(mapped: MappedCode) -> None:
    if mapped.stream.forks:
        _check_builds_alike(mapped, mapped.code, Effect.PY_FUNC, Effect.UNKNOWN, Effect.SEEDED)
    for exit_ in mapped.region.exits:
        if exit_.has_towers(TowersKind.LOOP):
            _check_loop(mapped, exit_)
        elif exit_.has_towers(TowersKind.METHOD):
            _check_method(mapped, exit_)
        elif exit_.has_towers(TowersKind.FIRST_TURN):
            _check_first_turn(mapped, exit_)


def _check_builds_alike(mapped: MappedCode, code: list[ast.AST], *more: Effect) -> None:
    found = effects.scan(mapped.origins, code, mapped.sources).effects
    for node in (each for effect in (*_COUNTS, *more) for each in found.get(effect, ())):
        reason = "several batchers split these examples, and this would not run as often as it did"
        raise Declined(node, reason, _ONCE)


def _settings(mapped: MappedCode, exit_: Exit) -> list[ast.expr]:
    """The batcher's arguments that go into the dataset."""
    given = mapped.contracts.flow.inventory.calls[exit_.node].arguments
    return [each for name, each in given.items() if name != "name" and each not in exit_.values]


def _outer_reads(mapped: MappedCode, code: list[ast.AST]) -> Iterator[scopes.Variable]:
    """Of what is neither an example nor made by the mapped code. A reader goes into the dataset."""
    inventory = mapped.contracts.flow.inventory
    for read in (each for node in code for each in scopes.reads_in(node)):
        seen = [each for each in scopes.bindings_of(read) if each.kind is not BindingKind.OUTSIDE]
        is_inner = seen and all(each in mapped.bindings or tree.within(each.node, code) for each in seen)
        reading = [each for each in inventory.queue_reads.values() if tree.parent(read) is each.call.func]
        if reading and reading[0].owns_reader:
            yield from _outer_reads(mapped, [each.node for each in inventory.made_by(read, Kind.READER)])
        elif not is_inner and read not in mapped.sources - {
            each.value for each in mapped.stream.named_entries
        }:
            yield read


def _differs(read: ast.expr) -> Declined:
    return Declined(
        read,
        f"the towers split one stream of examples, and {tree.brief(read)} may differ between them",
        _ONCE,
    )


def _check_loop(mapped: MappedCode, exit_: Exit) -> None:
    assert exit_.towers
    loop = exit_.towers.home
    entries = [each.entry.node for each in mapped.stream.named_entries if each.statement]
    inside = [each for each in mapped.code if tree.contains(loop, each)]
    code = [*inside, *_settings(mapped, exit_), *(each for each in entries if tree.contains(loop, each))]
    for node in (*code, exit_.node):
        for block in (
            e for e in tree.enclosing(node)[:-1] if tree.contains(loop, e) and isinstance(e, ast.If | ast.Try)
        ):
            raise Declined(block, "only some turns of the loop may batch these examples", _ONCE)
    _check_builds_alike(mapped, inside)
    if mapped.stream.shared_body and any(tree.contains(loop, each) for each in (*mapped.units, *entries)):
        raise Declined(exit_.node, "the towers split one stream, and also use single examples of it", _ONCE)
    _check_turns_agree(mapped, exit_, loop, code)


def _check_turns_agree(mapped: MappedCode, exit_: Exit, loop: ast.stmt, code: list[ast.AST]) -> None:
    for read in (*_outer_reads(mapped, code), *_reads_of_callees(mapped, code)):
        if any(tree.contains(loop, each.node) for each in scopes.bindings_of(read)):
            raise _differs(read)
    for read in (
        each for node in code for each in scopes.reads_in(node) if _is_from_the_turn_before(each, loop)
    ):
        raise _differs(read)
    others = tree.walk_scope(loop, {*mapped.units, *mapped.region.naming, exit_.statement})
    staying = [each for each in others if isinstance(each, ast.stmt) and not hasattr(each, "body")]
    own = {f"`{each.name}`" for each in scopes.scope_at(loop).made_in(loop)}
    if stale_reads.at_stake(mapped, staying, code) - own:
        raise _differs(mapped.contracts.flow.inventory.calls[exit_.node].node)


def _is_from_the_turn_before(read: scopes.Variable, loop: ast.stmt) -> bool:
    is_assigned = any(tree.contains(loop, each.node) for each in scopes.bindings_of(read))
    return is_assigned and not scopes.is_assigned_first(scopes.name_of(read) or "", read, loop)


def _reads_of_callees(mapped: MappedCode, code: list[ast.AST]) -> Iterator[scopes.Variable]:
    """What the functions that the code calls take from around them, or from their object."""
    for function in effects.scan(mapped.origins, code, mapped.sources).functions:
        yield from scopes.outer_reads(function)
        own = [each for each in scopes.reads_in(function) if isinstance(each, ast.Attribute)]
        yield from (
            each for each in own if any(b.kind is BindingKind.OUTSIDE for b in scopes.bindings_of(each))
        )


def _check_method(mapped: MappedCode, exit_: Exit) -> None:
    _check_builds_alike(mapped, mapped.code)
    is_plain = len(mapped.stream.named_entries) == 1 and not (
        mapped.stream.shared_body or is_built_twice(mapped)
    )
    if not is_plain or tree.loops_around(exit_.node):
        raise Declined(
            exit_.node, "the object's examples are batched more than once, in more than one plain step", _ONCE
        )
    tests = [each.test for each in tree.lineage(exit_.node) if isinstance(each, ast.If | ast.IfExp)]
    reads = [*_outer_reads(mapped, mapped.code), *_reads_of_callees(mapped, mapped.code)]
    for node in (*tests, *_settings(mapped, exit_), *reads):
        if not is_steady(mapped.origins, node):
            raise _differs(node)


def _check_first_turn(mapped: MappedCode, exit_: Exit) -> None:
    """The dataset is built in the branch, before the statements between that and the batcher."""
    settings = _settings(mapped, exit_)
    _check_builds_alike(mapped, [*exit_.values])
    for node in (
        *settings,
        *_outer_reads(mapped, [*exit_.values]),
        *_reads_of_callees(mapped, [*exit_.values]),
    ):
        seen = [b for each in scopes.reads_in(node) for b in scopes.bindings_of(each)]
        is_late = any(
            tree.scope_of(b.node) is tree.scope_of(node) and tree.start(b.node) > tree.start(exit_.statement)
            for b in seen
        )
        if is_late or not is_steady(mapped.origins, node):
            raise _differs(node)


def placed(stream: Stream) -> Stream:
    """With the code of a loop of towers above that loop, and with the change that sharing makes."""
    first = stream.branches[0].exits[0]
    if stream.forks:
        text = f"The batchers of {tree.where(first.node)} split one endless stream. Each now reads all of it."
        return replace(stream, changes=(*stream.changes, change(ChangeKind.OWN_ITERATOR, first.node, text)))
    if not first.towers:
        return stream
    text = (
        f"The consumers of {tree.where(first.node)} now split the batches of one iterator, not the examples."
    )
    stream = replace(stream, changes=(*stream.changes, change(ChangeKind.ORDER, first.node, text)))
    return _above_loop(stream, first.towers) if first.has_towers(TowersKind.LOOP) else stream


def _above_loop(stream: Stream, towers: Towers) -> Stream:
    loop, [branch] = towers.home, stream.branches
    body: Body = branch.body
    if body.after and tree.contains(loop, body.after):
        body = replace(body, after=None)
    named = tuple(
        replace(each, hoisted_above=loop) if each.statement and tree.contains(loop, each.statement) else each
        for each in stream.named_entries
    )
    exits = (replace(branch.exits[0], statement=loop),)
    return replace(stream, named_entries=named, branches=(replace(branch, exits=exits, body=body),))
