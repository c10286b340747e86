"""Decides which statements move into `map`, and into which function."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from migrate.analysis.slicing.arrangement import Arrangement
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.region import Read, Region, changed_later, precedes, unmovable_part
from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import captures_of
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.model.pipeline import EntryKind, Exit, NamedEntry, Stream
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.scopes import Binding, BindingKind

_GRAPH_LEVEL = (
    Effect.VARIABLE,
    Effect.TABLE,
    Effect.PLACEHOLDER,
    Effect.SESSION,
    Effect.STREAM,
    Effect.GRAPH,
)


def _only_names_ops(block: ast.With) -> bool:
    """Whether the block is a name scope, which can be opened both inside a map and outside it."""
    opened = [getattr(item.context_expr, "func", item) for item in block.items if not item.optional_vars]
    return len(opened) == len(block.items) and all(tree.last_name(node) == "name_scope" for node in opened)


class Selection:
    """Slices a stream's function: picks the statements that move into `map`."""

    def __init__(
        self, signatures: SignatureChanges, named_entries: list[NamedEntry], exits: list[Exit]
    ) -> None:
        self.signatures, self.origins = signatures, signatures.origins
        self.region = Region(signatures.flow, named_entries, exits)
        self.exits = exits
        self.moved: set[ast.stmt] = set()
        # Plain statements that move only because their variable changes along the way.
        self.counters: set[ast.stmt] = set()
        # Statements that use the examples and stay outside the map.
        self.left_behind: set[ast.stmt] = set()

    def mapped_code(self) -> MappedCode:
        """Select the statements that move, arrange them in functions, and return the result."""
        region = self.region
        self._move_needed()
        self._move_dead_ends()
        self._move_plain()
        outside = self._outside_uses()
        if blocks := self._blocks_that_hide_python_values(outside):
            region.open(blocks)
            self.counters.clear()
            return self.mapped_code()
        shared_body, branches = Arrangement(region, self.moved, self.counters).arrange(outside)
        named_entries = [
            replace(named, reads=named.reads or self._private_attributes(named))
            for named in region.named_entries
        ]
        stream = Stream(
            tuple(sorted(named_entries, key=lambda named: tree.start(named.entry.node))),
            shared_body,
            branches,
        )
        return MappedCode(self.signatures, region, stream, [use for use, _ in outside])

    def _blocks_that_hide_python_values(self, outside: list[tuple[ast.AST, Binding]]) -> set[ast.stmt]:
        """Return the moved `with` blocks that compute a value for outside, which needs no example."""
        flow = self.signatures.flow
        plain = [binding.node for _, binding in outside if not flow.carries(binding)]
        units = {self.region.unit(node) for node in plain}
        return {unit for unit in units if isinstance(unit, ast.With) and _only_names_ops(unit)}

    def _move_needed(self) -> None:
        """Move the statements that compute the exits' values from the examples.

        The random tensors and containers that they use move too.
        """
        region = self.region
        movable = region.dependents(region.entering, region.holding_entries)
        while True:
            self.moved = self._needed_among(movable)
            pulled = self._also_needed() - movable - region.fixed
            if not pulled:
                return
            movable = region.dependents((), movable | pulled)

    def _needed_among(self, movable: set[ast.stmt]) -> set[ast.stmt]:
        """Return the movable units that the exits depend on, and those that contain an entry."""
        region = self.region

        def binders(bindings: Iterable[Binding]) -> list[ast.stmt]:
            """Return the movable units that make the bindings."""
            own = [
                binding
                for binding in bindings
                if region.is_own(binding) and binding.kind is not BindingKind.PARAMETER
            ]
            return [unit for binding in own if (unit := region.unit(binding.node)) and unit in movable]

        def inputs(unit: ast.stmt) -> list[ast.stmt]:
            return binders(binding for _, seen in region.reads(unit) for binding in seen)

        needed = binders(binding for exit_ in self.exits for binding in region.needs(exit_))
        return set(reachable([*region.holding_entries, *needed], inputs))

    def _also_needed(self) -> set[ast.stmt]:
        """Return the staying units that must move too, because of how the moved code uses them.

        They make a random value, a py_func, a container that is filled, or a variable that changes before the
        map.
        """
        region, found = self.region, set()
        for read, seen in self._reads():
            staying = [
                binding
                for binding in seen
                if region.is_own(binding)
                and binding.kind is not BindingKind.PARAMETER
                and not self._moves(binding)
            ]
            if not staying or isinstance(read, ast.Call):
                continue
            values = [value for binding in staying for value in self.origins.bound(binding)]
            drawn = captures_of(self.origins, values, self.moved | region.sources)
            filled = scopes.changes_contents(read) and not staying[0].is_attribute
            units = {unit for binding in staying if (unit := region.unit(binding.node))}
            if filled or any(capture.effect in (Effect.RANDOM, Effect.PY_FUNC) for capture in drawn):
                found |= units
            elif not staying[0].is_attribute and changed_later(region, read, self.moved):
                found |= units
                self.counters |= region.dependents((), units) - region.dependents(
                    region.entering, region.holding_entries
                )
        return found

    def _reads(self) -> list[tuple[Read, frozenset[Binding]]]:
        """Return the reads in the moved statements and the exits' values, each with its bindings."""
        nodes = [*sorted(self.moved, key=tree.start), *self.region.values]
        return [read for node in nodes for read in self.region.reads(node)]

    def _moves(self, binding: Binding) -> bool:
        """Whether the binding ends up inside the mapped function."""
        is_statement = binding.kind not in (BindingKind.PARAMETER, BindingKind.OUTSIDE)
        return binding in self.region.entering or (is_statement and tree.within(binding.node, self.moved))

    def _move_dead_ends(self) -> None:
        """Move the prints, summaries and unused tensors that use examples, where that is safe.

        The examples exist nowhere but in the map.
        """
        region = self.region
        dependents = region.dependents(region.entering, self.moved) - self.moved
        going = set(filter(region.is_on_the_way, dependents))
        while stuck := {unit for unit in going if not self._can_go_along(unit, going, dependents - going)}:
            going -= stuck
        self.moved |= going
        self.left_behind = dependents - going

    def _can_go_along(self, unit: ast.stmt, going: set[ast.stmt], staying: set[ast.stmt]) -> bool:
        """Whether a unit that the exits do not need can move together with `going`."""
        is_contained = all(self._stays_inside(binding, going) for binding in self.region.scope.made_in(unit))
        return is_contained and not self._reads_from(unit, staying) and self._is_harmless(unit, going)

    def _reads_from(self, unit: ast.stmt, others: set[ast.stmt]) -> bool:
        """Whether the unit reads a variable that one of the other statements binds."""
        return any(
            tree.within(binding.node, others) for _, seen in self.region.reads(unit) for binding in seen
        )

    def _is_harmless(self, unit: ast.stmt, together: set[ast.stmt]) -> bool:
        """Whether the unit has no effect that would differ in a map, and mutates only what moves."""
        # An assertion or py_func that nothing depends on never ran; inside a map it would.
        found = effects.scan(self.origins, [unit])
        if found.has(*_GRAPH_LEVEL, Effect.ASSERT, Effect.PY_FUNC, Effect.OUTPUT) or unmovable_part(unit):
            return False
        changed = [seen for read, seen in self.region.reads(unit) if scopes.mutation_of(read)]
        return all(
            self._moves(binding) or tree.within(binding.node, together)
            for seen in changed
            for binding in seen
        )

    def _stays_inside(self, binding: Binding, more: set[ast.stmt]) -> bool:
        """Whether only the exits, the moved code and the statements in `more` read the binding."""
        region = self.region
        if not binding.is_attribute and any(destinations.foreign_reads(self.origins, binding)):
            return False
        uses = region.uses(binding)
        return all(region.is_consumed(use, binding) or tree.within(use, self.moved | more) for use in uses)

    def _move_plain(self) -> None:
        """Move the statements without examples that stand among moved code and serve only that."""
        region = self.region
        starts = [
            tree.start(named.statement) if named.statement else (0, 0) for named in region.named_entries
        ]
        last = max(
            [*map(tree.start, self.moved), *(tree.start(statement) for statement in region.collecting)],
            default=(0, 0),
        )
        prints = effects.scan(self.origins, self.moved, region.sources).has(Effect.PRINT)
        for unit in sorted(region.staying(self.moved), key=tree.start, reverse=True):
            made = region.scope.made_in(unit)
            is_among = min(starts) < tree.start(unit) < last and (
                min(starts) > (0, 0) or self._follows_moved(unit)
            )
            if not made:
                # Build-time prints keep their order.
                is_print = effects.is_print(unit) or self._calls_print(unit)
                if (
                    prints
                    and is_print
                    and self._follows_moved(unit)
                    and not self._reads_from(unit, self.left_behind)
                ):
                    self.moved.add(unit)
            elif (
                (is_among and self._has_moved_neighbour(unit)) or self._is_rebound(made)
            ) and self._is_private(unit, made):
                self.moved.add(unit)

    def _follows_moved(self, unit: ast.stmt) -> bool:
        """Whether some moved statement comes before the unit."""
        return any(tree.start(moved) < tree.start(unit) for moved in self.moved)

    def _has_moved_neighbour(self, unit: ast.stmt) -> bool:
        """Whether the unit would share its function with other code, rather than need one of its own."""
        ways = [exit_ for exit_ in self.exits if precedes(unit, exit_)]
        return len(ways) == 1 or any(all(precedes(moved, exit_) for exit_ in ways) for moved in self.moved)

    def _calls_print(self, unit: ast.stmt) -> bool:
        call = unit.value if isinstance(unit, ast.Expr) else None
        return isinstance(call, ast.Call) and Effect.PRINT in effects.effects_of_call(self.origins, call)

    def _is_rebound(self, made: list[Binding]) -> bool:
        """Whether moved code also binds one of these variables."""
        assigned = {binding.name for unit in self.moved for binding in self.region.scope.made_in(unit)}
        return any(binding.name in assigned for binding in made)

    def _is_private(self, unit: ast.stmt, made: list[Binding]) -> bool:
        """Whether the unit serves only moved code, and can itself run inside the map."""
        return self._serves_only_moved_code(unit, made) and self._can_wait_for_map(unit)

    def _serves_only_moved_code(self, unit: ast.stmt, made: list[Binding]) -> bool:
        """Whether the bindings that the unit makes are read, and only by moved code."""
        region = self.region
        if any(binding.is_attribute or isinstance(binding.node, ast.alias) for binding in made):
            return False
        uses = [use for binding in made for use in region.uses(binding) if not tree.contains(unit, use)]
        if not uses or any(tree.within(use, region.sources) for use in uses):
            return False
        if not all(self._stays_inside(binding, {unit}) for binding in made) or any(
            map(self._sees_later_value, uses)
        ):
            return False
        return all(tree.within(use, region.values) for use in uses if tree.within(use, region.collecting))

    def _sees_later_value(self, use: Read) -> bool:
        """Whether the read is in a nested function, and a later statement rebinds its variable.

        A function that runs with the session, as a py_func's does, reads the variable's last value.
        """
        region = self.region
        is_deferred = tree.scope_of(use) is not region.scope.node or any(
            isinstance(outer, ast.Lambda) for outer in tree.lineage(use)
        )
        bindings = region.scope.bindings.get(scopes.name_of(use) or "", ())
        return is_deferred and any(
            tree.start(binding.node) > tree.start(use) and not self._moves(binding) for binding in bindings
        )

    def _can_wait_for_map(self, unit: ast.stmt) -> bool:
        """Whether the statement does the same when it runs later, inside the mapped function."""
        region, legacy = self.region, self.signatures.flow.inventory.calls
        if unmovable_part(unit) or any(tree.contains(unit, node) for node in legacy):
            return False
        if self._reads_from(unit, self.left_behind):
            return False
        for read, seen in region.reads(unit):
            if scopes.mutation_of(read) and not all(self._is_local(binding) for binding in seen):
                return False
            if changed_later(region, read, self.moved | {unit}):
                return False
        return not effects.scan(self.origins, [unit]).has(
            *_GRAPH_LEVEL, Effect.SUMMARY, Effect.COLLECTION, Effect.UNKNOWN, Effect.CACHE
        )

    def _is_local(self, binding: Binding) -> bool:
        """Whether the binding is a local variable of this function, and no parameter."""
        return self.region.is_own(binding) and binding.kind is not BindingKind.PARAMETER

    def _outside_uses(self) -> list[tuple[ast.AST, Binding]]:
        """Return the reads of moved variables that stay outside the map, each with its binding."""
        region, found = self.region, []
        bindings = region.bound_in(self.moved)
        for binding in sorted(bindings, key=lambda binding: tree.start(binding.node)):
            uses: list[ast.AST] = [
                use for use in region.uses(binding) if not region.is_consumed(use, binding)
            ]
            uses = [
                use for use in uses if not tree.within(use, self.moved) or tree.within(use, region.sources)
            ]
            if binding.is_attribute:  # It is stored again right after the map.
                uses = [
                    use
                    for use in uses
                    if tree.start(use) < max(tree.end(exit_.statement) for exit_ in self.exits)
                ]
            else:
                uses += destinations.foreign_reads(self.origins, binding)
            found += [(use, binding) for use in uses]
        return found

    def _private_attributes(self, named_entry: NamedEntry) -> tuple[ast.Attribute, ...]:
        """Return the stores and reads of attributes that an entry sets and only moved code reads.

        These attributes become parameters.
        """
        found: list[ast.Attribute] = []
        for binding in (
            self.region.entering
            if named_entry.target and named_entry.entry.kind is not EntryKind.MERGE
            else ()
        ):
            if (
                isinstance(binding.node, ast.Attribute)
                and named_entry.target
                and tree.contains(named_entry.target, binding.node)
            ):
                uses = self.region.uses(binding)
                inside = all(tree.within(use, [*self.moved, *self.region.values]) for use in uses)
                reads = [
                    use
                    for use in uses
                    if isinstance(use, ast.Attribute) and len(scopes.bindings_of(use)) == 1
                ]
                wanted = any(binding.name in exit_.names for exit_ in self.exits)
                if (
                    inside
                    and reads == uses
                    and not wanted
                    and not any(destinations.foreign_reads(self.origins, binding))
                ):
                    found += [binding.node, *reads]
        return tuple(sorted(found, key=tree.start))
