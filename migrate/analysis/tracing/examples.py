"""Follows examples backwards from where they are needed to the entries where they appear."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import captures_of
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.reads import bindings_at
from migrate.analysis.tf.structures import Structure, structures_of
from migrate.analysis.tracing.inventory import Inventory
from migrate.model.legacy import Kind
from migrate.model.pipeline import Entry, EntryKind, Exit
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import Instance, Package

_STATIC = ("shape", "get_shape", "dtype")


@dataclass(frozen=True)
class Foreign:
    """A read of examples that another function left in an attribute or in a variable of its own."""

    read: scopes.Variable
    store: Binding


# A call of a helper shows as LIFTED. Whether it can take the record instead is decided later.
Root = Entry | Foreign | ast.arg


class ExampleFlow:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.origins = inventory.origins

    def of_exit(self, exit_: Exit) -> set[Root]:
        """The roots of the exit's examples. Parameters count only if some caller passes examples."""
        found: set[Root] = {root for value in exit_.values for root in self.roots(value)}
        for name in exit_.names:
            for binding in bindings_at(exit_, name):
                found |= self.of_binding(binding)
        return {root for root in found if not isinstance(root, ast.arg) or self.receives(root)}

    def roots(self, node: ast.AST) -> frozenset[Root]:
        return self.origins.once(("roots", node), lambda: self._roots(node))

    def _roots(self, node: ast.AST) -> Iterator[Root]:
        if isinstance(node, ast.Call):
            yield from self._of_call(node)
        elif isinstance(node, scopes.Variable) and scopes.name_of(node):
            yield from self._of_variable(node) if scopes.is_read(node) else ()
        elif isinstance(node, ast.Attribute):
            if node.attr not in _STATIC:
                yield from self._of_attribute(node)
        else:
            yield from self._below(tree.children(node))

    def _below(self, nodes: Iterable[ast.AST]) -> set[Root]:
        return {root for node in nodes for root in self.roots(node)}

    def _of_call(self, call: ast.Call) -> Iterator[Root]:
        legacy = self.inventory.calls.get(call)
        if call in self.inventory.queue_reads:
            yield Entry(EntryKind.READ, call)
        elif legacy:
            if kind := {Kind.SOURCE: EntryKind.SOURCE, Kind.BATCHER: EntryKind.BATCH}.get(legacy.kind):
                yield Entry(kind, call)
        elif Effect.SESSION not in effects.effects_of_call(self.origins, call):
            local = self.read_through_self(call)
            yield from self._below([call.func, *arguments.every_argument(call)])
            yield from (root for binding in local for root in self.of_binding(binding))
            own = [root for function in self.functions(call) for root in self.returned(function)]
            if any(not (isinstance(root, Foreign) and self._is_at_hand(root, call, local)) for root in own):
                yield Entry(EntryKind.LIFTED, call)

    def _is_at_hand(self, root: Foreign, call: ast.Call, local: set[Binding]) -> bool:
        """The callee reads a variable of its caller, so the examples appear in the caller."""
        here = tree.scope_of(call)
        is_closure = scopes.home_of(root.store) is here and tree.contains(here, root.read)
        return is_closure or any(binding.name == root.store.name for binding in local)

    def functions(self, call: ast.Call) -> list[Function]:
        found = [callee.function for callee in self.origins.calls.callees(call)]
        return [each for each in found if isinstance(each, Function) and each.name != "__init__"]

    def returned(self, function: Function) -> set[Entry | Foreign]:
        """The function's own examples among what it returns."""
        found = self._below(each.value for each in tree.returns_of(function) if each.value)
        return {root for root in found if not isinstance(root, ast.arg)}

    def plain_positions(self, function: Function) -> tuple[int, ...]:
        """Where a function that returns a tuple has Python values beside its examples."""
        results = [each.value for each in tree.returns_of(function)]
        rows = [each.elts for each in results if isinstance(each, ast.Tuple)]
        if len(rows) != len(results) or len({len(row) for row in rows}) != 1:
            return ()

        def is_plain(item: ast.expr) -> bool:
            own = any(not isinstance(root, ast.arg) for root in self.roots(item))
            return not own and structures_of(self.origins, item) != {Structure.TENSOR}

        return tuple(n for n, column in enumerate(zip(*rows, strict=True)) if all(map(is_plain, column)))

    def receives(self, parameter: ast.arg) -> bool:
        def find() -> Iterator[bool]:
            function = tree.parent(tree.parent(parameter))
            for call, callee in (
                self.origins.calls.callers(function) if isinstance(function, Function) else ()
            ):
                given = callee.argument(call, parameter)
                is_spread = arguments.unpacks(call) or parameter in (
                    callee.function.args.vararg,
                    callee.function.args.kwarg,
                )
                roots = self._below([given] if given else arguments.every_argument(call) if is_spread else [])
                yield self.has_examples(roots)

        return True in self.origins.once(("receives", parameter), find)

    def _of_variable(self, node: scopes.Variable) -> Iterator[Root]:
        for binding in scopes.bindings_of(node):
            if binding.kind is BindingKind.OUTSIDE:
                stored = self._stored(node) if isinstance(node, ast.Attribute) else ()
                is_set_here = len(scopes.bindings_of(node)) > 1
                # What an earlier call of this function has left shows among its own bindings.
                yield from (
                    each
                    for each in stored
                    if not (is_set_here and tree.scope_of(each.store.node) is tree.scope_of(node))
                )
            elif isinstance(binding.node, ast.alias):
                yield from self._imported(node, binding.node)
            elif scopes.home_of(binding) is tree.scope_of(node) or isinstance(
                scopes.home_of(binding), ast.Lambda
            ):
                yield from self.of_binding(binding)
            elif not isinstance(binding.node, Function | ast.ClassDef) and self.carries(binding):
                yield Foreign(node, binding)

    def of_binding(self, binding: Binding) -> frozenset[Root]:
        return self.origins.once(("roots", binding), lambda: self._bound(binding))

    def _bound(self, binding: Binding) -> Iterator[Root]:
        node = binding.node
        if binding.kind is BindingKind.PARAMETER:
            yield from (
                [node] if isinstance(node, ast.arg) and isinstance(scopes.home_of(binding), Function) else []
            )
        elif isinstance(node, Function):
            free = {b for read in scopes.reads_in(node) for b in scopes.bindings_of(read)}
            if not isinstance(tree.scope_of(node), ast.Module):
                near = [
                    b
                    for b in free
                    if b.kind is not BindingKind.OUTSIDE and scopes.home_of(b) is tree.scope_of(node)
                ]
                yield from (root for each in near for root in self.of_binding(each))
        elif isinstance(node, ast.expr) and not self.is_plain_target(node):
            holder = next(
                each for each in tree.lineage(node) if isinstance(each, ast.stmt | ast.comprehension)
            )
            if isinstance(holder, ast.For | ast.comprehension):
                yield from self.roots(holder.iter)
            else:
                yield from self._below(holder.items if isinstance(holder, ast.With) else [holder])

    def is_plain_target(self, target: ast.AST) -> bool:
        """The `count` of `image, label, count = load()`."""
        row, statement = tree.parent(target), tree.statement_of(target)
        call = statement.value if isinstance(statement, ast.Assign) else None
        if (
            not isinstance(call, ast.Call)
            or not isinstance(row, ast.Tuple | ast.List)
            or tree.assigned_to(call) is not row
        ):
            return False
        helpers = [each for each in self.functions(call) if self.returned(each)]
        return bool(helpers) and all(row.elts.index(target) in self.plain_positions(each) for each in helpers)  # type: ignore[arg-type]

    def carries(self, binding: Binding) -> bool:
        return self.has_examples(self.of_binding(binding))

    def has_examples(self, roots: Iterable[Root]) -> bool:
        return any(not isinstance(root, ast.arg) or self.receives(root) for root in roots)

    def _holds_examples(self, binding: Binding) -> bool:
        """Stricter than `carries`: a size that was read off an example's shape does not count."""
        if not self.carries(binding):
            return False
        return any(
            each.effect is Effect.STREAM for each in captures_of(self.origins, self.origins.bound(binding))
        )

    def _of_attribute(self, node: ast.Attribute) -> Iterator[Root]:
        own = self.roots(node.value)
        yield from own
        if not any(isinstance(root, Entry) for root in own):
            yield from self._stored(node)

    def _stored(self, node: ast.Attribute) -> Iterator[Foreign]:
        for owner in self.origins.of(node.value):
            stores: list[Binding] = []
            if isinstance(owner, Instance):
                stores = self.origins.classes.stores(owner, node.attr)
            elif isinstance(owner, Package):
                stores = self._globals(owner, node.attr)
            yield from (Foreign(node, each) for each in stores if self._holds_examples(each))

    def _imported(self, node: scopes.Variable, alias: ast.alias) -> Iterator[Foreign]:
        statement = tree.parent(alias)
        if isinstance(statement, ast.ImportFrom):
            path = tree.source_of(node).path
            for location in self.origins.program.imports.locate(
                path, statement.module or "", statement.level
            ):
                stores = self._globals(Package(location), alias.name)
                yield from (Foreign(node, each) for each in stores if self._holds_examples(each))

    def _globals(self, package: Package, name: str) -> list[Binding]:
        module = self.origins.program.at(package.location)
        bindings = scopes.scope(module.source.tree).bindings.get(name, []) if module else []
        return [each for each in bindings if isinstance(each.node, ast.Name)]

    def read_through_self(self, call: ast.Call) -> set[Binding]:
        """The attributes set in this function that `self.method()` goes on to read."""
        if not scopes.name_of(call.func) or isinstance(call.func, ast.Name):
            return set()
        functions = effects.scan(self.origins, [call]).functions
        reads = [each for function in functions for each in scopes.reads_in(function)]
        names = {scopes.name_of(each) or "" for each in reads if isinstance(each, ast.Attribute)}
        return {b for name in names for b in scopes.visible(name, call) if b.kind is not BindingKind.OUTSIDE}
