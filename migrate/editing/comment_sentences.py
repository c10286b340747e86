"""Reads the comments of a statement as sentences, so that one can go and the others stay."""

import ast
import re
import textwrap
from collections.abc import Callable, Iterator

from migrate.editing.draft import Comment, Draft

_ENDS = re.compile(r"[.!?:。\uff01]\s*$")
_SENTENCE = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z])|(?<=[。\uff01])(?=.)")
_IS_CODE = re.compile(
    r"#+\s+#|#+\s*([\w.,\[\]() ]+[-+*/]?=(?!=)|[\w.]+\(|(for|if|while|with|def) .*:\s*$|return\b|print )"
)
_IS_KEPT = re.compile(r"TODO|FIXME|XXX|HACK|noqa|pylint:|type:|tfdata-migrate:|https?://")


def is_code(comment: str) -> bool:
    """Whether the comment is code that was put aside."""
    return bool(_IS_CODE.match(comment))


def remarks(draft: Draft, comments: list[Comment]) -> Iterator[list[Comment]]:
    """Group the comment lines over which one sentence runs. Commented-out code is left out."""
    lines: list[Comment] = []
    for comment in comments:
        words = comment.text.lstrip("#").strip()
        is_prose = bool(re.search(r"\w", words)) and not is_code(comment.text)
        is_next = lines and draft.source.line_of(comment.start) == draft.source.line_of(lines[-1].start) + 1
        is_open = (
            lines
            and not _ENDS.search(lines[-1].text)
            and (not words[:1].isupper() or len(lines[-1].text) > 60)
        )
        if lines and not (is_prose and is_next and is_open):
            yield lines
            lines = []
        if is_prose:
            lines.append(comment)
    if lines:
        yield lines


def drop(draft: Draft, lines: list[Comment], statement: ast.stmt, goes: Callable[[str], object]) -> None:
    """Remove each sentence of the lines for which `goes` holds."""
    if any(_IS_KEPT.search(line.text) for line in lines):
        return
    old = _SENTENCE.split(" ".join(line.text.lstrip("#").strip() for line in lines))
    new = [sentence for sentence in old if not goes(sentence)]
    if new == old:
        return
    lead = lines[0].text[: len(lines[0].text) - len(lines[0].text.lstrip("# "))]
    width = max(len(line.text) for line in lines) + 8 if len(lines) > 1 else 1000
    rows = textwrap.wrap(
        " ".join(new), width, initial_indent=lead, subsequent_indent=lead, break_long_words=False
    )
    if len(rows) <= len(lines):
        for n, line in enumerate(lines):
            draft.reword(line, rows[n] if n < len(rows) else "", statement)
