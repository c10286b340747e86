"""The changes of behaviour that `--tf2` lists."""

import ast
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from migrate.analysis.iterators import tables
from migrate.analysis.messages.changes import gauge_lost
from migrate.model.findings import ChangeKind
from migrate.model.handover import DatasetIterator, Handover
from migrate.semantic import tree


class Remark(NamedTuple):
    """A change about a node of the new code. Its place in the old code goes between subject and predicate."""

    kind: ChangeKind
    node: ast.expr | ast.stmt
    subject: str
    predicate: str
    name: str = ""


def handed_over(handover: Handover) -> Iterator[tuple[DatasetIterator, Remark]]:
    """Yield what changes when a function gives its dataset, each with the iterator that it is about."""
    function, contract, sites = handover.function, handover.contract, handover.sites
    if contract.attributes:
        names = ", ".join(f"`{attribute}`" for attribute in contract.attributes)
        text = f"now keeps the dataset in `self.{contract.holder}`. Its callers set {names}."
    elif contract.also_stored:
        names = ", ".join(f"`{attribute}`" for attribute in contract.also_stored)
        text = f"now returns the dataset. Its callers set {names}."
    else:
        text = (
            "now returns the dataset, and then its other results."
            if contract.plain
            else "now returns the dataset."
        )
    for site in sites:
        yield (
            site.iterator,
            Remark(ChangeKind.RETURNS_DATASET, function, f"{function.name}()", text, function.name),
        )
    if _field_count(handover) > 2:
        text = (
            "have more than two fields. model.fit takes a third for sample weights: "
            "map them to (inputs, targets) first."
        )
        yield (
            sites[0].iterator,
            Remark(ChangeKind.EAGER, function, f"The elements of {function.name}()", text),
        )
    if any(way.lists for way in handover.ways):
        text = "hold a tuple for each list. model.fit takes that for several inputs, and not for towers."
        yield (
            sites[0].iterator,
            Remark(ChangeKind.EAGER, function, f"The elements of {function.name}()", text),
        )
    if contract.collection == tables.COLLECTION:
        text = "is initialized with the tables: running tables_initializer() again rewinds it."
        yield sites[0].iterator, Remark(ChangeKind.START_UP, function, "The iterator", text)
    for site in (site for site in sites if site.guard):
        subject, text = "The assertions on the source", "no longer run in a session."
        yield site.iterator, Remark(ChangeKind.ASSERTION_LOST, site.statement, subject, text)
    for way in handover.ways:
        for summary in way.summaries:
            subject, text = "The summary of the batch", "is gone, since a dataset can hold none."
            yield (
                way.sites[0].iterator,
                Remark(ChangeKind.SUMMARY_LOST, summary, subject, text, gauge_lost(summary).name),
            )


def kept(iterator: DatasetIterator, reasons: Mapping[ast.AST, str]) -> Remark:
    """Say why a pipeline still ends in an iterator, and what to loop over."""
    scope, why = tree.scope_of(iterator.call), "no function returns its batches"
    if isinstance(scope, tree.Function):
        why = f"{scope.name}() cannot hand over the dataset: {reasons.get(scope, 'it is called too deep')}"
    text = (
        f"keeps its iterator: in eager code, loop over {tree.brief(iterator.dataset)}. It stays since {why}."
    )
    return Remark(ChangeKind.EAGER, iterator.call, "The pipeline", text)


def graph_mode_moved(switch: ast.Call) -> Remark:
    """Say that a module has left turning eager execution off to its importers."""
    text = "no longer turns eager execution off. Its callers with sessions do."
    return Remark(ChangeKind.EAGER, switch, "This module", text)


def _field_count(handover: Handover) -> int:
    """Return how many fields the tuples of the handed dataset have; 0 if they are no tuples."""
    contract = handover.contract
    if not contract.is_tuple:
        return 0
    returned = max(len(way.results) for way in handover.ways)
    return len(contract.attributes) or (returned if returned > 1 else handover.sites[0].field_count or 0)
