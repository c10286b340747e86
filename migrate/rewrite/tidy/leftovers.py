"""What a rewrite leaves for the owner to read: words about the queues, and settings that nothing uses."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from migrate.editing import positions, syntax
from migrate.editing.draft import Draft
from migrate.model.edits import Edit
from migrate.model.findings import Note
from migrate.rewrite.tidy import comments
from migrate.semantic import scopes, tree
from migrate.source import lexer
from migrate.source.text import Source

_OF_QUEUES = re.compile(r"(?i)(?<![a-z])(en|de)?que(ue|ing)|runners?\b|coordinator|input.producer|队列")
_NAMES_A_QUEUE = re.compile(
    r"(?i)(?<![\w-])((en|de)?queue[sd]?|(en|de)?queu(e)?ing|input.producer)\b|shuffle_batch|train\.batch"
)
_OTHER_STARTS = re.compile(r"\bQueueRunners\(|\bQUEUE_RUNNERS\b")
_OWN_QUEUES = re.compile(r"\b(Joinable)?Queue\(|\bimport [Qq]ueue\b")
_PRINTS = re.compile(r"print\b|[\w.]*log\w*\.(info|debug|warn)")
_SETTINGS = re.compile(r"(?i)flags|args|opts?|config|cfg")


def _functions(source: Source, edits: Sequence[Edit]) -> list[tree.Function]:
    """Return the functions that the edits change."""
    return [
        node
        for node in tree.statements(source.tree)
        if isinstance(node, tree.Function)
        and any(source.start(node) <= edit.start <= source.end(node) for edit in edits)
    ]


def drop_comments(draft: Draft, edits: Sequence[Edit], may_have_runners: bool) -> None:
    """Remove the sentences on queues from a file that has none.

    Where a library may still add runners, only those go that say what is done with a queue.
    """
    source = draft.source
    if _OWN_QUEUES.search(source.skeleton):
        return
    subject = comments.HANDLES_A_QUEUE if may_have_runners else _NAMES_A_QUEUE
    for statement in tree.statements(source.tree):
        if isinstance(statement, ast.stmt):
            start, end = positions.comments_start(statement), positions.line_start(statement)
            if not any(edit.start < end and start < edit.end for edit in edits):
                comments.drop_about(draft, statement, subject)


def words(source: Source, edits: Sequence[Edit], after: str) -> Iterator[Note]:
    """Yield a note for each comment, docstring, message and start of runners, in a file that has none."""
    left = {token[0] for token in lexer.comments(after)}
    last = -2
    for comment in lexer.comments(source.text):
        if comment[0] in left and _OF_QUEUES.search(comment[0]):
            line = source.line_of(comment.start())
            if line > last + 1:
                yield _note(source, comment.start(), "This comment still speaks of queues.")
            last = line
    for start in _OTHER_STARTS.finditer(source.skeleton):
        if start[0] in after:
            yield _note(
                source,
                start.start(),
                "This starts no runner of this file now. Delete it if no other has one.",
            )
    for node in tree.statements(source.tree):
        if isinstance(node, ast.Expr) and any(line in after for line in _lines_on_queues(node)):
            kind = "docstring" if isinstance(node.value, ast.Constant) else "message"
            yield tree.note(node, f"This {kind} still speaks of queues.")


def _lines_on_queues(statement: ast.Expr) -> list[str]:
    """Return the lines that speak of queues, in a docstring or in a message that the statement prints."""
    if not isinstance(statement.value, ast.Constant) and not _PRINTS.match(tree.text_of(statement)):
        return []
    texts = [node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)]
    lines = [line.strip() for text in texts if isinstance(text, str) for line in text.splitlines()]
    return [line for line in lines if _OF_QUEUES.search(line)]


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
