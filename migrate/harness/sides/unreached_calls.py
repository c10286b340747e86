"""Finds where a script that was stopped would have built a pipeline again."""

from migrate.harness.request import Request, Span
from migrate.harness.results import Unreached
from migrate.harness.samples.observations import Frame, Side
from migrate.harness.sides.outline import Outline, name_of


def later_calls(old: Side, request: Request) -> tuple[Unreached, ...]:
    """Return the calls of pipeline-building functions that a stopped script had not yet come to."""
    if old.outcome != "stopped":
        return ()
    outline = Outline(request.root, request.old)
    frames = {frame for tap in old.taps for frame in tap.frames}
    builders = _builders(frames, request, outline)
    found = []
    for path, line in old.stack:
        scope = outline.scope_at(path, line)
        for call in scope.call_nodes if scope else ():
            has_run = Span(path, call.lineno, call.end_lineno or call.lineno).holds(frames)
            if call.lineno > line and name_of(call.func) in builders and not has_run:
                found.append(Unreached(path, call.lineno))
    return tuple(found)


def _builders(frames: set[Frame], request: Request, outline: Outline) -> set[str]:
    """Return the names of the functions that built a pipeline at these frames, or hold an unbuilt one."""
    unbuilt = [
        (pipeline.place.path, pipeline.place.first_line)
        for pipeline in request.claims or ()
        if not pipeline.declined and not any(span.holds(frames) for span in pipeline.spans)
    ]
    return {scope.called_as for frame in (*frames, *unbuilt) if (scope := outline.scope_at(*frame))}
