"""The thread that runs a feeder: how it is made, and what of it can go once a generator does its job."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance

_HOUSEKEEPING = ("start", "join", "setDaemon", "isDaemon", "setName")


@dataclass
class Cleanup:
    """The code to remove once a generator has replaced a thread."""

    gone: list[ast.stmt] = field(default_factory=list)
    emptied: list[ast.expr] = field(default_factory=list)
    nulled: list[ast.expr] = field(default_factory=list)
    # Something may wait for its end.
    is_joined: bool = False


def is_thread_call(origins: Origins, node: ast.AST) -> bool:
    """Whether the node is a call of `threading.Thread`."""
    return isinstance(node, ast.Call) and origins.external(node.func) == "threading.Thread"


def thread_calls(origins: Origins, near: ast.AST) -> list[ast.Call]:
    """Return the calls of `threading.Thread` in the files that can run in one program with the node."""
    modules = origins.program.mentioning("Thread", near=near)
    calls = (tree.call_of(mention) for module in modules for mention in module.spellings("Thread"))
    return [call for call in calls if call and is_thread_call(origins, call)]


def call_that_runs(origins: Origins, function: Function) -> ast.Call | None:
    """Return the call `Thread(target=function)`, if it is plain and nothing else names the function.

    The target may be a lambda that only calls the function.
    """
    calls = [_given_to(reference) for reference in origins.calls.references(function)]
    call = calls[0] if len(calls) == 1 else None
    is_plain = (
        call
        and not call.args
        and {keyword.arg for keyword in call.keywords} <= {"target", "args", "daemon", "name"}
    )
    if not call or not is_plain or not is_thread_call(origins, call):
        return None
    given = arguments.argument(call, 3, "args")
    is_spelled = not given or (
        isinstance(given, ast.Tuple | ast.List)
        and not any(isinstance(item, ast.Starred) for item in given.elts)
    )
    return call if is_spelled else None


def _given_to(reference: ast.expr) -> ast.Call | None:
    """Return the call that is given the function, or a lambda that only calls it."""
    call = tree.call_of(reference)
    outer = tree.parent(call) if call else None
    return arguments.call_given(outer if isinstance(outer, ast.Lambda) else reference)


def bound_call(thread: ast.Call) -> ast.Call | None:
    """Return the `fill(...)` of `Thread(target=lambda: fill(...))`, or None."""
    match arguments.argument(thread, 1, "target"):
        case ast.Lambda(ast.arguments(args=[]), ast.Call() as call):
            return call
    return None


def thread_arguments(function: Function, call: ast.Call) -> dict[ast.arg, ast.expr]:
    """Return the argument that a `Thread` call gives each parameter of its function."""
    parameters = arguments.Callee(function, bound=bool(scopes.self_name(function))).positional
    return dict(zip(parameters, getattr(arguments.argument(call, 3, "args"), "elts", ()), strict=False))


def is_run_method(origins: Origins, function: Function) -> bool:
    """Whether the function is the `run` of a `Thread` subclass, which only the thread itself calls."""
    cls = tree.scope_of(function)
    if (
        function.name != "run"
        or not isinstance(cls, ast.ClassDef)
        or len(origins.classes.possible_classes(Instance(cls, True))) > 1
    ):
        return False
    is_thread = [origins.external(base) for base in cls.bases] == ["threading.Thread"]
    return is_thread and not any(
        origins.calls.refers_to(reference, function) for reference in origins.calls.references(function)
    )


def cleanup_for_subclass(origins: Origins, method: Function) -> Cleanup | None:
    """Return the code to remove when a `Thread` subclass loses its `run`, or None if the thread is watched.

    Without its `run` the thread ends at once. Its start goes, unless something may wait for it.
    """
    cls = tree.scope_of(method)

    def uses(*names: str) -> Iterator[tuple[ast.Attribute, bool]]:
        """Yield the attributes of these names on what may be such a thread, each with whether it surely is
        one.
        """
        for module in origins.program.mentioning("|".join(names), near=cls, is_pattern=True):
            for attribute in (node for name in names for node in module.attributes.get(name, ())):
                owners = origins.of(attribute.value)
                is_thread = any(isinstance(owner, Instance) and owner.of is cls for owner in owners)
                if is_thread or UNKNOWN in owners:
                    yield attribute, is_thread and len(owners) == 1

    if any(uses("is_alive", "isAlive")):
        return None
    starts = [start for start, is_sure in uses("start") if is_sure]
    joins = [join for join, _ in uses("join") if (call := tree.call_of(join)) and not call.args]
    statements = [
        s
        for start in starts
        if isinstance(s := tree.statement_of(start), ast.Expr) and s.value is tree.call_of(start)
    ]
    is_joined = bool(joins) or _is_handed_to_a_coordinator(origins, cls)
    return Cleanup([] if is_joined else [*statements], is_joined=is_joined)


def _is_handed_to_a_coordinator(origins: Origins, cls: ast.AST) -> bool:
    """Whether an instance of the thread class is passed to other code, which may join it."""
    assert isinstance(cls, ast.ClassDef)
    made = [call for reference in origins.calls.references(cls) if (call := tree.call_of(reference))]
    trails = [destinations.follow(origins, call) for call in made]
    is_listed = any(trail.escapes or any(map(arguments.call_given, trail.uses)) for trail in trails)
    return is_listed or "register_thread" in tree.text_of(cls)


def cleanup_for_call(origins: Origins, call: ast.Call) -> Cleanup | None:
    """Return the code to remove with a `Thread(...)` call.

    Return None if the program does more than start the thread, join it and keep it in a list.
    """
    found, outer = Cleanup(), tree.parent(call)
    if isinstance(outer, ast.ListComp) and outer.elt is call and (target := tree.assigned_to(outer)):
        found.emptied.append(outer)
        found.is_joined = True
        return found if _remove_from_list(origins, target, found) else None
    if (target := tree.assigned_to(call)) and scopes.name_of(target):
        found.gone.append(tree.statement_of(call))
        uses = destinations.all_reads(origins, scopes.binding_at(target))
    else:
        uses = [call]
    return found if all(_remove_use(origins, use, found) for use in uses) else None


def _remove_use(origins: Origins, use: ast.expr, found: Cleanup) -> bool:
    """Mark one use of a thread for removal. Return whether it can be removed."""
    statement, outer, given_to = tree.statement_of(use), tree.parent(use), arguments.call_given(use)
    found.is_joined |= tree.last_name(outer) == "join" or isinstance(outer, ast.List) or given_to is not None
    if _is_housekeeping(use):
        found.gone.append(statement)
        return True
    if given_to and isinstance(statement, ast.Expr) and statement.value is given_to:
        found.gone.append(statement)
        name = tree.last_name(given_to.func)
        return name == "register_thread" or (
            name == "append" and _remove_from_list(origins, tree.receiver(given_to), found)
        )
    if (
        isinstance(statement, ast.Return)
        and statement.value in (use, outer)
        and not isinstance(outer, ast.List)
    ):
        return _remove_returned(origins, use, found)
    joined = arguments.call_given(outer)
    if (
        isinstance(outer, ast.List)
        and outer.elts == [use]
        and joined
        and tree.last_name(joined.func) == "join"
    ):
        found.emptied.append(outer)
        return True
    return False


def _remove_returned(origins: Origins, thread: ast.expr, found: Cleanup) -> bool:
    """Mark what the callers do with a returned thread for removal. Return whether all of it can go."""
    found.nulled.append(thread)
    trail = destinations.follow(origins, thread)
    listed = [item for escape in trail.escapes for item in getattr(escape, "elts", [escape])]
    return all(
        not isinstance(tree.statement_of(use), ast.Return)
        and len(origins.of(use)) == 1
        and _remove_use(origins, use, found)
        for use in (*trail.uses, *listed)
    )


def _is_housekeeping(use: ast.expr) -> bool:
    """Whether the use is a statement that only starts, joins or configures the thread."""
    statement, (method, call) = tree.statement_of(use), tree.method_call_on(use) or ("", None)
    if isinstance(statement, ast.Assign):
        return statement.targets == [tree.parent(use)] and tree.last_name(tree.parent(use)) in (
            "daemon",
            "name",
        )
    return isinstance(statement, ast.Expr) and statement.value is call and method in _HOUSEKEEPING


def _remove_from_list(origins: Origins, holder: ast.expr, found: Cleanup) -> bool:
    """Mark the loops that only start or join a list's threads. Return whether the list can lose them.

    The list stays, so nothing may count or pick its items.
    """
    if not (name := scopes.name_of(holder)):
        return False
    binding = scopes.binding_at(holder)
    kind = binding.kind if isinstance(getattr(holder, "ctx", None), ast.Store) else scopes.BindingKind.MUTATED
    for read in destinations.all_reads(origins, scopes.Binding(name, holder, kind)):
        outer = tree.parent(read)
        if (
            isinstance(outer, ast.Subscript | ast.comprehension)
            or tree.last_name(getattr(outer, "func", read)) == "len"
        ):
            return False
        has_only_threads = isinstance(outer, ast.For) and all(
            isinstance(value, ast.ListComp) for value in origins.with_mutations(read)
        )
        if has_only_threads and isinstance(outer, ast.For) and _is_housekeeping_loop(outer):
            found.gone.append(outer)
    return True


def _is_housekeeping_loop(loop: ast.For) -> bool:
    """Whether the loop does nothing but start, join or configure its threads."""
    uses = scopes.uses_of(scopes.binding_at(loop.target))
    return not loop.orelse and {tree.statement_of(use) for use in uses if _is_housekeeping(use)} == set(
        loop.body
    )
