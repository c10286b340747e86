"""The stages of a pipeline, to be drawn: its legacy calls, and the tf.data calls that the rewrite adds."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from migrate.model.findings import Finding, Note, Place
from migrate.report.diffs import Diff
from migrate.report.model import Report
from migrate.source.text import Source

# Calls in the order in which examples pass them. It orders those that lie in different functions.
_PHASES = (
    "from_tensor_slices from_tensors list_files range Counter",
    "flat_map interleave TFRecordDataset TextLineDataset FixedLengthRecordDataset",
    "map",
    "batch padded_batch",
    "prefetch",
    "make_one_shot_iterator make_initializable_iterator",
)
_PHASE = {name: phase for phase, names in enumerate(_PHASES) for name in names.split()}
# These can stand anywhere, and stay with their neighbour.
_ANYWHERE = (
    "apply cache choose_from_datasets concatenate enumerate filter repeat sample_from_datasets shuffle skip "
    "take unbatch window zip"
)
_NAMES = {*_PHASE, *_ANYWHERE.split()}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Stage:
    name: str
    arguments: str = ""
    # The branch that it stands in, if the pipeline has others.
    condition: str = ""
    place: Place | None = None


@dataclass(frozen=True)
class _Call:
    node: ast.Call
    source: Source
    scope: ast.AST
    conditions: tuple[str, ...]

    def quote(self, nodes: Sequence[ast.expr | ast.keyword]) -> str:
        return ", ".join(_quote(self.source, each) for each in nodes)


class Stages:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._calls: dict[Source, list[_Call]] = {}

    def old(self, finding: Finding, diffs: list[Diff]) -> list[Stage]:
        """A declined pipeline has no diff, and so shows only the names of its calls."""
        names = {each.text for each in finding.stages}
        legacy = (call for each in diffs for call in self._calls_in(each.old) if _name(call.node) in names)
        calls = {each.source.place(each.node): each for each in legacy}
        found = [(note, calls.get(note.place)) for note in finding.stages]
        shared = _shared([call for _, call in found if call])
        return [
            replace(_stage(note.text, call, shared), place=note.place)
            if call
            else Stage(note.text, place=note.place)
            for note, call in found
        ]

    def new(self, finding: Finding, diffs: list[Diff]) -> list[Stage]:
        """Pipelines that share a change set share its diff. A call goes to those with the nearest stage."""
        rivals = self._report.sharing(finding)
        scopes: dict[ast.AST, list[_Call]] = {}
        for diff in diffs:
            for call, first, last in self._added(diff):
                distances = [min(_distance(diff.old, first, last, s) for s in each.stages) for each in rivals]
                if distances[rivals.index(finding)] == min(distances):
                    scopes.setdefault(call.scope, []).append(call)
        # What a function does for one file or example is a part of the stage that it is given to.
        given = {each.quote(each.node.args[:1]) for calls in scopes.values() for each in calls}
        outer = (calls for scope, calls in scopes.items() if getattr(scope, "name", None) not in given)
        phased = [each for calls in outer for each in _phased(calls)]
        calls = [call for _, call in sorted(phased, key=lambda each: each[0])]
        shared = _shared(calls)
        return [_stage(_name(each.node), each, shared) for each in calls]

    def _added(self, diff: Diff) -> Iterator[tuple[_Call, int, int]]:
        """Each with the first and last index of the old lines that it replaces."""
        modules = {
            (alias.asname or alias.name).partition(".")[0]
            for node in ast.walk(diff.new.tree)
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }
        # The user's own calls are among the added lines if they were moved or indented.
        own = {each.quote([each.node]) for each in self._calls_in(diff.old) if _name(each.node) in _NAMES}
        for call in self._calls_in(diff.new):
            index = (call.node.func.end_lineno or 0) - 1
            is_attribute = isinstance(call.node.func, ast.Attribute)
            if index in diff.replaced and is_attribute and _name(call.node) in _NAMES:
                dotted = call.quote([call.node.func])
                is_method = dotted.partition(".")[0] not in modules and call.quote([call.node]) not in own
                if is_method or ".data." in dotted:
                    yield call, *diff.replaced[index]

    def _calls_in(self, source: Source) -> list[_Call]:
        if source not in self._calls:
            self._calls[source] = list(_calls(source, source.tree, source.tree, ()))
        return self._calls[source]


def _calls(source: Source, node: ast.AST, scope: ast.AST, conditions: tuple[str, ...]) -> Iterator[_Call]:
    """In the order in which they run."""
    if isinstance(node, _SCOPES):
        scope, conditions = node, ()
    for child in ast.iter_child_nodes(node):
        branch: tuple[str, ...] = ()
        if isinstance(node, ast.If | ast.IfExp) and child is not node.test:
            is_else = child in node.orelse if isinstance(node, ast.If) else child is node.orelse
            branch = (f"{'unless' if is_else else 'if'} {_quote(source, node.test)}",)
        if not isinstance(child, ast.Lambda):
            yield from _calls(source, child, scope, conditions + branch)
    if isinstance(node, ast.Call):
        yield _Call(node, source, scope, conditions)


def _quote(source: Source, node: ast.expr | ast.keyword) -> str:
    return " ".join(source.text[source.start(node) : source.end(node)].split())


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _distance(source: Source, first: int, last: int, stage: Note) -> tuple[int, int]:
    """From replaced lines to a stage: first whether they share a function or a cell, then in lines."""
    if stage.place.path != source.path:
        return 2, 0
    if stage.place.cell:
        lines = source.place(ast.Pass(lineno=first + 1, col_offset=0, end_lineno=last + 1, end_col_offset=0))
        if lines.cell != stage.place.cell:
            return 1, abs((lines.cell or 0) - stage.place.cell)
        first, last = lines.line - 1, lines.end_line - 1
    index = stage.place.line - 1
    between = source.lines[min(index, last) + 1 : max(index, first) + 1] if not stage.place.cell else []
    is_apart = not first <= index <= last and any(each.lstrip().startswith("def ") for each in between)
    return int(is_apart), max(0, first - index, index - last)


def _phased(calls: list[_Call]) -> Iterator[tuple[int, _Call]]:
    """Within a function the phase never falls, so its calls keep their order."""
    names = [_name(each.node) for each in calls]
    phase = next((_PHASE[each] for each in names if each in _PHASE), _PHASE["map"])
    for name, call in zip(names, calls, strict=True):
        phase = max(phase, _PHASE.get(name, phase))
        yield phase, call


def _shared(calls: list[_Call]) -> set[str]:
    return set.intersection(*(set(each.conditions) for each in calls)) if calls else set()


def _stage(name: str, call: _Call, shared: set[str]) -> Stage:
    arguments = call.quote([*call.node.args, *call.node.keywords])
    return Stage(name, arguments, ", ".join(each for each in call.conditions if each not in shared))
