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
    def __init__(self, region: Region, moved: set[ast.stmt], counters: set[ast.stmt]) -> None:
        self.region, self.exits, self.moved, self.counters = region, region.exits, moved, counters
        self.moving = region.bound_in(moved)
        self._starts = [each.statement for each in region.named_entries if each.statement]

    def arrange(self, outside: list[Use]) -> tuple[SharedBody | None, tuple[Branch, ...]]:
        """`outside` are the uses of moved variables that stay outside the map."""
        ways = self._ways()
        if len(ways) == 1 and not outside:
            return None, (
                Branch(tuple(self.exits), self._body(ways[0].units, self.region.entering, self.exits)),
            )
        users = [use for use, _ in outside if tree.scope_of(use) is self.region.scope.node]
        limit = min((tree.start(self.region.unit(use) or use) for use in users), default=(10**9, 0))
        shared = _shared_units(ways, users, limit)
        self._check_outside_uses(shared, outside, limit)
        return self._shared_body(shared, outside, users), self._branches(ways, shared)

    def _ways(self) -> list[_Way]:
        moved = sorted(self.moved, key=tree.start)
        ways: dict[tuple[object, ...], _Way] = {}
        for exit_ in self.exits:
            units = [unit for unit in moved if precedes(unit, exit_)]
            key = tuple(units), exit_.kind, *map(ast.dump, exit_.values)
            ways.setdefault(key, _Way(units, [])).exits.append(exit_)
        if stray := [unit for unit in moved if not any(unit in each.units for each in ways.values())]:
            raise Declined(stray[0], "per-example code runs only on some ways to the batcher", OWN_FUNCTION)
        return list(ways.values())

    def _branches(self, ways: list[_Way], shared: list[ast.stmt]) -> tuple[Branch, ...]:
        rests = [_Way([unit for unit in each.units if unit not in shared], each.exits) for each in ways]
        if twice := [unit for unit in self.moved if sum(unit in each.units for each in rests) > 1]:
            first = min(twice, key=tree.start)
            raise Declined(first, "this per-example code serves some batchers, but not all", OWN_FUNCTION)
        given = self.region.bound_in(shared)
        return tuple(Branch(tuple(each.exits), self._body(each.units, given, each.exits)) for each in rests)

    def _check_outside_uses(self, shared: list[ast.stmt], outside: list[Use], limit: tuple[int, int]) -> None:
        """The shared body is called once more for them, so it has to give all that they use, in time."""
        given = self.region.bound_in(shared)
        is_too_early = any(tree.start(each) >= limit for each in self._starts) or self.region.collecting
        has_no_room = is_too_early or any(each.follows_statement or each.names for each in self.exits)
        for use, binding in outside:
            if has_no_room or binding not in given or tree.within(binding.node, self.counters):
                reason = f"`{binding.name}` is made among the per-example code, and is also needed here"
                raise Declined(
                    tree.statement_of(use), reason, "Use the batch here instead, then run fix again."
                )

    def _outputs(self, shared: list[ast.stmt], outside: list[Use]) -> tuple[str, ...]:
        """The variables of the shared body that the branches or the code outside read."""
        wanted = self._needed_by(self.exits) | {binding for _, binding in outside}
        wanted |= self._read_by(self.moved.difference(shared))
        ordered = sorted(wanted & self.region.bound_in(shared), key=lambda each: tree.start(each.node))
        return tuple(dict.fromkeys(each.name for each in ordered if not each.is_attribute))

    def _shared_body(self, shared: list[ast.stmt], outside: list[Use], users: list[ast.AST]) -> SharedBody:
        """`users` are the outside uses in this scope."""
        outputs = self._outputs(shared, outside)
        body = self._body(shared, self.region.entering, self.exits, outputs)
        last = max([*shared, *self._starts], key=tree.start, default=None)
        after = _clear_of(last, [*users, *(each.node for each in self.exits)])
        if not after and not isinstance(self.region.scope.node, ast.Module):
            raise Declined(self.exits[0].node, "the examples are also used outside the batcher", OWN_FUNCTION)
        given = {each.name for each in self.region.entering}
        own = [name for name in outputs if name not in body.inherited and name not in given]
        unbound = tuple(name for name in own if shared and _may_be_unbound(name, shared[-1]))
        return SharedBody(
            replace(body, after=after), outputs, unbound, bool(outside), self._own_branch(users, outside)
        )

    def _own_branch(self, users: list[ast.AST], outside: list[Use]) -> ast.stmt | None:
        """The first statement of the branch that has all the outside uses and none of the exits."""
        if len(users) != len(outside) or not users:
            return None
        for statement in tree.enclosing(users[0]):
            block = tree.block_of(statement)
            is_branch = isinstance(tree.parent(statement), ast.If) and not tree.is_elif(statement)
            if (
                is_branch
                and all(tree.within(use, block) for use in users)
                and not tree.loops_around(statement)
                and all(tree.exclusive(statement, each.node) for each in self.exits)
            ):
                return block[0]
        return None

    def _body(
        self, units: list[ast.stmt], given: set[Binding], exits: list[Exit], outputs: tuple[str, ...] = ()
    ) -> Body:
        seen = self._read_by(units)
        if not outputs:
            seen |= self._needed_by(exits)
        elif units:
            seen |= {each for name in outputs for each in self.region.scope.after(name, units[-1:])}
        stops: list[ast.AST] = [each.node for each in exits if not each.follows_statement]
        after = _clear_of(units[-1] if units else None, stops)
        return Body(tuple(units), self._inherited(units, given, seen), after)

    def _inherited(self, units: list[ast.stmt], given: set[Binding], seen: set[Binding]) -> tuple[str, ...]:
        """A function sees neither a variable that it assigns too, nor any variable of a class body."""
        region = self.region
        names = {each.name for each in seen if region.is_own(each) and each not in self.moving}
        if not isinstance(region.scope.node, ast.ClassDef):
            made = given | {each for unit in units for each in region.scope.made_in(unit)}
            names &= {
                each.name for each in made if each.kind is not BindingKind.MUTATED and not each.is_attribute
            }
        return tuple(sorted(names))

    def _read_by(self, units: Iterable[ast.stmt]) -> set[Binding]:
        return {each for unit in units for _, seen in self.region.reads(unit) for each in seen}

    def _needed_by(self, exits: list[Exit]) -> set[Binding]:
        return {binding for each in exits for binding in self.region.needs(each)}


def _shared_units(ways: list[_Way], users: list[ast.AST], limit: tuple[int, int]) -> list[ast.stmt]:
    """Those that run on every way, and before every outside use."""
    common = [unit for unit in ways[0].units if all(unit in each.units for each in ways)]
    early = [unit for unit in common if tree.start(unit) < limit]
    return list(takewhile(lambda unit: all(tree.is_before(unit, use) for use in users), early))


def _clear_of(unit: ast.stmt | None, nodes: list[ast.AST]) -> ast.stmt | None:
    """The outermost statement around the unit that holds none of the nodes."""
    around = tree.enclosing(unit) if unit else []
    clear = [each for each in around if not any(tree.contains(each, node) for node in nodes)]
    return clear[0] if clear and nodes else unit


def _may_be_unbound(name: str, last: ast.stmt) -> bool:
    return any(each.kind is BindingKind.OUTSIDE for each in scopes.bindings_after(name, last))
