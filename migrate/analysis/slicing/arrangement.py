"""Divides the moved statements between functions: one for each branch, and one that they share."""

import ast
from dataclasses import replace
from itertools import takewhile

from migrate.analysis.slicing.region import Region, precedes
from migrate.model.declined import OWN_FUNCTION, Declined
from migrate.model.pipeline import Body, Branch, Exit, SharedBody
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import Binding, BindingKind


class Arrangement:
    def __init__(self, region: Region, moved: set[ast.stmt], counters: set[ast.stmt]) -> None:
        self.region, self.exits, self.moved, self.counters = region, region.exits, moved, counters
        self.moving = region.bound_in(moved)

    def arrange(self, outside: list[tuple[ast.AST, Binding]]) -> tuple[SharedBody | None, tuple[Branch, ...]]:
        region, moved = self.region, sorted(self.moved, key=tree.start)
        groups: dict[tuple[object, ...], list[Exit]] = {}
        for exit_ in self.exits:
            path = tuple(unit for unit in moved if precedes(unit, exit_))
            groups.setdefault((path, exit_.kind, *map(ast.dump, exit_.values)), []).append(exit_)
        paths = [[unit for unit in moved if precedes(unit, group[0])] for group in groups.values()]
        if stray := [unit for unit in moved if not any(unit in path for path in paths)]:
            raise Declined(stray[0], "per-example code runs only on some ways to the batcher", OWN_FUNCTION)
        if len(groups) == 1 and not outside:
            return None, (Branch(tuple(self.exits), self._body(paths[0], region.entering, self.exits)),)
        here = [use for use, _ in outside if tree.scope_of(use) is region.scope.node]
        limit = min((tree.start(region.unit(use) or use) for use in here), default=(10**9, 0))
        shared = [unit for unit in moved if all(unit in path for path in paths) and tree.start(unit) < limit]
        shared = list(takewhile(lambda unit: all(tree.is_before(unit, use) for use in here), shared))
        shared_body = self._shared_body(shared, outside, limit)
        given = region.bound_in(shared)
        leaves = [[unit for unit in path if unit not in shared] for path in paths]
        if twice := [unit for unit in moved if sum(unit in leaf for leaf in leaves) > 1]:
            raise Declined(twice[0], "this per-example code serves some batchers, but not all", OWN_FUNCTION)
        bodies = [self._body(leaf, given, group) for leaf, group in zip(leaves, groups.values(), strict=True)]
        return shared_body, tuple(
            Branch(tuple(group), body) for group, body in zip(groups.values(), bodies, strict=True)
        )

    def _shared_body(
        self, shared: list[ast.stmt], outside: list[tuple[ast.AST, Binding]], limit: tuple[int, int]
    ) -> SharedBody:
        region = self.region
        given = region.bound_in(shared)
        starts = [named_entry.statement for named_entry in region.named_entries if named_entry.statement]
        for use, binding in outside:
            too_early = any(tree.start(each) >= limit for each in starts) or region.collecting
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
        outputs = tuple(dict.fromkeys(each.name for each in ordered if not each.is_attribute))
        users = [use for use, _ in outside if tree.scope_of(use) is region.scope.node]
        body = self._body(shared, region.entering, self.exits, outputs)
        after = _clear_of(
            max([*shared, *starts], key=tree.start, default=None), [*users, *(e.node for e in self.exits)]
        )
        if not after and not isinstance(region.scope.node, ast.Module):
            raise Declined(self.exits[0].node, "the examples are also used outside the batcher", OWN_FUNCTION)
        last = shared[-1] if shared else None
        unbound = [
            name for name in outputs if last and name not in body.inherited and _may_be_unbound(name, last)
        ]
        return SharedBody(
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
        region = self.region
        made = given | {each for unit in units for each in region.scope.made_in(unit)}
        assigned = {
            each.name for each in made if each.kind is not BindingKind.MUTATED and not each.is_attribute
        }
        seen = {b for node in units for _, found in region.reads(node) for b in found}
        seen |= {b for name in outputs for b in region.scope.after(name, units[-1:])} if units else set()
        seen |= set() if outputs else {b for each in exits for b in region.needs(each)}
        # A function sees neither a variable that it assigns too, nor any variable of a class body.
        is_class = isinstance(region.scope.node, ast.ClassDef)
        outer = [
            b for b in seen if region.is_own(b) and b not in self.moving and (is_class or b.name in assigned)
        ]
        after = _clear_of(
            units[-1] if units else None, [each.node for each in exits if not each.follows_statement]
        )
        return Body(tuple(units), tuple(sorted({each.name for each in outer})), after)


def _clear_of(unit: ast.stmt | None, nodes: list[ast.AST]) -> ast.stmt | None:
    """The outermost statement around the unit that holds none of the nodes."""
    around = tree.enclosing(unit) if unit else []
    clear = [each for each in around if not any(tree.contains(each, node) for node in nodes)]
    return clear[0] if clear and nodes else unit


def _may_be_unbound(name: str, last: ast.stmt) -> bool:
    return any(each.kind is BindingKind.OUTSIDE for each in scopes.bindings_after(name, last))
