"""Divides the moved statements between functions: one for each branch, and one that they share."""

import ast
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from migrate.analysis.slicing.region import Region, precedes
from migrate.model.declined import OWN_FUNCTION, Declined
from migrate.model.pipeline import Body, Branch, Exit, SharedBody
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import Binding, BindingKind

Use = tuple[ast.AST, Binding]


class _Way(NamedTuple):
    """Exits that take the same values, and the moved statements that run before them."""

    units: list[ast.stmt]
    exits: list[Exit]


class Arrangement:
    """Divides the moved statements into a body for each branch, and a body that the branches share."""

    def __init__(self, region: Region, moved: set[ast.stmt], counters: set[ast.stmt]) -> None:
        self.region, self.exits, self.moved, self.counters = region, region.exits, moved, counters
        self.moving = region.bound_in(moved)
        self._starts = [named.statement for named in region.named_entries if named.statement]

    def arrange(self, outside: list[Use]) -> tuple[SharedBody | None, tuple[Branch, ...]]:
        """Return the shared body, if one is needed, and the branches.

        `outside` are the uses of moved variables that stay outside the map.
        """
        ways = self._ways()
        if len(ways) == 1 and not outside:
            return None, (
                Branch(tuple(self.exits), self._body(ways[0].units, self.region.entering, self.exits)),
            )
        users = [use for use, _ in outside if tree.scope_of(use) is self.region.scope.node]
        limit = min((tree.start(self.region.unit(use) or use) for use in users), default=(10**9, 0))
        # Examples as they were read need none of the per-example code.
        needs_no_code = len(ways) == 1 and all(binding in self.region.entering for _, binding in outside)
        shared = [] if needs_no_code else _shared_units(ways, users, limit)
        self._check_outside_uses(shared, outside, limit)
        return self._shared_body(shared, outside, users), self._branches(ways, shared)

    def _ways(self) -> list[_Way]:
        """Group the exits by their values and by the moved statements that run before them."""
        moved = sorted(self.moved, key=tree.start)
        ways: dict[tuple[object, ...], _Way] = {}
        for exit_ in self.exits:
            units = [unit for unit in moved if precedes(unit, exit_)]
            key = tuple(units), exit_.kind, *map(ast.dump, exit_.values)
            ways.setdefault(key, _Way(units, [])).exits.append(exit_)
        if stray := [unit for unit in moved if not any(unit in way.units for way in ways.values())]:
            raise Declined(stray[0], "per-example code runs only on some ways to the batcher", OWN_FUNCTION)
        return list(ways.values())

    def _branches(self, ways: list[_Way], shared: list[ast.stmt]) -> tuple[Branch, ...]:
        """Return a branch for each way, with its statements that are not shared."""
        rests = [_Way([unit for unit in way.units if unit not in shared], way.exits) for way in ways]
        if twice := [unit for unit in self.moved if sum(unit in way.units for way in rests) > 1]:
            first = min(twice, key=tree.start)
            raise Declined(first, "this per-example code serves some batchers, but not all", OWN_FUNCTION)
        given = self.region.bound_in(shared)
        return tuple(Branch(tuple(rest.exits), self._body(rest.units, given, rest.exits)) for rest in rests)

    def _check_outside_uses(self, shared: list[ast.stmt], outside: list[Use], limit: tuple[int, int]) -> None:
        """Decline unless the shared body gives all that code outside the map uses, in time.

        The shared body is called once more for that code.
        """
        given = self.region.bound_in(shared)
        is_too_early = any(tree.start(start) >= limit for start in self._starts)
        is_copied = bool(self.region.collecting) and (
            bool(shared) or any(named.replicas for named in self.region.named_entries)
        )
        is_handed_on = any(exit_.follows_statement or exit_.names for exit_ in self.exits)
        has_no_room = is_too_early or is_copied or is_handed_on
        for use, binding in outside:
            if has_no_room or binding not in given or tree.within(binding.node, self.counters):
                reason = f"`{binding.name}` is made among the per-example code, and is also needed here"
                raise Declined(
                    tree.statement_of(use), reason, "Use the batch here instead, then run fix again."
                )

    def _outputs(self, shared: list[ast.stmt], outside: list[Use]) -> tuple[str, ...]:
        """Return the variables of the shared body that the branches or the code outside read."""
        wanted = self._needed_by(self.exits) | {binding for _, binding in outside}
        wanted |= self._read_by(self.moved.difference(shared))
        ordered = sorted(wanted & self.region.bound_in(shared), key=lambda binding: tree.start(binding.node))
        return tuple(dict.fromkeys(binding.name for binding in ordered if not binding.is_attribute))

    def _shared_body(self, shared: list[ast.stmt], outside: list[Use], users: list[ast.AST]) -> SharedBody:
        """Describe the function that holds the shared statements.

        `users` are the outside uses in this scope.
        """
        outputs = self._outputs(shared, outside)
        body = self._body(shared, self.region.entering, self.exits, outputs)
        last = max([*shared, *self._starts], key=tree.start, default=None)
        after = _clear_of(last, [*users, *(exit_.node for exit_ in self.exits)])
        if not after and not isinstance(self.region.scope.node, ast.Module):
            raise Declined(self.exits[0].node, "the examples are also used outside the batcher", OWN_FUNCTION)
        given = {binding.name for binding in self.region.entering}
        own = [name for name in outputs if name not in body.inherited and name not in given]
        unbound = tuple(name for name in own if shared and _may_be_unbound(name, shared[-1]))
        return SharedBody(
            replace(body, after=after), outputs, unbound, bool(outside), self._own_branch(users, outside)
        )

    def _own_branch(self, users: list[ast.AST], outside: list[Use]) -> ast.stmt | None:
        """Return the first statement of the branch that has all outside uses and no exit, or None."""
        if len(users) != len(outside) or not users:
            return None
        for statement in tree.enclosing(users[0]):
            block = tree.block_of(statement)
            is_branch = isinstance(tree.parent(statement), ast.If) and not tree.is_elif(statement)
            if (
                is_branch
                and all(tree.within(use, block) for use in users)
                and not tree.loops_around(statement)
                and all(tree.exclusive(statement, exit_.node) for exit_ in self.exits)
            ):
                return block[0]
        return None

    def _body(
        self, units: list[ast.stmt], given: set[Binding], exits: list[Exit], outputs: tuple[str, ...] = ()
    ) -> Body:
        """Describe the function that holds the statements, and say where it is defined."""
        seen = self._read_by(units)
        if not outputs:
            seen |= self._needed_by(exits)
        elif units:
            seen |= {binding for name in outputs for binding in self.region.scope.after(name, units[-1:])}
        stops: list[ast.AST] = [exit_.node for exit_ in exits if not exit_.follows_statement]
        after = _clear_of(units[-1] if units else None, stops)
        return Body(tuple(units), self._inherited(units, given, seen), after)

    def _inherited(self, units: list[ast.stmt], given: set[Binding], seen: set[Binding]) -> tuple[str, ...]:
        """Return the outer variables that the new function needs, but could not see as a closure.

        A function sees neither a variable that it assigns too, nor any variable of a class body.
        """
        region = self.region
        names = {binding.name for binding in seen if region.is_own(binding) and binding not in self.moving}
        if not isinstance(region.scope.node, ast.ClassDef):
            made = given | {binding for unit in units for binding in region.scope.made_in(unit)}
            names &= {
                binding.name
                for binding in made
                if binding.kind is not BindingKind.MUTATED and not binding.is_attribute
            }
        return tuple(sorted(names))

    def _read_by(self, units: Iterable[ast.stmt]) -> set[Binding]:
        """Return the bindings that the statements read."""
        return {binding for unit in units for _, seen in self.region.reads(unit) for binding in seen}

    def _needed_by(self, exits: list[Exit]) -> set[Binding]:
        """Return the bindings that the exits read."""
        return {binding for exit_ in exits for binding in self.region.needs(exit_)}


def _shared_units(ways: list[_Way], users: list[ast.AST], limit: tuple[int, int]) -> list[ast.stmt]:
    """Return the statements that run on every way, and before every outside use."""
    common = [unit for unit in ways[0].units if all(unit in way.units for way in ways)]
    early = [unit for unit in common if tree.start(unit) < limit]
    return list(takewhile(lambda unit: all(tree.is_before(unit, use) for use in users), early))


def _clear_of(unit: ast.stmt | None, nodes: list[ast.AST]) -> ast.stmt | None:
    """Return the outermost statement around the unit that contains none of the nodes, or else the unit."""
    around = tree.enclosing(unit) if unit else []
    clear = [outer for outer in around if not any(tree.contains(outer, node) for node in nodes)]
    return clear[0] if clear and nodes else unit


def _may_be_unbound(name: str, last: ast.stmt) -> bool:
    """Whether the variable may still be unassigned after the statement."""
    return any(binding.kind is BindingKind.OUTSIDE for binding in scopes.bindings_after(name, last))
