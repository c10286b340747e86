"""Edits per-example code so that it takes a batch. Each edit is small, so the owner's layout stays."""

import ast
import tomllib
from functools import cache
from importlib.resources import files

from migrate.analysis.messages.changes import new_signature
from migrate.model.pipeline import AxisEdit, AxisEditKind
from migrate.rewrite.context import Context
from migrate.semantic import arguments, tree
from migrate.source.text import Source


def write(context: Context) -> None:
    """Make room for the axis of the batch in per-example code, and list the helpers that now take batches."""
    defined: dict[tuple[Source, str], str] = {}
    for edit in context.vectorized.edits:
        if edit.kind is AxisEditKind.HELPER:
            if (key := (tree.source_of(edit.node), edit.text)) not in defined:
                defined[key] = _define(context, edit)
            _call_helper(context, edit.node, defined[key])
        else:
            _write(context, edit)
    for function in context.vectorized.helpers:
        context.changes.append(new_signature(function, "now works on a whole batch."))


def _define(context: Context, edit: AxisEdit) -> str:
    """Write the edit's function for batches above the outermost statement that needs it. Return its name."""
    draft = context.draft(edit.node)
    users = [other.node for other in context.vectorized.edits if other.kind is AxisEditKind.HELPER]
    top = next(outer for outer in draft.source.tree.body if any(tree.contains(outer, user) for user in users))
    name = context.names.fresh(top, edit.text, f"_{edit.text}")
    spelling = context.spelling(top)
    code = _helpers()[edit.text].format(name=name, tf=spelling.tf, v1=spelling.v1)
    draft.above(top, ["", *(line.replace("    ", draft.unit) for line in code.splitlines()), ""])
    return name


@cache
def _helpers() -> dict[str, str]:
    return tomllib.loads(files(__package__).joinpath("batch_helpers.toml").read_text("utf-8"))


def _call_helper(context: Context, function: ast.expr, name: str) -> None:
    """Call the helper in the function's place. Arguments that were lined up under the bracket stay so."""
    draft, call = context.draft(function), tree.call_of(function)
    assert call
    source, shift = draft.source, len(name) - len(tree.text_of(function))
    draft.replace(function, name)
    for given in arguments.every_argument(call)[1:]:
        first = tree.parent(given) if isinstance(tree.parent(given), ast.keyword) else given
        assert isinstance(first, ast.expr | ast.keyword)
        if shift < 0 and first.lineno > call.lineno and first.col_offset == call.args[0].col_offset:
            draft.replace_span(source.start(first) + shift, source.start(first), "", tree.statement_of(call))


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
