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
    """With a wrapping, the node is a container, and the value is in it."""
    follower = _Follower(origins)
    follower.value(node, wrapping)
    return follower.trail


class _Follower:
    def __init__(self, origins: Origins) -> None:
        self.origins = origins
        self.trail = Trail()
        self._seen: set[tuple[ast.AST, Wrapping]] = set()
        self._route: list[ast.expr] = []

    def value(self, node: ast.expr, wrapping: Wrapping) -> None:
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
        """Follows the value on, if `outer` does no more than copy, wrap or ignore it."""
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
        """Follows the value out of its container, if `outer` indexes, iterates or spreads that."""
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
        if isinstance(target, ast.Tuple | ast.List) and wrapping:
            for position, item in enumerate(target.elts):
                if same_key(wrapping[0], position):
                    self._store(item, wrapping[1:])
        elif scopes.name_of(target):
            self._hold(scopes.binding_at(target), wrapping)
        else:
            self.trail.escapes.append(target)

    def _hold(self, binding: Binding, wrapping: Wrapping) -> None:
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
        function = tree.scope_of(node)
        calls = self.origins.calls.callers(function) if isinstance(function, Function) else []
        if not calls:
            self.trail.escapes.append(node)
        # A cache hands one value to all callers.
        decorators = function.decorator_list if isinstance(function, Function) else []
        self.trail.escapes += [each for each in decorators if implicit_calls.is_cache(each)]
        # Each call makes a value of its own, unless the value came from outside the function.
        for call, _ in calls:
            self.value(call, wrapping)

    def _pass(self, call: ast.AST, node: ast.expr, wrapping: Wrapping) -> bool:
        assert isinstance(call, ast.Call)
        if tree.last_name(call.func) == "append" and (name := scopes.name_of(tree.receiver(call))):
            self._hold(Binding(name, tree.receiver(call), BindingKind.MUTATED), (ANY, *wrapping))
            return True
        if self.origins.external(call.func) in ("builtins.print", *["builtins.len"] * bool(wrapping)):
            return True
        parameters = [callee.parameter(call, node) for callee in self.origins.calls.callees(call)]
        for parameter in filter(None, parameters):
            self._hold(scopes.binding_at(parameter), wrapping)
        return bool(parameters) and all(parameters)

    def _spread(self, call: ast.Call, starred: ast.Starred, wrapping: Wrapping) -> bool:
        callees, position = self.origins.calls.callees(call), wrapping[0]
        if not isinstance(position, int) or not callees:
            return False
        for callee in callees:
            for parameter in callee.positional[call.args.index(starred) + position :][:1]:
                self._hold(scopes.binding_at(parameter), wrapping[1:])
        return True


def _reads_through_class(origins: Origins, binding: Binding) -> list[ast.expr]:
    """Of a variable of a class body, as `self.name`."""
    if binding.kind is not BindingKind.ASSIGNED or not isinstance(tree.scope_of(binding.node), ast.ClassDef):
        return []
    modules, stored = origins.program.mentioning(binding.name, near=binding.node), origins.bound(binding)
    named = [each for module in modules for each in module.attributes.get(binding.name, ())]
    return [each for each in named if scopes.is_read(each) and stored & origins.of(each)]


def all_reads(origins: Origins, binding: Binding) -> list[ast.expr]:
    return [*scopes.uses_of(binding), *foreign_reads(origins, binding)]


def foreign_reads(origins: Origins, binding: Binding) -> Iterator[ast.expr]:
    """Reads that `uses_of` cannot see: of an attribute in other methods, of a global in other modules."""
    if binding.kind is BindingKind.PARAMETER or not (home := tree.scope_of(binding.node)):
        return
    if binding.is_attribute:
        attribute = binding.name.partition(".")[2]
        for module in origins.program.mentioning(attribute, near=home):
            for node in module.attributes.get(attribute, ()):
                local = scopes.name_of(node) and BindingKind.OUTSIDE not in {
                    b.kind for b in scopes.bindings_of(node)
                }
                if scopes.is_read(node) and not local and _may_read(origins, node, binding):
                    yield node
    elif isinstance(home, ast.Module):
        path, stored = tree.source_of(home).path, origins.bound(binding) - {UNKNOWN}
        for module in origins.program.mentioning(binding.name, near=home):
            if path in origins.program.imports.imported_by(module.source.path):
                for each in module.spellings(binding.name):
                    if scopes.is_read(each) and stored & origins.with_mutations(each):
                        yield each


