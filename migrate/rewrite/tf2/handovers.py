"""Makes a function hand over its dataset: by `return`, or on `self`."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile

from migrate.analysis.tf import effects
from migrate.analysis.tf.structures import SEQUENCES
from migrate.editing import comment_sentences
from migrate.editing.draft import Draft, Lines
from migrate.editing.fresh_names import claim, first_free
from migrate.model.dataset import Definition
from migrate.rewrite import printer
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.streams.autograph import why_unconverted
from migrate.rewrite.tf2 import results, tails
from migrate.rewrite.tf2.results import Contract
from migrate.rewrite.tf2.sites import Restored, Site, Stays
from migrate.rewrite.tf2.tails import Tail
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Instance

_OF_SUMMARIES = re.compile(r"(?i)summar|tensorboard|visuali[sz]")


@dataclass(frozen=True)
class Handover:
    function: tree.Function
    contract: Contract
    # For each way out of the function: its tail, and the results that make the element.
    ways: tuple[tuple[Tail, Sequence[ast.expr]], ...]

    @property
    def sites(self) -> list[Site]:
        return [each for tail, _ in self.ways for each in tail.sites]

    @property
    def summaries(self) -> list[ast.stmt]:
        return [each for tail, _ in self.ways for each in tail.summaries]


def plan(origins: Origins, function: tree.Function, sites: Sequence[Site]) -> Handover:
    ends = tree.returns_of(function)
    if not ends:
        return _on_self(origins, function, sites)
    if len(ends) > 1 and len(sites) == 1 and _targets(sites[0]):
        return _with_several_ends(origins, function, sites[0], ends)
    ways, contracts = [], []
    for end in ends:
        tail = tails.find(origins, function, sites, end)
        items, contract = results.returned(origins, tail)
        own = [each.statement for each in tail.sites if each.statement is not end and not _targets(each)]
        _check(origins, tail, [*own, *tail.statements, *items], end)
        ways.append((tail, items))
        contracts.append(contract)
    handover = Handover(function, contracts[0], tuple(ways))
    if len(set(contracts)) > 1 or len(handover.sites) != len(sites) or set(handover.sites) != set(sites):
        raise Stays("it returns the batches in several forms")
    if not tree.jumps(function.body) and not contracts[0].is_tuple:
        raise Stays("it may also return nothing")
    return handover


def _with_several_ends(
    origins: Origins, function: tree.Function, site: Site, ends: list[ast.Return]
) -> Handover:
    found = tails.rest_of(site, ends)
    [contract, *others] = {results.returned(origins, each)[1] for each in found}
    if others or contract.plain:
        raise Stays("it returns the batches in several forms")
    _check(origins, found[0], found[0].statements, site.statement)
    return Handover(function, contract, ((found[0], ()),))


def _on_self(origins: Origins, function: tree.Function, sites: Sequence[Site]) -> Handover:
    tail, scope = tails.find(origins, function, sites, None), scopes.scope(function)
    made = [each for name in tail.names if "." in name for each in scope.after(name, function.body)]
    if not made or not isinstance(cls := tree.scope_of(function), ast.ClassDef):
        raise Stays("it does not return the batches")
    if not all(tree.within(each.node, tail.code) for each in made):
        raise Stays("its attributes do not always come from the batch")
    own = [each.statement for each in sites if not _targets(each)]
    _check(origins, tail, [*own, *tail.statements], function.body[-1])
    _check_object_is_left_alone(origins, function, tail)
    forms = results.Forms(origins, tail)
    for binding in (each for each in made if each.kind is scopes.BindingKind.ASSIGNED):
        assert isinstance(binding.node, ast.expr)
        if forms.among(origins.bound(binding), binding.node) in SEQUENCES:
            raise Stays(f"`{binding.name}` holds several tensors")
    attributes = tuple(
        dict.fromkeys(e.name.partition(".")[2] for e in sorted(made, key=lambda e: tree.start(e.node)))
    )
    holder = _holder(origins, cls, tail)
    contract = Contract(
        Restored.AS_IT_IS, len(attributes) > 1, sites[0].collection, (), 0, attributes, holder
    )
    return Handover(function, contract, ((tail, ()),))


def _check_object_is_left_alone(origins: Origins, function: tree.Function, tail: Tail) -> None:
    """The attributes are now set after the function, so nothing that it calls may need them."""
    later = [e for e in tree.walk_scope(function) if tree.start(e) > tree.start(tail.code[0])]
    helpers = effects.scan(origins, [each for each in later if isinstance(each, ast.stmt)]).functions
    for node in (*later, *(each for helper in helpers for each in ast.walk(helper))):
        is_needed = (
            isinstance(node, ast.Attribute)
            and node not in later
            and any(each.endswith(f".{node.attr}") for each in tail.names)
        )
        is_self = isinstance(node, ast.Name) and node.id == scopes.self_name(node)
        call = tree.call_of(tree.parent(node)) if is_self else None
        is_handed_on = is_self and not isinstance(tree.parent(node), ast.Attribute)
        if is_needed or is_handed_on or (call and not origins.calls.callees(call)):
            raise Stays("it goes on using the object after the batch")


def _holder(origins: Origins, cls: ast.ClassDef, tail: Tail) -> str:
    if tail.sites[0].made.is_callers and (name := scopes.name_of(tail.sites[0].dataset) or "").count("."):
        return name.partition(".")[2]
    family = [cls, *origins.classes.ancestry(cls), *origins.classes.possible_classes(Instance(cls, True))]
    spelled = [each for member in family for each in ast.walk(member)]
    taken = {tree.last_name(each) for each in spelled if isinstance(each, ast.Attribute)}
    taken |= {name for each in family for name in scopes.scope(each).local}
    return first_free(taken, "batches", "batch_dataset")


def _targets(site: Site) -> list[ast.expr]:
    """The variables to which the statement only assigns the batch."""
    target = tree.assigned_to(site.value)
    found = [*target.elts] if isinstance(target, ast.Tuple | ast.List) else [target] if target else []
    names = [scopes.name_of(each) for each in found]
    return found if all(names) and len(set(names)) == len(names) else []


def _check(origins: Origins, tail: Tail, code: Sequence[ast.AST], at: ast.stmt) -> None:
    forms = {(tuple(map(tree.text_of, _targets(e))), e.restored, e.made.is_tuple) for e in tail.sites}
    if len(tail.sites) > 1 and (len(forms) > 1 or not _targets(tail.sites[0])):
        raise Stays("its branches go on with the batch in different ways")
    tails.check_mapped(origins, tail, code, at)


def write(drafting: Drafting, handover: Handover) -> None:
    for tail, items in handover.ways:
        _Way(drafting, handover, tail).write(items)


class _Way:
    def __init__(self, drafting: Drafting, handover: Handover, tail: Tail) -> None:
        self.drafting, self.contract, self.tail, self.site = drafting, handover.contract, tail, tail.sites[0]
        self.function, self.draft = handover.function, drafting.draft(handover.function)
        is_direct = len(tail.sites) == 1 and not tail.statements
        self.at = tail.end or (self.site.statement if is_direct else self.function.body[-1])
        self._taken = {*drafting.names.in_use(self.function)}
        # Inside the map, an attribute is a local.
        self._locals = {each: self._local(each) for each in self.contract.attributes}

    def _local(self, attribute: str) -> str:
        return claim(self._taken, attribute, f"{attribute}_batch")

    def write(self, items: Sequence[ast.expr]) -> None:
        draft, end = self.draft, self.tail.end
        for each in (
            *self.tail.summaries,
            *(statement for site in self.tail.sites for statement in site.setup),
        ):
            draft.drop(each)
        for each in self.tail.summaries:
            _drop_remarks(draft, each)
        dataset = self._dataset()
        if end and tree.within(end, self.tail.statements):
            self._write_rest(dataset)
            return
        lines, function = self._last_map(items)
        for each in {site.statement for site in self.tail.sites if site.statement is not end}:
            draft.drop(each)
        code = f"{dataset}.map({function})" if function else dataset
        if not end:
            holder = f"{scopes.self_name(self.function)}.{self.contract.holder}"
            self._put_last([*lines, *[f"{holder} = {code}"] * (holder != code)])
            return
        assert end.value
        plain = [self.drafting.text(getattr(end.value, "elts", [])[n]) for n in self.contract.plain]
        if not function and not plain and self._return_at_once(end):
            return
        draft.above(end, lines)
        code = f"return {', '.join([code, *plain])}"
        draft.replace_span(draft.source.start(end), draft.source.end(end), code, end)

    def _write_rest(self, dataset: str) -> None:
        """The map takes all that follows the batch."""
        parameters, prologue = self._parameters()
        body = [*prologue, *(line for each in self.tail.statements for line in self.draft.take(each))]
        lines, name = self._define(parameters, body, self.tail.statements)
        self.draft.drop(self.site.statement)
        self.draft.before(self.site.statement, [*lines, f"return {dataset}.map({name})"])

    def _put_last(self, lines: Lines) -> None:
        if self.draft.is_dropped(self.at):
            self.draft.before(self.at, lines)
        else:
            self.draft.after(self.at, lines)

    def _dataset(self) -> str:
        """An expression that has the dataset at the end, whichever branch made it."""
        drafting, sites = self.drafting, self.tail.sites
        texts = {drafting.operand(each.dataset) for each in sites}
        names = [scopes.name_of(each.dataset) or "" for each in sites]
        later = [b for name in names for b in scopes.scope(self.function).bindings.get(name, ())]
        lasts = all(names) and all(tree.start(each.node) < tree.start(sites[-1].value) for each in later)
        if len(texts) == 1 and (lasts or self.site.statement is self.at):
            return texts.pop()
        name = drafting.names.fresh(self.at, "dataset", "batches")
        for each in sites:
            self.draft.before(each.statement, [f"{name} = {drafting.text(each.dataset)}"])
        return name

    def _return_at_once(self, end: ast.Return) -> bool:
        """`dataset = ...` with nothing between it and `return dataset` becomes the `return`."""
        draft, found = self.draft, scopes.definition(self.site.dataset)
        if not found or len(self.tail.sites) > 1 or found[1] not in (block := tree.block_of(end)):
            return False
        value, statement = found
        between = block[block.index(statement) + 1 : block.index(end)]
        has_comments = any(
            draft.comments_above(e, blanks=True) + draft.comments_on(e) for e in (*between, end)
        )
        uses = scopes.uses_of(scopes.binding_at(tree.assigned_to(value) or value))
        if has_comments or len(uses) > 1 or not all(map(draft.is_removed, between)):
            return False
        start = draft.source.start(statement)
        draft.replace_span(start, draft.source.skeleton.index("=", start) + 1, "return", statement)
        draft.take(end)
        return True

    def _last_map(self, items: Sequence[ast.expr]) -> tuple[Lines, str]:
        """The definition of the function to map, and its name. Nothing if the batch is ready as it is."""
        drafting, tail, site = self.drafting, self.tail, self.site
        if tail.end and tail.end.value and results.is_whole_batch(tail, tail.end.value):
            return [], "lambda batch: batch" * (site.restored is Restored.ONLY_ITEM)
        for node in (each for statement in tail.code for each in ast.walk(statement)):
            if isinstance(node, ast.Attribute) and scopes.name_of(node) in tail.names:
                self.draft.replace(node, self._locals[node.attr])
        parameters, prologue = self._parameters()
        texts = [*map(drafting.text, items)] or [*self._locals.values()]
        moved = [
            *[site.statement] * (not _targets(site) and site.statement is not tail.end),
            *tail.statements,
        ]
        is_tuple = self.contract.is_tuple
        if not moved and not prologue and texts == parameters and is_tuple == site.made.is_tuple:
            return [], ""
        body = [*prologue, *(line for each in moved for line in self.draft.take(each))]
        is_spelled = not items or items[0] is not getattr(tail.end, "value", None)
        result = ", ".join(texts) + "," * (is_spelled and is_tuple and len(texts) == 1)
        body += drafting.line(f"return {result}", self.at, depth=1)
        own = [each for each in items if not tree.contains(each, site.value)]
        return self._define(parameters, body, [*tail.statements, *own])

    def _define(self, parameters: list[str], body: Lines, code: Sequence[ast.AST]) -> tuple[Lines, str]:
        drafting = self.drafting
        name, lines = (
            drafting.names.fresh(self.at, "finish_batch", "format_batch"),
            dropwhile(lambda e: not e, body),
        )
        function = Definition(name, tuple(parameters), tuple(lines), why_unconverted(drafting, code))
        return printer.definition(drafting, function, self.at), name

    def _parameters(self) -> tuple[list[str], Lines]:
        site, drafting = self.site, self.drafting
        names = [drafting.text(each) for each in _targets(site)]
        if isinstance(tree.assigned_to(site.value), ast.Tuple | ast.List) and names:
            return names, []
        if site.restored is Restored.LIST_OR_ONLY_ITEM:
            whole = tree.last_name(tree.assigned_to(site.next_call) or site.next_call)
            return [f"*{whole}"], [f"{each} = {drafting.text(site.value)}" for each in names]
        name = names[0] if names else claim(self._taken, "batch", "tensors")
        is_spread = site.made.is_tuple and site.restored is not Restored.ONLY_ITEM
        self.draft.replace(site.value if site.restored is Restored.ONLY_ITEM else site.next_call, name)
        value = drafting.text(site.value)
        return ["*" * is_spread + name], [f"{name} = {value}"] if names and value != name else []


def _drop_remarks(draft: Draft, statement: ast.stmt) -> None:
    """A comment that only announces the summary goes with it."""
    for lines in comment_sentences.remarks(
        draft, draft.comments_above(statement) + draft.comments_on(statement)
    ):
        comment_sentences.revise(
            draft, lines, statement, lambda old: "" if _OF_SUMMARIES.search(old) else old
        )
