"""What follows from moving code into `map`: what has to be built again outside it, and what changes."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.messages.changes import change, collection_lost, no_longer_set
from migrate.analysis.slicing import static_values
from migrate.analysis.slicing.lists_of_one import lists_of_one
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.ordering import calls_only_known_code
from migrate.analysis.slicing.region import Read
from migrate.analysis.tf import effects, graph_names, sessions
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.workload import workload
from migrate.analysis.tracing.replicas import readers_differ, variable_reads
from migrate.model.findings import Change, ChangeKind
from migrate.model.pipeline import EntryKind, ExitKind, RebuildReason, Stream
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import where

_OWN_ITERATOR = "from an iterator of their own, and are no longer taken away from the batches"


def complete_stream(mapped: MappedCode) -> Stream:
    """Return the stream with the traits of its mapped code, and with the changes that mapping it makes."""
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
        is_orderless=not (seeded or needs_order) and calls_only_known_code(mapped),
        has_unknown_code=mapped.scan.has(Effect.UNKNOWN),
        parses_records=work.parses_records,
        is_light=work.is_light,
        has_images=work.has_images,
        has_while_loop=any(
            mapped.origins.external(call.func).endswith(".while_loop") for call in mapped.calls
        ),
        draw_under_graph_seed=unseeded[0] if unseeded and mapped.draws_under_graph_seed else None,
        constants_in_shapes=static_values.constants_in_shapes(mapped),
        lists_of_one=lists_of_one(mapped),
        changes=(*stream.changes, *_changes(mapped, rebuilt_for)),
    )


def _for_each_turn(mapped: MappedCode, rebuilt_for: RebuildReason | None) -> Stream:
    """Return the stream adapted to a join's loop, which ran the Python code once for each source.

    One map serves all sources, unless the code differs between iterations or has visible effects.
    """
    stream, replicas = mapped.stream, mapped.region.exits[0].replicas
    if not replicas or not (loop := replicas.loop):
        return stream
    varying = _reads_that_vary(mapped, loop)
    visible = [
        node
        for effect in (Effect.PRINT, Effect.PYTHON_RANDOM)
        for node in mapped.scan.effects.get(effect, ())
    ]
    can_map_each = _has_separate_sources(stream) and not rebuilt_for
    if (varying or visible) and can_map_each and not mapped.draws_under_graph_seed:
        return _mapping_each_source(mapped, loop, varying)
    if varying:
        return _in_turn(mapped, varying)
    changes = [
        change(ChangeKind.RUNS_ONCE, node, f"{where(node)} now runs once, not once for each reader.")
        for node in visible[:1]
    ]
    return replace(stream, changes=tuple(changes))


def _reads_that_vary(mapped: MappedCode, loop: ast.AST) -> list[Read]:
    """Return the mapped code's reads of variables that each iteration binds anew, outside the map."""

    def varies(binding: scopes.Binding) -> bool:
        stays = binding not in mapped.region.entering and not tree.within(binding.node, mapped.code)
        return stays and tree.contains(loop, binding.node)

    return [
        read for node in mapped.code for read, seen in mapped.region.reads(node) if any(map(varies, seen))
    ]


def _has_separate_sources(stream: Stream) -> bool:
    """Whether each iteration has a source of its own, from which one chain leads to the join."""
    [named_entry, *others] = stream.named_entries
    is_one_chain = not others and len(stream.branches) == 1 and not stream.shared_body
    return is_one_chain and bool(named_entry.replicas) and not named_entry.shared_queue


def _mapping_each_source(mapped: MappedCode, loop: ast.AST, varying: list[Read]) -> Stream:
    """Return the stream set up so that each source of the join gets a map of its own."""
    [branch] = mapped.stream.branches
    if isinstance(loop, ast.For):  # The function is defined in the loop, where it sees each turn's values.
        holders = [
            statement
            for statement in loop.body
            if any(tree.contains(statement, unit) for unit in mapped.units)
        ]
        after, names = holders[-1] if holders else None, []
    else:
        after, names = None, [*dict.fromkeys(scopes.name_of(read) or "" for read in varying)]
    branch = replace(branch, body=replace(branch.body, after=after))
    return replace(mapped.stream, branches=(branch,), maps_each_source=True, loop_variables=tuple(names))


def _in_turn(mapped: MappedCode, varying: list[Read]) -> Stream:
    """Return the stream set up so that its examples take the values of the loop variable in turn, or decline.

    This is for threads that treat the examples of one source differently, by their number.
    """
    stream, replicas = mapped.stream, mapped.region.exits[0].replicas
    assert replicas
    assert replicas.loop
    numbers = variable_reads(replicas)
    is_one_source = all(named.shared_queue or not named.replicas for named in stream.named_entries)
    shares_code = stream.shared_body and stream.shared_body.body.statements
    is_plain = is_one_source and not shares_code and len(stream.branches) == 1 and not replicas.pick
    is_counted = replicas.count and not any(isinstance(node, ast.Call) for node in ast.walk(replicas.count))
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
    """Whether the mapped code has to be built once more outside the map."""
    return bool(_rebuilt_for(mapped))


