"""Follows a value backwards: through names, imports, attributes, containers, calls and returns."""

import ast
import builtins
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from migrate.semantic import scopes, tree
from migrate.semantic.arguments import Callee, unpacks
from migrate.semantic.calls import Calls
from migrate.semantic.classes import Classes
from migrate.semantic.graphs import reachable
from migrate.semantic.memo import Memo
from migrate.semantic.module_settings import ModuleSettings
from migrate.semantic.program import Program
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import (
    AMONG,
    UNKNOWN,
    External,
    Instance,
    Method,
    Mutation,
    Package,
    Part,
    Value,
    Values,
)

T = TypeVar("T")
ANY = object()  # As a key: whichever item.
_ENDS = {ast.Return, ast.Yield, ast.YieldFrom}
# These may hand back the project's own objects.
_REFLECTION = re.compile(r"builtins\.(getattr|eval|next|globals|locals|vars|__import__)$|importlib\.|copy\.")
# sugartensor hands on all of TensorFlow's names, and adds its own under `sg_`.
_TENSORFLOW = re.compile(r"^(tensorflow(_core)?|sugartensor)(\._api\.v[12])?(\.compat\.v[12])*(?=\.|$)")


class Origins:
    """Finds the values that an expression may have, across the whole project.

    The analysis is context-insensitive: it merges all callers of a function, since one rewrite must serve
    them all.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.memo = Memo()
        self.calls, self.classes, self.settings = Calls(self), Classes(self), ModuleSettings(self)
        self._plain, self._externals = cache(_without_mutations), cache(_externals)
        self._external = cache(_external)
        self._per_program: dict[tuple[Hashable, frozenset[Path]], Any] = {}

    def per_program(self, near: ast.AST, key: Hashable, compute: Callable[[], T]) -> T:
        """Return what `compute` gives, which depends only on the key and the files that run with `near`.

        A program with a thousand pipelines is thus searched once, and not a thousand times.
        """
        key = key, self.program.files_near(near)
        if key not in self._per_program:
            self._per_program[key] = compute()
        return cast(T, self._per_program[key])

    def of(self, node: ast.expr) -> Values:
        """Return the values that the expression may have, without the mutations on the way. Never empty."""
        return self._plain(self.with_mutations(node))

    def with_mutations(self, node: ast.expr) -> Values:
        """Return the values that the expression may have, and the mutations made to them."""
        return self.memo.answers.get(node) or self.memo(node, lambda: self._evaluate(node))

    def externals(self, node: ast.expr) -> frozenset[str]:
        """Return the library names that the node may stand for, with TensorFlow always spelled `tf`."""
        return self._externals(self.with_mutations(node))

    def external(self, node: ast.expr) -> str:
        """Return the library name that the node surely stands for, or an empty string."""
        return self._external(self.with_mutations(node))

    def _evaluate(self, node: ast.expr) -> Iterable[Value]:
        """Return the values of the expression, by its kind. `with_mutations` caches them."""
        match node:
            case ast.Name() | ast.Attribute() if scopes.name_of(node):
                bindings = scopes.bindings_of(node)
                found = [value for binding in bindings for value in self._read(binding, node)]
                if isinstance(node, ast.Name) and any(map(_is_setting, bindings)):
                    found += self.settings.of(tree.index_of(node), node.id)
                return found
            case ast.Attribute():
                return self.attribute(self.with_mutations(node.value), node.attr)
            case ast.Subscript(slice=ast.Slice()):
                return [node]
            case ast.Subscript():
                return self._indexed(node)
            case ast.IfExp():
                return self.with_mutations(node.body) | self.with_mutations(node.orelse)
            case ast.BoolOp():
                return self._all(node.values)
            case ast.NamedExpr():
                return self.with_mutations(node.value)
            case ast.Call():
                return [result for callee in self.of(node.func) for result in self._result(callee, node)]
        return [node]

    def _indexed(self, node: ast.Subscript) -> Values:
        """Return the items that a subscript may give.

        An item that a tensor selects also depends on that tensor.
        """
        key = key_of(node.slice)
        items = self.item(self.with_mutations(node.value), key)
        if key is not ANY or not any(isinstance(item, Part) or item is UNKNOWN for item in items):
            return items
        terms = reachable(self.with_mutations(node.slice), self._terms)
        calls = [term for term in terms if isinstance(term, ast.Call)]
        return items | {Part(call, ("[]",)) for call in calls if self.external(call.func).startswith("tf.")}

    def _terms(self, value: Value) -> Values:
        """Return what an index is put together from."""
        match value:
            case Part():
                return frozenset([value.of])
            case ast.BinOp():
                return self._all([value.left, value.right])
            case ast.Tuple():
                return self._all(value.elts)
            case Mutation(node=ast.AugAssign(value=operand)):
                return self.with_mutations(operand)
        return frozenset()

    def _all(self, nodes: Iterable[ast.expr]) -> Values:
        """Return the values of all the expressions together."""
        return frozenset(value for node in nodes for value in self.with_mutations(node))

    def _read(self, binding: Binding, node: scopes.Variable) -> Iterable[Value]:
        """Return the values that one reaching binding gives a read, looking outside the scope if need be."""
        if binding.kind is not BindingKind.OUTSIDE:
            return self.bound(binding)
        if isinstance(node, ast.Attribute):
            return self.attribute(self.with_mutations(node.value), node.attr)
        if isinstance(binding.node, ast.Module) and node.id not in scopes.scope(binding.node).local:
            return self._starred(binding.node, node.id)
        return []

    def bound(self, binding: Binding) -> Values:
        """Return the values that a binding gives its variable."""
        return self.memo(binding, lambda: self._bound(binding))

    def _bound(self, binding: Binding) -> Iterable[Value]:
        """Return the values that the binding gives, by its kind. `bound` caches them."""
        node = binding.node
        if binding.kind is BindingKind.MUTATED:
            return [Mutation(cast(ast.AST, scopes.mutation_of(node)))]
        if isinstance(node, Function | ast.ClassDef):
            return [node]
        if isinstance(node, ast.alias):
            return self._imported(node)
        if isinstance(node, ast.arg):
            return self._passed(node)
        return self.assigned(node) if isinstance(node, ast.expr) else []

    def assigned(self, target: ast.expr) -> Values:
        """Return the values that an assignment, a loop or a `with` gives the target."""
        match outer := tree.parent(target):
            case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.NamedExpr(value=value):
                return self.with_mutations(value) if value else frozenset()
            case ast.AugAssign():
                before = [
                    value
                    for binding in scopes.visible(scopes.name_of(target) or "", outer)
                    for value in self.bound(binding)
                ]
                return frozenset([*before, Mutation(outer)])
            case ast.Tuple(elts=items) | ast.List(elts=items):
                starred = any(isinstance(item, ast.Starred) for item in items)
                return self.item(self.assigned(outer), ANY if starred else items.index(target))
            case ast.For() | ast.comprehension():
                return self.item(self.with_mutations(outer.iter), ANY)
            case ast.withitem():
                return self.of(outer.context_expr)
        return frozenset([UNKNOWN])

    def item(self, containers: Values, key: object) -> Values:
        """Return the values that indexing any of the containers with the key may give."""
        return frozenset(value for container in containers for value in self._item(container, key))

    def _item(self, container: Value, key: object) -> Iterable[Value]:
        """Return the values that indexing one container with the key may give."""
        match container:
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return self._listed_item(items, key)
            case ast.Constant(value=None):
                return []
            case ast.Dict():
                pairs = zip(container.keys, container.values, strict=True)
                return self._all(
                    value for spelled, value in pairs if spelled is None or same_key(key_of(spelled), key)
                )
            case ast.ListComp() | ast.GeneratorExp():
                return self.with_mutations(container.elt)
            case ast.DictComp():
                return self.with_mutations(container.value)
            case ast.Subscript():
                return self.memo(
                    (container, ANY), lambda: self.item(self.with_mutations(container.value), ANY)
                )
            case Mutation(node=ast.Subscript(ctx=ast.Store()) as store):
                return self.assigned(store) if same_key(key_of(store.slice), key) else []
            case Mutation(node=ast.Call(args=[*_, added]) as call):
                name = tree.last_name(call.func)
                if name in ("extend", "update"):
                    return self.memo((call, ANY), lambda: self.item(self.with_mutations(added), ANY))
                return self.with_mutations(added) if name in ("append", "insert", "setdefault") else []
        return self._part(container, "[]", key)

    def _listed_item(self, items: list[ast.expr], key: object) -> Values:
        """Return the values of a literal list's item at the key, or of all items if that is unclear."""
        plain = [item for item in items if not isinstance(item, ast.Starred)]
        if isinstance(key, int) and plain == items and -len(items) <= key < len(items):
            return self.with_mutations(items[key])
        return self._all(plain) | ({UNKNOWN} if plain != items else set())

    def _part(self, whole: Value, step: str, key: object = None) -> list[Value]:
        """Return what stands for an item or attribute of a value whose contents cannot be seen."""
        match whole:
            case ast.expr():
                return [Part(whole, (step,), key)]
            case Part():
                return [whole if AMONG in whole.steps else Part(whole.of, (whole.steps[-1], step), key)]
            case Mutation(node=ast.AugAssign(value=value)):
                return [Part(value, (step,))]
        return [] if isinstance(whole, Mutation) else [whole if isinstance(whole, External) else UNKNOWN]

    def attribute(self, owners: Values, name: str) -> Values:
        """Return the values that the named attribute of any of the owners may have."""
        found = frozenset(value for owner in owners for value in self._attribute(owner, name))
        is_set_here = any(
            isinstance(owner, Mutation) and tree.last_name(owner.node) == name for owner in owners
        )
        return found - {UNKNOWN} if is_set_here else found

    def _attribute(self, owner: Value, name: str) -> Iterable[Value]:
        """Return the values that the named attribute of one owner may have."""
        match owner:
            case External():
                return [External(f"{owner.name}.{name}")]
            case Package():
                return self.memo((owner, name), lambda: self._member(owner.location, name))
            case Instance() | ast.ClassDef():
                return self.memo((owner, name), lambda: self.classes.field(owner, name))
            case Mutation(node=ast.Attribute(ctx=ast.Store()) as store) if store.attr == name:
                return self.assigned(store)
            case ast.Constant(value=None):
                return []
        return self._part(owner, name)

    def _member(self, location: Path, name: str) -> Iterable[Value]:
        """Return the values of a name in one of the project's modules or packages."""
        module = self.program.at(location)
        bindings = scopes.scope(module.source.tree).bindings.get(name, []) if module else []
        if module and (found := [value for binding in bindings for value in self.bound(binding)]):
            return [*found, *self.settings.of(module, name)]
        if self.program.imports.exists(location / name):
            return [Package(location / name)]
        return self._starred(module.source.tree, name, or_builtin=False) if module else [UNKNOWN]

    def _starred(self, module: ast.Module, name: str, or_builtin: bool = True) -> Iterable[Value]:
        """Return the values of a name that only a star import or the builtins can supply.

        The last import wins.
        """
        possible: list[Value] = []
        for binding in reversed(scopes.scope(module).bindings.get("*", [])):
            found = self.attribute(self._imported_from(cast(ast.ImportFrom, tree.parent(binding.node))), name)
            if possible and found - {UNKNOWN}:
                return [*possible, *found]
            if any(not isinstance(value, External) for value in found - {UNKNOWN}):
                return found
            possible += found - {UNKNOWN}
        is_builtin = or_builtin and name in _BUILTINS
        return [External(f"builtins.{name}")] if is_builtin else possible or [UNKNOWN]

    def star_imported(self, module: ast.Module, name: str) -> Values:
        """Return the values that the module's star imports may supply under the name."""
        statements = [tree.parent(binding.node) for binding in scopes.scope(module).bindings.get("*", [])]
        modules = [
            imported
            for statement in statements
            for imported in self._imported_from(cast(ast.ImportFrom, statement))
        ]
        return self.attribute(frozenset(modules), name) - {UNKNOWN}

    def _imported(self, alias: ast.alias) -> Values:
        """Return the values that an import binds to one of its names."""
        statement = tree.parent(alias)
        if isinstance(statement, ast.ImportFrom):
            return self.attribute(self._imported_from(statement), alias.name)
        found = self._modules(alias, alias.name, 0)
        if alias.asname or "." not in alias.name:
            return found
        top = External(alias.name.partition(".")[0])
        depth = alias.name.count(".") - 1
        return frozenset(
            Package(module.location.parents[depth]) if isinstance(module, Package) else top
            for module in found
        )

    def _imported_from(self, statement: ast.ImportFrom) -> Values:
        """Return the modules that a `from` import may read."""
        return self._modules(statement, statement.module or "", statement.level)

    def _modules(self, node: ast.AST, name: str, level: int) -> Values:
        """Return the project's modules that an imported name may lead to, or else the library."""
        locations = self.program.imports.locate(tree.source_of(node).path, name, level)
        return frozenset(map(Package, locations)) or frozenset([UNKNOWN if level else External(name)])

    def _result(self, callee: Value, call: ast.Call) -> Iterable[Value]:
        """Return the values that the call gives if it runs the given callee."""
        match callee:
            case Method(function=function) | (ast.FunctionDef() as function):
                return self.returned(function)
            case ast.Lambda():
                return self.with_mutations(callee.body)
            case ast.ClassDef():
                return [Instance(callee)]
            case External(name="builtins.super"):
                cls = next((outer for outer in tree.lineage(call) if isinstance(outer, ast.ClassDef)), None)
                return (
                    [Instance(base) for base in self.classes.ancestry(cls)[1:2]] or [call] if cls else [call]
                )
            case External(name=name) if not _REFLECTION.match(name):
                return [call]
            case Part() | ast.Call():
                return [call]
            case ast.Constant(value=None):
                return []
        return [call, UNKNOWN]

    def returned(self, function: Function) -> Values:
        """Return the values that a call of the function may give."""
        ends = self.memo(
            ("ends", function), lambda: (n for n in tree.walk_scope(function) if type(n) in _ENDS)
        )
        if not all(isinstance(end, ast.Return) for end in ends):
            yielded = [end.value for end in ends if isinstance(end, ast.Yield) and end.value]
            return frozenset([UNKNOWN, *(Part(item, (AMONG,)) for item in yielded)])
        return self._all(v for end in sorted(ends, key=tree.start) if (v := getattr(end, "value", None)))

    def _passed(self, parameter: ast.arg) -> Iterator[Value]:
        """Yield the values that the parameter may receive from any caller, or from its default."""
        function = cast(Function | ast.Lambda, tree.parent(tree.parent(parameter)))
        if isinstance(function, Function) and isinstance(cls := tree.scope_of(function), ast.ClassDef):
            first = scopes.parameters_of(function)[0] is parameter
            if first and scopes.self_name(function):
                yield Instance(cls, or_subclass=True)
                return
            if first and any(
                tree.last_name(decorator) == "classmethod" for decorator in function.decorator_list
            ):
                yield from self.classes.possible_classes(Instance(cls, or_subclass=True))
                return
        calls = self.calls.callers(function) if isinstance(function, Function) else []
        if not calls or parameter in (function.args.vararg, function.args.kwarg):
            yield UNKNOWN
            yield from (
                Part(argument, (AMONG,)) for call, callee in calls for argument in callee.surplus(call)
            )
        default = Callee(function).default(parameter)
        for call, callee in calls:
            passed = self._passed_by(call, callee, parameter)
            yield from (value for value in passed if self._can_reach(value, function))
        if default and not (calls and all(callee.argument(call, parameter) for call, callee in calls)):
            yield from self.with_mutations(default)

    def _can_reach(self, value: Value, function: ast.AST) -> bool:
        """Whether one script loads both the function and the file that makes the value.

        A helper that calls callbacks would otherwise hand one script's values to another's function.
        """
        maker = value.of if isinstance(value, Part | Instance) else value
        return not isinstance(maker, ast.expr | ast.ClassDef) or self.program.run_together(maker, function)

    def _passed_by(self, call: ast.Call, callee: Callee, parameter: ast.arg) -> Iterable[Value]:
        """Return the values that one call passes for the parameter."""
        if argument := callee.argument(call, parameter):
            return self.with_mutations(argument)
        if call.args and isinstance(last := call.args[-1], ast.Starred) and parameter in callee.positional:
            position = callee.positional.index(parameter) - len(call.args) + 1
            return self.item(self.with_mutations(last.value), position)
        return [UNKNOWN] if unpacks(call) else []


