"""Decides which statements move into `map`, and into which function."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from migrate.analysis.slicing.arrangement import Arrangement
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.region import Read, Region, changed_later, unmovable_part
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


class Selection:
    def __init__(
        self, contracts: SignatureChanges, named_entries: list[NamedEntry], exits: list[Exit]
    ) -> None:
        self.contracts, self.origins = contracts, contracts.origins
        self.region = Region(contracts.flow, named_entries, exits)
        self.exits = exits
        self.moved: set[ast.stmt] = set()
        # Plain statements that move only because their variable changes along the way.
        self.counters: set[ast.stmt] = set()
        # Statements that use the examples and stay outside the map.
        self.left_behind: set[ast.stmt] = set()

    def mapped_code(self) -> MappedCode:
        region = self.region
        self._move_needed()
        self._move_dead_ends()
        self._move_plain()
        outside = self._outside_uses()
        shared_body, branches = Arrangement(region, self.moved, self.counters).arrange(outside)
        named_entries = [
            replace(each, reads=each.reads or self._private_attributes(each)) for each in region.named_entries
        ]
        stream = Stream(
            tuple(sorted(named_entries, key=lambda each: tree.start(each.entry.node))), shared_body, branches
        )
        return MappedCode(self.contracts, region, stream, [use for use, _ in outside])

    def _move_needed(self) -> None:
        """What the exits need of the examples, and the random tensors and containers that this uses."""
        region = self.region
        movable = region.dependents(region.entering, region.holding_entries)
        while True:
            self.moved = self._needed_among(movable)
            pulled = self._pulled() - movable - region.fixed
            if not pulled:
                return
            movable = region.dependents((), movable | pulled)

    def _needed_among(self, movable: set[ast.stmt]) -> set[ast.stmt]:
        region = self.region

        def binders(bindings: Iterable[Binding]) -> list[ast.stmt]:
            own = [
                each for each in bindings if region.is_own(each) and each.kind is not BindingKind.PARAMETER
            ]
            return [unit for each in own if (unit := region.unit(each.node)) and unit in movable]

        def inputs(unit: ast.stmt) -> list[ast.stmt]:
            return binders(each for _, seen in region.reads(unit) for each in seen)

        needed = binders(binding for each in self.exits for binding in region.needs(each))
        return set(reachable([*region.holding_entries, *needed], inputs))

    def _pulled(self) -> set[ast.stmt]:
        region, found = self.region, set()
        for read, seen in self._reads():
            staying = [
                b
                for b in seen
                if region.is_own(b) and b.kind is not BindingKind.PARAMETER and not self._moves(b)
            ]
            if not staying or isinstance(read, ast.Call):
                continue
            values = [value for each in staying for value in self.origins.bound(each)]
            drawn = captures_of(self.origins, values, self.moved | region.sources)
            filled = scopes.changes_contents(read) and not staying[0].is_attribute
            units = {unit for each in staying if (unit := region.unit(each.node))}
            if filled or any(each.effect in (Effect.RANDOM, Effect.PY_FUNC) for each in drawn):
                found |= units
            elif not staying[0].is_attribute and changed_later(region, read, self.moved):
                found |= units
                self.counters |= region.dependents((), units) - region.dependents(
                    region.entering, region.holding_entries
                )
        return found

    def _reads(self) -> list[tuple[Read, frozenset[Binding]]]:
        nodes = [*sorted(self.moved, key=tree.start), *self.region.values]
        return [each for node in nodes for each in self.region.reads(node)]

    def _moves(self, binding: Binding) -> bool:
        is_statement = binding.kind not in (BindingKind.PARAMETER, BindingKind.OUTSIDE)
        return binding in self.region.entering or (is_statement and tree.within(binding.node, self.moved))

    def _move_dead_ends(self) -> None:
        """Prints, summaries and unused tensors on the way go along, since the examples are nowhere else."""
        region = self.region
        dependents = region.dependents(region.entering, self.moved) - self.moved
        going = set(filter(region.is_on_the_way, dependents))
        while stuck := {unit for unit in going if not self._can_go_along(unit, going, dependents - going)}:
            going -= stuck
        self.moved |= going
        self.left_behind = dependents - going

    def _can_go_along(self, unit: ast.stmt, going: set[ast.stmt], staying: set[ast.stmt]) -> bool:
        is_contained = all(self._stays_inside(each, going) for each in self.region.scope.made_in(unit))
        return is_contained and not self._reads_from(unit, staying) and self._is_harmless(unit, going)

    def _reads_from(self, unit: ast.stmt, others: set[ast.stmt]) -> bool:
        return any(tree.within(b.node, others) for _, seen in self.region.reads(unit) for b in seen)

    def _is_harmless(self, unit: ast.stmt, together: set[ast.stmt]) -> bool:
        # An assertion or py_func that nothing depends on never ran; inside a map it would.
        found = effects.scan(self.origins, [unit])
        if found.has(*_GRAPH_LEVEL, Effect.ASSERT, Effect.PY_FUNC, Effect.OUTPUT) or unmovable_part(unit):
            return False
        changed = [seen for read, seen in self.region.reads(unit) if scopes.mutation_of(read)]
        return all(self._moves(b) or tree.within(b.node, together) for seen in changed for b in seen)

    def _stays_inside(self, binding: Binding, more: set[ast.stmt]) -> bool:
        region = self.region
        if not binding.is_attribute and any(destinations.foreign_reads(self.origins, binding)):
            return False
        uses = region.uses(binding)
        return all(region.is_consumed(use, binding) or tree.within(use, self.moved | more) for use in uses)

    def _move_plain(self) -> None:
        """Plain statements in the midst of moved ones go along if only those use them."""
        region = self.region
        starts = [tree.start(each.statement) if each.statement else (0, 0) for each in region.named_entries]
        last = max(
            [*map(tree.start, self.moved), *(tree.start(each) for each in region.collecting)], default=(0, 0)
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
            elif (is_among or self._is_rebound(made)) and self._is_private(unit, made):
                self.moved.add(unit)

    def _follows_moved(self, unit: ast.stmt) -> bool:
        return any(tree.start(each) < tree.start(unit) for each in self.moved)

    def _calls_print(self, unit: ast.stmt) -> bool:
        call = unit.value if isinstance(unit, ast.Expr) else None
        return isinstance(call, ast.Call) and Effect.PRINT in effects.effects_of_call(self.origins, call)

    def _is_rebound(self, made: list[Binding]) -> bool:
        assigned = {b.name for unit in self.moved for b in self.region.scope.made_in(unit)}
        return any(each.name in assigned for each in made)

    def _is_private(self, unit: ast.stmt, made: list[Binding]) -> bool:
        return self._serves_only_moved_code(unit, made) and self._can_wait_for_map(unit)

    def _serves_only_moved_code(self, unit: ast.stmt, made: list[Binding]) -> bool:
        region = self.region
        if any(each.is_attribute or isinstance(each.node, ast.alias) for each in made):
            return False
        uses = [use for each in made for use in region.uses(each) if not tree.contains(unit, use)]
        if not uses or any(tree.within(use, region.sources) for use in uses):
            return False
        if not all(self._stays_inside(each, {unit}) for each in made) or any(
            map(self._sees_later_value, uses)
        ):
            return False
        return all(tree.within(use, region.values) for use in uses if tree.within(use, region.collecting))

    def _sees_later_value(self, use: Read) -> bool:
        """A function that runs with the session, as a py_func's does, reads the variable's last value."""
        region = self.region
        is_deferred = tree.scope_of(use) is not region.scope.node or any(
            isinstance(each, ast.Lambda) for each in tree.lineage(use)
        )
        bindings = region.scope.bindings.get(scopes.name_of(use) or "", ())
        return is_deferred and any(
            tree.start(b.node) > tree.start(use) and not self._moves(b) for b in bindings
        )

    def _can_wait_for_map(self, unit: ast.stmt) -> bool:
        """Whether the statement does the same when it runs later, inside the mapped function."""
        region, legacy = self.region, self.contracts.flow.inventory.calls
        if unmovable_part(unit) or any(tree.contains(unit, node) for node in legacy):
            return False
        if self._reads_from(unit, self.left_behind):
            return False
        for read, seen in region.reads(unit):
            if scopes.mutation_of(read) and not all(self._began_among(each) for each in seen):
                return False
            if changed_later(region, read, self.moved | {unit}):
                return False
        return not effects.scan(self.origins, [unit]).has(
            *_GRAPH_LEVEL, Effect.SUMMARY, Effect.COLLECTION, Effect.UNKNOWN, Effect.CACHE
        )

    def _began_among(self, binding: Binding) -> bool:
        """The container is this function's own."""
        return self.region.is_own(binding) and binding.kind is not BindingKind.PARAMETER

    def _outside_uses(self) -> list[tuple[ast.AST, Binding]]:
        region, found = self.region, []
        bindings = region.bound_in(self.moved)
        for binding in sorted(bindings, key=lambda each: tree.start(each.node)):
            uses: list[ast.AST] = [
                use for use in region.uses(binding) if not region.is_consumed(use, binding)
            ]
            uses = [
                use for use in uses if not tree.within(use, self.moved) or tree.within(use, region.sources)
            ]
            if binding.is_attribute:  # It is stored again right after the map.
                uses = [
                    use for use in uses if tree.start(use) < max(tree.end(e.statement) for e in self.exits)
                ]
            else:
                uses += destinations.foreign_reads(self.origins, binding)
            found += [(use, binding) for use in uses]
        return found

    def _private_attributes(self, named_entry: NamedEntry) -> tuple[ast.Attribute, ...]:
        """Attributes that an entry sets and only moved code reads. They become parameters."""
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
                wanted = any(binding.name in each.names for each in self.exits)
                if (
                    inside
                    and reads == uses
                    and not wanted
                    and not any(destinations.foreign_reads(self.origins, binding))
                ):
                    found += [binding.node, *reads]
        return tuple(sorted(found, key=tree.start))