def _rebuilt_for(mapped: MappedCode) -> RebuildReason | None:
    """Return why the mapped code has to be built once more outside the map, or None if it need not be."""
    shared_body, scan = mapped.stream.shared_body, mapped.scan
    if (
        shared_body and shared_body.outside and not shared_body.outside_from
    ):  # The shared body is built outside anyway.
        own = [unit for branch in mapped.stream.branches for unit in branch.body.statements]
        scan = effects.scan(mapped.origins, [*own, *mapped.region.values], mapped.sources)
    if _leaves_attributes(mapped):
        return RebuildReason.ATTRIBUTES
    if scan.has(Effect.SUMMARY):
        return RebuildReason.SUMMARIES
    added = scan.effects.get(Effect.COLLECTION, ())
    if any(_is_collected(mapped, node) for node in added):
        return RebuildReason.COLLECTIONS
    return RebuildReason.NAMES if renamed_variables(mapped) else None


def claimed_names(mapped: MappedCode) -> set[str]:
    """Return the names that the mapped code gives to scopes and ops."""
    blocks = {block for unit in mapped.units for block in tree.enclosing(unit) if isinstance(block, ast.With)}
    left = [
        block
        for block in blocks
        if not any(tree.contains(block, exit_.node) for exit_ in mapped.region.exits)
    ]
    opened = [
        item.context_expr for block in left for item in block.items if isinstance(item.context_expr, ast.Call)
    ]
    return {
        name for call in (*mapped.calls, *opened) for name in graph_names.claimed_by(mapped.origins, call)
    }


def renamed_variables(mapped: MappedCode) -> list[ast.Call]:
    """Return the scopes and variables whose numeric suffix depends on a name in the mapped code."""
    origins, near = mapped.origins, mapped.region.scope.node
    return [
        *graph_names.variables_named(origins, claimed_names(mapped), near, mapped.calls),
        *graph_names.variables_named_like_ops(origins, mapped.calls, near),
    ]


def _leaves_attributes(mapped: MappedCode) -> bool:
    """Whether attributes would be left holding tensors from inside the map."""
    private = {read for named_entry in mapped.stream.named_entries for read in named_entry.reads}
    restored = {name for exit_ in mapped.region.exits for name in exit_.names}
    if any(
        binding.is_attribute and binding.node not in private and binding.name not in restored
        for binding in mapped.bindings
    ):
        return True
    methods = [method for method in mapped.scan.functions if method.name != "__init__"]
    stores = [
        binding
        for method in methods
        for binding in scopes.scope(method).attribute_bindings()
        if binding.kind is BindingKind.ASSIGNED
    ]
    return any(any(destinations.foreign_reads(mapped.origins, store)) for store in stores)


def _is_collected(mapped: MappedCode, node: ast.expr | ast.stmt) -> bool:
    """Whether anything may read the graph collection that the node adds to."""
    key = arguments.argument(node, 0, "name") if isinstance(node, ast.Call) else None
    if not isinstance(key, ast.Constant):
        return True
    asked = sessions.collections_read(mapped.origins, node)
    return any(tree.is_constant(read_key, key.value) or isinstance(read_key, ast.Name) for read_key in asked)


def _changes(mapped: MappedCode, rebuilt_for: RebuildReason | None) -> Iterator[Change]:
    """Yield all changes of behaviour that follow from moving the code into a map."""
    yield from _outside_the_map(mapped, rebuilt_for)
    yield from _newly_run(mapped)
    yield from _unknown_code(mapped)
    yield from static_values.changes(mapped)
    gone = [read for named in mapped.stream.named_entries if named.target for read in named.reads]
    for target in (*gone, *mapped.region.dropped_keys()):
        if isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store):
            yield no_longer_set(target)


def _outside_the_map(mapped: MappedCode, rebuilt_for: RebuildReason | None) -> Iterator[Change]:
    """Yield the changes for examples that are needed outside the map, and for lost collections."""
    shared = mapped.stream.shared_body
    if shared and shared.outside and not shared.outside_from:
        user = tree.statement_of(mapped.outside[0])
        text = f"The single examples used at {where(user)} now come {_OWN_ITERATOR}."
        yield change(ChangeKind.OWN_ITERATOR, user, text)
    if rebuilt_for is RebuildReason.NAMES:
        return
    if rebuilt_for:
        stage = mapped.region.exits[0].node
        text = f"The examples for the per-example {rebuilt_for} of {where(stage)} now come {_OWN_ITERATOR}."
        yield change(ChangeKind.OWN_ITERATOR, stage, text)
    elif not (shared and shared.outside):
        yield from map(collection_lost, mapped.scan.effects.get(Effect.COLLECTION, ()))


def _unknown_code(mapped: MappedCode) -> Iterator[Change]:
    """Yield a change that lists the mapped calls which could not be followed, if there are any."""
    if nodes := mapped.scan.effects.get(Effect.UNKNOWN):
        named = {
            tree.brief(node.func if isinstance(node, ast.Call) else node): node for node in reversed(nodes)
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
    """Yield a change for each op or field that was unused and never ran, and runs inside a map."""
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
        if named.entry.kind is EntryKind.DATASET_CALL and named.target:
            fields = [
                binding for binding in mapped.region.entering if tree.contains(named.target, binding.node)
            ]
            if not all(map(scopes.uses_of, fields)):
                text = f"The fields that {where(named.entry.node)} leaves unused are now computed too."
                yield change(ChangeKind.NOW_RUNS, named.entry.node, text)