def _may_read(origins: Origins, node: ast.Attribute, binding: Binding) -> bool:
    owners = origins.of(node.value)
    if isinstance(tree.scope_of(tree.scope_of(binding.node)), ast.Module):  # The class is not known.
        return not origins.externals(node)
    instances = [each for each in owners if isinstance(each, Instance)]
    if any(binding in origins.classes.stores(each, node.attr) for each in instances):
        return True
    return UNKNOWN in owners and not instances


def are_apart(origins: Origins, one: ast.AST, other: ast.AST, depth: int = 3) -> bool:
    """Whether no run reaches both: they are in other branches or scripts, or all their callers are."""
    if tree.scope_of(one) is tree.scope_of(other):
        return tree.exclusive(one, other)
    if tree.source_of(one).path not in origins.program.imports.related(tree.source_of(other).path):
        return True
    for inner, rest in ((one, other), (other, one)) if depth else ():
        if isinstance(function := tree.scope_of(inner), Function):
            calls = [call for call, _ in origins.calls.callers(function)]
            is_known = calls and not has_hidden_calls(origins, function, calls)
            if is_known and all(are_apart(origins, each, rest, depth - 1) for each in calls):
                return True
    return False


def runs_twice_in_a_process(origins: Origins, function: Function, depth: int = 5) -> bool:
    """Like `runs_repeatedly`, but calls that are apart count as one."""
    calls = [call for call, _ in origins.calls.callers(function)]
    callers = {each for each in map(tree.scope_of, calls) if isinstance(each, Function)}
    return (
        not depth
        or has_hidden_calls(origins, function, calls)
        or any(is_looped(each, None) for each in calls)
        or not all(are_apart(origins, *pair) for pair in combinations(calls, 2))
        or any(runs_twice_in_a_process(origins, each, depth - 1) for each in callers)
    )


def runs_repeatedly(origins: Origins, function: Function, on_one_object: bool = True, depth: int = 0) -> bool:
    """Whether the function may run twice. For a method, `on_one_object` asks for twice on the same one."""
    calls = [call for call, _ in origins.calls.callers(function)]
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
    """`owner` is the object of the call, if it has to be the same one each time."""
    caller = tree.scope_of(call)
    if not isinstance(caller, Function):
        return False
    if owner and not (isinstance(owner, ast.Name) and owner.id == scopes.self_name(call)):
        return isinstance(owner, ast.Name) and is_given_twice(origins, caller, owner, depth)
    is_new_object = on_one_object and caller.name == "__init__"
    return not is_new_object and runs_repeatedly(origins, caller, on_one_object, depth)


def is_given_twice(origins: Origins, function: Function, owner: ast.expr, depth: int = 0) -> bool:
    """Whether the function may get to see one object on two of its calls."""
    seen = scopes.bindings_of(owner) if isinstance(owner, scopes.Variable) and scopes.name_of(owner) else ()
    own = [each for each in seen if scopes.home_of(each) is function]
    if len(own) == len(seen) and all(
        each.kind in (BindingKind.ASSIGNED, BindingKind.MUTATED) for each in own
    ):
        return False
    given = _given_for(origins, function, [each.node for each in own if isinstance(each.node, ast.arg)])
    if not given:
        return runs_repeatedly(origins, function, isinstance(owner, ast.Attribute), depth)
    pairs = [pair for pair in combinations(given, 2) if not tree.exclusive(*pair)]
    is_shared = any(may_be_one_object(origins, given[one], given[other]) for one, other in pairs)
    return is_shared or any(is_looped(*each) for each in given.items())


def _given_for(origins: Origins, function: Function, parameters: list[ast.arg]) -> dict[ast.Call, ast.expr]:
    calls = origins.calls.callers(function)
    return {call: each for call, callee in calls for p in parameters if (each := callee.argument(call, p))}