def _is_setting(binding: Binding) -> bool:
    """Whether the binding assigns a module's global, which other modules may overwrite."""
    is_own = binding.kind is BindingKind.ASSIGNED and not isinstance(binding.node, ast.alias)
    return is_own and isinstance(tree.scope_of(binding.node), ast.Module)


def _without_mutations(values: Values) -> Values:
    """Return the values that are no mutations, or UNKNOWN alone if none is left."""
    return frozenset(value for value in values if not isinstance(value, Mutation)) or frozenset([UNKNOWN])


def _externals(values: Values) -> frozenset[str]:
    """Return the library names among the values."""
    return frozenset(spelled_as_tf(value.name) for value in values if isinstance(value, External))


def spelled_as_tf(name: str) -> str:
    """Return a dotted name with each of TensorFlow's own prefixes shortened to "tf"."""
    return _TENSORFLOW.sub("tf", name)


def _external(values: Values) -> str:
    """Return the library name that all the values are, or an empty string."""
    names = _externals(values)
    # Slim may be taken from either of its homes, whichever is there.
    in_contrib = {name for name in names if name.startswith("tf.contrib.")}
    if in_contrib and all(name.startswith("tf_slim") for name in names - in_contrib):
        names = frozenset(in_contrib)
    is_sure = len(names) == 1 and all(isinstance(value, External | Mutation) for value in values)
    return min(names) if is_sure else ""


_BUILTINS = {*vars(builtins), "xrange", "unicode", "long", "basestring", "reduce", "raw_input"}


def key_of(node: ast.expr) -> object:
    """Return the constant that an index spells, or ANY."""
    if (
        isinstance(node, ast.UnaryOp)
        and isinstance(node.op, ast.USub)
        and isinstance(key_of(node.operand), int)
    ):
        return -cast(int, key_of(node.operand))
    return node.value if isinstance(node, ast.Constant) else ANY


def same_key(one: object, other: object) -> bool:
    """Whether two keys may select the same item. A negative index may select any."""
    negative = any(isinstance(key, int) and key < 0 for key in (one, other))
    return one is ANY or other is ANY or negative or one == other


def items_at(literal: ast.Tuple | ast.List | ast.Dict, key: object) -> list[ast.expr]:
    """Return the items of a literal container that the key may select."""
    if isinstance(literal, ast.Dict):
        pairs = zip(literal.keys, literal.values, strict=True)
        return [value for spelled, value in pairs if not spelled or same_key(key_of(spelled), key)]
    return [item for position, item in enumerate(literal.elts) if same_key(position, key)]
