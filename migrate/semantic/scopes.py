"""Which assignment a name's value can come from, and where an assignment is used.

In a method, `self.x` counts as a variable of its own, named "self.x".
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple, cast

from migrate.semantic import tree
from migrate.semantic.tree import Comprehension, Function, Loop, ScopeNode

Variable = ast.Name | ast.Attribute
MUTATORS = {
    *("append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse"),
    *("add", "update", "setdefault", "set_shape"),
    *("appendleft", "extendleft", "popleft", "popitem", "discard", "put"),
}
_ALSO_OPS = ("add", "reverse", "sort")
_MAY_BIND = {
    *(ast.Name, ast.Attribute, ast.alias, ast.Global, ast.Nonlocal),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler),
}


class BindingKind(IntEnum):
    ASSIGNED = auto()
    MUTATED = auto()  # Changed in place: earlier bindings still count.
    PARAMETER = auto()
    OUTSIDE = auto()  # Not set in this scope yet: unbound, or an attribute or global from elsewhere.


class Binding(NamedTuple):
    name: str
    node: ast.AST
    kind: BindingKind

    @property
    def is_attribute(self) -> bool:
        return "." in self.name


def self_name(scope: ast.AST) -> str | None:
    """The name of the instance, in a method and in the functions nested in it."""
    statement = tree.statement_of(scope)
    if "self_name" not in vars(statement):
        vars(statement)["self_name"] = _self_name(statement)
    return cast("str | None", vars(statement)["self_name"])


def _self_name(each: ast.AST) -> str | None:
    while not isinstance(each, ast.Module):
        outer = tree.scope_of(each)
        if isinstance(outer, ast.ClassDef) and isinstance(each, Function):
            parameters = each.args.posonlyargs or each.args.args
            plain = not any(tree.last_name(d) in ("staticmethod", "classmethod") for d in each.decorator_list)
            return parameters[0].arg if parameters and plain else None
        if isinstance(outer, ast.Module) and isinstance(each, Function):  # As in `Model.build = build`.
            return "self" if each.args.args and each.args.args[0].arg == "self" else None
        each = outer
    return None


def name_of(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if (
        isinstance(node, ast.Attribute)
        and isinstance(node.value, ast.Name)
        and node.value.id == self_name(node)
    ):
        return f"{node.value.id}.{node.attr}"
    return None


def is_read(node: Variable) -> bool:
    return not isinstance(node.ctx, ast.Store) or isinstance(tree.parent(node), ast.AugAssign)


def reads_in(node: ast.AST) -> Iterator[Variable]:
    """Every variable that is read under the node, in nested functions too."""
    pending = [node]
    while pending:
        each = pending.pop()
        if isinstance(each, Variable) and name_of(each):
            if is_read(each):
                yield each
        else:
            pending += tree.children(each)[::-1]


def mutation_of(variable: ast.AST) -> ast.AST | None:
    """The store or call that changes the variable in place: `x[0] = y`, `x.a.append(y)`, `shuffle(x)`."""
    node = variable
    while isinstance(outer := tree.parent(node), (ast.Attribute, ast.Subscript)) and outer.value is node:
        if not isinstance(outer.ctx, ast.Load):
            return outer
        if isinstance(outer, ast.Attribute) and outer.attr in MUTATORS and (call := tree.call_of(outer)):
            return None if _is_tensorflow(variable) and outer.attr in _ALSO_OPS else call
        node = outer
    if not isinstance(outer, ast.Call) or node not in outer.args:
        return None
    shuffles = tree.last_name(outer.func) == "shuffle" and isinstance(tree.parent(outer), ast.Expr)
    if tree.last_name(outer.func) == "setattr":
        return outer if node is outer.args[0] else None
    return outer if shuffles or (isinstance(outer.func, ast.Name) and outer.func.id == "next") else None


def _is_tensorflow(variable: ast.AST) -> bool:
    imports = (each for each in tree.index_of(variable).imports if isinstance(each, ast.Import))
    aliases = [alias for each in imports for alias in each.names if alias.name.startswith("tensorflow")]
    return isinstance(variable, ast.Name) and any(variable.id == (e.asname or e.name) for e in aliases)


def changes_contents(variable: ast.AST) -> bool:
    """A mutation other than `set_shape`, which only tells the graph more about a tensor."""
    change = mutation_of(variable)
    return bool(change) and not (isinstance(change, ast.Call) and tree.last_name(change.func) == "set_shape")


def parameters_of(function: Function | ast.Lambda) -> list[ast.arg]:
    arguments = function.args
    every = [
        *arguments.posonlyargs,
        *arguments.args,
        arguments.vararg,
        *arguments.kwonlyargs,
        arguments.kwarg,
    ]
    return [each for each in every if each]


def _inline_binding(node: ast.Name) -> Binding | None:
    """The parameter of a lambda or the variable of a comprehension that the name stands for."""
    for outer in tree.lineage(node):
        if isinstance(outer, ast.stmt):
            break
        if isinstance(outer, ast.Lambda) and tree.contains(outer.body, node):
            for parameter in parameters_of(outer):
                if parameter.arg == node.id:
                    return Binding(node.id, parameter, BindingKind.PARAMETER)
        elif isinstance(outer, Comprehension) and not tree.contains(outer.generators[0].iter, node):
            for target in (each for clause in outer.generators for each in ast.walk(clause.target)):
                if isinstance(target, ast.Name) and target.id == node.id:
                    return Binding(node.id, target, BindingKind.ASSIGNED)
    return None


class Scope:
    def __init__(self, node: ScopeNode) -> None:
        self.node = node
        self.bindings: dict[str, list[Binding]] = defaultdict(list)
        self.declared: set[str] = set()
        # For each statement, the bindings in it or under it.
        self._under: dict[ast.stmt, dict[str, list[Binding]]] = defaultdict(lambda: defaultdict(list))
        self._reaching: dict[tuple[str, ast.stmt], frozenset[Binding]] = {}
        found = [each for statement in node.body for each in self._find(statement)]
        parameters = parameters_of(node) if isinstance(node, Function) else []
        self.parameters = {each.arg: Binding(each.arg, each, BindingKind.PARAMETER) for each in parameters}
        imported = {each.name for each in found if isinstance(each.node, ast.alias)}
        self.local = {each.name for each in found if each.kind is BindingKind.ASSIGNED} | set(self.parameters)
        for binding in found:
            own = binding.name in self.local or binding.is_attribute
            if binding.kind is BindingKind.ASSIGNED or (own and binding.name not in imported):
                self.bindings[binding.name].append(binding)
                for statement in tree.enclosing(binding.node):
                    self._under[statement][binding.name].append(binding)

    def _find(self, statement: ast.stmt) -> Iterator[Binding]:
        is_definition = isinstance(statement, Function | ast.ClassDef)
        for node in [statement] if is_definition else tree.walk_scope(statement):
            if type(node) not in _MAY_BIND:
                continue
            if isinstance(node, Variable):
                is_stored = isinstance(node.ctx, ast.Store)
                kind = BindingKind.ASSIGNED if is_stored else mutation_of(node) and BindingKind.MUTATED
                if not kind or not (name := name_of(node)) or name_of(tree.parent(node)):
                    continue
                if not (isinstance(node, ast.Name) and _inline_binding(node)):
                    yield Binding(name, node, kind)
            elif isinstance(node, Function | ast.ClassDef | ast.ExceptHandler) and node.name:
                yield Binding(node.name, node, BindingKind.ASSIGNED)
            elif isinstance(node, ast.alias):
                yield Binding(node.asname or node.name.partition(".")[0], node, BindingKind.ASSIGNED)
            elif isinstance(node, ast.Global | ast.Nonlocal):
                self.declared.update(node.names)

    def attribute_bindings(self) -> list[Binding]:
        return [binding for name, found in self.bindings.items() if "." in name for binding in found]

    def made_in(self, statement: ast.stmt) -> list[Binding]:
        return [binding for bindings in self._under[statement].values() for binding in bindings]

    def reaching(self, name: str, statement: ast.stmt) -> frozenset[Binding]:
        """The bindings that can hold when the statement starts."""
        if (name, statement) not in self._reaching:
            found: set[Binding] = set()
            if not self._look_back(name, statement, found):
                found.add(self.parameters.get(name) or Binding(name, self.node, BindingKind.OUTSIDE))
            self._reaching[name, statement] = frozenset(found)
        return self._reaching[name, statement]

    def after(self, name: str, block: list[ast.stmt]) -> frozenset[Binding]:
        """The bindings that can hold when the block has run."""
        found: set[Binding] = set()
        return frozenset(found if self._scan(name, block, found) else found | self.reaching(name, block[0]))

    def assigns(self, name: str, block: list[ast.stmt]) -> bool:
        """On every way through it."""
        return self._scan(name, block, set())

    def _look_back(self, name: str, statement: ast.stmt, found: set[Binding]) -> bool:
        if name not in self.bindings:
            return False
        for each in reversed(tree.enclosing(statement)):
            if each is not statement:
                if header := self.in_header(name, each):
                    found.update(header)
                    if any(binding.kind is BindingKind.ASSIGNED for binding in header):
                        return True
                if isinstance(each, Loop) or (
                    isinstance(each, ast.Try) and not tree.within(statement, each.body)
                ):
                    found.update(self._under[each].get(name, ()))
            block = tree.block_of(each)
            if self._scan(name, block[: block.index(each)], found):
                return True
        return False

    def in_header(self, name: str, statement: ast.stmt) -> list[Binding]:
        return [b for b in self._under[statement].get(name, ()) if tree.statement_of(b.node) is statement]

    def _scan(self, name: str, block: list[ast.stmt], found: set[Binding]) -> bool:
        """Collects what leaves the block. True if every way through it assigns the name."""
        return any(self._leave(name, each, found) for each in reversed(block) if name in self._under[each])

    def _leave(self, name: str, statement: ast.stmt, found: set[Binding]) -> bool:
        if isinstance(statement, ast.If):
            branches = [b for b in (statement.body, statement.orelse) if not tree.jumps(b)]
            assigned = [self._scan(name, branch, found) for branch in branches]
            return all(assigned)
        if isinstance(statement, ast.With) and self._scan(name, statement.body, found):
            return True
        header = self.in_header(name, statement)
        found.update(header if isinstance(statement, ast.With) else self._under[statement][name])
        if isinstance(statement, ast.Try):
            ways = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
            return all(tree.jumps(way) or self._scan(name, way, found) for way in ways)
        return not isinstance(statement, Loop) and any(
            binding.kind is BindingKind.ASSIGNED for binding in header
        )


def scope(node: ScopeNode) -> Scope:
    if "scope" not in vars(node):
        vars(node)["scope"] = Scope(node)
    return cast(Scope, vars(node)["scope"])


def scope_at(node: ast.AST) -> Scope:
    return scope(tree.scope_of(node))


def bindings_of(node: Variable) -> frozenset[Binding]:
    """What a read can see. Builtins and star imports show as an OUTSIDE binding of the module."""
    if "bindings" not in vars(node):
        inline = _inline_binding(node) if isinstance(node, ast.Name) else None
        vars(node)["bindings"] = frozenset([inline]) if inline else visible(name_of(node) or "", node)
    return cast("frozenset[Binding]", vars(node)["bindings"])


def visible(name: str, node: ast.AST) -> frozenset[Binding]:
    """The bindings of the name that code at the node would see."""
    statement, here = tree.statement_of(node), scope_at(node)
    found = here.reaching(name, statement)
    if isinstance(statement, ast.While | ast.With) and node is not statement:
        earlier = isinstance(statement, ast.While)
        found |= {b for b in here.made_in(statement) if b.name == name and (earlier or _before(b.node, node))}
    if isinstance(here.node, ast.Module):
        return found | _set_by_functions(name, here.node)
    own = name in here.local and name not in here.declared and not isinstance(here.node, ast.ClassDef)
    is_method = isinstance(tree.scope_of(here.node), ast.ClassDef | ast.Module)
    if (is_method if "." in name else own) or not any(each.kind is BindingKind.OUTSIDE for each in found):
        return found
    return _seen_from_inside(name, here.node) | {
        each for each in found if each.kind is not BindingKind.OUTSIDE
    }


def _seen_from_inside(name: str, definition: Function | ast.ClassDef) -> frozenset[Binding]:
    """The bindings in the scopes around it. A function may run at any time after its definition."""
    holder: ast.stmt = definition
    while isinstance(outer := tree.scope_of(holder), ast.ClassDef):
        holder = outer
    later = {each for each in scope(outer).bindings.get(name, ()) if not _before(each.node, holder)}
    seen = visible(name, holder) | later
    if any(each.kind is BindingKind.ASSIGNED for each in later):
        return frozenset(each for each in seen if each.kind is not BindingKind.OUTSIDE)
    return seen


def _before(one: ast.AST, other: ast.AST) -> bool:
    return tree.start(one) < tree.start(other)


def _set_by_functions(name: str, module: ast.Module) -> set[Binding]:
    functions = [scope_at(each) for each in tree.index_of(module).declarations if name in each.names]
    return {b for each in functions if each.node is not module for b in each.bindings.get(name, ())}


def outer_reads(function: Function | ast.Lambda) -> Iterator[ast.Name]:
    """Where its body uses a name that is not the function's own."""
    for part in function.body if isinstance(function.body, list) else [function.body]:
        for each in (node for node in ast.walk(part) if isinstance(node, ast.Name) and is_read(node)):
            if not any(tree.contains(function, b.node) for b in bindings_of(each)):
                yield each


