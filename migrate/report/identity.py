"""Tells findings apart without their line numbers, which every edit above them shifts."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from migrate.model.findings import Finding, Place
from migrate.report.paths import relative
from migrate.source import files
from migrate.source.text import Source, Unreadable


@dataclass(frozen=True, order=True)
class Identity:
    """What identifies a finding across edits of its file."""

    # From the project's root.
    path: str
    # The classes and functions around the finding, with dots between them.
    scope: str
    rule: str
    # The legacy calls of a pipeline.
    calls: tuple[str, ...]
    # The finding's first line.
    code: str


def identify(findings: Sequence[Finding], root: Path) -> list[Identity]:
    """Return the identity of each finding, in the same order."""
    definitions = cache(_definitions)

    def scope(place: Place) -> str:
        return ".".join(
            name
            for name, around in definitions(place.path)
            if around.cell == place.cell and around.line <= place.line <= around.end_line
        )

    return [
        Identity(
            relative(finding.place.path, root),
            scope(finding.place),
            finding.rule,
            tuple(sorted({stage.text for stage in finding.stages})),
            " ".join(finding.source_line.split()),
        )
        for finding in findings
    ]


def _definitions(path: Path) -> list[tuple[str, Place]]:
    """Return the name and extent of each class and function in a file, or none if it cannot be parsed."""
    try:
        source = files.parse(path, path.read_bytes())
    except (OSError, Unreadable):
        return []  # `doctor` can point into any file.
    return list(_definitions_in(source, source.tree))


def _definitions_in(source: Source, node: ast.AST) -> Iterator[tuple[str, Place]]:
    """Yield the name and extent of each class and function below a node, outer ones first."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield child.name, source.place(child)
        if not isinstance(child, ast.expr):
            yield from _definitions_in(source, child)
