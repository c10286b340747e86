"""Collapses the copies of a join that all take from one queue through a helper into one copy."""

import ast

from migrate.analysis.tf import effects
from migrate.analysis.tracing.replicas import replicas_of, variable_reads
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Replicas
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import tree


def apply(work: Refactoring) -> bool:
    """Build the join's example once, if the declined read is in a helper that each copy calls."""
    for join in (call for call in work.calls(Kind.BATCHER) if call.has(Trait.JOINS)):
        copies = replicas_of(join.first) if join.get("tensors_list") else None
        if copies and copies.loop and copies.count and _share_the_read(work, copies, copies.loop):
            _collapse(work, join, copies, copies.loop, copies.count)
            return True
    return False


def _share_the_read(work: Refactoring, copies: Replicas, loop: ast.AST) -> bool:
    """Whether the copies are alike, call the helper with the declined read, and have no source of their
    own.
    """
    found = effects.scan(work.origins, [loop])
    sources = [call.node for call in work.calls(Kind.PRODUCER, Kind.SOURCE, Kind.QUEUE)]
    has_own_source = any(tree.within(source, [loop, *found.functions]) for source in sources)
    is_alike = not variable_reads(copies) and not found.has(effects.Effect.PYTHON_RANDOM)
    is_read = any(read.queue is work.node for read in work.cluster.queue_reads.values())
    return is_read and is_alike and not has_own_source and tree.within(work.node, found.functions)


def _collapse(work: Refactoring, join: LegacyCall, copies: Replicas, loop: ast.AST, count: ast.expr) -> None:
    if isinstance(loop, ast.For):
        draft = work.draft(loop)
        draft.before(loop, [line for statement in loop.body for line in draft.take(statement)])
        draft.drop(loop)
    elif isinstance(loop, ast.ListComp):
        work.replace(loop, f"[{work.text(copies.item)}] * {work.operand(count)}")
    text = f"{tree.where(join.node)} now reads one file at a time, not {tree.excerpt(count)}, and mixes less."
    if any(reader.api.dataset for reader in work.calls(Kind.READER)):
        work.list_change(ChangeKind.ORDER, join.node, text)