def uses_of(binding: Binding) -> list[Variable]:
    """The reads that can see the binding, in its own module."""
    index = tree.index_of(binding.node)
    _, dot, attribute = binding.name.partition(".")
    named: list[Variable] = [*(index.attributes if dot else index.names).get(attribute or binding.name, ())]
    home = tree.scope_of(binding.node)
    if binding.kind is BindingKind.PARAMETER:
        home = cast(ScopeNode, tree.parent(tree.parent(binding.node)))
    elif binding.name in scope(home).declared:
        home = index.source.tree
    first, last = getattr(home, "lineno", 0), getattr(home, "end_lineno", len(index.source.lines))
    near = [each for each in named if first <= each.lineno <= last and name_of(each) == binding.name]
    return [each for each in near if is_read(each) and binding in bindings_of(each)]


def binding_at(target: ast.AST) -> Binding:
    """The binding that an assignment target or a parameter makes."""
    if isinstance(target, ast.arg):
        return Binding(target.arg, target, BindingKind.PARAMETER)
    return Binding(name_of(target) or "", target, BindingKind.ASSIGNED)


def rebound_between(name: str, first: ast.AST, last: ast.AST) -> Binding | None:
    """A binding that `last` can see and that comes after the start of `first`."""
    seen = visible(name, last) - visible(name, first)
    fresh = [each for each in seen if each.kind is not BindingKind.OUTSIDE]
    return min(fresh, key=lambda each: tree.start(each.node), default=None)


