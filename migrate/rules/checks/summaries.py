"""split-fetch: a run of the summaries alone takes examples from an input that has only one epoch."""

import ast
from collections.abc import Iterator

from migrate.analysis.tf import sessions
from migrate.analysis.tf.value_info.definitions import is_call_of
from migrate.rules.script import Fault, Fetch, Script
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import arguments, tree

_MERGES_ALL = ("tf.summary.merge_all", "tf.merge_all_summaries")


def check_script(script: Script) -> Iterator[Fault]:
    """Yield a fault for each loop that reads one pass of its input, and runs summaries of that apart."""
    if not any(_has_one_epoch(script, build) for build in script.events_of(EventKind.BUILD)):
        return
    runs = [run for run in script.events_of(EventKind.FETCH) if tree.loops_around(run.call)]
    for run in (run for run in runs if _fetches_all_summaries(script, run)):
        beside = [other for other in runs if other is not run and _are_in_one_turn(other, run)]
        for fetch in script.fetches(beside.__contains__):
            is_one_pass = any(_has_one_epoch(script, build) for build in script.upstream(fetch))
            if is_one_pass and (summary := _summary_of(script, fetch)):
                yield Fault(
                    "split-fetch",
                    run.call,
                    "the summaries are fetched in a run of their own,"
                    " which takes examples that the loop never sees",
                    "Fetch the summaries in the same run as the batch.",
                    fetch.builds[0].call,
                    ((fetch.event.call, "this takes the others"), (summary, "this summary reads the input")),
                    outlives="each run takes a new batch from a dataset too",
                )
                break


def _has_one_epoch(script: Script, build: Event) -> bool:
    return tree.is_constant(script.legacy_call(build).get("num_epochs"), 1)


def _fetches_all_summaries(script: Script, run: Event) -> bool:
    fetched = script.fetched_by(run)
    values = script.origins.of(fetched) if fetched and not script.feed_of(run) else ()
    return bool(values) and all(is_call_of(script.origins, value, *_MERGES_ALL) for value in values)


def _are_in_one_turn(one: Event, other: Event) -> bool:
    """Whether one turn of the same loop can make both runs."""
    is_same_loop = tree.loops_around(one.call) == tree.loops_around(other.call)
    return one.path[:-1] == other.path[:-1] and is_same_loop and not one.excludes(other)


def _summary_of(script: Script, fetch: Fetch) -> ast.Call | None:
    """Return a summary in the default collection that surely takes from the fetch's only pipeline."""
    stages = script.dependence.stages(fetch.fetched)
    if len({build.call for build in fetch.builds}) != len(fetch.builds):
        return None  # A helper made several pipelines, and the summary may be of another.
    for call in sessions.calls_near(
        script.origins, fetch.event.call, "image", "scalar", "histogram", "audio"
    ):
        tensor = arguments.argument(call, 1, "tensor")
        is_merged = not any(keyword.arg == "collections" for keyword in call.keywords)
        is_loaded = tree.source_of(call).path in script.files
        if tensor and is_merged and is_loaded and script.dependence.stages(tensor) & stages:
            return call
    return None
