"""Removes the start-up of queue runners, once no runner can remain."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from migrate.analysis.tf import sessions
from migrate.editing import syntax
from migrate.editing.draft import Draft
from migrate.model.edits import Edit
from migrate.rewrite.tidy import comments, coordinators
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import call_given, every_argument
from migrate.semantic.origins import Origins
from migrate.source.text import Source

_IS_A_LIBRARY = re.compile(r"tensorflow|^import threading$")


def starts_in(origins: Origins, paths: Iterable[Path]) -> list[ast.Call]:
    """Return the calls of `start_queue_runners` in the files."""
    modules = filter(
        None, map(origins.program.module, origins.program.matching("start_queue_runners", paths))
    )
    return [call for module in modules for call in sessions.calls_in(origins, module, "start_queue_runners")]


def remove_start(origins: Origins, draft: Draft, start: ast.Call) -> bool:
    """Remove the call, and its coordinator if idle.

    Return False, changing nothing, if its threads are needed.
    """
    statement, target = tree.statement_of(start), tree.assigned_to(start)
    if not isinstance(tree.parent(start), ast.Expr) and not isinstance(target, ast.Name):
        return False
    uses = scopes.uses_of(scopes.binding_at(target)) if target else []
    joins = [call for use in uses if (call := _join_of(use))]
    if len(joins) < len(uses) or any(len(scopes.bindings_of(use)) > 1 for use in uses):
        return False
    if any(
        isinstance(node, ast.Call) and node is not start and not coordinators.is_coordinator(origins, node)
        for node in ast.walk(start)
    ):
        return False
    idle = coordinators.remove_idle(origins, draft, start, joins)
    for gone in [statement, *idle]:
        draft.drop(gone)
        comments.revise(draft, gone, is_gone=True)
    makers = [maker for maker in coordinators.makers(origins, start) if tree.source_of(maker) is draft.source]
    staying = list(map(tree.statement_of, makers))
    if "Thread" not in draft.source.skeleton:
        staying += [other for gone in (statement, *idle) for other in _neighbours(gone)]
    for other in dict.fromkeys(staying):
        if not draft.is_removed(other):
            comments.drop_about(draft, other, comments.OF_RUNNERS)
    for join in (join for join in joins if tree.statement_of(join) not in idle):
        _join_without_threads(draft, join)
    return True


def _neighbours(statement: ast.stmt) -> list[ast.stmt]:
    """Return the statements right above and below this one, whose comments may be about it too."""
    block = tree.block_of(statement)
    at = block.index(statement)
    return block[max(at - 2, 0) : at + 2]


def _join_without_threads(draft: Draft, join: ast.Call) -> None:
    """Take the threads out of `coord.join`. It still raises the error that the coordinator was given."""
    source = draft.source
    keywords = [keyword for keyword in join.keywords if keyword.arg != "threads"]
    rest = [source.text[source.start(keyword) : source.end(keyword)] for keyword in keywords]
    rest += [f"stop_grace_period_secs={draft.text(argument)}" for argument in join.args[1:2]]
    draft.replace(join, f"{draft.text(join.func)}({', '.join(rest)})")


def _join_of(use: ast.expr) -> ast.Call | None:
    """Return the `coord.join(threads)` in which the threads are used here."""
    call = call_given(use)
    if call and isinstance(call.func, ast.Attribute) and call.func.attr == "join":
        return call if every_argument(call)[0] is use and len(call.args) < 3 else None
    return None


def remove_imports(draft: Draft, unused: set[str]) -> None:
    """Remove the imports of the names that the rewrite left without a use."""
    for statement in tree.index_of(draft.source.tree).imports:
        # Importing a module of the project may be needed for its effects; taking a name from it is not.
        is_ours = isinstance(statement, ast.ImportFrom) or _IS_A_LIBRARY.search(tree.text_of(statement))
        gone = [n for n, alias in enumerate(statement.names) if (alias.asname or alias.name) in unused]
        if is_ours and gone and len(gone) == len(statement.names):
            draft.drop(statement)
        elif is_ours and gone:
            code = syntax.without_imports(draft.text(statement), gone)
            draft.replace_span(draft.source.start(statement), draft.source.end(statement), code, statement)


def settings_of_queues(source: Source, unused: Iterable[str], edits: list[Edit]) -> Iterator[ast.stmt]:
    """Yield the assignments, such as `num_threads = 16`, whose every use has been rewritten away."""

    def is_edited(node: ast.expr) -> bool:
        return any(edit.start <= source.start(node) < edit.end for edit in edits)

    for name in (name for word in sorted(unused) for name in tree.index_of(source.tree).names.get(word, ())):
        statement = tree.parent(name)
        if not isinstance(statement, ast.Assign) or statement.targets != [name] or is_edited(name):
            continue
        uses, scope = scopes.uses_of(scopes.binding_at(name)), tree.scope_of(name)
        start, end = (
            (source.start(scope), source.end(scope)) if isinstance(scope, ast.stmt) else (0, len(source.text))
        )
        written = any(
            name.id in syntax.names_read(edit.text) for edit in edits if start <= edit.start <= end + 1
        )
        calls = [tree.last_name(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)]
        if uses and all(map(is_edited, uses)) and set(calls) <= {"int", "min", "max", "len"} and not written:
            yield statement


def remove_setting(draft: Draft, statement: ast.stmt) -> None:
    """Drop the assignment, unless a comment would be left without its subject."""
    comments.revise(draft, statement, is_gone=True)
    if not draft.comments_on(statement) and not draft.comments_above(statement):
        draft.drop(statement)


def global_settings(source: Source) -> Iterator[str]:
    """Yield the variables of a script that are named after a setting of the queues."""
    names = scopes.scope(source.tree).bindings
    return (name for name in names if re.search("capacity|threads|dequeue|queue_(size|examples)", name))
