"""The stages of a pipeline, to be drawn: its legacy calls, and the tf.data steps that were planned."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from migrate.model.findings import BranchTaken, Finding, Place
from migrate.model.legacy import APIS, Kind
from migrate.report.diffs import Diff
from migrate.source.text import Source

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)
_SIDE_BY_SIDE = (Kind.FILES, Kind.PRODUCER, Kind.SOURCE, Kind.READER)
_SOURCES = ("from_tensor_slices", "from_tensors", "range", "list_files")


@dataclass(frozen=True)
class DiagramStage:
    """One box in the diagram of a pipeline."""

    name: str
    arguments: str = ""
    # The branches that it stands in, if the pipeline has others.
    branches: tuple[BranchTaken, ...] = ()
    place: Place | None = None
    # "or" or "and" if it stands beside the stage before it, and does not follow that.
    joint: str = ""

    @property
    def condition(self) -> str:
        """The branches in words."""
        return ", ".join(map(str, self.branches))


@dataclass(frozen=True)
class _SourceCall:
    """A call in the old code, with the conditions of the branches around it."""

    node: ast.Call
    source: Source
    conditions: tuple[BranchTaken, ...]

    def quote(self, nodes: Sequence[ast.expr | ast.keyword]) -> str:
        """Return the source of some arguments, joined by commas."""
        return ", ".join(_quote(self.source, node) for node in nodes)


class Stages:
    """Makes the boxes of each pipeline's two diagrams, and walks each file only once."""

    def __init__(self) -> None:
        self._calls: dict[Source, list[_SourceCall]] = {}

    def old(self, finding: Finding, diffs: list[Diff]) -> list[DiagramStage]:
        """Return the boxes for a pipeline's legacy calls.

        A declined pipeline has no diff, and so shows only the names of its calls.
        """
        names = {stage.text for stage in finding.stages}
        legacy = (call for diff in diffs for call in self._calls_in(diff.old) if _name(call.node) in names)
        calls = {call.source.place(call.node): call for call in legacy}
        found = [(note, calls.get(note.place)) for note in finding.stages]
        shared = _shared([call for _, call in found if call])
        stages = [
            replace(_stage(note.text, call, shared), place=note.place)
            if call
            else DiagramStage(note.text, place=note.place)
            for note, call in found
        ]
        return _joined(stages, lambda one, other: _kind(one) in _SIDE_BY_SIDE and _kind(one) is _kind(other))

    def new(self, finding: Finding) -> list[DiagramStage]:
        """Return the boxes for the tf.data steps that replace a pipeline."""
        stages = [DiagramStage(step.name, step.arguments, step.conditions) for step in finding.steps]
        return _joined(stages, lambda _, other: other.name in _SOURCES)

    def _calls_in(self, source: Source) -> list[_SourceCall]:
        if source not in self._calls:
            self._calls[source] = list(_calls(source, source.tree, ()))
        return self._calls[source]


def _joined(
    stages: list[DiagramStage], is_beside: Callable[[DiagramStage, DiagramStage], bool]
) -> list[DiagramStage]:
    """Return the stages, with `joint` set on each that stands beside the one before it."""

    def joint(one: DiagramStage, other: DiagramStage) -> str:
        if any(BranchTaken(branch.test) in one.branches for branch in other.branches if branch.is_else):
            return "or"
        return "and" if is_beside(one, other) else ""

    return stages[:1] + [replace(other, joint=joint(one, other)) for one, other in pairwise(stages)]


def _kind(stage: DiagramStage) -> Kind | None:
    return APIS[stage.name].kind if stage.name in APIS else None


def _calls(source: Source, node: ast.AST, conditions: tuple[BranchTaken, ...]) -> Iterator[_SourceCall]:
    """Yield the calls below a node, outside lambdas, in the order in which they run."""
    if isinstance(node, _SCOPES):
        conditions = ()
    for child in ast.iter_child_nodes(node):
        branch: tuple[BranchTaken, ...] = ()
        if isinstance(node, ast.If | ast.IfExp) and child is not node.test:
            is_else = child in node.orelse if isinstance(node, ast.If) else child is node.orelse
            branch = (BranchTaken(_quote(source, node.test), is_else),)
        if not isinstance(child, ast.Lambda):
            yield from _calls(source, child, conditions + branch)
    if isinstance(node, ast.Call):
        yield _SourceCall(node, source, conditions)


def _quote(source: Source, node: ast.expr | ast.keyword) -> str:
    """Return a node's source on one line."""
    return " ".join(source.text[source.start(node) : source.end(node)].split())


def _name(call: ast.Call) -> str:
    """Return the last name of the function that is called."""
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _shared(calls: list[_SourceCall]) -> set[BranchTaken]:
    """Return the conditions that all of the calls stand under."""
    return set.intersection(*(set(call.conditions) for call in calls)) if calls else set()


def _stage(name: str, call: _SourceCall, shared: set[BranchTaken]) -> DiagramStage:
    """Return the box for a call, with the conditions that are not `shared`."""
    arguments = call.quote([*call.node.args, *call.node.keywords])
    return DiagramStage(
        name, arguments, tuple(condition for condition in call.conditions if condition not in shared)
    )
