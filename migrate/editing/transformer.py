"""Inserts and removes statements with libcst, in just the functions that change.

libcst does not write every file back byte for byte, and the changes of several pipelines have to be applied
in any combination. So the transformer puts markers around each change, and only the lines between them go
into the file.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

import libcst as cst

from migrate.editing import layout, positions
from migrate.editing.layout import Item
from migrate.editing.masking import Mask
from migrate.editing.positions import Span
from migrate.semantic import tree
from migrate.source.text import Source

Lines = list[str]
_OPENING, _CLOSING = "#\u02ac", "\u02ac"
_MARKED = re.compile(rf"(?ms)^([ \t]*){_OPENING}(\d+)\n(.*?)^[ \t]*{_CLOSING}\n")


class Removal(Enum):
    # The comments above the statement stay where they are.
    DROPPED = auto()
    # They have gone elsewhere with it, and so have the blank lines among them.
    MOVED = auto()


@dataclass
class StatementChange:
    """The new code around one statement, and whether the statement itself goes."""

    above_comments: Lines = field(default_factory=list)
    # Several lists, since some are reserved first and filled later.
    slots_before: list[Lines] = field(default_factory=list)
    after: Lines = field(default_factory=list)
    removal: Removal | None = None

    @property
    def before(self) -> Lines:
        return [line for slot in self.slots_before for line in slot]

    @property
    def leaves_nothing(self) -> bool:
        return bool(self.removal) and not (self.above_comments or self.before or self.after)


def apply(
    source: Source, changes: Mapping[ast.stmt, StatementChange], text_of: Callable[[ast.stmt], str]
) -> Iterator[tuple[Span, ast.stmt]]:
    """Yield the changed lines, each with its statement. `text_of` gives a statement as it now reads."""
    by_unit: dict[tuple[ast.stmt, ...], dict[ast.stmt, StatementChange]] = defaultdict(dict)
    for statement, change in changes.items():
        by_unit[_unit_of(statement)][statement] = change
    for unit in sorted(by_unit, key=lambda unit: tree.end(unit[0])):
        module, mask = _parsed(unit)
        editor = _StatementEditor(unit, by_unit[unit], text_of, mask)
        yield from editor.changed_lines(mask.restore(module.visit(editor).code))


def _unit_of(statement: ast.stmt) -> tuple[ast.stmt, ...]:
    """Return what libcst has to parse for the statement: its outermost function, or its top-level line."""
    around = [node for node in tree.lineage(statement) if isinstance(node, ast.stmt)]
    functions = [node for node in around if isinstance(node, tree.Function)]
    return positions.row_of((functions or around)[-1])


@lru_cache(maxsize=16)
def _parsed(unit: tuple[ast.stmt, ...]) -> tuple[cst.Module, Mask]:
    source = tree.source_of(unit[0])
    code = source.text[positions.comments_start(unit[0]) : positions.line_end(unit[-1])]
    # A comment belongs to the statement below it. libcst would give an indented one to the block above.
    code = re.sub(r"(?m)^[ \t]+(?=#|$)", "", code).removesuffix("\n") + "\n"
    mask = Mask(source)
    module = layout.parse(source, code, source.indent(unit[0]), mask)
    first, *rest = module.body
    first = first.with_changes(leading_lines=[*module.header, *first.leading_lines])
    return module.with_changes(header=[], body=[first, *rest]), mask


@dataclass(frozen=True)
class _Marked:
    """What a pair of markers stands for."""

    statement: ast.stmt
    old_lines: int = 0
    # For statements that shared a line: the stretch of that line which is replaced, and what opens the text.
    within_line: Span | None = None


class _StatementEditor(cst.CSTTransformer):
    def __init__(
        self,
        unit: tuple[ast.stmt, ...],
        changes: Mapping[ast.stmt, StatementChange],
        text_of: Callable[[ast.stmt], str],
        mask: Mask,
    ) -> None:
        self._unit, self._source = unit, tree.source_of(unit[0])
        self._changes, self._text_of, self._mask = dict(changes), text_of, mask
        # Both trees have the same statements in the same order. An indented unit has an `if` around it.
        inside = [node for top in unit for node in tree.walk(top) if isinstance(node, ast.stmt)]
        self._order = iter(
            [*([None] if self._source.indent(unit[0]) else []), *sorted(inside, key=tree.start)]
        )
        self._statements: dict[cst.CSTNode, ast.stmt] = {}
        self._marked: list[_Marked] = []
        self._emptied_finally: set[ast.stmt] = set()

    def on_visit(self, node: cst.CSTNode) -> bool:
        is_statement = isinstance(node, cst.BaseSmallStatement | cst.BaseCompoundStatement)
        if is_statement and (statement := next(self._order)):
            self._statements[node] = statement
        return not isinstance(
            node, cst.BaseSmallStatement | cst.BaseExpression | cst.Parameters | cst.EmptyLine
        )

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        if self._source.indent(self._unit[0]):
            return updated_node
        body, footer = layout.assembled(self._edited_block(original_node.body, updated_node.body))
        return updated_node.with_changes(body=body, footer=[*footer, *updated_node.footer])

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        first = self._row(original_node.body[0])[0]
        if self._goes_with_its_header(first):
            return original_node
        body, footer = layout.assembled(self._edited_block(original_node.body, updated_node.body))
        return updated_node.with_changes(body=body, footer=[*footer, *updated_node.footer])

    def leave_SimpleStatementSuite(
        self, original_node: cst.SimpleStatementSuite, updated_node: cst.SimpleStatementSuite
    ) -> cst.BaseSuite:
        """Give the statements after a colon a block of their own."""
        row = self._row(original_node)
        if self._changes.keys().isdisjoint(row) or self._goes_with_its_header(row[0]):
            return original_node
        source, unit = self._source, layout.style_of(self._source).unit
        colon = len(source.text[: source.start(row[0])].rstrip())
        marked = _Marked(row[0], _line_count(row) - 1, (colon, source.end(row[-1]), "\n"))
        body, footer = layout.assembled(self._mark(marked, self._one_to_a_line(row), unit))
        return cst.IndentedBlock(body, footer=footer, indent=unit)

    def _row(self, line: cst.CSTNode) -> list[ast.stmt]:
        is_simple = isinstance(line, cst.SimpleStatementLine | cst.SimpleStatementSuite)
        return [self._statements[node] for node in (getattr(line, "body", ()) if is_simple else [line])]

    def _goes_with_its_header(self, first: ast.stmt) -> bool:
        """Remove the header of a block that loses all its statements, and say so; or give it a `pass`."""
        block, owner = tree.block_of(first), tree.parent(first)
        changes = [self._changes.get(statement, StatementChange()) for statement in block]
        if not all(change.leaves_nothing for change in changes):
            return False
        is_scope = isinstance(owner, ast.With) and not any(item.optional_vars for item in owner.items)
        if isinstance(owner, ast.With | ast.For) and (is_scope or isinstance(owner, ast.For)):
            change = self._changes.setdefault(owner, StatementChange())
            change.removal = change.removal or Removal.DROPPED
        elif isinstance(owner, ast.Try) and block is owner.finalbody and owner.handlers:
            self._emptied_finally.add(owner)
        else:
            changes[-1].slots_before.append(["pass"])
            return False
        return True

    def _edited_block(self, originals: Sequence[cst.CSTNode], updated: Sequence[cst.CSTNode]) -> list[Item]:
        items: list[Item] = []
        for original, line in zip(originals, updated, strict=True):
            assert isinstance(line, cst.SimpleStatementLine | cst.BaseCompoundStatement)
            row = self._row(original)
            if self._changes.keys().isdisjoint(row):
                items += self._kept(line, row[0])
            elif len(row) == 1:
                items += self._edited_statement(line, row[0])
            else:
                items += [*line.leading_lines, *self._edited_row(row)]
        return items

    def _kept(
        self, line: cst.SimpleStatementLine | cst.BaseCompoundStatement, statement: ast.stmt
    ) -> list[Item]:
        """Return the statement, without its `finally` clause if that is empty now."""
        if statement not in self._emptied_finally:
            return [line]
        assert isinstance(statement, ast.Try)
        clause = cst.ensure_type(cst.ensure_type(line, cst.Try).finalbody, cst.Finally)
        source = self._source
        keyword = source.line_of(source.skeleton.rindex("finally", 0, source.start(statement.finalbody[0])))
        removal = _Marked(statement, (statement.end_lineno or 0) - keyword)
        return [line.with_changes(finalbody=None), *clause.leading_lines, *self._mark(removal, [])]

    def _edited_statement(
        self, line: cst.SimpleStatementLine | cst.BaseCompoundStatement, statement: ast.stmt
    ) -> list[Item]:
        change, above = self._changes[statement], list(line.leading_lines)
        inserted = _Marked(statement)
        if change.removal is Removal.MOVED:
            gap = [""] if above and not above[0].comment else []
            new = [line for lines in (change.above_comments, change.before) if lines for line in gap + lines]
            removal = _Marked(statement, len(above) + _line_count([statement]))
            return [*self._mark(inserted, new), *self._mark(removal, []), *self._mark(inserted, change.after)]
        blanks = [number for number, empty in enumerate(above, 1) if not empty.comment]
        first_comment = max(blanks, default=0)
        items: list[Item] = [
            *above[:first_comment],
            *self._mark(inserted, change.above_comments),
            *above[first_comment:],
            *self._mark(inserted, change.before),
        ]
        if change.removal:
            items += self._mark(_Marked(statement, _line_count([statement])), [])
        else:
            items += self._kept(line.with_changes(leading_lines=[]), statement)
        return items + self._mark(inserted, change.after)

    def _edited_row(self, row: list[ast.stmt]) -> list[Item]:
        lines, source = self._one_to_a_line(row), self._source
        within_line = (source.start(row[0]), source.end(row[-1]), "") if any(lines) else None
        return self._mark(_Marked(row[0], _line_count(row), within_line), lines if any(lines) else [])

    def _one_to_a_line(self, row: list[ast.stmt]) -> Lines:
        lines: Lines = []
        for statement in row:
            change = self._changes.get(statement, StatementChange())
            own = [] if change.removal else [self._text_of(statement)]
            lines += [*change.above_comments, *change.before, *own, *change.after]
        return lines

    def _mark(self, marked: _Marked, lines: Lines, deeper: str = "") -> list[Item]:
        """Parse the new lines, and put markers around them."""
        if not lines and not marked.old_lines:
            return []
        self._marked.append(marked)
        indent = self._source.indent(marked.statement) + deeper
        opening = cst.EmptyLine(comment=cst.Comment(f"{_OPENING}{len(self._marked) - 1}"))
        new = layout.items_for(self._source, lines, indent, self._mask) if lines else []
        # A statement closes it, since libcst would fill a block of nothing but comments with a `pass`.
        return [opening, *new, cst.SimpleStatementLine([cst.Expr(cst.Name(_CLOSING))])]

    def changed_lines(self, printed: str) -> Iterator[tuple[Span, ast.stmt]]:
        """Yield the marked lines of the printed unit, each with the stretch of the file that it replaces."""
        source, done = self._source, 0
        line = source.line_of(positions.comments_start(self._unit[0])) - bool(source.indent(self._unit[0]))
        for found in _MARKED.finditer(printed):
            marked, text = self._marked[int(found[2])], found[3]
            if layout.style_of(source).mixes_tabs and not marked.within_line:
                text = re.sub(f"(?m)^{found[1]}", source.indent(marked.statement), text)
            line += printed.count("\n", done, found.start())
            done, first, line = found.end(), line, line + marked.old_lines
            start, end = (min(source.line_starts[number], len(source.text)) for number in (first, line))
            if marked.within_line:
                start, end, lead = marked.within_line
                text = lead + (text.rstrip("\n") if lead else text.strip())
            elif text and start and source.text[start - 1] != "\n":
                text = f"\n{text}"  # The file's last line had no line break.
            yield (start, end, text), marked.statement


def _line_count(row: Sequence[ast.stmt]) -> int:
    source = tree.source_of(row[0])
    return source.line_of(source.end(row[-1])) - source.line_of(source.start(row[0])) + 1
