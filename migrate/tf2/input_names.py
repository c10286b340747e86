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
from migrate.rewrite.respell import (
    contrib,
    graph_mode,
    helpers,
    operators,
    per_image_standardization,
    respelling,
    slim,
)
from migrate.rewrite.respell.table import table
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins
from migrate.tf2.versions import WrittenFor

NEEDS_TF_SLIM = "On TensorFlow 2, slim comes from a package of its own: pip install tf_slim"
NEEDS_KERAS_2 = "On TensorFlow 2, this needs Keras 2: pip install tf_keras, and set TF_USE_LEGACY_KERAS=1."
THE_REST = "The rest of this file is still TensorFlow 1 code: see `tfdata-migrate explain last-mile`."


def respell_input_code(
    revision: Revision,
    iterators: Sequence[DatasetIterator],
    functions: Sequence[tree.Function],
    may_edit: Callable[[Path], bool],
    version: WrittenFor,
) -> list[Note]:
    """Respell the code behind the iterators and the functions that give datasets. Return what is left."""
    origins, drafting = revision.origins, Drafting(revision.origins, revision.names, compat=True)
    datasets = [iterator.dataset for iterator in iterators if not iterator.is_callers]
    givers = [tree.scope_of(iterator.steps[0]) for iterator in iterators if iterator.is_callers]
    functions = [*functions, *(giver for giver in givers if isinstance(giver, tree.Function))]
    by_file: dict[Path, set[ast.AST]] = defaultdict(set)
    makers = [node for iterator in iterators for node in _making(iterator)]
    for node in (*input_code.find(origins, datasets, functions), *makers):
        by_file[tree.source_of(node).path].add(node)
    notes: list[Note] = []
    for path, nodes in sorted(by_file.items()):
        if may_edit(path):
            notes += _respell_file(revision, drafting, path, nodes, version)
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


def _making(iterator: DatasetIterator) -> list[ast.AST]:
    """Return the names of the calls that make the iterator and register its initializer."""
    target = tree.assigned_to(iterator.call)
    uses = scopes.uses_of(scopes.binding_at(target)) if isinstance(target, ast.Name) else []
    calls = [call for use in uses if (call := arguments.call_given(tree.parent(use)))]
    adding = [call for call in calls if tree.last_name(call.func) == "add_to_collection"]
    return [
        iterator.call.func,
        *(node for call in adding for node in ast.walk(call) if isinstance(node, ast.expr)),
    ]


def _respell_file(
    revision: Revision, drafting: Drafting, path: Path, nodes: set[ast.AST], version: WrittenFor
) -> Iterator[Note]:
    """Respell one file's input code, and yield a note for all that is left to its owner."""
    module = tree.index_of(revision.source(path).tree)
    from_slim = slim.translate(drafting, module, nodes)
    replaced = helpers.replace_calls(drafting, nodes)
    respelled = respelling.respell(drafting, nodes, version.is_version_2)
    if not version.is_version_2:
        respelling.respell_imports(drafting, module)
    yield from (revision.note(node, operators.NOTICE) for node in respelled.comparisons)
    yield from (revision.note(node, NEEDS_TF_SLIM) for node in from_slim.done[:1])
    yield from (revision.note(node, NEEDS_KERAS_2) for node in respelled.of_keras_2[:1])
    for node in respelled.changed[: not version.is_certain]:
        meant = "TensorFlow 2" if version.is_version_2 else "TensorFlow 1.15"
        yield revision.note(
            node, f"Names such as {tree.brief(node)} are taken to mean what they do on {meant}."
        )
    done = [*from_slim.done, *(node for node in replaced if replaced[node])]
    needed: list[ast.expr | ast.stmt] = [
        *contrib.imports_in(module.source),
        *respelled.gone,
        *from_slim.lacking,
        *replaced,
    ]
    left = [
        node
        for node in needed
        if node not in done and not drafting.draft(node).is_removed(tree.statement_of(node))
    ]
    for name, first in {tree.brief(node): node for node in reversed(left)}.items():
        yield revision.note(first, f"The input code needs {name}, which TensorFlow 2 does not have.")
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
    others = [node for node in others if not contrib.is_guarded(node)]
    if old := [node for node in others if _is_old(origins, node)]:
        yield revision.note(min(old, key=tree.start), THE_REST)


def _at_top(revision: Revision, path: Path, text: str) -> Note:
    return revision.note(revision.source(path).tree.body[0], text)


def _is_old(origins: Origins, node: ast.AST) -> bool:
    """Whether the node is a name of TensorFlow that version 2 does not have."""
    found = respelling.dotted(origins, node)
    return bool(found and not respelling.is_current(found[1]) and found[1] not in table().changed)
