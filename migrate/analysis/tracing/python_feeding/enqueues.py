"""The statements that run a queue's enqueue op, and the Python values that each puts in."""

import ast

from migrate.analysis.tracing.python_feeding import threads
from migrate.model.pipeline import Feed
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function


def runs_of(origins: Origins, op: ast.Call) -> list[ast.Call] | None:
    """The calls of `run` that run the op alone, each as a statement. None if it has any other use."""
    found: list[ast.Call] = []
    pending: list[ast.expr] = [op]
    for each in pending:
        trail = destinations.follow(origins, each)
        for use in (*trail.uses, *trail.escapes):
            if call := _run_of(use):
                found.append(call)
            elif (parameter := _parameter_in_thread(origins, each, use)) is None:
                return None
            else:
                pending += scopes.uses_of(scopes.binding_at(parameter))
    return sorted(set(found), key=tree.order)


def _run_of(use: ast.expr) -> ast.Call | None:
    method, call = tree.method_call_on(use) or ("", arguments.call_given(use))
    is_fetch = call and (method or arguments.argument(call, 0, "fetches") is use)
    is_alone = not isinstance(use, ast.List | ast.Tuple) or len(use.elts) == 1
    is_statement = call and isinstance(tree.parent(call), ast.Expr) and tree.last_name(call.func) == "run"
    return call if is_fetch and is_alone and is_statement else None


def _parameter_in_thread(origins: Origins, value: ast.expr, args: ast.expr) -> ast.arg | None:
    """For a value among the `args` of a thread."""
    call = arguments.call_given(args)
    target = arguments.argument(call, 1, "target") if call and threads.is_thread_call(origins, call) else None
    for each in origins.of(target) if target else ():
        function = getattr(each, "function", each)
        if call and isinstance(function, Function) and threads.call_that_runs(origins, function) is call:
            wanted = origins.of(value)
            return next(
                (p for p, given in threads.passed(function, call).items() if origins.of(given) & wanted), None
            )
    return None


def as_given(origins: Origins, node: ast.expr) -> ast.expr:
    """What a thread passes, if the node is a parameter of the function that it runs."""
    seen = scopes.bindings_of(node) if isinstance(node, ast.Name) else frozenset()
    for binding in seen if len(seen) == 1 else ():
        function = scopes.home_of(binding)
        if isinstance(binding.node, ast.arg) and isinstance(function, Function):
            call = threads.call_that_runs(origins, function)
            return threads.passed(function, call).get(binding.node, node) if call else node
    return node


def components(origins: Origins, values: ast.expr) -> list[ast.expr]:
    """What is enqueued for each component, as far as that is spelled out."""
    match [*origins.with_mutations(values)]:
        case [ast.List(elts=items) | ast.Tuple(elts=items)]:
            return items
    return [values]


def placeholder_of(origins: Origins, node: ast.expr) -> ast.Call | None:
    match [*origins.of(as_given(origins, node))]:
        case [ast.Call(func=function) as call] if origins.external(function) == "tf.placeholder":
            return call
    return None


def feed_of(origins: Origins, run: ast.Call, values: ast.expr) -> tuple[Feed, list[ast.stmt]] | None:
    """With it, the statement that only built the feed. `values` are what the op enqueues."""
    statement, slots = (
        tree.statement_of(run),
        [placeholder_of(origins, each) for each in components(origins, values)],
    )
    is_own_method = len(run.args) == 0 or isinstance(run.args[0], ast.Dict)
    feed = arguments.argument(run, 0 if is_own_method else 1, "feed_dict")
    if not feed or not all(slots):
        return None
    built, block = [], tree.block_of(statement)
    if (found := scopes.definition(feed)) and isinstance(feed, ast.Name):
        is_just_above = block[: block.index(statement)][-1:] == [found[1]]
        if not is_just_above or any(scopes.uses_of(each) != [feed] for each in scopes.bindings_of(feed)):
            return None
        feed, built = found[0], [found[1]]
    match feed:
        case ast.Dict(keys=keys, values=given):
            fed = {key and placeholder_of(origins, key): each for key, each in zip(keys, given, strict=True)}
            if len(keys) == len(slots) and set(fed) == set(slots):
                return Feed(statement, tuple(fed[each] for each in slots)), built
        case ast.Call(ast.Name("dict"), [ast.Call(ast.Name("zip"), [keys_in_order, row])], []):
            if [
                placeholder_of(origins, e) for e in components(origins, as_given(origins, keys_in_order))
            ] == slots:
                return Feed(statement, (row,), is_row=True), built
    return None
