"""Works out how a function can hand over its dataset: by `return`, or on `self`."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from migrate.analysis.iterators import last_map, post_batch, results
from migrate.analysis.iterators.sites import HOLDERS
from migrate.analysis.tf import effects
from migrate.analysis.tf.value_info.structures import SEQUENCES
from migrate.model.handover import Contract, Handover, KeepsIterator, PostBatch, Restored, Site
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Instance


def plan(origins: Origins, function: tree.Function, sites: Sequence[Site]) -> Handover:
    """Return how the function can give its dataset in place of the batches that it takes at the sites."""
    ends = tree.returns_of(function)
    if not ends:
        return _on_self(origins, function, sites)
    if len(ends) == len(sites) == 1 and (
        stored := _stored_and_returned(origins, function, sites[0], ends[0])
    ):
        return stored
    if len(ends) > 1 and len(sites) == 1 and sites[0].targets:
        return _with_several_ends(origins, function, sites[0], ends)
    ways, contracts = [], []
    for end in ends:
        way, contract = results.returned(origins, post_batch.find(origins, function, sites, end))
        own = [site.statement for site in way.sites if site.statement is not end and not site.targets]
        _check(origins, way, [*own, *way.statements, *way.results], end)
        ways.append(way)
        contracts.append(contract)
    handover = Handover(function, contracts[0], tuple(ways))
    if len(set(contracts)) > 1 or len(handover.sites) != len(sites) or set(handover.sites) != set(sites):
        raise KeepsIterator("it returns the batches in several forms")
    if not tree.jumps(function.body) and not contracts[0].is_tuple:
        raise KeepsIterator("it may also return nothing")
    return handover


def _stored_and_returned(
    origins: Origins, function: tree.Function, site: Site, end: ast.Return
) -> Handover | None:
    """Plan for a method that puts its batch in attributes and returns just those. Its callers set them."""
    names = [scopes.name_of(target) or "" for target in site.targets]
    items = getattr(end.value, "elts", [end.value]) if end.value else []
    is_plain = site.restored is Restored.AS_IT_IS and not isinstance(end.value, ast.List)
    if not names or names != [*map(scopes.name_of, items)] or not all("." in name for name in names):
        return None
    uses = [use for target in site.targets for use in scopes.uses_of(scopes.binding_at(target))]
    if not is_plain or {*uses} != {*items} or tree.block_of(end) is not tree.block_of(site.statement):
        return None
    way = PostBatch((site,), end, (), (), frozenset(names), tuple(items), is_whole_batch=True)
    _check_object_is_left_alone(origins, function, way)
    attributes = tuple(name.partition(".")[2] for name in names)
    contract = Contract(Restored.AS_IT_IS, bool(site.is_tuple), site.collection, also_stored=attributes)
    return Handover(function, contract, (way,))


def _with_several_ends(
    origins: Origins, function: tree.Function, site: Site, ends: list[ast.Return]
) -> Handover:
    """Plan for one batch with several ways out. All that follows it moves into the map."""
    ways = post_batch.rest_of(site, ends)
    [contract, *others] = {results.returned(origins, way)[1] for way in ways}
    if others or contract.plain:
        raise KeepsIterator("it returns the batches in several forms")
    _check(origins, ways[0], ways[0].statements, site.statement)
    return Handover(function, contract, (ways[0],))


def _on_self(origins: Origins, function: tree.Function, sites: Sequence[Site]) -> Handover:
    """Plan for a method that leaves its batches in attributes."""
    way, scope = post_batch.find(origins, function, sites, None), scopes.scope(function)
    made = [binding for name in way.names if "." in name for binding in scope.after(name, function.body)]
    if not made or not isinstance(cls := tree.scope_of(function), ast.ClassDef):
        raise KeepsIterator("it does not return the batches")
    if not all(tree.within(binding.node, way.code) for binding in made):
        raise KeepsIterator("its attributes do not always come from the batch")
    own = [site.statement for site in sites if not site.targets]
    _check(origins, way, [*own, *way.statements], function.body[-1])
    _check_object_is_left_alone(origins, function, way)
    forms = results.Forms(origins, way)
    for binding in (binding for binding in made if binding.kind is scopes.BindingKind.ASSIGNED):
        assert isinstance(binding.node, ast.expr)
        if forms.among(origins.bound(binding), binding.node) in SEQUENCES:
            raise KeepsIterator(f"`{binding.name}` holds several tensors")
    in_order = sorted(made, key=lambda binding: tree.start(binding.node))
    attributes = tuple(dict.fromkeys(binding.name.partition(".")[2] for binding in in_order))
    contract = Contract(Restored.AS_IT_IS, len(attributes) > 1, sites[0].collection, attributes=attributes)
    return Handover(function, replace(contract, holder=_holder(origins, cls, way)), (way,))


def _check_object_is_left_alone(origins: Origins, function: tree.Function, way: PostBatch) -> None:
    """Keep the iterator if the method goes on to need the attributes, which its callers now set."""
    later = [e for e in tree.walk_scope(function) if tree.start(e) > tree.start(way.code[0])]
    helpers = effects.scan(origins, [node for node in later if isinstance(node, ast.stmt)]).functions
    for node in (*later, *(inner for helper in helpers for inner in ast.walk(helper))):
        is_needed = (
            isinstance(node, ast.Attribute)
            and node not in later
            and any(name.endswith(f".{node.attr}") for name in way.names)
        )
        is_self = isinstance(node, ast.Name) and node.id == scopes.self_name(node)
        call = tree.call_of(tree.parent(node)) if is_self else None
        is_handed_on = is_self and not isinstance(tree.parent(node), ast.Attribute)
        if is_needed or is_handed_on or (call and not origins.calls.callees(call)):
            raise KeepsIterator("it goes on using the object after the batch")


def _holder(origins: Origins, cls: ast.ClassDef, way: PostBatch) -> str:
    """Return the attribute for the dataset: the one that a base class uses, or else a free name."""
    iterator = way.sites[0].iterator
    if iterator.is_callers and "." in (name := scopes.name_of(iterator.dataset) or ""):
        return name.partition(".")[2]
    family = [cls, *origins.classes.ancestry(cls), *origins.classes.possible_classes(Instance(cls, True))]
    taken = {node.attr for member in family for node in ast.walk(member) if isinstance(node, ast.Attribute)}
    taken |= {name for member in family for name in scopes.scope(member).local}
    wishes = (*HOLDERS, *(f"batches_{n}" for n in range(2, len(taken) + 2)))
    return next(name for name in wishes if name not in taken)


def _check(origins: Origins, way: PostBatch, code: Sequence[ast.AST], at: ast.stmt) -> None:
    """Keep the iterator unless one map can do what the code does to the batch of every branch."""
    if not way.is_whole_batch and any(site.is_tuple is None for site in way.sites):
        raise KeepsIterator("the structure of its batches is only known when it runs")
    forms = {(tuple(map(tree.text_of, site.targets)), site.restored, site.is_tuple) for site in way.sites}
    if len(way.sites) > 1 and (len(forms) > 1 or not way.sites[0].targets):
        raise KeepsIterator("its branches go on with the batch in different ways")
    last_map.check(origins, way, code, at)
