"""Which pipeline a tensor comes from, where one helper builds several."""

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from migrate.analysis.tf.value_info.definitions import operands
from migrate.rules.dependence import Dependence
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import Callee
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import ANY, items_at, key_of
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.values import Instance

# The calls that were entered, outermost first.
Chain = tuple[tuple[ast.Call, Callee], ...]
_MOST_CALLS = 6
_MOST_KEYS = 3


class Site(NamedTuple):
    """A call, as one chain of calls reaches it."""

    chain: Chain
    call: ast.Call

    @property
    def path(self) -> tuple[ast.Call, ...]:
        """Return the calls that lead to the site, outermost first, and then its own call."""
        return (*(call for call, _ in self.chain), self.call)

    def excludes(self, other: "Site") -> bool:
        """Whether the paths to two sites part into branches that one run cannot both take."""
        fork = next(((a, b) for a, b in zip(self.path, other.path, strict=False) if a is not b), None)
        return bool(fork and tree.exclusive(*fork))


class _Question(NamedTuple):
    """An expression whose value is wanted, as one chain of calls reaches it."""

    node: ast.expr
    chain: Chain
    # Only this item of the value is wanted, outermost key first.
    keys: tuple[object, ...] = ()


class Sites:
    """Follows values backwards like `Origins`, but keeps the calls of a function apart."""

    def __init__(
        self,
        dependence: Dependence,
        is_wanted: Callable[[ast.Call], bool],
        open_fields: frozenset[ast.Attribute] = frozenset(),
    ) -> None:
        # The attributes whose owners are being looked for. An owner may be computed from its own attribute.
        self._open_fields = open_fields
        self._origins, self._dependence, self._is_wanted = dependence.origins, dependence, is_wanted

    def of(self, node: ast.expr, chain: Chain = ()) -> list[Site]:
        """Return the nearest wanted calls that the node may be computed from, each with its call chain."""
        asked = reachable([_Question(node, chain)], self._inputs)
        found = {
            Site(question.chain, question.node)
            for question in asked
            if isinstance(question.node, ast.Call) and self._is_wanted(question.node)
        }
        return sorted(found, key=lambda site: [tree.order(call) for call in site.path])

    def _inputs(self, question: _Question) -> Iterator[_Question]:
        """Yield the expressions that the question's value is directly computed from."""
        node, chain, keys = question
        match node:
            case ast.Name() | ast.Attribute() if scopes.name_of(node):
                for binding in scopes.bindings_of(node):
                    yield from self._bound(binding, question)
            case ast.Attribute():
                yield from self._field(node, chain)
            case ast.Subscript():
                is_item = not isinstance(node.slice, ast.Slice) and len(keys) < _MOST_KEYS
                yield _Question(node.value, chain, (key_of(node.slice), *keys) if is_item else ())
            case ast.Tuple() | ast.List() | ast.Dict() if keys:
                yield from (_Question(item, chain, keys[1:]) for item in items_at(node, keys[0]))
            case ast.IfExp():
                yield from (_Question(arm, chain, keys) for arm in (node.body, node.orelse))
            case ast.Call():
                yield from self._result(node, chain, keys)
            case _:
                yield from (_Question(operand, chain) for operand in operands(self._origins, node))

    def _result(self, call: ast.Call, chain: Chain, keys: tuple[object, ...]) -> Iterator[_Question]:
        """Yield what a call's result is computed from: its callees' results, or else its arguments."""
        if self._is_wanted(call) or self._dependence.hides_inputs(call):
            return
        callees = [callee for callee in self._origins.calls.callees(call) if not callee.guessed]
        for callee in callees if len(chain) < _MOST_CALLS else ():
            yield from (
                _Question(result, (*chain, (call, callee)), keys)
                for result in tree.results_of(callee.function)
            )
        if not callees:
            yield from (_Question(operand, chain) for operand in operands(self._origins, call))

    def _bound(self, binding: Binding, question: _Question) -> Iterator[_Question]:
        """Yield what a variable gets from one of its bindings."""
        node, keys = binding.node, question.keys
        if isinstance(node, ast.arg):
            for given, chain in self._passed(node, question.chain):
                yield _Question(given, chain, keys)
        elif binding.kind is BindingKind.MUTATED:
            change = scopes.mutation_of(node)
            for operand in operands(self._origins, change) if change else ():
                yield _Question(operand, _within(tree.scope_of(node), question.chain))
        elif binding.kind is BindingKind.ASSIGNED and isinstance(node, ast.expr):
            yield from _assigned(node, _within(tree.scope_of(node), question.chain), keys)
        else:  # An import, or an attribute that another method sets.
            yield from self._sole_stage(question.node, ())

    def _passed(self, parameter: ast.arg, chain: Chain) -> Iterator[tuple[ast.expr, Chain]]:
        """Yield the argument that the chain's call, or the only caller, passes for the parameter."""
        function = tree.parent(tree.parent(parameter))
        chain = _within(function, chain)
        callers = self._origins.calls.callers(function) if isinstance(function, tree.Function) else []
        # With several callers, their arguments would be mixed up.
        for call, callee in chain[-1:] or (callers if len(callers) == 1 else []):
            if given := callee.argument(call, parameter):
                yield given, chain[:-1]

    def _field(self, node: ast.Attribute, chain: Chain) -> Iterator[_Question]:
        """Yield what an attribute is computed from.

        Each object has pipelines of its own, which its constructor's call tells apart.
        """
        origins = self._origins
        if not any(isinstance(owner, Instance) for owner in origins.of(node.value)):
            if node.attr not in ("shape", "dtype"):
                yield _Question(node.value, chain)
                yield from () if tree.call_of(node) else self._sole_stage(node, ())
            return

        def constructs(call: ast.Call) -> bool:
            return any(isinstance(value, ast.ClassDef) for value in origins.of(call.func))

        if node in self._open_fields or len(self._open_fields) == _MOST_KEYS:
            return
        for made in Sites(self._dependence, constructs, self._open_fields | {node}).of(node.value, chain):
            for callee in origins.calls.callees(made.call):
                yield from self._sole_stage(node, (*made.chain, (made.call, callee)))

    def _sole_stage(self, node: ast.expr, chain: Chain) -> Iterator[_Question]:
        """Yield the one stage that the node surely takes from, for what cannot be followed call by call."""
        stages = self._dependence.stages(node)
        return (_Question(stage, chain) for stage in stages if len(stages) == 1)


