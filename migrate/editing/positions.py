"""Which lines of its file a statement takes, as offsets in the text."""

import ast

from migrate.semantic import tree
from migrate.source.notebook import CELL_BREAK

# A start, an end, and the text that takes the place of what lies between them.
Span = tuple[int, int, str]


def line_start(statement: ast.stmt) -> int:
    """Return the start of the statement's first line."""
    source = tree.source_of(statement)
    return source.line_starts[source.line_of(source.start(statement))]


def line_end(statement: ast.stmt) -> int:
    """Return the start of the line after the statement, or the end of the file."""
    source = tree.source_of(statement)
    return min(source.line_starts[source.line_of(source.end(statement)) + 1], len(source.text))


def comments_start(statement: ast.stmt, past_blanks: bool = True) -> int:
    """Return the start of the comment lines above the statement. A notebook's cell break ends them."""
    source = tree.source_of(statement)
    line = source.line_of(source.start(statement))
    while line and not source.skeleton[source.line_starts[line - 1] : source.line_starts[line]].strip():
        if source.lines[line - 1] == CELL_BREAK or not (past_blanks or source.lines[line - 1].strip()):
            break
        line -= 1
    return source.line_starts[line]


def stands_alone(statement: ast.stmt) -> bool:
    """Whether no other code shares the statement's lines."""
    source = tree.source_of(statement)
    before = source.skeleton[line_start(statement) : source.start(statement)]
    after = source.skeleton[source.end(statement) : line_end(statement)]
    return not before.strip() and not after.strip().strip(";")


def row_of(statement: ast.stmt) -> tuple[ast.stmt, ...]:
    """Return the statements that semicolons join to this one, with itself."""
    block = tree.block_of(statement)
    first = last = block.index(statement)
    while first and block[first - 1].end_lineno == block[first].lineno:
        first -= 1
    while last + 1 < len(block) and block[last].end_lineno == block[last + 1].lineno:
        last += 1
    return tuple(block[first : last + 1])
