"""Turns a block of equal reads, `batch([[read() for _ in range(n)]], enqueue_many=True)`, into a join.

Both take examples from n copies of the same code. A join is converted, with its n readers.
"""

import ast

from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.library import Effect
from migrate.analysis.tracing.replicas import replicas_of, variable_reads
from migrate.model.legacy import APIS, Kind, LegacyCall, Trait
from migrate.model.pipeline import Replicas
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import scopes, tree

_NOT_PASSED_ON = ("tensors", "enqueue_many", "num_threads")


def apply(work: Refactoring) -> bool:
    """Rewrite the first batcher of the cluster that is given such a block."""
    for batcher in work.calls(Kind.BATCHER):
        if (block := _block_of(batcher)) and (copies := replicas_of(block)) and _read_apart(work, copies):
            may_end = any(map(_may_end, work.cluster.calls.values()))
            (_write_join_of_blocks if may_end else _write_join)(work, batcher, block, copies)
            return True
    return False


def _may_end(stage: LegacyCall) -> bool:
    """Whether the stage counts epochs, takes from a dataset, or is a queue that someone may close."""
    return bool(stage.get("num_epochs")) or stage.has(Trait.ITERATES) or stage.kind is Kind.QUEUE


def _block_of(batcher: LegacyCall) -> ast.expr | None:
    """Return the batcher's only component, if it enqueues that row by row and has a joining twin."""
    has_twin = f"{batcher.name}_join" in APIS and isinstance(batcher.node.func, ast.Attribute)
    if not has_twin or batcher.has(Trait.JOINS) or batcher.get("keep_input"):
        return None
    match batcher.get("tensors"), batcher.get("enqueue_many"):
        case ast.List([block]), ast.Constant(True):
            is_private = not isinstance(block, ast.Name) or all(
                scopes.mutation_of(use) or use is block
                for binding in scopes.bindings_of(block)
                for use in scopes.uses_of(binding)
            )
            return block if is_private else None
    return None


def _read_apart(work: Refactoring, copies: Replicas) -> bool:
    """Whether the copies are alike, and each reads an example of its own. Crops of one image do not."""
    origins, loop = work.origins, copies.loop
    if not loop or not copies.count or variable_reads(copies):
        return False
    inside = [loop, *effects.scan(origins, [loop]).functions]
    reads = [found.maker for found in captures(origins, copies.item) if found.effect is Effect.STREAM]
    from_outside = [
        read
        for read in scopes.reads_in(loop)
        if not any(tree.contains(loop, binding.node) for binding in scopes.bindings_of(read))
    ]
    shares = any(found.effect is Effect.STREAM for read in from_outside for found in captures(origins, read))
    return bool(reads) and not shares and all(tree.within(read, inside) for read in reads)


def _write_join(work: Refactoring, batcher: LegacyCall, block: ast.expr, copies: Replicas) -> None:
    """Put the join in the batcher's place."""
    work.replace(copies.item, f"[{work.text(copies.item)}]")
    kept = {name: value for name, value in batcher.arguments.items() if name not in _NOT_PASSED_ON}
    given = [work.text(block), *(f"{name}={work.text(value)}" for name, value in kept.items())]
    work.rewrite_call(batcher.node, f"{work.text(batcher.node.func)}_join", given)


def _write_join_of_blocks(work: Refactoring, batcher: LegacyCall, block: ast.expr, copies: Replicas) -> None:
    """Put a join before the batcher, which makes the same blocks. So a last, partial block is still lost."""
    assert copies.count
    work.replace(copies.item, f"[{work.text(copies.item)}]")
    given = [work.text(block), work.text(copies.count)]
    given += [
        f"{name}={work.text(value)}" for name in ("shapes", "dynamic_pad") if (value := batcher.get(name))
    ]
    name, module = work.names.fresh(block, "block", "example_block"), work.text(tree.receiver(batcher.node))
    line = work.line(f"{name} = {module}.batch_join({', '.join(given)})", block)
    work.draft(block).above(tree.statement_of(block), line)
    work.replace(block, name)
