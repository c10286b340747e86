"""variable-from-queue: a variable starts from a batch, and is initialized before the runners start."""

from collections.abc import Iterator

from migrate.rules.script import Fault, Script
from migrate.rules.timeline import EventKind
from migrate.semantic import arguments, tree

_INITIALIZERS = ("global_variables_initializer", "initialize_all_variables")


def check_script(script: Script) -> Iterator[Fault]:
    """Yield a fault for each variable that starts from a batch and is initialized before any runner."""
    for event in script.events_of(EventKind.VARIABLE) if script.events_of(EventKind.BUILD) else ():
        call = event.call
        is_plain = tree.last_name(call.func) == "Variable"
        value = arguments.argument(call, *((0, "initial_value") if is_plain else (3, "initializer")))
        makers = script.makers(value) if value and not arguments.argument(call, 9, "collections") else set()
        builds = [
            build
            for build in script.events_of(EventKind.BUILD)
            if build.call in makers and script.precedes(build, event)
        ]
        later = [
            fetch for fetch in script.events_of(EventKind.FETCH) if builds and script.precedes(event, fetch)
        ]
        runs = [
            fetch
            for fetch in later
            if any(tree.last_name(op.func) in _INITIALIZERS for op in script.ops_run_by(fetch))
        ]
        if runs and not any(
            script.precedes(start, runs[0]) for start in script.events_of(EventKind.START, EventKind.MANAGE)
        ):
            yield Fault(
                "variable-from-queue",
                call,
                "this variable starts from a batch, so its initializer waits for ever: the runners"
                " are not started yet",
                "Initialize it from a constant, or start the runners before running the initializer.",
                builds[0].call,
                ((builds[0].call, "the batch comes from here"), (runs[0].call, "this never returns")),
            )
