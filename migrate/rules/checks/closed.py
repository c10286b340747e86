"""closed-queue-reused: a session reads from a queue again after that has been closed."""

import ast
from collections.abc import Iterator

from migrate.rules.script import Fault, Fetch, Script
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import arguments, tree


def check_script(script: Script) -> Iterator[Fault]:
    if script.mentions(r"Session\.reset"):
        return
    stops, starts = script.doing(EventKind.STOP), script.doing(EventKind.START)
    may_restart = any(_is_looped(start) or script.precedes(stop, start) for stop in stops for start in starts)
    may_end = any(script.legacy_call(each).get("num_epochs") for each in script.doing(EventKind.BUILD))
    for fetch in script.fetches(lambda event: may_restart or (may_end and _drain(event.around()))):
        if fault := _after_the_end(script, fetch) or _after_a_stop(script, fetch):
            yield fault
            return


def _after_the_end(script: Script, fetch: Fetch) -> Fault | None:
    around = fetch.event.around()
    drain = _drain(around)
    if not drain or not any(script.legacy_call(each).get("num_epochs") for each in script.upstream(fetch)):
        return None
    outside = around[: around.index(drain)]
    again = fetch.event if _repeated(script, fetch, outside) else _next_pass(script, fetch, drain)
    if not again:
        return None
    return Fault(
        "closed-queue-reused",
        again.call,
        "this reads the queue again after its input has ended. It stays closed, so only the first pass"
        " gets any batches",
        "Open a new session for each pass, or use an initializable tf.data iterator.",
        fetch.builds[0].call,
        ((drain, "the first pass reads to the end here"), (fetch.builds[0].call, "the queue")),
        outlives="a one-shot iterator ends for good too",
    )


def _drain(around: list[ast.stmt]) -> ast.stmt | None:
    """The statement that runs the fetch until `OutOfRangeError`: an endless loop with its `try`."""
    loops = [each for each in around if isinstance(each, tree.Loop)]
    tries = [each for each in around if isinstance(each, ast.Try) and _end_handlers(each)]
    if not loops or not tries or not _is_endless(loops[-1]):
        return None
    handlers = [node for each in _end_handlers(tries[-1]) for node in ast.walk(each)]
    leaves = [each for each in ast.walk(loops[-1]) if isinstance(each, ast.Break | ast.Return)]
    if set(leaves) - set(handlers) or any(map(_ends_the_program, handlers)):
        return None
    pair = sorted([loops[-1], tries[-1]], key=around.index)
    between = around[around.index(pair[0]) + 1 : around.index(pair[1])]
    return None if any(isinstance(each, tree.Loop) for each in between) else pair[0]


def _end_handlers(statement: ast.Try) -> list[ast.ExceptHandler]:
    return [each for each in statement.handlers if each.type and "OutOfRange" in tree.text_of(each.type)]


def _is_endless(loop: ast.stmt) -> bool:
    test = tree.text_of(loop.test) if isinstance(loop, ast.While) else ""
    return test in ("True", "1") or (test.endswith(".should_stop()") and len(test.split()) == 2)


def _ends_the_program(node: ast.AST) -> bool:
    return isinstance(node, ast.Raise) or tree.last_name(node) == "exit"


def _repeated(script: Script, fetch: Fetch, outside: list[ast.stmt]) -> bool:
    """Whether a loop comes back to the fetch with the same session and the same queues."""
    loop = next((each for each in reversed(outside) if isinstance(each, tree.Loop)), None)
    fresh = [*script.doing(EventKind.SESSION, EventKind.NEW_GRAPH), *fetch.builds]
    if not loop or any(loop in each.around() for each in fresh):
        return False
    leaves = [each for each in tree.walk_scope(loop) if isinstance(each, ast.Break | ast.Return)]
    is_stopped = isinstance(loop, ast.While) and "should_stop" in tree.text_of(loop.test)
    return not is_stopped and all(
        isinstance(each, ast.Break) and tree.loops_around(each)[0] is not loop for each in leaves
    )


def _next_pass(script: Script, fetch: Fetch, drain: ast.stmt) -> Event | None:
    depth = next(n for n, node in enumerate(fetch.event.path) if tree.contains(drain, node))
    for other in script.fetches():
        is_inside = other.event.path[:depth] == fetch.event.path[:depth] and drain in other.event.around()
        if not is_inside and script.precedes(fetch.event, other.event) and _is_same(script, fetch, other):
            return other.event
    return None


def _is_same(script: Script, one: Fetch, other: Fetch) -> bool:
    """Whether two fetches surely read one queue in one session."""
    if one.session != other.session or _reopened(script, one.event, other.event):
        return False
    firsts, seconds = (
        {build for each in fetch.builds for build in script.own_builds(fetch, each.call)}
        for fetch in (one, other)
    )
    return len(firsts) == 1 and firsts == seconds


def _reopened(script: Script, one: Event, other: Event) -> bool:
    opened = script.doing(EventKind.SESSION)
    return any(script.precedes(one, each) and script.precedes(each, other) for each in opened)


def _after_a_stop(script: Script, fetch: Fetch) -> Fault | None:
    """A coordinator that stops closes the queues of its runners. Starting them again does not open them."""
    starts = [
        each
        for each in script.doing(EventKind.START)
        if script.session_of(each) == fetch.session and script.precedes(each, fetch.event)
        if not each.is_callback and not _reopened(script, each, fetch.event)
        if all(script.precedes(build, each) for build in fetch.builds)
    ]
    for start in starts:
        coordinator = arguments.argument(start.call, 1, "coord")
        for stop in script.doing(EventKind.STOP) if coordinator else ():
            is_own = coordinator and script.origins.of(coordinator) & script.origins.of(
                tree.receiver(stop.call)
            )
            if (
                not is_own
                or stop.is_callback
                or not script.precedes(start, stop)
                or _is_conditional(stop, start)
            ):
                continue
            shared = [each for each in start.around() if each in stop.around()]
            is_looped = _repeated(script, fetch, shared) and not _is_guarded(start)
            if is_looped or (script.precedes(stop, starts[-1]) and not _reopened(script, start, stop)):
                return Fault(
                    "closed-queue-reused",
                    starts[-1].call,
                    "the runners are started again in the same session, but their queues were closed when"
                    " the coordinator stopped, and stay closed",
                    "Stop the runners only after the last pass, or open a new session for each.",
                    fetch.builds[0].call,
                    (
                        (stop.call, "this closes the queues"),
                        (fetch.event.call, "this then runs out of batches"),
                    ),
                )
    return None


def _is_looped(start: Event) -> bool:
    return any(isinstance(each, tree.Loop) for each in start.around())


def _is_guarded(start: Event) -> bool:
    """Whether only some turns of its loop may get to it."""
    kinds = [each for each in start.around() if isinstance(each, ast.If | tree.Loop)]
    return isinstance(kinds[-1], ast.If)


def _is_conditional(stop: Event, start: Event) -> bool:
    in_handler = any(isinstance(each, ast.ExceptHandler) for each in tree.lineage(stop.call))
    return in_handler or any(isinstance(each, ast.If) for each in set(stop.around()) - set(start.around()))
