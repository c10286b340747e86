"""Reaching definitions: which assignments a read can see, and which reads an assignment reaches.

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
    """How a binding gives its variable a value."""

    ASSIGNED = auto()
    MUTATED = auto()  # Changed in place: earlier bindings still count.
    PARAMETER = auto()
    OUTSIDE = auto()  # Not set in this scope yet: unbound, or an attribute or global from elsewhere.


class Binding(NamedTuple):
    """One definition of a variable: an assignment, a mutation, a parameter, or a value from outside."""

    name: str
    node: ast.AST
    kind: BindingKind

    @property
    def is_attribute(self) -> bool:
        """Whether the variable is an attribute of `self`."""
        return "." in self.name


def self_name(scope: ast.AST) -> str | None:
    """Return the name of the instance parameter, in a method and in the functions nested in it."""
    statement = tree.statement_of(scope)
    if "self_name" not in vars(statement):
        vars(statement)["self_name"] = _self_name(statement)
    return cast("str | None", vars(statement)["self_name"])


def _self_name(inner: ast.AST) -> str | None:
    """Find the instance parameter of the method around the statement. `self_name` caches it."""
    while not isinstance(inner, ast.Module):
        outer = tree.scope_of(inner)
        if isinstance(outer, ast.ClassDef) and isinstance(inner, Function):
            parameters = inner.args.posonlyargs or inner.args.args
            plain = not any(
                tree.last_name(decorator) in ("staticmethod", "classmethod")
                for decorator in inner.decorator_list
            )
            return parameters[0].arg if parameters and plain else None
        if isinstance(outer, ast.Module) and isinstance(inner, Function):  # As in `Model.build = build`.
            return "self" if inner.args.args and inner.args.args[0].arg == "self" else None
        inner = outer
    return None


def name_of(node: ast.AST) -> str | None:
    """Return the variable's name for `x` and `self.x`, and None for any other node."""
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
    """Whether the node reads its variable, as the targets of `+=` and `del` also do."""
    return not isinstance(node.ctx, ast.Store) or isinstance(tree.parent(node), ast.AugAssign)


def reads_in(node: ast.AST) -> Iterator[Variable]:
    """Yield every variable that is read under the node, in nested functions too."""
    pending = [node]
    while pending:
        current = pending.pop()
        if isinstance(current, Variable) and name_of(current):
            if is_read(current):
                yield current
        else:
            pending += tree.children(current)[::-1]


def mutation_of(variable: ast.AST) -> ast.AST | None:
    """Return the store or call that changes the variable in place, or None.

    Examples are `x[0] = y`, `x.a.append(y)` and `shuffle(x)`.
    """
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
    """Whether the variable is the name under which its module imports TensorFlow."""
    imports = (
        statement for statement in tree.index_of(variable).imports if isinstance(statement, ast.Import)
    )
    aliases = [
        alias for statement in imports for alias in statement.names if alias.name.startswith("tensorflow")
    ]
    return isinstance(variable, ast.Name) and any(
        variable.id == (alias.asname or alias.name) for alias in aliases
    )


def changes_contents(variable: ast.AST) -> bool:
    """Whether the variable is mutated here. `set_shape`, which only informs the graph, does not count."""
    change = mutation_of(variable)
    return bool(change) and not (isinstance(change, ast.Call) and tree.last_name(change.func) == "set_shape")


def parameters_of(function: Function | ast.Lambda) -> list[ast.arg]:
    """Return all parameters of the function, in the order of its signature."""
    arguments = function.args
    every = [
        *arguments.posonlyargs,
        *arguments.args,
        arguments.vararg,
        *arguments.kwonlyargs,
        arguments.kwarg,
    ]
    return [parameter for parameter in every if parameter]


