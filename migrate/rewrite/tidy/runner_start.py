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
from migrate.source import lexer
from migrate.source.text import Source


def starts_in(origins: Origins, paths: Iterable[Path]) -> list[ast.Call]:
    modules = filter(
        None, map(origins.program.module, origins.program.matching("start_queue_runners", paths))
    )
    return [call for module in modules for call in sessions.calls_in(origins, module, "start_queue_runners")]


def remove_start(origins: Origins, draft: Draft, start: ast.Call) -> bool:
    """Returns False, and changes nothing, if the threads are used for more than joining them."""
    statement, target = tree.statement_of(start), tree.assigned_to(start)
    if not isinstance(tree.parent(start), ast.Expr) and not isinstance(target, ast.Name):
        return False
    uses = scopes.uses_of(scopes.binding_at(target)) if target else []
    joins = [call for use in uses if (call := _join_of(use))]
    if len(joins) < len(uses) or any(len(scopes.bindings_of(use)) > 1 for use in uses):
        return False
    if any(
        isinstance(each, ast.Call) and each is not start and not coordinators.is_coordinator(origins, each)
        for each in ast.walk(start)
    ):
        return False
    idle = coordinators.remove_idle(origins, draft, start, joins)
    for each in [statement, *idle]:
        draft.drop(each)
        comments.revise(draft, each, is_gone=True)
    for maker in coordinators.makers(origins, start):
        if tree.source_of(maker) is draft.source and not draft.is_removed(tree.statement_of(maker)):
            comments.drop_starting(draft, tree.statement_of(maker))
    for join in (each for each in joins if tree.statement_of(each) not in idle):
        # It still raises the error that the coordinator was given.
        rest = [
            draft.source.text[draft.source.start(k) : draft.source.end(k)]
            for k in join.keywords
            if k.arg != "threads"
        ]
        rest += [f"stop_grace_period_secs={draft.text(each)}" for each in join.args[1:2]]
        draft.replace(join, f"{draft.text(join.func)}({', '.join(rest)})")
    return True


def _join_of(use: ast.expr) -> ast.Call | None:
    call = call_given(use)
    if call and isinstance(call.func, ast.Attribute) and call.func.attr == "join":
        return call if every_argument(call)[0] is use and len(call.args) < 3 else None
    return None


def remove_imports(draft: Draft, unused: set[str]) -> None:
    """`unused` are the names that the rewrite left without a use."""
    for statement in tree.index_of(draft.source.tree).imports:
        # Importing a module of the project may be needed for its effects; taking a name from it is not.
        is_ours = isinstance(statement, ast.ImportFrom) or "tensorflow" in tree.text_of(statement)
        gone = [n for n, alias in enumerate(statement.names) if (alias.asname or alias.name) in unused]
        if is_ours and gone and len(gone) == len(statement.names):
            draft.drop(statement)
        elif is_ours and gone:
            code = syntax.without_imports(draft.text(statement), gone)
            draft.replace_span(draft.source.start(statement), draft.source.end(statement), code, statement)


def settings_of_queues(source: Source, unused: Iterable[str], edits: list[Edit]) -> Iterator[ast.stmt]:
    """Assignments such as `num_threads = 16` whose every use has been rewritten away."""

    def is_edited(node: ast.expr) -> bool:
        return any(edit.start <= source.start(node) < edit.end for edit in edits)

    for name in (each for word in sorted(unused) for each in tree.index_of(source.tree).names.get(word, ())):
        statement = tree.parent(name)
        if not isinstance(statement, ast.Assign) or statement.targets != [name] or is_edited(name):
            continue
        uses, scope = scopes.uses_of(scopes.binding_at(name)), tree.scope_of(name)
        start, end = (
            (source.start(scope), source.end(scope)) if isinstance(scope, ast.stmt) else (0, len(source.text))
        )
        near = [lexer.skeleton(edit.text) for edit in edits if start <= edit.start <= end + 1]
        written = any(re.search(rf"(?<![\w.]){name.id}\b(?!\s*=[^=])", each) for each in near)
        calls = [tree.last_name(each.func) for each in ast.walk(statement) if isinstance(each, ast.Call)]
        if uses and all(map(is_edited, uses)) and set(calls) <= {"int", "min", "max", "len"} and not written:
            yield statement


def remove_setting(draft: Draft, statement: ast.stmt) -> None:
    """Unless a comment would be left without its subject."""
    comments.revise(draft, statement, is_gone=True)
    if not draft.comments_on(statement) and not draft.comments_above(statement):
        draft.drop(statement)


def global_settings(source: Source) -> Iterator[str]:
    """The variables of a script that are named after a setting of the queues."""
    names = scopes.scope(source.tree).bindings
    return (each for each in names if re.search("capacity|threads|dequeue|queue_(size|examples)", each))
