"""Finds what a function does to a batch before it hands that on."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.model.handover import KeepsIterator, PostBatch, Site
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding

_SCOPES = ("name_scope", "variable_scope", "device")


def has_batch(way: PostBatch, node: ast.AST) -> bool:
    """Whether the node holds the batch, or something that is made of it."""
    return any(tree.contains(node, site.value) for site in way.sites) or bool(_spelled(node) & way.names)


def find(
    origins: Origins, function: tree.Function, sites: Sequence[Site], end: ast.Return | None
) -> PostBatch:
    """Return the statements that work on the batch on its way to the `return`, or to the function's end."""
    feeding = _sites_before(sites, end)
    own = [site.statement for site in feeding]
    machinery = [part for site in feeding for part in (site.statement, site.guard, *site.setup)]
    units = _units(function.body, [site.guard or site.statement for site in feeding], end)
    moved, names = _using_the_batch([unit for unit in units if unit not in machinery], own)
    summaries = [unit for unit in moved if _is_summary(origins, unit)]
    statements = [unit for unit in moved if unit not in summaries]
    way = PostBatch(tuple(feeding), end, tuple(statements), tuple(summaries), frozenset(names))
    _check_places(way)
    _check_names(way)
    return way


def _sites_before(sites: Sequence[Site], end: ast.Return | None) -> list[Site]:
    """Return the sites whose batch can reach the end. At most one of them may run."""
    feeding = [
        site
        for site in sites
        if not end or (_is_before(site.statement, end) and not tree.exclusive(site.value, end))
    ]
    if not feeding:
        raise KeepsIterator("it also returns something else")
    if any(not tree.exclusive(one.value, other.value) for one, other in combinations(feeding, 2)):
        raise KeepsIterator("it has the batches of several pipelines")
    return feeding


def _using_the_batch(units: list[ast.stmt], own: list[ast.stmt]) -> tuple[list[ast.stmt], set[str]]:
    """Return the statements that use the batch or make a list for its parts, and all their variables."""
    names, using = {name for statement in own for name in _stored(statement)}, []
    for unit in units:
        if _is_before(own[0], unit) and _spelled(unit) & names:
            using.append(unit)
            names |= _stored(unit)
    return [unit for unit in units if unit in using or (_makes_empty(unit) and _stored(unit) & names)], names


def rest_of(site: Site, ends: Sequence[ast.Return]) -> list[PostBatch]:
    """Return all that follows the batch as the code for each `return`, where one batch has several ways
    out.
    """
    block = tree.block_of(site.statement)
    rest = block[block.index(site.statement) + 1 :]
    is_whole = tree.jumps(rest) and all(tree.within(end, rest) for end in ends)
    if not is_whole or not all(map(_is_scope, tree.enclosing(site.statement)[:-1])):
        raise KeepsIterator("it also returns something else")
    names = frozenset(name for statement in (site.statement, *rest) for name in _stored(statement))
    found = [PostBatch((site,), end, tuple(rest), (), names) for end in ends]
    _check_statements(rest, may_return=True)
    _check_names(found[0])
    return found


def _makes_empty(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(
            targets=[ast.Name()],
            value=ast.List(elts=[]) | ast.Dict(keys=[]) | ast.ListComp(elt=ast.List(elts=[])),
        ):
            return True
    return False


def _is_before(one: ast.AST, other: ast.AST) -> bool:
    return tree.start(one) <= tree.start(other)


def _units(block: list[ast.stmt], own: list[ast.stmt], end: ast.Return | None) -> Iterator[ast.stmt]:
    """Yield the statements on the way to the end.

    Scopes are opened, and so are blocks with a site or the end.
    """
    for statement in block:
        if end and (_is_before(end, statement) or tree.exclusive(statement, end)):
            continue
        holds = any(
            tree.contains(statement, inner) for inner in (*own, end) if inner and inner is not statement
        )
        if _is_scope(statement) or (holds and isinstance(statement, ast.If)):
            yield from _units([*getattr(statement, "body", ()), *getattr(statement, "orelse", ())], own, end)
        elif holds:
            raise KeepsIterator("the batch is taken or returned inside a block that has to stay around it")
        else:
            yield statement


def _is_scope(statement: ast.stmt) -> bool:
    opened = [item.context_expr for item in statement.items] if isinstance(statement, ast.With) else []
    return bool(opened) and all(isinstance(e, ast.Call) and tree.last_name(e.func) in _SCOPES for e in opened)


def _variables(node: ast.AST) -> Iterator[scopes.Variable]:
    return (
        variable
        for variable in ast.walk(node)
        if isinstance(variable, scopes.Variable) and scopes.name_of(variable)
    )


def _spelled(node: ast.AST) -> set[str]:
    return {scopes.name_of(variable) or "" for variable in _variables(node)}


def _made_in(statement: ast.stmt) -> list[Binding]:
    inner = [node for node in tree.walk_scope(statement) if isinstance(node, ast.stmt)]
    return [binding for part in inner for binding in scopes.scope_at(statement).made_in(part)]


def _stored(statement: ast.stmt) -> set[str]:
    return {binding.name for binding in _made_in(statement)}


def _is_summary(origins: Origins, statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Call() as call):
            return effects.effects_of_call(origins, call) == {Effect.SUMMARY}
        case ast.If(body=body, orelse=[]):
            return all(_is_summary(origins, statement) for statement in body)
    return False


def _check_places(way: PostBatch) -> None:
    """Keep the iterator if a statement runs in only some branches. The map would always run it."""
    around_end = tree.enclosing(way.end) if way.end else []
    for statement in way.statements:
        if any(isinstance(e, ast.If) and e not in around_end for e in tree.enclosing(statement)[:-1]):
            raise KeepsIterator("its branches go on with the batch in different ways")
    _check_statements(way.statements, may_return=False)


def _check_statements(statements: Iterable[ast.stmt], may_return: bool) -> None:
    """Keep the iterator if a statement means something else inside a nested function."""
    fixed = ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal | ast.ClassDef | tree.Function
    for statement in statements:
        if any(
            isinstance(node, fixed) or (isinstance(node, ast.Return) and not may_return)
            for node in ast.walk(statement)
        ):
            raise KeepsIterator(f"{tree.brief(statement)} cannot move into a map")


def _check_names(way: PostBatch) -> None:
    """Keep the iterator unless the moved code has its variables to itself."""
    inside = [*way.code, *filter(None, [way.end])]
    declared = scopes.scope_at(way.code[0]).declared
    for binding in (binding for statement in way.code for binding in _made_in(statement)):
        if binding.name in declared or (binding.is_attribute and way.end):
            raise KeepsIterator(f"it also keeps the batch in `{binding.name}`")
        if any(not tree.within(use, inside) for use in scopes.uses_of(binding)):
            raise KeepsIterator(f"other code uses `{binding.name}` too")
    for read in (read for statement in inside for read in scopes.reads_in(statement)):
        name = scopes.name_of(read)
        if name in way.names and not all(tree.within(e.node, way.code) for e in scopes.bindings_of(read)):
            raise KeepsIterator(f"`{name}` does not always come from the batch")
