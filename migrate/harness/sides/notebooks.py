"""Runs notebooks as modules: joins their cells, and leads places to the joined text and back."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from migrate.harness.request import ExpectedPipeline, Request, Span
from migrate.harness.results import GraphPart, PipelineResult, Unreached, Verification
from migrate.model.findings import UserError
from migrate.sandbox.mirror import Overlay
from migrate.source import files
from migrate.source.notebook import Notebook
from migrate.source.text import Unreadable

Notebooks = Mapping[Path, Notebook]


class JoinedNotebooks:
    """A request in which each notebook's path holds Python text, on both sides."""

    def __init__(self, request: Request) -> None:
        pipelines = (*request.pipelines, *(request.claims or ()))
        paths = {
            *request.old,
            *request.new,
            *(span.path for pipeline in pipelines for span in pipeline.spans),
        }
        paths.update([request.target.file(request.cwd)] if request.target else [])
        notebooks = sorted(path for path in paths if path.suffix == ".ipynb")
        self._old, self._new = _read(notebooks, request.old), _read(notebooks, request.new)
        self.request = replace(
            request,
            old={**request.old, **{path: notebook.as_module() for path, notebook in self._old.items()}},
            new={**request.new, **{path: notebook.as_module() for path, notebook in self._new.items()}},
            pipelines=tuple(map(self._joined_pipeline, request.pipelines)),
            claims=request.claims and tuple(map(self._joined_pipeline, request.claims)),
        )

    def _joined_pipeline(self, pipeline: ExpectedPipeline) -> ExpectedPipeline:
        """Return an expected pipeline with its places as lines of the joined text."""
        return replace(
            pipeline,
            place=self._joined_span(pipeline.place),
            stages=tuple(map(self._joined_span, pipeline.stages)),
        )

    def _joined_span(self, span: Span) -> Span:
        """Return a span of a notebook's cell as lines of the joined text."""
        if span.cell is None:
            return span
        top = self._old[span.path].line_before(span.cell)
        return Span(span.path, top + span.first_line, top + span.last_line)

    def in_cells(self, result: Verification) -> Verification:
        """Return the result with the places of notebooks as the user knows them."""
        if not self._old and not self._new:
            return result
        return replace(
            result,
            detail=self._text_in_cells(result.detail, result.reason.is_of_new_code),
            pipelines=tuple(map(self._row_in_cells, result.pipelines)),
            not_reached=tuple(
                Unreached(place.path, *_in_cell(self._old, place.path, place.line))
                for place in result.not_reached
            ),
        )

    def _row_in_cells(self, row: PipelineResult) -> PipelineResult:
        """Return a row with each of its places in a notebook as a cell and a line."""
        line, cell = _in_cell(self._old, row.path, row.line)
        setup, graphs = row.setup, row.graph_difference
        if setup:
            setup = replace(
                setup,
                passed_over=tuple(map(self._text_in_cells, setup.passed_over)),
                lines_run=frozenset(place for place in setup.lines_run if place[0] not in self._new),
            )
        if graphs:
            graphs = replace(
                graphs, old=_part_in_cell(self._old, graphs.old), new=_part_in_cell(self._new, graphs.new)
            )
        return replace(
            row,
            line=line,
            cell=cell,
            detail=self._text_in_cells(row.detail, row.reason.is_of_new_code),
            notes=tuple(map(self._text_in_cells, row.notes)),
            built_at=frozenset((path, _in_cell(self._old, path, at)[0]) for path, at in row.built_at),
            setup=setup,
            graph_difference=graphs,
        )

    def _text_in_cells(self, text: str, is_of_new_code: bool = False) -> str:
        """Return a text with each `notebook.ipynb:LINE` as a cell and a line, also within the errors that it
        quotes.
        """
        notebooks = self._new if is_of_new_code else self._old
        for path in notebooks:
            for number in set(re.findall(rf"(?<![\w.-]){re.escape(path.name)}:(\d+)", text)):
                line, cell = _in_cell(notebooks, path, int(number))
                place = f"{path.name}:cell {cell}:{line}".replace("\\", r"\\")
                text = re.sub(rf"(?<![\w.-]){re.escape(path.name)}:{number}\b", place, text)
        return text


def _read(paths: Iterable[Path], overlay: Overlay) -> dict[Path, Notebook]:
    """Return the notebooks at these paths, as one side has them."""
    try:
        saved = {path: overlay[path] if path in overlay else files.read(path) for path in paths}
        return {path: Notebook(path, raw) for path, raw in saved.items() if raw is not None}
    except Unreadable as error:
        raise UserError(f"{error.note.place.path} {error.note.text}") from None


def _in_cell(notebooks: Notebooks, path: Path, line: int) -> tuple[int, int | None]:
    """Return the line within its cell, and the cell. Lines of other files stay as they are."""
    if path not in notebooks or not notebooks[path].text:
        return line, None
    cell, top = notebooks[path].cell_at(line)
    return max(line - top, 1), cell


def _part_in_cell(notebooks: Notebooks, part: GraphPart) -> GraphPart:
    """Return a part of a graph with its place in a notebook as a cell and a line."""
    if not part.place:
        return part
    line, cell = _in_cell(notebooks, *part.place)
    return replace(part, place=(part.place[0], line), cell=cell)
