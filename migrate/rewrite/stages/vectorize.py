"""Edits per-example code so that it takes a batch. Each edit is small, so the owner's layout stays."""

import ast

from migrate.analysis.messages.changes import new_signature
from migrate.model.pipeline import AxisEdit, AxisEditKind
from migrate.rewrite.context import Context
from migrate.semantic import tree


def write(context: Context) -> None:
    """Make room for the axis of the batch in per-example code, and list the helpers that now take batches."""
    for edit in context.vectorized.edits:
        _write(context, edit)
    for function in context.vectorized.helpers:
        context.changes.append(new_signature(function, "now works on a whole batch."))


def _write(context: Context, edit: AxisEdit) -> None:
    node, draft = edit.node, context.draft(edit.node)
    text = edit.text.format(tf=context.spelling(node).tf) if "{" in edit.text else edit.text
    code, start, end = draft.source.skeleton, draft.source.start(node), draft.source.end(node)

    def put(first: int, last: int, new: str) -> None:
        is_line_end = draft.source.text[last : last + 1] == "\n"
        draft.replace_span(first, last, new.rstrip() if is_line_end else new, tree.statement_of(node))

    match edit.kind, node:
        case AxisEditKind.RENAME, ast.Attribute(attr=name):
            put(end - len(name), end, text)
        case AxisEditKind.INDEX, ast.Subscript(value=whole):
            bracket = code.index("[", draft.source.end(whole))
            put(bracket, bracket + 1, "[:, ")
        case AxisEditKind.ARGUMENT, _:
            put(end - 1, end, f"{'' if code[start : end - 1].rstrip().endswith(',') else ','} {text})")
        case AxisEditKind.LEAD, ast.List(elts=items) | ast.Tuple(elts=items):
            put(
                start,
                start + 1,
                code[start] + text + (", " if items else "," if isinstance(node, ast.Tuple) else ""),
            )
        case AxisEditKind.LEAD, _:
            draft.replace(node, f"[{text}] + {context.builtin('list', node)}({context.text(node)})")
        case _:
            draft.replace(node, text)
