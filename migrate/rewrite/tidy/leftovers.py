"""What a rewrite leaves for the owner to read: words about the queues, and settings that nothing uses."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from migrate.editing import comment_sentences, syntax
from migrate.editing.draft import Draft
from migrate.model.edits import Edit
from migrate.model.findings import Note
from migrate.rewrite.tidy import comments
from migrate.semantic import scopes, tree
from migrate.source import lexer
from migrate.source.text import Source

_OF_QUEUES = re.compile(r"(?i)(?<![a-z])(en|de)?que(ue|ing)|runners?\b|coordinator|input.producer|队列")
_OWN_QUEUES = re.compile(r"Queue\(|\bimport [Qq]ueue\b")
_SETTINGS = re.compile(r"(?i)flags|args|opts?|config|cfg")


def _functions(source: Source, edits: Sequence[Edit]) -> list[tree.Function]:
    """Return the functions that the edits change."""
    return [
        node
        for node in tree.statements(source.tree)
        if isinstance(node, tree.Function)
        and any(source.start(node) <= edit.start <= source.end(node) for edit in edits)
    ]


def reword(draft: Draft, edits: Sequence[Edit]) -> None:
    """In and above the changed functions, correct each comment that only calls the dataset a queue."""
    source = draft.source
    if _OWN_QUEUES.search(source.skeleton):
        return
    inside = {node for function in _functions(source, edits) for node in tree.walk_scope(function)}
    for statement in sorted((node for node in inside if isinstance(node, ast.stmt)), key=tree.start):
        above = draft.comments_above(statement, blanks=True)
        for lines in comment_sentences.remarks(draft, above):
            is_edited = any(e.start <= lines[-1].end and lines[0].start < e.end for e in edits)
            if not is_edited and all(_OF_QUEUES.search(line.text) for line in lines):
                comment_sentences.revise(
                    draft, lines, statement, lambda old: comments.of_datasets(old) or old
                )


def words(source: Source, edits: Sequence[Edit], after: str) -> Iterator[Note]:
    """Yield a note for each comment and docstring that still speaks of queues, in a file that has none."""
    left = {token[0] for token in lexer.comments(after)}
    last = -2
    for comment in lexer.comments(source.text):
        if comment[0] in left and _OF_QUEUES.search(comment[0]):
            line = source.line_of(comment.start())
            if line > last + 1:
                yield _note(source, comment.start(), "This comment still speaks of queues.")
            last = line
    for function in _functions(source, edits):
        if _OF_QUEUES.search(ast.get_docstring(function) or ""):
            yield tree.note(function.body[0], f"The docstring of {function.name}() still speaks of queues.")


def _note(source: Source, offset: int, text: str) -> Note:
    line = source.line_of(offset)
    at = ast.Pass(lineno=line + 1, col_offset=0, end_lineno=line + 1, end_col_offset=0)
    return Note(source.place(at), text, source.lines[line])


def unused(source: Source, edits: Sequence[Edit], is_read: Callable[[str], bool]) -> Iterator[Note]:
    """Yield a note for each parameter and flag that only the queues used.

    `is_read` says if an attribute still is.
    """

    def is_edited(node: ast.expr | ast.arg) -> bool:
        return any(edit.start <= source.start(node) < edit.end for edit in edits)

    for function in _functions(source, edits):
        near = [e.text for e in edits if source.start(function) <= e.start <= source.end(function) + 1]
        written = syntax.names_read("\n".join(near))
        for parameter in scopes.parameters_of(function):
            uses = scopes.uses_of(scopes.binding_at(parameter))
            is_kept = not is_edited(parameter) and parameter.arg not in (*written, scopes.self_name(function))
            if uses and is_kept and all(map(is_edited, uses)):
                yield tree.note(
                    parameter, f"Nothing uses the parameter `{parameter.arg}` of {function.name}() now."
                )
    for name, (first, *_) in sorted(tree.index_of(source.tree).attributes.items()):
        if _SETTINGS.fullmatch(tree.last_name(first.value)) and is_edited(first) and not is_read(name):
            yield tree.note(first, f"Nothing uses the setting {tree.brief(first)} now.")
