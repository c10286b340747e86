"""What follows from moving code into `map`: what has to be built again outside it, and what changes."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.slicing import static_values
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.ordering import is_all_seen
from migrate.analysis.slicing.region import Read
from migrate.analysis.tf import effects, graph_names, sessions
from migrate.analysis.tf.changes import change, collection_lost, no_longer_set
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.workload import workload
from migrate.analysis.tracing.replicas import readers_differ, variable_reads
from migrate.model.findings import Change, ChangeKind
from migrate.model.pipeline import EntryKind, ExitKind, Stream
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import where

_NAMES = "names that number later variables"
_OWN_ITERATOR = "from an iterator of their own, and are no longer taken away from the batches"


def completed(mapped: MappedCode) -> Stream:
    rebuilt_for = _rebuilt_for(mapped)
    stream = _for_each_turn(mapped, rebuilt_for)
    seeded = mapped.scan.has(Effect.SEEDED)
    unseeded = effects.unseeded_draws(mapped.origins, mapped.scan)
    needs_order = (
        mapped.scan.has(Effect.PY_FUNC, Effect.UNKNOWN, Effect.OUTPUT) or mapped.draws_under_graph_seed
    )
    work = workload(mapped.origins, mapped.calls)
    return replace(
        stream,
        rebuilt_for=rebuilt_for,
        seeded=seeded,
        needs_order=needs_order,
        is_orderless=not (seeded or needs_order) and is_all_seen(mapped),
        has_unknown_code=mapped.scan.has(Effect.UNKNOWN),
        is_costly=work.is_costly,
        has_images=work.has_images,
        has_while_loop=any(
            mapped.origins.external(call.func).endswith(".while_loop") for call in mapped.calls
        ),
        draw_under_graph_seed=unseeded[0] if unseeded and mapped.draws_under_graph_seed else None,
        constants_in_shapes=static_values.constants_in_shapes(mapped),
        lists_of_one=static_values.lists_of_one(mapped),
        changes=(*stream.changes, *_changes(mapped, rebuilt_for)),
    )


def _for_each_turn(mapped: MappedCode, rebuilt_for: str) -> Stream:
    """A join's loop ran the Python code once for each source. One map serves all unless that shows."""
    stream, replicas = mapped.stream, mapped.region.exits[0].replicas
    if not replicas or not (loop := replicas.loop):
        return stream
    varying = _reads_that_vary(mapped, loop)
    visible = [
        node for each in (Effect.PRINT, Effect.PYTHON_RANDOM) for node in mapped.scan.effects.get(each, ())
    ]
    can_map_each = _has_separate_sources(stream) and not rebuilt_for
    if (varying or visible) and can_map_each and not mapped.draws_under_graph_seed:
        return _mapping_each_source(mapped, loop, varying)
    if varying:
        return _in_turn(mapped, varying)
    changes = [
        change(ChangeKind.RUNS_ONCE, each, f"{where(each)} now runs once, not once for each reader.")
        for each in visible[:1]
    ]
    return replace(stream, changes=tuple(changes))


def _reads_that_vary(mapped: MappedCode, loop: ast.AST) -> list[Read]:
    """Where the mapped code reads what each turn of the loop binds anew, outside the map."""

    def varies(binding: scopes.Binding) -> bool:
        stays = binding not in mapped.region.entering and not tree.within(binding.node, mapped.code)
        return stays and tree.contains(loop, binding.node)

    return [
        read for node in mapped.code for read, seen in mapped.region.reads(node) if any(map(varies, seen))
    ]


def _has_separate_sources(stream: Stream) -> bool:
    """Whether each turn has a source of its own, from which one chain leads to the join."""
    [named_entry, *others] = stream.named_entries
    is_one_chain = not others and len(stream.branches) == 1 and not stream.shared_body
    return is_one_chain and bool(named_entry.replicas) and not named_entry.shared_queue


def _mapping_each_source(mapped: MappedCode, loop: ast.AST, varying: list[Read]) -> Stream:
    [branch] = mapped.stream.branches
    if isinstance(loop, ast.For):  # The function is defined in the loop, where it sees each turn's values.
        holders = [each for each in loop.body if any(tree.contains(each, unit) for unit in mapped.units)]
        after, names = holders[-1] if holders else None, []
    else:
        after, names = None, [*dict.fromkeys(scopes.name_of(each) or "" for each in varying)]
    branch = replace(branch, body=replace(branch.body, after=after))
    return replace(mapped.stream, branches=(branch,), maps_each_source=True, loop_variables=tuple(names))


def _in_turn(mapped: MappedCode, varying: list[Read]) -> Stream:
    """Threads that treat the examples of one source differently, by their number."""
    stream, replicas = mapped.stream, mapped.region.exits[0].replicas
    assert replicas
    assert replicas.loop
    numbers = variable_reads(replicas)
    is_one_source = all(each.shared_queue or not each.replicas for each in stream.named_entries)
    is_plain = is_one_source and not stream.shared_body and len(stream.branches) == 1 and not replicas.pick
    is_counted = replicas.count and not any(isinstance(each, ast.Call) for each in ast.walk(replicas.count))
    for read in varying:
        if (
            read not in numbers
            or not is_plain
            or not is_counted
            or mapped.region.exits[0].kind is ExitKind.RUNNER
        ):
            raise readers_differ(read)
    text = f"The examples now take the variants of {where(replicas.loop)} in turn"
    in_turn = change(ChangeKind.ORDER, replicas.loop, f"{text}, not by the timing of threads.")
    return replace(stream, loop_variables=(tree.last_name(varying[0]),), changes=(in_turn,))


def is_built_twice(mapped: MappedCode) -> bool:
    return bool(_rebuilt_for(mapped))


