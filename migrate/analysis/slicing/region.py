"""The statements between a stream's entries and its exits, and what each of them reads and binds.

A unit is a statement that moves whole or not at all. Only statements that hold an entry or an exit are
opened up.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property

from migrate.analysis.tf.reads import bindings_at, key_and_value
from migrate.analysis.tracing.examples import ExampleFlow
from migrate.model.pipeline import EntryKind, Exit, ExitKind, NamedEntry
from migrate.semantic import scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.scopes import Binding, BindingKind, Variable

# An attribute that `self.method()` reads counts as read by that call.
Read = Variable | ast.Call


class Region:
    """The statements between a stream's entries and its exits, with their reads and bindings."""

    def __init__(self, flow: ExampleFlow, named_entries: list[NamedEntry], exits: list[Exit]) -> None:
        self.flow, self.named_entries, self.exits = flow, named_entries, exits
        self.scope = scopes.scope_at(exits[0].statement)
        self.values = [value for exit_ in exits for value in exit_.values]
        self.collecting = {
            statement for exit_ in exits if exit_.replicas for statement in exit_.replicas.collecting
        }
        starts = {named_entry.statement for named_entry in named_entries if named_entry.statement}
        stops = {exit_.statement for exit_ in exits if not exit_.follows_statement}
        pinned = starts | self.collecting | {exit_.statement for exit_ in exits}
        self.opened = {outer for statement in pinned for outer in tree.enclosing(statement)[:-1]}
        # These only name the examples, and give way to parameters.
        self.naming = {named.statement for named in named_entries if named.statement and _only_names(named)}
        self.fixed = self.opened | stops | self.collecting | self.naming | flow.inventory.idle
        # Evaluated outside the map, to make the dataset.
        self.sources: frozenset[ast.AST] = frozenset(
            node for named in named_entries for node in (named.value, *named.reads) if node
        )

    def open(self, blocks: set[ast.stmt]) -> None:
        """Let the statements of these blocks move one by one."""
        self.opened |= blocks
        self.fixed |= blocks

    def unit(self, node: ast.AST) -> ast.stmt | None:
        """Return the unit of this scope that contains the node, or None."""
        around = [outer for outer in tree.lineage(node) if isinstance(outer, ast.stmt)]
        own = [statement for statement in reversed(around) if tree.scope_of(statement) is self.scope.node]
        return next(
            (statement for statement in own if statement not in self.opened), own[-1] if own else None
        )

    def is_on_the_way(self, unit: ast.stmt) -> bool:
        """Whether the unit always runs before one of the exits."""
        return any(precedes(unit, exit_) for exit_ in self.exits)

    def staying(self, moved: set[ast.stmt]) -> list[ast.stmt]:
        """Return the units on the way to the exits that are neither moved nor fixed, in order."""
        blocks = [self.scope.node, *self.opened]
        units = [
            child for block in blocks for child in ast.iter_child_nodes(block) if isinstance(child, ast.stmt)
        ]
        free = [unit for unit in units if unit not in moved | self.fixed and tree.start(unit) >= self._floor]
        return sorted(filter(self.is_on_the_way, free), key=tree.start)

    @cached_property
    def _floor(self) -> tuple[int, int]:
        """Return the position at which the region begins.

        What stands above an `if` that examples pass through belongs to the stream before it.
        """
        return max((tree.start(choice.statement) for choice in self._choices), default=(0, 0))

    @cached_property
    def _choices(self) -> list[Exit]:
        """Return the exits at the `if` statements through which examples enter the region."""
        return [
            named.store for named in self.named_entries if named.store and named.store.kind is ExitKind.CHOICE
        ]

    def _is_in_reach(self, use: ast.AST, binding: Binding) -> bool:
        """Whether a use of the binding belongs to this stream.

        Each branch, and what follows the `if`, has only its own uses of the examples from above.
        """
        for named in self.named_entries:
            if (
                named.store in self._choices
                and named.store
                and binding in bindings_at(named.store, binding.name)
                and binding.name in named.store.names
            ):
                first = tree.statement_of(named.entry.node)
                is_branch = named.entry.kind is EntryKind.BRANCH
                return (
                    tree.within(use, tree.block_of(first))
                    if is_branch
                    else tree.start(use) >= tree.end(first)
                )
        return True

    def is_own(self, binding: Binding) -> bool:
        """Whether the binding is a variable of the region's scope, and not of a lambda or comprehension."""
        inline = (
            binding not in self.scope.bindings.get(binding.name, ())
            and binding.kind is not BindingKind.PARAMETER
        )
        return (
            binding.kind is not BindingKind.OUTSIDE
            and not inline
            and scopes.owner_of(binding) is self.scope.node
        )

    def reads(self, node: ast.AST) -> list[tuple[Read, frozenset[Binding]]]:
        """Return the reads under the node, outside the sources, each with the bindings that reach it."""
        found: list[tuple[Read, frozenset[Binding]]] = [
            (read, scopes.bindings_of(read))
            for read in scopes.reads_in(node)
            if not tree.within(read, self.sources)
        ]
        return found + [(call, seen) for call, seen in self._method_calls if tree.contains(node, call)]

    @cached_property
    def _method_calls(self) -> list[tuple[ast.Call, frozenset[Binding]]]:
        """Return the calls `self.method()` that read attributes set in this scope, with those bindings."""
        if not any("." in name for name in self.scope.bindings):
            return []
        calls = [
            node for node in tree.walk_scope(self.scope.node, self.sources) if isinstance(node, ast.Call)
        ]
        return [(call, frozenset(seen)) for call in calls if (seen := self.flow.read_through_self(call))]

    def uses(self, binding: Binding) -> list[Read]:
        """Return the reads of the binding that belong to this stream, including calls of methods that read
        it.
        """
        merged = [
            named_entry.statement
            for named_entry in self.named_entries
            if named_entry.entry.kind is EntryKind.MERGE and named_entry.statement
        ]
        gone = [*merged, *self.flow.inventory.idle]
        found: list[Read] = [use for use in scopes.uses_of(binding) if not tree.within(use, gone)]
        found += [call for call, seen in self._method_calls if binding in seen]
        return [use for use in found if self._is_in_reach(use, binding)]

    def is_consumed(self, use: ast.AST, binding: Binding) -> bool:
        """Whether an exit accounts for the use."""
        twins = [twin for exit_ in self.exits if exit_.towers for twin in exit_.towers.twins]
        if tree.within(use, [*self.values, *self.collecting, *twins]):
            return True
        return any(binding.name in exit_.names and tree.start(use) >= limit_of(exit_) for exit_ in self.exits)

    def needs(self, exit_: Exit) -> set[Binding]:
        """Return the bindings that the exit reads."""
        found = {binding for value in exit_.values for _, seen in self.reads(value) for binding in seen}
        return found | {binding for name in exit_.names for binding in bindings_at(exit_, name)}

    @cached_property
    def entering(self) -> set[Binding]:
        """Return the bindings that become parameters of the mapped function."""
        found: set[Binding] = set()
        for named_entry in self.named_entries:
            made = self.scope.made_in(named_entry.statement) if named_entry.statement else []
            if named_entry.entry.kind is EntryKind.PARAMETER and named_entry.target:
                names = [node for node in ast.walk(named_entry.target) if isinstance(node, ast.Name)]
                found |= set(map(scopes.binding_at, names))
            elif named_entry.entry.kind is EntryKind.PARAMETER:
                found |= {self.scope.parameters[name] for name in named_entry.names}
            elif named_entry.entry.kind in (EntryKind.MERGE, EntryKind.BRANCH):
                found |= {binding for binding in made if binding.name in named_entry.names}
                found |= _from_above(named_entry)
            elif named_entry.target:
                named = [binding for binding in made if tree.contains(named_entry.target, binding.node)]
                found |= {binding for binding in named if not self.flow.is_plain_target(binding.node)}
        return found

    def bound_in(self, units: Iterable[ast.stmt]) -> set[Binding]:
        """Return the bindings that a mapped function would have if it held these units."""
        return self.entering | {binding for unit in units for binding in self.scope.made_in(unit)}

    def dependents(self, bindings: Iterable[Binding], units: Iterable[ast.stmt] = ()) -> set[ast.stmt]:
        """Return the given units, and all units up to the exits that depend on them or on the bindings."""
        starts = [*units, *self._users(bindings)]
        return set(reachable(starts, lambda unit: self._users(self.scope.made_in(unit))))

    def _users(self, bindings: Iterable[Binding]) -> Iterator[ast.stmt]:
        """Yield the movable units that read one of the bindings."""
        for binding in bindings:
            for use in self.uses(binding):
                unit = self.unit(use)
                if unit and unit not in self.fixed and not self.is_consumed(use, binding):
                    yield unit

    @cached_property
    def holding_entries(self) -> set[ast.stmt]:
        """Return the movable units that contain an entry."""
        units = {self.unit(node) for node in self.sources}
        return {unit for unit in units if unit and unit not in self.fixed}

    def dropped_keys(self) -> list[ast.expr]:
        """Return the targets of the unused keys in `key, value = reader.read(queue)`."""
        calls = [
            named_entry.value for named_entry in self.named_entries if isinstance(named_entry.value, ast.Call)
        ]
        pairs = [pair for call in calls if (pair := key_and_value(call))]
        return [
            key
            for key, value in pairs
            if any(named_entry.target is value for named_entry in self.named_entries)
        ]