def _inline_binding(node: ast.Name) -> Binding | None:
    """Return the lambda parameter or comprehension variable that the name stands for, or None."""
    for outer in tree.lineage(node):
        if isinstance(outer, ast.stmt):
            break
        if isinstance(outer, ast.Lambda) and tree.contains(outer.body, node):
            for parameter in parameters_of(outer):
                if parameter.arg == node.id:
                    return Binding(node.id, parameter, BindingKind.PARAMETER)
        elif isinstance(outer, Comprehension) and not tree.contains(outer.generators[0].iter, node):
            for target in (node for clause in outer.generators for node in ast.walk(clause.target)):
                if isinstance(target, ast.Name) and target.id == node.id:
                    return Binding(node.id, target, BindingKind.ASSIGNED)
    return None


class Scope:
    """The bindings of one function, class body or module, and which of them reach each statement."""

    def __init__(self, node: ScopeNode) -> None:
        self.node = node
        self.bindings: dict[str, list[Binding]] = defaultdict(list)
        self.declared: set[str] = set()
        # For each statement, the bindings in it or under it.
        self._under: dict[ast.stmt, dict[str, list[Binding]]] = defaultdict(lambda: defaultdict(list))
        self._reaching: dict[tuple[str, ast.stmt], frozenset[Binding]] = {}
        found = [binding for statement in node.body for binding in self._find(statement)]
        parameters = parameters_of(node) if isinstance(node, Function) else []
        self.parameters = {
            parameter.arg: Binding(parameter.arg, parameter, BindingKind.PARAMETER)
            for parameter in parameters
        }
        imported = {binding.name for binding in found if isinstance(binding.node, ast.alias)}
        self.local = {binding.name for binding in found if binding.kind is BindingKind.ASSIGNED} | set(
            self.parameters
        )
        for binding in found:
            own = binding.name in self.local or binding.is_attribute
            if binding.kind is BindingKind.ASSIGNED or (own and binding.name not in imported):
                self.bindings[binding.name].append(binding)
                for statement in tree.enclosing(binding.node):
                    self._under[statement][binding.name].append(binding)

    def _find(self, statement: ast.stmt) -> Iterator[Binding]:
        """Yield the bindings that a statement makes, and record its `global` and `nonlocal` names."""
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
        """Return the bindings that assign or mutate an attribute of `self`."""
        return [binding for name, found in self.bindings.items() if "." in name for binding in found]

    def made_in(self, statement: ast.stmt) -> list[Binding]:
        """Return the bindings that the statement makes, in its nested blocks too."""
        return [binding for bindings in self._under[statement].values() for binding in bindings]

    def reaching(self, name: str, statement: ast.stmt) -> frozenset[Binding]:
        """Return the bindings of the name that can reach the start of the statement."""
        if (name, statement) not in self._reaching:
            found: set[Binding] = set()
            if not self._look_back(name, statement, found):
                found.add(self.parameters.get(name) or Binding(name, self.node, BindingKind.OUTSIDE))
            self._reaching[name, statement] = frozenset(found)
        return self._reaching[name, statement]

    def after(self, name: str, block: list[ast.stmt]) -> frozenset[Binding]:
        """Return the bindings of the name that can reach the end of the block."""
        found: set[Binding] = set()
        return frozenset(found if self._scan(name, block, found) else found | self.reaching(name, block[0]))

    def assigns(self, name: str, block: list[ast.stmt]) -> bool:
        """Whether every path through the block assigns the name."""
        return self._scan(name, block, set())

    def _look_back(self, name: str, statement: ast.stmt, found: set[Binding]) -> bool:
        """Add the bindings that reach the statement to `found`.

        Return whether every path assigns the name.
        """
        if name not in self.bindings:
            return False
        for outer in reversed(tree.enclosing(statement)):
            if outer is not statement:
                if header := self.in_header(name, outer):
                    found.update(header)
                    if any(binding.kind is BindingKind.ASSIGNED for binding in header):
                        return True
                if isinstance(outer, Loop) or (
                    isinstance(outer, ast.Try) and not tree.within(statement, outer.body)
                ):
                    found.update(self._under[outer].get(name, ()))
            block = tree.block_of(outer)
            if self._scan(name, block[: block.index(outer)], found):
                return True
        return False

    def in_header(self, name: str, statement: ast.stmt) -> list[Binding]:
        """Return the bindings of the name that the statement makes itself, outside its nested blocks."""
        return [
            binding
            for binding in self._under[statement].get(name, ())
            if tree.statement_of(binding.node) is statement
        ]

    def _scan(self, name: str, block: list[ast.stmt], found: set[Binding]) -> bool:
        """Add the bindings that reach the block's end to `found`.

        Return whether every path assigns the name.
        """
        return any(
            self._leave(name, statement, found)
            for statement in reversed(block)
            if name in self._under[statement]
        )

    def _leave(self, name: str, statement: ast.stmt, found: set[Binding]) -> bool:
        """Add the bindings that outlast the statement to `found`.

        Return whether it always assigns the name.
        """
        if isinstance(statement, ast.If):
            branches = [block for block in (statement.body, statement.orelse) if not tree.jumps(block)]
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
    """Return the Scope of a function, class or module. It is cached on the node."""
    if "scope" not in vars(node):
        vars(node)["scope"] = Scope(node)
    return cast(Scope, vars(node)["scope"])