def has_hidden_calls(origins: Origins, function: Function, calls: list[ast.Call]) -> bool:
    """Whether something runs it whose calls cannot be counted: a library, an operator or a wrapper."""
    if function.name.startswith("__") and function.name.endswith("__"):
        return function.name != "__init__"
    references = origins.calls.references(function)
    if implicit_calls.is_property(function):
        return _is_read_repeatedly(origins, function)
    if any(implicit_calls.wrappers(origins, each) for each in function.decorator_list):
        return True
    if any(lambdas_around(origins, each) for each in calls):
        return True
    handed = [each for each in references if not tree.call_of(each) and origins.calls.names(each, function)]
    ends = [
        end for each in handed for trail in [follow(origins, each)] for end in (*trail.uses, *trail.escapes)
    ]
    return any(tree.call_of(each) not in calls and not _runs_once(origins, each) for each in ends)


def _is_read_repeatedly(origins: Origins, getter: Function) -> bool:
    modules = origins.program.mentioning(getter.name, near=getter)
    reads = [each for module in modules for each in module.attributes.get(getter.name, ())]
    reads = [each for each in reads if not origins.externals(each)]
    return len(reads) > 1 or any(map(tree.loops_around, reads))


def _runs_once(origins: Origins, function: ast.AST) -> bool:
    """Whether it is handed to a library that calls it once."""
    call = call_given(function)
    return bool(call and origins.external(call.func).endswith(("app.run", ".cond", ".while_loop")))


def lambdas_around(origins: Origins, node: ast.AST) -> list[ast.Lambda]:
    """Those that may run the node more than once."""
    return [
        each for each in tree.lineage(node) if isinstance(each, ast.Lambda) and not _runs_once(origins, each)
    ]


def on_same_object(origins: Origins, one: ast.Call, other: ast.Call) -> bool:
    """Unless each is called on an object that is made for it."""
    if any(tree.last_name(each.func) == "__init__" for each in (one, other)):
        return False
    first, second = (
        each.func.value if isinstance(each.func, ast.Attribute) else each for each in (one, other)
    )
    return may_be_one_object(origins, first, second)


def may_be_one_object(origins: Origins, one: ast.expr, other: ast.expr) -> bool:
    first, second = _maker(origins, one), _maker(origins, other)
    return first is second or not (first and second)


def _maker(origins: Origins, node: ast.expr) -> ast.AST | None:
    """The call that makes the object, if the node is that call or the one variable it is assigned to."""
    made: list[ast.AST | None] = [node]
    if isinstance(node, scopes.Variable) and scopes.name_of(node):
        bindings = scopes.bindings_of(node)
        made = [_assigned_value(each.node) for each in bindings if each.kind is BindingKind.ASSIGNED]
    return made[0] if len(made) == 1 and makes_an_object(origins, made[0]) else None


def _assigned_value(target: ast.AST) -> ast.AST | None:
    row = tree.parent(target)
    if not isinstance(row, ast.Tuple):
        return getattr(row, "value", None)
    values = getattr(tree.parent(row), "value", None)
    is_parallel = isinstance(values, ast.Tuple) and len(values.elts) == len(row.elts)
    return values.elts[row.elts.index(target)] if is_parallel else None  # type: ignore[union-attr, arg-type]


def makes_an_object(origins: Origins, node: ast.AST | None, depth: int = 0) -> bool:
    """Whether it is a call that gives a new one each time. Code that cannot be followed is taken to."""
    if not isinstance(node, ast.Call) or tree.last_name(node.func) == "super":
        return False
    functions = [each.function for each in origins.calls.callees(node)]
    ours = [each for each in functions if isinstance(each, Function) and each.name != "__init__"]
    results = [each.value for function in ours for each in tree.returns_of(function) if each.value]
    made = [found[0] if (found := scopes.definition(each)) else each for each in results]
    return depth < 3 and all(makes_an_object(origins, each, depth + 1) for each in made)


def is_looped(call: ast.Call, owner: ast.expr | None) -> bool:
    """Whether a loop repeats the call, and does not make its owner anew on each turn."""
    made = [each.node for each in scopes.bindings_of(owner)] if isinstance(owner, ast.Name) else []
    made += [owner] if isinstance(owner, ast.Call) else []
    return any(not any(tree.contains(loop, each) for each in made) for loop in tree.loops_around(call))
