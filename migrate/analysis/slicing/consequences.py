"""What follows from moving code into `map`: what has to be built again outside it, and what changes."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.facts import effects, sessions
from migrate.analysis.facts.changes import no_longer_set
from migrate.analysis.facts.effects import Effect
from migrate.analysis.slicing.mapped_code import Moved
from migrate.analysis.slicing.ordering import is_all_seen
from migrate.analysis.slicing.region import Read
from migrate.analysis.tracing.replicas import readers_differ, variable_reads
from migrate.model.pipeline import In, Out, Stream
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.scopes import How
from migrate.semantic.tree import where

_OWN_ITERATOR = "from an iterator of their own, and are no longer taken away from the batches"


def completed(moved: Moved) -> Stream:
    rebuilt_for = _rebuilt_for(moved)
    stream = _for_each_turn(moved, rebuilt_for)
    seeded = moved.scan.has(Effect.SEEDED)
    needs_order = moved.scan.has(Effect.PY_FUNC, Effect.OPAQUE) or moved.draws_under_graph_seed
    return replace(
        stream,
        rebuilt_for=rebuilt_for,
        seeded=seeded,
        needs_order=needs_order,
        is_orderless=not (seeded or needs_order) and is_all_seen(moved),
        changes=(*stream.changes, *_changes(moved, rebuilt_for)),
    )


def _for_each_turn(moved: Moved, rebuilt_for: str) -> Stream:
    """A join's loop ran the Python code once for each source. One map serves all unless that shows."""
    stream, region, fan = moved.stream, moved.region, moved.region.exits[0].fan
    if not fan or not (loop := fan.loop):
        return stream

    def varies(binding: scopes.Binding) -> bool:
        stays = binding not in region.entering and not tree.within(binding.node, moved.code)
        return stays and tree.contains(loop, binding.node)

    varying = [read for node in moved.code for read, seen in region.reads(node) if any(map(varies, seen))]
    visible = [
        node for each in (Effect.PRINT, Effect.PYTHON_RANDOM) for node in moved.scan.effects.get(each, ())
    ]
    [inlet, *others], [branch, *more] = stream.inlets, stream.branches
    is_separate = inlet.fan and not (inlet.shared_queue or others or more or stream.trunk or rebuilt_for)
    if not (varying or visible) or not is_separate or moved.draws_under_graph_seed:
        if varying:
            return _in_turn(moved, varying)
        changes = [f"{where(each)} now runs once, not once for each reader." for each in visible[:1]]
        return replace(stream, changes=tuple(changes))
    if isinstance(loop, ast.For):  # The function is defined in the loop, where it sees each turn's values.
        holders = [each for each in loop.body if any(tree.contains(each, unit) for unit in moved.units)]
        after, names = holders[-1] if holders else None, []
    else:
        after, names = None, [*dict.fromkeys(scopes.name_of(each) or "" for each in varying)]
    branch = replace(branch, body=replace(branch.body, after=after))
    return replace(stream, branches=(branch,), maps_each_source=True, loop_variables=tuple(names))


def _in_turn(moved: Moved, varying: list[Read]) -> Stream:
    """Threads that treat the examples of one source differently, by their number."""
    stream, fan = moved.stream, moved.region.exits[0].fan
    assert fan
    assert fan.loop
    numbers = variable_reads(fan)
    is_one_source = all(each.shared_queue or not each.fan for each in stream.inlets)
    is_plain = is_one_source and not stream.trunk and len(stream.branches) == 1 and not fan.pick
    is_counted = fan.count and not any(isinstance(each, ast.Call) for each in ast.walk(fan.count))
    for read in varying:
        if read not in numbers or not is_plain or not is_counted or moved.region.exits[0].way is Out.RUNNER:
            raise readers_differ(read)
    change = f"The examples now take the variants of {where(fan.loop)} in turn, not by the timing of threads."
    return replace(stream, loop_variables=(tree.last_name(varying[0]),), changes=(change,))


def is_built_twice(moved: Moved) -> bool:
    return bool(_rebuilt_for(moved))


def _rebuilt_for(moved: Moved) -> str:
    trunk, scan = moved.stream.trunk, moved.scan
    if trunk and trunk.outside and not trunk.outside_from:  # The trunk is built outside anyway.
        own = [unit for each in moved.stream.branches for unit in each.body.statements]
        scan = effects.scan(moved.origins, [*own, *moved.region.values], moved.sources)
    if _leaves_attributes(moved):
        return "attributes"
    if scan.has(Effect.SUMMARY):
        return "summaries"
    added = scan.effects.get(Effect.COLLECTION, ())
    return "collections" if any(_is_collected(moved, each) for each in added) else ""


def _leaves_attributes(moved: Moved) -> bool:
    """Whether attributes would be left holding tensors from inside the map."""
    private = {each for inlet in moved.stream.inlets for each in inlet.reads}
    restored = {name for each in moved.region.exits for name in each.names}
    if any(b.is_attribute and b.node not in private and b.name not in restored for b in moved.bindings):
        return True
    methods = [each for each in moved.scan.functions if each.name != "__init__"]
    stores = [b for each in methods for b in scopes.scope(each).attribute_bindings() if b.how is How.ASSIGNED]
    return any(any(destinations.foreign_reads(moved.origins, each)) for each in stores)


def _is_collected(moved: Moved, node: ast.expr | ast.stmt) -> bool:
    """Whether anything may read the collection that this adds to."""
    key = arguments.argument(node, 0, "name") if isinstance(node, ast.Call) else None
    if not isinstance(key, ast.Constant):
        return True
    asked = sessions.collections_read(moved.origins, node)
    return any(tree.is_constant(each, key.value) or isinstance(each, ast.Name) for each in asked)


def _changes(moved: Moved, rebuilt_for: str) -> Iterator[str]:
    trunk, found = moved.stream.trunk, moved.scan.effects
    if trunk and trunk.outside and not trunk.outside_from:
        place = where(tree.statement_of(moved.outside[0]))
        yield f"The single examples used at {place} now come {_OWN_ITERATOR}."
    if rebuilt_for:
        place = where(moved.region.exits[0].node)
        yield f"The examples for the per-example {rebuilt_for} of {place} now come {_OWN_ITERATOR}."
    elif not (trunk and trunk.outside):
        for node in found.get(Effect.COLLECTION, ()):
            yield f"The collection that {where(node)} adds to stays empty. Nothing in the project reads it."
    for node in (*found.get(Effect.ASSERT, ()), *found.get(Effect.PY_FUNC, ())):
        if isinstance(tree.parent(node), ast.Expr):
            yield f"{where(node)} never ran, because nothing depends on it. Inside the map it will."
    for inlet in (each for each in moved.stream.inlets if each.entry.way is In.LIFTED and each.target):
        fields = [b for b in moved.region.entering if inlet.target and tree.contains(inlet.target, b.node)]
        if not all(map(scopes.uses_of, fields)):
            yield f"The fields that {where(inlet.entry.node)} leaves unused are now computed too."
    gone = [each for inlet in moved.stream.inlets if inlet.target for each in inlet.reads]
    for target in (*gone, *moved.region.dropped_keys()):
        if isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store):
            yield no_longer_set(target)