def _from_above(named: NamedEntry) -> set[Binding]:
    """Return the bindings with the examples that reach the entry's `if` from above."""
    choice = named.store
    return {binding for name in choice.names for binding in bindings_at(choice, name)} if choice else set()


def _only_names(named_entry: NamedEntry) -> bool:
    """Whether the entry's statement only gives the examples their names."""
    return bool(named_entry.target) or named_entry.entry.kind is EntryKind.MERGE


def limit_of(exit_: Exit) -> tuple[int, int]:
    """Return the position in the source at which the exit's map runs."""
    return tree.end(exit_.statement) if exit_.follows_statement else tree.start(exit_.statement)


def precedes(unit: ast.stmt, exit_: Exit) -> bool:
    """Whether the unit has run, unconditionally, by the time the exit is reached."""
    return tree.start(unit) < limit_of(exit_) and tree.is_before(
        unit, exit_.statement, exit_.replicas.loop if exit_.replicas else None
    )


def unmovable_part(unit: ast.stmt) -> ast.expr | ast.stmt | None:
    """Return a node of the unit that would mean something else in a nested function, such as `return`."""
    for node in [] if isinstance(unit, tree.Function) else tree.walk_scope(unit):
        if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal | ast.Await):
            return node
        if isinstance(node, ast.Break | ast.Continue):
            if not any(tree.contains(unit, loop) for loop in tree.loops_around(node)):
                return node
        elif isinstance(node, ast.expr | ast.stmt) and (is_dynamic(node) or _is_bare_call(node, "super")):
            return node
    return None


