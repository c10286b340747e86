"""Zipped sources all advance with each example. A queue was read only if something needed it."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf.reads import bindings_at
from migrate.model.declined import ZIP_BY_HAND, Declined
from migrate.model.pipeline import EntryKind, NamedEntry
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.arguments import Callee
from migrate.semantic.origins import ANY, items_at, key_of
from migrate.semantic.scopes import Binding, BindingKind

_MOST_CALLS = 8


def check(mapped: MappedCode) -> None:
    """Decline sources that cannot be zipped, or that the batch does not always need."""
    named_entries = mapped.stream.named_entries
    for named_entry in named_entries:
        node = named_entry.entry.node
        is_odd = named_entry.replicas or (
            named_entry.entry.kind is EntryKind.BATCH
            and any(other.entry.kind is not EntryKind.BATCH for other in named_entries)
        )
        if len(named_entries) > 1 and is_odd:
            reason = "this is combined with another source in a way that has no plain tf.data form"
            raise Declined(node, reason, ZIP_BY_HAND)
        for part in _parts(mapped, named_entry):
            if not _is_always_needed(mapped, part):
                reason = (
                    "this source is not always needed by the batch, and a zipped dataset would always read it"
                )
                raise Declined(node, reason, "Make each source only where it is used, then run fix again.")


def _parts(mapped: MappedCode, named: NamedEntry) -> Iterator[Callable[[ast.AST], bool]]:
    """Yield, for each part of the entry that has to be needed, a test of whether a node is that part."""
    if named.entry.kind in (EntryKind.DATASET_CALL, EntryKind.ATTRIBUTE) and _was_zipped(mapped, named):
        for name in named.names:
            yield {read for read in named.reads if name.endswith(f".{read.attr}")}.__contains__
        for binding in mapped.region.entering:
            is_target = named.target and tree.contains(named.target, binding.node)
            if is_target and not _is_redundant(mapped, named, binding):
                yield {binding.node}.__contains__
    if len(mapped.stream.named_entries) > 1 and isinstance(named.entry.node, ast.Call):
        yield {named.entry.node}.__contains__


def _was_zipped(mapped: MappedCode, named_entry: NamedEntry) -> bool:
    """Whether an exit upstream of the entry combines several sources."""
    signatures = mapped.signatures
    upstream = signatures.links.upstream_of(named_entry.entry.node)
    return any(len(found) > 1 and exit_.node in upstream for exit_, found in signatures.entries.items())


def _is_redundant(mapped: MappedCode, named_entry: NamedEntry, binding: Binding) -> bool:
    """Whether the binding is an unused field, all of whose sources also feed a field that is used."""
    call, row = named_entry.entry.node, tree.parent(binding.node)
    if not isinstance(call, ast.Call) or not isinstance(row, ast.Tuple | ast.List):
        return False
    flow = mapped.signatures.flow
    for value in (
        statement.value for function in flow.functions(call) for statement in tree.returns_of(function)
    ):
        if not isinstance(value, ast.Tuple) or len(value.elts) != len(row.elts):
            return False
        pairs = list(zip(row.elts, value.elts, strict=True))
        used = [
            item
            for target, item in pairs
            if target is not binding.node and scopes.uses_of(scopes.binding_at(target))
        ]
        own = next(flow.roots(item) for target, item in pairs if target is binding.node)
        if scopes.uses_of(binding) or not own <= {root for item in used for root in flow.roots(item)}:
            return False
    return True


def _is_always_needed(mapped: MappedCode, is_part: Callable[[ast.AST], bool]) -> bool:
    """Whether every exit surely evaluates the part that `is_part` recognises."""
    for exit_ in mapped.region.exits:
        need = _Need(mapped, is_part)
        if exit_.names:
            bindings = [bindings_at(exit_, name) for name in exit_.names]
            if not any(need.by_variable(variable, _Asked()) for variable in bindings):
                return False
        elif not any(need.by(value, _Asked()) for value in exit_.values):
            return False
    return True


def _is_only_append(binding: Binding) -> bool:
    """Whether the binding is an `append` to a list that starts empty and gets no other items."""
    change = scopes.mutation_of(binding.node)
    holders = [
        tree.parent(binding.node) for binding in scopes.visible(binding.name, binding.node) - {binding}
    ]
    return (
        isinstance(change, ast.Call)
        and tree.last_name(change.func) == "append"
        and all(isinstance(holder, ast.Assign) and ast.unparse(holder.value) == "[]" for holder in holders)
    )


@dataclass(frozen=True)
class _Asked:
    """The context in which a value is needed: which item of it, through which calls, on which iteration."""

    # Only this item of the value is wanted.
    key: object = None
    # The calls that were entered, innermost last.
    calls: tuple[tuple[ast.Call, Callee], ...] = ()
    # Item n of a list that a loop fills comes from turn n of the loop.
    turn: tuple[ast.AST, object] | None = None


class _Need:
    """Decides whether computing a value surely evaluates one part of an entry."""

    def __init__(self, mapped: MappedCode, is_part: Callable[[ast.AST], bool]) -> None:
        self.origins, self.is_part = mapped.origins, is_part
        self._known: dict[tuple[ast.AST | Binding, _Asked], bool] = {}

    def by(self, node: ast.AST, asked: _Asked) -> bool:
        """Whether computing the node surely evaluates the part."""
        if (node, asked) not in self._known:
            self._known[node, asked] = True  # Around a loop, a value needs what it needed before.
            self._known[node, asked] = self.is_part(node) or self._by(node, asked)
        return self._known[node, asked]

    def _by(self, node: ast.AST, asked: _Asked) -> bool:
        """Whether computing the node surely evaluates the part, judged by what the node is made of."""
        whole = replace(asked, key=None)
        match node:
            case ast.IfExp():
                return self.by(node.body, asked) and self.by(node.orelse, asked)
            case ast.Name() | ast.Attribute() if scopes.name_of(node):
                return self.by_variable(scopes.bindings_of(node), asked)
            case ast.Attribute(attr="shape" | "get_shape" | "dtype"):
                return False
            case ast.Subscript(value=container, slice=index) if not isinstance(index, ast.Slice):
                return self.by(container, replace(asked, key=key_of(index))) or self.by(index, whole)
            case ast.Tuple() | ast.List() | ast.Dict() if asked.key is not None:
                picked = items_at(node, asked.key)
                # A sequence that is too short raises, so it gives nothing without the part.
                has_items = bool(picked if isinstance(node, ast.Dict) else node.elts)
                return has_items and all(self.by(item, whole) for item in picked)
            case ast.ListComp(elt=item, generators=[loop]) if asked.key is not None and not loop.ifs:
                return self.by(item, replace(whole, turn=(loop, asked.key)))
            case ast.Call() if self.origins.calls.callees(node):
                return len(asked.calls) < _MOST_CALLS and self._by_call(node, asked)
        return any(self.by(child, whole) for child in ast.iter_child_nodes(node) if child._fields)

    def _by_call(self, call: ast.Call, asked: _Asked) -> bool:
        """Whether the call is given the part, or every callee's result evaluates it."""
        if any(map(self.is_part, arguments.every_argument(call))):
            return True
        return all(self._by_callee(call, callee, asked) for callee in self.origins.calls.callees(call))

    def _by_callee(self, call: ast.Call, callee: Callee, asked: _Asked) -> bool:
        """Whether every value that the callee returns evaluates the part."""
        function, inner = callee.function, replace(asked, calls=(*asked.calls, (call, callee)))
        results = (
            [function.body]
            if isinstance(function, ast.Lambda)
            else [result.value for result in tree.returns_of(function)]
        )
        return all(result and self.by(result, inner) for result in results) and bool(results)

    def by_variable(self, bindings: frozenset[Binding], asked: _Asked) -> bool:
        """Whether a variable with these reaching bindings surely depends on the part."""
        ordered = sorted(
            (binding for binding in bindings if binding.kind is not BindingKind.OUTSIDE),
            key=lambda binding: tree.order(binding.node),
        )
        assigned = [
            binding for binding in ordered if binding.kind in (BindingKind.ASSIGNED, BindingKind.PARAMETER)
        ]
        if assigned and all(self._by_assignment(binding, asked) for binding in assigned):
            return True
        return any(
            self._by_change(binding, asked) for binding in ordered if binding.kind is BindingKind.MUTATED
        )

    def _by_assignment(self, binding: Binding, asked: _Asked) -> bool:
        """Whether an assignment or a parameter surely depends on the part. The answer is cached."""
        if (binding, asked) not in self._known:
            self._known[binding, asked] = True  # As for a node: `+=` in a loop leads back here.
            self._known[binding, asked] = self._by_binding(binding, asked)
        return self._known[binding, asked]

    def _by_change(self, binding: Binding, asked: _Asked) -> bool:
        """Whether a mutation surely adds a value that depends on the part."""
        statement, change = tree.statement_of(binding.node), scopes.mutation_of(binding.node)
        if isinstance(tree.parent(statement), ast.If) or not isinstance(statement, ast.Assign | ast.Expr):
            return False
        loop = tree.parent(statement)
        if isinstance(asked.key, int) and isinstance(loop, ast.For) and _is_only_append(binding):
            asked = replace(asked, key=None, turn=(loop, asked.key))
        if asked.key not in (None, ANY) and not (
            isinstance(change, ast.Subscript) and key_of(change.slice) == asked.key
        ):
            return False
        added = (
            statement.value.args
            if isinstance(change, ast.Call) and statement.value is change
            else [statement.value]
        )
        return any(self.by(item, replace(asked, key=None)) for item in added)

    def _by_binding(self, binding: Binding, asked: _Asked) -> bool:
        """Whether the value that is assigned or passed to the binding surely evaluates the part."""
        node, holder = binding.node, tree.parent(binding.node)
        if self.is_part(node):
            return True
        if isinstance(node, ast.arg):
            call, callee = asked.calls[-1] if asked.calls else (None, None)
            given = callee.argument(call, node) if call and callee else None
            return bool(given and self.by(given, replace(asked, calls=asked.calls[:-1])))
        if isinstance(holder, ast.Tuple | ast.List) and isinstance(node, ast.expr):
            asked, holder = replace(asked, key=holder.elts.index(node)), tree.parent(holder)
        match holder:
            case ast.Assign(value=value):
                return self.by(value, asked)
            case ast.AugAssign():
                return self.by(holder.value, replace(asked, key=None)) or self.by_variable(
                    scopes.visible(binding.name, holder), asked
                )
            case ast.For(iter=source) | ast.comprehension(iter=source):
                key = asked.turn[1] if asked.turn and asked.turn[0] is holder else None
                return self.by(source, replace(asked, key=key, turn=None))
        return False