def is_assigned_first(name: str, node: ast.AST, start: ast.AST) -> bool:
    """Whether every way from the top of a loop or function to the node assigns the name."""
    if not isinstance(start, ast.stmt):  # A comprehension's own variable.
        return True
    here = scope_at(node)
    for statement in reversed(tree.enclosing(node)):
        header = here.in_header(name, statement) if isinstance(statement, Loop | ast.With) else []
        if any(each.kind is BindingKind.ASSIGNED for each in header):
            return True
        if statement is start:
            break
        block = tree.block_of(statement)
        if here.assigns(name, block[: block.index(statement)]):
            return True
    return isinstance(node, ast.Name) and bool(_inline_binding(node))


def home_of(binding: Binding) -> ast.AST:
    """The function, lambda or module that has the variable."""
    if binding.kind is BindingKind.PARAMETER:
        return tree.parent(tree.parent(binding.node))
    return binding.node if binding.kind is BindingKind.OUTSIDE else tree.scope_of(binding.node)


def bindings_after(name: str, statement: ast.stmt) -> frozenset[Binding]:
    return scope_at(statement).after(name, [statement])


def is_plain_assignment(value: ast.expr) -> bool:
    return bool((target := tree.assigned_to(value)) and name_of(target))


def definition(node: ast.expr) -> tuple[ast.expr, ast.stmt] | None:
    """The value and statement of the one assignment that a local name can see."""
    bindings = bindings_of(node) if isinstance(node, ast.Name) else frozenset()
    for binding in bindings if len(bindings) == 1 else ():
        statement = tree.parent(binding.node) if binding.kind is BindingKind.ASSIGNED else None
        is_local = isinstance(statement, ast.Assign) and tree.scope_of(statement) is tree.scope_of(node)
        if is_local and isinstance(statement, ast.Assign) and tree.assigned_to(statement.value):
            return statement.value, statement
    return None
