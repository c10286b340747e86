"""Edits per-example code so that it takes a batch. Each edit is small, so the owner's layout stays."""

import ast

from migrate.model.pipeline import Shift, Shifted
from migrate.rewrite.context import Writer
from migrate.semantic import tree


def write(writer: Writer) -> None:
    for each in writer.vectorized.edits:
        _write(writer, each)
    for function in writer.vectorized.helpers:
        writer.changes.append(f"{function.name}() ({tree.where(function)}) now works on a whole batch.")


def _write(writer: Writer, edit: Shifted) -> None:
    node, draft = edit.node, writer.draft(edit.node)
    text = edit.text.format(tf=writer.say(node).tf) if "{" in edit.text else edit.text
    code, start, end = draft.source.skeleton, draft.source.start(node), draft.source.end(node)

    def put(first: int, last: int, new: str) -> None:
        is_line_end = draft.source.text[last : last + 1] == "\n"
        draft.replace_span(first, last, new.rstrip() if is_line_end else new, tree.statement_of(node))

    match edit.how, node:
        case Shift.RENAME, ast.Attribute(attr=name):
            put(end - len(name), end, text)
        case Shift.INDEX, ast.Subscript(value=whole):
            bracket = code.index("[", draft.source.end(whole))
            put(bracket, bracket + 1, "[:, ")
        case Shift.ARGUMENT, _:
            put(end - 1, end, f"{'' if code[start : end - 1].rstrip().endswith(',') else ','} {text})")
        case Shift.LEAD, ast.List(elts=items) | ast.Tuple(elts=items):
            put(start, start + 1, code[start] + text + (", " if items else "," * isinstance(node, ast.Tuple)))
        case Shift.LEAD, _:
            draft.replace(node, f"[{text}] + {writer.builtin('list', node)}({writer.text(node)})")
        case _:
            draft.replace(node, text)
