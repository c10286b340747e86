"""Small edits that let per-example code see inside a map what it saw outside."""

import ast

from migrate.model.findings import ChangeKind
from migrate.rewrite.context import Context
from migrate.semantic import arguments, tree


def write(context: Context) -> None:
    """Make constants that decide shapes static, slice variables' initial values, and keep lists of one."""
    streams = context.cluster.streams
    for read in dict.fromkeys(read for stream in streams for read in stream.constants_in_shapes):
        tf = context.spelling(read).tf
        value = f"{tf}.get_static_value({context.text(read)})"
        context.draft(read).replace(
            read, value if _goes_to_an_op(context, read) else f"{tf}.constant({value})"
        )
    for read in context.cluster.initial_values:
        text = f"{tree.where(read)} now slices the initial value of {tree.brief(read)}, not a restored one."
        context.draft(read).replace(read, f"{context.operand(read)}.initial_value")
        context.list_change(ChangeKind.RUNS_ONCE, read, text)
    for call in sorted({call for stream in streams for call in stream.lists_of_one}, key=tree.end):
        draft, end = context.draft(call), tree.source_of(call).end(call)
        comma = "" if draft.source.skeleton[: end - 1].rstrip().endswith(",") else ","
        draft.replace_span(end - 1, end, f"{comma} strict=True)[0]", tree.statement_of(call))


def _goes_to_an_op(context: Context, read: ast.AST) -> bool:
    """Whether the value is given to a TensorFlow op, which takes an array as it takes a tensor."""
    while isinstance(tree.parent(read), ast.List | ast.Tuple):
        read = tree.parent(read)
    call = arguments.call_given(read)
    return bool(call and context.origins.external(call.func).startswith("tf."))