def _rebuilt_for(mapped: MappedCode) -> str:
    shared_body, scan = mapped.stream.shared_body, mapped.scan
    if (
        shared_body and shared_body.outside and not shared_body.outside_from
    ):  # The shared body is built outside anyway.
        own = [unit for each in mapped.stream.branches for unit in each.body.statements]
        scan = effects.scan(mapped.origins, [*own, *mapped.region.values], mapped.sources)
    if _leaves_attributes(mapped):
        return "attributes"
    if scan.has(Effect.SUMMARY):
        return "summaries"
    added = scan.effects.get(Effect.COLLECTION, ())
    if any(_is_collected(mapped, each) for each in added):
        return "collections"
    return _NAMES if renamed_variables(mapped) else ""


def claimed_names(mapped: MappedCode) -> set[str]:
    """The names that the mapped code gives to scopes and ops."""
    blocks = {each for unit in mapped.units for each in tree.enclosing(unit) if isinstance(each, ast.With)}
    left = [b for b in blocks if not any(tree.contains(b, each.node) for each in mapped.region.exits)]
    opened = [
        item.context_expr for each in left for item in each.items if isinstance(item.context_expr, ast.Call)
    ]
    return {
        name for call in (*mapped.calls, *opened) for name in graph_names.claimed_by(mapped.origins, call)
    }


def renamed_variables(mapped: MappedCode) -> list[ast.Call]:
    """The scopes and variables whose numbers count on a name that the mapped code has used."""
    origins, near = mapped.origins, mapped.region.scope.node
    return [
        *graph_names.variables_named(origins, claimed_names(mapped), near, mapped.calls),
        *graph_names.variables_named_like_ops(origins, mapped.calls, near),
    ]


def _leaves_attributes(mapped: MappedCode) -> bool:
    """Whether attributes would be left holding tensors from inside the map."""
    private = {each for named_entry in mapped.stream.named_entries for each in named_entry.reads}
    restored = {name for each in mapped.region.exits for name in each.names}
    if any(b.is_attribute and b.node not in private and b.name not in restored for b in mapped.bindings):
        return True
    methods = [each for each in mapped.scan.functions if each.name != "__init__"]
    stores = [
        b
        for each in methods
        for b in scopes.scope(each).attribute_bindings()
        if b.kind is BindingKind.ASSIGNED
    ]
    return any(any(destinations.foreign_reads(mapped.origins, each)) for each in stores)


def _is_collected(mapped: MappedCode, node: ast.expr | ast.stmt) -> bool:
    """Whether anything may read the collection that this adds to."""
    key = arguments.argument(node, 0, "name") if isinstance(node, ast.Call) else None
    if not isinstance(key, ast.Constant):
        return True
    asked = sessions.collections_read(mapped.origins, node)
    return any(tree.is_constant(each, key.value) or isinstance(each, ast.Name) for each in asked)


def _changes(mapped: MappedCode, rebuilt_for: str) -> Iterator[Change]:
    yield from _outside_the_map(mapped, rebuilt_for)
    yield from _newly_run(mapped)
    yield from _unknown_code(mapped)
    yield from static_values.changes(mapped)
    gone = [each for named in mapped.stream.named_entries if named.target for each in named.reads]
    for target in (*gone, *mapped.region.dropped_keys()):
        if isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store):
            yield no_longer_set(target)


def _outside_the_map(mapped: MappedCode, rebuilt_for: str) -> Iterator[Change]:
    shared = mapped.stream.shared_body
    if shared and shared.outside and not shared.outside_from:
        user = tree.statement_of(mapped.outside[0])
        text = f"The single examples used at {where(user)} now come {_OWN_ITERATOR}."
        yield change(ChangeKind.OWN_ITERATOR, user, text)
    if rebuilt_for == _NAMES:
        return
    if rebuilt_for:
        stage = mapped.region.exits[0].node
        text = f"The examples for the per-example {rebuilt_for} of {where(stage)} now come {_OWN_ITERATOR}."
        yield change(ChangeKind.OWN_ITERATOR, stage, text)
    elif not (shared and shared.outside):
        yield from map(collection_lost, mapped.scan.effects.get(Effect.COLLECTION, ()))


def _unknown_code(mapped: MappedCode) -> Iterator[Change]:
    if nodes := mapped.scan.effects.get(Effect.UNKNOWN):
        named = {
            tree.brief(each.func if isinstance(each, ast.Call) else each): each for each in reversed(nodes)
        }
        listed = [f"{name} ({where(node)})" for name, node in reversed(named.items())]
        more = f" and {len(listed) - 3} more" if len(listed) > 3 else ""
        text = f"{', '.join(listed[:3])}{more} could not be followed, and now runs in a map."
        yield change(
            ChangeKind.UNKNOWN_CODE,
            nodes[0],
            f"{text} No threads are added; its summaries and collections are lost.",
        )


def _newly_run(mapped: MappedCode) -> Iterator[Change]:
    found = mapped.scan.effects
    for node in (
        *found.get(Effect.ASSERT, ()),
        *found.get(Effect.PY_FUNC, ()),
        *found.get(Effect.OUTPUT, ()),
    ):
        if isinstance(tree.parent(node), ast.Expr):
            text = f"{where(node)} never ran, because its result is unused. Inside the map it will."
            yield change(ChangeKind.NOW_RUNS, node, text)
    for named in mapped.stream.named_entries:
        if named.entry.kind is EntryKind.LIFTED and named.target:
            fields = [each for each in mapped.region.entering if tree.contains(named.target, each.node)]
            if not all(map(scopes.uses_of, fields)):
                text = f"The fields that {where(named.entry.node)} leaves unused are now computed too."
                yield change(ChangeKind.NOW_RUNS, named.entry.node, text)
