"""Pipelines in notebook cells that `%%writefile` saves. They are reported, and not rewritten."""

from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.facts import legacy_calls
from migrate.model.findings import QUEUE_PIPELINE, Finding, Refusal
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.source.notebook import Notebook
from migrate.source.text import Source, Unreadable

_REASON = "the cell is written to a file, whose callers cannot be seen"
_NEXT_STEP = "Run the cell, run fix on the file that it writes, and copy the result back."


def findings(origins: Origins, notebook: Notebook) -> Iterator[Finding]:
    """One for each cell, at its last legacy call."""
    for cell, code in notebook.written_cells():
        try:
            module = tree.Index(Source(notebook.path, code.encode()))
        except Unreadable:
            continue
        notes = [tree.note(node, name) for node, name in legacy_calls.mentions(origins, module)]
        if stages := tuple(replace(each, place=replace(each.place, cell=cell)) for each in notes):
            message = "queue pipeline: " + " -> ".join(dict.fromkeys(each.text for each in stages))
            refusal = Refusal(replace(stages[-1], text=_REASON), _NEXT_STEP)
            yield Finding(QUEUE_PIPELINE, stages[-1].place, message, stages[-1].source_line, stages, refusal)
