"""Respells the input code for TensorFlow 2, and lists what still keeps it from running there."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from migrate.analysis.iterators import input_code
from migrate.analysis.tf import sessions
from migrate.editing.revision import Revision
from migrate.model.findings import Note
from migrate.model.handover import DatasetIterator
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.respell import contrib, graph_mode, operators, per_image_standardization, respelling
from migrate.rewrite.respell.table import table
from migrate.semantic import tree
from migrate.semantic.origins import Origins


def respell_input_code(
    revision: Revision,
    iterators: Sequence[DatasetIterator],
    functions: Sequence[tree.Function],
    may_edit: Callable[[Path], bool],
    is_upgraded: Callable[[Path], bool],
) -> list[Note]:
    """Respell the code behind the iterators and the functions that give datasets. Return what is left."""
    origins, drafting = revision.origins, Drafting(revision.origins, revision.names, compat=True)
    datasets = [iterator.dataset for iterator in iterators if not iterator.is_callers]
    by_file: dict[Path, set[ast.AST]] = defaultdict(set)
    for node in input_code.find(origins, datasets, functions):
        by_file[tree.source_of(node).path].add(node)
    notes: list[Note] = []
    for path, nodes in sorted(by_file.items()):
        if may_edit(path):
            notes += _respell_file(revision, drafting, path, nodes, is_upgraded(path))
        elif any(_is_old(origins, node) for node in nodes):
            notes.append(
                _at_top(revision, path, "This input code is left out of the run, and keeps its old names.")
            )
    for iterator in iterators:
        if iterator.is_aside:
            graph_mode.guard_summaries(drafting, iterator.call)
    edits = drafting.edits()
    if flaw := revision.flaw(edits):
        notes.append(_at_top(revision, edits[0].path, f"The input code keeps its old names: {flaw}."))
    else:
        revision.apply(edits)
    return notes


def _respell_file(
    revision: Revision, drafting: Drafting, path: Path, nodes: set[ast.AST], is_upgraded: bool
) -> Iterator[Note]:
    """Respell one file's input code, and yield a note for all that is left to its owner."""
    module = tree.index_of(revision.source(path).tree)
    respelled = respelling.respell(drafting, nodes, is_upgraded)
    yield from (revision.note(node, operators.NOTICE) for node in respelled.comparisons)
    if not is_upgraded:
        respelling.respell_imports(drafting, module)
    dropped = contrib.drop_unused(drafting, module.source)
    needed: list[ast.expr | ast.stmt] = [*contrib.imports_in(module.source), *respelled.gone]
    missing = {tree.brief(node): node for node in reversed(needed) if not tree.within(node, dropped)}
    for name, node in missing.items():
        yield revision.note(node, f"The input code needs {name}, which TensorFlow 2 does not have.")
    yield from _other_obstacles(revision, module, nodes)


def _other_obstacles(revision: Revision, module: tree.Index, nodes: set[ast.AST]) -> Iterator[Note]:
    """Yield what else keeps the file from running eagerly, and alike, on TensorFlow 2."""
    origins = revision.origins
    for call in sessions.calls_in(origins, module, *graph_mode.SWITCHES):
        if call in nodes:
            yield revision.note(
                call, "This turns eager execution off. Move it to the scripts that use sessions."
            )
    for call in per_image_standardization.in_doubt(origins, nodes):
        yield revision.note(call, per_image_standardization.NOTICE)
    if module.source.is_python2:
        yield _at_top(revision, module.source.path, "This file is Python 2, and TensorFlow 2 needs Python 3.")
    others = [node for found in module.attributes.values() for node in found if node not in nodes]
    if old := [node for node in others if _is_old(origins, node)]:
        text = "The rest of this file is still TensorFlow 1 code, for tf_upgrade_v2 to convert."
        yield revision.note(min(old, key=tree.start), text)


def _at_top(revision: Revision, path: Path, text: str) -> Note:
    return revision.note(revision.source(path).tree.body[0], text)


def _is_old(origins: Origins, node: ast.AST) -> bool:
    """Whether the node is a name of TensorFlow that version 2 does not have."""
    found = respelling.dotted(origins, node)
    return bool(found and not respelling.is_current(found[1]) and found[1] not in table().changed)
