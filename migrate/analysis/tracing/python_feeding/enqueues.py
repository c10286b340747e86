"""The statements that run a queue's enqueue op, and the Python values that each puts in."""

import ast

from migrate.analysis.tf.value_info.definitions import listed_items
from migrate.analysis.tracing.python_feeding import threads
from migrate.model.pipeline import Feed
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function


def runs_of(origins: Origins, op: ast.Call) -> list[ast.Call] | None:
    """Return the `run` calls that run the op alone, each as a statement. None if the op has any other use."""
    found: list[ast.Call] = []
    pending: list[ast.expr] = [op]
    for source in pending:
        trail = destinations.follow(origins, source)
        for use in (*trail.uses, *trail.escapes):
            if call := run_of(use):
                found.append(call)
            elif (parameter := _parameter_in_thread(origins, source, use)) is None:
                return None
            else:
                pending += scopes.uses_of(scopes.binding_at(parameter))
    return sorted(set(found), key=tree.order)


def run_of(use: ast.expr) -> ast.Call | None:
    """Return the `run` call that fetches only this use, if that call is a statement by itself."""
    method, call = tree.method_call_on(use) or ("", arguments.call_given(use))
    is_fetch = call and (method or arguments.argument(call, 0, "fetches") is use)
    is_alone = not isinstance(use, ast.List | ast.Tuple) or len(use.elts) == 1
    is_statement = call and isinstance(tree.parent(call), ast.Expr) and tree.last_name(call.func) == "run"
    return call if is_fetch and is_alone and is_statement else None


def _parameter_in_thread(origins: Origins, value: ast.expr, args: ast.expr) -> ast.arg | None:
    """Return the parameter of a thread's function that receives the value through `args`, or None."""
    call = arguments.call_given(args)
    target = arguments.argument(call, 1, "target") if call and threads.is_thread_call(origins, call) else None
    for callee in origins.of(target) if target else ():
        function = getattr(callee, "function", callee)
        if call and isinstance(function, Function) and threads.call_that_runs(origins, function) is call:
            wanted = origins.of(value)
            return next(
                (
                    parameter
                    for parameter, given in threads.thread_arguments(function, call).items()
                    if origins.of(given) & wanted
                ),
                None,
            )
    return None


def as_given(origins: Origins, node: ast.expr) -> ast.expr:
    """Return the thread's argument if the node is a parameter of the function that it runs, else the node."""
    seen = scopes.bindings_of(node) if isinstance(node, ast.Name) else frozenset()
    for binding in seen if len(seen) == 1 else ():
        function = scopes.owner_of(binding)
        if isinstance(binding.node, ast.arg) and isinstance(function, Function):
            call = threads.call_that_runs(origins, function)
            return threads.thread_arguments(function, call).get(binding.node, node) if call else node
    return node


def components(origins: Origins, values: ast.expr) -> list[ast.expr]:
    """Return the items of the enqueued list or tuple if they are spelled out, else the value alone."""
    items = listed_items(origins, values)
    return [values] if items is None else items


def placeholder_of(origins: Origins, node: ast.expr) -> ast.Call | None:
    """Return the `tf.placeholder` call that the node always is, or None."""
    match [*origins.of(as_given(origins, node))]:
        case [ast.Call(func=function) as call] if origins.external(function) == "tf.placeholder":
            return call
    return None


def feed_of(origins: Origins, run: ast.Call, values: ast.expr) -> tuple[Feed, list[ast.stmt]] | None:
    """Return what a `run` feeds to the enqueued placeholders, and any statement that only built the feed.

    `values` are what the op enqueues. Return None if the feed cannot be matched to them.
    """
    statement, slots = (
        tree.statement_of(run),
        [placeholder_of(origins, component) for component in components(origins, values)],
    )
    is_own_method = len(run.args) == 0 or isinstance(run.args[0], ast.Dict)
    feed = arguments.argument(run, 0 if is_own_method else 1, "feed_dict")
    if not feed or not all(slots):
        return None
    built, block = [], tree.block_of(statement)
    if (found := scopes.definition(feed)) and isinstance(feed, ast.Name):
        is_just_above = block[: block.index(statement)][-1:] == [found[1]]
        if not is_just_above or any(
            scopes.uses_of(binding) != [feed] for binding in scopes.bindings_of(feed)
        ):
            return None
        feed, built = found[0], [found[1]]
    match feed:
        case ast.Dict(keys=keys, values=given):
            fed = {
                key and placeholder_of(origins, key): value for key, value in zip(keys, given, strict=True)
            }
            if len(keys) == len(slots) and set(fed) == set(slots):
                return Feed(statement, tuple(fed[slot] for slot in slots)), built
        case ast.Call(ast.Name("dict"), [ast.Call(ast.Name("zip"), [keys_in_order, row])], []):
            if [
                placeholder_of(origins, key) for key in components(origins, as_given(origins, keys_in_order))
            ] == slots:
                return Feed(statement, (row,), is_row=True), built
    return None
