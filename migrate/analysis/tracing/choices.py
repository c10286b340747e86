"""An `if` on the way to a batcher that brings in examples. Streams end and begin at it."""

import ast
from dataclasses import dataclass, field

from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.model.declined import Declined
from migrate.model.pipeline import Entry, EntryKind, Exit, ExitKind, NamedEntry
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind

# For each exit, the entries of its examples.
Group = dict[Exit, set[Entry]]
_PLACELESS = (EntryKind.PARAMETER, EntryKind.ATTRIBUTE, EntryKind.MERGE, EntryKind.BRANCH)
_ONLY_NAMES = "Choose only the file names in the `if`, then run fix again."


@dataclass
class Division:
    exits: Group = field(default_factory=dict)
    named: dict[Entry, NamedEntry] = field(default_factory=dict)


def holding(entry: Entry, exit_: Exit) -> ast.If | None:
    """The outermost `if` that has the entry and not the exit."""
    around = [] if entry.kind in _PLACELESS else tree.enclosing(entry.node)
    apart = (each for each in around if isinstance(each, ast.If) and not _is_inside(exit_, each))
    return next(apart, None)


def _is_inside(exit_: Exit, statement: ast.stmt) -> bool:
    return tree.contains(statement, exit_.statement) and statement is not exit_.statement


def divided(contracts: SignatureChanges, group: Group) -> Division | None:
    """At the last such `if`: each branch ends its own stream, and the `if` as a whole starts the next."""
    found = [holding(entry, each) for each, entries in group.items() for entry in entries]
    statement = max(filter(None, found), key=tree.start, default=None)
    return _Choice(contracts, statement, group).division() if statement else None


