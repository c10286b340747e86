"""Removes the start-up of queue runners, once no runner can remain."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from migrate.analysis.facts import sessions
from migrate.editing import syntax
from migrate.editing.draft import Draft
from migrate.model.edits import Edit
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import call_given, every_argument
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import Binding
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
        isinstance(each, ast.Call) and each is not start and not _is_coordinator(origins, each)
        for each in ast.walk(start)
    ):
        return False
    draft.drop(statement)
    idle = _idle_coordinator(origins, start, joins)
    for each in idle:
        draft.drop(each)
    _explain_comment(draft, statement, idle)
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


def _explain_comment(draft: Draft, start: ast.stmt, idle: list[ast.stmt]) -> None:
    """The owner's comment stays, so it must not be left to announce something that no longer happens."""
    block = tree.block_of(start)
    first = block.index(start)
    while first and block[first - 1] in idle and not _comment_on(block[first]):
        first -= 1
    if re.search(r"(?i)queue|thread|runner|coord|队列|线程", _comment_on(block[first])):
        draft.before(start, ["# No longer needed: tf.data runs its own threads."])


def _comment_on(statement: ast.stmt) -> str:
    """The comments right above the statement and at its end."""
    lines = tree.source_of(statement).lines
    first = statement.lineno - 1
    while first and lines[first - 1].lstrip().startswith("#"):
        first -= 1
    return " ".join(each[0] for each in lexer.comments("\n".join(lines[first : statement.end_lineno])))


def _join_of(use: ast.expr) -> ast.Call | None:
    call = call_given(use)
    if call and isinstance(call.func, ast.Attribute) and call.func.attr == "join":
        return call if every_argument(call)[0] is use and len(call.args) < 3 else None
    return None


def _is_coordinator(origins: Origins, node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and origins.external(node.func).endswith(".Coordinator")


def _idle_coordinator(origins: Origins, start: ast.Call, joins: list[ast.Call]) -> list[ast.stmt]:
    """The statements of a coordinator that does nothing but stop and join these runners."""
    for binding, made in _coordinators_given(origins, start):
        uses = [each for each in scopes.uses_of(binding) if not tree.contains(start, each)]
        statements = [found for each in uses if (found := _stop_or_join(each, joins))]
        if len(statements) == len(uses) and all(_can_go(each, statements) for each in statements):
            return [made, *statements]
    return []


def _coordinators_given(origins: Origins, start: ast.Call) -> Iterator[tuple[Binding, ast.stmt]]:
    """Each with the one statement that makes it."""
    for name in (each for each in every_argument(start) if isinstance(each, ast.Name)):
        bindings = scopes.bindings_of(name)
        for binding in bindings if len(bindings) == 1 else ():
            made = tree.parent(binding.node) if isinstance(binding.node, ast.Name) else None
            if (
                isinstance(made, ast.Assign)
                and len(made.targets) == 1
                and _is_coordinator(origins, made.value)
            ):
                yield binding, made


def _stop_or_join(use: scopes.Variable, joins: list[ast.Call]) -> ast.Expr | None:
    """The statement, if all that it does with the coordinator is to wind the runners down."""
    method, call = tree.method_call_on(use) or ("", None)
    if not call or len(scopes.bindings_of(use)) != 1:
        return None
    winds_down = call in joins or (method in ("request_stop", "join") and not every_argument(call))
    return statement if winds_down and isinstance(statement := tree.parent(call), ast.Expr) else None


def _can_go(statement: ast.stmt, others: list[ast.Expr]) -> bool:
    """A `try` with nothing but a `finally` cannot lose that, and a comment would be left with no subject."""
    owner, block = tree.parent(statement), tree.block_of(statement)
    is_only_clause = isinstance(owner, ast.Try) and block is owner.finalbody and not owner.handlers
    return not (is_only_clause and all(each in others for each in block)) and not _comment_on(statement)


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
        if not isinstance(statement, ast.Assign) or statement.targets != [name] or _comment_on(statement):
            continue
        uses = scopes.uses_of(scopes.binding_at(name))
        written = any(re.search(rf"\b{name.id}\b(?!\s*=[^=])", lexer.skeleton(edit.text)) for edit in edits)
        is_pure = not any(isinstance(each, ast.Call) for each in ast.walk(statement))
        if uses and all(map(is_edited, uses)) and is_pure and not written:
            yield statement
