"""runners-never-started and runners-started-too-early: a fetch waits for a queue that nothing fills."""

from collections.abc import Iterator

from migrate.rules.script import Fault, Fetch, Script
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import tree
from migrate.semantic.values import Values


def check_script(script: Script) -> Iterator[Fault]:
    """Yield, for each session, a fault for the first fetch whose queue has no started runner."""
    if script.events_of(EventKind.MANAGE):
        return
    judged: set[Values] = set()
    for fetch in script.fetches(lambda event: not _is_served(script, event)):
        starts = script.starts_for(fetch.session)
        earlier = [start for start in starts if script.precedes(start, fetch.event)]
        fault = _too_early(script, fetch, earlier) if earlier else _never(script, fetch, starts)
        # The first fetch that hangs is the only one that the user will meet.
        if fault and fetch.session not in judged and not script.is_handed_on(fetch.session):
            judged.add(fetch.session)
            yield fault


def _is_served(script: Script, run: Event) -> bool:
    """Whether every queue before the run has been started for its session, whichever it reads."""
    session = script.session_of(run) if run.kind is EventKind.FETCH else frozenset()
    starts = [start for start in script.starts_for(session) if script.precedes(start, run)]
    builds = [build for build in script.events_of(EventKind.BUILD) if script.precedes(build, run)]
    return all(any(script.precedes(build, start) for start in starts) for build in builds)


def _never(script: Script, fetch: Fetch, starts: list[Event]) -> Fault | None:
    """Return the fault for a fetch before any start of its runners, or None if a callback may start them."""
    if any(start.is_callback for start in starts):
        return None
    build = fetch.builds[0]
    related = [(build.call, "this queue stays empty")]
    related += [(start.call, "the runners are started only here") for start in starts[:1]]
    related += [
        (start.call, "this is for another session")
        for start in script.events_of(EventKind.START)[:1]
        if not starts
    ]
    session = "tf.keras.backend.get_session()" if fetch.event.kind is EventKind.FIT else "sess"
    return Fault(
        "runners-never-started",
        fetch.event.call,
        "this waits for ever: start_queue_runners has not been called for its session",
        f"Call tf.train.start_queue_runners({session}) above this line, after the pipeline is built.",
        build.call,
        tuple(related),
    )


def _too_early(script: Script, fetch: Fetch, starts: list[Event]) -> Fault | None:
    """Return a fault if one of the fetch's queues is built only after all starts of the runners."""
    for stage in dict.fromkeys(build.call for build in fetch.builds):
        builds = script.own_builds(fetch, stage)
        if not any(script.precedes(build, start) for build in builds for start in starts):
            name = script.legacy_call(builds[0]).name
            return Fault(
                "runners-started-too-early",
                starts[-1].call,
                f"start_queue_runners runs before the {name} at {tree.where(stage)} is built,"
                " so its runner is never started",
                "Build the whole pipeline first, and start the runners below it.",
                stage,
                ((stage, "its runner is added only here"), (fetch.event.call, "this then waits for ever")),
            )
    return None