class _Choice:
    def __init__(self, contracts: SignatureChanges, statement: ast.If, group: Group) -> None:
        self.contracts, self.flow, self.statement, self.group = contracts, contracts.flow, statement, group
        made = sorted(scopes.scope_at(statement).made_in(statement), key=lambda each: tree.start(each.node))
        self.carrying = [each for each in made if self.flow.carries(each)]
        self.names = tuple(dict.fromkeys(each.name for each in self.carrying if self._is_used_after(each)))
        self.opening = self._opening()
        self.found = Division()
        if self.opening:
            passing = [each for each in self.opening.names if self._passes(each)]
            self.names = (
                self.opening.names if not self._has_else() else tuple(dict.fromkeys([*passing, *self.names]))
            )

    def _has_else(self) -> bool:
        *_, last = tree.branches_of(self.statement)
        owner = tree.parent(last[0])
        return isinstance(owner, ast.If) and last is owner.orelse

    def _is_used_after(self, binding: Binding) -> bool:
        inside = all(tree.contains(self.statement, use) for use in scopes.uses_of(binding))
        return not inside or any(destinations.foreign_reads(self.flow.origins, binding))

    def _passes(self, name: str) -> bool:
        return any(self._uses_from(each, tree.end(self.statement)) for each in self._above(name))

    def _above(self, name: str) -> list[Binding]:
        seen = [each for each in scopes.visible(name, self.statement) if each.kind is not BindingKind.OUTSIDE]
        here = tree.scope_of(self.statement)
        own = [
            each
            for each in seen
            if scopes.home_of(each) is here and not tree.contains(self.statement, each.node)
        ]
        return [each for each in own if self._is_of_this_stream(each)]

    def _is_of_this_stream(self, binding: Binding) -> bool:
        """Not a batch, nor an example of another pipeline."""
        entries = {each for found in self.group.values() for each in found}
        roots = [each for each in self.flow.of_binding(binding) if self.flow.has_examples([each])]
        is_nested = any(each.kind is EntryKind.BRANCH for each in entries)
        nodes = {each.node for each in entries}
        return any(is_nested or not isinstance(each, Entry) or each.node in nodes for each in roots)

    def _uses_from(self, binding: Binding, position: tuple[int, int]) -> list[scopes.Variable]:
        uses = [each for each in scopes.uses_of(binding) if tree.start(each) >= position]
        return [each for each in uses if not tree.within(each, self.flow.inventory.idle)]

    def _opening(self) -> Exit | None:
        """The exit for the examples from above, if a branch uses them or may replace them."""
        statement, scope = self.statement, scopes.scope_at(self.statement)
        above = [each for name in {*scope.bindings, *scope.parameters} for each in self._above(name)]
        live = {each: uses for each in above if (uses := self._uses_from(each, tree.start(statement)))}
        if not any(
            each.name in self.names or any(tree.contains(statement, use) for use in uses)
            for each, uses in live.items()
        ):
            return None
        ordered = sorted(live, key=lambda each: tree.start(each.node))
        return Exit(
            ExitKind.CHOICE,
            statement.test,
            statement,
            names=tuple(dict.fromkeys(each.name for each in ordered)),
        )

    def division(self) -> Division:
        statement, merge = self.statement, Entry(EntryKind.MERGE, self.statement)
        self._check()
        if self.opening:
            self.found.exits[self.opening] = self._entries(self.opening)
        for block in tree.branches_of(statement):
            self._add_branch(block)
        self.found.named[merge] = NamedEntry(merge, statement, names=self.names, store=self.opening)
        above = self.found.exits[self.opening] if self.opening else set()
        for exit_, entries in self.group.items():
            taken = {each for each in entries if each in above or self._has(each)}
            is_later = tree.start(exit_.statement) >= tree.end(statement) or exit_.statement is statement
            if is_later and taken:
                self.found.exits[exit_] = entries - taken | {merge}
            elif not _is_inside(exit_, statement):
                self.found.exits[exit_] = entries
        return self.found

    def _has(self, entry: Entry) -> bool:
        return entry.kind not in _PLACELESS and tree.contains(self.statement, entry.node)

    def _check_tests(self, given: tuple[str, ...]) -> None:
        statement = self.statement
        tests = [
            each.test
            for each in tree.walk_scope(statement)
            if isinstance(each, ast.If) and (each is statement or tree.is_elif(each))
        ]
        for read in (
            each for test in tests for each in scopes.reads_in(test) if scopes.name_of(each) in given
        ):
            raise Declined(read, "this `if` brings in examples, and its test looks at others", _ONLY_NAMES)

    def _check(self) -> None:
        statement, given = self.statement, self.opening.names if self.opening else ()
        self._check_tests(given)
        if given and any(each.kind is EntryKind.BRANCH for found in self.group.values() for each in found):
            reason = "this `if` brings in examples, inside another one that does"
            raise Declined(statement.test, reason, "Join the two tests in one `if`, then run fix again.")
        fresh = [each for each in self.names if each not in given]
        is_new = any(each.name not in given and self._is_used_after(each) for each in self.carrying)
        may_be_skipped = not self._has_else() and ((given and is_new) or any("." in each for each in fresh))
        if may_be_skipped or _may_keep_earlier_values(statement, fresh):
            next_step = "Give the `if` an `else` that assigns the same variables, then run fix again."
            raise Declined(statement.test, "the examples are read only if this holds", next_step)

    def _entries(self, exit_: Exit) -> set[Entry]:
        return {self.contracts.entry_for(root) for root in self.flow.of_exit(exit_)}

    def _add_branch(self, block: list[ast.stmt]) -> None:
        own = [each for each in self.carrying if tree.within(each.node, block)]
        inner = {each: entries for each, entries in self.group.items() if tree.within(each.statement, block)}
        has_source = any(
            self._has(e) and tree.within(e.node, block) for found in self.group.values() for e in found
        )
        if has_source or not tree.jumps(block):
            closing = self._closing(block, own)
            inner[closing] = self._entries(closing)
            self._check_branch(block, closing, inner[closing])
        entry = Entry(EntryKind.BRANCH, block[0])
        for exit_, entries in inner.items():
            above = {each for each in entries if self.opening and not self._has(each)}
            self.found.exits[exit_] = entries - above | ({entry} if above else set())
        if self.opening:
            self.found.named[entry] = NamedEntry(entry, None, names=self.opening.names, store=self.opening)

    def _closing(self, block: list[ast.stmt], own: list[Binding]) -> Exit:
        """It follows the branch's last statement that binds or uses examples."""
        given = self.opening.names if self.opening else ()
        bindings = [*own, *(each for name in given for each in self._above(name))]
        nodes = [*(each.node for each in own), *(use for each in bindings for use in scopes.uses_of(each))]
        last = ([each for each in block if any(tree.contains(each, node) for node in nodes)] or block)[-1]
        assigned = {each.name for each in own if each.kind is BindingKind.ASSIGNED}
        absent = tuple(each for each in self.names if each not in assigned and each not in given)
        return Exit(ExitKind.MERGE, last, last, names=self.names, absent=absent)

    def _check_branch(self, block: list[ast.stmt], closing: Exit, entries: set[Entry]) -> None:
        """A variable that it leaves out must be unbound, so that nothing can have used it."""
        outside = [each for each in entries if not (self._has(each) and tree.within(each.node, block))]
        unbound = all(
            "." not in name and each.kind is BindingKind.OUTSIDE
            for name in closing.absent
            for each in scopes.bindings_after(name, closing.statement)
        )
        uses = [use for each in self.carrying if each.name in closing.absent for use in scopes.uses_of(each)]
        unbound &= not any(isinstance(outer, ast.Try) for use in uses for outer in tree.enclosing(use))
        if not entries or not unbound or (outside and not self.opening) or tree.jumps(block):
            reason = (
                "the branches of this `if` do not each read the same variables from a source of their own"
            )
            raise Declined(self.statement.test, reason, _ONLY_NAMES)


def _may_keep_earlier_values(statement: ast.If, names: list[str]) -> bool:
    before = [each for name in names for each in scopes.visible(name, statement)]
    if all(each.kind is BindingKind.OUTSIDE for each in before):
        return False
    after = [each for name in names for each in scopes.bindings_after(name, statement)]
    return not all(tree.contains(statement, each.node) for each in after)
