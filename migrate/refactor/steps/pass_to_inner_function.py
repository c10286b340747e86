"""Gives an inner function the examples as a parameter, so that it need not move into the map."""

import ast
from collections.abc import Iterator

from migrate.model.pipeline import Stream
from migrate.refactor.refactoring import Refactoring
from migrate.rewrite import suggested_names
from migrate.semantic import scopes, tree


def apply(work: Refactoring) -> bool:
    """Rewrite the first inner function that would move only because it reads what a source gives."""
    for stream in work.cluster.streams:
        for function, reads in _closures(stream):
            if calls := _plain_calls(work, function):
                _add_parameter(work, function, reads, calls)
                return True
    return False


def _closures(stream: Stream) -> Iterator[tuple[tree.Function, list[scopes.Variable]]]:
    """Yield each moved function without parameters that reads an entry's variable, with those reads."""
    functions = [node for node in stream.code if isinstance(node, tree.Function)]
    for target in (named.target for named in stream.named_entries if named.target and functions):
        name = scopes.name_of(target) or ""
        if len(scopes.scope_at(target).bindings.get(name, ())) != 1:
            continue
        for function in functions:
            reads = [read for read in scopes.reads_in(function) if scopes.name_of(read) == name]
            is_own = name in scopes.scope(function).bindings
            if reads and not is_own and not scopes.parameters_of(function) and not function.decorator_list:
                yield function, reads


def _plain_calls(work: Refactoring, function: tree.Function) -> list[ast.Call]:
    """Return the function's calls, if they are its only uses and all stand in the scope around it."""
    mentions = work.origins.calls.references(function)
    calls = [call for mention in mentions if (call := tree.call_of(mention))]
    are_near = all(tree.scope_of(call) is tree.scope_of(function) for call in calls)
    return calls if are_near and len(calls) == len(mentions) else []


def _add_parameter(
    work: Refactoring, function: tree.Function, reads: list[scopes.Variable], calls: list[ast.Call]
) -> None:
    variable, word = work.text(reads[0]), tree.last_name(reads[0])
    wishes = ["fields", "example"] if suggested_names.says_queue(word) else [word, "fields"]
    name, draft = work.names.fresh(function.body[0], *wishes), work.draft(function)
    bracket = draft.source.skeleton.index("(", draft.source.start(function))
    draft.replace_span(bracket, bracket + 1, f"({name}", function)
    for read in reads:
        work.replace(read, name)
    for call in calls:
        work.replace(call, f"{work.text(call.func)}({variable})")
