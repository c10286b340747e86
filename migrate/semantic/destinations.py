"""Follows a value forwards, to everything that is done with it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from migrate.semantic import implicit_calls, scopes, tree
from migrate.semantic.arguments import Callee
from migrate.semantic.origins import ANY, Origins, key_of, same_key
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance

Wrapping = tuple[object, ...]  # The keys that lead from a container down to the value.

# In more nested containers than these, a value counts as out of sight.
_MOST_WRAPPINGS = 3


@dataclass
class Trail:
    """Everywhere that one value goes."""

    # Where the value itself is used in a way that is no mere copy.
    uses: list[ast.expr] = field(default_factory=list)
    # Where it goes out of sight.
    escapes: list[ast.expr] = field(default_factory=list)
    # Each binding or attribute that holds it, with the reads of that.
    holders: dict[Binding, list[ast.expr]] = field(default_factory=dict)
    # The uses that each of those reads leads to.
    leads_to: dict[ast.expr, list[ast.expr]] = field(default_factory=dict)
    in_container: set[Binding] = field(default_factory=set)
    # Every expression that has the value, or a container of it.
    passed: set[ast.expr] = field(default_factory=set)


def follow(origins: Origins, node: ast.expr, wrapping: Wrapping = ()) -> Trail:
    """Follow the node's value through assignments, containers, arguments and returns to all its uses.

    With a wrapping, the node is a container, and the value that is followed lies in it under those keys.
    """
    follower = _Follower(origins, node)
    follower.value(node, wrapping)
    return follower.trail


class _Follower:
    """Fills in one Trail."""

    def __init__(self, origins: Origins, start: ast.expr) -> None:
        self.origins, self._start = origins, start
        self.trail = Trail()
        self._seen: set[tuple[ast.AST, Wrapping]] = set()
        self._route: list[ast.expr] = []

    def value(self, node: ast.expr, wrapping: Wrapping) -> None:
        """Follow the node's value onwards, or record the node as a use or an escape."""
        if len(wrapping) > _MOST_WRAPPINGS:
            self.trail.escapes.append(node)
            return
        if (node, wrapping) in self._seen:
            # Each use is listed once. Where ways part and meet again, the lists would double each time.
            for read in self._route if self.trail.leads_to.get(node) else ():
                self.trail.leads_to[read] = [
                    *dict.fromkeys(self.trail.leads_to[read] + self.trail.leads_to[node])
                ]
            return
        self._seen.add((node, wrapping))
        self.trail.passed.add(node)
        if not self._copied(node, tree.parent(node), wrapping):
            (self.trail.escapes if wrapping else self.trail.uses).append(node)
            for read in self._route:
                self.trail.leads_to[read].append(node)

    def _copied(self, node: ast.expr, outer: ast.AST, wrapping: Wrapping) -> bool:
        """Follow the value onwards if `outer` only copies, wraps or ignores it. Return whether it does."""
        match outer:
            case ast.Assign(value=value) if value is node:
                for target in outer.targets:
                    self._store(target, wrapping)
            case ast.Return():
                self._return(node, wrapping)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                self.value(outer, (items.index(node), *wrapping))
            case ast.Dict() if node in outer.values and (key := outer.keys[outer.values.index(node)]):
                self.value(outer, (key_of(key), *wrapping))
            case ast.ListComp(elt=item) if item is node:
                self.value(outer, (ANY, *wrapping))
            case ast.IfExp() | ast.BoolOp() if node is not getattr(outer, "test", None):
                self.value(outer, wrapping)
            case ast.keyword(arg=str()):
                return self._pass(tree.parent(outer), node, wrapping)
            case ast.Call() if node in outer.args:
                return self._pass(outer, node, wrapping)
            case ast.Compare():
                return tree.is_constant(outer.comparators[0], None)
            case ast.Expr():
                pass
            case _:
                return bool(wrapping) and self._unwrapped(node, outer, wrapping)
        return True

    def _unwrapped(self, container: ast.expr, outer: ast.AST, wrapping: Wrapping) -> bool:
        """Follow the value out of a container that `outer` indexes, iterates or unpacks.

        Return whether `outer` is understood.
        """
        match outer:
            case ast.Subscript(value=value) if value is container:
                if same_key(wrapping[0], key_of(outer.slice)) and isinstance(outer.ctx, ast.Load):
                    is_slice = isinstance(outer.slice, ast.Slice)
                    self.value(outer, (ANY, *wrapping[1:]) if is_slice else wrapping[1:])
            case ast.For(iter=source) | ast.comprehension(iter=source) if source is container:
                self._store(outer.target, wrapping[1:])
            case ast.Starred() if isinstance(call := tree.parent(outer), ast.Call):
                return self._spread(call, outer, wrapping)
            case _:
                return isinstance(outer, ast.Attribute) and outer.attr == "append"
        return True

    def _store(self, target: ast.expr, wrapping: Wrapping) -> None:
        """Follow the value into an assignment target."""
        if isinstance(target, ast.Tuple | ast.List) and wrapping:
            for position, item in enumerate(target.elts):
                if same_key(wrapping[0], position):
                    self._store(item, wrapping[1:])
        elif scopes.name_of(target):
            self._hold(scopes.binding_at(target), wrapping)
        elif isinstance(target, ast.Subscript) and self._is_own_table(target.value):
            table = Binding(scopes.name_of(target.value) or "", target.value, BindingKind.MUTATED)
            self._hold(table, (key_of(target.slice), *wrapping))
        else:
            self.trail.escapes.append(target)

    def _is_own_table(self, holder: ast.expr) -> bool:
        """Whether the holder is an attribute of `self` that always starts as an empty dictionary."""
        values = (
            self.origins.of(holder) if isinstance(holder, ast.Attribute) and scopes.name_of(holder) else ()
        )
        return bool(values) and all(isinstance(value, ast.Dict) and not value.keys for value in values)

    def _hold(self, binding: Binding, wrapping: Wrapping) -> None:
        """Record that a variable holds the value, and follow each read of that variable."""
        reads = [*all_reads(self.origins, binding), *_reads_through_class(self.origins, binding)]
        self.trail.holders[binding] = reads
        if wrapping:
            self.trail.in_container.add(binding)
        for read in reads:
            self.trail.leads_to.setdefault(read, [])
            self._route.append(read)
            self.value(read, wrapping)
            self._route.pop()

    def _return(self, node: ast.expr, wrapping: Wrapping) -> None:
        """Follow a returned value to each call of its function."""
        function = tree.scope_of(node)
        calls = self.origins.calls.callers(function) if isinstance(function, Function) else []
        if not calls:
            self.trail.escapes.append(node)
        # A cache hands one value to all callers.
        decorators = function.decorator_list if isinstance(function, Function) else []
        self.trail.escapes += [decorator for decorator in decorators if implicit_calls.is_cache(decorator)]
        # Each call makes a value of its own, unless the value came from outside the function.
        for call, _ in calls:
            self.value(call, wrapping)

    def _pass(self, call: ast.AST, node: ast.expr, wrapping: Wrapping) -> bool:
        """Follow an argument into the callees' parameters. Return whether all could be followed."""
        assert isinstance(call, ast.Call)
        if tree.last_name(call.func) == "append" and (name := scopes.name_of(tree.receiver(call))):
            self._hold(Binding(name, tree.receiver(call), BindingKind.MUTATED), (ANY, *wrapping))
            return True
        called = self.origins.external(call.func)
        if called == "builtins.print" or (wrapping and called == "builtins.len"):
            return True
        parameters = [callee.parameter(call, node) for callee in self._callees(call)]
        for parameter in filter(None, parameters):
            self._hold(scopes.binding_at(parameter), wrapping)
        return bool(parameters) and all(parameters)

    def _callees(self, call: ast.Call) -> list[Callee]:
        """Return the functions that the call may run in a script that has the value."""
        found, program = self.origins.calls.callees(call), self.origins.program
        return [callee for callee in found if program.run_together(self._start, callee.function)]

    def _spread(self, call: ast.Call, starred: ast.Starred, wrapping: Wrapping) -> bool:
        """Follow an item of `*args` into the parameter at its position. Return whether that is known."""
        callees, position = self._callees(call), wrapping[0]
        if not isinstance(position, int) or not callees:
            return False
        for callee in callees:
            for parameter in callee.positional[call.args.index(starred) + position :][:1]:
                self._hold(scopes.binding_at(parameter), wrapping[1:])
        return True


