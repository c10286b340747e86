"""Parses statements with libcst, and moves them from one depth of indentation to another."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import libcst as cst

from migrate.editing.masking import Mask
from migrate.semantic import tree
from migrate.source.text import Source

# What a block consists of. An empty line may hold a comment.
Item = cst.EmptyLine | cst.SimpleStatementLine | cst.BaseCompoundStatement


@dataclass(frozen=True)
class Style:
    """How a file is laid out."""

    # One step of indentation.
    unit: str
    width: int
    # Some statements are indented with tabs, and some with spaces. libcst needs them alike.
    mixes_tabs: bool


@lru_cache(maxsize=8)
def style_of(source: Source) -> Style:
    """Return the file's commonest step of indentation, and the width that its lines keep to."""
    statements = [node for node in tree.statements(source.tree) if isinstance(node, ast.stmt)]
    blocks = [node for node in statements if isinstance(node, tree.Function | ast.With | ast.For | ast.If)]
    steps = (source.indent(block.body[0])[len(source.indent(block)) :] for block in blocks)
    unit = next((step for step, _ in Counter(filter(None, steps)).most_common(1)), "    ")
    is_narrow = sum(len(line) > 80 for line in source.lines) * 50 <= len(source.lines)
    mixes_tabs = {" ", "\t"} <= set("".join(map(source.indent, statements)))
    return Style(unit, 79 if is_narrow else 100, mixes_tabs)


def parse(source: Source, code: str, indent: str, mask: Mask) -> cst.Module:
    """Parse statements that stand at the indentation. Indented ones become the body of an `if`."""
    code = mask.hide(code)
    if style_of(source).mixes_tabs:
        code = re.sub(r"(?m)^ *+\t[ \t]*", lambda spaces: spaces[0].expandtabs(), code)
    return cst.parse_module(f"if 1:\n{code}" if indent else code)


def items_for(source: Source, lines: Sequence[str], indent: str, mask: Mask) -> list[Item]:
    """Parse new code, for a block with that indentation."""
    module = cst.parse_module(mask.hide("".join(f"{line}\n" for line in lines)))
    module = module.visit(_Shift(module, "", indent))
    return [*module.header, *module.body, *module.footer]


def dedented(source: Source, code: str, indent: str) -> str:
    """Return a statement, with the comments above it, as it reads outside its block."""
    mask = Mask(source)
    module = parse(source, code, indent, mask)
    module = module.visit(_Shift(module, indent, ""))
    if indent:
        module = module.with_changes(body=cst.ensure_type(module.body[0], cst.If).body.body)
    return mask.restore(module.code)


def assembled(items: Sequence[Item]) -> tuple[list[cst.BaseStatement], list[cst.EmptyLine]]:
    """Attach each empty line to the statement below it. Return the statements, and the lines left over."""
    statements: list[cst.BaseStatement] = []
    waiting: list[cst.EmptyLine] = []
    for item in items:
        if isinstance(item, cst.EmptyLine):
            waiting.append(item)
        else:
            statements.append(item.with_changes(leading_lines=[*waiting, *item.leading_lines]))
            waiting = []
    return statements, waiting


def beyond(spaces: str, indent: str) -> str:
    """Return the part of a line's indentation that lies to the right of its statement's."""
    if spaces.startswith(indent):
        return spaces[len(indent) :]
    return spaces.expandtabs()[len(indent.expandtabs()) :]


class _Shift(cst.CSTTransformer):
    """Moves the lines that libcst does not tie to their block: those after a backslash, or further left."""

    def __init__(self, module: cst.Module, old_indent: str, new_indent: str) -> None:
        self._unit, self._old, self._new = module.default_indent, old_indent, new_indent

    def _shifted(self, spaces: str) -> str:
        return self._new + beyond(spaces, self._old)

    def visit_Name(self, node: cst.Name) -> bool:
        return bool(node.lpar)

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return updated_node.with_changes(indent=updated_node.indent or self._unit)

    def leave_EmptyLine(self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine) -> cst.EmptyLine:
        if not updated_node.comment:
            return cst.EmptyLine(indent=False)
        if updated_node.indent:
            return updated_node
        return updated_node.with_changes(
            whitespace=cst.SimpleWhitespace(self._shifted(updated_node.whitespace.value))
        )

    def leave_ParenthesizedWhitespace(
        self, original_node: cst.ParenthesizedWhitespace, updated_node: cst.ParenthesizedWhitespace
    ) -> cst.ParenthesizedWhitespace:
        if updated_node.indent:
            return updated_node
        return updated_node.with_changes(
            last_line=cst.SimpleWhitespace(self._shifted(updated_node.last_line.value))
        )

    def leave_SimpleWhitespace(
        self, original_node: cst.SimpleWhitespace, updated_node: cst.SimpleWhitespace
    ) -> cst.SimpleWhitespace:
        if "\n" not in updated_node.value:
            return updated_node
        return cst.SimpleWhitespace(
            re.sub(r"(?<=\n)[ \t]*", lambda spaces: self._shifted(spaces[0]), updated_node.value)
        )
