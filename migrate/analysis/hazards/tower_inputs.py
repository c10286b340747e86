"""Towers share one dataset, so all that it is built from has to be the same for each of them."""

import ast
from collections.abc import Iterator

from migrate.analysis.hazards import stale_reads
from migrate.analysis.slicing.consequences import is_built_twice
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.model.declined import Declined
from migrate.model.legacy import Kind
from migrate.model.pipeline import Exit, TowersKind
from migrate.semantic import invariance, scopes, tree
from migrate.semantic.scopes import BindingKind

_ONCE = "Batch once, above the towers, and give each a part with tf.split; then run fix again."
# Building the code once, or twice, is not the same as building it as often as before.
_COUNTS = (Effect.PRINT, Effect.PYTHON_RANDOM, Effect.SUMMARY, Effect.COLLECTION, Effect.SYSTEM)


def check(mapped: MappedCode) -> None:
    """Decline if the towers or batchers that share the stream would not all build the same dataset."""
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
    """Decline if the code has an effect that shows how often it is built, such as a print."""
    found = effects.scan(mapped.origins, code, mapped.sources).effects
    for node in (place for effect in (*_COUNTS, *more) for place in found.get(effect, ())):
        reason = "several batchers split these examples, and this would not run as often as it did"
        raise Declined(node, reason, _ONCE)


def _settings(mapped: MappedCode, exit_: Exit) -> list[ast.expr]:
    """Return the batcher's arguments that go into the dataset, other than the examples."""
    given = mapped.signatures.flow.inventory.calls[exit_.node].arguments
    return [argument for name, argument in given.items() if name != "name" and argument not in exit_.values]


def _inputs(mapped: MappedCode, code: list[ast.AST]) -> list[scopes.Variable]:
    """Return the reads by which the code and its callees take anything but examples from around them."""
    return [*_outer_reads(mapped, code), *_reads_of_callees(mapped, code)]


def _outer_reads(mapped: MappedCode, code: list[ast.AST]) -> Iterator[scopes.Variable]:
    """Yield the code's reads of variables that are neither examples nor made by the mapped code.

    A reader goes into the dataset, so the reads in its arguments count in its place.
    """
    inventory = mapped.signatures.flow.inventory
    for read in (variable for node in code for variable in scopes.reads_in(node)):
        seen = [binding for binding in scopes.bindings_of(read) if binding.kind is not BindingKind.OUTSIDE]
        is_inner = seen and all(
            binding in mapped.bindings or tree.within(binding.node, code) for binding in seen
        )
        reading = [
            queue_read
            for queue_read in inventory.queue_reads.values()
            if tree.parent(read) is queue_read.call.func
        ]
        if reading and reading[0].owns_reader:
            yield from _outer_reads(mapped, [reader.node for reader in inventory.made_by(read, Kind.READER)])
        elif not is_inner and read not in mapped.sources - {
            named.value for named in mapped.stream.named_entries
        }:
            yield read


def _differs(read: ast.expr) -> Declined:
    """Return the refusal for a value that may differ between towers."""
    return Declined(
        read,
        f"the towers split one stream of examples, and {tree.brief(read)} may differ between them",
        _ONCE,
    )


def _check_loop(mapped: MappedCode, exit_: Exit) -> None:
    """Decline unless every iteration of a loop of towers batches the examples, and in the same way."""
    assert exit_.towers
    loop = exit_.towers.home
    entries = [named.entry.node for named in mapped.stream.named_entries if named.statement]
    inside = [node for node in mapped.code if tree.contains(loop, node)]
    code = [*inside, *_settings(mapped, exit_), *(entry for entry in entries if tree.contains(loop, entry))]
    for node in (*code, exit_.node):
        for block in (
            outer
            for outer in tree.enclosing(node)[:-1]
            if tree.contains(loop, outer) and isinstance(outer, ast.If | ast.Try)
        ):
            raise Declined(block, "only some turns of the loop may batch these examples", _ONCE)
    _check_builds_alike(mapped, inside)
    if mapped.stream.shared_body and any(tree.contains(loop, node) for node in (*mapped.units, *entries)):
        raise Declined(exit_.node, "the towers split one stream, and also use single examples of it", _ONCE)
    _check_turns_agree(mapped, exit_, loop, code)


def _check_turns_agree(mapped: MappedCode, exit_: Exit, loop: ast.stmt, code: list[ast.AST]) -> None:
    """Decline if the code reads a variable or other state that the loop changes."""
    for read in _inputs(mapped, code):
        if invariance.is_assigned_in(loop, read):
            raise _differs(read)
    for read in (
        variable
        for node in code
        for variable in scopes.reads_in(node)
        if invariance.is_loop_carried(loop, variable)
    ):
        raise _differs(read)
    others = tree.walk_scope(loop, {*mapped.units, *mapped.region.naming, exit_.statement})
    staying = [node for node in others if isinstance(node, ast.stmt) and not hasattr(node, "body")]
    own = {stale_reads.VariableName(binding.name) for binding in scopes.scope_at(loop).made_in(loop)}
    if stale_reads.conflicting_state(mapped, staying, code) - own:
        raise _differs(mapped.signatures.flow.inventory.calls[exit_.node].node)


def _reads_of_callees(mapped: MappedCode, code: list[ast.AST]) -> Iterator[scopes.Variable]:
    """Yield the reads of free variables and of attributes of `self` in the code's callees."""
    for function in effects.scan(mapped.origins, code, mapped.sources).functions:
        yield from scopes.outer_reads(function)
        own = [read for read in scopes.reads_in(function) if isinstance(read, ast.Attribute)]
        yield from (
            read
            for read in own
            if any(binding.kind is BindingKind.OUTSIDE for binding in scopes.bindings_of(read))
        )


def _check_method(mapped: MappedCode, exit_: Exit) -> None:
    """Decline unless a method that is called for each tower batches in the same way on every call."""
    _check_builds_alike(mapped, mapped.code)
    is_plain = len(mapped.stream.named_entries) == 1 and not (
        mapped.stream.shared_body or is_built_twice(mapped)
    )
    if not is_plain or tree.loops_around(exit_.node):
        raise Declined(
            exit_.node, "the object's examples are batched more than once, in more than one plain step", _ONCE
        )
    tests = [outer.test for outer in tree.lineage(exit_.node) if isinstance(outer, ast.If | ast.IfExp)]
    reads = _inputs(mapped, mapped.code)
    for node in (*tests, *_settings(mapped, exit_), *reads):
        if not invariance.is_same_on_each_call(mapped.origins, node):
            raise _differs(node)


def _check_first_turn(mapped: MappedCode, exit_: Exit) -> None:
    """Decline unless the batcher's inputs are the same for all towers, and known in the first one's branch.

    The dataset is built in that branch, before the statements between it and the batcher.
    """
    settings = _settings(mapped, exit_)
    _check_builds_alike(mapped, [*exit_.values])
    for node in (*settings, *_inputs(mapped, [*exit_.values])):
        seen = [binding for read in scopes.reads_in(node) for binding in scopes.bindings_of(read)]
        is_late = any(
            tree.scope_of(binding.node) is tree.scope_of(node)
            and tree.start(binding.node) > tree.start(exit_.statement)
            for binding in seen
        )
        if is_late or not invariance.is_same_on_each_call(mapped.origins, node):
            raise _differs(node)
