"""Follows examples backwards from where they are needed to the entries where they appear."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import captures_of
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.reads import bindings_at
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.analysis.tracing.inventory import Inventory
from migrate.model.legacy import Kind
from migrate.model.pipeline import Entry, EntryKind, Exit
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import Instance, Package

_STATIC = ("shape", "get_shape", "dtype")


@dataclass(frozen=True)
class ForeignRead:
    """A read of examples that another function left in an attribute or in a variable of its own."""

    read: scopes.Variable
    store: Binding


# A helper's call counts as returning a dataset. Whether it can take the record instead is decided later.
Root = Entry | ForeignRead | ast.arg


class ExampleFlow:
    """Traces expressions and variables back to their roots: the places where their examples appear."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.origins = inventory.origins

    def of_exit(self, exit_: Exit) -> set[Root]:
        """Return the roots of the exit's examples. Parameters count only if some caller passes examples."""
        found: set[Root] = {root for value in exit_.values for root in self.roots(value)}
        for name in exit_.names:
            for binding in bindings_at(exit_, name):
                found |= self.of_binding(binding)
        return {root for root in found if not isinstance(root, ast.arg) or self.receives(root)}

    def roots(self, node: ast.AST) -> frozenset[Root]:
        """Return the entries, parameters and foreign reads that the node is computed from."""
        return self.origins.memo(("roots", node), lambda: self._roots(node))

    def _roots(self, node: ast.AST) -> Iterator[Root]:
        """Yield the roots of the node, by its kind. `roots` caches them."""
        if isinstance(node, ast.Call):
            yield from self._of_call(node)
        elif isinstance(node, scopes.Variable) and scopes.name_of(node):
            yield from self._of_variable(node) if scopes.is_read(node) else ()
        elif isinstance(node, ast.Attribute):
            if node.attr not in _STATIC:
                yield from self._of_attribute(node)
        else:
            yield from self._roots_of_all(tree.children(node))

    def _roots_of_all(self, nodes: Iterable[ast.AST]) -> set[Root]:
        """Return the roots of all the nodes together."""
        return {root for node in nodes for root in self.roots(node)}

    def _of_call(self, call: ast.Call) -> Iterator[Root]:
        """Yield the roots of a call's result: the call itself if examples appear there, and its inputs."""
        legacy = self.inventory.calls.get(call)
        if call in self.inventory.queue_reads:
            yield Entry(EntryKind.READ, call)
        elif legacy:
            if kind := {Kind.SOURCE: EntryKind.SOURCE, Kind.BATCHER: EntryKind.BATCH}.get(legacy.kind):
                yield Entry(kind, call)
        elif Effect.SESSION not in effects.effects_of_call(self.origins, call):
            local = self.read_through_self(call)
            if not self._only_returns_batches(call):
                yield from self._roots_of_all([call.func, *arguments.every_argument(call)])
            yield from (root for binding in local for root in self.of_binding(binding))
            own = [root for function in self.functions(call) for root in self.returned(function)]
            if any(
                not (isinstance(root, ForeignRead) and self._reads_callers_variable(root, call, local))
                for root in own
            ):
                yield Entry(EntryKind.DATASET_CALL, call)

    def _only_returns_batches(self, call: ast.Call) -> bool:
        """Whether the examples that the call is given come back, if at all, only through a batcher."""
        results = [result for function in self.functions(call) for result in tree.results_of(function)]
        roots = self._roots_of_all(results)
        batches = [root for root in roots if isinstance(root, Entry) and root.kind is EntryKind.BATCH]
        others = [root for root in roots if root not in batches]
        return bool(batches) and not self.has_examples(others) and len(self.origins.calls.callees(call)) == 1

    def _reads_callers_variable(self, root: ForeignRead, call: ast.Call, local: set[Binding]) -> bool:
        """Whether the callee reads a variable of its caller, so that the examples appear in the caller."""
        here = tree.scope_of(call)
        is_closure = scopes.owner_of(root.store) is here and tree.contains(here, root.read)
        return is_closure or any(binding.name == root.store.name for binding in local)

    def functions(self, call: ast.Call) -> list[Function]:
        """Return the project's functions that the call may run, without lambdas and constructors."""
        found = [callee.function for callee in self.origins.calls.callees(call)]
        return [
            function for function in found if isinstance(function, Function) and function.name != "__init__"
        ]

    def returned(self, function: Function) -> set[Entry | ForeignRead]:
        """Return the roots of what the function returns, other than its parameters."""
        found = self._roots_of_all(tree.results_of(function))
        return {root for root in found if not isinstance(root, ast.arg)}

    def plain_positions(self, function: Function) -> tuple[int, ...]:
        """Return the positions in the function's returned tuple that hold plain Python values."""
        results = [statement.value for statement in tree.returns_of(function)]
        rows = [result.elts for result in results if isinstance(result, ast.Tuple)]
        if len(rows) != len(results) or len({len(row) for row in rows}) != 1:
            return ()

        def is_plain(item: ast.expr) -> bool:
            own = any(not isinstance(root, ast.arg) for root in self.roots(item))
            return not own and structures_of(self.origins, item) != {Structure.TENSOR}

        return tuple(n for n, column in enumerate(zip(*rows, strict=True)) if all(map(is_plain, column)))

    def receives(self, parameter: ast.arg) -> bool:
        """Whether some caller passes examples for the parameter."""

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
                roots = self._roots_of_all(
                    [given] if given else arguments.every_argument(call) if is_spread else []
                )
                yield self.has_examples(roots)

        return True in self.origins.memo(("receives", parameter), find)

    def _of_variable(self, node: scopes.Variable) -> Iterator[Root]:
        """Yield the roots of all bindings that reach a read."""
        for binding in scopes.bindings_of(node):
            if binding.kind is BindingKind.OUTSIDE:
                stored = self._stored(node) if isinstance(node, ast.Attribute) else ()
                is_set_here = len(scopes.bindings_of(node)) > 1
                # What an earlier call of this function has left shows among its own bindings.
                yield from (
                    stored
                    for stored in stored
                    if not (is_set_here and tree.scope_of(stored.store.node) is tree.scope_of(node))
                )
            elif isinstance(binding.node, ast.alias):
                yield from self._imported(node, binding.node)
            elif scopes.owner_of(binding) is tree.scope_of(node) or isinstance(
                scopes.owner_of(binding), ast.Lambda
            ):
                yield from self.of_binding(binding)
            elif not isinstance(binding.node, Function | ast.ClassDef) and self.carries(binding):
                yield ForeignRead(node, binding)

    def of_binding(self, binding: Binding) -> frozenset[Root]:
        """Return the roots of the value that the binding gives its variable."""
        return self.origins.memo(("roots", binding), lambda: self._bound(binding))

    def _bound(self, binding: Binding) -> Iterator[Root]:
        """Yield the roots of the value that the binding gives. `of_binding` caches them."""
        node = binding.node
        if binding.kind is BindingKind.PARAMETER:
            yield from (
                [node] if isinstance(node, ast.arg) and isinstance(scopes.owner_of(binding), Function) else []
            )
        elif isinstance(node, Function):
            free = {binding for read in scopes.reads_in(node) for binding in scopes.bindings_of(read)}
            if not isinstance(tree.scope_of(node), ast.Module):
                near = [
                    binding
                    for binding in free
                    if binding.kind is not BindingKind.OUTSIDE
                    and scopes.owner_of(binding) is tree.scope_of(node)
                ]
                yield from (root for binding in near for root in self.of_binding(binding))
        elif isinstance(node, ast.expr) and not self.is_plain_target(node):
            holder = next(
                outer for outer in tree.lineage(node) if isinstance(outer, ast.stmt | ast.comprehension)
            )
            if isinstance(holder, ast.For | ast.comprehension):
                yield from self.roots(holder.iter)
            else:
                yield from self._roots_of_all(holder.items if isinstance(holder, ast.With) else [holder])

    def is_plain_target(self, target: ast.AST) -> bool:
        """Whether the target takes a plain Python value that a helper returns beside examples.

        An example is the `count` of `image, label, count = load()`.
        """
        row, statement = tree.parent(target), tree.statement_of(target)
        call = statement.value if isinstance(statement, ast.Assign) else None
        if (
            not isinstance(call, ast.Call)
            or not isinstance(row, ast.Tuple | ast.List)
            or tree.assigned_to(call) is not row
        ):
            return False
        helpers = [function for function in self.functions(call) if self.returned(function)]
        position = row.elts.index(target)  # type: ignore[arg-type]
        return bool(helpers) and all(position in self.plain_positions(helper) for helper in helpers)

    def carries(self, binding: Binding) -> bool:
        """Whether the binding's value is computed from examples."""
        return self.has_examples(self.of_binding(binding))

    def has_examples(self, roots: Iterable[Root]) -> bool:
        """Whether any of the roots gives examples. A parameter does only if a caller passes some."""
        return any(not isinstance(root, ast.arg) or self.receives(root) for root in roots)

    def _holds_examples(self, binding: Binding) -> bool:
        """Whether the binding's value depends on a queue when the graph runs.

        This is stricter than `carries`: a size that was read off an example's shape does not count.
        """
        if not self.carries(binding):
            return False
        return any(
            capture.effect is Effect.STREAM
            for capture in captures_of(self.origins, self.origins.bound(binding))
        )

    def _of_attribute(self, node: ast.Attribute) -> Iterator[Root]:
        """Yield the roots of an attribute: its object's, and the examples stored in it elsewhere."""
        own = self.roots(node.value)
        yield from own
        if not any(isinstance(root, Entry) for root in own):
            yield from self._stored(node)

    def _stored(self, node: ast.Attribute) -> Iterator[ForeignRead]:
        """Yield a foreign read for each binding elsewhere that stores examples in the attribute."""
        for owner in self.origins.of(node.value):
            stores: list[Binding] = []
            if isinstance(owner, Instance):
                stores = self.origins.classes.stores(owner, node.attr)
            elif isinstance(owner, Package):
                stores = self._globals(owner, node.attr)
            yield from (ForeignRead(node, store) for store in stores if self._holds_examples(store))

    def _imported(self, node: scopes.Variable, alias: ast.alias) -> Iterator[ForeignRead]:
        """Yield a foreign read for each binding that stores examples in the imported global."""
        statement = tree.parent(alias)
        if isinstance(statement, ast.ImportFrom):
            path = tree.source_of(node).path
            for location in self.origins.program.imports.locate(
                path, statement.module or "", statement.level
            ):
                stores = self._globals(Package(location), alias.name)
                yield from (ForeignRead(node, store) for store in stores if self._holds_examples(store))

    def _globals(self, package: Package, name: str) -> list[Binding]:
        """Return the assignments of a global in one of the project's modules."""
        module = self.origins.program.at(package.location)
        bindings = scopes.scope(module.source.tree).bindings.get(name, []) if module else []
        return [binding for binding in bindings if isinstance(binding.node, ast.Name)]

    def read_through_self(self, call: ast.Call) -> set[Binding]:
        """Return the caller's bindings of the attributes that a call `self.method()` reads."""
        if not scopes.name_of(call.func) or isinstance(call.func, ast.Name):
            return set()
        functions = effects.scan(self.origins, [call]).functions
        reads = [read for function in functions for read in scopes.reads_in(function)]
        names = {scopes.name_of(read) or "" for read in reads if isinstance(read, ast.Attribute)}
        return {
            binding
            for name in names
            for binding in scopes.visible(name, call)
            if binding.kind is not BindingKind.OUTSIDE
        }
