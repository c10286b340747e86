"""pipeline-in-loop: each step of a loop adds a new pipeline to the same graph."""

import ast
from collections.abc import Iterator

from migrate.rules.script import Fault, Script
from migrate.rules.timeline import EventKind
from migrate.semantic import tree


def check_script(script: Script) -> Iterator[Fault]:
    fresh = script.doing(EventKind.SESSION, EventKind.NEW_GRAPH)
    loops = {
        each for build in script.doing(EventKind.BUILD) for each in build.around() if _counts_steps(each)
    }
    for fetch in script.fetches(lambda event: loops.intersection(event.around())) if loops else ():
        for build in (each for b in fetch.builds for each in script.own_builds(fetch, b.call)):
            shared = [each for each in build.around() if each in fetch.event.around() and _counts_steps(each)]
            loop = shared[-1] if shared else None
            if (
                loop
                and not any(loop in each.around() for each in fresh)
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
    """A loop over files or settings may well want a pipeline for each."""
    source = statement.iter if isinstance(statement, ast.For) else None
    is_range = isinstance(source, ast.Call) and tree.last_name(source.func) in (
        "range",
        "xrange",
        "trange",
        "count",
    )
    return is_range or isinstance(statement, ast.While)


def _builds_once(around: list[ast.stmt], loop: ast.stmt) -> bool:
    """As under `if step == 0:` or `if self.batch is None:`."""
    tests = [
        each.test for each in around[around.index(loop) :] if isinstance(each, ast.If) and not each.orelse
    ]
    is_first = [
        t for t in tests if isinstance(t, ast.Compare) and isinstance(t.left, ast.Name | ast.Attribute)
    ]
    return bool(is_first) or any(isinstance(each, ast.UnaryOp) for each in tests)
