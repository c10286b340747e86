"""split-fetch: parts of one batch are fetched in separate runs, and then used together."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from migrate.rules.script import Fault, Fetch, Script
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.values import Part

_ABOUT_THE_ARRAY = ("shape", "dtype", "size", "ndim")


def check_script(script: Script) -> Iterator[Fault]:
    """Yield a fault for each two runs that fetch parts of one batch, if their results are used together."""
    turns = defaultdict(list)
    for event in script.events_of(EventKind.FETCH):
        turns[event.path[:-1], *_loops(event)].append(event)
    # Two runs can meet only if the result of one is kept.
    kept = [
        turn
        for turn in turns.values()
        if any(not isinstance(tree.parent(event.call), ast.Expr) for event in turn[:-1])
    ]
    runs = script.fetches(lambda event: any(event in turn for turn in kept))
    for one, other in combinations(runs, 2):
        if _take_from_one_queue(script, one, other) and (meeting := _first_joint_use(script, one, other)):
            first, second = tree.brief(one.fetched), tree.brief(other.fetched)
            together = f"{_without_brackets(one.fetched)}, {_without_brackets(other.fetched)}"
            yield Fault(
                "split-fetch",
                other.event.call,
                f"{first} and {second} are fetched in separate runs, so they come from different batches",
                f"Fetch them in one run: sess.run([{together}]).",
                one.builds[0].call,
                ((one.event.call, "this takes one batch"), (meeting, "the two are used together here")),
                outlives="each run takes a new batch from a dataset too",
                is_warning=_are_twins(one.fetched, other.fetched),
            )


def _are_twins(one: ast.expr, other: ast.expr) -> bool:
    """Whether the names differ only in a number or a letter, as those of two unpaired sets do."""
    stems = [re.sub(r"(\d+|_[a-zA-Z]|(?<=[a-z])[A-Z])$", "", tree.text_of(node)) for node in (one, other)]
    return stems[0] == stems[1] and not _are_input_and_label(one, other)


def _are_input_and_label(one: ast.expr, other: ast.expr) -> bool:
    return {tree.text_of(node)[-1].lower() for node in (one, other)} == {"x", "y"}


def _without_brackets(fetched: ast.expr) -> str:
    """Return the shortened code of a fetch, as items for a list."""
    code = tree.excerpt(fetched)
    return code[1:].removesuffix("]") if code.startswith("[") else code


def _take_from_one_queue(script: Script, one: Fetch, other: Fetch) -> bool:
    """Whether two fetches in one iteration take different tensors from the same queue."""
    first, second = one.event, other.event
    is_same_turn = first.path[:-1] == second.path[:-1] and _loops(first) == _loops(second)
    if not is_same_turn or not script.precedes(first, second) or one.session != other.session:
        return False
    stages = script.dependence.stages(one.fetched)
    if stages != script.dependence.stages(other.fetched) or _texts(one.fetched) & _texts(other.fetched):
        return False
    builds = {
        build
        for fetch in (one, other)
        for binding in fetch.builds
        for build in script.own_builds(fetch, binding.call)
    }
    if any(a.call is b.call and not a.excludes(b) for a, b in combinations(builds, 2)):
        return False  # A helper made several pipelines, and these may be two of them.
    return any(_is_data(script, fetch.fetched) for fetch in (one, other))


def _loops(event: Event) -> list[ast.AST]:
    """Return the loops around the event's call in its own function."""
    return tree.loops_around(event.call)


def _items(node: ast.expr) -> list[ast.expr]:
    """Return the items of a literal list or tuple, or else the node alone."""
    return node.elts if isinstance(node, ast.List | ast.Tuple) else [node]


def _texts(node: ast.expr) -> set[str]:
    """Return a comparable form of each fetched expression."""
    return {ast.dump(item) for item in _items(node)}


def _is_data(script: Script, node: ast.expr, depth: int = 0) -> bool:
    """Whether a field of the batch itself is fetched. Two statistics may well come from different batches."""
    stages = script.dependence.stages(node)
    for value in (value for item in _items(node) for value in script.origins.of(item)):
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


def _first_joint_use(script: Script, one: Fetch, other: Fetch) -> ast.expr | None:
    """Return the first expression that combines the results of the two fetches, or None."""
    firsts, seconds = _derived_values(one.event.call), _derived_values(other.event.call)
    feed = script.feed_of(other.event)
    if feed and any(tree.contains(feed, use) for use in firsts):
        return feed
    both_are_data = _is_data(script, one.fetched) and _is_data(script, other.fetched)
    meetings = []
    for first in firsts - seconds:
        for second in seconds - firsts:
            shared = next(outer for outer in tree.lineage(first) if tree.contains(outer, second))
            if isinstance(shared, ast.expr) and (both_are_data or not _is_only_shown(shared)):
                meetings.append(shared)
    return min(meetings, key=tree.start, default=None)


def _derived_values(call: ast.Call) -> set[ast.expr]:
    """Return the call, and the reads of variables that hold something computed from its result."""
    found: list[ast.expr] = [call]
    for node in found:
        statement = tree.statement_of(node)
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.For):
            made = [
                binding
                for binding in scopes.scope_at(node).made_in(statement)
                if tree.statement_of(binding.node) is statement
            ]
            uses = [
                use
                for binding in made
                for use in scopes.uses_of(binding)
                if tree.scope_of(use) is tree.scope_of(call)
            ]
            found += [use for use in uses if use not in found and not _is_about_the_array(use)]
    return {node for node in found if not _is_about_the_array(node)}


def _is_about_the_array(node: ast.expr) -> bool:
    """Whether the use only asks for the array's shape, size or type."""
    call = arguments.call_given(node)
    return tree.last_name(tree.parent(node)) in _ABOUT_THE_ARRAY or bool(
        call and tree.last_name(call.func) in ("len", "type", "shape")
    )


def _is_only_shown(node: ast.expr) -> bool:
    """Whether the expression is in a print or log statement, and is no comparison."""
    statement = tree.statement_of(node)
    is_log = tree.text_of(statement).startswith(("print", "log", "tf.logging", "sys.std"))
    return is_log and not isinstance(node, ast.Compare)
