"""Follows a value forwards, to everything that is done with it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

from migrate.semantic import implicit_calls, scopes, tree
from migrate.semantic.arguments import call_given
from migrate.semantic.origins import ANY, Origins, key_of, same_key
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance

Wrapping = tuple[object, ...]  # The keys that lead from a container down to the value.

# Beyond these, a value counts as out of sight, and a function as running repeatedly.
_MOST_WRAPPINGS, _MOST_CALLERS = 3, 10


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


def follow(origins: Origins, node: ast.expr, wrapping: Wrapping = ()) -> Trail:
    """Follow the node's value through assignments, containers, arguments and returns to all its uses.

    With a wrapping, the node is a container, and the value that is followed lies in it under those keys.
    """
    follower = _Follower(origins)
    follower.value(node, wrapping)
    return follower.trail


class _Follower:
    """Fills in one Trail."""

    def __init__(self, origins: Origins) -> None:
        self.origins = origins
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
        else:
            self.trail.escapes.append(target)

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
        parameters = [callee.parameter(call, node) for callee in self.origins.calls.callees(call)]
        for parameter in filter(None, parameters):
            self._hold(scopes.binding_at(parameter), wrapping)
        return bool(parameters) and all(parameters)

    def _spread(self, call: ast.Call, starred: ast.Starred, wrapping: Wrapping) -> bool:
        """Follow an item of `*args` into the parameter at its position. Return whether that is known."""
        callees, position = self.origins.calls.callees(call), wrapping[0]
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


def are_apart(origins: Origins, one: ast.AST, other: ast.AST, depth: int = 3) -> bool:
    """Whether no run reaches both nodes: they, or all their callers, are in other branches or scripts."""
    if tree.scope_of(one) is tree.scope_of(other):
        return tree.exclusive(one, other)
    if tree.source_of(one).path not in origins.program.imports.related(tree.source_of(other).path):
        return True
    for inner, rest in ((one, other), (other, one)) if depth else ():
        if isinstance(function := tree.scope_of(inner), Function):
            calls = origins.calls.call_sites(function)
            is_known = calls and not has_hidden_calls(origins, function, calls)
            if is_known and all(are_apart(origins, call, rest, depth - 1) for call in calls):
                return True
    return False


def runs_twice_in_a_process(origins: Origins, function: Function, depth: int = 5) -> bool:
    """Whether one run of a script may call the function twice.

    Unlike `runs_repeatedly`, this counts calls that never run together, as from two scripts, as one.
    """
    calls = origins.calls.call_sites(function)
    callers = {scope for scope in map(tree.scope_of, calls) if isinstance(scope, Function)}
    return (
        not depth
        or has_hidden_calls(origins, function, calls)
        or any(is_looped(call, None) for call in calls)
        or not all(are_apart(origins, *pair) for pair in combinations(calls, 2))
        or any(runs_twice_in_a_process(origins, caller, depth - 1) for caller in callers)
    )


def runs_repeatedly(origins: Origins, function: Function, on_one_object: bool = True, depth: int = 0) -> bool:
    """Whether the function may run twice. For a method, `on_one_object` asks for twice on the same one."""
    calls = origins.calls.call_sites(function)
    is_method = on_one_object and bool(scopes.self_name(function))
    if has_hidden_calls(origins, function, calls):
        return True
    for one, other in combinations(calls, 2):
        if (not is_method or on_same_object(origins, one, other)) and not tree.exclusive(one, other):
            return True
    for call in calls:
        owner = call.func.value if is_method and isinstance(call.func, ast.Attribute) else None
        if is_looped(call, owner):
            return True
        if depth >= _MOST_CALLERS or _caller_repeats(origins, call, owner, on_one_object, depth + 1):
            return True
    return False


def _caller_repeats(
    origins: Origins, call: ast.Call, owner: ast.expr | None, on_one_object: bool, depth: int
) -> bool:
    """Whether the function around the call may run the call twice.

    `owner` is the call's receiver, if only calls on one and the same object count.
    """
    caller = tree.scope_of(call)
    if not isinstance(caller, Function):
        return False
    if owner and not (isinstance(owner, ast.Name) and owner.id == scopes.self_name(call)):
        return isinstance(owner, ast.Name) and is_given_twice(origins, caller, owner, depth)
    is_new_object = on_one_object and caller.name == "__init__"
    return not is_new_object and runs_repeatedly(origins, caller, on_one_object, depth)


def is_given_twice(origins: Origins, function: Function, owner: ast.expr, depth: int = 0) -> bool:
    """Whether `owner`, an expression in the function, may be the same object on two of its calls."""
    seen = scopes.bindings_of(owner) if isinstance(owner, scopes.Variable) and scopes.name_of(owner) else ()
    own = [binding for binding in seen if scopes.home_of(binding) is function]
    if len(own) == len(seen) and all(
        binding.kind in (BindingKind.ASSIGNED, BindingKind.MUTATED) for binding in own
    ):
        return False
    given = _given_for(
        origins, function, [binding.node for binding in own if isinstance(binding.node, ast.arg)]
    )
    if not given:
        return runs_repeatedly(origins, function, isinstance(owner, ast.Attribute), depth)
    pairs = [pair for pair in combinations(given, 2) if not tree.exclusive(*pair)]
    is_shared = any(may_be_one_object(origins, given[one], given[other]) for one, other in pairs)
    return is_shared or any(is_looped(*pair) for pair in given.items())


def _given_for(origins: Origins, function: Function, parameters: list[ast.arg]) -> dict[ast.Call, ast.expr]:
    """Return, for each call of the function, the argument that it passes for one of the parameters."""
    calls = origins.calls.callers(function)
    return {
        call: given
        for call, callee in calls
        for parameter in parameters
        if (given := callee.argument(call, parameter))
    }


def has_hidden_calls(origins: Origins, function: Function, calls: list[ast.Call]) -> bool:
    """Whether a library, an operator or a wrapper may call the function, an unknown number of times.

    `calls` are the function's known call sites.
    """
    if function.name.startswith("__") and function.name.endswith("__"):
        return function.name != "__init__"
    references = origins.calls.references(function)
    if implicit_calls.is_property(function):
        return _is_read_repeatedly(origins, function)
    if any(implicit_calls.wrappers(origins, decorator) for decorator in function.decorator_list):
        return True
    if any(lambdas_around(origins, call) for call in calls):
        return True
    handed = [
        reference
        for reference in references
        if not tree.call_of(reference) and origins.calls.refers_to(reference, function)
    ]
    ends = [
        end
        for reference in handed
        for trail in [follow(origins, reference)]
        for end in (*trail.uses, *trail.escapes)
    ]
    return any(tree.call_of(end) not in calls and not _runs_once(origins, end) for end in ends)


def _is_read_repeatedly(origins: Origins, getter: Function) -> bool:
    """Whether a property is read in several places, or in a loop."""
    modules = origins.program.mentioning(getter.name, near=getter)
    reads = [read for module in modules for read in module.attributes.get(getter.name, ())]
    reads = [read for read in reads if not origins.externals(read)]
    return len(reads) > 1 or any(map(tree.loops_around, reads))


def _runs_once(origins: Origins, function: ast.AST) -> bool:
    """Whether the function or lambda is an argument of a library call that calls it once."""
    call = call_given(function)
    return bool(call and origins.external(call.func).endswith(("app.run", ".cond", ".while_loop")))


def lambdas_around(origins: Origins, node: ast.AST) -> list[ast.Lambda]:
    """Return the lambdas around the node that may run it more than once."""
    return [
        outer
        for outer in tree.lineage(node)
        if isinstance(outer, ast.Lambda) and not _runs_once(origins, outer)
    ]


def on_same_object(origins: Origins, one: ast.Call, other: ast.Call) -> bool:
    """Whether two method calls may have the same object as their receiver."""
    if any(tree.last_name(call.func) == "__init__" for call in (one, other)):
        return False
    first, second = (
        call.func.value if isinstance(call.func, ast.Attribute) else call for call in (one, other)
    )
    return may_be_one_object(origins, first, second)


def may_be_one_object(origins: Origins, one: ast.expr, other: ast.expr) -> bool:
    """Whether two expressions may be the same object: true unless two different calls make them."""
    first, second = _maker(origins, one), _maker(origins, other)
    return first is second or not (first and second)


def _maker(origins: Origins, node: ast.expr) -> ast.AST | None:
    """Return the call that makes the object, if the node is that call or a variable assigned only from it."""
    made: list[ast.AST | None] = [node]
    if isinstance(node, scopes.Variable) and scopes.name_of(node):
        bindings = scopes.bindings_of(node)
        made = [_assigned_value(binding.node) for binding in bindings if binding.kind is BindingKind.ASSIGNED]
    return made[0] if len(made) == 1 and makes_an_object(origins, made[0]) else None


def _assigned_value(target: ast.AST) -> ast.AST | None:
    """Return the expression that is assigned to the target, also in `a, b = x, y`."""
    row = tree.parent(target)
    if not isinstance(row, ast.Tuple):
        return getattr(row, "value", None)
    values = getattr(tree.parent(row), "value", None)
    is_parallel = isinstance(values, ast.Tuple) and len(values.elts) == len(row.elts)
    return values.elts[row.elts.index(target)] if is_parallel else None  # type: ignore[union-attr, arg-type]


def makes_an_object(origins: Origins, node: ast.AST | None, depth: int = 0) -> bool:
    """Whether the node is a call that returns a new object each time.

    Code that cannot be followed is assumed to do so.
    """
    if not isinstance(node, ast.Call) or tree.last_name(node.func) == "super":
        return False
    functions = [callee.function for callee in origins.calls.callees(node)]
    factories = [
        function for function in functions if isinstance(function, Function) and function.name != "__init__"
    ]
    results = [result for function in factories for result in tree.results_of(function)]
    made = [found[0] if (found := scopes.definition(result)) else result for result in results]
    return depth < 3 and all(makes_an_object(origins, result, depth + 1) for result in made)


def is_looped(call: ast.Call, owner: ast.expr | None) -> bool:
    """Whether a loop repeats the call without making `owner` anew on each iteration."""
    made = [binding.node for binding in scopes.bindings_of(owner)] if isinstance(owner, ast.Name) else []
    made += [owner] if isinstance(owner, ast.Call) else []
    return any(not any(tree.contains(loop, maker) for maker in made) for loop in tree.loops_around(call))
