"""Divides streams at an `if` that brings in examples on the way to a batcher."""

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
    """The exits of a group after it is divided at an `if`, and the entries that the division adds."""

    exits: Group = field(default_factory=dict)
    named: dict[Entry, NamedEntry] = field(default_factory=dict)


def separating_if(entry: Entry, exit_: Exit) -> ast.If | None:
    """Return the outermost `if` that contains the entry and not the exit, or None."""
    around = [] if entry.kind in _PLACELESS else tree.enclosing(entry.node)
    apart = (
        statement
        for statement in around
        if isinstance(statement, ast.If) and not _is_inside(exit_, statement)
    )
    return next(apart, None)


def _is_inside(exit_: Exit, statement: ast.stmt) -> bool:
    """Whether the exit is nested in the statement."""
    return tree.contains(statement, exit_.statement) and statement is not exit_.statement


def divide_at_if(signatures: SignatureChanges, group: Group) -> Division | None:
    """Divide the group at the last `if` that brings in examples, or return None if there is none.

    Each branch ends a stream of its own, and the `if` as a whole starts the next.
    """
    found = [separating_if(entry, exit_) for exit_, entries in group.items() for entry in entries]
    statement = max(filter(None, found), key=tree.start, default=None)
    return _Choice(signatures, statement, group).division() if statement else None


