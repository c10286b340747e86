"""Turns a queue that is given its file names one by one, and then closed, into a producer of one epoch.

The producer needs a runner, which the program does not start. The conversion takes that need away again,
and without it the edit is not kept.
"""

import ast

from migrate.model.legacy import FILE_PRODUCER, Kind, LegacyCall, Trait
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import scopes, tree


def apply(work: Refactoring) -> bool:
    """Rewrite the first such queue of the cluster."""
    for queue in work.calls(Kind.QUEUE):
        target, statement = tree.assigned_to(queue.node), tree.statement_of(queue.node)
        if not isinstance(target, ast.Name) or not _holds_names_in_order(work, queue):
            continue
        block = tree.block_of(statement)
        ops = [_op_run_by(later, target.id) for later in block[block.index(statement) + 1 :]]
        count = next((at for at, op in enumerate(ops) if not _enqueued_name(op)), len(ops))
        close = ops[count] if 0 < count < len(ops) else None
        if not close or tree.last_name(close.func) != "close" or _has_other_ops(target, count + 1):
            continue
        names = ", ".join(work.text(name) for op in ops[:count] if (name := _enqueued_name(op)))
        producer = f"{work.spelling(target).v1}.train.{FILE_PRODUCER}"
        work.rewrite_call(queue.node, producer, [f"[{names}]", "num_epochs=1", "shuffle=False"])
        for op in filter(None, ops[: count + 1]):
            work.drop(tree.statement_of(op))
        return True
    return False


def _holds_names_in_order(work: Refactoring, queue: LegacyCall) -> bool:
    """Whether the queue is first in, first out, and has one component of strings."""
    types = queue.get("dtypes")
    names = [work.origins.external(item) for item in getattr(types, "elts", [types])] if types else []
    return names == ["tf.string"] and not queue.has(Trait.SHUFFLES) and not queue.get("shared_name")


def _op_run_by(statement: ast.stmt, queue: str) -> ast.Call | None:
    """Return the op of `queue.op(...).run()` or of `sess.run(queue.op(...))`, or None."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Call() as op, "run"), [], [])) | ast.Expr(
            ast.Call(ast.Attribute(_, "run"), [ast.Call() as op], [])
        ):
            return (
                op if isinstance(op.func, ast.Attribute) and scopes.name_of(op.func.value) == queue else None
            )
    return None


def _enqueued_name(op: ast.Call | None) -> ast.expr | None:
    """Return the `name` of `queue.enqueue([name])`, if that is a variable or a literal."""
    match op:
        case ast.Call(ast.Attribute(attr="enqueue"), [ast.List([ast.Name() | ast.Constant() as name])], []):
            return name
    return None


def _has_other_ops(queue: ast.Name, count: int) -> bool:
    """Whether the function makes more ops on the queue than the `count` that are known."""
    methods = [tree.method_call_on(use) for use in scopes.uses_of(scopes.binding_at(queue))]
    return sum(1 for found in methods if found and not found[0].startswith("dequeue")) > count
