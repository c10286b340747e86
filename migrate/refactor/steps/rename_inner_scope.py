"""Takes the underscore off a scope's name such as "_meshgrid", which is invalid at the top of a map."""

import ast

from migrate.analysis.tf import effects, graph_names
from migrate.analysis.tf.library import Effect
from migrate.model.findings import ChangeKind
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import tree


def apply(work: Refactoring) -> bool:
    """Rename the declined scope, if no variable, summary or look-up has its name from it."""
    match work.node, work.statement:
        case ast.Call(args=[ast.Constant(str(name)) as literal]) as call, ast.With(body=body):
            new = name.lstrip("_-")
        case _:
            return False
    if new == name or not new or not graph_names.opens_scope(work.origins, call):
        return False
    is_looked_up = any({name, new} & {*parts} for _, parts in graph_names.looked_up(work.origins, call))
    if is_looked_up or effects.scan(work.origins, body).has(Effect.VARIABLE, Effect.SUMMARY, Effect.UNKNOWN):
        return False
    work.replace(literal, work.string(new, literal))
    text = f"The scope {name!r} ({tree.where(call)}) is now {new!r}, since a map takes no such name."
    work.list_change(ChangeKind.NAMES, call, text)
    return True
