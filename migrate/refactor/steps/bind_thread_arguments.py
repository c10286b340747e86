"""Turns a feeder's `Thread(target=fill, args=(a, b))` into a call, `fill(a, b)`, that values are followed
through.

The call stands in a lambda, which would look its variables up later than `args` did. The conversion takes it
out of there again, and without that the edit is not kept.
"""

import ast

from migrate.analysis.tf import effects
from migrate.analysis.tracing.python_feeding.threads import thread_calls
from migrate.model.legacy import Kind
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import ANY


def apply(work: Refactoring) -> bool:
    """Bind the arguments of each thread that runs an enqueue op of the cluster."""
    enqueues = {
        found[1]
        for queue in work.calls(Kind.QUEUE)
        for use in destinations.follow(work.origins, queue.node).uses
        if (found := tree.method_call_on(use)) and found[0].startswith("enqueue")
    }
    threads = thread_calls(work.origins, work.node) if enqueues else []
    feeders = [thread for thread in threads if _feeds(work, thread, enqueues)]
    for thread in feeders:
        _bind(work, thread)
    return bool(feeders)


def _given(thread: ast.Call) -> ast.Tuple | ast.List | None:
    """Return the thread's `args` as they are spelled, in the call or in the statement right above it."""
    given = arguments.argument(thread, 3, "args")
    if isinstance(given, ast.Name) and (found := scopes.definition(given)):
        statement = tree.statement_of(thread)
        block = tree.block_of(statement)
        is_private = all(scopes.uses_of(binding) == [given] for binding in scopes.bindings_of(given))
        given = found[0] if is_private and block[: block.index(statement)][-1:] == [found[1]] else None
    return given if isinstance(given, ast.Tuple | ast.List) else None


def _feeds(work: Refactoring, thread: ast.Call, enqueues: set[ast.Call]) -> bool:
    """Whether the thread has arguments, and is given one of the enqueue ops or runs one."""
    origins, target, given = work.origins, arguments.argument(thread, 1, "target"), _given(thread)
    if not target or not given or thread.args or arguments.argument(thread, 4, "kwargs"):
        return False
    functions = [getattr(value, "function", value) for value in origins.of(target)]
    bodies = [function for function in functions if isinstance(function, tree.Function)]
    runs = effects.scan(origins, bodies).effects.get(effects.Effect.SESSION, [])
    fetched = [fetch for run in runs if isinstance(run, ast.Call) for fetch in run.args[:1]]
    for node in (*given.elts, *fetched):
        values = origins.with_mutations(node)
        if not enqueues.isdisjoint(values | origins.item(values, ANY)):
            return bool(runs)
    return False


def _bind(work: Refactoring, thread: ast.Call) -> None:
    """Rewrite one `Thread` call."""
    target, given = arguments.argument(thread, 1, "target"), _given(thread)
    assert target and given
    call = f"{work.operand(target)}({', '.join(map(work.text, given.elts))})"
    others = [keyword for keyword in thread.keywords if keyword.arg not in ("target", "args")]
    options = [f"{keyword.arg}={work.text(keyword.value)}" for keyword in others]
    work.replace(thread, f"{work.text(thread.func)}({', '.join([f'target=lambda: {call}', *options])})")
    if not tree.contains(thread, given):
        work.drop(tree.statement_of(given))
