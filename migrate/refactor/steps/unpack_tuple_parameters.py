"""Unpacks Python 2's tuple parameters, as in `def load((image, mask))`, in the function's body."""

import ast
import re

from migrate.refactor.refactoring import Refactoring
from migrate.semantic import tree
from migrate.source import python2


def apply(work: Refactoring) -> bool:
    """Give a name to each tuple parameter of the functions that hold the cluster's stages."""
    homes = dict.fromkeys(map(tree.scope_of, work.cluster.stages))
    functions = [home for home in homes if isinstance(home, tree.Function)]
    tuples = {function: _tuple_parameters(function) for function in functions}
    for function, spans in tuples.items():
        _unpack(work, function, spans)
    return any(tuples.values())


def _tuple_parameters(function: tree.Function) -> list[tuple[int, int]]:
    """Return where each tuple parameter starts and ends. The parser was shown a name in its place."""
    source = tree.source_of(function)
    found = python2.tuple_parameters(source.skeleton) if source.is_python2 else ()
    starts = {source.start(parameter) - 1 for parameter in function.args.args}
    spans = [(start, start + len(name)) for start, name in found if start in starts]
    return [(start, end) for start, end in spans if source.skeleton.count("(", start, end) == 1]


def _unpack(work: Refactoring, function: tree.Function, spans: list[tuple[int, int]]) -> None:
    """Replace the tuples by names, and unpack those first thing."""
    draft, lines = work.draft(function), []
    for start, end in spans:
        items = re.findall(r"\w+", draft.source.skeleton[start:end])
        name = work.names.fresh(function.body[0], "_and_".join(items) if len(items) == 2 else "fields")
        draft.replace_span(start, end, name, function)
        lines.append(f"{', '.join(items)}{',' if len(items) == 1 else ''} = {name}")
    if lines and ast.get_docstring(function):
        draft.after(function.body[0], lines)
    elif lines:
        draft.above(function.body[0], lines)
