"""split-fetch: parts of one batch are fetched in separate runs, and then used together."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from migrate.rules.script import Fault, Fetch, Script
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.values import Part

_ABOUT_THE_ARRAY = ("shape", "dtype", "size", "ndim")


def check_script(script: Script) -> Iterator[Fault]:
    turns = defaultdict(list)
    for each in script.doing(EventKind.FETCH):
        turns[each.path[:-1], *_loops(each)].append(each)
    # Two runs can meet only if the result of one is kept.
    kept = [
        turn
        for turn in turns.values()
        if any(not isinstance(tree.parent(e.call), ast.Expr) for e in turn[:-1])
    ]
    runs = script.fetches(lambda each: any(each in turn for turn in kept))
    for one, other in combinations(runs, 2):
        if _take_from_one_queue(script, one, other) and (meeting := _meeting(script, one, other)):
            first, second = tree.brief(one.fetched), tree.brief(other.fetched)
            together = ", ".join(
                each.strip("`").removeprefix("[").removesuffix("]")
                if each.startswith("`[")
                else each.strip("`")
                for each in (first, second)
            )
            yield Fault(
                "split-fetch",
                other.event.call,
                f"{first} and {second} are fetched in separate runs, so they come from different batches",
                f"Fetch them in one run: sess.run([{together}]).",
                one.builds[0].call,
                ((one.event.call, "this takes one batch"), (meeting, "the two are used together here")),
                outlives="each run takes a new batch from a dataset too",
            )


def _take_from_one_queue(script: Script, one: Fetch, other: Fetch) -> bool:
    first, second = one.event, other.event
    is_same_turn = first.path[:-1] == second.path[:-1] and _loops(first) == _loops(second)
    if not is_same_turn or not script.precedes(first, second) or one.session != other.session:
        return False
    stages = script.dependence.stages(one.fetched)
    if stages != script.dependence.stages(other.fetched) or _texts(one.fetched) & _texts(other.fetched):
        return False
    builds = {
        each for fetch in (one, other) for b in fetch.builds for each in script.own_builds(fetch, b.call)
    }
    if any(a.call is b.call and not a.excludes(b) for a, b in combinations(builds, 2)):
        return False  # A helper made several pipelines, and these may be two of them.
    return any(_is_data(script, each.fetched) for each in (one, other))


def _loops(event: Event) -> list[ast.AST]:
    return tree.loops_around(event.call)


def _items(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.List | ast.Tuple) else [node]


def _texts(node: ast.expr) -> set[str]:
    return {ast.dump(each) for each in _items(node)}


def _is_data(script: Script, node: ast.expr, depth: int = 0) -> bool:
    """Whether a field of the batch itself is fetched. Two statistics may well come from different batches."""
    stages = script.dependence.stages(node)
    for value in (each for item in _items(node) for each in script.origins.of(item)):
        call = value.of if isinstance(value, Part) else value
        if call in stages:
            return True
        name = script.origins.external(call.func) if isinstance(call, ast.Call) else ""
        keeps_data = any(
            word in name for word in ("reshape", "cast", "one_hot", "squeeze", "decode_", "parse_", ".image.")
        )
        if (
            keeps_data
            and depth < 8
            and isinstance(call, ast.Call)
            and call.args
            and _is_data(script, call.args[0], depth + 1)
        ):
            return True
    return False


def _meeting(script: Script, one: Fetch, other: Fetch) -> ast.expr | None:
    """The first expression that combines what the two fetches give."""
    firsts, seconds = _spread(one.event.call), _spread(other.event.call)
    feed = script.feed_of(other.event)
    if feed and any(tree.contains(feed, each) for each in firsts):
        return feed
    both_are_data = _is_data(script, one.fetched) and _is_data(script, other.fetched)
    meetings = []
    for first in firsts - seconds:
        for second in seconds - firsts:
            shared = next(each for each in tree.lineage(first) if tree.contains(each, second))
            if isinstance(shared, ast.expr) and (both_are_data or not _is_only_shown(shared)):
                meetings.append(shared)
    return min(meetings, key=tree.start, default=None)


def _spread(call: ast.Call) -> set[ast.expr]:
    """The call, and the reads of variables that hold something computed from its result."""
    found: list[ast.expr] = [call]
    for node in found:
        statement = tree.statement_of(node)
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.For):
            made = [
                b for b in scopes.scope_at(node).made_in(statement) if tree.statement_of(b.node) is statement
            ]
            uses = [
                use
                for each in made
                for use in scopes.uses_of(each)
                if tree.scope_of(use) is tree.scope_of(call)
            ]
            found += [each for each in uses if each not in found and not _is_about_the_array(each)]
    return {each for each in found if not _is_about_the_array(each)}


def _is_about_the_array(node: ast.expr) -> bool:
    call = arguments.call_given(node)
    return tree.last_name(tree.parent(node)) in _ABOUT_THE_ARRAY or bool(
        call and tree.last_name(call.func) in ("len", "type", "shape")
    )


def _is_only_shown(node: ast.expr) -> bool:
    statement = tree.statement_of(node)
    is_log = tree.text_of(statement).startswith(("print", "log", "tf.logging", "sys.std"))
    return is_log and not isinstance(node, ast.Compare)