def _is_bare_call(node: ast.AST, *names: str) -> bool:
    """Whether the node calls one of the names without positional arguments."""
    return isinstance(node, ast.Call) and scopes.name_of(node.func) in names and not node.args


def is_dynamic(node: ast.AST) -> bool:
    """Whether the node reads or binds variables that it does not name, as `eval` and `locals()` do."""
    match node:
        case ast.ImportFrom(names=[ast.alias(name="*")]) | ast.Call(func=ast.Name(id="eval" | "exec")):
            return True
        case ast.Expr():
            return tree.text_of(node).startswith("exec ")
    return _is_bare_call(node, "locals", "vars")


def changed_later(region: Region, read: Read, units: set[ast.stmt]) -> Binding | None:
    """Return a binding that stays, and changes the variable between the read and the map.

    None if none does.
    """
    for binding in region.scope.bindings.get(scopes.name_of(read) or "", ()):
        stays = binding not in region.entering and not tree.within(binding.node, [*units, *region.collecting])
        if stays and tree.start(binding.node) > tree.start(read) and _reads_outer(region, read, units):
            for exit_ in region.exits:
                if tree.start(binding.node) < limit_of(exit_) and not tree.exclusive(
                    binding.node, exit_.node
                ):
                    return binding
    return None


def _reads_outer(region: Region, read: Read, units: set[ast.stmt]) -> bool:
    """Whether the read may see a value from outside the moved units."""
    if not isinstance(read, ast.Name):
        return True
    seen = [binding for binding in scopes.bindings_of(read) if binding.kind is not BindingKind.OUTSIDE]
    return any(binding not in region.entering and not tree.within(binding.node, units) for binding in seen)
