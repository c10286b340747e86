"""Writes the comment that turns a finding off."""

import re

from lsprotocol import types

from migrate.server.documents import Document
from migrate.source import lexer

_LISTED = re.compile(r"#\s*tfdata-migrate:\s*ignore\[([^\]]*)(?=\])")


def ignore_edit(document: Document, line: int, rule: str) -> types.TextEdit:
    """Return the edit that adds or extends an ignore comment for the statement on a line, counted from 0."""
    lines = [row.rstrip("\r\n") for row in document.lines]
    text = "\n".join(lines) + "\n"
    code = lexer.skeleton(text)
    # No comment can stand inside a string or after a backslash.
    line_end = re.compile(r"(?<!\\)\n|\n\Z").search(code, sum(len(row) + 1 for row in lines[:line]))
    assert line_end
    line = text.count("\n", 0, line_end.start())
    code_length = len(code[line_end.start() - len(lines[line]) : line_end.start()].rstrip())
    if listed := _LISTED.search(lines[line], code_length):
        start = end = listed.end()
        new = f", {rule}" if listed[1].strip() else rule
    else:
        start, end = len(lines[line].rstrip()), len(lines[line])
        new = f"  # tfdata-migrate: ignore[{rule}]"
    return types.TextEdit(types.Range(document.position(line, start), document.position(line, end)), new)