def scope_at(node: ast.AST) -> Scope:
    """Return the Scope that the node belongs to."""
    return scope(tree.scope_of(node))


def bindings_of(node: Variable) -> frozenset[Binding]:
    """Return the bindings that can reach a read.

    Builtins and star imports show as an OUTSIDE binding of the module.
    """
    if "bindings" not in vars(node):
        inline = _inline_binding(node) if isinstance(node, ast.Name) else None
        vars(node)["bindings"] = frozenset([inline]) if inline else visible(name_of(node) or "", node)
    return cast("frozenset[Binding]", vars(node)["bindings"])


def visible(name: str, node: ast.AST) -> frozenset[Binding]:
    """Return the bindings of the name that a read at the node would see."""
    statement, here = tree.statement_of(node), scope_at(node)
    found = here.reaching(name, statement)
    if isinstance(statement, ast.While | ast.With) and node is not statement:
        earlier = isinstance(statement, ast.While)
        found |= {
            binding
            for binding in here.made_in(statement)
            if binding.name == name and (earlier or _before(binding.node, node))
        }
    if isinstance(here.node, ast.Module):
        return found | _set_by_functions(name, here.node)
    own = name in here.local and name not in here.declared and not isinstance(here.node, ast.ClassDef)
    is_method = isinstance(tree.scope_of(here.node), ast.ClassDef | ast.Module)
    if (is_method if "." in name else own) or not any(
        binding.kind is BindingKind.OUTSIDE for binding in found
    ):
        return found
    return _seen_from_inside(name, here.node) | {
        binding for binding in found if binding.kind is not BindingKind.OUTSIDE
    }


def _seen_from_inside(name: str, definition: Function | ast.ClassDef) -> frozenset[Binding]:
    """Return the bindings of the name in the enclosing scopes that a nested definition can see.

    Later bindings count too, since a function may run at any time after its definition.
    """
    holder: ast.stmt = definition
    while isinstance(outer := tree.scope_of(holder), ast.ClassDef):
        holder = outer
    later = {binding for binding in scope(outer).bindings.get(name, ()) if not _before(binding.node, holder)}
    seen = visible(name, holder) | later
    if any(binding.kind is BindingKind.ASSIGNED for binding in later):
        return frozenset(binding for binding in seen if binding.kind is not BindingKind.OUTSIDE)
    return seen


def _before(one: ast.AST, other: ast.AST) -> bool:
    """Whether the first node starts before the second in the text."""
    return tree.start(one) < tree.start(other)


def _set_by_functions(name: str, module: ast.Module) -> set[Binding]:
    """Return the bindings of the name in the module's functions that declare it global or nonlocal."""
    functions = [
        scope_at(declaration)
        for declaration in tree.index_of(module).declarations
        if name in declaration.names
    ]
    return {
        binding
        for function in functions
        if function.node is not module
        for binding in function.bindings.get(name, ())
    }


