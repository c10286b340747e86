"""Pipelines in cells such as `%%writefile` and `%%timeit`. They are reported, and not rewritten."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.tf import legacy_calls
from migrate.model.findings import QUEUE_PIPELINE, Finding, Refusal
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.source.notebook import Notebook
from migrate.source.text import Source, Unreadable

_WRITTEN = (
    "the cell is written to a file, whose callers cannot be seen",
    "Run the cell, run fix on the file that it writes, and copy the result back.",
)
_RUN_APART = (
    "the cell's magic runs it apart from the rest of the notebook",
    "Take the magic's line out, run fix, and put it back.",
)


def findings(origins: Origins, notebook: Notebook) -> Iterator[Finding]:
    """Yield a finding at the last legacy call of each cell that a magic writes to a file or runs apart."""
    cells = [(cell, code, _WRITTEN) for cell, code in notebook.written_cells()]
    # These see the notebook's imports, which take the magic's line.
    imports = [
        statement for statement in notebook.tree.body if isinstance(statement, ast.Import | ast.ImportFrom)
    ]
    own = "; ".join(map(ast.unparse, imports))
    cells += [(cell, own + code.lstrip("#"), _RUN_APART) for cell, code in notebook.cells_run_apart()]
    for cell, code, (reason, next_step) in cells:
        try:
            module = tree.Index(Source(notebook.path, code.encode()))
        except Unreadable:
            continue
        notes = [tree.note(node, name) for node, name in legacy_calls.mentions(origins, module)]
        if stages := tuple(replace(note, place=replace(note.place, cell=cell)) for note in notes):
            message = "queue pipeline: " + " -> ".join(dict.fromkeys(stage.text for stage in stages))
            refusal = Refusal(replace(stages[-1], text=reason), next_step)
            yield Finding(QUEUE_PIPELINE, stages[-1].place, message, stages[-1].source_line, stages, refusal)
