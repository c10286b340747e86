"""How often code runs: whether a function may run twice, and whether two places can run together."""

import ast
from collections.abc import Collection
from itertools import combinations

from migrate.semantic import implicit_calls, scopes, tree
from migrate.semantic.arguments import call_given
from migrate.semantic.destinations import follow
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function

# At the end of a longer chain of callers, a function counts as running repeatedly.
_MOST_CALLERS = 10


def never_run_together(origins: Origins, one: ast.AST, other: ast.AST, depth: int = 3) -> bool:
    """Whether no run reaches both nodes: they, or all their callers, are in other branches or scripts."""
    if tree.scope_of(one) is tree.scope_of(other):
        return tree.exclusive(one, other)
    if tree.source_of(one).path not in origins.program.imports.related(tree.source_of(other).path):
        return True
    for inner, rest in ((one, other), (other, one)) if depth else ():
        if isinstance(function := tree.scope_of(inner), Function):
            calls = origins.calls.call_sites(function)
            is_known = calls and not has_hidden_calls(origins, function, calls)
            if is_known and all(never_run_together(origins, call, rest, depth - 1) for call in calls):
                return True
    return False


def may_share_a_run(origins: Origins, one: ast.AST, other: ast.AST) -> bool:
    """Whether one run may reach both nodes, judged by their own branches and their direct callers.

    This is more cautious than `never_run_together`, which also knows scripts and follows callers further.
    """

    def places(node: ast.AST) -> Collection[ast.AST]:
        calls = origins.calls.call_sites(tree.scope_of(node))
        return calls if calls else [node]

    are_apart = all(tree.exclusive(first, second) for first in places(one) for second in places(other))
    return not tree.exclusive(one, other) and not are_apart


def runs_twice_in_a_process(origins: Origins, function: Function, depth: int = 5) -> bool:
    """Whether one run of a script may call the function twice.

    Unlike `runs_repeatedly`, this counts calls that never run together, as from two scripts, as one.
    """
    calls = origins.calls.call_sites(function)
    callers = {scope for scope in map(tree.scope_of, calls) if isinstance(scope, Function)}
    return (
        not depth
        or has_hidden_calls(origins, function, calls)
        or any(_is_looped(call, None) for call in calls)
        or not all(never_run_together(origins, *pair) for pair in combinations(calls, 2))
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
        if _is_looped(call, owner):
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
    own = [binding for binding in seen if scopes.owner_of(binding) is function]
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
    return is_shared or any(_is_looped(*pair) for pair in given.items())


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
    return any(
        tree.call_of(end) not in calls and not _is_called_once_by_library(origins, end) for end in ends
    )


def _is_read_repeatedly(origins: Origins, getter: Function) -> bool:
    """Whether a property is read in several places, or in a loop."""
    modules = origins.program.mentioning(getter.name, near=getter)
    reads = [read for module in modules for read in module.attributes.get(getter.name, ())]
    reads = [read for read in reads if not origins.externals(read)]
    return len(reads) > 1 or any(map(tree.loops_around, reads))


def _is_called_once_by_library(origins: Origins, function: ast.AST) -> bool:
    """Whether the function or lambda is an argument of a library call that calls it once."""
    call = call_given(function)
    return bool(call and origins.external(call.func).endswith(("app.run", ".cond", ".while_loop")))


def lambdas_around(origins: Origins, node: ast.AST) -> list[ast.Lambda]:
    """Return the lambdas around the node that may run it more than once."""
    return [
        outer
        for outer in tree.lineage(node)
        if isinstance(outer, ast.Lambda) and not _is_called_once_by_library(origins, outer)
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
    return made[0] if len(made) == 1 and _makes_new_object(origins, made[0]) else None


def _assigned_value(target: ast.AST) -> ast.AST | None:
    """Return the expression that is assigned to the target, also in `a, b = x, y`."""
    row = tree.parent(target)
    if not isinstance(row, ast.Tuple):
        return getattr(row, "value", None)
    values = getattr(tree.parent(row), "value", None)
    is_parallel = isinstance(values, ast.Tuple) and len(values.elts) == len(row.elts)
    return values.elts[row.elts.index(target)] if is_parallel else None  # type: ignore[union-attr, arg-type]


def _makes_new_object(origins: Origins, node: ast.AST | None, depth: int = 0) -> bool:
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
    return depth < 3 and all(_makes_new_object(origins, result, depth + 1) for result in made)


def _is_looped(call: ast.Call, owner: ast.expr | None) -> bool:
    """Whether a loop repeats the call without making `owner` anew on each iteration."""
    made = [binding.node for binding in scopes.bindings_of(owner)] if isinstance(owner, ast.Name) else []
    made += [owner] if isinstance(owner, ast.Call) else []
    return repeats_without(call, made)


def repeats_without(node: ast.AST, makers: Collection[ast.AST]) -> bool:
    """Whether a loop repeats the node and none of the makers, so that it sees the same objects again."""
    return any(not any(tree.contains(loop, maker) for maker in makers) for loop in tree.loops_around(node))


def rereads_value(origins: Origins, binding: Binding, read: ast.expr, known_loops: set[ast.AST]) -> bool:
    """Whether the read may run twice for one value of the binding. The `known_loops` do not count."""
    key, function = tree.subscript_on(read), tree.scope_of(read)
    choosers = [
        binding
        for variable in (scopes.reads_in(key) if key else ())
        for binding in scopes.bindings_of(variable)
    ]
    for loop in (outer for outer in tree.loops_around(read) if outer not in known_loops):
        is_fresh = tree.contains(loop, binding.node) and scopes.is_assigned_first(binding.name, read, loop)
        if not is_fresh and not any(tree.contains(loop, chooser.node) for chooser in choosers):
            return True
    if any(not tree.contains(lambda_, binding.node) for lambda_ in lambdas_around(origins, read)):
        return True
    if not isinstance(function, Function) or any(
        binding.kind is BindingKind.PARAMETER for binding in choosers
    ):
        return False
    lasts = binding.is_attribute or binding.name in scopes.scope(function).declared
    is_made_here = scopes.owner_of(binding) is function
    if is_made_here and (not lasts or scopes.is_assigned_first(binding.name, read, function)):
        return False
    return runs_repeatedly(origins, function, on_one_object=binding.is_attribute)
