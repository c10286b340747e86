"""What input code does only for sessions: turning eager execution off, and building summaries."""

import ast
from collections.abc import Callable
from pathlib import Path

from migrate.analysis.tf import effects, sessions
from migrate.analysis.tf.effects import Effect
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.tf2 import input_code
from migrate.semantic import tree
from migrate.semantic.origins import Origins

SWITCHES = ("disable_v2_behavior", "disable_eager_execution")


def move_out(drafting: Drafting, module: tree.Index, may_edit: Callable[[Path], bool]) -> list[ast.Call]:
    """Leaves turning eager execution off to the modules with sessions. Returns the calls that have gone."""
    origins, body = drafting.origins, module.source.tree.body
    calls = [each for each in sessions.calls_in(origins, module, *SWITCHES) if tree.parent(each) in body]
    calls = [each for each in calls if isinstance(tree.parent(each), ast.Expr)]
    if not calls or _needs_a_graph(origins, module):
        return []
    imports = _imports_by_sessions(origins, module, {module})
    if imports is None or not all(may_edit(tree.source_of(each).path) for each in imports):
        return []
    for each in calls:
        drafting.draft(each).drop(tree.statement_of(each))
    for statement in imports:
        has = {
            tree.last_name(e.func) for e in sessions.calls_in(origins, tree.index_of(statement), *SWITCHES)
        }
        if names := sorted({tree.last_name(each.func) for each in calls} - has):
            last = _last_in_row(origins, statement)
            following = tree.block_of(last)[tree.block_of(last).index(last) + 1 :][:1] or [last]
            lines = [f"{drafting.spelling(following[0]).v1}.{each}()" for each in names]
            drafting.draft(last).after(last, ["", *lines])
    return calls


def guard_summaries(drafting: Drafting, iterator: ast.Call) -> None:
    """For an iterator beside the pipeline. Some of the old summaries raise an error in eager mode."""
    first, draft = tree.statement_of(iterator), drafting.draft(iterator)
    for each in tree.block_of(first)[tree.block_of(first).index(first) :]:
        if each is not first and "_iterator(" in tree.text_of(each):  # What follows is about the batches.
            break
        is_call = isinstance(each, ast.Expr) and not draft.is_removed(each)
        if is_call and effects.scan(drafting.origins, [each]).has(Effect.SUMMARY):
            test = f"if not {drafting.spelling(each).tf}.executing_eagerly():"
            draft.before(each, [test, *drafting.nested([draft.text(each)], each)])
            draft.drop(each)


def _needs_a_graph(origins: Origins, module: tree.Index) -> bool:
    functions = [each for each in tree.statements(module.source.tree) if isinstance(each, tree.Function)]
    return "_iterator(" in module.source.skeleton or input_code.is_of_a_model(
        origins, [module.source.tree, *functions]
    )


def _imports_by_sessions(
    origins: Origins, module: tree.Index, seen: set[tree.Index]
) -> list[ast.stmt] | None:
    """The statements by which session code gets the module, through other input code too."""
    program, path = origins.program, module.source.path
    found: list[ast.stmt] = []
    for importer in map(program.module, program.imports.importers_of(path)):
        if not importer:
            return None
        if importer in seen:
            continue
        seen.add(importer)
        if _needs_a_graph(origins, importer):
            own = [each for each in importer.imports if path.stem in tree.text_of(each)]
            if len(own) != 1:
                return None
            found += own
        elif (further := _imports_by_sessions(origins, importer, seen)) is None:
            return None
        else:
            found += further
    return found


def _last_in_row(origins: Origins, statement: ast.stmt) -> ast.stmt:
    """Of the imports that follow it, and that cannot build a graph."""
    block = tree.block_of(statement)
    for each in block[block.index(statement) + 1 :]:
        if not isinstance(each, ast.Import | ast.ImportFrom) or _is_of_the_project(origins, each):
            break
        statement = each
    return statement


def _is_of_the_project(origins: Origins, statement: ast.Import | ast.ImportFrom) -> bool:
    imports, path = origins.program.imports, tree.source_of(statement).path
    if isinstance(statement, ast.ImportFrom):
        return bool(statement.level or imports.locate(path, statement.module or ""))
    return any(imports.locate(path, each.name) for each in statement.names)
