"""The stages of a pipeline, to be drawn: its legacy calls, and the tf.data steps that were planned."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from migrate.model.findings import Finding, Place
from migrate.model.legacy import APIS, Kind
from migrate.report.diffs import Diff
from migrate.source.text import Source

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)
_SIDE_BY_SIDE = (Kind.FILES, Kind.PRODUCER, Kind.SOURCE, Kind.READER)
_SOURCES = ("from_tensor_slices", "from_tensors", "range", "list_files")


@dataclass(frozen=True)
class Stage:
    name: str
    arguments: str = ""
    # The branch that it stands in, if the pipeline has others.
    condition: str = ""
    place: Place | None = None
    # "or" or "and" if it stands beside the stage before it, and does not follow that.
    joint: str = ""


@dataclass(frozen=True)
class _Call:
    node: ast.Call
    source: Source
    conditions: tuple[str, ...]

    def quote(self, nodes: Sequence[ast.expr | ast.keyword]) -> str:
        return ", ".join(_quote(self.source, each) for each in nodes)


class Stages:
    def __init__(self) -> None:
        self._calls: dict[Source, list[_Call]] = {}

    def old(self, finding: Finding, diffs: list[Diff]) -> list[Stage]:
        """A declined pipeline has no diff, and so shows only the names of its calls."""
        names = {each.text for each in finding.stages}
        legacy = (call for each in diffs for call in self._calls_in(each.old) if _name(call.node) in names)
        calls = {each.source.place(each.node): each for each in legacy}
        found = [(note, calls.get(note.place)) for note in finding.stages]
        shared = _shared([call for _, call in found if call])
        stages = [
            replace(_stage(note.text, call, shared), place=note.place)
            if call
            else Stage(note.text, place=note.place)
            for note, call in found
        ]
        return _joined(stages, lambda one, other: _kind(one) in _SIDE_BY_SIDE and _kind(one) is _kind(other))

    def new(self, finding: Finding) -> list[Stage]:
        stages = [Stage(each.name, each.arguments, ", ".join(each.conditions)) for each in finding.steps]
        return _joined(stages, lambda _, other: other.name in _SOURCES)

    def _calls_in(self, source: Source) -> list[_Call]:
        if source not in self._calls:
            self._calls[source] = list(_calls(source, source.tree, ()))
        return self._calls[source]


def _joined(stages: list[Stage], is_beside: Callable[[Stage, Stage], bool]) -> list[Stage]:
    def joint(one: Stage, other: Stage) -> str:
        taken = {each.removeprefix("if ") for each in one.condition.split(", ")}
        left = {
            each.removeprefix("unless ") for each in other.condition.split(", ") if each.startswith("unless ")
        }
        return "or" if taken & left else "and" * is_beside(one, other)

    return stages[:1] + [replace(other, joint=joint(one, other)) for one, other in pairwise(stages)]


def _kind(stage: Stage) -> Kind | None:
    return APIS[stage.name].kind if stage.name in APIS else None


def _calls(source: Source, node: ast.AST, conditions: tuple[str, ...]) -> Iterator[_Call]:
    """In the order in which they run."""
    if isinstance(node, _SCOPES):
        conditions = ()
    for child in ast.iter_child_nodes(node):
        branch: tuple[str, ...] = ()
        if isinstance(node, ast.If | ast.IfExp) and child is not node.test:
            is_else = child in node.orelse if isinstance(node, ast.If) else child is node.orelse
            branch = (f"{'unless' if is_else else 'if'} {_quote(source, node.test)}",)
        if not isinstance(child, ast.Lambda):
            yield from _calls(source, child, conditions + branch)
    if isinstance(node, ast.Call):
        yield _Call(node, source, conditions)


def _quote(source: Source, node: ast.expr | ast.keyword) -> str:
    return " ".join(source.text[source.start(node) : source.end(node)].split())


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _shared(calls: list[_Call]) -> set[str]:
    return set.intersection(*(set(each.conditions) for each in calls)) if calls else set()


def _stage(name: str, call: _Call, shared: set[str]) -> Stage:
    arguments = call.quote([*call.node.args, *call.node.keywords])
    return Stage(name, arguments, ", ".join(each for each in call.conditions if each not in shared))
