"""The call graph of the project's functions."""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from migrate.semantic import scopes, tree
from migrate.semantic.arguments import Callee, call_given
from migrate.semantic.graphs import reachable
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance, Method, Value, Values, unbound

if TYPE_CHECKING:
    from migrate.semantic.origins import Origins


class Calls:
    """Finds the callees of a call, and the callers and references of a function."""

    def __init__(self, origins: "Origins") -> None:
        self.origins = origins
        self._by_name: dict[ast.Call, list[Callee]] = {}

    def callees(self, call: ast.Call) -> list[Callee]:
        """Return the project's functions that the call may run."""
        found: set[Callee] = set()
        values = self.origins.of(call.func)
        for value in values:
            if isinstance(value, ast.ClassDef | Instance):
                methods = (
                    method
                    for method in self.special_methods(value)
                    if isinstance(method, Function | ast.Lambda)
                )
                found |= {Callee(method, bound=True) for method in methods}
            elif isinstance(value, Method):
                found.add(Callee(value.function, bound=True))
            elif isinstance(value, Function | ast.Lambda):
                found.add(Callee(value))
        if UNKNOWN in values and isinstance(call.func, ast.Attribute):
            if call not in self._by_name:
                self._by_name[call] = _in_order(self._namesakes(call))
            if not found:
                return [*self._by_name[call]]
            resolved = {callee.function for callee in found}
            found.update(namesake for namesake in self._by_name[call] if namesake.function not in resolved)
        return _in_order(found) if len(found) > 1 else [*found]

    def special_methods(self, called: ast.ClassDef | Instance) -> list[Value]:
        """Return what calling a class or an instance runs: its `__init__` or its `__call__`.

        Either may have been set from outside the class.
        """
        special = "__init__" if isinstance(called, ast.ClassDef) else "__call__"
        owner = Instance(called) if isinstance(called, ast.ClassDef) else called
        found = self.origins.attribute(frozenset([owner]), special)
        return [unbound(value) for value in found]

    def _namesakes(self, call: ast.Call) -> Iterator[Callee]:
        """Yield the functions whose name and signature fit a call on an unknown object."""
        name = tree.last_name(call.func)
        for module in self.origins.program.mentioning(f"def {name}", near=call):
            for function in module.definitions.get(name, ()):
                if isinstance(function, Function):
                    callee = Callee(
                        function,
                        bound=bool(scopes.self_name(function))
                        and isinstance(tree.scope_of(function), ast.ClassDef),
                        guessed=True,
                    )
                    if callee.accepts(call) and not isinstance(tree.scope_of(function), Function):
                        yield callee

    def references(self, definition: Function | ast.ClassDef) -> list[ast.expr]:
        """Return the expressions that may name the function or class."""

        def find() -> Iterator[ast.expr]:
            is_method = isinstance(tree.scope_of(definition), ast.ClassDef)
            wanted = {definition, *([Method(definition)] if isinstance(definition, Function) else [])}
            for node in self._may_name(definition):
                found = self.origins.with_mutations(node)
                may_be = UNKNOWN in found and (is_method or tree.call_of(node))
                if wanted & found or (may_be and isinstance(node, ast.Attribute)):
                    yield node

        return sorted(self.origins.memo(("references", definition), find), key=tree.order)

    def _may_name(self, definition: Function | ast.ClassDef) -> list[ast.expr]:
        """Return the reads of the definition's name, but for those that are known to mean something else."""
        origins, name = self.origins, definition.name
        if isinstance(tree.scope_of(definition), Function):
            return _reads_of(name, [tree.index_of(definition)])
        reads = origins.per_program(
            definition, ("reads", name), lambda: _Reads(name, origins.program.mentioning(name, definition))
        )
        return reads.candidates(definition, origins.memo.answers)

    def refers_to(self, node: ast.expr, function: Function) -> bool:
        """Whether the expression resolves to the function, rather than only sharing its name."""
        return bool({function, Method(function)} & self.origins.of(node))

    def callers(self, function: Function) -> list[tuple[ast.Call, Callee]]:
        """Return the calls that may run the function, directly or through an alias, each with its callee."""

        def find() -> Iterator[tuple[ast.Call, Callee]]:
            mentions = self.references(function)
            cls = tree.scope_of(function)
            if function.name == "__init__" and isinstance(cls, ast.ClassDef):
                family = self.origins.classes.possible_classes(Instance(cls, or_subclass=True))
                mentions += [reference for subclass in family for reference in self.references(subclass)]
            for node in reachable(
                mentions, lambda mention: () if tree.call_of(mention) else self._aliases(mention)
            ):
                if call := tree.call_of(node):
                    yield from (
                        (call, callee) for callee in self.callees(call) if callee.function is function
                    )

        return sorted(self.origins.memo(("callers", function), find), key=lambda pair: tree.order(pair[0]))

    def call_sites(self, scope: ast.AST) -> list[ast.Call]:
        """Return the calls that may run a function. A module, class or lambda has none."""
        return [call for call, _ in self.callers(scope)] if isinstance(scope, Function) else []

    def _aliases(self, node: ast.expr) -> Iterator[ast.expr]:
        """Yield the reads of the variable or parameter that the expression is assigned or passed to."""
        outer, call = tree.parent(node), call_given(node)
        targets: list[ast.AST] = []
        if isinstance(outer, ast.Assign):
            targets = [target for target in outer.targets if isinstance(target, ast.Name)]
        elif call:
            targets = [found for callee in self.callees(call) if (found := callee.parameter(call, node))]
        for target in targets:
            yield from scopes.uses_of(scopes.binding_at(target))


class _Reads:
    """The reads of one name in a program, by what they mean. Each script may have a `main` of its own."""

    def __init__(self, name: str, modules: Iterable[tree.Index]) -> None:
        self._open = _reads_of(name, modules)
        self._by_value: dict[Value, list[ast.expr]] = defaultdict(list)

    def candidates(self, definition: Value, answers: Mapping[Hashable, Values]) -> list[ast.expr]:
        """Return the reads that are unresolved so far, may be anything, or may be the definition."""
        for node in self._open:
            for value in answers.get(node, ()):
                self._by_value[unbound(value)].append(node)
        self._open = [node for node in self._open if node not in answers]
        return [*self._by_value[definition], *self._by_value[UNKNOWN], *self._open]


def _reads_of(name: str, modules: Iterable[tree.Index]) -> list[ast.expr]:
    return [node for module in modules for node in module.spellings(name) if isinstance(node.ctx, ast.Load)]


def _in_order(callees: Iterable[Callee]) -> list[Callee]:
    return sorted(callees, key=lambda callee: tree.order(callee.function))
