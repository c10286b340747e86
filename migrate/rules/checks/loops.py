"""pipeline-in-loop: each step of a loop adds a new pipeline to the same graph."""

import ast
from collections.abc import Iterator

from migrate.rules.script import Fault, Script
from migrate.rules.timeline import EventKind
from migrate.semantic import tree


def check_script(script: Script) -> Iterator[Fault]:
    """Yield a fault for each pipeline that a loop of steps builds and fetches anew in the same graph."""
    fresh = script.events_of(EventKind.SESSION, EventKind.NEW_GRAPH)
    loops = {
        block
        for build in script.events_of(EventKind.BUILD)
        for block in build.around()
        if _counts_steps(block)
    }
    for fetch in script.fetches(lambda event: loops.intersection(event.around())) if loops else ():
        for build in (own for binding in fetch.builds for own in script.own_builds(fetch, binding.call)):
            shared = [
                block for block in build.around() if block in fetch.event.around() and _counts_steps(block)
            ]
            loop = shared[-1] if shared else None
            if (
                loop
                and not any(loop in event.around() for event in fresh)
                and not _builds_once(build.around(), loop)
            ):
                yield Fault(
                    "pipeline-in-loop",
                    build.call,
                    f"this pipeline is built anew on each turn of the loop at {tree.where(loop)},"
                    " so the graph grows and the input starts over",
                    "Build it once, above the loop, and only run it inside.",
                    build.call,
                    ((loop, "the loop"), (fetch.event.call, "which also runs the session")),
                    outlives="the dataset would be built on each turn too",
                )


def _counts_steps(statement: ast.stmt) -> bool:
    """Whether the statement is a `while` or a loop over a range.

    A loop over files or settings may well want a pipeline for each.
    """
    source = statement.iter if isinstance(statement, ast.For) else None
    is_range = isinstance(source, ast.Call) and tree.last_name(source.func) in (
        "range",
        "xrange",
        "trange",
        "count",
    )
    return is_range or isinstance(statement, ast.While)


def _builds_once(around: list[ast.stmt], loop: ast.stmt) -> bool:
    """Whether a guard inside the loop, like `if step == 0:` or `if self.batch is None:`, limits the build."""
    tests = [
        block.test for block in around[around.index(loop) :] if isinstance(block, ast.If) and not block.orelse
    ]
    is_first = [
        test
        for test in tests
        if isinstance(test, ast.Compare) and isinstance(test.left, ast.Name | ast.Attribute)
    ]
    return bool(is_first) or any(isinstance(test, ast.UnaryOp) for test in tests)
