"""Decides whether a function that reads a queue can take the record instead."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace

from migrate.analysis.tf.reads import key_target, queue_argument, reader_arguments
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.analysis.tracing.examples import ExampleFlow
from migrate.model.legacy import Kind
from migrate.model.pipeline import Entry, EntryKind, QueueRead, RecordHelper
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import Callee
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import Package


class _NotSpellable(Exception):
    """The caller has no name for something that the reader needs."""


class RecordHelpers:
    """Finds the functions that read a queue parameter once, and so can take the record instead."""

    def __init__(self, flow: ExampleFlow) -> None:
        self.flow = flow
        self.origins = flow.origins
        self._known: dict[Function, RecordHelper | None] = {}

    def of(self, function: Function) -> RecordHelper | None:
        """Describe the function as a record helper, or return None if it cannot take the record."""
        if function not in self._known:
            self._known[function] = None
            try:
                self._known[function] = self._examine(function)
            except _NotSpellable:
                return None
        return self._known[function]

    def without_caller(self, queue_read: QueueRead) -> RecordHelper | None:
        """Return the record helper around the read, if nothing names it and its file has other pipelines.

        It can then change as its siblings do. In a file without any, its callers are outside the project.
        """
        function, inventory = tree.scope_of(queue_read.call), self.flow.inventory
        if not isinstance(function, Function) or self.origins.calls.references(function) or queue_read.makers:
            return None
        has_siblings = any(
            read.makers and tree.source_of(read.call) is tree.source_of(function)
            for read in inventory.queue_reads.values()
        )
        helper = self.of(function) if has_siblings and queue_read.owns_reader else None
        is_plain = helper and not queue_read.count and not queue_read.uses_key
        return helper if is_plain and not queue_read.readers[0].arguments else None

    def called_by(self, call: ast.Call) -> RecordHelper | None:
        """Return the record helper that is the call's only callee, or None."""
        functions = self.flow.functions(call)
        return self.of(functions[0]) if len(functions) == 1 else None

    def _examine(self, function: Function) -> RecordHelper | None:
        """Describe the function as a record helper, or return None. `of` caches the answer."""
        entry = self._only_entry(function)
        if not entry or not isinstance(inner := entry.node, ast.Call):
            return None
        deeper = self.called_by(inner) if entry.kind is EntryKind.DATASET_CALL else None
        queue_read = deeper.queue_read if deeper else self.flow.inventory.queue_reads.get(inner)
        if not queue_read or not self._is_simple(function, inner, queue_read):
            return None
        queue = queue_argument(self.origins, inner, deeper) if deeper else queue_read.queue
        if not (parameter := self._queue_parameter(function, queue)):
            return None
        needed = deeper.reader_arguments[inner] if deeper else reader_arguments(self.origins, queue_read)
        if self._has_own_settings(function, needed) and self._returns_tensors(function):
            return None  # Returning a dataset leaves the settings where their owner looks for them.
        spelled = self._spelled_by_callers(function, needed)
        kept = () if deeper else self._calls_that_keep_a_queue(function, parameter)
        if kept and self._only_kept_callers_read_key(function, queue_read, kept):
            queue_read = replace(queue_read, uses_key=False)
        return RecordHelper(function, parameter, inner, queue_read, spelled, kept)

    def _only_entry(self, function: Function) -> Entry | None:
        """Return the entry that all the function's returned examples come from, if there is one."""
        roots = list(self.flow.returned(function))
        return roots[0] if len(roots) == 1 and isinstance(roots[0], Entry) else None

    def _queue_parameter(self, function: Function, queue: ast.expr) -> ast.arg | None:
        """Return the parameter whose only use is `queue`, if every caller plainly passes it."""
        bindings = list(scopes.bindings_of(queue)) if isinstance(queue, ast.Name) else []
        if len(bindings) != 1 or not isinstance(parameter := bindings[0].node, ast.arg):
            return None
        if scopes.owner_of(bindings[0]) is not function or scopes.uses_of(bindings[0]) != [queue]:
            return None
        for call, callee in self.origins.calls.callers(function):
            if not callee.argument(call, parameter) or len(self.flow.functions(call)) != 1:
                return None
        return parameter

    def _spelled_by_callers(
        self, function: Function, needed: Mapping[str, ast.expr]
    ) -> dict[ast.Call, dict[str, ast.expr]]:
        """Return, for each call of the function, the needed values in that caller's names."""
        return {
            call: {name: _Speller(self.origins, call, callee).spell(value) for name, value in needed.items()}
            for call, callee in self.origins.calls.callers(function)
        }

    def _calls_that_keep_a_queue(self, function: Function, parameter: ast.arg) -> tuple[ast.Call, ...]:
        """Return the calls of the function that pass a queue which was declined."""
        calls = self.origins.calls.callers(function)
        return tuple(call for call, callee in calls if self._stays_a_queue(callee.argument(call, parameter)))

    def _is_simple(self, function: Function, inner: ast.Call, queue_read: QueueRead) -> bool:
        """Whether the read happens exactly once, and all else in the function can run inside a map."""
        inventory = self.flow.inventory
        if queue_read.method.startswith("read") and not queue_read.owns_reader:
            return False
        if any(maker.kind is Kind.PREFETCH for maker in queue_read.makers) or tree.loops_around(inner):
            return False
        if not all(isinstance(block, ast.With) for block in tree.enclosing(inner)[:-1]):
            return False
        inside = {node for node in tree.walk(function) if node is not inner}
        calls = [inventory.calls[node] for node in inside if node in inventory.calls]
        if inside & inventory.queue_reads.keys() or any(call.kind is not Kind.READER for call in calls):
            return False
        return not any(map(self.flow.carries, scopes.scope(function).attribute_bindings()))

    def _only_kept_callers_read_key(
        self, function: Function, queue_read: QueueRead, kept: tuple[ast.Call, ...]
    ) -> bool:
        """Whether the key goes on the returned record, and only the `kept` callers read it."""
        key = key_target(queue_read.call)
        if not isinstance(key, ast.Attribute) or not isinstance(key.value, ast.Name) or scopes.name_of(key):
            return False
        is_returned = all(
            statement.value and scopes.name_of(statement.value) == key.value.id
            for statement in tree.returns_of(function)
        )
        homes = {tree.scope_of(call) for call in kept}
        return is_returned and all(
            tree.scope_of(read) in homes for read in self.flow.inventory.key_reads(key)
        )

    def _has_own_settings(self, function: Function, needed: Mapping[str, ast.expr]) -> bool:
        """Whether the reader's arguments use the function's own variables or parameters."""
        names = [
            read for value in needed.values() if tree.is_from_source(value) for read in scopes.reads_in(value)
        ]
        return any(
            scopes.owner_of(binding) is function for read in names for binding in scopes.bindings_of(read)
        )

    def _returns_tensors(self, function: Function) -> bool:
        """Whether the function returns only tensors and dictionaries, alone or in a tuple."""
        values = [statement.value for statement in tree.returns_of(function)]
        fields = [item for value in values if isinstance(value, ast.Tuple) for item in value.elts]
        fields += [value for value in values if value and not isinstance(value, ast.Tuple)]
        return all(
            structures_of(self.origins, field) <= {Structure.TENSOR, Structure.DICT} for field in fields
        )

    def _stays_a_queue(self, queue: ast.expr | None) -> bool:
        """Whether all calls that may have made the queue are declined."""
        inventory = self.flow.inventory
        makers = inventory.made_by(queue, Kind.QUEUE, Kind.PRODUCER) if queue else ()
        return bool(makers) and all(maker.node in inventory.links.declined for maker in makers)