class _Choice:
    """Divides one group of exits at one `if`."""

    def __init__(self, signatures: SignatureChanges, statement: ast.If, group: Group) -> None:
        self.signatures, self.flow, self.statement, self.group = signatures, signatures.flow, statement, group
        made = sorted(
            scopes.scope_at(statement).made_in(statement), key=lambda binding: tree.start(binding.node)
        )
        self.carrying = [binding for binding in made if self.flow.carries(binding)]
        self.names = tuple(
            dict.fromkeys(binding.name for binding in self.carrying if self._is_used_after(binding))
        )
        self.opening = self._opening()
        self.found = Division()
        if self.opening:
            passing = [name for name in self.opening.names if self._passes(name)]
            self.names = (
                self.opening.names if not self._has_else() else tuple(dict.fromkeys([*passing, *self.names]))
            )

    def _has_else(self) -> bool:
        *_, last = tree.branches_of(self.statement)
        owner = tree.parent(last[0])
        return isinstance(owner, ast.If) and last is owner.orelse

    def _is_used_after(self, binding: Binding) -> bool:
        """Whether the binding is read anywhere outside the `if`."""
        inside = all(tree.contains(self.statement, use) for use in scopes.uses_of(binding))
        return not inside or any(destinations.foreign_reads(self.flow.origins, binding))

    def _passes(self, name: str) -> bool:
        """Whether examples that the variable holds above the `if` are read below it."""
        return any(self._uses_from(binding, tree.end(self.statement)) for binding in self._above(name))

    def _above(self, name: str) -> list[Binding]:
        """Return the bindings of the name that bring this stream's examples to the `if`."""
        seen = [
            binding
            for binding in scopes.visible(name, self.statement)
            if binding.kind is not BindingKind.OUTSIDE
        ]
        here = tree.scope_of(self.statement)
        own = [
            binding
            for binding in seen
            if scopes.owner_of(binding) is here and not tree.contains(self.statement, binding.node)
        ]
        return [binding for binding in own if self._is_of_this_stream(binding)]

    def _is_of_this_stream(self, binding: Binding) -> bool:
        """Whether the binding holds this stream's examples, and not a batch or another pipeline's."""
        entries = {entry for found in self.group.values() for entry in found}
        roots = [root for root in self.flow.of_binding(binding) if self.flow.has_examples([root])]
        is_nested = any(entry.kind is EntryKind.BRANCH for entry in entries)
        nodes = {entry.node for entry in entries}
        return any(is_nested or not isinstance(root, Entry) or root.node in nodes for root in roots)

    def _uses_from(self, binding: Binding, position: tuple[int, int]) -> list[scopes.Variable]:
        """Return the reads of the binding from the position on, other than in statements that are removed."""
        uses = [use for use in scopes.uses_of(binding) if tree.start(use) >= position]
        return [use for use in uses if not tree.within(use, self.flow.inventory.idle)]

    def _opening(self) -> Exit | None:
        """Return an exit for the examples from above the `if`, if a branch uses them or may replace them."""
        statement, scope = self.statement, scopes.scope_at(self.statement)
        above = [binding for name in {*scope.bindings, *scope.parameters} for binding in self._above(name)]
        live = {
            binding: uses for binding in above if (uses := self._uses_from(binding, tree.start(statement)))
        }
        if not any(
            binding.name in self.names or any(tree.contains(statement, use) for use in uses)
            for binding, uses in live.items()
        ):
            return None
        ordered = sorted(live, key=lambda binding: tree.start(binding.node))
        return Exit(
            ExitKind.CHOICE,
            statement.test,
            statement,
            names=tuple(dict.fromkeys(binding.name for binding in ordered)),
        )

    def division(self) -> Division:
        """Return the group's exits and entries, divided at the `if`."""
        statement, merge = self.statement, Entry(EntryKind.MERGE, self.statement)
        self._check()
        if self.opening:
            self.found.exits[self.opening] = self._entries(self.opening)
        for block in tree.branches_of(statement):
            self._add_branch(block)
        self.found.named[merge] = NamedEntry(merge, statement, names=self.names, store=self.opening)
        above = self.found.exits[self.opening] if self.opening else set()
        for exit_, entries in self.group.items():
            taken = {entry for entry in entries if entry in above or self._has(entry)}
            is_later = tree.start(exit_.statement) >= tree.end(statement) or exit_.statement is statement
            if is_later and taken:
                self.found.exits[exit_] = entries - taken | {merge}
            elif not _is_inside(exit_, statement):
                self.found.exits[exit_] = entries
        return self.found

    def _has(self, entry: Entry) -> bool:
        """Whether the entry lies inside the `if`."""
        return entry.kind not in _PLACELESS and tree.contains(self.statement, entry.node)

    def _check_tests(self, given: tuple[str, ...]) -> None:
        """Decline if a condition of the `if` reads one of the given variables, which hold examples."""
        statement = self.statement
        tests = [
            node.test
            for node in tree.walk_scope(statement)
            if isinstance(node, ast.If) and (node is statement or tree.is_elif(node))
        ]
        for read in (
            read for test in tests for read in scopes.reads_in(test) if scopes.name_of(read) in given
        ):
            raise Declined(read, "this `if` brings in examples, and its test looks at others", _ONLY_NAMES)

    def _check(self) -> None:
        """Decline an `if` that tests examples, is inside another such `if`, or may leave examples unset."""
        statement, given = self.statement, self.opening.names if self.opening else ()
        self._check_tests(given)
        if given and any(entry.kind is EntryKind.BRANCH for found in self.group.values() for entry in found):
            reason = "this `if` brings in examples, inside another one that does"
            raise Declined(statement.test, reason, "Join the two tests in one `if`, then run fix again.")
        fresh = [name for name in self.names if name not in given]
        is_new = any(binding.name not in given and self._is_used_after(binding) for binding in self.carrying)
        may_be_skipped = not self._has_else() and ((given and is_new) or any("." in name for name in fresh))
        if may_be_skipped or _may_keep_earlier_values(statement, fresh):
            next_step = "Give the `if` an `else` that assigns the same variables, then run fix again."
            raise Declined(statement.test, "the examples are read only if this holds", next_step)

    def _entries(self, exit_: Exit) -> set[Entry]:
        """Return the entries of the exit's examples."""
        return {self.signatures.entry_for(root) for root in self.flow.of_exit(exit_)}

    def _add_branch(self, block: list[ast.stmt]) -> None:
        """Add the exits and the entry of one branch to the division."""
        own = [binding for binding in self.carrying if tree.within(binding.node, block)]
        inner = {
            exit_: entries for exit_, entries in self.group.items() if tree.within(exit_.statement, block)
        }
        has_source = any(
            self._has(entry) and tree.within(entry.node, block)
            for found in self.group.values()
            for entry in found
        )
        if has_source or not tree.jumps(block):
            closing = self._closing(block, own)
            inner[closing] = self._entries(closing)
            self._check_branch(block, closing, inner[closing])
        entry = Entry(EntryKind.BRANCH, block[0])
        for exit_, entries in inner.items():
            above = {entry for entry in entries if self.opening and not self._has(entry)}
            self.found.exits[exit_] = entries - above | ({entry} if above else set())
        if self.opening:
            self.found.named[entry] = NamedEntry(entry, None, names=self.opening.names, store=self.opening)

    def _closing(self, block: list[ast.stmt], own: list[Binding]) -> Exit:
        """Return the exit that ends a branch, after its last statement that binds or uses examples."""
        given = self.opening.names if self.opening else ()
        bindings = [*own, *(binding for name in given for binding in self._above(name))]
        nodes = [
            *(binding.node for binding in own),
            *(use for binding in bindings for use in scopes.uses_of(binding)),
        ]
        last = (
            [statement for statement in block if any(tree.contains(statement, node) for node in nodes)]
            or block
        )[-1]
        assigned = {binding.name for binding in own if binding.kind is BindingKind.ASSIGNED}
        absent = tuple(name for name in self.names if name not in assigned and name not in given)
        return Exit(ExitKind.MERGE, last, last, names=self.names, absent=absent)

    def _check_branch(self, block: list[ast.stmt], closing: Exit, entries: set[Entry]) -> None:
        """Decline unless the branch has a source, and sets the same variables as the other branches.

        A variable that it leaves out must be unbound, so that nothing can have used it.
        """
        outside = [entry for entry in entries if not (self._has(entry) and tree.within(entry.node, block))]
        unbound = all(
            "." not in name and binding.kind is BindingKind.OUTSIDE
            for name in closing.absent
            for binding in scopes.bindings_after(name, closing.statement)
        )
        uses = [
            use
            for binding in self.carrying
            if binding.name in closing.absent
            for use in scopes.uses_of(binding)
        ]
        unbound &= not any(isinstance(outer, ast.Try) for use in uses for outer in tree.enclosing(use))
        if not entries or not unbound or (outside and not self.opening) or tree.jumps(block):
            reason = (
                "the branches of this `if` do not each read the same variables from a source of their own"
            )
            raise Declined(self.statement.test, reason, _ONLY_NAMES)


def _may_keep_earlier_values(statement: ast.If, names: list[str]) -> bool:
    """Whether one of the variables may keep, after the `if`, a value from before it."""
    before = [binding for name in names for binding in scopes.visible(name, statement)]
    if all(binding.kind is BindingKind.OUTSIDE for binding in before):
        return False
    after = [binding for name in names for binding in scopes.bindings_after(name, statement)]
    return not all(tree.contains(statement, binding.node) for binding in after)
