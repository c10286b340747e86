"""Tells findings apart without their line numbers, which every edit above them shifts."""

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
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


# Two identities are of one finding if they agree in one of these ways. The closest are tried first.
_MATCH_KEYS: tuple[Callable[[Identity], Hashable], ...] = (
    lambda identity: identity,
    # A stage was changed.
    lambda identity: (identity.rule, identity.path, identity.scope, identity.code),
    # Its function was renamed.
    lambda identity: (identity.rule, identity.path, identity.calls, identity.code),
    # Its line was edited.
    lambda identity: (identity.rule, identity.path, identity.scope, identity.calls),
)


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


def successors(entries: Sequence[Identity], findings: Sequence[Finding], root: Path) -> dict[int, Finding]:
    """Return, by its position, the finding that each earlier entry has become, if it has not gone."""
    free = dict(zip(findings, identify(findings, root), strict=True))
    found: dict[int, Finding] = {}
    for key in (*_MATCH_KEYS, _wherever_it_is):
        waiting = defaultdict(list)
        for position, entry in enumerate(entries):
            # Only a file that has gone may have been moved.
            if position not in found and (key is not _wherever_it_is or not (root / entry.path).exists()):
                waiting[key(entry)].append(position)
        for finding, identity in list(free.items()):
            if alike := waiting[key(identity)]:
                found[alike.pop(0)] = finding
                del free[finding]
    return found


def _wherever_it_is(identity: Identity) -> Hashable:
    return identity.rule, identity.scope, identity.calls, identity.code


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