class _Speller:
    """Translates a helper's expression into the names of one of its callers.

    The result is made of new nodes and of nodes from the caller's own scope.
    """

    def __init__(self, origins: Origins, call: ast.Call, callee: Callee) -> None:
        self.origins, self.call, self.callee = origins, call, callee

    def spell(self, node: ast.expr) -> ast.expr:
        """Return the expression as the caller would write it, or raise _NotSpellable."""
        match node:
            case ast.Constant():
                return node
            case ast.BinOp():
                return ast.BinOp(self.spell(node.left), node.op, self.spell(node.right))
            case ast.Subscript(slice=ast.Constant()):
                return ast.Subscript(self.spell(node.value), node.slice, ast.Load())
            case ast.Attribute() if tree.is_from_source(node):
                return self._attribute(node)
            case ast.Name() if tree.is_from_source(node):
                return self._name(node)
        raise _NotSpellable

    def _attribute(self, node: ast.Attribute) -> ast.expr:
        """Return an attribute as the caller would write it."""
        owners = (
            scopes.bindings_of(node if scopes.name_of(node) else node.value)
            if isinstance(node.value, ast.Name)
            else ()
        )
        stores = [
            binding
            for binding in owners
            if binding.kind is not BindingKind.OUTSIDE and scopes.owner_of(binding) is self.callee.function
        ]
        if any(
            binding.kind is not BindingKind.PARAMETER for binding in stores
        ):  # A field of a record that the helper fills.
            values = [value for value in self.origins.of(node) if isinstance(value, ast.expr)]
            if len(values) != 1 or not all(tree.contains(self.callee.function, value) for value in values):
                raise _NotSpellable
            return self.spell(values[0])
        return ast.Attribute(self.spell(node.value), node.attr, ast.Load())

    def _name(self, node: ast.Name) -> ast.expr:
        """Return a local variable, a parameter or a global as the caller would write it."""
        if found := scopes.definition(node):
            return self.spell(found[0])
        homes = {scopes.owner_of(binding) for binding in scopes.bindings_of(node)}
        if all(isinstance(home, ast.Module) for home in homes):
            return self._global(node)
        [binding, *others] = scopes.bindings_of(node)
        if others or not isinstance(binding.node, ast.arg) or homes != {self.callee.function}:
            raise _NotSpellable
        if self.callee.bound and binding.node is scopes.parameters_of(self.callee.function)[0]:
            given = self.call.func.value if isinstance(self.call.func, ast.Attribute) else None
        elif not (given := self.callee.argument(self.call, binding.node)):
            default = self.callee.default(binding.node)
            given = default if isinstance(default, ast.Constant) else None
        if not given or any(isinstance(part, ast.Call) for part in ast.walk(given)):
            raise _NotSpellable
        return given

    def _global(self, node: ast.Name) -> ast.expr:
        """Return a global of the helper's module as the caller would write it."""
        if tree.index_of(node) is tree.index_of(self.call):
            if all(
                isinstance(scopes.owner_of(binding), ast.Module)
                for binding in scopes.visible(node.id, self.call)
            ):
                return ast.Name(node.id, ast.Load())
        elif isinstance(self.call.func, ast.Attribute):
            module = self.call.func.value
            if all(isinstance(value, Package) for value in self.origins.of(module)):
                location = next(iter(self.origins.of(module)))
                if isinstance(location, Package) and self.origins.program.at(
                    location.location
                ) is tree.index_of(node):
                    return ast.Attribute(module, node.id, ast.Load())
        raise _NotSpellable


def chain(helpers: Mapping[Function, RecordHelper], helper: RecordHelper) -> Iterator[RecordHelper]:
    """Yield the helper and the helpers that it passes the queue on to."""
    yield helper
    for other in helpers.values():
        if helper.inner in other.reader_arguments:
            yield from chain(helpers, other)
