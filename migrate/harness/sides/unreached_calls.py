"""Finds where a script that was stopped would have built a pipeline again."""

import ast

from migrate.harness.request import Request
from migrate.harness.results import Unreached
from migrate.harness.samples.observations import Side
from migrate.harness.sides.outline import Outline, name_of


def later_calls(old: Side, request: Request) -> tuple[Unreached, ...]:
    """Calls that were still to come, of functions that build a pipeline."""
    if old.outcome != "stopped":
        return ()
    outline = Outline(request.root, request.old)
    frames = {frame for tap in old.taps for frame in tap.frames}
    builders = {scope.called_as for frame in frames if (scope := outline.scope_at(*frame))}
    unbuilt = [
        claim.place
        for claim in request.claims or ()
        if not claim.declined and not any(span.holds(frames) for span in claim.spans)
    ]
    builders |= {
        scope.called_as for span in unbuilt if (scope := outline.scope_at(span.path, span.first_line))
    }
    found = []
    for path, line in old.stack:
        scope = outline.scope_at(path, line)
        for node in scope.nodes if scope else ():
            if isinstance(node, ast.Call) and node.lineno > line and name_of(node.func) in builders:
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                found += (
                    [] if any((path, each) in frames for each in lines) else [Unreached(path, node.lineno)]
                )
    return tuple(found)
