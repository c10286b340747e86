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
class Remains:
    """What is left of a thread without a job."""

    gone: list[ast.stmt] = field(default_factory=list)
    emptied: list[ast.expr] = field(default_factory=list)
    # Something may wait for its end.
    is_joined: bool = False


def is_thread_call(origins: Origins, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and origins.external(node.func) == "threading.Thread"


def call_that_runs(origins: Origins, function: Function) -> ast.Call | None:
    """The `Thread(target=function)`, if nothing else names the function."""
    calls = [arguments.call_given(each) for each in origins.calls.references(function)]
    call = calls[0] if len(calls) == 1 else None
    is_plain = (
        call and not call.args and {k.arg for k in call.keywords} <= {"target", "args", "daemon", "name"}
    )
    if not call or not is_plain or not is_thread_call(origins, call):
        return None
    given = arguments.argument(call, 3, "args")
    is_spelled = not given or (
        isinstance(given, ast.Tuple | ast.List) and not any(isinstance(e, ast.Starred) for e in given.elts)
    )
    return call if is_spelled else None


def passed(function: Function, call: ast.Call) -> dict[ast.arg, ast.expr]:
    """What the thread gives each parameter."""
    parameters = arguments.Callee(function, bound=bool(scopes.self_name(function))).positional
    return dict(zip(parameters, getattr(arguments.argument(call, 3, "args"), "elts", ()), strict=False))


def is_run_method(origins: Origins, function: Function) -> bool:
    cls = tree.scope_of(function)
    if (
        function.name != "run"
        or not isinstance(cls, ast.ClassDef)
        or len(origins.classes.possible_classes(Instance(cls, True))) > 1
    ):
        return False
    is_thread = [origins.external(each) for each in cls.bases] == ["threading.Thread"]
    return is_thread and not any(
        origins.calls.names(each, function) for each in origins.calls.references(function)
    )


def of_subclass(origins: Origins, method: Function) -> Remains | None:
    """Without its `run` the thread ends at once. Its start goes, unless something may wait for it."""
    cls = tree.scope_of(method)

    def uses(*names: str) -> Iterator[tuple[ast.Attribute, bool]]:
        """Each with whether its object is surely such a thread."""
        for module in origins.program.mentioning("|".join(names), near=cls, is_pattern=True):
            for each in (node for name in names for node in module.attributes.get(name, ())):
                owners = origins.of(each.value)
                if (
                    is_ours := any(isinstance(o, Instance) and o.of is cls for o in owners)
                ) or UNKNOWN in owners:
                    yield each, is_ours and len(owners) == 1

    if any(uses("is_alive", "isAlive")):
        return None
    starts = [each for each, is_sure in uses("start") if is_sure]
    joins = [each for each, _ in uses("join") if (call := tree.call_of(each)) and not call.args]
    statements = [
        s
        for each in starts
        if isinstance(s := tree.statement_of(each), ast.Expr) and s.value is tree.call_of(each)
    ]
    is_joined = bool(joins) or _is_handed_to_a_coordinator(origins, cls)
    return Remains([] if is_joined else [*statements], is_joined=is_joined)


def _is_handed_to_a_coordinator(origins: Origins, cls: ast.AST) -> bool:
    assert isinstance(cls, ast.ClassDef)
    made = [call for each in origins.calls.references(cls) if (call := tree.call_of(each))]
    trails = [destinations.follow(origins, each) for each in made]
    is_listed = any(each.escapes or any(map(arguments.call_given, each.uses)) for each in trails)
    return is_listed or "register_thread" in tree.text_of(cls)


def of_call(origins: Origins, call: ast.Call) -> Remains | None:
    """None if the thread is used for more than starting it, joining it and keeping it in a list."""
    found, outer = Remains(), tree.parent(call)
    if isinstance(outer, ast.ListComp) and outer.elt is call and (target := tree.assigned_to(outer)):
        found.emptied.append(outer)
        found.is_joined = True
        return found if _lets_go_of_list(origins, target, found) else None
    if (target := tree.assigned_to(call)) and scopes.name_of(target):
        found.gone.append(tree.statement_of(call))
        uses = destinations.all_reads(origins, scopes.binding_at(target))
    else:
        uses = [call]
    return found if all(_lets_go(origins, each, found) for each in uses) else None


def _lets_go(origins: Origins, use: ast.expr, found: Remains) -> bool:
    statement, outer, given_to = tree.statement_of(use), tree.parent(use), arguments.call_given(use)
    found.is_joined |= tree.last_name(outer) == "join" or isinstance(outer, ast.List) or given_to is not None
    if _is_housekeeping(use):
        found.gone.append(statement)
        return True
    if given_to and isinstance(statement, ast.Expr) and statement.value is given_to:
        found.gone.append(statement)
        name = tree.last_name(given_to.func)
        return name == "register_thread" or (
            name == "append" and _lets_go_of_list(origins, tree.receiver(given_to), found)
        )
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


def _is_housekeeping(use: ast.expr) -> bool:
    statement, (method, call) = tree.statement_of(use), tree.method_call_on(use) or ("", None)
    if isinstance(statement, ast.Assign):
        return statement.targets == [tree.parent(use)] and tree.last_name(tree.parent(use)) in (
            "daemon",
            "name",
        )
    return isinstance(statement, ast.Expr) and statement.value is call and method in _HOUSEKEEPING


def _lets_go_of_list(origins: Origins, holder: ast.expr, found: Remains) -> bool:
    """The list stays, without the thread. Nothing may count or pick its items."""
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
        is_ours = isinstance(outer, ast.For) and all(
            isinstance(each, ast.ListComp) for each in origins.with_mutations(read)
        )
        if is_ours and isinstance(outer, ast.For) and _only_keeps_house(outer):
            found.gone.append(outer)
    return True


def _only_keeps_house(loop: ast.For) -> bool:
    uses = scopes.uses_of(scopes.binding_at(loop.target))
    return not loop.orelse and {tree.statement_of(each) for each in uses if _is_housekeeping(each)} == set(
        loop.body
    )
