"""Decides which statements move into `map`, and into which function."""

import ast
from dataclasses import replace
from itertools import takewhile

from migrate.analysis import destinations, effects, hazards, scopes, tree
from migrate.analysis.captures import captures_of
from migrate.analysis.demands import Demands
from migrate.analysis.effects import Effect
from migrate.analysis.region import Read, Region, is_before, precedes
from migrate.analysis.scopes import Binding, How
from migrate.model.declined import Declined
from migrate.model.pipeline import Body, Branch, Exit, In, Inlet, Stream, Trunk

_GRAPH_LEVEL = (Effect.VARIABLE, Effect.TABLE, Effect.PLACEHOLDER, Effect.SESSION, Effect.STREAM)
_OWN_FUNCTION = "Put the per-example code in a function of its own, then run fix again."


class Moves:
    def __init__(self, demands: Demands, inlets: list[Inlet], exits: list[Exit]) -> None:
        self.demands, self.origins = demands, demands.origins
        self.region = Region(demands.flow, inlets, exits)
        self.exits = exits
        self.moved: set[ast.stmt] = set()
        # Plain statements that move only because their variable changes along the way.
        self.counters: set[ast.stmt] = set()

    def stream(self) -> Stream:
        region = self.region
        self._move_needed()
        self._move_dead_ends()
        self._move_plain()
        outside = self._outside_uses()
        trunk, branches = self._arrange(outside)
        inlets = [replace(each, reads=each.reads or self._private_attributes(each)) for each in region.inlets]
        stream = Stream(tuple(sorted(inlets, key=lambda each: tree.start(each.entry.node))), trunk, branches)
        return hazards.examine(self.demands, region, stream, [use for use, _ in outside])

    def _move_needed(self) -> None:
        """What the exits need of the examples, and the random tensors and containers that this uses."""
        region = self.region
        movable = region.dependents(region.entering, region.holding_entries)
        while True:
            self.moved = set(region.holding_entries)
            pending = [binding for each in self.exits for binding in region.needs(each)]
            pending += [b for unit in self.moved for _, seen in region.reads(unit) for b in seen]
            for binding in pending:
                unit = region.unit(binding.node) if region.is_own(binding) else None
                if unit and unit in movable - self.moved and binding.how is not How.PARAMETER:
                    self.moved.add(unit)
                    pending += [each for _, seen in region.reads(unit) for each in seen]
            pulled = self._pulled() - movable - region.fixed
            if not pulled:
                return
            movable = region.dependents((), movable | pulled)

    def _pulled(self) -> set[ast.stmt]:
        region, found = self.region, set()
        for read, seen in self._reads():
            staying = [
                b for b in seen if region.is_own(b) and b.how is not How.PARAMETER and not self._moves(b)
            ]
            if not staying or isinstance(read, ast.Call):
                continue
            values = [value for each in staying for value in self.origins.bound(each)]
            drawn = captures_of(self.origins, values, self.moved | region.sources)
            filled = scopes.mutation_of(read) and "." not in staying[0].name and not _only_sets_shape(read)
            units = {unit for each in staying if (unit := region.unit(each.node))}
            if filled or any(each.effect in (Effect.RANDOM, Effect.PY_FUNC) for each in drawn):
                found |= units
            elif "." not in staying[0].name and hazards.changed_later(region, read, self.moved):
                found |= units
                self.counters |= region.dependents((), units) - region.dependents(
                    region.entering, region.holding_entries
                )
        return found

    def _reads(self) -> list[tuple[Read, frozenset[Binding]]]:
        nodes = [*sorted(self.moved, key=tree.start), *self.region.values]
        return [each for node in nodes for each in self.region.reads(node)]

    def _moves(self, binding: Binding) -> bool:
        is_statement = binding.how not in (How.PARAMETER, How.OUTSIDE)
        return binding in self.region.entering or (is_statement and tree.within(binding.node, self.moved))

    def _move_dead_ends(self) -> None:
        """Prints, summaries and unused tensors on the way go along, since the examples are nowhere else."""
        region = self.region
        for unit in sorted(region.dependents(region.entering, self.moved) - self.moved, key=tree.start):
            if unit not in self.moved and self._is_on_the_way(unit) and self._reads_only_moved(unit):
                together = region.dependents((), [unit]) - self.moved
                if all(self._is_on_the_way(each) and self._is_harmless(each) for each in together):
                    bindings = [binding for each in together for binding in region.scope.made_in(each)]
                    if all(self._stays_inside(binding, together) for binding in bindings):
                        self.moved |= together

    def _reads_only_moved(self, unit: ast.stmt) -> bool:
        left_behind = self.region.dependents(self.region.entering, self.moved) - self.moved - {unit}
        return not any(tree.within(b.node, left_behind) for _, seen in self.region.reads(unit) for b in seen)

    def _is_on_the_way(self, unit: ast.stmt) -> bool:
        return any(precedes(unit, each) for each in self.exits)

    def _is_harmless(self, unit: ast.stmt) -> bool:
        # An assertion or py_func that nothing depends on never ran; inside a map it would.
        found = effects.scan(self.origins, [unit])
        if found.has(*_GRAPH_LEVEL, Effect.ASSERT, Effect.PY_FUNC) or hazards.unmovable_part(unit):
            return False
        changed = [seen for read, seen in self.region.reads(unit) if scopes.mutation_of(read)]
        return all(self._moves(b) or tree.contains(unit, b.node) for seen in changed for b in seen)

    def _stays_inside(self, binding: Binding, more: set[ast.stmt]) -> bool:
        region = self.region
        if "." not in binding.name and any(destinations.foreign_reads(self.origins, binding)):
            return False
        uses = region.uses(binding)
        return all(region.is_consumed(use, binding) or tree.within(use, self.moved | more) for use in uses)

    def _move_plain(self) -> None:
        """Plain statements in the midst of moved ones go along if only those use them."""
        region = self.region
        starts = [tree.start(each.statement) if each.statement else (0, 0) for each in region.inlets]
        last = max(
            [*map(tree.start, self.moved), *(tree.start(each) for each in region.scaffolding)], default=(0, 0)
        )
        prints = effects.scan(self.origins, self.moved, region.sources).has(Effect.PRINT)
        for unit in sorted(self._staying(), key=tree.start, reverse=True):
            made = region.scope.made_in(unit)
            is_among = min(starts) < tree.start(unit) < last and (
                min(starts) > (0, 0) or self._follows_moved(unit)
            )
            if not made:
                # Build-time prints keep their order.
                is_print = effects.is_print(unit) or self._calls_print(unit)
                if prints and is_print and self._follows_moved(unit) and self._reads_only_moved(unit):
                    self.moved.add(unit)
            elif (is_among or self._is_rebound(made)) and self._is_private(unit, made):
                self.moved.add(unit)

    def _staying(self) -> list[ast.stmt]:
        region = self.region
        blocks = [region.scope.node, *region.opened]
        children = [
            each for block in blocks for each in ast.iter_child_nodes(block) if isinstance(each, ast.stmt)
        ]
        return [
            each for each in children if each not in self.moved | region.fixed and self._is_on_the_way(each)
        ]

    def _follows_moved(self, unit: ast.stmt) -> bool:
        return any(tree.start(each) < tree.start(unit) for each in self.moved)

    def _calls_print(self, unit: ast.stmt) -> bool:
        call = unit.value if isinstance(unit, ast.Expr) else None
        return isinstance(call, ast.Call) and Effect.PRINT in effects.effects_of_call(self.origins, call)

    def _is_rebound(self, made: list[Binding]) -> bool:
        assigned = {b.name for unit in self.moved for b in self.region.scope.made_in(unit)}
        return any(each.name in assigned for each in made)

    def _is_private(self, unit: ast.stmt, made: list[Binding]) -> bool:
        region, inventory = self.region, self.demands.flow.inventory
        if any("." in each.name or isinstance(each.node, ast.alias) for each in made):
            return False
        uses = [use for each in made for use in region.uses(each) if not tree.contains(unit, use)]
        if not uses or any(tree.within(use, region.sources) for use in uses):
            return False
        if not all(self._stays_inside(each, {unit}) for each in made) or hazards.unmovable_part(unit):
            return False
        if any(tree.within(use, region.scaffolding) and not tree.within(use, region.values) for use in uses):
            return False
        if any(tree.contains(unit, node) for node in inventory.calls) or not self._reads_only_moved(unit):
            return False
        for read, seen in region.reads(unit):
            if scopes.mutation_of(read) and not all(self._began_among(each, unit) for each in seen):
                return False
            if hazards.changed_later(region, read, self.moved | {unit}):
                return False
        return not effects.scan(self.origins, [unit]).has(*_GRAPH_LEVEL, Effect.SUMMARY, Effect.COLLECTION)

    def _began_among(self, binding: Binding, unit: ast.stmt) -> bool:
        """The container that the unit fills is this function's own."""
        return self.region.is_own(binding) and binding.how is not How.PARAMETER

    def _outside_uses(self) -> list[tuple[ast.AST, Binding]]:
        region, found = self.region, []
        bindings = region.entering | {each for unit in self.moved for each in region.scope.made_in(unit)}
        for binding in sorted(bindings, key=lambda each: tree.start(each.node)):
            uses: list[ast.AST] = [
                use for use in region.uses(binding) if not region.is_consumed(use, binding)
            ]
            uses = [
                use for use in uses if not tree.within(use, self.moved) or tree.within(use, region.sources)
            ]
            if "." in binding.name:  # It is stored again right after the map.
                uses = [
                    use for use in uses if tree.start(use) < max(tree.end(e.statement) for e in self.exits)
                ]
            else:
                uses += destinations.foreign_reads(self.origins, binding)
            found += [(use, binding) for use in uses]
        return found

    def _arrange(self, outside: list[tuple[ast.AST, Binding]]) -> tuple[Trunk | None, tuple[Branch, ...]]:
        region, moved = self.region, sorted(self.moved, key=tree.start)
        groups: dict[tuple[object, ...], list[Exit]] = {}
        for exit_ in self.exits:
            path = tuple(unit for unit in moved if precedes(unit, exit_))
            groups.setdefault((path, exit_.way, *map(ast.dump, exit_.values)), []).append(exit_)
        paths = [[unit for unit in moved if precedes(unit, group[0])] for group in groups.values()]
        if stray := [unit for unit in moved if not any(unit in path for path in paths)]:
            raise Declined(stray[0], "per-example code runs only on some ways to the batcher", _OWN_FUNCTION)
        if len(groups) == 1 and not outside:
            return None, (Branch(tuple(self.exits), self._body(paths[0], region.entering, self.exits)),)
        here = [use for use, _ in outside if tree.scope_of(use) is region.scope.node]
        limit = min((tree.start(region.unit(use) or use) for use in here), default=(10**9, 0))
        shared = [unit for unit in moved if all(unit in path for path in paths) and tree.start(unit) < limit]
        shared = list(takewhile(lambda unit: all(is_before(unit, use) for use in here), shared))
        trunk = self._trunk(shared, outside, limit)
        given = region.entering | {each for unit in shared for each in region.scope.made_in(unit)}
        leaves = [[unit for unit in path if unit not in shared] for path in paths]
        if twice := [unit for unit in moved if sum(unit in leaf for leaf in leaves) > 1]:
            raise Declined(twice[0], "this per-example code serves some batchers, but not all", _OWN_FUNCTION)
        bodies = [self._body(leaf, given, group) for leaf, group in zip(leaves, groups.values(), strict=True)]
        return trunk, tuple(
            Branch(tuple(group), body) for group, body in zip(groups.values(), bodies, strict=True)
        )

    def _trunk(
        self, shared: list[ast.stmt], outside: list[tuple[ast.AST, Binding]], limit: tuple[int, int]
    ) -> Trunk:
        region = self.region
        given = region.entering | {each for unit in shared for each in region.scope.made_in(unit)}
        starts = [inlet.statement for inlet in region.inlets if inlet.statement]
        for use, binding in outside:
            too_early = any(tree.start(each) >= limit for each in starts) or region.scaffolding
            if (
                binding not in given
                or too_early
                or tree.within(binding.node, self.counters)
                or any(each.follows_statement for each in self.exits)
            ):
                reason = f"`{binding.name}` is made among the per-example code, and is also needed here"
                raise Declined(
                    tree.statement_of(use), reason, "Use the batch here instead, then run fix again."
                )
        wanted = {b for each in self.exits for b in region.needs(each)} | {binding for _, binding in outside}
        wanted |= {
            b for unit in self.moved if unit not in shared for _, seen in region.reads(unit) for b in seen
        }
        ordered = sorted(wanted & given, key=lambda each: tree.start(each.node))
        outputs = tuple(dict.fromkeys(each.name for each in ordered if "." not in each.name))
        users = [use for use, _ in outside if tree.scope_of(use) is region.scope.node]
        body = self._body(shared, region.entering, self.exits, outputs)
        after = _clear_of(
            max([*shared, *starts], key=tree.start, default=None), [*users, *(e.node for e in self.exits)]
        )
        if not after and not isinstance(region.scope.node, ast.Module):
            raise Declined(
                self.exits[0].node, "the examples are also used outside the batcher", _OWN_FUNCTION
            )
        last = shared[-1] if shared else None
        unbound = [
            name for name in outputs if last and name not in body.inherited and _may_be_unbound(name, last)
        ]
        return Trunk(
            replace(body, after=after),
            outputs,
            tuple(unbound),
            bool(outside),
            self._own_branch(users, outside),
        )

    def _own_branch(self, users: list[ast.AST], outside: list[tuple[ast.AST, Binding]]) -> ast.stmt | None:
        """The first statement of the branch that has all the outside uses and none of the exits."""
        if len(users) != len(outside) or not users:
            return None
        for statement in tree.enclosing(users[0]):
            block = tree.block_of(statement)
            is_branch = isinstance(tree.parent(statement), ast.If) and not _is_elif(statement)
            if (
                is_branch
                and all(tree.within(use, block) for use in users)
                and not tree.loops_around(statement)
            ):
                if all(tree.exclusive(statement, each.node) for each in self.exits):
                    return block[0]
        return None

    def _body(
        self, units: list[ast.stmt], given: set[Binding], exits: list[Exit], outputs: tuple[str, ...] = ()
    ) -> Body:
        region = self.region
        made = given | {each for unit in units for each in region.scope.made_in(unit)}
        assigned = {each.name for each in made if each.how is not How.MUTATED and "." not in each.name}
        seen = {b for node in units for _, found in region.reads(node) for b in found}
        seen |= {b for name in outputs for b in region.scope.after(name, units[-1:])} if units else set()
        seen |= set() if outputs else {b for each in exits for b in region.needs(each)}
        outer = [b for b in seen if region.is_own(b) and not self._moves(b) and b.name in assigned]
        after = _clear_of(
            units[-1] if units else None, [each.node for each in exits if not each.follows_statement]
        )
        return Body(tuple(units), tuple(sorted({each.name for each in outer})), after)

    def _private_attributes(self, inlet: Inlet) -> tuple[ast.Attribute, ...]:
        """Attributes that an entry sets and only moved code reads. They become parameters."""
        found: list[ast.Attribute] = []
        for binding in self.region.entering if inlet.target and inlet.entry.way is not In.MERGE else ():
            if (
                isinstance(binding.node, ast.Attribute)
                and inlet.target
                and tree.contains(inlet.target, binding.node)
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


def _only_sets_shape(read: ast.AST) -> bool:
    change = scopes.mutation_of(read)
    return isinstance(change, ast.Call) and tree.last_name(change.func) == "set_shape"


def _clear_of(unit: ast.stmt | None, nodes: list[ast.AST]) -> ast.stmt | None:
    """The outermost statement around the unit that holds none of the nodes."""
    around = tree.enclosing(unit) if unit else []
    clear = [each for each in around if not any(tree.contains(each, node) for node in nodes)]
    return clear[0] if clear and nodes else unit


def _may_be_unbound(name: str, last: ast.stmt) -> bool:
    return any(each.how is How.OUTSIDE for each in scopes.scope_at(last).after(name, [last]))


def _is_elif(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and tree.text_of(statement).startswith("elif")