def as_passed(node: ast.expr, chain: Chain) -> ast.expr:
    """Return the argument that the chain of calls gives a parameter, or any other node as it is."""
    for call, callee in reversed(chain):
        bindings = list(scopes.bindings_of(node)) if isinstance(node, ast.Name) else []
        parameter = bindings[0].node if len(bindings) == 1 else None
        if not isinstance(parameter, ast.arg) or not tree.contains(callee.function, parameter):
            break
        if not (given := callee.argument(call, parameter) or callee.default(parameter)):
            break
        node = given
    return node


def _within(scope: ast.AST, chain: Chain) -> Chain:
    """Return the part of the chain that leads to the scope.

    A function may read the variables of an outer one.
    """
    while chain and chain[-1][1].function is not scope:
        chain = chain[:-1]
    return chain


def _assigned(target: ast.expr, chain: Chain, keys: tuple[object, ...]) -> Iterator[_Question]:
    """Yield the expressions that an assignment gives the target."""
    holder = tree.parent(target)
    if isinstance(holder, ast.Tuple | ast.List):
        key = ANY if any(isinstance(item, ast.Starred) for item in holder.elts) else holder.elts.index(target)
        yield from _assigned(holder, chain, (key, *keys)[:_MOST_KEYS])
    elif isinstance(holder, ast.Assign | ast.AnnAssign) and holder.value:
        yield _Question(holder.value, chain, keys)
    elif isinstance(holder, ast.AugAssign):
        yield _Question(holder.value, chain)
        for earlier in scopes.visible(scopes.name_of(target) or "", holder):
            if isinstance(earlier.node, ast.expr) and isinstance(tree.parent(earlier.node), ast.Assign):
                yield from _assigned(earlier.node, chain, ())
