"""Checks that what a function does to its batch can run in a last `map`."""

import ast
import re
from collections.abc import Iterable, Sequence

from migrate.analysis.tf import effects, graph_names, sessions
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.effects import Effect
from migrate.model.handover import KeepsIterator, PostBatch
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins

_MAY_MOVE = {Effect.RANDOM, Effect.SEEDED, Effect.PRINT}
_OF_A_MODEL = re.compile(r"tf\.(nn\.|losses\.|metrics\.|(math\.)?(reduce_|argm|matmul)).*")


def check(origins: Origins, way: PostBatch, code: Sequence[ast.AST], at: ast.stmt) -> None:
    """Keep the iterator unless the code does the same in a map that is made at the statement."""
    skip = frozenset(site.value for site in way.sites)
    found = effects.scan(origins, code, skip)
    allowed = _allowed_effects(origins, way, found.effects.get(Effect.PY_FUNC, ()), at)
    for effect, [node, *_] in found.effects.items():
        if effect not in allowed or (effect is Effect.RANDOM and sessions.sets_graph_seed(origins, at)):
            raise KeepsIterator(
                f"it goes on with the batch in {tree.brief(node)}, which cannot move into a map"
            )
    nodes = [node for root in (*code, *found.functions) for node in tree.walk_scope(root, skip)]
    _check_keeps_nothing(way, nodes, [*found.functions])
    gives_names = any(isinstance(node, ast.keyword) and node.arg == "name" for node in nodes)
    if gives_names and any(graph_names.looked_up(origins, at)):
        raise KeepsIterator("the program looks tensors up by their names")
    called = (origins.external(node.func) for node in nodes if isinstance(node, ast.Call))
    if way.sites[0].iterator.is_callers and any(map(_OF_A_MODEL.fullmatch, called)):
        raise KeepsIterator("it is a part of the model")
    for read in (node for node in nodes if isinstance(node, scopes.Variable) and scopes.is_read(node)):
        _check_outer_value(origins, way, read, [*code, *found.functions], at)


def _allowed_effects(
    origins: Origins, way: PostBatch, py_funcs: Iterable[ast.expr | ast.stmt], at: ast.stmt
) -> set[Effect]:
    allowed, function = set(_MAY_MOVE), tree.scope_of(at)
    is_uncalled = isinstance(function, tree.Function) and way.end and not origins.calls.references(function)
    if way.sites[0].collection or is_uncalled:  # A one-shot iterator cannot hold a table.
        allowed.add(Effect.LOOKUP)
    if all(_is_returned(call, way) for call in py_funcs):  # A map would also run one that nothing needs.
        allowed.add(Effect.PY_FUNC)
    return allowed


def _is_returned(call: ast.expr | ast.stmt, way: PostBatch) -> bool:
    """Whether the call's result goes straight into a `return`, or by way of one variable."""
    is_moved = tree.within(call, way.statements)
    target = tree.assigned_to(call) if isinstance(call, ast.expr) and is_moved else None
    names = [name for name in ast.walk(target) if isinstance(name, ast.Name)] if target else []
    uses = [use for name in names for use in scopes.uses_of(scopes.binding_at(name))]
    return any(isinstance(tree.statement_of(taker), ast.Return) for taker in (call, *uses))


def _check_keeps_nothing(way: PostBatch, nodes: Iterable[ast.AST], helpers: Sequence[ast.AST]) -> None:
    """Keep the iterator if the code stores a tensor in something that outlives the map."""
    for inner in (inner for helper in helpers for inner in ast.walk(helper)):
        is_store = isinstance(inner, ast.Attribute) and isinstance(inner.ctx, ast.Store)
        if is_store or isinstance(inner, ast.Global | ast.Nonlocal):
            raise KeepsIterator("a helper that it gives the batch to keeps what it builds")
    for node in (node for node in nodes if isinstance(node, scopes.Variable) and scopes.name_of(node)):
        if scopes.name_of(tree.parent(node)) in way.names or not scopes.changes_contents(node):
            continue
        for binding in scopes.bindings_of(node):
            is_own = tree.within(binding.node, [*way.code, *helpers]) and not isinstance(
                binding.node, ast.arg
            )
            if binding.kind is not scopes.BindingKind.MUTATED and not is_own:
                raise KeepsIterator(f"it also keeps the batch in {tree.brief(node)}")


def _check_outer_value(
    origins: Origins, way: PostBatch, read: scopes.Variable, mapped: Sequence[ast.AST], at: ast.stmt
) -> None:
    """Keep the iterator if the read gets a value from outside that changes, or that no dataset can hold."""
    name = scopes.name_of(read) or ""
    is_own = bool(name) and all(tree.within(binding.node, mapped) for binding in scopes.bindings_of(read))
    is_here = tree.scope_of(read) is tree.scope_of(at)
    base = next(filter(None, map(scopes.name_of, ast.walk(read))), None)
    if (is_own and "." not in name) or (is_here and base in way.names):
        return
    if name and is_here and not is_own and scopes.rebound_between(name, read, at):
        raise KeepsIterator(f"`{name}` changes after the batch has used it")
    for capture in captures(origins, read):
        is_table = capture.effect is Effect.TABLE and (capture.direct or tree.last_name(read) == "lookup")
        if not is_table and not tree.within(capture.maker, [*mapped, *way.code]):
            raise KeepsIterator(
                f"it goes on with the batch and {tree.brief(read)}, which a dataset cannot hold"
            )
