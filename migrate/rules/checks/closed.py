"""closed-queue-reused: a session reads from a queue again after that has been closed."""

import ast
from collections.abc import Iterator

from migrate.rules.script import Fault, Fetch, Script
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import arguments, tree


def check_script(script: Script) -> Iterator[Fault]:
    """Yield a fault for the first fetch that reads from a closed queue."""
    if script.mentions(r"Session\.reset"):
        return
    stops, starts = script.events_of(EventKind.STOP), script.events_of(EventKind.START)
    may_restart = any(_is_looped(start) or script.precedes(stop, start) for stop in stops for start in starts)
    may_end = any(script.legacy_call(build).get("num_epochs") for build in script.events_of(EventKind.BUILD))
    for fetch in script.fetches(lambda event: may_restart or (may_end and _draining_loop(event.around()))):
        if fault := _after_the_end(script, fetch) or _after_a_stop(script, fetch):
            yield fault
            return


def _after_the_end(script: Script, fetch: Fetch) -> Fault | None:
    """Return a fault if the fetch reads its queue to the end, and the queue is then read again."""
    around = fetch.event.around()
    drain = _draining_loop(around)
    if not drain or not any(script.legacy_call(build).get("num_epochs") for build in script.upstream(fetch)):
        return None
    outside = around[: around.index(drain)]
    again = fetch.event if _is_fetched_again(script, fetch, outside) else _next_pass(script, fetch, drain)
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


def _draining_loop(around: list[ast.stmt]) -> ast.stmt | None:
    """Return the endless loop, or its `try`, that runs a fetch until `OutOfRangeError`.

    None if there is none.
    """
    loops = [block for block in around if isinstance(block, tree.Loop)]
    tries = [block for block in around if isinstance(block, ast.Try) and _end_handlers(block)]
    if not loops or not tries or not _is_endless(loops[-1]):
        return None
    handlers = [node for handler in _end_handlers(tries[-1]) for node in ast.walk(handler)]
    leaves = [node for node in ast.walk(loops[-1]) if isinstance(node, ast.Break | ast.Return)]
    if set(leaves) - set(handlers) or any(map(_ends_the_program, handlers)):
        return None
    pair = sorted([loops[-1], tries[-1]], key=around.index)
    between = around[around.index(pair[0]) + 1 : around.index(pair[1])]
    return None if any(isinstance(block, tree.Loop) for block in between) else pair[0]


def _end_handlers(statement: ast.Try) -> list[ast.ExceptHandler]:
    """Return the handlers of the `try` that catch `OutOfRangeError`."""
    return [
        handler
        for handler in statement.handlers
        if handler.type and "OutOfRange" in tree.text_of(handler.type)
    ]


def _is_endless(loop: ast.stmt) -> bool:
    """Whether the loop is `while True` or `while not coordinator.should_stop()`."""
    test = tree.text_of(loop.test) if isinstance(loop, ast.While) else ""
    return test in ("True", "1") or (test.endswith(".should_stop()") and len(test.split()) == 2)


def _ends_the_program(node: ast.AST) -> bool:
    return isinstance(node, ast.Raise) or tree.last_name(node) == "exit"


def _is_fetched_again(script: Script, fetch: Fetch, outside: list[ast.stmt]) -> bool:
    """Whether a loop comes back to the fetch with the same session and the same queues."""
    loop = next((block for block in reversed(outside) if isinstance(block, tree.Loop)), None)
    fresh = [*script.events_of(EventKind.SESSION, EventKind.NEW_GRAPH), *fetch.builds]
    if not loop or any(loop in event.around() for event in fresh):
        return False
    leaves = [node for node in tree.walk_scope(loop) if isinstance(node, ast.Break | ast.Return)]
    is_stopped = isinstance(loop, ast.While) and "should_stop" in tree.text_of(loop.test)
    return not is_stopped and all(
        isinstance(jump, ast.Break) and tree.loops_around(jump)[0] is not loop for jump in leaves
    )


def _next_pass(script: Script, fetch: Fetch, drain: ast.stmt) -> Event | None:
    """Return a fetch after the draining loop that reads the same queue in the same session, or None."""
    depth = next(n for n, node in enumerate(fetch.event.path) if tree.contains(drain, node))
    for other in script.fetches():
        is_inside = other.event.path[:depth] == fetch.event.path[:depth] and drain in other.event.around()
        if (
            not is_inside
            and script.precedes(fetch.event, other.event)
            and _read_same_queue(script, fetch, other)
        ):
            return other.event
    return None


def _read_same_queue(script: Script, one: Fetch, other: Fetch) -> bool:
    """Whether two fetches surely read one queue in one session."""
    if one.session != other.session or _reopened(script, one.event, other.event):
        return False
    firsts, seconds = (
        {build for own in fetch.builds for build in script.own_builds(fetch, own.call)}
        for fetch in (one, other)
    )
    return len(firsts) == 1 and firsts == seconds


def _reopened(script: Script, one: Event, other: Event) -> bool:
    """Whether a session is opened between the two events."""
    opened = script.events_of(EventKind.SESSION)
    return any(script.precedes(one, opening) and script.precedes(opening, other) for opening in opened)


def _after_a_stop(script: Script, fetch: Fetch) -> Fault | None:
    """Return a fault if the fetch's runners are started again after their coordinator has stopped.

    A coordinator that stops closes the queues of its runners. Starting them again does not open them.
    """
    starts = _starts_before(script, fetch)
    for start in starts:
        for stop in _stops_of(script, start):
            shared = [block for block in start.around() if block in stop.around()]
            is_looped = _is_fetched_again(script, fetch, shared) and not _is_guarded(start)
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


def _starts_before(script: Script, fetch: Fetch) -> list[Event]:
    """Return the starts of runners in the fetch's session, between the fetch's builds and the fetch."""
    return [
        start
        for start in script.events_of(EventKind.START)
        if script.session_of(start) == fetch.session and script.precedes(start, fetch.event)
        if not start.is_callback and not _reopened(script, start, fetch.event)
        if all(script.precedes(build, start) for build in fetch.builds)
    ]


def _stops_of(script: Script, start: Event) -> Iterator[Event]:
    """Yield the calls of `request_stop` on the start's coordinator that always follow the start."""
    if not (coordinator := arguments.argument(start.call, 1, "coord")):
        return
    for stop in script.events_of(EventKind.STOP):
        is_own = script.origins.of(coordinator) & script.origins.of(tree.receiver(stop.call))
        if (
            is_own
            and not stop.is_callback
            and script.precedes(start, stop)
            and not _is_conditional(stop, start)
        ):
            yield stop


def _is_looped(start: Event) -> bool:
    """Whether the event is inside a loop, in its own function or in a caller."""
    return any(isinstance(block, tree.Loop) for block in start.around())


def _is_guarded(start: Event) -> bool:
    """Whether an `if` inside the innermost loop may skip the start."""
    kinds = [block for block in start.around() if isinstance(block, ast.If | tree.Loop)]
    return isinstance(kinds[-1], ast.If)


def _is_conditional(stop: Event, start: Event) -> bool:
    """Whether the stop is in an exception handler, or under an `if` that the start is not under."""
    in_handler = any(isinstance(outer, ast.ExceptHandler) for outer in tree.lineage(stop.call))
    return in_handler or any(isinstance(block, ast.If) for block in set(stop.around()) - set(start.around()))
