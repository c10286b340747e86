"""What input code does only for sessions: turning eager execution off, and building summaries."""

import ast
from collections.abc import Callable
from pathlib import Path

from migrate.analysis.tf import effects, sessions
from migrate.analysis.tf.datasets import ITERATOR_MAKERS
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.model_code import is_of_a_model
from migrate.rewrite.file_style import Drafting
from migrate.semantic import tree
from migrate.semantic.origins import Origins

SWITCHES = ("disable_v2_behavior", "disable_eager_execution")


def move_out(drafting: Drafting, module: tree.Index, may_edit: Callable[[Path], bool]) -> list[ast.Call]:
    """Leave turning eager execution off to the importers that have sessions.

    Return the calls that have gone.
    """
    origins, body = drafting.origins, module.source.tree.body
    calls = [call for call in sessions.calls_in(origins, module, *SWITCHES) if tree.parent(call) in body]
    calls = [call for call in calls if isinstance(tree.parent(call), ast.Expr)]
    if not calls or _needs_a_graph(origins, module):
        return []
    imports = _imports_by_sessions(origins, module, {module})
    if imports is None or not all(may_edit(tree.source_of(statement).path) for statement in imports):
        return []
    for call in calls:
        drafting.draft(call).drop(tree.statement_of(call))
    for statement in imports:
        has = {
            tree.last_name(e.func) for e in sessions.calls_in(origins, tree.index_of(statement), *SWITCHES)
        }
        if names := sorted({tree.last_name(call.func) for call in calls} - has):
            last = _last_in_row(origins, statement)
            following = tree.block_of(last)[tree.block_of(last).index(last) + 1 :][:1] or [last]
            lines = [f"{drafting.spelling(following[0]).v1}.{name}()" for name in names]
            drafting.draft(last).after(last, ["", *lines])
    return calls


def guard_summaries(drafting: Drafting, iterator: ast.Call) -> None:
    """Build the summaries after an iterator beside the pipeline only in a graph. Some raise in eager mode."""
    first, draft = tree.statement_of(iterator), drafting.draft(iterator)
    if isinstance(outer := tree.parent(first), ast.If) and "executing_eagerly" in tree.text_of(outer.test):
        return
    for statement in tree.block_of(first)[tree.block_of(first).index(first) :]:
        if statement is not first and _makes_an_iterator(statement):  # What follows is about the batches.
            break
        is_call = isinstance(statement, ast.Expr) and not draft.is_removed(statement)
        if is_call and effects.scan(drafting.origins, [statement]).has(Effect.SUMMARY):
            test = f"if not {drafting.spelling(statement).tf}.executing_eagerly():"
            draft.before(statement, [test, *drafting.nested([draft.text(statement)], statement)])
            draft.drop(statement)


def _makes_an_iterator(code: ast.AST) -> bool:
    return any(isinstance(node, ast.Attribute) and node.attr in ITERATOR_MAKERS for node in tree.walk(code))


def _needs_a_graph(origins: Origins, module: tree.Index) -> bool:
    """Whether the module makes an iterator, or holds code of a model."""
    functions = [node for node in tree.statements(module.source.tree) if isinstance(node, tree.Function)]
    return _makes_an_iterator(module.source.tree) or is_of_a_model(origins, [module.source.tree, *functions])


def _imports_by_sessions(
    origins: Origins, module: tree.Index, seen: set[tree.Index]
) -> list[ast.stmt] | None:
    """Return the imports by which session code gets the module, through other input code too; None if
    unclear.
    """
    program, path = origins.program, module.source.path
    found: list[ast.stmt] = []
    for importer in map(program.module, program.imports.importers_of(path)):
        if not importer:
            return None
        if importer in seen:
            continue
        seen.add(importer)
        if _needs_a_graph(origins, importer):
            own = [statement for statement in importer.imports if path.stem in tree.text_of(statement)]
            if len(own) != 1:
                return None
            found += own
        elif (further := _imports_by_sessions(origins, importer, seen)) is None:
            return None
        else:
            found += further
    return found


def _last_in_row(origins: Origins, statement: ast.stmt) -> ast.stmt:
    """Return the last of the library imports that follow the statement. They cannot build a graph."""
    block = tree.block_of(statement)
    for following in block[block.index(statement) + 1 :]:
        if not isinstance(following, ast.Import | ast.ImportFrom) or _is_of_the_project(origins, following):
            break
        statement = following
    return statement


def _is_of_the_project(origins: Origins, statement: ast.Import | ast.ImportFrom) -> bool:
    imports, path = origins.program.imports, tree.source_of(statement).path
    if isinstance(statement, ast.ImportFrom):
        return bool(statement.level or imports.locate(path, statement.module or ""))
    return any(imports.locate(path, alias.name) for alias in statement.names)
