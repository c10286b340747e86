"""Makes a function hand over its dataset: by `return`, or on `self`."""

import ast
import re
from collections.abc import Sequence
from itertools import dropwhile

from migrate.editing import comment_sentences
from migrate.editing.draft import Draft, Lines
from migrate.editing.fresh_names import claim
from migrate.model.dataset import Definition
from migrate.model.handover import Handover, PostBatch, Restored
from migrate.rewrite import printer
from migrate.rewrite.autograph import why_unconverted
from migrate.rewrite.file_style import Drafting
from migrate.semantic import scopes, tree

_OF_SUMMARIES = re.compile(r"(?i)summar|tensorboard|visuali[sz]")


def write(drafting: Drafting, handover: Handover) -> None:
    """Rewrite each way out of the function."""
    for way in handover.ways:
        _WayWriter(drafting, handover, way).write()


class _WayWriter:
    def __init__(self, drafting: Drafting, handover: Handover, way: PostBatch) -> None:
        self.drafting, self.contract, self.way, self.site = drafting, handover.contract, way, way.sites[0]
        self.function, self.draft = handover.function, drafting.draft(handover.function)
        is_direct = len(way.sites) == 1 and not way.statements
        self.at = way.end or (self.site.statement if is_direct else self.function.body[-1])
        self._taken = {*drafting.names.in_use(self.function)}
        # Inside the map, an attribute is a local.
        self._locals = {attribute: self._local(attribute) for attribute in self.contract.attributes}

    def _local(self, attribute: str) -> str:
        return claim(self._taken, attribute, f"{attribute}_batch")

    def write(self) -> None:
        """Remove the iterator, move the work on the batch into a last map, and give the dataset."""
        draft, end = self.draft, self.way.end
        for statement in (
            *self.way.summaries,
            *(statement for site in self.way.sites for statement in site.setup),
        ):
            draft.drop(statement)
        for summary in self.way.summaries:
            _drop_remarks(draft, summary)
        dataset = self._dataset()
        if end and tree.within(end, self.way.statements):
            self._write_rest(dataset)
            return
        lines, function = self._last_map()
        for statement in {site.statement for site in self.way.sites if site.statement is not end}:
            draft.drop(statement)
        code = f"{dataset}.map({function})" if function else dataset
        if not end:
            holder = f"{scopes.self_name(self.function)}.{self.contract.holder}"
            self._put_last(lines if holder == code else [*lines, f"{holder} = {code}"])
            return
        assert end.value
        plain = [self.drafting.text(getattr(end.value, "elts", [])[n]) for n in self.contract.plain]
        if not function and not plain and self._return_at_once(end):
            return
        draft.above(end, lines)
        code = f"return {', '.join([code, *plain])}"
        draft.replace_span(draft.source.start(end), draft.source.end(end), code, end)

    def _write_rest(self, dataset: str) -> None:
        """Move all that follows the batch into the map."""
        parameters, prologue = self._parameters()
        body = [
            *prologue,
            *(line for statement in self.way.statements for line in self.draft.take(statement)),
        ]
        lines, name = self._define(parameters, body, self.way.statements)
        self.draft.drop(self.site.statement)
        self.draft.before(self.site.statement, [*lines, f"return {dataset}.map({name})"])

    def _put_last(self, lines: Lines) -> None:
        if self.draft.is_dropped(self.at):
            self.draft.before(self.at, lines)
        else:
            self.draft.after(self.at, lines)

    def _dataset(self) -> str:
        """Return an expression that has the dataset at the end, whichever branch made it."""
        drafting, sites = self.drafting, self.way.sites
        texts = {drafting.operand(site.iterator.dataset) for site in sites}
        names = [scopes.name_of(site.iterator.dataset) or "" for site in sites]
        later = [b for name in names for b in scopes.scope(self.function).bindings.get(name, ())]
        lasts = all(names) and all(
            tree.start(binding.node) < tree.start(sites[-1].value) for binding in later
        )
        if len(texts) == 1 and (lasts or self.site.statement is self.at):
            return texts.pop()
        name = drafting.names.fresh(self.at, "dataset", "batches")
        for site in sites:
            self.draft.before(site.statement, [f"{name} = {drafting.text(site.iterator.dataset)}"])
        return name

    def _return_at_once(self, end: ast.Return) -> bool:
        """Turn the `dataset = ...` right above the `return` into the `return`, and say if that was
        possible.
        """
        draft, found = self.draft, scopes.definition(self.site.iterator.dataset)
        if not found or len(self.way.sites) > 1 or found[1] not in (block := tree.block_of(end)):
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

    def _last_map(self) -> tuple[Lines, str]:
        """Return the definition of the function to map, and its name; nothing if the batch is ready as it
        is.
        """
        drafting, way, site, results = self.drafting, self.way, self.site, self.way.results
        if way.is_whole_batch:
            return [], "lambda batch: batch" if site.restored is Restored.ONLY_ITEM else ""
        self._make_attributes_local()
        parameters, prologue = self._parameters()
        texts = [*map(self._field, results)] or [*self._locals.values()]
        is_site_moved = not site.targets and site.statement is not way.end
        moved = [site.statement, *way.statements] if is_site_moved else way.statements
        if not moved and not prologue and texts == parameters and self.contract.is_tuple == site.is_tuple:
            return [], ""
        body = [*prologue, *(line for statement in moved for line in self.draft.take(statement))]
        body += drafting.line(f"return {self._returned(texts)}", self.at, depth=1)
        own = [result for result in results if not tree.contains(result, site.value)]
        return self._define(parameters, body, [*way.statements, *own])

    def _field(self, result: ast.expr) -> str:
        """Return code for one result. A dataset would stack a list, and leaves a tuple as it is."""
        code = self.drafting.text(result)
        return f"{self.drafting.builtin('tuple', result)}({code})" if result in self.way.lists else code

    def _make_attributes_local(self) -> None:
        for node in (node for statement in self.way.code for node in ast.walk(statement)):
            if isinstance(node, ast.Attribute) and scopes.name_of(node) in self.way.names:
                self.draft.replace(node, self._locals[node.attr])

    def _returned(self, texts: list[str]) -> str:
        """Join the results. One item of what was a tuple stays a tuple."""
        is_whole_value = self.way.end is not None and self.way.results == (self.way.end.value,)
        return (
            f"{texts[0]},"
            if len(texts) == 1 and self.contract.is_tuple and not is_whole_value
            else ", ".join(texts)
        )

    def _define(self, parameters: list[str], body: Lines, code: Sequence[ast.AST]) -> tuple[Lines, str]:
        drafting = self.drafting
        name, lines = (
            drafting.names.fresh(self.at, "finish_batch", "format_batch"),
            dropwhile(lambda e: not e, body),
        )
        function = Definition(name, tuple(parameters), tuple(lines), why_unconverted(drafting, code))
        return printer.definition(drafting, function, self.at), name

    def _parameters(self) -> tuple[list[str], Lines]:
        """Return the map's parameters, and the lines that give the batch its old name and structure."""
        site, drafting = self.site, self.drafting
        names = [drafting.text(target) for target in site.targets]
        if isinstance(tree.assigned_to(site.value), ast.Tuple | ast.List) and names:
            return names, []
        if site.restored is Restored.LIST_OR_ONLY_ITEM:
            whole = tree.last_name(tree.assigned_to(site.next_call) or site.next_call)
            return [f"*{whole}"], [f"{name} = {drafting.text(site.value)}" for name in names]
        name = names[0] if names else claim(self._taken, "batch", "tensors")
        is_spread = bool(site.is_tuple) and site.restored is not Restored.ONLY_ITEM
        self.draft.replace(site.value if site.restored is Restored.ONLY_ITEM else site.next_call, name)
        value = drafting.text(site.value)
        return [f"*{name}" if is_spread else name], [f"{name} = {value}"] if names and value != name else []


def _drop_remarks(draft: Draft, statement: ast.stmt) -> None:
    """Remove the sentences that only announce a summary which is gone."""
    for lines in comment_sentences.remarks(
        draft, draft.comments_above(statement) + draft.comments_on(statement)
    ):
        comment_sentences.drop(draft, lines, statement, _OF_SUMMARIES.search)