def _reads_through_class(origins: Origins, binding: Binding) -> list[ast.expr]:
    """Return the reads of a class variable through an object, as in `self.name`."""
    if binding.kind is not BindingKind.ASSIGNED or not isinstance(tree.scope_of(binding.node), ast.ClassDef):
        return []
    modules, stored = origins.program.mentioning(binding.name, near=binding.node), origins.bound(binding)
    named = [read for module in modules for read in module.attributes.get(binding.name, ())]
    return [read for read in named if scopes.is_read(read) and stored & origins.of(read)]


def all_reads(origins: Origins, binding: Binding) -> list[ast.expr]:
    """Return every read that can see the binding, in other methods and modules too."""
    return [*scopes.uses_of(binding), *foreign_reads(origins, binding)]


def foreign_reads(origins: Origins, binding: Binding) -> Iterator[ast.expr]:
    """Yield the reads of an attribute in other methods, or of a global in other modules.

    These are the reads that `scopes.uses_of` cannot see.
    """
    if binding.kind is BindingKind.PARAMETER or not (home := tree.scope_of(binding.node)):
        return
    if binding.is_attribute:
        attribute = binding.name.partition(".")[2]
        for module in origins.program.mentioning(attribute, near=home):
            for node in module.attributes.get(attribute, ()):
                local = scopes.name_of(node) and BindingKind.OUTSIDE not in {
                    binding.kind for binding in scopes.bindings_of(node)
                }
                if scopes.is_read(node) and not local and _may_read(origins, node, binding):
                    yield node
    elif isinstance(home, ast.Module):
        path, stored = tree.source_of(home).path, origins.bound(binding) - {UNKNOWN}
        for module in origins.program.mentioning(binding.name, near=home):
            if path in origins.program.imports.imported_by(module.source.path):
                for spelling in module.spellings(binding.name):
                    if scopes.is_read(spelling) and stored & origins.with_mutations(spelling):
                        yield spelling


def _may_read(origins: Origins, node: ast.Attribute, binding: Binding) -> bool:
    """Whether the attribute node may read what the binding stores on `self`."""
    owners = origins.of(node.value)
    if isinstance(tree.scope_of(tree.scope_of(binding.node)), ast.Module):  # The class is not known.
        return not origins.externals(node)
    instances = [owner for owner in owners if isinstance(owner, Instance)]
    if any(binding in origins.classes.stores(instance, node.attr) for instance in instances):
        return True
    return UNKNOWN in owners and not instances
