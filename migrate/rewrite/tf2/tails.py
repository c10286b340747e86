"""What a function does to a batch before it hands that on, and whether a last `map` can do the same."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from migrate.analysis.tf import effects, graph_names, sessions
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.effects import Effect
from migrate.rewrite.tf2.sites import Site, Stays
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding

_SCOPES = ("name_scope", "variable_scope", "device")
_MAY_MOVE = {Effect.RANDOM, Effect.SEEDED, Effect.PRINT}
_OF_A_MODEL = re.compile(r"tf\.(nn\.|losses\.|metrics\.|(math\.)?(reduce_|argm|matmul)).*")


@dataclass(frozen=True)
class Tail:
    # One, or one for each branch.
    sites: tuple[Site, ...]
    # The `return` that it leads to. None where the batches stay on `self`.
    end: ast.Return | None
    statements: tuple[ast.stmt, ...]
    summaries: tuple[ast.stmt, ...]
    # The variables that hold the batch, or what is made of it.
    names: frozenset[str]

    @property
    def code(self) -> list[ast.stmt]:
        """All that goes into the map, or goes away."""
        return [*(each.statement for each in self.sites), *self.statements, *self.summaries]

    def has_batch(self, node: ast.AST) -> bool:
        return any(tree.contains(node, each.value) for each in self.sites) or bool(
            _spelled(node) & self.names
        )


def find(origins: Origins, function: tree.Function, sites: Sequence[Site], end: ast.Return | None) -> Tail:
    feeding = [
        e for e in sites if not end or (_is_before(e.statement, end) and not tree.exclusive(e.value, end))
    ]
    if not feeding:
        raise Stays("it also returns something else")
    if any(not tree.exclusive(a.value, b.value) for a in feeding for b in feeding if a is not b):
        raise Stays("it has the batches of several pipelines")
    own = [each.statement for each in feeding]
    setup = [statement for each in feeding for statement in each.setup]
    names = {name for each in own for name in _stored(each)}
    guards = [each.guard for each in feeding if each.guard]
    units = [
        each
        for each in _units(function.body, [each.guard or each.statement for each in feeding], end)
        if each not in (*own, *setup, *guards)
    ]
    moved = []
    for unit in units:
        if _is_before(own[0], unit) and _spelled(unit) & names:
            moved.append(unit)
            names |= _stored(unit)
    moved = [each for each in units if each in moved or (_makes_empty(each) and _stored(each) & names)]
    summaries = [each for each in moved if _is_summary(origins, each)]
    statements = [each for each in moved if each not in summaries]
    tail = Tail(tuple(feeding), end, tuple(statements), tuple(summaries), frozenset(names))
    _check_places(tail)
    _check_names(tail)
    return tail


def rest_of(site: Site, ends: Sequence[ast.Return]) -> list[Tail]:
    """Where one batch has several ways out, all that follows it moves, with each `return`."""
    block = tree.block_of(site.statement)
    rest = block[block.index(site.statement) + 1 :]
    is_whole = tree.jumps(rest) and all(tree.within(each, rest) for each in ends)
    if not is_whole or not all(map(_is_scope, tree.enclosing(site.statement)[:-1])):
        raise Stays("it also returns something else")
    names = frozenset(name for each in (site.statement, *rest) for name in _stored(each))
    found = [Tail((site,), each, tuple(rest), (), names) for each in ends]
    _check_statements(rest, may_return=True)
    _check_names(found[0])
    return found


def _makes_empty(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name()], value=ast.List(elts=[]) | ast.Dict(keys=[])):
            return True
    return False


def _is_before(one: ast.AST, other: ast.AST) -> bool:
    return tree.start(one) <= tree.start(other)


def _units(block: list[ast.stmt], own: list[ast.stmt], end: ast.Return | None) -> Iterator[ast.stmt]:
    """The statements on the way to the end. Scopes are opened, and so are blocks with a site or the end."""
    for each in block:
        if end and (_is_before(end, each) or tree.exclusive(each, end)):
            continue
        holds = any(tree.contains(each, inner) for inner in (*own, end) if inner and inner is not each)
        if _is_scope(each) or (holds and isinstance(each, ast.If)):
            yield from _units([*getattr(each, "body", ()), *getattr(each, "orelse", ())], own, end)
        elif holds:
            raise Stays("the batch is taken or returned inside a block that has to stay around it")
        else:
            yield each


def _is_scope(statement: ast.stmt) -> bool:
    opened = [each.context_expr for each in statement.items] if isinstance(statement, ast.With) else []
    return bool(opened) and all(isinstance(e, ast.Call) and tree.last_name(e.func) in _SCOPES for e in opened)


def _variables(node: ast.AST) -> Iterator[scopes.Variable]:
    return (each for each in ast.walk(node) if isinstance(each, scopes.Variable) and scopes.name_of(each))


def _spelled(node: ast.AST) -> set[str]:
    return {scopes.name_of(each) or "" for each in _variables(node)}


def _made_in(statement: ast.stmt) -> list[Binding]:
    inner = [each for each in tree.walk_scope(statement) if isinstance(each, ast.stmt)]
    return [binding for each in inner for binding in scopes.scope_at(statement).made_in(each)]


def _stored(statement: ast.stmt) -> set[str]:
    return {each.name for each in _made_in(statement)}


def _is_summary(origins: Origins, statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call() as call):
            return effects.effects_of_call(origins, call) == {Effect.SUMMARY}
        case ast.If(body=body, orelse=[]):
            return all(_is_summary(origins, each) for each in body)
    return False


def _check_places(tail: Tail) -> None:
    """The map runs whenever the end is reached, so its statements must have done so too."""
    around_end = tree.enclosing(tail.end) if tail.end else []
    for each in tail.statements:
        if any(isinstance(e, ast.If) and e not in around_end for e in tree.enclosing(each)[:-1]):
            raise Stays("its branches go on with the batch in different ways")
    _check_statements(tail.statements, may_return=False)


def _check_statements(statements: Iterable[ast.stmt], may_return: bool) -> None:
    fixed = ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal | ast.ClassDef | tree.Function
    for each in statements:
        if any(
            isinstance(node, fixed) or (isinstance(node, ast.Return) and not may_return)
            for node in ast.walk(each)
        ):
            raise Stays(f"{tree.brief(each)} cannot move into a map")


def _check_names(tail: Tail) -> None:
    """The moved code has its variables to itself."""
    inside = [*tail.code, *filter(None, [tail.end])]
    declared = scopes.scope_at(tail.code[0]).declared
    for binding in (each for statement in tail.code for each in _made_in(statement)):
        if binding.name in declared or (binding.is_attribute and tail.end):
            raise Stays(f"it also keeps the batch in `{binding.name}`")
        if any(not tree.within(each, inside) for each in scopes.uses_of(binding)):
            raise Stays(f"other code uses `{binding.name}` too")
    for read in (each for statement in inside for each in scopes.reads_in(statement)):
        name = scopes.name_of(read)
        if name in tail.names and not all(tree.within(e.node, tail.code) for e in scopes.bindings_of(read)):
            raise Stays(f"`{name}` does not always come from the batch")


def check_mapped(origins: Origins, tail: Tail, code: Sequence[ast.AST], at: ast.stmt) -> None:
    """`code` is to run in a map that is made at the statement."""
    skip = frozenset(each.value for each in tail.sites)
    found = effects.scan(origins, code, skip)
    # A one-shot iterator cannot hold a table.
    function = tree.scope_of(at)
    is_uncalled = isinstance(function, tree.Function) and tail.end and not origins.calls.references(function)
    allowed = _MAY_MOVE | ({Effect.LOOKUP} if tail.sites[0].collection or is_uncalled else set())
    if all(_is_used(each, tail) for each in found.effects.get(Effect.PY_FUNC, ())):
        allowed.add(Effect.PY_FUNC)
    for effect, [node, *_] in found.effects.items():
        if effect not in allowed or (effect is Effect.RANDOM and sessions.sets_graph_seed(origins, at)):
            raise Stays(f"it goes on with the batch in {tree.brief(node)}, which cannot move into a map")
    for inner in (each for function in found.functions for each in ast.walk(function)):
        is_store = isinstance(inner, ast.Attribute) and isinstance(inner.ctx, ast.Store)
        if is_store or isinstance(inner, ast.Global | ast.Nonlocal):
            raise Stays("a helper that it gives the batch to keeps what it builds")
    nodes = [each for root in (*code, *found.functions) for each in tree.walk_scope(root, skip)]
    for each in nodes:
        is_variable = scopes.name_of(each) and scopes.name_of(tree.parent(each)) not in tail.names
        if is_variable and isinstance(each, scopes.Variable) and scopes.changes_contents(each):
            made = [b.node for b in scopes.bindings_of(each) if b.kind is not scopes.BindingKind.MUTATED]
            if not all(
                tree.within(e, [*tail.code, *found.functions]) and not isinstance(e, ast.arg) for e in made
            ):
                raise Stays(f"it also keeps the batch in {tree.brief(each)}")
    if any(isinstance(e, ast.keyword) and e.arg == "name" for e in nodes) and any(
        graph_names.looked_up(origins, at)
    ):
        raise Stays("the program looks tensors up by their names")
    calls = [each for each in nodes if isinstance(each, ast.Call)]
    if tail.sites[0].made.is_callers and any(_OF_A_MODEL.fullmatch(origins.external(e.func)) for e in calls):
        raise Stays("it is a part of the model")
    _check_outer_values(origins, tail, nodes, [*code, *found.functions], at)


def _is_used(call: ast.expr | ast.stmt, tail: Tail) -> bool:
    """A map would also run a `py_func` whose result nothing takes."""
    target = (
        tree.assigned_to(call) if isinstance(call, ast.expr) and tree.within(call, tail.statements) else None
    )
    names = [each for each in ast.walk(target) if isinstance(each, ast.Name)] if target else []
    uses = [use for each in names for use in scopes.uses_of(scopes.binding_at(each))]
    return any(isinstance(tree.statement_of(each), ast.Return) for each in (call, *uses))


def _check_outer_values(
    origins: Origins, tail: Tail, nodes: Iterable[ast.AST], mapped: Sequence[ast.AST], at: ast.stmt
) -> None:
    for read in (each for each in nodes if isinstance(each, scopes.Variable) and scopes.is_read(each)):
        name = scopes.name_of(read)
        is_own = bool(name) and all(tree.within(each.node, mapped) for each in scopes.bindings_of(read))
        is_here = tree.scope_of(read) is tree.scope_of(at)
        base = next((e for e in ast.walk(read) if scopes.name_of(e)), None)
        if (is_own and name and "." not in name) or (is_here and base and scopes.name_of(base) in tail.names):
            continue
        if name and is_here and not is_own and scopes.rebound_between(name, read, at):
            raise Stays(f"`{name}` changes after the batch has used it")
        inside = [*mapped, *tail.code]
        held = [each for each in captures(origins, read) if not tree.within(each.maker, inside)]
        is_lookup = tree.last_name(read) == "lookup"
        if any(each.effect is not Effect.TABLE or not (each.direct or is_lookup) for each in held):
            raise Stays(f"it goes on with the batch and {tree.brief(read)}, which a dataset cannot hold")
