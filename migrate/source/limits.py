"""How large and how deep a file may be. Far past these limits, libcst's parser crashes the process."""

import ast
from collections.abc import Sequence

from migrate.source import lexer

FILE_BYTES = 100_000_000
# A notebook's outputs do not count.
CODE_CHARACTERS = 1_000_000
NESTING = 500
STATEMENT_TERMS = 50_000

TOO_DEEP = f"nests more than {NESTING} levels deep, counting each link of a chain; split that statement"
_TOO_LONG = f"has a statement of more than {STATEMENT_TERMS:,} terms; move that data to a file of its own"
_BLOCKS = ("body", "handlers", "orelse", "finalbody")


def first_excess(module: ast.Module, text: str, starts: Sequence[int]) -> tuple[str, int] | None:
    """Return the cause and line of a statement that is too deep or too long, or None if there is none.

    `starts` holds the offset of each line.
    """
    pending: list[tuple[ast.stmt | ast.ExceptHandler, int]] = [(statement, 1) for statement in module.body]
    while pending:
        statement, depth = pending.pop()
        first, last = statement.lineno, statement.end_lineno or statement.lineno
        if body := getattr(statement, "body", None):
            first, last = (
                (getattr(statement, "decorator_list", None) or [statement])[0].lineno,
                body[0].lineno,
            )
            pending += [(inner, depth + 1) for name in _BLOCKS for inner in getattr(statement, name, ())]
        start, end = starts[first - 1], starts[last]
        # Each level takes a character at least, so most statements need no closer look.
        if depth + end - start > NESTING and (cause := _excess(statement, depth, text[start:end])):
            return cause, statement.lineno
    return None


def _excess(statement: ast.AST, depth: int, text: str) -> str:
    """Return which limit a statement passes without its blocks, as a message, or "".

    libcst nests some chains that `ast` keeps flat, so their length counts as depth.
    """
    if _longest_run_of_strings(text) > NESTING:
        return TOO_DEEP
    pending, terms = [(statement, depth)], 0
    while pending:
        node, depth = pending.pop()
        depth += len(node.values if isinstance(node, ast.BoolOp) else getattr(node, "generators", ()))
        if isinstance(node, ast.expr):
            terms += 1
        if depth > NESTING:
            return TOO_DEEP
        if terms > STATEMENT_TERMS:
            return _TOO_LONG
        for child in ast.iter_child_nodes(node):
            if child._fields and not (node is statement and isinstance(child, ast.stmt | ast.ExceptHandler)):
                pending.append((child, depth + 1))
    return ""


def _longest_run_of_strings(text: str) -> int:
    """Return the most string literals that stand side by side, or 0 if the text has too few to matter."""
    if text.count('"') + text.count("'") <= 2 * NESTING:
        return 0
    code, longest, run, end = lexer.skeleton(text), 0, 0, 0
    for token in lexer.strings(text):
        run = 1 if code[end : token.start()].strip(" \t\n\\") else run + 1
        longest, end = max(longest, run), token.end()
    return longest
