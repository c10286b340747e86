"""locals-not-initialized: `num_epochs` and `match_filenames_once` keep their state in local variables."""

import ast
from collections.abc import Iterator

from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.model.legacy import Kind
from migrate.rules.script import Fault, Fetch, Script
from migrate.rules.sites import Chain, as_passed
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import tree


def check_script(script: Script) -> Iterator[Fault]:
    """Yield a fault for each stage whose local variable is not initialized before the runners start."""
    if script.events_of(EventKind.MANAGE) or script.mentions("LOCAL_VARIABLES"):
        return
    if not any(_cause(script, build) for build in script.events_of(EventKind.BUILD)):
        return
    for fetch in script.fetches():
        starts = [start for start in script.starts_for(fetch.session) if script.precedes(start, fetch.event)]
        for build in script.upstream(fetch) if starts else ():
            cause, start = (
                _cause(script, build),
                next((other for other in starts if script.precedes(build, other)), None),
            )
            if cause and start and not _is_initialized(script, build, start, fetch):
                made = [initializer.call for initializer in script.events_of(EventKind.LOCAL_INITIALIZER)][:1]
                yield Fault(
                    "locals-not-initialized",
                    build.call,
                    f"{cause} makes a local variable, and no local_variables_initializer sets it"
                    " before the runners start",
                    "Run tf.local_variables_initializer() between the pipeline and start_queue_runners.",
                    build.call,
                    (
                        (start.call, "the runner fails here, and closes its queue"),
                        *((run, "this does not cover it") for run in made),
                    ),
                )


def _cause(script: Script, build: Event) -> str:
    """Return the name of the call or argument that makes a local variable, or an empty string."""
    call = script.legacy_call(build)
    if call.kind is Kind.FILES:
        return call.name
    epochs = call.get("num_epochs")
    is_number = epochs and structures_of(script.origins, as_passed(epochs, _chain(script, build))) == {
        Structure.INTEGER
    }
    return "num_epochs" if is_number else ""


def _chain(script: Script, build: Event) -> Chain:
    """Return the calls that lead to the build, each with its callee."""
    steps = zip(build.path, build.path[1:], strict=False)
    return tuple(
        (call, callee)
        for call, inner in steps
        if isinstance(call, ast.Call)
        for callee in script.origins.calls.callees(call)
        if tree.contains(callee.function, inner)
    )


def _is_initialized(script: Script, build: Event, start: Event, fetch: Fetch) -> bool:
    """Whether the build's local variable may be initialized before the start.

    That holds unless each initializer is shown to be made too early or run too late.
    """
    for initializer in script.events_of(EventKind.LOCAL_INITIALIZER):
        if script.precedes(build, initializer) and script.precedes(initializer, start):
            runs = [
                run for run in script.events_of(EventKind.FETCH) if initializer.call in script.ops_run_by(run)
            ]
            if not runs or any(script.precedes(run, start) for run in runs):
                return True
    return script.is_handed_on(fetch.session)