def outer_reads(function: Function | ast.Lambda) -> Iterator[ast.Name]:
    """Yield the reads of free variables in the function's body."""
    for part in function.body if isinstance(function.body, list) else [function.body]:
        for read in (node for node in ast.walk(part) if isinstance(node, ast.Name) and is_read(node)):
            if not any(tree.contains(function, binding.node) for binding in bindings_of(read)):
                yield read


def uses_of(binding: Binding) -> list[Variable]:
    """Return the reads that the binding can reach, in its own module."""
    known = tree.index_of(binding.node).known
    if binding not in known:
        known[binding] = _uses_of(binding)
    return [*known[binding]]


def _uses_of(binding: Binding) -> list[Variable]:
    index = tree.index_of(binding.node)
    _, dot, attribute = binding.name.partition(".")
    named: list[Variable] = [*(index.attributes if dot else index.names).get(attribute or binding.name, ())]
    home = tree.scope_of(binding.node)
    if binding.kind is BindingKind.PARAMETER:
        home = cast(ScopeNode, tree.parent(tree.parent(binding.node)))
    elif binding.name in scope(home).declared:
        home = index.source.tree
    first, last = getattr(home, "lineno", 0), getattr(home, "end_lineno", len(index.source.lines))
    near = [read for read in named if first <= read.lineno <= last and name_of(read) == binding.name]
    return [read for read in near if is_read(read) and binding in bindings_of(read)]


def binding_at(target: ast.AST) -> Binding:
    """Return the binding that an assignment target or a parameter makes."""
    if isinstance(target, ast.arg):
        return Binding(target.arg, target, BindingKind.PARAMETER)
    return Binding(name_of(target) or "", target, BindingKind.ASSIGNED)


def rebound_between(name: str, first: ast.AST, last: ast.AST) -> Binding | None:
    """Return the earliest binding of the name that reaches `last` but not `first`, or None."""
    seen = visible(name, last) - visible(name, first)
    fresh = [binding for binding in seen if binding.kind is not BindingKind.OUTSIDE]
    return min(fresh, key=lambda binding: tree.start(binding.node), default=None)


def is_assigned_first(name: str, node: ast.AST, start: ast.AST) -> bool:
    """Whether every path from the top of the loop or function `start` to the node assigns the name."""
    if not isinstance(start, ast.stmt):  # A comprehension's own variable.
        return True
    here = scope_at(node)
    for statement in reversed(tree.enclosing(node)):
        header = here.in_header(name, statement) if isinstance(statement, Loop | ast.With) else []
        if any(binding.kind is BindingKind.ASSIGNED for binding in header):
            return True
        if statement is start:
            break
        block = tree.block_of(statement)
        if here.assigns(name, block[: block.index(statement)]):
            return True
    return isinstance(node, ast.Name) and bool(_inline_binding(node))


def owner_of(binding: Binding) -> ast.AST:
    """Return the function, lambda, class or module that owns the binding's variable."""
    if binding.kind is BindingKind.PARAMETER:
        return tree.parent(tree.parent(binding.node))
    return binding.node if binding.kind is BindingKind.OUTSIDE else tree.scope_of(binding.node)


def bindings_after(name: str, statement: ast.stmt) -> frozenset[Binding]:
    """Return the bindings of the name that can reach the end of the statement."""
    return scope_at(statement).after(name, [statement])


def is_plain_assignment(value: ast.expr) -> bool:
    """Whether the expression is assigned to a single variable, as in `x = value` or `self.x = value`."""
    return bool((target := tree.assigned_to(value)) and name_of(target))


def definition(node: ast.expr) -> tuple[ast.expr, ast.stmt] | None:
    """Return the value and statement of the only assignment that reaches a local name, or None."""
    bindings = bindings_of(node) if isinstance(node, ast.Name) else frozenset()
    for binding in bindings if len(bindings) == 1 else ():
        statement = tree.parent(binding.node) if binding.kind is BindingKind.ASSIGNED else None
        is_local = isinstance(statement, ast.Assign) and tree.scope_of(statement) is tree.scope_of(node)
        if is_local and isinstance(statement, ast.Assign) and tree.assigned_to(statement.value):
            return statement.value, statement
    return None
