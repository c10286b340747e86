"""Under `--vectorize`, copies a helper that others still need for one example. The copy takes batches."""

import ast

from migrate.editing import positions
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import tree


def apply(work: Refactoring) -> bool:
    """Write the copy below the first such helper, and have the pipelines that can batch first call it."""
    for function, calls in work.cluster.vectorized.shared_helpers.items():
        source = tree.source_of(function)
        are_near = all(isinstance(call.func, ast.Name) and tree.source_of(call) is source for call in calls)
        if not are_near or tree.parent(function) is not source.tree or source.path.suffix != ".py":
            continue
        draft, name = work.draft(function), work.names.fresh(function, f"{function.name}_batch")
        body = function.body[1:] if ast.get_docstring(function) else function.body
        header = draft.span(source.start(function), positions.comments_start(function.body[0]), function)
        code = draft.span(positions.comments_start(body[0]), source.end(function), function).strip("\n")
        summary = f'{source.indent(body[0])}"""Does what {function.name}() does, for a whole batch."""'
        lines = [*header.rstrip().replace(function.name, name, 1).split("\n"), summary, *code.split("\n")]
        draft.after(function, ["", "", *lines])
        for call in calls:
            work.replace(call.func, name)
        return True
    return False
